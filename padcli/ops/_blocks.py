"""Work on a large array in cache-sized blocks, on several threads.

NumPy releases the interpreter lock inside its loops, so threads do run side by side.
"""

from __future__ import annotations

import itertools
import math
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from padcli._spec.dtypes import Array
from padcli.errors import UndefinedResultError

Block = tuple[slice, ...]

COPY_BLOCK_BYTES = 1 << 21
_BLOCKS_PER_TASK = 16  # so that two threads seldom fault in the same huge page
_MAX_THREADS = 8  # memory bandwidth is used up by then
_SCRATCH_FROM = 1 << 12  # elements; smaller temporaries are cheap to allocate

_per_thread = threading.local()


def allocate(shape: Sequence[int], dtype: np.dtype[Any]) -> Array:
    try:
        return np.empty(shape, dtype)
    except (MemoryError, ValueError):
        raise UndefinedResultError("the result is too large to hold in memory") from None


def scratch(purpose: str, dtype: type, size: int) -> Array:
    """A temporary that is valid until this thread next asks for one for the same purpose.

    The allocator gives block-sized memory back to the system when it is freed, and faulting it in
    again for every block costs several times the work itself.
    """
    if size < _SCRATCH_FROM:
        return np.empty(size, dtype)
    buffers: dict[tuple[str, type], Array] = vars(_per_thread).setdefault("buffers", {})
    key = purpose, dtype
    if key not in buffers or buffers[key].size < size:
        buffers[key] = np.empty(size, dtype)
    return buffers[key][:size]


def window(array: Array, slices: Sequence[slice]) -> Array:
    """A view, even at rank 0, where indexing gives a bare element."""
    return array[tuple(slices)] if slices else array


def leading_axes(shape: Sequence[int], limit: int) -> int:
    """How many axes must be cut so that the others together hold at most `limit` elements."""
    return next(count for count in range(len(shape) + 1) if math.prod(shape[count:]) <= limit)


def cut(shape: Sequence[int], step: int) -> list[Block]:
    """Cover `shape` in row-major order: `step` indices of the last axis, one of each other."""
    steps = [1] * (len(shape) - 1) + [step]
    per_axis = [
        [slice(start, start + length) for start in range(0, size, length)]
        for size, length in zip(shape, steps, strict=True)
    ]
    return list(itertools.product(*per_axis))


def split(shape: Sequence[int], limit: int) -> list[Block]:
    """Cover a shape of more than `limit` elements with blocks of at most that many."""
    count = leading_axes(shape, limit)
    return cut(shape[:count], limit // math.prod(shape[count:]))


def for_each(blocks: Sequence[Block], work: Callable[[Block], None]) -> None:
    """Run `work` on every block. Of several errors, that of the earliest block is raised."""

    def run_task(start: int) -> None:
        for block in blocks[start : start + _BLOCKS_PER_TASK]:
            work(block)

    starts = range(0, len(blocks), _BLOCKS_PER_TASK)
    threads = min(len(starts), _usable_cores(), _MAX_THREADS)
    if threads <= 1:
        for start in starts:
            run_task(start)
        return
    from concurrent.futures import ThreadPoolExecutor  # slow to import, and seldom needed

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(run_task, starts))


def copy_into(target: Array, source: Array) -> None:
    """Broadcast `source` over `target`.

    NumPy copies the source aside when both are views of one array; blocks keep that copy small.
    """
    if target.nbytes <= COPY_BLOCK_BYTES:
        target[...] = source
        return
    spread = np.broadcast_to(source, target.shape)
    blocks = split(target.shape, COPY_BLOCK_BYTES // target.itemsize)
    for_each(blocks, lambda block: np.copyto(target[block], spread[block]))


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
