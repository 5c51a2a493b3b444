"""What becomes of a constant further on, in nodes that the pass has not reached yet."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator

from padcli._analysis.evaluators import operands_of
from padcli._ir.constants import is_constant
from padcli._ir.core import Node, Value
from padcli._spec.traits import READS_ONLY_SHAPE


def upstream(
    starts: Iterable[Value], sources: Callable[[Value], Iterable[Value]]
) -> Iterator[Value]:
    """The values reached from `starts`, each after its `sources`, without recursion."""
    seen: set[Value] = set()
    stack = [(value, False) for value in starts]
    while stack:
        value, is_expanded = stack.pop()
        if is_expanded:
            yield value
        elif value not in seen:
            seen.add(value)
            stack.append((value, True))
            stack.extend((source, False) for source in sources(value))


class Lookahead:
    """Follows values through the nodes that have only constant operands, by structure alone.

    `ops` are those that can be evaluated. With Shape among them, every size counts as constant.
    `is_sought` is asked of each reader on the way, and told whether that reader is constant.
    """

    def __init__(self, ops: Collection[str], is_sought: Callable[[Node, bool], bool]) -> None:
        self._ops = ops
        self._is_sought = is_sought
        self._is_constant: dict[Value, bool] = {}
        self._reaches: dict[Value, bool] = {}

    def reaches(self, value: Value) -> bool:
        """Whether the value, or a constant that is computed from it, has a sought reader."""
        for step in upstream([value], lambda v: () if v in self._reaches else self._derived(v)):
            if step not in self._reaches:
                is_read = any(self._is_sought(n, self._folds(n)) for n in _readers(step))
                is_passed_on = any(self._reaches[later] for later in self._derived(step))
                self._reaches[step] = is_read or is_passed_on
        return self._reaches[value]

    def _derived(self, value: Value) -> list[Value]:
        return [v for node in _readers(value) if self._folds(node) for v in node.outputs if v]

    def _folds(self, node: Node) -> bool:
        known = self._is_constant
        outputs = [value for value in node.outputs if value]
        for step in upstream(outputs, lambda v: () if v in known else self._sources(v)):
            if step not in known:
                is_evaluated = step.producer is not None and step.producer.standard_op in self._ops
                has_operands = is_evaluated and all(known[v] for v in self._sources(step))
                known[step] = has_operands or is_constant(step)
        return all(known[value] for value in outputs)

    def _sources(self, value: Value) -> list[Value]:
        node = value.producer
        if node is None or node.standard_op not in self._ops or node.op in READS_ONLY_SHAPE:
            return []
        return [] if is_constant(value) else [v for v in operands_of(node) if v]


def _readers(value: Value) -> list[Node]:
    """The consumers to which its contents matter."""
    consumers = (node for node in value.consumers if node.standard_op not in READS_ONLY_SHAPE)
    return [node for node in consumers if node.op != "CastLike" or node.inputs[0] is value]
