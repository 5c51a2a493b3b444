"""Fast ways to cast one block. Each gives exactly what `_cast_rules.convert` gives.

A kernel reads a contiguous 1-D array and writes another of the same length, both in their
`storage_dtype`. It is never handed an empty block.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from padcli._spec.dtypes import Array, DataType, data_type_named
from padcli.errors import UndefinedResultError
from padcli.ops._blocks import scratch
from padcli.ops._cast_rules import (
    NO_INTEGER,
    Conversion,
    convert,
    convert_with_hazards,
    integer_range,
    storage_dtype,
    stored_values,
)

Kernel = Callable[[Array, Array], None]

_FLOAT, _BFLOAT16 = data_type_named("float"), data_type_named("bfloat16")
_PAIRS_FROM = 1 << 14  # below this many elements, a table of pairs is not worth building


def choose_kernel(conversion: Conversion) -> Kernel:
    source, target = conversion.source, conversion.target
    from_narrow_float = source.kind == "float" and source.bits < 32
    to_narrow_float = target.kind == "float" and target.bits < 32
    if source == target and source.bits >= 16:
        return _native
    if (source, target) == (_BFLOAT16, _FLOAT):
        return _bfloat16_to_float
    if source.bits < 8 and not from_narrow_float and target.bits >= 8 and not to_narrow_float:
        return functools.partial(_from_sub_byte, source)
    if from_narrow_float or source.bits < 8 or (source.bits <= 16 and to_narrow_float):
        return _table_kernel(conversion)
    if to_narrow_float:
        return _rounding_kernel(conversion)
    if source.kind == "float" and target.kind in ("int", "uint"):
        kernel = _float_to_sub_byte if target.bits < 8 else _float_to_integer
        return functools.partial(kernel, conversion)
    if target.bits < 8:
        return functools.partial(_low_bits, np.uint8((1 << target.bits) - 1))
    return _native


def _rounding_kernel(conversion: Conversion) -> Kernel:
    """From a type of 32 or 64 bits to a narrow float."""
    if conversion.source != _FLOAT:
        from_float = _rounding_kernel(conversion._replace(source=_FLOAT))
        return functools.partial(_by_way_of_float, conversion, from_float)
    if conversion.target == _BFLOAT16:
        return functools.partial(_float_to_bfloat16, conversion)
    if conversion.target.name == "float16":
        return functools.partial(_float_to_float16, conversion)
    return functools.partial(_by_high_half, _table_kernel(conversion._replace(source=_BFLOAT16)))


def _native(values: Array, out: Array) -> None:
    out[...] = values


def _from_sub_byte(source: DataType, codes: Array, out: Array) -> None:
    out[...] = stored_values(codes, source)


def _low_bits(mask: np.uint8, values: Array, out: Array) -> None:
    out[...] = values
    out &= mask


def _table_kernel(conversion: Conversion) -> Kernel:
    """For a source of 16 bits or fewer: convert every code once, then only look codes up."""
    stored = storage_dtype(conversion.source)
    index_type = np.dtype(f"u{stored.itemsize}")
    every_code = np.arange(1 << (8 * stored.itemsize), dtype=index_type)
    every_value = every_code != 0 if stored.kind == "b" else every_code.view(stored)
    table, hazards = convert_with_hazards(every_value, conversion)
    has_hazard = np.any([hazard.mask for hazard in hazards], axis=0)
    can_pair = stored.itemsize == 1 and table.itemsize <= 4

    @functools.cache
    def pair_table() -> Array:
        pairs = np.arange(1 << 16, dtype=np.uint16).view(np.uint8)
        return table[pairs].view(f"u{2 * table.itemsize}")

    def look_up(values: Array, out: Array) -> None:
        codes = values.view(index_type)
        if hazards and _take(has_hazard, codes, scratch("hazards", np.bool_, codes.size)).any():
            raise UndefinedResultError(next(why for mask, why in hazards if mask[codes].any()))
        if can_pair and codes.size >= _PAIRS_FROM and codes.size % 2 == 0:
            pairs = pair_table()
            _take(pairs, codes.view(np.uint16), out.view(pairs.dtype))
        else:
            _take(table, codes, out)

    return look_up


def _take(table: Array, codes: Array, out: Array) -> Array:
    indices = scratch("indices", np.intp, codes.size)
    indices[...] = codes
    # No index is out of range; mode="wrap" only spares NumPy a buffered copy of the output.
    table.take(indices, out=out, mode="wrap")
    return out


def _by_high_half(from_bfloat16: Kernel, values: Array, out: Array) -> None:
    """Cut a float32 to its high half, with the last bit set if any bit was lost.

    For a target of 8 bits or fewer, every tie and limit has zeros in that bit and below, so the
    cut value lies on the same side of each.
    """
    bits = values.view(np.uint32)
    sticky = np.bitwise_and(bits, np.uint32(0xFFFF), out=scratch("bits", np.uint32, bits.size))
    sticky += np.uint32(0xFFFF)  # carries into bit 16 unless the low half is zero
    sticky |= bits
    sticky >>= np.uint32(16)
    codes = scratch("high halves", np.uint16, bits.size)
    codes[...] = sticky
    from_bfloat16(codes, out)


def _by_way_of_float(conversion: Conversion, from_float: Kernel, values: Array, out: Array) -> None:
    """Round twice wherever that cannot matter.

    It can matter only when the first rounding lands on a tie or a limit of the target, and as
    float32 all of those end in twelve zero bits.
    """
    singles = scratch("singles", np.float32, values.size)
    singles[...] = values
    may_be_inexact = singles != values if values.dtype.kind == "f" else np.abs(singles) >= 2**24
    ends = scratch("bits", np.uint32, values.size)
    on_a_limit = np.bitwise_and(singles.view(np.uint32), np.uint32(0xFFF), out=ends) == 0
    suspects = (may_be_inexact & on_a_limit).nonzero()[0]
    if not suspects.size:
        from_float(singles, out)
        return
    singles[suspects] = 1  # a value that every target holds
    from_float(singles, out)
    out[suspects] = convert(values[suspects], conversion)


def _bfloat16_to_float(codes: Array, out: Array) -> None:
    bits = out.view(np.uint32)
    bits[...] = codes
    bits <<= np.uint32(16)


def _float_to_bfloat16(conversion: Conversion, values: Array, out: Array) -> None:
    bits = values.view(np.uint32)
    # Add just under half a step, and one more if the kept part is odd: ties go to even.
    rounded = np.right_shift(bits, np.uint32(16), out=scratch("bits", np.uint32, bits.size))
    rounded &= np.uint32(1)
    rounded += bits
    rounded += np.uint32(0x7FFF)
    rounded >>= np.uint32(16)
    out[...] = rounded
    _redo_where_nan(values, values, out, conversion)


@functools.cache
def _float16_addends() -> Array:
    """For each sign and exponent of a float32, the number to add that yields its float16 code.

    The addend's last place is worth one step of float16, so the addition rounds to nearest even
    and leaves the count of steps in the low bits. Those bits start out holding the sign and
    exponent of the code. Exponents past float16's range get NaN.
    """
    sign, exponent = np.divmod(np.arange(512), 256)
    exponent = np.maximum(exponent, 113)  # subnormals have the step of the lowest normals
    bits = sign << 31 | (exponent + 13) << 23 | sign << 15 | (exponent - 113) << 10
    return np.where(exponent > 142, 0x7FC00000, bits).astype(np.uint32).view(np.float32)


def _float_to_float16(conversion: Conversion, values: Array, out: Array) -> None:
    bits = scratch("bits", np.uint32, values.size)
    np.right_shift(values.view(np.uint32), np.uint32(23), out=bits)
    sums = _take(_float16_addends(), bits, bits.view(np.float32))
    sums += values
    out[...] = bits
    _redo_where_nan(sums, values, out, conversion)


def _redo_where_nan(probe: Array, values: Array, out: Array, conversion: Conversion) -> None:
    largest = np.maximum.reduce(probe)  # NaN if any is, and cheaper than a mask
    if largest != largest:
        places = np.isnan(probe).nonzero()[0]
        out[places] = convert(values[places], conversion._replace(portable=False))


def _float_to_integer(conversion: Conversion, values: Array, out: Array) -> None:
    lowest, highest = integer_range(conversion.target)
    # Python compares a float with an integer exactly, and NaN fails both tests.
    least, most = float(np.minimum.reduce(values)), float(np.maximum.reduce(values))
    if not (lowest - 1 < least and most < highest + 1):
        raise UndefinedResultError(NO_INTEGER)
    out[...] = values


def _float_to_sub_byte(conversion: Conversion, values: Array, out: Array) -> None:
    lowest, highest = integer_range(conversion.target)
    whole = values if conversion.portable else np.rint(values)
    integers = out.view(np.int8)
    integers[...] = whole
    if (integers == whole).all() and lowest <= integers.min() and integers.max() <= highest:
        out &= np.uint8(highest - lowest)
    else:
        out[...] = convert(values, conversion)
