"""Symbolic shape rules for the operators that move elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from padcli._analysis.symbolic.operands import NotKnownError, Operands, Result, integers, replaced
from padcli._analysis.symbolic.table import SymbolicShape
from padcli._ir.dim import (
    Dim,
    ceil_div,
    exact_div,
    floor_div,
    lower_bound,
    maximum,
    minimum,
    upper_bound,
)
from padcli.ops._operands import resolve_axes

_LONGEST_AXIS = 2**31 - 1  # exporters write this, or more, for "to the end"


def _reshape(x: Operands) -> Result:
    source, allows_zero = x.sizes.shape(x.node.input(0)), bool(x.node.get("allowzero"))
    asked = x.required("shape", 1)
    dims = [reshaped_size(size, axis, source, allows_zero) for axis, size in enumerate(asked)]
    known = [size for size in dims if size is not None]
    if source is None:
        return dims
    if len(known) == len(dims):
        x.sizes.require_equal(x.node, x.sizes.product(source), x.sizes.product(known))
    elif len(known) == len(dims) - 1:
        axis = dims.index(None)
        # With a -1, the node fails unless the other sizes are all positive.
        if asked[axis] == -1 or all(lower_bound(size) > 0 for size in known):
            dims[axis] = _remaining_size(x, source, known)
    for axis, size in enumerate(asked[: len(source)]):
        if dims[axis] is None and lower_bound(size) >= 0:
            dims[axis] = x.sizes.opaque("nonzero_or", size, source[axis])
    return dims


def reshaped_size(
    asked: Dim, axis: int, source: SymbolicShape | None, allows_zero: bool
) -> Dim | None:
    """What one element of a Reshape's target means. None if it may be -1, or either of two."""
    if lower_bound(asked) < 0:
        return None
    if allows_zero or lower_bound(asked) > 0:
        return asked
    # A 0 copies the source's size, which is the same thing only if that is 0 too.
    if source is None:
        return None
    if axis >= len(source):
        return asked
    if asked == 0:
        return source[axis]
    return asked if exact_div(source[axis], asked) is not None else None


def _remaining_size(x: Operands, source: SymbolicShape, others: list[Dim]) -> Dim | None:
    left, divisors = list(source), []
    for size in others:
        if size == 0:
            return None
        if size in left:
            left.remove(size)
        else:
            divisors.append(size)
    return floor_div(x.sizes.product(left), x.sizes.product(divisors))


def _flatten(x: Operands) -> Result:
    dims, axis = x.shape(), x.node.get("axis", 1)
    return [x.sizes.product(dims[:axis]), x.sizes.product(dims[axis:])]


def _squeeze(x: Operands) -> Result:
    dims = x.shape()
    axes = x.axes(1, len(dims))
    if axes is None and all(isinstance(size, int) or lower_bound(size) > 1 for size in dims):
        return [size for size in dims if size != 1]
    if not axes:
        raise NotKnownError
    return [size for axis, size in enumerate(dims) if axis not in axes]


def _unsqueeze(x: Operands) -> Result:
    dims, given = list(x.shape()), integers(x.required("axes", 1))
    for axis in sorted(resolve_axes(given, len(dims) + len(given))):
        dims.insert(axis, 1)
    return dims


def _transpose(x: Operands) -> Result:
    dims = x.shape()
    return [dims[axis] for axis in x.node.get("perm", reversed(range(len(dims))))]


def _concat(x: Operands) -> Result:
    parts = x.shapes()
    axis = x.axis(len(parts[0]), default=1)
    # ONNX Runtime lets an empty part have other sizes, as the dummy for a first cache often does.
    full = next((part for part in parts if all(lower_bound(size) > 0 for size in part)), None)
    dims: list[Dim] = []
    for other_axis, sizes in enumerate(zip(*parts, strict=True)):
        if other_axis == axis:
            dims.append(x.sizes.sum(sizes))
            continue
        expected = (full or parts[-1])[other_axis]
        for size in sizes:
            x.sizes.require_equal(x.node, size, expected)
        is_sure = full or len(set(sizes)) == 1 or x.sizes.assumptions.no_broadcast
        dims.append(expected if is_sure else x.sizes.opaque("joined", tuple(parts), other_axis))
    return dims


def split(x: Operands) -> list[Result]:
    dims, count = x.shape(), len(x.node.outputs)
    axis, parts = x.axis(len(dims)), x.parameter("split", 1)
    if parts is None and "num_outputs" in x.node.attributes:
        part = ceil_div(dims[axis], count)
        parts = [part] * (count - 1) + [dims[axis] - part * (count - 1)]
    elif parts is None:
        parts = [floor_div(dims[axis], count)] * count
    return [replaced(dims, [axis], [part]) for part in parts]


def _slice(x: Operands) -> Result:
    dims = x.shape()
    starts, ends = x.required("starts", 1), x.required("ends", 2)
    axes = x.axes(3, len(dims)) or range(len(starts))
    steps = x.parameter("steps", 4) or [1] * len(starts)
    windows = zip(axes, starts, ends, steps, strict=True)
    return replaced(dims, axes, [_slice_length(dims[axis], *rest) for axis, *rest in windows])


def _slice_length(size: Dim, start: Dim, end: Dim, step: Dim) -> Dim | None:
    first, last = _position(start, size), _position(end, size)
    if first is None or last is None or not isinstance(step, int) or step == 0:
        return None
    if step > 0:
        span = minimum(last, size) - maximum(first, 0)
    elif lower_bound(end) >= _LONGEST_AXIS:
        return None  # ONNX Runtime runs to the front, and the specification nowhere
    else:
        span = minimum(maximum(first, 0), size - 1) - maximum(last, -1)
    return maximum(ceil_div(span, abs(step)), 0)


def _position(bound: Dim, size: Dim) -> Dim | None:
    """Counted from the front, and not yet clamped. None if the bound's sign is unknown."""
    if isinstance(bound, int) and isinstance(size, int):
        return bound + size if bound < 0 else bound
    if lower_bound(bound) >= 0:
        return size if lower_bound(bound) >= _LONGEST_AXIS else bound
    if upper_bound(bound) < 0:
        return -1 if upper_bound(bound) <= -_LONGEST_AXIS else bound + size
    return None


def _pad(x: Operands) -> Result:
    dims, amounts = x.shape(), x.required("pads", 1)
    given = x.axes(3, len(dims))
    axes = range(len(dims)) if given is None else given
    sides = zip(axes, amounts[: len(axes)], amounts[len(axes) :], strict=True)
    return replaced(dims, axes, [dims[axis] + begin + end for axis, begin, end in sides])


def _center_crop_pad(x: Operands) -> Result:
    dims = x.shape()
    return replaced(dims, resolve_axes(x.node.get("axes"), len(dims)), x.elements(1))


def _tile(x: Operands) -> Result:
    if x.node.opset < 6:
        raise NotKnownError
    return [size * count for size, count in zip(x.shape(), x.elements(1), strict=True)]


def _gather(x: Operands) -> Result:
    dims = x.shape()
    axis = x.axis(len(dims))
    return [*dims[:axis], *x.shape(1), *dims[axis + 1 :]]


def _gather_nd(x: Operands) -> Result:
    *positions, depth = x.shape(1)
    return [*positions, *x.shape()[x.node.get("batch_dims", 0) + integers([depth])[0] :]]


def _depth_to_space(x: Operands) -> Result:
    (batch, channels, height, width), block = x.shape(), x.node.get("blocksize", 1)
    return [batch, floor_div(channels, block * block), height * block, width * block]


def _space_to_depth(x: Operands) -> Result:
    (batch, channels, height, width), block = x.shape(), x.node.get("blocksize", 1)
    return [batch, channels * block * block, floor_div(height, block), floor_div(width, block)]


def _range(x: Operands) -> Result:
    (start,), (limit,), (delta,) = x.elements(0), x.elements(1), integers(x.elements(2))
    if delta == 0:
        raise NotKnownError
    return [maximum(ceil_div(limit - start if delta > 0 else start - limit, abs(delta)), 0)]


def _one_hot(x: Operands) -> Sequence[Dim]:
    dims, (depth,) = list(x.shape()), x.elements(1)
    dims.insert(x.axis(len(dims) + 1, default=-1), depth)
    return dims


RULES: dict[str, Callable[[Operands], Result]] = {
    "CenterCropPad": _center_crop_pad,
    "Concat": _concat,
    "ConstantOfShape": lambda x: x.elements(0),
    "DepthToSpace": _depth_to_space,
    "Expand": lambda x: x.broadcast(x.shape(), x.elements(1)),
    "Flatten": _flatten,
    "Gather": _gather,
    "GatherElements": lambda x: x.shape(1),
    "GatherND": _gather_nd,
    "OneHot": _one_hot,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Shape": lambda x: [len(x.shape()[x.node.get("start", 0) : x.node.get("end")])],
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Squeeze": _squeeze,
    "Tile": _tile,
    "Transpose": _transpose,
    "Unsqueeze": _unsqueeze,
}
