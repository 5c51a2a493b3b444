"""The search for the fewest new nodes that give a scalar or a vector of sizes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from padcli._fold.sizes.plan import Step
from padcli._fold.sizes.scope import Contents, Scope
from padcli._ir.core import Node, Value
from padcli._ir.dim import Expr, largest

_MAX_GOALS = 300  # for one operand; the best so far is taken after that
_MAX_DEPTH = 10
_MAX_SPLIT_LENGTH = 10  # a longer vector is put together from single sizes


class Way(NamedTuple):
    """A result, and the steps that it needs and the plan does not have yet, in order."""

    result: Step | Value
    new: dict[Step, Contents | None]

    @property
    def cost(self) -> int:
        return sum(step.array is None for step in self.new)


def constant(numbers: Any, dtype: Any = np.int64) -> Way:
    step = Step("Constant", array=np.array(numbers, dtype))
    return Way(step, {step: None})


def step_on(contents: Contents | None, op: str, *operands: Way, **attributes: Any) -> Way:
    step = Step(op, *(operand.result for operand in operands), **attributes)
    new = {one: gives for operand in operands for one, gives in operand.new.items()}
    return Way(step, {**new, step: contents})


class Search:
    """For one operand of one node. `may_use` says whether the result may hold an operator."""

    def __init__(
        self, scope: Scope, node: Node, lowest_opset: int, may_use: Callable[[str], bool]
    ) -> None:
        self._scope, self._node, self._may_use = scope, node, may_use
        self._can_slice_shapes = lowest_opset >= 15
        self._found: dict[tuple[Contents, bool], Way | None] = {}

    def cheapest(self, goal: Contents, limit: int, may_join: bool = True) -> Way | None:
        """None if there is no way, or none of at most `limit` nodes in a row."""
        if goal.is_constant:
            fits = all(largest(number) < 2**63 for number in goal.elements)
            return constant(goal.elements[0] if goal.is_scalar else goal.elements) if fits else None
        ready = self._scope.available.get(goal)
        if isinstance(ready, Step) or (ready and ready.is_visible_to([self._node])):
            return Way(ready, {})
        key = goal, may_join
        if key in self._found or limit < 1 or len(self._found) > _MAX_GOALS:
            return self._found.get(key)
        self._found[key] = best = None  # a formula may lead back to its own result
        for way in self._ways(goal, min(limit, _MAX_DEPTH) - 1, may_join):
            is_allowed = isinstance(way.result, Step) and self._may_use(way.result.op)
            if is_allowed and (best is None or way.cost < best.cost):
                best = way
                if way.cost == 1:
                    break
        self._found[key] = best
        return best

    def _ways(self, goal: Contents, limit: int, may_join: bool) -> Iterator[Way]:
        size = next(element for element in goal.elements if isinstance(element, Expr))
        vectors = [v for v in self._scope.vectors_with(size) if {*goal.elements} <= {*v.elements}]
        for vector in () if goal.is_scalar else vectors:
            yield from self._read_shape(goal, vector)
        for vector in vectors:
            if vector != goal and (whole := self._whole(vector)):
                indices = [vector.elements.index(element) for element in goal.elements]
                picked = constant(indices[0] if goal.is_scalar else indices)
                yield step_on(goal, "Gather", whole, picked)
        if len(goal.elements) == 1 and not goal.is_scalar:
            yield from self._unsqueezed(goal, limit)
        if len(goal.elements) > 1 and may_join:
            yield from self._joined(goal, limit)
        yield from self._computed(goal, limit)

    def _read_shape(self, goal: Contents, shape: Contents) -> Iterator[Way]:
        tensor, count = self._scope.tensors.get(shape), len(goal.elements)
        if tensor is None:
            return
        if goal == shape:
            yield step_on(goal, "Shape", Way(tensor, {}))
        for start in range(len(shape.elements)) if self._can_slice_shapes else ():
            if shape.elements[start : start + count] == goal.elements:
                yield step_on(goal, "Shape", Way(tensor, {}), start=start, end=start + count)

    def _whole(self, vector: Contents) -> Way | None:
        """A vector that is at hand, or the shape of a tensor."""
        return self.cheapest(vector, 0) or next(self._shared_shape(vector), None)

    def _shared_shape(self, shape: Contents) -> Iterator[Way]:
        for way in self._read_shape(shape, shape) if self._may_use("Shape") else ():
            self._found[shape, True] = way  # so that two parts of a goal count it once
            yield way

    def _unsqueezed(self, goal: Contents, limit: int) -> Iterator[Way]:
        scalar = self.cheapest(Contents(goal.elements, is_scalar=True), limit)
        if scalar and self._node.opset >= 13:
            yield step_on(goal, "Unsqueeze", scalar, constant([0]))
        elif scalar:
            yield step_on(goal, "Unsqueeze", scalar, axes=(0,))

    def _joined(self, goal: Contents, limit: int) -> Iterator[Way]:
        """A Concat of the cheapest split into runs, found for one prefix after another."""
        elements, count = goal.elements, len(goal.elements)
        best: dict[int, list[Way]] = {0: []}
        for end in range(1, count + 1):
            splits = []
            for start in [start for start in best if end - start < count]:
                run = Contents(elements[start:end])
                is_tried = count <= _MAX_SPLIT_LENGTH or end - start == 1 or run.is_constant
                if is_tried and (way := self.cheapest(run, limit, may_join=False)):
                    splits.append([*best[start], way])
            if splits:
                best[end] = min(splits, key=lambda parts: (_total_cost(parts), len(parts)))
        if count in best:
            yield step_on(goal, "Concat", *best[count], axis=0)

    def _computed(self, goal: Contents, limit: int) -> Iterator[Way]:
        """One node for all elements at once, where each has a formula with that operator."""
        first, *others = map(self._scope.formulas_for, goal.elements)
        for position, formula in enumerate(first):
            # Height and width get their formulas in the same order, so the same place goes first.
            ranked = ([*choices[position : position + 1], *choices] for choices in others)
            alike = [next((f for f in choices if f.is_like(formula)), None) for choices in ranked]
            rows = [formula.operands, *(other.operands for other in alike if other)]
            if len(rows) < len(goal.elements):
                continue
            columns = (Contents(column, goal.is_scalar) for column in zip(*rows, strict=True))
            operands = list(itertools.takewhile(bool, (self.cheapest(c, limit) for c in columns)))
            if len(operands) == len(formula.operands):
                attributes = {"fmod": 1} if formula.fmod else {}
                yield step_on(goal, formula.op, *filter(None, operands), **attributes)


def _total_cost(ways: Sequence[Way]) -> int:
    return len({step for way in ways for step in way.new if step.array is None})
