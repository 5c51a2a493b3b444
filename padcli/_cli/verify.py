"""The verify command."""

from __future__ import annotations

from padcli._cli.failures import failure_report
from padcli._cli.flags import Flags
from padcli._cli.jobs import check_overrides, job_for, settings_for
from padcli._cli.outcome import begin, finish
from padcli._cli.output import progress_bar
from padcli._cli.render import show_model
from padcli.reports import ModelReport


def verify(flags: Flags) -> int:
    """Run two models in ONNX Runtime and compare them.

    \b
    Examples:
      padcli verify a.onnx b.onnx
      padcli verify a.onnx b.onnx --inputs sample.npz --rtol 1e-3
      padcli verify a.onnx b.onnx --input-range x:0,255 --save-inputs bad.npz
    """
    from padcli._pipeline.verifying import judged, verify_pair

    a, b = flags.a, flags.b
    settings = settings_for(flags)
    check_overrides(flags, settings, [a])
    job = job_for(flags, settings, a)
    begin(flags, [a, b])
    try:
        with progress_bar(not flags.quiet) as progress:
            verification, files = verify_pair(
                a, b, job.pins, job.verify_options, job.hashes, progress, strict=job.strict
            )
        report = ModelReport(str(b), "ok", 0, input_files=files)
        report = judged(report, verification, job.allow_inconclusive)
    except Exception as error:  # noqa: BLE001 (the report files must tell of it too)
        report = failure_report(str(b), error, flags.verbose)
    show_model(report, flags)
    fields = ("error", "verification", "warnings", "input_files")
    return finish(flags, [report], {name: getattr(report, name) for name in fields})
