"""Convert a whole model to another opset, or refuse with every node that stands in the way."""

from __future__ import annotations

from collections.abc import Iterable

from padcli._ir.core import Model
from padcli._ir.functions import reachable_roots
from padcli._ir.node_groups import name_nodes
from padcli._ir.to_proto import commit
from padcli._legalize.attempt import Attempt, attempt
from padcli._legalize.ir_version import lower_ir_version, opset_advice
from padcli._legalize.nearest_opset import nearest_opset
from padcli._rewrite.declare import correct_declarations
from padcli._rewrite.imports import raise_ir_version, set_default_opset
from padcli._rewrite.rule import rules_for
from padcli._rewrite.value_info import declare_ranks_in_scans, spread_staleness
from padcli._spec.causes import OPERATOR
from padcli._spec.version_table import FIRST_IR_WITH_FUNCTIONS, LOWEST_IR
from padcli._spec.versions import LOWEST_TARGET, check_covered, least_ir_version
from padcli._targets.onnxruntime import find_unrunnable
from padcli._targets.target import Target
from padcli.errors import RefusedError, UsageError
from padcli.reports import ConvertReport, NodeGroup


def upgrade_model(model: Model, opset: int, lowered: frozenset[str] = frozenset()) -> ConvertReport:
    source, source_ir = model.default_opset, model.proto.ir_version
    if source is not None and opset < source:
        raise UsageError(
            f"the model is at opset {source}, above {opset}; use `padcli downgrade` to lower it"
        )
    check_covered(opset)
    if source in (opset, None) and not lowered:
        return ConvertReport(source, source, source_ir, source_ir)
    done = _convert(model, Target(opset, lowered=lowered))
    if opset != source:
        raise_ir_version(model, least_ir_version(opset))
    commit(model)
    correct_declarations(model)  # the checker infers more at a newer opset, and finds old faults
    return convert_report(model, source, source_ir, done)


def downgrade_model(
    model: Model,
    opset: int | None,
    ir_version: int | None = None,
    lowered: frozenset[str] = frozenset(),
) -> ConvertReport:
    """Also to the least IR version that the model then needs, which `ir_version` caps.

    Without an opset, only the IR version changes.
    """
    source, source_ir = model.default_opset, model.proto.ir_version
    _check_downgrade(source, opset, ir_version)
    new_opset = source if opset is None or source is None else opset
    wanted_ir = least_ir_version(new_opset or 1)
    if ir_version is not None and new_opset and wanted_ir > ir_version < source_ir:
        raise _opset_needs_later_ir(new_opset, ir_version)
    if opset is None and ir_version is not None:
        wanted_ir = ir_version

    if new_opset is None or (new_opset == source and not lowered):
        done = Attempt()
        if (ir_version or wanted_ir) < FIRST_IR_WITH_FUNCTIONS:
            done.inline(model)
    else:
        done = _convert(model, Target(new_opset, ir_version, lowered=lowered))
        declare_ranks_in_scans(model)
    lower_ir_version(model, wanted_ir, ir_version, done)
    return convert_report(model, source, source_ir, done)


def check_lowerable(ops: Iterable[str]) -> frozenset[str]:
    """The operators that --lower names. Each must have an expansion."""
    for op in ops:
        if all(rule.after_steps for rule in rules_for(op, OPERATOR)):
            raise UsageError(f"--lower {op}: padcli has no expansion for that operator")
    return frozenset(ops)


def _check_downgrade(source: int | None, opset: int | None, ir_version: int | None) -> None:
    if ir_version is not None and ir_version < LOWEST_IR:
        raise UsageError(f"the lowest IR version with opsets is {LOWEST_IR}, not {ir_version}")
    if source is None:
        return
    if opset is not None and opset > source:
        raise UsageError(
            f"the model is at opset {source}, below {opset}; use `padcli upgrade` to raise it"
        )
    check_covered(source)
    check_covered(source if opset is None else opset)


def _opset_needs_later_ir(opset: int, ir_version: int) -> RefusedError:
    return RefusedError(
        f"cannot lower the IR version to {ir_version}: opset {opset} needs "
        f"{least_ir_version(opset)}; {opset_advice(ir_version)}"
    )


def _convert(model: Model, target: Target) -> Attempt:
    is_lowering = target.opset < (model.default_opset or 0)
    if is_lowering and target.opset < LOWEST_TARGET:
        why = f"padcli goes no lower than opset {LOWEST_TARGET}"
        nearest = _if_ir_allows(
            model, target, nearest_opset(model, min(LOWEST_TARGET, model.default_opset or 0))
        )
        raise RefusedError(f"cannot downgrade to {target.name}: {why}", (), nearest)
    if target.lowered and target.opset < LOWEST_TARGET:
        raise RefusedError(f"--lower needs opset {LOWEST_TARGET} or later; add --opset")
    done = attempt(model, target)
    if groups := done.blocker_groups:
        if target.is_restricted:
            raise RefusedError(f"cannot lower it at {target.name}: {summary(groups)}", groups)
        verb = "downgrade" if is_lowering else "upgrade"
        nearest = _if_ir_allows(model, target, nearest_opset(model, target.opset, done))
        raise RefusedError(f"cannot {verb} to {target.name}: {summary(groups)}", groups, nearest)
    finish_conversion(model, target.opset)
    return done


def finish_conversion(model: Model, opset: int) -> None:
    """After an attempt that met no blocker."""
    spread_staleness(model)
    set_default_opset(model, opset)


def _if_ir_allows(model: Model, target: Target, opset: int) -> int | None:
    needed = min(least_ir_version(opset), model.proto.ir_version)
    return opset if target.max_ir_version is None or needed <= target.max_ir_version else None


def summary(groups: tuple[NodeGroup, ...], lack: str = "no exact form") -> str:
    count = sum(len(group.nodes) for group in groups)
    if count == 1:
        return f"{name_nodes(groups[0])} has {lack}"
    ops = ", ".join(dict.fromkeys(group.op for group in groups))
    return f"{count} nodes ({ops}) have {lack}"


def convert_report(
    model: Model, source: int | None, source_ir: int, done: Attempt
) -> ConvertReport:
    opset = model.default_opset
    ops = {node.standard_op for root in reachable_roots(model) for node in root.all_nodes()}
    return ConvertReport(
        source,
        opset,
        source_ir,
        model.proto.ir_version,
        dict(sorted((+done.rewrites).items())),
        tuple(done.warnings),
        find_unrunnable(ops, opset) if opset else None,
    )
