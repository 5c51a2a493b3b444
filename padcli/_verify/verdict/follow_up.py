"""Find out what a region's difference means: a failure, a warning, or something unchecked."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from padcli._ir.node_groups import name_nodes
from padcli._spec.caveats import Caveat
from padcli._spec.traits import DATA_DEPENDENT_SHAPE
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.diff.regions import Region
from padcli._verify.execute.region_runs import Evidence, Mismatch
from padcli._verify.execute.region_trials import RegionTrials
from padcli._verify.execute.runs import ColumnsRequest, Run, Runs
from padcli._verify.execute.sessions import Feeds
from padcli._verify.inputs.edge_values import Kind
from padcli._verify.inputs.search import InputRequest
from padcli._verify.verdict.classify import Finding
from padcli._verify.verdict.coverage import Unchecked, grouped, unchecked_at
from padcli._verify.verdict.witness import WitnessSearch, starts_in

FINITE: tuple[Kind, ...] = ("finite", "large-integer")
_NONFINITE: tuple[Kind, ...] = ("nan", "infinity")
_HEADINGS = {caveat.key: caveat.heading for caveat in Caveat}
_OTHER_INPUTS = "results can differ on other inputs than the samples"
_RULE_IT_OUT = "pass --input-range if such values cannot arise, or --inputs that show them"
_USE_SAMPLES = "--input-range does not rule such values out; pass --inputs to judge by your samples"
_MAX_NAMED, _MAX_FOLLOWED = 3, 8


@dataclass(eq=False)
class Tested:
    """A region, with what running it alone has shown."""

    region: Region
    trials: RegionTrials
    base: Run  # that gave it its shapes
    evidence: Evidence

    def mismatch(self, *kinds: Kind) -> Mismatch | None:
        found = [each for each in self.evidence.mismatches if each.trial.kind in kinds]
        return min(found, key=lambda each: each.is_lost_in_first, default=None)


class FollowUp:
    """Looks for model inputs that show each difference, and gathers those that none shows."""

    def __init__(self, runs: Runs, witnesses: WitnessSearch, is_strict: bool) -> None:
        self._runs, self._witnesses, self._is_strict = runs, witnesses, is_strict
        self._warned: dict[str, list[Unchecked]] = {}
        self._hint = _USE_SAMPLES if runs.search.options.input_ranges else _RULE_IT_OUT
        self.unchecked: list[Unchecked] = []

    def run(
        self, differing: list[Tested], not_run_alone: set[Pair], may_generate: bool
    ) -> Finding | None:
        """A finding is a proven difference."""
        if finding := self._in_small_columns(differing):
            return finding
        if not may_generate:
            self._warn_beside_samples(differing)
            return None
        return (
            self._on_finite_values(differing)
            or self._on_other_sizes(differing)
            or self._on_nonfinite_values(differing)
            or self._in_whole_runs_only(not_run_alone)
        )

    def warnings(self) -> Iterator[str]:
        for heading, items in self._warned.items():
            parts = [f"{name_nodes(group)} {group.reason}".rstrip() for group in grouped(items)]
            rest = ["and others"] * (len(parts) > _MAX_NAMED)
            yield f"{heading}: {'; '.join([*parts[:_MAX_NAMED], *rest])}"

    def _search(self, differing: Sequence[Tested], feeds: Iterator[Feeds]) -> Finding | None:
        requests = (InputRequest(0, each, is_optional=True) for each in feeds)
        is_wanted = starts_in([tested.region for tested in differing], self._runs)
        return self._witnesses.first(requests, is_wanted) if differing else None

    def _edge_feeds(self, differing: Sequence[Tested], kinds: Sequence[Kind]) -> Iterator[Feeds]:
        for tested in differing[:_MAX_FOLLOWED]:
            found = [each for each in tested.evidence.mismatches if each.trial.kind in kinds]
            for mismatch in found[:2]:
                yield from self._witnesses.same_values(tested.base.feeds, mismatch.trial)
        numbers = sorted({n for t in differing for side in t.trials.traits.numbers for n in side})
        for base in list(dict.fromkeys(tested.base for tested in differing))[:2]:
            yield from self._witnesses.edge_feeds(base.feeds, kinds, numbers)

    def _in_small_columns(self, differing: list[Tested]) -> Finding | None:
        small = [t for t in differing if any(m.is_in_small_column for m in t.evidence.mismatches)]
        feeds = self._runs.ordinary_feeds[:_MAX_FOLLOWED] if small else []
        requests = (ColumnsRequest(0, each, is_optional=True) for each in feeds)
        return self._witnesses.first(requests, starts_in([t.region for t in small], self._runs))

    def _on_finite_values(self, differing: list[Tested]) -> Finding | None:
        found = {tested: each for tested in differing if (each := tested.mismatch(*FINITE))}
        feeds = self._edge_feeds(list(found), FINITE)
        if finding := self._search(list(found), feeds):
            return finding
        for tested, mismatch in found.items():
            if mismatch.is_lost_in_first:
                reason = f"on {mismatch.trial.name}, only the first model gives NaN or an infinity"
                self._warn(_HEADINGS["nan"], tested, reason)
            else:
                reason = f"alone it differs on {mismatch.trial.name}, but no input made that show"
                self.unchecked += _each_member(tested, reason, self._hint)
        return None

    def _on_other_sizes(self, differing: list[Tested]) -> Finding | None:
        """A size that the whole model does not take, or does not pass on, cannot arise."""
        selects = any(node.op in DATA_DEPENDENT_SHAPE for node in self._runs.a.order)
        selects |= any(each.sets_size for each in self._runs.search.constraints.inputs.values())
        found = [
            (t, m.trial)
            for t in differing
            for m in t.evidence.mismatches
            if m.trial.size is not None
        ]
        for tested, trial in sorted(found, key=lambda each: (each[1].may_be_tied, each[1].size)):
            finding, could_try = self._witnesses.at_size(tested.base, trial)
            is_empty = finding is not None and 0 in finding.run.request.sizes.values()
            if finding and finding.kind == "differ" and (self._is_strict or not is_empty):
                return finding
            may_arise = not (finding or trial.may_be_tied)
            if trial.size == 0 and (is_empty or (selects and may_arise)):
                self._warn(_HEADINGS["empty"], tested)
            elif finding or (may_arise and not could_try):
                reason = f"alone it differs on {trial.name}, but no input made that show"
                self.unchecked += _each_member(tested, reason, self._hint)
        return None

    def _on_nonfinite_values(self, differing: list[Tested]) -> Finding | None:
        found = [t for t in differing if t.mismatch(*_NONFINITE) and not t.mismatch("finite")]
        # Finite inputs may turn into NaN on the way, and then no warning will do.
        inner = [t for t in found if not all(value.is_input for value in t.region.data_inputs)]
        feeds = (
            f for t in inner[:1] for f in self._witnesses.edge_feeds(t.base.feeds, FINITE, few=True)
        )
        if finding := self._search(inner, feeds):
            return finding
        if self._is_strict and (
            finding := self._search(found, self._edge_feeds(found, _NONFINITE))
        ):
            return finding
        for tested, kind in itertools.product(found, _NONFINITE):
            if tested.mismatch(kind):
                self._warn(_HEADINGS[kind], tested)
        return None

    def _in_whole_runs_only(self, ends: set[Pair]) -> Finding | None:
        if not ends or self._runs.sessions.on_reference:
            return None
        feeds = self._witnesses.edge_feeds(self._runs.ordinary_feeds[0], FINITE)
        standing_for = self._runs.plan.compared_pairs

        def is_wanted(finding: Finding) -> bool:
            is_theirs = any(not ends.isdisjoint(standing_for.get(s, ())) for s in finding.starts)
            return finding.kind == "differ" and (is_theirs or not finding.starts)

        return self._witnesses.first(
            (InputRequest(0, f, is_optional=True) for f in feeds), is_wanted
        )

    def _warn_beside_samples(self, differing: list[Tested]) -> None:
        """The user asked for a verdict on their samples, so other inputs are only warned of."""
        for tested in differing:
            for trial in {m.trial.kind: m.trial for m in tested.evidence.mismatches[::-1]}.values():
                reason = f"alone it differs on {trial.name}"
                self._warn(_HEADINGS.get(trial.kind, _OTHER_INPUTS), tested, reason)

    def _warn(self, heading: str, tested: Tested, detail: str = "") -> None:
        reason = f"({detail})" if detail else ""
        if self._is_strict:
            self.unchecked += _each_member(
                tested, f"{heading} {reason}".rstrip(), "leave out --strict"
            )
        else:
            self._warned.setdefault(heading, []).extend(_each_member(tested, reason, ""))


def _each_member(tested: Tested, reason: str, hint: str) -> list[Unchecked]:
    return [unchecked_at(member.end, reason, hint) for member in tested.region.alike]
