"""From flags and settings to the pipeline's job, and from its reports to the exit code."""

from __future__ import annotations

import sys
from collections.abc import Collection
from functools import partial
from pathlib import Path

from padcli._cli.failures import failure_report
from padcli._cli.flags import OPTIONS, Flags
from padcli._cli.output import say, wrapped
from padcli._cli.paths import files_under
from padcli._cli.render import show_warnings
from padcli._cli.settings import Settings, load_settings, merged
from padcli._options import build
from padcli._pipeline.job import Job, Pins
from padcli._progress import Progress, no_progress
from padcli.errors import UsageError
from padcli.options import Gates, VerifyOptions
from padcli.reports import ModelReport


def settings_for(flags: Flags) -> Settings:
    settings = Settings() if flags.no_config else load_settings(flags.config, partial(warn, flags))
    if settings.path and not flags.config:
        remark(flags, f"Using the settings in {settings.path}")
    return settings


def check_overrides(
    flags: Flags, settings: Settings, models: Collection[Path], are_all: bool = False
) -> None:
    """Warn of an override that is for no model. Unless these `are_all`, the project has others."""
    unused = settings.unused_patterns(models)
    if unused and not are_all:
        assert settings.path is not None
        unused = settings.unused_patterns(files_under(settings.path.parent), unused)
    for pattern in unused:
        warn(flags, f'{settings.path}: overrides."{pattern}" matches no model')


def warn(flags: Flags, text: str) -> None:
    """Of something that concerns the run as a whole."""
    flags.warnings.append(text)
    show_warnings([text], verbose=True)


def remark(flags: Flags, text: str) -> None:
    if not flags.quiet:
        say(wrapped(text), "dim", sys.stderr)


def job_for(flags: Flags, settings: Settings, model: Path) -> Job:
    """Flags win. A setting applies to the commands that have its flag."""
    from_file, from_flags = settings.for_model(model), flags.parsed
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
