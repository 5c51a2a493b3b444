"""Check the second model exactly as written, where it will run. See docs/runtimes.md.

The usual check runs copies with probes added. This one opens the file by its path: in the
installed ONNX Runtime, and then in the runtime that --runtime names.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from padcli._progress import Progress
from padcli._runtimes.config import other_config
from padcli._runtimes.runtime import open_runtime
from padcli._verify.deployed.installed import check_file, check_unchanged
from padcli._verify.deployed.other_runtime import RuntimeCheck
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.sessions import Feeds, SessionCache
from padcli.options import VerifyOptions
from padcli.reports import VerifyReport

__all__ = ["check_deployed", "check_unchanged", "combined"]


def check_deployed(
    report: VerifyReport,
    sessions: SessionCache,
    infos: Sequence[ModelInfo],
    samples: Sequence[Feeds],
    options: VerifyOptions,
    progress: Progress,
    strict: bool = False,
) -> VerifyReport:
    """Add to the usual check's report. `samples` are ordinary inputs that the first model takes."""
    a, b = infos
    sessions.forget()
    if report.verdict != "differ":
        progress(f"Opening {b.label}", 0, 1)
        report = check_file(report, sessions, a, b, samples, strict)
    config = other_config(options, max(a.file.size, b.file.size))
    if config is None or report.verdict == "differ":
        return report
    with open_runtime(config) as runtime:
        there = RuntimeCheck(runtime, sessions, a, b, options, progress).report(samples)
    return combined(report, there)


def combined(first: VerifyReport, there: VerifyReport) -> VerifyReport:
    """A report with the check in a runtime added. The worse verdict wins; the other is a note."""
    notes = (*there.notes, *first.notes)
    first = replace(
        first, runtime=there.runtime, saved_inputs=there.saved_inputs or first.saved_inputs
    )
    if first.verdict == there.verdict == "pass":
        reason = (there.runtime or there).reason
        return replace(first, reason=f"{first.reason}; {reason}", notes=notes)
    if first.verdict == "pass" or there.verdict == "differ":
        notes = (*notes, f"before that, {first.reason}")
        return replace(first, verdict=there.verdict, reason=there.reason, notes=notes)
    return replace(first, notes=(there.reason, *notes))
