"""Normalisations, spelt with the reductions that compilers for old opsets recognise."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._convert.down.facts import counted_from_front, need_dtype, need_rank
from padcli._convert.down.registry import Result, adapter, expansion
from padcli._convert.down.writer import Writer
from padcli._convert.refusals import CannotConvertError
from padcli._ir.core import Node, Value

_T = TensorProto
_EPSILON = float(np.float32(1e-5))
_MVN_EPSILON = float(np.float32(1e-9))


def _stashed(b: Writer, node: Node) -> Value:
    """The data in the type of the statistics. As in ONNX Runtime, that is never a narrower one."""
    x = node.operand(0)
    if x.dtype == _T.DOUBLE:
        return x
    return b.cast(x, _T.DOUBLE if node.get("stash_type") == _T.DOUBLE else _T.FLOAT)


def _cast_like(b: Writer, value: Value, like: Value) -> Value:
    return value if value.dtype == like.dtype else b.cast_like(value, like)


def _axes_from(b: Writer, node: Node) -> Value:
    x, axis = node.operand(0), node.get("axis", -1)
    if axis >= 0:
        rank = need_rank(x)
        axis = counted_from_front(axis, rank) - rank
    return b.ints(range(axis, 0))


def _mean_square(b: Writer, x: Value, axes: Value) -> Value:
    return b.add("ReduceMean", b.add("Pow", x, b.scalar_like(2, x)), axes)


def _root(b: Writer, node: Node, variance: Value) -> Value:
    epsilon = b.scalar_like(node.get("epsilon", _EPSILON), variance)
    return b.add("Sqrt", b.add("Add", variance, epsilon))


def _standardised(b: Writer, node: Node, x: Value, axes: Value) -> tuple[Value, Value, Value]:
    """The result, the mean and the standard deviation."""
    mean = b.add("ReduceMean", x, axes)
    centred = b.add("Sub", x, mean)
    deviation = _root(b, node, _mean_square(b, centred, axes))
    return b.add("Div", centred, deviation), mean, deviation


@expansion("LayerNormalization")
def layer_normalization(b: Writer, node: Node) -> Result:
    """Becomes ReduceMean and arithmetic, with the statistics in float."""
    x, scale, bias = node.operand(0), node.operand(1), node.input(2)
    y, mean, deviation = _standardised(b, node, _stashed(b, node), _axes_from(b, node))
    y = b.add("Mul", _cast_like(b, y, x), scale)
    if bias is not None:
        y = b.add("Add", y, bias)
    if len(node.outputs) == 1:
        return y
    stash = node.get("stash_type", _T.FLOAT)
    return y, b.cast(mean, stash), b.cast(b.add("Reciprocal", deviation), stash)


@expansion("RMSNormalization")
def rms_normalization(b: Writer, node: Node) -> Result:
    """Becomes ReduceMean and arithmetic, with the statistics in float."""
    x, scale = _stashed(b, node), node.operand(1)
    y = b.add("Div", x, _root(b, node, _mean_square(b, x, _axes_from(b, node))))
    return b.add("Mul", _cast_like(b, y, scale), scale)


@adapter("GroupNormalization", 21)
@expansion("GroupNormalization")
def group_normalization(b: Writer, node: Node) -> Result:
    """Becomes Reshape, InstanceNormalization, Mul and Add; version 18 is deprecated."""
    x, groups = node.operand(0), node.get("num_groups")
    rows = b.reshape(_stashed(b, node), 0, groups, -1)
    if rows.dtype == _T.FLOAT:
        ones, zeros = (b.constant(np.full(groups, n, np.float32)) for n in (1, 0))
        y = b.add("InstanceNormalization", rows, ones, zeros, epsilon=node.get("epsilon", _EPSILON))
    else:
        y, _, _ = _standardised(b, node, rows, b.ints([2]))
    y = _cast_like(b, y, x)
    if node.opset < 21:  # scale and bias are per group
        return b.add("Reshape", _scaled_and_shifted(b, node, y, 3), b.add("Shape", x))
    if x.rank is None:
        y = _scaled_and_shifted(b, node, b.reshape(y, 0, b.size(x, 1), -1), 3)
        return b.add("Reshape", y, b.add("Shape", x))
    return _scaled_and_shifted(b, node, b.add("Reshape", y, b.add("Shape", x)), x.rank)


def _per_channel(b: Writer, vector: Value, rank: int) -> Value:
    return b.unsqueeze(vector, *range(1, rank - 1))


def _scaled_and_shifted(b: Writer, node: Node, y: Value, rank: int) -> Value:
    scale, bias = (_cast_like(b, _per_channel(b, node.operand(i), rank), y) for i in (1, 2))
    return b.add("Add", b.add("Mul", y, scale), bias)


@adapter("BatchNormalization", 14)
def batch_normalization_14_9(b: Writer, node: Node) -> Result:
    """`training_mode` goes; training itself becomes ReduceMean and arithmetic."""
    if not b.take("training_mode", 0):
        if any(node.outputs[1:]):
            raise CannotConvertError("it returns running statistics outside training")
        b.set_outputs(node.output)
        return None
    x, rank = _stashed(b, node), need_rank(node.operand(0))
    axes, momentum = b.ints([0, *range(2, rank)]), node.get("momentum", float(np.float32(0.9)))
    mean = b.add("ReduceMean", x, axes)
    centred = b.add("Sub", x, mean)
    variance = _mean_square(b, centred, axes)
    y = _scaled_and_shifted(b, node, b.add("Div", centred, _root(b, node, variance)), rank)
    results = [_cast_like(b, y, node.operand(0))]
    for before, now in ((node.operand(3), mean), (node.operand(4), variance)):
        kept = b.add("Mul", _cast_like(b, before, x), b.scalar_like(momentum, x))
        gained = b.add("Mul", b.reshape(now, -1), b.scalar_like(1 - momentum, x))
        results.append(_cast_like(b, b.add("Add", kept, gained), before))
    return results


@adapter("MeanVarianceNormalization", 29)
def mean_variance_29_13(b: Writer, node: Node) -> Result:
    """Becomes the formula, since runtimes add no epsilon in the older version."""
    epsilon = node.get("epsilon", _MVN_EPSILON)
    x, axes = _stashed(b, node), b.ints(node.get("axes", (0, 2, 3)))
    centred = b.add("Sub", x, b.add("ReduceMean", x, axes))
    divisor = b.add("Add", b.add("Sqrt", _mean_square(b, centred, axes)), b.scalar_like(epsilon, x))
    return b.cast(b.add("Div", centred, divisor), need_dtype(node.operand(0)))
