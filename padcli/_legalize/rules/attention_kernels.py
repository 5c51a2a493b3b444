"""Where ONNX Runtime's kernel for Attention 23 and 24 departs from the operator's formula.

From version 25 it runs the formula, as it does our expansion. So a node that crosses that line
can change its results. tests/differential/generators/attention.py measures each case.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import are_equal_sizes, constant_of, used_output
from padcli._rewrite.rewriter import Rewriter
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import numpy_dtype

CAVEATS = (Caveat.KERNEL, Caveat.NAN, Caveat.INFINITY)
_FLOATS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)


def declare_kernel_caveats(b: Rewriter, node: Node) -> None:
    q, k, v = (node.operand(index) for index in range(3))
    mask, is_causal = node.input(3), node.get("is_causal", 0)
    hides_keys = bool(mask or is_causal or node.input(6))
    if mask is not None and _may_hide_row_with_lowest(mask, is_causal or node.input(6)):
        b.caveat(Caveat.KERNEL, "a row masked with the lowest float is zero only up to opset 24")
    if is_causal and node.input(4) and _may_be_one_query_of_more_keys(q, k):
        b.caveat(Caveat.KERNEL, "a single causal query sees all new keys only up to opset 24")
    if hides_keys and used_output(node, 3) and node.get("qk_matmul_output_mode", 0) == 2:
        b.caveat(Caveat.KERNEL, "a hidden key scores the lowest float, not -inf, up to opset 24")
    if q.dtype == TensorProto.FLOAT16:
        b.caveat(Caveat.KERNEL, "scores overflow float16 only up to opset 24")
    if hides_keys:
        for caveat in (Caveat.NAN, Caveat.INFINITY):
            b.caveat(caveat, "one at a hidden key may reach the result", q, k, v)


def _may_hide_row_with_lowest(mask: Value, hides_other_keys: object) -> bool:
    if mask.dtype and mask.dtype not in _FLOATS:
        return False
    known = constant_of(mask)
    if known is None:
        return True
    rows, lowest = np.atleast_1d(known), np.finfo(numpy_dtype(mask.dtype)).min
    has_lowest = (rows == lowest).any(axis=-1)
    if hides_other_keys:
        return bool(has_lowest.any())
    return bool((has_lowest & (rows <= lowest).all(axis=-1)).any())


def _may_be_one_query_of_more_keys(q: Value, k: Value) -> bool:
    return q.size_of(-2) in (1, None) and k.size_of(-2) != 1 and not are_equal_sizes(q, -2, k, -2)
