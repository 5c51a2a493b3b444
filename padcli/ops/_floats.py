"""The float formats narrower than float32: what each code means, and rounding to them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from padcli._spec.dtypes import Array


class FloatFormat(NamedTuple):
    """The bit layout and the special values of a narrow floating type."""

    bits: int
    mantissa_bits: int
    bias: int
    largest: int  # the code of the largest finite value
    infinity: int | None = None
    nan: int | None = None

    @property
    def sign_bit(self) -> int:
        return 1 << (self.bits - 1)

    @property
    def unsigned_zero(self) -> bool:
        """Whether the code that would be -0 is the format's only NaN."""
        return self.nan == self.sign_bit


FORMATS = {
    "float16": FloatFormat(16, 10, 15, 0x7BFF, infinity=0x7C00, nan=0x7E00),
    "bfloat16": FloatFormat(16, 7, 127, 0x7F7F, infinity=0x7F80, nan=0x7FC0),
    "float8e4m3fn": FloatFormat(8, 3, 7, 0x7E, nan=0x7F),
    "float8e4m3fnuz": FloatFormat(8, 3, 8, 0x7F, nan=0x80),
    "float8e5m2": FloatFormat(8, 2, 15, 0x7B, infinity=0x7C, nan=0x7F),
    "float8e5m2fnuz": FloatFormat(8, 2, 16, 0x7F, nan=0x80),
    "float6e2m3": FloatFormat(6, 3, 1, 0x1F),
    "float6e3m2": FloatFormat(6, 2, 3, 0x1F),
    "float4e2m1": FloatFormat(4, 1, 1, 0x7),
}

# float8e8m0 fits no row above: it has no sign, no mantissa and no zero.
E8M0_SMALLEST, E8M0_LARGEST = 2.0**-127, 2.0**127
_E8M0_BIAS, _E8M0_NAN = 127, 255
_BEYOND_EVERY_FORMAT = 2.0**200


def decode(codes: Array, name: str) -> Array:
    """The value of each code, as a double. Bits above the format's width are ignored."""
    codes = codes.astype(np.int32)
    if name == "float8e8m0":
        return np.where(codes == _E8M0_NAN, np.nan, np.ldexp(1.0, codes - _E8M0_BIAS))
    form = FORMATS[name]
    unsigned = codes & (form.sign_bit - 1)
    exponent = np.maximum(unsigned >> form.mantissa_bits, 1)
    steps = unsigned - ((exponent - 1) << form.mantissa_bits)
    values: Array = np.ldexp(steps.astype(np.float64), exponent - form.bias - form.mantissa_bits)
    values[unsigned > form.largest] = np.nan
    if form.infinity is not None:
        values[unsigned == form.infinity] = np.inf
    values = np.where(codes & form.sign_bit, -values, values)
    if form.unsigned_zero:
        values[codes == form.nan] = np.nan
    return values


def round_magnitudes(values: Array, form: FloatFormat) -> Array:
    """Round doubles to nearest, ties to even, as if the format's exponent had no upper limit.

    The codes have no sign. Overflow, Inf and NaN all give codes above `form.largest`.
    """
    magnitudes = np.fmin(np.abs(values), _BEYOND_EVERY_FORMAT)
    lowest_exponent = 1 - form.bias
    exponents = np.frexp(np.maximum(magnitudes, 2.0**lowest_exponent))[1] - 1
    # Scaling by a power of two is exact, so rint is the only rounding. If it reaches the next
    # power of two, the sum below carries into the exponent.
    steps = np.rint(np.ldexp(magnitudes, form.mantissa_bits - exponents)).astype(np.int32)
    codes: Array = ((exponents - lowest_exponent) << form.mantissa_bits) + steps
    return codes


def encode(values: Array, form: FloatFormat, saturate: bool) -> Array:
    """The codes of doubles. A format with neither Inf nor NaN always saturates."""
    codes = round_magnitudes(values, form)
    overflow = form.largest if saturate else form.infinity or form.nan or form.largest
    codes[codes > form.largest] = overflow
    negative = np.signbit(values)
    if form.unsigned_zero:
        negative &= codes != 0
    is_nan = np.isnan(values)
    if form.nan is None:
        negative &= ~is_nan
    else:
        codes[is_nan] = form.nan
    codes[negative] |= form.sign_bit
    return codes.astype(np.uint16 if form.bits == 16 else np.uint8)


def encode_e8m0(values: Array, round_mode: str, saturate: bool) -> Array:
    """The float8e8m0 codes of doubles that are not negative."""
    clamped = np.clip(values, E8M0_SMALLEST, E8M0_LARGEST)
    fractions, exponents = np.frexp(clamped)  # fractions lie in [0.5, 1)
    codes: Array = exponents + (_E8M0_BIAS - 1)
    if round_mode == "up":
        codes += fractions > 0.5
    elif round_mode == "nearest":
        codes += fractions >= 0.75
    codes[np.isnan(values) if saturate else clamped != values] = _E8M0_NAN
    return codes.astype(np.uint8)


def as_doubles(values: Array) -> Array:
    """Doubles that round to any narrow format just as the exact values would.

    An integer of more than 53 bits keeps, in place of its low bits, one bit that says whether any
    of them was set. Rounding it to nearest here instead could land on a tie.
    """
    if values.dtype.kind == "f" or values.itemsize < 8:
        return values.astype(np.float64)
    low_bits = values.dtype.type(0xFFF)
    sticky = ((values & low_bits) != 0).astype(values.dtype) << values.dtype.type(11)
    doubles = values.astype(np.float64)
    return np.where(np.abs(doubles) < 2.0**53, doubles, (values & ~low_bits) | sticky)
