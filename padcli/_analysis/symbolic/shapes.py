"""The table of symbolic shape rules, and the rules for the operators that compute."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from padcli._analysis.symbolic import layout, windows
from padcli._analysis.symbolic.operands import NotKnownError, Operands, Result, Rule, replaced
from padcli._ir.dim import Dim, floor_div
from padcli._spec.traits import REDUCTIONS

KEEPS_SHAPE = frozenset(
    """Abs Acos Acosh Asin Asinh Atan Atanh BatchNormalization BitwiseNot Cast CastLike Ceil Celu
    Clip Cos Cosh CumSum DequantizeLinear Dropout Elu Erf Exp EyeLike Floor
    Gelu GroupNormalization HardSigmoid HardSwish Hardmax Identity InstanceNormalization IsInf IsNaN
    LRN LayerNormalization LeakyRelu Log LogSoftmax LpNormalization MeanVarianceNormalization Mish
    Neg Not QuantizeLinear RMSNormalization RandomNormalLike RandomUniformLike Reciprocal Relu
    ReverseSequence RotaryEmbedding Round Scatter ScatterElements ScatterND Selu Shrink Sigmoid Sign
    Sin Sinh Softmax Softplus Softsign Sqrt Swish Tan Tanh ThresholdedRelu Trilu""".split()  # noqa: SIM905
)
BROADCASTS = frozenset(
    """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less
    LessOrEqual Max Mean Min Mod Mul Or PRelu Pow Sub Sum Where Xor""".split()  # noqa: SIM905
)


def _broadcast(x: Operands) -> Result:
    return x.broadcast(*x.shapes()) if x.node.opset >= 7 else x.shape()


def _mat_mul(x: Operands) -> Result:
    left, right = x.shape(), x.shape(3 if x.node.op == "QLinearMatMul" else 1)
    x.sizes.require_equal(x.node, left[-1], right[-2:][0])
    columns = right[-1:] if len(right) > 1 else ()
    return [*x.broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns]


def _gemm(x: Operands) -> Result:
    rows, inner = x.shape()[:: -1 if x.node.get("transA") else 1]
    other_inner, columns = x.shape(1)[:: -1 if x.node.get("transB") else 1]
    x.sizes.require_equal(x.node, inner, other_inner)
    return [rows, columns]


def _einsum(x: Operands) -> Result:
    operands, arrow, result = str(x.node.get("equation")).replace(" ", "").partition("->")
    if not arrow or "." in operands:
        raise NotKnownError
    size_of: dict[str, Dim] = {}
    for letters, dims in zip(operands.split(","), x.shapes(), strict=True):
        for letter, size in zip(letters, dims, strict=True):
            size_of[letter] = x.sizes.broadcast(x.node, size_of.get(letter, 1), size)
    return [size_of.get(letter) for letter in result]


def _reduced(x: Operands, axes: Sequence[int]) -> Result:
    if x.node.get("keepdims", 1):
        return replaced(x.shape(), axes, [1] * len(axes))
    return [size for axis, size in enumerate(x.shape()) if axis not in axes]


def _reduce(x: Operands) -> Result:
    rank = len(x.shape())
    axes = x.axes(1, rank)
    if not axes and x.node.get("noop_with_empty_axes"):
        return x.shape()
    return _reduced(x, axes or range(rank))


def _top_k(x: Operands) -> list[Result]:
    dims = x.shape()
    return [replaced(dims, [x.axis(len(dims), default=-1)], x.required("k", 1))] * 2


def _recurrent(x: Operands) -> list[Result]:
    directions, hidden = x.shape(2)[0], x.shape(2)[2]
    if x.node.get("layout"):
        batch, length, _ = x.shape()
        return [[batch, length, directions, hidden], *[[batch, directions, hidden]] * 2]
    length, batch, _ = x.shape()
    return [[length, directions, batch, hidden], *[[directions, batch, hidden]] * 2]


def _attention(x: Operands) -> list[Result]:
    query, key, value = x.shape(), x.shape(1), x.shape(2)
    result = [*query[:-1], value[-1]]
    if len(query) == 3:
        heads = x.node.get("kv_num_heads", 1)
        result[-1] = floor_div(value[-1], heads) * x.node.get("q_num_heads", 1)
    if not x.node.input(4):
        return [result]
    total = x.shape(4)[2] + key[-2]
    if x.node.input(3) and (mask := x.sizes.shape(x.node.input(3))):
        x.sizes.require_equal(x.node, mask[-1], total, may_broadcast=True)
    return [result, replaced(x.shape(4), [2], [total]), replaced(x.shape(5), [2], [total])]


def _first_output(rule: Callable[[Operands], Result]) -> Rule:
    return lambda x: [rule(x)]


_FOR_FIRST_OUTPUT: dict[str, Callable[[Operands], Result]] = {
    **dict.fromkeys(KEEPS_SHAPE, Operands.shape),
    **dict.fromkeys(BROADCASTS, _broadcast),
    **dict.fromkeys(("MatMul", "MatMulInteger", "QLinearMatMul"), _mat_mul),
    **dict.fromkeys(REDUCTIONS, _reduce),
    **dict.fromkeys(("ArgMax", "ArgMin"), lambda x: _reduced(x, [x.axis(len(x.shape()))])),
    **layout.RULES,
    **windows.RULES,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "NonZero": lambda x: [len(x.shape()) or None, None],
    "Size": lambda x: [],
}
SHAPE_RULES: dict[str, Rule] = {
    **{op: _first_output(rule) for op, rule in _FOR_FIRST_OUTPUT.items()},
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrent),
    "Attention": _attention,
    "DynamicQuantizeLinear": lambda x: [x.shape(), [], []],
    "Split": layout.split,
    "TopK": _top_k,
}
