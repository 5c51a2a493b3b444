"""Change proposed sizes as little as it takes for the model's equations to hold."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Collection, Sequence

from padcli._ir.dim import Dim
from padcli._verify.inputs.size_facts import Equation, SizeFacts
from padcli._verify.inputs.sizes import Sizes

_MAX_SIZE = 1 << 20
_MAX_GROWN = 1 << 16
_MAX_STEPS = 520  # past the next multiple of 512
_MAX_EQUATIONS = 200
_PASSES = 3


class SizeSolver:
    """Solves by evaluating: it bisects for a size that follows from others, and else counts up.

    It does its best, and returns sizes that may still break an equation.
    """

    def __init__(self, facts: SizeFacts, equations: Sequence[Equation]) -> None:
        self.facts = facts
        self._equal: dict[str, list[str]] = {}  # for a label, all that must have its size
        self._equations: list[Equation] = []
        for equation in equations:
            one, other = (facts.label_of.get(side) for side in equation)
            if one and other:
                merged = list(dict.fromkeys([*self._group(other), *self._group(one)]))
                self._equal |= dict.fromkeys(merged, merged)
            elif len(self._equations) < _MAX_EQUATIONS:
                self._equations.append(equation)

    def _group(self, label: str) -> list[str]:
        return self._equal.get(label, [label])

    def consistent(self, sizes: Sizes, fixed: Collection[str]) -> Sizes:
        """With each size that follows from others worked out. No size grows for another reason."""
        held = {each for label in fixed for each in self._group(label)}
        leaders = {label: self._leader(label, sizes, fixed) for label in sizes}
        sizes = {label: sizes[leader] for label, leader in leaders.items()}
        for _ in range(_PASSES):
            settled = set(held)
            for equation in self._equations:
                sizes = self._solved(equation, sizes, settled)
        return sizes

    def _leader(self, label: str, sizes: Sizes, fixed: Collection[str]) -> str:
        if label in fixed:
            return label
        group = self._group(label)
        return next(each for each in (*fixed, *sizes) if each in group and each in sizes)

    def fitted(self, sizes: Sizes, fixed: Collection[str], spread: bool) -> Sizes:
        """Consistent, and moved to where strides divide and windows fit.

        With `spread`, every inner axis that depends on them is longer than 1.
        """
        held = {each for label in fixed for each in self._group(label)}
        free = [label for label in sizes if label not in held]
        sizes = self.consistent(sizes, fixed)
        for label in free:
            sizes = self._grown(sizes, label, least=2 if spread else 1)
        for is_alone in (True, False):
            sizes = self.consistent(sizes, fixed)
            for label in free:
                sizes = self._nudged(sizes, label, is_alone)
        return self.consistent(sizes, fixed)

    def _holds(self, equation: Equation, sizes: Sizes) -> bool:
        one, other = (self.facts.value(side, sizes) for side in equation)
        return one == other or one is None or other is None

    def _with(self, sizes: Sizes, labels: Collection[str], size: int) -> Sizes:
        return sizes | {
            each: size for label in labels for each in self._group(label) if each in sizes
        }

    def _own_labels(self, side: Dim, other: Dim) -> list[str]:
        shared = {each for label in self.facts.labels(other) for each in self._group(label)}
        return [label for label in self.facts.labels(side) if label not in shared]

    def _solved(self, equation: Equation, sizes: Sizes, settled: set[str]) -> Sizes:
        """Change labels that only one side has. Adds those that it decides to `settled`."""
        sides = [equation, Equation(equation.other, equation.one)]
        sides.sort(key=lambda each: each.one not in self.facts.label_of)
        for side, other in sides:
            unknowns = [label for label in self._own_labels(side, other) if label not in settled]
            if not unknowns:
                continue
            if self._holds(equation, sizes):
                if side in self.facts.label_of:
                    settled.update(self._group(unknowns[0]))
                return sizes
            for start, labels in self._attempts(sizes, unknowns):
                if solution := self._bisected(start, labels, side, other):
                    settled.update(each for label in labels for each in self._group(label))
                    return solution
        return sizes

    def _attempts(self, sizes: Sizes, unknowns: list[str]) -> list[tuple[Sizes, list[str]]]:
        """For height * width == 784, both at once; for past + seq == 9, one with the other at 1."""
        ones = self._with(sizes, unknowns, 1)
        together = [(ones, unknowns[index:]) for index in range(len(unknowns))]
        return [*together[:-1], *((sizes, [label]) for label in unknowns), together[-1]]

    def _bisected(self, sizes: Sizes, labels: list[str], side: Dim, other: Dim) -> Sizes | None:
        """The least size that makes the sides equal, if one side only grows or only shrinks."""

        def excess(size: int) -> int:
            trial = self._with(sizes, labels, size)
            return (self.facts.value(side, trial) or 0) - (self.facts.value(other, trial) or 0)

        sign = 1 if excess(_MAX_SIZE) >= excess(1) else -1
        size = bisect.bisect_left(range(_MAX_SIZE), 0, lo=1, key=lambda n: sign * excess(n))
        return self._with(sizes, labels, size) if excess(size) == 0 else None

    @functools.cached_property
    def _shrinking(self) -> list[Dim]:
        return self.facts.shrinking_axes()

    def _grown(self, sizes: Sizes, label: str, least: int) -> Sizes:
        group = self._group(label)
        axes = [dim for dim in self._shrinking if set(self.facts.labels(dim)) <= set(group)]

        def is_enough(size: int) -> bool:
            trial = self._with(sizes, [label], size)
            return all((self.facts.value(dim, trial) or 0) >= least for dim in axes)

        if is_enough(sizes[label]):
            return sizes
        needed = bisect.bisect_left(range(_MAX_GROWN), True, lo=sizes[label], key=is_enough)
        # Unequal proposals stay unequal, and by enough to show after the strides.
        margin = max(needed, 8) * (sizes[label] % 12) // 8
        return self._with(sizes, [label], needed + margin) if needed < _MAX_GROWN else sizes

    def _nudged(self, sizes: Sizes, label: str, is_alone: bool) -> Sizes:
        """To the next size that keeps the equations with this label on both sides, or a bound.

        Those with no other label come first, as a wrong width would spoil the search for a height.
        """
        group, equations = set(self._group(label)), []
        for equation in self._equations:
            labels = set(self.facts.labels(*equation))
            if labels & group and (labels <= group or not is_alone):
                equations.append(equation)
        size = sizes[label]
        for other in (*range(size, size + _MAX_STEPS), *range(size - 1, 0, -1)[:_MAX_STEPS]):
            trial = self._with(sizes, [label], other)
            if all(self._holds(equation, trial) for equation in equations):
                return trial
        return sizes
