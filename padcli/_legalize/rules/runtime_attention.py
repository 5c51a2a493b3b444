"""ONNX Runtime's Attention, MultiHeadAttention and RotaryEmbedding."""

from __future__ import annotations

import itertools

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.attention_parts import (
    exceeds,
    float_positions,
    rotated,
    scaled_scores,
    split_heads,
    weighted_values,
)
from padcli._legalize.extensions import (
    FLOAT,
    INT,
    INTS,
    check_rank,
    extension,
    positive_attribute,
    require_default,
)
from padcli._legalize.quantized_floats import CAVEATS, centred, lined_up, note_lost_quantization
from padcli._legalize.require import require_dtype, require_rank, require_size
from padcli._legalize.rules.quantized_products import scaled_product
from padcli._rewrite.builder import END
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs

_SHARED = {"mask_filter_value": FLOAT, "num_heads": INT, "scale": FLOAT, "unidirectional": INT}
_PACKED = {
    **_SHARED,
    **dict.fromkeys(("do_rotary", "past_present_share_buffer", "rotary_embedding_dim"), INT),
    "qkv_hidden_sizes": INTS,
}
_DEFAULT_FILTER_VALUE = -10000.0
_LOWEST = float(np.finfo(np.float32).min)


@extension("Attention", "x weights bias? mask_index? past? attention_bias?", _PACKED)
def packed_attention(b: Rewriter, node: Node) -> Outputs:
    """Becomes MatMul, Split and Softmax."""
    qkv, bias = b.add("MatMul", node.operand(0), node.operand(1)), node.input(2)
    qkv = b.add("Add", qkv, bias) if bias else qkv
    return _from_packed(b, node, qkv, node.input(3), node.input(4), node.input(5))


@extension(
    "QAttention",
    "x weights bias x_scale weight_scale mask_index? x_zero_point? weight_zero_point? past?",
    _PACKED,
    caveats=CAVEATS,
)
def quantized_attention(b: Rewriter, node: Node) -> Outputs:
    """Becomes MatMul, Split and Softmax on floats."""
    note_lost_quantization(b)
    x, weights, bias, scale, weight_scale = map(node.operand, range(5))
    left, right = centred(b, x, node.input(6)), centred(b, weights, node.input(7))
    qkv = scaled_product(b, left, right, lined_up(b, scale), weight_scale, bias)
    qkv = b.cast(qkv, require_dtype(bias))
    return _from_packed(b, node, qkv, node.input(5), node.input(8), None)


def _from_packed(
    b: Rewriter, node: Node, qkv: Value, mask: Value | None, past: Value | None, bias: Value | None
) -> Outputs:
    require_default(node, do_rotary=0, past_present_share_buffer=0)
    check_rank(node.operand(0), 3)
    check_rank(past, 5)
    heads, widths = positive_attribute(node, "num_heads"), node.get("qkv_hidden_sizes")
    if not widths:
        widths = [require_size(node.operand(1), 1, "its weights are cut in three") // 3] * 3
    if len(widths) != 3:
        raise CannotConvertError("its qkv_hidden_sizes are not three numbers")
    bounds = itertools.pairwise([0, *itertools.accumulate(widths)])
    q, k, v = (split_heads(b, b.slice(qkv, 2, *each), heads) for each in bounds)
    if past is not None:
        k = b.add("Concat", b.add("Gather", past, b.ints(0), axis=0), k, axis=2)
        v = b.add("Concat", b.add("Gather", past, b.ints(1), axis=0), v, axis=2)
    last_seen = _last_keys_seen(b, node, q, past and b.size(past, 3))
    y = _attended(b, node, (q, k, v), mask, bias, last_seen)
    return y, b.add("Concat", b.unsqueeze(k, 0), b.unsqueeze(v, 0), axis=0)


@extension(
    "MultiHeadAttention",
    "query key value bias? key_padding_mask? attention_bias? past_key? past_value?",
    _SHARED,
)
def multi_head_attention(b: Rewriter, node: Node) -> Outputs:
    """Becomes MatMul and Softmax."""
    heads, bias = positive_attribute(node, "num_heads"), node.input(3)
    query, key, value = map(node.operand, range(3))
    if require_rank(query) != 3 or require_rank(key, value) not in (3, 4):
        raise CannotConvertError("padcli has no rule for its packed inputs")
    starts = [0, 0, 0, END]
    if bias is not None:
        width = require_size(query, 2, "its bias is cut in three")
        starts = [0, width, 2 * width, END]

    def in_heads(x: Value, index: int) -> Value:
        if index and require_rank(key, value) == 4:  # a cache, which has its bias already
            return x
        if bias is not None:
            x = b.add("Add", x, b.slice(bias, 0, starts[index], starts[index + 1]))
        return split_heads(b, x, heads)

    q, k, v = in_heads(query, 0), in_heads(key, 1), in_heads(value, 2)
    past_key, past_value = node.input(6), node.input(7)
    check_rank(past_key, 4)
    last_seen = _last_keys_seen(b, node, q, past_key and b.size(past_key, 2))
    if last_seen and (q.size_of(2) is None or q.size_of(2) != k.size_of(2)):
        # With more new keys than queries, ONNX Runtime lets the last query see them all.
        count = b.cast(b.size(q, 2), TensorProto.FLOAT)
        rows = b.unsqueeze(float_positions(b, b.size(q, 2)), 1)
        is_last = exceeds(b, b.add("Add", rows, b.scalar(2)), count)
        reach = b.add("Mul", is_last, b.cast(b.size(k, 2), TensorProto.FLOAT))
        last_seen = b.add("Add", last_seen, reach)
    if past_key and past_value:
        if not all([*node.outputs, None, None][1:3]):
            raise CannotConvertError("it takes a past, but returns no present")
        k, v = b.add("Concat", past_key, k, axis=2), b.add("Concat", past_value, v, axis=2)
    return _attended(b, node, (q, k, v), node.input(4), node.input(5), last_seen), k, v


def _last_keys_seen(b: Rewriter, node: Node, q: Value, past_length: Value | None) -> Value | None:
    """For each query, as a column; None unless the node is unidirectional."""
    if not node.get("unidirectional", 0):
        return None
    own = b.unsqueeze(float_positions(b, b.size(q, 2)), 1)
    return b.add("Add", own, b.cast(past_length, TensorProto.FLOAT)) if past_length else own


def _attended(
    b: Rewriter,
    node: Node,
    qkv: tuple[Value, Value, Value],
    mask: Value | None,
    bias: Value | None,
    last_seen: Value | None,
) -> Value:
    q, k, v = qkv
    scores = scaled_scores(b, node, q, k)
    terms = [b.cast(bias, TensorProto.FLOAT)] if bias else []
    if mask is not None:
        penalty = b.scalar(node.get("mask_filter_value", _DEFAULT_FILTER_VALUE))
        terms.append(b.add("Mul", _masked_keys(b, mask, q, k), penalty))
    if last_seen is not None:
        is_later = exceeds(b, float_positions(b, b.size(k, 2)), last_seen)
        terms.append(b.add("Mul", is_later, b.scalar(_LOWEST)))
    if terms:
        total = terms[0]
        for term in terms[1:]:
            total = b.add("Add", total, term)
        scores = b.add("Add", scores, total)
    y = weighted_values(b, b.add("Softmax", scores, axis=3), v)
    return b.cast(y, require_dtype(q))


def _masked_keys(b: Rewriter, mask: Value, q: Value, k: Value) -> Value:
    """1 for a key that the mask hides and else 0, in a shape that broadcasts to the scores."""
    rank, numbers = require_rank(mask), b.cast(mask, TensorProto.FLOAT)
    if rank in (2, 3):
        return b.unsqueeze(exceeds(b, b.scalar(1), numbers), *range(1, 5 - rank))
    batch, count = q.size_of(0), mask.size_of(0)
    if rank != 1 or (batch and count and count not in (batch, 2 * batch)):
        raise CannotConvertError("padcli has no rule for its form of mask")
    # A row of ends, which a row of starts may follow.
    bounds = b.reshape(numbers, -1, b.size(q, 0), 1, 1)
    keys = float_positions(b, b.size(k, 2))

    def row(start: int, end: int) -> Value:
        return b.reshape(b.slice(bounds, 0, start, end), -1, 1, 1, 1)

    is_after = exceeds(b, b.add("Add", keys, b.scalar(1)), row(0, 1))
    if batch and count == batch:
        return is_after
    has_starts = b.cast(b.add("Sub", b.size(bounds, 0), b.ints([1])), TensorProto.FLOAT)
    return b.add("Max", is_after, exceeds(b, b.add("Mul", row(-1, END), has_starts), keys))


@extension(
    "RotaryEmbedding",
    "x position_ids cos_cache sin_cache",
    {
        **dict.fromkeys(("interleaved", "is_packed_batching", "num_heads"), INT),
        **{"rotary_embedding_dim": INT, "scale": FLOAT},
    },
)
def runtime_rotary_embedding(b: Rewriter, node: Node) -> Outputs:
    """Becomes the standard RotaryEmbedding."""
    require_default(node, scale=1.0, is_packed_batching=0)
    x, positions, cos, sin = map(node.operand, range(4))
    check_rank(x, 3, 4)
    is_flat, heads = require_rank(x) == 3, node.get("num_heads", 0)
    width = node.get("rotary_embedding_dim", 0)
    if is_flat and not width:  # then the cache says how large a head is, whatever num_heads does
        head_size = 2 * require_size(cos, 1, "its cache gives the size of a head")
        heads = require_size(x, 2, "it is cut into heads") // max(head_size, 1)
    if require_rank(positions) < 2:  # that of the first step
        positions = b.add("Add", b.positions(b.size(x, 1 if is_flat else 2)), positions)
    return rotated(
        b,
        x,
        cos,
        sin,
        positions,
        interleaved=node.get("interleaved"),
        num_heads=heads if is_flat else None,
        rotary_embedding_dim=width or None,
    )
