"""The verify command."""

from __future__ import annotations

from padcli._cli.failures import failure_report
from padcli._cli.flags import PINS, VERIFYING, Flags, takes
from padcli._cli.jobs import (
    check_reports_spare,
    finish,
    pins_from,
    settings_for,
    values_for,
    verify_options_from,
)
from padcli._cli.output import print_json, progress_bar
from padcli._cli.render import show_model
from padcli.reports import ModelReport


@takes("a", "b", *PINS, *VERIFYING, "junit", "markdown")
def verify(flags: Flags) -> int:
    """Run two models in ONNX Runtime and compare them.

    \b
    Examples:
      padcli verify a.onnx b.onnx
      padcli verify a.onnx b.onnx --inputs sample.npz --rtol 1e-3
      padcli verify a.onnx b.onnx --input-range x:0,255 --save-inputs bad.npz
    """
    from padcli._pipeline.verifying import judged, verify_pair

    a, b = flags["a"], flags["b"]
    values = values_for(flags, settings_for(flags), a)
    pins, options = pins_from(values, flags), verify_options_from(values, flags["save_inputs"])
    check_reports_spare(flags, [a, b])
    try:
        with progress_bar(not flags["quiet"]) as progress:
            verification, files = verify_pair(a, b, pins, options, bool(flags["json"]), progress)
        report = ModelReport(str(b), "ok", 0, input_files=files)
        report = judged(report, verification, values.get("allow-inconclusive", False))
    except Exception as error:  # noqa: BLE001 (the report files must tell of it too)
        report = failure_report(str(b), error, bool(flags["verbose"]))
    show_model(report, flags)
    exit_code = finish("verify", [report], flags)
    if flags["json"]:
        fields = ("error", "verification", "warnings", "input_files")
        print_json("verify", {name: getattr(report, name) for name in fields}, exit_code)
    return exit_code
