"""Products and convolutions of integers, done on floats that hold the same whole numbers.

The results are exact while the sums stay under 2**24. Beyond that they round as floats do.
"""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value
from padcli._legalize.extensions import CONV_ATTRIBUTES, FLOAT, INT, extension, require_default
from padcli._legalize.quantized_floats import (
    CAVEATS,
    as_floats,
    centred,
    hand_over,
    integer_range,
    lined_up,
    note_lost_quantization,
    note_unquantizable,
    quantized_dynamically,
    requantized,
)
from padcli._legalize.require import require_dtype, require_rank
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion

_EXACT_IN_FLOAT = 1 << 24
_WIDEST_FACTOR = 255  # of an 8-bit number less its zero point
_QLINEAR_INPUTS = "x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point"


@expansion("DynamicQuantizeLinear", lowest_opset=9, caveats=CAVEATS)
def dynamic_quantize_linear(b: Rewriter, node: Node) -> Outputs:
    """Becomes ReduceMax, ReduceMin and arithmetic on floats."""
    note_lost_quantization(b)
    note_unquantizable(b, node.operand(0), is_dynamic=True)
    y, scale, zero = quantized_dynamically(b, node.operand(0))
    y_output, _, zero_output = [*node.outputs, None, None][:3]
    return (
        hand_over(b, y_output, y, TensorProto.UINT8),
        scale,
        hand_over(b, zero_output, zero, TensorProto.UINT8),
    )


@expansion("MatMulInteger", caveats=CAVEATS)
def matmul_integer(b: Rewriter, node: Node) -> Outputs:
    """Becomes MatMul on floats, or on doubles if an int32 result above 2²⁴ may be needed."""
    note_lost_quantization(b)
    left = centred(b, node.operand(0), node.input(2), trailing_axes=1)
    right = centred(b, node.operand(1), node.input(3))
    summed_axes = (0,) if right.rank == 1 else (-2,)
    if _is_exact_enough(node.output, right, summed_axes):
        return hand_over(b, node.output, b.add("MatMul", left, right), TensorProto.INT32)
    left, right = b.cast(left, TensorProto.DOUBLE), b.cast(right, TensorProto.DOUBLE)
    return b.cast(b.add("MatMul", left, right), TensorProto.INT32)


@expansion("ConvInteger", caveats=CAVEATS)
def conv_integer(b: Rewriter, node: Node) -> Outputs:
    """Becomes Conv on floats, unless an int32 result above 2²⁴ may be needed."""
    note_lost_quantization(b)
    rank = require_rank(node.operand(1), node.operand(0))
    x = centred(b, node.operand(0), node.input(2))
    weights = centred(b, node.operand(1), node.input(3), trailing_axes=rank - 1)
    if not _is_exact_enough(node.output, weights, tuple(range(1, rank))):
        raise CannotConvertError("its sums are used as integers, and may be too large for a float")
    return hand_over(b, node.output, convolve(b, node, x, weights), TensorProto.INT32)


def convolve(b: Rewriter, node: Node, x: Value, weights: Value, bias: Value | None = None) -> Value:
    """A Conv with the node's attributes. OpenCV 4 needs `kernel_shape`."""
    attributes = {name: node.get(name) for name in CONV_ATTRIBUTES}
    kernel = (weights.shape or ())[2:]
    if attributes["kernel_shape"] is None and kernel and None not in kernel:
        attributes["kernel_shape"] = kernel
    return b.add("Conv", x, weights, bias, **attributes)


def _is_exact_enough(sums: Value, weights: Value, summed_axes: tuple[int, ...]) -> bool:
    if _ends_as_floats(sums):
        return True
    sizes = [weights.size_of(axis) for axis in summed_axes]
    if None in sizes:
        return False
    if math.prod(size or 0 for size in sizes) * _WIDEST_FACTOR**2 <= _EXACT_IN_FLOAT:
        return True
    array = read_constant(weights)
    if array is None:
        return False
    largest = np.abs(array).sum(summed_axes, np.float64).max(initial=0)
    return bool(largest * _WIDEST_FACTOR <= _EXACT_IN_FLOAT)


def _ends_as_floats(sums: Value, *, may_add_bias: bool = True) -> bool:
    """Whether the model rounds the sums to floats anyway, as quantisers have it do."""

    def rounds(consumer: Node) -> bool:
        op = consumer.standard_op
        if op == "Add" and may_add_bias:
            return _ends_as_floats(consumer.output, may_add_bias=False)
        if op == "Cast" and not consumer.has_reference:
            return consumer.get("to") in (TensorProto.FLOAT, TensorProto.FLOAT16)
        return op in ("DequantizeLinear", "Shape", "Size")

    return not sums.is_output and all(map(rounds, sums.consumers))


@expansion("QLinearMatMul", caveats=CAVEATS)
def qlinear_matmul(b: Rewriter, node: Node) -> Outputs:
    """Becomes MatMul on floats, and the arithmetic of QuantizeLinear."""
    a, a_scale, a_zero, w, w_scale, w_zero, y_scale, y_zero = map(node.operand, range(8))
    for data in (a, w):
        integer_range(require_dtype(data))
    note_lost_quantization(b)
    sums = b.add("MatMul", centred(b, a, a_zero, trailing_axes=1), centred(b, w, w_zero))
    scale = b.add("Mul", lined_up(b, a_scale, 1), lined_up(b, w_scale))
    ratio = b.add("Mul", sums, b.add("Div", scale, lined_up(b, y_scale)))
    return requantized(b, ratio, y_zero, a)


@expansion("QLinearConv", caveats=CAVEATS)
@extension(
    "QLinearConv",
    f"{_QLINEAR_INPUTS} bias?",
    {**CONV_ATTRIBUTES, "channels_last": INT},
    caveats=CAVEATS,
)
def qlinear_conv(b: Rewriter, node: Node) -> Outputs:
    """Becomes Conv on floats, and the arithmetic of QuantizeLinear."""
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero = map(node.operand, range(8))
    require_default(node, channels_last=0)
    note_lost_quantization(b)
    rank, bias = require_rank(w, x), node.input(8)
    weights = centred(b, w, w_zero, trailing_axes=rank - 1)
    sums = convolve(b, node, centred(b, x, x_zero), weights, bias and as_floats(b, bias))
    scale = b.add("Mul", lined_up(b, x_scale), lined_up(b, w_scale, rank - 2))
    ratio = b.add("Mul", sums, b.add("Div", scale, lined_up(b, y_scale)))
    return requantized(b, ratio, y_zero, x)


@extension(
    "QGemm",
    "a a_scale a_zero_point b b_scale b_zero_point c? y_scale? y_zero_point?",
    {"alpha": FLOAT, "transA": INT, "transB": INT},
    caveats=CAVEATS,
)
def qgemm(b: Rewriter, node: Node) -> Outputs:
    """Becomes Gemm on floats, and the arithmetic of QuantizeLinear if it has an output scale."""
    a, a_scale, a_zero, w, w_scale, w_zero = map(node.operand, range(6))
    bias, y_scale = node.input(6), node.input(7)
    note_lost_quantization(b)
    weights = centred(b, w, w_zero, trailing_axes=1 if node.get("transB") else 0)
    transposes = {name: node.get(name) for name in ("transA", "transB")}
    sums = b.add("Gemm", centred(b, a, a_zero), weights, bias and as_floats(b, bias), **transposes)
    scale = b.add("Mul", b.scalar(node.get("alpha", 1.0)), lined_up(b, a_scale))
    scale = b.add("Mul", scale, lined_up(b, w_scale))
    if y_scale is None:
        return b.add("Mul", sums, scale)
    ratio = b.add("Mul", sums, b.add("Div", scale, lined_up(b, y_scale)))
    return requantized(b, ratio, node.input(8), a)


@extension(
    "MatMulIntegerToFloat",
    "a b a_scale b_scale a_zero_point? b_zero_point? bias?",
    caveats=CAVEATS,
)
def matmul_integer_to_float(b: Rewriter, node: Node) -> Outputs:
    """Becomes MatMul and Mul on floats."""
    note_lost_quantization(b)
    a, w, a_scale, w_scale = map(node.operand, range(4))
    left, right = centred(b, a, node.input(4)), centred(b, w, node.input(5))
    y = scaled_product(b, left, right, lined_up(b, a_scale), w_scale, node.input(6))
    return b.cast(y, require_dtype(a_scale, w_scale))


@extension("DynamicQuantizeMatMul", "a b b_scale b_zero_point? bias?", caveats=CAVEATS)
def dynamic_quantize_matmul(b: Rewriter, node: Node) -> Outputs:
    """Becomes the arithmetic of DynamicQuantizeLinear, MatMul and Mul on floats."""
    note_lost_quantization(b)
    note_unquantizable(b, node.operand(0), is_dynamic=True)
    right = centred(b, node.operand(1), node.input(3))
    return dynamic_product(b, node.operand(0), right, node.operand(2), node.input(4))


def dynamic_product(
    b: Rewriter, x: Value, weights: Value, weight_scale: Value, bias: Value | None = None
) -> Value:
    """Quantise `x` by its own range, and multiply it by weights that are centred already."""
    quantized, scale, zero = quantized_dynamically(b, x)
    return scaled_product(b, b.add("Sub", quantized, zero), weights, scale, weight_scale, bias)


def scaled_product(
    b: Rewriter, left: Value, right: Value, scale: Value, right_scale: Value, bias: Value | None
) -> Value:
    columns = lined_up(b, right_scale)
    if columns.rank == 1 and (left.rank or 0) > 1:  # OpenCV 4 would compute a vector as a column
        columns = b.reshape(columns, 1, -1)
    y = b.add("Mul", b.add("MatMul", left, right), b.add("Mul", scale, columns))
    return b.add("Add", y, b.cast(bias, TensorProto.FLOAT)) if bias else y
