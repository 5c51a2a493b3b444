"""Activations."""

from __future__ import annotations

import math

from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    holds_integers,
)
from padcli._legalize.rules.arithmetic import aligned
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion, upgrade


@upgrade("Selu", to=6)
def selu_1_6(b: Rewriter, node: Node) -> None:
    """Drops `consumed_inputs`, and writes out the old defaults, which had fewer digits."""
    b.set(consumed_inputs=None, alpha=node.get("alpha", 1.6732), gamma=node.get("gamma", 1.0507))


@upgrade("PRelu", to=7, needs_facts=True)
def prelu_6_7(b: Rewriter, node: Node) -> None:
    """Lines a slope per channel up with axis 1. Refused if the slope's rank is unknown."""
    x, slope = node.operand(0), node.operand(1)
    if slope.rank is None:
        raise CannotConvertError("the rank of its slope is unknown, and the meaning depends on it")
    if slope.rank == 1 and x.rank != 1:
        b.set_inputs(x, aligned(b, slope, x, axis=1))


@upgrade("Erf", to=13, needs_facts=True)
def erf_9_13(b: Rewriter, node: Node) -> None:
    """Integer data goes through float."""
    x = node.operand(0)
    if holds_integers(b, x):
        b.set_inputs(b.add("Cast", x, to=TensorProto.FLOAT))
        floats, result = b.insert_after()
        b.add("Cast", floats, to=x.dtype, into=result)


@expansion("HardSwish")
def hard_swish(b: Rewriter, node: Node) -> Outputs:
    """Becomes HardSigmoid and Mul."""
    x = node.operand(0)
    return b.add("Mul", x, b.add("HardSigmoid", x, alpha=1 / 6, beta=0.5))


@expansion("Mish")
def mish(b: Rewriter, node: Node) -> Outputs:
    """Becomes Softplus, Tanh and Mul."""
    x = node.operand(0)
    return b.add("Mul", x, b.add("Tanh", b.add("Softplus", x)))


@expansion("Swish SwiGLU")
def swish(b: Rewriter, node: Node) -> Outputs:
    """Becomes Sigmoid and Mul."""
    x, alpha = node.operand(0), node.get("alpha", 1.0)
    scaled = x if alpha == 1 else b.add("Mul", x, b.scalar_like(alpha, x))
    return _gated(b, node, b.add("Mul", x, b.add("Sigmoid", scaled)))


def _gated(b: Rewriter, node: Node, activation: Value) -> Value:
    return b.add("Mul", activation, node.operand(1)) if node.op.endswith("GLU") else activation


@expansion("Gelu GeGLU", lowest_opset=9)
def gelu(b: Rewriter, node: Node) -> Outputs:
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
def celu(b: Rewriter, node: Node) -> Outputs:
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


@expansion("ThresholdedRelu", lowest_opset=9)
def thresholded_relu(b: Rewriter, node: Node) -> Outputs:
    """Becomes Greater and Where."""
    x = node.operand(0)
    passes = b.add("Greater", x, b.scalar_like(node.get("alpha", 1.0), x))
    return b.add("Where", passes, x, b.scalar_like(0, x))
