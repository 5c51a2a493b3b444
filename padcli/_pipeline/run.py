"""One model, from its file to its committed result."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from onnx import ModelProto

from padcli._io.atomic import check_output_path
from padcli._io.data_layout import changes_layout, lay_out
from padcli._io.load import open_model
from padcli._io.model_file import ModelFile
from padcli._io.restore_weights import materialised
from padcli._io.save import committed, same_file, staged
from padcli._ir.validate import new_checker_error
from padcli._pipeline.files import describe_files, link_warnings
from padcli._pipeline.gates import file_failures, gate_warnings, node_failures
from padcli._pipeline.installed_opset import with_installed_limit
from padcli._pipeline.job import Job
from padcli._pipeline.transform import count_operators, transform
from padcli._progress import Progress, no_progress
from padcli._rewrite.caveats import caveat_groups, caveat_warnings
from padcli._spec.caveats import CaveatLog
from padcli.errors import RefusedError
from padcli.reports import ModelReport, Unrunnable


def run_job(
    source: Path | ModelProto, output_path: Path | None, job: Job, progress: Progress = no_progress
) -> ModelReport:
    """Without an output path, the result comes back in the report. Bad input and refusals raise."""
    if job.target is None:
        return _run(source, output_path, job, progress)
    from padcli._pipeline.targeting import aimed, with_target

    job, why_not_run = aimed(job)
    return with_target(_run(source, output_path, job, progress), job, why_not_run)


def _run(
    source: Path | ModelProto, output_path: Path | None, job: Job, progress: Progress
) -> ModelReport:
    with open_model(source) as file:
        if output_path and not job.check:
            check_output_path(output_path)
        report, caveats = _transformed(file, job)
        if job.check or not output_path or _is_no_op(file, output_path, report):
            return _without_writing(file, output_path, job, report, progress, caveats)
        return _written(file, output_path, job, report, progress, caveats)


def _transformed(file: ModelFile, job: Job) -> tuple[ModelReport, CaveatLog]:
    try:
        done = transform(file, job)
    except RefusedError as error:
        raise RefusedError(f"{file.label}: {error}", error.blockers, error.nearest_opset) from None
    skeleton = file.proto.SerializeToString()
    rewritten = skeleton != file.as_loaded
    if rewritten and (complaint := new_checker_error(skeleton, file.as_loaded)):
        raise AssertionError(f"the rewritten model fails onnx's checker: {complaint}")
    caveats = caveat_groups(done.model.caveats)
    warnings = (*caveat_warnings(caveats), *done.warnings, *gate_warnings(job.gates, done.before))
    warnings = (*link_warnings(file), *warnings)
    convert = with_installed_limit(done.convert) if job.verify and not job.check else done.convert
    if convert and convert.unrunnable and not job.verify:
        warnings += (_no_kernel(convert.unrunnable),)
    report = ModelReport(
        input=file.label,
        status="ok",
        exit_code=0,
        changed=rewritten or changes_layout(file, job.external_data),
        before=done.before,
        after=count_operators(done.model) if rewritten else done.before,
        fold=done.fold,
        convert=convert,
        gate_failures=tuple(node_failures(done.model, job.gates)),
        warnings=warnings,
        input_files=describe_files(file.weights.sources, job.hashes),
        caveats=caveats,
    )
    return report, done.model.caveats


def _is_no_op(file: ModelFile, output_path: Path, report: ModelReport) -> bool:
    return not report.changed and _is_input(file, output_path)


def _is_input(file: ModelFile, output_path: Path) -> bool:
    return file.path is not None and same_file(file.path, output_path)


def _without_writing(
    file: ModelFile,
    output_path: Path | None,
    job: Job,
    report: ModelReport,
    progress: Progress,
    caveats: CaveatLog,
) -> ModelReport:
    size = sum(each.bytes for each in report.input_files)
    if job.gates.max_size is not None and (report.changed or not size):
        size = lay_out(file, "model.onnx.data", job.external_data, None).size
    report = _gated(file, job, report, size)
    if job.check:
        if report.changed and report.status == "ok":
            return replace(
                report, status="not_prepared", exit_code=1, error=_why_not_prepared(report)
            )
        return report
    report = _verified(file, file, job, report, progress, caveats)
    if report.exit_code == 1:
        return report
    if output_path:
        return replace(report, output=str(output_path), output_files=report.input_files)
    return replace(report, model=materialised(file.proto, file.weights))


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
    file: ModelFile,
    output_path: Path,
    job: Job,
    report: ModelReport,
    progress: Progress,
    caveats: CaveatLog,
) -> ModelReport:
    with staged(file, output_path, job.external_data, progress) as result:
        report = _gated(file, job, report, result.size)
        report = _verified(file, result.path, job, report, progress, caveats)
        if report.exit_code == 1:
            return report
        if report.exit_code == 3 and _is_input(file, output_path):
            advice = "pass --allow-inconclusive, or name another output"
            return replace(report, error=f"an unverified result never replaces its input; {advice}")
        with committed(result, job.keeps_replaced_data) as files:
            described = describe_files(files, job.hashes)
    return replace(report, output=str(output_path), output_files=described)


def _gated(file: ModelFile, job: Job, report: ModelReport, size: int) -> ModelReport:
    failures = (*report.gate_failures, *file_failures(file, job.gates, size))
    if not failures:
        return report
    error = "it failed a gate"
    return replace(report, status="gate_failed", exit_code=1, gate_failures=failures, error=error)


def _verified(
    file: ModelFile,
    result: ModelFile | Path,
    job: Job,
    report: ModelReport,
    progress: Progress,
    caveats: CaveatLog,
) -> ModelReport:
    if not job.verify or report.status != "ok":
        return report
    from padcli._pipeline.verifying import judged, verify_result

    verification = verify_result(file, result, job.pins, job.verify_options, progress, caveats)
    if verification.verdict == "inconclusive" and report.convert and report.convert.unrunnable:
        notes = (verification.reason, *verification.notes)
        verification = replace(
            verification, reason=_no_kernel(report.convert.unrunnable), notes=notes
        )
    if verification.verdict == "differ":
        error = "the result differs from the original"
        if verification.runtime and verification.runtime.verdict == "differ":
            error = f"the result does not work in {verification.runtime.name}"
        report = replace(report, error=error)
    return judged(report, verification, job.allow_inconclusive)


def _no_kernel(unrunnable: Unrunnable) -> str:
    what = f"has no kernel for {', '.join(unrunnable.ops)}" if unrunnable.ops else "loads no model"
    return (
        f"ONNX Runtime {what} at this opset; "
        f"the highest opset that runs is {unrunnable.highest_opset}"
    )
