"""Verification, of a job's result or of any two models."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from padcli._io.load import open_model
from padcli._io.model_file import ModelFile
from padcli._pipeline.files import describe_files
from padcli._pipeline.job import Pins
from padcli._pipeline.pinning import bind_inputs, pin_inputs
from padcli._pipeline.transform import check_pins
from padcli._progress import Progress, no_progress
from padcli._spec.caveats import CaveatLog
from padcli._verify import are_identical, verify_models
from padcli._verify.deployed import check_unchanged, combined
from padcli._verify.inputs.samples import unmatched_verify_dims
from padcli._verify.precision import verify_precision, with_precision_advice
from padcli.errors import BadModelError, UsageError
from padcli.options import VerifyOptions
from padcli.reports import FileInfo, ModelReport, VerifyReport


def verify_result(
    edited: ModelFile,
    result: ModelFile | Path,
    pins: Pins,
    options: VerifyOptions,
    progress: Progress,
    caveats: CaveatLog,
) -> VerifyReport:
    """A result on disk is read back, so that the check covers the writing too."""
    with contextlib.ExitStack() as stack:
        try:
            b = (
                stack.enter_context(open_model(result))
                if isinstance(result, Path)
                else _as_if_loaded(result)
            )
        except BadModelError as error:
            raise AssertionError(f"the written model cannot be read back: {error}") from error
        a = edited.original()
        sizes = pin_inputs(a, pins)
        _check_verify_dims(a, pins, options)
        # The user's own files and runtime are tried even so, or a mistake in them would lie hidden.
        uses_defaults = not (
            options.inputs or options.verify_dims or options.custom_ops or _names_runtime(options)
        )
        labels = ("the original", "the result")
        is_same = uses_defaults and are_identical(a, b)
        if is_same and (report := check_unchanged(b, labels[1], options)):
            return report
        return verify_models(a, b, labels, sizes, options, progress, caveats)


def _as_if_loaded(result: ModelFile) -> ModelFile:
    """A runtime gets a model as it was loaded, so an edited one must not pass for its file."""
    if result.is_unchanged():
        return result.copy()
    return replace(result.copy(), as_loaded=result.proto.SerializeToString(), is_binary_file=False)


def _names_runtime(options: VerifyOptions) -> bool:
    named = options.runtime, options.runtime_python, options.provider
    return named != (None, None, VerifyOptions.provider)


def verify_pair(
    first: Path | ModelProto,
    second: Path | ModelProto,
    pins: Pins,
    options: VerifyOptions,
    hashes: bool = False,
    progress: Progress = no_progress,
    strict: bool = False,
) -> tuple[VerifyReport, tuple[FileInfo, ...]]:
    with open_model(first) as a, open_model(second) as b:
        check_pins(a, pins)
        sizes = pin_inputs(a, pins)
        bind_inputs(b, pins)
        _check_verify_dims(a, pins, options)
        request = a, b, ("A", "B"), sizes, options, progress
        if options.min_snr is None:
            report = verify_models(*request, CaveatLog(strict))
            if report.runtime is None:
                report = with_precision_advice(report, *request)
        else:
            report = verify_precision(*request, strict)
            if report.verdict != "differ" and _names_runtime(options):
                # B is off A on purpose, so in the runtime it is held to its own results.
                there = verify_models(b, b.copy(), ("B", "B"), sizes, options, progress)
                report = combined(report, there)
        a.weights.check_unchanged()
        b.weights.check_unchanged()
        return report, describe_files([*a.weights.sources, *b.weights.sources], hashes)


def _check_verify_dims(a: ModelFile, pins: Pins, options: VerifyOptions) -> None:
    """As with --dim, a name that the model lacks is only a warning where many models are served."""
    for name, message in unmatched_verify_dims(a.proto, options).items():
        if name in pins.must_match:
            raise UsageError(message)


def judged(
    report: ModelReport, verification: VerifyReport, allow_inconclusive: bool
) -> ModelReport:
    """The report with the verdict, and the status and exit code that follow from it."""
    report = replace(report, verification=verification, exit_code=verification.exit_code)
    report = replace(report, warnings=(*report.warnings, *verification.warnings))
    if verification.verdict == "pass":
        return report
    report = replace(report, status=verification.verdict)
    if verification.verdict == "inconclusive" and allow_inconclusive:
        warning = "the model is not verified, and --allow-inconclusive lets it pass"
        return replace(report, exit_code=0, warnings=(*report.warnings, warning))
    return report
