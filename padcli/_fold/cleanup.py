"""Tidy up after the rewrites, and nothing else: code that was dead before stays."""

from __future__ import annotations

from onnx import GraphProto, TensorShapeProto

from padcli._fold.state import FOLDED_OP_OF, Fold
from padcli._io.utf8 import text
from padcli._ir import edit
from padcli._ir.core import Graph, Node, Value
from padcli._ir.fact import Fact, type_from_proto


def sweep(fold: Fold) -> None:
    """Remove what has lost its last consumer."""
    for consumer in list(fold.waiting):
        fold.catch_up(consumer)
    released = fold.released
    while released:
        value = released.pop()
        if value.consumers or value.keeps_name or value.is_input:
            continue
        node = value.producer
        if node is None:
            if value.initializer is not None:
                edit.remove_initializer(value)
        elif node.is_alive and _is_removable(node):
            if node.op in FOLDED_OP_OF:
                fold.rewrites[f"Unused {FOLDED_OP_OF[node.op]} dropped"] += 1
            fold.remove(node)


def _is_removable(node: Node) -> bool:
    """An operator of another domain may do more than compute its outputs."""
    if node.domain or any(value and value.is_used for value in node.outputs):
        return False
    return not any(inner.domain for subgraph in node.subgraphs for inner in subgraph.all_nodes())


def remove_links(fold: Fold) -> None:
    """Where an Identity only keeps an output's name, let the node before it write that name."""
    for link in fold.links:
        if not link.is_alive:
            continue
        source, output = link.operand(0), link.output
        producer = source.producer
        if producer is None or source.graph is not link.graph or source.keeps_name:
            continue
        if fold.is_name_reused(output):
            continue
        edit.remove_node(link)
        edit.replace_all_uses(source, output)
        edit.set_outputs(producer, [output if v is source else v for v in producer.outputs])


def separate_reused_names(graph: Graph, owners: tuple[Node, ...] = ()) -> None:
    """Rename one of two node outputs that share a name, in a body and later around it.

    ONNX Runtime orders nodes by their inputs, and rejects such a pair if the outer node then comes
    first. A fold changes that order.
    """
    for owner in graph.nodes():
        for subgraph in owner.subgraphs:
            for inner in list(subgraph.values.values()):
                outer = graph.lookup(inner.name)
                if inner.producer and outer and outer.producer not in (None, owner, *owners):
                    _rename(outer if inner.keeps_name else inner)
            separate_reused_names(subgraph, (owner, *owners))


def _rename(value: Value) -> None:
    producer = value.producer
    if producer is not None and not value.keeps_name:
        renamed = edit.new_value(value.graph, value.name)
        renamed.fact = value.fact
        edit.replace_all_uses(value, renamed)
        edit.set_outputs(producer, [renamed if v is value else v for v in producer.outputs])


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
        if value is None or value.shape is None or not _is_defined(value):
            continue
        if not value.is_stale and _contradicts(type_from_proto(info.type), value):
            value.is_stale = True
            count += 1
        if not value.is_input and info.type.tensor_type.HasField("shape"):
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


def _is_defined(value: Value) -> bool:
    return value.producer is not None or value.initializer is not None or value.is_input


def _contradicts(declared: Fact, value: Value) -> bool:
    if declared.shape is None or value.shape is None or declared.shape == value.shape:
        return False
    if len(declared.shape) != len(value.shape):
        return True
    pairs = zip(declared.shape, value.shape, strict=True)
    return any(one is not None and other is not None and one != other for one, other in pairs)
