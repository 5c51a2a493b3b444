"""BatchNormalization and GroupNormalization."""

from __future__ import annotations

from onnx import TensorProto

from padcli._convert.builder import Builder
from padcli._convert.refusals import CannotConvertError
from padcli._convert.up.flattening import run_flattened
from padcli._convert.up.operands import is_used
from padcli._convert.up.registry import adapter
from padcli._ir.core import Node


def _has_statistics(node: Node) -> bool:
    """From version 7 to 9, asking for them is what selects training."""
    return any(node.outputs[1:])


@adapter("BatchNormalization", to=7)
def batch_normalization_6_7(b: Builder, node: Node) -> None:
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


@adapter("BatchNormalization", to=9, needs_types=True)
def batch_normalization_7_9(b: Builder, node: Node) -> None:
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
    for statistic in filter(None, node.outputs[1:]):
        statistic.is_stale = True
    run_flattened(b, 1, *(b.add("Reshape", value, b.ints([-1])) for value in parameters))


@adapter("BatchNormalization", to=14)
def batch_normalization_9_14(b: Builder, node: Node) -> None:
    """Training is asked for by `training_mode`. Refused if a saved statistic is used."""
    if is_used(node, 3):
        raise CannotConvertError("its saved_mean or saved_var is used, and opset 14 removes both")
    if not _has_statistics(node):
        b.set_outputs(node.outputs[0])
        return
    y, mean, variance = [*node.outputs, None][:3]
    b.set(training_mode=1)
    b.set_outputs(y, mean or b.new_value("mean"), variance or b.new_value("var"))


@adapter("GroupNormalization", to=21, needs_types=True)
def group_normalization_18_21(b: Builder, node: Node) -> None:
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
