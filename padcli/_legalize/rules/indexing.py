"""Gathers, scatters and masks. Negative indices arrive at opset 11."""

from __future__ import annotations

from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    constant_of,
    counted_from_front,
    require_dtype,
    require_rank,
)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import (
    CannotConvertError,
    Outputs,
    downgrade,
    dtype_fallback,
    expansion,
    upgrade,
)
from padcli._spec.traits import GIVES_INDICES_OR_SIZES, MOVES_ELEMENTS

_MAX_VISITS = 16


def _is_never_negative(value: Value) -> bool:
    for _ in range(_MAX_VISITS):
        if (array := constant_of(value)) is not None:
            return bool(array.min(initial=0) >= 0)
        producer = value.producer
        op = producer.standard_op if producer else ""
        if producer is None or op not in MOVES_ELEMENTS:
            is_rank = producer is not None and op == "TopK" and value is not producer.outputs[0]
            return is_rank or op in GIVES_INDICES_OR_SIZES
        value = producer.operand(0)
    return False


def _from_front(b: Rewriter, indices: Value, size: Value) -> Value:
    """Add the size to negative indices. Old runtimes compare floats only, and the sign survives."""
    dtype = require_dtype(indices)
    is_negative = b.add("Less", b.cast(indices, TensorProto.FLOAT), b.scalar(0))
    shift = b.add("Mul", b.cast(is_negative, dtype), b.cast(b.reshape(size), dtype))
    return b.add("Add", indices, shift)


@downgrade("Gather", below=11)
def gather_11_1(b: Rewriter, node: Node) -> None:
    """A negative axis, and indices that may be negative, are counted from the front."""
    x, indices, axis = node.operand(0), node.operand(1), node.get("axis", 0)
    if axis < 0:
        b.set(axis=counted_from_front(axis, require_rank(x)))
    if not _is_never_negative(indices):
        b.set_inputs(x, _from_front(b, indices, b.size(x, node.get("axis", 0))))


@downgrade("OneHot", below=11)
def one_hot_11_9(b: Rewriter, node: Node) -> None:
    """A negative axis, and indices that may be negative, are counted from the front."""
    indices, depth, axis = node.operand(0), node.operand(1), node.get("axis", -1)
    if axis < -1:
        b.set(axis=counted_from_front(axis, require_rank(indices) + 1))
    if _is_never_negative(indices):
        return
    dtype, count = require_dtype(indices), b.reshape(b.cast(depth, TensorProto.INT64))
    front = _from_front(b, b.cast(indices, TensorProto.INT64), count)
    # What is still negative is out of range, and must not be counted from the back again.
    inside = b.add(
        "Where", b.add("Less", b.cast(front, TensorProto.FLOAT), b.scalar(0)), count, front
    )
    if dtype in (
        TensorProto.INT32,
        TensorProto.FLOAT,
    ):  # runtimes have kernels for few sets of types
        inside = b.cast(inside, dtype)
    b.set_inputs(inside, depth, node.operand(2))


@downgrade("ScatterElements ScatterND", below=16)
def scatter_16_13(b: Rewriter, node: Node) -> None:
    """It must have no reduction."""
    if (reduction := b.take("reduction", "none")) != "none":
        raise CannotConvertError(f"it has no reduction {reduction} before opset 16")


@downgrade("ScatterElements ScatterND", below=18)
def scatter_18_16(b: Rewriter, node: Node) -> None:
    """Its reduction must not be max or min."""
    if (reduction := node.get("reduction")) in ("max", "min"):
        raise CannotConvertError(f"it has no reduction {reduction} before opset 18")


@downgrade("ScatterElements ScatterND", below=29)
def scatter_29_18(b: Rewriter, node: Node) -> None:
    """Its reduction must not be mean."""
    if node.get("reduction") == "mean":
        raise CannotConvertError("it has no reduction mean before opset 29")
    if node.op == "ScatterND" and node.operand(1).size_of(-1) == 0:
        raise CannotConvertError("it takes no empty index tuples before opset 29")


@expansion("ScatterElements", lowest_opset=9, after_steps=True)
def scatter_elements(b: Rewriter, node: Node) -> Outputs:
    """Becomes Scatter."""
    x, indices, updates = (node.operand(index) for index in range(3))
    axis = node.get("axis", 0)
    if axis < 0:
        axis = counted_from_front(axis, require_rank(x, indices, updates))
    if not _is_never_negative(indices):
        indices = _from_front(b, indices, b.size(x, axis))
    b.opset = 10
    return b.add("Scatter", x, indices, updates, axis=axis)


@downgrade("GatherND", below=12)
def gather_nd_12_11(b: Rewriter, node: Node) -> None:
    """The positions along `batch_dims` are put in front of each index."""
    batch_axes = b.take("batch_dims", 0)
    if not batch_axes:
        return
    x, indices = node.operand(0), b.cast(node.operand(1), TensorProto.INT64)
    rank = require_rank(indices)
    column = b.vector(b.slice(b.add("Shape", indices), 0, 0, rank - 1), 1)
    coordinates = [
        b.add("Expand", _along(b, b.size(indices, axis), axis, rank), column)
        for axis in range(batch_axes)
    ]
    b.set_inputs(x, b.add("Concat", *coordinates, indices, axis=rank - 1))


def _along(b: Rewriter, count: Value, axis: int, rank: int) -> Value:
    """Positions that broadcast along one axis of a tensor of this rank."""
    return b.unsqueeze(b.positions(count), *range(1, rank - axis))


@expansion("Trilu", lowest_opset=9)
def trilu(b: Rewriter, node: Node) -> Outputs:
    """Becomes Where on a mask made of row and column numbers."""
    x, k = node.operand(0), node.input(1)
    diagonal = b.add("Sub", b.positions(b.size(x, -1)), _along(b, b.size(x, -2), 0, 2))
    test = "Less" if node.get("upper", 1) else "Greater"
    is_cut = b.add(test, diagonal, b.reshape(k) if k else b.ints(0))
    dtype = require_dtype(x)
    if dtype == TensorProto.BOOL:
        return b.add("And", b.add("Not", is_cut), x)
    if dtype == TensorProto.STRING:
        raise CannotConvertError("it holds strings, which have no zero")
    # ONNX Runtime has no Where for some integers, and keeps a negative zero only in the last slot.
    if dtype in (TensorProto.INT16, TensorProto.UINT16, TensorProto.UINT64):
        return b.add("Mul", x, b.cast(b.add("Not", is_cut), dtype))
    return b.add("Where", is_cut, b.scalar(0, dtype), x)


@upgrade("Scatter", to=11)
def scatter_9_11(b: Rewriter, node: Node) -> None:
    """Becomes ScatterElements."""
    b.rename("ScatterElements")


@dtype_fallback("GatherND ScatterND")
def indices_as_int64(b: Rewriter, node: Node) -> Outputs:
    """Indices in int32 are cast to int64."""
    data, indices, *rest = node.inputs
    if indices is None or indices.dtype != TensorProto.INT32:
        return None
    return b.clone_outputs(data, b.cast(indices, TensorProto.INT64), *rest)
