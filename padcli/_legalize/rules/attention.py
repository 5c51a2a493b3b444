"""Attention and RotaryEmbedding."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    are_equal_sizes,
    constant_of,
    require_dtype,
    require_rank,
)
from padcli._legalize.rules.attention_kernels import CAVEATS, declare_kernel_caveats
from padcli._rewrite.builder import END
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade, expansion, upgrade
from padcli._spec.caveats import Caveat

_SWAP_HEADS = [0, 2, 1, 3]


@upgrade("Attention", to=24, needs_facts=True)
def attention_23_24(b: Rewriter, node: Node) -> None:
    """Expands a mask whose last size may be 1, which would now be padded instead."""
    mask, past_key = node.input(3), node.input(4)
    if mask is None or (mask.shape and (mask.shape[-1] or 0) > 1):
        return
    length = b.add("Shape", node.operand(1), start=-2, end=-1)
    if past_key is not None:
        length = b.add("Add", length, b.add("Shape", past_key, start=-2, end=-1))
    b.set_inputs(*node.inputs[:3], b.add("Expand", mask, length), *node.inputs[4:])


@upgrade("Attention", to=25, needs_facts=True, caveats=CAVEATS)
def attention_24_25(b: Rewriter, node: Node) -> None:
    """Stays, but ONNX Runtime computes it in another way."""
    declare_kernel_caveats(b, node)


@downgrade("Attention", below=25, caveats=[*CAVEATS, Caveat.EMPTY])
def attention_25_24(b: Rewriter, node: Node) -> Outputs:
    """A window needs the expansion."""
    if max(_window(node)) >= 0:
        return attention(b, node)
    if node.input(6) and b.target_opset < 24:
        return attention(b, node)  # at once, so that the kernel of version 24 plays no part
    declare_kernel_caveats(b, node)
    b.caveat(Caveat.EMPTY, "ONNX Runtime rejects them up to opset 24", *node.inputs[:2])
    if b.target_opset >= 24 and not node.input(6):  # the kernel takes a short mask only with that
        _pad_mask(b, node)
    b.set(left_window_size=None, right_window_size=None)
    return None


def _window(node: Node) -> tuple[int, int]:
    return node.get("left_window_size", -1), node.get("right_window_size", -1)


@downgrade("Attention", below=24, caveats=CAVEATS)
def attention_24_23(b: Rewriter, node: Node) -> Outputs:
    """A short mask is padded; `nonpad_kv_seqlen` needs the expansion."""
    if node.input(6):
        return attention(b, node)
    _pad_mask(b, node)
    return None


def _pad_mask(b: Rewriter, node: Node) -> None:
    mask = node.input(3)
    if mask is None or _covers_all_keys(node, mask):
        return
    total = b.size(node.operand(1), -2)
    if past := node.input(4):
        total = b.add("Add", total, b.size(past, -2))
    b.set_inputs(*node.inputs[:3], _padded_mask(b, mask, total), *node.inputs[4:6])


def _covers_all_keys(node: Node, mask: Value) -> bool:
    return node.input(4) is None and are_equal_sizes(mask, -1, node.operand(1), -2)


def _padded_mask(b: Rewriter, mask: Value, total: Value) -> Value:
    missing = b.add("Sub", total, b.size(mask, -1))
    if missing.const_value is not None and not missing.const_value.any():
        return mask
    dtype = require_dtype(mask)
    if dtype not in (
        TensorProto.BOOL,
        TensorProto.FLOAT16,
        TensorProto.FLOAT,
        TensorProto.DOUBLE,
        TensorProto.BFLOAT16,
    ):
        raise CannotConvertError("its mask holds integers and may be short")
    fill = None if dtype == TensorProto.BOOL else b.scalar(-math.inf, dtype)
    return b.add("Pad", mask, b.vector(0, missing), fill, b.ints([-1]))


@expansion("Attention", lowest_opset=9, caveats=CAVEATS)
def attention(b: Rewriter, node: Node) -> Outputs:
    """Becomes MatMul, Softmax and masks."""
    q, k, v = (node.operand(index) for index in range(3))
    dtype, is_flat = require_dtype(q, k), require_rank(q, k, v) == 3
    if node.opset < 25:
        declare_kernel_caveats(b, node)
    if is_flat:
        q = _split_heads(b, q, node.get("q_num_heads"))
        k, v = (_split_heads(b, x, node.get("kv_num_heads")) for x in (k, v))
    if past_key := node.input(4):
        k = b.add("Concat", past_key, k, axis=2)
    if past_value := node.input(5):
        v = b.add("Concat", past_value, v, axis=2)

    # Each factor takes the root of the scale, so that float16 does not overflow.
    scale = node.get("scale")
    if scale is None:
        head_size = b.cast(b.reshape(b.size(q, 3)), TensorProto.DOUBLE)
        root = b.add(
            "Div", b.scalar(1, TensorProto.DOUBLE), b.add("Sqrt", b.add("Sqrt", head_size))
        )
    else:
        root = b.scalar(math.sqrt(abs(scale)), TensorProto.DOUBLE)
    root = b.cast(root, dtype)
    keys = b.add("Transpose", _for_each_query_head(b, k, q), perm=[0, 1, 3, 2])
    signed = b.add("Neg", root) if scale is not None and scale < 0 else root
    stages = [b.add("MatMul", b.add("Mul", q, signed), b.add("Mul", keys, root))]

    scores = stages[0]
    if softcap := node.get("softcap", 0.0):
        cap = b.scalar(softcap, dtype)
        scores = b.add("Mul", b.add("Tanh", b.add("Div", scores, cap)), cap)
    bias = _bias(b, node, q, k)
    stages += [scores, b.add("Add", scores, bias) if bias else scores]
    precision = node.get("softmax_precision") or dtype
    logits, is_masked = stages[2], None
    if bias is not None and _may_mask_whole_row(node, bias):
        best = b.add("ReduceMax", bias, b.ints([-1]))
        is_masked = b.add("Equal", best, b.scalar(-math.inf, dtype))
        # Softmax would give NaN for such a row, which the expansions of Where do not hide.
        logits = b.add("Add", scores, b.add("Where", is_masked, b.scalar(0, dtype), bias))
    weights = b.cast(b.add("Softmax", b.cast(logits, precision), axis=3), dtype)
    if is_masked is not None:
        weights = b.add("Where", is_masked, b.scalar(0, dtype), weights)
    stages.append(weights)

    values = _for_each_query_head(b, v, q)
    y = b.add("MatMul", weights, b.cast(values, dtype))
    if is_flat:
        y = _merge_heads(b, y)
    mode = node.get("qk_matmul_output_mode", 0)
    if mode not in range(len(stages)):
        raise CannotConvertError(f"it has the unknown qk_matmul_output_mode {mode}")
    return y, k, v, stages[mode]


def _split_heads(b: Rewriter, x: Value, heads: int | None, *, swap: bool = True) -> Value:
    if not heads:
        raise CannotConvertError("its data has three axes, and it does not say how many heads")
    split = b.reshape(x, 0, 0, heads, b.add("Div", b.size(x, 2), b.ints([heads])))
    return b.add("Transpose", split, perm=_SWAP_HEADS) if swap else split


def _merge_heads(b: Rewriter, x: Value) -> Value:
    hidden = b.add("Mul", b.size(x, 1), b.size(x, 3))  # -1 would fail on an empty sequence
    return b.reshape(b.add("Transpose", x, perm=_SWAP_HEADS), 0, 0, hidden)


def _for_each_query_head(b: Rewriter, x: Value, q: Value) -> Value:
    """Neighbouring query heads share a head of keys and values."""
    heads = b.size(q, 1)
    group = b.add("Div", heads, b.size(x, 1))
    if group.const_value is not None and group.const_value.item() == 1:
        return x
    return b.add("Gather", x, b.add("Div", b.positions(heads), group), axis=1)


def _bias(b: Rewriter, node: Node, q: Value, k: Value) -> Value | None:
    """What is added to the scores: the mask, with minus infinity where a key is out of sight."""
    dtype, total, mask = q.dtype or k.dtype, b.size(k, 2), node.input(3)
    hidden = _hidden_keys(b, node, q, total)
    bias = None
    if mask is not None and node.opset >= 24 and not _covers_all_keys(node, mask):
        mask = _padded_mask(b, mask, total)
    if mask is not None and require_dtype(mask) == TensorProto.BOOL:
        hidden.append(b.add("Not", mask))
    elif mask is not None:
        bias = b.cast(mask, dtype)
    if not hidden:
        return bias
    is_hidden = hidden[0]
    for other in hidden[1:]:
        is_hidden = b.add("Or", is_hidden, other)
    blocked = b.add("Where", is_hidden, b.scalar(-math.inf, dtype), b.scalar(0, dtype))
    return b.add("Add", bias, blocked) if bias else blocked


def _hidden_keys(b: Rewriter, node: Node, q: Value, total: Value) -> list[Value]:
    (left, right), valid, past = _window(node), node.input(6), node.input(4)
    if node.get("is_causal", 0):
        right = 0
    if left < 0 and right < 0 and valid is None:
        return []
    hidden, length = [], b.size(q, 2)
    key, query = b.positions(total), b.unsqueeze(b.positions(length), 1)
    if valid is not None:
        valid = b.unsqueeze(valid, 1, 2, 3)
        hidden.append(b.add("Not", b.add("Less", key, valid)))
    if past is not None:
        query = b.add("Add", query, b.size(past, 2))
    elif valid is not None:
        query = b.add("Add", query, b.add("Sub", valid, length))
    if right >= 0:
        hidden.append(b.add("Greater", key, b.add("Add", query, b.ints(right)) if right else query))
    if left >= 0:
        hidden.append(b.add("Less", key, b.add("Sub", query, b.ints(left))))
    return hidden


def _may_mask_whole_row(node: Node, bias: Value) -> bool:
    """Such a row gives zeros, where Softmax alone would give NaN."""
    if (known := constant_of(bias)) is not None:
        return bool(np.isneginf(np.atleast_1d(known).astype(np.float64)).all(axis=-1).any())
    return bool(node.input(3) or node.input(6)) or _window(node)[0] >= 0


@expansion("RotaryEmbedding")
def rotary_embedding(b: Rewriter, node: Node) -> Outputs:
    """Becomes Gather, Slice, arithmetic and Concat."""
    x, ids = node.operand(0), node.input(3)
    is_flat = require_rank(x) == 3
    if is_flat:
        x = _split_heads(b, x, node.get("num_heads"), swap=False)
    rotated, head_size = node.get("rotary_embedding_dim", 0), x.size_of(3)
    width = b.ints([rotated]) if rotated else b.size(x, 3)
    half = b.add("Div", width, b.ints([2]))
    factors = []
    for cache in (node.operand(1), node.operand(2)):
        table = b.add("Gather", cache, ids, axis=0) if ids else cache
        if half.const_value is None or table.size_of(2) != half.const_value.item():
            table = b.slice(table, 2, 0, half)
        factors.append(b.unsqueeze(table, 2 if is_flat else 1))
    cos, sin = factors
    is_interleaved = node.get("interleaved", 0)
    if is_interleaved:
        first, second = b.slice(x, 3, 0, width, 2), b.slice(x, 3, 1, width, 2)
    else:
        first, second = b.slice(x, 3, 0, half), b.slice(x, 3, half, width)
    real = b.add("Sub", b.add("Mul", first, cos), b.add("Mul", second, sin))
    imaginary = b.add("Add", b.add("Mul", first, sin), b.add("Mul", second, cos))
    parts = [real, imaginary]
    if is_interleaved:
        pairs = b.add("Concat", b.unsqueeze(real, 4), b.unsqueeze(imaginary, 4), axis=4)
        parts = [b.reshape(pairs, 0, 0, 0, width)]
    if rotated and rotated != head_size:
        parts.append(b.slice(x, 3, rotated, END))
    y = b.add("Concat", *parts, axis=3) if len(parts) > 1 else parts[0]
    return b.reshape(y, 0, 0, b.size(node.operand(0), 2)) if is_flat else y
