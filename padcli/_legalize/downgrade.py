"""Take a model to an earlier opset, and to the least IR version that it then needs."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

from onnx import ModelProto

from padcli._io.proto_walk import model_nodes
from padcli._io.utf8 import is_default_domain, text
from padcli._ir.core import Model
from padcli._ir.from_proto import index_model
from padcli._ir.functions import reachable_roots
from padcli._ir.to_proto import commit
from padcli._legalize import table
from padcli._legalize.down import inline, ir
from padcli._legalize.down.driver import Blocker, Pass
from padcli._legalize.down.registry import LOWEST_TARGET
from padcli._legalize.imports import default_opset, set_default_opset
from padcli._legalize.kernels import find_unrunnable
from padcli._legalize.refusals import Findings, summary
from padcli._legalize.stale import spread_staleness
from padcli.errors import RefusedError, UsageError
from padcli.reports import ConvertReport, NodeGroup


@dataclass
class _Outcome:
    model: Model
    blockers: list[Blocker] = field(default_factory=list)
    rewrites: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)


def downgrade_model(
    model: Model, target: int | None, *, ir_version: int | None = None
) -> ConvertReport:
    """Rewrite `graph.proto` for `target`, or refuse with every node that stands in the way.

    Without a target the opset stays. `ir_version` is the most that the result may have.
    """
    proto = model.proto
    source, source_ir = default_opset(proto), proto.ir_version
    _check_request(source, target, ir_version)
    opset = source if target is None or source is None else target
    wanted_ir = table.least_ir_version(opset or 1)
    if ir_version is not None and opset and wanted_ir > ir_version < source_ir:
        raise _opset_needs_more(opset, ir_version)
    if target is None and ir_version is not None:
        wanted_ir = ir_version
    inlines = (ir_version or wanted_ir) < ir.FIRST_IR_WITH_FUNCTIONS

    if source is None or opset is None or opset == source:
        outcome = _Outcome(model)
        if inlines:
            _inline(outcome)
    else:
        original = _copy(proto)
        outcome = _convert(model, original, opset, inlines=inlines, is_trial=False)
        if outcome.blockers or opset < LOWEST_TARGET:
            raise _refusal(outcome, original, opset, ir_version)
        spread_staleness(outcome.model)
        commit(outcome.model)
        set_default_opset(proto, opset)
    _lower_ir_version(outcome, wanted_ir, ir_version)

    ops = (text(node.op_type) for node in model_nodes(proto) if is_default_domain(node.domain))
    return ConvertReport(
        source,
        opset,
        source_ir,
        proto.ir_version,
        dict(sorted((+outcome.rewrites).items())),
        tuple(outcome.warnings),
        find_unrunnable(ops, opset) if opset else None,
    )


def lowest_reachable(model: Model) -> tuple[int, tuple[NodeGroup, ...]]:
    """The lowest target that works, and the nodes that block the next one. Spoils the graph."""
    source = default_opset(model.proto)
    if source is None or source <= LOWEST_TARGET:
        return source or LOWEST_TARGET, ()
    table.check_covered(source)
    original = _copy(model.proto)
    lowest = _search_up(model, original, LOWEST_TARGET)
    if lowest == LOWEST_TARGET:
        return lowest, ()
    return lowest, _grouped(_trial(model, original, lowest - 1))


def _check_request(source: int | None, target: int | None, ir_version: int | None) -> None:
    if ir_version is not None and ir_version < ir.LOWEST_IR:
        raise UsageError(f"the lowest IR version with opsets is {ir.LOWEST_IR}, not {ir_version}")
    if source is None:
        return
    if target is not None and target > source:
        raise UsageError(
            f"the model is at opset {source}, below {target}; use `padcli upgrade` to raise it"
        )
    table.check_covered(source)
    table.check_covered(source if target is None else target)


def _opset_needs_more(opset: int, ir_version: int) -> RefusedError:
    highest = max(n for n in range(1, opset) if table.least_ir_version(n) <= ir_version)
    return RefusedError(
        f"cannot lower the IR version to {ir_version}: opset {opset} needs "
        f"{table.least_ir_version(opset)}; use --opset {highest} or lower"
    )


def _convert(
    model: Model,
    original: ModelProto,
    target: int,
    *,
    inlines: bool,
    is_trial: bool,
) -> _Outcome:
    """Convert the index. Functions are given up only as far as they are in the way."""
    outcome = _Outcome(model)
    if target < LOWEST_TARGET:
        return outcome
    if inlines:
        _inline(outcome)
    _run(outcome, target, is_trial)
    if not outcome.blockers or not outcome.model.functions:
        return outcome
    reachable = reachable_roots(outcome.model)
    retry = _Outcome(_restored(model, original))
    if any(blocker.root in reachable for blocker in outcome.blockers):
        # Constants and sizes that pass through a call are known only once it is inlined.
        if not _inline(retry):
            return outcome
    else:
        for name in inline.remove_uncalled_functions(retry.model):
            retry.warnings.append(f"function {name} was removed, since nothing calls it")
        retry.model = index_model(model.proto, model.weights)
    _run(retry, target, is_trial)
    return retry


def _run(outcome: _Outcome, target: int, is_trial: bool) -> None:
    done = Pass(outcome.model, target, is_trial=is_trial)
    outcome.blockers = done.blockers
    outcome.rewrites += done.rewrites
    outcome.warnings += done.descent.warnings.sentences()
    if done.unproven:
        (op, label), others = done.unproven[0], len(done.unproven) - 1
        outcome.warnings.append(
            f"{op} node {label}{f' and {others} more' if others else ''}: the element type is "
            f"unknown, and opset {target} takes fewer types; declare it in value_info to be sure"
        )


def _inline(outcome: _Outcome) -> bool:
    model = outcome.model
    if not model.functions:
        return False
    if reason := inline.why_not_inlined(model):
        outcome.warnings.append(f"functions were not inlined: {reason}")
        return False
    outcome.rewrites["function call inlined"] += inline.inline_functions(model)
    outcome.model = index_model(model.proto, model.weights)
    return True


def _lower_ir_version(outcome: _Outcome, wanted: int, most: int | None) -> None:
    """Get as near to `wanted` as the model allows."""
    proto, weights, rewrites = outcome.model.proto, outcome.model.weights, outcome.rewrites
    if proto.functions and wanted < min(proto.ir_version, ir.FIRST_IR_WITH_OVERLOADS):
        inline.remove_overloads(proto)
        if wanted < ir.FIRST_IR_WITH_DEFAULTS and not inline.pass_defaults_explicitly(proto):
            outcome.model = index_model(proto, weights)
            _inline(outcome)
    rewrites["unused import dropped"] += len(ir.drop_unused_imports(proto))
    rewrites["ai.onnx.ml import lowered"] += ir.lower_ml_import(proto, wanted)
    if wanted < ir.FIRST_IR_WITH_SPARSE <= proto.ir_version:
        rewrites["sparse initializer made dense"] += ir.make_initializers_dense(proto, weights)
    if proto.ir_version <= wanted:
        return
    needs = ir.needs_of(proto)
    if most is not None and most < proto.ir_version and needs and needs[0].version > most:
        unmet = [f"{need.what} needs {need.version}" for need in needs if need.version > most]
        raise RefusedError(f"cannot lower the IR version to {most}: {'; '.join(unmet)}")
    version = max([wanted, *(need.version for need in needs)])
    if version == ir.LOWEST_IR and proto.graph.initializer:
        if most == ir.LOWEST_IR:
            ir.list_weights_as_inputs(proto.graph)
        else:
            version = 4  # the first in which weights need not be listed as inputs
    elif version > max(wanted, most or 4):
        outcome.warnings.append(f"{needs[0].what} needs IR version {version}")
    proto.ir_version = min(version, proto.ir_version)


def _refusal(
    failed: _Outcome, original: ModelProto, target: int, ir_version: int | None
) -> RefusedError:
    groups = _grouped(failed.blockers)
    start = max([LOWEST_TARGET, target + 1, *(blocker.floor for blocker in failed.blockers)])
    lowest = _search_up(failed.model, original, start)
    fits = (
        ir_version is None or min(table.least_ir_version(lowest), original.ir_version) <= ir_version
    )
    why = summary(groups) if groups else f"padcli goes no lower than opset {LOWEST_TARGET}"
    return RefusedError(
        f"cannot downgrade to opset {target}: {why}", groups, lowest if fits else None
    )


def _search_up(model: Model, original: ModelProto, candidate: int) -> int:
    """The lowest target from `candidate` on that works. Each one is really tried."""
    source = default_opset(original) or 0
    while candidate < source and (blockers := _trial(model, original, candidate)):
        candidate = max(candidate + 1, *(blocker.floor for blocker in blockers))
    return min(candidate, source)


def _trial(model: Model, original: ModelProto, target: int) -> list[Blocker]:
    inlines = table.least_ir_version(target) < ir.FIRST_IR_WITH_FUNCTIONS
    fresh = _restored(model, original)
    return _convert(fresh, original, target, inlines=inlines, is_trial=True).blockers


def _restored(model: Model, original: ModelProto) -> Model:
    model.proto.CopyFrom(original)
    return index_model(model.proto, model.weights)


def _grouped(blockers: list[Blocker]) -> tuple[NodeGroup, ...]:
    findings = Findings()
    for blocker in blockers:
        findings.add(blocker.op, blocker.label, blocker.reason, blocker.hint)
    return findings.groups()


def _copy(proto: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(proto)
    return copy
