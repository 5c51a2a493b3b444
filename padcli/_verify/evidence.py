"""Which changed parts the runs have not shown to be harmless."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from padcli._elements import Array
from padcli._model.constants import read_constant
from padcli._model.graph import Node, Scope, Value
from padcli._verify.compare import Gap, measure
from padcli._verify.hints import COMPARES
from padcli._verify.instrument import can_count
from padcli._verify.matching import Pair
from padcli._verify.plan import Plan
from padcli._verify.trials import Trial
from padcli.reports import NodeGroup

_BRING_DATA = "pass --inputs or --input-range with data that reaches it"
_ROUNDED_CONSTANT = 1e-5
_MOST_COMPARED = 1 << 22  # elements of a constant; a larger one is taken to have changed


@dataclass(frozen=True)
class Doubt:
    node: Node | None
    label: str
    reason: str
    hint: str = _BRING_DATA
    unrun: Scope | None = None  # a body that forcing could run


def doubt_about(pair: Pair, reason: str, hint: str = _BRING_DATA) -> Doubt:
    nodes = [value.producer for value in (pair.b, pair.a) if value.producer]
    node = next((node for node in nodes if node.op != "Constant"), None)
    return Doubt(node, node.label if node else pair.a.name, reason, hint)


def grouped(doubts: Sequence[Doubt]) -> tuple[NodeGroup, ...]:
    labels: dict[tuple[str, str, str], dict[str, None]] = {}
    for doubt in doubts:
        key = doubt.node.op if doubt.node else "constant", doubt.reason, doubt.hint
        labels.setdefault(key, {})[doubt.label] = None
    return tuple(
        NodeGroup(op, why, tuple(names), hint) for (op, why, hint), names in labels.items()
    )


def doubts(plan: Plan, trials: Sequence[Trial]) -> list[Doubt]:
    """`trials` are those on which the models agreed."""
    ran = {scope for trial in trials for scope in trial.a.ran | trial.b.ran}
    found = [
        Doubt(node, node.label, "its branch or body never ran", unrun=scope)
        for scope, nodes in plan.must_run.items()
        if not _has_run(scope, ran)
        for node in nodes
    ]
    for witness, edges in plan.witnesses.items():
        gaps = [trial.gaps[witness] for trial in trials if witness in trial.gaps]
        if not gaps and found:
            continue
        if not gaps:
            found += [doubt_about(edge, "its result could not be read") for edge in edges]
        elif not _is_telling(plan, witness, gaps):
            reason = "its result was empty, or one value throughout, on every input"
            found += [doubt_about(edge, reason) for edge in edges]
        elif all(gap.is_identical for gap in gaps) and _depends_on_inputs(plan, witness):
            reason = "a weight or a bound changed, but no input made that matter"
            found += [doubt_about(edge, reason) for edge in edges if _numbers_changed(plan, edge)]
    return [*found, *_one_sided_guards(plan, trials)]


def _has_run(scope: Scope, ran: set[Scope]) -> bool:
    if can_count(scope) or scope.owner is None:
        return scope in ran
    # A body such as SequenceMap's shows in its owner's result; a branch inside it does not.
    return scope.owner.op not in ("If", "Loop") and _has_run(scope.owner.scope, ran)


def _depends_on_inputs(plan: Plan, pair: Pair) -> bool:
    return pair.a in plan.subjects[0].varying or pair.b in plan.subjects[1].varying


def _is_telling(plan: Plan, pair: Pair, gaps: list[Gap]) -> bool:
    """A value that inputs should move, and that never moved, proves nothing."""
    if not _depends_on_inputs(plan, pair) or any(not gap.is_identical for gap in gaps):
        return True
    samples = {gap.sample for gap in gaps if gap.sample is not None}
    return len(samples) > 1 or any(gap.is_varied for gap in gaps)


def _numbers_changed(plan: Plan, edge: Pair) -> bool:
    """Whether the same operation has other numbers, not just another spelling of its shape."""
    if not edge.is_retuned or edge.a.producer is None or edge.b.producer is None:
        return False
    prints, op = plan.matching.prints, edge.a.producer.op
    ours, theirs = prints[0].forms[edge.a.producer], prints[1].forms[edge.b.producer]
    if ours.operator != theirs.operator:
        return False
    for name in ours.attributes.keys() | theirs.attributes.keys():
        given = [form.attributes[name] for form in (ours, theirs) if name in form.attributes]
        is_tuning = op == "Clip" or (
            name not in ("epsilon", "momentum") and all(isinstance(n, float) for n in given)
        )
        if is_tuning and _are_apart(*(np.array(n) for n in given)):
            return True
    for index, (a, b) in enumerate(zip(ours.inputs, theirs.inputs, strict=True)):
        if (
            a
            and b
            and a in prints[0].stored
            and b in prints[1].stored
            and prints[0].of[a] != prints[1].of[b]
        ):
            is_data = index == 0 or op in COMPARES or op in ("Max", "Min", "NonMaxSuppression")
            if a.shape == b.shape and _constants_apart(a, b, is_data):
                return True
    return False


def _constants_apart(a: Value, b: Value, integers_count: bool) -> bool:
    ours, theirs = read_constant(a, _MOST_COMPARED), read_constant(b, _MOST_COMPARED)
    if ours is None or theirs is None:
        return True
    return (integers_count or ours.dtype.kind not in "iu") and _are_apart(ours, theirs)


def _are_apart(*numbers: Array) -> bool:
    if len(numbers) == 1:  # against a default; the largest float stands for no bound
        return bool(np.all(np.abs(numbers[0]) < 3e38))
    return measure(numbers[0], numbers[1]).error > _ROUNDED_CONSTANT


def _one_sided_guards(plan: Plan, trials: Sequence[Trial]) -> Iterator[Doubt]:
    for condition, node in plan.guards.items():
        seen = [
            side.values[condition].load()
            for t in trials
            for side in (t.a, t.b)
            if condition in side.values
        ]
        if seen and not (any(each.any() for each in seen) and not all(each.all() for each in seen)):
            yield Doubt(node, node.label, "its condition went the same way on every input")


def distrusted_by_reference(plan: Plan, sides: Sequence[int]) -> list[Doubt]:
    """Changed nodes that onnx.reference computes wrongly, so that a match there means nothing."""
    return [
        Doubt(
            node, node.label, "onnx.reference is wrong for it", "check it in a runtime that has it"
        )
        for node in plan.matching.changed
        if plan.matching.side_of(node.scope) in sides
        and (
            (node.opset < 7 and node.get("broadcast") and "axis" in node.attributes)
            or (node.standard_op == "PRelu" and node.opset < 7)
            or (node.standard_op == "Attention" and node.opset == 23 and node.input(3))
        )
    ]
