"""Where a new constant goes: into a Constant node or an initializer, as opset and IR allow."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from onnx import SparseTensorProto, TensorProto

from padcli._io.tensors import from_array, sparse_to_array
from padcli._io.weights import LARGE
from padcli._ir import edit
from padcli._ir.core import Graph, Model, Node, Value
from padcli._ir.fact import constant_fact, tensor_type
from padcli._rewrite.rule import CannotConvertError
from padcli._spec.dtypes import DATA_TYPES, Array, data_type_of, dtype_name
from padcli._spec.schemas import schema_at

MAX_DENSE_ELEMENTS = 1 << 24  # of a sparse tensor that is made dense


class ConstantPool:
    """Constant nodes in their form for one opset, at the start of a graph for all to share."""

    def __init__(self, opset: int) -> None:
        self.opset = opset
        self._by_contents: dict[tuple[Graph, object, object, bytes], Value] = {}
        self._last: dict[Graph, Node] = {}

    def get(self, graph: Graph, array: Array) -> Value:
        if array.nbytes >= LARGE or array.dtype == object:
            return self._add(graph, array)
        key = (graph, array.dtype, array.shape, array.tobytes())
        value = self._by_contents.get(key)
        if value is None or value.producer is None:
            value = self._by_contents[key] = self._add(graph, array)
            value.fact = constant_fact(array)
        return value

    def _add(self, graph: Graph, array: Array) -> Value:
        data_type = data_type_of(array.dtype)
        if self.opset >= 9 or (data_type.kind == "float" and data_type.in_numpy):
            tensor = from_array(array, weights=graph.model.weights)
            value = self._prepend(graph, "Constant", [], {"value": tensor})
        else:  # Constant yields only floating types before opset 9
            to = data_type.code if self.opset >= 6 else data_type.name.upper()
            doubles = self.get(graph, _as_doubles(array))
            value = self._prepend(graph, "Cast", [doubles], {"to": to})
        value.fact = tensor_type(data_type.code, array.shape)
        return value

    def _prepend(
        self, graph: Graph, op: str, inputs: list[Value], attributes: dict[str, Any]
    ) -> Value:
        value, last = edit.new_value(graph, "constant"), self._last.get(graph)
        anchor = last or graph.first
        assert anchor is not None
        proto = edit.make_node(op, attributes)
        node = edit.insert_node(anchor, proto, inputs, [value], after=last is not None)
        node.opset = self.opset
        graph.model.journal.put(self._last, graph, node)
        return value


def _as_doubles(array: Array) -> Array:
    if array.dtype.kind in "iub":
        doubles = array.astype(np.float64)
        if doubles.tolist() == array.tolist():  # Python compares an int and a float exactly
            return doubles
    raise CannotConvertError(
        "it needs a constant that Constant cannot hold before opset 9", "use --opset 9 or higher"
    )


def can_store(node: Node, dtype: int) -> bool:
    """Whether a constant of this dtype can take the node's place."""
    if can_produce("Constant", node.opset, dtype):
        return True
    if node.graph.in_function:
        return False
    return node.graph.model.proto.ir_version >= 4 or can_produce("Identity", node.opset, dtype)


def define_constant(value: Value, tensor: TensorProto, anchor: Node, *, prefer_node: bool) -> None:
    """Define a value by a tensor, before a node for which `can_store` holds."""
    graph = value.graph
    if graph.takes_initializers and not prefer_node:
        edit.set_initializer(value, tensor)
    elif can_produce("Constant", anchor.opset, tensor.data_type):
        edit.insert_node(anchor, edit.make_node("Constant", {"value": tensor}), [], [value])
    elif graph.takes_initializers:
        edit.set_initializer(value, tensor)
    else:  # a subgraph in IR 3 borrows an initializer of the main graph
        outer = edit.new_value(graph.root, value.name)
        edit.set_initializer(outer, tensor)
        edit.insert_node(anchor, edit.make_node("Identity", {}), [outer], [value])
    if value.const_value is None:
        value.fact = tensor_type(tensor.data_type, tuple(tensor.dims))


def make_initializers_dense(model: Model) -> int:
    """Returns how many. A sparse one that would be too large stays."""
    count = 0
    for value in [value for graph in model.all_graphs() for value in graph.values.values()]:
        sparse = value.initializer
        if not isinstance(sparse, SparseTensorProto) or sparse.values.data_type not in DATA_TYPES:
            continue
        if math.prod(sparse.dims) <= MAX_DENSE_ELEMENTS:
            dense = sparse_to_array(sparse, model.weights)
            edit.set_initializer(value, from_array(dense, weights=model.weights))
            count += 1
    return count


@functools.cache
def can_produce(op: str, opset: int, dtype: int) -> bool:
    """An unknown dtype passes: every dtype that has ever been left out is a known one."""
    schema = schema_at("", op, opset)
    types = schema.outputs[0].types if schema else ()
    return not dtype or f"tensor({dtype_name(dtype)})" in types
