"""The cases of operators on images, signals and matrices, and of those that need other nodes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from onnx import TensorProto

from padcli._probe.case import Case, case, constant, data, number, typed, weights
from padcli._spec.dtypes import numpy_dtype

_IMAGE = data(2, 4, 7, 6)

# By operator: the body of a model from `float[2, 3] x` to `y`, at opset 15.
_SEQUENCE = "n = Neg(x) s = SequenceConstruct(x, n) i = Constant<value = int64 {1}>()"
_BRANCH = "g () => (float[2, 3] z) {{ z = {}(x) }}"
_FLAG = "m = ReduceMax<keepdims = 0>(x) c = Cast<to = 9>(m)"
WITH_OTHER_NODES = {
    "If": f"{_FLAG} y = If<then_branch = {_BRANCH.format('Neg')}, "
    f"else_branch = {_BRANCH.format('Relu')}>(c)",
    "Loop": "n = Constant<value = int64 {3}>() c = Constant<value = bool {1}>() "
    "y = Loop<body = g (int64 i, bool go, float[2, 3] a) => (bool on, float[2, 3] b) "
    "{ on = Identity(go) b = Add(a, a) }>(n, c, x)",
    "Scan": "a = ReduceMax<axes = [0], keepdims = 0>(x) y = Scan<num_scan_inputs = 1, body = "
    "g (float[3] b, float[3] row) => (float[3] c) { c = Add(b, row) }>(a, x)",
    "SequenceConstruct": f"{_SEQUENCE} y = SequenceAt(s, i)",
    "SequenceAt": f"{_SEQUENCE} y = SequenceAt(s, i)",
    "SequenceEmpty": "s = SequenceEmpty() t = SequenceInsert(s, x) "
    "y = ConcatFromSequence<axis = 0>(t)",
    "SequenceInsert": f"{_SEQUENCE} t = SequenceInsert(s, x) y = SequenceAt(t, i)",
    "SequenceErase": f"{_SEQUENCE} t = SequenceErase(s, i) y = ConcatFromSequence<axis = 0>(t)",
    "SequenceLength": f"{_SEQUENCE} k = SequenceLength(s) f = Cast<to = 1>(k) y = Mul(x, f)",
    "SplitToSequence": "s = SplitToSequence(x) i = Constant<value = int64 {1}>() "
    "y = SequenceAt(s, i)",
    "ConcatFromSequence": f"{_SEQUENCE} y = ConcatFromSequence<axis = 0>(s)",
    "Optional": "o = Optional(x) y = OptionalGetElement(o)",
    "OptionalGetElement": "o = Optional(x) y = OptionalGetElement(o)",
    # A product with zero makes random numbers comparable.
    **{
        op: f"r = {op}{call} z = Constant<value = float {{0}}>() p = Mul(r, z) y = Add(x, p)"
        for op, call in (
            ("RandomNormal", "<shape = [2, 3]>()"),
            ("RandomUniform", "<shape = [2, 3]>()"),
            ("RandomNormalLike", "(x)"),
            ("RandomUniformLike", "(x)"),
        )
    },
}
# Runtimes fuse a layer with the quantisers around it.
QUANTIZED_GEMM = """s = Constant<value = float {0.05}>() z = Constant<value = int8 {0}>()
    w = Constant<value = int8[3, 3] {1, 2, 3, -4, 5, 6, 7, -8, 9}>() v = DequantizeLinear(w, s, z)
    k = Constant<value = int32[3] {5, -6, 7}>() t = Constant<value = float {0.0025}>()
    c = DequantizeLinear(k, t) q = QuantizeLinear(x, s, z) a = DequantizeLinear(q, s, z)
    m = Gemm<transB = 1>(a, v, c) r = QuantizeLinear(m, s, z) y = DequantizeLinear(r, s, z)"""


def cases() -> Iterator[Case]:
    for family in (
        _convolutions,
        _pools,
        _resampling,
        _channels,
        _recurrent,
        _attention,
        _weights,
        _others,
    ):
        yield from family()


def _convolutions() -> Iterator[Case]:
    x, w, bias, kernel = _IMAGE, weights(4, 4, 3, 3), weights(4), {"kernel_shape": [3, 3]}
    for op in ("Conv", "ConvTranspose"):
        yield case(op, x, w, bias, **kernel)
        yield case(op, x, w, bias)
        yield case(op, x, w, pads=[1, 1, 1, 1], strides=[2, 2], **kernel)
        yield case(op, x, w, pads=[0, 1, 1, 2], **kernel)
        yield case(op, x, w, dilations=[2, 2], **kernel)
        yield case(op, x, weights(4, 1, 3, 3), group=4, **kernel)
        yield case(op, x, w, auto_pad="SAME_UPPER", strides=[2, 2], **kernel)
        yield case(op, x, w, auto_pad="SAME_LOWER", strides=[2, 2], **kernel)
        yield case(op, data(2, 4, 9), weights(4, 4, 3), bias, kernel_shape=[3], pads=[1, 1])
        yield case(op, data(1, 4, 4, 5, 3), weights(4, 4, 2, 2, 2), kernel_shape=[2, 2, 2])
    yield case("ConvTranspose", x, w, strides=[2, 2], output_padding=[1, 1], **kernel)
    yield case("ConvTranspose", x, w, strides=[2, 2], output_shape=[16, 14], **kernel)
    scale, zero = constant(0.07, "float32"), constant(3, "uint8")
    pixels, filters = typed(x, "uint8"), typed(w, "uint8")
    yield case("ConvInteger", pixels, filters, zero, zero, **kernel)
    yield case("QLinearConv", pixels, scale, zero, filters, scale, zero, scale, zero, **kernel)
    yield case("DeformConv", x, w, data(2, 18, 5, 4), **kernel)
    yield case("Col2Im", data(1, 8, 6), constant([3, 4]), constant([2, 2]))


def _pools() -> Iterator[Case]:
    x, window = _IMAGE, {"kernel_shape": [3, 3], "strides": [2, 2]}
    for op in ("AveragePool", "MaxPool", "LpPool"):
        yield case(op, x, **window)
        yield case(op, x, pads=[1, 1, 1, 1], **window)
        yield case(op, x, pads=[0, 0, 1, 1], **window)
        yield case(op, x, ceil_mode=1, **window)
        yield case(op, x, auto_pad="SAME_UPPER", **window)
        yield case(op, x, dilations=[2, 2], opset=19, **window)
        yield case(op, data(2, 4, 9), kernel_shape=[3])
        yield case(op, data(1, 4, 4, 5, 3), kernel_shape=[2, 2, 2])
        yield case(f"Global{op}", x)
        yield case(f"Global{op}", data(2, 4, 9))
    yield case("AveragePool", x, pads=[1, 1, 1, 1], count_include_pad=1, **window)
    uneven = {"kernel_shape": [3, 3], "pads": [1, 0, 1, 0], "opset": 19}
    yield case("AveragePool", x, count_include_pad=1, **uneven)
    yield case("MaxPool", x, outputs=2, **window)
    places = constant([[[[0, 3], [9, 15]]]]).flipped()
    yield case("MaxUnpool", data(1, 1, 2, 2), places, kernel_shape=[2, 2], strides=[2, 2])


def _resampling() -> Iterator[Case]:
    x, twice, sizes = _IMAGE, constant([1, 1, 2, 2], "float32"), constant([2, 4, 11, 9])
    centred = {"coordinate_transformation_mode": "half_pixel"}
    torch_nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    torch_nearest["mode"] = "nearest"
    yield case("Resize", x, None, twice, **torch_nearest)
    yield case("Resize", x, None, None, sizes, **torch_nearest)
    yield case("Resize", x, None, None, sizes, mode="nearest", **centred)
    yield case("Resize", x, None, twice)
    yield case("Resize", x, None, twice, mode="linear", **centred)
    yield case("Resize", data(2, 4, 9), None, constant([1, 1, 2], "float32"), **torch_nearest)
    yield case(
        "Resize", data(2, 4, 9), None, constant([1, 1, 2], "float32"), mode="linear", **centred
    )
    for transform in ("half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"):
        mapping = {"coordinate_transformation_mode": transform}
        yield case("Resize", x, None, None, sizes, mode="linear", **mapping)
    yield case("Resize", x, None, twice, mode="cubic", **centred)
    yield case(
        "Resize", x, None, None, constant([2, 4, 3, 3]), mode="linear", antialias=1, **centred
    )
    yield case("Resize", x, None, None, constant([14, 12]), axes=[2, 3], **torch_nearest)
    yield case("Upsample", x, twice, mode="nearest", opset=9)
    grid = data(2, 3, 5, 2, low=-1.3, high=1.3)
    yield case("GridSample", x, grid, opset=20)
    yield case("GridSample", x, grid, align_corners=1, opset=20)
    for mode in ("nearest", "cubic"):
        yield case("GridSample", x, grid, mode=mode, opset=20)
    for mode in ("border", "reflection"):
        yield case("GridSample", x, grid, padding_mode=mode, opset=20)
    yield case("AffineGrid", data(2, 2, 3), constant([2, 1, 4, 5]))
    regions = constant([[1, 1, 4, 5]], "float32").flipped()
    yield case("RoiAlign", x, regions, constant([1]).flipped(), output_height=2, output_width=2)


def _channels() -> Iterator[Case]:
    scale, bias, variance = weights(4), weights(4, seed=2), weights(4, low=0.5)
    for x in (_IMAGE, data(2, 4, 9), data(1, 4, 4, 5, 3)):
        yield case("BatchNormalization", x, scale, bias, scale, variance)
        yield case("InstanceNormalization", x, scale, bias)
        yield case("GroupNormalization", x, scale, bias, num_groups=2, opset=21)
    yield case("BatchNormalization", data(3, 4), scale, bias, scale, variance)
    yield case("MeanVarianceNormalization", _IMAGE)
    yield case("LRN", _IMAGE, size=3, alpha=0.5)
    yield case("PRelu", _IMAGE, weights(4, 1, 1))
    yield case("DepthToSpace", data(2, 8, 3, 2), blocksize=2)
    yield case("DepthToSpace", data(2, 8, 3, 2), blocksize=2, mode="CRD")
    yield case("SpaceToDepth", data(2, 3, 4, 6), blocksize=2)


def _recurrent() -> Iterator[Case]:
    x, lengths = data(5, 2, 3), constant([5, 3], "int32").flipped()
    for op, gates, states in (("LSTM", 4, 2), ("GRU", 3, 1), ("RNN", 1, 1)):
        for count, direction in ((1, "forward"), (1, "reverse"), (2, "bidirectional")):
            size = gates * 4
            given = x, weights(count, size, 3), weights(count, size, 4), weights(count, 2 * size)
            common = {"hidden_size": 4, "direction": direction, "outputs": 1 + states}
            yield case(op, *given, **common)
            if direction != "forward":
                continue
            initial = [data(1, 2, 4, seed=seed) for seed in range(states)]
            yield case(op, *given, None, *initial, **common)
            yield case(op, *given, lengths, **common)
            if op == "GRU":
                yield case(op, *given, linear_before_reset=1, **common)


def _attention() -> Iterator[Case]:
    q, k, v = (data(2, 4, 5, 6, seed=seed) for seed in range(3))
    yield case("Attention", q, k, v)
    yield case("Attention", q, k, v, is_causal=1)
    yield case("Attention", q, k, v, scale=0.3)
    yield case("Attention", q, k, v, softcap=2.0)
    yield case("Attention", q, k, v, data(2, 1, 5, 5))
    yield case("Attention", q, k, v, constant(np.tri(5), "bool").flipped())
    yield case("Attention", q, data(2, 2, 5, 6), data(2, 2, 5, 6, seed=2))
    yield case("Attention", q, k, v, None, data(2, 4, 3, 6), data(2, 4, 3, 6, seed=2), outputs=3)
    packed = (data(2, 5, 8, seed=seed) for seed in range(3))
    yield case("Attention", *packed, q_num_heads=2, kv_num_heads=2)
    cos, sin, places = data(2, 5, 3), data(2, 5, 3, seed=2), constant([range(5), range(2, 7)])
    yield case("RotaryEmbedding", q, cos, sin)
    yield case("RotaryEmbedding", q, cos, sin, interleaved=1)
    yield case("RotaryEmbedding", q, weights(8, 3), weights(8, 3, seed=2), places.flipped())


def _weights() -> Iterator[Case]:
    """The fold leaves these, although they are constant."""
    table, scale = weights(4, 6), constant(0.07, "float32")
    for dtype in ("int8", "uint8", "int32"):
        stored = typed(table, dtype)
        yield case("DequantizeLinear", stored, scale, constant(0, dtype))
        per_row = constant([0.1, 0.2, 0.3, 0.4], "float32"), constant([0] * 4, dtype)
        yield case("DequantizeLinear", stored, *per_row, axis=0)
    blocks = constant(weights(2, 6, low=0.1).array, "float32")
    for code in (TensorProto.INT8, TensorProto.INT4, TensorProto.UINT4):
        small = constant(np.arange(24).reshape(4, 6) % 7, numpy_dtype(code))
        yield case("DequantizeLinear", small, scale, opset=21)
        yield case("DequantizeLinear", small, blocks, axis=0, block_size=2, opset=21)
    yield case("QuantizeLinear", table, scale, constant(0, "int8"))


def _others() -> Iterator[Case]:
    a = data(3, 4)
    yield case("Gemm", a, weights(5, 4), weights(5), transB=1)
    yield case("Gemm", a, weights(4, 5))
    yield case("Gemm", a, weights(3, 5), weights(4, 5), transA=1, alpha=0.5, beta=2.0)
    yield case("Einsum", data(2, 3, 4), data(2, 5, 4), equation="bik,bjk->bij")
    yield case("Det", data(2, 3, 3))
    yield case("EyeLike", a)
    yield case("Range", number(1), number(5).flipped(), number(1))
    yield case("ConstantOfShape", constant([2, 3]).flipped())
    yield case("ReverseSequence", a, constant([3, 1, 2, 3]))
    signal, window = data(2, 16, 1), weights(8)
    yield case("DFT", signal)
    yield case("STFT", signal, constant(4), window, constant(8))
    for op in ("BlackmanWindow", "HammingWindow", "HannWindow"):
        yield case(op, constant(8).flipped())
    boxes = constant([[[0, 0, 2, 2], [0, 0, 2, 3], [4, 4, 6, 6]]], "float32").flipped()
    limits = constant([3]), constant([0.5], "float32"), constant([0.1], "float32")
    yield case("NonMaxSuppression", boxes, data(1, 2, 3, low=0, high=1), *limits)
