"""Reductions, ArgMax, ArgMin and TopK."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    counted_from_front,
    holds_integers,
    kind_of,
    require_ints,
    require_rank,
)
from padcli._rewrite.builder import END
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade, dtype_fallback, upgrade
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import numpy_dtype

_LIMITS: dict[int, tuple[int, int]] = {
    TensorProto.BOOL: (0, 1),
    TensorProto.INT8: (-128, 127),
    TensorProto.UINT8: (0, 255),
}
ALL_BUT_SUM = (
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd "
    "ReduceSumSquare"
)


@upgrade("ReduceSum", to=13)
@upgrade("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare", to=18)
@upgrade("ReduceMax ReduceMean ReduceMin ReduceProd", to=18)
def axes_to_input(b: Rewriter, node: Node) -> None:
    """`axes` becomes an input."""
    if axes := b.take("axes"):
        b.set_inputs(node.operand(0), b.ints(axes))


@upgrade("ReduceLogSum", to=28, needs_facts=True)
def reduce_log_sum_18_28(b: Rewriter, node: Node) -> None:
    """Integer data goes through double."""
    x = node.operand(0)
    if holds_integers(b, x):
        b.set_inputs(b.add("Cast", x, to=TensorProto.DOUBLE), node.input(1))
        doubles, result = b.insert_after()
        b.add("Cast", doubles, to=x.dtype, into=result)


@upgrade("ReduceLogSumExp", to=28, needs_facts=True, caveats=[Caveat.KERNEL])
def reduce_log_sum_exp_18_28(b: Rewriter, node: Node) -> None:
    """Integer data is spelt out as ONNX Runtime computes it."""
    x, axes = node.operand(0), node.input(1)
    if not holds_integers(b, x):
        b.caveat(Caveat.KERNEL, "it overflows if the largest value is outside -745 to 709")
        return
    if kind_of(x) == "uint":
        b.caveat(Caveat.KERNEL, "ONNX Runtime let unsigned differences wrap around")
    # ONNX Runtime truncates each exp(x - max), so the sum counts the maxima. It then adds the
    # logarithm in double, truncates again, and stops at the largest integer of the type.
    noop, doubles = node.get("noop_with_empty_axes"), b.add("Cast", x, to=TensorProto.DOUBLE)
    largest = b.add("ReduceMax", doubles, axes, keepdims=1, noop_with_empty_axes=noop)
    terms = b.add("Floor", b.add("Exp", b.add("Sub", doubles, largest)))
    if not node.get("keepdims", 1):
        largest = b.add("ReduceMax", doubles, axes, keepdims=0, noop_with_empty_axes=noop)
    b.rename("ReduceLogSum")
    b.set_inputs(terms, axes)
    logarithm, result = b.insert_after()
    total, dtype = b.add("Add", largest, logarithm), numpy_dtype(x.dtype)
    limit = np.array(np.iinfo(dtype).max, dtype)
    overflows = b.add("GreaterOrEqual", total, b.scalar(float(limit), TensorProto.DOUBLE))
    b.add("Where", overflows, b.constant(limit), b.add("Cast", total, to=x.dtype), into=result)


@downgrade("ReduceSum", below=13)
@downgrade(ALL_BUT_SUM, below=18)
def reduce_axes_to_attribute(b: Rewriter, node: Node) -> Outputs:
    """Constant axes become an attribute; with nothing to reduce, the element-wise part stays."""
    x, given = node.operand(0), node.input(1)
    axes = require_ints(given, "axes") if given else []
    if not axes and node.get("noop_with_empty_axes", 0):
        return _without_reducing(b, node.op, x)
    b.set(axes=axes or None, noop_with_empty_axes=None)
    b.set_inputs(x)
    return None


def _without_reducing(b: Rewriter, op: str, x: Value) -> Value:
    if op == "ReduceL1" or (op == "ReduceL2" and kind_of(x) != "float"):
        return b.add("Abs", x)
    if op in ("ReduceL2", "ReduceSumSquare"):
        square = b.add("Mul", x, x)
        return b.add("Sqrt", square) if op == "ReduceL2" else square
    return b.add("Log", x) if op == "ReduceLogSum" else x


@dtype_fallback("ReduceMax ReduceMin")
def extreme_of_narrow_type(b: Rewriter, node: Node) -> Outputs:
    """Booleans and 8-bit integers go through int32."""
    x = node.operand(0)
    limits = _LIMITS.get(x.dtype)
    if limits is None:
        return None
    result = b.clone(b.cast(x, TensorProto.INT32), *node.inputs[1:])
    if x.shape is None or not all(x.shape):  # an empty set gives the limit of the type
        bound, limit = ("Max", limits[0]) if node.op == "ReduceMax" else ("Min", limits[1])
        result = b.add(bound, result, b.scalar(limit, TensorProto.INT32))
    return b.cast(result, x.dtype)


@downgrade("ArgMax ArgMin", below=12, caveats=[Caveat.NAN])
def arg_12_11(b: Rewriter, node: Node) -> Outputs:
    """The last of equal extremes is found by searching the reversed axis."""
    if not b.take("select_last_index", 0):
        return None
    x, axis = node.operand(0), node.get("axis", 0)
    b.caveat(Caveat.NAN, "the search for the last extreme starts at the other end", x)
    from_end = b.clone(b.slice(x, axis, -1, -END, -1))
    last = b.reshape(b.add("Sub", b.size(x, axis), b.ints([1])))
    return b.add("Sub", last, from_end)


@downgrade("TopK", below=11, caveats=[Caveat.NAN])
def top_k_11_10(b: Rewriter, node: Node) -> Outputs:
    """The smallest values are the largest of the negated data."""
    x, axis = node.operand(0), node.get("axis", -1)
    if axis < -1 or (axis == -1 and x.rank and "axis" in node.attributes):
        b.set(axis=counted_from_front(axis, require_rank(x)))
    b.set(sorted=None)  # any order will do for 0
    if b.take("largest", 1):
        return None
    if x.dtype in (TensorProto.INT64, TensorProto.UINT64):
        raise CannotConvertError("it takes no 64-bit integers before opset 11")
    b.caveat(Caveat.NAN, "NaN counts as the smallest value, not the largest", x)
    wide = x if kind_of(x) == "float" else b.cast(x, TensorProto.DOUBLE)
    values, indices = b.clone_outputs(b.add("Neg", wide), node.operand(1))
    return values and b.cast(b.add("Neg", values), x.dtype), indices


@downgrade("TopK", below=10)
def top_k_10_1(b: Rewriter, node: Node) -> None:
    """A constant k becomes an attribute."""
    k = require_ints(node.operand(1), "k")
    if len(k) != 1 or k[0] < 1:
        raise CannotConvertError("k must be one positive number before opset 10")
    b.set(k=k[0])
    b.set_inputs(node.operand(0))


@upgrade("TopK", to=10)
def top_k_1_10(b: Rewriter, node: Node) -> None:
    """`k` becomes an input."""
    b.set_inputs(node.operand(0), b.ints([b.take("k")]))
