"""Keep the shapes that a file declares in step with what a rewrite has changed or proven."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from onnx import GraphProto, TensorShapeProto, ValueInfoProto

from padcli._io.utf8 import text
from padcli._ir import edit
from padcli._ir.core import Graph, Model, Node, Value
from padcli._ir.fact import Fact, tensor_type, type_from_proto


def spread_staleness(model: Model) -> None:
    """Mark all that derives from a stale value, through subgraphs and calls, for `commit`."""
    pending = list(model.stale_values)
    if not pending:
        return
    returned_as = _returned_as(model.all_nodes())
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
                edit.mark_stale(other)
                pending.append(other)


def _returned_as(nodes: Iterable[Node]) -> dict[Value, list[Value]]:
    """For an output of a subgraph or a function, the outputs of the nodes that hand it on."""
    handed_on: dict[Value, list[Value]] = {}
    for node in nodes:
        callee = node.callee
        for graph in (callee,) if callee else node.subgraphs:
            # Counted from the end, because the body of a Loop returns its condition first.
            skipped = len(graph.outputs) - len(node.outputs) if node.standard_op == "Loop" else 0
            for inner, outer in zip(graph.outputs[max(skipped, 0) :], node.outputs, strict=False):
                if outer is not None:
                    handed_on.setdefault(inner, []).append(outer)
    return handed_on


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


def mark_contradicted_declarations(graph: Graph) -> int:
    """Have `commit` drop declared shapes that the proven ones contradict; returns how many.

    A stale shape does no harm while the amounts before it are computed. Once they are constant, or
    a size is pinned, the checker and the runtime see the conflict.
    """
    infos = list(graph.proto.value_info)
    if isinstance(graph.proto, GraphProto):
        infos += graph.proto.output
    count = 0
    for info in infos:
        value = graph.lookup(text(info.name))
        if value is None or value.shape is None or not value.is_defined:
            continue
        if not value.is_stale and _contradicts(type_from_proto(info.type), value):
            edit.mark_stale(value)
            count += 1
        if not value.is_input and info.type.tensor_type.HasField("shape"):
            graph.model.journal.save(info)
            _loosen(info.type.tensor_type.shape, len(value.shape))
    subgraphs = (subgraph for node in graph.nodes() for subgraph in node.subgraphs)
    return count + sum(map(mark_contradicted_declarations, subgraphs))


def _loosen(declared: TensorShapeProto, rank: int) -> None:
    """An output stays declared, so it needs the right rank. And the checker takes -1 for a size."""
    if len(declared.dim) != rank:
        del declared.dim[:]
        declared.dim.extend([TensorShapeProto.Dimension()] * rank)
    for dim in declared.dim:
        if dim.dim_value < 0:
            dim.ClearField("dim_value")


def _contradicts(declared: Fact, value: Value) -> bool:
    if declared.shape is None or value.shape is None or declared.shape == value.shape:
        return False
    if len(declared.shape) != len(value.shape):
        return True
    pairs = zip(declared.shape, value.shape, strict=True)
    return any(one is not None and other is not None and one != other for one, other in pairs)


def declare_ranks_in_scans(model: Model) -> None:
    """ONNX Runtime needs the ranks of a body's results, and infers fewer from old operators."""
    for node in model.all_nodes():
        if node.standard_op != "Scan" or node.opset < 9 or node.has_reference:
            continue
        states = node.inputs[: len(node.inputs) - node.get("num_scan_inputs")]
        for body in node.subgraphs:
            assert isinstance(body.proto, GraphProto)
            _declare_ranks(body.proto.input, [*states, *body.inputs[len(states) :]])
            _declare_ranks(body.proto.output, [*states, *body.outputs[len(states) :]])


def _declare_ranks(infos: Iterable[ValueInfoProto], values: list[Value | None]) -> None:
    for info, value in zip(infos, values, strict=False):
        is_open = not info.type.tensor_type.HasField("shape")
        if is_open and value is not None and value.rank is not None:
            info.type.CopyFrom(tensor_type(value.dtype, (None,) * value.rank).proto)
