"""Operators that move elements, for a target that lacks them or one of their forms."""

from __future__ import annotations

import numpy as np

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    PIN_HINT,
    constant_of,
    counted_from_front,
    require_ints,
    require_size,
)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion, rule
from padcli._spec.causes import FORM
from padcli._spec.traits import AXES_AS_INPUT, AXIS_AS_ATTRIBUTE
from padcli._targets.forms import default_axis

_MAX_COPIES = 64  # of a tensor in one Concat


def fixed_shape(value: Value) -> list[int]:
    """Without a size of 0, which Reshape would read in another way."""
    if value.shape is None or not all(value.shape):
        raise CannotConvertError("its sizes must be fixed, and none 0", PIN_HINT)
    return [size or 0 for size in value.shape]


@expansion("Flatten Squeeze Unsqueeze")
def as_reshape(b: Rewriter, node: Node) -> Outputs:
    """Becomes Reshape, if its sizes are fixed."""
    return b.reshape(node.operand(0), *fixed_shape(node.output))


@expansion("Tile")
def tile(b: Rewriter, node: Node) -> Outputs:
    """Constant repeats become a Concat for each axis."""
    return _repeated(b, node.operand(0), require_ints(node.operand(1), "repeats"))


def _repeated(b: Rewriter, x: Value, counts: list[int]) -> Value:
    if not all(0 < count <= _MAX_COPIES for count in counts):
        raise CannotConvertError(f"it makes no copy, or more than {_MAX_COPIES}")
    for axis, count in enumerate(counts):
        x = b.add("Concat", *[x] * count, axis=axis) if count > 1 else x
    return x


@expansion("Expand")
def expand(b: Rewriter, node: Node) -> Outputs:
    """Becomes Reshape and Tile, if its sizes are fixed."""
    x, before, after = node.operand(0), fixed_shape(node.operand(0)), fixed_shape(node.output)
    if len(before) < len(after):
        before = [1] * (len(after) - len(before)) + before
        x = b.reshape(x, *before)
    repeats = [new // old for new, old in zip(after, before, strict=True)]
    return x if before == after else b.add("Tile", x, b.ints(repeats))


@expansion("Split")
def split(b: Rewriter, node: Node) -> Outputs:
    """Becomes a Slice for each part, if their sizes are fixed."""
    axis, start, parts = node.get("axis", 0), 0, []
    for output in node.outputs:
        if output is None:
            raise CannotConvertError("one of its outputs has no name")
        end = start + require_size(output, axis, "it becomes slices")
        parts.append(b.slice(node.operand(0), axis, start, end))
        start = end
    return parts


@rule("Slice", FORM)
def slice_steps_as_gather(b: Rewriter, node: Node) -> Outputs:
    """A step on an axis of fixed size becomes Gather."""
    x, steps = node.operand(0), node.input(4)
    if steps is None or set(require_ints(steps, "steps")) == {1}:
        return None
    starts, ends = (require_ints(node.operand(index), "bounds") for index in (1, 2))
    given = node.input(3)
    axes = require_ints(given, "axes") if given else range(len(starts))
    for axis, start, end, step in zip(
        axes, starts, ends, require_ints(steps, "steps"), strict=True
    ):
        if step == 1:
            x = b.slice(x, axis, start, end)
            continue
        size = require_size(x, axis, "it has a step")
        # Unlike Python, ONNX starts a backward slice at the first element, if not after it.
        places = range(size)[max(start, -size) : end : step]
        x = b.add("Gather", x, b.ints(places), axis=axis)
    return x


@rule("Gather GatherElements", FORM)
def indices_from_front(b: Rewriter, node: Node) -> None:
    """Constant indices that are negative are counted from the front."""
    x, indices, axis = node.operand(0), constant_of(node.operand(1)), node.get("axis", 0)
    if indices is not None and (indices < 0).any():
        size = require_size(x, axis, "it has negative indices")
        b.set_inputs(x, b.constant(np.where(indices < 0, indices + size, indices)))


@rule(" ".join(sorted(AXES_AS_INPUT | AXIS_AS_ATTRIBUTE)), FORM)
def axis_from_front(b: Rewriter, node: Node) -> None:
    """A negative axis is counted from the front."""
    x, given = node.operand(0), constant_of(node.input(1))
    if x.rank is None:
        return
    if node.op in AXIS_AS_ATTRIBUTE:
        b.set(axis=counted_from_front(node.get("axis", default_axis(node)), x.rank))
    elif "axes" in node.attributes:
        b.set(axes=[counted_from_front(axis, x.rank) for axis in node.get("axes")])
    elif given is not None:
        b.set_inputs(x, b.constant(np.where(given < 0, given + x.rank, given)))


@expansion("DepthToSpace SpaceToDepth")
def blocks_by_transpose(b: Rewriter, node: Node) -> Outputs:
    """Becomes Transpose between two Reshape nodes, if its sizes are fixed."""
    x, block, is_dcr = node.operand(0), node.get("blocksize"), node.get("mode", "DCR") == "DCR"
    batch, channels, height, width = fixed_shape(x)
    if node.op == "SpaceToDepth":
        sizes = [channels, height // block, block, width // block, block]
        perm = [0, 3, 5, 1, 2, 4] if is_dcr else [0, 1, 3, 5, 2, 4]
    elif is_dcr:
        sizes, perm = [block, block, channels // block**2, height, width], [0, 3, 4, 1, 5, 2]
    else:
        sizes, perm = [channels // block**2, block, block, height, width], [0, 1, 4, 2, 5, 3]
    moved = b.add("Transpose", b.reshape(x, batch, *sizes), perm=perm)
    return b.reshape(moved, *fixed_shape(node.output))
