"""What has to be seen for a pass: which values to compare, and which subgraphs must run."""

from __future__ import annotations

from collections.abc import Collection

import numpy as np
from onnx import TensorProto

from padcli._ir.constants import read_constant
from padcli._ir.core import Graph, Node, Value
from padcli._spec.dtypes import DATA_TYPES
from padcli._spec.traits import DATA_DEPENDENT_SHAPE
from padcli._verify.diff.graph_diff import GraphDiff, Pair
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.diff.regions import Region, RegionCutter
from padcli._verify.execute.instrument import (
    Instrumentation,
    ShapeOf,
    can_count,
    can_probe,
    enclosing,
)
from padcli._verify.execute.region_models import RegionTraits

_MAX_FLOAT16_READ = 1 << 12
_REARRANGES = ("Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


class ProbePlan:
    """The values to probe and the subgraphs to count, given the graph diff."""

    def __init__(self, a: ModelInfo, b: ModelInfo) -> None:
        self.infos = a, b
        self.diff = GraphDiff(a, b)
        self.order = self.diff.order
        self.outputs = self.diff.outputs
        self.compared_pairs = self._compared_pairs()
        # For each output that a Concat assembles: the pair just after the Concat.
        self.joins = {pair: join for pair in self.outputs if (join := self._join_of(pair))}
        self.probed = dict.fromkeys([*self.outputs, *self.compared_pairs, *self.joins.values()])
        # Values whose computed contents or shape a pass rests on, each with the node it excuses.
        self.assumed: dict[Value, Node] = {}
        self.must_run = self._subgraphs_that_must_run()
        for pair in self.compared_pairs:  # a result that is always empty cannot differ
            if pair.a.producer and 0 in (pair.a.shape or ()):
                self.assumed[pair.a] = pair.a.producer
        # The first model's values that regions start from: their shapes, and some contents.
        self.shape_probes: dict[Value, ShapeOf] = {}
        self.sampled: dict[Value, None] = {}
        self.cut_regions(())

    def cut_regions(self, apart: Collection[Pair | Node]) -> None:
        """Find the regions to run alone, and probe what it takes to make up their inputs."""
        self.cutter = RegionCutter(self.diff, apart)
        a = self.infos[0]
        has_free_sizes = any(None in (value.shape or (None,)) for value in a.main.inputs)
        has_free_sizes |= any(node.op in DATA_DEPENDENT_SHAPE for node in a.order)
        ends = [end for end in self.cutter.ends if self._can_vary(end, has_free_sizes)]
        self.regions, self.uncut = self.cutter.distinct(ends)
        self.uncut += filter(_is_lossy_float16_constant, self.cutter.ends)
        for region in self.regions:
            self._probe_inputs(region)

    def _can_vary(self, end: Pair, has_free_sizes: bool) -> bool:
        """If not, one whole run has shown all that it can be."""
        a, b = self.infos
        if end.a in self.assumed and 0 in (end.a.shape or ()):
            return False
        if end.a in a.data_dependent or end.b in b.data_dependent or not self.can_compare(end):
            return True
        return has_free_sizes and (end.a in a.input_dependent or end.b in b.input_dependent)

    def _probe_inputs(self, region: Region) -> None:
        a, held = self.infos[0], RegionTraits(region, self.infos).held
        for value in region.inputs:
            if can_probe(a, value) and value not in self.shape_probes:
                self.shape_probes[value] = ShapeOf(value)
        for value in region.data_inputs:
            row = DATA_TYPES[a.dtype(value)]
            if can_probe(a, value) and (value in held or (row.kind == "int" and row.bits > 8)):
                self.sampled[value] = None

    def compare_too(self, pairs: Collection[Pair]) -> None:
        readable = [pair for pair in pairs if self.can_compare(pair)]
        self.compared_pairs |= {
            pair: [pair] for pair in readable if pair not in self.compared_pairs
        }
        self.probed |= dict.fromkeys(readable)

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
                probes += [*self.shape_probes.values(), *self.sampled]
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


def _is_lossy_float16_constant(end: Pair) -> bool:
    """Whether one model casts a constant to float16, in which it overflows or vanishes.

    ONNX Runtime rounds such a value only if it is probed, so a probe hides the difference.
    """
    casts = [v.producer for v in (end.a, end.b) if v.producer and v.producer.op.startswith("Cast")]
    source = read_constant(casts[0].input(0), _MAX_FLOAT16_READ) if len(casts) == 1 else None
    if source is None or source.dtype.kind != "f" or end.a.dtype != TensorProto.FLOAT16:
        return False
    sizes = np.abs(source[np.isfinite(source) & (source != 0)])
    return bool(((sizes > 65504) | (sizes < 1e-7)).any())
