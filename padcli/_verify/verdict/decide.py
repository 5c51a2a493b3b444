"""Run until the models are shown to differ or every changed region has been seen to agree."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

from padcli._runtimes.process import InconclusiveError, RejectedError
from padcli._spec.caveats import CaveatLog
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.diff.interface import wrong_output_shape
from padcli._verify.execute.runs import Run, Runs, SecondModelError
from padcli._verify.execute.schedule import Schedule
from padcli._verify.execute.sessions import Feeds, LoadError
from padcli._verify.inputs.files import save_inputs
from padcli._verify.verdict.assumptions import unconfirmed
from padcli._verify.verdict.classify import Finding, classify
from padcli._verify.verdict.coverage import (
    Unchecked,
    find_unchecked,
    grouped,
    unchecked_at,
    unreliable_on_reference,
)
from padcli._verify.verdict.excuses import Excuses
from padcli._verify.verdict.first_difference import describe_feeds, divergence
from padcli._verify.verdict.region_checks import RegionChecks
from padcli._verify.verdict.report import noise_notes, output_table
from padcli._verify.verdict.tolerance import Tolerance
from padcli._verify.verdict.witness import WitnessSearch
from padcli.errors import FileError
from padcli.reports import VerifyReport

_MAX_ROUNDS = 4
_UNCONFIRMED = "the runtime did not confirm a constant or a shape that padcli computed for it"
_INCONCLUSIVE_REASONS = {
    "hidden": "its result differs, though no output showed that",
    "unstable": "its result differs, but rounding alone can do that here",
}


class Verifier:
    """Asks for runs stage by stage, and turns their findings into a report."""

    def __init__(
        self, runs: Runs, samples: list[Feeds], seeds_match: bool, caveats: CaveatLog
    ) -> None:
        self.runs = runs
        self.plan = runs.plan
        self.options = runs.search.options
        self.tolerance = Tolerance(runs.a, runs.b, self.options)
        self.seeds_match = seeds_match
        self.schedule = Schedule(runs, samples)
        self.excuses = Excuses(runs, self.tolerance, caveats)
        witnesses = WitnessSearch(runs, self._judge_edge_run, self.schedule.given)
        self.regions = RegionChecks(
            runs, self.tolerance, self.excuses, witnesses, caveats.is_strict
        )
        self.findings: dict[Run, Finding] = {}
        self._unconfirmed_after: dict[tuple[Run, ...], list[Unchecked]] = {}

    def verdict(self) -> VerifyReport:
        try:
            for may_stop in self.schedule.stages(self._unchecked):
                differing = self._classify_all() or (self._check_regions() if may_stop else None)
                if differing:
                    return self._differ(differing)
                if may_stop and not self._unchecked():
                    break
            return self._without_difference()
        except SecondModelError as failure:
            return self._completed(VerifyReport("differ", str(failure)))
        except (InconclusiveError, LoadError, RejectedError) as error:
            return self._completed(VerifyReport("inconclusive", str(error)))

    def _judge(self, run: Run) -> Finding | list[Pair] | None:
        """None if the run shows nothing, as when a declared caveat made the second model fail."""
        outcome = classify(self.runs, self.tolerance, run)
        for _ in range(_MAX_ROUNDS):
            if isinstance(outcome, list) or outcome.agrees or not self.excuses.apply(outcome):
                break
            if run.is_void:
                return None
            outcome = classify(self.runs, self.tolerance, run)
        return outcome

    def _judge_edge_run(self, run: Run) -> Finding | None:
        outcome = self._judge(run)
        return outcome if isinstance(outcome, Finding) else None

    def _classify_all(self) -> Finding | None:
        """The first finding that differs. If a run asks for more probes, all runs get them."""
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            watched = len(self.plan.probed), len(self.plan.compared_pairs)
            differing = self._classify_new(may_probe=rounds_left > 0)
            if watched == (len(self.plan.probed), len(self.plan.compared_pairs)):
                break
            self.findings.clear()
            self.runs.repeat()
        for finding in self.findings.values():
            if finding.agrees and not differing:
                finding.run.release()
        return differing

    def _classify_new(self, may_probe: bool) -> Finding | None:
        for run in [run for run in self.runs.done if run not in self.findings]:
            outcome = self._judge(run)
            if outcome is None:
                self.runs.done.remove(run)
                continue
            if isinstance(outcome, list):
                self.plan.probed |= dict.fromkeys(outcome if may_probe else ())
                outcome = Finding("hidden", run, run.differences, tuple(outcome))
            self.findings[run] = outcome
            if may_probe and outcome.output and not outcome.starts:
                self.plan.compare_too(self.regions.differing_versions())
            if outcome.kind == "differ":
                return outcome
        return None

    def _check_regions(self) -> Finding | None:
        if not self.runs.ordinary_feeds:
            raise InconclusiveError(
                "every run met a declared caveat, so none could be compared; "
                "give other inputs with --inputs or --verify-dim"
            )
        apart = {item for finding in self.findings.values() for item in finding.apart}
        finding = self.regions.check(apart, self.schedule.may_generate)
        if finding:
            self.runs.done.append(finding.run)
            self.findings[finding.run] = finding
        return finding

    def _unchecked(self) -> list[Unchecked]:
        found, agreed = [], []
        for run, finding in self.findings.items():
            reason, start = _INCONCLUSIVE_REASONS.get(finding.kind), finding.start or finding.output
            if reason is None:
                agreed.append(run)
            elif start:
                end = self.plan.compared_pairs.get(start, [start])[0]
                reason = "it differs when a branch is forced" if run.forced else reason
                found.append(unchecked_at(end, reason))
        found = found or find_unchecked(
            self.plan, agreed, self.regions.branches_run(), self.regions.never_varied()
        )
        return [*found, *self.regions.follow_up.unchecked] or self._unconfirmed()

    def _unconfirmed(self) -> list[Unchecked]:
        """This costs a load and some runs, so it comes last, and once for the runs so far."""
        key, assumed = tuple(self.runs.done), self.plan.assumed
        if key not in self._unconfirmed_after:
            self._unconfirmed_after[key] = [
                Unchecked(assumed[value], assumed[value].label, _UNCONFIRMED, unrun=value.graph)
                for value in unconfirmed(self.runs, assumed)
            ]
        return self._unconfirmed_after[key]

    def _differ(self, finding: Finding) -> VerifyReport:
        run = finding.run
        source = getattr(run.request.given, "source", None)
        notes: tuple[str, ...] = (f"the sample is {source}",) if source else ()
        if finding.output is None:
            reason = f"{self.runs.b.label} rejects inputs that {self.runs.a.label} accepts"
            shown = ", ".join(f"{name} {kind}" for name, kind in describe_feeds(run.feeds).items())
            notes += (f"inputs: {shown}",) if shown else ()
            report = VerifyReport("differ", f"{reason}: {run.rejection}", notes=notes)
            return self._completed(report, run.feeds)
        difference = run.differences[finding.output]
        name = self.runs.a.main.outputs[self.plan.outputs.index(finding.output)].name
        how = f": {difference.detail}"
        if math.isfinite(difference.error):
            how = f" by {difference.error:.1e} of its magnitude"
        start = divergence(self.plan, finding)
        report = VerifyReport(
            "differ", f"output {name} differs{how}", divergence=start, notes=notes
        )
        if self.runs.sessions.on_reference:
            reason = (
                f"{self._fallback()}; onnx.reference, which has faults, says that {report.reason}"
            )
            if self.runs.a.is_random:  # the two runtimes draw different numbers
                self.findings.clear()
                return self._completed(VerifyReport("inconclusive", self._fallback()))
            report = replace(report, verdict="inconclusive", reason=reason)
        elif not self.seeds_match:
            reason = f"{report.reason}, but the models' random operators cannot be seeded alike"
            report = replace(report, verdict="inconclusive", reason=reason)
        return self._completed(report, run.feeds)

    def _fallback(self) -> str:
        return str(next(iter(self.runs.load_errors.values())))

    def _without_difference(self) -> VerifyReport:
        a, b = self.plan.infos
        for run in self.runs.unforced:
            shapes = [run.output_shapes.get(pair) for pair in self.plan.outputs]
            if complaint := wrong_output_shape(a.proto, b.proto, shapes, (a.label, b.label)):
                return self._completed(VerifyReport("differ", complaint), run.feeds)
        on_reference = [s in self.runs.sessions.on_reference for s in self.plan.infos]
        sides = [side for side, is_on in enumerate(on_reference) if is_on]
        if unchecked := self._unchecked() + unreliable_on_reference(self.plan, sides):
            hidden = next((each for each in self.findings.values() if not each.agrees), None)
            is_shown = hidden and (hidden.start or hidden.output) in hidden.differences
            report = VerifyReport(
                "inconclusive",
                "no output was shown to differ, but some of what changed is unchecked",
                unchecked=grouped(unchecked),
                divergence=divergence(self.plan, hidden) if hidden and is_shown else None,
            )
            return self._completed(report, hidden.run.feeds if hidden else None)
        if sides == [1]:  # the first model runs where the second does not
            reason = f"{self._fallback()}; in onnx.reference it matches"
            return self._completed(VerifyReport("inconclusive", reason))
        count = len(self.runs.unforced)
        reason = f"the outputs agree on {count} {'sets' if count > 1 else 'set'} of inputs"
        reason += ", and every changed node ran" if self.plan.diff.changed else ""
        notes = (f"{self._fallback()}; onnx.reference ran it",) if sides else ()
        return self._completed(VerifyReport("pass", reason, notes=notes))

    def _completed(self, report: VerifyReport, failing: Feeds | None = None) -> VerifyReport:
        saved = None
        if failing is not None and self.options.save_inputs is not None:
            try:
                saved = str(save_inputs(failing, self.runs.a, Path(self.options.save_inputs)))
            except FileError as error:  # the verdict matters more
                report = replace(report, notes=(f"--save-inputs: {error}", *report.notes))
        outputs = output_table(self.plan, self.tolerance, list(self.findings.values()))
        changed = {*self.plan.diff.changed}
        changed.update(
            v.producer for p in self.plan.diff.other_versions for v in (p.a, p.b) if v.producer
        )
        return replace(
            report,
            runs=len(self.runs.unforced),
            outputs=outputs,
            changed_nodes=len(changed),
            inner_values=len(self.plan.probed) - len(set(self.plan.outputs)),
            notes=(*report.notes, *noise_notes(outputs), *self._notes()),
            saved_inputs=saved,
            warnings=tuple(self.regions.follow_up.warnings()),
        )

    def _notes(self) -> list[str]:
        notes = []
        if any(run.forced for run in self.runs.done):
            notes.append("a branch that no input reached was forced to run")
        if self.excuses.used:
            kinds = ", ".join(caveat.key for caveat in self.excuses.used)
            notes.append(f"a difference was seen where a declared caveat allows one: {kinds}")
        if count := self.regions.ruled_out:
            notes.append(f"changed regions that differ only on values that cannot arise: {count}")
        if count := len(self.regions.not_run_alone):
            notes.append(f"changed regions that could be tested only in whole runs: {count}")
        return notes
