"""ONNX Runtime's GroupQueryAttention.

Its cache is not simply appended to: each sequence of a batch has a length of its own, and the
cache may be a buffer with room to spare. So the new rows are put in place by a product with a
matrix of zeros and ones.
"""

from __future__ import annotations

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
    STRING,
    check_rank,
    extension,
    positive_attribute,
    require_default,
)
from padcli._legalize.require import require_dtype, require_size
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs
from padcli._spec.caveats import Caveat

_REAL = TensorProto.FLOAT
_LOWEST = float(np.finfo(np.float32).min)


@extension(
    "GroupQueryAttention",
    "query key? value? past_key? past_value? seqlens_k total_sequence_length cos_cache? sin_cache? "
    "position_ids? attention_bias? head_sink?",
    {
        **dict.fromkeys(("causal", "do_rotary", "kv_num_heads", "local_window_size"), INT),
        **dict.fromkeys(("num_heads", "qk_output", "rotary_interleaved", "smooth_softmax"), INT),
        **dict.fromkeys(("k_quant_type", "v_quant_type"), STRING),
        **dict.fromkeys(("qk_norm_epsilon", "scale", "softcap"), FLOAT),
        "sliding_window_cache": INT,
    },
    caveats=[Caveat.NAN, Caveat.INFINITY, Caveat.KERNEL],
)
def group_query_attention(b: Rewriter, node: Node) -> Outputs:
    """Becomes MatMul, Softmax and masks."""
    require_default(node, k_quant_type="NONE", v_quant_type="NONE", sliding_window_cache=0)
    heads, kv_heads = (positive_attribute(node, name) for name in ("num_heads", "kv_num_heads"))
    if heads % kv_heads:
        raise CannotConvertError("its kv_num_heads does not divide its num_heads")
    for caveat in (Caveat.NAN, Caveat.INFINITY):
        b.caveat(caveat, "one such element spreads through the cache", *node.inputs[:5])
    for index in (3, 4, 10):  # the past, and the bias
        check_rank(node.input(index), 4)
    dtype = require_dtype(node.operand(0))
    q, k, v = _in_heads(b, node, heads, kv_heads)

    steps, total = b.size(q, 2), b.reshape(b.cast(node.operand(6), TensorProto.INT64), 1)
    new_count = b.cast(steps, _REAL)
    # One number for each sequence, as [batch, 1, 1, 1].
    lengths = b.add("Add", b.reshape(b.cast(node.operand(5), _REAL), -1, 1, 1, 1), b.scalar(1))
    starts = b.add("Relu", b.add("Sub", lengths, new_count))  # a padded prompt starts at 0
    positions = b.add("Add", starts, b.unsqueeze(float_positions(b, steps), 1))
    if node.get("do_rotary", 0):
        ids = _position_ids(b, node, positions, exceeds(b, b.cast(total, _REAL), new_count))
        q, k = (_with_positions(b, node, x, ids) for x in (q, k))

    past_key, past_value = node.input(3), node.input(4)
    room = total
    if past_key is not None:
        room = b.cast(
            b.add("Max", b.cast(total, _REAL), b.cast(b.size(past_key, 2), _REAL)),
            TensorProto.INT64,
        )
    slots = float_positions(b, room)
    is_later = exceeds(b, slots, positions)
    # [batch, 1, slots, steps]: 1 where a step's row goes
    is_own = b.add("Sub", exceeds(b, b.add("Add", slots, b.scalar(1)), positions), is_later)
    placement = b.add("Transpose", is_own, perm=[0, 1, 3, 2])
    is_kept = exceeds(b, starts, b.unsqueeze(slots, 1))
    k, v = (
        _present(b, past, new, room, placement, is_kept)
        for past, new in ((past_key, k), (past_value, v))
    )

    hidden = exceeds(b, b.add("Add", slots, b.scalar(1)), lengths)
    if node.get("causal", 1):
        hidden = b.add("Max", hidden, is_later)
    if (window := node.get("local_window_size", -1)) >= 0:
        if room.const_value is None or room.const_value.item() > window:
            b.caveat(Caveat.KERNEL, "kernels differ on the edge of a window, and on padding")
        first_seen = b.add("Sub", positions, b.scalar(window - 1))
        hidden = b.add("Max", hidden, exceeds(b, first_seen, slots))
    weights = _weights(b, node, q, _for_each_head(b, k, heads, kv_heads), hidden, room)
    y = weighted_values(b, weights, _for_each_head(b, v, heads, kv_heads))
    return [b.cast(result, dtype) for result in (y, k, v)]


def _in_heads(b: Rewriter, node: Node, heads: int, kv_heads: int) -> list[Value]:
    query, key, value = node.operand(0), node.input(1), node.input(2)
    if key and value:
        return [
            split_heads(b, *each) for each in ((query, heads), (key, kv_heads), (value, kv_heads))
        ]
    packed = split_heads(b, query, heads + 2 * kv_heads)
    bounds = (0, heads), (heads, heads + kv_heads), (heads + kv_heads, heads + 2 * kv_heads)
    return [b.slice(packed, 1, start, end) for start, end in bounds]


def _position_ids(b: Rewriter, node: Node, positions: Value, is_continued: Value) -> Value:
    """As [batch, steps]. Of the `position_ids` of a prompt, only the very first counts."""
    chosen = b.reshape(positions, 0, -1)
    if given := node.input(9):
        ids = b.cast(given, _REAL)
        counted = b.add("Add", chosen, b.slice(b.reshape(ids, -1), 0, 0, 1))
        chosen = b.add("Add", counted, b.add("Mul", b.add("Sub", ids, counted), is_continued))
    return b.cast(chosen, TensorProto.INT64)


def _with_positions(b: Rewriter, node: Node, x: Value, ids: Value) -> Value:
    cos, sin = node.input(7), node.input(8)
    if cos is None or sin is None:
        raise CannotConvertError("it has do_rotary, but no cos_cache and sin_cache")
    width = 2 * require_size(cos, 1, "its cache says how much of a head is rotated")
    interleaved = node.get("rotary_interleaved")
    return rotated(b, x, cos, sin, ids, interleaved=interleaved, rotary_embedding_dim=width)


def _present(
    b: Rewriter, past: Value | None, new: Value, room: Value, placement: Value, is_kept: Value
) -> Value:
    """The rows of the past that are in use, then the new ones, then zeros."""
    placed = b.add("MatMul", placement, b.cast(new, _REAL))
    if past is None or past.size_of(2) == 0:
        return placed
    missing = b.add("Sub", room, b.size(past, 2))
    padded = b.add("Pad", b.cast(past, _REAL), b.vector(b.ints([0] * 6), missing, 0))
    return b.add("Add", b.add("Mul", padded, is_kept), placed)


def _for_each_head(b: Rewriter, x: Value, heads: int, kv_heads: int) -> Value:
    if heads == kv_heads:
        return x
    return b.add("Gather", x, b.ints(head * kv_heads // heads for head in range(heads)), axis=1)


def _weights(b: Rewriter, node: Node, q: Value, k: Value, hidden: Value, room: Value) -> Value:
    scores = scaled_scores(b, node, q, k)
    if softcap := node.get("softcap", 0.0):
        cap = b.scalar(softcap)
        scores = b.add("Mul", b.add("Tanh", b.add("Div", scores, cap)), cap)
    if bias := node.input(10):
        missing = b.add("Sub", room, b.size(bias, 3))
        padded = b.add("Pad", b.cast(bias, _REAL), b.vector(b.ints([0] * 7), missing))
        scores = b.add("Add", scores, padded)
    scores = b.add("Add", scores, b.add("Mul", hidden, b.scalar(_LOWEST)))
    sink = node.input(11)
    if sink is None and node.get("smooth_softmax", -1) != 1:
        return b.add("Softmax", scores, axis=3)
    # One more score for each head takes its share of the sum, and has no value.
    extra = b.reshape(b.cast(sink, _REAL), -1, 1, 1) if sink else b.scalar(0)
    column = b.add("Expand", extra, b.vector(*(b.size(scores, axis) for axis in range(3)), 1))
    return b.slice(b.add("Softmax", b.add("Concat", scores, column, axis=3), axis=3), 3, 0, -1)
