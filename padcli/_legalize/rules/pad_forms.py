"""A Pad for a target that has only some of its forms, or none. The least change is tried first."""

from __future__ import annotations

import math
from typing import NamedTuple

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    PIN_HINT,
    counted_from_front,
    declare_long_crop,
    require_dtype,
    require_ints,
    require_rank,
)
from padcli._legalize.rules.padding import (
    CROP_AND_GATHER_CAVEATS,
    bordered,
    filled,
    pad_18_13,
    padded_axes,
)
from padcli._rewrite.builder import END
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion, rule
from padcli._spec.causes import FORM, RANK
from padcli._spec.caveats import Caveat

_MAX_COPIES = 16  # of an edge in one Concat


class _Axis(NamedTuple):
    """The place of an axis, and the amounts on it."""

    place: int
    begin: int
    end: int


def _amounts(node: Node) -> list[_Axis]:
    """Of the axes that change, in any version of Pad."""
    if "pads" in node.attributes:
        amounts = list(node.get("pads"))
        axes = list(range(len(amounts) // 2))
    else:
        amounts, axes = require_ints(node.operand(1), "amounts"), padded_axes(node)
    if len(amounts) != 2 * len(axes):
        raise CannotConvertError("it does not have two amounts for each axis")
    if min(axes, default=0) < 0:
        axes = [counted_from_front(axis, require_rank(node.operand(0))) for axis in axes]
    listed = map(_Axis, axes, amounts, amounts[len(axes) :])
    return sorted(axis for axis in listed if axis.begin or axis.end)


def _fill(b: Rewriter, node: Node) -> Value | None:
    if node.get("mode", "constant") != "constant":
        return None
    number = node.get("value")
    return b.scalar(number, require_dtype(node.operand(0))) if number else node.input(2)


def _pad(b: Rewriter, node: Node, x: Value, axes: list[_Axis], rank: int) -> Value:
    """As the node pads, on other data."""
    amounts = [0] * (2 * rank)
    for index, begin, end in axes:
        amounts[index], amounts[rank + index] = begin, end
    return b.add("Pad", x, b.ints(amounts), _fill(b, node), mode=node.get("mode"))


def _cropped(b: Rewriter, x: Value, axes: list[_Axis]) -> tuple[Value, list[_Axis]]:
    """The data without what negative amounts cut off, and the amounts that are left."""
    for index, begin, end in axes:
        if begin < 0 or end < 0:
            declare_long_crop(b, x, index, begin, end)
            x = b.slice(x, index, max(-begin, 0), end if end < 0 else END)
    left = (_Axis(index, max(begin, 0), max(end, 0)) for index, begin, end in axes)
    return x, [axis for axis in left if axis.begin or axis.end]


@rule("Pad", FORM)
def pad_without_axes(b: Rewriter, node: Node) -> Outputs:
    """`axes` are spelt out as amounts for every axis."""
    if node.input(3) is None or node.get("mode") == "wrap":
        return None
    return pad_18_13(b, node)


@rule("Pad", FORM)
def pad_with_scalar_fill(b: Rewriter, node: Node) -> None:
    """A fill of one element becomes a scalar."""
    if (fill := node.input(2)) and fill.rank:
        b.set_inputs(node.input(0), node.input(1), b.reshape(fill), node.input(3))


@rule("Pad", FORM, caveats=[Caveat.SHORT_AXIS])
def pad_after_slice(b: Rewriter, node: Node) -> Outputs:
    """Negative amounts become a Slice."""
    axes = _amounts(node)
    if all(min(axis.begin, axis.end) >= 0 for axis in axes):
        return None
    x, left = _cropped(b, node.operand(0), axes)
    return _pad(b, node, x, left, require_rank(node.operand(0))) if left else x


@rule("Pad", RANK)
@rule("Pad", FORM)
def pad_at_rank_4(b: Rewriter, node: Node) -> Outputs:
    """Each axis is padded as the height of an image, or the last two as its height and width."""
    x, axes, rank = node.operand(0), _amounts(node), require_rank(node.operand(0))
    is_inner = all(axis.place >= rank - 2 for axis in axes)
    if is_inner and rank == 4:
        return None
    if is_inner and rank < 4:
        added = list(range(4 - rank))
        moved = [axis._replace(place=axis.place + 4 - rank) for axis in axes]
        return b.add("Squeeze", _pad(b, node, b.unsqueeze(x, *added), moved, 4), b.ints(added))
    if x.shape is None or not all(x.shape):
        raise CannotConvertError("another rank needs sizes that are fixed", PIN_HINT)
    sizes = [size or 0 for size in x.shape]
    for index, begin, end in axes:
        image = b.reshape(x, 1, math.prod(sizes[:index]), sizes[index], -1)
        x = _pad(b, node, image, [_Axis(2, begin, end)], 4)
        sizes[index] += begin + end
    return b.reshape(x, *sizes)


@expansion("Pad", caveats=CROP_AND_GATHER_CAVEATS)
def pad_by_slices(b: Rewriter, node: Node) -> Outputs:
    """Constant amounts become Slice and Concat, in every mode."""
    mode = node.get("mode", "constant")
    x, axes = _cropped(b, node.operand(0), _amounts(node))
    for axis in axes:
        if mode == "constant":
            x = filled(b, x, *axis, _fill(b, node))
        elif borders := _borders(b, x, axis, mode):
            x = b.add("Concat", *borders[0], x, *borders[1], axis=axis.place)
        else:
            x = bordered(b, x, *axis, mode)
    return x


def _borders(
    b: Rewriter, x: Value, axis: _Axis, mode: str
) -> tuple[list[Value], list[Value]] | None:
    """The slices that go before and after the data. None if the axis is too short for that."""
    index, begin, end = axis
    if mode == "edge":
        if begin + end > _MAX_COPIES:
            return None
        head = [b.slice(x, index, 0, 1)] * begin if begin else []
        return head, [b.slice(x, index, -1, END)] * end if end else []
    needed, size = max(begin, end) + (mode == "reflect"), x.size_of(index)
    if size is None and needed > 1:
        if b.model.caveats.is_strict:
            return None
        b.caveat(Caveat.SHORT_AXIS, "a border is one slice of the axis")
    elif (size or 1) < needed or mode not in ("reflect", "wrap"):
        return None
    if mode == "wrap":
        head = [b.slice(x, index, -begin, END)] if begin else []
        return head, [b.slice(x, index, 0, end)] if end else []
    head = [b.slice(x, index, begin, 0, -1)] if begin else []
    return head, [b.slice(x, index, -2, -2 - end, -1)] if end else []
