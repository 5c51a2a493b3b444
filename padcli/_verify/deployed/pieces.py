"""Cut runnable pieces out of a model's main graph. A piece's inputs come from the baseline."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, SparseTensorProto, TypeProto

from padcli._io.model_file import ModelFile
from padcli._io.tensors import from_array
from padcli._io.utf8 import set_text, text
from padcli._ir.core import Graph, Node, Value
from padcli._ir.fact import tensor_type
from padcli._ir.validate import checked_model
from padcli._runtimes.runtime import StoredValue
from padcli._spec.dtypes import data_type_of
from padcli._spec.traits import MAY_BE_RANDOM, READS_ONLY_SHAPE
from padcli._verify.deployed.baseline import Baseline
from padcli._verify.deployed.files import feeds_for
from padcli._verify.execute.sessions import Feeds


class CannotCutError(Exception):
    """The piece would take or give a value that NumPy cannot hold."""

    def __str__(self) -> str:
        return "a value between them has a type that NumPy lacks"


@dataclass(frozen=True)
class Piece:
    """Some nodes as a model, with its inputs and the baseline's outputs."""

    nodes: Sequence[Node]
    file: ModelFile
    feeds: Feeds
    expected: dict[Value, StoredValue]


class Dataflow:
    """What each node of the main graph reads, and the nodes grouped into steps.

    A step is one node that depends on the data, after those nodes on constants and sizes that it
    is the first to need. Runtimes fold the latter as they load, and may not give them as outputs.
    """

    def __init__(self, file: ModelFile) -> None:
        self.file = file
        self.model = checked_model(file.copy())
        self.main = self.model.main
        nodes = [node for node in self.main.nodes() if not _is_constant(node)]
        self.order = {node: index for index, node in enumerate(nodes)}
        self.reads = {node: self._reads(node) for node in nodes}
        self.readers: dict[Value, list[Node]] = {}
        self.random = {node for node in nodes if any(map(_is_random, _with_inner_nodes(node)))}
        self.data_dependent = {value for value in self.main.inputs if value.initializer is None}
        for node in nodes:
            for value in self.reads[node]:
                self.readers.setdefault(value, []).append(node)
            reads_data = not self.data_dependent.isdisjoint(self.reads[node])
            if node in self.random or (reads_data and node.op not in READS_ONLY_SHAPE):
                self.data_dependent.update(results_of(node))
        self.steps = list(self._steps())

    def _reads(self, node: Node) -> list[Value]:
        inner = [each for subgraph in node.subgraphs for each in subgraph.all_nodes()]
        values = (value for each in (node, *inner) for value in each.inputs)
        return list(dict.fromkeys(v for v in values if v and v.graph is self.main))

    def _steps(self) -> Iterator[list[Node]]:
        placed: set[Value] = set()
        for node in self.order:
            results = results_of(node)
            is_last = any(v.is_output for v in results) or not self.readers.keys() & results
            if is_last or not self.data_dependent.isdisjoint(results):
                step = self.ancestors([node], placed)
                placed.update(value for each in step for value in results_of(each))
                yield step

    def ancestors(self, nodes: Iterable[Node], given: Collection[Value] = ()) -> list[Node]:
        """These nodes and all that they need, up to the `given` values, in running order."""
        found = set(nodes)
        waiting = list(found)
        while waiting:
            for value in self.reads[waiting.pop()]:
                node = value.producer
                if node and node in self.order and node not in found and value not in given:
                    found.add(node)
                    waiting.append(node)
        return sorted(found, key=self.order.__getitem__)

    def descendants_of_first(self, nodes: Sequence[Node]) -> list[Node]:
        """The first of these nodes, and those of them that depend on it."""
        found = {nodes[0]: None}
        for node in nodes[1:]:
            if any(value.producer in found for value in self.reads[node]):
                found[node] = None
        return list(found)

    def live_results(self, nodes: Collection[Node]) -> list[Value]:
        """What the rest of the model, or its caller, takes from these nodes."""
        inside, live = set(nodes), []
        for node in nodes:
            results = results_of(node)
            needed = [v for v in results if v.is_output or v in self.readers] or results[:1]
            for value in needed:
                readers = self.readers.get(value)
                if value.is_output or not readers or not inside.issuperset(readers):
                    live.append(value)
        return live

    def as_model(self, nodes: Iterable[Node]) -> tuple[ModelProto, list[Value]]:
        """A model without outputs, and the values from other nodes that it still needs."""
        whole = self.model.proto
        proto = ModelProto(ir_version=max(whole.ir_version, 4), opset_import=whole.opset_import)
        proto.graph.name = "piece"
        nodes = sorted(nodes, key=self.order.__getitem__)
        made = {value.name: value for node in nodes for value in results_of(node)}
        read = dict.fromkeys(value for node in nodes for value in self.reads[node])
        inputs = {value.name for value in read if value.is_input}
        proto.graph.input.extend(i for i in whole.graph.input if text(i.name) in inputs)
        proto.graph.value_info.extend(i for i in whole.graph.value_info if text(i.name) in made)
        missing = []
        for value in read:
            if isinstance(value.initializer, SparseTensorProto):
                proto.graph.sparse_initializer.append(value.initializer)
            elif value.initializer is not None:
                proto.graph.initializer.append(value.initializer)
            elif value.producer and _is_constant(value.producer):
                proto.graph.node.append(value.producer.proto)
            elif value.producer and value.name not in made:
                missing.append(value)
        proto.graph.node.extend(node.proto for node in nodes)
        called = {inner.callee for node in nodes for inner in _with_inner_nodes(node)}
        for function in self.model.functions.values():
            if function in called:
                proto.functions.add().MergeFromString(function.proto.SerializeToString())
        return proto, missing


class Cutter:
    """Makes pieces for one set of inputs, and remembers the values at the cuts."""

    def __init__(self, flow: Dataflow, baseline: Baseline, feeds: Feeds) -> None:
        self.flow = flow
        self.baseline = baseline
        self.feeds = feeds
        self.known: dict[Value, StoredValue] = {}
        # First, so that all pieces see the same draw.
        self._compute([value for node in flow.random for value in results_of(node)])

    def piece(self, nodes: Sequence[Node], outputs: Sequence[Value] = ()) -> Piece:
        """By default its outputs are the live results that depend on the data."""
        live = list(outputs) or self.flow.live_results(nodes)
        proto, missing = self.flow.as_model(nodes)
        self._compute([*missing, *live])
        feeds = self._add_inputs(proto, missing)
        readable = [value for value in live if value in self.known]
        shown = [v for v in readable if v in self.flow.data_dependent or v.is_output] or readable
        if not shown:
            raise CannotCutError
        for value in shown:
            _declare(proto.graph, "output", value, _type_of(self.known[value].load()))
        names = {value.name for value in shown}
        inner = [info for info in proto.graph.value_info if text(info.name) not in names]
        del proto.graph.value_info[:]
        proto.graph.value_info.extend(inner)
        expected = {value: self.known[value] for value in shown}
        return Piece(nodes, replace(self.flow.file, proto=proto), feeds, expected)

    def _compute(self, values: Sequence[Value]) -> None:
        unknown = [value for value in dict.fromkeys(values) if value not in self.known]
        if not unknown:
            return
        producers = [value.producer for value in unknown if value.producer]
        proto, missing = self.flow.as_model(self.flow.ancestors(producers, self.known))
        feeds = self._add_inputs(proto, missing)
        for value in unknown:
            _declare(proto.graph, "output", value, None)
        results = self.baseline.run(replace(self.flow.file, proto=proto), feeds)
        self.known |= {value: results[value.name] for value in unknown if value.name in results}

    def _add_inputs(self, proto: ModelProto, missing: Sequence[Value]) -> Feeds:
        """A value that does not depend on the data goes in as a constant, as runtimes need it."""
        feeds = feeds_for(proto, self.feeds)
        for value in missing:
            if value not in self.known:
                raise CannotCutError
            content = self.known[value].load()
            if value in self.flow.data_dependent or not isinstance(content, np.ndarray):
                _declare(proto.graph, "input", value, _type_of(content))
                feeds[value.name] = content
            else:
                proto.graph.initializer.append(from_array(content))
                set_text(proto.graph.initializer[-1], "name", [value.name])
        return feeds

    def forget_unread(self, later: Collection[Node]) -> None:
        """Free the disk of the values that none of these nodes reads."""
        self.known = {
            value: stored
            for value, stored in self.known.items()
            if any(node in later for node in self.flow.readers.get(value, ()))
        }


def results_of(node: Node) -> list[Value]:
    return [value for value in node.outputs if value]


def _is_constant(node: Node) -> bool:
    return node.standard_op == "Constant"


def _is_random(node: Node) -> bool:
    op = node.standard_op
    return op in MAY_BE_RANDOM and (op != "Dropout" or node.input(2) is not None)


def _with_inner_nodes(node: Node) -> Iterator[Node]:
    """The node, and those of its subgraphs and of the functions that it calls."""
    waiting = [node]
    seen: set[Graph] = set()
    while waiting:
        node = waiting.pop()
        yield node
        for graph in (*node.subgraphs, node.callee):
            if graph and graph not in seen:
                seen.add(graph)
                waiting += graph.nodes()


def _declare(graph: GraphProto, role: str, value: Value, kind: TypeProto | None) -> None:
    set_text(getattr(graph, role).add(type=kind), "name", [value.name])


def _type_of(content: Any) -> TypeProto:
    if isinstance(content, np.ndarray):
        return tensor_type(data_type_of(content.dtype).code, content.shape).proto
    if not (isinstance(content, list) and content and isinstance(content[0], np.ndarray)):
        raise CannotCutError
    element = tensor_type(data_type_of(content[0].dtype).code).proto
    return TypeProto(sequence_type=TypeProto.Sequence(elem_type=element))
