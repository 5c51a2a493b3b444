"""Casts of constants to float16 that must not be folded.

ONNX Runtime computes most float16 nodes in float, and then skips a Cast to float16 before them.
A mask of -1e9 or an epsilon of 1e-8 works there, and gives NaN once it is stored as -Inf or 0.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._analysis.constants import SMALL
from padcli._analysis.evaluators import EVALUATORS
from padcli._fold.lookahead import Lookahead
from padcli._fold.validate import cast_to
from padcli._ir.constants import read_constant
from padcli._ir.core import Node
from padcli._spec.dtypes import DATA_TYPES, Array


class Float16Casts:
    """Finds them as one round meets them."""

    def __init__(self) -> None:
        self._run_time = Lookahead(EVALUATORS, lambda _, is_constant: not is_constant)

    def why_left(self, node: Node) -> str | None:
        """For a valid Cast or CastLike."""
        if cast_to(node) != TensorProto.FLOAT16:
            return None
        row = DATA_TYPES.get(node.operand(0).dtype)
        data = read_constant(node.operand(0), SMALL) if row and row.kind != "string" else None
        loss = None if data is None else loss_in_float16(data)
        is_returned = node.output.is_output and node.graph.in_function  # runtimes inline those
        if loss and (is_returned or self._run_time.reaches(node.output)):
            return f"its constant {loss} in float16, and a runtime may keep it in float"
        return None


def loss_in_float16(data: Array) -> str | None:
    magnitudes = np.abs(data.astype(np.float64))
    with np.errstate(over="ignore"):
        rounded = magnitudes.astype(np.float16)
    if (np.isinf(rounded) & np.isfinite(magnitudes)).any():
        return "overflows"
    return "vanishes" if ((rounded == 0) & (magnitudes != 0)).any() else None
