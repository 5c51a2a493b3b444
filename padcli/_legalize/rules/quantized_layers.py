"""ONNX Runtime's QLinear operators: a float operator between dequantisation and quantisation."""

from __future__ import annotations

from padcli._ir.core import Node, Value
from padcli._legalize.extensions import FLOAT, INT, INTS, STRING, extension
from padcli._legalize.quantized_floats import (
    CAVEATS,
    centred,
    lined_up,
    note_lost_quantization,
    requantized,
)
from padcli._legalize.require import require_rank
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs

_UNARY = "x x_scale x_zero_point? y_scale y_zero_point?"
# Their kernels add the zero point first, which decides a tie if the zero point is odd.
_SHIFTS_BEFORE_ROUNDING = ("QLinearAdd", "QLinearAveragePool", "QLinearMul")
_POOL_ATTRIBUTES = {
    **dict.fromkeys(("kernel_shape", "pads", "strides"), INTS),
    **dict.fromkeys(("ceil_mode", "channels_last", "count_include_pad"), INT),
    "auto_pad": STRING,
}


def _dequantized(b: Rewriter, node: Node, first: int) -> Value:
    """Of the input at this index, which its scale and its zero point follow."""
    data, scale = node.input(first), node.input(first + 1)
    if data is None or scale is None:
        raise CannotConvertError("one of its inputs lacks its data or its scale")
    return b.add("Mul", centred(b, data, node.input(first + 2)), lined_up(b, scale))


def _quantized(b: Rewriter, node: Node, y: Value, scale_index: int, like: Value) -> Outputs:
    note_lost_quantization(b)
    ratio = b.add("Div", y, lined_up(b, node.operand(scale_index)))
    zero = node.input(scale_index + 1)
    if zero is not None and node.op in _SHIFTS_BEFORE_ROUNDING:
        return requantized(b, b.add("Add", ratio, lined_up(b, zero)), None, zero)
    return requantized(b, ratio, zero, like)


def _float_op(node: Node) -> str:
    return node.op.removeprefix("QLinear")


@extension(
    "QLinearAdd QLinearMul",
    "a a_scale a_zero_point? b b_scale b_zero_point? c_scale c_zero_point?",
    caveats=CAVEATS,
)
def qlinear_binary(b: Rewriter, node: Node) -> Outputs:
    """Becomes the float operator."""
    y = b.add(_float_op(node), _dequantized(b, node, 0), _dequantized(b, node, 3))
    return _quantized(b, node, y, 6, node.operand(0))


@extension("QLinearSigmoid", _UNARY, caveats=CAVEATS)
@extension("QLinearLeakyRelu", _UNARY, {"alpha": FLOAT}, caveats=CAVEATS)
def qlinear_activation(b: Rewriter, node: Node) -> Outputs:
    """Becomes the float operator."""
    y = b.add(_float_op(node), _dequantized(b, node, 0), alpha=node.get("alpha"))
    return _quantized(b, node, y, 3, node.operand(0))


@extension("QLinearGlobalAveragePool", _UNARY, {"channels_last": INT}, caveats=CAVEATS)
@extension("QLinearAveragePool", _UNARY, _POOL_ATTRIBUTES, caveats=CAVEATS)
def qlinear_pool(b: Rewriter, node: Node) -> Outputs:
    """Becomes the float operator."""
    x = _dequantized(b, node, 0)
    attributes = {name: node.get(name) for name in node.attributes if name != "channels_last"}
    if node.op == "QLinearAveragePool" and "kernel_shape" not in attributes:
        raise CannotConvertError("it lacks its attribute kernel_shape")
    if node.get("channels_last"):
        rank = require_rank(x)
        x = b.add("Transpose", x, perm=[0, rank - 1, *range(1, rank - 1)])
        pooled = b.add(_float_op(node), x, **attributes)
        y = b.add("Transpose", pooled, perm=[0, *range(2, rank), 1])
    else:
        y = b.add(_float_op(node), x, **attributes)
    return _quantized(b, node, y, 3, node.operand(0))


@extension("QLinearSoftmax", _UNARY, {"axis": INT, "opset": INT}, caveats=CAVEATS)
def qlinear_softmax(b: Rewriter, node: Node) -> Outputs:
    """Becomes Softmax, in the meaning of the opset that it names."""
    x, axis = _dequantized(b, node, 0), node.get("axis", -1)
    if node.get("opset", 13) < 13 and axis != -1:
        rows = b.add("Softmax", b.add("Flatten", x, axis=axis), axis=1)
        y = b.add("Reshape", rows, b.add("Shape", x))
    else:
        y = b.add("Softmax", x, axis=axis)
    return _quantized(b, node, y, 3, node.operand(0))


@extension(
    "QLinearConcat",
    "y_scale y_zero_point x x_scale x_zero_point ...",
    {"axis": INT},
    caveats=CAVEATS,
)
def qlinear_concat(b: Rewriter, node: Node) -> Outputs:
    """Becomes the float operator."""
    if node.get("axis") is None:
        raise CannotConvertError("it lacks its attribute axis")
    parts = [_dequantized(b, node, first) for first in range(2, len(node.inputs), 3)]
    return _quantized(b, node, b.add("Concat", *parts, axis=node.get("axis")), 0, node.operand(2))


@extension(
    "QLinearWhere",
    "condition x x_scale x_zero_point y y_scale y_zero_point z_scale z_zero_point",
    caveats=CAVEATS,
)
def qlinear_where(b: Rewriter, node: Node) -> Outputs:
    """Becomes the float operator."""
    y = b.add("Where", node.operand(0), _dequantized(b, node, 1), _dequantized(b, node, 4))
    return _quantized(b, node, y, 7, node.operand(1))
