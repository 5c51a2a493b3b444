"""The prepare command."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from padcli._cli.ci_reports import check_report_paths
from padcli._cli.flags import Batch, Flags
from padcli._cli.jobs import default_model, finish, job_for, settings_for
from padcli._cli.output import print_json, say
from padcli._cli.paths import assign_output_paths, find_models, named_output
from padcli._cli.render import show_model, show_summary, show_warnings
from padcli._cli.settings import merged
from padcli._options import build
from padcli._pipeline.job import Job
from padcli.errors import FileError, UsageError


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
    from_flags = build(Batch, flags.parsed())
    batch = build(Batch, merged(settings.values, flags.parsed()))
    models = batch.models or [str(default_model(flags))]
    if sum(map(bool, (flags.output, from_flags.out_dir, from_flags.in_place))) > 1:
        raise UsageError("give only one of --output, --out-dir and --in-place")
    output_paths = _output_paths(models, batch, flags.output)
    if not from_flags.models:  # all of the project's models, so a pattern without one is a mistake
        unused = settings.unused_patterns(output_paths)
        show_warnings([f'{settings.path}: overrides."{p}" matches no model' for p in unused], True)
    check_report_paths(flags, [*output_paths, *output_paths.values()])
    is_several = len(output_paths) > 1
    tasks = []
    for index, (model, output_path) in enumerate(output_paths.items()):
        job = replace(job_for(flags, settings, model), check=batch.check)
        if is_several:
            job = _among_others(job, index, model, output_paths)
        tasks.append((model, output_path, job))
    reports = []
    folders = [path.parent for path in output_paths.values()]
    with _folders([] if batch.check or flags.output else folders):
        for report in run_all(tasks, batch.jobs, flags):
            reports.append(report)
            if show_model(report, flags, brief=is_several) and is_several:
                say()
    if (is_several or batch.check) and not (flags.json or flags.quiet):
        show_summary(reports)
    exit_code = finish(reports, flags)
    if flags.json:
        print_json("prepare", {"error": None, "models": reports}, exit_code)
    return exit_code


def _output_paths(arguments: Sequence[str], batch: Batch, named: str | None) -> dict[Path, Path]:
    in_place = batch.check or batch.in_place
    out_dir = None if in_place else batch.out_dir
    models = find_models(arguments, batch.out_dir, writes_beside=not (in_place or out_dir or named))
    output = named_output(named)
    if output is None:
        return assign_output_paths(models, out_dir, in_place)
    if len(models) > 1:
        raise UsageError("--output is for one model; use --out-dir for several")
    return dict.fromkeys(models, output)


def _among_others(job: Job, index: int, model: Path, models: Iterable[Path]) -> Job:
    """One job of several saves its inputs in a folder of its own, and keeps the others' files."""
    options = job.verify_options
    if options.save_inputs:
        options = replace(options, save_inputs=Path(options.save_inputs, f"{index}_{model.stem}"))
    return replace(job, verify_options=options, keeps_replaced_data=True)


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
