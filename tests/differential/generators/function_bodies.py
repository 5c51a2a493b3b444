"""Operators that are lowered through the function body of their schema."""

from tests.differential.draw import generator


@generator("NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss")
def loss(g):
    batch, classes, rest = g.size(), g.randint(2, 4), g.shape(0, 2)
    g.tolerance = 400
    g.node(
        g.input("float32", [batch, classes, *rest]),
        g.input("int64", [batch, *rest], (0, classes - 1)),
        g.weights("float32", [classes], 0.5, 2) if g.chance() else None,
        reduction=g.maybe("none", "sum", "mean"),
        ignore_index=g.maybe(1, -100),
    )


@generator("BlackmanWindow HammingWindow HannWindow", weight=4)
def window(g):
    g.tolerance = 32
    alpha = g.maybe(0.5, since=29) if g.op == "HammingWindow" else None
    g.node(g.operand(g.randint(2, 9), run_time=0.6), periodic=g.maybe(0, 1), alpha=alpha)


@generator("HammingWindow", first=29)
def hamming_window(g):
    window(g)


@generator("AffineGrid")
def affine_grid(g):
    count, batch = g.randint(2, 3), g.randint(1, 2)
    size = g.operand([batch, 1, *(g.randint(1, 4) for _ in range(count))])
    g.tolerance = 64
    g.node(
        g.input("float32", [batch, count, count + 1], (-2, 2)), size, align_corners=g.maybe(0, 1)
    )


@generator("GroupedMatMul")
def grouped_mat_mul(g):
    tokens, trans_b, g.tolerance = g.size(), g.maybe(0, 1), 64
    g.node(
        g.input("float32", [tokens, 3], (-2, 2)),
        g.weights("float32", [2, 4, 3] if trans_b else [2, 3, 4]),
        g.input("int64", [tokens, g.size()], (0, 1)),
        g.weights("float32", [2, 4]) if g.chance() else None,
        transB=trans_b,
    )


@generator("CausalConvWithState", weight=2)
def causal_conv(g):
    batch, channels, kernel = g.size(1, 2), g.randint(1, 3), g.randint(2, 3)
    dilation = g.maybe(1, 2, since=29)
    past = [batch, channels, (kernel - 1) * (dilation or 1)]
    g.tolerance = 64
    g.node(
        g.input("float32", [batch, channels, g.size()], (-2, 2)),
        g.weights("float32", [channels, 1, kernel]),
        g.weights("float32", [channels]) if g.chance() else None,
        g.input("float32", past, (-2, 2)) if g.chance() else None,
        activation=g.maybe("none", "silu"),
        dilation=dilation,
        outputs=2,
    )


@generator("LinearAttention", weight=2)
def linear_attention(g):
    shape, heads = [g.size(1, 2), g.size()], g.randint(1, 2)
    g.tolerance = 64
    operands = [g.input("float32", [*shape, heads * 2], (-1, 1), True) for _ in "qkv"]
    g.node(*operands, q_num_heads=heads, kv_num_heads=heads, update_rule="linear", outputs=2)
