"""Every change to a graph goes through here, so that the index stays true."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from onnx import NodeProto, TensorProto

from padcli._io.utf8 import set_text
from padcli._ir.attributes import make_attribute
from padcli._ir.core import Graph, Node, Value
from padcli._ir.fact import tensor_type
from padcli._ir.from_proto import index_subgraphs


def new_value(graph: Graph, stem: str) -> Value:
    """A value with a fresh name, still without a producer."""
    value = Value(graph.model.new_name(stem), graph)
    graph.values[value.name] = value
    return value


def insert_node(
    anchor: Node,
    op: str,
    inputs: Sequence[Value | None],
    outputs: Sequence[Value | None],
    attributes: Mapping[str, Any] | None = None,
    *,
    opset: int | None = None,
    after: bool = False,
) -> Node:
    """Add a default-domain node just before or after `anchor`, which may have been removed.

    The node takes `outputs` over from their producers. Attributes that are None are left out.
    A graph attribute finds outer values by their names.
    """
    graph = anchor.graph
    present = [make_attribute(k, v) for k, v in (attributes or {}).items() if v is not None]
    node = Node(NodeProto(op_type=op, attribute=present), graph)
    if opset is not None or not anchor.domain:
        node.opset = anchor.opset if opset is None else opset
    node.previous, node.next = (anchor, anchor.next) if after else (anchor.previous, anchor)
    if node.previous:
        node.previous.next = node
    else:
        graph.first = node
    if node.next:
        node.next.previous = node
    else:
        graph.last = node
    set_inputs(node, inputs)
    set_outputs(node, outputs)
    if present:
        index_subgraphs(node)
    return node


def set_inputs(node: Node, inputs: Sequence[Value | None]) -> None:
    """Absent inputs at the end are dropped."""
    for value in node.inputs:
        if value is not None:
            value.consumers.pop(node, None)
    node.inputs = _trimmed(inputs)
    for value in node.inputs:
        if value is not None:
            value.consumers[node] = None
    node.is_rewired = node.graph.is_edited = True


def set_outputs(node: Node, outputs: Sequence[Value | None]) -> None:
    """A value that loses its producer here needs another one, or no consumers, by the commit."""
    _orphan_outputs(node)
    node.outputs = _trimmed(outputs)
    for value in node.outputs:
        if value is not None:
            value.producer = node
    node.is_rewired = node.graph.is_edited = True


def _orphan_outputs(node: Node) -> None:
    for value in node.outputs:
        if value is not None and value.producer is node:
            value.producer = None


def _trimmed(slots: Sequence[Value | None]) -> list[Value | None]:
    kept = list(slots)
    while kept and kept[-1] is None:
        kept.pop()
    return kept


def set_op(node: Node, op: str) -> None:
    node.op = node.proto.op_type = op
    node.graph.is_edited = True


def set_attribute(node: Node, name: str, value: Any) -> None:
    """Set an attribute that is not a graph; None deletes it."""
    protos = node.proto.attribute
    if value is None:
        if node.attributes.pop(name, None) is None:
            return
        del protos[next(i for i, attribute in enumerate(protos) if attribute.name == name)]
    else:
        made = make_attribute(name, value)
        if name not in node.attributes:
            node.attributes[name] = protos.add()
        if not made.doc_string and node.attributes[name].doc_string:
            set_text(made, "doc_string", [node.attributes[name].doc_string])
        node.attributes[name].CopyFrom(made)
    node.graph.is_edited = True


def remove_node(node: Node) -> None:
    """Mark the node as gone. It keeps its place, so it can still be an anchor."""
    node.is_alive = False
    node.graph.is_edited = True
    for value in node.inputs:
        if value is not None:
            value.consumers.pop(node, None)
    _orphan_outputs(node)
    for subgraph in node.subgraphs:
        for value in subgraph.outputs:
            value.output_count -= 1
        for inner in subgraph.nodes():
            remove_node(inner)


def set_initializer(value: Value, tensor: TensorProto) -> None:
    """Define `value` by a tensor. Not for a function's own graph, nor a body in IR 3."""
    if value.name.isascii():
        tensor.name = value.name
    else:
        set_text(tensor, "name", [value.name])
    value.producer, value.initializer = None, tensor
    if value.const_value is None:
        value.fact = tensor_type(tensor.data_type, tuple(tensor.dims[:]))
    value.graph.is_edited = True


def remove_initializer(value: Value) -> None:
    value.initializer = None
    value.graph.is_edited = True


def can_see(consumers: Iterable[Node], value: Value) -> bool:
    """Whether the name of `value` means that value to each consumer: a body may hide it."""
    return all(r.graph is value.graph or r.graph.lookup(value.name) is value for r in consumers)


def replace_all_uses(old: Value, new: Value) -> bool:
    """Make every node that reads `old` read `new`; False, with no change, if one cannot.

    Graph outputs are not redirected, since they keep their names.
    """
    if not can_see(old.consumers, new):
        return False
    for consumer in list(old.consumers):
        set_inputs(consumer, [new if value is old else value for value in consumer.inputs])
    return True
