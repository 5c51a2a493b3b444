"""A Pad, CenterCropPad or Cast that an earlier node of the same graph already computes.

Exporters repeat whole chains, so the inputs need only be computed in the same way. The other nodes
of such a chain are compared, but only --simplify merges them.
"""

from __future__ import annotations

from collections.abc import Hashable

from padcli._analysis.constants import small_constant
from padcli._analysis.evaluators import operands_of
from padcli._fold.state import FOLDED_OP_OF, Fold
from padcli._ir.core import Node, Value
from padcli._spec.traits import MAY_BE_RANDOM


class CommonSubexpressions:
    """Finds nodes that compute what an earlier one does."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self._original: dict[Value, Value] = {}  # the first value that is computed in the same way
        # Signatures are worked out only once a value has a second consumer of one operator.
        self._first_consumer: dict[tuple[Value, str], Node] = {}
        self._without_signature: set[Node] = set()
        self._by_signature: dict[Hashable, Node] = {}

    def note(self, node: Node) -> Node | None:
        """Take in a node, in running order. Returns the earlier one that it repeats."""
        if (data := _first_variable(node)) is None:
            return None
        first = self._first_consumer.setdefault((self._original.get(data, data), node.op), node)
        if first is node:
            self._without_signature.add(node)
            return None
        if first in self._without_signature:
            self._without_signature.remove(first)
            self._look_up(first)
        earlier = self._look_up(node)
        if earlier is node:
            return None
        if any(value and value.is_used for value in earlier.outputs):
            self.fold.repeats.add(node)
        for value, original in zip(node.outputs, earlier.outputs, strict=True):
            if value and original:
                self._original[value] = original
        return earlier

    def drop(self, node: Node) -> bool:
        earlier = self.note(node)
        if earlier is None or not earlier.is_alive or not self._merge(node, earlier):
            return False
        kind = FOLDED_OP_OF.get(earlier.op, "node")
        self.fold.rewrites[f"Repeated {kind} dropped"] += 1
        return True

    def _merge(self, node: Node, earlier: Node) -> bool:
        if len(node.outputs) == 1:
            return self.fold.bypass(node, earlier.output)
        both = zip(node.outputs, earlier.outputs, strict=True)
        pairs = [(old, new) for old, new in both if old and new]
        if any(old.keeps_name or not new.is_visible_to(old.consumers) for old, new in pairs):
            return False
        for old, new in pairs:
            self.fold.rewriter.replace_uses(old, new)
        self.fold.rewriter.erase(node)
        return True

    def _look_up(self, node: Node) -> Node:
        if not _is_deterministic(node):
            return node
        inputs = list(map(self._identity, operands_of(node)))
        if node.op == "CastLike":
            inputs.append(node.operand(1).dtype or node.operand(1))
        attributes = sorted(attribute.SerializeToString() for attribute in node.attributes.values())
        slots = tuple(value is None for value in node.outputs)
        signature = node.graph, node.op, tuple(inputs), tuple(attributes), slots
        return self._by_signature.setdefault(signature, node)

    def _identity(self, value: Value | None) -> Hashable:
        array = small_constant(value)
        if array is not None and array.dtype != object:
            return array.dtype, array.shape, array.tobytes()
        return value and self._original.get(value, value)


def _first_variable(node: Node) -> Value | None:
    """The first input that is not constant, or else the first."""
    for value in node.inputs:
        if value is None or value.const_value is not None:
            continue
        if value.is_input or (value.producer and value.producer.op != "Constant"):
            return value
    return node.input(0)


def _is_deterministic(node: Node) -> bool:
    """Whether the same inputs always give the same results."""
    if not node.standard_op or node.subgraphs or node.has_reference:
        return False  # a subgraph may be random, and so may one that a reference stands for
    return node.schema is not None and node.op not in MAY_BE_RANDOM
