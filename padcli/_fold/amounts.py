"""Pads whose amounts are computed in the graph."""

from __future__ import annotations

from padcli._model.constants import stored_tensor
from padcli._model.graph import Graph, Node, Value


def amount_inputs(node: Node) -> list[Value]:
    """The inputs that say how much a Pad or CenterCropPad adds, and where."""
    return [value for value in (node.input(1), node.input(3)) if value is not None]


def computed_pads(graph: Graph) -> list[Node]:
    """The Pad and CenterCropPad nodes whose amounts or axes are not stored constants."""
    return [
        node
        for node in graph.all_nodes()
        if node.op in ("Pad", "CenterCropPad")
        and node.standard_op
        and any(stored_tensor(value) is None for value in amount_inputs(node))
    ]
