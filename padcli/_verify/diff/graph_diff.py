"""Work out which parts of two graphs differ, walking back from their outputs.

The result is a graph of its own. A `Pair` is a value of each model that should be equal. Either
the same operation makes both from further pairs, or the pair is the output of a changed region,
whose nodes lie between it and the next pairs.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

from padcli._ir.core import Graph, Node, Value
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.diff.value_numbering import ValueNumbering, subgraphs_by_name

# They take shapes, bounds or axes that can be written in several ways: 0, -1, past the end.
HAS_EQUIVALENT_OPERANDS = frozenset(
    {"Expand", "Gather", "Reshape", "Slice", "Squeeze", "Unsqueeze"}
)
_MAX_PROBED_CONSTANT = 1 << 14  # elements; a larger one is judged by what it does


@dataclass(eq=False, slots=True)
class Pair:
    """A value of each model that should be equal, and what the two are computed from."""

    a: Value
    b: Value
    is_region_output: bool = False
    parameters_changed: bool = False  # the same operator and data, other weights or attributes
    sources: list[Pair | Node] = field(default_factory=list)


def _a_first(side: int, value: Value, other: Value) -> tuple[Value, Value]:
    return (other, value) if side else (value, other)


def _signature(node: Node, inputs: list[Value | None], output: Value) -> object:
    """What two nodes must share for their operands to be paired one by one."""
    subgraphs = [(g.attribute, len(g.inputs), len(g.outputs)) for g in subgraphs_by_name(node)]
    return node.domain, node.op, node.outputs.index(output), list(map(bool, inputs)), subgraphs


class GraphDiff:
    """The pairs of corresponding values, and the changed nodes between them."""

    def __init__(self, a: ModelInfo, b: ModelInfo) -> None:
        numbers: dict[object, int] = {}
        self.numbering = ValueNumbering(a, numbers), ValueNumbering(b, numbers)
        self.pairs: dict[tuple[Value, Value], Pair] = {}
        self.changed: dict[Node, list[Pair | Node]] = {}  # of both models, with their sources
        self.matched_graphs: dict[Graph, Graph] = {a.main: b.main, b.main: a.main}
        self.skipped: dict[Graph, None] = {}  # dead branches, in which a change was passed over
        self._waiting: list[Pair | Node] = []
        self.outputs = [self._pair(*v) for v in zip(a.main.outputs, b.main.outputs, strict=True)]
        while self._waiting:
            item = self._waiting.pop()
            if isinstance(item, Pair):
                self._explain(item)
            else:
                self._trace(item)
        self.order = self._in_order()
        self.other_versions = list(self._other_versions())

    def sources_of(self, item: Pair | Node) -> list[Pair | Node]:
        return item.sources if isinstance(item, Pair) else self.changed[item]

    def side_of(self, graph: Graph) -> int:
        return int(graph.model is self.numbering[1].info.model)

    def _pair(self, a: Value, b: Value) -> Pair:
        key = self.numbering[0].resolved(a), self.numbering[1].resolved(b)
        if key not in self.pairs:
            self.pairs[key] = Pair(*key)
            self._waiting.append(self.pairs[key])
        return self.pairs[key]

    def _changed(self, node: Node) -> Node:
        if node not in self.changed:
            self.changed[node] = []
            self._waiting.append(node)
        return node

    def _is_same(self, a: Value, b: Value) -> bool:
        return self.numbering[0].of[a] == self.numbering[1].of[b]

    def _explain(self, pair: Pair) -> None:
        if self._is_same(pair.a, pair.b):
            return
        first, second = pair.a.producer, pair.b.producer
        is_computed = first in self.numbering[0].canonical and second in self.numbering[1].canonical
        if first and second and is_computed and self._match_nodes(pair, first, second):
            return
        pair.is_region_output = True
        for side, value in enumerate((pair.a, pair.b)):
            own, other = self.numbering[side], self.numbering[1 - side]
            if (
                value.producer
                and value.producer in own.canonical
                and own.of[value] not in other.all
            ):
                pair.sources.append(self._changed(value.producer))

    def _match_nodes(self, pair: Pair, first: Node, second: Node) -> bool:
        """Explain a pair by one operator on further pairs, if that is what makes it."""
        operands = self._operands(pair, first, second)
        computed = [(a, b) for a, b in operands or () if not self._both_stored(a, b)]
        if operands is None or not all(self._may_correspond(a, b) for a, b in computed):
            return False
        pair.sources = [self._pair(a, b) for a, b in computed]
        ours, theirs = self.numbering
        has_other_attributes = ours.canonical[first].key != theirs.canonical[second].key
        pair.parameters_changed = has_other_attributes or len(computed) < len(operands)
        has_folded_operand = any(a in ours.stored or b in theirs.stored for a, b in computed)
        is_equivalent_form = has_folded_operand and first.op in HAS_EQUIVALENT_OPERANDS
        if pair.parameters_changed or is_equivalent_form:
            pair.is_region_output = True
            self.changed.setdefault(first, list(pair.sources))
            self.changed.setdefault(second, list(pair.sources))
        return True

    def _both_stored(self, a: Value, b: Value) -> bool:
        return a in self.numbering[0].stored and b in self.numbering[1].stored

    def _operands(self, pair: Pair, first: Node, second: Node) -> list[tuple[Value, Value]] | None:
        """The operands with unequal value numbers, or None if the nodes' signatures differ."""
        ours, theirs = self.numbering
        inputs = ours.canonical[first].inputs, theirs.canonical[second].inputs
        index = first.outputs.index(pair.a)
        if _signature(first, inputs[0], pair.a) != _signature(second, inputs[1], pair.b):
            return None
        operands = [(a, b) for a, b in zip(*inputs, strict=True) if a and b]
        for one, other in zip(subgraphs_by_name(first), subgraphs_by_name(second), strict=True):
            self.matched_graphs |= {one: other, other: one}
            returned = list(zip(one.outputs, other.outputs, strict=True))
            if one not in ours.info.dead:
                operands += returned[index : index + 1] if first.op == "If" else returned
            elif not self._is_same(*returned[index]):
                self.skipped[one] = None
        resolved = [(ours.resolved(a), theirs.resolved(b)) for a, b in operands]
        return [(a, b) for a, b in resolved if not self._is_same(a, b)]

    def _may_correspond(self, a: Value, b: Value) -> bool:
        """Whether two values in the same place can be the same thing."""
        if not self._are_comparable(a, b):
            return False
        if a in self.numbering[0].stored or b in self.numbering[1].stored:
            return True  # a folded constant, which may have been merged with others
        for side, value, other in ((0, a, b), (1, b, a)):
            is_elsewhere = self.numbering[side].of[value] in self.numbering[1 - side].all
            if is_elsewhere or self._same_named(side, value) not in (None, other):
                return False
        return True

    def _are_comparable(self, a: Value, b: Value) -> bool:
        if a.dtype and b.dtype and a.dtype != b.dtype:
            return False
        if a.shape is not None and b.shape is not None:
            sizes = zip(a.shape, b.shape, strict=False)
            if a.rank != b.rank or any(None not in two and two[0] != two[1] for two in sizes):
                return False
        for side, value, other in ((0, a, b), (1, b, a)):
            if value in self.numbering[side].stored:
                count = math.prod(size or 0 for size in value.shape or ())
                is_of_data = other in self.numbering[1 - side].info.data_dependent
                if is_of_data or count > _MAX_PROBED_CONSTANT:
                    return False
        return True

    def _same_named(self, side: int, value: Value) -> Value | None:
        """The other model's value of the same name, if it can be the same thing."""
        others = self.numbering[1 - side]
        named = others.by_name.get(value.name, [])
        if len(named) > 1:
            graph = self.matched_graphs.get(value.graph)
            named = [other for other in named if other.graph is graph]
        other = others.resolved(named[0]) if named else None
        if other and self._are_comparable(*_a_first(side, value, other)):
            return other
        return None

    def _trace(self, node: Node) -> None:
        """Follow a changed node's inputs back to what both models have."""
        side = self.side_of(node.graph)
        numbering, others = self.numbering[side], self.numbering[1 - side]
        returned = [v for b in node.subgraphs if b not in numbering.info.dead for v in b.outputs]
        read = [*filter(None, numbering.canonical[node].inputs), *returned]
        for value in map(numbering.resolved, read):
            if value in numbering.stored or numbering.of[value] in others.all:
                continue
            if other := self._same_named(side, value):
                self.changed[node].append(self._pair(*_a_first(side, value, other)))
            elif value.producer:
                self.changed[node].append(self._changed(value.producer))

    def _other_versions(self) -> Iterator[Pair]:
        """The results of nodes that read the same, but in another version of their operator."""
        ours, theirs = self.numbering
        if ours.info.main.opsets == theirs.info.main.opsets:
            return
        by_number = {theirs.of[value]: value for value in reversed(theirs.live)}
        by_number = {number: theirs.resolved(value) for number, value in by_number.items()}
        paired = {p.a: p.b for p in self.pairs.values() if not p.is_region_output}
        for value in ours.live:
            other = paired.get(value) or by_number.get(ours.of[value])
            first, second = value.producer, other and other.producer
            if other and first in ours.canonical and second in theirs.canonical:
                versions = {n.schema and n.schema.since_version for n in (first, second) if n}
                if len(versions) > 1:
                    yield self.pairs.get((value, other)) or Pair(value, other)

    def _in_order(self) -> list[Pair | Node]:
        """Everything that the outputs rest on, sources first."""
        done: dict[Pair | Node, None] = {}
        stack: list[tuple[Pair | Node | None, list[Pair | Node]]] = [
            (None, [*reversed(self.outputs)])
        ]
        entered: set[Pair | Node] = set()
        while stack:
            item, waiting = stack[-1]
            if not waiting:
                stack.pop()
                if item is not None:
                    done[item] = None
            elif (source := waiting.pop()) not in entered:
                entered.add(source)
                stack.append((source, self.sources_of(source)[::-1]))
        return list(done)
