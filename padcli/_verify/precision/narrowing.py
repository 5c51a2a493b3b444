"""What shows in the files that one model has lower precision than another."""

from __future__ import annotations

import collections
import re

from onnx import AttributeProto, ModelProto, TensorProto

from padcli._io.utf8 import text
from padcli._ir.core import Model
from padcli._spec.dtypes import DATA_TYPES

_QUANTISED = re.compile(r"[Qq]uantize|QLinear|QAttention|QGemm|Integer")
_PACKED = re.compile(r"NBits|Bnb4")


def lower_precision(a: Model, b: Model) -> str | None:
    """What `b` has and `a` has little or none of: "float16", "quantised operators" and so on."""
    ours, theirs = _number_formats(a), _number_formats(b)
    if ours["double"] and not theirs["double"]:
        return "float in place of double"
    # A rewrite of a model that is coarse already may add a few nodes.
    gained = [kind for kind in theirs if kind != "double" and theirs[kind] > 2 * ours[kind]]
    return ", ".join(sorted(gained)) or None


def _number_formats(model: Model) -> collections.Counter[str]:
    """How often the model stores or makes numbers in another format than float."""
    dtypes = [info.type.tensor_type.elem_type for info in model.proto.graph.input]
    for graph in model.all_graphs():
        stored = (value.initializer for value in graph.values.values())
        dtypes += [tensor.data_type for tensor in stored if isinstance(tensor, TensorProto)]
    counts: collections.Counter[str] = collections.Counter()
    for node in model.all_nodes():
        if _QUANTISED.search(node.op):
            counts["quantised operators"] += 1
        elif _PACKED.search(node.op):
            counts["weights of a few bits"] += 1
        for name, attribute in node.attributes.items():
            if attribute.type == AttributeProto.TENSOR:
                dtypes.append(attribute.t.data_type)
            elif (node.op, name) == ("Cast", "to"):
                dtypes.append(attribute.i)
    for row in filter(None, map(DATA_TYPES.get, dtypes)):
        if (row.kind == "float" and row.bits != 32) or 0 < row.bits < 8:
            counts[row.name] += 1
    return counts


def with_floats_of(reference: ModelProto, proto: ModelProto) -> ModelProto:
    """A copy of `proto` whose float inputs and outputs are declared as those of `reference`."""
    copy = ModelProto.FromString(proto.SerializeToString())
    for role in ("input", "output"):
        wanted = {text(info.name): info.type for info in getattr(reference.graph, role)}
        for info in getattr(copy.graph, role):
            tensor, model = info.type.tensor_type, wanted.get(text(info.name))
            if model and _is_float(tensor.elem_type) and _is_float(model.tensor_type.elem_type):
                tensor.elem_type = model.tensor_type.elem_type
    return copy


def _is_float(dtype: int) -> bool:
    return dtype in DATA_TYPES and DATA_TYPES[dtype].kind == "float"
