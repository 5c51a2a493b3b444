"""ONNX Runtime's fused operators, and those that ONNX has withdrawn."""

import numpy as np

from tests.differential.draw import generator
from tests.lowering.drawing import optional, runtime_node

F = "float32"


@generator("Gelu BiasGelu FastGelu QuickGelu")
def gelu(g):
    width, g.tolerance = g.randint(1, 5), 16
    x = g.input(F, [*g.shape(1, 2), width], (-9, 9))
    has_bias = g.op == "BiasGelu" or (g.op == "FastGelu" and g.chance())
    alpha = g.maybe(1.0, 0.5) if g.op == "QuickGelu" else None
    runtime_node(g, x, g.weights(F, [width]) if has_bias else None, alpha=alpha)


@generator("SimplifiedLayerNormalization", weight=2)
def simplified_norm(g):
    shape, dtype = [*g.shape(1, 2), g.randint(2, 5)], g.choice([F, "float16"])
    axis = g.maybe(-1, len(shape) - 1)
    g.opset, g.tolerance = g.choice([11, 14, 21, 23]), 16
    g.node(g.input(dtype, shape), g.weights(dtype, shape[-1:]), axis=axis, epsilon=g.maybe(0.1))


@generator("SkipLayerNormalization SkipSimplifiedLayerNormalization", weight=4)
def skip_norm(g):
    shape, dtype = [g.size(), g.size(), g.randint(4, 8)], g.choice([F, F, "float16"])
    vectors = [optional(g, lambda: g.weights(dtype, shape[-1:])) for _ in range(2)]
    g.tolerance, g.may_be_empty = 512 if dtype == F else 16, False
    runtime_node(
        g,
        g.input(dtype, shape, (-3, 3)),
        g.input(dtype, g.choice([shape, shape[1:]]), (-3, 3)),
        g.weights(dtype, shape[-1:]),
        *vectors[: 1 if "Simplified" in g.op else 2],
        outputs=4,
        epsilon=g.maybe(0.1),
    )
    del g.outputs[1:3]  # statistics, which the CPU does not compute
    g.nodes[-1].output[1:3] = ["", ""]


@generator("EmbedLayerNormalization", weight=2)
def embed_norm(g):
    shape, has_segments = [g.size(), g.size()], g.chance()
    g.tolerance, g.may_be_empty = 256, False
    runtime_node(
        g,
        g.input("int32", shape, (0, 4)),
        g.input("int32", shape, (0, 1)) if has_segments else None,
        *(g.weights(F, [5, 6]), g.weights(F, [8, 6])),
        g.weights(F, [2, 6]) if has_segments else None,
        *(g.weights(F, [6]), g.weights(F, [6])),
        optional(g, lambda: g.input("int32", shape, (0, 1))),
        optional(g, lambda: g.input("int32", g.choice([shape, [1, shape[1]]]), (0, 7))),
        outputs=3,
        dtypes=[F, "int32", F],
        epsilon=g.maybe(0.1),
    )


@generator("FusedMatMul TransposeMatMul", weight=3)
def fused_matmul(g):
    batch, rows, depth, width = g.shape(0, 2), g.size(), g.randint(1, 4), g.size()
    operands, attributes = [], {}
    for side, matrix in (("A", [rows, depth]), ("B", [depth, width])):
        is_swapped, is_batch_second = (
            g.chance(),
            bool(batch) and g.op == "FusedMatMul" and g.chance(),
        )
        first, second = matrix[::-1] if is_swapped else matrix
        shape = [first, *batch, second] if is_batch_second else [*batch, first, second]
        operands.append(g.input(F, shape, (-2, 2)))
        attributes[f"trans{side}"] = int(is_swapped)
        attributes[f"transBatch{side}"] = 1 if is_batch_second else None
    g.tolerance, g.may_be_empty = 16, False
    runtime_node(g, *operands, alpha=g.maybe(0.3), **attributes)


@generator("FusedConv", weight=2)
def fused_conv(g):
    name, parameters = g.choice(
        [
            *[(name, None) for name in (None, "Relu", "Tanh", "Sigmoid")],
            *[("LeakyRelu", [0.2]), ("Clip", [-0.5, 1.0]), ("HardSigmoid", [0.3, 0.4])],
        ]
    )
    g.tolerance = 32
    runtime_node(
        g,
        *(g.input(F, [2, 2, 4, 4], (-1, 1)), g.weights(F, [3, 2, 3, 3])),
        optional(g, lambda: g.weights(F, [3])),
        optional(g, lambda: g.input(F, [2, 3, 4, 4], (-1, 1))),
        pads=[1] * 4,
        activation=name,
        activation_params=parameters,
    )


@generator("FusedGemm", weight=2)
def fused_gemm(g):
    name, keys = g.choice(
        [
            *[(name, "") for name in ("Relu", "Tanh", "Sigmoid", "Softplus", "Softsign")],
            *[(name, "alpha") for name in ("Elu", "LeakyRelu", "ThresholdedRelu")],
            *[("HardSigmoid", "alpha beta"), ("Selu", "alpha gamma")],
            *[("ScaledTanh", "alpha beta"), ("ParametricSoftplus", "alpha beta")],
        ]
    )
    g.tolerance = 32
    runtime_node(
        g,
        *(g.input(F, [3, 3], (-2, 2)), g.weights(F, [3, 3])),
        optional(g, lambda: g.weights(F, [3])),
        **{"alpha": g.maybe(0.5), "beta": g.maybe(2.0), "transB": g.maybe(0, 1)},
        activation=name,
        **{f"activation_{key}": g.uniform(0.2, 0.9) for key in keys.split()},
    )


@generator("ImageScaler Scale Affine ScaledTanh ParametricSoftplus Crop")
def withdrawn(g):
    attributes = {
        "ImageScaler": {"scale": g.maybe(0.5), "bias": [0.5, -1.0, 2.0]},
        "Scale": {"scale": 0.3},
        "Crop": {"border": [g.randint(0, 1) for _ in range(4)], "scale": g.maybe([2, 3])},
    }.get(g.op, {"alpha": 0.7, "beta": 1.5})
    g.opset, g.target, g.tolerance = g.choice([7, 8]), g.choice([9, 13, 18]), 16
    g.node(g.input(F, [g.size(), 3, 4, 5], (-3, 3)), **attributes)


def _key_mask(g, batch, steps, keys):
    forms = [
        lambda: None,
        lambda: g.input("int32", [batch], (0, keys), has_rank=True),
        lambda: g.input("int32", [batch, keys], (0, 1), has_rank=True),
        lambda: g.input("int32", [batch, steps, keys], (0, 1), has_rank=True),
    ]
    if g.op != "MultiHeadAttention":
        forms.append(lambda: g.input("int32", [2 * batch], (0, keys), has_rank=True))
    return g.choice(forms)()


def _attention_attributes(g, heads):
    """A small filter value, since -10,000 leaves a row that is all masked only three digits."""
    g.tolerance, g.may_be_empty = 256, False
    return {
        "num_heads": heads,
        "unidirectional": g.maybe(0, 1),
        "scale": g.maybe(0.3),
        "mask_filter_value": -20.0,
    }


@generator("Attention QAttention", weight=6)
def packed_attention(g):
    batch, steps, heads, size, before = g.size(1, 2), *(g.randint(1, 3) for _ in range(4))
    has_past, width = g.chance(), heads * size
    keys = steps + before * has_past
    past = g.input(F, [2, batch, heads, before, size], (-1, 1)) if has_past else None
    bias, mask = g.weights(F, [3 * width]), _key_mask(g, batch, steps, keys)
    if g.op == "Attention":
        operands = g.input(F, [batch, steps, 4], (-1, 1)), g.weights(F, [4, 3 * width], -1, 1), bias
        added = g.input(F, [batch, heads, steps, keys], (-1, 1)) if g.chance(0.3) else None
        operands += mask, past, None if has_past else added
    else:
        weights = g.constant(g.numpy.integers(-60, 60, [4, 3 * width]), "int8")
        operands = g.input("uint8", [batch, steps, 4], (0, 255)), weights, bias
        operands += g.constant(0.01, F), g.constant(0.01, F), mask
        operands += g.constant(120, "uint8"), g.constant(0, "int8"), past
    attributes = _attention_attributes(g, heads)
    runtime_node(g, *operands, outputs=1 + has_past, dtypes=[F, F], **attributes)


@generator("MultiHeadAttention", weight=6)
def multi_head_attention(g):
    batch, steps, heads, size, before = g.size(1, 2), *(g.randint(1, 3) for _ in range(4))
    has_past, width = g.chance(0.4), heads * size
    new = steps if has_past else g.randint(1, 4)
    is_cached, keys = not has_past and g.chance(0.3), new + before * has_past
    kv_shape = [batch, heads, new, size] if is_cached else [batch, new, width]
    runtime_node(
        g,
        g.input(F, [batch, steps, width], (-1, 1)),
        *(g.input(F, kv_shape, (-1, 1)) for _ in range(2)),
        optional(g, lambda: g.weights(F, [3 * width])),
        _key_mask(g, batch, steps, keys),
        optional(g, lambda: g.input(F, [1, heads, steps, keys], (-1, 1))),
        *(g.input(F, [batch, heads, before, size], (-1, 1)) for _ in range(2 * has_past)),
        outputs=3 if has_past else 1,
        **_attention_attributes(g, heads),
    )


@generator("RotaryEmbedding", weight=3)
def rotary(g):
    batch, steps, heads, half = g.size(1, 2), g.size(1, 3), g.randint(1, 3), g.randint(1, 3)
    size = 2 * half + g.choice([0, 0, 2])
    is_partial = size > 2 * half
    shape = [batch, steps, heads * size] if g.chance() else [batch, heads, steps, size]
    g.tolerance, g.may_be_empty = 8, False
    runtime_node(
        g,
        g.input(F, shape, (-2, 2)),
        g.input("int64", g.choice([[1], [batch, steps]]), (0, 3)),
        *(g.weights(F, [12, half], -1, 1) for _ in range(2)),
        interleaved=g.maybe(0, 1),
        num_heads=heads if is_partial else g.maybe(heads),
        rotary_embedding_dim=2 * half if is_partial else None,
    )


@generator("GroupQueryAttention", weight=8)
def group_query_attention(g):
    kv_heads, size = g.randint(1, 2), 16
    heads, is_prompt = kv_heads * g.randint(1, 2), g.chance()
    steps = g.randint(1, 4)
    batch = g.randint(1, 2) if is_prompt or steps == 1 else 1
    before = 0 if is_prompt else g.randint(1, 3)
    total, room = before + steps, before + g.choice([0, 0, steps + 2])
    lengths = [total, *(g.randint(1, total) for _ in range(batch - 1))]
    has_past, is_rotary, is_causal = not is_prompt or g.chance(), g.chance(), g.chance(0.8)

    def data(count):
        return g.input(F, [batch, steps, count * size], (-1, 1))

    qkv = (data(heads), data(kv_heads), data(kv_heads)) if g.chance() else None
    ids = g.numpy.integers(0, 4, [batch, 1]) + np.arange(steps)
    g.tolerance, g.departs = 64, lambda *_: is_prompt and min(lengths) < total
    runtime_node(
        g,
        *(qkv or (data(heads + 2 * kv_heads), None, None)),
        *(g.input(F, [batch, kv_heads, room, size], (-1, 1)) if has_past else None for _ in "kv"),
        g.operand([length - 1 for length in lengths], "int32", run_time=0.7),
        g.operand(total, "int32"),
        *(g.weights(F, [12, size // 2], -1, 1) if is_rotary else None for _ in range(2)),
        g.operand(ids) if is_rotary and g.chance(0.3) else None,
        g.input(F, [1, heads, steps, total], (-1, 1)) if g.chance(0.3) else None,
        g.weights(F, [heads]) if g.chance(0.2) else None,
        outputs=3,
        **{"num_heads": heads, "kv_num_heads": kv_heads, "do_rotary": int(is_rotary)},
        **{
            "rotary_interleaved": g.maybe(0, 1),
            "scale": g.maybe(0.3),
            "softcap": g.maybe(0.0, 0.8),
        },
        local_window_size=g.maybe(-1, 2) if is_causal else None,
        causal=None if is_causal else 0,
        smooth_softmax=1 if g.chance(0.2) else None,
    )
