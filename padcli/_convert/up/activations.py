"""Activations, Clip and the Softmax family."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from padcli._convert.builder import Builder
from padcli._convert.refusals import CannotConvertError
from padcli._convert.up.arithmetic import aligned
from padcli._convert.up.flattening import run_flattened
from padcli._convert.up.operands import float_attribute_as_input, holds_integers
from padcli._convert.up.registry import adapter
from padcli._ir.core import Node

_FLOAT_MAX = float(np.finfo(np.float32).max)


@adapter("Selu", to=6)
def selu_1_6(b: Builder, node: Node) -> None:
    """Drops `consumed_inputs`, and writes out the old defaults, which had fewer digits."""
    b.set(consumed_inputs=None, alpha=node.get("alpha", 1.6732), gamma=node.get("gamma", 1.0507))


@adapter("PRelu", to=7, needs_types=True)
def prelu_6_7(b: Builder, node: Node) -> None:
    """Lines a slope per channel up with axis 1. Refused if the slope's rank is unknown."""
    x, slope = node.operand(0), node.operand(1)
    if slope.rank is None:
        raise CannotConvertError("the rank of its slope is unknown, and the meaning depends on it")
    if slope.rank == 1 and x.rank != 1:
        b.set_inputs(x, aligned(b, slope, x, axis=1))


@adapter("Clip", to=6, needs_types=True)
def clip_1_6(b: Builder, node: Node) -> None:
    """Drops `consumed_inputs`, and keeps the float32 defaults of version 6 from applying."""
    b.set(consumed_inputs=None)
    if b.target >= 11:
        _bounds_to_inputs(b, node, None, None)
        node.opset = 11
    elif node.operand(0).dtype != TensorProto.FLOAT:
        b.set(min=node.get("min", -math.inf), max=node.get("max", math.inf))


@adapter("Clip", to=11, needs_types=True)
def clip_6_11(b: Builder, node: Node) -> None:
    """The bounds become inputs. Refused below opset 15 if the element type is unknown."""
    if node.operand(0).dtype == TensorProto.FLOAT:
        _bounds_to_inputs(b, node, None, None)
    else:  # an absent bound was the limit of float32, and is now that of the data's type
        _bounds_to_inputs(b, node, -_FLOAT_MAX, _FLOAT_MAX)


def _bounds_to_inputs(b: Builder, node: Node, low: float | None, high: float | None) -> None:
    x, bounds = node.operand(0), (b.take("min", low), b.take("max", high))
    b.set_inputs(x, *(None if n is None else float_attribute_as_input(b, n, x) for n in bounds))


@adapter("Softmax LogSoftmax Hardmax", to=13, needs_types=True)
def softmax_11_13(b: Builder, node: Node) -> None:
    """Flattens the axes from `axis` on into one, unless only one of them counts."""
    axis, shape = node.get("axis", 1), node.operand(0).shape
    if axis == -1:
        return
    if shape and -len(shape) <= axis < len(shape):
        counting = [index for index in range(len(shape))[axis:] if shape[index] != 1]
        if len(counting) <= 1 or 0 in shape:
            only = counting[0] if counting else axis
            if only != node.get("axis"):
                b.set(axis=only)
            return
    b.set(axis=1)
    run_flattened(b, axis)


@adapter("Erf", to=13, needs_types=True)
def erf_9_13(b: Builder, node: Node) -> None:
    """Integer data goes through float."""
    x = node.operand(0)
    if holds_integers(b, x):
        b.set_inputs(b.add("Cast", x, to=TensorProto.FLOAT))
        floats, result = b.divert()
        b.add("Cast", floats, to=x.dtype, into=result)
