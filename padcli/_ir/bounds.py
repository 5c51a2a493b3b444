"""The least and greatest number that a value can hold, from the nodes that compute it."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from padcli._ir.constants import is_constant, read_constant
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import DATA_TYPES, numpy_dtype
from padcli._spec.traits import MOVES_ELEMENTS

_MAX_ELEMENTS = 1 << 20
_MAX_DEPTH = 48
_SELECTS_FROM_FIRST = MOVES_ELEMENTS | {
    *("Compress", "DepthToSpace", "Expand", "GatherElements", "GatherND", "SpaceToDepth"),
    *("Split", "Tile"),
}


class Bounds(NamedTuple):
    """Both ends are included. A value with an infinite end may also hold NaN."""

    low: float = -math.inf
    high: float = math.inf
    is_whole: bool = False  # no element has a fraction

    def is_within(self, low: float, high: float) -> bool:
        return low <= self.low and self.high <= high


Lookup = Callable[[Value], Bounds]


def bounds_of(value: Value) -> Bounds:
    known: dict[Value, Bounds] = {}

    def lookup(each: Value, depth: int) -> Bounds:
        if each not in known:
            found = Bounds()
            if is_constant(each):
                found = _of_constant(each)
            elif each.producer and each.producer.standard_op and depth < _MAX_DEPTH:
                found = _of_result(each, each.producer, lambda v: lookup(v, depth + 1))
            known[each] = _in_dtype(found, each.dtype)
        return known[each]

    return lookup(value, 0)


def _in_dtype(found: Bounds, dtype: int) -> Bounds:
    """Past its limits an integer wraps round, and a float overflows."""
    row = DATA_TYPES.get(dtype)
    if row is None or not row.in_numpy or row.kind in ("string", "complex"):
        return Bounds()
    if row.kind == "float":
        exact = 2 ** (np.finfo(numpy_dtype(dtype)).nmant + 1)
        is_exact = found.is_whole and found.is_within(-exact, exact)
        return found if is_exact else Bounds(is_whole=found.is_whole)
    limits = None if row.kind == "bool" else np.iinfo(numpy_dtype(dtype))
    low, high = (int(limits.min), int(limits.max)) if limits else (0, 1)
    if found.is_whole and found.is_within(low, high):
        return found
    return Bounds(low, high, True)


def _of_constant(value: Value) -> Bounds:
    array = read_constant(value, _MAX_ELEMENTS)
    if array is None or array.dtype.kind not in "biuf" or not np.isfinite(array).all():
        return Bounds()
    if not array.size:
        return Bounds(0, 0, True)
    is_whole = array.dtype.kind != "f" or bool((array == np.floor(array)).all())
    return Bounds(array.min().item() + 0, array.max().item() + 0, is_whole)


def _union(parts: Iterable[Bounds]) -> Bounds:
    lows, highs, wholes = zip(*parts, strict=True)
    return Bounds(min(lows), max(highs), all(wholes))


def _product(a: Bounds, b: Bounds) -> Bounds:
    is_whole = a.is_whole and b.is_whole
    if not all(map(math.isfinite, (*a[:2], *b[:2]))):
        return Bounds(is_whole=is_whole)
    corners = [x * y for x, y in itertools.product(a[:2], b[:2])]
    return Bounds(min(corners), max(corners), is_whole)


def _of_result(value: Value, node: Node, lookup: Lookup) -> Bounds:
    op, inputs = node.op, [each for each in node.inputs if each]
    if not inputs or node.has_reference:
        return Bounds()
    if op in ("ArgMax", "ArgMin", "NonZero", "Shape") or (
        op == "TopK" and value is not node.output
    ):
        return _sizes_up_to(inputs[0])
    if op == "Where":
        return _union(map(lookup, inputs[1:]))
    if op in ("Concat", "Max", "Min"):
        return _extreme(op, [lookup(each) for each in inputs])
    x = lookup(inputs[0])
    if op in _SELECTS_FROM_FIRST or op in ("Cast", "TopK"):
        return x
    if op in ("Floor", "Ceil", "Round"):
        return x if x.is_whole else Bounds(is_whole=True)
    if op == "Neg":
        return Bounds(-x.high, -x.low, x.is_whole)
    if op == "Abs":
        return Bounds(0, max(-x.low, x.high), x.is_whole)
    if op in ("CumSum", "ReduceSum"):
        return _product(x, _elements_up_to(inputs[0]))
    if op == "Clip" and node.opset >= 11:
        for name, limit in zip(("Max", "Min"), node.inputs[1:], strict=False):
            x = _extreme(name, [x, lookup(limit)]) if limit else x
        return x
    if op == "Range":
        return _union(map(lookup, inputs[:2])) if lookup(inputs[2]).is_whole else Bounds()
    if len(inputs) == 2 and op in ("Add", "Sub", "Mul", "Div", "Mod"):
        return _arithmetic(op, x, lookup(inputs[1]), value)
    return Bounds()


def _extreme(op: str, parts: list[Bounds]) -> Bounds:
    union = _union(parts)
    if op == "Max":
        return union._replace(low=max(part.low for part in parts))
    return union._replace(high=min(part.high for part in parts)) if op == "Min" else union


def _arithmetic(op: str, a: Bounds, b: Bounds, result: Value) -> Bounds:
    is_whole = a.is_whole and b.is_whole
    if op == "Add":
        return Bounds(a.low + b.low, a.high + b.high, is_whole)
    if op == "Sub":
        return Bounds(a.low - b.high, a.high - b.low, is_whole)
    if op == "Mul":
        return _product(a, b)
    if result.dtype not in DATA_TYPES or DATA_TYPES[result.dtype].kind == "float" or b.low < 1:
        return Bounds()
    if op == "Div":
        return Bounds(min(a.low, 0), max(a.high, 0), True)
    return Bounds(0 if a.low >= 0 else -b.high, b.high, True)


def _sizes_up_to(data: Value) -> Bounds:
    sizes = data.shape
    if sizes is None or None in sizes:
        return Bounds(0, math.inf, True)
    return Bounds(0, max((size or 0 for size in sizes), default=0), True)


def _elements_up_to(data: Value) -> Bounds:
    sizes = data.shape
    if sizes is None or None in sizes:
        return Bounds(0, math.inf, True)
    return Bounds(0, math.prod(size or 0 for size in sizes), True)
