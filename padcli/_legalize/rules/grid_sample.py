"""GridSample as Gathers from the flattened image, weighted along one axis after another."""

from __future__ import annotations

from dataclasses import dataclass

from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.extensions import INT, STRING, check_rank, extension
from padcli._legalize.flat_indices import index_dtype, offsets, strides_of, times
from padcli._legalize.require import kind_of, require_dtype, require_rank
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion
from padcli._spec.caveats import Caveat

CAVEATS = (Caveat.NAN, Caveat.INFINITY, Caveat.EMPTY)
_CUBIC_A = -0.75
_MODES = {"bilinear": "linear", "bicubic": "cubic"} | {m: m for m in ("linear", "cubic", "nearest")}
_MAX_GATHERS = 64

# Where a neighbour lies along one axis, and its weight. The nearest neighbour has none.
Tap = tuple[Value, Value | None]


@expansion("GridSample", caveats=CAVEATS)
@extension(
    "GridSample",
    "x grid",
    {"align_corners": INT, "mode": STRING, "padding_mode": STRING},
    caveats=CAVEATS,
)
def grid_sample(b: Rewriter, node: Node) -> Outputs:
    """Becomes a Gather for each neighbour, and arithmetic."""
    x, grid = node.operand(0), node.operand(1)
    rank, dtype = require_rank(x, grid), require_dtype(x)
    check_rank(grid, rank)
    mode, padding = _modes(node, rank - 2)
    for caveat in (Caveat.NAN, Caveat.INFINITY):
        b.caveat(caveat, "such a coordinate gives NaN or an index out of range", grid)
    b.caveat(Caveat.EMPTY, "a Reshape cannot merge the axes of an empty tensor", x, grid)
    real = TensorProto.DOUBLE if grid.dtype == TensorProto.DOUBLE else TensorProto.FLOAT
    if mode != "nearest":
        x = b.cast(x, TensorProto.DOUBLE if dtype == TensorProto.DOUBLE else TensorProto.FLOAT)

    spatial, margin = range(2, rank), 2 if padding == "zeros" else 0
    known = [x.size_of(axis) for axis in spatial]
    counted_in = index_dtype([x.size_of(0), *(size and size + margin for size in known)])
    sizes = [b.size(x, axis) for axis in spatial]
    padded = [b.add("Add", size, b.ints([margin])) for size in sizes] if margin else sizes
    image_stride, *strides = strides_of(b, [b.size(x, 0), *padded])

    points = b.reshape(b.cast(grid, real), 0, -1, rank - 2)
    taps: list[list[Tap]] = []
    for index, (size, stride) in enumerate(zip(sizes, strides, strict=True)):
        axis = _Axis(b, b.cast(b.reshape(size), real), bool(node.get("align_corners", 0)))
        # The grid lists its coordinates from the last axis to the first.
        position = axis.position(b.add("Gather", points, b.ints(rank - 3 - index), axis=2))
        taps.append([])
        for pixel, weight in _neighbours(b, position, mode):
            offset = times(b, b.cast(axis.inside(pixel, padding), counted_in), stride)
            taps[-1].append((offset, weight and b.cast(weight, x.dtype)))

    is_batched = x.size_of(0) != 1
    start = offsets(b, b.size(x, 0), image_stride, counted_in, 1) if is_batched else None
    y = _interpolated(b, _pixel_table(b, x, rank, bool(margin)), taps, start)
    if is_batched:
        y = b.add("Transpose", y, perm=[1, 0, 2])
    result_sizes = [b.size(grid, axis) for axis in range(1, rank - 1)]
    return b.cast(b.reshape(y, b.size(x, 0), b.size(x, 1), *result_sizes), dtype)


def _modes(node: Node, axes: int) -> tuple[str, str]:
    mode, padding = _MODES.get(node.get("mode", "linear")), node.get("padding_mode", "zeros")
    if mode is None or padding not in ("zeros", "border", "reflection"):
        raise CannotConvertError("it has an unknown mode or padding_mode")
    if axes < 1 or {"nearest": 1, "linear": 2, "cubic": 4}[mode] ** axes > _MAX_GATHERS:
        raise CannotConvertError(f"padcli has no rule for mode {mode} on {axes} axes")
    if mode != "nearest" and kind_of(node.operand(0)) != "float":
        raise CannotConvertError("it interpolates data that is not floating")
    return mode, padding


def _pixel_table(b: Rewriter, x: Value, rank: int, has_margin: bool) -> Value:
    """A row for each channel, with the pixels of all images. A margin is one pixel of zeros."""
    channels = b.size(x, 1)
    is_batched = x.size_of(0) != 1
    if has_margin:
        x = b.add("Pad", x, b.ints([0, 0, *[1] * (rank - 2)] * 2))
    if is_batched:
        x = b.add("Transpose", x, perm=[1, 0, *range(2, rank)])
    return b.reshape(x, channels, -1)


def _interpolated(b: Rewriter, table: Value, taps: list[list[Tap]], start: Value | None) -> Value:
    """The samples as [channels, images, points]. `start` is the offset from the earlier axes."""
    if not taps:
        assert start is not None
        return b.add("Gather", table, b.cast(start, TensorProto.INT64), axis=1)
    total = None
    for offset, weight in taps[0]:
        term = _interpolated(b, table, taps[1:], b.add("Add", offset, start) if start else offset)
        if weight is not None:
            term = b.add("Mul", term, weight)
        total = b.add("Add", total, term) if total else term
    assert total is not None
    return total


def _neighbours(b: Rewriter, position: Value, mode: str) -> list[Tap]:
    def number(value: float) -> Value:
        return b.scalar_like(value, position)

    if mode == "nearest":
        return [(b.add("Round", position), None)]
    low = b.add("Floor", position)
    past = b.add("Sub", position, low)
    short = b.add("Sub", number(1), past)
    high = b.add("Add", low, number(1))
    if mode == "linear":
        return [(low, short), (high, past)]

    def inner(distance: Value) -> Value:
        slope = b.add("Sub", b.add("Mul", distance, number(_CUBIC_A + 2)), number(_CUBIC_A + 3))
        return b.add("Add", b.add("Mul", b.add("Mul", slope, distance), distance), number(1))

    outer = b.add("Mul", b.add("Mul", past, short), number(_CUBIC_A))
    return [
        (b.add("Sub", low, number(1)), b.add("Mul", outer, short)),
        (low, inner(past)),
        (high, inner(short)),
        (b.add("Add", low, number(2)), b.add("Mul", outer, past)),
    ]


@dataclass(frozen=True)
class _Axis:
    """One axis of the image. Its size is a floating scalar."""

    b: Rewriter
    size: Value
    aligns_corners: bool

    def _with(self, op: str, value: Value, number: float) -> Value:
        return self.b.add(op, value, self.b.scalar_like(number, value))

    def position(self, coordinate: Value) -> Value:
        """In pixels. The order of the steps is that of runtimes, so that ties round alike."""
        b, shifted = self.b, self._with("Add", coordinate, 1)
        if self.aligns_corners:
            return b.add("Mul", shifted, self._with("Mul", self._with("Sub", self.size, 1), 0.5))
        return self._with("Sub", b.add("Mul", shifted, self._with("Mul", self.size, 0.5)), 0.5)

    def inside(self, pixel: Value, padding: str) -> Value:
        """The pixel that is read in its place. For zeros that may be one of the margin."""
        b, first = self.b, self.b.scalar_like(0, pixel)
        if padding == "zeros":
            return b.add(
                "Clip", self._with("Add", pixel, 1), first, self._with("Add", self.size, 1)
            )
        last = self._with("Sub", self.size, 1)
        if padding == "reflection":
            pixel = self._reflected(pixel, last)
        return b.add("Clip", pixel, first, last)

    def _reflected(self, pixel: Value, last: Value) -> Value:
        """The mirrors stand on the outer pixels if corners align, and else at their edges."""
        b = self.b
        span = self._with("Max", last, 1) if self.aligns_corners else self.size
        period = self._with("Mul", span, 2)
        turns = b.add("Floor", b.add("Div", pixel, period))
        forth = b.add("Sub", pixel, b.add("Mul", turns, period))
        mirror = period if self.aligns_corners else self._with("Sub", period, 1)
        return b.add("Min", forth, b.add("Sub", mirror, forth))
