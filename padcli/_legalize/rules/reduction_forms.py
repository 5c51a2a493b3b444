"""Reductions, normalisations and Gemm, for a target that lacks them."""

from __future__ import annotations

from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import kind_of, require_dtype, require_rank
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion, rule
from padcli._spec.causes import FORM
from padcli._spec.caveats import Caveat
from padcli._spec.traits import REDUCTIONS


def _axes(b: Rewriter, node: Node) -> Value | None:
    """As an input, in any version."""
    listed = node.get("axes")
    return node.input(1) if listed is None else b.ints(listed)


def _require_floats(x: Value) -> Value:
    if kind_of(x) != "float":
        raise CannotConvertError("runtimes round its integer result in their own ways")
    return x


@expansion("ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare")
def through_reduce_sum(b: Rewriter, node: Node) -> Outputs:
    """Becomes ReduceSum between element-wise nodes."""
    x, op = node.operand(0), node.op
    if op in ("ReduceL2", "ReduceLogSum"):
        _require_floats(x)
    if op != "ReduceLogSum":
        x = b.add("Abs", x) if op == "ReduceL1" else b.add("Mul", x, x)
    kept = {name: node.get(name) for name in ("keepdims", "noop_with_empty_axes")}
    total = b.add("ReduceSum", x, _axes(b, node), **kept)
    last = {"ReduceL2": "Sqrt", "ReduceLogSum": "Log"}.get(op)
    return b.add(last, total) if last else total


@expansion("ReduceLogSumExp", caveats=[Caveat.INFINITY, Caveat.EMPTY])
def reduce_log_sum_exp(b: Rewriter, node: Node) -> Outputs:
    """Becomes ReduceMax, Exp, ReduceSum and Log."""
    x, axes = _require_floats(node.operand(0)), _axes(b, node)
    b.caveat(Caveat.INFINITY, "an infinite maximum gives NaN", x)
    b.caveat(Caveat.EMPTY, "an empty axis has no maximum", x)
    noop = node.get("noop_with_empty_axes")
    kept = {"keepdims": node.get("keepdims"), "noop_with_empty_axes": noop}
    top = b.add("ReduceMax", x, axes, noop_with_empty_axes=noop)
    total = b.add("ReduceSum", b.add("Exp", b.add("Sub", x, top)), axes, **kept)
    return b.add("Add", b.add("Log", total), b.add("ReduceMax", top, axes, **kept))


@rule(" ".join(sorted(REDUCTIONS)), FORM)
def with_every_axis_named(b: Rewriter, node: Node) -> Outputs:
    """Absent axes are written out."""
    x = node.operand(0)
    if _axes(b, node) is not None or node.get("noop_with_empty_axes") or not require_rank(x):
        return None
    return b.add(node.op, x, b.ints(range(require_rank(x))), keepdims=node.get("keepdims"))


@expansion("GlobalAveragePool GlobalMaxPool")
def global_pool(b: Rewriter, node: Node) -> Outputs:
    """Becomes ReduceMean or ReduceMax."""
    op, x = "ReduceMax" if node.op == "GlobalMaxPool" else "ReduceMean", node.operand(0)
    return b.add(op, x, b.ints(range(2, require_rank(x))), noop_with_empty_axes=1)


@expansion("LpNormalization")
def lp_normalization(b: Rewriter, node: Node) -> Outputs:
    """Becomes Div by the norm. As in ONNX Runtime, a norm of zero gives zeros."""
    x, dtype = node.operand(0), require_dtype(node.operand(0))
    if node.get("p", 2) not in (1, 2):
        raise CannotConvertError("its p is neither 1 nor 2")
    norm = b.add(f"ReduceL{node.get('p', 2)}", x, b.ints([node.get("axis", -1)]))
    is_zero = b.cast(b.add("Equal", norm, b.scalar(0, dtype)), dtype)
    return b.add("Div", x, b.add("Add", norm, is_zero))


def _per_channel(b: Rewriter, vector: Value, x: Value) -> Value:
    return b.unsqueeze(b.cast(vector, require_dtype(x)), *range(1, require_rank(x) - 1))


@expansion("InstanceNormalization")
def instance_normalization(b: Rewriter, node: Node) -> Outputs:
    """Becomes ReduceMean and arithmetic, in float for a narrower type."""
    given = node.operand(0)
    is_narrow = require_dtype(given) not in (TensorProto.FLOAT, TensorProto.DOUBLE)
    x = b.cast(given, TensorProto.FLOAT) if is_narrow else given
    axes = b.ints(range(2, require_rank(x)))
    centred = b.add("Sub", x, b.add("ReduceMean", x, axes))
    variance = b.add("ReduceMean", b.add("Mul", centred, centred), axes)
    epsilon = b.scalar(node.get("epsilon", 1e-5), x.dtype)
    normal = b.add("Div", centred, b.add("Sqrt", b.add("Add", variance, epsilon)))
    scale, bias = (_per_channel(b, node.operand(index), x) for index in (1, 2))
    return b.cast(b.add("Add", b.add("Mul", normal, scale), bias), given.dtype)


@expansion("Gemm")
def gemm_as_matmul(b: Rewriter, node: Node) -> Outputs:
    """Becomes MatMul, Mul and Add."""
    first, second, bias = _require_floats(node.operand(0)), node.operand(1), node.input(2)
    if first.rank not in (2, None):
        raise CannotConvertError("its A is not a matrix")
    first = b.add("Transpose", first, perm=[1, 0]) if node.get("transA") else first
    second = b.add("Transpose", second, perm=[1, 0]) if node.get("transB") else second
    product = _scaled(b, b.add("MatMul", first, second), node.get("alpha", 1.0))
    if bias is None or not node.get("beta", 1.0):
        return product
    return b.add("Add", product, _scaled(b, bias, node.get("beta", 1.0)))


def _scaled(b: Rewriter, x: Value, factor: float) -> Value:
    return x if factor == 1 else b.add("Mul", x, b.scalar(factor, require_dtype(x)))
