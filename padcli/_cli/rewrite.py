"""fold, upgrade and downgrade: the commands that rewrite one model."""

from __future__ import annotations

from padcli._cli.flags import Flags
from padcli._cli.jobs import attempt, check_overrides, default_model, job_for, settings_for
from padcli._cli.outcome import begin, finish
from padcli._cli.output import progress_bar
from padcli._cli.paths import beside, named_output
from padcli._cli.render import show_model
from padcli._pipeline.job import Job


def fold(flags: Flags) -> int:
    """Fold Pad, CenterCropPad, Cast and the chains that feed them.

    \b
    Examples:
      padcli fold model.onnx                 writes model.folded.onnx
      padcli fold model.onnx --dim batch=1 --input-shape x:1,3,224,224
      padcli fold model.onnx --ops Pad -o model.onnx
    """
    return _rewrite(flags)


def upgrade(flags: Flags) -> int:
    """Rewrite a model for a newer opset.

    \b
    Examples:
      padcli upgrade model.onnx --opset 18   writes model.opset18.onnx
      padcli upgrade --opset 21 --inputs sample.npz
    """
    return _rewrite(flags)


def downgrade(flags: Flags) -> int:
    """Rewrite a model for an older opset or IR version.

    \b
    Examples:
      padcli downgrade model.onnx --opset 13   writes model.opset13.onnx
      padcli downgrade model.onnx --opset 11 --dim batch=1
      padcli downgrade model.onnx --ir-version 8
    """
    return _rewrite(flags)


def _rewrite(flags: Flags) -> int:
    model = flags.model or default_model(flags)
    settings = settings_for(flags)
    check_overrides(flags, settings, [model])
    job = job_for(flags, settings, model)
    output_path = named_output(flags.output) or beside(model, _file_name_tag(job))
    begin(flags, [model, output_path])
    with progress_bar(not flags.quiet) as progress:
        report = attempt(model, output_path, job, flags.verbose, progress)
    show_model(report, flags)
    return finish(flags, [report], {"error": report.error, "models": [report]})


def _file_name_tag(job: Job) -> str:
    if job.command == "fold":
        return "folded"
    return f"ir{job.ir_version}" if job.opset is None else f"opset{job.opset}"
