"""The two things that excuse a region's difference: its own rounding, and a declared caveat."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import numpy as np

from padcli._ir.core import Node, Value
from padcli._runtimes.process import InconclusiveError, RejectedError
from padcli._spec.caveats import Caveat, CaveatLog
from padcli._spec.dtypes import Array
from padcli._verify.diff.regions import Region
from padcli._verify.execute.instrument import Instrumentation, can_count, can_probe, enclosing
from padcli._verify.execute.region_runs import Evidence, Mismatch, RegionRunner, Trial
from padcli._verify.execute.runs import Run, Runs
from padcli._verify.execute.sessions import LoadError
from padcli._verify.inputs.edge_values import ORDINARY, Edge
from padcli._verify.verdict.classify import Finding
from padcli._verify.verdict.tolerance import Tolerance

_COVERS = {
    "nan": {Caveat.NAN},
    "infinity": {Caveat.INFINITY},
    "empty": {Caveat.EMPTY, Caveat.SHORT_AXIS},
}
_OF_SIZES = frozenset({Caveat.EMPTY, Caveat.SHORT_AXIS, Caveat.BROADCAST})
_MOST_OF_A_KERNEL = 0.5  # a kernel departs on some ordinary values; a wrong rewrite, on most
_LONG_AXIS = 40
_MAX_EXAMINED = 32  # regions, for one run


class Excuses:
    """Knows which nodes of the first model were rewritten with which caveats."""

    def __init__(self, runs: Runs, tolerance: Tolerance, log: CaveatLog) -> None:
        self._runs, self._tolerance = runs, tolerance
        self.used: dict[Caveat, None] = {}
        self._by_node: dict[Node, set[Caveat]] = {}
        named = runs.plan.diff.numbering[0].by_name
        by_op: dict[str, set[Caveat]] = {}
        for use in (use for use in log.uses if use.caveat.changes_results):
            values = [value for name in use.outputs for value in named.get(name, ())]
            nodes = [value.producer for value in values if value.producer]
            for node in nodes:
                self._by_node.setdefault(node, set()).add(use.caveat)
            if not nodes or use.label.startswith("function "):  # inlining has renamed it
                by_op.setdefault(use.op, set()).add(use.caveat)
        for node in (node for node in runs.a.order if node.op in by_op):
            self._by_node.setdefault(node, set()).update(by_op[node.op])

    def _declared(self, region: Region) -> set[Caveat]:
        return {caveat for node in region.sides[0].nodes for caveat in self._by_node.get(node, ())}

    def covers(self, region: Region, mismatch: Mismatch) -> bool:
        """Whether a caveat of the region is about the trial on which it differs."""
        trial = mismatch.trial
        wanted = set(_COVERS.get(trial.kind, ()))
        if trial.kind == "size" and trial.size is not None and trial.size < _LONG_AXIS:
            wanted |= {Caveat.SHORT_AXIS, *[Caveat.BROADCAST] * (trial.size == 1)}
        if trial.name != ORDINARY or mismatch.share <= _MOST_OF_A_KERNEL:
            wanted.add(Caveat.KERNEL)
        return self._use(wanted & self._declared(region)) is not None

    def _use(self, caveats: set[Caveat]) -> Caveat | None:
        caveat = next((each for each in Caveat if each in caveats), None)
        self.used |= {caveat: None} if caveat else {}
        return caveat

    def apply(self, finding: Finding) -> bool:
        """Run the regions that differ in a whole run alone, on the values that they got there.

        True if some are excused, and the run now goes on from the first model's results for them.
        """
        run, plan = finding.run, self._runs.plan
        ends = [start for start in finding.starts if start not in run.excused]
        if run.rejection:
            ends = [end for end in plan.cutter.ends if end.a.producer in self._by_node]
            ends += [end for end in plan.diff.other_versions if end.a.producer in self._by_node]
        elif not finding.starts:
            return self._excuse_slight(finding)
        regions = [region for end in ends[:_MAX_EXAMINED] if (region := plan.cutter.cut(end))]
        has_nonfinite = any(
            run.differences[o].is_nonfinite for o in plan.outputs if not run.rejection
        )
        excused = {}
        for region, trial in self._actual_trials(run, regions):
            with contextlib.suppress(RejectedError, InconclusiveError):
                runner = RegionRunner(region, self._runs.sessions, self._tolerance)
                if runner.traits.approximates:
                    runner.calibrate(trial)
                evidence = runner.run([trial], Evidence())
                if evidence.rounded and not has_nonfinite and not run.rejection:
                    excused[region.end] = False
                for mismatch in () if run.is_sample else evidence.mismatches:
                    if self._use(self._fitting(runner, mismatch)):
                        excused[region.end] = True
        if excused:
            self._runs.excuse(run, list(excused), by_caveat=any(excused.values()))
        return bool(excused)

    def _excuse_slight(self, finding: Finding) -> bool:
        """No region is out of tolerance, but the outputs may amplify a kernel's last bits."""
        run, plan = finding.run, self._runs.plan
        unequal = [pair for pair, each in run.differences.items() if not each.is_identical]
        ends = [pair for pair in unequal if pair.is_region_output and self._by_node]
        regions = filter(None, map(plan.cutter.cut, () if run.is_sample else ends[:_MAX_EXAMINED]))
        ends = [each.end for each in regions if self._use(self._declared(each) & {Caveat.KERNEL})]
        if ends:
            self._runs.excuse(run, ends, by_caveat=True)
        return bool(ends)

    def _actual_trials(self, run: Run, regions: list[Region]) -> Iterator[tuple[Region, Trial]]:
        a = self._runs.a
        regions = [region for region in regions if all(can_probe(a, v) for v in region.inputs)]
        if not regions or self._runs.sessions.on_reference:
            return
        probes = tuple(dict.fromkeys(value for region in regions for value in region.inputs))
        graphs = {g: None for value in probes for g in enclosing(value.graph) if can_count(g)}
        forced = tuple(branch for branch in run.forced if branch.model is a.model)
        try:
            setup = Instrumentation(probes, tuple(graphs), forced)
            seen = self._runs.sessions.observe(a, setup, run.feeds)
        except (LoadError, RejectedError):
            return
        for region in regions:
            if all(value in seen.values for value in region.inputs):
                arrays = {value: seen.values[value].load() for value in region.inputs}
                yield region, _trial_of(arrays)

    def _fitting(self, runner: RegionRunner, mismatch: Mismatch) -> set[Caveat]:
        """The declared caveats whose edge the inputs hold, if the sides agree without that edge."""
        declared, arrays = self._declared(runner.region), mismatch.trial.arrays
        floats = [array for array in arrays.values() if array.dtype.kind == "f"]
        free = [n for v, array in arrays.items() for n in _free_sizes(v, array).values()]
        is_there = {
            Caveat.NAN: any(np.isnan(array).any() for array in floats),
            Caveat.INFINITY: any(np.isinf(array).any() for array in floats),
            Caveat.EMPTY: 0 in free,
            Caveat.BROADCAST: 1 in free,
            Caveat.SHORT_AXIS: min(free, default=_LONG_AXIS) < _LONG_AXIS,
        }
        fitting = {caveat for caveat in declared if is_there.get(caveat)}
        if fitting:
            held = runner.traits.held
            cured = {
                v: a if v in held else _without_edges(v, a, fitting) for v, a in arrays.items()
            }
            if runner.run([_trial_of(cured)], Evidence()).mismatches:
                fitting = set()
        if mismatch.share <= _MOST_OF_A_KERNEL or 0 in free:
            fitting |= declared & {Caveat.KERNEL}
        return fitting


def _trial_of(arrays: dict[Value, Array]) -> Trial:
    return Trial(Edge(), {value: array.shape for value, array in arrays.items()}, arrays)


def _free_sizes(value: Value, array: Array) -> dict[int, int]:
    known = value.shape if value.rank == array.ndim else None
    return {axis: n for axis, n in enumerate(array.shape) if not known or known[axis] is None}


def _without_edges(value: Value, array: Array, caveats: set[Caveat]) -> Array:
    if array.dtype.kind == "f" and Caveat.NAN in caveats:
        array = np.where(np.isnan(array), 1, array).astype(array.dtype)
    if array.dtype.kind == "f" and Caveat.INFINITY in caveats:
        array = np.where(np.isinf(array), 1, array).astype(array.dtype)
    if caveats.isdisjoint(_OF_SIZES):
        return array
    shape = list(array.shape)
    for axis in _free_sizes(value, array):
        shape[axis] = 2 if axis == 0 and array.ndim > 2 else _LONG_AXIS
    return np.resize(array, shape)
