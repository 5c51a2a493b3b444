"""The layers that ONNX Runtime's optimiser fuses, and operators that ONNX has withdrawn.

Each becomes standard operators, which are then expanded only if the target lacks them too.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.activation_functions import activation
from padcli._legalize.extensions import (
    CONV_ATTRIBUTES,
    FLOAT,
    FLOATS,
    INT,
    INTS,
    STRING,
    extension,
)
from padcli._legalize.require import require_dtype, require_rank, used_output
from padcli._legalize.rules.quantized_products import convolve
from padcli._rewrite.builder import END
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs
from padcli._spec.dtypes import numpy_dtype

_SKIP_EPSILON = 1e-12


def _plus(b: Rewriter, x: Value, bias: Value | None) -> Value:
    return b.add("Add", x, bias) if bias else x


def _times(b: Rewriter, x: Value, factor: float) -> Value:
    return x if factor == 1 else b.add("Mul", x, b.scalar_like(factor, x))


@extension("Gelu", "x")
@extension("BiasGelu", "x bias")
@extension("FastGelu", "x bias?")
def fused_gelu(b: Rewriter, node: Node) -> Outputs:
    """Becomes Add and Gelu."""
    x = _plus(b, node.operand(0), node.input(1))
    b.opset = max(b.opset, 20)
    return b.add("Gelu", x, approximate="tanh" if node.op == "FastGelu" else None)


@extension("QuickGelu", "x", {"alpha": FLOAT})
def quick_gelu(b: Rewriter, node: Node) -> Outputs:
    """Becomes Sigmoid and Mul."""
    x = node.operand(0)
    return b.add("Mul", x, b.add("Sigmoid", _times(b, x, node.get("alpha", 1.702))))


def _rms_normalized(b: Rewriter, x: Value, scale: Value, **attributes: object) -> Value:
    b.opset = max(b.opset, 23)
    return b.add("RMSNormalization", x, scale, into=None, **attributes)


@extension(
    "SimplifiedLayerNormalization",
    "x scale",
    {"axis": INT, "epsilon": FLOAT, "stash_type": INT},
    domain="",
)
def simplified_layer_normalization(b: Rewriter, node: Node) -> Outputs:
    """Becomes RMSNormalization."""
    attributes = {name: node.get(name) for name in node.attributes}
    return _rms_normalized(b, node.operand(0), node.operand(1), **attributes)


@extension("SkipLayerNormalization", "x skip gamma beta? bias?", {"epsilon": FLOAT})
def skip_layer_normalization(b: Rewriter, node: Node) -> Outputs:
    """Becomes Add and LayerNormalization."""
    total = _plus(b, b.add("Add", node.operand(0), node.operand(1)), node.input(4))
    epsilon = node.get("epsilon", _SKIP_EPSILON)
    y = b.add("LayerNormalization", total, node.operand(2), node.input(3), epsilon=epsilon)
    return y, None, None, total


@extension("SkipSimplifiedLayerNormalization", "x skip gamma bias?", {"epsilon": FLOAT})
def skip_simplified_layer_normalization(b: Rewriter, node: Node) -> Outputs:
    """Becomes Add and RMSNormalization."""
    total = _plus(b, b.add("Add", node.operand(0), node.operand(1)), node.input(3))
    y = _rms_normalized(b, total, node.operand(2), epsilon=node.get("epsilon", _SKIP_EPSILON))
    return y, None, None, total


@extension(
    "EmbedLayerNormalization",
    "ids segment_ids? words positions segments? gamma beta mask? position_ids?",
    {"epsilon": FLOAT, "mask_index_type": INT},
)
def embed_layer_normalization(b: Rewriter, node: Node) -> Outputs:
    """Becomes Gather, Add and LayerNormalization."""
    ids, segment_ids, segments = node.operand(0), node.input(1), node.input(4)
    if position_ids := node.input(8):
        positions = b.add("Gather", node.operand(3), position_ids, axis=0)
    else:
        positions = b.slice(node.operand(3), 0, 0, b.size(ids, 1))
    total = b.add("Add", b.add("Gather", node.operand(2), ids, axis=0), positions)
    if segment_ids and segments:
        total = b.add("Add", total, b.add("Gather", segments, segment_ids, axis=0))
    epsilon = node.get("epsilon", _SKIP_EPSILON)
    y = b.add("LayerNormalization", total, node.operand(5), node.operand(6), epsilon=epsilon)
    return y, used_output(node, 1) and _token_counts(b, ids, node.input(7)), total


def _token_counts(b: Rewriter, ids: Value, mask: Value | None) -> Value:
    if mask is None:
        return b.add("Expand", b.scalar(0, TensorProto.INT32), b.size(ids, 0))
    is_one = b.cast(b.add("Equal", mask, b.scalar(1, TensorProto.INT32)), TensorProto.FLOAT)
    return b.cast(b.add("ReduceSum", is_one, b.ints([1]), keepdims=0), TensorProto.INT32)


@extension(
    "FusedMatMul TransposeMatMul",
    "a b",
    {"alpha": FLOAT, **dict.fromkeys(("transA", "transB", "transBatchA", "transBatchB"), INT)},
)
def fused_matmul(b: Rewriter, node: Node) -> Outputs:
    """Becomes Transpose, MatMul and Mul."""
    operands = []
    for x, side in zip(map(node.operand, (0, 1)), "AB", strict=True):
        is_batch_second, is_swapped = node.get(f"transBatch{side}"), node.get(f"trans{side}")
        if not (is_batch_second or is_swapped) or require_rank(x) < 2:
            operands.append(x)
            continue
        order = list(range(require_rank(x)))
        if is_batch_second:  # the rows come first, before the batch axes
            order.insert(-1, order.pop(0))
        if is_swapped:
            order[-2:] = order[-1], order[-2]
        operands.append(b.add("Transpose", x, perm=order))
    return _times(b, b.add("MatMul", *operands), node.get("alpha", 1.0))


@extension(
    "FusedConv",
    "x w bias? z?",
    {**CONV_ATTRIBUTES, "activation": STRING, "activation_params": FLOATS},
)
def fused_conv(b: Rewriter, node: Node) -> Outputs:
    """Becomes Conv, Add and the activation."""
    y = _plus(b, convolve(b, node, node.operand(0), node.operand(1), node.input(2)), node.input(3))
    name = node.get("activation")
    return activation(b, name, y, *node.get("activation_params", ())[:2]) if name else y


_GEMM_ATTRIBUTES = {"alpha": FLOAT, "beta": FLOAT, "transA": INT, "transB": INT}


@extension(
    "FusedGemm",
    "a b c?",
    {
        **_GEMM_ATTRIBUTES,
        **dict.fromkeys(("activation_alpha", "activation_beta", "activation_gamma"), FLOAT),
        "activation": STRING,
    },
)
def fused_gemm(b: Rewriter, node: Node) -> Outputs:
    """Becomes Gemm and the activation."""
    y = b.add("Gemm", *node.inputs, into=None, **{key: node.get(key) for key in _GEMM_ATTRIBUTES})
    name = node.get("activation")
    second = node.get("activation_gamma" if name == "Selu" else "activation_beta")
    return activation(b, name, y, node.get("activation_alpha"), second) if name else y


@extension("ImageScaler", "x", {"bias": FLOATS, "scale": FLOAT}, domain="")
def image_scaler(b: Rewriter, node: Node) -> Outputs:
    """Becomes Mul and Add."""
    x, bias = node.operand(0), node.get("bias")
    y = _times(b, x, node.get("scale", 1.0))
    if not bias:
        return y
    per_channel = np.array(bias, np.float32).astype(numpy_dtype(require_dtype(x)))
    return b.add("Add", y, b.constant(per_channel.reshape(-1, 1, 1)))


@extension("Scale", "x", {"scale": FLOAT}, domain="")
def scale(b: Rewriter, node: Node) -> Outputs:
    """Becomes Mul."""
    return _times(b, node.operand(0), node.get("scale", 1.0))


@extension("Affine ParametricSoftplus ScaledTanh", "x", {"alpha": FLOAT, "beta": FLOAT}, domain="")
def withdrawn_activation(b: Rewriter, node: Node) -> Outputs:
    """Becomes its formula."""
    return activation(b, node.op, node.operand(0), node.get("alpha"), node.get("beta"))


@extension("Crop", "x", {"border": INTS, "scale": INTS}, domain="")
def crop(b: Rewriter, node: Node) -> Outputs:
    """Becomes Slice."""
    border, sizes = node.get("border", ()), node.get("scale")
    if len(border) != 4 or min(border) < 0 or (sizes and len(sizes) != 2):
        raise CannotConvertError("its border or its scale does not fit an image")
    left, top, right, bottom = border
    ends = [top + sizes[0], left + sizes[1]] if sizes else [-bottom or END, -right or END]
    return b.add("Slice", node.operand(0), b.ints([top, left]), b.ints(ends), b.ints([2, 3]))
