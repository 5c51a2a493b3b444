"""Resize as one Gather for each axis, for the samplings that the target's Resize lacks.

Positions are worked out in float32 and in the order that ONNX Runtime uses, so that the same
pixels are picked.
"""

from __future__ import annotations

import functools

import numpy as np
from onnx import TensorProto

from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    PIN_HINT,
    kind_of,
    require_rank,
)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import Array, numpy_dtype

_FLOAT, _INT64 = TensorProto.FLOAT, TensorProto.INT64
_TIE = 1e-6  # ONNX Runtime takes a fraction this close to one half for a tie
_ROUNDINGS = ("by_direction", "ceil", "floor", "round_prefer_ceil", "round_prefer_floor")
BY_DIRECTION = "by_direction"  # the rounding of version 10: down when enlarging, else up
_HALF = np.float32(0.5)
WEIGHTING_CAVEATS = (Caveat.NAN, Caveat.INFINITY)


def gather_nearest(
    b: Rewriter, scales: Value | None, sizes: Value | None, offset: float, rounding: str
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


def _rounded(b: Rewriter, position: Value, scale: Value, rounding: str) -> Value:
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


def by_gathers(b: Rewriter, node: Node, axes: dict[int, tuple[np.float32, int | None]]) -> Value:
    """`axes` holds the scale and the new length of each axis."""
    x, mode = node.operand(0), node.get("mode", "nearest")
    transform = node.get("coordinate_transformation_mode", "half_pixel")
    why = f"the target cannot sample as it does ({mode}, {transform})"
    if node.get("antialias", 0) or transform == "tf_crop_and_resize":
        raise CannotConvertError(why)
    changed = {}
    for axis, (scale, length) in axes.items():
        size = x.size_of(axis)
        if scale != 1 and (size is None or length is None):
            raise CannotConvertError(f"{why}, and the size of its data is unknown", PIN_HINT)
        if scale != 1 and size is not None and length is not None:
            changed[axis] = size, scale, length
    if all(size == length for size, _, length in changed.values()):
        return x  # the runtime copies the data when the shape stays
    if mode != "nearest" and (kind_of(x) != "float" or transform == "tf_half_pixel_for_nn"):
        raise CannotConvertError(why)
    for caveat in WEIGHTING_CAVEATS if mode != "nearest" else ():
        b.caveat(caveat, "they spread to other neighbours, through weights of 0", x)
    for axis, (size, scale, length) in changed.items():
        if mode == "nearest":
            indices = nearest_indices(node, size, scale, length)
            x = b.add("Gather", x, b.constant(indices), axis=axis)
        else:
            x = _weighted(b, x, axis, _taps(node, size, _positions(node, size, scale, length)))
    return x


def _positions(node: Node, size: int, scale: np.float32, length: int) -> Array:
    transform = node.get("coordinate_transformation_mode", "half_pixel")
    at = np.arange(length, dtype=np.float32)
    if length == 1 and transform in ("align_corners", "pytorch_half_pixel"):
        return at
    if transform in ("half_pixel", "pytorch_half_pixel"):
        return (at + _HALF) / scale - _HALF
    if transform == "align_corners":
        return at * np.float32(size - 1) / np.float32(length - 1)
    if transform == "tf_half_pixel_for_nn":
        return (at + _HALF) / scale
    if transform == "asymmetric":
        return at / scale
    raise CannotConvertError(f"it has the unknown coordinate transformation {transform}")


def nearest_indices(node: Node, size: int, scale: np.float32, length: int) -> Array:
    at, rounding = _positions(node, size, scale, length), node.get("nearest_mode", "")
    below = np.floor(at)
    if rounding == "floor" or (rounding == BY_DIRECTION and scale >= 1):
        picked = below
    elif rounding in ("ceil", BY_DIRECTION):
        picked = np.ceil(at)
    else:
        picked = below + (at - below - _HALF > (-_TIE if rounding == "round_prefer_ceil" else _TIE))
    indices: Array = np.clip(picked, 0, size - 1).astype(np.int64)
    return indices


def _taps(node: Node, size: int, at: Array) -> list[tuple[Array, Array]]:
    """The index and the weight of each neighbour, for every position."""
    if node.get("mode") == "linear":
        at = np.clip(at, 0, size - 1)
        below = np.floor(at)
        return [(below, below + 1 - at), (np.minimum(below + 1, size - 1), at - below)]
    a = np.float32(node.get("cubic_coeff_a", -0.75))
    neighbours = np.floor(at) + np.arange(-1, 3, dtype=np.float32)[:, None]
    d = np.abs(neighbours - at)
    weights = np.where(
        d <= 1, ((a + 2) * d - (a + 3)) * d * d + 1, ((d - 5) * d + 8) * d * a - 4 * a
    )
    if node.get("exclude_outside", 0):
        weights = np.where((neighbours < 0) | (neighbours >= size), 0, weights)
        weights /= weights.sum(axis=0)
    return list(zip(np.clip(neighbours, 0, size - 1), weights, strict=True))


def _weighted(b: Rewriter, x: Value, axis: int, taps: list[tuple[Array, Array]]) -> Value:
    shape = (-1, *[1] * (require_rank(x) - 1 - axis))
    terms = [
        b.add(
            "Mul",
            b.add("Gather", x, b.constant(indices.astype(np.int64)), axis=axis),
            b.constant(weights.astype(numpy_dtype(x.dtype)).reshape(shape)),
        )
        for indices, weights in taps
    ]
    return functools.reduce(lambda one, other: b.add("Add", one, other), terms)
