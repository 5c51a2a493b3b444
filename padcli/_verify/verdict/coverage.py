"""Which changed parts the runs have not shown to be harmless."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from padcli._ir.core import Graph, Node, Value
from padcli._verify.diff.changed_constants import has_other_floats, has_spot_change, is_only_retuned
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.diff.regions import isolated
from padcli._verify.execute.instrument import can_count
from padcli._verify.execute.probes import Plan
from padcli._verify.execute.runs import Trial
from padcli._verify.inputs.constraints import COMPARES, MOVES_DATA
from padcli._verify.verdict.compare import Gap
from padcli.reports import NodeGroup

_BRING_DATA = "pass --inputs or --input-range with data that reaches it"
_ROUNDED_CONSTANT = 1e-5
_CLEARLY_CHANGED = 2e-3  # more than a step of float16
_FELT = 3e-2  # the widest limit of any type
_MAX_TRACED = 50


@dataclass(frozen=True)
class Doubt:
    node: Node | None
    label: str
    reason: str
    hint: str = _BRING_DATA
    unrun: Graph | None = None  # a body that forcing could run
    witness: Pair | None = None  # the end of a part that could be tried alone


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


def doubts(plan: Plan, trials: Sequence[Trial], user_has_limits: bool) -> list[Doubt]:
    """`trials` are those on which the models agreed."""
    ran = {graph for trial in trials for graph in trial.a.ran | trial.b.ran}
    unrun = [
        Doubt(node, node.label, "its branch or body never ran", unrun=graph)
        for graph, nodes in plan.must_run.items()
        if not _has_run(graph, ran)
        for node in nodes
    ]
    found = [
        Doubt(node, node.label, "its function could not be inlined", "inline it first")
        for node in plan.matching.changed
        if node.callee
    ]
    for witness, edges in plan.witnesses.items():
        if any(witness in trial.gaps for trial in trials):
            found += _unfelt(plan, witness, trials, user_has_limits)
        elif not unrun:
            found += [doubt_about(edge, "its result could not be read") for edge in edges]
    return [*unrun, *found, *_one_sided_guards(plan, trials)]


def _unfelt(
    plan: Plan, witness: Pair, trials: Sequence[Trial], user_has_limits: bool
) -> list[Doubt]:
    """The changes before a value that its agreement says nothing about."""
    edges, subjects = plan.witnesses[witness], plan.subjects
    gaps = [trial.gaps[witness] for trial in trials if witness in trial.gaps]
    is_identical = all(gap.is_identical for gap in gaps)
    if witness.a not in subjects[0].dynamic and witness.b not in subjects[1].dynamic:
        return []
    is_of_data = witness.a in subjects[0].varying or witness.b in subjects[1].varying
    if any(gap.error > _FELT for gap in gaps):  # and something after it has undone that
        return []
    if is_of_data and is_identical and _is_flat(gaps) and 0 not in (witness.a.shape or ()):
        reason = "its result was empty, or one value throughout, on every input"
    elif is_identical and "float" not in gaps[0].dtype and has_other_floats(plan, edges):
        reason = "its numbers changed, and only a choice made from them could be compared"
    elif is_of_data and _compares_otherwise(plan, witness) and isolated(plan, witness):
        reason = "it compares in another way, which shows only on the threshold itself"
    else:
        reason = "a weight, a bound or a setting changed, but no input made that show"
        by = _ROUNDED_CONSTANT if is_identical else _CLEARLY_CHANGED
        edges = [
            edge
            for edge in edges
            if (is_identical or not user_has_limits)
            and _starts_equal(edge, trials)
            and (is_only_retuned(plan, edge, by) or has_spot_change(plan, edge, _CLEARLY_CHANGED))
        ]
    return [replace(doubt_about(edge, reason), witness=witness) for edge in edges]


def _compares_otherwise(plan: Plan, witness: Pair) -> bool:
    """Only an input can be set to the threshold; a computed value will hardly hit it."""
    ops: tuple[set[str], set[str]] = set(), set()
    reads_computed = False
    for node in plan.part_before(witness):
        if node.op in COMPARES:
            ops[plan.matching.side_of(node.graph)].add(node.op)
            on_data = plan.subject_of(node.graph).varying.intersection(node.inputs)
            reads_computed |= not all(map(_is_moved_input, on_data))
    return reads_computed and all(ops) and ops[0] != ops[1]


def _is_moved_input(value: Value) -> bool:
    while value.producer and value.producer.op in MOVES_DATA:
        value = value.producer.operand(0)
    return value.is_input


def _starts_equal(edge: Pair, trials: Sequence[Trial]) -> bool:
    """If not, its new numbers may be making up for a change before it."""
    waiting, seen = list(edge.sources), set(edge.sources)
    while waiting:
        source = waiting.pop()
        if isinstance(source, Pair) and source.is_edge:
            if any(t.gaps[source].error > _CLEARLY_CHANGED for t in trials if source in t.gaps):
                return False
        elif isinstance(source, Pair) and len(seen) < _MAX_TRACED:
            waiting += [earlier for earlier in source.sources if earlier not in seen]
            seen.update(source.sources)
    return True


def _is_flat(gaps: list[Gap]) -> bool:
    samples = {gap.sample for gap in gaps if gap.sample is not None}
    return len(samples) < 2 and not any(gap.is_varied for gap in gaps)


def _has_run(graph: Graph, ran: set[Graph]) -> bool:
    if can_count(graph) or graph.owner is None:
        return graph in ran
    # A body such as SequenceMap's shows in its owner's result; a branch inside it does not.
    return graph.owner.op not in ("If", "Loop") and _has_run(graph.owner.graph, ran)


def _one_sided_guards(plan: Plan, trials: Sequence[Trial]) -> Iterator[Doubt]:
    ends: dict[Node, Pair] = {}
    for value, guard in plan.guards.items():
        stored = [side.values[value] for t in trials for side in (t.a, t.b) if value in side.values]
        unseen, is_empty = set(guard.marks), True
        for array in (each.load() for each in stored if unseen or is_empty):
            unseen -= {mark for mark in unseen if (array == mark).any()}
            is_empty &= not array.size
        if stored and (unseen or is_empty):
            ends = ends or {
                node: pair for pair in plan.witnesses for node in plan.part_before(pair)
            }
            yield Doubt(guard.node, guard.node.label, guard.reason, witness=ends.get(guard.node))


def distrusted_by_reference(plan: Plan, sides: Sequence[int]) -> list[Doubt]:
    """Changed nodes that onnx.reference computes wrongly, so that a match there means nothing."""
    return [
        Doubt(
            node, node.label, "onnx.reference is wrong for it", "check it in a runtime that has it"
        )
        for node in plan.matching.changed
        if plan.matching.side_of(node.graph) in sides
        and (
            (node.opset < 7 and node.get("broadcast") and "axis" in node.attributes)
            or (node.standard_op == "PRelu" and node.opset < 7)
            or (node.standard_op == "Attention" and node.opset == 23 and node.input(3))
        )
    ]
