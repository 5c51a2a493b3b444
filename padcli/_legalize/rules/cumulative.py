"""CumSum."""

from __future__ import annotations

from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import counted_from_front, require_dtype, require_ints, require_rank
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion
from padcli._spec.caveats import Caveat

_SHORT_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


@expansion("CumSum", caveats=[Caveat.NAN, Caveat.INFINITY])
def cumsum(b: Rewriter, node: Node) -> Outputs:
    """Becomes sums of shifted slices, or on an axis of free size a MatMul with a triangle."""
    x, axes = node.operand(0), require_ints(node.operand(1), "axis")
    if len(axes) != 1:
        raise CannotConvertError("its axis is not one number")
    axis, dtype = counted_from_front(axes[0], require_rank(x)), require_dtype(x)
    length = x.size_of(axis)
    wide = b.cast(x, TensorProto.FLOAT) if dtype in _SHORT_FLOATS else x
    if length is None:
        return b.cast(_by_triangle(b, node, wide, axis), dtype)
    return b.cast(_by_doubling(b, node, wide, axis, length), dtype)


def _by_doubling(b: Rewriter, node: Node, x: Value, axis: int, length: int) -> Value:
    """After each round, an element is the sum of twice as many neighbours."""
    is_reversed = node.get("reverse", 0)

    def part(value: Value, start: int, end: int) -> Value:
        """Counted from where the sum starts."""
        bounds = (length - end, length - start) if is_reversed else (start, end)
        return b.slice(value, axis, *bounds)

    def joined(first: Value, rest: Value) -> Value:
        return b.add("Concat", *((rest, first) if is_reversed else (first, rest)), axis=axis)

    if node.get("exclusive", 0) and length:
        sizes = [1 if each == axis else b.size(x, each) for each in range(require_rank(x))]
        zeros = b.add("Expand", b.scalar_like(0, x), b.vector(*sizes))
        x = joined(zeros, part(x, 0, length - 1)) if length > 1 else zeros
    reach = 1
    while reach < length:
        sums = b.add("Add", part(x, reach, length), part(x, 0, length - reach))
        x, reach = joined(part(x, 0, reach), sums), 2 * reach
    return x


def _by_triangle(b: Rewriter, node: Node, x: Value, axis: int) -> Value:
    for caveat in (Caveat.NAN, Caveat.INFINITY):
        b.caveat(caveat, "one such element makes the sums before it NaN", node.operand(0))
    column = b.cast(b.positions(b.size(x, axis)), TensorProto.FLOAT)
    row = b.unsqueeze(column, 1)
    distance = b.add("Sub", row, column) if node.get("reverse", 0) else b.add("Sub", column, row)
    if not node.get("exclusive", 0):
        distance = b.add("Add", distance, b.scalar(1))
    triangle = b.cast(b.add("Clip", distance, b.scalar(0), b.scalar(1)), x.dtype)
    order = list(range(require_rank(x)))
    if axis == order[-1]:
        return b.add("MatMul", x, triangle)
    order[axis], order[-1] = order[-1], order[axis]
    sums = b.add("MatMul", b.add("Transpose", x, perm=order), triangle)
    return b.add("Transpose", sums, perm=order)
