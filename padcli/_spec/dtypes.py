"""ONNX's element types, their NumPy dtypes, and their bytes in a file.

Arrays hold one element per item, sub-byte types included. Strings are `str` in object arrays.
"""

from __future__ import annotations

import functools
import math
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from padcli.errors import UsageError

Array = NDArray[Any]


class DataType(NamedTuple):
    """One of ONNX's element types."""

    code: int  # TensorProto.DataType
    name: str  # as in operator schemas: tensor(NAME)
    kind: Literal["float", "int", "uint", "bool", "string", "complex"]
    bits: int  # in a file; 0 for strings
    numpy_name: str

    @property
    def in_numpy(self) -> bool:
        """Whether NumPy has the type itself, without ml_dtypes."""
        return self.code < 16


DATA_TYPES = {
    row.code: row
    for row in (
        DataType(1, "float", "float", 32, "float32"),
        DataType(2, "uint8", "uint", 8, "uint8"),
        DataType(3, "int8", "int", 8, "int8"),
        DataType(4, "uint16", "uint", 16, "uint16"),
        DataType(5, "int16", "int", 16, "int16"),
        DataType(6, "int32", "int", 32, "int32"),
        DataType(7, "int64", "int", 64, "int64"),
        DataType(8, "string", "string", 0, "object"),
        DataType(9, "bool", "bool", 8, "bool"),
        DataType(10, "float16", "float", 16, "float16"),
        DataType(11, "double", "float", 64, "float64"),
        DataType(12, "uint32", "uint", 32, "uint32"),
        DataType(13, "uint64", "uint", 64, "uint64"),
        DataType(14, "complex64", "complex", 64, "complex64"),
        DataType(15, "complex128", "complex", 128, "complex128"),
        DataType(16, "bfloat16", "float", 16, "bfloat16"),
        DataType(17, "float8e4m3fn", "float", 8, "float8_e4m3fn"),
        DataType(18, "float8e4m3fnuz", "float", 8, "float8_e4m3fnuz"),
        DataType(19, "float8e5m2", "float", 8, "float8_e5m2"),
        DataType(20, "float8e5m2fnuz", "float", 8, "float8_e5m2fnuz"),
        DataType(21, "uint4", "uint", 4, "uint4"),
        DataType(22, "int4", "int", 4, "int4"),
        DataType(23, "float4e2m1", "float", 4, "float4_e2m1fn"),
        DataType(24, "float8e8m0", "float", 8, "float8_e8m0fnu"),
        DataType(25, "uint2", "uint", 2, "uint2"),
        DataType(26, "int2", "int", 2, "int2"),
        DataType(27, "float6e2m3", "float", 6, "float6_e2m3fn"),
        DataType(28, "float6e3m2", "float", 6, "float6_e3m2fn"),
    )
}
_BY_NAME = {name: row for row in DATA_TYPES.values() for name in (row.name, row.numpy_name)}


def data_type_named(name: str) -> DataType:
    """Look a type up by its ONNX or NumPy name, in any letter case."""
    if name.lower() not in _BY_NAME:
        known = ", ".join(row.name for row in DATA_TYPES.values())
        raise UsageError(f"unknown element type {name}; choose one of {known}")
    return _BY_NAME[name.lower()]


def dtype_name(code: int) -> str:
    return DATA_TYPES[code].name if code in DATA_TYPES else f"type {code}"


@functools.cache
def numpy_dtype(code: int) -> np.dtype[Any]:
    row = DATA_TYPES[code]
    if row.in_numpy:
        return np.dtype(row.numpy_name)
    import ml_dtypes  # takes most of a second, so only models with narrow types pay for it

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, row.numpy_name))
    return dtype


@functools.cache
def data_type_of(dtype: np.dtype[Any]) -> DataType:
    if dtype.kind in "OUST":
        return _BY_NAME["string"]
    if dtype.name not in _BY_NAME:
        raise UsageError(f"ONNX has no element type for {dtype}")
    return _BY_NAME[dtype.name]


def stored_size(code: int, count: int) -> int:
    """The bytes that `count` elements take as raw data."""
    return (count * DATA_TYPES[code].bits + 7) // 8


def pack(array: Array) -> memoryview:
    """The array as raw data: little-endian, and sub-byte types from the low bits up."""
    bits = data_type_of(array.dtype).bits
    flat = np.ascontiguousarray(array).reshape(-1)
    if flat.dtype.byteorder == ">":
        flat = flat.astype(flat.dtype.newbyteorder("<"))
    codes = flat.view(np.uint8)
    if bits >= 8:
        return codes.data
    per_group, group_bytes = _group(bits)
    groups = np.zeros((-(-codes.size // per_group), group_bytes), np.uint8)
    for index in range(per_group):
        column = codes[index::per_group] & np.uint8((1 << bits) - 1)
        byte, shift = divmod(index * bits, 8)
        groups[: column.size, byte] |= column << np.uint8(shift)
        if shift + bits > 8:
            groups[: column.size, byte + 1] |= column >> np.uint8(8 - shift)
    return groups.reshape(-1)[: (codes.size * bits + 7) // 8].data


def unpack(raw: bytes | bytearray | memoryview, code: int, shape: tuple[int, ...]) -> Array:
    """The inverse of `pack`. Whole-byte types share memory with `raw`."""
    bits, count = DATA_TYPES[code].bits, math.prod(shape)
    data = np.frombuffer(raw, np.uint8, stored_size(code, count))
    if bits >= 8:
        return data.view(numpy_dtype(code)).reshape(shape)
    per_group, group_bytes = _group(bits)
    groups = np.pad(data, (0, -data.size % group_bytes)).reshape(-1, group_bytes)
    codes = np.empty((len(groups), per_group), np.uint8)
    for index in range(per_group):
        byte, shift = divmod(index * bits, 8)
        column = groups[:, byte] >> np.uint8(shift)
        if shift + bits > 8:
            column |= groups[:, byte + 1] << np.uint8(8 - shift)
        codes[:, index] = column & np.uint8((1 << bits) - 1)
    return codes.reshape(-1)[:count].view(numpy_dtype(code)).reshape(shape)


def _group(bits: int) -> tuple[int, int]:
    """The fewest elements that fill whole bytes, and those bytes."""
    group_bits = math.lcm(bits, 8)
    return group_bits // bits, group_bits // 8


class _Floats(NamedTuple):
    """The values of a floating type."""

    digits: int  # of the significand, with the leading one
    smallest: int  # the exponent of the smallest subnormal
    largest: float
    specials: frozenset[str]


_IEEE = frozenset({"-0", "inf", "nan"})
# float8e8m0 is left out: it has no zero, and runtimes disagree on its ends.
_FLOATS = {
    "double": _Floats(53, -1074, math.ldexp(2 - 2**-52, 1023), _IEEE),
    "float": _Floats(24, -149, math.ldexp(2 - 2**-23, 127), _IEEE),
    "float16": _Floats(11, -24, 65504, _IEEE),
    "bfloat16": _Floats(8, -133, math.ldexp(2 - 2**-7, 127), _IEEE),
    "float8e4m3fn": _Floats(4, -9, 448, frozenset({"-0", "nan"})),
    "float8e4m3fnuz": _Floats(4, -10, 240, frozenset({"nan"})),
    "float8e5m2": _Floats(3, -16, 57344, _IEEE),
    "float8e5m2fnuz": _Floats(3, -17, 57344, frozenset({"nan"})),
    "float6e2m3": _Floats(4, -3, 7.5, frozenset({"-0"})),
    "float6e3m2": _Floats(3, -4, 28, frozenset({"-0"})),
    "float4e2m1": _Floats(2, -1, 6, frozenset({"-0"})),
}


@functools.cache
def holds(wide_code: int, narrow_code: int) -> bool:
    """Whether every value of the second type, -0, Inf and NaN included, is one of the first."""
    wide, narrow = DATA_TYPES.get(wide_code), DATA_TYPES.get(narrow_code)
    if wide is None or narrow is None:
        return False
    outer, inner, whole = _FLOATS.get(wide.name), _FLOATS.get(narrow.name), _range(narrow)
    if outer and inner:
        return (
            outer.digits >= inner.digits
            and outer.smallest <= inner.smallest
            and outer.largest >= inner.largest
            and outer.specials >= inner.specials
        )
    if outer and whole:
        return max(-whole[0], whole[1]) <= min(2**outer.digits, outer.largest)
    room = _range(wide)
    return bool(room and whole and room[0] <= whole[0] and whole[1] <= room[1])


def _range(data_type: DataType) -> tuple[int, int] | None:
    if data_type.kind == "int":
        return -(2 ** (data_type.bits - 1)), 2 ** (data_type.bits - 1) - 1
    if data_type.kind == "uint":
        return 0, 2**data_type.bits - 1
    return (0, 1) if data_type.kind == "bool" else None
