"""One pass over the index towards one target. It commits nothing.

Nodes are taken last to first, so a chain that only fed an input which became an attribute is dead
by the time it is reached, and is neither converted nor blamed.
"""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from padcli._ir import edit
from padcli._ir.attributes import UnboundAttributeError
from padcli._ir.core import Graph, Model, Node, Value
from padcli._legalize import table
from padcli._legalize.builder import ANALYSIS
from padcli._legalize.down import legality
from padcli._legalize.down.catalog import ADAPTERS, EXPANSIONS, PLAIN_STEPS
from padcli._legalize.down.registry import Outputs, Rewrite
from padcli._legalize.down.writer import Descent, Writer
from padcli._legalize.refusals import CannotConvertError
from padcli._legalize.rules.control import declare_ranks_in_scan
from padcli._legalize.rules.layout import axes_from_front
from padcli._legalize.rules.widen_dtype import go_round_type, lacks_kernel
from padcli._legalize.specialise import analyze_and_specialize

_MAX_NESTING = 24  # rewrites of rewrites; far more than any valid node needs


class Blocker(NamedTuple):
    op: str
    label: str
    reason: str
    hint: str | None
    floor: int  # no lower target can work
    root: Graph


class _BlockedError(Exception):
    def __init__(self, reason: str, hint: str | None, floor: int, part: str | None = None) -> None:
        self.reason, self.hint, self.floor = reason, hint, floor
        self.part = part  # the operator that failed, if it is a part of a rewrite


class Pass:
    def __init__(self, model: Model, target: int, *, is_trial: bool) -> None:
        self.model = model
        self.target = target
        self.descent = Descent(model, target, is_trial=is_trial)
        self.blockers: list[Blocker] = []
        self.rewrites: Counter[str] = Counter()
        self.unproven: list[tuple[str, str]] = []  # operators and labels
        self._source, self._may_hide_type = target, False  # of the model's node now being lowered
        analyze_and_specialize(model, ANALYSIS, self._changes)
        self._unused_before = {value for root in model.roots for value in _unused_values(root)}
        for root in model.roots:
            self._lower_scope(root)
            self._sweep(root)
        self.blockers.reverse()
        self.unproven.reverse()

    def _changes(self, node: Node) -> bool:
        versions = (table.version_at(node.op, opset) for opset in (node.opset, self.target))
        return bool(node.standard_op) and (len(set(versions)) > 1 or self._has_illegal_axis(node))

    def _has_illegal_axis(self, node: Node) -> bool:
        return self.target < 11 and legality.has_negative_axis(node)

    def _is_dead(self, node: Node) -> bool:
        needed = any(v and (v.is_used or v in self._unused_before) for v in node.outputs)
        return not needed and any(node.outputs) and (not node.domain or node.callee is not None)

    def _lower_scope(self, graph: Graph) -> None:
        for node in reversed(list(graph.nodes())):
            if self._is_dead(node):
                edit.remove_node(node)
                continue
            if node.standard_op:
                self._lower_or_block(node)
            for subgraph in node.subgraphs if node.is_alive else ():
                self._lower_scope(subgraph)

    def _sweep(self, graph: Graph) -> None:
        for node in reversed(list(graph.nodes())):
            if self._is_dead(node):
                edit.remove_node(node)
            for subgraph in node.subgraphs if node.is_alive else ():
                self._sweep(subgraph)
            if node.is_alive and node.standard_op == "Scan":
                declare_ranks_in_scan(node)
        for value in graph.values.values():
            is_needed = value.is_used or value.is_input or value in self._unused_before
            if value.initializer is not None and not is_needed:
                edit.remove_initializer(value)

    def _lower_or_block(self, node: Node) -> None:
        op, source, graph = node.op, node.opset, node.graph
        if table.version_at(op, source) is None:
            reason = f"ONNX has no such operator at opset {source}"
            self.blockers.append(Blocker(op, node.label, reason, None, source, graph.root))
        elif self._changes(node):
            label, outputs = node.label, list(filter(None, node.outputs))
            self._source, self._may_hide_type = source, False
            try:
                done = self._lower(node, 0)
            except _BlockedError as error:
                done = self._as_constants(node, outputs)
                if not done:
                    part = error.part
                    reason = f"its rewrite needs {part}: {error.reason}" if part else error.reason
                    blocker = Blocker(op, label, reason, error.hint, error.floor, graph.root)
                    self.blockers.append(blocker)
            self.rewrites.update(done)
            if self._may_hide_type:
                self.unproven.append((op, label))

    def _as_constants(self, node: Node, outputs: list[Value]) -> list[str]:
        """The last resort, for a node whose results are known already."""
        if node.op == "Constant" or any(value.const_value is None for value in outputs):
            return []
        for value in outputs:
            if value.producer is None or value.const_value is None:
                continue  # it is an initializer by now
            b = Writer(self.descent, value.producer, self.target)
            result = b.new_constant(value.const_value)
            if len(b.node.outputs) == 1:
                b.replace([result])
            else:
                others = [b.new_value("unused") if v is value else v for v in b.node.outputs]
                b.set_outputs(*others)
                edit.set_outputs(b.added[0], [value])
            try:
                self._lower(b.added[0], 1)
            except _BlockedError:
                return []
        return [f"{node.op} computed"]

    def _lower(self, node: Node, depth: int) -> list[str]:
        """Take a node to the target, with all that its rewrites add. Returns what was done."""
        target, done = self.target, []
        if node.opset < target:
            reason = f"its function imports opset {node.opset}, which is below the target"
            raise _BlockedError(reason, None, target + 1)
        if depth > _MAX_NESTING:
            raise _BlockedError("its rewrites do not come to an end", None, target + 1)
        op, first = node.op, table.VERSIONS[node.op][0]
        expansion = EXPANSIONS.get(op) if target < first else None
        if target < first and expansion is None:
            raise _BlockedError(f"the operator arrives at opset {first}", None, first)
        if expansion is None or expansion.after_steps:
            for step in reversed(table.steps_between(op, target, node.opset)):
                rewrite = ADAPTERS.get(step)
                if rewrite is None and step not in PLAIN_STEPS:
                    raise _BlockedError(f"padcli cannot undo version {step.new}", None, step.new)
                if rewrite and self._apply(rewrite, node, step.new - 1, step.new, depth):
                    done.append(f"{op} {step.new} to {step.old}")
                if not node.is_alive:
                    return done
        if expansion is not None:
            self._apply(expansion.rewrite, node, target, target + 1, depth)
            return [*done, f"{op} expanded"]
        if self._has_illegal_axis(node):  # exporters wrote them before they were allowed
            self._apply(axes_from_front, node, target, target + 1, depth)
            done.append(f"{op} axes counted from the front")
        node.opset = target
        return done + self._make_legal(node, depth)

    def _make_legal(self, node: Node, depth: int) -> list[str]:
        op, target = node.op, self.target
        form = legality.form_at(op, target)
        if form is None:
            raise _BlockedError("the installed onnx lacks the operator", None, target + 1)
        if node.inputs and node.inputs[-1] is None:
            edit.set_inputs(node, node.inputs)
        if (
            node.outputs
            and node.outputs[-1] is None
            and len(node.outputs) not in form.output_counts
        ):
            edit.set_outputs(node, node.outputs)
        try:
            problem = legality.form_problem(node, form, target)
        except UnboundAttributeError as error:
            problem = f"no call gives its attribute {error} a value"
        if problem:
            raise _BlockedError(problem, None, target + 1)
        self._may_hide_type |= legality.may_hide_newer_type(node, form, self._source)
        problem = legality.type_problem(node, form, target)
        if problem is None and not lacks_kernel(node, target):
            return []
        # A detour may start to work where Cast gains a type.
        later = [v for v in (*table.VERSIONS[op], *table.VERSIONS["Cast"]) if v > target]
        floor = min(later, default=target + 1)
        try:
            if self._apply(go_round_type, node, target, floor, depth):
                return [f"{op} through another type"]
        except _BlockedError as error:
            raise _BlockedError(problem or error.reason, error.hint, error.floor) from None
        if problem:
            raise _BlockedError(problem, None, floor)
        return []

    def _apply(self, rewrite: Rewrite, node: Node, below: int, floor: int, depth: int) -> bool:
        b = Writer(self.descent, node, below)
        try:
            result: Outputs = rewrite(b, node)
        except CannotConvertError as error:
            raise _BlockedError(error.reason, error.hint, floor) from None
        except UnboundAttributeError as error:
            reason = f"no call gives its attribute {error} a value"
            raise _BlockedError(reason, None, floor) from None
        if result is not None:
            b.replace([result] if isinstance(result, Value) else result)
        node.opset = below
        for added in reversed(b.added):
            self._lower_added(added, node.op, depth + 1)
        return b.has_edited or result is not None

    def _lower_added(self, node: Node, origin: str, depth: int) -> None:
        if self._is_dead(node):
            edit.remove_node(node)
            return
        outputs = list(filter(None, node.outputs))
        try:
            self._lower(node, depth)
        except _BlockedError as error:
            if self._as_constants(node, outputs):
                return
            part = error.part or node.op
            raise _BlockedError(
                error.reason, error.hint, self.target + 1, None if part == origin else part
            ) from None
        for subgraph in node.subgraphs if node.is_alive else ():
            for inner in reversed(list(subgraph.nodes())):
                self._lower_added(inner, origin, depth)


def _unused_values(graph: Graph) -> list[Value]:
    """What was dead before the conversion is not ours to remove."""
    found = [v for v in graph.values.values() if v.initializer is not None and not v.is_used]
    for node in graph.nodes():
        if not any(value and value.is_used for value in node.outputs):
            found.extend(filter(None, node.outputs))
        for subgraph in node.subgraphs:
            found.extend(_unused_values(subgraph))
    return found
