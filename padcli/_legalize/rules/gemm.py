"""Gemm."""

from __future__ import annotations

import numpy as np

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    kind_of,
    require_dtype,
    require_rank,
)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade, upgrade
from padcli._spec.dtypes import numpy_dtype


@upgrade("Gemm", to=7)
def gemm_6_7(b: Rewriter, node: Node) -> None:
    """Drops `broadcast`."""
    b.set(broadcast=None)


@downgrade("Gemm", below=29)
def gemm_29_13(b: Rewriter, node: Node) -> Outputs:
    """An A that is not a matrix needs MatMul."""
    x, y = node.operand(0), node.operand(1)
    alpha, beta = node.get("alpha", 1.0), node.get("beta", 1.0)
    bias = node.input(2) if beta else None
    if x.rank == 2:
        b.set_inputs(x, y, bias)
        return None
    if (alpha != 1 or (bias and beta != 1)) and kind_of(y) != "float":
        raise CannotConvertError("it scales integers, and A is not known to be a matrix")
    if node.get("transA", 0) and (rank := require_rank(x)) > 1:
        x = b.add("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2])
    if node.get("transB", 0):
        y = b.add("Transpose", y, perm=[1, 0])
    product = _scaled(b, b.add("MatMul", x, y), alpha)
    return b.add("Add", product, _scaled(b, bias, beta)) if bias else product


def _scaled(b: Rewriter, x: Value, factor: float) -> Value:
    return x if factor == 1 else b.add("Mul", x, b.scalar_like(factor, x))


@downgrade("Gemm", below=11)
def gemm_11_9(b: Rewriter, node: Node) -> None:
    """A missing C becomes zero."""
    if node.input(2) is None:
        x, y = node.operand(0), node.operand(1)
        columns = y.shape[0 if node.get("transB", 0) else 1] if y.shape and y.rank == 2 else None
        b.set_inputs(x, y, b.constant(np.zeros(columns or 1, numpy_dtype(require_dtype(x, y)))))
        b.set(beta=None)
