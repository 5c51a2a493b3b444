"""QuantizeLinear and DequantizeLinear stay where the target can say the same, since compilers look
for them. Otherwise they become arithmetic.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from padcli._ir.constants import is_constant
from padcli._ir.core import Node, Value
from padcli._legalize.extensions import INT, extension
from padcli._legalize.quantized_floats import (
    CAVEATS,
    FLOAT,
    as_floats,
    computed_weights,
    hand_over,
    integer_range,
    is_single,
    is_zero,
    known_floats,
    note_growth,
    note_lost_quantization,
    note_unquantizable,
    read_floats,
    saturated,
)
from padcli._legalize.require import (
    counted_from_front,
    holds_integers,
    require_dtype,
    require_rank,
)
from padcli._legalize.rules.widen_dtype import widened_constant
from padcli._rewrite.derived import replace_node
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import (
    CannotConvertError,
    Outputs,
    downgrade,
    dtype_fallback,
    expansion,
    rule,
    upgrade,
)
from padcli._spec.causes import KERNEL
from padcli._spec.dtypes import DATA_TYPES, Array, numpy_dtype
from padcli._spec.schemas import signature_at

_BOTH = "DequantizeLinear QuantizeLinear"
_SHORT_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16)


@upgrade("QuantizeLinear", to=19, needs_facts=True)
def quantize_linear_13_19(b: Rewriter, node: Node) -> None:
    """int32 data is cast to float, the type of the scale."""
    x = node.operand(0)
    if holds_integers(b, x):
        b.set_inputs(b.add("Cast", x, to=FLOAT), *node.inputs[1:])


@upgrade("QuantizeLinear", to=23, needs_facts=True)
def quantize_linear_21_23(b: Rewriter, node: Node) -> None:
    """16-bit floats ask for the division in float, which is how runtimes did it before."""
    if (node.operand(1).dtype or node.operand(0).dtype) in (*_SHORT_FLOATS, TensorProto.UNDEFINED):
        b.set(precision=FLOAT)


@downgrade("QuantizeLinear", below=23, caveats=CAVEATS)
def quantize_23_21(b: Rewriter, node: Node) -> Outputs:
    """A division in a type other than float is written out, and the scale becomes 1."""
    if _precision(node) == FLOAT:
        b.set(precision=None)
        return None
    zero = node.input(2)
    if zero is not None and not is_single(zero):
        one = b.add("Expand", b.scalar(1), b.add("Shape", node.operand(1)))
        return b.clone(_ratio(b, node), one, zero, precision=None)
    return b.clone(_ratio(b, node), b.scalar(1), zero, precision=None, block_size=None)


@downgrade("DequantizeLinear", below=23, caveats=CAVEATS)
def dequantize_23_21(b: Rewriter, node: Node) -> Outputs:
    """An `output_dtype` other than the scale's type needs arithmetic."""
    if node.get("output_dtype", 0) not in (0, node.operand(1).dtype):
        return as_arithmetic(b, node)
    b.set(output_dtype=None)
    return None


@downgrade(_BOTH, below=21, caveats=CAVEATS)
def quantization_21_19(b: Rewriter, node: Node) -> Outputs:
    """`output_dtype` becomes a zero point; blocks need arithmetic."""
    if node.get("block_size", 0) and not is_single(node.operand(1)):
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


@downgrade(_BOTH, below=13, caveats=CAVEATS)
def quantization_13_10(b: Rewriter, node: Node) -> Outputs:
    """Scales per axis need arithmetic."""
    if not is_single(node.operand(1)):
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


@dtype_fallback(_BOTH, caveats=CAVEATS)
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
            note_growth(b, x, byte)
            return b.clone_outputs(wide[0], scale, wide[1])
    signature = signature_at(node.op, b.target_opset)
    assert signature is not None
    if f"tensor({row.name})" not in signature.inputs[2].types:
        return as_arithmetic(b, node)
    if is_quantize:
        return b.clone_outputs(b.cast(x, FLOAT), b.cast(scale, FLOAT), zero)
    return b.cast(b.clone(x, b.cast(scale, FLOAT), zero), require_dtype(node.output, scale))


def as_arithmetic(b: Rewriter, node: Node) -> Outputs:
    """For a form that the opset lacks. It has 8-bit tensors, so the weights can stay as small."""
    if node.op == "QuantizeLinear":
        return quantize_linear(b, node)
    x, zero = node.operand(0), node.input(2)
    if x.dtype in DATA_TYPES and DATA_TYPES[x.dtype].bits < 8 and is_constant(x):
        note_growth(b, x, TensorProto.INT8 if DATA_TYPES[x.dtype].kind != "float" else FLOAT)
    note_lost_quantization(b)
    return _dequantized(b, node, b.cast(x, FLOAT), zero)


@expansion("DequantizeLinear", caveats=CAVEATS)
@extension("DequantizeLinear", "x scale zero_point?", {"axis": INT}, caveats=CAVEATS)
def dequantize_linear(b: Rewriter, node: Node) -> Outputs:
    """Becomes Sub and Mul on floats. Weights are stored as floats."""
    note_lost_quantization(b)
    x = known_floats(b, node.operand(0))
    if weights := _dequantized_weights(b, node, x):
        replace_node(b, node, weights)  # with no Identity, since runtimes want weights constant
        return None
    return _dequantized(b, node, as_floats(b, x), node.input(2))


def _dequantized(b: Rewriter, node: Node, x: Value, zero: Value | None) -> Value:
    if zero is not None and not is_zero(zero):
        x = b.add("Sub", x, _spread(b, node, zero))
    return b.cast(b.add("Mul", x, _spread(b, node, node.operand(1))), _float_dtype(node))


def _float_dtype(node: Node) -> int:
    return node.get("output_dtype", 0) or require_dtype(node.outputs[0], node.operand(1))


def _dequantized_weights(b: Rewriter, node: Node, x: Value) -> Value | None:
    scale, zero, layout = node.operand(1), node.input(2), _layout(node)

    def compute() -> Array:
        array = read_floats(x)
        if zero is not None:
            array -= layout.spread(read_floats(zero), array.shape)
        array *= layout.spread(read_floats(scale), array.shape)
        return array

    dtype = _float_dtype(node)
    stored_as = dtype if DATA_TYPES[dtype].in_numpy else FLOAT
    stored = computed_weights(b, ("dequantized", layout), [x, scale, zero], compute, stored_as)
    return stored and b.cast(stored, dtype)


@rule("Gather", KERNEL, caveats=CAVEATS)
def gather_from_float_table(b: Rewriter, node: Node) -> Outputs:
    """A quantised table whose rows are only dequantised is stored as floats."""
    table, readers = node.operand(0), list(node.output.consumers)
    if node.output.keeps_name or len(readers) != 1:
        return None
    reader = readers[0]
    if reader.standard_op != "DequantizeLinear" or not is_single(reader.operand(1)):
        return None
    floats = _dequantized_weights(b, reader, table)
    if floats is None or reader.operand(0) is not node.output:
        return None
    note_lost_quantization(b)
    rows = b.clone(floats, node.operand(1))
    replace_node(b, reader, rows)
    b.erase(node)
    return None


@expansion("QuantizeLinear", caveats=CAVEATS)
@extension("QuantizeLinear", "x scale zero_point?", {"axis": INT}, caveats=CAVEATS)
def quantize_linear(b: Rewriter, node: Node) -> Outputs:
    """Becomes arithmetic, which rounds ties to even and saturates."""
    given = node.input(2)
    dtype = require_dtype(given) if given else node.get("output_dtype", 0) or TensorProto.UINT8
    note_lost_quantization(b)
    is_float = dtype in DATA_TYPES and DATA_TYPES[dtype].kind == "float"
    if not is_float:
        note_unquantizable(b, node.operand(0))
        if stored := _quantized_weights(b, node, dtype):
            return hand_over(b, node.outputs[0], stored, dtype)
    zero = None if given is None or is_zero(given) else _spread(b, node, given)
    ratio = _ratio(b, node)
    if not is_float:
        return hand_over(b, node.outputs[0], saturated(b, ratio, zero, dtype), dtype)
    shifted = b.add("Add", ratio, zero) if zero else ratio
    b.opset = max(b.opset, 19)
    return b.add("Cast", shifted, to=dtype, saturate=node.get("saturate"))


def _precision(node: Node) -> int:
    """The type of the division. Before opset 23 it is not specified, and runtimes use float."""
    if node.opset < 23 or node.domain:
        return FLOAT
    return node.get("precision", 0) or (
        node.operand(1).dtype if node.operand(1).dtype in _SHORT_FLOATS else FLOAT
    )


def _ratio(b: Rewriter, node: Node) -> Value:
    """The data over the scale, rounded to the node's precision but held as floats."""
    precision = _precision(node)

    def rounded(value: Value) -> Value:
        # ONNX Runtime skips the rounding of a float16 Div whose result is cast to float.
        return b.cast(b.cast(value, precision), FLOAT)

    x, scale = rounded(node.operand(0)), rounded(_spread(b, node, node.operand(1)))
    return rounded(b.add("Div", x, scale))


def _quantized_weights(b: Rewriter, node: Node, dtype: int) -> Value | None:
    """Training with quantisation leaves float weights before a QuantizeLinear."""
    x, scale, zero, layout = node.operand(0), node.operand(1), node.input(2), _layout(node)
    if _precision(node) != FLOAT:
        return None

    def compute() -> Array:
        array = read_floats(x)
        array /= layout.spread(read_floats(scale), array.shape)
        np.rint(array, out=array)
        if zero is not None:
            array += layout.spread(read_floats(zero), array.shape)
        return np.clip(array, *integer_range(dtype), out=array)

    return computed_weights(b, ("quantized", layout, dtype), [x, scale, zero], compute)


@dataclass(frozen=True)
class _Layout:
    """Which elements of the data share a scale."""

    axis: int | None  # None if all do
    block_size: int

    def spread(self, parameter: Array, shape: tuple[int, ...]) -> Array:
        if self.axis is None:
            return parameter.reshape(())
        axis = counted_from_front(self.axis, len(shape))
        if not self.block_size:
            return parameter.reshape(-1, *[1] * (len(shape) - 1 - axis))
        if parameter.ndim != len(shape) or parameter.shape[axis] * self.block_size < shape[axis]:
            raise ValueError
        return parameter.take(np.arange(shape[axis]) // self.block_size, axis)


def _layout(node: Node) -> _Layout:
    if is_single(node.operand(1)) or (node.opset < 13 and not node.domain):
        return _Layout(None, 0)
    if node.get("block_size", 0) < 0:
        raise CannotConvertError("its block_size is negative")
    return _Layout(node.get("axis", 1), node.get("block_size", 0))


def _spread(b: Rewriter, node: Node, parameter: Value) -> Value:
    """A scale or a zero point as floats, in a shape that broadcasts to the data."""
    x, layout, floats = node.operand(0), _layout(node), as_floats(b, parameter)
    axis = layout.axis
    if axis is None:
        return floats if floats.rank == 0 else b.reshape(floats)
    if layout.block_size:
        blocks = b.add("Div", b.positions(b.size(x, axis)), b.ints(layout.block_size))
        return b.add("Gather", floats, blocks, axis=axis)
    if axis >= 0:
        axis = counted_from_front(axis, require_rank(x)) - require_rank(x)
    return b.reshape(floats, -1, *[1] * (-1 - axis))
