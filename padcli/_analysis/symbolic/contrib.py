"""Symbolic shape rules for the `com.microsoft` operators that optimisers and quantisers write.

onnx has no schemas for them, so without these rules every size after one is unknown. They are
defined in docs/ContribOperators.md of ONNX Runtime.
"""

from __future__ import annotations

from onnx import TensorProto

from padcli._analysis.symbolic.operands import NotKnownError, Operands, Result, Rule
from padcli._analysis.symbolic.shapes import SHAPE_RULES
from padcli._ir.core import Node
from padcli._ir.dim import floor_div
from padcli.ops._operands import resolve_axes

_KEEPS_SHAPE = """BiasGelu DequantizeLinear FastGelu Gelu QLinearLeakyRelu QLinearSigmoid
    QLinearSoftmax QuantizeLinear QuickGelu RotaryEmbedding"""


def contrib_rule(node: Node) -> Rule | None:
    if node.domain == "com.microsoft":
        return CONTRIB_RULES.get(node.op)
    # ONNX Runtime registers this one in the default domain.
    return _keeps_shape if node.standard_op == "SimplifiedLayerNormalization" else None


def _keeps_shape(x: Operands) -> list[Result]:
    return [x.shape()]


def _skip_normalization(x: Operands) -> list[Result]:
    """The last output is the sum before it is normalised."""
    statistics = [None] * len(x.shape())
    return [x.shape(), statistics, statistics, x.shape()]


def _fused_mat_mul(x: Operands) -> list[Result]:
    node, left, right = x.node, x.shape(), x.shape(1)
    if node.get("transBatchA") or node.get("transBatchB") or min(len(left), len(right)) < 2:
        raise NotKnownError
    rows, columns = left[-1 if node.get("transA") else -2], right[-2 if node.get("transB") else -1]
    return [[*x.broadcast(left[:-2], right[:-2]), rows, columns]]


def _gather_block_quantized(x: Operands) -> list[Result]:
    dims = x.shape()
    if x.node.operand(0).dtype == TensorProto.UINT8:  # each byte may hold several elements
        dims = (*dims[:-1], dims[-1] * (8 // _positive(x, "bits", 4)))
    (axis,) = resolve_axes([x.node.get("gather_axis", 0)], len(dims))
    return [[*dims[:axis], *x.shape(1), *dims[axis + 1 :]]]


def _attention(x: Operands) -> list[Result]:
    batch, length, _ = x.shape()
    widths = x.node.get("qkv_hidden_sizes")
    return [[batch, length, widths[2] if widths else floor_div(x.shape(1)[1], 3)]]


def _multi_head_attention(x: Operands) -> list[Result]:
    """For separate query, key and value; the packed forms have other ranks."""
    (batch, length, _), (_, _, width) = x.shape(), x.shape(2)
    return [[batch, length, width]]


def _group_query_attention(x: Operands) -> list[Result]:
    batch, length, width = x.shape()
    if x.node.input(1) is None:  # the query holds the key and the value too
        heads, shared_heads = _positive(x, "num_heads"), _positive(x, "kv_num_heads")
        width = floor_div(width, heads + 2 * shared_heads) * heads
    return [[batch, length, width]]


def _quantized_lstm(x: Operands) -> list[Result]:
    (length, batch, _), directions, hidden = x.shape(), x.shape(1)[0], _positive(x, "hidden_size")
    return [[length, directions, batch, hidden], *[[directions, batch, hidden]] * 2]


def _positive(x: Operands, attribute: str, default: int = 0) -> int:
    number = x.node.get(attribute, default)
    if not isinstance(number, int) or number < 1:
        raise NotKnownError
    return number


CONTRIB_RULES: dict[str, Rule] = {
    **dict.fromkeys(_KEEPS_SHAPE.split(), _keeps_shape),
    **dict.fromkeys(("QLinearAdd", "QLinearMul"), lambda x: [x.broadcast(x.shape(), x.shape(3))]),
    "Attention": _attention,
    "DynamicQuantizeLSTM": _quantized_lstm,
    "DynamicQuantizeMatMul": SHAPE_RULES["MatMul"],
    "EmbedLayerNormalization": lambda x: [[*x.shape(), x.shape(2)[1]]],
    "FusedConv": SHAPE_RULES["Conv"],
    "FusedGemm": SHAPE_RULES["Gemm"],
    "FusedMatMul": _fused_mat_mul,
    "GatherBlockQuantized": _gather_block_quantized,
    "GroupQueryAttention": _group_query_attention,
    "MatMulIntegerToFloat": SHAPE_RULES["MatMul"],
    "MatMulNBits": lambda x: [[*x.shape()[:-1], _positive(x, "N")]],
    "MultiHeadAttention": _multi_head_attention,
    "SkipLayerNormalization": _skip_normalization,
    "SkipSimplifiedLayerNormalization": _skip_normalization,
}
