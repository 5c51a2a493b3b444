"""A dtype that the target lacks goes through a wider one, where that is exact."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from padcli._ir.constants import is_constant, read_constant
from padcli._ir.core import Node, Value
from padcli._legalize.down import legality
from padcli._legalize.down.registry import DETOURS, EXPANSIONS, Outputs
from padcli._legalize.down.writer import Writer
from padcli._spec.dtypes import DATA_TYPES, dtype_name, numpy_dtype

_INT32, _INT64, _FLOAT, _DOUBLE = (
    TensorProto.INT32,
    TensorProto.INT64,
    TensorProto.FLOAT,
    TensorProto.DOUBLE,
)
_FLOAT8 = (17, 18, 19, 20)
_SHORT_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_SHORT_INTS = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)
_MAX_TRIAL_ELEMENTS = 1 << 16

# Types that hold every value of another, the most common first.
_CARRIERS: dict[int, tuple[int, ...]] = {
    **dict.fromkeys((TensorProto.BOOL, *_SHORT_INTS, 21, 22, 25, 26), (_INT32, _FLOAT)),
    **dict.fromkeys((_INT32, TensorProto.UINT32), (_INT64, _DOUBLE)),
    **dict.fromkeys((*_SHORT_FLOATS, *_FLOAT8, 23, 27, 28), (_FLOAT,)),
    _FLOAT: (_DOUBLE,),
}
# These only move, choose or compare elements, so any carrier is exact.
_KEEP_VALUES = frozenset(
    """ArgMax ArgMin Clip Compress Concat DepthToSpace Equal Expand Flatten Gather GatherElements
    GatherND Greater GreaterOrEqual Identity IsInf IsNaN Less LessOrEqual Max MaxPool Min NonZero
    OneHot Pad ReduceMax ReduceMin Relu Reshape ReverseSequence Shape Size Slice SpaceToDepth Split
    Squeeze Tile TopK Transpose Unique Unsqueeze Where""".split()  # noqa: SIM905
)
# The low bits of these are the same in a wider integer.
_WRAP = frozenset({"Add", "Div", "Mul", "Sub"})
# An attribute or a body fixes the type of these.
_FIXED = frozenset(
    """Bernoulli Cast CastLike Constant ConstantOfShape DequantizeLinear EyeLike If Loop Multinomial
    QuantizeLinear RandomNormal RandomNormalLike RandomUniform RandomUniformLike
    Scan""".split()  # noqa: SIM905
)
# Legal forms that ONNX Runtime runs only from some opset on.
_FIRST_OPSET_WITH_KERNEL: dict[tuple[str, int], int] = {
    ("Clip", _DOUBLE): 12,
    ("DepthToSpace", TensorProto.INT8): 11,
    ("DepthToSpace", TensorProto.UINT8): 11,
}


def lacks_kernel(node: Node, target: int) -> bool:
    data = node.input(0)
    return data is not None and target < _FIRST_OPSET_WITH_KERNEL.get((node.op, data.dtype), 0)


def go_round_type(b: Writer, node: Node) -> Outputs:
    """None if there is no exact way."""
    special = DETOURS.get(node.op)
    result = (special(b, node) if special else None) or through_carriers(b, node)
    expansion = EXPANSIONS.get(node.op)
    if result is None and expansion and not expansion.after_steps:
        return expansion.rewrite(b, node)
    return result


def through_carriers(b: Writer, node: Node) -> list[Value | None] | None:
    form = legality.form_at(node.op, b.target)
    assert form is not None
    groups: dict[str, list[Value]] = {}
    allowed: dict[str, frozenset[str]] = {}
    for value, slot in legality.slots_of(node, form):
        if value.dtype:
            groups.setdefault(slot.group, []).append(value)
            allowed[slot.group] = slot.types
    wider_of: dict[str, int] = {}
    for group, values in groups.items():
        dtypes = list(dict.fromkeys(value.dtype for value in values))
        is_legal = len(dtypes) == 1 and _is_among(dtypes[0], allowed[group])
        if is_legal and not (lacks_kernel(node, b.target) and node.inputs[0] in values):
            continue
        wider_of[group] = _carrier(node.op, dtypes, allowed[group])
    if not wider_of or not all(wider_of.values()):
        return None
    inputs = []
    for index, given in enumerate(node.inputs):
        wider = wider_of.get(form.inputs[min(index, len(form.inputs) - 1)].group)
        inputs.append(b.cast(given, wider) if given and wider else given)
    results = b.clone_outputs(*inputs)
    return [
        _narrowed(b, new, old.dtype) if old and new else None
        for old, new in zip(node.outputs, results, strict=False)
    ]


def _is_among(dtype: int, types: frozenset[str]) -> bool:
    return f"tensor({dtype_name(dtype)})" in types


def _carrier(op: str, dtypes: list[int], allowed: frozenset[str]) -> int:
    """A type that the operator takes and that computes what each of `elements` would; else 0."""
    if op in _FIXED:
        return 0
    if op not in _KEEP_VALUES:
        if op in _WRAP and len(dtypes) == 1 and dtypes[0] in _SHORT_INTS:
            return _INT32
        if not all(dtype in (*_SHORT_FLOATS, _FLOAT, _DOUBLE) for dtype in dtypes):
            return 0
        widest = _DOUBLE if _DOUBLE in dtypes else _FLOAT
        return widest if _is_among(widest, allowed) and dtypes != [widest] else 0
    wider = _CARRIERS.get(dtypes[0], ()) if len(dtypes) == 1 else ()
    return next((wider for wider in wider if _is_among(wider, allowed)), 0)


def _narrowed(b: Writer, value: Value, dtype: int) -> Value:
    if not dtype or value.dtype == dtype:
        return value
    if dtype not in _FLOAT8:
        return b.add("Cast", value, to=dtype)
    b.opset = max(b.opset, 19)
    return b.add("Cast", value, to=dtype, saturate=0)  # or an infinity would become finite


def widened_constant(b: Writer, value: Value, dtype: int) -> Value | None:
    """A constant of a type that the target lacks, stored in a type that holds its values."""
    if not is_constant(value):
        return None
    shape = tuple(size or 0 for size in value.shape or ())
    if b.descent.is_trial and math.prod(shape) > _MAX_TRIAL_ELEMENTS:
        stand_in = b.new_constant(np.zeros(1, numpy_dtype(dtype)))
        return b.add("Expand", stand_in, b.ints(shape))
    array = read_constant(value)
    assert array is not None
    if DATA_TYPES[value.dtype].kind == "float":
        array = array.astype(np.float32)
    return b.constant(array.astype(numpy_dtype(dtype)))
