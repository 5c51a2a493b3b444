"""Judge a conversion to lower precision by the noise in its outputs. See docs/precision.md."""

from __future__ import annotations

import math
from dataclasses import replace

from padcli._io.model_file import ModelFile
from padcli._ir.validate import checked_model
from padcli._progress import Progress
from padcli._runtimes.runtime import installed_runtime
from padcli._verify.diff.interface import Labels, compare_interfaces
from padcli._verify.diff.model_info import ModelInfo, indexed_copy
from padcli._verify.diff.size_limit import size_complaint
from padcli._verify.execute.seeds import assign_seeds
from padcli._verify.execute.sessions import SessionCache
from padcli._verify.inputs.constraints import gather_constraints
from padcli._verify.inputs.samples import read_samples
from padcli._verify.inputs.search import InputSearch
from padcli._verify.inputs.sizes import Sizes
from padcli._verify.precision.judge import NoiseJudge
from padcli._verify.precision.narrowing import lower_precision, with_floats_of
from padcli.options import VerifyOptions
from padcli.reports import VerifyReport

__all__ = ["verify_precision", "with_precision_advice"]


def verify_precision(
    a: ModelFile,
    b: ModelFile,
    labels: Labels,
    pinned: Sizes,
    options: VerifyOptions,
    progress: Progress,
    strict: bool = False,
) -> VerifyReport:
    """The verdict of --min-snr. Without that option it only measures the outputs."""
    if complaint := size_complaint(a, labels[0]) or size_complaint(b, labels[1]):
        return VerifyReport("inconclusive", complaint)
    with installed_runtime(options, max(a.size, b.size)) as runtime:
        progress("Comparing the graphs", 0, 1)
        models = indexed_copy(a), indexed_copy(b)
        breaks, notes = compare_interfaces(a.proto, with_floats_of(a.proto, b.proto), labels)
        if breaks:
            return VerifyReport("differ", breaks[0], notes=(*breaks[1:], *notes))
        seeds_match = assign_seeds(*models)
        first, second = ModelInfo(a, models[0], labels[0]), ModelInfo(b, models[1], labels[1])
        samples = read_samples(first, options)
        search = InputSearch(first, gather_constraints(first, first), pinned, options)
        judge = NoiseJudge(first, second, SessionCache(runtime), search, progress, strict)
        report = judge.verdict(samples.feeds)
    if report.verdict == "differ" and report.precision and not seeds_match:
        reason = f"{report.reason}, but the models' random operators cannot be seeded alike"
        report = replace(report, verdict="inconclusive", reason=reason)
    return samples.added_to(replace(report, notes=(*report.notes, *notes)))


def with_precision_advice(
    report: VerifyReport,
    a: ModelFile,
    b: ModelFile,
    labels: Labels,
    pinned: Sizes,
    options: VerifyOptions,
    progress: Progress,
) -> VerifyReport:
    """If `b` differs and has lower precision, say how noisy it is. The verdict stays."""
    if report.verdict != "differ":
        return report
    cause = lower_precision(checked_model(a.copy()), checked_model(b.copy()))
    if cause is None:
        return report
    unsaved = replace(options, save_inputs=None)
    precision = verify_precision(a, b, labels, pinned, unsaved, progress).precision
    if precision is None:  # it fails for a reason that --min-snr does not excuse
        return report
    worst = min(precision.outputs, key=lambda output: output.snr_db)
    advice = f"{labels[1]} has lower precision ({cause})"
    if math.isfinite(worst.snr_db):
        advice += f", and the signal-to-noise ratio of {worst.name} is {worst.snr_db:.1f} dB"
    advice += "; to judge a lossy conversion, pass --min-snr DB"
    return replace(report, reason=f"{report.reason}. {advice}", precision=precision)
