"""From the noise in each run to a verdict."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from padcli._io.utf8 import text
from padcli._progress import Progress
from padcli._runtimes.process import InconclusiveError, RejectedError
from padcli._verify.deployed.installed import check_file
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.sessions import Feeds, LoadError, SessionCache
from padcli._verify.inputs.files import save_inputs
from padcli._verify.inputs.samples import Sample
from padcli._verify.inputs.search import InputSearch
from padcli._verify.precision.layers import trace_layers
from padcli._verify.precision.noise import Noise, decibels, measure_noise
from padcli._verify.precision.runs import NoiseRun, cast_for, probing, run_first_model
from padcli.errors import FileError
from padcli.reports import OutputNoise, PrecisionReport, VerifyReport

_MAX_TRACED_RUNS = 4  # each loads both models again, and writes all their values to disk


class NoiseJudge:
    """Runs both models, and holds each output to the least signal-to-noise ratio."""

    def __init__(
        self,
        a: ModelInfo,
        b: ModelInfo,
        sessions: SessionCache,
        search: InputSearch,
        progress: Progress,
        strict: bool,
    ) -> None:
        self.a, self.b = a, b
        self.sessions = sessions
        self.search = search
        self.progress = progress
        self.strict = strict
        self.min_snr = search.options.min_snr

    def verdict(self, samples: Sequence[Sample]) -> VerifyReport:
        try:
            runs = run_first_model(self.a, self.sessions, self.search, samples, self.progress)
            if failure := self._run_second_model(runs):
                return failure
        except (InconclusiveError, LoadError) as error:
            return VerifyReport("inconclusive", str(error))
        names = [text(info.name) for info in self.a.proto.graph.output]
        totals = [sum((run.outputs[i] for run in runs), Noise()) for i in range(len(names))]
        if not any(total.signal or total.share for total in totals):
            reason = "the outputs hold no signal to measure; give real data with --inputs"
            return VerifyReport("inconclusive", reason, runs=len(runs))
        outputs = [self._output(name, i, totals[i], runs) for i, name in enumerate(names)]
        report = self._judged(PrecisionReport(self.min_snr, tuple(outputs)), runs)
        empty = [n for n, total in zip(names, totals, strict=True) if not total.elements]
        if empty and report.verdict == "pass":
            reason = f"output {empty[0]} never held a finite number; give real data with --inputs"
            report = replace(report, verdict="inconclusive", reason=reason)
        if self.min_snr is None:
            return report
        worst_first = sorted(runs, key=lambda run: -run.worst_share)
        report = self._with_layers(report, [run.feeds for run in worst_first[:_MAX_TRACED_RUNS]])
        if report.verdict == "differ":
            return self._saving(report, worst_first[0].feeds)
        self.sessions.forget()
        feeds = cast_for(self.b, runs[0].feeds)
        return check_file(report, self.sessions, self.a, self.b, [feeds], self.strict)

    def _run_second_model(self, runs: list[NoiseRun]) -> VerifyReport | None:
        """Fills in each run's noise. Gives a report if the second model fails."""
        setup = probing(self.b.main.outputs)
        for index, run in enumerate(runs):
            self.progress(f"Running {self.b.label}", len(runs) + index, 2 * len(runs))
            try:
                seen = self.sessions.observe(self.b, setup, cast_for(self.b, run.feeds))
            except LoadError as error:
                if error.cause.lacks_kernel:
                    raise
                return VerifyReport("differ", str(error))
            except RejectedError as error:
                if error.lacks_kernel:
                    raise InconclusiveError(f"{self.b.label} could not be run: {error}") from None
                what = run.sample or "inputs"
                reason = f"{self.b.label} rejects {what} that {self.a.label} accepts: {error}"
                return self._saving(VerifyReport("differ", reason), run.feeds)
            for ours, theirs in zip(self.a.main.outputs, self.b.main.outputs, strict=True):
                if ours not in run.a.values or theirs not in seen.values:
                    raise InconclusiveError(f"output {ours.name} cannot be read from the runtime")
                values = run.a.values[ours].load(), seen.values[theirs].load()
                run.outputs.append(measure_noise(*values))
        return None

    def _output(self, name: str, index: int, total: Noise, runs: list[NoiseRun]) -> OutputNoise:
        worst = max(runs, key=lambda run: run.outputs[index].share)
        noise = worst.outputs[index]
        snr = decibels(noise.share)
        verdict: Literal["identical", "close", "differ"] = "close"
        if not noise.share:
            verdict = "identical"
        elif self.min_snr is None or snr < self.min_snr:
            verdict = "differ"
        is_silent = snr == -math.inf and not noise.fault
        return OutputNoise(
            name,
            verdict,
            snr_db=snr,
            overall_snr_db=decibels(total.share),
            cosine=total.cosine,
            max_error=total.max_error,
            top1_agreement=total.top1_agreement,
            worst_sample=worst.sample,
            detail=f"it is all zeros in {self.a.label} only" if is_silent else noise.fault,
        )

    def _judged(self, precision: PrecisionReport, runs: list[NoiseRun]) -> VerifyReport:
        worst = min(precision.outputs, key=lambda output: output.snr_db)
        where = f" on {worst.worst_sample}" if worst.worst_sample else ""
        least = f"{self.min_snr or 0:g} dB"
        if worst.detail:
            reason = f"output {worst.name} differs{where}: {worst.detail}"
        elif worst.verdict == "differ":
            reason = (
                f"output {worst.name} has a signal-to-noise ratio of {worst.snr_db:.1f} dB{where}, "
                f"under {least}"
            )
        else:
            sets = f"{len(runs)} {'sets' if len(runs) > 1 else 'set'} of inputs"
            reason = f"every output has a signal-to-noise ratio of at least {least} on {sets}"
        notes = []
        if not all(run.sample for run in runs):
            notes.append("noise depends on the data: measure it on your own, with --inputs")
        return VerifyReport(
            "differ" if worst.verdict == "differ" else "pass",
            reason,
            runs=len(runs),
            notes=tuple(notes),
            precision=precision,
        )

    def _with_layers(self, report: VerifyReport, all_feeds: list[Feeds]) -> VerifyReport:
        """The layers only explain the verdict, so a failure to trace them does not change it."""
        assert report.precision is not None
        self.progress("Measuring each layer", 0, 1)
        try:
            trace = trace_layers(self.a, self.b, self.sessions, all_feeds)
        except (InconclusiveError, LoadError, RejectedError) as error:
            return replace(report, notes=(*report.notes, f"the layers are not ranked: {error}"))
        notes, warnings = list(report.notes), []
        if not trace.compared and len(self.a.order) > len(self.a.main.outputs):
            notes.append("no inner value or node has the same name in both, so none is ranked")
        if trace.first_overflow and report.verdict == "pass":
            warnings.append(
                f"{trace.first_overflow.value} overflows {trace.first_overflow.type}, though the "
                "outputs pass: ONNX Runtime's CPU computes most float16 operators in float"
            )
        precision = replace(
            report.precision, layers=trace.layers, first_overflow=trace.first_overflow
        )
        if warnings and self.strict:
            report = replace(report, verdict="differ", reason=warnings.pop())
        return replace(
            report,
            precision=precision,
            inner_values=trace.compared,
            notes=tuple(notes),
            warnings=tuple(warnings),
        )

    def _saving(self, report: VerifyReport, feeds: Feeds) -> VerifyReport:
        path = self.search.options.save_inputs
        if path is None:
            return report
        try:
            return replace(report, saved_inputs=str(save_inputs(feeds, self.a, Path(path))))
        except FileError as error:  # the verdict matters more
            return replace(report, notes=(f"--save-inputs: {error}", *report.notes))
