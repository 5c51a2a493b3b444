"""What a numeric Cast gives, and for which values it has no result to rely on.

This is the definition, written to be read. `_cast_kernels` builds its tables from it, and comes
back to it for the rare values that a shortcut does not cover.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from padcli._spec.dtypes import Array, DataType
from padcli.errors import UndefinedResultError
from padcli.ops import _floats
from padcli.ops._floats import FORMATS

NO_INTEGER = "NaN, Inf or an out-of-range float has no defined integer value"

# Without saturation, ONNX Runtime misses the overflow of magnitudes in these half-open ranges.
_MISSED_OVERFLOW = {"float8e5m2": (61440, 65536), "float8e4m3fn": (480, 496)}


class Conversion(NamedTuple):
    """A Cast's two types and its attributes."""

    source: DataType
    target: DataType
    saturate: bool
    round_mode: str
    opset: int | None
    portable: bool
    is_cast_like: bool


class Hazard(NamedTuple):
    """The elements for which a cast has no result to rely on, and why."""

    mask: Array
    reason: str


def storage_dtype(data_type: DataType) -> np.dtype[Any]:
    """The dtype that casts work in: the type itself, or unsigned codes for a narrow one."""
    if data_type.in_numpy and data_type.name != "float16":
        return np.dtype(data_type.numpy_name)
    return np.dtype(np.uint16 if data_type.bits == 16 else np.uint8)


def integer_range(data_type: DataType) -> tuple[int, int]:
    if data_type.kind == "uint":
        return 0, (1 << data_type.bits) - 1
    return -(1 << (data_type.bits - 1)), (1 << (data_type.bits - 1)) - 1


def stored_values(stored: Array, data_type: DataType) -> Array:
    """The numbers that an array in `storage_dtype` stands for, in one of NumPy's own types."""
    if data_type.kind == "float" and data_type.bits < 32:
        return _floats.decode(stored, data_type.name)
    if data_type.bits < 8:
        values: Array = stored & np.uint8((1 << data_type.bits) - 1)
        if data_type.kind == "uint":
            return values
        # Flipping the sign bit and then subtracting it extends the sign.
        sign_bit = np.uint8(1 << (data_type.bits - 1))
        values ^= sign_bit
        values -= sign_bit
        return values.view(np.int8)
    return stored


def convert(stored: Array, conversion: Conversion) -> Array:
    """Cast a 1-D array, from and to `storage_dtype`, or raise if any element meets a hazard."""
    result, hazards = convert_with_hazards(stored, conversion)
    if hazards:
        raise UndefinedResultError(hazards[0].reason)
    return result


def convert_with_hazards(stored: Array, conversion: Conversion) -> tuple[Array, list[Hazard]]:
    """The result, which means nothing where a hazard's mask is set, and the hazards met."""
    source, target = conversion.source, conversion.target
    values = stored_values(stored, source)
    hazards: list[Hazard] = []
    if target.kind == "bool":
        result = values != 0
        hazards += _bool_hazards(stored, values, conversion)
    elif target.kind != "float":
        if source.kind == "float":
            values, hazards = _whole_numbers(values.astype(np.float64), conversion)
        result = values.astype(storage_dtype(target))
        if target.bits < 8:
            result &= (1 << target.bits) - 1
    elif target.bits >= 32:
        result = values.astype(storage_dtype(target))  # IEEE 754 conversion: rounds once
    else:
        doubles = _floats.as_doubles(values)
        result = _encode(doubles, conversion)
        hazards += _undefined_floats(doubles, conversion)
        if conversion.portable:
            singles = values.astype(np.float32).astype(np.float64)
            hazards += _disputed_floats(doubles, singles, result, conversion)
    return result, [hazard for hazard in hazards if hazard.mask.any()]


def _bool_hazards(stored: Array, values: Array, conversion: Conversion) -> Iterator[Hazard]:
    name = conversion.source.name
    if not conversion.portable:
        return
    if name == "float8e8m0":
        yield Hazard(stored == 0, "runtimes disagree on the smallest float8e8m0 as a bool")
    elif name.startswith("float8"):
        negative_zero = (values == 0) & np.signbit(values)
        yield Hazard(negative_zero, "runtimes disagree on a float8 -0 as a bool")


def _whole_numbers(values: Array, conversion: Conversion) -> tuple[Array, list[Hazard]]:
    target = conversion.target
    whole = np.rint(values) if target.bits < 8 else np.trunc(values)
    lowest, highest = integer_range(target)
    fits = (whole >= float(lowest)) & (whole < float(highest + 1))  # both bounds are exact
    hazards = [Hazard(~fits, NO_INTEGER)]
    if target.bits < 8 and conversion.portable:
        reason = "runtimes round a fraction to a 4- or 2-bit integer in different ways"
        hazards.append(Hazard(whole != values, reason))
    return np.where(fits, whole, 0).astype(np.int64 if lowest else np.uint64), hazards


def _encode(doubles: Array, conversion: Conversion) -> Array:
    target = conversion.target
    if target.name == "float8e8m0":
        return _floats.encode_e8m0(doubles, conversion.round_mode, conversion.saturate)
    if _infinity_becomes_nan(conversion) and not conversion.portable:
        doubles = np.where(np.isinf(doubles), np.nan, doubles)
    return _floats.encode(doubles, FORMATS[target.name], conversion.saturate and target.bits == 8)


def _infinity_becomes_nan(conversion: Conversion) -> bool:
    """Whether the specification exempts Inf from saturation, as it did for a few versions."""
    is_early = conversion.opset is not None and conversion.opset < 24
    return is_early and conversion.saturate and conversion.target.name.endswith("fnuz")


def _undefined_floats(doubles: Array, conversion: Conversion) -> Iterator[Hazard]:
    """Values to which the specification gives no result."""
    target = conversion.target
    if target.bits == 6:
        form = FORMATS[target.name]
        beyond = _floats.round_magnitudes(doubles, form) > form.largest
        yield Hazard(beyond, "NaN, Inf or overflow has no defined float6 value")
    elif target.name == "float8e8m0":
        negative = np.signbit(doubles) & ~np.isnan(doubles)
        yield Hazard(negative, "-0 or a negative number has no defined float8e8m0 value")
        if (conversion.saturate, conversion.round_mode) not in ((True, "up"), (False, "nearest")):
            yield Hazard(
                (doubles < _floats.E8M0_SMALLEST) | (doubles > _floats.E8M0_LARGEST),
                "a value outside float8e8m0's range is not specified "
                "for this pair of saturate and round_mode",
            )


def _disputed_floats(
    doubles: Array, singles: Array, result: Array, conversion: Conversion
) -> Iterator[Hazard]:
    """Values with a specified result that some runtime does not give.

    `singles` are the values after rounding to float32, which is all that ONNX Runtime sees.
    """
    name = conversion.target.name
    if _infinity_becomes_nan(conversion):
        reason = "Inf to an fnuz type is NaN before opset 24, but runtimes saturate it"
        yield Hazard(np.isinf(doubles), reason)
    if name in _MISSED_OVERFLOW and not conversion.saturate:
        start, stop = _MISSED_OVERFLOW[name]
        missed = (np.abs(singles) >= start) & (np.abs(doubles) < stop)
        yield Hazard(missed, f"runtimes disagree on values that just overflow {name}")
    if name == conversion.source.name == "float8e5m2" and conversion.saturate:
        reason = "runtimes disagree on whether float8e5m2 to itself saturates Inf"
        yield Hazard(np.isinf(doubles), reason)
    if name == "float4e2m1":
        yield Hazard(np.isnan(doubles), "runtimes disagree on NaN as float4e2m1")
    if name == "float8e8m0" and conversion.is_cast_like:
        rounded_up = _encode(doubles, conversion._replace(round_mode="up"))
        yield Hazard(rounded_up != result, "onnxruntime ignores round_mode on CastLike")
    if conversion.source.bits >= 32 and conversion.source.name != "float":
        reason = "onnxruntime rounds twice, by way of float32, and gets another value"
        yield Hazard(_encode(singles, conversion) != result, reason)
