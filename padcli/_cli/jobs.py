"""From flags and settings to the pipeline's job, and from its reports to the exit code."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from padcli._cli.ci_reports import annotate, check_report_paths, write_reports
from padcli._cli.failures import failure_report
from padcli._cli.flags import OPTIONS, Flags
from padcli._cli.output import say, wrapped
from padcli._cli.settings import Settings, load_settings, merged
from padcli._options import build
from padcli._pipeline.job import Job, Pins
from padcli._progress import Progress, no_progress
from padcli.errors import UsageError
from padcli.options import Gates, VerifyOptions
from padcli.reports import ModelReport

_WORST_FIRST = (4, 2, 1, 3)


def settings_for(flags: Flags) -> Settings:
    settings = Settings() if flags.no_config else load_settings(flags.config)
    if settings.path and not flags.config:
        remark(flags, f"Using the settings in {settings.path}")
    return settings


def remark(flags: Flags, text: str) -> None:
    if not flags.quiet:
        say(wrapped(text), "dim", sys.stderr)


def job_for(flags: Flags, settings: Settings, model: Path) -> Job:
    """Flags win. A setting applies to the commands that have its flag."""
    from_file, from_flags = settings.for_model(model), flags.parsed()
    keys = [key for key in from_file if flags.command in OPTIONS[key].commands]
    values = merged({key: from_file[key] for key in keys}, from_flags)
    options = build(VerifyOptions, values)
    # A settings file and a prepare serve many models, and a pinned model has lost the names.
    required = Pins() if flags.command == "prepare" else build(Pins, from_flags)
    verify_dims = {} if flags.command == "prepare" else from_flags.get("verify-dim", {})
    must_match = frozenset({*required.dims, *required.shapes, *required.values, *verify_dims})
    pins = build(Pins, values, must_match=must_match)
    groups = {"pins": pins, "verify_options": options, "gates": build(Gates, values)}
    return build(Job, values, command=flags.command, hashes=flags.json, **groups)


def default_model(flags: Flags) -> Path:
    candidates = sorted(p for p in Path().iterdir() if p.suffix.lower() == ".onnx" and p.is_file())
    if Path("model.onnx") in candidates:
        candidates = [Path("model.onnx")]
    if not candidates:
        raise UsageError("there is no .onnx file in this folder; name a model")
    if len(candidates) > 1:
        names = ", ".join(map(str, candidates[:10]))
        if len(candidates) > 10:
            names += ", ..."
        raise UsageError(f"this folder has several models; name one of {names}")
    remark(flags, f"Using {candidates[0]}")
    return candidates[0]


def attempt(
    model: Path, output_path: Path, job: Job, verbose: bool, progress: Progress = no_progress
) -> ModelReport:
    """Run a job; whatever goes wrong is in the report."""
    from padcli._pipeline.run import run_job

    try:
        return run_job(model, output_path, job, progress)
    except Exception as error:  # noqa: BLE001 (one model's failure must not stop the others)
        return failure_report(str(model), error, verbose)


def finish(reports: Sequence[ModelReport], flags: Flags) -> int:
    """Write the report files and annotations, and give the exit code."""
    used = [Path(file.path) for r in reports for file in (*r.input_files, *r.output_files)]
    check_report_paths(flags, used)  # data files are known only now
    write_reports(flags, reports)
    annotate(reports, sys.stderr if flags.json else sys.stdout)
    codes = {report.exit_code for report in reports}
    return next((code for code in _WORST_FIRST if code in codes), 0)
