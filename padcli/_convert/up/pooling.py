"""Pooling, RoiAlign and GridSample."""

from __future__ import annotations

import math

from padcli._convert.builder import Builder
from padcli._convert.refusals import CannotConvertError
from padcli._convert.up.operands import float_attribute_as_input
from padcli._convert.up.registry import adapter
from padcli._ir.core import Node

_GRID_SAMPLE_MODES = {"bilinear": "linear", "bicubic": "cubic"}


@adapter("LpPool GlobalLpPool", to=2, needs_types=True)
def lp_pool_1_2(b: Builder, node: Node) -> None:
    """`p` becomes an integer, or Pow nodes if it is a fraction. LpPool needs `kernel_shape`."""
    if node.op == "LpPool" and "kernel_shape" not in node.attributes:
        raise CannotConvertError("it has no kernel_shape")
    x, p = node.operand(0), node.get("p")
    if p is None:
        return
    if p == 0 or math.isnan(p) or abs(p) >= 2**63:
        raise CannotConvertError(f"its p is {p}, for which later versions define no norm")
    if p == int(p):
        b.set(p=int(p))
        return
    power, root = float_attribute_as_input(b, p, x), float_attribute_as_input(b, 1 / p, x)
    b.set(p=1)
    b.set_inputs(b.add("Pow", b.add("Abs", x), power, broadcast=1))
    sums, result = b.divert()
    b.add("Pow", sums, root, broadcast=1, into=result)


@adapter("AveragePool LpPool MaxPool", to=22, needs_types=True)
def ceil_mode_pool_to_22(b: Builder, node: Node) -> None:
    """Clears declared sizes that counted a last window which starts in the padding."""
    if node.get("ceil_mode") and _may_drop_window(node):
        for output in filter(None, node.outputs):
            output.is_stale = True


def _may_drop_window(node: Node) -> bool:
    kernel, shape = node.get("kernel_shape"), node.operand(0).shape
    count = len(kernel)
    strides, dilations = node.get("strides") or [1] * count, node.get("dilations") or [1] * count
    pads = node.get("pads") or [0] * 2 * count
    is_explicit = not node.get("auto_pad", "NOTSET").startswith("SAME")
    sizes = shape[2:] if shape and is_explicit else [None] * count
    axes = zip(sizes, kernel, strides, dilations, pads[:count], pads[count:], strict=False)
    for size, taps, stride, dilation, begin, end in axes:
        window = (taps - 1) * dilation + 1
        if stride < 1 or end + stride <= window:
            continue
        if size is None or -((window - size - begin - end) // stride) * stride >= size + begin:
            return True
    return False


@adapter("RoiAlign", to=16)
def roi_align_10_16(b: Builder, node: Node) -> None:
    """Asks for the old coordinates, `output_half_pixel`."""
    b.set(coordinate_transformation_mode="output_half_pixel")


@adapter("GridSample", to=20)
def grid_sample_16_20(b: Builder, node: Node) -> None:
    """Renames the modes `bilinear` and `bicubic`."""
    if node.get("mode") in _GRID_SAMPLE_MODES:
        b.set(mode=_GRID_SAMPLE_MODES[node.get("mode")])
