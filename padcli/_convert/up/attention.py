"""Attention."""

from __future__ import annotations

from padcli._convert.builder import Builder
from padcli._convert.up.registry import adapter
from padcli._ir.core import Node


@adapter("Attention", to=24, needs_types=True)
def attention_23_24(b: Builder, node: Node) -> None:
    """Expands a mask whose last size may be 1, which would now be padded instead."""
    mask, past_key = node.input(3), node.input(4)
    if mask is None or (mask.shape and (mask.shape[-1] or 0) > 1):
        return
    length = b.add("Shape", node.operand(1), start=-2, end=-1)
    if past_key is not None:
        length = b.add("Add", length, b.add("Shape", past_key, start=-2, end=-1))
    b.set_inputs(*node.inputs[:3], b.add("Expand", mask, length), *node.inputs[4:])
