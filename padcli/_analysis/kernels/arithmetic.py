"""The arithmetic with which exporters work out sizes and pad amounts.

Only operations that IEEE 754 rounds correctly are here. For Exp or Pow, see `rounded.py`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from padcli._analysis.kernels.call import Call, broadcast_shape, check_same_type
from padcli._spec.dtypes import Array, data_type_of
from padcli.errors import InvalidOperationError, UndefinedResultError
from padcli.ops._operands import resolve_axes

Function = Callable[..., Any]
_EXACT_IN_A_DOUBLE = 2**53


def check_kind(array: Array, kinds: str) -> None:
    data_type = data_type_of(array.dtype)
    if not data_type.in_numpy or array.dtype.kind not in kinds:
        raise UndefinedResultError(f"padcli does not evaluate it on {data_type.name}")


def reserve_broadcast(call: Call, arrays: Sequence[Array], dtype: np.dtype[Any]) -> None:
    shapes = [array.shape for array in arrays]
    if call.opset < 7 and len(set(shapes)) > 1:
        is_scalar = arrays[-1].size == 1 and arrays[-1].ndim <= arrays[0].ndim
        if not (is_scalar and call.attributes.get("broadcast")):
            raise UndefinedResultError("it uses the broadcasting rules from before opset 7")
    call.reserve(broadcast_shape(shapes), dtype)


def _operands(call: Call, count: int | None, kinds: str = "iuf") -> list[Array]:
    arrays = call.operands()
    if count not in (None, len(arrays)):
        raise InvalidOperationError(f"it takes {count} inputs, but has {len(arrays)}")
    check_kind(arrays[0], kinds)
    return arrays


def _exactly(function: Function, *arrays: Array) -> Array:
    """Apply `function`, unless its result depends on the precision that a runtime works in."""
    dtype = arrays[0].dtype
    with np.errstate(all="ignore"):
        result = np.asarray(function(*arrays), dtype)
        if dtype.kind in "iu":
            # An overflow is off by a multiple of the type's range, far beyond any rounding.
            rough = function(*(array.astype(np.float64) for array in arrays))
            if (np.abs(rough - result) > 2.0 ** (8 * dtype.itemsize - 2)).any():
                raise UndefinedResultError("an integer overflows")
        elif dtype == np.float16:
            wide = function(*(array.astype(np.float32) for array in arrays))
            if not np.array_equal(wide, result, equal_nan=True):
                raise UndefinedResultError("runtimes may skip the rounding of a float16 result")
    return result


def _binary(function: Function, call: Call) -> Array:
    arrays = _operands(call, 2)
    reserve_broadcast(call, arrays, arrays[0].dtype)
    return _exactly(function, *arrays)


def _unary(function: Function, kinds: str, call: Call) -> Array:
    return _exactly(function, *_operands(call, 1, kinds))


def _division_operands(call: Call) -> list[Array]:
    dividend, divisor = arrays = _operands(call, 2)
    reserve_broadcast(call, arrays, dividend.dtype)
    if dividend.dtype.kind != "f" and not divisor.all():
        raise UndefinedResultError("it divides by zero")
    lowest = np.iinfo(dividend.dtype).min if dividend.dtype.kind == "i" else None
    if lowest is not None and ((dividend == lowest) & (divisor == -1)).any():
        raise UndefinedResultError("an integer overflows")
    return arrays


def div(call: Call) -> Array:
    dividend, divisor = _division_operands(call)
    if dividend.dtype.kind == "f":
        return _exactly(np.divide, dividend, divisor)
    return np.asarray((dividend - np.fmod(dividend, divisor)) // divisor)  # toward zero


def mod(call: Call) -> Array:
    dividend, divisor = _division_operands(call)
    is_float = dividend.dtype.kind == "f"
    if not divisor.all():
        raise UndefinedResultError("it divides by zero")
    if not call.attributes.get("fmod"):
        if is_float:
            raise UndefinedResultError("runtimes disagree on floats without fmod=1")
        return np.asarray(np.mod(dividend, divisor))
    if not is_float:
        _check_fits_a_double(dividend, divisor)
    with np.errstate(all="ignore"):
        return np.asarray(np.fmod(dividend, divisor))


def _check_fits_a_double(*arrays: Array) -> None:
    if any((np.abs(array.astype(np.float64)) >= _EXACT_IN_A_DOUBLE).any() for array in arrays):
        raise UndefinedResultError("runtimes may round an integer of more than 53 bits")


def check_ordered(arrays: Sequence[Array]) -> None:
    """Which of two zeros is the larger, and whether NaN wins, differs by runtime."""
    if arrays[0].dtype.kind != "f":
        return
    signs = np.concatenate([np.signbit(array[array == 0]) for array in arrays])
    if any(np.isnan(array).any() for array in arrays) or (signs.any() and not signs.all()):
        raise UndefinedResultError("runtimes disagree on the order of NaN and -0")


def _extreme(function: Function, call: Call) -> Array:
    arrays = _operands(call, None)
    reserve_broadcast(call, arrays, arrays[0].dtype)
    check_ordered(arrays)
    return np.asarray(functools.reduce(function, arrays))


def relu(call: Call) -> Array:
    (data,) = _operands(call, 1, "if")
    zero = np.zeros((), data.dtype)
    check_ordered([data, zero])
    return np.asarray(np.maximum(data, zero))


def clip(call: Call) -> Array:
    data = call.operand(0)
    check_kind(data, "iuf")
    bounds = [call.input(1), call.input(2)]
    if call.opset < 11:
        check_kind(data, "f")
        given = [call.attributes.get("min"), call.attributes.get("max")]
        with np.errstate(over="ignore"):
            bounds = [None if bound is None else np.array(bound, data.dtype) for bound in given]
    present = [data, *(bound for bound in bounds if bound is not None)]
    check_same_type(present)
    check_ordered(present)
    # An absent bound may be taken for the largest finite value: a float32, as an attribute.
    largest = float(np.finfo(np.float32 if call.opset < 11 else np.float64).max)
    sides: list[tuple[Function, int]] = [(np.maximum, -1), (np.minimum, 1)]
    for bound, (limit, sign) in zip(bounds, sides, strict=True):
        if bound is None:
            if (sign * present[0].astype(np.float64) > largest).any():
                raise UndefinedResultError("runtimes disagree on an infinity with no bound")
        elif bound.size != 1:
            raise InvalidOperationError(f"a bound must have one element, but has {bound.size}")
        else:
            data = np.asarray(limit(data, bound.reshape(())))
    return data


def _predicate(function: Function, count: int, kinds: str, call: Call) -> Array:
    arrays = _operands(call, count, kinds)
    reserve_broadcast(call, arrays, np.dtype(bool))
    return np.asarray(function(*arrays))


def where(call: Call) -> Array:
    condition, one, other = arrays = [call.operand(index) for index in range(3)]
    check_kind(condition, "b")
    check_kind(one, "iufb")
    check_same_type([one, other])
    reserve_broadcast(call, arrays, one.dtype)
    result = np.where(condition, one, other)
    if result.dtype.kind == "f" and np.signbit(result[result == 0]).any():
        raise UndefinedResultError("ONNX Runtime's Where loses the sign of -0")
    return result


def range_(call: Call) -> Array:
    arrays = _operands(call, 3, "if")
    if any(array.size != 1 for array in arrays):
        raise InvalidOperationError("start, limit and delta must be scalars")
    dtype, numbers = arrays[0].dtype, [array.item() for array in arrays]
    # Runtimes count the elements in floating point, and add floats up step by step.
    exact_below = 2 ** (np.finfo(dtype).nmant if dtype.kind == "f" else 8 * dtype.itemsize - 2)
    if not all(abs(n) < min(exact_below, 2**51) and n == int(n) for n in numbers):
        raise UndefinedResultError("runtimes may round its steps differently")
    check_ordered([arrays[0], np.zeros((), dtype)])
    start, limit, delta = map(int, numbers)
    if delta == 0:
        raise InvalidOperationError("delta is 0")
    call.reserve([len(range(start, limit, delta))], dtype)
    return np.arange(start, limit, delta, dtype=np.int64).astype(dtype)


def _reduce(function: Function, axes_since: int, call: Call) -> Array:
    data, axes = call.operand(0), call.integers("axes", 1, axes_since)
    check_kind(data, "iu")
    if not axes and call.attributes.get("noop_with_empty_axes"):
        return data
    if not data.size:
        raise UndefinedResultError("runtimes disagree on reducing an empty tensor")
    chosen = tuple({resolve_axes([axis], data.ndim)[0] for axis in axes}) if axes else None
    keep = bool(call.attributes.get("keepdims", 1))
    with np.errstate(all="ignore"):
        # A bound on every partial result, in whatever order a runtime works.
        bound = function(np.maximum(np.abs(data.astype(np.float64)), 1), chosen)
    _check_fits_a_double(data, np.asarray(bound))
    if (bound > np.iinfo(data.dtype).max).any():
        raise UndefinedResultError("an integer overflows")
    return np.asarray(function(data, chosen, keepdims=keep), data.dtype)


# Each element of the result depends only on the elements at its own position.
ELEMENTWISE: dict[str, Callable[[Call], Array]] = {
    "Abs": functools.partial(_unary, np.abs, "iuf"),
    "Add": functools.partial(_binary, np.add),
    "And": functools.partial(_predicate, np.logical_and, 2, "b"),
    "Ceil": functools.partial(_unary, np.ceil, "f"),
    "Clip": clip,
    "Div": div,
    "Equal": functools.partial(_predicate, np.equal, 2, "iufb"),
    "Floor": functools.partial(_unary, np.floor, "f"),
    "Greater": functools.partial(_predicate, np.greater, 2, "iuf"),
    "GreaterOrEqual": functools.partial(_predicate, np.greater_equal, 2, "iuf"),
    "Less": functools.partial(_predicate, np.less, 2, "iuf"),
    "LessOrEqual": functools.partial(_predicate, np.less_equal, 2, "iuf"),
    "Max": functools.partial(_extreme, np.maximum),
    "Min": functools.partial(_extreme, np.minimum),
    "Mod": mod,
    "Mul": functools.partial(_binary, np.multiply),
    "Neg": functools.partial(_unary, np.negative, "if"),
    "Not": functools.partial(_predicate, np.logical_not, 1, "b"),
    "Or": functools.partial(_predicate, np.logical_or, 2, "b"),
    "Reciprocal": functools.partial(_unary, np.reciprocal, "f"),
    "Relu": relu,
    "Round": functools.partial(_unary, np.rint, "f"),
    "Sqrt": functools.partial(_unary, np.sqrt, "f"),
    "Sub": functools.partial(_binary, np.subtract),
    "Where": where,
    "Xor": functools.partial(_predicate, np.logical_xor, 2, "b"),
}
REDUCTIONS: dict[str, Callable[[Call], Array]] = {
    "ReduceMax": functools.partial(_reduce, np.max, 18),
    "ReduceMin": functools.partial(_reduce, np.min, 18),
    "ReduceProd": functools.partial(_reduce, np.prod, 18),
    "ReduceSum": functools.partial(_reduce, np.sum, 13),
}
