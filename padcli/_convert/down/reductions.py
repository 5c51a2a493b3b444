"""Reductions, ArgMax, ArgMin and TopK."""

from __future__ import annotations

from onnx import TensorProto

from padcli._convert.down.facts import counted_from_front, kind_of, need_ints, need_rank
from padcli._convert.down.registry import Result, adapter, detour
from padcli._convert.down.writer import END, Writer
from padcli._convert.refusals import CannotConvertError
from padcli._ir.core import Node, Value

_T = TensorProto
_LIMITS: dict[int, tuple[int, int]] = {_T.BOOL: (0, 1), _T.INT8: (-128, 127), _T.UINT8: (0, 255)}
ALL_BUT_SUM = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSumSquare"
)


@adapter("ReduceSum", 13)
@adapter(ALL_BUT_SUM, 18)
def reduce_axes_to_attribute(b: Writer, node: Node) -> Result:
    """Constant axes become an attribute; with nothing to reduce, the element-wise part stays."""
    x, given = node.operand(0), node.input(1)
    axes = need_ints(given, "axes") if given else []
    if not axes and node.get("noop_with_empty_axes", 0):
        return _without_reducing(b, node.op, x)
    b.set(axes=axes or None, noop_with_empty_axes=None)
    b.set_inputs(x)
    return None


def _without_reducing(b: Writer, op: str, x: Value) -> Value:
    if op == "ReduceL1" or (op == "ReduceL2" and kind_of(x) != "float"):
        return b.add("Abs", x)
    if op in ("ReduceL2", "ReduceSumSquare"):
        square = b.add("Mul", x, x)
        return b.add("Sqrt", square) if op == "ReduceL2" else square
    return b.add("Log", x) if op == "ReduceLogSum" else x


@detour("ReduceMax ReduceMin")
def extreme_of_narrow_type(b: Writer, node: Node) -> Result:
    """Booleans and 8-bit integers go through int32."""
    x = node.operand(0)
    limits = _LIMITS.get(x.dtype)
    if limits is None:
        return None
    result = b.once_again(b.cast(x, _T.INT32), *node.inputs[1:])
    if x.shape is None or not all(x.shape):  # an empty set gives the limit of the type
        bound, limit = ("Max", limits[0]) if node.op == "ReduceMax" else ("Min", limits[1])
        result = b.add(bound, result, b.scalar(limit, _T.INT32))
    return b.cast(result, x.dtype)


@adapter("ArgMax ArgMin", 12)
def arg_12_11(b: Writer, node: Node) -> Result:
    """The last of equal extremes is found by searching the reversed axis."""
    if not b.take("select_last_index", 0):
        return None
    x, axis = node.operand(0), node.get("axis", 0)
    from_end = b.once_again(b.slice(x, axis, -1, -END, -1))
    last = b.reshape(b.add("Sub", b.size(x, axis), b.ints([1])))
    return b.add("Sub", last, from_end)


@adapter("TopK", 11)
def top_k_11_10(b: Writer, node: Node) -> Result:
    """The smallest values are the largest of the negated data."""
    x, axis = node.operand(0), node.get("axis", -1)
    if axis < -1 or (axis == -1 and x.rank and "axis" in node.attributes):
        b.set(axis=counted_from_front(axis, need_rank(x)))
    b.set(sorted=None)  # any order will do for 0
    if b.take("largest", 1):
        return None
    if x.dtype in (_T.INT64, _T.UINT64):
        raise CannotConvertError("it takes no 64-bit integers before opset 11")
    wide = x if kind_of(x) == "float" else b.cast(x, _T.DOUBLE)
    values, indices = b.again(b.add("Neg", wide), node.operand(1))
    return values and b.cast(b.add("Neg", values), x.dtype), indices


@adapter("TopK", 10)
def top_k_10_1(b: Writer, node: Node) -> None:
    """A constant k becomes an attribute."""
    k = need_ints(node.operand(1), "k")
    if len(k) != 1 or k[0] < 1:
        raise CannotConvertError("k must be one positive number before opset 10")
    b.set(k=k[0])
    b.set_inputs(node.operand(0))
