"""Values that ordinary data seldom holds, for a region's inputs or a whole model's."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from padcli._spec.dtypes import Array, DataType
from padcli._verify.diff.value_ranges import Range

Kind = Literal["finite", "large-integer", "size", "nan", "infinity", "empty"]
Random = np.random.Generator
_Pattern = Callable[[Random, int], Array]
_PERIOD = 16_381  # a larger tensor repeats; a prime, so that its rows still differ
LARGEST_CONSTANT = 1e12  # beyond this, exporters mean infinity


def _magnitudes(random: Random, count: int, least: float, most: float) -> Array:
    return np.asarray(random.choice([-1.0, 1.0], count) * 10 ** random.uniform(least, most, count))


def _sprinkled(random: Random, count: int, special: list[float]) -> Array:
    values = random.standard_normal(count)
    places = random.permutation(count)[: max(count // 8, len(special))]
    values[places] = np.resize(random.permutation(special), len(places))
    return values


ORDINARY, ZEROS, CONSTANTS = "ordinary values", "zeros", "the graph's own constants"
FLOATS: dict[str, _Pattern] = {
    ORDINARY: lambda r, n: r.standard_normal(n),
    "values of all magnitudes": lambda r, n: _magnitudes(r, n, -3, 5.5),
    "ties": lambda r, n: r.integers(-5, 6, n) / 2 * (r.random(n) < 0.8),
    "NaN": lambda r, n: _sprinkled(r, n, [math.nan]),
    "infinite values": lambda r, n: _sprinkled(r, n, [math.inf, -math.inf]),
    "values between 0 and 1": lambda r, n: r.uniform(0.02, 0.98, n),
    "values near 1": lambda r, n: r.normal(1, 0.15, n),
    "values of 10": lambda r, n: r.standard_normal(n) * 10,
    "values of 100": lambda r, n: r.standard_normal(n) * 100,
    "values under -100": lambda r, n: r.uniform(-200, -100, n),
    "large positive values": lambda r, n: 10 ** r.uniform(0, 4, n),
    "values of 1e-3": lambda r, n: r.standard_normal(n) * 1e-3,
    "values of 1e-6": lambda r, n: r.standard_normal(n) * 1e-6,
    "tiny positive values": lambda r, n: 10 ** r.uniform(-10, -6, n),
    ZEROS: lambda r, n: np.zeros(n),
    CONSTANTS: lambda r, n: r.standard_normal(n),
    "minus infinity": lambda r, n: np.full(n, -math.inf),
}
INTEGERS: dict[str, _Pattern] = {
    ORDINARY: lambda r, n: r.integers(0, 4, n),
    "integers of all magnitudes": lambda r, n: _magnitudes(r, n, 0, 4.6),
    "huge integers": lambda r, n: _magnitudes(r, n, 5, 18.6),
    ZEROS: lambda r, n: np.zeros(n),
    "ones": lambda r, n: np.ones(n),
    "negative integers": lambda r, n: r.integers(-3, 0, n),
    "small integers": lambda r, n: r.integers(-9, 10, n),
    "integers up to 100": lambda r, n: r.integers(0, 101, n),
    "large positive integers": lambda r, n: 10 ** r.uniform(2, 4.6, n),
    CONSTANTS: lambda r, n: r.integers(0, 4, n),
}
_FEW_FLOATS, _FEW_INTEGERS = 5, 3  # the first so many patterns make the short list
_KINDS: dict[str, Kind] = {
    "NaN": "nan",
    "infinite values": "infinity",
    "minus infinity": "infinity",
    "huge integers": "large-integer",
}
_ONE_AT_A_TIME = (ZEROS, "values of 1e-6", "values of 100")
_MAX_SINGLED_OUT = 4


@dataclass(frozen=True)
class Edge:
    """A pattern for the float inputs, or for all the others. The rest get ordinary values."""

    name: str = ORDINARY
    of_floats: bool = True
    only: int | None = None  # the position of the one input that gets it
    draw: int = 0

    @property
    def kind(self) -> Kind:
        return _KINDS.get(self.name, "finite")

    @property
    def is_exact(self) -> bool:
        """Its values are meant to meet a threshold, so one step from them is another case."""
        return self.name in ("ties", ZEROS, CONSTANTS)


def edges_for(rows: Sequence[DataType], few: bool = False, draw: int = 0) -> Iterator[Edge]:
    """The patterns for inputs of these types, ordinary values first."""
    yield Edge(draw=draw)
    floats = [index for index, row in enumerate(rows) if row.kind == "float"]
    others = [index for index, row in enumerate(rows) if row.kind != "float"]
    for name in list(FLOATS)[1 : _FEW_FLOATS if few else None] if floats else ():
        yield Edge(name, True, draw=draw)
    names = list(INTEGERS)[1 : _FEW_INTEGERS if few else None] if others else []
    if all(rows[index].kind == "bool" for index in others):
        names = [name for name in names if name in (ZEROS, "ones")]
    yield from (Edge(name, False, draw=draw) for name in names)
    for index in floats[:_MAX_SINGLED_OUT] if len(floats) > 1 and not few else ():
        yield from (Edge(name, True, index, draw) for name in _ONE_AT_A_TIME)
    for index in others[:_MAX_SINGLED_OUT] if len(others) > 1 and not few else ():
        yield from (Edge(name, False, index, draw) for name in (ZEROS, "ones"))


@dataclass(frozen=True)
class EdgeInput:
    """Makes the values of one input."""

    position: int
    row: DataType
    constants: Sequence[float]  # that the graph may compare it with
    limits: Range
    is_divisor: bool = False

    def pattern(self, edge: Edge) -> str:
        is_meant = edge.of_floats == (self.row.kind == "float")
        return edge.name if is_meant and edge.only in (None, self.position) else ORDINARY

    def make(self, edge: Edge, shape: Sequence[int], seed: int) -> Array:
        """Types that NumPy lacks come as float32."""
        name, count = self.pattern(edge), math.prod(shape)
        patterns = FLOATS if self.row.kind == "float" else INTEGERS
        random = np.random.default_rng([seed, edge.draw, self.position, [*patterns].index(name)])
        drawn = min(count, _PERIOD)
        values: Array = patterns[name](random, drawn).astype(np.float64)
        if name == CONSTANTS and (near := self._near_constants()):
            values = np.where(random.random(drawn) < 0.75, random.choice(near, drawn), values)
        limits = self.limits
        if self.row.kind != "float":
            limits = self._integer_limits()
            is_narrow = limits.high - limits.low < _PERIOD * 64
            if name == ORDINARY and is_narrow:  # a byte, or an index: all of them are ordinary
                low = limits.low if self.row.bits <= 8 else max(limits.low, min(limits.high, 0))
                values = random.integers(int(low), int(limits.high), drawn, endpoint=True) * 1.0
        elif self.row.bits <= 16 and edge.kind == "finite":
            values = np.clip(values, -6e4, 6e4)
        values = _fitted(values, limits, random)
        if self.is_divisor and self.row.kind != "float":  # the runtime dies of these
            values[(values == 0) | (values == -1)] = 1
        dtype = self.row.numpy_name if self.row.in_numpy else "float32"
        with np.errstate(all="ignore"):
            array = values.astype(dtype)
        if name == "huge integers" and self.row.bits == 64:  # a double has lost the low bits
            array |= np.abs(values) > 2**53
        return (array if drawn == count else np.resize(array, count)).reshape(shape)

    def _near_constants(self) -> list[float]:
        usable = [c for c in self.constants if abs(c) <= LARGEST_CONSTANT]
        if self.row.kind == "float":
            return [c * factor for c in usable for factor in (1, 1, -1, 0.999, 1.001, 1.5)]
        return [c + step for c in usable for step in (0, 0, -1, 1)]

    def _integer_limits(self) -> Range:
        bits = min(self.row.bits - (self.row.kind == "int"), 62)
        high = 1 if self.row.kind == "bool" else 2**bits - 1
        low = max(self.limits.low, -high - 1 if self.row.kind == "int" else 0)
        high = max(min(self.limits.high, high), low)
        return Range(math.ceil(low), math.floor(high), is_whole=True, is_finite=True)


def _fitted(values: Array, limits: Range, random: Random) -> Array:
    """A value outside the range moves to its nearer end, or is reflected into it."""
    if limits.is_finite:
        values = np.nan_to_num(values, nan=0.0, posinf=1.0, neginf=-1.0)
    nearest = np.clip(values, limits.low, limits.high)
    is_outside = (values < limits.low) | (values > limits.high)
    if is_outside.any():
        with np.errstate(all="ignore"):
            inward = np.fmod(nearest - values, limits.high - limits.low)
        is_reflected = is_outside & np.isfinite(inward) & (random.random(values.size) < 0.7)
        nearest = np.where(is_reflected, nearest + inward, nearest)
    fitted: Array = np.round(nearest) if limits.is_whole else nearest
    return fitted
