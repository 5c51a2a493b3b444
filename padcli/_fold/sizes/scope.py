"""Where each size can be had from, at one point of a graph."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Iterator
from typing import NamedTuple, TypeVar

from padcli._fold.sizes.plan import Step
from padcli._ir.core import Value
from padcli._ir.dim import Dim, Expr, from_terms, lower_bound

_MAX_CHOICES = 6
_T = TypeVar("_T")


class Contents(NamedTuple):
    """The elements of an int64 scalar or vector."""

    elements: tuple[Dim, ...]
    is_scalar: bool = False

    @property
    def is_constant(self) -> bool:
        return all(isinstance(element, int) for element in self.elements)


class Formula(NamedTuple):
    """One elementwise node that gives a size from others."""

    op: str
    operands: tuple[Dim, ...]
    fmod: bool = False

    def is_like(self, other: Formula) -> bool:
        is_same_op = (self.op, self.fmod) == (other.op, other.fmod)
        return is_same_op and len(self.operands) == len(other.operands)


class Scope:
    """What a graph has computed so far, and the graphs around it."""

    def __init__(self, outer: Scope | None = None) -> None:
        self.available: ChainMap[Contents, Step | Value] = ChainMap()
        self.tensors: ChainMap[Contents, Value] = ChainMap()  # the first of each shape
        # Both kinds of vector, by each size in them.
        self._vectors: ChainMap[Dim, tuple[Contents, ...]] = ChainMap()
        self._formulas: ChainMap[Dim, tuple[Formula, ...]] = ChainMap()
        if outer:
            self.available.maps += outer.available.maps
            self.tensors.maps += outer.tensors.maps
            self._vectors.maps += outer._vectors.maps
            self._formulas.maps += outer._formulas.maps

    def add_result(self, contents: Contents, result: Step | Value) -> None:
        self.available.setdefault(contents, result)
        self._index(contents)

    def add_tensor(self, shape: tuple[Dim, ...], tensor: Value) -> None:
        """One whose shape may be read."""
        self.tensors.setdefault(Contents(shape), tensor)
        self._index(Contents(shape))

    def _index(self, contents: Contents) -> None:
        for size in () if contents.is_scalar else contents.elements:
            if isinstance(size, Expr):
                _add_choice(self._vectors, size, contents)

    def add_formula(self, size: Dim, formula: Formula) -> None:
        """One that the model has evaluated here, so that it cannot divide by zero."""
        if isinstance(size, Expr) and size not in formula.operands:
            _add_choice(self._formulas, size, formula)

    def vectors_with(self, size: Dim) -> tuple[Contents, ...]:
        return self._vectors.get(size, ())

    def formulas_for(self, size: Dim) -> list[Formula]:
        derived = _from_expression(size) if isinstance(size, Expr) else ()
        return list(dict.fromkeys([*self._formulas.get(size, ()), *derived]))


def _add_choice(table: ChainMap[Dim, tuple[_T, ...]], size: Dim, choice: _T) -> None:
    """Keeps the earliest, which are nearest to the inputs, and the latest."""
    choices = table.get(size, ())
    if choice not in choices:
        half = _MAX_CHOICES // 2
        kept = choices if len(choices) < _MAX_CHOICES else choices[:half] + choices[half + 1 :]
        table[size] = (*kept, choice)


def _from_expression(size: Expr) -> Iterator[Formula]:
    """The last step of the plain way to compute it."""
    *others, (product, times) = size.terms
    if others:
        rest, last = from_terms(others), from_terms([(product, abs(times))])
        if size.terms[0][1] < 0 < times:
            yield Formula("Sub", (last, -rest))
        else:
            yield Formula("Add" if times > 0 else "Sub", (rest, last))
    elif times != 1:
        yield Formula("Mul", (from_terms([(product, 1)]), times))
    elif len(product) > 1:
        yield Formula("Mul", (from_terms([(product[:-1], 1)]), from_terms([(product[-1:], 1)])))
    elif len(product[0].operands) == 2:
        dividend, divisor = product[0].operands
        if isinstance(divisor, int) and lower_bound(dividend) >= 0:  # Div rounds toward zero
            yield Formula("Div", (dividend, divisor))
