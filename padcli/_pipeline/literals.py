"""Tensors written on the command line, such as `[[1,2],[3,4]]`.

Numbers stay text until their type is known, so each is rounded once and no integer meets a double.
"""

from __future__ import annotations

import json
import math
import re
from decimal import Decimal

import numpy as np

from padcli._spec.dtypes import Array, DataType, data_type_named, numpy_dtype
from padcli.errors import UndefinedResultError, UsageError
from padcli.ops import cast

_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*"|'[^']*'|[^\s\[\],"']+|\S""", re.DOTALL)
_INTEGER = re.compile(r"[+-]?[0-9]+")
_FLOAT = re.compile(r"[+-]?(([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)", re.I)
_BOOLEANS = {"true": True, "false": False, "1": True, "0": False}
MAX_AXES = 32  # NumPy 1's limit
_FLOAT4_OVERFLOW = 7  # the tie between its largest value and the step beyond


def parse_literal(literal: str, dtype: DataType | None = None) -> Array:
    """Without `dtype`, the type is string, bool, int64, uint64 or float, whichever fits first."""
    items, shape = _flatten(_TOKEN.findall(literal))
    return parse_items(items, dtype or _guess_type(items)).reshape(shape)


def parse_items(items: list[str], dtype: DataType) -> Array:
    """A 1-D array of the values that `items` spell."""
    if dtype.kind == "string":
        return np.array([_unquote(item) for item in items], object)
    if dtype.kind == "float":
        return _floats(items, dtype)
    values = []
    for item in items:
        try:
            if dtype.kind == "bool":
                values.append(np.array(_BOOLEANS[item.lower()]))
            elif dtype.kind == "complex":
                values.append(np.array(complex(item)))
            else:
                values.append(cast(np.array(item, object), dtype))
        except (KeyError, ValueError, UndefinedResultError):
            raise _misfit(item, dtype) from None
    return np.array(values, numpy_dtype(dtype.code))


def _flatten(tokens: list[str]) -> tuple[list[str], tuple[int, ...]]:
    """The items in row-major order, and the shape that the brackets give them."""
    items: list[str] = []
    counts = [0]  # the entries so far at the top level, and in each open bracket
    sizes: dict[int, int] = {}
    item_depths = set()
    previous = ","
    for token in tokens:
        after_entry = previous not in ("[", ",")
        if token == "]" and len(counts) > 1:
            count = counts.pop()
            if sizes.setdefault(len(counts), count) != count:
                raise UsageError("the literal's rows differ in length")
        elif token in ("]", '"', "'") or (token == ",") != after_entry:
            raise UsageError(f"unexpected {token} in the literal; write it like [[1,2],[3,4]]")
        elif token != ",":
            counts[-1] += 1
            if token == "[":
                counts.append(0)
            else:
                items.append(token)
                item_depths.add(len(counts) - 1)
        previous = token
    if counts != [1]:
        raise UsageError("the literal's brackets are incomplete; write it like [[1,2],[3,4]]")
    if item_depths - {len(sizes)}:
        raise UsageError("the literal mixes values and rows at one level")
    if len(sizes) > MAX_AXES:
        raise UsageError(f"a literal can have at most {MAX_AXES} axes")
    return items, tuple(sizes[depth] for depth in sorted(sizes))


def _guess_type(items: list[str]) -> DataType:
    if not items:
        return data_type_named("float")
    if all(item[0] in "\"'" for item in items):
        return data_type_named("string")
    if all(item.lower() in ("true", "false") for item in items):
        return data_type_named("bool")
    if all(_INTEGER.fullmatch(item) for item in items):
        return data_type_named("uint64" if max(map(Decimal, items)) >= 2**63 else "int64")
    return data_type_named("float")


def _unquote(item: str) -> str:
    if not item.startswith('"'):
        return item.strip("'")
    try:
        return str(json.loads(item, strict=False))
    except ValueError:
        raise UsageError(f"the string {item} has an escape that JSON does not know") from None


def _floats(items: list[str], dtype: DataType) -> Array:
    doubles = np.array([_double(item, dtype) for item in items], np.float64)
    try:
        result = cast(doubles, dtype, saturate=False, round_mode="nearest", portable=False)
    except UndefinedResultError as error:
        raise UsageError(f"the literal does not fit {dtype.name}: {error}") from None
    held = cast(result, "double")
    lost = (np.isnan(held) != np.isnan(doubles)) | (np.isinf(held) != np.isinf(doubles))
    if dtype.name == "float4e2m1":
        lost |= np.abs(doubles) >= _FLOAT4_OVERFLOW
    if lost.any():
        raise _misfit(items[lost.argmax()], dtype)
    return result


def _double(item: str, dtype: DataType) -> float:
    """The nearest double; or, for a narrower type, one that rounds to it as the decimal would."""
    if not _FLOAT.fullmatch(item):
        raise _misfit(item, dtype)
    number = float(item)
    if math.isinf(number) and "inf" not in item.lower():
        raise _misfit(item, dtype)
    if dtype.bits == 64 or number == 0 or not math.isfinite(number):
        return number
    # Of the two doubles around an inexact decimal, the odd one is never a narrower type's tie.
    exact, rounded = Decimal(item), Decimal(number)
    if exact != rounded and number / math.ulp(number) % 2 == 0:
        return math.nextafter(number, math.inf if exact > rounded else -math.inf)
    return number


def _misfit(item: str, dtype: DataType) -> UsageError:
    return UsageError(f"{item} is not a value of type {dtype.name}; check it, or the --dtype")
