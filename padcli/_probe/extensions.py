"""The cases of operators outside ONNX's default domain, or withdrawn from it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from padcli._probe.case import Case, Operand, case, constant, data, typed, weights

_OPSET = 13


def _case(op: str, *operands: Operand | None, **attributes: Any) -> Case:
    return case(op, *operands, opset=_OPSET, **attributes)


def _fused(op: str, *operands: Operand | None, **attributes: Any) -> Case:
    return _case(f"com.microsoft.{op}", *operands, **attributes)


def cases() -> Iterator[Case]:
    x, y, z = (data(2, 5, 32, seed=seed) for seed in range(3))
    scale, bias, image = weights(32), weights(32, seed=2), data(1, 3, 5, 6)
    yield _case("SimplifiedLayerNormalization", x, scale, axis=-1, epsilon=1e-5)
    yield _case("ai.onnx.ml.Scaler", data(2, 3), offset=[1.0, 2.0, 3.0], scale=[2.0, 3.0, 4.0])
    yield _case("ai.onnx.ml.Normalizer", data(2, 3), norm="L2")
    for op in ("Gelu", "FastGelu", "QuickGelu"):
        yield _fused(op, x)
    yield _fused("FastGelu", x, bias)
    yield _fused("BiasGelu", x, bias)
    yield _fused("SkipLayerNormalization", x, y, scale, bias, bias, epsilon=1e-5)
    yield _fused("SkipSimplifiedLayerNormalization", x, y, scale, epsilon=1e-5)
    ids = constant([[1, 4, 2], [0, 3, 5]], "int32").flipped()
    tables = weights(6, 32), weights(4, 32, seed=2), None
    yield _fused("EmbedLayerNormalization", ids, None, *tables, scale, bias, outputs=2)
    yield _fused("FusedMatMul", x, y, transB=1, alpha=0.5)
    yield _fused("FusedGemm", data(3, 4), weights(4, 5), weights(5), activation="Relu")
    yield _fused("FusedConv", image, weights(2, 3, 3, 3), kernel_shape=[3, 3], activation="Relu")
    yield _fused("Attention", x, weights(32, 96), weights(96), num_heads=2)
    yield _fused("MultiHeadAttention", x, y, z, num_heads=2)
    lengths = constant([4, 4], "int32").flipped(), constant(5, "int32").flipped()
    heads = {"num_heads": 2, "kv_num_heads": 2, "outputs": 3}
    yield _fused("GroupQueryAttention", x, y, z, None, None, *lengths, **heads)
    places = constant([range(5), range(2, 7)]).flipped()
    yield _fused("RotaryEmbedding", x, places, weights(8, 8), weights(8, 8, seed=2))
    yield from _quantized(x, image)


def _quantized(x: Operand, image: Operand) -> Iterator[Case]:
    scale, zero = constant(0.07, "float32"), constant(3, "uint8")
    packed = constant(np.arange(32 * 2 * 16).reshape(32, 2, 16) * 37 % 251, "uint8")
    scales = constant(np.linspace(0.05, 0.13, 64).reshape(32, 2), "float32")
    sizes = {"K": 64, "N": 32, "bits": 4, "block_size": 32}
    yield _fused("MatMulNBits", data(2, 5, 64), packed, scales, **sizes)
    matrix = typed(weights(32, 4), "uint8")
    yield _fused("DynamicQuantizeMatMul", x, matrix, scale, zero)
    yield _fused("MatMulIntegerToFloat", typed(x, "uint8"), matrix, scale, scale, zero, zero)
    yield _fused("QuantizeLinear", x, scale, zero)
    pixels = typed(image, "uint8"), scale, zero
    yield _fused("DequantizeLinear", *pixels)
    yield _fused("QLinearAdd", *pixels, *pixels, scale, zero)
    yield _fused("QLinearMul", *pixels, *pixels, scale, zero)
    yield _fused("QLinearSigmoid", *pixels, scale, zero)
    yield _fused("QLinearGlobalAveragePool", *pixels, scale, zero)
