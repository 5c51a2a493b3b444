"""Operators that only move or repeat elements. They take any type, and may return views."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from padcli._analysis.kernels.call import Call, broadcast_shape
from padcli._spec.dtypes import Array
from padcli.errors import InvalidOperationError, UndefinedResultError
from padcli.ops._operands import resolve_axes

# As the end of a backward Slice, ONNX Runtime takes these for "to the front".
_LARGEST_INDICES = (2**31 - 1, 2**63 - 1)


def _axis(call: Call, rank: int, default: int = 0) -> int:
    return resolve_axes([call.attributes.get("axis", default)], rank)[0]


def identity(call: Call) -> Array:
    return call.operand(0)


def constant_of_shape(call: Call) -> Array:
    shape = call.required_integers("shape", 0)
    fill: Array = call.attributes.get("value", np.zeros(1, np.float32))
    if fill.size != 1:
        raise InvalidOperationError(f"value must have one element, but has {fill.size}")
    call.reserve(shape, fill.dtype)
    return np.broadcast_to(fill.reshape(()), shape)


def concat(call: Call) -> Array:
    arrays = call.operands()
    shape = list(arrays[0].shape)
    axis = _axis(call, len(shape), default=1)
    for array in arrays:
        shape[axis] = array.shape[axis] if array.ndim == len(shape) else 0
        if list(array.shape) != shape:
            if any(not part.size for part in arrays):
                raise UndefinedResultError("runtimes disagree on an empty input of another shape")
            raise InvalidOperationError(f"its inputs differ in more than the size of axis {axis}")
    shape[axis] = sum(array.shape[axis] for array in arrays)
    call.reserve(shape, arrays[0].dtype)
    return np.concatenate(arrays, axis)


def transpose(call: Call) -> Array:
    data, perm = call.operand(0), call.attributes.get("perm")
    if perm is not None and sorted(perm) != list(range(data.ndim)):
        raise InvalidOperationError(f"perm {perm} is not an order of {data.ndim} axes")
    return data.transpose(perm)


def reshape(call: Call) -> Array:
    data, asked = call.operand(0), call.required_integers("shape", 1, since=5)
    shape = list(asked)
    if not call.attributes.get("allowzero"):
        if 0 in shape[data.ndim :]:
            raise InvalidOperationError(f"shape {asked} copies an axis that the data lacks")
        shape = [size or data.shape[axis] for axis, size in enumerate(shape)]
    if shape.count(-1) == 1:
        rest = -math.prod(shape)
        if rest == 0:
            raise UndefinedResultError("any size fits the -1 of an empty tensor")
        shape[shape.index(-1)] = data.size // rest
    if min(shape, default=0) < 0 or math.prod(shape) != data.size:
        raise InvalidOperationError(f"shape {asked} does not fit data of shape {list(data.shape)}")
    call.reserve(shape, data.dtype)
    return data.reshape(shape)


def flatten(call: Call) -> Array:
    data, axis = call.operand(0), call.attributes.get("axis", 1)
    if not -data.ndim <= axis <= data.ndim:
        raise InvalidOperationError(f"axis {axis} is out of range for data of rank {data.ndim}")
    return data.reshape(math.prod(data.shape[:axis]), math.prod(data.shape[axis:]))


def unsqueeze(call: Call) -> Array:
    data, given = call.operand(0), call.input(1)
    if given is not None and given.ndim == 0:
        call = Call([data, given.reshape(1)], call.attributes, call.opset, call.max_bytes)
    axes = call.required_integers("axes", 1, since=13)
    rank = data.ndim + len(axes)
    added, sizes = set(resolve_axes(axes, rank)), iter(data.shape)
    shape = [1 if axis in added else next(sizes) for axis in range(rank)]
    call.reserve(shape, data.dtype)
    return data.reshape(shape)


def squeeze(call: Call) -> Array:
    data, axes = call.operand(0), call.integers("axes", 1, since=13)
    if axes is None:
        return data.squeeze()
    if not axes and 1 in data.shape:
        raise UndefinedResultError("runtimes disagree on an empty list of axes")
    chosen = {resolve_axes([axis], data.ndim)[0] for axis in axes}
    if any(data.shape[axis] != 1 for axis in chosen):
        raise InvalidOperationError(f"axes {axes} of shape {list(data.shape)} are not all 1 long")
    return data.reshape([size for axis, size in enumerate(data.shape) if axis not in chosen])


def gather(call: Call) -> Array:
    data, indices = call.operand(0), call.operand(1)
    axis = _axis(call, data.ndim)
    if indices.dtype not in (np.int32, np.int64):
        raise InvalidOperationError("indices must be int32 or int64")
    size, flat = data.shape[axis], indices.reshape(-1)
    for index in (int(flat.min()), int(flat.max())) if flat.size else ():
        if not -size <= index < size:
            raise InvalidOperationError(f"index {index} is out of range for an axis of {size}")
    shape = (*data.shape[:axis], *indices.shape, *data.shape[axis + 1 :])
    call.reserve(shape, data.dtype)
    return data.take(flat, axis).reshape(shape)


def slice_range(size: int, start: int, end: int, step: int) -> range:
    """The positions that Slice takes from one axis."""
    if step == 0:
        raise InvalidOperationError("a step is 0")
    if step < 0 and end in _LARGEST_INDICES and size:
        raise UndefinedResultError("runtimes disagree on a backward slice to the largest index")
    start, end = (bound + size if bound < 0 else bound for bound in (start, end))
    if step > 0:
        return range(min(max(start, 0), size), min(max(end, 0), size), step)
    return range(min(max(start, 0), size - 1), min(max(end, -1), size - 1), step)


def slice_window(call: Call, shape: Sequence[int]) -> list[slice]:
    """What Slice takes from each axis of data of that shape."""
    starts = call.required_integers("starts", 1, since=10)
    ends = call.required_integers("ends", 2, since=10)
    axes, steps = call.integers("axes", 3, since=10), call.integers("steps", 4, since=10)
    chosen = resolve_axes(range(len(starts)) if axes is None else axes, len(shape))
    steps = [1] * len(starts) if steps is None else steps
    if not len(starts) == len(ends) == len(chosen) == len(steps):
        raise InvalidOperationError("starts, ends, axes and steps differ in length")
    window = [slice(None)] * len(shape)
    for axis, start, end, step in zip(chosen, starts, ends, steps, strict=True):
        taken = slice_range(shape[axis], start, end, step)
        stop = None if taken.stop < 0 else taken.stop
        window[axis] = slice(taken.start, stop, step) if taken else slice(0)
    return window


def slice_(call: Call) -> Array:
    data = call.operand(0)
    window = slice_window(call, data.shape)
    return data[tuple(window)] if window else data


def split(call: Call) -> list[Array]:
    data, count = call.operand(0), call.output_count
    axis = _axis(call, data.ndim)
    size, sizes = data.shape[axis], call.integers("split", 1, since=13)
    if call.opset < 13 and len(call.inputs) > 1:
        raise UndefinedResultError("Split-1 gives its sizes no integer type")
    if sizes is None:
        part = -(-size // count)
        sizes = [part] * (count - 1) + [size - part * (count - 1)]
        if call.attributes.get("num_outputs", count) != count:
            raise InvalidOperationError("num_outputs differs from the number of outputs")
        if sizes[-1] != part and (sizes[-1] <= 0 or "num_outputs" not in call.attributes):
            raise UndefinedResultError(f"runtimes disagree on splitting {size} into {count}")
    if len(sizes) != count or min(sizes) < 0 or sum(sizes) != size:
        raise InvalidOperationError(f"split {sizes} does not divide {size} into {count} parts")
    return np.split(data, list(itertools.accumulate(sizes[:-1])), axis)


def expand(call: Call) -> Array:
    data = call.operand(0)
    shape = broadcast_shape([data.shape, call.required_integers("shape", 1)])
    call.reserve(shape, data.dtype)
    return np.broadcast_to(data, shape)


def tile(call: Call) -> Array:
    if call.opset < 6:
        raise UndefinedResultError("Tile-1 has no exact definition")
    data, repeats = call.operand(0), call.required_integers("repeats", 1)
    if len(repeats) != data.ndim or min(repeats, default=0) < 0:
        raise InvalidOperationError(f"repeats {repeats} does not fit data of rank {data.ndim}")
    shape = [size * count for size, count in zip(data.shape, repeats, strict=True)]
    call.reserve(shape, data.dtype)
    return np.tile(data, repeats) if all(shape) else np.empty(shape, data.dtype)


REARRANGERS: dict[str, Callable[[Call], Array | list[Array]]] = {
    "Concat": concat,
    "Expand": expand,
    "Flatten": flatten,
    "Gather": gather,
    "Identity": identity,
    "Reshape": reshape,
    "Slice": slice_,
    "Split": split,
    "Squeeze": squeeze,
    "Tile": tile,
    "Transpose": transpose,
    "Unsqueeze": unsqueeze,
}
