"""Choose what to assume of the inputs, warn of it, and carry out the plan."""

from __future__ import annotations

import dataclasses
import functools
from typing import NamedTuple

from padcli._analysis.symbolic import Assumptions, infer_sizes
from padcli._analysis.symbolic.inputs import shared_names
from padcli._fold.sizes.plan import Plan, Step, needed_for_contents
from padcli._fold.sizes.planner import Planner
from padcli._fold.state import Fold
from padcli._io.tensors import from_array
from padcli._ir.core import Node, Value
from padcli._spec.caveats import Caveat
from padcli._spec.traits import READS_ONLY_SHAPE

# By field of Assumptions, in the order in which a plan tries to do without them.
_CAVEATS = {
    "not_empty": (Caveat.EMPTY, "its sizes are worked out for inputs that are not empty"),
    "windows_fit": (Caveat.SHORT_AXIS, "its sizes are worked out for pools whose window fits"),
    "equal_names": (Caveat.SHARED_NAME, "the axes of each name are taken to be equal: {names}"),
}


class _Candidate(NamedTuple):
    """A plan, and the number of nodes that it leaves."""

    plan: Plan
    node_count: int
    consulted: set[str]
    decided: set[Value]  # the conditions that it knows


def simplify_sizes(fold: Fold) -> bool:
    """For a graph with fresh facts and no dead code. Returns whether anything changed.

    A change always lowers the number of nodes, so repeating it comes to an end.
    """
    if not any(node.op in READS_ONLY_SHAPE for node in fold.root.all_nodes()):
        return False
    count_before = Plan().node_count(fold.root)
    # If the target objects to a new node, it may still take the constants.
    for may_add_nodes in (True, False):
        choice = _choose_plan(fold, count_before, may_add_nodes)
        if choice is None:
            return False
        best, relying = choice
        edit = functools.partial(_carry_out, fold, best.plan, relying)
        if fold.attempt(edit, list(best.plan.inputs)) is None:
            fold.remove_dead_code()
            fold.rewrites["Size computation dropped"] += count_before - best.node_count
            return True
    return False


def _choose_plan(
    fold: Fold, count_before: int, may_add_nodes: bool
) -> tuple[_Candidate, dict[str, list[Node]]] | None:
    """The best plan if it saves a node, and the nodes that rely on each of its assumptions."""
    root, needed = fold.root, needed_for_contents(fold.root)

    def plan_with(assumptions: Assumptions) -> _Candidate:
        sizes = infer_sizes(root, assumptions)
        plan = Planner(fold, sizes, needed, may_add_nodes).plan()
        return _Candidate(plan, plan.node_count(root), sizes.consulted, sizes.decided_conditions())

    allowed = [] if fold.model.caveats.is_strict else list(_CAVEATS)
    assumptions = Assumptions(**dict.fromkeys(allowed, True))
    best = plan_with(assumptions)
    plan_without: dict[str, Plan] = {}
    for name in allowed:
        if best.node_count >= count_before:
            break
        fewer = dataclasses.replace(assumptions, **{name: False})
        other = plan_with(fewer) if name in best.consulted else best
        # An assumption stays only if it saves a node. And a model that tests it, as in "if the
        # cache is empty", expects it to be false at times.
        if other.node_count <= best.node_count or best.decided - other.decided:
            best, assumptions = other, fewer
        else:
            plan_without[name] = other.plan
    if best.node_count >= count_before:
        return None
    edited = best.plan.edited_nodes(root)
    return best, {
        name: [node for node in edited if best.plan.edit_of(node) != other.edit_of(node)] or edited
        for name, other in plan_without.items()
    }


def _warn(fold: Fold, assumption: str, nodes: list[Node]) -> None:
    caveat, detail = _CAVEATS[assumption]
    detail = detail.format(names=", ".join(shared_names(fold.model.main)))
    for node in nodes:
        fold.rewriter.try_caveat(node, caveat, detail)


def _carry_out(fold: Fold, plan: Plan, relying: dict[str, list[Node]]) -> None:
    for assumption, nodes in relying.items():
        _warn(fold, assumption, nodes)
    rewriter, survivors = fold.rewriter, plan.survivors(fold.root)
    made: dict[Step | Value, Value] = {}

    def value_of(operand: Step | Value) -> Value:
        return operand if isinstance(operand, Value) else made[operand]

    for step, user in plan.steps.items():
        if step in survivors:
            made[step] = _add(fold, step, [value_of(operand) for operand in step.inputs], user)
    for node, changes in plan.inputs.items():
        if node in survivors:
            new = {index: value_of(operand) for index, operand in changes.items()}
            rewriter.at(node).set_inputs(*(new.get(i, old) for i, old in enumerate(node.inputs)))
            if node in plan.copy_zeros:
                rewriter.set(allowzero=None)
    for node, array in plan.constants.items():
        fold.store(node, [from_array(array)])
    for node in plan.no_ops:
        rewriter.flush_uses(node)
        fold.bypass(node, node.operand(0))
    rewriter.flush_uses()


def _add(fold: Fold, step: Step, inputs: list[Value], user: Node) -> Value:
    stem = next((value.name for value in user.outputs if value), user.op)
    if step.array is not None:
        return fold.new_constant(user, stem, "sizes", step.array)
    if step.op == "Shape":
        # Right after the tensor is made, so that a runtime need not hold it any longer.
        (tensor,) = inputs
        stem, following = tensor.name, tensor.producer.next if tensor.producer else None
        user = following or tensor.graph.first or user
    rewriter = fold.rewriter.at(user)
    rewriter.opset = user.graph.opsets[""]
    output = rewriter.new_value(step.op.lower(), stem)
    return rewriter.add(step.op, *inputs, into=output, **step.attributes)
