"""Cut a graph down to what some of its outputs need. ONNX Runtime runs every node it is given."""

from __future__ import annotations

from collections.abc import Iterator, Set
from typing import Any

from onnx import GraphProto, NodeProto

from padcli._io.proto_walk import subgraphs_of
from padcli._io.utf8 import text


def keep_only(graph: GraphProto, outputs: Set[str]) -> None:
    """The graph's inputs stay, so that it takes the same feeds. Its nodes are in running order."""
    needed, kept = set(outputs), []
    for node in reversed(graph.node):
        if not needed.isdisjoint(map(text, filter(None, node.output))):
            needed.update(_names_read(node))
            kept.append(node)
    needed.update(text(info.name) for info in graph.input)
    _replace(graph.node, kept[::-1])
    _replace(graph.output, [info for info in graph.output if text(info.name) in outputs])
    _replace(graph.initializer, [each for each in graph.initializer if text(each.name) in needed])


def _names_read(node: NodeProto) -> Iterator[str]:
    yield from map(text, node.input)
    for subgraph in (each for attribute in node.attribute for each in subgraphs_of(attribute)):
        yield from (text(info.name) for info in subgraph.output)
        for inner in subgraph.node:
            yield from _names_read(inner)


def _replace(field: Any, items: list[Any]) -> None:
    del field[:]
    field.extend(items)
