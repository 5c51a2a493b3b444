"""Normalisations, expanded into the reductions that compilers for old opsets recognise."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    counted_from_front,
    is_used,
    require_dtype,
    require_rank,
    used_output,
)
from padcli._legalize.rules.as_matrix import run_flattened
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade, expansion, upgrade
from padcli._spec.caveats import Caveat

_EPSILON = float(np.float32(1e-5))
_MVN_EPSILON = float(np.float32(1e-9))


def _has_statistics(node: Node) -> bool:
    """From version 7 to 9, asking for them is what selects training."""
    return any(node.outputs[1:])


@upgrade("BatchNormalization", to=7)
def batch_normalization_6_7(b: Rewriter, node: Node) -> None:
    """Drops `is_test`. Refused if the outputs do not fit the mode."""
    if b.take("is_test", 0):
        if is_used(node, 1):
            raise CannotConvertError("its statistics are used, which test mode leaves undefined")
        b.set_outputs(node.outputs[0])
    elif not _has_statistics(node):
        raise CannotConvertError(
            "it is in training mode with one output, which later means inference",
            "set is_test=1 if the model is meant for inference",
        )


@upgrade("BatchNormalization", to=9, needs_facts=True)
def batch_normalization_7_9(b: Rewriter, node: Node) -> None:
    """With `spatial=0`, runs on the flattened input. Refused if the statistics are used then."""
    if b.take("spatial", 1):
        return
    if is_used(node, 1):
        raise CannotConvertError("it has spatial=0 and its statistics are used")
    x, *parameters = (node.operand(index) for index in range(5))
    if x.rank == 2:
        return
    if any(parameter.rank == 1 for parameter in parameters):
        if _has_statistics(node):
            raise CannotConvertError("it trains with spatial=0 on parameters that are per channel")
        return
    b.mark_outputs_stale(first=1)
    run_flattened(b, 1, *(b.add("Reshape", value, b.ints([-1])) for value in parameters))


@upgrade("BatchNormalization", to=14)
def batch_normalization_9_14(b: Rewriter, node: Node) -> None:
    """Training is asked for by `training_mode`. Refused if a saved statistic is used."""
    if is_used(node, 3):
        raise CannotConvertError("its saved_mean or saved_var is used, and opset 14 removes both")
    if not _has_statistics(node):
        b.set_outputs(node.outputs[0])
        return
    y, mean, variance = [*node.outputs, None][:3]
    b.set(training_mode=1)
    b.set_outputs(y, mean or b.new_value("mean"), variance or b.new_value("var"))


@upgrade("GroupNormalization", to=21, needs_facts=True)
def group_normalization_18_21(b: Rewriter, node: Node) -> None:
    """Repeats the scale and bias of each group for its channels, and keeps double precision."""
    x, groups = node.operand(0), node.get("num_groups")
    channels = x.shape[1] if x.shape and len(x.shape) > 1 else None
    if channels and groups > 0:
        group_size = b.ints([channels // groups])
    else:
        group_size = b.add("Div", b.add("Shape", x, start=1, end=2), b.ints([groups]))
    per_channel = []
    for per_group in (node.operand(1), node.operand(2)):
        repeated = b.add("Expand", b.add("Unsqueeze", per_group, b.ints([1])), group_size)
        per_channel.append(b.add("Reshape", repeated, b.ints([-1])))
    b.set_inputs(x, *per_channel)
    if x.dtype in (TensorProto.DOUBLE, TensorProto.UNDEFINED):
        b.set(stash_type=TensorProto.DOUBLE)


def _stashed(b: Rewriter, node: Node) -> Value:
    """The data in the type of the statistics. As in ONNX Runtime, that is never a narrower one."""
    x = node.operand(0)
    if x.dtype == TensorProto.DOUBLE:
        return x
    return b.cast(
        x, TensorProto.DOUBLE if node.get("stash_type") == TensorProto.DOUBLE else TensorProto.FLOAT
    )


def _cast_like(b: Rewriter, value: Value, like: Value) -> Value:
    return value if value.dtype == like.dtype else b.cast_like(value, like)


def _axes_from(b: Rewriter, node: Node) -> Value:
    x, axis = node.operand(0), node.get("axis", -1)
    if axis >= 0:
        rank = require_rank(x)
        axis = counted_from_front(axis, rank) - rank
    return b.ints(range(axis, 0))


def _mean_square(b: Rewriter, x: Value, axes: Value) -> Value:
    return b.add("ReduceMean", b.add("Pow", x, b.scalar_like(2, x)), axes)


def _root(b: Rewriter, node: Node, variance: Value) -> Value:
    epsilon = b.scalar_like(node.get("epsilon", _EPSILON), variance)
    return b.add("Sqrt", b.add("Add", variance, epsilon))


def _standardised(b: Rewriter, node: Node, x: Value, axes: Value) -> tuple[Value, Value, Value]:
    """The result, the mean and the standard deviation."""
    mean = b.add("ReduceMean", x, axes)
    centred = b.add("Sub", x, mean)
    deviation = _root(b, node, _mean_square(b, centred, axes))
    return b.add("Div", centred, deviation), mean, deviation


@expansion("LayerNormalization", caveats=[Caveat.INFINITY])
def layer_normalization(b: Rewriter, node: Node) -> Outputs:
    """Becomes ReduceMean and arithmetic, with the statistics in float."""
    x, scale, bias = node.operand(0), node.operand(1), node.input(2)
    y, mean, deviation = _standardised(b, node, _stashed(b, node), _axes_from(b, node))
    y = b.add("Mul", _cast_like(b, y, x), scale)
    if bias is not None:
        y = b.add("Add", y, bias)
    if len(node.outputs) == 1:
        return y
    if used_output(node, 1):
        b.caveat(Caveat.INFINITY, "its Mean output is infinite where it was NaN", x)
    stash = node.get("stash_type", TensorProto.FLOAT)
    return y, b.cast(mean, stash), b.cast(b.add("Reciprocal", deviation), stash)


@expansion("RMSNormalization")
def rms_normalization(b: Rewriter, node: Node) -> Outputs:
    """Becomes ReduceMean and arithmetic, with the statistics in float."""
    x, scale = _stashed(b, node), node.operand(1)
    y = b.add("Div", x, _root(b, node, _mean_square(b, x, _axes_from(b, node))))
    return b.add("Mul", _cast_like(b, y, scale), scale)


@downgrade("GroupNormalization", below=21)
@expansion("GroupNormalization")
def group_normalization(b: Rewriter, node: Node) -> Outputs:
    """Becomes Reshape, InstanceNormalization, Mul and Add; version 18 is deprecated."""
    x, groups = node.operand(0), node.get("num_groups")
    rows = b.reshape(_stashed(b, node), 0, groups, -1)
    if rows.dtype == TensorProto.FLOAT:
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


def _per_channel(b: Rewriter, vector: Value, rank: int) -> Value:
    return b.unsqueeze(vector, *range(1, rank - 1))


def _scaled_and_shifted(b: Rewriter, node: Node, y: Value, rank: int) -> Value:
    scale, bias = (_cast_like(b, _per_channel(b, node.operand(i), rank), y) for i in (1, 2))
    return b.add("Add", b.add("Mul", y, scale), bias)


@downgrade("BatchNormalization", below=14, caveats=[Caveat.EMPTY])
def batch_normalization_14_9(b: Rewriter, node: Node) -> Outputs:
    """`training_mode` goes; training itself becomes ReduceMean and arithmetic."""
    if not b.take("training_mode", 0):
        if any(node.outputs[1:]):
            raise CannotConvertError("it returns running statistics outside training")
        b.set_outputs(node.output)
        return None
    if is_used(node, 1):
        b.caveat(Caveat.EMPTY, "its running statistics are not NaN then", node.operand(0))
    x, rank = _stashed(b, node), require_rank(node.operand(0))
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


@upgrade("MeanVarianceNormalization", to=13)
def mean_variance_9_13(b: Rewriter, node: Node) -> None:
    """Writes out the default `axes`, on which onnx's checker fails from this version."""
    if "axes" not in node.attributes:
        b.set(axes=[0, 2, 3])


@downgrade("MeanVarianceNormalization", below=29)
def mean_variance_29_13(b: Rewriter, node: Node) -> Outputs:
    """Becomes the formula, since runtimes add no epsilon in the older version."""
    epsilon = node.get("epsilon", _MVN_EPSILON)
    x, axes = _stashed(b, node), b.ints(node.get("axes", (0, 2, 3)))
    centred = b.add("Sub", x, b.add("ReduceMean", x, axes))
    divisor = b.add("Add", b.add("Sqrt", _mean_square(b, centred, axes)), b.scalar_like(epsilon, x))
    return b.cast(b.add("Div", centred, divisor), require_dtype(node.operand(0)))
