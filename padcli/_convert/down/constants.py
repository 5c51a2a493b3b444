"""Constants, casts and the operators that make a tensor out of a few numbers."""

from __future__ import annotations

import math

import numpy as np
from onnx import SparseTensorProto, TensorProto

from padcli._convert.builder import Builder
from padcli._convert.down.facts import constant_of, kind_of, need_constant, need_dtype
from padcli._convert.down.ir import MAX_DENSE_ELEMENTS
from padcli._convert.down.registry import Result, adapter, detour, expansion
from padcli._convert.down.writer import Writer
from padcli._convert.refusals import CannotConvertError
from padcli._io.tensors import from_array, to_array
from padcli._ir import edit
from padcli._ir.constants import read_constant, stored_tensor
from padcli._ir.core import Node

_MAX_RANGE_ELEMENTS = 1 << 20


@adapter("Constant", 12)
def constant_12_11(b: Writer, node: Node) -> None:
    """The short forms become a tensor."""
    if "value" in node.attributes or "sparse_value" in node.attributes:
        return
    tensor = stored_tensor(node.output)
    if tensor is not None:
        b.set(**dict.fromkeys(node.attributes))
        b.set(value=tensor)


@adapter("Constant", 11)
def constant_11_9(b: Writer, node: Node) -> None:
    """A sparse tensor becomes dense."""
    tensor = stored_tensor(node.output)
    if not isinstance(tensor, SparseTensorProto):
        return
    dense = read_constant(node.output, MAX_DENSE_ELEMENTS)
    if dense is None:
        raise CannotConvertError("its sparse tensor is too large to be made dense")
    b.set(sparse_value=None, value=from_array(dense, weights=b.descent.model.weights))


@adapter("Constant", 9)
def constant_9_1(b: Writer, node: Node) -> Result:
    """One that is not floating becomes an initializer, or a Cast of doubles."""
    value, graph = node.output, node.graph
    if value.dtype >= TensorProto.BFLOAT16 or kind_of(value) == "float":
        return None
    if graph.is_main and not value.is_output:
        tensor = TensorProto()
        tensor.CopyFrom(node.get("value"))
        edit.remove_node(node)
        edit.set_initializer(value, tensor)
        b.has_edited = True
        return None
    shared = Builder.constant(b, need_constant(value, "value"))
    return b.add("Identity", shared, into=b.new_value("copy"))


@detour("ConstantOfShape")
def made_in_float(b: Writer, node: Node) -> Result:
    """A newer type is made as float and cast."""
    tensor = node.get("value")
    if tensor is None or tensor.data_type < TensorProto.BFLOAT16:
        return None
    fill = to_array(tensor).astype(np.float32)
    b.opset = max(b.opset, 19)
    made = b.add("ConstantOfShape", node.operand(0), value=fill, into=b.new_value("float"))
    return b.add("Cast", made, to=tensor.data_type, saturate=0)


@expansion("ConstantOfShape", 8)
def constant_of_shape(b: Writer, node: Node) -> Result:
    """Becomes Expand."""
    tensor = node.get("value")
    fill = np.zeros((), np.float32) if tensor is None else to_array(tensor).reshape(())
    return b.add("Expand", b.constant(fill), node.operand(0))


@adapter("Cast CastLike", 19)
def cast_19(b: Writer, node: Node) -> None:
    """`saturate` goes, since it concerns only 8-bit floats."""
    b.set(saturate=None)


@adapter("Cast CastLike", 24)
def cast_24(b: Writer, node: Node) -> None:
    """`round_mode` goes, since it concerns only float8e8m0."""
    b.set(round_mode=None)


@expansion("CastLike")
def cast_like(b: Writer, node: Node) -> Result:
    """Becomes Cast, if the type is known."""
    to = need_dtype(node.operand(1), node.output)
    options = {name: node.get(name) for name in node.attributes}
    return b.add("Cast", node.operand(0), to=to, **options)


@adapter("Range", 27)
def range_27_11(b: Writer, node: Node) -> None:
    """`stash_type` goes; 16-bit floats are computed in float."""
    is_short = node.output.dtype in (TensorProto.FLOAT16, TensorProto.BFLOAT16)
    if b.take("stash_type", TensorProto.FLOAT) != TensorProto.FLOAT and is_short:
        raise CannotConvertError("its stash_type is not float")


@expansion("Range")
def range_(b: Writer, node: Node) -> Result:
    """Becomes a constant, if its inputs are constant."""
    if (known := constant_of(node.output)) is not None:
        return b.own_constant(known)
    start, limit, delta = (need_constant(node.operand(i), "bounds") for i in range(3))
    if kind_of(node.operand(0)) == "float" or not delta.item():
        raise CannotConvertError("runtimes do not agree on the elements of this range")
    count = max(math.ceil((limit.item() - start.item()) / delta.item()), 0)
    if count > _MAX_RANGE_ELEMENTS:
        raise CannotConvertError("it is too long to be stored as a constant")
    numbers = range(start.item(), limit.item(), delta.item())
    return b.own_constant(np.array(numbers, start.dtype))
