"""One of the two models, with what verification needs to know about its values."""

from __future__ import annotations

import zlib
from collections.abc import Callable

from onnx import ModelProto, NodeProto, TensorProto

from padcli._elements import ELEMENT_TYPES
from padcli._model.attributes import make_attribute
from padcli._model.checks import checked_graph
from padcli._model.commit import commit
from padcli._model.constants import read_constant
from padcli._model.graph import Node, Scope, Value
from padcli._model.index import index_model
from padcli._model.model import Model
from padcli._model.pins import interface_inputs
from padcli._model.shapes import declared_types, infer_scope
from padcli._model.text import encoded, is_default_domain, set_text, text
from padcli._model.walk import model_nodes

Deduce = Callable[[Node], None]
RANDOM_OPS = (
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial"),
)
READS_ONLY_SHAPE = ("Shape", "Size")
_COARSEST_LAST = (
    0,
    TensorProto.DOUBLE,
    TensorProto.FLOAT,
    TensorProto.FLOAT16,
    TensorProto.BFLOAT16,
)
_NOT_NAMES = ("", "?", "None", "unk", "-1")  # what exporters write for a size with no name


class Subject:
    def __init__(self, model: Model, proto: ModelProto, label: str, deduce: Deduce) -> None:
        """`proto` is the model's, made ready by `flattened` and `give_seeds`."""
        self.model = model
        self.label = label
        self.proto = proto
        self.graph = index_model(proto, model.weights)
        self.main = self.graph.main
        self.is_random = bool(_random_nodes(proto))
        self.order: dict[Node, int] = {}  # a node comes after those of its bodies
        self.varying: set[Value] = set()  # with the contents of the inputs, or at random
        self.precision: dict[Value, int] = {}  # the coarsest float type of the arithmetic before it
        self.dead: set[Scope] = set()  # branches that no input can reach
        self._declared: dict[Value, int] = {}
        infer_scope(self.main, deduce)
        self._survey(self.main)

    def element(self, value: Value) -> int:
        return value.element or self._declared.get(value, 0)

    def _survey(self, scope: Scope) -> None:
        self._declared |= {value: known.element for value, known in declared_types(scope).items()}
        self.varying.update(scope.inputs)
        for node in scope.nodes():
            if node.standard_op == "If":
                self._note_dead_branch(node)
            for body in node.bodies:
                self._survey(body)
            self.order[node] = len(self.order)
            if node.op in READS_ONLY_SHAPE:
                continue
            read = [*filter(None, node.inputs), *(v for b in node.bodies for v in b.outputs)]
            outputs = list(filter(None, node.outputs))
            if node.op in RANDOM_OPS or not self.varying.isdisjoint(read):
                self.varying.update(outputs)
            inherited = [self.precision[value] for value in read if value in self.precision]
            for value in outputs:
                # A Cast alone rounds the same way everywhere, so it earns no wider limit.
                own = 0 if node.op in ("Cast", "Constant", "Identity") else value.element
                rank = max([*inherited, _COARSEST_LAST.index(own) if own in _COARSEST_LAST else 0])
                if rank:
                    self.precision[value] = rank

    def _note_dead_branch(self, node: Node) -> None:
        condition = read_constant(node.input(0), 1)
        if condition is not None and condition.size:
            taken = "then_branch" if condition.item() else "else_branch"
            self.dead.update(body for body in node.bodies if body.attribute != taken)

    def arithmetic_type(self, value: Value) -> int:
        return _COARSEST_LAST[self.precision.get(value, 0)]

    def is_narrow(self, value: Value) -> bool:
        row = ELEMENT_TYPES.get(self.element(value))
        return row is not None and not row.in_numpy


def flattened(model: Model) -> ModelProto:
    """A checked copy with its nodes in order, its functions inlined and its input sizes named."""
    model = model.copy()
    commit(checked_graph(model))
    proto = model.proto
    if proto.functions:
        from onnx import checker, inliner

        try:
            proto = inliner.inline_local_functions(proto)
        except (checker.ValidationError, RuntimeError, ValueError):
            proto = model.proto  # the calls are then compared as wholes
    for info in interface_inputs(proto):
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            is_fixed = dim.HasField("dim_value") and dim.dim_value >= 0
            if not is_fixed and dim.dim_param in _NOT_NAMES:
                set_text(dim, "dim_param", [f"{text(info.name)}[{axis}]"])
    return proto


def _random_nodes(proto: ModelProto) -> list[NodeProto]:
    return [
        node
        for node in model_nodes(proto)
        if (node.op_type in RANDOM_OPS or (node.op_type == "Dropout" and any(node.input[2:])))
        and is_default_domain(node.domain)
    ]


def give_seeds(a: ModelProto, b: ModelProto) -> bool:
    """Seed random operators alike: by output name, else by order. False if some have no twin."""
    spare = _random_nodes(b)
    twins, unnamed = [], []
    for node in _random_nodes(a):
        index = next(
            (i for i, other in enumerate(spare) if other.output[0] == node.output[0]), None
        )
        if index is None:
            unnamed.append(node)
        else:
            twins.append([node, spare.pop(index)])
    twins += [list(nodes) for nodes in zip(unnamed, spare, strict=False)]
    twins += [[node] for node in unnamed[len(spare) :] + spare[len(unnamed) :]]
    for nodes in twins:
        if not all(any(attribute.name == "seed" for attribute in n.attribute) for n in nodes):
            seed = zlib.crc32(encoded(text(nodes[0].output[0]))) % (1 << 24)  # exact as a float
            for node in nodes:
                kept = [attribute for attribute in node.attribute if attribute.name != "seed"]
                kept.append(
                    make_attribute("seed", seed if node.op_type == "Dropout" else float(seed))
                )
                del node.attribute[:]
                node.attribute.extend(kept)
    return all(len(nodes) == 2 and nodes[0].op_type == nodes[1].op_type for nodes in twins)
