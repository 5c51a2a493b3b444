"""Symbolic shape rules for convolutions, pools, STFT and Resize."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from padcli._analysis.symbolic.operands import NotKnownError, Operands, Result, integers, replaced
from padcli._ir.constants import read_constant
from padcli._ir.dim import Dim, at_least, ceil_div, floor_div, lower_bound, minimum
from padcli._spec.traits import POOLS
from padcli.ops._operands import resolve_axes

_LARGEST_EXACT_SCALE = 64


class _Window(NamedTuple):
    """How a kernel moves along one axis."""

    size: Dim
    reach: int  # of the dilated kernel
    stride: int
    begin: int
    end: int


def _windows(x: Operands, weights: int | None) -> Iterator[_Window]:
    node, sizes = x.node, x.shape()[2:]
    kernel = node.get("kernel_shape") or integers(x.shape(weights)[2:] if weights else ())
    count = len(sizes)
    strides, dilations = node.get("strides") or [1] * count, node.get("dilations") or [1] * count
    pads = node.get("pads") or [0] * 2 * count
    # With auto_pad, ONNX Runtime ignores other padding and the reach of a dilated kernel.
    is_mixed = any(pads) or any(node.get("output_padding", ())) or max(dilations, default=1) > 1
    if is_mixed and node.get("auto_pad", "NOTSET") != "NOTSET":
        raise NotKnownError
    rows = zip(sizes, kernel, dilations, strides, pads[:count], pads[count:], strict=True)
    for size, length, dilation, stride, begin, end in rows:
        yield _Window(size, (length - 1) * dilation + 1, stride, begin, end)


def _is_same_padded(x: Operands) -> bool:
    return str(x.node.get("auto_pad")).startswith("SAME")


def _conv(x: Operands) -> Result:
    weights = 3 if x.node.op == "QLinearConv" else 1
    dims = [x.shape()[0], x.shape(weights)[0]]
    for size, reach, stride, begin, end in _windows(x, weights):
        if _is_same_padded(x):
            dims.append(ceil_div(size, stride))
        else:  # the node fails on an axis that is shorter than the kernel
            dims.append(floor_div(at_least(size + begin + end - reach, 0), stride) + 1)
    return dims


def _conv_transpose(x: Operands) -> Result:
    dims: list[Dim | None] = [x.shape()[0], x.shape(1)[1] * x.node.get("group", 1)]
    windows = list(_windows(x, 1))
    extras = x.node.get("output_padding") or [0] * len(windows)
    for (size, reach, stride, begin, end), extra in zip(windows, extras, strict=True):
        if "output_shape" in x.node.attributes:
            dims.append(None)
        elif _is_same_padded(x):  # runtimes disagree on a kernel that is shorter than the stride
            dims.append(size * stride if reach >= stride else None)
        else:
            dims.append(stride * (size - 1) + extra + reach - begin - end)
    return dims


def _pool(x: Operands) -> Result:
    return [*x.shape()[:2], *(_pooled_size(x, window) for window in _windows(x, None))]


def _pooled_size(x: Operands, window: _Window) -> Dim:
    size, reach, stride, begin, end = window
    node, rounds_up = x.node, bool(x.node.get("ceil_mode"))
    padding = node.get("auto_pad", "NOTSET")
    disputed = x.sizes.opaque("pooled", node.op, node.opset, rounds_up, padding, window)
    if rounds_up and padding != "NOTSET":
        return disputed
    if _is_same_padded(x):
        return ceil_div(size, stride)
    room = size + begin + end - reach
    if lower_bound(room) < 0 and stride > 1:
        # Where not even one window fits, ONNX Runtime and the specification round differently.
        x.sizes.consulted.add("windows_fit")
        if not x.sizes.assumptions.windows_fit:
            return disputed
        room = at_least(room, 0)
    if not rounds_up:
        return floor_div(room, stride) + 1
    # ONNX Runtime drops a last window that starts in the padding; the specification only does
    # from opset 22.
    count = ceil_div(room, stride) + 1
    if end + stride <= reach:
        return count
    return minimum(count, ceil_div(size + begin, stride)) if node.opset >= 22 else disputed


def _stft(x: Operands) -> Result:
    batch, length, _ = x.shape()
    (step,) = integers(x.elements(1))
    (frame,) = x.elements(3) if x.node.input(3) else x.shape(2)
    bins = floor_div(frame, 2) + 1 if x.node.get("onesided", 1) else frame
    # Runtimes disagree on a signal that is shorter than one frame.
    is_long_enough = step > 0 and lower_bound(length - frame) >= 0
    return [batch, floor_div(length - frame, step) + 1 if is_long_enough else None, bins, 2]


def _global_pool(x: Operands) -> Result:
    return [size if axis < 2 else 1 for axis, size in enumerate(x.shape())]


def _resize(x: Operands) -> Result:
    node, dims = x.node, x.shape()
    axes = resolve_axes(node.get("axes"), len(dims))
    if node.get("keep_aspect_ratio_policy", "stretch") != "stretch":
        return replaced(dims, axes, [None] * len(axes))
    if node.input(3) and (sizes := x.elements(3)):
        return replaced(dims, axes, sizes)
    is_old = node.op == "Upsample" or node.opset < 11
    array = read_constant(node.input(1 if is_old else 2), len(dims))
    scales = node.get("scales") if array is None else array.ravel().tolist()
    if not scales or node.get("coordinate_transformation_mode") == "tf_crop_and_resize":
        raise NotKnownError
    pairs = zip(axes, scales, strict=True)
    return replaced(dims, axes, [_scaled(x, dims[axis], scale) for axis, scale in pairs])


def _scaled(x: Operands, size: Dim, scale: float) -> Dim:
    """The product is exact in any precision only for a scale of few bits, such as 2 or 0.5."""
    if 0 < scale <= _LARGEST_EXACT_SCALE:
        numerator, denominator = scale.as_integer_ratio()
        if max(numerator, denominator) <= _LARGEST_EXACT_SCALE:
            return floor_div(size * numerator, denominator)
    return x.sizes.opaque("scaled", size, scale)


RULES: dict[str, Callable[[Operands], Result]] = {
    **dict.fromkeys(("Conv", "ConvInteger", "QLinearConv"), _conv),
    **dict.fromkeys(("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"), _global_pool),
    **dict.fromkeys(POOLS, _pool),
    "ConvTranspose": _conv_transpose,
    "GridSample": lambda x: [*x.shape()[:2], *x.shape(1)[1:-1]],
    "Resize": _resize,
    "STFT": _stft,
    "Upsample": _resize,
}
