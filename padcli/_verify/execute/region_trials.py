"""Which values and sizes a region is tried on."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from padcli._ir.core import Value
from padcli._spec.dtypes import DATA_TYPES, Array
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.diff.regions import SMALL_CONSTANT, source_of
from padcli._verify.diff.value_ranges import Range
from padcli._verify.execute.region_models import Shapes
from padcli._verify.execute.region_runs import Evidence, RegionRunner, Trial
from padcli._verify.inputs.edge_values import ORDINARY, Edge, EdgeInput, edges_for

Axes = list[tuple[Value, int]]  # that had the same size as one another in every run
_SMALL, _LARGE = 1 << 13, 1 << 18  # elements of all inputs together
_SEVERAL_HUNDRED, _SEVERAL_THOUSAND = 301, 4201
_BOUNDARIES, _MAX_BOUNDARIES = range(8, 1 << 14), 4  # the usual sizes cover smaller ones
_MAX_VARIED_AXES, _MAX_BROADCAST = 4, 3
_ENOUGH_DRAWN, _MAX_DRAWS = 256, 8  # elements for each pattern, where a choice is made
_ROWS_AT_ONCE, _MAX_ROW_TRIALS = 1 << 19, 4096  # elements of a table; trials at a fixed shape


class RegionTrials:
    """Tries one region. `seen` has its inputs' shapes in whole runs, the largest first."""

    def __init__(
        self,
        runner: RegionRunner,
        infos: tuple[ModelInfo, ModelInfo],
        seen: Sequence[Shapes],
        contents: Mapping[Value, Array],
        seed: int,
    ) -> None:
        self.runner, self.region, self.traits = runner, runner.region, runner.traits
        self.misses_rows = False  # of a changed table
        self._infos, self._seen, self._contents, self._seed = infos, seen, contents, seed
        self._ranges: Mapping[Value, Range] = {}
        self._keeps_integers = False  # ordinary integers are those of a whole run
        self._made_up = [v for v in self.region.data_inputs if v not in self.traits.held]
        self._numbers = sorted(self.traits.numbers[0] | self.traits.numbers[1])

    def run(self, ranges: Mapping[Value, Range]) -> Evidence:
        """With each input kept inside its range. No trial is accepted if it cannot be run."""
        self._ranges, self._keeps_integers = ranges, False
        if not self.traits.held.issubset(self._contents):
            return Evidence()
        true = self._seen[0]
        for shapes in self._smaller_shapes(true):
            tried = self.runner.run([self._trial(Edge(), shapes)], Evidence())
            if tried.accepted and not tried.mismatches:
                return self._all_trials(shapes)
        # An axis that was empty in every run may be a selection that other data would fill.
        filled = {value: tuple(size or 3 for size in shape) for value, shape in true.items()}
        evidence = self._all_trials(filled)
        if not evidence.accepted or (filled != true and has_other_shape(evidence)):
            self._keeps_integers = True
            evidence = self._all_trials(true)
        return evidence

    def _all_trials(self, shapes: Shapes) -> Evidence:
        trials = itertools.chain(self._value_trials(shapes), self._size_trials(shapes))
        evidence = self.runner.run(trials, Evidence())
        if evidence.accepted and not evidence.mismatches:
            self._compare_tables(shapes, evidence)
        return evidence

    def _elements(self, shapes: Shapes) -> int:
        return sum(math.prod(shapes[value]) for value in self.region.data_inputs)

    def _smaller_shapes(self, shapes: Shapes) -> Iterator[Shapes]:
        """Edge values show as well in a small tensor, if the region takes one."""
        if self._elements(shapes) <= _SMALL or self.traits.held:
            return
        constants = [value for side in self.region.sides for value in side.constants]
        fixed = {*self._numbers, *(size for value in constants for size in value.shape or ())}

        def small(size: int) -> int:
            return size if size < 12 else 8 + size % 4

        unnamed = {v: tuple(n if n in fixed else small(n) for n in s) for v, s in shapes.items()}
        spatial = {v: (*s[:2], *map(small, s[2:])) for v, s in shapes.items()}
        leading = {v: (*map(small, s[:-1]), *s[-1:]) for v, s in shapes.items()}
        for smaller in sorted((unnamed, spatial, leading), key=self._elements):
            if 2 * self._elements(smaller) <= self._elements(shapes):
                yield smaller

    def _value_trials(self, shapes: Shapes) -> Iterator[Trial]:
        rows = [DATA_TYPES[self._infos[0].dtype(value)] for value in self._made_up]
        elements = max(self._elements(shapes), 1)
        is_few = self.region.needs_few_trials or elements > _LARGE
        draws = min(_ENOUGH_DRAWN // elements, _MAX_DRAWS if self.traits.chooses else 4)
        for draw in range(max(draws, 1) if rows and (self.traits.chooses or not is_few) else 1):
            yield from (self._trial(edge, shapes) for edge in edges_for(rows, is_few, draw))

    def _trial(self, edge: Edge, shapes: Shapes) -> Trial:
        arrays = {value: self._contents[value] for value in self.traits.held}
        for position, value in enumerate(self._made_up):
            limits = self._ranges.get(value, Range())
            if rows := self.traits.rows_indexed_by(value, shapes):
                low, high = max(limits.low, -rows), min(limits.high, rows - 1)
                limits = Range(min(low, high), high, is_whole=True, is_finite=True)
            row = DATA_TYPES[self._infos[0].dtype(value)]
            maker = EdgeInput(position, row, self._numbers, limits, value in self.traits.divisors)
            if self._keeps_integers and value in self._contents and maker.pattern(edge) == ORDINARY:
                arrays[value] = np.resize(self._contents[value], shapes[value])
            else:
                arrays[value] = maker.make(edge, shapes[value], self._seed)
        return Trial(edge, shapes, arrays)

    def _free_axes(self) -> list[Axes]:
        by_sizes: dict[tuple[int, ...], Axes] = {}
        for value, shape in self._seen[0].items():
            if all(len(shapes[value]) == len(shape) for shapes in self._seen):
                for axis in range(len(shape)):
                    sizes = tuple(shapes[value][axis] for shapes in self._seen)
                    if len(set(sizes)) > 1:
                        by_sizes.setdefault(sizes, []).append((value, axis))
        return list(by_sizes.values())

    def _size_trials(self, shapes: Shapes) -> Iterator[Trial]:
        groups = [] if self.traits.held else self._free_axes()
        if not groups and any(node.op == "If" for node in self.region.nodes):
            groups = [[(value, 0)] for value in self._made_up if shapes[value]]  # it may ask a size
        one_sided = {abs(number) for number in self.traits.numbers[0] ^ self.traits.numbers[1]}
        bounds = [int(n) for n in sorted(one_sided) if n % 1 == 0 and int(n) in _BOUNDARIES]
        sizes = [0, 1, 2, _SEVERAL_HUNDRED, *[_SEVERAL_THOUSAND] * (not self.traits.is_quadratic)]
        sizes += [bound + step for bound in bounds[-_MAX_BOUNDARIES:] for step in (0, 2)]
        in_all = [v for v in shapes if all(any(v is each for each, _ in axes) for axes in groups)]
        for axes, size in itertools.product(groups[:_MAX_VARIED_AXES], sizes):
            usual = shapes[axes[0][0]][axes[0][1]]
            resized = _with_size(shapes, axes, size)
            for others in groups if self._elements(resized) > _SMALL * 4 else ():
                resized = resized if others is axes else _with_size(resized, others, 2)
            is_wanted = size < 2 or not self.region.needs_few_trials
            fits = self._elements(resized) <= _LARGE and self._is_cheap(resized, shapes)
            if size != usual and is_wanted and fits:
                trial = self._trial(Edge(), resized)
                yield replace(trial, size=size, usual_size=usual, may_be_tied=not in_all)

        for axes in groups[:_MAX_VARIED_AXES] if not self.region.needs_few_trials else ():
            for value, axis in axes[:_MAX_BROADCAST] if len(dict(axes)) > 1 else ():
                trial = self._trial(
                    Edge(), _with_size(shapes, [(value, axis)], 1)
                )  # it may broadcast
                yield replace(trial, size=1, usual_size=shapes[value][axis], may_be_tied=True)

    def _is_cheap(self, resized: Shapes, shapes: Shapes) -> bool:
        """Whether its result stays small: a mask, say, grows with the square of a length."""
        if all(max(resized[v], default=0) <= _SEVERAL_HUNDRED for v in shapes):
            return True
        results = [value for node in self.region.nodes for value in node.outputs if value]
        lengths = (sum(size is None for size in (v.shape or ())[1:]) for v in results)
        return max(lengths, default=0) < 2

    def _changed_tables(self) -> list[tuple[Value, int]]:
        """The constant tables and their indexed axes, unless both sides have the same weights."""
        tables = []
        for side, info in zip(self.region.sides, self._infos, strict=True):
            for node in side.nodes:
                if node.standard_op == "Gather" and node.operand(1) in info.data_dependent:
                    table = source_of(side, node.operand(0))
                    count = math.prod(filter(None, table.shape or ()))
                    if table not in info.input_dependent and count > SMALL_CONSTANT:
                        tables.append((table, node.get("axis", 0)))
        return tables if self.region.changed_weights else []

    def _compare_tables(self, shapes: Shapes, evidence: Evidence) -> None:
        indices = [v for v in self._made_up if DATA_TYPES[self._infos[0].dtype(v)].kind != "bool"]
        indices = [value for value in indices if value in self.traits.indexes] or indices
        tables = self._changed_tables()
        if not (indices and tables):
            return
        rows = max(table.size_of(axis) or 1 for table, axis in tables)
        width = max(math.prod(filter(None, table.shape or ())) // rows for table, _ in tables)
        usual = shapes[indices[0]]
        count = min(rows, max(_ROWS_AT_ONCE // max(width, 1), 1))
        wide = (*[1] * (len(usual) - 1), count) if usual else usual
        widened = {value: wide if shape == usual else shape for value, shape in shapes.items()}
        tried = self._every_row(indices, rows, widened)
        if not tried.accepted or has_other_shape(tried):
            tried = self._every_row(indices, rows, shapes)
        self.misses_rows = not tried.accepted
        evidence.mismatches += tried.mismatches

    def _every_row(self, indices: list[Value], rows: int, shapes: Shapes) -> Evidence:
        step = min(math.prod(shapes[value]) for value in indices)
        if not step or rows > step * _MAX_ROW_TRIALS:
            return Evidence()
        usual = self._trial(Edge("every row of a table", of_floats=False, only=-1), shapes)

        def trial(start: int) -> Trial:
            arrays = dict(usual.arrays)
            for value in indices:
                limit = self.traits.rows_indexed_by(value, shapes) or rows
                numbers: Array = (start + np.arange(arrays[value].size)) % limit
                own = self._ranges.get(value, Range())
                numbers = np.clip(numbers, own.low, own.high).reshape(shapes[value])
                arrays[value] = np.asarray(numbers, arrays[value].dtype)
            return replace(usual, arrays=arrays)

        return self.runner.run(map(trial, range(0, rows, step)), Evidence())


def has_other_shape(evidence: Evidence) -> bool:
    """Whether the shapes that were tried suit only one side, as folded sizes make them."""
    first = evidence.mismatches[:1]
    return any(each.is_structural and each.trial.kind == "finite" for each in first)


def _with_size(shapes: Shapes, axes: Axes, size: int) -> Shapes:
    resized = {value: list(shape) for value, shape in shapes.items()}
    for value, axis in axes:
        resized[value][axis] = size
    return {value: tuple(shape) for value, shape in resized.items()}
