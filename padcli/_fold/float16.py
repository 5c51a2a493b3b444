"""Casts of constants to float16 that must not be folded.

ONNX Runtime computes most float16 nodes in float, and then skips a Cast to float16 before them.
A mask of -1e9 or an epsilon of 1e-8 works there, and gives NaN once it is stored as -Inf or 0.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._analysis.constants import SMALL
from padcli._analysis.evaluators import EVALUATORS
from padcli._fold.constant_folding import ConstantFolder
from padcli._fold.lookahead import Lookahead
from padcli._fold.validate import cast_to
from padcli._ir.core import Node
from padcli._spec.dtypes import Array

# Up to this size a constant may be a mask. Among so many weights, some vanish harmlessly.
_MAX_MASK_ELEMENTS = 1 << 20
_OVERFLOWS_FROM, _VANISHES_UP_TO = 65520, 2.0**-25


class Float16Casts:
    """Finds them as one round meets them."""

    def __init__(self) -> None:
        self._run_time = Lookahead(EVALUATORS, lambda _, is_constant: not is_constant)

    def why_left(self, node: Node, constants: ConstantFolder) -> str | None:
        """For a valid Cast or CastLike."""
        source = node.operand(0)
        if cast_to(node) != TensorProto.FLOAT16 or source.dtype == TensorProto.STRING:
            return None
        data = constants.contents(source, node, _MAX_MASK_ELEMENTS)
        loss = None if data is None else loss_in_float16(data)
        if data is None or loss is None or (loss == "vanishes" and data.size > SMALL):
            return None
        is_returned = node.output.is_output and node.graph.in_function  # runtimes inline those
        if is_returned or self._run_time.reaches(node.output):
            return f"its constant {loss} in float16, and a runtime may keep it in float"
        return None


def loss_in_float16(data: Array) -> str | None:
    magnitudes = np.abs(data if data.dtype == np.float32 else data.astype(np.float64))
    if ((magnitudes >= _OVERFLOWS_FROM) & (magnitudes < np.inf)).any():
        return "overflows"
    return "vanishes" if ((magnitudes <= _VANISHES_UP_TO) & (magnitudes > 0)).any() else None
