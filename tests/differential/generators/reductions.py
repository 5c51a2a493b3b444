"""Reductions, ArgMax, TopK, the Softmax family, Einsum and Gemm."""

import numpy as np

from tests.differential.draw import FLOATS, generator


@generator("ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMean ReduceProd ReduceSum")
def arithmetic(g):
    dtype = g.dtype()
    g.tolerance = 400  # 100 and -100 cancel
    g.departs = lambda x, *_: x.dtype.kind == "u"
    positive = g.op == "ReduceLogSum"
    _reduce(g, dtype, (1, 9) if positive else None if dtype in FLOATS else (-2, 2))


@generator("ReduceMax ReduceMin ReduceSumSquare", weight=5)
def extreme(g):
    dtype = g.dtype()
    is_sum = g.op == "ReduceSumSquare"
    g.tolerance = 16 * is_sum
    _reduce(g, dtype, (-9, 9) if is_sum and dtype not in FLOATS else None)


@generator("ReduceMax ReduceMin", first=20)
def extreme_of_narrow_type(g):
    g.target = g.choice([9, 11, 13, 18])
    _reduce(g, g.choice(["bool", "int8", "uint8"]), None)


@generator("ReduceLogSum ReduceLogSumExp", first=13, last=27, weight=4)
def logarithm_to_28(g):
    g.target, g.tolerance = 28, 400
    dtype = g.dtype()
    g.departs = lambda x, *_: x.dtype.kind == "u" or (np.abs(x) > 700).any()
    values = (1, 9) if g.op == "ReduceLogSum" else g.choice([None, (-999, 999)])
    _reduce(g, dtype, values)


def _reduce(g, dtype, values):
    shape = g.shape(1, 3)
    x, axes = g.input(dtype, shape, values), g.maybe(g.axes(len(shape)))
    keepdims = g.maybe(0, 1)
    if g.opset < (13 if g.op == "ReduceSum" else 18):
        g.node(x, axes=axes, keepdims=keepdims)
    else:
        given = g.operand(axes or [], run_time=0.1) if axes or g.chance() else None
        g.node(x, given, keepdims=keepdims, noop_with_empty_axes=g.maybe(0, 1))


@generator("ArgMax ArgMin")
def arg(g):
    shape = g.shape()
    g.node(
        g.input(g.dtype(), shape),
        axis=g.maybe(g.axis(len(shape))),
        keepdims=g.maybe(0, 1),
        select_last_index=g.maybe(0, 1, 1, since=12),
    )


@generator("TopK", weight=3)
def top_k(g):
    shape = g.shape()
    axis = g.maybe(g.axis(len(shape)))
    x, k = g.input(g.dtype(), shape), g.randint(1, shape[-1 if axis is None else axis])
    if g.opset < 10:
        g.node(x, k=k, axis=axis, outputs=2)
    else:
        g.node(x, g.operand([k]), axis=axis, largest=g.maybe(0, 0, 1, since=11), outputs=2)


@generator("Softmax LogSoftmax Hardmax", weight=6)
def softmax(g):
    shape = g.shape(2)
    g.tolerance = 8 * (g.op != "Hardmax")
    x = g.input(g.dtype(), shape, has_rank=g.chance(0.75))
    g.node(x, axis=g.maybe(-1, g.axis(len(shape)), g.axis(len(shape))))


@generator("Einsum", weight=4)
def einsum(g):
    dtype, sizes = g.dtype(), {label: g.size() for label in "abcd"}
    batch = g.shape(1, 2) if g.chance(0.25) else []
    dots = "..." if batch else ""
    terms = ["".join(g.sample("abcd", g.randint(1, 3))) for _ in range(g.choice([1, 2, 2, 2, 3]))]
    used = sorted(set("".join(terms)))
    equation = ",".join(dots + term for term in terms)
    if g.chance(0.85):
        equation += f"->{dots}{''.join(g.sample(used, g.randint(0, len(used))))}"

    def size(label):
        return g.choice([sizes[label]] * 5 + [g.free(sizes[label])] * 2 + [1])

    g.tolerance, g.may_be_empty = 64, False
    operands = [g.input(dtype, [*batch, *map(size, term)], _small(dtype), True) for term in terms]
    g.node(*operands, equation=equation)


@generator("Einsum", weight=2)
def einsum_on_empty_tensors(g):
    """ONNX Runtime crashes on them."""
    einsum(g)
    equation = g.nodes[0].attribute[0].s.decode()
    g.expected = lambda *operands: np.einsum(equation, *operands).astype(operands[0].dtype)
    g.target, g.may_be_empty = g.choice([9, 11]), True


def _small(dtype):
    """Sums of products cancel, so large values would only measure the order of the additions."""

    def values(rng, shape):
        return rng.uniform(-2, 2, shape) if dtype in FLOATS else rng.integers(0, 4, shape)

    return values


@generator("Gemm", weight=3)
def gemm(g):
    dtype, (rows, inner, columns) = g.dtype(FLOATS), g.shape(3, 3)
    trans_a, trans_b = g.maybe(0, 1), g.maybe(0, 1)
    batch = g.shape(0, 2) if g.opset >= 29 else []
    a = g.input(dtype, batch + ([inner, rows] if trans_a else [rows, inner]))
    b = g.input(dtype, [columns, inner] if trans_b else [inner, columns], _small(dtype))
    c = g.input(dtype, g.broadcastable([rows, columns])) if g.opset < 11 or g.chance() else None
    g.tolerance = 400
    alpha, beta = g.maybe(0.5, 1.0, -2.0), g.maybe(0.5, 1.0)
    g.node(a, b, c, transA=trans_a, transB=trans_b, alpha=alpha, beta=beta)
