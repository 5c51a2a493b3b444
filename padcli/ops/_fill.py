"""The value that a pad writes around the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from padcli._spec.dtypes import Array, DataType, data_type_named, data_type_of
from padcli.errors import InvalidOperationError
from padcli.ops._cast import cast
from padcli.ops._cast_rules import integer_range
from padcli.ops._operands import as_tensor

Fill = Array | np.generic | bool | int | float | complex | str

_DOUBLE = data_type_named("double")


def default_fill(dtype: np.dtype[Any]) -> Array:
    return np.array("", object) if dtype.kind == "O" else np.zeros((), dtype)


def as_fill(fill: Fill, data_type: DataType) -> Array:
    """A NumPy value keeps its type, for the caller to check; a Python one takes the data's."""
    if isinstance(fill, (np.ndarray, np.generic)):
        return as_tensor(fill)
    if isinstance(fill, str):
        return np.array(fill, object)
    if not isinstance(fill, (int, float, complex)):
        return as_tensor(np.array(fill))
    if data_type.kind == "complex":
        return np.array(fill, data_type.numpy_name)
    if not _is_value_of(fill, data_type):
        raise InvalidOperationError(f"the fill {fill!r} is not a value of type {data_type.name}")
    if data_type.name == "double" or (data_type.in_numpy and data_type.kind != "float"):
        return np.array(fill, data_type.numpy_name)
    is_64_bit_integer = isinstance(fill, int) and -(2**63) <= fill < 2**64
    number = np.array(fill, None if is_64_bit_integer else np.float64)
    return cast(number, data_type, portable=False)


def check_fill_type(fill: DataType, data: DataType) -> None:
    if fill != data:
        raise InvalidOperationError(
            f"the fill has element type {fill.name}, but the data has {data.name}"
        )


def attribute_fill(value: Fill, data_type: DataType) -> Array:
    """Before opset 11 the fill is an attribute, and so a float32 whatever the data's type."""
    number = as_fill(value, _DOUBLE)
    if data_type_of(number.dtype).kind != "float":
        return number
    single = cast(number, "float")
    return single if data_type.name == "float" else cast(single, data_type)


def _is_value_of(number: complex, data_type: DataType) -> bool:
    if isinstance(number, complex) or data_type.kind == "string":
        return False
    if data_type.kind == "float":
        return isinstance(number, float) or abs(number) < 2**1023
    lowest, highest = (0, 1) if data_type.kind == "bool" else integer_range(data_type)
    return lowest <= number <= highest and number == int(number)
