"""What --target adds to a job: its rewrites, and a run in the runtime where that is possible."""

from __future__ import annotations

import os
from dataclasses import replace

from padcli._ir.core import Model
from padcli._legalize.convert import check_lowerable
from padcli._legalize.for_target import first_target
from padcli._pipeline.job import Job
from padcli._targets.catalog import is_same_release, load_profile
from padcli._targets.profile import Profile
from padcli._targets.target import Target
from padcli.errors import UsageError
from padcli.reports import ModelReport, TargetReport


def profile_of(job: Job) -> Profile:
    assert job.target is not None
    profile = load_profile(os.fspath(job.target))
    if job.verify_options.custom_ops:  # the runtime gets the same libraries
        return replace(profile, extra_operators=(*profile.extra_operators, "*.*"))
    return profile


def target_of(model: Model, job: Job) -> Target:
    target = first_target(model, profile_of(job), job.opset)
    highest = min(filter(None, (job.ir_version, target.max_ir_version)), default=None)
    return replace(target, max_ir_version=highest, lowered=check_lowerable(job.lower))


def aimed(job: Job) -> tuple[Job, str]:
    """The job with the target's runtime, if it is at hand; if not, also the reason."""
    profile, options = profile_of(job), job.verify_options
    job = replace(job, simplify=True)
    if job.check or not job.verify:
        return job, "verification is off"
    if options.runtime:
        return job, f"--runtime is {options.runtime}"
    if not profile.runtime:
        if options.runtime_python and options.provider == type(options).provider:
            raise UsageError(f"--runtime-python needs --runtime: padcli cannot run {profile.name}")
        return job, "padcli has no way to run it"
    if not options.runtime_python and (absence := _why_absent(profile)):
        return job, f"{absence}; --runtime-python names an environment that has it"
    return replace(job, verify_options=replace(options, runtime=profile.runtime)), ""


def _why_absent(profile: Profile) -> str | None:
    from padcli._runtimes.catalog import is_installed
    from padcli._runtimes.runtime import RuntimeConfig, open_runtime

    if not is_installed(profile.runtime):
        return "it is not installed here"
    with open_runtime(RuntimeConfig(profile.runtime)) as runtime:
        if is_same_release(runtime.version, profile.version):
            return None
        return f"the release installed here is {runtime.version}"


def with_target(report: ModelReport, job: Job, why_not_run: str) -> ModelReport:
    """Say whether the result ran in the target. Another release of its runtime does not count."""
    profile = profile_of(job)
    there = report.verification.runtime if report.verification else None
    has_run = False
    if there and there.name == profile.runtime:
        has_run = is_same_release(there.version, profile.version)
        why_not_run = f"the release that ran it is {there.version}"
    target = TargetReport(profile.name, profile.source, profile.measured, has_run)
    if has_run or job.check or report.exit_code == 1:
        return replace(report, target=target)
    why_not_run = why_not_run or "the check ended before that"
    warning = f"the result was not run in {profile.name}: {why_not_run}"
    return replace(report, target=target, warnings=(warning, *report.warnings))
