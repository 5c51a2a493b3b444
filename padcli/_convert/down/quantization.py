"""QuantizeLinear and DequantizeLinear stay where the target can say the same, since compilers look
for them. Otherwise they become arithmetic.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._convert.down import legality
from padcli._convert.down.detours import widened_constant
from padcli._convert.down.facts import counted_from_front, need_dtype, need_rank
from padcli._convert.down.registry import Result, adapter, detour, expansion
from padcli._convert.down.writer import Writer
from padcli._convert.refusals import CannotConvertError
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import DATA_TYPES, numpy_dtype

_T = TensorProto
_BOTH = "DequantizeLinear QuantizeLinear"


@adapter("QuantizeLinear", 23)
def quantize_23_21(b: Writer, node: Node) -> Result:
    """A `precision` other than the scale's type needs arithmetic."""
    if node.get("precision", 0) not in (0, node.operand(1).dtype):
        return as_arithmetic(b, node)
    b.set(precision=None)
    return None


@adapter("DequantizeLinear", 23)
def dequantize_23_21(b: Writer, node: Node) -> Result:
    """An `output_dtype` other than the scale's type needs arithmetic."""
    if node.get("output_dtype", 0) not in (0, node.operand(1).dtype):
        return as_arithmetic(b, node)
    b.set(output_dtype=None)
    return None


@adapter(_BOTH, 21)
def quantization_21_19(b: Writer, node: Node) -> Result:
    """`output_dtype` becomes a zero point; blocks need arithmetic."""
    if node.get("block_size", 0) and not _is_per_tensor(node.operand(1)):
        return as_arithmetic(b, node)
    x, scale, dtype = node.operand(0), node.operand(1), b.take("output_dtype", 0)
    b.set(block_size=None)
    if dtype not in (0, _T.UINT8) and node.input(2) is None:
        zero = b.constant(np.zeros((), numpy_dtype(dtype)))
        b.set_inputs(x, scale, b.add("Expand", zero, b.add("Shape", scale)))
    return None


@adapter("QuantizeLinear", 19)
def quantize_19_13(b: Writer, node: Node) -> None:
    """`saturate` goes, since it concerns only 8-bit floats."""
    b.set(saturate=None)


@adapter(_BOTH, 13)
def quantization_13_10(b: Writer, node: Node) -> Result:
    """Scales per axis need arithmetic."""
    if not _is_per_tensor(node.operand(1)):
        return as_arithmetic(b, node)
    b.set(axis=None)
    x, scale, zero = node.operand(0), node.operand(1), node.input(2)
    stored = _T.UINT8 if node.op == "QuantizeLinear" else x.dtype
    if zero is None and stored in (_T.INT8, _T.UINT8):  # old runtimes fail without one
        zero = b.scalar(0, stored)
    b.set_inputs(x, *(v and (b.reshape(v) if v.rank else v) for v in (scale, zero)))
    return None


def _is_per_tensor(scale: Value) -> bool:
    return scale.shape in ((), (1,))


@detour(_BOTH)
def in_older_types(b: Writer, node: Node) -> Result:
    """Weights under 8 bits are stored as 8 bits, and 16-bit floats go through float."""
    x, scale, zero = node.operand(0), node.operand(1), node.input(2)
    is_quantize = node.op == "QuantizeLinear"
    stored = need_dtype(node.output if is_quantize else x, zero)
    row = DATA_TYPES[stored]
    if not is_quantize and row.bits < 8 and row.kind != "float":
        byte = _T.INT8 if row.kind == "int" else _T.UINT8
        wide = [value and widened_constant(b, value, byte) for value in (x, zero)]
        if wide[0] and (wide[1] or not zero):
            return b.again(wide[0], scale, wide[1])
    form = legality.form_at(node.op, b.target)
    assert form is not None
    if f"tensor({row.name})" not in form.inputs[2].types:
        return as_arithmetic(b, node)
    if is_quantize:
        return b.again(b.cast(x, _T.FLOAT), b.cast(scale, _T.FLOAT), zero)
    return b.cast(b.once_again(x, b.cast(scale, _T.FLOAT), zero), need_dtype(node.output, scale))


@expansion(_BOTH)
def as_arithmetic(b: Writer, node: Node) -> Result:
    """Becomes arithmetic, which rounds ties to even and saturates."""
    x, given_zero = node.operand(0), node.input(2)
    scale = _spread(b, node, b.cast(node.operand(1), _T.FLOAT))
    zero = given_zero and _spread(b, node, b.cast(given_zero, _T.FLOAT))
    if zero is not None and zero.const_value is not None and not zero.const_value.any():
        zero = None
    if node.op == "DequantizeLinear":
        wide = b.cast(x, _T.FLOAT)
        y = b.add("Mul", b.add("Sub", wide, zero) if zero else wide, scale)
        return b.cast(y, node.get("output_dtype", 0) or need_dtype(node.output, node.operand(1)))

    dtype = need_dtype(given_zero) if given_zero else node.get("output_dtype", 0) or _T.UINT8
    precision = node.get("precision", 0) or _T.FLOAT
    ratio = b.cast(b.add("Div", b.cast(x, precision), b.cast(scale, precision)), _T.FLOAT)
    _, _, kind, bits, _ = DATA_TYPES[dtype]
    if kind == "float":
        shifted = b.add("Add", ratio, zero) if zero else ratio
        b.opset = max(b.opset, 19)
        return b.add("Cast", shifted, to=dtype, saturate=node.get("saturate"))
    low = -(2 ** (bits - 1)) if kind == "int" else 0
    rounded = b.add("Round", ratio)
    shifted = b.add("Add", rounded, zero) if zero else rounded
    return b.cast(b.add("Clip", shifted, b.scalar(low), b.scalar(low + 2**bits - 1)), dtype)


def _spread(b: Writer, node: Node, parameter: Value) -> Value:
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
        axis = counted_from_front(axis, need_rank(x)) - need_rank(x)
    return b.reshape(parameter, -1, *[1] * (-1 - axis))
