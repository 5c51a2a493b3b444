"""Softmax, LogSoftmax and Hardmax, whose meaning changed at opset 13."""

from __future__ import annotations

from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    counted_from_front,
    require_rank,
)
from padcli._legalize.rules.as_matrix import run_flattened
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import Outputs, downgrade, upgrade


@upgrade("Softmax LogSoftmax Hardmax", to=13, needs_facts=True)
def softmax_11_13(b: Rewriter, node: Node) -> None:
    """Flattens the axes from `axis` on into one, unless only one of them counts."""
    axis, shape = node.get("axis", 1), node.operand(0).shape
    if axis == -1:
        return
    if shape and -len(shape) <= axis < len(shape):
        counting = [index for index in range(len(shape))[axis:] if shape[index] != 1]
        if len(counting) <= 1 or 0 in shape:
            only = counting[0] if counting else axis
            if only != node.get("axis"):
                b.set(axis=only)
            return
    b.set(axis=1)
    run_flattened(b, axis)


@downgrade("Hardmax LogSoftmax Softmax", below=13)
def softmax_13_11(b: Rewriter, node: Node) -> Outputs:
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
    moved = b.clone(b.add("Transpose", x, perm=order), axis=rank - 1)
    return b.add("Transpose", moved, perm=order)


def _softmax_by_reductions(b: Rewriter, node: Node, axis: int) -> Value:
    x, axes = node.operand(0), b.ints([axis])
    if node.op == "Hardmax":
        require_rank(x)
    shifted = b.add("Sub", x, b.add("ReduceMax", x, axes))
    powers = b.add("Exp", shifted)
    total = b.add("ReduceSum", powers, axes)
    if node.op == "Softmax":
        return b.add("Div", powers, total)
    return b.add("Sub", shifted, b.add("Log", total))


@downgrade("Hardmax LogSoftmax Softmax", below=11)
def softmax_11_1(b: Rewriter, node: Node) -> Outputs:
    """A negative axis is counted from the front."""
    x, axis = node.operand(0), node.get("axis", 1)
    if axis == -1 and x.rank is None:
        width = b.size(x, -1)
        is_empty = b.add("Not", b.cast(width, TensorProto.BOOL))
        width = b.add("Add", width, b.cast(is_empty, TensorProto.INT64))  # Reshape misreads a 0
        rows = b.clone(b.reshape(x, -1, width), axis=1)
        return b.add("Reshape", rows, b.add("Shape", x), allowzero=1)
    if axis < 0:
        b.set(axis=counted_from_front(axis, require_rank(x)))
    return None
