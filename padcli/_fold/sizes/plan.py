"""A set of edits to a graph's size arithmetic, which can be counted before it is made."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from padcli._ir.core import Graph, Node, Value
from padcli._spec.dtypes import Array
from padcli._spec.traits import READS_ONLY_SHAPE


class Step:
    """A node that a plan would add. A Constant has an `array`."""

    def __init__(
        self, op: str, *inputs: Step | Value, array: Array | None = None, **attributes: Any
    ) -> None:
        self.op, self.inputs, self.array, self.attributes = op, inputs, array, attributes
        # Equal for steps of two plans that compute in the same way.
        contents = None if array is None else (array.shape, array.tobytes())
        self.digest: int = hash((op, contents, *attributes.items(), *map(digest, inputs)))


def digest(operand: Step | Value) -> int:
    return operand.digest if isinstance(operand, Step) else id(operand)


@dataclass
class Plan:
    """What to add, rewire and drop. Whatever loses its last consumer goes too."""

    steps: dict[Step, Node] = field(default_factory=dict)  # in order, each with the node after it
    inputs: dict[Node, dict[int, Step | Value]] = field(default_factory=dict)
    copy_zeros: set[Node] = field(default_factory=set)  # Reshapes that lose `allowzero`
    no_ops: dict[Node, None] = field(default_factory=dict)
    constants: dict[Node, Array] = field(default_factory=dict)  # they give a graph's output

    def edited_nodes(self, root: Graph) -> list[Node]:
        survivors = self.survivors(root)
        return [node for node in (*self.inputs, *self.no_ops, *self.constants) if node in survivors]

    def edit_of(self, node: Node) -> object:
        """For comparing with another plan."""
        inputs = {index: digest(new) for index, new in self.inputs.get(node, {}).items()}
        return inputs, node in self.no_ops, node in self.constants

    def survivors(self, root: Graph) -> set[Node | Step]:
        """The nodes and steps that the outputs would still need."""
        return _upstream(root, self._operands)

    def node_count(self, root: Graph) -> int:
        """What would be left, without constants."""
        gone: Mapping[Any, object] = {**self.no_ops, **self.constants}
        return sum(one.op != "Constant" and one not in gone for one in self.survivors(root))

    def _operands(self, node: Node) -> Iterable[Step | Value | None]:
        if node in self.constants:
            return ()
        if node in self.no_ops:
            return node.inputs[:1]
        changes = self.inputs.get(node, {})
        return [changes.get(index, value) for index, value in enumerate(node.inputs)]


def needed_for_contents(root: Graph) -> set[Node | Step]:
    """The nodes that must run for more than the shape of their result."""
    return _upstream(root, lambda node: () if node.op in READS_ONLY_SHAPE else node.inputs)


def _upstream(
    root: Graph, operands_of: Callable[[Node], Iterable[Step | Value | None]]
) -> set[Node | Step]:
    found: set[Node | Step] = set()
    # An operator of another domain may do more than compute its outputs, so it always stays.
    pending: list[Node | Step | Value | None] = [node for node in root.all_nodes() if node.domain]
    pending += root.outputs
    while pending:
        one = pending.pop()
        if isinstance(one, Value):
            one = one.producer
        if one is None or one in found:
            continue
        found.add(one)
        if isinstance(one, Step):
            pending += one.inputs
        else:
            pending += operands_of(one)
            pending += (value for subgraph in one.subgraphs for value in subgraph.outputs)
    return found
