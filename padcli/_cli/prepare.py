"""The prepare command."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from padcli._cli.flags import Batch, Flags
from padcli._cli.jobs import check_overrides, default_model, job_for, settings_for, warn
from padcli._cli.outcome import begin, finish
from padcli._cli.output import say
from padcli._cli.paths import assign_output_paths, find_models, named_output
from padcli._cli.render import show_model, show_summary
from padcli._cli.settings import merged
from padcli._options import build
from padcli._pipeline.job import Job
from padcli.errors import FileError, UsageError
from padcli.reports import ModelReport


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
    from_flags = build(Batch, flags.parsed)
    batch = build(Batch, merged(settings.values, flags.parsed))
    models = batch.models or [str(default_model(flags))]
    if sum(map(bool, (flags.output, from_flags.out_dir, from_flags.in_place))) > 1:
        raise UsageError("give only one of --output, --out-dir and --in-place")
    output_paths = _output_paths(models, batch, flags)
    check_overrides(
        flags, settings, output_paths, are_all=bool(batch.models and not from_flags.models)
    )
    begin(flags, [*output_paths, *output_paths.values()])
    is_several = len(output_paths) > 1
    tasks = []
    for index, (model, output_path) in enumerate(output_paths.items()):
        job = replace(job_for(flags, settings, model), check=batch.check, keeps_replaced_data=True)
        tasks.append((model, output_path, _among_others(job, index, model) if is_several else job))
    reports = []
    folders = [path.parent for path in output_paths.values()]
    with (
        _folders([] if batch.check or flags.output else folders),
        _clean_up({} if batch.check else output_paths),
    ):
        for report in run_all(tasks, batch.jobs, flags):
            if show_model(report, flags, brief=is_several) and is_several:
                say()
            reports.append(_if_tracked(report, flags) if batch.require_tracked_data else report)
    if (is_several or batch.check) and not (flags.json or flags.quiet):
        show_summary(reports)
    return finish(flags, reports, {"error": None, "models": reports})


def _output_paths(arguments: Sequence[str], batch: Batch, flags: Flags) -> dict[Path, Path]:
    in_place = batch.check or batch.in_place
    out_dir = None if in_place else batch.out_dir
    writes_beside = not (in_place or out_dir or flags.output)
    models = find_models(arguments, batch.out_dir, writes_beside, partial(warn, flags))
    output = named_output(flags.output)
    if output is None:
        return assign_output_paths(models, out_dir, in_place)
    if len(models) > 1:
        raise UsageError("--output is for one model; use --out-dir for several")
    return dict.fromkeys(models, output)


def _among_others(job: Job, index: int, model: Path) -> Job:
    """One job of several saves what shows a fault in a folder of its own."""
    options, folder = job.verify_options, f"{index}_{model.stem}"
    if options.save_inputs:
        options = replace(options, save_inputs=Path(options.save_inputs, folder))
    if options.save_repro:
        options = replace(options, save_repro=Path(options.save_repro, folder))
    return replace(job, verify_options=options)


def _if_tracked(report: ModelReport, flags: Flags) -> ModelReport:
    from padcli._cli.tracking import with_tracking_gate

    gated = with_tracking_gate(report)
    if gated is not report:
        gate_only = replace(gated, warnings=(), fold=None, convert=None)  # the rest was shown
        show_model(gate_only, replace(flags, quiet=True))
    return gated


@contextlib.contextmanager
def _clean_up(output_paths: dict[Path, Path]) -> Iterator[None]:
    """Remove the data of replaced outputs at the end, so that each folder is read only once."""
    from padcli._io.data_files import remove_unused, replaceable_data

    replaceable = replaceable_data(output_paths.values(), output_paths)
    try:
        yield
    finally:
        remove_unused(replaceable)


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
