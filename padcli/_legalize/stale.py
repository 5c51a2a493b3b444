"""Forget the declared sizes that follow from a value whose inferred shape has changed."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from onnx import GraphProto

from padcli._ir.core import Graph, Model, Node, Value


def spread_staleness(model: Model) -> None:
    """Mark all that derives from a stale value, through subgraphs and calls, for `commit`."""
    nodes = list(model.all_nodes())
    pending = [value for node in nodes for value in node.outputs if value and value.is_stale]
    if not pending:
        return
    returned_as = _returned_as(nodes)
    seen: set[Node] = set()
    while pending:
        value = pending.pop()
        derived = list(returned_as.get(value, ()))
        for consumer in value.consumers:
            if consumer not in seen:
                seen.add(consumer)
                derived.extend(_derived(consumer))
        for other in derived:
            if not other.is_stale:
                other.is_stale = True
                pending.append(other)


def _returned_as(nodes: Iterable[Node]) -> dict[Value, list[Value]]:
    """For an output of a body or a function, the outputs of the nodes that hand it on."""
    links: dict[Value, list[Value]] = {}
    for node in nodes:
        callee = node.callee
        for graph in (callee,) if callee else node.subgraphs:
            # Counted from the end, because the body of a Loop returns its condition first.
            skipped = len(graph.outputs) - len(node.outputs) if node.standard_op == "Loop" else 0
            for inner, outer in zip(graph.outputs[max(skipped, 0) :], node.outputs, strict=False):
                if outer is not None:
                    links.setdefault(inner, []).append(outer)
    return links


def _derived(consumer: Node) -> Iterator[Value]:
    yield from filter(None, consumer.outputs)
    callee = consumer.callee
    for graph in (callee,) if callee else consumer.subgraphs:
        _clear_input_sizes(graph)
        yield from graph.inputs


def _clear_input_sizes(subgraph: Graph) -> None:
    if isinstance(subgraph.proto, GraphProto):
        for info in subgraph.proto.input:
            for dim in info.type.tensor_type.shape.dim:
                if dim.HasField("dim_value"):
                    dim.ClearField("dim_value")
