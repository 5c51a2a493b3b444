"""The primitive edits. Each keeps the index true, and leaves its inverse in the model's journal.

They change the index alone; `to_proto` brings the messages up to date.
"""

from __future__ import annotations

from collections.abc import Mapping, MutableSet, Sequence
from typing import Any

from onnx import AttributeProto, NodeProto, TensorProto

from padcli._io.utf8 import set_text, text
from padcli._ir.attributes import make_attribute
from padcli._ir.core import Graph, Node, Value
from padcli._ir.fact import tensor_type
from padcli._ir.from_proto import index_subgraphs

Slots = Sequence[Value | None]


def new_value(graph: Graph, stem: str) -> Value:
    """A value with a fresh name, still without a producer."""
    return define_value(graph, graph.model.new_name(stem))


def define_value(graph: Graph, name: str) -> Value:
    """For a name that `Model.new_name` has given."""
    value = Value(name, graph)
    graph.model.journal.put(graph.values, name, value)
    return value


def insert_node(
    anchor: Node, proto: NodeProto, inputs: Slots, outputs: Slots, *, after: bool = False
) -> Node:
    """Add a node just before or after `anchor`, which may have been removed.

    The node takes `outputs` over from their producers. Its subgraphs find outer values by name.
    """
    node = Node(proto, anchor.graph)
    if node.domain == anchor.domain:
        node.opset = anchor.opset
    _link(node, *((anchor, anchor.next) if after else (anchor.previous, anchor)))
    node.graph.model.journal.record(_unlink, node)
    set_inputs(node, inputs)
    set_outputs(node, outputs)
    if node.attributes:
        _attach_subgraphs(node)
    return node


def make_node(op: str, attributes: Mapping[str, Any]) -> NodeProto:
    """A node of the default domain, for `insert_node`. Attributes that are None are left out."""
    return NodeProto(op_type=op, attribute=_made(attributes).values())


def _made(attributes: Mapping[str, Any]) -> dict[str, AttributeProto]:
    return {name: make_attribute(name, v) for name, v in attributes.items() if v is not None}


def _link(node: Node, previous: Node | None, following: Node | None) -> None:
    _join(node.graph, previous, node)
    _join(node.graph, node, following)


def _unlink(node: Node) -> None:
    _join(node.graph, node.previous, node.next)


def _join(graph: Graph, first: Node | None, second: Node | None) -> None:
    if first:
        first.next = second
    else:
        graph.first = second
    if second:
        second.previous = first


def _touch(node: Node) -> None:
    node.is_edited = node.graph.is_edited = True


def set_inputs(node: Node, inputs: Slots) -> None:
    """Absent inputs at the end are dropped."""
    node.graph.model.journal.record(_connect, node, node.inputs)
    _connect(node, _trimmed(inputs))
    _touch(node)


def _connect(node: Node, inputs: list[Value | None]) -> None:
    _disconnect(node)
    node.inputs = inputs
    for value in inputs:
        if value is not None:
            value.consumers[node] = None


def _disconnect(node: Node) -> None:
    for value in node.inputs:
        if value is not None:
            value.consumers.pop(node, None)


def set_outputs(node: Node, outputs: Slots) -> None:
    """A value that loses its producer here needs another one, or no consumers, by the commit."""
    journal = node.graph.model.journal
    _orphan_outputs(node)
    journal.set(node, "outputs", _trimmed(outputs))
    for value in node.outputs:
        if value is not None:
            journal.set(value, "producer", node)
    _touch(node)


def _orphan_outputs(node: Node) -> None:
    for value in node.outputs:
        if value is not None and value.producer is node:
            node.graph.model.journal.set(value, "producer", None)


def _trimmed(slots: Slots) -> list[Value | None]:
    kept = list(slots)
    while kept and kept[-1] is None:
        kept.pop()
    return kept


def replace_input(node: Node, old: Value, new: Value | None) -> None:
    set_inputs(node, [new if value is old else value for value in node.inputs])


def replace_output(node: Node, old: Value, new: Value) -> None:
    set_outputs(node, [new if value is old else value for value in node.outputs])


def set_op(node: Node, op: str) -> None:
    node.graph.model.journal.set(node, "op", op)
    _touch(node)


def set_attribute(node: Node, name: str, value: Any) -> None:
    """Set an attribute that is not a graph; None deletes it."""
    old = node.attributes.get(name)
    if old is None and value is None:
        return
    attributes = dict(node.attributes)
    if value is None:
        del attributes[name]
    else:
        attributes[name] = make_attribute(name, value)
        if old is not None and old.doc_string and not attributes[name].doc_string:
            set_text(attributes[name], "doc_string", [text(old.doc_string)])
    node.graph.model.journal.set(node, "attributes", attributes)
    _touch(node)


def replace_attributes(node: Node, attributes: Mapping[str, Any]) -> None:
    """Give the node these attributes and no others. They may be graphs."""
    journal = node.graph.model.journal
    _detach_subgraphs(node)
    journal.set(node, "subgraphs", ())
    journal.set(node, "attributes", _made(attributes))
    _attach_subgraphs(node)
    _touch(node)


def _attach_subgraphs(node: Node) -> None:
    index_subgraphs(node)
    if node.subgraphs:
        node.graph.model.journal.record(_detach_subgraphs, node)


def _detach_subgraphs(node: Node) -> None:
    for subgraph in node.subgraphs:
        for value in subgraph.outputs:
            node.graph.model.journal.set(value, "output_count", value.output_count - 1)
        for inner in subgraph.nodes():
            remove_node(inner)


def remove_node(node: Node) -> None:
    """Mark the node as gone. It keeps its place, so it can still be an anchor."""
    journal = node.graph.model.journal
    journal.set(node, "is_alive", False)
    journal.record(_connect, node, node.inputs)
    _disconnect(node)
    _orphan_outputs(node)
    _detach_subgraphs(node)
    node.graph.is_edited = True


def set_initializer(value: Value, tensor: TensorProto | None) -> None:
    """Define a value that has no producer by a tensor; None removes the initializer.

    A function cannot hold one, and nor can a subgraph in IR 3.
    """
    journal = value.graph.model.journal
    journal.set(value, "initializer", tensor)
    if tensor is not None and value.const_value is None:
        journal.set(value, "fact", tensor_type(tensor.data_type, tuple(tensor.dims[:])))
    value.graph.is_edited = True


def mark_stale(value: Value) -> None:
    """Its declared shape is no longer right, and goes at the commit."""
    model = value.graph.model
    model.journal.put(model.stale_values, value, None)


def hoist_subgraph(subgraph: Graph, node_names: MutableSet[str]) -> None:
    """Move the values and nodes of a subgraph before its owner, which must then be removed.

    `node_names` are those in use there, and get the new ones.
    """
    owner, journal = subgraph.owner, subgraph.model.journal
    assert owner is not None
    graph = owner.graph
    for value in subgraph.values.values():
        # A sibling subgraph or a later node may use the old name.
        journal.set(value, "name", graph.model.new_name(value.name))
        journal.set(value, "graph", graph)
        journal.put(graph.values, value.name, value)
        for consumer in value.consumers:
            _touch(consumer)
    journal.set(subgraph, "values", {})
    for node in list(subgraph.nodes()):
        journal.record(_link, node, node.previous, node.next)
        _unlink(node)
        journal.set(node, "graph", graph)
        _link(node, owner.previous, owner)
        journal.record(_unlink, node)
        _touch(node)
        for inner in node.subgraphs:
            journal.set(inner, "parent", graph)
        if node.proto.name in node_names:  # ONNX Runtime wants them unique within a graph
            journal.record(set_text, node.proto, "name", [text(node.proto.name)])
            node.proto.ClearField("name")
        node_names.add(node.proto.name)
