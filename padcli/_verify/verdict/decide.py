"""Run until the models are shown to differ or every changed region has been seen to agree."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from padcli._runtimes.process import InconclusiveError, RejectedError
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.diff.regions import extract_region
from padcli._verify.execute.runs import Run, Runs, SecondModelError
from padcli._verify.execute.schedule import stages
from padcli._verify.execute.sessions import Feeds, LoadError
from padcli._verify.inputs.edge_values import is_overflow_only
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
from padcli._verify.verdict.first_difference import describe_feeds, divergence
from padcli._verify.verdict.report import noise_notes, output_table
from padcli._verify.verdict.tolerance import Tolerance
from padcli.errors import FileError
from padcli.reports import VerifyReport

_MAX_ROUNDS, _MAX_FAILED_REGIONS = 4, 8
_UNCONFIRMED = "the runtime did not confirm a constant or a shape that padcli computed for it"
_INCONCLUSIVE_REASONS = {
    "hidden": "its result differs, though no output showed that",
    "unstable": "its result differs, but rounding alone can do that here",
}


class Verifier:
    """Asks for runs stage by stage, and turns their findings into a report."""

    def __init__(
        self,
        runs: Runs,
        input_sets: list[Feeds],
        seeds_match: bool,
        regions_agree: Callable[[bytes, bytes], bool] | None = None,
    ) -> None:
        self.runs = runs
        self.plan = runs.plan
        self.options = runs.search.options
        self.tolerance = Tolerance(runs.a, runs.b, self.options)
        self.input_sets = input_sets
        self.seeds_match = seeds_match
        self.regions_agree = regions_agree
        self.tried_alone: dict[Pair, bool] = {}
        self.findings: dict[Run, Finding] = {}
        self._unconfirmed_after: dict[tuple[Run, ...], list[Unchecked]] = {}

    def verdict(self) -> VerifyReport:
        try:
            for _ in stages(self.runs, self.input_sets, self._unchecked):
                self._classify_all()
                differing = [each for each in self.findings.values() if each.kind == "differ"]
                if differing:
                    return self._differ(differing[0])
                if not self._unchecked():
                    break
        except SecondModelError as failure:
            shown = describe_feeds(failure.feeds or {})
            notes = (f"inputs: {', '.join(f'{name} {kind}' for name, kind in shown.items())}",)
            report = VerifyReport("differ", str(failure), notes=notes if shown else ())
            return self._completed(report, failure.feeds)
        except (InconclusiveError, LoadError, RejectedError) as error:
            return self._completed(VerifyReport("inconclusive", str(error)))
        return self._without_difference()

    def _classify_all(self) -> None:
        for rounds_left in reversed(range(_MAX_ROUNDS)):
            wanted: list[Pair] = []
            for run in list(self.runs.done):
                outcome = self.findings.get(run) or classify(self.runs, self.tolerance, run)
                if isinstance(outcome, list):
                    wanted += outcome
                    outcome = Finding("hidden", run, run.differences, outcome[0])
                if outcome.kind != "agree" and is_overflow_only(self.plan, outcome):
                    self.runs.done.remove(run)
                    continue
                self.findings[run] = outcome
                if outcome.kind == "differ":
                    return
            if not wanted or not rounds_left:
                return
            self.plan.probed |= dict.fromkeys(wanted)
            self.findings.clear()
            self.runs.repeat()

    def _unchecked(self) -> list[Unchecked]:
        found, agreed = [], []
        for run, finding in self.findings.items():
            reason = _INCONCLUSIVE_REASONS.get(finding.kind)
            if reason is None:
                agreed.append(run)
            elif finding.start:
                end = self.plan.compared_pairs.get(finding.start, [finding.start])[0]
                reason = "it differs when a branch is forced" if run.forced else reason
                found.append(unchecked_at(end, reason))
        user_set_tolerance = (self.options.rtol, self.options.atol) != (None, None)
        found = found or find_unchecked(self.plan, agreed, user_set_tolerance)
        found = [item for item in found if not (item.pair and self._agrees_alone(item.pair))]
        return found or self._unconfirmed()

    def _unconfirmed(self) -> list[Unchecked]:
        """This costs a load and some runs, so it comes last, and once for the runs so far."""
        key, assumed = tuple(self.runs.done), self.plan.assumed
        if key not in self._unconfirmed_after:
            self._unconfirmed_after[key] = [
                Unchecked(assumed[value], assumed[value].label, _UNCONFIRMED, unrun=value.graph)
                for value in unconfirmed(self.runs, assumed)
            ]
        return self._unconfirmed_after[key]

    def _agrees_alone(self, pair: Pair) -> bool:
        """Whether the region before `pair` passes by itself, on inputs that are made for it."""
        if pair not in self.tried_alone:
            may_try = (
                not self.runs.sessions.on_reference
                and sum(not v for v in self.tried_alone.values()) < _MAX_FAILED_REGIONS
            )
            region = extract_region(self.plan, pair) if may_try else None
            self.tried_alone[pair] = bool(
                region
                and self.regions_agree
                and self.regions_agree(region.a.SerializeToString(), region.b.SerializeToString())
                and not unconfirmed(self.runs, dict.fromkeys(region.assumed))
            )
        return self.tried_alone[pair]

    def _differ(self, finding: Finding) -> VerifyReport:
        assert finding.output is not None
        difference = finding.run.differences[finding.output]
        name = self.runs.a.main.outputs[self.plan.outputs.index(finding.output)].name
        how = f": {difference.detail}"
        if math.isfinite(difference.error):
            how = f" by {difference.error:.1e} of its magnitude"
        report = VerifyReport(
            "differ", f"output {name} differs{how}", divergence=divergence(self.plan, finding)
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
        return self._completed(report, finding.run.feeds)

    def _fallback(self) -> str:
        return str(next(iter(self.runs.load_errors.values())))

    def _without_difference(self) -> VerifyReport:
        on_reference = [s in self.runs.sessions.on_reference for s in self.plan.infos]
        sides = [side for side, is_on in enumerate(on_reference) if is_on]
        if unchecked := self._unchecked() + unreliable_on_reference(self.plan, sides):
            unsure = (f for f in self.findings.values() if f.kind in _INCONCLUSIVE_REASONS)
            hidden = next(unsure, None)
            shown = hidden if hidden and hidden.start in hidden.differences else None
            report = VerifyReport(
                "inconclusive",
                "no output was shown to differ, but some of what changed is unchecked",
                unchecked=grouped(unchecked),
                divergence=divergence(self.plan, shown) if shown else None,
            )
            return self._completed(report, hidden.run.feeds if hidden else None)
        if sides == [1]:  # the first model runs where the second does not
            reason = f"{self._fallback()}; in onnx.reference it matches"
            return self._completed(VerifyReport("inconclusive", reason))
        count, changed = len(self.runs.unforced), len(self.plan.diff.changed)
        reason = f"the outputs agree on {count} {'sets' if count > 1 else 'set'} of inputs"
        reason += ", and every changed node ran" if changed else ""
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
        notes = [*report.notes, *noise_notes(outputs)]
        if any(run.forced for run in self.runs.done):
            notes.append("a branch that no input reached was forced to run")
        if alone := sum(self.tried_alone.values()):
            notes.append(f"changed parts that were tried alone, as no input stirred them: {alone}")
        return replace(
            report,
            runs=len(self.runs.unforced),
            outputs=outputs,
            changed_nodes=len(self.plan.diff.changed),
            inner_values=len(self.plan.probed) - len(set(self.plan.outputs)),
            notes=tuple(notes),
            saved_inputs=saved,
        )
