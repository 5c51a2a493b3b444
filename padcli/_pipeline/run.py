"""One model, from its file to its committed result."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from padcli._io.atomic import check_target
from padcli._io.data_layout import lay_out
from padcli._io.load import open_model
from padcli._io.model_file import ModelFile
from padcli._io.restore_weights import materialised
from padcli._io.save import commit_staged, same_file, staged
from padcli._ir.validate import new_checker_error
from padcli._pipeline.files import describe_files
from padcli._pipeline.gates import gate_failures, gate_warnings
from padcli._pipeline.job import Job
from padcli._pipeline.transform import count_operators, transform
from padcli._progress import Progress, no_progress
from padcli.errors import RefusedError
from padcli.reports import ModelReport, Unrunnable


def run_job(
    source: Path | ModelProto, target: Path | None, job: Job, progress: Progress = no_progress
) -> ModelReport:
    """Without a target, the result comes back in the report. Bad input and refusals raise."""
    with open_model(source) as model:
        if target and not job.check:
            check_target(target)
        report = _transformed(model, job)
        if job.check or not target or _is_no_op(model, target, report):
            return _without_writing(model, target, job, report, progress)
        return _written(model, target, job, report, progress)


def _transformed(model: ModelFile, job: Job) -> ModelReport:
    try:
        done = transform(model, job)
    except RefusedError as error:
        raise RefusedError(f"{model.label}: {error}", error.blockers, error.nearest_opset) from None
    rewritten = not model.is_unchanged()
    if rewritten and (complaint := new_checker_error(model)):
        raise AssertionError(f"the rewritten model fails onnx's checker: {complaint}")
    warnings = (*done.warnings, *gate_warnings(job.gates, done.before))
    if done.convert and done.convert.unrunnable and not job.verify:
        warnings += (_no_kernel(done.convert.unrunnable),)
    return ModelReport(
        input=model.label,
        status="ok",
        exit_code=0,
        changed=rewritten or _changes_layout(model, job.external_data),
        before=done.before,
        after=count_operators(model.proto) if rewritten else done.before,
        fold=done.fold,
        convert=done.convert,
        warnings=warnings,
        input_files=describe_files(model.weights.sources, job.hashes),
    )


def _changes_layout(model: ModelFile, external: bool | None) -> bool:
    if not external:
        return external is False and bool(model.data_files)
    return any(not blob.was_external for blob in model.weights.blobs.values())


def _is_no_op(model: ModelFile, target: Path, report: ModelReport) -> bool:
    return not report.changed and _is_input(model, target)


def _is_input(model: ModelFile, target: Path) -> bool:
    return model.path is not None and same_file(model.path, target)


def _without_writing(
    model: ModelFile, target: Path | None, job: Job, report: ModelReport, progress: Progress
) -> ModelReport:
    size = sum(file.bytes for file in report.input_files)
    if job.gates.max_size is not None and (report.changed or not size):
        size = lay_out(model, "model.onnx.data", job.external_data, None).size
    report = _gated(model, job, report, size)
    if job.check:
        if report.changed and report.status == "ok":
            return replace(
                report, status="not_prepared", exit_code=1, error=_why_not_prepared(report)
            )
        return report
    report = _verified(model, model, job, report, progress)
    if report.exit_code == 1:
        return report
    if target:
        return replace(report, output=str(target), output_files=report.input_files)
    return replace(report, model=materialised(model.proto, model.weights))


def _why_not_prepared(report: ModelReport) -> str:
    reasons = []
    if report.fold and (count := sum(report.fold.rewrites.values())):
        reasons.append(f"a fold would make {count} rewrite{'s' * (count > 1)}")
    if convert := report.convert:
        reasons.append(
            f"it is at opset {convert.source_opset}, IR version {convert.source_ir_version}"
        )
    return f"it is not prepared: {'; '.join(reasons) or 'its sizes, order or layout would change'}"


def _written(
    model: ModelFile, target: Path, job: Job, report: ModelReport, progress: Progress
) -> ModelReport:
    with staged(model, target, job.external_data, progress) as result:
        report = _gated(model, job, report, result.size)
        report = _verified(model, result.path, job, report, progress)
        if report.exit_code == 1:
            return report
        if report.exit_code == 3 and _is_input(model, target):
            advice = "pass --allow-inconclusive, or name another output"
            return replace(report, error=f"an unverified result never replaces its input; {advice}")
        files = commit_staged(result, job.other_inputs)
    return replace(report, output=str(target), output_files=describe_files(files, job.hashes))


def _gated(model: ModelFile, job: Job, report: ModelReport, size: int) -> ModelReport:
    failures = gate_failures(model, job.gates, size)
    if not failures:
        return report
    error = "it failed a gate"
    return replace(report, status="gate_failed", exit_code=1, gate_failures=failures, error=error)


def _verified(
    model: ModelFile, result: ModelFile | Path, job: Job, report: ModelReport, progress: Progress
) -> ModelReport:
    if not job.verify or report.status != "ok":
        return report
    from padcli._pipeline.verifying import judged, verify_result

    verification = verify_result(model, result, job.pins, job.verify_options, progress)
    if verification.verdict == "inconclusive" and report.convert and report.convert.unrunnable:
        notes = (verification.reason, *verification.notes)
        verification = replace(
            verification, reason=_no_kernel(report.convert.unrunnable), notes=notes
        )
    if verification.verdict == "differ":
        report = replace(report, error="the result differs from the original")
    return judged(report, verification, job.allow_inconclusive)


def _no_kernel(unrunnable: Unrunnable) -> str:
    what = f"has no kernel for {', '.join(unrunnable.ops)}" if unrunnable.ops else "loads no model"
    return (
        f"ONNX Runtime {what} at this opset; "
        f"the highest opset that runs is {unrunnable.highest_opset}"
    )
