"""The prepare command."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from padcli._cli.flags import FOLDING, GATES, PINS, WRITING, Flags, takes
from padcli._cli.jobs import (
    check_reports_spare,
    default_model,
    finish,
    job_from,
    settings_for,
    values_for,
)
from padcli._cli.output import print_json, say
from padcli._cli.paths import assign_output_paths, find_models, named_output
from padcli._cli.render import show_model, show_summary, show_warnings
from padcli._cli.values import from_flags, merged
from padcli._pipeline.job import Job
from padcli.errors import FileError, UsageError


@takes(
    *("models", "opset", "ir_version", "output", "out_dir", "in_place", "jobs", "check"),
    *GATES,
    *FOLDING,
    *PINS,
    *WRITING,
)
def prepare(flags: Flags) -> int:
    """The pre-deploy step: fold, convert, apply gates and verify.

    \b
    Examples:
      padcli prepare model.onnx --opset 17   writes model.prepared.onnx
      padcli prepare models/ --opset 17 --out-dir dist --junit padcli.xml
      padcli prepare 'dist/**/*.onnx' --opset 17 --check --forbid-op Pad
    """
    from padcli._cli.batch import run_all

    settings = settings_for(flags)
    values = merged(settings.values, from_flags(flags))
    output_paths = _output_paths(flags, values.get("models") or [str(default_model(flags))], values)
    if not flags["models"]:  # all of the project's models, so a pattern without one is a mistake
        unused = settings.unused_patterns(output_paths)
        show_warnings([f'{settings.path}: overrides."{p}" matches no model' for p in unused], True)
    check_reports_spare(flags, [*output_paths, *output_paths.values()])
    tasks = [
        (model, output_path, job_from("prepare", values_for(flags, settings, model), flags))
        for model, output_path in output_paths.items()
    ]
    if len(tasks) > 1:
        tasks = [
            (m, t, _among_others(job, n, m, output_paths)) for n, (m, t, job) in enumerate(tasks)
        ]
    reports = []
    wanted_folders = (
        [] if flags["check"] or flags["output"] else [t.parent for t in output_paths.values()]
    )
    with _folders(wanted_folders):
        for report in run_all(tasks, values.get("jobs", 1), flags):
            reports.append(report)
            if show_model(report, flags, brief=len(tasks) > 1) and len(tasks) > 1:
                say()
    if (len(tasks) > 1 or flags["check"]) and not (flags["json"] or flags["quiet"]):
        show_summary(reports)
    exit_code = finish("prepare", reports, flags)
    if flags["json"]:
        print_json("prepare", {"error": None, "models": reports}, exit_code)
    return exit_code


def _output_paths(flags: Flags, arguments: list[str], values: Flags) -> dict[Path, Path]:
    if sum(bool(flags[name]) for name in ("output", "out_dir", "in_place")) > 1:
        raise UsageError("give only one of --output, --out-dir and --in-place")
    is_placed = bool(flags["check"] or flags["in_place"] or flags["output"])
    out_dir = Path(values["out-dir"]) if "out-dir" in values else None
    models = find_models(arguments, out_dir, writes_beside=not (is_placed or out_dir))
    output = named_output(flags["output"])
    if output is None:
        return assign_output_paths(models, None if is_placed else out_dir, in_place=is_placed)
    if len(models) > 1:
        raise UsageError("--output is for one model; use --out-dir for several")
    return dict.fromkeys(models, output)


def _among_others(job: Job, index: int, model: Path, output_paths: dict[Path, Path]) -> Job:
    verify = job.verify
    if verify and verify.save_inputs:
        verify = replace(verify, save_inputs=Path(verify.save_inputs, f"{index}_{model.stem}"))
    return replace(
        job, verify=verify, other_inputs=[other for other in output_paths if other != model]
    )


@contextlib.contextmanager
def _folders(wanted: list[Path]) -> Iterator[None]:
    """Make the folders, and take back those that nothing was written to."""
    missing = {f for folder in wanted for f in (folder, *folder.parents) if not os.path.lexists(f)}
    try:
        try:
            for folder in sorted(missing):
                folder.mkdir(exist_ok=True)
        except OSError as error:
            raise FileError(f"cannot make the folder {error.filename}: {error.strerror}") from None
        yield
    finally:
        for folder in sorted(missing, reverse=True):
            with contextlib.suppress(OSError):
                folder.rmdir()
