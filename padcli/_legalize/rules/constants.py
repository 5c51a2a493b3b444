"""Constants, casts and the operators that make a tensor out of a few numbers."""

from __future__ import annotations

import math

import numpy as np
from onnx import SparseTensorProto, TensorProto

from padcli._io.tensors import from_array, to_array
from padcli._io.weights import LARGE
from padcli._ir.constants import read_constant, stored_tensor
from padcli._ir.core import Node
from padcli._legalize.require import (
    constant_of,
    kind_of,
    require_constant,
    require_dtype,
)
from padcli._legalize.rules.widen_dtype import widened_constant
from padcli._rewrite.constants import MAX_DENSE_ELEMENTS
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import (
    ANY_OP,
    CannotConvertError,
    Outputs,
    Rule,
    downgrade,
    dtype_fallback,
    expansion,
    upgrade,
)
from padcli._spec.causes import OPERATOR
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import DATA_TYPES, dtype_name

_MAX_RANGE_ELEMENTS = 1 << 20
_DTYPE_BY_NAME = {row.name.upper(): code for code, row in DATA_TYPES.items() if row.in_numpy}


@downgrade("Constant", below=12)
def constant_12_11(b: Rewriter, node: Node) -> None:
    """The short forms become a tensor."""
    if "value" in node.attributes or "sparse_value" in node.attributes:
        return
    tensor = stored_tensor(node.output)
    if tensor is not None:
        b.set(**dict.fromkeys(node.attributes))
        b.set(value=tensor)


@downgrade("Constant", below=11, caveats=[Caveat.WEIGHTS_GROW])
def constant_11_9(b: Rewriter, node: Node) -> None:
    """A sparse tensor becomes dense."""
    tensor = stored_tensor(node.output)
    if not isinstance(tensor, SparseTensorProto):
        return
    dense = read_constant(node.output, MAX_DENSE_ELEMENTS)
    if dense is None:
        raise CannotConvertError("its sparse tensor is too large to be made dense")
    if dense.nbytes >= LARGE:
        b.caveat(Caveat.WEIGHTS_GROW, "a sparse tensor is made dense")
    b.set(sparse_value=None, value=from_array(dense, weights=b.model.weights))


@downgrade("Constant", below=9)
def constant_9_1(b: Rewriter, node: Node) -> Outputs:
    """One that is not floating becomes an initializer, or a Cast of doubles."""
    value, graph = node.output, node.graph
    if value.dtype >= TensorProto.BFLOAT16 or kind_of(value) == "float":
        return None
    if graph.is_main and not value.is_output:
        tensor = TensorProto()
        tensor.CopyFrom(node.get("value"))
        b.replace_by_initializer(tensor)
        return None
    shared = b.shared_constant(require_constant(value, "value"))
    return b.add("Identity", shared, into=b.new_value("copy"))


@dtype_fallback("ConstantOfShape")
def made_in_float(b: Rewriter, node: Node) -> Outputs:
    """A newer type is made as float and cast."""
    tensor = node.get("value")
    if tensor is None or tensor.data_type < TensorProto.BFLOAT16:
        return None
    fill = to_array(tensor).astype(np.float32)
    b.opset = max(b.opset, 19)
    made = b.add("ConstantOfShape", node.operand(0), value=fill, into=b.new_value("float"))
    is_float8 = DATA_TYPES[tensor.data_type].bits == 8  # ONNX Runtime takes `saturate` for no other
    return b.add("Cast", made, to=tensor.data_type, saturate=0 if is_float8 else None)


@expansion("ConstantOfShape", lowest_opset=8)
def constant_of_shape(b: Rewriter, node: Node) -> Outputs:
    """Becomes Expand."""
    tensor = node.get("value")
    fill = np.zeros((), np.float32) if tensor is None else to_array(tensor).reshape(())
    return b.add("Expand", b.constant(fill), node.operand(0))


@downgrade("Cast CastLike", below=19)
def cast_19(b: Rewriter, node: Node) -> None:
    """`saturate` goes, since it concerns only 8-bit floats."""
    b.set(saturate=None)


@downgrade("Cast CastLike", below=24)
def cast_24(b: Rewriter, node: Node) -> None:
    """`round_mode` goes, since it concerns only float8e8m0."""
    b.set(round_mode=None)


@expansion("CastLike")
def cast_like(b: Rewriter, node: Node) -> Outputs:
    """Becomes Cast, if the type is known."""
    to = require_dtype(node.operand(1), node.output)
    options = {name: node.get(name) for name in node.attributes}
    return b.add("Cast", node.operand(0), to=to, **options)


@downgrade("Range", below=27)
def range_27_11(b: Rewriter, node: Node) -> None:
    """`stash_type` goes; 16-bit floats are computed in float."""
    is_short = node.output.dtype in (TensorProto.FLOAT16, TensorProto.BFLOAT16)
    if b.take("stash_type", TensorProto.FLOAT) != TensorProto.FLOAT and is_short:
        raise CannotConvertError("its stash_type is not float")


@expansion("Range")
def range_(b: Rewriter, node: Node) -> Outputs:
    """Becomes a constant, if its inputs are constant."""
    if (known := constant_of(node.output)) is not None:
        return b.new_constant(known)
    start, limit, delta = (require_constant(node.operand(i), "bounds") for i in range(3))
    if kind_of(node.operand(0)) == "float" or not delta.item():
        raise CannotConvertError("runtimes do not agree on the elements of this range")
    count = max(math.ceil((limit.item() - start.item()) / delta.item()), 0)
    if count > _MAX_RANGE_ELEMENTS:
        raise CannotConvertError("it is too long to be stored as a constant")
    numbers = range(start.item(), limit.item(), delta.item())
    return b.new_constant(np.array(numbers, start.dtype))


@upgrade("Cast", to=6)
def cast_1_6(b: Rewriter, node: Node) -> None:
    """The name in `to` becomes a number. Refused if the name is unknown."""
    name = str(node.get("to"))
    if name.upper() not in _DTYPE_BY_NAME:
        raise CannotConvertError(f"it casts to {name}, which is no element type")
    b.set(to=_DTYPE_BY_NAME[name.upper()])


@dtype_fallback("Cast", caveats=[Caveat.WEIGHTS_GROW])
def cast_of_newer_constant(b: Rewriter, node: Node) -> Outputs:
    """A constant of a newer type is stored in a wider one."""
    x, to = node.operand(0), node.get("to")
    if x.dtype < TensorProto.BFLOAT16 or x.dtype not in DATA_TYPES or to == TensorProto.STRING:
        return None
    wider = TensorProto.FLOAT if DATA_TYPES[x.dtype].kind == "float" else TensorProto.INT8
    wide = widened_constant(b, x, wider)
    if wide and math.prod(size or 0 for size in x.shape or ()) >= LARGE:
        b.caveat(Caveat.WEIGHTS_GROW, f"{dtype_name(x.dtype)} is stored as {dtype_name(wider)}")
    return wide and (wide if to == wider else b.clone(wide))


def _as_constants(b: Rewriter, node: Node) -> Outputs:
    known = (value.const_value if value else None for value in node.outputs)
    return [None if array is None else b.new_constant(array) for array in known]


# The driver's last resort, for any node whose results the analysis knows.
AS_CONSTANTS = Rule((ANY_OP,), OPERATOR, _as_constants)
