"""Run the second model in another runtime, and hold it to the first in the installed one."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from padcli._progress import Progress
from padcli._runtimes.outputs import conformed
from padcli._runtimes.process import InconclusiveError, RejectedError
from padcli._runtimes.runtime import Runtime
from padcli._verify.deployed.baseline import Baseline, Results
from padcli._verify.deployed.bisection import UNTESTABLE, Culprit, PieceTester
from padcli._verify.deployed.faults import Fault, refuses_versions, try_load, try_run
from padcli._verify.deployed.files import WrittenModel, output_names
from padcli._verify.deployed.outputs import OutputJudge, Table, differing, error_of, worst_rows
from padcli._verify.deployed.pieces import Cutter, Dataflow
from padcli._verify.deployed.provider import with_placement
from padcli._verify.deployed.repro import save_repro
from padcli._verify.deployed.tolerance import RuntimeTolerance
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.sessions import Feeds, SessionCache
from padcli._verify.inputs.files import save_inputs
from padcli.errors import FileError
from padcli.options import VerifyOptions
from padcli.reports import OutputComparison, RuntimeReport, VerifyReport


@dataclass(frozen=True)
class _Failure:
    """A fault of the whole model, with the inputs that show it and the tolerance that it broke."""

    fault: Fault
    feeds: Feeds | None
    limit: float = 0.0
    culprit: Culprit | None = None


class RuntimeCheck:
    """One model's check in one runtime."""

    def __init__(
        self,
        runtime: Runtime,
        sessions: SessionCache,
        a: ModelInfo,
        b: ModelInfo,
        options: VerifyOptions,
        progress: Progress,
    ) -> None:
        self.runtime = runtime
        self.a, self.b = a, b
        self.original = WrittenModel(a.file, a.label)
        self.written = WrittenModel(b.file, b.label)
        self.options = options
        self.progress = progress
        self.baseline = Baseline(sessions.process, bool(sessions.on_reference))
        self.tolerance = RuntimeTolerance(b, options)
        self.notes: dict[str, str] = {}  # by subject, so that each is said once
        self.saved_inputs: str | None = None

    def report(self, samples: Sequence[Feeds]) -> VerifyReport:
        runtime = self.runtime
        name, version, provider = runtime.config.name, runtime.version, runtime.provider
        there = RuntimeReport(name, version, "inconclusive", "", provider=provider)
        try:
            there = self._checked(there, self._feedable(samples))
        except (InconclusiveError, RejectedError) as error:
            reason = f"{self.b.label} could not be checked in {runtime.label}: {error}"
            there = replace(there, reason=reason)
        report = VerifyReport(there.verdict, there.reason, runtime=there)
        return replace(report, notes=(*self.notes.values(),), saved_inputs=self.saved_inputs)

    def _feedable(self, samples: Sequence[Feeds]) -> list[Feeds]:
        main = self.b.main
        if any(map(self.b.is_narrow, (*main.inputs, *main.outputs))):
            return []
        defaults = {value.name for value in main.inputs if value.initializer is not None}
        if not defaults or self.runtime.config.name == "onnxruntime":
            return list(samples)
        self.notes["defaults"] = f"in {self.runtime.title}, each input with a default kept it"
        return [{n: v for n, v in feeds.items() if n not in defaults} for feeds in samples]

    def _checked(self, report: RuntimeReport, samples: list[Feeds]) -> RuntimeReport:
        tables, failure = self._run_all(self.written, samples)
        report = replace(report, runs=len(tables), outputs=worst_rows(tables))
        if failure:
            return self._failed(report, failure)
        if not samples:
            raise InconclusiveError("it loads there, but no inputs and outputs in NumPy types fit")
        reason = f"{self.b.label} agrees in {self.runtime.label}"
        passed = with_placement(replace(report, verdict="pass", reason=reason), self.runtime)
        failure = self._test_noisy_run(tables, samples)
        return self._failed(report, failure) if failure else passed

    def _run_all(
        self, model: WrittenModel, samples: Sequence[Feeds]
    ) -> tuple[list[Table], _Failure | None]:
        """A table for each run, up to the first that fails."""
        tables: list[Table] = []
        doing = f"Running {model.label} in {self.runtime.title}"
        self.progress(doing, 0, 1)
        with model.on_disk(self.runtime.folder) as path:
            if fault := try_load(self.runtime, path, output_names(model.file.proto)):
                return tables, _Failure(fault, samples[0] if samples else None)
            for index, feeds in enumerate(samples):
                self.progress(doing, index, len(samples))
                results = try_run(self.runtime, model.feeds(feeds))
                if isinstance(results, Fault):
                    return tables, _Failure(results, feeds)
                tables.append(self._judged(model, feeds, results))
                if row := differing(tables[-1]):
                    return tables, _Failure(_values_fault(row), feeds, row.limit)
        return tables, None

    def _judged(self, model: WrittenModel, feeds: Feeds, results: Results) -> Table:
        judge = OutputJudge(self.a, self.baseline, self.tolerance)
        expected = judge.expected(feeds)
        if missing := expected.keys() - results.keys():
            raise InconclusiveError(f"it did not give the output {min(missing)}")
        for name, stored in expected.items():
            want, got = stored.load(), results[name].load()
            if _form(got) != _form(want) == _form(conformed(got, want)):
                note = f"{self.runtime.title} gives {name} as {_form(got)}, not as {_form(want)}"
                self.notes.setdefault(f"output {name}", note)
        table = judge.judged(feeds, expected, results)
        if not differing(table) or model is self.original:
            return table
        # The usual check has judged how the two models differ on these inputs, and may have let
        # that pass with a warning. It is no fault of this runtime.
        own = OutputJudge(self.b, self.baseline, self.tolerance)
        own_expected = own.expected(feeds)
        if differing(judge.judged(feeds, expected, own_expected)):
            self.notes["own"] = f"where the two differ, {self.b.label} was held to its own results"
            return own.judged(feeds, own_expected, results)
        return table

    def _tester(self, feeds: Feeds) -> PieceTester:
        cutter = Cutter(Dataflow(self.written.file), self.baseline, self.written.feeds(feeds))
        return PieceTester(self.runtime, cutter, self.tolerance, self.progress)

    def _test_noisy_run(self, tables: list[Table], samples: list[Feeds]) -> _Failure | None:
        """An output that the model's own noise drowns proves nothing, so the pieces have to."""
        noisy = [
            (error_of(row), index, row.name)
            for index, table in enumerate(tables)
            for row in table
            if row.verdict == "noisy"
        ]
        if not noisy:
            return None
        _, index, name = max(noisy)
        why = f"rounding or random numbers move {name} this far in ONNX Runtime too"
        try:
            culprit = self._tester(samples[index]).piece_by_piece()
        except UNTESTABLE as error:
            raise InconclusiveError(f"{why}, and its pieces do not run alone ({error})") from None
        self.notes["noise"] = f"{why}, so the model was compared piece by piece, on equal inputs"
        return _Failure(culprit.fault, samples[index], culprit=culprit) if culprit else None

    def _failed(self, report: RuntimeReport, failure: _Failure) -> RuntimeReport:
        fault, feeds, culprit = failure.fault, failure.feeds, failure.culprit
        reason = fault.describe(self.b.label, self.runtime.label)
        if fault.kind == "values" and self.baseline.on_reference:
            return replace(report, reason=f"{reason}, but from onnx.reference, which has faults")
        culprit = culprit or self._search(failure)
        return replace(
            report,
            verdict="differ",
            reason=reason,
            message=None if fault.kind == "values" else fault.message,
            first_fault=culprit.label if culprit else None,
            original_fails=self._original_fails(feeds),
            saved_repro=self._save(culprit, feeds),
        )

    def _search(self, failure: _Failure) -> Culprit | None:
        why_not = "no piece of the model was found to show the fault by itself"
        with contextlib.suppress(*UNTESTABLE):
            if failure.fault.kind == "load" and refuses_versions(
                self.runtime, self.written.file.proto
            ):
                why_not = "no node is at fault: it refuses the model's IR version or opsets"
            elif failure.feeds is not None:
                limit = failure.limit or self.tolerance.base()
                if culprit := self._tester(failure.feeds).first_fault(failure.fault, limit):
                    return culprit
        self.notes["node"] = why_not
        return None

    def _original_fails(self, feeds: Feeds | None) -> bool | None:
        original = self.original
        if original.path and original.path == self.written.path:
            return True
        notes = dict(self.notes)  # they are about the second model
        try:
            tables, failure = self._run_all(original, [] if feeds is None else [feeds])
        except (InconclusiveError, RejectedError):
            return None
        finally:
            self.notes = notes
        if failure:
            return True
        is_clear = tables and all(row.verdict != "noisy" for row in tables[0])
        return False if is_clear else None

    def _save(self, culprit: Culprit | None, feeds: Feeds | None) -> str | None:
        options = self.options
        try:
            if feeds is not None and options.save_inputs is not None:
                self.saved_inputs = str(save_inputs(feeds, self.a, Path(options.save_inputs)))
            if culprit and options.save_repro is not None:
                folder = Path(options.save_repro)
                return str(save_repro(culprit, self.runtime, self.baseline.installed, folder))
        except FileError as error:  # the verdict matters more
            self.notes["saving"] = str(error)
        return None


def _values_fault(row: OutputComparison) -> Fault:
    if row.error is None:
        return Fault("values", f"output {row.name}: {row.detail}")
    return Fault("values", f"output {row.name} is off by {row.error:.1e} of its magnitude")


def _form(array: object) -> str:
    shape = ",".join(map(str, getattr(array, "shape", ())))
    return f"{getattr(array, 'dtype', '')}[{shape}]"
