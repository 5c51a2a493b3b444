"""A region as two small models, and what its nodes say about their inputs and rounding."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping

import numpy as np
from onnx import ModelProto, SparseTensorProto, TensorProto

from padcli._io.utf8 import set_text
from padcli._ir.attributes import make_attribute
from padcli._ir.constants import read_constant, stored_tensor
from padcli._ir.core import Node, Value
from padcli._ir.fact import tensor_type
from padcli._spec.dtypes import DATA_TYPES, Array
from padcli._spec.traits import EXACT_IN_WIDER_DTYPE, FIRST_SHAPE_OPERAND, READS_ONLY_SHAPE
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.diff.regions import (
    SMALL_CONSTANT,
    Region,
    Side,
    captured_by,
    source_of,
    with_inner_nodes,
)
from padcli._verify.inputs.constraints import COMPARES, MOVES_DATA

Shapes = Mapping[Value, tuple[int, ...]]
RESULT = "padcli_result"
_QUANTIZES = frozenset({"DynamicQuantizeLinear", "QuantizeLinear", "Round"})
# One step of a float before them can be any step after them.
_CHOOSES = COMPARES | _QUANTIZES | {
    *("ArgMax", "ArgMin", "Ceil", "Floor", "Hardmax", "Mod", "NonMaxSuppression", "Shrink"),
    *("Sign", "ThresholdedRelu", "TopK"),
}  # fmt: skip
_EXACT = EXACT_IN_WIDER_DTYPE | _CHOOSES | {"Abs", "And", "Cast", "CastLike", "Neg", "Not", "Or"}
# Their error is a float step at 1, however small the result.
_APPROXIMATES = frozenset(
    {"Celu", "Elu", "Erf", "Exp", "Gelu", "Log", "LogSoftmax", "Mish", "ReduceLogSumExp", "Selu"}
    | {"DynamicQuantizeLSTM", "GRU", "LSTM", "RNN", "Sigmoid", "Softplus", "Swish", "Tanh"}
)
_LOGIC = ("And", "Not", "Or", "Xor")
_INDEXES = ("Gather", "GatherElements", "Scatter", "ScatterElements")
_SIZE_OPERANDS = {"OneHot": (1,), "NonMaxSuppression": (2,), "CumSum": (1,), "Trilu": ()}


class RegionModel:
    """One side of a region as a model. Its inputs declare no sizes, so that any can be tried."""

    def __init__(self, region: Region, index: int, info: ModelInfo) -> None:
        side = self._side = region.sides[index]
        self.info = info
        self.proto = ModelProto(ir_version=max(info.proto.ir_version, 4))
        self.proto.opset_import.extend(info.proto.opset_import)
        if "" not in info.main.opsets:
            self.proto.opset_import.add(version=21)
        self._names: dict[Value, str] = {}
        self._inputs: dict[str, Value] = {}
        self._measures: dict[str, Node] = {}
        for value, counterpart in side.reads.items():
            self._inputs[self._add_input(value, info.dtype(value))] = counterpart
        for node in side.measures:
            self._measures[self._add_input(node.output, TensorProto.INT64)] = node
        for value in side.constants:
            self._add_constant(value)
        exposed: set[Value] = set()
        for node in side.nodes:
            for value in set(captured_by(node)) - exposed:  # a subgraph reads it by its own name
                self._add_node("Identity", self._name(value), "")
                set_text(self.proto.graph.node[-1], "output", [value.name])
                exposed.add(value)
            added = self.proto.graph.node.add(op_type=node.op, domain=node.domain)
            added.input.extend(self._name(value) for value in node.inputs)
            added.output.extend(self._name(value) for value in node.outputs)
            added.attribute.extend(node.attributes.values())
        self._add_output(side.result, RESULT)
        self.conditions = {f"padcli_if{i}": v for i, v in enumerate(_conditions(side, info))}
        for name, value in self.conditions.items():
            self._add_output(value, name)

    def _name(self, value: Value | None) -> str:
        if value is None:
            return ""
        return self._names.setdefault(source_of(self._side, value), f"padcli_{len(self._names)}")

    def _add_input(self, value: Value, dtype: int) -> str:
        name = self._name(value)
        if not DATA_TYPES[dtype].in_numpy:  # it is fed as a float, which holds it
            self._add_node("Cast", f"{name}_wide", name, dtype)
            name, dtype = f"{name}_wide", TensorProto.FLOAT
        self.proto.graph.input.add(name=name, type=tensor_type(dtype).proto)
        return name

    def _add_constant(self, value: Value) -> None:
        tensor, graph = stored_tensor(value), self.proto.graph
        if isinstance(tensor, SparseTensorProto):
            graph.sparse_initializer.append(tensor)
            graph.sparse_initializer[-1].values.name = self._name(value)
        elif tensor is not None:
            graph.initializer.append(tensor)
            graph.initializer[-1].name = self._name(value)

    def _add_output(self, value: Value, name: str) -> None:
        if self.info.is_narrow(value):
            self._add_node("Cast", self._name(value), name, TensorProto.FLOAT)
        else:
            self._add_node("Identity", self._name(value), name)
        self.proto.graph.output.add(name=name)

    def _add_node(self, op: str, source: str, name: str, to: int = 0) -> None:
        attributes = [make_attribute("to", to)] if to else []
        self.proto.graph.node.add(op_type=op, input=[source], output=[name], attribute=attributes)

    def feeds(self, arrays: Mapping[Value, Array], shapes: Shapes) -> dict[str, Array]:
        """An input whose shape alone is read need not exist: its Shape node's result is fed."""
        feeds = {name: arrays[value] for name, value in self._inputs.items()}
        for name, node in self._measures.items():
            shape = shapes[self._side.measures[node]][node.get("start", 0) : node.get("end")]
            feeds[name] = np.array(shape if node.op == "Shape" else math.prod(shape), np.int64)
        return feeds


def _conditions(side: Side, info: ModelInfo) -> Iterator[Value]:
    """The conditions of Ifs, and comparisons of data that decide as much."""
    nodes = set(side.nodes)
    for node in side.nodes:
        if node.standard_op == "If":
            yield node.operand(0)
        is_gate = node.op == "Where" or (node.op == "Cast" and node.output is not side.result)
        waiting = [node.operand(0)] if is_gate and not node.domain else []
        while waiting:
            condition = source_of(side, waiting.pop())
            producer = condition.producer
            if producer and producer in nodes and condition in info.data_dependent:
                nodes.remove(producer)
                waiting += filter(None, producer.inputs if producer.op in _LOGIC else ())
                yield from [condition] * (producer.op in COMPARES)


class RegionTraits:
    """What the nodes of a region say about its inputs, and about how it rounds."""

    def __init__(self, region: Region, infos: tuple[ModelInfo, ModelInfo]) -> None:
        self._region = region
        self.held: set[Value] = set()  # inputs that keep the contents that a whole run gave them
        self.divisors: set[Value] = set()
        self.indexes: dict[Value, Node] = {}  # inputs that are indices, and the node they go to
        on_data = [
            [
                node
                for node in with_inner_nodes(side.nodes)
                if node.outputs[0] in info.data_dependent
            ]
            for side, info in zip(region.sides, infos, strict=True)
        ]
        nodes, ops = on_data[0] + on_data[1], [sorted(n.op for n in each) for each in on_data]
        self.chooses = any(node.op in _CHOOSES or _narrows(node) for node in nodes)
        self.quantizes = any(n.op in _QUANTIZES or n.op.startswith("QLinear") for n in nodes)
        self.rounds = any(node.op not in _EXACT and _has_floats(node) for node in nodes)
        self.approximates = ops[0] != ops[1] and any(node.op in _APPROXIMATES for node in nodes)
        self.is_quadratic = any(node.op in ("Attention", "Einsum", "MatMul") for node in nodes)
        self.numbers = [set(_numbers(side)) for side in region.sides]
        for index, side in enumerate(region.sides):
            self._note_uses(side, is_first=index == 0)
        for value in region.data_inputs:
            kind = DATA_TYPES[infos[0].dtype(value)].kind
            if kind in ("string", "complex") or value not in infos[0].data_dependent:
                self.held.add(value)

    def _note_uses(self, side: Side, is_first: bool) -> None:
        made_from = {value: {counterpart} for value, counterpart in side.reads.items()}
        moved_from = dict(side.reads)
        for node in with_inner_nodes(side.nodes):
            read = [*node.inputs, *(value for body in node.subgraphs for value in body.outputs)]
            operands = [value and source_of(side, value) for value in read]
            origins = [made_from.get(value, set()) if value else set() for value in operands]
            start = FIRST_SHAPE_OPERAND.get(node.op, len(operands))
            for slot in _SIZE_OPERANDS.get(node.op, range(start, len(operands))):
                sizing = set().union(*origins[slot : slot + 1])
                is_bound = (
                    node.op == "Slice" and slot < 3
                )  # a caller may give any, and none is costly
                self.held |= {
                    v for v in sizing if not (is_bound and v.is_input and v.graph.is_main)
                }
            if node.op in ("Div", "Mod"):
                self.divisors |= origins[1]
            if is_first and node.op in _INDEXES and operands[1] in moved_from:
                self.indexes[moved_from[operands[1]]] = node
            for output in filter(None, node.outputs) if node.op not in READS_ONLY_SHAPE else ():
                made_from[output] = set().union(*origins)
                if node.op in MOVES_DATA and operands[0] in moved_from:
                    moved_from[output] = moved_from[operands[0]]

    def rows_indexed_by(self, value: Value, shapes: Shapes) -> int | None:
        node, side = self.indexes.get(value), self._region.sides[0]
        if node is None:
            return None
        table = source_of(side, node.operand(0))
        shape = shapes[side.reads[table]] if table in side.reads else table.shape or ()
        axis = node.get("axis", 0)
        return shape[axis] if -len(shape) <= axis < len(shape) else None


def _has_floats(node: Node) -> bool:
    rows = [DATA_TYPES.get(value.dtype) for value in (*node.inputs, *node.outputs) if value]
    return any(row is None or row.kind == "float" for row in rows)


def _narrows(node: Node) -> bool:
    """Whether it casts a float to something coarser."""
    if node.op not in ("Cast", "CastLike"):
        return False
    source, target = (DATA_TYPES.get(value.dtype) for value in (node.operand(0), node.output))
    if source is None or target is None or source.kind != "float":
        return False
    return target.kind != "float" or target.bits < source.bits


def _numbers(side: Side) -> Iterator[float]:
    """The small constants and float attributes, any of which may be a threshold."""
    for value in side.constants:
        array = read_constant(value, SMALL_CONSTANT)
        if array is not None and array.dtype.kind in "iuf":
            yield from array[np.isfinite(array)].astype(np.float64).tolist()
    for node in with_inner_nodes(side.nodes):
        for name in node.attributes:
            number = node.get(name)
            if isinstance(number, float) and math.isfinite(number):
                yield number
            elif name in ("starts", "ends"):
                yield from map(float, number)
