"""Edit a copy of a model so that a run shows more: inner values, and which subgraphs ran."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from padcli._io.utf8 import set_text, text
from padcli._ir.attributes import make_attribute
from padcli._ir.core import Graph, Node, Value
from padcli._ir.fact import tensor_type
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.prune import keep_only

_END = -0.5  # no size has this value


class ShapeOf(Value):
    """Probe this to get a value's shape without its contents."""

    __slots__ = ("source",)

    def __init__(self, source: Value) -> None:
        super().__init__(source.name, source.graph)
        self.source = source


@dataclass(frozen=True)
class Instrumentation:
    """What one session of a model exposes, and how it is altered."""

    probes: tuple[Value, ...] = ()
    counted: tuple[Graph, ...] = ()  # subgraphs whose runs are counted
    forced: tuple[Graph, ...] = ()  # branches that are taken whatever their condition
    replaced: tuple[Value, ...] = ()  # probed as computed, but read from a feed by later nodes
    assumed: tuple[Value, ...] = ()  # checked against their facts, in place of the outputs
    optimise: bool = False


def enclosing(graph: Graph) -> list[Graph]:
    """The subgraphs from `graph` outward."""
    chain = []
    while graph.parent is not None:
        chain.append(graph)
        graph = graph.parent
    return chain


def _owner_op(subgraph: Graph) -> str:
    return subgraph.owner.standard_op if subgraph.owner else ""


def can_count(graph: Graph) -> bool:
    return all(_owner_op(subgraph) in ("If", "Loop", "Scan") for subgraph in enclosing(graph))


def can_probe(info: ModelInfo, value: Value) -> bool:
    if value.graph.is_main:
        return info.dtype(value) != 0 or not value.fact.proto.WhichOneof("value")
    # Before opset 11 the branches of an If must give equal shapes, which a placeholder does not.
    in_branches = all(_owner_op(subgraph) == "If" for subgraph in enclosing(value.graph))
    return in_branches and info.dtype(value) != 0 and info.main.opsets.get("", 0) >= 11


@dataclass(frozen=True)
class InstrumentedModel:
    """The edited model, with the names under which it gives and takes things."""

    skeleton: bytes
    feeds: dict[Value, str]
    probes: dict[Value, str]
    counters: dict[Graph, str]
    violations: dict[Value, str]


def instrument(info: ModelInfo, skeleton: bytes, setup: Instrumentation) -> InstrumentedModel:
    edits = _Instrumenter(info, skeleton, setup)
    edited = edits.proto.SerializeToString()
    return InstrumentedModel(edited, edits.feeds, edits.probes, edits.counters, edits.violations)


class _Instrumenter:
    """The parsed copy while it is edited. It takes several times the memory of its bytes."""

    def __init__(self, info: ModelInfo, skeleton: bytes, setup: Instrumentation) -> None:
        self._info = info
        self.proto = ModelProto.FromString(skeleton)
        self._graphs: dict[Graph, GraphProto] = {info.main: self.proto.graph}
        self._nodes: dict[Node, NodeProto] = {}
        self._first: dict[Graph, list[NodeProto]] = {}
        self._listed = {text(value_info.name) for value_info in self.proto.graph.output}
        self._count = 0
        self.feeds: dict[Value, str] = {}
        self._declare_dtypes()
        self._widen_narrow_inputs()
        computed = {value: self._replace(value) for value in setup.replaced}
        self.probes = {v: self._probe(v, computed.get(v, v.name)) for v in setup.probes}
        self.counters = {g: self._total(g, self._number(g, 1)) for g in setup.counted}
        self.violations = {v: self._total(v.graph, self._violations(v)) for v in setup.assumed}
        for branch in setup.forced:
            self._force(branch)
        self._finish()
        if setup.assumed:  # such runs are at large sizes, and nothing reads their outputs
            checks = (*self.probes.values(), *self.counters.values(), *self.violations.values())
            keep_only(self.proto.graph, set(checks))

    @functools.cached_property
    def _initializers(self) -> dict[str, TensorProto]:
        return {text(tensor.name): tensor for tensor in self.proto.graph.initializer}

    def _name(self) -> str:
        self._count += 1
        name = f"padcli_{self._count}"
        return self._name() if name in self._info.model.names else name

    def _graph(self, graph: Graph) -> GraphProto:
        if graph not in self._graphs:
            assert graph.owner is not None
            attributes = self._node(graph.owner).attribute
            self._graphs[graph] = next(a.g for a in attributes if a.name == graph.attribute)
        return self._graphs[graph]

    def _node(self, node: Node) -> NodeProto:
        if node not in self._nodes:  # nodes are only appended until `_finish`, so places hold
            self._nodes.update(zip(node.graph.nodes(), self._graph(node.graph).node, strict=False))
        return self._nodes[node]

    def _add(
        self, graph: Graph, op: str, *inputs: str, first: bool = False, **given: object
    ) -> str:
        attributes = [make_attribute(name, value) for name, value in given.items()]
        node = NodeProto(op_type=op, output=[self._name()], attribute=attributes)
        set_text(node, "input", inputs)
        (self._first.setdefault(graph, []) if first else self._graph(graph).node).append(node)
        return node.output[0]

    def _number(
        self, graph: Graph, number: object, dtype: int = TensorProto.FLOAT, first: bool = False
    ) -> str:
        """Old opsets have only float constants, hence the Cast."""
        name = self._add(graph, "Constant", first=first, value=np.array(number, np.float32))
        is_float = dtype == TensorProto.FLOAT
        return name if is_float else self._add(graph, "Cast", name, first=first, to=dtype)

    def _declare_dtypes(self) -> None:
        """The runtime refuses to load a wrong declaration, so this checks the analysis."""
        for node in self._info.order:
            for value in filter(None, node.outputs):
                if value.dtype and value not in self._info.declared_dtypes:
                    entry = self._graph(node.graph).value_info.add()
                    entry.type.tensor_type.elem_type = value.dtype
                    set_text(entry, "name", [value.name])

    def _widen_narrow_inputs(self) -> None:
        """NumPy arrays of these types cannot be fed, so they go in as floats, which hold them."""
        main = self._info.main
        for value, value_info in ((main.values[text(i.name)], i) for i in self.proto.graph.input):
            if value.initializer is None and self._info.is_narrow(value):
                value_info.name = self.feeds[value] = self._name()
                value_info.type.tensor_type.elem_type = TensorProto.FLOAT
                self._add(main, "Cast", value_info.name, first=True, to=value.dtype)
                set_text(self._first[main][-1], "output", [value.name])

    def _replace(self, value: Value) -> str:
        computed = self._name()
        if value.producer:
            self._node(value.producer).output[value.producer.outputs.index(value)] = computed
        else:
            self._initializers[value.name].name = computed
        self.feeds[value] = self._name()
        dtype = self._info.dtype(value)
        self.proto.graph.input.add(name=self.feeds[value], type=tensor_type(dtype).proto)
        self._add(value.graph, "Identity", self.feeds[value], first=True)
        set_text(self._first[value.graph][-1], "output", [value.name])
        return computed

    def _probe(self, value: Value, name: str) -> str:
        dtype = self._info.dtype(value)
        if isinstance(value, ShapeOf):
            if self._info.is_narrow(value.source):  # Shape has no kernel for some of these
                name = self._add(value.graph, "Cast", name, to=TensorProto.FLOAT)
            name, dtype = self._add(value.graph, "Shape", name), TensorProto.INT64
        elif self._info.is_narrow(value):
            dtype = TensorProto.FLOAT
            name = self._add(value.graph, "Cast", name, to=dtype)
        elif not (value.graph.is_main and name.isprintable()):
            name = self._add(value.graph, "Identity", name)
        for subgraph in enclosing(value.graph):
            name = self._out_of_branch(subgraph, name, dtype, placeholder=[])
        return self._as_output(name)

    def _as_output(self, name: str) -> str:
        if name not in self._listed:
            self._listed.add(name)
            self.proto.graph.output.add(name=name)
        return name

    def _out_of_branch(self, branch: Graph, name: str, dtype: int, placeholder: object) -> str:
        assert branch.owner is not None
        outer = self._new_output(branch, 0)
        for subgraph in branch.owner.subgraphs:
            given = name if subgraph is branch else self._number(subgraph, placeholder, dtype)
            self._graph(subgraph).output.add(name=given, type=tensor_type(dtype).proto)
        return outer

    def _new_output(self, subgraph: Graph, not_returned: int) -> str:
        """The owner's name for the body's next output."""
        assert subgraph.owner is not None
        outputs = self._node(subgraph.owner).output
        while len(outputs) <= len(self._graph(subgraph).output) - not_returned:
            outputs.append(self._name())
        return outputs[-1]

    def _violations(self, value: Value) -> str:
        """A count of the elements, or else the sizes, in which a value contradicts its fact."""
        graph, name, contents = value.graph, value.name, value.const_value
        if contents is not None and contents.size and contents.dtype != object:
            low = high = contents.ravel().astype(np.float32).tolist()
        else:
            name = self._add(graph, "Shape", name)
            low = [size or 0 for size in value.shape or ()]
            high = [np.inf if size is None else size for size in value.shape or ()]
        # With end markers appended, a value of another length is a violation and not an error.
        count = len(low) + 1
        row = self._add(graph, "Cast", name, to=TensorProto.FLOAT)
        row = self._add(graph, "Flatten", row, axis=0)
        row = self._add(graph, "Concat", row, self._number(graph, [[_END] * count]), axis=1)
        indices = self._number(graph, range(count), TensorProto.INT64)
        row = self._add(graph, "Gather", row, indices, axis=1)
        below = self._add(graph, "Less", row, self._number(graph, [[*low, _END]]))
        above = self._add(graph, "Greater", row, self._number(graph, [[*high, _END]]))
        wrong = self._add(graph, "Cast", self._add(graph, "Or", below, above), to=TensorProto.FLOAT)
        return self._add(graph, "ReduceSum", wrong, keepdims=0)

    def _total(self, graph: Graph, name: str) -> str:
        """A model output with the sum of a float scalar over all the times that `graph` runs."""
        for subgraph in enclosing(graph):
            assert subgraph.owner is not None
            if subgraph.owner.op == "If":
                name = self._out_of_branch(subgraph, name, TensorProto.FLOAT, placeholder=0)
                continue
            per_pass = self._new_output(subgraph, not_returned=int(subgraph.owner.op == "Loop"))
            self._graph(subgraph).output.add(
                name=name, type=tensor_type(TensorProto.FLOAT, ()).proto
            )
            for attribute in self._node(subgraph.owner).attribute:
                if attribute.name in ("scan_output_axes", "scan_output_directions"):
                    attribute.ints.append(0)
            name = self._add(subgraph.owner.graph, "ReduceSum", per_pass, keepdims=0)
        return self._as_output(name)

    def _force(self, branch: Graph) -> None:
        assert branch.owner is not None
        taken = branch.attribute == "then_branch"
        condition = self._number(branch.owner.graph, taken, TensorProto.BOOL, first=True)
        self._node(branch.owner).input[0] = condition

    def _finish(self) -> None:
        for graph in sorted(self._first, key=lambda graph: -len(enclosing(graph))):
            self._graph(graph)  # found before any node moves
        for graph in sorted(self._first, key=lambda graph: -len(enclosing(graph))):
            nodes = self._graph(graph).node
            reordered = [*self._first[graph], *nodes]
            del nodes[:]
            nodes.extend(reordered)
        if self._count and "" not in self._info.main.opsets:
            self.proto.opset_import.add(version=21)
