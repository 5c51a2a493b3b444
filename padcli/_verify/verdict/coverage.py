"""Which changed regions the runs have not shown to be harmless."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from padcli._ir.core import Graph, Node
from padcli._ir.node_groups import Remark, group_remarks
from padcli._runtimes.kernel_errors import is_wrong_in_reference
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.instrument import can_count
from padcli._verify.execute.probes import ProbePlan
from padcli._verify.execute.runs import Run
from padcli._verify.verdict.compare import Difference
from padcli.reports import NodeGroup

_PASS_INPUTS = "pass --inputs or --input-range with data that reaches it"


@dataclass(frozen=True)
class Unchecked:
    """A changed node that the runs have not exercised, and why."""

    node: Node | None
    label: str
    reason: str
    hint: str = _PASS_INPUTS
    unrun: Graph | None = None  # a body that forcing could run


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
    plan: ProbePlan, runs: Sequence[Run], ran_alone: set[Graph], never_varied: Collection[Pair]
) -> list[Unchecked]:
    """`runs` are those on which the models agreed; `never_varied` are the ends of regions."""
    ran = ran_alone | {graph for run in runs for graph in run.a.ran | run.b.ran}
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
        differences = [run.differences[pair] for run in runs if pair in run.differences]
        ends = [end for end in ends if end.is_region_output]
        if not differences and not unrun:
            found += [unchecked_at(end, "its result could not be read") for end in ends]
        elif differences and _is_of_data(plan, pair) and _is_constant(differences):
            reason = "its result was empty, or one value throughout, on every input"
            found += [unchecked_at(end, reason) for end in ends if end in never_varied]
    return [*unrun, *found]


def _is_of_data(plan: ProbePlan, pair: Pair) -> bool:
    a, b = plan.infos
    return pair.a in a.data_dependent or pair.b in b.data_dependent


def _is_constant(differences: list[Difference]) -> bool:
    samples = {difference.sample for difference in differences if difference.sample is not None}
    return len(samples) < 2 and not any(difference.is_varied for difference in differences)


def _has_run(graph: Graph, ran: set[Graph]) -> bool:
    if can_count(graph) or graph.owner is None:
        return graph in ran
    # A body such as SequenceMap's shows in its owner's result; a branch inside it does not.
    return graph.owner.op not in ("If", "Loop") and _has_run(graph.owner.graph, ran)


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
