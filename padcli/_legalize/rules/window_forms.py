"""Convolutions, pools and Resize, for a target that lacks one of their forms."""

from __future__ import annotations

from typing import Any

import numpy as np

from padcli._ir.core import Node
from padcli._legalize.require import require_constant, require_size, used_output
from padcli._legalize.rules import pooling, resize
from padcli._legalize.rules.layout_forms import fixed_shape
from padcli._legalize.rules.resize_as_gather import WEIGHTING_CAVEATS, by_gathers
from padcli._rewrite.builder import END
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion, rule
from padcli._spec.causes import FORM, RANK

_TRANSFORM = "coordinate_transformation_mode"
_NEUTRAL = {"kernel_shape": 1, "strides": 1, "dilations": 1, "output_padding": 0, "output_shape": 1}


@rule("Conv ConvTranspose", FORM)
def with_kernel_shape(b: Rewriter, node: Node) -> None:
    """`kernel_shape` is written out."""
    if "kernel_shape" not in node.attributes:
        b.set(kernel_shape=fixed_shape(node.operand(1))[2:])


@rule("Conv", FORM)
def conv_with_explicit_pads(b: Rewriter, node: Node) -> None:
    """`auto_pad` becomes pads, if the sizes are fixed."""
    mode = node.get("auto_pad", "NOTSET")
    if not mode.startswith("SAME"):
        return
    if set(node.get("dilations", [1])) != {1}:
        raise CannotConvertError("runtimes disagree on auto_pad SAME with dilations")
    kernel = fixed_shape(node.operand(1))[2:]
    strides, begins, ends = node.get("strides") or [1] * len(kernel), [], []
    for axis, (taps, stride) in enumerate(zip(kernel, strides, strict=True), start=2):
        size = 1 if stride == 1 else require_size(node.operand(0), axis, "it has auto_pad")
        total = max(taps - 1 - (size - 1) % stride, 0)
        begins.append((total + (mode == "SAME_LOWER")) // 2)
        ends.append(total - begins[-1])
    b.set(auto_pad=None, pads=begins + ends)


@rule("Conv ConvTranspose", FORM)
def bias_as_add(b: Rewriter, node: Node) -> Outputs:
    """The bias becomes an Add."""
    x, weights, bias = node.operand(0), node.operand(1), node.input(2)
    if bias is None or weights.rank is None:
        return None
    return b.add("Add", b.clone(x, weights), b.unsqueeze(bias, *range(1, weights.rank - 1)))


@rule("ConvTranspose", FORM)
def conv_transpose_then_crop(b: Rewriter, node: Node) -> Outputs:
    """Its pads, which crop the result, become a Slice."""
    pads = node.get("pads", [])
    if not any(pads) or "output_shape" in node.attributes:
        return None
    result, count = b.clone(*node.inputs, pads=None), len(pads) // 2
    for index, (begin, end) in enumerate(zip(pads[:count], pads[count:], strict=True)):
        result = b.slice(result, 2 + index, begin, -end or END) if begin or end else result
    return result


@rule("AveragePool Conv ConvTranspose MaxPool", RANK)
def signal_as_image(b: Rewriter, node: Node) -> Outputs:
    """A window over one axis becomes a window over an image of height 1."""
    x, *others = node.inputs
    if x is None or x.rank != 3 or used_output(node, 1):
        return None
    changes: dict[str, Any] = {
        name: [neutral, *node.get(name)]
        for name, neutral in _NEUTRAL.items()
        if name in node.attributes
    }
    if pads := node.get("pads"):
        changes["pads"] = [0, pads[0], 0, pads[1]]
    if others:
        others[0] = b.unsqueeze(node.operand(1), 2)
    return b.add("Squeeze", b.clone(b.unsqueeze(x, 2), *others, **changes), b.ints([2]))


@rule("AveragePool LpPool MaxPool", FORM, caveats=pooling.CAVEATS)
def pool_without_later_attributes(b: Rewriter, node: Node) -> Outputs:
    """ceil_mode becomes pads, and dilations become strided slices."""
    return pooling.pool_without_ceil_mode(b, node)


@rule("AveragePool", FORM)
def pool_after_pad(b: Rewriter, node: Node) -> None:
    """Pads that count become a Pad."""
    is_explicit = node.get("auto_pad", "NOTSET") in ("NOTSET", "VALID")
    if not node.get("count_include_pad") or not is_explicit or node.get("ceil_mode"):
        return
    pads = b.take("pads", [])
    b.set(count_include_pad=None)
    if any(pads):
        amounts = [0, 0, *pads[: len(pads) // 2], 0, 0, *pads[len(pads) // 2 :]]
        b.set_inputs(b.add("Pad", node.operand(0), b.ints(amounts)))


@rule("Resize", FORM)
def resize_written_out(b: Rewriter, node: Node) -> Outputs:
    """Default modes and `axes` are written out, and an antialias that does nothing goes."""
    if "mode" not in node.attributes:
        b.set(mode="nearest")
    if node.opset >= 11 and _TRANSFORM not in node.attributes:
        b.set(**{_TRANSFORM: "half_pixel"})
    return resize.resize_18_13(b, node)


@expansion("Resize", caveats=WEIGHTING_CAVEATS)
def resize_by_gathers(b: Rewriter, node: Node) -> Outputs:
    """Becomes a Gather for each axis and neighbour, if its sizes are fixed."""
    if node.opset < 11:
        raise CannotConvertError("runtimes disagree on how version 10 samples")
    if node.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        raise CannotConvertError("it keeps the aspect ratio")
    before, after = fixed_shape(node.operand(0)), fixed_shape(node.output)
    scales = np.array(after, np.float32) / np.array(before, np.float32)
    given = node.input(2)
    if given and given.shape != (0,):
        scales[node.get("axes", slice(None))] = require_constant(given, "scales")
    return by_gathers(b, node, dict(enumerate(zip(scales, after, strict=True))))
