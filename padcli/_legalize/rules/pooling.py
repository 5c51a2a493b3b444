"""Pools. On the way down ceil_mode becomes end padding, and dilations become strided slices."""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    float_attribute_as_input,
    kind_of,
    require_dtype,
    require_size,
    used_output,
)
from padcli._rewrite.builder import END
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade, upgrade
from padcli._spec.caveats import Caveat

CAVEATS = (Caveat.SHORT_AXIS, Caveat.NAN, Caveat.INFINITY)


@upgrade("LpPool GlobalLpPool", to=2, needs_facts=True)
def lp_pool_1_2(b: Rewriter, node: Node) -> None:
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
    sums, result = b.insert_after()
    b.add("Pow", sums, root, broadcast=1, into=result)


@upgrade("AveragePool LpPool MaxPool", to=22, needs_facts=True)
def ceil_mode_pool_to_22(b: Rewriter, node: Node) -> None:
    """Clears declared sizes that counted a last window which starts in the padding."""
    if node.get("ceil_mode") and _may_drop_window(node):
        b.mark_outputs_stale()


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


class _Axis(NamedTuple):
    """The windows along one spatial axis."""

    kernel: int
    stride: int
    dilation: int
    begin: int
    end: int
    extra: int  # the padding at the far edge that stands for ceil_mode
    drops_window: bool  # ceil_mode may give a last window that starts in the padding


def _axes_of(node: Node) -> list[_Axis]:
    x, kernels, auto_pad = node.operand(0), node.get("kernel_shape"), node.get("auto_pad", "NOTSET")
    count = len(kernels)
    strides, dilations = (node.get(name) or [1] * count for name in ("strides", "dilations"))
    pads = (auto_pad == "NOTSET" and node.get("pads")) or [0] * 2 * count
    if not len(strides) == len(dilations) == len(pads) / 2 == count or min(strides) < 1:
        raise CannotConvertError("its kernel, strides, dilations and pads do not fit together")
    axes = []
    for i, (kernel, stride, dilation) in enumerate(zip(kernels, strides, dilations, strict=True)):
        begin, end, size = pads[i], pads[count + i], x.size_of(2 + i)
        reach, extra = (kernel - 1) * dilation + 1, 0
        if auto_pad.startswith("SAME"):
            if dilation > 1:
                raise CannotConvertError("runtimes disagree on auto_pad SAME with dilations")
            size = size if stride == 1 else require_size(x, 2 + i, "it has auto_pad")
            total = max(reach - ((size or 1) - 1) % stride - 1, 0)
            begin = (total + (auto_pad == "SAME_LOWER")) // 2
            end = total - begin
        elif node.get("ceil_mode", 0):
            extra = stride - 1 if size is None else -(size + begin + end - reach) % stride
        drops = extra > 0 and end + extra >= reach
        if drops:  # windows that start inside the data need no more than this
            extra = max(reach - 1 - end, 0) if size is None else 0
        axes.append(_Axis(kernel, stride, dilation, begin, end, extra, drops))
    return axes


def _is_same(node: Node) -> bool:
    return bool(node.get("auto_pad", "").startswith("SAME"))


@downgrade("AveragePool LpPool MaxPool", below=22, caveats=CAVEATS)
def pool_22(b: Rewriter, node: Node) -> Outputs:
    """Where ceil_mode would keep a window that starts in the padding, it becomes pads."""
    if not node.get("ceil_mode", 0) or _is_same(node):
        return None
    return _without_ceil_mode(b, node) if any(a.drops_window for a in _axes_of(node)) else None


@upgrade("AveragePool", to=19, needs_facts=True, caveats=[Caveat.SHORT_AXIS])
def average_pool_11_19(b: Rewriter, node: Node) -> None:
    """Stays, but ONNX Runtime has another kernel for it."""
    _declare_overhanging_window(b, node)


def _declare_overhanging_window(b: Rewriter, node: Node) -> None:
    """With a stride, ONNX Runtime gives one window even for data that is a little too short."""
    if not node.get("count_include_pad", 0) or node.get("ceil_mode", 0) or _is_same(node):
        return
    for index, axis in enumerate(_axes_of(node)):
        size = node.operand(0).size_of(2 + index) or 1
        if axis.stride > 1 and size + axis.begin + axis.end < axis.kernel:
            b.caveat(Caveat.SHORT_AXIS, "the part of a window past the data counts only below 19")


@downgrade("AveragePool", below=19, caveats=[Caveat.SHORT_AXIS])
def average_pool_19_11(b: Rewriter, node: Node) -> Outputs:
    """Dilations become a sum of strided slices."""
    if _is_dilated(node):
        return _by_slices(b, node)
    b.set(dilations=None)
    _declare_overhanging_window(b, node)
    _crop_negative_padding(b, node)
    return None


@downgrade("MaxPool", below=12)
def max_pool_12_11(b: Rewriter, node: Node) -> None:
    """8-bit data, which goes through float, is cropped where SAME padding would be negative."""
    is_8_bit = node.operand(0).dtype in (TensorProto.INT8, TensorProto.UINT8)
    if is_8_bit and not _needs_general_kernel(node):
        _crop_negative_padding(b, node)


def _needs_general_kernel(node: Node) -> bool:
    """ONNX Runtime has two kernels for MaxPool, which differ on what the specification omits."""
    has_dilations = max(node.get("dilations", ()), default=1) > 1
    return has_dilations or len(node.outputs) > 1 or bool(node.get("storage_order"))


def _leave_general_kernel(b: Rewriter, node: Node) -> None:
    _declare_special_values(b, node)
    _crop_negative_padding(b, node)


def _declare_special_values(b: Rewriter, node: Node) -> None:
    for caveat in (Caveat.NAN, Caveat.INFINITY):
        b.caveat(caveat, "ONNX Runtime's ways to find a maximum disagree", node.operand(0))


def _crop_negative_padding(b: Rewriter, node: Node) -> None:
    """With SAME and a stride over the kernel, the windows may cover less than the data.

    ONNX Runtime's general kernels then centre them, and its fast one fails.
    """
    kernels, strides = node.get("kernel_shape"), node.get("strides", ())
    if not _is_same(node):
        return
    if set(kernels) == {1} and max(strides, default=1) <= 2:  # they start at the first element
        b.set(auto_pad=None)
        return
    x, one, two = node.operand(0), b.ints([1]), b.ints([2])
    for axis, (kernel, stride) in enumerate(zip(kernels, strides, strict=False), start=2):
        size = node.operand(0).size_of(axis)
        if stride <= kernel or (size is not None and (size - 1) % stride < kernel):
            continue
        length = b.size(node.operand(0), axis)
        last_stride = b.add("Mod", b.add("Sub", length, one), b.ints([stride]))
        surplus = b.add("Max", b.add("Sub", last_stride, b.ints([kernel - 1])), b.ints([0]))
        is_lower = node.get("auto_pad") == "SAME_LOWER"
        start = b.add("Div", b.add("Sub", surplus, one) if is_lower else surplus, two)
        x = b.slice(x, axis, start, b.add("Add", start, b.add("Sub", length, surplus)))
    b.set_inputs(x)


@downgrade("AveragePool MaxPool", below=10, caveats=CAVEATS)
@downgrade("LpPool", below=18, caveats=[Caveat.SHORT_AXIS])
def pool_without_ceil_mode(b: Rewriter, node: Node) -> Outputs:
    """ceil_mode becomes pads, and dilations become strided slices."""
    if _is_dilated(node):
        return _by_slices(b, node)
    was_general = node.op == "MaxPool" and _needs_general_kernel(node)
    b.set(dilations=None)
    if was_general and not _needs_general_kernel(node):
        _leave_general_kernel(b, node)
    if node.get("ceil_mode", 0) and not _is_same(node):
        return _without_ceil_mode(b, node)
    b.set(ceil_mode=None)
    return None


def _is_dilated(node: Node) -> bool:
    pairs = zip(node.get("kernel_shape"), node.get("dilations", ()), strict=False)
    return any(kernel > 1 and dilation > 1 for kernel, dilation in pairs)


def _mark_stale(b: Rewriter, node: Node, axes: list[_Axis]) -> None:
    """Before opset 22, declared sizes count a window that no runtime gives."""
    if node.opset < 22 and any(axis.drops_window for axis in axes):
        b.mark_outputs_stale()


def _without_ceil_mode(b: Rewriter, node: Node) -> Outputs:
    x, axes = node.operand(0), _axes_of(node)
    if any(axis.end + axis.extra >= axis.kernel for axis in axes):  # ONNX Runtime's limit on pads
        return _by_slices(b, node)
    _mark_stale(b, node, axes)
    b.set(ceil_mode=None)
    if not any(axis.extra for axis in axes):
        return None
    for index, axis in enumerate(axes):
        if axis.extra and _is_too_short(axis, x.size_of(2 + index) or 1, needs_data=False):
            b.caveat(Caveat.SHORT_AXIS, "it gives one window where it gave none")
    begins, ends, extras = ([getattr(a, name) for a in axes] for name in ("begin", "end", "extra"))
    if node.get("count_include_pad", 0):  # the node's own padding counts, and the extra does not
        if any(begins + ends):
            b.set_inputs(b.add("Pad", x, b.ints([0, 0, *begins, 0, 0, *ends])))
        begins = ends = [0] * len(axes)
        b.set(count_include_pad=None)
    b.set(auto_pad=None, pads=[*begins, *map(sum, zip(ends, extras, strict=True))])
    return None


def _by_slices(b: Rewriter, node: Node) -> Value:
    x, axes = node.operand(0), _axes_of(node)
    dtype = require_dtype(x)
    if used_output(node, 1):
        raise CannotConvertError("it has dilations and returns indices")
    _check_lengths(b, node, axes)
    _mark_stale(b, node, axes)
    pads = [0, 0, *(a.begin for a in axes), 0, 0, *(a.end + a.extra for a in axes)]
    if node.op == "MaxPool":
        _declare_special_values(b, node)
        lowest = {"float": -math.inf, "int": -128, "uint": 0}[kind_of(x)]
        return _combined(b, "Max", _padded(b, x, pads, lowest), axes)
    if node.op == "LpPool":
        p = node.get("p", 2)
        powers = b.add("Pow", b.add("Abs", x), b.scalar(p, dtype))
        total = _combined(b, "Add", _padded(b, powers, pads, 0), axes)
        return b.add("Pow", total, b.scalar(1 / p, dtype))
    total = _combined(b, "Add", _padded(b, x, pads, 0), axes)
    counts_pads = node.get("count_include_pad", 0)
    if not any(a.extra or (not counts_pads and a.begin + a.end) for a in axes):
        return b.add("Div", total, b.scalar(math.prod(a.kernel for a in axes), dtype))
    sizes = (b.size(x, 2 + index) for index in range(len(axes)))
    ones = b.add("Expand", b.scalar(1, dtype), b.vector(1, 1, *sizes))
    if counts_pads:
        ones = _padded(b, ones, [0, 0, *(a.begin for a in axes), 0, 0, *(a.end for a in axes)], 1)
        pads = [0] * (len(axes) + 4) + [a.extra for a in axes]
    return b.add("Div", total, _combined(b, "Add", _padded(b, ones, pads, 0), axes))


def _check_lengths(b: Rewriter, node: Node, axes: list[_Axis]) -> None:
    """Slices give no window for data shorter than one, and no value for one that holds no data."""
    needs_data = node.op != "LpPool" and not node.get("count_include_pad", 0)
    for index, axis in enumerate(axes):
        size = node.operand(0).size_of(2 + index)
        if size is not None and _is_too_short(axis, size, needs_data):
            raise CannotConvertError("its data is shorter than its window")
        if size is None and _may_be_too_short(axis, needs_data):
            b.caveat(Caveat.SHORT_AXIS, "a window is dropped, or holds only padding")


def _is_too_short(axis: _Axis, size: int, needs_data: bool) -> bool:
    reach = (axis.kernel - 1) * axis.dilation + 1
    starts = range(-axis.begin, size + axis.end + axis.extra - reach + 1, axis.stride)
    if not starts or not needs_data or size >= axis.dilation:
        return not starts
    return any(start % axis.dilation >= size for start in starts)  # the taps step over the data


def _may_be_too_short(axis: _Axis, needs_data: bool) -> bool:
    steps_over_data = needs_data and axis.kernel > 1 and axis.dilation > 1
    return steps_over_data or _is_too_short(axis, 1, needs_data)


def _padded(b: Rewriter, x: Value, pads: list[int], fill: float) -> Value:
    return b.add("Pad", x, b.ints(pads), b.scalar(fill, x.dtype)) if any(pads) else x


def _combined(b: Rewriter, op: str, x: Value, axes: list[_Axis]) -> Value:
    """Reduce every window, one axis at a time: a slice for each place in the kernel."""
    for index, (kernel, stride, dilation, *_) in enumerate(axes):
        taps = [
            b.slice(x, 2 + index, tap * dilation, (tap + 1 - kernel) * dilation or END, stride)
            for tap in range(kernel)
        ]
        x = functools.reduce(lambda one, other: b.add(op, one, other), taps)
    return x


@downgrade("MaxPool", below=8, caveats=[Caveat.NAN, Caveat.INFINITY])
def max_pool_8_1(b: Rewriter, node: Node) -> None:
    """Its indices must be unused."""
    if used_output(node, 1):
        raise CannotConvertError("it returns no indices before opset 8")
    if _needs_general_kernel(node):
        _leave_general_kernel(b, node)
    b.set(storage_order=None)
    b.set_outputs(node.output)
