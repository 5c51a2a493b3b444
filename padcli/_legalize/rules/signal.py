"""DFT and the window functions."""

from __future__ import annotations

import numpy as np

from padcli._ir.core import Node
from padcli._legalize.require import (
    counted_from_front,
    require_ints,
    require_rank,
)
from padcli._legalize.rules.function_body import by_function_body
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import Outputs, downgrade, upgrade

_OLD_HAMMING = (float(np.float32(25 / 46)), float(np.float32(21 / 46)))


@upgrade("DFT", to=20)
def dft_17_20(b: Rewriter, node: Node) -> None:
    """`axis` becomes an input, which is always given because its default moved."""
    b.set_inputs(node.operand(0), node.input(1), b.ints(b.take("axis", 1)))


@upgrade("HammingWindow", to=29)
def hamming_window_17_29(b: Rewriter, node: Node) -> None:
    """Writes out the old coefficients, which are not the new defaults."""
    b.set(alpha=25 / 46, beta=21 / 46)


@downgrade("DFT", below=20)
def dft_20_17(b: Rewriter, node: Node) -> None:
    """A constant axis becomes an attribute, written out since the default differs."""
    x, given = node.operand(0), node.input(2)
    axis = require_ints(given, "axis")[0] if given else -2
    b.set(axis=counted_from_front(axis, require_rank(x)) if x.rank else axis)
    b.set_inputs(x, node.input(1))


@downgrade("HammingWindow", below=29)
def hamming_29_17(b: Rewriter, node: Node) -> Outputs:
    """Coefficients other than the old constants need the function body."""
    if (node.get("alpha"), node.get("beta")) != _OLD_HAMMING:
        return by_function_body(b, node)
    b.set(alpha=None, beta=None)
    return None
