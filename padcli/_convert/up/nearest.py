"""A nearest Resize as one Gather for each axis, for roundings that no later mode has.

The indices are worked out at run time in float32, in the order in which ONNX Runtime does it.
"""

from __future__ import annotations

from onnx import TensorProto

from padcli._convert.builder import Builder
from padcli._convert.refusals import CannotConvertError
from padcli._ir.constants import read_constant
from padcli._ir.core import Value

_FLOAT, _INT64 = TensorProto.FLOAT, TensorProto.INT64
_TIE = 1e-6  # ONNX Runtime takes a fraction this close to one half for a tie
_ROUNDINGS = ("by_direction", "ceil", "floor", "round_prefer_ceil", "round_prefer_floor")


def gather_nearest(
    b: Builder, scales: Value | None, sizes: Value | None, offset: float, rounding: str
) -> None:
    """Output element i of an axis is the input element at (i + offset) / scale, rounded."""
    x, given = b.node.operand(0), sizes or scales
    if given is None or rounding not in _ROUNDINGS:
        raise CannotConvertError("it has no scales or sizes, or an unknown nearest_mode")
    axes = _axes_that_may_change(x, given, is_scales=sizes is None)
    shape = b.add("Shape", x)
    old_lengths = b.add("Cast", shape, to=_FLOAT)
    if sizes is None:
        factors, lengths = given, b.add("Cast", b.add("Mul", old_lengths, given), to=_INT64)
    else:
        factors, lengths = b.add("Div", b.add("Cast", sizes, to=_FLOAT), old_lengths), sizes
    # The runtime copies an axis with a scale of 1, and the whole input if the shape stays.
    changes = b.add("Cast", b.add("Not", b.add("Equal", lengths, shape)), to=_FLOAT)
    shape_stays = b.add("Equal", b.add("ReduceMax", changes, keepdims=0), b.scalar(0))
    copied = b.add("Or", shape_stays, b.add("Equal", factors, b.scalar(1)))
    limits = b.add("Sub", old_lengths, b.scalar(1))

    for axis in axes:
        length, scale, is_copied, limit = (
            b.add("Gather", vector, b.ints(axis)) for vector in (lengths, factors, copied, limits)
        )
        counter = b.add("Range", b.ints(0), length, b.ints(1))
        position = b.add("Cast", counter, to=_FLOAT)
        if offset:
            position = b.add("Add", position, b.scalar(offset))
        rounded = _rounded(b, b.add("Div", position, scale), scale, rounding)
        nearest = b.add("Cast", b.add("Min", rounded, limit), to=_INT64)
        indices = b.add("Where", is_copied, counter, nearest)
        if axis == axes[-1]:
            b.become("Gather", x, indices, axis=axis)
        else:
            x = b.add("Gather", x, indices, axis=axis)


def _axes_that_may_change(x: Value, given: Value, is_scales: bool) -> list[int]:
    """At least one, so that the node has something to become."""
    rank = x.rank if x.rank is not None else given.shape[0] if given.shape else None
    if not rank:
        raise CannotConvertError(
            "no later mode rounds as it does, and the rank of its data is unknown"
        )
    scales = read_constant(given, rank) if is_scales else None
    if scales is None or scales.shape != (rank,):
        return list(range(rank))
    return [axis for axis in range(rank) if scales[axis] != 1] or [0]


def _rounded(b: Builder, position: Value, scale: Value, rounding: str) -> Value:
    if rounding == "ceil":
        return b.add("Ceil", position)
    down = b.add("Floor", position)
    if rounding == "floor":
        return down
    if rounding == "by_direction":
        goes_up = b.add("Less", scale, b.scalar(1))
    else:
        past_half = b.add("Sub", b.add("Sub", position, down), b.scalar(0.5))
        tie = _TIE if rounding == "round_prefer_floor" else -_TIE
        goes_up = b.add("Greater", past_half, b.scalar(tie))
    return b.add("Where", goes_up, b.add("Ceil", position), down)
