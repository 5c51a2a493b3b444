"""The cases of operators that take data of any rank. The first of an operator is its plainest."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from onnx import TensorProto

from padcli._probe.case import Case, Sizes, case, constant, data, number, typed, weights
from padcli._spec.traits import REDUCTIONS

_UNARY = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish Identity
    IsInf IsNaN LeakyRelu Mish Neg Not Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus
    Softsign Swish Tanh ThresholdedRelu BitwiseNot Dropout Shape Size NonZero"""
_BINARY = """Add And BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
    LessOrEqual Max Mean Min Mod Mul Or Pow Sub Sum Xor"""
_CAST_TARGETS = ("FLOAT", "FLOAT16", "DOUBLE", "INT64", "INT32", "INT8", "UINT8", "BOOL")
_END = 2**63 - 1


def cases(sizes: Sizes) -> Iterator[Case]:
    for family in (_elementwise, _broadcasting, _reductions, _layout, _indexing, _padding):
        yield from family(sizes)
    yield from _normalizations(sizes)
    yield from _quantization(sizes)


def _elementwise(s: Sizes) -> Iterator[Case]:
    x = data(*s)
    for op in _UNARY.split():
        yield case(op, x)
    for op in ("Acos", "Asin", "Atanh", "Tan"):
        yield case(op, data(*s, low=-0.9, high=0.9))
    for op in ("Acosh", "Log", "Reciprocal", "Sqrt"):
        yield case(op, data(*s, low=1, high=4))
    yield case("Gelu", x, approximate="tanh")
    yield case("HardSigmoid", x, alpha=1 / 6, beta=0.4)
    yield case("Shape", x, start=-1)
    yield case("Clip", x, number(-1), number(1))
    yield case("Clip", x, None, number(1))
    yield case("Clip", x, number(0))
    yield case("PRelu", x, weights(1))
    yield case("CastLike", x, constant(0, "int32"))
    for name in _CAST_TARGETS:
        source = data(*s, low=0, high=4) if name == "UINT8" else x
        yield case("Cast", source, to=getattr(TensorProto, name))


def _broadcasting(s: Sizes) -> Iterator[Case]:
    column, row = (*s[:-1], 1), (*[1] * (len(s) - 1), s[-1])
    pairs = [(s, s), (s, ()), (s, s[-1:]), (s, column), (column, row)]
    for op in _BINARY.split():
        low = 1 if op in ("Div", "Mod", "Pow") else -2
        attributes = {"fmod": 1} if op == "Mod" else {}
        for first, second in pairs:
            a, b = data(*first, low=low), data(*second, low=low, seed=2)
            yield case(op, a, b, **attributes)
    yield case("Mod", typed(data(*s), "int64"), constant(4))
    yield case("Pow", data(*s), number(2))
    yield case("Pow", data(*s), constant(3))
    yield case("BitShift", data(*s), number(0.5), direction="LEFT")
    for mask, first, second in [(s, s, s), (s, (), s), (s, s, ()), (s, (), ()), (column, s, row)]:
        yield case("Where", typed(data(*mask, seed=3), "bool"), data(*first), data(*second, seed=2))
    yield case("Expand", data(*column), constant(s))
    yield case("Expand", data(*row), constant([2, *column]))
    yield case("Tile", data(*s), constant([2] * len(s)))
    yield case("MatMul", data(*s), weights(s[-1], 3))
    yield case("MatMul", data(*s), data(*s[:-2], s[-1], 3, seed=2))
    yield case("MatMul", data(*s), weights(s[-1]))
    yield case("Einsum", data(*s), weights(s[-1], 3), equation="...i,ij->...j")


def _reductions(s: Sizes) -> Iterator[Case]:
    x, positive = data(*s), data(*s, low=0.5, high=1.2)
    for op in sorted(REDUCTIONS):
        source = positive if op in ("ReduceLogSum", "ReduceProd") else x
        yield case(op, source, constant([-1]))
        yield case(op, source, constant([0]), keepdims=0)
        yield case(op, source)
        yield case(op, source, constant([1, -1]))
    for op in ("ArgMax", "ArgMin"):
        yield case(op, x, axis=-1)
        yield case(op, x, axis=0, keepdims=0)
        yield case(op, x, axis=-1, select_last_index=1)
    for op in ("Softmax", "LogSoftmax", "Hardmax"):
        yield case(op, x)
        yield case(op, x, axis=0)
    yield case("CumSum", x, constant(-1))
    yield case("CumSum", x, constant(0), exclusive=1)
    yield case("CumSum", x, constant(0), reverse=1)
    yield case("TopK", x, constant([2]), outputs=2)
    yield case("TopK", x, constant([2]), outputs=2, largest=0)


def _layout(s: Sizes) -> Iterator[Case]:
    x, rank = data(*s), len(s)
    yield case("Reshape", x, constant([-1, 2]))
    yield case("Reshape", x, constant([*s[:-1], 2, s[-1] // 2]), allowzero=1)
    yield case("Flatten", x)
    yield case("Flatten", x, axis=-1)
    yield case("Flatten", x, axis=rank)
    yield case("Transpose", x, perm=[*range(1, rank), 0])
    yield case("Transpose", x)
    yield case("Unsqueeze", x, constant([1]))
    yield case("Unsqueeze", x, constant([0, -1]))
    yield case("Squeeze", data(*s[:-1], 1), constant([-1]))
    yield case("Squeeze", data(1, *s[1:]))
    yield case("Squeeze", data(1, *s[1:-1], 1), constant([0, -1]))
    yield case("Unsqueeze", x, constant([-1]))
    yield case("Concat", x, data(*s, seed=2), axis=-1)
    yield case("Concat", x, data(*s, seed=2), x, axis=0)
    yield case("Split", x, constant([2, s[-1] - 2]), axis=-1, outputs=2)
    yield case("Split", x, axis=-1, num_outputs=2, outputs=2)
    yield case("Trilu", x)
    yield case("Trilu", x, constant(1), upper=0)


def _indexing(s: Sizes) -> Iterator[Case]:
    x, last = data(*s), constant([-1])
    yield case("Slice", x, constant([1]), constant([4]), last)
    yield case("Slice", x, constant([-3]), constant([_END]), last, constant([1]))
    yield case("Slice", x, constant([0]), constant([_END]), last, constant([2]))
    yield case("Slice", x, constant([4]), constant([0]), last, constant([-1]))
    yield case("Slice", x, constant([1]), constant([2]))
    for indices in ([1, 0, 1], 1, [-1, 0], [[0, 1, 1], [1, 1, 0]]):
        yield case("Gather", x, constant(indices))
        yield case("Gather", x, constant(indices), axis=-1)
    picks = np.argsort(data(*s, seed=2).array, axis=-1)[..., :2]
    yield case("GatherElements", x, constant(picks), axis=-1)
    yield case("GatherElements", x, constant(picks - s[-1]), axis=-1)
    yield case("GatherND", x, constant([[1], [0]]))
    yield case("GatherND", x, constant([[1], [0]]), batch_dims=1)
    updates, rows = data(*picks.shape, seed=3), data(1, *s[1:], seed=3)
    for reduction in ({}, {"reduction": "add"}, {"reduction": "max"}):
        yield case("ScatterElements", x, constant(picks), updates, axis=-1, **reduction)
        yield case("ScatterND", x, constant([[1]]), rows, **reduction)
    yield case("Compress", x, constant([False, True], "bool"), axis=0)
    yield case("OneHot", constant(picks).flipped(), constant(s[-1]), weights(2))
    yield case("Unique", x)


def _padding(s: Sizes) -> Iterator[Case]:
    x, others = data(*s), [0] * (len(s) - 1)
    for mode in ("constant", "reflect", "edge", "wrap"):
        opset = 19 if mode == "wrap" else 0
        yield case("Pad", x, constant([*others, 1, *others, 2]), mode=mode, opset=opset)
        yield case("Pad", x, constant([1, *others, 1, *others]), mode=mode, opset=opset)
        yield case("Pad", x, constant([*others, -1, *others, 2]), mode=mode, opset=opset)
        if mode != "reflect":
            long = constant([*others, s[-1] + 2, *others, 0])
            yield case("Pad", x, long, mode=mode, opset=opset)
    yield case("Pad", x, constant([*others, 1, *others, 2]), number(1))
    yield case("Pad", x, constant([*others, 1, *others, 2]), weights(1))
    yield case("Pad", x, constant([1, 2]), None, constant([-1]))
    yield case("CenterCropPad", x, constant([s[-1] + 3]), axes=[-1])


def _normalizations(s: Sizes) -> Iterator[Case]:
    x, scale, bias = data(*s), weights(s[-1]), weights(s[-1], seed=2)
    yield case("LayerNormalization", x, scale, bias)
    yield case("LayerNormalization", x, scale)
    yield case("LayerNormalization", x, weights(*s[-2:]), weights(*s[-2:], seed=2), axis=-2)
    yield case("RMSNormalization", x, scale)
    yield case("LpNormalization", x)
    yield case("LpNormalization", x, p=1)


def _quantization(s: Sizes) -> Iterator[Case]:
    x, scale = data(*s), constant(0.07, "float32")
    scales = constant(np.linspace(0.05, 0.09, s[-1]), "float32")
    for dtype, zero in (("int8", 0), ("uint8", 100)):
        per_tensor = scale, constant(zero, dtype)
        per_channel = scales, constant([zero] * s[-1], dtype)
        yield case("QuantizeLinear", x, *per_tensor)
        yield case("QuantizeLinear", x, *per_channel, axis=-1)
        yield case("DequantizeLinear", typed(x, dtype), *per_tensor)
        yield case("DequantizeLinear", typed(x, dtype), *per_channel, axis=-1)
        a, b, zeros = typed(x, "uint8"), typed(weights(s[-1], 3), dtype), constant(3, "uint8")
        yield case("MatMulInteger", a, b, zeros, constant(1, dtype))
        yield case("QLinearMatMul", a, scale, zeros, b, scale, constant(0, dtype), scale, zeros)
    yield case("DynamicQuantizeLinear", x, outputs=3)
