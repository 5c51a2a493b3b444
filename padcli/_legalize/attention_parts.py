"""What ONNX Runtime's attention operators share. Heads are laid out [batch, heads, steps, size]."""

from __future__ import annotations

import math

from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.extensions import check_rank
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError

FLOAT = TensorProto.FLOAT
_SWAP_HEADS = [0, 2, 1, 3]


def split_heads(b: Rewriter, x: Value, heads: int) -> Value:
    check_rank(x, 3)
    width = x.size_of(2)
    if width is not None and width % heads:
        raise CannotConvertError("its heads do not divide its hidden size")
    split = b.reshape(x, 0, 0, heads, width // heads if width else -1)
    return b.add("Transpose", split, perm=_SWAP_HEADS)


def merge_heads(b: Rewriter, x: Value) -> Value:
    width = (x.size_of(1) or 0) * (x.size_of(3) or 0)
    return b.reshape(b.add("Transpose", x, perm=_SWAP_HEADS), 0, 0, width or -1)


def scaled_scores(b: Rewriter, node: Node, q: Value, k: Value) -> Value:
    """In float whatever the data, as on ONNX Runtime's CPU. A scale of 0 is the default one."""
    keys = b.add("Transpose", b.cast(k, FLOAT), perm=[0, 1, 3, 2])
    scores = b.add("MatMul", b.cast(q, FLOAT), keys)
    head_size = q.size_of(3) or k.size_of(3)
    if scale := node.get("scale", 0.0) or (head_size and 1 / math.sqrt(head_size)):
        return b.add("Mul", scores, b.scalar(scale))
    return b.add("Div", scores, b.add("Sqrt", b.cast(b.size(q, 3), FLOAT)))


def weighted_values(b: Rewriter, weights: Value, v: Value) -> Value:
    return merge_heads(b, b.add("MatMul", weights, b.cast(v, FLOAT)))


def float_positions(b: Rewriter, count: Value) -> Value:
    return b.cast(b.positions(count), FLOAT)


def exceeds(b: Rewriter, one: Value, other: Value) -> Value:
    """1 where one whole number is above the other and else 0, all as floats."""
    return b.add("Clip", b.add("Sub", one, other), b.scalar(0), b.scalar(1))


def rotated(
    b: Rewriter, x: Value, cos: Value, sin: Value, positions: Value, **attributes: int | None
) -> Value:
    """The standard RotaryEmbedding, which wants a position for each step of each sequence."""
    steps = b.size(x, 1 if x.rank == 3 else 2)
    shape = b.vector(b.size(x, 0), steps)
    if shape.const_value is None or positions.shape != tuple(shape.const_value):
        positions = b.add("Expand", positions, shape)
    opset, b.opset = b.opset, max(b.opset, 23)
    y = b.add("RotaryEmbedding", x, cos, sin, positions, into=None, **attributes)
    b.opset = opset
    return y
