"""Run until the models are shown to differ or every changed part has been seen to agree."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from padcli._model.graph import Scope
from padcli._verify.assess import Finding, assess
from padcli._verify.bench import Feeds, LoadError
from padcli._verify.evidence import Doubt, distrusted_by_reference, doubt_about, doubts, grouped
from padcli._verify.generate import STYLES
from padcli._verify.locate import describe_feeds, divergence
from padcli._verify.matching import Pair
from padcli._verify.output_table import noise_notes, output_table
from padcli._verify.runner import HaltError, RejectedError
from padcli._verify.tolerance import Tolerance
from padcli._verify.trials import RefusalError, Trial, Trials, Wish
from padcli._verify.user_inputs import save_inputs
from padcli.reports import VerifyReport

_MORE_RUNS, _MOST_SIZE_RUNS, _MOST_FORCED, _MOST_ROUNDS = 8, 12, 16, 4
_MOST_REVISITED = 6
_UNSURE = {
    "hidden": "its result differs, though no output showed that",
    "unstable": "its result differs, but rounding alone can do that here",
}


class Judge:
    def __init__(self, trials: Trials, input_sets: list[Feeds], seeds_match: bool) -> None:
        self.trials = trials
        self.plan = trials.plan
        self.options = trials.search.options
        self.tolerance = Tolerance(trials.a, trials.b, self.options)
        self.input_sets = input_sets
        self.seeds_match = seeds_match
        self.findings: dict[Trial, Finding] = {}

    def verdict(self) -> VerifyReport:
        try:
            for _ in self._gather():
                self._assess_all()
                differing = [each for each in self.findings.values() if each.kind == "differ"]
                if differing:
                    return self._differ(differing[0])
                if not self._doubts():
                    break
        except RefusalError as refusal:
            shown = describe_feeds(refusal.feeds or {})
            notes = (f"inputs: {', '.join(f'{name} {kind}' for name, kind in shown.items())}",)
            report = VerifyReport("differ", str(refusal), notes=notes if shown else ())
            return self._completed(report, refusal.feeds)
        except (HaltError, LoadError, RejectedError) as halt:
            return self._completed(VerifyReport("inconclusive", str(halt)))
        return self._without_difference()

    def _gather(self) -> Iterator[None]:
        """Add runs, in stages that cost more and prove less, until the caller has enough."""
        trials, search = self.trials, self.trials.search
        complete = [s for s in self.input_sets if all(v.name in s for v in search.required)]
        partial = [s for s in self.input_sets if not any(s is each for each in complete)]
        only_given = bool(complete) and not partial and self.options.runs is None
        count = 0 if only_given else self.options.runs or search.usual_runs()
        wishes: list[Wish] = [(0, given, {}) for given in complete]
        wishes += [(run, given, {}) for given in partial or [{}] for run in range(count)]
        self._first_runs(wishes, len(complete))
        if count and self.options.runs is None:
            self._revisit_rare_bodies()
        yield
        base = partial[0] if partial else {}
        if search.required and not only_given:
            trials.add([(run, base, {}) for run in range(count, count + _MORE_RUNS)])
            yield
            sizes = itertools.islice(search.special_sizes(), _MOST_SIZE_RUNS)
            trials.add([(0, base, each) for each in sizes])
            self._revisit_rare_bodies()
            yield
        forced: set[frozenset[Scope]] = set()
        while len(forced) < _MOST_FORCED:
            ways = (self.plan.forcing(doubt.unrun) for doubt in self._doubts() if doubt.unrun)
            branches = next((way for way in ways if way and frozenset(way) not in forced), None)
            if branches is None:
                return
            forced.add(frozenset(branches))
            trials.add(wishes[: len(STYLES)], branches)
            yield

    def _first_runs(self, wishes: list[Wish], complete_sets: int) -> None:
        trials, search = self.trials, self.trials.search
        found = trials.add(wishes)
        if not found and search.complaint and search.complaint.lacks_kernel:
            trials.load_errors[trials.a.label] = LoadError(trials.a, search.complaint)
            trials.bench.use_reference(trials.a)
            found = trials.add(wishes)
        if sum(trial.wish < complete_sets for trial in found) < complete_sets:
            raise HaltError(f"{trials.a.label} does not run on --inputs: {search.complaint}")
        if not found:
            raise HaltError(
                f"{trials.a.label} ran on none of the inputs that were tried ({search.complaint}); "
                "give valid ones with --inputs, --dim or --input-range"
            )
        if not all(pair in trial.gaps for trial in found for pair in self.plan.outputs):
            raise HaltError("an output has a type that cannot be read from the runtime")
        trials.check_functions_load()

    def _revisit_rare_bodies(self) -> None:
        """A branch that one value of a switch selects has seen one kind of data. Show it all."""
        trials, revisits = self.trials, 0
        for scope in self.plan.must_run:
            reached = [trial for trial in trials.done if scope in trial.a.ran | trial.b.ran]
            if 0 < len(reached) < len(STYLES) - 1 and revisits < _MOST_REVISITED:
                revisits += 1
                trials.add(trials.search.variations(reached[0].feeds, self.input_sets))

    def _assess_all(self) -> None:
        for rounds_left in reversed(range(_MOST_ROUNDS)):
            wanted: list[Pair] = []
            for trial in self.trials.done:
                outcome = self.findings.get(trial) or assess(self.trials, self.tolerance, trial)
                if isinstance(outcome, list):
                    wanted += outcome
                    outcome = Finding("hidden", trial, trial.gaps, outcome[0])
                self.findings[trial] = outcome
                if outcome.kind == "differ":
                    return
            if not wanted or not rounds_left:
                return
            self.plan.watched |= dict.fromkeys(wanted)
            self.findings.clear()
            self.trials.repeat()

    def _doubts(self) -> list[Doubt]:
        unsure = [each for each in self.findings.values() if each.kind in _UNSURE]
        agreed = [trial for trial, each in self.findings.items() if each.kind not in _UNSURE]
        found = [
            doubt_about(
                self.plan.witnesses.get(each.start, [each.start])[0],
                "it differs when a branch is forced" if each.trial.forced else _UNSURE[each.kind],
            )
            for each in unsure
            if each.start
        ]
        return found or doubts(self.plan, agreed)

    def _differ(self, finding: Finding) -> VerifyReport:
        assert finding.output is not None
        gap = finding.trial.gaps[finding.output]
        name = self.trials.a.main.outputs[self.plan.outputs.index(finding.output)].name
        how = (
            f" by {gap.error:.1e} of its magnitude"
            if math.isfinite(gap.error)
            else f": {gap.detail}"
        )
        report = VerifyReport(
            "differ", f"output {name} differs{how}", divergence=divergence(self.plan, finding)
        )
        if self.trials.bench.on_reference:
            reason = (
                f"{self._fallback()}; onnx.reference, which has faults, says that {report.reason}"
            )
            if self.trials.a.is_random:  # the two draw different numbers, so the gap says nothing
                self.findings.clear()
                return self._completed(VerifyReport("inconclusive", self._fallback()))
            report = replace(report, verdict="inconclusive", reason=reason)
        elif not self.seeds_match:
            reason = f"{report.reason}, but the models' random operators cannot be seeded alike"
            report = replace(report, verdict="inconclusive", reason=reason)
        return self._completed(report, finding.trial.feeds)

    def _fallback(self) -> str:
        return str(next(iter(self.trials.load_errors.values())))

    def _without_difference(self) -> VerifyReport:
        on_reference = [s in self.trials.bench.on_reference for s in self.plan.subjects]
        sides = [side for side, is_on in enumerate(on_reference) if is_on]
        if open_doubts := self._doubts() + distrusted_by_reference(self.plan, sides):
            hidden = next((f for f in self.findings.values() if f.kind in _UNSURE), None)
            shown = hidden if hidden and hidden.start in hidden.gaps else None
            report = VerifyReport(
                "inconclusive",
                "no output was shown to differ, but some of what changed is unchecked",
                unchecked=grouped(open_doubts),
                divergence=divergence(self.plan, shown) if shown else None,
            )
            return self._completed(report, hidden.trial.feeds if hidden else None)
        if sides == [1]:  # the first model runs where the second does not
            reason = f"{self._fallback()}; in onnx.reference it matches"
            return self._completed(VerifyReport("inconclusive", reason))
        runs, changed = len(self.trials.natural), len(self.plan.matching.changed)
        reason = f"the outputs agree on {runs} set{'s' * (runs > 1)} of inputs"
        reason += ", reaching every change" if changed else "; no node changed its meaning"
        notes = (f"{self._fallback()}; onnx.reference ran it",) if sides else ()
        return self._completed(VerifyReport("pass", reason, notes=notes))

    def _completed(self, report: VerifyReport, failing: Feeds | None = None) -> VerifyReport:
        saved = None
        if failing is not None and self.options.save_inputs is not None:
            saved = str(save_inputs(failing, self.trials.a, Path(self.options.save_inputs)))
        outputs = output_table(self.plan, self.tolerance, list(self.findings.values()))
        notes = [*report.notes, *noise_notes(outputs)]
        if any(trial.forced for trial in self.trials.done):
            notes.append("a branch that no input reached was forced to run")
        return replace(
            report,
            runs=len(self.trials.natural),
            outputs=outputs,
            changed_nodes=len(self.plan.matching.changed),
            inner_values=len(self.plan.watched) - len(set(self.plan.outputs)),
            notes=tuple(notes),
            saved_inputs=saved,
        )
