"""Write the edited index back into the model's messages."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from onnx import GraphProto, SparseTensorProto, TensorProto, ValueInfoProto

from padcli._io.utf8 import set_text, text
from padcli._ir.core import Graph, Model, Node, Value
from padcli._ir.fact import tensor_type


def commit(model: Model) -> None:
    """Rebuild each changed list once. The index is spent afterwards: build another."""
    for root in model.roots:
        commit_graph(root)


def commit_graph(graph: Graph) -> None:
    nodes = list(graph.nodes())
    for node in nodes:
        for subgraph in node.subgraphs:  # first, since rebuilding a list copies the messages in it
            commit_graph(subgraph)
        if node.is_rewired:
            _write_names(node)
    if graph.is_edited:
        _replace(graph.proto.node, [node.proto for node in nodes])
        if isinstance(graph.proto, GraphProto):
            _write_initializers(graph, graph.proto)
    _drop_outdated_declarations(graph)


def _replace(field: Any, messages: Iterable[Any]) -> None:
    kept = list(messages)
    del field[:]
    field.extend(kept)


def _write_names(node: Node) -> None:
    for field, values in (("input", node.inputs), ("output", node.outputs)):
        for value in values:
            assert value is None or _is_defined(value), f"{node} uses {value}, which is gone"
        names = [value.name if value else "" for value in values]
        try:
            getattr(node.proto, field)[:] = names
        except ValueError:  # not UTF-8
            set_text(node.proto, field, names)


def _is_defined(value: Value | None) -> bool:
    if value is None:
        return False
    return value.producer is not None or value.initializer is not None or value.is_input


def _write_initializers(graph: Graph, proto: GraphProto) -> None:
    held = {v.name: v.initializer for v in graph.values.values() if v.initializer is not None}
    old_order = [text(tensor.name) for tensor in proto.initializer]
    held = {name: held[name] for name in old_order if name in held} | held
    dense = {name: tensor for name, tensor in held.items() if isinstance(tensor, TensorProto)}
    _replace(proto.initializer, dense.values())
    _replace(
        proto.sparse_initializer, (t for t in held.values() if isinstance(t, SparseTensorProto))
    )
    if graph.is_main and graph.model.proto.ir_version < 4:
        _list_initializers_as_inputs(graph, proto, dense, set(old_order))


def _list_initializers_as_inputs(
    graph: Graph, proto: GraphProto, dense: dict[str, TensorProto], old_names: set[str]
) -> None:
    _replace(proto.input, (i for i in proto.input if _is_defined(graph.values[text(i.name)])))
    for name, tensor in dense.items():
        if name not in old_names:
            entry = proto.input.add(type=tensor_type(tensor.data_type, tuple(tensor.dims)).proto)
            set_text(entry, "name", [name])


def _drop_outdated_declarations(graph: Graph) -> None:
    def still_right(info: ValueInfoProto) -> bool:
        value = graph.lookup(text(info.name))
        return value is None or (_is_defined(value) and not value.is_stale)

    kept = [info for info in graph.proto.value_info if still_right(info)]
    if len(kept) < len(graph.proto.value_info):
        _replace(graph.proto.value_info, kept)
    if isinstance(graph.proto, GraphProto):
        for info, value in zip(graph.proto.output, graph.outputs, strict=True):
            if value.is_stale:
                _clear_sizes_not_proven(info, value)


def _clear_sizes_not_proven(info: ValueInfoProto, value: Value) -> None:
    if not info.type.tensor_type.HasField("shape"):
        return
    dims = info.type.tensor_type.shape.dim
    proven = value.shape if value.rank == len(dims) else None
    for axis, dim in enumerate(dims):
        if dim.HasField("dim_value") and (proven is None or proven[axis] != dim.dim_value):
            dim.ClearField("dim_value")
