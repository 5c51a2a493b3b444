"""Look for inputs of the whole models that show what a region has shown alone."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import numpy as np

from padcli._spec.dtypes import DATA_TYPES
from padcli._verify.diff.regions import Region
from padcli._verify.diff.value_ranges import Range, input_range
from padcli._verify.execute.region_runs import Trial
from padcli._verify.execute.runs import Run, Runs
from padcli._verify.execute.sessions import Feeds
from padcli._verify.inputs.edge_values import ORDINARY, EdgeInput, Kind, edges_for
from padcli._verify.inputs.search import InputRequest
from padcli._verify.inputs.sizes import Sizes
from padcli._verify.verdict.classify import Finding

_AT_ONCE = 8
_ENOUGH_DRAWN, _MAX_DRAWS = 128, 4  # elements for each pattern
_SHORT_SIZES = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
_MAX_ELEMENTS = 1 << 22  # of the inputs
_SMALL_MODEL = 300  # nodes
_MAX_RESIZED, _MAX_RESIZED_IF_SMALL = 10, 48


class WitnessSearch:
    """Makes edge inputs for the whole models. Those in `given` stay as the user gave them."""

    def __init__(self, runs: Runs, judge: Callable[[Run], Finding | None], given: Feeds) -> None:
        self._runs, self._judge, self._given = runs, judge, given
        self._by_sizes: dict[tuple[tuple[str, int], ...], Finding | None] = {}
        self._is_small = len(runs.a.order) <= _SMALL_MODEL
        search = runs.search
        self.input_ranges = {
            value.name: input_range(
                search.constraints.inputs[value.name],
                is_float=value.dtype not in DATA_TYPES or DATA_TYPES[value.dtype].kind == "float",
                given=search.options.input_ranges.get(value.name),
            )
            for value in search.required
        }

    def first(
        self, requests: Iterable[InputRequest], wanted: Callable[[Finding], bool]
    ) -> Finding | None:
        waiting = iter(requests)
        while batch := list(itertools.islice(waiting, _AT_ONCE)):
            for run in self._runs.attempt(batch):
                if (finding := self._judge(run)) and wanted(finding):
                    return finding
        return None

    def edge_feeds(
        self, base: Feeds, kinds: Collection[Kind], numbers: Sequence[float] = (), few: bool = False
    ) -> Iterator[Feeds]:
        """`base` with each pattern of these kinds in the inputs that hold data."""
        makers = self._makers(base, numbers)
        rows = [maker.row for maker in makers.values()]
        elements = max(sum(base[name].size for name in makers), 1)
        for draw in range(1 if few else min(1 + _ENOUGH_DRAWN // elements, _MAX_DRAWS)):
            for edge in edges_for(rows, few, draw):
                changed = {
                    name: maker.make(edge, base[name].shape, self._runs.search.options.seed)
                    for name, maker in makers.items()
                    if maker.pattern(edge) != ORDINARY
                }
                if changed and edge.kind in kinds:
                    yield _with(base, changed)

    def _makers(self, base: Feeds, numbers: Sequence[float]) -> dict[str, EdgeInput]:
        search, makers = self._runs.search, {}
        for value in search.required:
            row, known = DATA_TYPES.get(value.dtype), search.constraints.inputs[value.name]
            is_data = not (known.role or known.sets_size or known.is_length)
            if row and row.kind not in ("string", "complex") and is_data:
                limits = self.input_ranges[value.name]
                if known.is_mask and limits == Range():
                    limits = Range(0, 1, is_whole=True, is_finite=True)
                own = [each for each in known.special_values if isinstance(each, int | float)]
                makers[value.name] = row, [*own, *numbers], limits, known.is_divisor
        free = (name for name in makers if name not in self._given and name in base)
        return {name: EdgeInput(position, *makers[name]) for position, name in enumerate(free)}

    def same_values(self, base: Feeds, trial: Trial) -> Iterator[Feeds]:
        """Where a region reads the model's own inputs, its values can go there as they are."""
        free = self._makers(base, ())
        changed = {
            value.name: array
            for value, array in trial.arrays.items()
            if value.is_input and value.graph.is_main and value.name in free
        }
        if changed:
            yield _with(base, changed)

    def at_size(self, base: Run, trial: Trial) -> tuple[Finding | None, bool]:
        """A run that differs where a region may get the trial's size, and whether any was made."""
        sizes = self._runs.search.sizes_of(base.feeds)
        elements = sum(getattr(fed, "size", 1) for fed in base.feeds.values())
        is_costly = trial.may_be_tied and not self._is_small
        changes, wanted = self._size_changes(sizes, trial), []
        for change in changes:
            growth = math.prod(size / max(sizes[label], 1) for label, size in change.items())
            if growth * elements <= _MAX_ELEMENTS and not (is_costly and growth > 1):
                wanted.append(tuple((sizes | change).items()))
        fresh = [each for each in dict.fromkeys(wanted) if each not in self._by_sizes]
        most = _MAX_RESIZED_IF_SMALL if self._is_small else _MAX_RESIZED
        fresh = fresh[: max(most - len(self._by_sizes), 0)]
        self._by_sizes |= dict.fromkeys(fresh)
        requests = [InputRequest(0, self._given, dict(each), is_optional=True) for each in fresh]
        if finding := self.first(requests, lambda each: not each.agrees):
            self._by_sizes[tuple(finding.run.request.sizes.items())] = finding
        tried = [self._by_sizes[each] for each in wanted if each in self._by_sizes]
        return next(filter(None, tried), None), bool(tried) or not changes

    def _size_changes(self, sizes: Sizes, trial: Trial) -> list[Sizes]:
        search, size = self._runs.search, trial.size or 0
        free = search.free_dimensions(self._given)
        changes = [{d.label: size} for d in free if sizes[d.label] == trial.usual_size]
        if not changes:  # the axis is derived, as after a stride
            inner = [d.label for d in free if not d.is_batch]
            groups = dict.fromkeys([tuple(inner), *((d.label,) for d in free)])
            for group in filter(None, groups):
                scaled = {d: math.ceil(sizes[d] * size / max(trial.usual_size, 1)) for d in group}
                changes.append(scaled)
            for short in _SHORT_SIZES if size < trial.usual_size else ():
                changes.append({label: short for label in inner if short < sizes[label]})
        return list(filter(None, changes))


def _with(base: Feeds, changed: Feeds) -> Feeds:
    with np.errstate(all="ignore"):
        return base | {name: array.astype(base[name].dtype) for name, array in changed.items()}


def starts_in(regions: Sequence[Region], runs: Runs) -> Callable[[Finding], bool]:
    """A test for a difference that comes from these regions.

    Extreme inputs amplify the rounding of all other changes, which shows nothing.
    """
    members = [member for region in regions for member in region.alike]
    nodes = {node for member in members for node in member.nodes}
    ends = {member.end for member in members}

    def is_wanted(finding: Finding) -> bool:
        pairs = [end for s in finding.starts for end in runs.plan.compared_pairs.get(s, [s])]
        is_theirs = any(
            p in ends or not nodes.isdisjoint((p.a.producer, p.b.producer)) for p in pairs
        )
        return finding.kind == "differ" and (is_theirs or finding.output is None)

    return is_wanted
