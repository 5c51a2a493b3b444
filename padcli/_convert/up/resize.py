"""Upsample and Resize."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._convert.builder import Builder
from padcli._convert.refusals import CannotConvertError
from padcli._convert.up.nearest import gather_nearest
from padcli._convert.up.operands import is_empty
from padcli._convert.up.registry import adapter
from padcli._ir.constants import read_constant
from padcli._ir.core import Node

_MAX_AXES = 64


@adapter("Upsample", to=7)
def upsample_1_7(b: Builder, node: Node) -> None:
    """Two scales become `scales`, and `bilinear` becomes `linear`."""
    b.set(scales=[1.0, 1.0, b.take("height_scale"), b.take("width_scale")])
    if node.get("mode") == "bilinear":
        b.set(mode="linear")


@adapter("Upsample", to=9)
def upsample_7_9(b: Builder, node: Node) -> None:
    """`scales` becomes an input."""
    b.set_inputs(node.operand(0), b.constant(np.array(b.take("scales"), np.float32)))


@adapter("Upsample", to=10)
def upsample_9_10(b: Builder, node: Node) -> None:
    """Becomes Resize."""
    b.rename("Resize")
    if b.target >= 11:  # only here is it known that no scale is below 1
        _write_version_11(b, node, "floor" if _is_nearest(node) else None)
        node.opset = 11


@adapter("Resize", to=11, needs_types=True)
def resize_10_11(b: Builder, node: Node) -> None:
    """Asks for the old coordinates. Mixed or run-time nearest scales become Gather nodes."""
    given = node.operand(1)
    scales = read_constant(given, _MAX_AXES) if given.dtype == TensorProto.FLOAT else None
    if not _is_nearest(node):
        _write_version_11(b, node, None)
    elif scales is not None and (scales >= 1).all():
        _write_version_11(b, node, "floor")
    elif scales is not None and (scales <= 1).all():
        _write_version_11(b, node, "ceil")
    else:
        gather_nearest(b, given, None, offset=0.0, rounding="by_direction")


def _write_version_11(b: Builder, node: Node, nearest_mode: str | None) -> None:
    roi = None if b.target >= 13 else b.constant(np.zeros(0, np.float32))
    b.set_inputs(node.operand(0), roi, node.operand(1))
    b.set(coordinate_transformation_mode="asymmetric", nearest_mode=nearest_mode)


@adapter("Resize", to=13, needs_types=True)
def resize_11_13(b: Builder, node: Node) -> None:
    """Drops empty `scales`. `tf_half_pixel_for_nn` becomes Gather nodes, for nearest only."""
    sizes = None if is_empty(node.input(3)) else node.input(3)
    scales = None if sizes else node.input(2)
    if node.get("coordinate_transformation_mode") != "tf_half_pixel_for_nn":
        b.set_inputs(node.operand(0), node.input(1), scales, sizes)
    elif _is_nearest(node):
        rounding = node.get("nearest_mode", "round_prefer_floor")
        gather_nearest(b, scales, sizes, offset=0.5, rounding=rounding)
    else:
        raise CannotConvertError(
            f"it is {node.get('mode')} with tf_half_pixel_for_nn, which opset 13 removes"
        )


def _is_nearest(node: Node) -> bool:
    return bool(node.get("mode", "nearest") == "nearest")
