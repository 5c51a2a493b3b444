"""A case is one node with its operands, from which a model of any dtype can be built."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, TensorProto, helper

from padcli._io.tensors import from_array
from padcli._spec.dtypes import Array
from padcli._spec.versions import VERSIONS, least_ir_version

Sizes = tuple[int, ...]
_USUAL_OPSET = 18


@dataclass(frozen=True, eq=False)
class Operand:
    """An input of the node: a constant, or else an input of the model."""

    array: Array
    is_constant: bool
    is_data: bool = False  # it takes the dtype that is being tried
    is_from_size: bool = False  # a constant that the model computes from a free size instead

    def as_dtype(self, dtype: str) -> Array:
        if not self.is_data:
            return self.array
        if dtype == "bool":
            return np.asarray(self.array > np.median(self.array))
        if np.dtype(dtype).kind == "f":
            return self.array.astype(dtype)
        whole = np.ceil(self.array * 3)
        return np.asarray(np.abs(whole) if dtype.startswith("u") else whole).astype(dtype)

    def flipped(self) -> Operand:
        return replace(self, is_constant=not self.is_constant)


def data(*sizes: int, low: float = -2, high: float = 2, seed: int = 0) -> Operand:
    """Distinct values that float16 holds, in a fixed random order."""
    values = np.linspace(high, low, math.prod(sizes), endpoint=False).astype(np.float16)
    shuffled = np.random.default_rng([seed, *sizes]).permutation(values)
    return Operand(shuffled.reshape(sizes).astype(np.float32), is_constant=False, is_data=True)


def weights(*sizes: int, low: float = -1, high: float = 1, seed: int = 1) -> Operand:
    return data(*sizes, low=low, high=high, seed=seed).flipped()


def number(value: float) -> Operand:
    """A constant scalar of the data's dtype."""
    return Operand(np.array(value, np.float32), is_constant=True, is_data=True)


def constant(values: Any, dtype: Any = "int64") -> Operand:
    return Operand(np.array(values, dtype), is_constant=True)


def typed(operand: Operand, dtype: str) -> Operand:
    """The operand in one dtype, whatever is being tried."""
    return Operand(operand.as_dtype(dtype), operand.is_constant)


@dataclass(frozen=True, eq=False)
class Case:
    """One form of an operator."""

    op: str
    operands: tuple[Operand | None, ...]
    attributes: dict[str, Any]
    outputs: int
    opset: int  # that it is written in

    def build(self, dtype: str) -> tuple[ModelProto, dict[str, Array]]:
        """The model, whose outputs have no types yet, and its inputs."""
        arrays = {f"x{i}": o.as_dtype(dtype) for i, o in enumerate(self.operands) if o}
        inputs = [f"x{i}" if operand else "" for i, operand in enumerate(self.operands)]
        outputs = [f"y{i}" for i in range(self.outputs)]
        domain, _, op = self.op.rpartition(".")
        node = helper.make_node(op, inputs, outputs, domain=domain, **self.attributes)
        graph = helper.make_graph([], "probe", [], [])
        feeds: dict[str, Array] = {}
        for name, operand in zip(inputs, self.operands, strict=True):
            if operand and operand.is_from_size:
                _compute_from_size(graph, name, arrays[name], len(feeds["x0"]))
            elif operand and operand.is_constant:
                _add_initializer(graph, name, arrays[name])
            elif operand:
                feeds[name] = arrays[name]
                graph.input.append(declaration(name, arrays[name]))
        graph.node.append(node)
        for name in outputs:
            graph.output.add(name=name)
        imports = [helper.make_opsetid("", self.opset)]
        imports += [helper.make_opsetid(domain, 1)] if domain else []
        ir_version = least_ir_version(self.opset)
        return helper.make_model(graph, opset_imports=imports, ir_version=ir_version), feeds


def _add_initializer(graph: GraphProto, name: str, array: Array) -> None:
    graph.initializer.append(from_array(array))
    graph.initializer[-1].name = name


def _compute_from_size(graph: GraphProto, name: str, array: Array, size: int) -> None:
    """Free the first axis of x0, which has that size, and give `name` the array through it."""
    graph.input[0].type.tensor_type.shape.dim[0].dim_param = "n"
    _add_initializer(graph, "zero", np.array(0, np.int64))
    _add_initializer(graph, "rest", np.asarray(array - size))
    graph.node.append(helper.make_node("Shape", ["x0"], ["sizes"]))
    graph.node.append(helper.make_node("Gather", ["sizes", "zero"], ["size"]))
    graph.node.append(helper.make_node("Add", ["rest", "size"], [name]))


def with_readers(model: ModelProto, wanted: list[Array]) -> tuple[ModelProto, dict[str, Array]]:
    """A copy in which each output is added, as a float, to a new input; and those inputs.

    A runtime may compute a value that it cannot hand out, such as a constant or a size.
    """
    copy, zeros = ModelProto.FromString(model.SerializeToString()), {}
    for output, array in zip(copy.graph.output, wanted, strict=True):
        inner, zero = output.name, f"{output.name}_zero"
        zeros[zero] = np.zeros(array.shape or 1, np.float32)
        copy.graph.input.append(declaration(zero, zeros[zero]))
        output.CopyFrom(declaration(f"{inner}_sum", zeros[zero]))
        if array.dtype != np.float32:
            cast = helper.make_node("Cast", [inner], [f"{inner}_float"], to=TensorProto.FLOAT)
            copy.graph.node.append(cast)
            inner = cast.output[0]
        copy.graph.node.append(helper.make_node("Add", [zero, inner], [output.name]))
    return copy, zeros


def case(op: str, *operands: Operand | None, **attributes: Any) -> Case:
    """The keywords `outputs` and `opset` are the fields of those names."""
    outputs = attributes.pop("outputs", 1)
    opset = attributes.pop("opset", 0) or max(_USUAL_OPSET, VERSIONS.get(op, (0,))[0])
    return Case(op, operands, attributes, outputs, opset)


def declaration(name: str, array: Array) -> Any:
    dtype = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, dtype, array.shape)
