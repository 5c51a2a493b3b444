"""Convert a model for a named target: choose its opset, and lower what the runtime lacks there."""

from __future__ import annotations

from dataclasses import replace

from padcli._analysis.analysis import Analysis
from padcli._io.utf8 import text
from padcli._ir.attributes import UnboundAttributeError
from padcli._ir.core import Model, Node
from padcli._ir.fact import describe_type, type_from_proto
from padcli._ir.input_shapes import interface_inputs
from padcli._legalize.attempt import Attempt, attempt
from padcli._legalize.convert import convert_report, finish_conversion, summary
from padcli._legalize.ir_version import lower_ir_version
from padcli._legalize.require import PIN_HINT
from padcli._rewrite.imports import lower_import, raise_ir_version
from padcli._rewrite.value_info import declare_ranks_in_scans
from padcli._spec.versions import (
    LOWEST_TARGET,
    ML_VERSIONS,
    MODERN_OPSET,
    check_covered,
    least_ir_version,
    newest_target,
    version_at,
)
from padcli._targets.profile import Profile
from padcli._targets.restriction import Restriction
from padcli._targets.target import Target
from padcli.errors import RefusedError, UsageError
from padcli.reports import ConvertReport, NodeGroup


def convert_for(model: Model, wanted: Target, is_opset_fixed: bool) -> tuple[ConvertReport, Target]:
    """Returns the target too, with the opset that was chosen."""
    source, source_ir = model.default_opset, model.proto.ir_version
    target, done = attempt_for(model, wanted, is_opset_fixed, is_trial=False)
    if groups := blockers_for(model, target, done):
        why = (
            summary(done.blocker_groups, "no form there")
            if done.blockers
            else "its sizes are not fixed"
        )
        raise RefusedError(f"cannot prepare it for {target.name}: {why}", groups)
    finish_conversion(model, target.opset)
    if target.opset > (source or 0):
        raise_ir_version(model, least_ir_version(target.opset))
    is_lowered = target.opset < (source or 0)
    ir_version = least_ir_version(target.opset) if is_lowered else model.proto.ir_version
    highest = target.max_ir_version
    if is_lowered:
        declare_ranks_in_scans(model)
    _lower_domains(model, target)
    lower_ir_version(model, min(ir_version, highest or ir_version), highest, done)
    return replace(convert_report(model, source, source_ir, done), unrunnable=None), target


def first_target(model: Model, profile: Profile, opset: int | None) -> Target:
    """The target at `opset`, or else as near to the model's own as the runtime allows."""
    if opset is None:
        highest = min(profile.opset, newest_target())
        opset = max(profile.min_opset, min(model.default_opset or MODERN_OPSET, highest))
    elif not profile.min_opset <= opset <= profile.opset:
        limits = f"{profile.min_opset} to {profile.opset}"
        raise UsageError(f"{profile.name} takes opsets {limits}, not --opset {opset}")
    check_covered(opset)
    check_covered(model.default_opset or opset)
    return Target(opset, profile.ir_version, profile)


def attempt_for(
    model: Model, wanted: Target, is_opset_fixed: bool, *, is_trial: bool
) -> tuple[Target, Attempt]:
    """Another version of an operator is better than an expansion, so that is tried first."""
    opset = wanted.opset if is_opset_fixed else _best_opset(model, wanted)
    if opset != wanted.opset:
        other = replace(wanted, opset=opset)
        done = attempt(model, other, is_trial=is_trial)
        if not done.blockers:
            return other, done
    return wanted, attempt(model, wanted, is_trial=is_trial)


def _best_opset(model: Model, target: Target) -> int:
    """The nearest one at which the runtime lacks the versions of the fewest operators."""
    profile = target.profile
    assert profile is not None
    by_version = {
        op: [each for each in restrictions if each.versions]
        for op, restrictions in profile.unsupported.items()
    }
    nodes = [node for node in model.all_nodes() if by_version.get(node.standard_op)]
    if not nodes:
        return target.opset
    Analysis(trusts_declared_dtypes=True).run(model)
    # Whatever the opset, these restrictions apply in all but the version.
    hit = {
        (node.op, restriction.versions)
        for node in nodes
        for restriction in by_version[node.op]
        if _may_apply(replace(restriction, versions=()), node)
    }

    def cost(opset: int) -> tuple[int, int, int]:
        count = sum(version_at(op, opset) in versions for op, versions in hit)
        return count, abs(opset - target.opset), opset

    opsets = range(max(profile.min_opset, LOWEST_TARGET), min(profile.opset, newest_target()) + 1)
    return min({target.opset, *opsets}, key=cost)


def _may_apply(restriction: Restriction, node: Node) -> bool:
    try:
        return restriction.applies_to(node, node.opset)
    except UnboundAttributeError:
        return True


def blockers_for(model: Model, target: Target, done: Attempt) -> tuple[NodeGroup, ...]:
    """The nodes that were not lowered, after the inputs whose sizes the target wants fixed."""
    assert target.profile is not None
    free = [
        f"{text(info.name)} ({describe_type(info.type)})"
        for info in interface_inputs(model.proto)
        if target.profile.static_shapes and None in (type_from_proto(info.type).shape or ())
    ]
    reason = f"{target.name} takes fixed sizes only"
    inputs = (NodeGroup("input", reason, tuple(free), PIN_HINT),) if free else ()
    return (*inputs, *done.blocker_groups)


def _lower_domains(model: Model, target: Target) -> None:
    """An import that is too new stops the load, whichever of its operators the model uses."""
    assert target.profile is not None
    for domain, highest in target.profile.domains.items():
        imported = model.main.opsets.get(domain, 0)
        if imported <= highest:
            continue
        for node in model.all_nodes():
            versions = ML_VERSIONS.get(node.op) if domain == "ai.onnx.ml" else None
            is_newer = versions is None or any(highest < each <= imported for each in versions)
            if node.domain == domain and not node.callee and is_newer:
                raise RefusedError(
                    f"cannot prepare it for {target.name}, which reads {domain} up to opset "
                    f"{highest}: {node.op} node {node.label} needs a later one"
                )
        lower_import(model, domain, highest)
