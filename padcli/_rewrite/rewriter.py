"""The Rewriter, through which the fold and every rule change a model."""

from __future__ import annotations

from collections.abc import MutableSet, Sequence
from dataclasses import dataclass
from typing import Any

from onnx import NodeProto, TensorProto

from padcli._analysis.analysis import Analysis
from padcli._ir import edit
from padcli._ir.core import Graph, Model, Node, Value
from padcli._ir.fact import UNKNOWN
from padcli._ir.from_proto import values_read
from padcli._rewrite.builder import Builder
from padcli._rewrite.caveats import STRICT_HINT, Origin, is_in_loop_that_may_not_run, is_possible
from padcli._rewrite.constants import can_produce, define_constant
from padcli._rewrite.rule import CannotConvertError, Rule
from padcli._spec.caveats import Caveat

MANY_INPUTS = 16


@dataclass(frozen=True)
class Patch:
    """What one rule did to one node."""

    rule: Rule
    removed: list[Node]
    added: list[Node]
    is_edited_in_place: bool
    warnings: list[str]
    mark: int  # in the journal, before its first edit

    @property
    def is_empty(self) -> bool:
        return not (self.removed or self.added or self.is_edited_in_place)


class Rewriter(Builder):
    """Edits the node at the insertion point, and records what it does so that it can be undone."""

    def __init__(self, model: Model, analysis: Analysis, target_opset: int = 0) -> None:
        super().__init__(model, analysis, target_opset)
        self.is_trial = False  # the result will be undone, so large weights need not be read
        self.identities: list[Node] = []  # made only to keep a name; see `names.py`
        self._removed: list[Node] = []
        self._warnings: list[str] = []
        self._is_edited_in_place = False
        self._opset_after = 0
        self._deferred_uses: dict[Node, dict[Value, Value]] = {}
        self._origins: dict[Node, Origin] = {}  # of the nodes that rules have edited or added
        self._inner_names: dict[Graph, MutableSet[str]] = {}

    # Applying rules

    def apply(self, rule: Rule, node: Node, *, writing_opset: int, opset_after: int) -> Patch:
        """Run a rule inside a transaction. If it raises, nothing is left of it.

        `opset_after` is the node's own opset afterwards, unless the rule sets another.
        """
        journal, opset_before = self.model.journal, node.opset
        mark = journal.mark()
        journal.record(setattr, node, "opset", opset_before)
        self.added, self._removed, self._warnings = [], [], []
        self._is_edited_in_place, self._opset_after = False, opset_after
        origin = self._origins[node] = self._origin_of(node)
        self.at(node).opset = writing_opset
        try:
            results = rule.rewrite(self, node)
            if any(new.op == "Shape" for new in self.added) and is_in_loop_that_may_not_run(node):
                # The runtime takes the shape of such a Loop's empty results from inference.
                self.caveat(Caveat.EMPTY, "a Loop around it that makes no pass loses its sizes")
            if results is not None:
                self._replace(node, [results] if isinstance(results, Value) else results)
        except BaseException:
            journal.roll_back(mark)
            raise
        if node.opset == opset_before:
            node.opset = opset_after
        self._origins.update(dict.fromkeys(self.added, origin))
        edited = self._is_edited_in_place
        return Patch(rule, self._removed, self.added, edited, self._warnings, mark)

    def undo(self, patch: Patch) -> None:
        """Take back a patch, and every edit since."""
        self.model.journal.roll_back(patch.mark)

    def warn(self, reason: str) -> None:
        self._warnings.append(reason)

    def enter(self, node: Node) -> None:
        """Go on at a node in a subgraph that this rule has made. It counts as an added node."""
        self._origins[node] = self._origin_of(self.node)
        self.node, self._after = node, None
        self.added.append(node)

    # Caveats

    def caveat(self, caveat: Caveat, detail: str, *values: Value | None) -> None:
        """Declare a caveat of the running rule. Under --strict the rule fails instead.

        With `values`, it is declared only if their facts leave it possible for one of them.
        """
        if not self.try_caveat(self.node, caveat, detail, *values):
            raise CannotConvertError(f"{caveat.heading} ({detail})", STRICT_HINT)

    def try_caveat(self, node: Node, caveat: Caveat, detail: str, *values: Value | None) -> bool:
        """As `caveat`, for a rewrite of the fold: False says that the node must stay.

        Call it when nothing else can stop the rewrite, and before the first edit.
        """
        if values and not any(is_possible(caveat, value) for value in values if value):
            return True
        log = self.model.caveats
        if log.is_strict and caveat.changes_results:
            return False
        log.uses.append(self._origin_of(node).use(caveat, detail))
        self.model.journal.record(log.uses.pop)
        return True

    def _origin_of(self, node: Node) -> Origin:
        """A caveat of a node that a rule added belongs to the node that the rule replaced."""
        return self._origins.get(node) or Origin.of(node)

    # Editing the node in place

    def set_inputs(self, *inputs: Value | None) -> None:
        before = self.node.inputs
        self.release(before)
        edit.set_inputs(self.node, inputs)
        self._is_edited_in_place |= self.node.inputs != before

    def set_outputs(self, *outputs: Value | None) -> None:
        before = self.node.outputs
        edit.set_outputs(self.node, outputs)
        self._is_edited_in_place |= self.node.outputs != before

    def set(self, **attributes: Any) -> None:
        """Set attributes. None deletes one."""
        for name, value in attributes.items():
            self._is_edited_in_place |= value is not None or name in self.node.attributes
            edit.set_attribute(self.node, name, value)

    def take(self, name: str, default: Any = None) -> Any:
        """Delete an attribute, and return its value."""
        value = self.node.get(name, default)
        self.set(**{name: None})
        return value

    def rename(self, op: str) -> None:
        """Make the node another operator, with the same inputs and attributes."""
        edit.set_op(self.node, op)
        self._is_edited_in_place = True

    def become(self, op: str, *inputs: Value | None, **attributes: Any) -> None:
        """Turn the node into another, at `opset`. It keeps its outputs, name and metadata."""
        self.node.opset = self.opset
        edit.replace_attributes(self.node, attributes)
        self.rename(op)
        self.set_inputs(*inputs)

    def mark_outputs_stale(self, first: int = 0) -> None:
        """Their declared shapes are no longer right."""
        for value in filter(None, self.node.outputs[first:]):
            edit.mark_stale(value)

    def insert_after(self, index: int = 0) -> tuple[Value, Value]:
        """Give the node a new output in place of one, and add nodes after the node from now on.

        Returns the new value and the original, which a later node must produce (`into`). Set the
        node's inputs and attributes first, as they are to be at `opset`.
        """
        node, original = self.node, self.node.outputs[index]
        assert original is not None
        raw = self.new_value("raw", original.name)
        edit.replace_output(node, original, raw)
        self._after = self._after or node
        opset, node.opset = node.opset, self.opset
        self.update_facts(node)
        node.opset = opset
        return raw, original

    # Replacing the node

    def clone_outputs(self, *inputs: Value | None, **changes: Any) -> list[Value | None]:
        """Add a copy of the node, in the version after this rule, with other inputs."""
        node, writing_opset = self.node, self.opset
        outputs = [value and self.new_value(node.op.lower()) for value in node.outputs]
        self.opset = self._opset_after
        self.add_node(node.op, inputs, outputs, **(node.attributes | changes))
        self.opset = writing_opset
        return outputs

    def clone(self, *inputs: Value | None, **changes: Any) -> Value:
        """The first of `clone_outputs`."""
        first = self.clone_outputs(*inputs, **changes)[0]
        assert first is not None
        return first

    def erase(self, node: Node) -> None:
        self.release(values_read(node) if node.subgraphs else node.inputs)
        edit.remove_node(node)
        self._removed.append(node)

    def _replace(self, node: Node, results: Sequence[Value | None]) -> None:
        """The results take over the node's outputs, and the first its name and metadata."""
        pairs = [(old, new) for old, new in zip(node.outputs, results, strict=False) if old and new]
        self.erase(node)
        if any(old.is_used for old, _ in pairs):  # what computes only an unused output can go
            self.release(node.outputs)
        fresh = {value for added in self.added for value in added.outputs}
        for index, (old, new) in enumerate(pairs):
            is_returned_twice = sum(new is other for _, other in pairs) > 1
            if new not in fresh or new.consumers or is_returned_twice:
                new = self._copy_of(new)
            producer = new.producer
            assert producer is not None
            edit.replace_output(producer, new, old)
            if old.fact is UNKNOWN:
                self.model.journal.set(old, "fact", new.fact.type_only)
            if index == 0:
                producer.proto.MergeFrom(_name_and_metadata(node.proto))

    def _copy_of(self, value: Value) -> Value:
        if value.const_value is not None:
            return self.new_constant(value.const_value)
        return self.add("Identity", value, into=self.new_value("copy"))

    def store(self, value: Value, tensor: TensorProto) -> None:
        """Define a value that has no producer as a constant, where `can_store` allows it."""
        # An initializer is in force from the start of its graph, where a subgraph may use its
        # name. And some runtimes want a node behind every output.
        prefer_node = value.is_output or self.is_name_reused(value)
        define_constant(value, tensor, self.node, prefer_node=prefer_node)

    def replace_by_initializer(self, tensor: TensorProto) -> None:
        self.erase(self.node)
        edit.set_initializer(self.node.output, tensor)

    def replace_by_subgraph(self, subgraph: Graph, node_names: MutableSet[str]) -> None:
        """Replace an If by one of its branches. `node_names` are those in use around it."""
        owner = subgraph.owner
        assert owner is not None
        edit.hoist_subgraph(subgraph, node_names)
        self.at(owner).erase(owner)
        for inner, outer in zip(subgraph.outputs, owner.outputs, strict=True):
            if outer is not None:
                self.identities.append(self.add_node("Identity", [inner], [outer]))
            self.release([outer or inner])

    def is_name_reused(self, value: Value) -> bool:
        """Whether a subgraph inside the value's graph defines the same name."""
        graph = value.graph
        if graph not in self._inner_names:
            subgraphs = (subgraph for node in graph.all_nodes() for subgraph in node.subgraphs)
            self._inner_names[graph] = {name for inner in subgraphs for name in inner.values}
        return value.name in self._inner_names[graph]

    def bypass(self, node: Node, source: Value) -> bool:
        """Drop a node whose output equals `source`. An Identity stays if the name must."""
        output = node.output
        needs_identity = output.keeps_name or not source.is_visible_to(output.consumers)
        if needs_identity and not (
            source.is_visible_to([node]) and can_produce("Identity", node.opset, source.dtype)
        ):
            return False
        self.replace_uses(output, source)
        if needs_identity:
            self.at(node).become("Identity", source)
            self.identities.append(node)
        else:
            self.erase(node)
            self.release([source])
        return True

    def replace_uses(self, old: Value, new: Value) -> bool:
        """Make the consumers of `old` read `new`, unless a subgraph hides its name from one.

        A node with many inputs waits for `flush_uses`: rewiring it for each would be quadratic.
        """
        if not new.is_visible_to(old.consumers):
            return False
        for consumer in list(old.consumers):
            if len(consumer.inputs) > MANY_INPUTS:
                self._deferred_uses.setdefault(consumer, {})[old] = new
            else:
                edit.replace_input(consumer, old, new)
        return True

    def flush_uses(self, node: Node | None = None) -> None:
        """Finish what `replace_uses` has put off, for one node or for all."""
        for consumer in [node] if node else list(self._deferred_uses):
            changes = self._deferred_uses.pop(consumer, None)
            if changes and consumer.is_alive:
                edit.set_inputs(consumer, [v and changes.get(v, v) for v in consumer.inputs])


def _name_and_metadata(proto: NodeProto) -> NodeProto:
    kept = NodeProto()
    kept.CopyFrom(proto)
    for field in ("input", "output", "attribute", "op_type", "domain"):
        kept.ClearField(field)
    return kept
