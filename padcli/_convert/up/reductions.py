"""The Reduce operators."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._convert.builder import Builder
from padcli._convert.up.operands import holds_integers
from padcli._convert.up.registry import adapter
from padcli._ir.core import Node
from padcli._spec.dtypes import numpy_dtype


@adapter("ReduceSum", to=13)
@adapter("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare", to=18)
@adapter("ReduceMax ReduceMean ReduceMin ReduceProd", to=18)
def axes_to_input(b: Builder, node: Node) -> None:
    """`axes` becomes an input."""
    if axes := b.take("axes"):
        b.set_inputs(node.operand(0), b.ints(axes))


@adapter("ReduceLogSum", to=28, needs_types=True)
def reduce_log_sum_18_28(b: Builder, node: Node) -> None:
    """Integer data goes through double."""
    x = node.operand(0)
    if holds_integers(b, x):
        b.set_inputs(b.add("Cast", x, to=TensorProto.DOUBLE), node.input(1))
        doubles, result = b.divert()
        b.add("Cast", doubles, to=x.dtype, into=result)


@adapter("ReduceLogSumExp", to=28, needs_types=True)
def reduce_log_sum_exp_18_28(b: Builder, node: Node) -> None:
    """Integer data is spelt out as ONNX Runtime computes it. Floating data gets a warning."""
    x, axes = node.operand(0), node.input(1)
    if not holds_integers(b, x):
        b.warn("from opset 28 ONNX Runtime overflows if the largest value is outside -745 to 709")
        return
    # ONNX Runtime truncates each exp(x - max), so the sum counts the maxima. It then adds the
    # logarithm in double, truncates again, and stops at the largest integer of the type.
    noop, doubles = node.get("noop_with_empty_axes"), b.add("Cast", x, to=TensorProto.DOUBLE)
    largest = b.add("ReduceMax", doubles, axes, keepdims=1, noop_with_empty_axes=noop)
    terms = b.add("Floor", b.add("Exp", b.add("Sub", doubles, largest)))
    if not node.get("keepdims", 1):
        largest = b.add("ReduceMax", doubles, axes, keepdims=0, noop_with_empty_axes=noop)
    b.rename("ReduceLogSum")
    b.set_inputs(terms, axes)
    logarithm, result = b.divert()
    total, dtype = b.add("Add", largest, logarithm), numpy_dtype(x.dtype)
    limit = np.array(np.iinfo(dtype).max, dtype)
    overflows = b.add("GreaterOrEqual", total, b.scalar(float(limit), TensorProto.DOUBLE))
    b.add("Where", overflows, b.constant(limit), b.add("Cast", total, to=x.dtype), into=result)
