"""QuantizeLinear and DequantizeLinear stay where the target can say the same, since compilers look
for them. Otherwise they become arithmetic.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    counted_from_front,
    holds_integers,
    require_dtype,
    require_rank,
)
from padcli._legalize.rules.widen_dtype import widened_constant
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import (
    CannotConvertError,
    Outputs,
    downgrade,
    dtype_fallback,
    expansion,
    upgrade,
)
from padcli._spec.dtypes import DATA_TYPES, numpy_dtype
from padcli._spec.schemas import signature_at

_BOTH = "DequantizeLinear QuantizeLinear"


@downgrade("QuantizeLinear", below=23)
def quantize_23_21(b: Rewriter, node: Node) -> Outputs:
    """A `precision` other than the scale's type needs arithmetic."""
    if node.get("precision", 0) not in (0, node.operand(1).dtype):
        return as_arithmetic(b, node)
    b.set(precision=None)
    return None


@downgrade("DequantizeLinear", below=23)
def dequantize_23_21(b: Rewriter, node: Node) -> Outputs:
    """An `output_dtype` other than the scale's type needs arithmetic."""
    if node.get("output_dtype", 0) not in (0, node.operand(1).dtype):
        return as_arithmetic(b, node)
    b.set(output_dtype=None)
    return None


@downgrade(_BOTH, below=21)
def quantization_21_19(b: Rewriter, node: Node) -> Outputs:
    """`output_dtype` becomes a zero point; blocks need arithmetic."""
    if node.get("block_size", 0) and not _is_per_tensor(node.operand(1)):
        return as_arithmetic(b, node)
    x, scale, dtype = node.operand(0), node.operand(1), b.take("output_dtype", 0)
    b.set(block_size=None)
    if dtype not in (0, TensorProto.UINT8) and node.input(2) is None:
        zero = b.constant(np.zeros((), numpy_dtype(dtype)))
        b.set_inputs(x, scale, b.add("Expand", zero, b.add("Shape", scale)))
    return None


@downgrade("QuantizeLinear", below=19)
def quantize_19_13(b: Rewriter, node: Node) -> None:
    """`saturate` goes, since it concerns only 8-bit floats."""
    b.set(saturate=None)


@downgrade(_BOTH, below=13)
def quantization_13_10(b: Rewriter, node: Node) -> Outputs:
    """Scales per axis need arithmetic."""
    if not _is_per_tensor(node.operand(1)):
        return as_arithmetic(b, node)
    b.set(axis=None)
    x, scale, zero = node.operand(0), node.operand(1), node.input(2)
    stored = TensorProto.UINT8 if node.op == "QuantizeLinear" else x.dtype
    if zero is None and stored in (
        TensorProto.INT8,
        TensorProto.UINT8,
    ):  # old runtimes fail without one
        zero = b.scalar(0, stored)
    b.set_inputs(x, *(v and (b.reshape(v) if v.rank else v) for v in (scale, zero)))
    return None


def _is_per_tensor(scale: Value) -> bool:
    return scale.shape in ((), (1,))


@dtype_fallback(_BOTH)
def in_older_types(b: Rewriter, node: Node) -> Outputs:
    """Weights under 8 bits are stored as 8 bits, and 16-bit floats go through float."""
    x, scale, zero = node.operand(0), node.operand(1), node.input(2)
    is_quantize = node.op == "QuantizeLinear"
    stored = require_dtype(node.output if is_quantize else x, zero)
    row = DATA_TYPES[stored]
    if not is_quantize and row.bits < 8 and row.kind != "float":
        byte = TensorProto.INT8 if row.kind == "int" else TensorProto.UINT8
        wide = [value and widened_constant(b, value, byte) for value in (x, zero)]
        if wide[0] and (wide[1] or not zero):
            return b.clone_outputs(wide[0], scale, wide[1])
    signature = signature_at(node.op, b.target_opset)
    assert signature is not None
    if f"tensor({row.name})" not in signature.inputs[2].types:
        return as_arithmetic(b, node)
    if is_quantize:
        return b.clone_outputs(b.cast(x, TensorProto.FLOAT), b.cast(scale, TensorProto.FLOAT), zero)
    return b.cast(
        b.clone(x, b.cast(scale, TensorProto.FLOAT), zero), require_dtype(node.output, scale)
    )


@expansion(_BOTH)
def as_arithmetic(b: Rewriter, node: Node) -> Outputs:
    """Becomes arithmetic, which rounds ties to even and saturates."""
    x, given_zero = node.operand(0), node.input(2)
    scale = _spread(b, node, b.cast(node.operand(1), TensorProto.FLOAT))
    zero = given_zero and _spread(b, node, b.cast(given_zero, TensorProto.FLOAT))
    if zero is not None and zero.const_value is not None and not zero.const_value.any():
        zero = None
    if node.op == "DequantizeLinear":
        wide = b.cast(x, TensorProto.FLOAT)
        y = b.add("Mul", b.add("Sub", wide, zero) if zero else wide, scale)
        return b.cast(y, node.get("output_dtype", 0) or require_dtype(node.output, node.operand(1)))

    dtype = (
        require_dtype(given_zero)
        if given_zero
        else node.get("output_dtype", 0) or TensorProto.UINT8
    )
    precision = node.get("precision", 0) or TensorProto.FLOAT
    ratio = b.cast(b.add("Div", b.cast(x, precision), b.cast(scale, precision)), TensorProto.FLOAT)
    _, _, kind, bits, _ = DATA_TYPES[dtype]
    if kind == "float":
        shifted = b.add("Add", ratio, zero) if zero else ratio
        b.opset = max(b.opset, 19)
        return b.add("Cast", shifted, to=dtype, saturate=node.get("saturate"))
    low = -(2 ** (bits - 1)) if kind == "int" else 0
    rounded = b.add("Round", ratio)
    shifted = b.add("Add", rounded, zero) if zero else rounded
    return b.cast(b.add("Clip", shifted, b.scalar(low), b.scalar(low + 2**bits - 1)), dtype)


def _spread(b: Rewriter, node: Node, parameter: Value) -> Value:
    """A scale or a zero point in a shape that broadcasts to the data."""
    x, axis, block = node.operand(0), node.get("axis", 1), node.get("block_size", 0)
    if _is_per_tensor(node.operand(1)) or node.opset < 13:
        return parameter if parameter.rank == 0 else b.reshape(parameter)
    if block < 0:
        raise CannotConvertError("its block_size is negative")
    if block:
        blocks = b.add("Div", b.positions(b.size(x, axis)), b.ints(block))
        return b.add("Gather", parameter, blocks, axis=axis)
    if axis >= 0:
        axis = counted_from_front(axis, require_rank(x)) - require_rank(x)
    return b.reshape(parameter, -1, *[1] * (-1 - axis))


@upgrade("QuantizeLinear", to=19, needs_facts=True)
def quantize_linear_13_19(b: Rewriter, node: Node) -> None:
    """int32 data is cast to float, the type of the scale."""
    x = node.operand(0)
    if holds_integers(b, x):
        b.set_inputs(b.add("Cast", x, to=TensorProto.FLOAT), *node.inputs[1:])
