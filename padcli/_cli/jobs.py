"""From flags and settings to the pipeline's job, and from its reports to the exit code."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from pathlib import Path

from padcli._cli.ci_reports import annotate, check_report_paths, write_reports
from padcli._cli.failures import failure_report
from padcli._cli.flags import Flags
from padcli._cli.output import say, wrapped
from padcli._cli.settings import Settings, load_settings
from padcli._cli.values import Values, from_flags, merged
from padcli._pipeline.job import Command, Job, Pins
from padcli._progress import Progress, no_progress
from padcli.errors import UsageError
from padcli.options import Gates, VerifyOptions
from padcli.reports import ModelReport

_WORST_FIRST = (4, 2, 1, 3)


def settings_for(flags: Flags) -> Settings:
    settings = Settings() if flags["no_config"] else load_settings(flags["config"])
    if settings.path and not flags["config"]:
        remark(flags, f"Using the settings in {settings.path}")
    return settings


def remark(flags: Flags, text: str) -> None:
    if not flags["quiet"]:
        say(wrapped(text), "dim", sys.stderr)


def values_for(flags: Flags, settings: Settings, model: Path) -> Values:
    """Flags win. A setting applies to the commands that have its flag."""
    from_file = {k: v for k, v in settings.for_model(model).items() if k.replace("-", "_") in flags}
    return merged(from_file, from_flags(flags))


def pins_from(values: Values, flags: Flags) -> Pins:
    # A settings file and a prepare serve many models, and a pinned model has lost the names.
    typed = {} if "models" in flags else from_flags(flags)
    must_match = frozenset({*typed.get("dim", ()), *typed.get("input-shape", ())})
    return Pins(values.get("dim", {}), values.get("input-shape", {}), must_match)


def _chosen(values: Values, *keys: str) -> Values:
    return {key.replace("-", "_"): values[key] for key in keys if key in values}


def verify_options_from(values: Values, save_inputs: Path | None) -> VerifyOptions:
    return VerifyOptions(
        **_chosen(values, "inputs", "runs", "seed", "rtol", "atol", "timeout"),
        **_chosen(values, "custom-ops", "provider"),
        input_ranges=values.get("input-range", {}),
        save_inputs=save_inputs,
    )


def job_from(command: Command, values: Values, flags: Flags) -> Job:
    options = verify_options_from(values, flags["save_inputs"])
    return Job(
        command=command,
        **_chosen(values, "opset", "ir-version", "ops", "max-growth", "external-data"),
        **_chosen(values, "allow-inconclusive"),
        pins=pins_from(values, flags),
        verify=options if values.get("verify", True) else None,
        gates=Gates(
            forbid_ops=values.get("forbid-op", ()),
            **_chosen(values, "require-constant-pads", "max-ir-version", "max-size"),
        ),
        check=bool(flags.get("check")),
        hashes=bool(flags["json"]),
    )


def default_model(flags: Flags) -> Path:
    candidates = sorted(p for p in Path().iterdir() if p.suffix.lower() == ".onnx" and p.is_file())
    if Path("model.onnx") in candidates:
        candidates = [Path("model.onnx")]
    if not candidates:
        raise UsageError("there is no .onnx file in this folder; name a model")
    if len(candidates) > 1:
        names = ", ".join(map(str, candidates[:10])) + ", ..." * (len(candidates) > 10)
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


def check_reports_spare(flags: Flags, models: Sequence[Path]) -> None:
    check_report_paths([flags[k] for k in ("junit", "markdown") if flags[k]], models)


def finish(command: str, reports: Sequence[ModelReport], flags: Flags) -> int:
    """Write the report files and annotations, and give the exit code."""
    used = [Path(file.path) for r in reports for file in (*r.input_files, *r.output_files)]
    check_reports_spare(flags, used)  # data files are known only now
    write_reports(command, reports, flags["junit"], flags["markdown"])
    annotate(reports, sys.stderr if flags["json"] else sys.stdout)
    codes = {report.exit_code for report in reports}
    return next((code for code in _WORST_FIRST if code in codes), 0)
