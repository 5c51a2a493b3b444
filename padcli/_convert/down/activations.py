"""Activations, and the Softmax family, whose meaning changed at opset 13."""

from __future__ import annotations

import math

from onnx import TensorProto

from padcli._convert.down.facts import (
    constant_of,
    counted_from_front,
    need_constant,
    need_dtype,
    need_rank,
    used_output,
)
from padcli._convert.down.registry import Result, adapter, expansion
from padcli._convert.down.writer import Writer
from padcli._convert.refusals import CannotConvertError
from padcli._ir.core import Node, Value


@adapter("Hardmax LogSoftmax Softmax", 13)
def softmax_13_11(b: Writer, node: Node) -> Result:
    """The axis is written out; an inner axis is moved last with Transpose."""
    x, axis = node.operand(0), node.get("axis", -1)
    if x.shape is None:
        if axis == -1:
            b.set(axis=-1)
            return None
        return _softmax_by_reductions(b, node, axis)
    rank = len(x.shape)
    front = counted_from_front(axis, rank)
    if all(size == 1 for size in x.shape[front + 1 :]):
        b.set(axis=front)
        return None
    order = list(range(rank))
    order[front], order[-1] = order[-1], order[front]
    moved = b.once_again(b.add("Transpose", x, perm=order), axis=rank - 1)
    return b.add("Transpose", moved, perm=order)


def _softmax_by_reductions(b: Writer, node: Node, axis: int) -> Value:
    x, axes = node.operand(0), b.ints([axis])
    if node.op == "Hardmax":
        need_rank(x)
    shifted = b.add("Sub", x, b.add("ReduceMax", x, axes))
    powers = b.add("Exp", shifted)
    total = b.add("ReduceSum", powers, axes)
    if node.op == "Softmax":
        return b.add("Div", powers, total)
    return b.add("Sub", shifted, b.add("Log", total))


@adapter("Hardmax LogSoftmax Softmax", 11)
def softmax_11_1(b: Writer, node: Node) -> Result:
    """A negative axis is counted from the front."""
    x, axis = node.operand(0), node.get("axis", 1)
    if axis == -1 and x.rank is None:
        rows = b.once_again(b.reshape(x, -1, b.size(x, -1)), axis=1)
        return b.add("Reshape", rows, b.add("Shape", x), allowzero=1)
    if axis < 0:
        b.set(axis=counted_from_front(axis, need_rank(x)))
    return None


@expansion("HardSwish")
def hard_swish(b: Writer, node: Node) -> Result:
    """Becomes HardSigmoid and Mul."""
    x = node.operand(0)
    return b.add("Mul", x, b.add("HardSigmoid", x, alpha=1 / 6, beta=0.5))


@expansion("Mish")
def mish(b: Writer, node: Node) -> Result:
    """Becomes Softplus, Tanh and Mul."""
    x = node.operand(0)
    return b.add("Mul", x, b.add("Tanh", b.add("Softplus", x)))


@expansion("Swish SwiGLU")
def swish(b: Writer, node: Node) -> Result:
    """Becomes Sigmoid and Mul."""
    x, alpha = node.operand(0), node.get("alpha", 1.0)
    scaled = x if alpha == 1 else b.add("Mul", x, b.scalar_like(alpha, x))
    return _gated(b, node, b.add("Mul", x, b.add("Sigmoid", scaled)))


def _gated(b: Writer, node: Node, activation: Value) -> Value:
    return b.add("Mul", activation, node.operand(1)) if node.op.endswith("GLU") else activation


@expansion("Gelu GeGLU", 9)
def gelu(b: Writer, node: Node) -> Result:
    """Becomes the formula with Erf, or with Tanh."""
    x, form = node.operand(0), node.get("approximate", "none")

    def number(value: float) -> Value:
        return b.scalar_like(value, x)

    if form == "none":
        curve = b.add("Erf", b.add("Div", x, number(math.sqrt(2))))
    elif form == "tanh":
        cube = b.add("Mul", b.add("Mul", x, x), x)
        inner = b.add("Add", x, b.add("Mul", cube, number(0.044715)))
        curve = b.add("Tanh", b.add("Mul", inner, number(math.sqrt(2 / math.pi))))
    else:
        raise CannotConvertError(f"it has the unknown approximation {form}")
    half = b.add("Mul", x, number(0.5))  # first, so that float16 cannot overflow on the way
    return _gated(b, node, b.add("Mul", half, b.add("Add", curve, number(1))))


@expansion("Celu")
def celu(b: Writer, node: Node) -> Result:
    """Becomes Elu, or the formula with Exp."""
    x, alpha = node.operand(0), node.get("alpha", 1.0)
    if alpha > 0 and x.dtype != TensorProto.DOUBLE:
        if alpha == 1:
            return b.add("Elu", x)
        factor = b.scalar_like(alpha, x)
        return b.add("Mul", b.add("Elu", b.add("Div", x, factor)), factor)
    factor = b.scalar_like(alpha, x)
    negative_part = b.add("Neg", b.add("Relu", b.add("Neg", x)))
    curve = b.add("Sub", b.add("Exp", b.add("Div", negative_part, factor)), b.scalar_like(1, x))
    return b.add("Add", b.add("Relu", x), b.add("Mul", curve, factor))


@expansion("ThresholdedRelu", 9)
def thresholded_relu(b: Writer, node: Node) -> Result:
    """Becomes Greater and Where."""
    x = node.operand(0)
    passes = b.add("Greater", x, b.scalar_like(node.get("alpha", 1.0), x))
    return b.add("Where", passes, x, b.scalar_like(0, x))


@adapter("Dropout", 12)
def dropout_12_10(b: Writer, node: Node) -> Result:
    """It must not be training. The ratio becomes an attribute, and the mask is all true."""
    x, ratio, training = node.operand(0), constant_of(node.input(1)), node.input(2)
    is_idle = ratio is not None and not ratio.any()
    if training is not None and not is_idle and need_constant(training, "training_mode").any():
        raise CannotConvertError("it drops elements at random, which older versions cannot ask for")
    if used_output(node, 1):
        return x, b.add("Expand", b.scalar(True, TensorProto.BOOL), b.add("Shape", x))
    b.set(seed=None, ratio=None if ratio is None else float(ratio.item()))
    b.set_inputs(x)
    b.set_outputs(node.output)
    return None


@adapter("Dropout", 10)
def dropout_10_7(b: Writer, node: Node) -> Result:
    """The mask, typed like the data there, is cast to bool."""
    if len(node.outputs) < 2 or node.outputs[1] is None:
        return None
    need_dtype(node.operand(0))
    y, mask = b.again(node.operand(0))
    return y, b.add("Cast", mask, to=TensorProto.BOOL)
