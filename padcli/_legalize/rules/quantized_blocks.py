"""ONNX Runtime's weights of a few bits, with a scale for each block."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from padcli._ir.constants import is_constant, read_constant
from padcli._ir.core import Node, Value
from padcli._legalize.extensions import INT, extension, positive_attribute, require_default
from padcli._legalize.quantized_floats import CAVEATS, FLOAT, note_lost_quantization, read_floats
from padcli._legalize.require import counted_from_front, require_constant, require_dtype
from padcli._rewrite.derived import derived_weights
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import DATA_TYPES, Array, dtype_name

_INT8_ACTIVATIONS = 4  # an accuracy_level
_MAX_FLOAT_INDEX = 1 << 23


def _unpacked(packed: Value, bits: int, rows: Sequence[int]) -> Array:
    """The fields of `bits` bits in each row of bytes, from the low bits up, one in a byte."""
    array = read_constant(packed)
    if array is None or array.dtype != np.uint8:
        raise CannotConvertError("its packed weights or zero points are not uint8")
    shifts = np.arange(0, 8, bits, dtype=np.uint8)
    fields = array.reshape(*rows, -1, 1) >> shifts
    fields &= (1 << bits) - 1
    return fields.reshape(*rows, -1)


def _bits(node: Node) -> int:
    bits: int = node.get("bits", 4)
    if bits not in (2, 4, 8):
        raise CannotConvertError(f"padcli has no rule for its {bits} bits")
    return bits


def _stored_weights(
    b: Rewriter, node: Node, operands: Sequence[Value | None], dtype: int, shape: Sequence[int]
) -> Value:
    """The dequantised weights of either operator."""
    for value in filter(None, operands):
        if not is_constant(value):
            require_constant(value, "quantised weights")
    stored_as = dtype if DATA_TYPES[dtype].in_numpy else FLOAT
    note_lost_quantization(b)
    b.caveat(Caveat.WEIGHTS_GROW, f"stored as {dtype_name(stored_as)}")

    def compute() -> Array:
        try:
            array = _matrix(node) if node.op == "MatMulNBits" else _table(node)
            return array.reshape(shape)
        except (ValueError, IndexError):
            raise CannotConvertError("its weights, scales and zero points do not fit") from None

    key = (node.op, *operands, *((name, node.get(name)) for name in node.attributes))
    return b.cast(derived_weights(b, key, stored_as, shape, compute), dtype)


@extension(
    "MatMulNBits",
    "a b scales zero_points? g_idx? bias?",
    dict.fromkeys(("K", "N", "accuracy_level", "bits", "block_size", "weight_prepacked"), INT),
    caveats=(*CAVEATS, Caveat.KERNEL),
)
def matmul_nbits(b: Rewriter, node: Node) -> Outputs:
    """Becomes MatMul with the weights stored as floats."""
    require_default(node, weight_prepacked=0)
    x, bias = node.operand(0), node.input(5)
    shape = positive_attribute(node, "K"), positive_attribute(node, "N")
    if node.get("accuracy_level") == _INT8_ACTIVATIONS:
        b.caveat(Caveat.KERNEL, "accuracy_level 4 lets ONNX Runtime round the data to 8 bits")
    weights = _stored_weights(b, node, node.inputs[1:5], require_dtype(node.operand(2), x), shape)
    y = b.add("MatMul", x, weights)
    return b.add("Add", y, bias) if bias else y


def _matrix(node: Node) -> Array:
    depth, width, bits = node.get("K"), node.get("N"), _bits(node)
    block_size, zero, groups = positive_attribute(node, "block_size"), node.input(3), node.input(4)
    scales = read_floats(node.operand(2)).reshape(width, -1)
    if zero is None:
        zeros = np.full(scales.shape, 1 << (bits - 1), np.float32)
    elif zero.dtype == TensorProto.UINT8:
        zeros = _unpacked(zero, bits, [width])
    else:
        zeros = read_floats(zero).reshape(width, -1)
    fields = _unpacked(node.operand(1), bits, [width])
    block_of = read_floats(groups).astype(int) if groups else np.arange(depth) // block_size
    matrix = fields[:, :depth].T.astype(np.float32, order="C")
    for start in range(0, depth, block_size):  # by parts, so that no second matrix is held
        blocks = block_of[start : min(start + block_size, depth)]
        matrix[start : start + block_size] -= zeros[:, blocks].T
        matrix[start : start + block_size] *= scales[:, blocks].T
    return matrix


@extension(
    "GatherBlockQuantized",
    "data indices scales zero_points?",
    dict.fromkeys(("bits", "block_size", "gather_axis", "quantize_axis"), INT),
    caveats=CAVEATS,
)
def gather_block_quantized(b: Rewriter, node: Node) -> Outputs:
    """Becomes Gather from the table stored as floats."""
    data, scales = node.operand(0), node.operand(2)
    if not is_constant(data):
        require_constant(data, "quantised weights")
    shape = [size or 0 for size in data.shape or ()]
    axis = counted_from_front(node.get("gather_axis", 0), len(shape))
    if data.dtype == TensorProto.UINT8:
        shape[-1] *= 8 // _bits(node)
    rows = shape[axis]
    if rows >= _MAX_FLOAT_INDEX:
        raise CannotConvertError("its table has too many rows")
    shape[axis] += 2
    table = _stored_weights(b, node, [data, *node.inputs[2:]], require_dtype(scales), shape)
    # An index out of range gives zeros. The table has such a row at each end, so every index
    # moves one step away from the middle.
    indices = b.add("Clip", b.cast(node.operand(1), FLOAT), b.scalar(-rows - 1), b.scalar(rows))
    step = b.add("Sign", b.add("Add", indices, b.scalar(0.5)))
    return b.add("Gather", table, b.cast(b.add("Add", indices, step), TensorProto.INT64), axis=axis)


def _table(node: Node) -> Array:
    data, zero, bits = node.operand(0), node.input(3), _bits(node)
    is_packed = data.dtype == TensorProto.UINT8

    def numbers(value: Value) -> Array:
        rows = [size or 0 for size in (value.shape or ())[:-1]]
        return _unpacked(value, bits, rows).astype(np.float32) if is_packed else read_floats(value)

    table, scales = numbers(data), read_floats(node.operand(2))
    axis = counted_from_front(node.get("quantize_axis", 1), table.ndim)
    blocks = np.arange(table.shape[axis]) // (node.get("block_size", 128) or table.shape[axis])
    if zero is not None:
        table -= numbers(zero)[..., : scales.shape[-1]].take(blocks, axis)
    elif is_packed:
        table -= 1 << (bits - 1)
    table *= scales.take(blocks, axis)
    margins = [(0, 0)] * table.ndim
    margins[node.get("gather_axis", 0)] = (1, 1)
    return np.pad(table, margins)
