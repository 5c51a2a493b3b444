"""Walks over raw messages, for work that needs no index.

Repeated fields are sliced, which is twice as fast as iterating over them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
)

Held = tuple[TensorProto, NodeProto | SparseTensorProto | None]

_HOLD_NO_MESSAGE = frozenset(
    {
        AttributeProto.FLOAT,
        AttributeProto.INT,
        AttributeProto.STRING,
        AttributeProto.FLOATS,
        AttributeProto.INTS,
        AttributeProto.STRINGS,
    }
)


def subgraphs_of(attribute: AttributeProto) -> list[GraphProto]:
    """By the declared type, as runtimes and the index read an attribute."""
    if attribute.type == AttributeProto.GRAPH:
        return [attribute.g] if attribute.HasField("g") else []
    return attribute.graphs[:] if attribute.type == AttributeProto.GRAPHS else []


def nodes_in(owner: GraphProto | FunctionProto) -> Iterator[NodeProto]:
    """The nodes at any depth."""
    for node in owner.node[:]:
        yield node
        for attribute in node.attribute[:]:
            if attribute.type not in _HOLD_NO_MESSAGE:
                for subgraph in subgraphs_of(attribute):
                    yield from nodes_in(subgraph)


def model_nodes(model: ModelProto) -> Iterator[NodeProto]:
    yield from nodes_in(model.graph)
    for function in model.functions:
        yield from nodes_in(function)


def model_tensors(model: ModelProto) -> Iterator[Held]:
    """Every tensor, with the node or the sparse tensor that holds it."""
    yield from _graph_tensors(model.graph)
    for function in model.functions:
        yield from _attribute_tensors(function.attribute_proto, None)
        for node in function.node:
            yield from _attribute_tensors(node.attribute, node)
    for training in model.training_info:
        yield from _graph_tensors(training.initialization)
        yield from _graph_tensors(training.algorithm)


def _graph_tensors(graph: GraphProto) -> Iterator[Held]:
    for node in graph.node[:]:
        for attribute in node.attribute[:]:
            if attribute.type not in _HOLD_NO_MESSAGE:
                yield from _attribute_tensors([attribute], node)
    for tensor in graph.initializer[:]:
        yield tensor, None
    for sparse in graph.sparse_initializer:
        yield from ((part, sparse) for part in (sparse.values, sparse.indices) if part.ByteSize())


def _attribute_tensors(
    attributes: Iterable[AttributeProto], node: NodeProto | None
) -> Iterator[Held]:
    for attribute in attributes:
        if attribute.type in _HOLD_NO_MESSAGE:
            continue
        if attribute.HasField("t"):
            yield attribute.t, node
        yield from ((tensor, node) for tensor in attribute.tensors)
        for sparse in (attribute.sparse_tensor, *attribute.sparse_tensors):
            yield from (
                (part, sparse) for part in (sparse.values, sparse.indices) if part.ByteSize()
            )
        for subgraph in subgraphs_of(attribute):
            yield from _graph_tensors(subgraph)
