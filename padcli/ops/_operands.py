"""Checks on operands that several evaluators share."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from padcli._spec.dtypes import Array, DataType, data_type_of
from padcli.errors import InvalidOperationError

Integers = Sequence[int] | Array
Shape = tuple[int | None, ...]  # None is an unknown size

# The opset in which Pad and Cast both gained each of the narrow types.
NARROW_TYPES_SINCE = {
    "bfloat16": 13,
    "int4": 21,
    "uint4": 21,
    "float4e2m1": 23,
    "float8e8m0": 24,
    "int2": 25,
    "uint2": 25,
}
FLOAT8_TYPES = ("float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz")


def as_tensor(operand: object) -> Array:
    """The operand as an array; strings go in an object array, where any length fits."""
    if isinstance(operand, tuple):
        raise InvalidOperationError("the operand must be an array, not a tuple")
    try:
        array = np.asarray(operand)
    except ValueError:
        raise InvalidOperationError("the operand's rows must have equal lengths") from None
    if array.dtype.kind in "UT":
        return array.astype(object)
    if array.dtype.kind == "S":
        return np.asarray(np.char.decode(array, "utf-8", "surrogateescape"), object)
    return array


def as_codes(array: Array) -> Array:
    """View the types of ml_dtypes as unsigned integers, which NumPy moves much faster."""
    if array.itemsize > 2 or data_type_of(array.dtype).in_numpy:
        return array
    return array.view(np.uint8 if array.itemsize == 1 else np.uint16)


def integer_list(values: Integers, what: str, types: Sequence[str] | None = None) -> list[int]:
    """Python integers, which cannot overflow. An array must have one of `types`, if given."""
    if isinstance(values, np.ndarray):
        if values.ndim != 1:
            raise InvalidOperationError(f"{what} must be 1-D, but has rank {values.ndim}")
        name = data_type_of(values.dtype).name
        if types and name not in types:
            raise InvalidOperationError(f"{what} must be {' or '.join(types)}, not {name}")
        if values.dtype.kind in "iu":
            integers: list[int] = values.tolist()
            return integers
    try:
        return [operator.index(value) for value in values]
    except TypeError:
        raise InvalidOperationError(f"{what} must be a 1-D list of integers") from None


def as_shape(shape: Sequence[Any]) -> Shape:
    try:
        sizes = tuple([None if size is None else operator.index(size) for size in shape])
    except TypeError:
        raise InvalidOperationError("a shape holds integers, or None for an unknown size") from None
    for axis, size in enumerate(sizes):
        if size is not None and size < 0:
            raise InvalidOperationError(f"axis {axis} of the operand has the negative size {size}")
    return sizes


def resolve_axes(axes: Integers | None, rank: int) -> Sequence[int]:
    """The axes counted from the front, in the order given; every axis by default."""
    if axes is None:
        return range(rank)
    resolved: list[int] = []
    for axis in integer_list(axes, "axes", ("int32", "int64")):
        if not -rank <= axis < rank:
            raise InvalidOperationError(f"axis {axis} is out of range for data of rank {rank}")
        if axis % rank in resolved:
            raise InvalidOperationError(f"axes names axis {axis % rank} more than once")
        resolved.append(axis % rank)
    return resolved


def check_type_exists(
    operator_name: str, data_type: DataType, since: int | None, opset: int | None
) -> None:
    """Refuse a type that the operator takes only from opset `since`, or never if that is None."""
    if since is None:
        raise InvalidOperationError(f"{operator_name} does not take {data_type.name}")
    if opset is not None and opset < since:
        raise InvalidOperationError(
            f"{operator_name} takes {data_type.name} only from opset {since}, not at opset {opset}"
        )
