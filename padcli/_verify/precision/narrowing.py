"""What shows in the files that one model has lower precision than another."""

from __future__ import annotations

import collections

from onnx import AttributeProto, ModelProto, TensorProto

from padcli._io.utf8 import text
from padcli._ir.core import Model
from padcli._spec.dtypes import DATA_TYPES

_QUANTISED = ("Quantiz", "Dequantiz", "QLinear", "QAttention", "QGemm", "Integer", "NBits", "Bnb4")


def lower_precision(a: Model, b: Model) -> str | None:
    """What `b` has more of than `a`: "float16", "quantised operators" and so on."""
    ours, theirs = _coarse_parts(a), _coarse_parts(b)
    if ours["double"] and not theirs["double"]:
        return "no double"
    del theirs["double"]
    gained = theirs - ours
    return " and ".join(sorted(gained)) or None


def _coarse_parts(model: Model) -> collections.Counter[str]:
    dtypes = [info.type.tensor_type.elem_type for info in model.proto.graph.input]
    counts: collections.Counter[str] = collections.Counter()
    for graph in model.all_graphs():
        stored = (value.initializer for value in graph.values.values())
        dtypes += [tensor.data_type for tensor in stored if isinstance(tensor, TensorProto)]
    for node in model.all_nodes():
        if any(word in node.op for word in _QUANTISED):
            counts["quantised operators"] += 1
        for name, attribute in node.attributes.items():
            if attribute.type == AttributeProto.TENSOR:
                dtypes.append(attribute.t.data_type)
            elif (node.op, name) == ("Cast", "to"):
                dtypes.append(attribute.i)
    rows = (DATA_TYPES[dtype] for dtype in dtypes if _is_float(dtype))
    counts.update(row.name for row in rows if row.bits != 32)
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
