"""Edit a copy of a model so that a run shows more: inner values, and which bodies ran."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto

from padcli._io.utf8 import set_text, text
from padcli._ir.attributes import make_attribute
from padcli._ir.core import Node, Scope, Value
from padcli._ir.fact import tensor_type
from padcli._verify.subject import Subject


@dataclass(frozen=True)
class Setup:
    """What one loading of a model shows, and how it is bent."""

    probes: tuple[Value, ...] = ()
    counted: tuple[Scope, ...] = ()  # bodies whose runs are counted
    forced: tuple[Scope, ...] = ()  # branches that are taken whatever their condition
    replaced: tuple[Value, ...] = ()  # probed as computed, but read from a feed by later nodes
    optimise: bool = False


def enclosing(scope: Scope) -> list[Scope]:
    """The bodies from `scope` outward."""
    chain = []
    while scope.parent is not None:
        chain.append(scope)
        scope = scope.parent
    return chain


def _owner_op(body: Scope) -> str:
    return body.owner.standard_op if body.owner else ""


def can_count(scope: Scope) -> bool:
    return all(_owner_op(body) in ("If", "Loop", "Scan") for body in enclosing(scope))


def can_probe(subject: Subject, value: Value) -> bool:
    if value.scope.is_main:
        return subject.element(value) != 0 or not value.type.proto.WhichOneof("value")
    # Before opset 11 the branches of an If must give equal shapes, which a stand-in does not.
    in_branches = all(_owner_op(body) == "If" for body in enclosing(value.scope))
    return in_branches and subject.element(value) != 0 and subject.main.opsets.get("", 0) >= 11


class Instrumented:
    """The edited model, with the names under which it gives and takes things."""

    def __init__(self, subject: Subject, skeleton: bytes, setup: Setup) -> None:
        self._subject = subject
        self.proto = ModelProto.FromString(skeleton)
        self._graphs: dict[Scope, GraphProto] = {subject.main: self.proto.graph}
        self._nodes: dict[Node, NodeProto] = {}
        self._first: dict[Scope, list[NodeProto]] = {}
        self._listed = {text(info.name) for info in self.proto.graph.output}
        self._count = 0
        self.feeds: dict[Value, str] = {}
        self._widen_narrow_inputs()
        computed = {value: self._replace(value) for value in setup.replaced}
        self.probes = {v: self._probe(v, computed.get(v, v.name)) for v in setup.probes}
        self.counters = {scope: self._counter(scope) for scope in setup.counted}
        for branch in setup.forced:
            self._force(branch)
        self._finish()

    def _name(self) -> str:
        self._count += 1
        name = f"padcli_{self._count}"
        return self._name() if name in self._subject.graph.names else name

    def _graph(self, scope: Scope) -> GraphProto:
        if scope not in self._graphs:
            assert scope.owner is not None
            attributes = self._node(scope.owner).attribute
            self._graphs[scope] = next(a.g for a in attributes if a.name == scope.attribute)
        return self._graphs[scope]

    def _node(self, node: Node) -> NodeProto:
        if node not in self._nodes:  # nodes are only appended until `_finish`, so places hold
            self._nodes.update(zip(node.scope.nodes(), self._graph(node.scope).node, strict=False))
        return self._nodes[node]

    def _add(
        self, scope: Scope, op: str, *inputs: str, first: bool = False, **given: object
    ) -> str:
        attributes = [make_attribute(name, value) for name, value in given.items()]
        node = NodeProto(op_type=op, output=[self._name()], attribute=attributes)
        set_text(node, "input", inputs)
        (self._first.setdefault(scope, []) if first else self._graph(scope).node).append(node)
        return node.output[0]

    def _number(self, scope: Scope, number: object, element: int, first: bool = False) -> str:
        """Old opsets have only float constants, hence the Cast."""
        name = self._add(scope, "Constant", first=first, value=np.array(number, np.float32))
        is_float = element == TensorProto.FLOAT
        return name if is_float else self._add(scope, "Cast", name, first=first, to=element)

    def _widen_narrow_inputs(self) -> None:
        """NumPy arrays of these types cannot be fed, so they go in as floats, which hold them."""
        main = self._subject.main
        for value, info in ((main.values[text(i.name)], i) for i in self.proto.graph.input):
            if value.initializer is None and self._subject.is_narrow(value):
                info.name = self.feeds[value] = self._name()
                info.type.tensor_type.elem_type = TensorProto.FLOAT
                self._add(main, "Cast", info.name, first=True, to=value.element)
                set_text(self._first[main][-1], "output", [value.name])

    def _replace(self, value: Value) -> str:
        assert value.producer is not None
        computed, outputs = self._name(), value.producer.outputs
        node = self._node(value.producer)
        node.output[outputs.index(value)] = computed
        self.feeds[value] = self._name()
        element = self._subject.element(value)
        self.proto.graph.input.add(name=self.feeds[value], type=tensor_type(element).proto)
        self._add(value.scope, "Identity", self.feeds[value], first=True)
        set_text(self._first[value.scope][-1], "output", [value.name])
        return computed

    def _probe(self, value: Value, name: str) -> str:
        element = self._subject.element(value)
        if self._subject.is_narrow(value):
            element = TensorProto.FLOAT
            name = self._add(value.scope, "Cast", name, to=element)
        elif not (value.scope.is_main and name.isprintable()):
            name = self._add(value.scope, "Identity", name)
        for body in enclosing(value.scope):
            name = self._out_of_branch(body, name, element, stand_in=[])
        return self._shown(name)

    def _shown(self, name: str) -> str:
        if name not in self._listed:
            self._listed.add(name)
            self.proto.graph.output.add(name=name)
        return name

    def _out_of_branch(self, branch: Scope, name: str, element: int, stand_in: object) -> str:
        assert branch.owner is not None
        outer = self._new_output(branch, 0)
        for body in branch.owner.bodies:
            given = name if body is branch else self._number(body, stand_in, element)
            self._graph(body).output.add(name=given, type=tensor_type(element).proto)
        return outer

    def _new_output(self, body: Scope, not_returned: int) -> str:
        """The owner's name for the body's next output."""
        assert body.owner is not None
        outputs = self._node(body.owner).output
        while len(outputs) <= len(self._graph(body).output) - not_returned:
            outputs.append(self._name())
        return outputs[-1]

    def _counter(self, scope: Scope) -> str:
        name = self._number(scope, 1, TensorProto.FLOAT)
        for body in enclosing(scope):
            assert body.owner is not None
            if body.owner.op == "If":
                name = self._out_of_branch(body, name, TensorProto.FLOAT, stand_in=0)
                continue
            per_pass = self._new_output(body, not_returned=int(body.owner.op == "Loop"))
            self._graph(body).output.add(name=name, type=tensor_type(TensorProto.FLOAT, ()).proto)
            for attribute in self._node(body.owner).attribute:
                if attribute.name in ("scan_output_axes", "scan_output_directions"):
                    attribute.ints.append(0)
            name = self._add(body.owner.scope, "ReduceSum", per_pass, keepdims=0)
        return self._shown(name)

    def _force(self, branch: Scope) -> None:
        assert branch.owner is not None
        taken = branch.attribute == "then_branch"
        condition = self._number(branch.owner.scope, taken, TensorProto.BOOL, first=True)
        self._node(branch.owner).input[0] = condition

    def _finish(self) -> None:
        for scope in sorted(self._first, key=lambda scope: -len(enclosing(scope))):
            self._graph(scope)  # found before any node moves
        for scope in sorted(self._first, key=lambda scope: -len(enclosing(scope))):
            nodes = self._graph(scope).node
            reordered = [*self._first[scope], *nodes]
            del nodes[:]
            nodes.extend(reordered)
        if self._count and "" not in self._subject.main.opsets:
            self.proto.opset_import.add(version=21)
