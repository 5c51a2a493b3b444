"""What has to be seen for a pass: which values to compare, and which subgraphs must run."""

from __future__ import annotations

from typing import NamedTuple

from onnx import TensorProto

from padcli._ir.constants import read_constant
from padcli._ir.core import Graph, Node, Value
from padcli._verify.diff.graph_diff import GraphDiff, Pair
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.instrument import Instrumentation, can_count, can_probe, enclosing
from padcli._verify.inputs.constraints import CLAMPS

_SELECTS = ("Compress", "NonMaxSuppression", "NonZero")
_NO_BOUND = 2e9  # from here on, exporters mean the limit of a type
_CLAMPS_INTERNALLY = frozenset(
    {"Cast", "Celu", "DynamicQuantizeLinear", "HardSigmoid", "HardSwish", "LpNormalization"}
    | {"Neg", "PRelu", "QuantizeLinear", "QLinearConv", "QLinearMatMul", "Resize", "Where"}
    | {"GRU", "LSTM", "RNN", "Shrink", "ThresholdedRelu", "Upsample"}
)
_REARRANGES = ("Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


class Guard(NamedTuple):
    """A value that decides, like a branch, whether a changed node matters."""

    node: Node
    required_values: tuple[float, ...]  # some run must give it each, and some run any at all
    reason: str  # why the node is unchecked otherwise


def _is_cast_condition(value: Value) -> bool:
    """A condition made into a number, to switch a term on and off."""
    cast = value.producer
    return cast is not None and cast.op == "Cast" and cast.operand(0).dtype == TensorProto.BOOL


class ProbePlan:
    """The values to probe and the subgraphs to count, given the graph diff."""

    def __init__(self, a: ModelInfo, b: ModelInfo) -> None:
        self.infos = a, b
        self.diff = GraphDiff(a, b)
        self.order = self.diff.in_order()
        self.outputs = self.diff.outputs
        self.compared_pairs = self._compared_pairs()
        # For each output that a Concat assembles: the pair just after the Concat.
        self.joins = {pair: join for pair in self.outputs if (join := self._join_of(pair))}
        self.probed = dict.fromkeys([*self.outputs, *self.compared_pairs, *self.joins.values()])
        # Values whose computed contents or shape a pass rests on, each with the node it excuses.
        self.assumed: dict[Value, Node] = {}
        self.guards = self._guards()
        self.must_run = self._subgraphs_that_must_run()
        self._assume_shapes()

    def info_of(self, graph: Graph) -> ModelInfo:
        return self.infos[self.diff.side_of(graph)]

    def can_compare(self, pair: Pair) -> bool:
        a, b = self.infos
        return pair in self.outputs or (can_probe(a, pair.a) and can_probe(b, pair.b))

    def _compared_pairs(self) -> dict[Pair, list[Pair]]:
        """The pairs to compare, each with the region outputs that it stands for.

        A region output that cannot be read, as inside a loop, is judged by the next pair that can.
        """
        compared_pairs: dict[Pair, list[Pair]] = {}
        unseen: dict[Pair | Node, list[Pair]] = {}
        for item in self.order:
            ends = [item] if isinstance(item, Pair) and item.is_region_output else []
            for source in self.diff.sources_of(item):
                ends += [end for end in unseen.get(source, ()) if end not in ends]
            if ends and isinstance(item, Pair) and self.can_compare(item):
                compared_pairs[item] = ends
            elif ends:
                unseen[item] = ends[:8]  # enough to name in a report
        return compared_pairs

    def _join_of(self, pair: Pair) -> Pair | None:
        """The Concat's pair, if only unchanged reshapes or transposes lead from it to `pair`."""
        node = pair.a.producer
        while node and node.standard_op in _REARRANGES and not pair.is_region_output:
            data = [s for s in pair.sources if isinstance(s, Pair) and s.a is node.input(0)]
            if not data:
                return None
            pair, node = data[0], data[0].a.producer
        return pair if node and node.standard_op == "Concat" and self.can_compare(pair) else None

    def region_before(self, pair: Pair, most: int = 200) -> list[Node]:
        """The changed nodes, of both models, that lead to a pair from the pairs before it."""
        changed = self.diff.changed
        ends = self.compared_pairs.get(pair, [pair])
        producers = [value.producer for end in ends for value in (end.a, end.b)]
        region = [node for node in producers if node and node in changed]
        for node in region:
            fresh = [s for s in changed[node] if isinstance(s, Node) and s not in region]
            region += fresh[: max(most - len(region), 0)]
        return region

    def _bounds(self, node: Node) -> list[float]:
        if node.standard_op not in CLAMPS:
            return []
        given = [node.get("min"), node.get("max")]
        for value in filter(None, node.inputs):
            array = read_constant(value, 1)
            if array is None or not array.size:
                continue
            if (assumed := self.info_of(node.graph).assumptions_behind(value)) is not None:
                given.append(array.item())
                self.assumed |= dict.fromkeys(assumed, node)
        return [float(bound) for bound in given if bound is not None and abs(bound) < _NO_BOUND]

    def _assume_shapes(self) -> None:
        """The shapes that excuse a result that is always empty, or a Slice with another end."""
        for pair, ends in self.compared_pairs.items():
            if pair.a.producer and 0 in (pair.a.shape or ()):
                self.assumed[pair.a] = pair.a.producer
            for end in ends:
                node, is_fixed = end.a.producer, None not in (end.a.shape or (None,))
                if node and node.op == "Slice" and end.parameters_changed and is_fixed:
                    self.assumed[end.a] = node

    def _guards(self) -> dict[Value, Guard]:
        changed, guards = self.diff.changed, {}
        bounds: tuple[set[float], set[float]] = set(), set()
        may_hold_a_clamp = [False, False]
        for node in changed:
            side = self.diff.side_of(node.graph)
            bounds[side].update(self._bounds(node) if node.op != "Relu" else [0.0])
            may_hold_a_clamp[side] |= bool(node.domain) or node.op in _CLAMPS_INTERNALLY
        for node in changed:
            side = self.diff.side_of(node.graph)
            for index, value in enumerate(node.inputs):
                is_condition = node.standard_op == "Where" and index == 0
                if value and (is_condition or _is_cast_condition(value)):
                    reason = "its condition went the same way on every input"
                    guards[value] = Guard(node, (0, 1), reason)
                elif value and value.producer and value.producer.standard_op in _SELECTS:
                    guards[value] = Guard(node, (), "it got an empty selection on every input")
            # Relu then Clip(-1, 6) is Clip(0, 6): a bound beyond one of the other's has no effect.
            own = set(self._bounds(node)) - bounds[1 - side]
            if 0 in bounds[1 - side]:
                own = {bound for bound in own if bound >= 0}
            if own and not may_hold_a_clamp[1 - side]:
                reason = "the other model lacks its bound, and no input met it"
                guards[node.output] = Guard(node, tuple(sorted(own)), reason)
        return {value: guard for value, guard in guards.items() if self._is_readable_data(value)}

    def _is_readable_data(self, value: Value) -> bool:
        info = self.info_of(value.graph)
        return value in info.data_dependent and can_probe(info, value)

    def _subgraphs_that_must_run(self) -> dict[Graph, list[Node]]:
        subgraphs: dict[Graph, list[Node]] = {}
        skipped = dict(self.diff.skipped)
        for node in self.diff.changed:
            for graph in (node.graph, *node.subgraphs):
                dead = [outer for outer in enclosing(graph) if outer in self.info_of(graph).dead]
                if dead:
                    skipped[dead[-1]] = None
                elif graph.owner:
                    subgraphs.setdefault(graph, []).append(node)
        for branch in skipped:
            assert branch.owner is not None
            self.assumed |= dict.fromkeys(self.info_of(branch).dead[branch], branch.owner)
        return subgraphs

    def setup(
        self, side: int, forced: tuple[Graph, ...] = (), outputs_only: bool = False
    ) -> Instrumentation:
        pairs = [*self.outputs, *self.joins.values()] if outputs_only else self.probed
        probes = [pair.b if side else pair.a for pair in pairs]
        if side == 0:
            for concat in filter(None, (join.a.producer for join in self.joins.values())):
                probes += filter(None, concat.inputs)
        if not outputs_only:
            probes += [value for value in self.guards if self.diff.side_of(value.graph) == side]
        graphs = [*(value.graph for value in probes), *self.must_run]
        subgraphs = [
            subgraph for graph in graphs for subgraph in enclosing(graph) if can_count(subgraph)
        ]
        return Instrumentation(
            probes=tuple(dict.fromkeys(probes)),
            counted=tuple(s for s in dict.fromkeys(subgraphs) if self.diff.side_of(s) == side),
            forced=tuple(s for s in forced if self.diff.side_of(s) == side),
        )

    def forcing(self, graph: Graph) -> tuple[Graph, ...]:
        """The branches to take, in both models, so that `graph` runs."""
        branches = [b for b in enclosing(graph) if b.owner and b.owner.standard_op == "If"]
        matched = self.diff.matched_graphs
        return (*branches, *(matched[branch] for branch in branches if branch in matched))
