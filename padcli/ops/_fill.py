"""The value that a pad writes around the data."""

from __future__ import annotations

from typing import Any

import numpy as np

from padcli._spec.dtypes import Array, ElementType, element_named, element_of
from padcli.errors import InvalidOperationError
from padcli.ops._cast import cast
from padcli.ops._cast_rules import integer_range
from padcli.ops._operands import as_tensor

Fill = Array | np.generic | bool | int | float | complex | str

_DOUBLE = element_named("double")


def default_fill(dtype: np.dtype[Any]) -> Array:
    return np.array("", object) if dtype.kind == "O" else np.zeros((), dtype)


def as_fill(fill: Fill, element: ElementType) -> Array:
    """A NumPy value keeps its type, for the caller to check; a Python one takes the data's."""
    if isinstance(fill, (np.ndarray, np.generic)):
        return as_tensor(fill)
    if isinstance(fill, str):
        return np.array(fill, object)
    if not isinstance(fill, (int, float, complex)):
        return as_tensor(np.array(fill))
    if element.kind == "complex":
        return np.array(fill, element.dtype_name)
    if not _is_value_of(fill, element):
        raise InvalidOperationError(f"the fill {fill!r} is not a value of type {element.name}")
    if element.name == "double" or (element.in_numpy and element.kind != "float"):
        return np.array(fill, element.dtype_name)
    is_64_bit_integer = isinstance(fill, int) and -(2**63) <= fill < 2**64
    number = np.array(fill, None if is_64_bit_integer else np.float64)
    return cast(number, element, portable=False)


def check_fill_type(fill: ElementType, data: ElementType) -> None:
    if fill != data:
        raise InvalidOperationError(
            f"the fill has element type {fill.name}, but the data has {data.name}"
        )


def attribute_fill(value: Fill, element: ElementType) -> Array:
    """Before opset 11 the fill is an attribute, and so a float32 whatever the data's type."""
    number = as_fill(value, _DOUBLE)
    if element_of(number.dtype).kind != "float":
        return number
    single = cast(number, "float")
    return single if element.name == "float" else cast(single, element)


def _is_value_of(number: complex, element: ElementType) -> bool:
    if isinstance(number, complex) or element.kind == "string":
        return False
    if element.kind == "float":
        return isinstance(number, float) or abs(number) < 2**1023
    lowest, highest = (0, 1) if element.kind == "bool" else integer_range(element)
    return lowest <= number <= highest and number == int(number)
