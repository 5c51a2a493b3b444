"""Lower a model to the least IR version that its imports and features need."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from onnx import AttributeProto, GraphProto, ModelProto, TypeProto

from padcli._io.proto_walk import model_nodes, model_tensors, subgraphs_of
from padcli._io.utf8 import text
from padcli._ir.core import Model
from padcli._ir.fact import tensor_type
from padcli._ir.from_proto import imported_opsets
from padcli._ir.to_proto import commit, list_weights_as_inputs
from padcli._legalize.attempt import Attempt
from padcli._rewrite.constants import make_initializers_dense
from padcli._rewrite.functions import pass_defaults_explicitly, remove_overloads
from padcli._rewrite.imports import drop_unused_imports, lower_import
from padcli._spec.dtypes import DATA_TYPES, dtype_name
from padcli._spec.version_table import (
    FIRST_IR_WITH_DEFAULTS,
    FIRST_IR_WITH_FUNCTIONS,
    FIRST_IR_WITH_OVERLOADS,
    FIRST_IR_WITH_SPARSE,
    LOWEST_IR,
    NEWEST_OPSET,
)
from padcli._spec.versions import ML_VERSIONS, least_ir_version
from padcli._targets.onnxruntime import releases
from padcli.errors import RefusedError

_ML = "ai.onnx.ml"
_IR_OF_ML_OPSET = {1: 3, 2: 6, 3: 8, 4: 9, 5: 10}
_IR_OF_DOMAIN = {"ai.onnx.training": 7, "ai.onnx.preview.training": 7}
_IR_OF_DTYPE = {
    **dict.fromkeys(range(16), 3),
    **{16: 4, 17: 9, 18: 9, 19: 9, 20: 9, 21: 10, 22: 10, 23: 11, 24: 12},
    **{25: 13, 26: 13, 27: 14, 28: 14},
}
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


class _Need(NamedTuple):
    """Something in a model that takes at least this IR version."""

    version: int
    what: str


def lower_ir_version(model: Model, wanted: int, highest: int | None, done: Attempt) -> None:
    """Get as near to `wanted` as the model allows, and commit it. Refuse to stay over `highest`."""
    proto = model.proto
    if model.functions and wanted < min(proto.ir_version, FIRST_IR_WITH_OVERLOADS):
        remove_overloads(model)
        if wanted < FIRST_IR_WITH_DEFAULTS and not pass_defaults_explicitly(model):
            done.inline(model)
    done.rewrites["unused import dropped"] += drop_unused_imports(model)
    done.rewrites["ai.onnx.ml import lowered"] += _lower_ml_import(model, wanted)
    if wanted < FIRST_IR_WITH_SPARSE <= proto.ir_version:
        done.rewrites["sparse initializer made dense"] += make_initializers_dense(model)
    commit(model)
    if proto.ir_version <= wanted:
        return
    needs = _needs_of(proto)
    if highest is not None and highest < proto.ir_version:
        unmet = [f"{need.what} needs {need.version}" for need in needs if need.version > highest]
        if unmet:
            raise RefusedError(f"cannot lower the IR version to {highest}: {'; '.join(unmet)}")
    version = max([wanted, *(need.version for need in needs)])
    if version == LOWEST_IR and proto.graph.initializer:
        if highest == LOWEST_IR:
            list_weights_as_inputs(proto.graph)
        else:
            version = 4  # the first in which weights need not be listed as inputs
    elif version > max(wanted, highest or 4):
        done.warnings.append(f"{needs[0].what} needs IR version {version}")
    proto.ir_version = min(version, proto.ir_version)


def spare_ir_version(model: Model) -> str | None:
    """A warning if the IR version is above what the model needs: an old runtime checks both."""
    proto, opset = model.proto, model.default_opset
    # IR version 3 would list the weights as inputs.
    least = max(least_ir_version(opset or 1), LOWEST_IR + 1)
    if opset is None or proto.ir_version <= least:
        return None
    least = max([least, *(need.version for need in _needs_of(proto))])
    if proto.ir_version <= least:
        return None
    return (
        f"the result keeps IR version {proto.ir_version}, which opset {opset} does not need and "
        f"older runtimes refuse; `padcli prepare --ir-version {least}` lowers it"
    )


def opset_advice(ir_version: int) -> str:
    """The opset for a runtime that stops at this IR version. Some load less than ONNX allows."""
    allowed = max(n for n in range(1, NEWEST_OPSET + 1) if least_ir_version(n) <= ir_version)
    stopping = [release for release in releases() if release.ir_version == ir_version]
    if not stopping or stopping[0].opset >= allowed:
        return f"use --opset {allowed} or lower"
    oldest = stopping[0]
    return (
        f"use --opset {oldest.opset} or lower, which ONNX Runtime loads from {oldest.version}, "
        f"its first release with that IR version (the format allows opset {allowed})"
    )


def _lower_ml_import(model: Model, wanted_ir: int) -> bool:
    """If ai.onnx.ml holds the IR version up, import the oldest opset with the same operators."""
    imported = model.main.opsets.get(_ML)
    if imported is None or _IR_OF_ML_OPSET.get(imported, 0) <= wanted_ir:
        return False
    used = []
    for node in model.all_nodes():
        if node.domain == _ML and not node.callee:
            reached = (version for version in ML_VERSIONS.get(node.op, ()) if version <= imported)
            used.append(max(reached, default=imported))
    least = max(used, default=imported)
    lower_import(model, _ML, least)
    return least < imported


def _needs_of(model: ModelProto) -> list[_Need]:
    """Everything that rules out some IR version, the most demanding first."""
    needs = [*_import_needs(model), *_function_needs(model), *_type_needs(model)]
    for graph in _graphs(model):
        if graph.sparse_initializer:
            name = text(graph.sparse_initializer[0].values.name)
            needs.append(_Need(FIRST_IR_WITH_SPARSE, f"the sparse initializer {name}"))
        if graph.initializer and graph is not model.graph and model.ir_version > LOWEST_IR:
            needs.append(_Need(4, "an initializer in a subgraph"))
    inputs = {entry.name for entry in model.graph.input} if model.ir_version > LOWEST_IR else ()
    if name := next((text(t.name) for t in model.graph.initializer if t.name in inputs), ""):
        needs.append(_Need(4, f"the input {name}, whose initializer is only a default,"))
    if getattr(model, "configuration", None):
        needs.append(_Need(11, "its multi-device configuration"))
    return sorted(dict.fromkeys(needs), key=lambda need: -need.version)


def _import_needs(model: ModelProto) -> Iterator[_Need]:
    for domain, version in imported_opsets(model.opset_import).items():
        if not domain:
            yield _Need(least_ir_version(version), f"opset {version}")
        elif domain == _ML:
            yield _Need(_IR_OF_ML_OPSET.get(version, model.ir_version), f"{_ML} {version}")
        elif domain in _IR_OF_DOMAIN:
            yield _Need(_IR_OF_DOMAIN[domain], domain)


def _function_needs(model: ModelProto) -> Iterator[_Need]:
    for function in model.functions:
        yield _Need(FIRST_IR_WITH_FUNCTIONS, "a local function that cannot be inlined")
        if function.attribute_proto:
            yield _Need(FIRST_IR_WITH_DEFAULTS, "a function with attribute defaults")
        if function.overload:
            yield _Need(FIRST_IR_WITH_OVERLOADS, "an overloaded function")


def _type_needs(model: ModelProto) -> Iterator[_Need]:
    dtypes = {tensor.data_type: None for tensor, _ in model_tensors(model)}
    types = [i.type for g in _graphs(model) for i in (*g.input, *g.output, *g.value_info)]
    types += [info.type for function in model.functions for info in function.value_info]
    for node in model_nodes(model):
        for attribute in node.attribute:
            kind = attribute.type
            if kind == AttributeProto.INT:
                if attribute.name in _TYPE_ATTRIBUTES and attribute.i in DATA_TYPES:
                    dtypes[attribute.i] = None
            elif kind in (AttributeProto.SPARSE_TENSOR, AttributeProto.SPARSE_TENSORS):
                yield _Need(FIRST_IR_WITH_SPARSE, "a sparse tensor in an attribute")
            elif kind in (AttributeProto.TYPE_PROTO, AttributeProto.TYPE_PROTOS):
                yield _Need(8, "a type in an attribute")
                types += [attribute.tp, *attribute.type_protos]
    for proto in types:
        while (holder := proto.WhichOneof("value")) not in (None, "tensor_type", "opaque_type"):
            if holder in ("optional_type", "sparse_tensor_type"):
                yield _Need(8, f"the {holder.replace('_', ' ')}")
            proto = _held(proto, holder)
        dtypes[proto.tensor_type.elem_type] = None
    for dtype in dtypes:
        version = _IR_OF_DTYPE.get(dtype, model.ir_version)
        yield _Need(version, f"the element type {dtype_name(dtype)}")


def _held(proto: TypeProto, holder: str) -> TypeProto:
    if holder == "sparse_tensor_type":
        return tensor_type(proto.sparse_tensor_type.elem_type).proto
    inner: TypeProto = (
        proto.map_type.value_type if holder == "map_type" else getattr(proto, holder).elem_type
    )
    return inner


def _graphs(model: ModelProto) -> list[GraphProto]:
    attributes = (attribute for node in model_nodes(model) for attribute in node.attribute)
    return [
        model.graph,
        *(subgraph for attribute in attributes for subgraph in subgraphs_of(attribute)),
    ]
