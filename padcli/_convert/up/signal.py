"""DFT and the window functions."""

from __future__ import annotations

from padcli._convert.builder import Builder
from padcli._convert.up.registry import adapter
from padcli._ir.core import Node


@adapter("DFT", to=20)
def dft_17_20(b: Builder, node: Node) -> None:
    """`axis` becomes an input, which is always given because its default moved."""
    b.set_inputs(node.operand(0), node.input(1), b.ints(b.take("axis", 1)))


@adapter("HammingWindow", to=29)
def hamming_window_17_29(b: Builder, node: Node) -> None:
    """Writes out the old coefficients, which are not the new defaults."""
    b.set(alpha=25 / 46, beta=21 / 46)
