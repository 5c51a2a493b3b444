"""Copy an array into the middle of a larger one, and fill the borders around it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from padcli._spec.dtypes import Array
from padcli.ops import _blocks
from padcli.ops._blocks import Block, copy_into, window


def surround(
    result: Array, core: Array, begins: Sequence[int], mode: str, fill: Array | None = None
) -> None:
    """Write all of `result`: the non-empty `core` at offset `begins`, and borders by `mode`."""
    middle = tuple([slice(at, at + size) for at, size in zip(begins, core.shape, strict=True)])
    if result.nbytes <= _blocks.COPY_BLOCK_BYTES:
        window(result, middle)[...] = core
        _fill_borders(result, middle, range(result.ndim), mode, fill)
        return

    # The borders of inner axes are thin and scattered, so each block gets its own while it is
    # still in the cache.
    limit = _blocks.COPY_BLOCK_BYTES // result.itemsize
    outer = _blocks.leading_axes(result.shape, limit)
    rows = result[middle[:outer]]
    inner_middle = (slice(None),) * outer + middle[outer:]

    def write_block(block: Block) -> None:
        rows[block][inner_middle] = core[block]
        _fill_borders(rows[block], inner_middle, range(outer, result.ndim), mode, fill)

    step = limit // math.prod(result.shape[outer:])
    _blocks.for_each(_blocks.cut(core.shape[:outer], step), write_block)
    _fill_borders(result, middle, range(outer), mode, fill)


def _fill_borders(result: Array, middle: Block, axes: range, mode: str, fill: Array | None) -> None:
    """Go from the last axis to the first: each copies the borders of those before, as corners."""
    for axis in reversed(axes):
        start, stop, size = middle[axis].start, middle[axis].stop, result.shape[axis]
        if stop - start == size:
            continue
        prefix = middle[:axis]
        if fill is not None:
            before, after = (*prefix, slice(start)), (*prefix, slice(stop, size))
            if start:
                copy_into(result[before], fill)
            if stop < size:
                copy_into(result[after], fill)
            continue
        for target, source in _border_copies(start, stop, size, mode):
            border, origin = (*prefix, target), (*prefix, source)
            copy_into(result[border], result[origin])


def _border_copies(start: int, stop: int, size: int, mode: str) -> list[tuple[slice, slice]]:
    """The (target, source) copies that extend `start:stop` to a whole axis, in order."""
    if mode == "wrap":
        return _periodic_copies(start, stop, size)
    if mode == "edge":
        before, after = slice(start, start + 1), slice(stop - 1, stop)
    else:
        last = 2 * stop - size - 2
        before = slice(2 * start, start, -1)
        after = slice(stop - 2, last if last >= 0 else None, -1)
    copies = [(slice(0, start), before), (slice(stop, size), after)]
    return [(target, source) for target, source in copies if target.start < target.stop]


def _periodic_copies(start: int, stop: int, size: int) -> list[tuple[slice, slice]]:
    """Each copy doubles the stretch that is written, so going round many times takes few."""
    copies = []
    period = stop - start
    while start > 0 or stop < size:
        span = (stop - start) // period * period
        before, after = min(span, start), min(span, size - stop)
        if before:
            source = slice(start - before + span, start + span)
            copies.append((slice(start - before, start), source))
        if after:
            copies.append((slice(stop, stop + after), slice(stop - span, stop - span + after)))
        start, stop = start - before, stop + after
    return copies
