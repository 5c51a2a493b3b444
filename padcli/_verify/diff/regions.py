"""Cut each changed part out of both graphs, so that it can be run alone.

A region ends in a pair of values that should be equal. It reaches back to the nearest values that
the two models share, which become its inputs. Constants and size arithmetic are copied into it, so
that the runtime computes them and the analysis does not.
"""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from padcli._ir.core import Node, Value
from padcli._spec.traits import MOVES_ELEMENTS, READS_ONLY_SHAPE
from padcli._verify.diff.graph_diff import GraphDiff, Pair
from padcli._verify.execute.seeds import RANDOM_OPS

SMALL_CONSTANT = 16  # elements; a larger constant is a weight
_MAX_NODES = 2000  # on one side of a region
_MAX_DERIVED = 12  # nodes that compute one input of a region from its others
_COPIES_PER_NODE, _SPARE_COPIES = 20, 100_000  # regions overlap; this keeps their sum linear
_SAMPLES_OF_A_KERNEL, _SAMPLES_OF_AN_OPERATOR = 2, 12


@dataclass
class Side:
    """One model's half of a region. Inputs are named by their counterparts in the first model."""

    result: Value
    nodes: list[Node] = field(default_factory=list)  # in running order
    reads: dict[Value, Value] = field(default_factory=dict)  # the inputs whose contents it reads
    measures: dict[Node, Value] = field(default_factory=dict)  # Shape and Size nodes on inputs
    constants: dict[Value, None] = field(default_factory=dict)
    aliases: dict[Value, Value] = field(default_factory=dict)  # operands that only copy a value


@dataclass(eq=False)
class Region:
    """One changed part of both models."""

    end: Pair
    sides: tuple[Side, Side]
    # It differs from a region before it only in its weights, or it is one node in two versions.
    needs_few_trials: bool = False
    changed_weights: frozenset[int] = frozenset()  # the value numbers of those that one side lacks
    alike: list[Region] = field(default_factory=list)  # those that its runs stand for, with itself

    @property
    def nodes(self) -> list[Node]:
        return [*self.sides[0].nodes, *self.sides[1].nodes]

    @property
    def data_inputs(self) -> list[Value]:
        return list(dict.fromkeys(v for side in self.sides for v in side.reads.values()))

    @property
    def inputs(self) -> list[Value]:
        measured = [value for side in self.sides for value in side.measures.values()]
        return list(dict.fromkeys([*self.data_inputs, *measured]))


class RegionCutter:
    """Cuts regions, given the pairs that differ although a later change makes up for it."""

    def __init__(self, diff: GraphDiff, apart: Collection[Pair | Node] = ()) -> None:
        self.diff = diff
        self.ends: list[Pair] = []
        ours, theirs = diff.numbering
        self._room = _COPIES_PER_NODE * (len(ours.of) + len(theirs.of)) + _SPARE_COPIES
        self._counterpart: dict[int, Value] = {}  # by value number
        for value, number in ours.of.items():
            if number in ours.all and number in theirs.all:
                self._counterpart.setdefault(number, value)
        self._matched_by: dict[int, Pair] = {}  # the pair that gave a number its counterpart
        for pair in diff.order:
            if isinstance(pair, Pair) and pair not in apart:
                numbers = ours.of[pair.a], theirs.of[pair.b]
                self._matched_by |= {n: pair for n in numbers if n not in self._counterpart}
                known = self._counterpart.get(theirs.of[pair.b], pair.a)
                known = self._counterpart.setdefault(ours.of[pair.a], known)
                self._counterpart.setdefault(theirs.of[pair.b], known)
                if pair.is_region_output or any(source in apart for source in pair.sources):
                    self.ends.append(pair)

    def cut(self, end: Pair) -> Region | None:
        """None if the region holds a Loop or random numbers, or is too large."""
        results = end.a, end.b
        opened = [{end.a}, {end.b}]
        sides = [self._side(index, results[index], opened[index]) for index in (0, 1)]
        for index in (0, 1):  # one model may just pass on what the other starts from
            other, own = sides[1 - index], self._input_for(index, results[index])
            number = self.diff.numbering[index].of[results[index]]
            is_to_be_shown = self._matched_by.get(number) is end
            if (
                other
                and own
                and not is_to_be_shown
                and (own in other.reads.values() or not sides[index])
            ):
                opened[index] = set()
                sides[index] = self._side(index, results[index], opened[index])
        if any(map(self._selects_by_mask, (0, 1), sides)):
            for index in (0, 1):  # in `y[mask] = f(x[mask])` the updates must fit the mask
                opened[index] |= self.diff.numbering[index].info.sized_by_mask
                sides[index] = self._side(index, results[index], opened[index])
        first, second = sides
        if first is None or second is None:
            return None
        requantized = _requantized_inputs(first) | _requantized_inputs(second)
        for index, (side, other) in enumerate(((first, second), (second, first))):
            derived = self._derived_inputs(index, side, other)
            for value in (value for value, known in side.reads.items() if known in requantized):
                derived |= _path_from_dequantizer(value)
            if derived:
                sides[index] = self._side(index, results[index], opened[index] | derived) or side
        first, second = sides[0] or first, sides[1] or second
        for read, counterpart in list(first.reads.items()):  # equal numbers may be in another body
            for side in (first, second) if read.graph is not counterpart.graph else ():
                side.reads = {v: read if c is counterpart else c for v, c in side.reads.items()}
        return Region(end, (first, second))

    def _selects_by_mask(self, index: int, side: Side | None) -> bool:
        sized = self.diff.numbering[index].info.sized_by_mask
        nodes = side.nodes if side else []
        selectors = (node for node in nodes if node.standard_op in ("NonZero", "ScatterND"))
        return any(not sized.isdisjoint((*node.inputs, *node.outputs)) for node in selectors)

    def _input_for(self, index: int, value: Value) -> Value | None:
        """The first model's value that stands for this one, if a region may start here."""
        numbering = self.diff.numbering[index]
        is_made_up = value in numbering.info.data_dependent
        has_subgraphs = value.producer is not None and bool(value.producer.subgraphs)
        if numbering.info.dtype(value) and (is_made_up or has_subgraphs):
            return self._counterpart.get(numbering.of[value])
        return None

    def _side(self, index: int, result: Value, opened: set[Value]) -> Side | None:
        """The values in `opened` are computed, even if they could be inputs."""
        numbering = self.diff.numbering[index]
        side, waiting, nodes = Side(result), [result], set()
        while waiting:
            value = waiting.pop()
            node = value.producer
            counterpart = None if value in opened else self._input_for(index, value)
            if (source := numbering.resolved(value)) is not value:
                side.aliases[value] = source
                waiting.append(source)
            elif value in numbering.stored:
                side.constants[value] = None
            elif counterpart or (value.is_input and (counterpart := self._input_for(index, value))):
                side.reads[value] = counterpart
            elif node and (taken := numbering.info.live_result(value)):
                side.aliases[value] = taken
                waiting.append(taken)
            elif not node or not _can_copy(node):
                return None
            elif measured := self._measured_input(index, node, opened):
                side.measures[node] = measured
            elif node not in nodes:
                nodes.add(node)
                waiting += [*filter(None, node.inputs), *captured_by(node)]
                self._room -= len(with_inner_nodes([node]))
                if len(nodes) > _MAX_NODES or self._room < 0:
                    return None
        side.nodes = sorted(nodes, key=numbering.info.order.__getitem__)
        return side

    def _measured_input(self, index: int, node: Node, opened: set[Value]) -> Value | None:
        if node.standard_op not in READS_ONLY_SHAPE:
            return None
        numbering = self.diff.numbering[index]
        value = numbering.resolved(node.operand(0))
        is_computed = value in opened and value in numbering.info.sized_by_mask
        return None if is_computed else self._input_for(index, value)

    def _derived_inputs(self, index: int, side: Side, other: Side) -> set[Value]:
        """Inputs that only this side reads and that follow from the others, with the way there.

        `x * s` equals Swish(x) only if s is Sigmoid(x), so s must not be made up.
        """
        numbering, shared = self.diff.numbering[index], set(other.reads.values())
        found: set[Value] = set()
        for start in (value for value, known in side.reads.items() if known not in shared):
            path: set[Value] = set()
            waiting = [start]
            while waiting and len(path) <= _MAX_DERIVED:
                value = numbering.resolved(waiting[-1])
                is_known = value in path or value not in numbering.info.data_dependent
                if is_known or self._input_for(index, value) in shared:
                    waiting.pop()
                elif value.producer:
                    path.add(value)
                    waiting[-1:] = filter(None, value.producer.inputs)
                else:
                    break
            if not waiting:
                found |= path
        return found

    def distinct(self, ends: list[Pair]) -> tuple[list[Region], list[Pair]]:
        """The regions to run, and the ends of those that cannot be cut out."""
        found: dict[object, Region] = {}
        outlines: set[object] = set()
        uncut = []
        for end in ends:
            region = self.cut(end)
            if region is None:
                uncut.append(end)
            elif not _is_trivial(region):
                outline, weights = self._signature(region)
                region.changed_weights = weights
                region.needs_few_trials = outline in outlines
                outlines.add(outline)
                found.setdefault((outline, weights), region).alike.append(region)
        return [*found.values(), *self._other_versions()], uncut

    def _signature(self, region: Region) -> tuple[object, frozenset[int]]:
        """All about a region but names and weights; and the weights that only one side has."""
        positions = {value: ("input", i) for i, value in enumerate(region.inputs)}
        outline: list[object] = [region.end.a.graph, *((v.dtype, v.shape) for v in positions)]
        weights: tuple[set[int], set[int]] = set(), set()
        for side, numbering, own in zip(region.sides, self.diff.numbering, weights, strict=True):
            names: dict[Value | None, object] = {v: positions[c] for v, c in side.reads.items()}
            for node, measured in side.measures.items():
                names[node.output] = numbering.canonical[node].key, positions[measured]
            for value in side.constants:
                is_weight = math.prod(filter(None, value.shape or ())) > SMALL_CONSTANT
                names[value] = (value.dtype, value.shape) if is_weight else numbering.of[value]
                own.update([numbering.of[value]] * is_weight)
            for place, node in enumerate(side.nodes):
                operands = tuple(names.get(v and source_of(side, v)) for v in node.inputs)
                outline.append((numbering.canonical[node].key, operands, node.subgraphs))
                names |= {v: ("node", place, i) for i, v in enumerate(node.outputs) if v}
            outline.append(names[source_of(side, side.result)])
        return tuple(outline), frozenset(weights[0] ^ weights[1])

    def _other_versions(self) -> Iterator[Region]:
        """A few nodes of each kind stand for all: what may have changed is their kernel."""
        info = self.diff.numbering[0].info
        counts: collections.Counter[object] = collections.Counter()
        for pair in sorted(self.diff.other_versions, key=lambda pair: not pair.a.graph.is_main):
            node = pair.a.producer
            if node is None or node.subgraphs or pair.a not in info.data_dependent:
                continue
            operator = node.domain, node.op, tuple(v and v.dtype for v in node.inputs)
            attributes = tuple(a.SerializeToString() for a in node.attributes.values())
            kernel = operator, attributes, node.outputs.index(pair.a)
            most = 1 if node.op in MOVES_ELEMENTS else _SAMPLES_OF_AN_OPERATOR
            is_wanted = counts[kernel] < _SAMPLES_OF_A_KERNEL and counts[operator] < most
            if is_wanted and (region := self.cut(pair)):
                counts.update([kernel, operator])
                region.needs_few_trials, region.alike = True, [region]
                yield region


def _is_trivial(region: Region) -> bool:
    """Whether both sides pass on one and the same input, as when an If is replaced."""
    results = [side.reads.get(source_of(side, side.result)) for side in region.sides]
    return results[0] is not None and results[0] is results[1]


def _requantized_inputs(side: Side) -> set[Value]:
    """Quantising changes no value that was just dequantised, so these must not be made up."""
    quantizers = (node for node in side.nodes if node.standard_op == "QuantizeLinear")
    read = (source_of(side, node.operand(0)) for node in quantizers)
    return {side.reads[value] for value in read if value in side.reads}


def _path_from_dequantizer(value: Value) -> set[Value]:
    """Empty unless the value holds just elements of a DequantizeLinear's result."""
    path = {value}
    while value.producer and value.producer.standard_op in MOVES_ELEMENTS:
        value = value.producer.operand(0)
        path.add(value)
    return path if value.producer and value.producer.standard_op == "DequantizeLinear" else set()


def with_inner_nodes(nodes: list[Node]) -> list[Node]:
    """Each node comes after those of its subgraphs."""
    found = []
    for node in nodes:
        for subgraph in node.subgraphs:
            found += with_inner_nodes(list(subgraph.nodes()))
        found.append(node)
    return found


def captured_by(node: Node) -> list[Value]:
    """The outer values that a node's subgraphs read."""
    nodes = with_inner_nodes([node]) if node.subgraphs else []
    graphs = [subgraph for each in nodes for subgraph in each.subgraphs]
    read = [value for each in nodes[:-1] for value in each.inputs if value]
    read += [value for graph in graphs for value in graph.outputs]
    inside = set(graphs)
    return [value for value in dict.fromkeys(read) if value.graph not in inside]


def _can_copy(node: Node) -> bool:
    """On made-up values a Loop may never end, and random numbers would not match."""
    nodes = with_inner_nodes([node])
    return not any(each.op == "Loop" or each.op in RANDOM_OPS or each.callee for each in nodes)


def source_of(side: Side, value: Value) -> Value:
    while value in side.aliases:
        value = side.aliases[value]
    return value
