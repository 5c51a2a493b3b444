"""Sizes as expressions: sums of products, with floor division and max as opaque factors.

Every operation returns a normal form, and a plain int if no variable is left. So `==` proves two
sizes equal for all values of the variables. `!=` proves nothing.
"""

from __future__ import annotations

import collections
import functools
import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    from padcli._ir.core import Value

# Shapes as a file declares them and a Fact holds them, without expressions.
NamedDim = int | str | None  # a string is the name of an unknown size, and proves nothing
Dims = tuple[NamedDim, ...]
Shape = tuple[int | None, ...]  # the same without the names

_CACHED = 1 << 12  # every layer of a model repeats the same arithmetic
_MAX_CASE_SPLITS = 5
_MAX_DIVISION_STEPS = 64
_UNBOUNDED = 1 << 200  # a bound beyond this counts as none


@dataclass(frozen=True, slots=True, eq=False)
class Symbol:
    """An element of a small tensor that is known only at run time, and where it comes from."""

    # What it is computed from: the size of a value's axis, or with None the value's contents.
    origins: tuple[tuple[Value, int | None], ...]
    is_size: bool = False  # it is the size that its one origin names, so it is not negative


@dataclass(frozen=True, order=True, slots=True)
class Factor:
    """A variable, `operands[0] // operands[1]`, or `max(operands[0], 0)`."""

    key: tuple[Any, ...]  # its kind first; it identifies and orders factors
    text: str = field(compare=False)
    low: float = field(compare=False)
    high: float = field(compare=False)
    operands: tuple[Dim, ...] = field(compare=False, default=())


Product = tuple[Factor, ...]  # sorted; the empty product is 1
Term = tuple[Product, int]


class Expr:
    """A sum of terms that holds at least one variable. Made by the functions below."""

    __slots__ = ("_hash", "key", "known_low", "largest", "terms", "weight")

    def __init__(self, terms: tuple[Term, ...], known_low: float = -math.inf) -> None:
        self.terms = terms  # highest degree first
        # Follows from where this instance came from: `h - 2` as the size of an axis is not
        # negative. It is no part of the identity.
        self.known_low = known_low
        self.key = tuple((tuple(f.key for f in product), times) for product, times in terms)
        self._hash = hash(self.key)
        factors = [factor for product, _ in terms for factor in product]
        inner = [operand for factor in factors for operand in factor.operands]
        self.weight: int = len(factors) + sum(e.weight for e in inner if isinstance(e, Expr))
        self.largest: int = max(*(abs(times) for _, times in terms), *map(largest, inner), 0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and self._hash == other._hash and self.key == other.key

    def __hash__(self) -> int:
        return self._hash

    def __add__(self, other: Dim) -> Dim:
        if other == 0:
            return self
        result = _sum(self, other)
        if _has_known_low(self, other):
            return at_least(result, lower_bound(self) + lower_bound(other))
        return result

    def __mul__(self, other: Dim) -> Dim:
        if other == 1:
            return self
        result = _product(self, other)
        if _has_known_low(self, other) and min(lower_bound(self), lower_bound(other)) >= 0:
            return at_least(result, lower_bound(self) * lower_bound(other))
        return result

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __repr__(self) -> str:
        parts = []
        for product, times in self.terms:
            names = [factor.text for factor in product]
            parts.append("*".join(names if times == 1 and names else [str(times), *names]))
        return " + ".join(parts).replace("+ -1*", "- ").replace("+ -", "- ")


Dim: TypeAlias = "int | Expr"
_VARIABLE, _QUOTIENT, _MAXIMUM = range(3)
_serials = itertools.count()


def variable(name: str, low: float = 0) -> Expr:
    """A new unknown, equal to no other. The name is only for display."""
    return _alone(Factor((_VARIABLE, next(_serials)), name, low, math.inf))


def _alone(factor: Factor) -> Expr:
    return Expr((((factor,), 1),))


def terms_of(dim: Dim) -> tuple[Term, ...]:
    return dim.terms if isinstance(dim, Expr) else (((), dim),)


def from_terms(terms: Iterable[Term]) -> Dim:
    total: dict[Product, int] = collections.defaultdict(int)
    for product, times in terms:
        total[product] += times
    kept = sorted((term for term in total.items() if term[1]), key=lambda t: (-len(t[0]), t[0]))
    return Expr(tuple(kept)) if kept and kept[0][0] else total[()]


@functools.lru_cache(maxsize=_CACHED)
def _sum(one: Dim, other: Dim) -> Dim:
    return from_terms((*terms_of(one), *terms_of(other)))


@functools.lru_cache(maxsize=_CACHED)
def _product(one: Dim, other: Dim) -> Dim:
    pairs = itertools.product(terms_of(one), terms_of(other))
    return from_terms((tuple(sorted(p + q)), m * n) for (p, m), (q, n) in pairs)


def largest(dim: Dim) -> int:
    """The magnitude of the largest number in it."""
    return dim.largest if isinstance(dim, Expr) else abs(dim)


def _key(dim: Dim) -> tuple[Any, ...]:
    return dim.key if isinstance(dim, Expr) else (((), dim),)


def _has_known_low(*dims: Dim) -> bool:
    return any(isinstance(dim, Expr) and dim.known_low > -math.inf for dim in dims)


def at_least(dim: Dim, low: float) -> Dim:
    """The same, for a place where it is known to be `low` or more."""
    return Expr(dim.terms, low) if isinstance(dim, Expr) and low > lower_bound(dim) else dim


def without_known_low(dim: Dim) -> Dim:
    return Expr(dim.terms) if isinstance(dim, Expr) else dim


def floor_div(dividend: Dim, divisor: Dim) -> Dim:
    """Rounds down, as Python does. The divisor must not be 0."""
    if isinstance(divisor, int) and divisor < 0:
        return floor_div(-dividend, -divisor)
    low = lower_bound(dividend)
    if isinstance(divisor, int):
        result = _floor_div_by_int(without_known_low(dividend), divisor)
        return at_least(result, low // divisor) if low > -math.inf else result
    quotient = exact_div(dividend, divisor)
    if quotient is None:
        quotient = _quotient(without_known_low(dividend), without_known_low(divisor))
    return at_least(quotient, 0) if min(low, lower_bound(divisor)) >= 0 else quotient


@functools.lru_cache(maxsize=_CACHED)
def _floor_div_by_int(dividend: Dim, divisor: int) -> Dim:
    whole = from_terms((product, times // divisor) for product, times in terms_of(dividend))
    rest = dividend - whole * divisor
    if isinstance(rest, int):
        return whole
    common = math.gcd(divisor, *(times for product, times in rest.terms if product))
    if common > 1:
        reduced = from_terms((product, times // common) for product, times in rest.terms)
        return whole + _floor_div_by_int(reduced, divisor // common)
    if 2 * rest.terms[0][1] > divisor:  # so that -(-h // 4) and (h + 3) // 4 have one form
        return whole - _floor_div_by_int(divisor - 1 - rest, divisor)
    for product, times in rest.terms:
        if times == 1 and len(product) == 1 and product[0].key[0] == _QUOTIENT:
            inner, by = product[0].operands
            if isinstance(by, int):  # (a // m + r) // n is (a + m * r) // (m * n)
                merged = inner + by * (rest - _alone(product[0]))
                return whole + _floor_div_by_int(merged, by * divisor)
    return whole + _quotient(rest, divisor)


def _quotient(dividend: Dim, divisor: Dim) -> Dim:
    low, high = lower_bound(dividend), upper_bound(dividend)
    if isinstance(divisor, int):
        low, high = (bound if math.isinf(bound) else bound // divisor for bound in (low, high))
    else:
        low, high = (0, high) if min(low, lower_bound(divisor)) >= 0 else (-math.inf, math.inf)
    if low == high:
        return int(low)
    key = (_QUOTIENT, _key(dividend), _key(divisor))
    text = f"floor({_in_brackets(dividend)}/{_in_brackets(divisor)})"
    return _alone(Factor(key, text, low, high, (dividend, divisor)))


def _in_brackets(dim: Dim) -> str:
    return str(dim) if str(dim).isalnum() else f"({dim})"


def ceil_div(dividend: Dim, divisor: int) -> Dim:
    """For a positive divisor."""
    return floor_div(dividend + (divisor - 1), divisor)


def exact_div(dividend: Dim, divisor: Dim) -> Dim | None:
    """The expression that gives the dividend when multiplied by the divisor, if there is one."""
    leading, by = terms_of(divisor)[0]
    quotient: Dim = 0
    for _ in range(_MAX_DIVISION_STEPS if by else 0):
        if dividend == 0:
            return quotient
        product, times = terms_of(dividend)[0]
        left = collections.Counter(product)
        left.subtract(leading)
        if times % by or min(left.values(), default=0) < 0:
            return None
        step = from_terms([(tuple(left.elements()), times // by)])
        quotient, dividend = quotient + step, dividend - step * divisor
    return None


def maximum(one: Dim, other: Dim) -> Dim:
    if lower_bound(one - other) >= 0:
        return one
    if lower_bound(other - one) >= 0:
        return other
    result = other + _above_zero(without_known_low(one - other))
    return at_least(result, max(lower_bound(one), lower_bound(other)))


def minimum(one: Dim, other: Dim) -> Dim:
    return at_least(one + other - maximum(one, other), min(lower_bound(one), lower_bound(other)))


def _above_zero(dim: Dim) -> Dim:
    """`max(dim, 0)`. With only this form, `min(h, 2) + max(h - 2, 0)` cancels to `h`."""
    if terms_of(dim)[0][1] < 0:
        return dim + _above_zero(-dim)
    return _alone(Factor((_MAXIMUM, _key(dim)), f"max({dim}, 0)", 0, upper_bound(dim), (dim,)))


def lower_bound(dim: Dim) -> float:
    """An int that it is never below, or -inf."""
    if isinstance(dim, int):
        return dim
    return max(dim.known_low, _lower_bound(dim, _MAX_CASE_SPLITS))


def upper_bound(dim: Dim) -> float:
    return -lower_bound(-dim)


@functools.lru_cache(maxsize=_CACHED)
def _lower_bound(dim: Dim, splits: int) -> float:
    """Intervals alone miss that `h - 4 * (h // 4)` is small, so opaque terms are opened too."""
    low = sum(map(_lowest, terms_of(dim)))
    opaque = [(p[0], times) for p, times in terms_of(dim) if len(p) == 1 and p[0].operands]
    if not opaque or not splits:
        return low
    factor, times = max(opaque, key=lambda term: (_alone(term[0]).weight, term[1] < 0))
    rest = from_terms(term for term in terms_of(dim) if term[0] != (factor,))
    if factor.key[0] == _MAXIMUM:
        cases = [_lower_bound(rest + times * case, splits - 1) for case in (0, *factor.operands)]
        return max(low, max(cases) if times > 0 else min(cases))
    dividend, divisor = factor.operands
    if not isinstance(divisor, int):
        return low
    worst = dividend - (divisor - 1) if times > 0 else dividend
    scaled = _lower_bound(divisor * rest + times * worst, splits - 1)
    return low if math.isinf(scaled) else max(low, -(-scaled // divisor))


def _lowest(term: Term) -> float:
    low: float = term[1]
    high = low
    for factor in term[0]:
        if max(abs(end) for end in (low, high, 0) if abs(end) != math.inf) > _UNBOUNDED:
            return -math.inf
        ends = [a and b and a * b for a in (low, high) for b in (factor.low, factor.high)]
        low, high = min(ends), max(ends)
    return low


def variables(dim: Dim) -> list[Expr]:
    """Each once, in the order in which they were made."""
    found: set[Expr] = set()
    for product, _ in terms_of(dim):
        for factor in product:
            if not factor.operands:
                found.add(_alone(factor))
            found.update(*map(variables, factor.operands))
    return sorted(found, key=_key)


def evaluate(dim: Dim, values: Mapping[Expr, int]) -> int | None:
    """None if a variable has no value, or on a division by zero."""
    total = 0
    for product, times in terms_of(dim):
        numbers = [_evaluate_factor(factor, values) for factor in product]
        if None in numbers:
            return None
        total += times * math.prod(number or 0 for number in numbers)
    return total


def _evaluate_factor(factor: Factor, values: Mapping[Expr, int]) -> int | None:
    if not factor.operands:
        return values.get(_alone(factor))
    first, *rest = (evaluate(operand, values) for operand in factor.operands)
    if first is None:
        return None
    if not rest:
        return max(first, 0)
    return first // rest[0] if rest[0] else None
