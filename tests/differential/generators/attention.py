"""Attention and RotaryEmbedding."""

import numpy as np

from tests.differential.draw import generator


@generator("Attention", weight=8)
def attention(g):
    dtype = g.choice(["float32", "float32", "float16"])
    batch, queries, keys = g.size(1, 2), g.size(), g.size()
    kv_heads, width = g.randint(1, 2), g.choice([2, 4])
    heads, is_flat = kv_heads * g.randint(1, 2), g.chance(0.3)
    values = None if g.chance(0.3) else (-2, 2)

    def data(count, length, flat=is_flat):
        shape = [batch, length, count * width] if flat else [batch, count, length, width]
        return g.input(dtype, shape, values)

    past = g.randint(1, 2) if g.chance(0.3) else 0
    has_lengths = not past and g.opset >= 24 and g.chance(0.2)
    is_mask_short = g.opset >= 25 and g.chance(0.2)
    if past or has_lengths or is_mask_short:  # or the mask and the lengths would no longer fit
        keys = int(keys)
    operands = [data(heads, queries), data(kv_heads, keys), data(kv_heads, keys), None]
    if g.chance(0.6):
        total = keys + past if past else keys
        if is_mask_short:
            total = g.randint(1, total)
        shape = [*g.choice([[], [batch, 1], [1, heads]]), queries, total]
        operands[3] = _mask(g, dtype, shape)
    if past:
        operands += [data(kv_heads, past, False), data(kv_heads, past, False)]
    elif has_lengths:
        operands += [None, None, g.input("int64", [batch], (1, keys))]
    outputs = g.choice([3, 3, 4]) if past else 1
    g.tolerance = 16 if dtype == "float16" else 64 if values else 20000
    is_causal, mode = g.maybe(0, 1), g.maybe(0, 1, 2, 3) if outputs == 4 else None

    def departs(q, k, _, *others):
        is_lowest = [(x == np.finfo(dtype).min).any() for x in others if x.dtype == dtype]
        is_lone_query = is_causal and past and q.shape[-2] == 1 < k.shape[-2]
        overflows = dtype == "float16" and max(np.abs(x).max(initial=0) for x in (q, k)) >= 100
        return any(is_lowest) or is_lone_query or overflows or mode == 2

    g.departs = departs
    g.node(
        *operands,
        outputs=outputs,
        q_num_heads=heads if is_flat else None,
        kv_num_heads=kv_heads if is_flat else None,
        is_causal=is_causal,
        scale=g.maybe(0.25, 1.0),
        softcap=g.maybe(0.0, 0.0, 2.0),
        qk_matmul_output_mode=mode,
        left_window_size=g.maybe(-1, -1, 1, since=25),
        right_window_size=g.maybe(-1, -1, 1, since=25),
    )


def _mask(g, dtype, shape):
    if g.chance():
        return g.input("bool", shape)
    hidden = g.choice([-np.inf, np.finfo(dtype).min, -30])

    def values(rng, sizes):
        return np.where(rng.random(sizes) < 0.4, hidden, rng.uniform(-1, 1, sizes))

    return g.input(dtype, shape, values)


@generator("RotaryEmbedding", weight=3)
def rotary_embedding(g):
    dtype, batch, length = g.choice(["float32", "float16"]), g.size(1, 2), g.size()
    heads, width, is_flat = g.randint(1, 3), g.choice([4, 6]), g.chance()
    rotated = g.maybe(0, 2, width)
    x = g.input(dtype, [batch, length, heads * width] if is_flat else [batch, heads, length, width])
    has_ids, half = g.chance(), (rotated or width) // 2
    caches = [
        g.input(dtype, [9, half] if has_ids else [batch, length, half], (-1, 1)) for _ in "cs"
    ]
    g.tolerance = 16
    g.node(
        x,
        *caches,
        g.input("int64", [batch, length], (0, 8)) if has_ids else None,
        interleaved=g.maybe(0, 1),
        rotary_embedding_dim=rotated,
        num_heads=heads if is_flat else None,
    )
