"""Work out which parts of two graphs differ, walking back from their outputs.

The result is a graph of its own. A `Pair` is a value of each model that should be equal. Either
the same operation makes both from further pairs, or the pair is the *edge* of a changed part, whose
nodes lie between it and the next pairs.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from padcli._ir.core import Graph, Node, Value
from padcli._verify.diff.model_info import Subject
from padcli._verify.diff.value_numbering import Prints, subgraphs_by_name

# They take shapes, bounds or axes that can be written in several ways: 0, -1, past the end.
HAS_SPELLINGS = frozenset({"Expand", "Gather", "Reshape", "Slice", "Squeeze", "Unsqueeze"})
_MAX_PROBED_CONSTANT = 1 << 14  # elements; a larger one is judged by what it does


@dataclass(eq=False)
class Pair:
    a: Value
    b: Value
    is_edge: bool = False
    is_retuned: bool = False  # one operation on the same data, with other weights or attributes
    sources: list[Pair | Node] = field(default_factory=list)


class Matching:
    def __init__(self, a: Subject, b: Subject) -> None:
        numbers: dict[object, int] = {}
        self.prints = Prints(a, numbers), Prints(b, numbers)
        self.pairs: dict[tuple[Value, Value], Pair] = {}
        self.changed: dict[Node, list[Pair | Node]] = {}  # of both models, with their sources
        self.partners: dict[Graph, Graph] = {a.main: b.main, b.main: a.main}
        self._waiting: list[Pair | Node] = []
        self.outputs = [self._pair(*v) for v in zip(a.main.outputs, b.main.outputs, strict=True)]
        while self._waiting:
            item = self._waiting.pop()
            if isinstance(item, Pair):
                self._explain(item)
            else:
                self._trace(item)

    def sources_of(self, item: Pair | Node) -> list[Pair | Node]:
        return item.sources if isinstance(item, Pair) else self.changed[item]

    def side_of(self, graph: Graph) -> int:
        return int(graph.model is self.prints[1].subject.model)

    def _pair(self, a: Value, b: Value) -> Pair:
        key = self.prints[0].resolved(a), self.prints[1].resolved(b)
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
        return self.prints[0].of[a] == self.prints[1].of[b]

    def _explain(self, pair: Pair) -> None:
        if self._is_same(pair.a, pair.b):
            return
        first, second = pair.a.producer, pair.b.producer
        is_computed = first in self.prints[0].forms and second in self.prints[1].forms
        if first and second and is_computed and self._line_up(pair, first, second):
            return
        pair.is_edge = True
        for side, (prints, value) in enumerate(self._sides(pair)):
            if value.producer in prints.forms and prints.of[value] not in self.prints[1 - side].all:
                assert value.producer is not None
                pair.sources.append(self._changed(value.producer))

    def _line_up(self, pair: Pair, first: Node, second: Node) -> bool:
        """Explain a pair by one operator on further pairs, if that is what makes it."""
        operands = self._operands(pair, first, second)
        computed = [(a, b) for a, b in operands or () if not self._both_stored(a, b)]
        if operands is None or not all(self._may_pair(a, b) for a, b in computed):
            return False
        pair.sources = [self._pair(a, b) for a, b in computed]
        forms = self.prints[0].forms[first], self.prints[1].forms[second]
        pair.is_retuned = len(computed) < len(operands) or forms[0].key != forms[1].key
        is_respelt = first.op in HAS_SPELLINGS and any(
            a in self.prints[0].stored or b in self.prints[1].stored for a, b in computed
        )
        if pair.is_retuned or is_respelt:
            pair.is_edge = True
            self.changed.setdefault(first, list(pair.sources))
            self.changed.setdefault(second, list(pair.sources))
        return True

    def _sides(self, pair: Pair) -> list[tuple[Prints, Value]]:
        return [(self.prints[0], pair.a), (self.prints[1], pair.b)]

    def _both_stored(self, a: Value, b: Value) -> bool:
        return a in self.prints[0].stored and b in self.prints[1].stored

    def _operands(self, pair: Pair, first: Node, second: Node) -> list[tuple[Value, Value]] | None:
        """Those that are not plainly the same, if the nodes are one operator and line up."""
        forms = self.prints[0].forms[first], self.prints[1].forms[second]
        index = first.outputs.index(pair.a)
        subgraphs = subgraphs_by_name(first), subgraphs_by_name(second)
        outlines = [
            [(b.attribute, len(b.inputs), len(b.outputs)) for b in each] for each in subgraphs
        ]
        if (
            (first.domain, first.op, index)
            != (second.domain, second.op, second.outputs.index(pair.b))
            or list(map(bool, forms[0].inputs)) != list(map(bool, forms[1].inputs))
            or outlines[0] != outlines[1]
        ):
            return None
        operands = [
            (a, b) for a, b in zip(forms[0].inputs, forms[1].inputs, strict=True) if a and b
        ]
        for one, other in zip(*subgraphs, strict=True):
            self.partners |= {one: other, other: one}
            if one not in self.prints[0].subject.dead:
                returned = list(zip(one.outputs, other.outputs, strict=True))
                operands += returned[index : index + 1] if first.op == "If" else returned
        resolved = [(self.prints[0].resolved(a), self.prints[1].resolved(b)) for a, b in operands]
        return [(a, b) for a, b in resolved if not self._is_same(a, b)]

    def _may_pair(self, a: Value, b: Value) -> bool:
        """Whether two values in the same place can be the same thing."""
        if not self._are_comparable(a, b):
            return False
        if a in self.prints[0].stored or b in self.prints[1].stored:
            return True  # a folded constant, which may have been merged with others
        for side, value, other in ((0, a, b), (1, b, a)):
            is_elsewhere = self.prints[side].of[value] in self.prints[1 - side].all
            if is_elsewhere or self._namesake(side, value) not in (None, other):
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
            if value in self.prints[side].stored:
                count = math.prod(size or 0 for size in value.shape or ())
                if count > _MAX_PROBED_CONSTANT or other in self.prints[1 - side].subject.varying:
                    return False
        return True

    def _namesake(self, side: int, value: Value) -> Value | None:
        """The other model's value of the same name, if it can be the same thing."""
        others = self.prints[1 - side]
        named = others.by_name.get(value.name, [])
        if len(named) > 1:
            named = [other for other in named if other.graph is self.partners.get(value.graph)]
        other = others.resolved(named[0]) if named else None
        if other and self._are_comparable(*((other, value) if side else (value, other))):
            return other
        return None

    def _trace(self, node: Node) -> None:
        """Follow a changed node's inputs back to what both models have."""
        side = self.side_of(node.graph)
        prints, others = self.prints[side], self.prints[1 - side]
        returned = [v for b in node.subgraphs if b not in prints.subject.dead for v in b.outputs]
        for value in map(prints.resolved, [*filter(None, prints.forms[node].inputs), *returned]):
            if value in prints.stored or prints.of[value] in others.all:
                continue
            if other := self._namesake(side, value):
                self.changed[node].append(self._pair(*((other, value) if side else (value, other))))
            elif value.producer:
                self.changed[node].append(self._changed(value.producer))

    def in_order(self) -> list[Pair | Node]:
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
