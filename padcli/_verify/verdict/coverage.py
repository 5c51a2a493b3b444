"""Which changed regions the runs have not shown to be harmless."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from padcli._ir.core import Graph, Node, Value
from padcli._ir.node_groups import Remark, group_remarks
from padcli._runtimes.kernel_errors import is_wrong_in_reference
from padcli._verify.diff.changed_constants import (
    has_other_floats,
    has_sparse_change,
    only_parameters_changed,
)
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.diff.regions import extract_region
from padcli._verify.execute.instrument import can_count
from padcli._verify.execute.probes import ProbePlan
from padcli._verify.execute.runs import Run
from padcli._verify.inputs.constraints import COMPARES, MOVES_DATA
from padcli._verify.verdict.compare import Difference
from padcli.reports import NodeGroup

_PASS_INPUTS = "pass --inputs or --input-range with data that reaches it"
_ROUNDED_CONSTANT = 1e-5
_CLEARLY_CHANGED = 2e-3  # more than a step of float16
_WIDEST_TOLERANCE = 3e-2  # the widest limit of any type
_MAX_TRACED = 50


@dataclass(frozen=True)
class Unchecked:
    """A changed node that the runs have not exercised, and why."""

    node: Node | None
    label: str
    reason: str
    hint: str = _PASS_INPUTS
    unrun: Graph | None = None  # a body that forcing could run
    pair: Pair | None = None  # the end of a region that could be tried alone


def unchecked_at(pair: Pair, reason: str, hint: str = _PASS_INPUTS) -> Unchecked:
    nodes = [value.producer for value in (pair.b, pair.a) if value.producer]
    node = next((node for node in nodes if node.op != "Constant"), None)
    return Unchecked(node, node.label if node else pair.a.name, reason, hint)


def grouped(unchecked: Sequence[Unchecked]) -> tuple[NodeGroup, ...]:
    remarks = (
        Remark(item.node.op if item.node else "constant", item.label, item.reason, item.hint)
        for item in unchecked
    )
    return group_remarks(dict.fromkeys(remarks))


def find_unchecked(
    plan: ProbePlan, runs: Sequence[Run], user_set_tolerance: bool
) -> list[Unchecked]:
    """`runs` are those on which the models agreed."""
    ran = {graph for run in runs for graph in run.a.ran | run.b.ran}
    unrun = [
        Unchecked(node, node.label, "its branch or body never ran", unrun=graph)
        for graph, nodes in plan.must_run.items()
        if not _has_run(graph, ran)
        for node in nodes
    ]
    found = [
        Unchecked(node, node.label, "its function could not be inlined", "inline it first")
        for node in plan.diff.changed
        if node.callee
    ]
    for pair, ends in plan.compared_pairs.items():
        if any(pair in run.differences for run in runs):
            found += _unexercised_changes(plan, pair, runs, user_set_tolerance)
        elif not unrun:
            found += [unchecked_at(end, "its result could not be read") for end in ends]
    return [*unrun, *found, *_one_sided_guards(plan, runs)]


def _unexercised_changes(
    plan: ProbePlan, pair: Pair, runs: Sequence[Run], user_set_tolerance: bool
) -> list[Unchecked]:
    """The changes before a value that its agreement says nothing about."""
    ends, (a, b) = plan.compared_pairs[pair], plan.infos
    differences = [run.differences[pair] for run in runs if pair in run.differences]
    if pair.a not in a.input_dependent and pair.b not in b.input_dependent:
        return []
    if any(difference.error > _WIDEST_TOLERANCE for difference in differences):
        return []  # the change did show, and a later one has undone it
    is_identical = all(difference.is_identical for difference in differences)
    is_of_data = pair.a in a.data_dependent or pair.b in b.data_dependent
    is_always_empty = 0 in (pair.a.shape or ())
    if is_of_data and is_identical and _is_constant(differences) and not is_always_empty:
        reason = "its result was empty, or one value throughout, on every input"
    elif is_identical and "float" not in differences[0].dtype and has_other_floats(plan, ends):
        reason = "its numbers changed, and only a choice made from them could be compared"
    elif is_of_data and _comparison_changed(plan, pair) and extract_region(plan, pair):
        reason = "it compares in another way, which shows only on the threshold itself"
    elif is_identical or not user_set_tolerance:
        reason = "a weight, a bound or a setting changed, but no input made that show"
        by = _ROUNDED_CONSTANT if is_identical else _CLEARLY_CHANGED
        ends = [end for end in ends if _starts_equal(end, runs) and _has_new_numbers(plan, end, by)]
    else:
        return []
    return [replace(unchecked_at(end, reason), pair=pair) for end in ends]


def _has_new_numbers(plan: ProbePlan, end: Pair, by: float) -> bool:
    return only_parameters_changed(plan, end, by) or has_sparse_change(plan, end, _CLEARLY_CHANGED)


def _comparison_changed(plan: ProbePlan, pair: Pair) -> bool:
    """Only an input can be set to the threshold; a computed value will hardly hit it."""
    ops: tuple[set[str], set[str]] = set(), set()
    reads_computed = False
    for node in plan.region_before(pair):
        if node.op in COMPARES:
            ops[plan.diff.side_of(node.graph)].add(node.op)
            on_data = plan.info_of(node.graph).data_dependent.intersection(node.inputs)
            reads_computed |= not all(map(_holds_input_elements, on_data))
    return reads_computed and all(ops) and ops[0] != ops[1]


def _holds_input_elements(value: Value) -> bool:
    while value.producer and value.producer.op in MOVES_DATA:
        value = value.producer.operand(0)
    return value.is_input


def _starts_equal(end: Pair, runs: Sequence[Run]) -> bool:
    """If not, its new numbers may be making up for a change before it."""
    waiting, seen = list(end.sources), set(end.sources)
    while waiting:
        source = waiting.pop()
        if isinstance(source, Pair) and source.is_region_output:
            measured = [run.differences[source] for run in runs if source in run.differences]
            if any(difference.error > _CLEARLY_CHANGED for difference in measured):
                return False
        elif isinstance(source, Pair) and len(seen) < _MAX_TRACED:
            waiting += [earlier for earlier in source.sources if earlier not in seen]
            seen.update(source.sources)
    return True


def _is_constant(differences: list[Difference]) -> bool:
    samples = {difference.sample for difference in differences if difference.sample is not None}
    return len(samples) < 2 and not any(difference.is_varied for difference in differences)


def _has_run(graph: Graph, ran: set[Graph]) -> bool:
    if can_count(graph) or graph.owner is None:
        return graph in ran
    # A body such as SequenceMap's shows in its owner's result; a branch inside it does not.
    return graph.owner.op not in ("If", "Loop") and _has_run(graph.owner.graph, ran)


def _one_sided_guards(plan: ProbePlan, runs: Sequence[Run]) -> Iterator[Unchecked]:
    ends: dict[Node, Pair] = {}
    for value, guard in plan.guards.items():
        stored = [side.values[value] for t in runs for side in (t.a, t.b) if value in side.values]
        unseen, is_empty = set(guard.required_values), True
        for array in (each.load() for each in stored if unseen or is_empty):
            unseen -= {required for required in unseen if (array == required).any()}
            is_empty &= not array.size
        if stored and (unseen or is_empty):
            ends = ends or {
                node: pair for pair in plan.compared_pairs for node in plan.region_before(pair)
            }
            yield Unchecked(guard.node, guard.node.label, guard.reason, pair=ends.get(guard.node))


def unreliable_on_reference(plan: ProbePlan, sides: Sequence[int]) -> list[Unchecked]:
    """Changed nodes that onnx.reference computes wrongly, so that a match there means nothing."""
    reason, hint = "onnx.reference is wrong for it", "check it in a runtime that has it"
    found = []
    for node in plan.diff.changed:
        has_input = [value is not None for value in node.inputs]
        is_wrong = is_wrong_in_reference(node.standard_op, node.opset, node.attributes, has_input)
        if is_wrong and plan.diff.side_of(node.graph) in sides:
            found.append(Unchecked(node, node.label, reason, hint))
    return found
