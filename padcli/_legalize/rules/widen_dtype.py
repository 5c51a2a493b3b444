"""A dtype that the target lacks goes through a wider one, where that is exact."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from padcli._ir.constants import is_constant, read_constant
from padcli._ir.core import Node, Value
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import ANY_OP, Outputs, dtype_fallback
from padcli._spec.dtypes import DATA_TYPES, dtype_name, holds, numpy_dtype
from padcli._spec.schemas import Formal, signature_at
from padcli._spec.traits import EXACT_IN_WIDER_DTYPE, FIXED_DTYPE, WRAPS_ALIKE
from padcli._targets.onnxruntime import lacks_kernel_for_dtype

_FLOAT, _DOUBLE = TensorProto.FLOAT, TensorProto.DOUBLE
_FLOAT8 = (
    *(TensorProto.FLOAT8E4M3FN, TensorProto.FLOAT8E4M3FNUZ),
    *(TensorProto.FLOAT8E5M2, TensorProto.FLOAT8E5M2FNUZ),
)
_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16, _FLOAT, _DOUBLE)
_SHORT_INTS = (TensorProto.INT8, TensorProto.UINT8, TensorProto.INT16, TensorProto.UINT16)
_COMMONEST_FIRST = (TensorProto.INT32, _FLOAT, TensorProto.INT64, _DOUBLE)
_MAX_TRIAL_ELEMENTS = 1 << 16


@dtype_fallback(ANY_OP)
def in_wider_dtype(b: Rewriter, node: Node) -> Outputs:
    """Computed in a dtype that holds every value, and cast back."""
    signature = signature_at(node.op, b.target_opset)
    assert signature is not None
    values_of: dict[Formal, list[Value]] = {}
    for value, formal in signature.pair_up(node.inputs, node.outputs):
        if value.dtype:
            values_of.setdefault(formal, []).append(value)
    lacks_kernel = lacks_kernel_for_dtype(node, b.target_opset)
    wider_of: dict[Formal, int] = {}
    for formal, values in values_of.items():
        dtypes = list(dict.fromkeys(value.dtype for value in values))
        is_legal = len(dtypes) == 1 and _takes(formal, dtypes[0])
        if not is_legal or (lacks_kernel and node.inputs[0] in values):
            wider_of[formal] = _wider_dtype(node.op, dtypes, formal)
    if not wider_of or not all(wider_of.values()):
        return None
    inputs = []
    for index, given in enumerate(node.inputs):
        wider = wider_of.get(signature.inputs[min(index, len(signature.inputs) - 1)])
        inputs.append(b.cast(given, wider) if given and wider else given)
    pairs = zip(node.outputs, b.clone_outputs(*inputs), strict=False)
    return [_narrowed(b, new, old.dtype) if old and new else None for old, new in pairs]


def _takes(formal: Formal, dtype: int) -> bool:
    return f"tensor({dtype_name(dtype)})" in formal.types


def _wider_dtype(op: str, dtypes: list[int], formal: Formal) -> int:
    """A dtype that the operator takes and that computes what each of `dtypes` would; else 0."""
    if op in FIXED_DTYPE:
        return 0
    if op in EXACT_IN_WIDER_DTYPE:
        # Of an empty set these give the limit of the dtype, which only for floats is the same.
        if len(dtypes) > 1 or (op in ("ReduceMax", "ReduceMin") and dtypes[0] not in _FLOATS):
            return 0
        holders = (t for t in _COMMONEST_FIRST if t != dtypes[0] and holds(t, dtypes[0]))
        return next((wider for wider in holders if _takes(formal, wider)), 0)
    if op in WRAPS_ALIKE and len(dtypes) == 1 and dtypes[0] in _SHORT_INTS:
        return TensorProto.INT32
    if not all(dtype in _FLOATS for dtype in dtypes):
        return 0
    widest = _DOUBLE if _DOUBLE in dtypes else _FLOAT
    return widest if _takes(formal, widest) and dtypes != [widest] else 0


def _narrowed(b: Rewriter, value: Value, dtype: int) -> Value:
    if not dtype or value.dtype == dtype:
        return value
    if dtype not in _FLOAT8:
        return b.add("Cast", value, to=dtype)
    b.opset = max(b.opset, 19)
    return b.add("Cast", value, to=dtype, saturate=0)  # or an infinity would become finite


def widened_constant(b: Rewriter, value: Value, dtype: int) -> Value | None:
    """A constant of a type that the target lacks, stored in a type that holds its values."""
    if not is_constant(value):
        return None
    shape = tuple(size or 0 for size in value.shape or ())
    if b.is_trial and math.prod(shape) > _MAX_TRIAL_ELEMENTS:
        stand_in = b.new_constant(np.zeros(1, numpy_dtype(dtype)))
        return b.add("Expand", stand_in, b.ints(shape))
    array = read_constant(value)
    assert array is not None
    if DATA_TYPES[value.dtype].kind == "float":
        array = array.astype(np.float32)
    return b.constant(array.astype(numpy_dtype(dtype)))
