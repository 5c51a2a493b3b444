"""Comparisons, IsNaN and IsInf."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    constant_of,
    kind_of,
    require_dtype,
)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import Outputs, dtype_fallback, expansion
from padcli._spec.dtypes import numpy_dtype


@expansion("GreaterOrEqual LessOrEqual")
def or_equal(b: Rewriter, node: Node) -> Outputs:
    """Integers negate the opposite test; floats also test for equality, because of NaN."""
    x, y = node.operand(0), node.operand(1)
    strict, opposite = ("Greater", "Less") if node.op == "GreaterOrEqual" else ("Less", "Greater")
    typed = x if x.dtype else y
    if typed.dtype and kind_of(typed) != "float":
        return b.add("Not", b.add(opposite, x, y))
    if b.target_opset < 11:
        require_dtype(typed)
        return b.add("Not", _or_either_nan(b, b.add(opposite, x, y), x, y))
    return b.add("Or", b.add(strict, x, y), b.add("Equal", x, y))


def _or_either_nan(b: Rewriter, test: Value, *operands: Value) -> Value:
    for value in operands:
        array = constant_of(value)
        if array is None or np.isnan(array.astype(np.float64)).any():
            test = b.add("Or", test, b.add("IsNaN", value))
    return test


@dtype_fallback("Equal")
def equal(b: Rewriter, node: Node) -> Outputs:
    """Floats are equal when neither is less, greater or NaN."""
    x, y = node.operand(0), node.operand(1)
    if x.dtype == TensorProto.UINT64:  # the cast keeps the bits
        return b.add("Equal", b.cast(x, TensorProto.INT64), b.cast(y, TensorProto.INT64))
    if b.target_opset >= 11 or kind_of(x if x.dtype else y) != "float":
        return None
    differ = b.add("Or", b.add("Less", x, y), b.add("Greater", x, y))
    return b.add("Not", _or_either_nan(b, differ, x, y))


@expansion("IsNaN")
def is_nan(b: Rewriter, node: Node) -> Outputs:
    """Only NaN is neither above -1 nor below 1."""
    x = node.operand(0)
    above, below = b.scalar_like(-1, x), b.scalar_like(1, x)
    return b.add("Not", b.add("Or", b.add("Greater", x, above), b.add("Less", x, below)))


@expansion("IsInf")
def is_inf(b: Rewriter, node: Node) -> Outputs:
    """Compares with the largest finite number."""
    x = node.operand(0)
    if require_dtype(x) != TensorProto.DOUBLE:
        x = b.cast(x, TensorProto.FLOAT)
    largest = float(np.finfo(numpy_dtype(x.dtype)).max)
    upper = largest if node.get("detect_positive", 1) else np.inf
    lower = -largest if node.get("detect_negative", 1) else -np.inf
    above = b.add("Greater", x, b.scalar_like(upper, x))
    return b.add("Or", above, b.add("Less", x, b.scalar_like(lower, x)))
