"""The least IR version that a model needs, and the imports and features that hold it up."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from onnx import AttributeProto, FunctionProto, GraphProto, ModelProto, TypeProto

from padcli._io.proto_walk import model_nodes, model_tensors, nodes_in, subgraphs_of
from padcli._io.tensors import from_array, sparse_to_array
from padcli._io.utf8 import is_default_domain, set_text, text
from padcli._io.weights import Weights
from padcli._ir.fact import tensor_type
from padcli._ir.from_proto import called_function, function_id, imported_opsets
from padcli._legalize.table import ML_VERSIONS, least_ir_version
from padcli._spec.dtypes import DATA_TYPES, dtype_name

LOWEST_IR = 3
FIRST_IR_WITH_SPARSE = 6
FIRST_IR_WITH_FUNCTIONS = 8
FIRST_IR_WITH_DEFAULTS = 9
FIRST_IR_WITH_OVERLOADS = 10
MAX_DENSE_ELEMENTS = 1 << 24

_ML = "ai.onnx.ml"
_IR_OF_ML_OPSET = {1: 3, 2: 6, 3: 8, 4: 9, 5: 10}
_IR_OF_DOMAIN = {"ai.onnx.training": 7, "ai.onnx.preview.training": 7}
_IR_OF_DTYPE = {
    **dict.fromkeys(range(16), 3),
    **{16: 4, 17: 9, 18: 9, 19: 9, 20: 9, 21: 10, 22: 10, 23: 11, 24: 12},
    **{25: 13, 26: 13, 27: 14, 28: 14},
}
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype", "output_datatype")


class Need(NamedTuple):
    version: int
    what: str
    hint: str | None = None


def needs_of(model: ModelProto) -> list[Need]:
    """Everything that rules out some IR version, the most demanding first."""
    needs = [*_import_needs(model), *_function_needs(model), *_type_needs(model)]
    for graph in _graphs(model):
        if graph.sparse_initializer:
            name = text(graph.sparse_initializer[0].values.name)
            needs.append(Need(FIRST_IR_WITH_SPARSE, f"the sparse initializer {name}"))
        if graph.initializer and graph is not model.graph and model.ir_version > LOWEST_IR:
            needs.append(Need(4, "an initializer in a subgraph"))
    inputs = {entry.name for entry in model.graph.input} if model.ir_version > LOWEST_IR else ()
    if name := next((text(t.name) for t in model.graph.initializer if t.name in inputs), ""):
        needs.append(Need(4, f"the input {name}, whose initializer is only a default,"))
    if getattr(model, "configuration", None):
        needs.append(Need(11, "its multi-device configuration"))
    return sorted(dict.fromkeys(needs), key=lambda need: -need.version)


def _import_needs(model: ModelProto) -> Iterator[Need]:
    for domain, version in imported_opsets(model.opset_import).items():
        if not domain:
            yield Need(least_ir_version(version), f"opset {version}", "lower it with --opset")
        elif domain == _ML:
            yield Need(_IR_OF_ML_OPSET.get(version, model.ir_version), f"{_ML} {version}")
        elif domain in _IR_OF_DOMAIN:
            yield Need(_IR_OF_DOMAIN[domain], domain)


def _function_needs(model: ModelProto) -> Iterator[Need]:
    for function in model.functions:
        yield Need(FIRST_IR_WITH_FUNCTIONS, "a local function that cannot be inlined")
        if function.attribute_proto:
            yield Need(FIRST_IR_WITH_DEFAULTS, "a function with attribute defaults")
        if function.overload:
            yield Need(FIRST_IR_WITH_OVERLOADS, "an overloaded function")


def _type_needs(model: ModelProto) -> Iterator[Need]:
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
                yield Need(FIRST_IR_WITH_SPARSE, "a sparse tensor in an attribute")
            elif kind in (AttributeProto.TYPE_PROTO, AttributeProto.TYPE_PROTOS):
                yield Need(8, "a type in an attribute")
                types += [attribute.tp, *attribute.type_protos]
    for proto in types:
        while (holder := proto.WhichOneof("value")) not in (None, "tensor_type", "opaque_type"):
            if holder in ("optional_type", "sparse_tensor_type"):
                yield Need(8, f"the {holder.replace('_', ' ')}")
            proto = _held(proto, holder)
        dtypes[proto.tensor_type.elem_type] = None
    for dtype in dtypes:
        version = _IR_OF_DTYPE.get(dtype, model.ir_version)
        yield Need(version, f"the element type {dtype_name(dtype)}")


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


def drop_unused_imports(model: ModelProto) -> list[str]:
    """Returns the domains that the model no longer imports. The default domain always stays."""
    for function in model.functions:
        _keep_imports(function, {text(node.domain) for node in nodes_in(function)})
    used = {text(node.domain) for node in model_nodes(model)}
    return _keep_imports(model, used | {text(function.domain) for function in model.functions})


def _keep_imports(owner: ModelProto | FunctionProto, used: set[str]) -> list[str]:
    entries, dropped = owner.opset_import, []
    for index in reversed(range(len(entries))):
        domain = text(entries[index].domain)
        if domain not in used and not is_default_domain(domain) and len(entries) > 1:
            dropped.append(domain)
            del entries[index]
    return dropped[::-1]


def lower_ml_import(model: ModelProto, wanted_ir: int) -> bool:
    """If ai.onnx.ml holds the IR version up, import the oldest opset with the same operators."""
    version = imported_opsets(model.opset_import).get(_ML)
    if version is None or _IR_OF_ML_OPSET.get(version, 0) <= wanted_ir:
        return False
    local = {function_id(function) for function in model.functions}
    nodes = (n for n in model_nodes(model) if n.domain == _ML and called_function(n) not in local)
    least = max(
        (
            max((v for v in ML_VERSIONS.get(text(n.op_type), ()) if v <= version), default=version)
            for n in nodes
        ),
        default=version,
    )
    for imports in (model.opset_import, *(f.opset_import for f in model.functions)):
        for entry in imports:
            if entry.domain == _ML:
                entry.version = min(least, entry.version)
    return least < version


def make_initializers_dense(model: ModelProto, weights: Weights) -> int:
    """Returns how many. One that would be too large stays, and holds the IR version up."""
    count = 0
    for graph in _graphs(model):
        for index in reversed(range(len(graph.sparse_initializer))):
            sparse = graph.sparse_initializer[index]
            is_readable = sparse.values.data_type in DATA_TYPES
            if is_readable and math.prod(sparse.dims) <= MAX_DENSE_ELEMENTS:
                dense = sparse_to_array(sparse, weights)
                graph.initializer.append(from_array(dense, text(sparse.values.name), weights))
                del graph.sparse_initializer[index]
                count += 1
    return count


def list_weights_as_inputs(graph: GraphProto) -> None:
    """As IR version 3 requires. They are constant there all the same."""
    listed = {entry.name for entry in graph.input}
    for tensor in graph.initializer:
        if tensor.name not in listed:
            entry = graph.input.add(type=tensor_type(tensor.data_type, tuple(tensor.dims)).proto)
            set_text(entry, "name", [text(tensor.name)])
