"""Write the index back into the model's messages.

Protobuf copies a new message into a list, so the index then holds messages that are not in the
model. It stays the truth all the same: what was once edited is written again at each commit.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from onnx import FunctionProto, GraphProto, SparseTensorProto, TensorProto, ValueInfoProto

from padcli._io.utf8 import set_text, text
from padcli._ir.core import Graph, Model, Node, Value
from padcli._ir.fact import tensor_type


def commit(model: Model) -> None:
    for root in model.roots:
        commit_graph(root)
    model.stale_values.clear()
    if model.functions or model.proto.functions:
        _replace(model.proto.functions, (function.proto for function in model.functions.values()))


def function_proto(function: Graph) -> FunctionProto:
    """The function's message, up to date."""
    commit_graph(function)
    assert isinstance(function.proto, FunctionProto)
    return function.proto


def commit_graph(graph: Graph) -> None:
    nodes = list(graph.nodes())
    for node in nodes:
        for subgraph in node.subgraphs:  # first, since rebuilding a list copies the messages in it
            commit_graph(subgraph)
        if node.is_edited:
            _write_node(node)
    if graph.is_edited:
        _replace(graph.proto.node, [node.proto for node in nodes])
        if isinstance(graph.proto, GraphProto):
            _write_initializers(graph, graph.proto)
    _drop_outdated_declarations(graph)
    if graph.is_edited:
        defined = {name: value for name, value in graph.values.items() if value.is_defined}
        graph.model.journal.set(graph, "values", defined)


def _replace(field: Any, messages: Iterable[Any]) -> None:
    """Those that the list holds already are moved. Protobuf never frees the original of a copy."""
    kept, held = list(messages), field[:]
    places = dict.fromkeys(map(id, held), len(kept))  # `held` keeps these ids valid
    for place, message in enumerate(kept):
        if places.get(id(message)) != len(kept):
            field.append(message)
            held.append(message := field[-1])
        places[id(message)] = place
    field.sort(key=lambda message: places[id(message)])
    del field[len(kept) :]


def _write_node(node: Node) -> None:
    proto = node.proto
    for field, values in (("input", node.inputs), ("output", node.outputs)):
        for value in values:
            assert value is None or value.is_defined, f"{node} uses {value}, which is gone"
        names = [value.name if value else "" for value in values]
        try:
            getattr(proto, field)[:] = names
        except ValueError:  # not UTF-8
            set_text(proto, field, names)
    if proto.op_type != node.op:
        set_text(proto, "op_type", [node.op])
    if node.attributes or proto.attribute:
        _replace(proto.attribute, node.attributes.values())


def _write_initializers(graph: Graph, proto: GraphProto) -> None:
    held = {v.name: v.initializer for v in graph.values.values() if v.initializer is not None}
    old_order = [text(tensor.name) for tensor in proto.initializer]
    held = {name: held[name] for name in old_order if name in held} | held
    dense = {name: tensor for name, tensor in held.items() if isinstance(tensor, TensorProto)}
    for name, tensor in dense.items():
        if tensor.name != name:
            set_text(tensor, "name", [name])
    _replace(proto.initializer, dense.values())
    sparse = [tensor for tensor in held.values() if isinstance(tensor, SparseTensorProto)]
    _replace(proto.sparse_initializer, sparse)
    if graph.is_main and graph.model.proto.ir_version < 4:
        _replace(proto.input, (i for i in proto.input if graph.values[text(i.name)].is_defined))
        list_weights_as_inputs(proto)


def list_weights_as_inputs(graph: GraphProto) -> None:
    """As IR version 3 requires. They are constant there all the same."""
    listed = {entry.name for entry in graph.input}
    for tensor in graph.initializer:
        if tensor.name not in listed:
            entry = graph.input.add(type=tensor_type(tensor.data_type, tuple(tensor.dims)).proto)
            set_text(entry, "name", [text(tensor.name)])


def _drop_outdated_declarations(graph: Graph) -> None:
    journal, declared = graph.model.journal, graph.proto.value_info

    def is_still_right(info: ValueInfoProto) -> bool:
        value = graph.lookup(text(info.name))
        return value is None or (value.is_defined and not value.is_stale)

    kept = [info for info in declared if is_still_right(info)]
    if len(kept) < len(declared):
        journal.record(_replace, declared, declared[:])
        _replace(declared, kept)
    if isinstance(graph.proto, GraphProto):
        for info, value in zip(graph.proto.output, graph.outputs, strict=True):
            if value.is_stale:
                journal.save(info)
                _clear_sizes_not_proven(info, value)


def _clear_sizes_not_proven(info: ValueInfoProto, value: Value) -> None:
    if not info.type.tensor_type.HasField("shape"):
        return
    dims = info.type.tensor_type.shape.dim
    proven = value.shape if value.rank == len(dims) else None
    for axis, dim in enumerate(dims):
        if dim.HasField("dim_value") and (proven is None or proven[axis] != dim.dim_value):
            dim.ClearField("dim_value")
