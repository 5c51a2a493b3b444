"""Number each value by how it is computed: equal numbers in two models mean equal values."""

from __future__ import annotations

from onnx import TensorProto

from padcli._ir.constants import stored_tensor
from padcli._ir.core import Graph, Node, Value
from padcli._verify.diff.canonical_node import CanonicalNode, canonicalize, tensor_digest
from padcli._verify.diff.model_info import ModelInfo


class ValueNumbering:
    """The value numbers of one model, from a table that both models share."""

    def __init__(self, info: ModelInfo, numbers: dict[object, int]) -> None:
        """`numbers` is shared by the two models."""
        self.info = info
        self.of: dict[Value, int] = {}
        self.canonical: dict[Node, CanonicalNode] = {}
        self.stored: set[Value] = set()
        self._numbers = numbers
        self._aliases: dict[Value, Value] = {}
        self._first_with_key: dict[object, CanonicalNode] = {}
        self._graph(info.main, 0)
        # Dead code is no counterpart: it would make what the other model uses look shared.
        live = _live_values(info)
        self.live = list(filter(live.__contains__, self.of))
        self.all = {self.of[value] for value in live}
        self.by_name: dict[str, list[Value]] = {}
        for value in self.live:
            self.by_name.setdefault(value.name, []).append(value)

    def resolved(self, value: Value) -> Value:
        """The value itself, or the one that it merely copies."""
        return self._aliases.get(value, value)

    def _number(self, *key: object) -> int:
        return self._numbers.setdefault(key, len(self._numbers))

    def _graph(self, graph: Graph, depth: int) -> None:
        weights = graph.model.weights
        positions = {value: index for index, value in enumerate(graph.inputs)}
        for value in graph.values.values():
            tensor = value.initializer or stored_tensor(value)
            digest = tensor_digest(tensor, weights) if tensor is not None else None
            if value.is_input:
                self.of[value] = self._number(
                    depth, positions[value] if depth else value.name, digest
                )
            elif digest:
                self.of[value] = self._number(digest)
                self.stored.add(value)
        for node in graph.nodes():
            if not node.outputs or node.outputs[0] not in self.stored:
                self._node(node, depth)

    def _node(self, node: Node, depth: int) -> None:
        if _only_copies(node):
            source = self._aliases[node.output] = self.resolved(node.operand(0))
            self.of[node.output] = self.of[source]
            return
        own = canonicalize(node)
        first = self._first_with_key.setdefault(own.key, own)  # shared, to save memory
        inputs = [value and self.resolved(value) for value in own.inputs]
        canonical = CanonicalNode(first.operator, first.attributes, first.key, inputs)
        self.canonical[node] = canonical
        for subgraph in node.subgraphs:
            self._graph(subgraph, depth + bool(subgraph.inputs))
        number = self._number(
            canonical.key,
            tuple([value and self.of[value] for value in canonical.inputs]),
            *((b.attribute, tuple(self.of[v] for v in b.outputs)) for b in subgraphs_by_name(node)),
        )
        for index, value in enumerate(node.outputs):
            if value is not None:
                self.of[value] = self._number("output", number, index)


def _live_values(info: ModelInfo) -> set[Value]:
    live = {*info.main.inputs, *info.main.outputs}
    for node in reversed(info.order):
        if not live.isdisjoint(node.outputs):
            live.update(filter(None, node.inputs), *(b.inputs + b.outputs for b in node.subgraphs))
    return live


def subgraphs_by_name(node: Node) -> list[Graph]:
    return sorted(node.subgraphs, key=lambda subgraph: subgraph.attribute)


def _only_copies(node: Node) -> bool:
    if node.standard_op == "Cast":  # narrower types can saturate even into themselves
        dtype = node.operand(0).dtype
        return 0 < dtype <= TensorProto.BFLOAT16 and dtype == node.output.dtype
    return node.standard_op == "Identity"
