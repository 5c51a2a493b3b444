"""ONNX's Cast and CastLike, at every version."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from padcli._spec.dtypes import (
    DATA_TYPES,
    Array,
    DataType,
    data_type_named,
    data_type_of,
    numpy_dtype,
)
from padcli.errors import InvalidOperationError, UsageError
from padcli.ops import _blocks
from padcli.ops._cast_kernels import Kernel, choose_kernel
from padcli.ops._cast_rules import Conversion, storage_dtype
from padcli.ops._cast_strings import string_kernel
from padcli.ops._operands import FLOAT8_TYPES, NARROW_TYPES_SINCE, as_tensor, check_type_exists

TypeLike = int | str | DataType | np.dtype[Any] | type

BLOCK_ELEMENTS = 1 << 17

_ROUND_MODES = ("up", "down", "nearest")
_CAST_LIKE_TYPES_SINCE = {
    **{row.name: 1 for row in DATA_TYPES.values() if row.in_numpy and row.kind != "complex"},
    "string": 9,
    **dict.fromkeys(FLOAT8_TYPES, 19),
    **NARROW_TYPES_SINCE,
}
_CAST_TYPES_SINCE = {**_CAST_LIKE_TYPES_SINCE, "float6e2m3": 28, "float6e3m2": 28}


class _Plan(NamedTuple):
    """The kernel for one conversion, and the dtypes that it works on."""

    kernel: Kernel
    source_storage: np.dtype[Any]
    target_storage: np.dtype[Any]
    target_dtype: np.dtype[Any]


def cast(
    data: Array,
    to: TypeLike,
    *,
    saturate: bool = True,
    round_mode: str = "up",
    opset: int | None = None,
    portable: bool = True,
) -> Array:
    """Evaluate Cast, rounding once from the exact value. `to` is a TensorProto code or a name.

    `opset` selects the version, the newest by default. A value with no specified result raises
    `UndefinedResultError`. So does one whose specified result some runtime fails to give, unless
    `portable` is false.
    """
    return _evaluate(data, to, saturate, round_mode, opset, portable, is_cast_like=False)


def cast_like(
    data: Array,
    like: Array | np.generic | TypeLike,
    *,
    saturate: bool = True,
    round_mode: str = "up",
    opset: int | None = None,
    portable: bool = True,
) -> Array:
    """Evaluate CastLike. `like` is an array, or just its element type; the rest is as in `cast`."""
    if opset is not None and opset < 15:
        raise InvalidOperationError(f"CastLike exists only from opset 15, not at opset {opset}")
    to = like.dtype if isinstance(like, np.ndarray | np.generic) else like
    return _evaluate(data, to, saturate, round_mode, opset, portable, is_cast_like=True)


def resolve_type(given: TypeLike) -> DataType:
    if isinstance(given, DataType):
        return given
    try:
        if isinstance(given, str):
            return data_type_named(given)
        if isinstance(given, np.dtype | type):
            return data_type_of(np.dtype(given))
    except UsageError as error:
        raise InvalidOperationError(str(error)) from None
    if given not in DATA_TYPES:
        raise InvalidOperationError(f"{given} is not the code of an element type")
    return DATA_TYPES[given]


def _evaluate(
    data: Array,
    to: TypeLike,
    saturate: bool,
    round_mode: str,
    opset: int | None,
    portable: bool,
    is_cast_like: bool,
) -> Array:
    data = as_tensor(data)
    source, target = data_type_of(data.dtype), resolve_type(to)
    plan = _plan(Conversion(source, target, saturate, round_mode, opset, portable, is_cast_like))
    result = _blocks.allocate(data.shape, plan.target_dtype)
    if data.size > BLOCK_ELEMENTS:
        values, out = (data.ravel(), result.ravel()) if data.flags.c_contiguous else (data, result)
        blocks = _blocks.split(values.shape, BLOCK_ELEMENTS)
        _blocks.for_each(blocks, lambda block: _run(plan, values[block], out[block]))
    elif data.size:
        _run(plan, data, result)
    return result


@functools.lru_cache(maxsize=256)  # a plan may hold a table of half a megabyte
def _plan(conversion: Conversion) -> _Plan:
    source, target = conversion.source, conversion.target
    name = "CastLike" if conversion.is_cast_like else "Cast"
    types_since = _CAST_LIKE_TYPES_SINCE if conversion.is_cast_like else _CAST_TYPES_SINCE
    for data_type in (source, target):
        check_type_exists(name, data_type, types_since.get(data_type.name), conversion.opset)
    if conversion.round_mode not in _ROUND_MODES:
        raise InvalidOperationError(
            f"unknown round_mode {conversion.round_mode!r}; {name} has {', '.join(_ROUND_MODES)}"
        )
    kernel: Kernel
    if "string" in (source.kind, target.kind):
        kernel = functools.partial(string_kernel, conversion)
    else:
        with np.errstate(all="ignore"):
            kernel = choose_kernel(conversion)
    return _Plan(kernel, storage_dtype(source), storage_dtype(target), numpy_dtype(target.code))


def _run(plan: _Plan, values: Array, out: Array) -> None:
    """Cast one block. `out` is contiguous, so flattening it gives a view."""
    if not values.dtype.isnative:
        values = values.astype(values.dtype.newbyteorder("="))
    with np.errstate(all="ignore"):  # overflow and NaN are results here, not accidents
        plan.kernel(values.ravel().view(plan.source_storage), out.ravel().view(plan.target_storage))
