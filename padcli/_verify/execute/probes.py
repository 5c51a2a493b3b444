"""What has to be seen for a pass: which values to compare, and which subgraphs must run."""

from __future__ import annotations

from typing import NamedTuple

from onnx import TensorProto

from padcli._ir.constants import read_constant
from padcli._ir.core import Graph, Node, Value
from padcli._verify.diff.graph_diff import Matching, Pair
from padcli._verify.diff.model_info import Subject
from padcli._verify.execute.instrument import Setup, can_count, can_probe, enclosing
from padcli._verify.inputs.constraints import CLAMPS

_SELECTS = ("Compress", "NonMaxSuppression", "NonZero")
_NO_BOUND = 2e9  # from here on, exporters mean the limit of a type
_CLAMP_WITHIN = frozenset(
    {"Cast", "Celu", "DynamicQuantizeLinear", "HardSigmoid", "HardSwish", "LpNormalization"}
    | {"Neg", "PRelu", "QuantizeLinear", "QLinearConv", "QLinearMatMul", "Resize", "Where"}
    | {"GRU", "LSTM", "RNN", "Shrink", "ThresholdedRelu", "Upsample"}
)
_REARRANGES = ("Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


class Guard(NamedTuple):
    """A value that decides, like a branch, whether a changed node matters."""

    node: Node
    marks: tuple[float, ...]  # that some run must show in it; and it must not be always empty
    reason: str  # if none does


def _is_gate(value: Value) -> bool:
    """A condition made into a number, to switch a term on and off."""
    cast = value.producer
    return cast is not None and cast.op == "Cast" and cast.operand(0).dtype == TensorProto.BOOL


def _bounds(node: Node) -> list[float]:
    if node.standard_op not in CLAMPS:
        return []
    given = [node.get("min"), node.get("max")]
    given += [a.item() for v in node.inputs if (a := read_constant(v, 1)) is not None and a.size]
    return [float(bound) for bound in given if bound is not None and abs(bound) < _NO_BOUND]


class Plan:
    def __init__(self, a: Subject, b: Subject) -> None:
        self.subjects = a, b
        self.matching = Matching(a, b)
        self.order = self.matching.in_order()
        self.outputs = self.matching.outputs
        self.witnesses = self._witnesses()
        # For each output that a Concat assembles: the pair just after the Concat.
        self.joins = {pair: join for pair in self.outputs if (join := self._join_of(pair))}
        self.watched = dict.fromkeys([*self.outputs, *self.witnesses, *self.joins.values()])
        self.guards = self._guards()
        self.must_run = self._bodies_that_must_run()

    def subject_of(self, graph: Graph) -> Subject:
        return self.subjects[self.matching.side_of(graph)]

    def can_compare(self, pair: Pair) -> bool:
        a, b = self.subjects
        return pair in self.outputs or (can_probe(a, pair.a) and can_probe(b, pair.b))

    def _witnesses(self) -> dict[Pair, list[Pair]]:
        """The pairs to compare, each with the edges that it stands for.

        An edge that cannot be read, as inside a loop, is judged by the next pair that can.
        """
        witnesses: dict[Pair, list[Pair]] = {}
        unseen: dict[Pair | Node, list[Pair]] = {}
        for item in self.order:
            edges = [item] if isinstance(item, Pair) and item.is_edge else []
            for source in self.matching.sources_of(item):
                edges += [edge for edge in unseen.get(source, ()) if edge not in edges]
            if edges and isinstance(item, Pair) and self.can_compare(item):
                witnesses[item] = edges
            elif edges:
                unseen[item] = edges[:8]  # enough to name in a report
        return witnesses

    def _join_of(self, pair: Pair) -> Pair | None:
        while (node := pair.a.producer) and node.standard_op in _REARRANGES and not pair.is_edge:
            source = next(
                (s for s in pair.sources if isinstance(s, Pair) and s.a is node.input(0)), None
            )
            if source is None:
                return None
            pair = source
        return pair if node and node.standard_op == "Concat" and self.can_compare(pair) else None

    def part_before(self, pair: Pair, most: int = 200) -> list[Node]:
        """The changed nodes, of both models, that lead to a pair from the pairs before it."""
        changed = self.matching.changed
        edges = self.witnesses.get(pair, [pair])
        part = [
            v.producer for e in edges for v in (e.a, e.b) if v.producer and v.producer in changed
        ]
        for node in part:
            fresh = [s for s in changed[node] if isinstance(s, Node) and s not in part]
            part += fresh[: max(most - len(part), 0)]
        return part

    def _guards(self) -> dict[Value, Guard]:
        changed, guards = self.matching.changed, {}
        bounds: tuple[set[float], set[float]] = set(), set()
        may_hold_a_clamp = [False, False]
        for node in changed:
            side = self.matching.side_of(node.graph)
            bounds[side].update(_bounds(node) if node.op != "Relu" else [0.0])
            may_hold_a_clamp[side] |= bool(node.domain) or node.op in _CLAMP_WITHIN
        for node in changed:
            side = self.matching.side_of(node.graph)
            for index, value in enumerate(node.inputs):
                if value and ((node.standard_op == "Where" and index == 0) or _is_gate(value)):
                    guards[value] = Guard(
                        node, (0, 1), "its condition went the same way on every input"
                    )
                elif value and value.producer and value.producer.standard_op in _SELECTS:
                    guards[value] = Guard(node, (), "it got an empty selection on every input")
            # Relu then Clip(-1, 6) is Clip(0, 6): a bound beyond one of the other's is idle.
            own = {
                b
                for b in _bounds(node)
                if b not in bounds[1 - side] and not (b < 0 and 0 in bounds[1 - side])
            }
            if own and not may_hold_a_clamp[1 - side]:
                reason = "the other model lacks its bound, and no input met it"
                guards[node.output] = Guard(node, tuple(sorted(own)), reason)
        return {
            value: guard
            for value, guard in guards.items()
            if value in (subject := self.subject_of(value.graph)).varying
            and can_probe(subject, value)
        }

    def _bodies_that_must_run(self) -> dict[Graph, list[Node]]:
        subgraphs: dict[Graph, list[Node]] = {}
        for node in self.matching.changed:
            for graph in (node.graph, *node.subgraphs):
                if graph.owner and self.subject_of(graph).dead.isdisjoint(enclosing(graph)):
                    subgraphs.setdefault(graph, []).append(node)
        return subgraphs

    def setup(self, side: int, forced: tuple[Graph, ...] = (), outputs_only: bool = False) -> Setup:
        pairs = [*self.outputs, *self.joins.values()] if outputs_only else self.watched
        probes = [pair.b if side else pair.a for pair in pairs]
        if side == 0:
            probes += [
                v for j in self.joins.values() if j.a.producer for v in j.a.producer.inputs if v
            ]
        if not outputs_only:
            probes += [value for value in self.guards if self.matching.side_of(value.graph) == side]
        graphs = [*(value.graph for value in probes), *self.must_run]
        subgraphs = [
            subgraph for graph in graphs for subgraph in enclosing(graph) if can_count(subgraph)
        ]
        return Setup(
            probes=tuple(dict.fromkeys(probes)),
            counted=tuple(s for s in dict.fromkeys(subgraphs) if self.matching.side_of(s) == side),
            forced=tuple(s for s in forced if self.matching.side_of(s) == side),
        )

    def forcing(self, graph: Graph) -> tuple[Graph, ...]:
        """The branches to take, in both models, so that `graph` runs."""
        branches = [b for b in enclosing(graph) if b.owner and b.owner.standard_op == "If"]
        partners = self.matching.partners
        return (*branches, *(partners[branch] for branch in branches if branch in partners))
