"""Exact operators that masks and index grids are made with. Only --simplify evaluates them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np

from padcli._analysis.kernels.arithmetic import (
    Function,
    check_kind,
    check_ordered,
    reserve_broadcast,
)
from padcli._analysis.kernels.call import Call, check_same_type
from padcli._spec.dtypes import DATA_TYPES, Array, numpy_dtype
from padcli.errors import InvalidOperationError, UndefinedResultError
from padcli.ops._operands import resolve_axes

_NUMBERS_OR_BOOLS = "iufb"


def _positions(indices: Array, size: int) -> Array:
    """With negative ones counted from the end."""
    if indices.dtype not in (np.int32, np.int64):
        raise InvalidOperationError("indices must be int32 or int64")
    if indices.size and not -size <= int(indices.min()) <= int(indices.max()) < size:
        raise InvalidOperationError(f"an index is out of range for an axis of {size}")
    return np.where(indices < 0, indices.astype(np.int64) + size, indices)


def _one_integer(array: Array, name: str) -> int:
    if array.size != 1 or array.dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise InvalidOperationError(f"{name} must be one number")
    return int(array.item())


def trilu(call: Call) -> Array:
    data, given = call.operand(0), call.input(1)
    check_kind(data, _NUMBERS_OR_BOOLS)
    if data.ndim < 2:
        raise InvalidOperationError("its data must have two axes or more")
    rows, columns = data.shape[-2:]
    k = 0 if given is None else max(-rows - 1, min(_one_integer(given, "k"), columns + 1))
    if not data.size:
        return data
    return np.triu(data, k) if call.attributes.get("upper", 1) else np.tril(data, k)


def eye_like(call: Call) -> Array:
    data, code = call.operand(0), call.attributes.get("dtype")
    if data.ndim != 2 or (code is not None and code not in DATA_TYPES):
        raise InvalidOperationError("it needs a matrix and a known element type")
    dtype = data.dtype if code is None else numpy_dtype(code)
    check_kind(np.empty(0, dtype), _NUMBERS_OR_BOOLS)
    call.reserve(data.shape, dtype)
    rows, columns = data.shape
    return np.eye(rows, columns, max(-rows, min(call.attributes.get("k", 0), columns)), dtype)


def _element_index(call: Call, data: Array, indices: Array) -> tuple[Array, ...]:
    """For GatherElements and ScatterElements: one array of positions for each axis."""
    (axis,) = resolve_axes([call.attributes.get("axis", 0)], data.ndim)
    sizes = enumerate(zip(indices.shape, data.shape, strict=False))
    if indices.ndim != data.ndim or any(n > size for a, (n, size) in sizes if a != axis):
        raise InvalidOperationError("the shape of its indices does not fit its data")
    index: list[Array] = list(np.indices(indices.shape, sparse=True))
    index[axis] = _positions(indices, data.shape[axis])
    return tuple(np.broadcast_arrays(*index))


def _nd_index(data: Array, indices: Array, batch: int = 0) -> tuple[Array, ...]:
    """For GatherND and ScatterND: one array of positions for each of the leading axes."""
    fits = 0 <= batch < indices.ndim and 0 < indices.shape[-1] <= data.ndim - batch
    if not fits or indices.shape[:batch] != data.shape[:batch]:
        raise InvalidOperationError("the shape of its indices does not fit its data")
    index = list(np.indices(indices.shape[:-1], sparse=True))[:batch]
    for axis in range(indices.shape[-1]):
        index.append(_positions(indices[..., axis], data.shape[batch + axis]))
    return tuple(np.broadcast_arrays(*index))


def gather_elements(call: Call) -> Array:
    data, indices = call.operand(0), call.operand(1)
    call.reserve(indices.shape, data.dtype)
    return np.asarray(data[_element_index(call, data, indices)], data.dtype)


def gather_nd(call: Call) -> Array:
    data = call.operand(0)
    index = _nd_index(data, call.operand(1), call.attributes.get("batch_dims", 0))
    call.reserve([*index[0].shape, *data.shape[len(index) :]], data.dtype)
    return np.asarray(data[index], data.dtype)


def _scatter(call: Call, index: tuple[Array, ...]) -> Array:
    data, updates = call.operand(0), call.operand(2)
    check_same_type([data, updates])
    if updates.shape != (*index[0].shape, *data.shape[len(index) :]):
        raise InvalidOperationError("the shape of its updates does not fit its indices")
    if call.attributes.get("reduction", "none") != "none":
        raise UndefinedResultError("padcli does not evaluate it with a reduction")
    result = data.copy()
    result[index] = updates
    # An index may come twice, if the order of the writes does not matter.
    read_back = np.asarray(result[index], data.dtype)
    is_text = data.dtype == object
    if (read_back != updates).any() if is_text else read_back.tobytes() != updates.tobytes():
        raise UndefinedResultError("it writes two values to one place")
    return result


def scatter_elements(call: Call) -> Array:
    return _scatter(call, _element_index(call, call.operand(0), call.operand(1)))


def scatter_nd(call: Call) -> Array:
    return _scatter(call, _nd_index(call.operand(0), call.operand(1)))


def one_hot(call: Call) -> Array:
    indices, depth = call.operand(0), _one_integer(call.operand(1), "depth")
    values = call.operand(2)
    check_kind(indices, "iuf")
    if depth < 1 or values.shape != (2,):
        raise InvalidOperationError("it needs a positive depth and two values")
    if (indices != np.rint(indices)).any() or (call.opset < 11 and (indices < 0).any()):
        raise UndefinedResultError("runtimes disagree on such indices")
    (axis,) = resolve_axes([call.attributes.get("axis", -1)], indices.ndim + 1)
    call.reserve([*indices.shape, depth], values.dtype)
    places, classes = indices.astype(np.float64)[..., None], np.arange(depth)
    is_hot = (places == classes) | (places == classes - depth)
    return np.asarray(np.moveaxis(values[is_hot.astype(np.int8)], -1, axis))


def non_zero(call: Call) -> Array:
    data = call.operand(0)
    check_kind(data, _NUMBERS_OR_BOOLS)
    if not data.ndim:
        raise UndefinedResultError("runtimes disagree on a scalar")
    call.reserve([data.ndim, int(np.count_nonzero(data))], np.dtype(np.int64))
    return np.stack(np.nonzero(data)).astype(np.int64)


def compress(call: Call) -> Array:
    data, condition = call.operand(0), call.operand(1)
    check_kind(condition, "b")
    if "axis" not in call.attributes:
        data = data.reshape(-1)
    (axis,) = resolve_axes([call.attributes.get("axis", 0)], data.ndim)
    if condition.ndim != 1 or len(condition) > data.shape[axis]:
        raise UndefinedResultError("its condition does not fit its data")
    return np.compress(condition, data, axis)


def _arg_extreme(function: Function, call: Call) -> Array:
    data = call.operand(0)
    check_kind(data, "iuf")
    check_ordered([data])
    (axis,) = resolve_axes([call.attributes.get("axis", 0)], data.ndim)
    if not data.size:
        raise UndefinedResultError("runtimes disagree on reducing an empty tensor")
    call.reserve([math.prod(data.shape) // data.shape[axis]], np.dtype(np.int64))
    keep = bool(call.attributes.get("keepdims", 1))
    if call.attributes.get("select_last_index"):
        found = data.shape[axis] - 1 - function(np.flip(data, axis), axis, keepdims=keep)
        return np.asarray(found, np.int64)
    return np.asarray(function(data, axis, keepdims=keep), np.int64)


def sign(call: Call) -> Array:
    data = call.operand(0)
    check_kind(data, "iuf")
    check_ordered([data, np.zeros((), data.dtype)])
    return np.asarray(np.sign(data))


def is_nan(call: Call) -> Array:
    check_kind(call.operand(0), "f")
    return np.asarray(np.isnan(call.operand(0)))


def is_inf(call: Call) -> Array:
    data, get = call.operand(0), call.attributes.get
    check_kind(data, "f")
    positive, negative = bool(get("detect_positive", 1)), bool(get("detect_negative", 1))
    return np.asarray((np.isposinf(data) & positive) | (np.isneginf(data) & negative))


def _bitwise(function: Function, call: Call) -> Array:
    arrays = call.operands()
    check_kind(arrays[0], "iu")
    reserve_broadcast(call, arrays, arrays[0].dtype)
    return np.asarray(function(*arrays))


def bit_shift(call: Call) -> Array:
    amounts = call.operand(1)
    check_kind(amounts, "u")
    if (amounts >= 8 * amounts.itemsize).any():
        raise UndefinedResultError("it shifts by the width of its type, or more")
    shift = {"LEFT": np.left_shift, "RIGHT": np.right_shift}.get(call.attributes["direction"])
    if shift is None:
        raise InvalidOperationError("direction must be LEFT or RIGHT")
    return _bitwise(shift, call)


EXACT_ELEMENTWISE: dict[str, Callable[[Call], Array]] = {
    "BitShift": bit_shift,
    "BitwiseAnd": functools.partial(_bitwise, np.bitwise_and),
    "BitwiseNot": functools.partial(_bitwise, np.invert),
    "BitwiseOr": functools.partial(_bitwise, np.bitwise_or),
    "BitwiseXor": functools.partial(_bitwise, np.bitwise_xor),
    "IsInf": is_inf,
    "IsNaN": is_nan,
    "Sign": sign,
}
INDEXING: dict[str, Callable[[Call], Array]] = {
    "ArgMax": functools.partial(_arg_extreme, np.argmax),
    "ArgMin": functools.partial(_arg_extreme, np.argmin),
    "Compress": compress,
    "EyeLike": eye_like,
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "NonZero": non_zero,
    "OneHot": one_hot,
    "Scatter": scatter_elements,
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "Trilu": trilu,
}
