"""Casts to and from strings. Python's own `int` and `float` accept more than ONNX does."""

from __future__ import annotations

import re
import sys

import numpy as np

from padcli._spec.dtypes import Array, DataType, data_type_named
from padcli.errors import InvalidOperationError, UndefinedResultError
from padcli.ops._cast_rules import Conversion, convert, integer_range, stored_values

_INTEGER = re.compile(r"([+-]?)([0-9]+)")
_DECIMAL = re.compile(r"[+-]?([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?")
_SPECIAL = ("inf", "+inf", "-inf", "nan")
_MAX_DIGITS = 20  # of a 64-bit integer


def string_kernel(conversion: Conversion, values: Array, out: Array) -> None:
    source, target = conversion.source, conversion.target
    if source == target:
        out[...] = values
    elif source.kind in ("int", "uint"):
        out[...] = [str(number) for number in stored_values(values, source).tolist()]
    elif target.kind == "string":
        raise UndefinedResultError(f"a {source.kind} has no fixed format as a string")
    elif target.kind == "bool":
        raise UndefinedResultError("runtimes disagree on a string as a bool")
    else:
        numbers: list[float]
        if target.kind == "float":
            parsed = data_type_named("double")
            numbers = [_parse_float(_text(item), conversion.portable) for item in values]
        else:
            parsed = data_type_named("int64" if target.kind == "int" else "uint64")
            numbers = [_parse_integer(_text(item), target) for item in values]
        out[...] = convert(np.array(numbers, parsed.numpy_name), conversion._replace(source=parsed))


def _text(item: object) -> str:
    if isinstance(item, bytes):
        return item.decode("utf-8", "replace")
    if not isinstance(item, str):
        raise InvalidOperationError(f"an object array must hold strings, not {type(item).__name__}")
    return item


def _parse_float(text: str, portable: bool) -> float:
    if text.lower() in _SPECIAL:
        return float(text)
    match = _DECIMAL.fullmatch(text)
    if not match:
        raise UndefinedResultError("a string that is not a decimal number has no defined value")
    number = float(text)
    is_zero = not match[1].strip("0.")
    if portable and not is_zero and not sys.float_info.min <= abs(number) <= sys.float_info.max:
        raise UndefinedResultError("runtimes disagree on a string beyond the normal doubles")
    return number


def _parse_integer(text: str, target: DataType) -> int:
    match = _INTEGER.fullmatch(text)
    if not match:
        raise UndefinedResultError("a string other than plain digits has no defined integer value")
    digits = match[2].lstrip("0") or "0"
    lowest, highest = integer_range(target)
    if len(digits) > _MAX_DIGITS or not lowest <= (number := int(match[1] + digits)) <= highest:
        raise UndefinedResultError("a string out of the integer type's range has no defined value")
    return number
