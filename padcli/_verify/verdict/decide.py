"""Run until the models are shown to differ or every changed part has been seen to agree."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from padcli._runtimes.process import HaltError, RejectedError
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.diff.regions import isolated
from padcli._verify.execute.runs import RefusalError, Trial, Trials
from padcli._verify.execute.schedule import stages
from padcli._verify.execute.sessions import Feeds, LoadError
from padcli._verify.inputs.edge_values import is_artefact
from padcli._verify.inputs.files import save_inputs
from padcli._verify.verdict.classify import Finding, assess
from padcli._verify.verdict.coverage import (
    Doubt,
    distrusted_by_reference,
    doubt_about,
    doubts,
    grouped,
)
from padcli._verify.verdict.first_difference import describe_feeds, divergence
from padcli._verify.verdict.report import noise_notes, output_table
from padcli._verify.verdict.tolerance import Tolerance
from padcli.errors import FileError
from padcli.reports import VerifyReport

_MAX_ROUNDS, _MAX_FAILED_PARTS = 4, 8
_UNSURE = {
    "hidden": "its result differs, though no output showed that",
    "unstable": "its result differs, but rounding alone can do that here",
}


class Judge:
    def __init__(
        self,
        trials: Trials,
        input_sets: list[Feeds],
        seeds_match: bool,
        parts_agree: Callable[[bytes, bytes], bool] | None = None,
    ) -> None:
        self.trials = trials
        self.plan = trials.plan
        self.options = trials.search.options
        self.tolerance = Tolerance(trials.a, trials.b, self.options)
        self.input_sets = input_sets
        self.seeds_match = seeds_match
        self.parts_agree = parts_agree
        self.tried_alone: dict[Pair, bool] = {}
        self.findings: dict[Trial, Finding] = {}

    def verdict(self) -> VerifyReport:
        try:
            for _ in stages(self.trials, self.input_sets, self._doubts):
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

    def _assess_all(self) -> None:
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            wanted: list[Pair] = []
            for trial in list(self.trials.done):
                outcome = self.findings.get(trial) or assess(self.trials, self.tolerance, trial)
                if isinstance(outcome, list):
                    wanted += outcome
                    outcome = Finding("hidden", trial, trial.gaps, outcome[0])
                if outcome.kind != "agree" and is_artefact(self.plan, outcome):
                    self.trials.done.remove(trial)
                    continue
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
        has_limits = (self.options.rtol, self.options.atol) != (None, None)
        found = found or doubts(self.plan, agreed, has_limits)
        return [
            doubt for doubt in found if not (doubt.witness and self._agrees_alone(doubt.witness))
        ]

    def _agrees_alone(self, witness: Pair) -> bool:
        """Whether the part before `witness` passes by itself, on inputs that are made for it."""
        if witness not in self.tried_alone:
            may_try = (
                not self.trials.bench.on_reference
                and sum(not v for v in self.tried_alone.values()) < _MAX_FAILED_PARTS
            )
            halves = isolated(self.plan, witness) if may_try else None
            self.tried_alone[witness] = bool(
                halves
                and self.parts_agree
                and self.parts_agree(*(h.SerializeToString() for h in halves))
            )
        return self.tried_alone[witness]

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
        reason += ", and every changed node ran" if changed else ""
        notes = (f"{self._fallback()}; onnx.reference ran it",) if sides else ()
        return self._completed(VerifyReport("pass", reason, notes=notes))

    def _completed(self, report: VerifyReport, failing: Feeds | None = None) -> VerifyReport:
        saved = None
        if failing is not None and self.options.save_inputs is not None:
            try:
                saved = str(save_inputs(failing, self.trials.a, Path(self.options.save_inputs)))
            except FileError as error:  # the verdict matters more
                report = replace(report, notes=(f"--save-inputs: {error}", *report.notes))
        outputs = output_table(self.plan, self.tolerance, list(self.findings.values()))
        notes = [*report.notes, *noise_notes(outputs)]
        if any(trial.forced for trial in self.trials.done):
            notes.append("a branch that no input reached was forced to run")
        if alone := sum(self.tried_alone.values()):
            notes.append(f"changed parts that were tried alone, as no input stirred them: {alone}")
        return replace(
            report,
            runs=len(self.trials.natural),
            outputs=outputs,
            changed_nodes=len(self.plan.matching.changed),
            inner_values=len(self.plan.watched) - len(set(self.plan.outputs)),
            notes=tuple(notes),
            saved_inputs=saved,
        )
