"""Run every changed region alone, and keep the differences that can matter to the whole model."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterator, Sequence

from onnx import TensorProto

from padcli._ir.constants import read_constant
from padcli._ir.core import Graph, Node, Value
from padcli._runtimes.process import HaltedError, RejectedError
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.diff.regions import Region
from padcli._verify.diff.value_ranges import Range, ValueRanges
from padcli._verify.execute.instrument import can_probe
from padcli._verify.execute.region_models import Shapes
from padcli._verify.execute.region_runs import Evidence, Mismatch, RegionRunner
from padcli._verify.execute.region_trials import RegionTrials, has_other_shape
from padcli._verify.execute.runs import Runs
from padcli._verify.execute.sessions import Feeds
from padcli._verify.inputs.constraints import COMPARES
from padcli._verify.inputs.edge_values import LARGEST_CONSTANT
from padcli._verify.verdict.assumptions import out_of_range
from padcli._verify.verdict.classify import Finding
from padcli._verify.verdict.coverage import Unchecked, unchecked_at
from padcli._verify.verdict.excuses import Excuses
from padcli._verify.verdict.follow_up import FINITE, FollowUp, Tested
from padcli._verify.verdict.tolerance import Tolerance
from padcli._verify.verdict.witness import WitnessSearch

_GUESSED_RANKS = (2, 0, 1, 3, 4)
# Made-up inputs seldom meet the thresholds and words that these, and ai.onnx.ml, decide by.
_SETTINGS_HIDE = frozenset({"NonMaxSuppression", "RegexFullMatch", "StringNormalizer"}) | {
    *("StringSplit", "TfIdfVectorizer")
}


class RegionChecks:
    """Tests each region once, and hands those that differ to a FollowUp."""

    def __init__(
        self,
        runs: Runs,
        tolerance: Tolerance,
        excuses: Excuses,
        witnesses: WitnessSearch,
        is_strict: bool,
    ) -> None:
        self._runs, self._plan, self._tolerance = runs, runs.plan, tolerance
        self._excuses, self._witnesses, self._is_strict = excuses, witnesses, is_strict
        self._apart: set[Pair | Node] = set()
        self._reset()

    def _reset(self) -> None:
        self._tested: dict[Region, Tested | None] = {}
        self._judged: set[Region | Pair] = set()
        self.follow_up = FollowUp(self._runs, self._witnesses, self._is_strict)
        self.ruled_out = 0  # regions that differ only on values that cannot arise

    @property
    def not_run_alone(self) -> list[Pair]:
        """The ends of the regions that read data, and that only whole runs could test."""
        failed = [m.end for r, tested in self._tested.items() if not tested for m in r.alike]
        ends = [end for end in (*self._plan.uncut, *failed) if end.is_region_output]
        a, b = self._plan.infos
        is_of_data = (end.a in a.data_dependent or end.b in b.data_dependent for end in ends)
        pairs = zip(ends, is_of_data, strict=True)
        return [end for end, of_data in pairs if of_data or end.a.dtype == TensorProto.FLOAT16]

    def branches_run(self) -> set[Graph]:
        """The branches of changed Ifs that have been taken in a region."""
        taken = set()
        for tested in filter(None, self._tested.values()):
            for node in (node for node in tested.region.nodes if node.standard_op == "If"):
                outcomes = tested.evidence.outcomes.get(node.operand(0), ())
                taken |= {b for b in node.subgraphs if (b.attribute == "then_branch") in outcomes}
        return taken

    def never_varied(self) -> set[Pair]:
        """The ends whose result no trial could move, although it is not known to be constant."""
        stuck = [t for t in self._tested.values() if t and len(t.evidence.samples) < 2]
        ends = [member.end for tested in stuck for member in tested.region.alike]
        return {end for end in (*ends, *self.not_run_alone) if not self._is_constant(end.a)}

    @functools.cached_property
    def _ranges(self) -> tuple[ValueRanges, ...]:
        return tuple(ValueRanges(info, self._witnesses.input_ranges) for info in self._plan.infos)

    def _is_constant(self, value: Value) -> bool:
        limits = self._ranges[self._plan.diff.side_of(value.graph)].of(value)
        return limits.low == limits.high

    def differing_versions(self) -> list[Pair]:
        """The nodes in another version whose operator differs alone, for whole runs to probe."""
        tested = (
            self._test(r) for r in self._plan.regions if r.end not in self._plan.compared_pairs
        )
        ops = {node.op for t in tested if t and t.evidence.mismatches for node in t.region.nodes}
        pairs = self._plan.diff.other_versions
        return [pair for pair in pairs if pair.a.producer and pair.a.producer.op in ops]

    def check(self, apart: Collection[Pair | Node], may_generate: bool) -> Finding | None:
        """Test the regions that are new since the last call. A finding is a proven difference."""
        if not self._apart.issuperset(apart):
            self._apart.update(apart)
            self._plan.cut_regions(self._apart)
            self._runs.sample_again()
            self._reset()
        waiting = [region for region in self._plan.regions if region not in self._judged]
        for index, region in enumerate(waiting):
            self._runs.progress("Running the changed regions alone", index, len(waiting))
            self._test(region)
        self._judged.update(region for region in waiting if region in self._tested)
        tested = [each for region in waiting if (each := self._tested.get(region))]
        self._drop_what_cannot_arise([each for each in tested if self._drop_declared(each)])
        for each in tested:
            self._drop_declared(each)
            self.follow_up.unchecked += self._unexercised(each)
        differing = [each for each in tested if each.evidence.mismatches]
        if differing:
            self._plan.compare_too(self.differing_versions())
        ends = {end for end in self.not_run_alone if end not in self._judged}
        self._judged |= ends
        return self.follow_up.run(differing, ends, may_generate)

    def _test(self, region: Region) -> Tested | None:
        """It is put off while the branch that it starts in has not run."""
        if region in self._tested:
            return self._tested[region]
        inputs, done = region.inputs, self._runs.done
        seen = [run for run in done if all(value in run.shapes for value in inputs)]
        seen.sort(key=lambda run: -sum(math.prod(run.shapes[value]) for value in inputs))
        shapes = [{value: run.shapes[value] for value in inputs} for run in seen]
        can_be_seen = all(can_probe(self._runs.a, value) for value in inputs)
        if not seen and can_be_seen and region.end.is_region_output:
            return None
        base, seed = (seen or done)[0], self._runs.search.options.seed
        runner = RegionRunner(region, self._runs.sessions, self._tolerance)
        self._tested[region] = None
        for candidate in [shapes] if seen else self._guessed_shapes(inputs):
            trials = RegionTrials(runner, self._plan.infos, candidate, base.contents, seed)
            evidence = _tried(trials, {})
            if evidence.accepted and (seen or not has_other_shape(evidence)):
                self._tested[region] = Tested(region, trials, base, evidence)
                break
        return self._tested[region]

    def _guessed_shapes(self, inputs: list[Value]) -> Iterator[list[Shapes]]:
        """Where no run shows them, as inside a loop: two sets for each rank that is worth a try."""
        declared = self._runs.a.declared_shapes
        known = {v: declared.get(v) if v.shape is None else v.shape for v in inputs}
        for rank in _GUESSED_RANKS if None in known.values() else _GUESSED_RANKS[:1]:
            free = {v: (None,) * rank if shape is None else shape for v, shape in known.items()}
            yield [{v: tuple(n or size for n in free[v]) for v in inputs} for size in (6, 5)]

    def _drop_declared(self, tested: Tested) -> list[Mismatch]:
        """Leaves, and gives, the mismatches that no caveat covers."""
        found, members = tested.evidence.mismatches, tested.region.alike
        found[:] = [m for m in found if not all(self._excuses.covers(r, m) for r in members)]
        return found

    def _drop_what_cannot_arise(self, differing: list[Tested]) -> None:
        """Try each again, with its inputs kept to the values that the nodes before it can give."""
        retried: dict[Tested, tuple[Evidence, list[tuple[Value, Range]]]] = {}
        for tested in differing:
            members = [member.data_inputs for member in tested.region.alike]
            ranges = [[self._ranges[0].of(value) for value in inputs] for inputs in members]
            limits = dict(zip(members[0], map(_widest, zip(*ranges, strict=True)), strict=True))
            if any(each != Range() for each in limits.values()):
                assumed = [
                    p for inputs in members for p in zip(inputs, limits.values(), strict=True)
                ]
                retried[tested] = _tried(tested.trials, limits), assumed
        relied_on = [
            each for t, (again, own) in retried.items() if _lacks(again, t) for each in own
        ]
        refuted = out_of_range(self._runs, relied_on, self._confirming_feeds())
        for tested, (again, assumed) in retried.items():
            if again.accepted and refuted.isdisjoint(value for value, _ in assumed):
                self.ruled_out += len(tested.region.alike) * (not again.mismatches)
                tested.evidence = again

    def _confirming_feeds(self) -> Iterator[Feeds]:
        usual = self._runs.ordinary_feeds
        yield from usual[:2]
        yield from self._witnesses.edge_feeds(usual[0], FINITE)

    def _unexercised(self, tested: Tested) -> Iterator[Unchecked]:
        if tested.trials.misses_rows:
            yield unchecked_at(tested.region.end, "its table could not be compared in every row")
        end, node = tested.region.end, tested.region.end.a.producer
        hides = node and (node.op in _SETTINGS_HIDE or node.domain == "ai.onnx.ml")
        if hides and end.parameters_changed and not tested.evidence.mismatches:
            first, second = (side.nodes[-1] for side in tested.region.sides)
            if (
                first.schema
                and second.schema
                and first.schema.since_version == second.schema.since_version
            ):
                yield unchecked_at(end, "a setting changed, but no input made that show")
        yield from self._stuck_conditions(tested)

    def _stuck_conditions(self, tested: Tested) -> Iterator[Unchecked]:
        if tested.region.needs_few_trials or tested.trials.traits.held:
            return
        for condition, outcomes in tested.evidence.outcomes.items():
            side = self._plan.diff.side_of(condition.graph)
            ours, theirs = (self._plan.diff.numbering[index] for index in (side, 1 - side))
            node = condition.producer
            is_gate = node and node.op in COMPARES and condition in ours.info.data_dependent
            is_gate = is_gate and not any(each.op == "If" for each in condition.consumers)
            if node and is_gate and len(outcomes) < 2 and ours.of[condition] not in theirs.all:
                bounds = (read_constant(value, 1) for value in node.inputs)
                is_for_infinity = any(
                    b is not None and (abs(b) > LARGEST_CONSTANT).any() for b in bounds
                )
                if not (is_for_infinity or self._is_constant(condition)):
                    reason = "its condition went the same way on every input"
                    yield Unchecked(node, node.label, reason)


def _tried(trials: RegionTrials, ranges: dict[Value, Range]) -> Evidence:
    try:
        return trials.run(ranges)
    except (RejectedError, HaltedError):  # a side does not load alone, or hangs
        return Evidence()


def _lacks(evidence: Evidence, before: Tested) -> bool:
    """Whether some kind of difference has gone."""
    kinds = {each.trial.kind for each in evidence.mismatches}
    return any(each.trial.kind not in kinds for each in before.evidence.mismatches)


def _widest(ranges: Sequence[Range]) -> Range:
    return Range(
        min(each.low for each in ranges),
        max(each.high for each in ranges),
        all(each.is_whole for each in ranges),
        all(each.is_finite for each in ranges),
    )
