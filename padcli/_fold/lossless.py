"""Which element types hold every value of which others."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from padcli._elements import ELEMENT_TYPES, ElementType


class _Floats(NamedTuple):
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
    wide, narrow = ELEMENT_TYPES.get(wide_code), ELEMENT_TYPES.get(narrow_code)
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


def _range(element: ElementType) -> tuple[int, int] | None:
    if element.kind == "int":
        return -(2 ** (element.bits - 1)), 2 ** (element.bits - 1) - 1
    if element.kind == "uint":
        return 0, 2**element.bits - 1
    return (0, 1) if element.kind == "bool" else None
