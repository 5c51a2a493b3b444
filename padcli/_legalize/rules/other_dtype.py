"""A dtype that a runtime lacks for an operator goes through another that gives the same numbers."""

from __future__ import annotations

from onnx import TensorProto

from padcli._ir.bounds import bounds_of
from padcli._ir.core import Node, Value
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import ANY_OP, Outputs, rule
from padcli._spec.causes import KERNEL
from padcli._spec.dtypes import DATA_TYPES, dtype_name
from padcli._spec.schemas import Formal, signature_at
from padcli._spec.traits import DATA_INPUT, EXACT_IN_WIDER_DTYPE, FIXED_DTYPE

_FLOAT, _INT32 = TensorProto.FLOAT, TensorProto.INT32
_WHOLE_RANGE: dict[int, tuple[int, int]] = {
    _INT32: (-(2**31), 2**31 - 1),
    _FLOAT: (-(2**24), 2**24),
    TensorProto.INT64: (-(2**63), 2**63 - 1),
}
_KEEPS_WHOLE = {"Abs", "Add", "CumSum", "Mul", "Neg", "ReduceSum", "Sub"}
_NEEDS_INTEGERS = {"Div", "Mod", "Range"}
# Of an empty set, these give the limit of the dtype.
_GIVES_LIMITS = {"ReduceMax", "ReduceMin"}


@rule(ANY_OP, KERNEL)
def integers_in_int32(b: Rewriter, node: Node) -> Outputs:
    """Integers and booleans are computed in int32, where it is proven to hold them."""
    return _whole_numbers_in(b, node, _INT32)


@rule(ANY_OP, KERNEL)
def integers_in_float(b: Rewriter, node: Node) -> Outputs:
    """Integers and booleans are computed in float, where it is proven to hold them."""
    return _whole_numbers_in(b, node, _FLOAT)


@rule(ANY_OP, KERNEL)
def integers_in_int64(b: Rewriter, node: Node) -> Outputs:
    """Narrower integers and booleans are computed in int64."""
    return _whole_numbers_in(b, node, TensorProto.INT64)


@rule(ANY_OP, KERNEL)
def halves_in_float(b: Rewriter, node: Node) -> Outputs:
    """float16 and bfloat16 are computed in float, and rounded back."""
    data = node.input(DATA_INPUT.get(node.op, 0))
    if data is None or data.dtype not in (TensorProto.FLOAT16, TensorProto.BFLOAT16):
        return None
    values = _like_data(b, node, _FLOAT)
    return _recast(b, node, values, _FLOAT) if values else None


def _whole_numbers_in(b: Rewriter, node: Node, dtype: int) -> Outputs:
    values, op = _like_data(b, node, dtype), node.op
    if not values or DATA_TYPES[values[0].dtype].kind not in ("bool", "int", "uint"):
        return None
    is_exact = op in EXACT_IN_WIDER_DTYPE and not (op in _GIVES_LIMITS and _may_be_empty(values[0]))
    if not (is_exact or op in _KEEPS_WHOLE or (op in _NEEDS_INTEGERS and dtype != _FLOAT)):
        return None
    # What only moves or picks elements stays within the bounds of its inputs.
    proven = [value for value in values if not is_exact or value in node.inputs]
    if not all(bounds_of(value).is_within(*_WHOLE_RANGE[dtype]) for value in proven):
        return None
    if dtype == _FLOAT and not is_exact and _may_wrap(node.output):
        return None
    return _recast(b, node, values, dtype)


def _may_be_empty(value: Value) -> bool:
    return value.shape is None or not all(value.shape)


def _may_wrap(result: Value) -> bool:
    """A Cast from an integer wraps as the operator does, but one from a float is undefined."""
    low, high, _ = bounds_of(result)
    return high - low >= (1 << DATA_TYPES[result.dtype].bits) - 1


def _like_data(b: Rewriter, node: Node, dtype: int) -> list[Value]:
    """The inputs and outputs that must share the data's dtype. None if `dtype` cannot be it."""
    signature = signature_at(node.op, b.target_opset) if node.standard_op else None
    index = DATA_INPUT.get(node.op, 0)
    data = node.input(index)
    if signature is None or data is None or node.op in FIXED_DTYPE or node.subgraphs:
        return []
    formal: Formal = signature.inputs[index]
    if data.dtype not in DATA_TYPES.keys() - {dtype}:
        return []
    if f"tensor({dtype_name(dtype)})" not in formal.types:
        return []
    pairs = signature.pair_up(node.inputs, node.outputs)
    return [data, *(value for value, each in pairs if each == formal)]


def _recast(b: Rewriter, node: Node, values: list[Value], dtype: int) -> Outputs:
    signature = signature_at(node.op, b.target_opset)
    assert signature is not None
    formal = signature.inputs[DATA_INPUT.get(node.op, 0)]
    inputs = []
    for index, given in enumerate(node.inputs):
        is_like_data = signature.inputs[min(index, len(signature.inputs) - 1)] == formal
        inputs.append(b.cast(given, dtype) if given and is_like_data else given)
    pairs = zip(node.outputs, b.clone_outputs(*inputs), strict=True)
    return [b.cast(new, values[0].dtype) if new and old in values else new for old, new in pairs]
