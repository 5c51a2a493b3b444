"""Pad and CenterCropPad."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    as_float_attribute,
    constant_of,
    counted_from_front,
    declare_gather_of_strings,
    declare_long_crop,
    float_attribute_as_input,
    require_dtype,
    require_ints,
    require_rank,
)
from padcli._rewrite.builder import END
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import (
    CannotConvertError,
    Outputs,
    downgrade,
    dtype_fallback,
    expansion,
    upgrade,
)
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import numpy_dtype
from padcli.errors import InvalidOperationError
from padcli.ops import center_crop_pad_shape

CROP_AND_GATHER_CAVEATS = (Caveat.SHORT_AXIS, Caveat.KERNEL)
_WITHOUT_CARRIER = (
    TensorProto.INT64,
    TensorProto.UINT64,
    TensorProto.STRING,
    TensorProto.COMPLEX64,
    TensorProto.COMPLEX128,
)


@downgrade("Pad", below=19, caveats=CROP_AND_GATHER_CAVEATS)
def pad_19_18(b: Rewriter, node: Node) -> Outputs:
    """Mode wrap becomes Slice and Concat, or Gather."""
    if node.get("mode") != "wrap":
        return None
    x, amounts = node.operand(0), node.operand(1)
    if constant_of(amounts) is not None:
        return _pad_without_pad(b, node)
    axes = padded_axes(node)
    for index, axis in enumerate(axes):
        begin, end = (b.slice(amounts, 0, i, i + 1) for i in (index, index + len(axes)))
        x = _wrapped_at_run_time(b, x, axis, begin, end)
    return x


def padded_axes(node: Node) -> list[int]:
    if given := node.input(3):
        return require_ints(given, "axes")
    count = node.operand(1).size_of(0)
    return list(range(require_rank(node.operand(0)) if count is None else count // 2))


def _wrapped_at_run_time(b: Rewriter, x: Value, axis: int, begin: Value, end: Value) -> Value:
    """Negative amounts crop first, and what is left is repeated."""
    zero, size = b.ints([0]), b.size(x, axis)
    cut = b.add("Min", begin, zero)
    kept = b.add("Add", b.add("Add", size, cut), b.add("Min", end, zero))
    length = b.add("Add", b.add("Add", size, begin), end)
    shifted = b.add("Sub", b.positions(length), b.add("Max", begin, zero))
    inside = b.add("Mod", shifted, b.add("Max", kept, b.ints([1])))
    declare_gather_of_strings(b, x, axis)
    return b.add("Gather", x, b.add("Sub", inside, cut), axis=axis)


def _pad_without_pad(b: Rewriter, node: Node) -> Value:
    """Any mode and type, for constant amounts."""
    x, mode = node.operand(0), node.get("mode", "constant")
    amounts, axes = require_ints(node.operand(1), "amounts"), padded_axes(node)
    if len(amounts) != 2 * len(axes):
        raise CannotConvertError("it does not have two amounts for each axis")
    for axis, begin, end in zip(axes, amounts, amounts[len(axes) :], strict=False):
        if begin < 0 or end < 0:
            declare_long_crop(b, x, axis, begin, end)
            x = b.slice(x, axis, max(-begin, 0), end if end < 0 else END)
        begin, end = max(begin, 0), max(end, 0)
        if (begin or end) and mode == "constant":
            x = filled(b, x, axis, begin, end, node.input(2))
        elif begin or end:
            x = bordered(b, x, axis, begin, end, mode)
    return x


def filled(b: Rewriter, x: Value, axis: int, begin: int, end: int, fill: Value | None) -> Value:
    dtype, shape = require_dtype(x, fill), b.add("Shape", x)
    if fill is None:
        fill = b.constant(np.array("" if dtype == TensorProto.STRING else 0, numpy_dtype(dtype)))
    before, after = b.slice(shape, 0, 0, axis), b.slice(shape, 0, axis + 1, END)
    head, tail = (
        [b.add("Expand", b.reshape(fill), b.vector(before, amount, after))] if amount else []
        for amount in (begin, end)
    )
    return b.add("Concat", *head, x, *tail, axis=axis)


def bordered(b: Rewriter, x: Value, axis: int, begin: int, end: int, mode: str) -> Value:
    size = x.size_of(axis)
    if mode == "wrap" and max(begin, end) <= (size or 1):
        head = [b.slice(x, axis, -begin, END)] if begin else []
        tail = [b.slice(x, axis, 0, end)] if end else []
        return b.add("Concat", *head, x, *tail, axis=axis)
    if size == 0:
        raise CannotConvertError("it repeats the elements of an empty axis")
    count, one = b.size(x, axis), b.ints([1])
    last = b.add("Sub", count, one)
    at = b.add("Sub", b.positions(b.add("Add", count, b.ints([begin + end]))), b.ints([begin]))
    if mode == "wrap":
        at = b.add("Mod", at, count)
    elif mode == "edge":
        at = b.add("Min", b.add("Max", at, b.ints([0])), last)
    elif mode == "reflect":
        period = b.add("Max", b.add("Add", last, last), one)
        at = b.add("Abs", b.add("Sub", b.add("Mod", b.add("Add", at, last), period), last))
    else:
        raise CannotConvertError(f"it has the unknown mode {mode}")
    declare_gather_of_strings(b, x, axis)
    return b.add("Gather", x, at, axis=axis)


@downgrade("Pad", below=18, caveats=CROP_AND_GATHER_CAVEATS)
def pad_18_13(b: Rewriter, node: Node) -> Outputs:
    """`axes` are spelt out as amounts for every axis."""
    x, amounts, axes = node.operand(0), node.operand(1), node.input(3)
    if axes is None or node.get("mode") == "wrap":  # PyTorch writes wrap at opset 18 too
        return pad_19_18(b, node)
    if constant_of(axes) is not None and x.rank is not None:
        listed = [counted_from_front(axis, x.rank) for axis in require_ints(axes, "axes")]
        count = len(listed)
        picks = [
            listed.index(axis) + half * count if axis in listed else 2 * count
            for half in (0, 1)
            for axis in range(x.rank)
        ]
        full = b.add("Gather", b.vector(amounts, 0), b.ints(picks))
    else:
        zeros, given = b.add("Mul", b.add("Shape", x), b.ints(0)), b.size(axes, 0)
        halves = b.slice(amounts, 0, 0, given), b.slice(amounts, 0, given, END)
        full = b.vector(*(b.add("ScatterElements", zeros, axes, half) for half in halves))
    b.set_inputs(x, full, node.input(2))
    return None


@dtype_fallback("Pad", caveats=CROP_AND_GATHER_CAVEATS)
def pad_of_other_type(b: Rewriter, node: Node) -> Outputs:
    """Strings become Concat or Gather."""
    return _pad_without_pad(b, node) if node.operand(0).dtype in _WITHOUT_CARRIER else None


@downgrade("Pad", below=11, caveats=CROP_AND_GATHER_CAVEATS)
def pad_11_2(b: Rewriter, node: Node) -> Outputs:
    """Constant amounts become an attribute. A fill that a float cannot hold needs Concat."""
    x, amounts = node.operand(0), require_ints(node.operand(1), "amounts")
    fill = node.input(2) if node.get("mode", "constant") == "constant" else None
    value = as_float_attribute(constant_of(fill)) if fill else None
    if not amounts:
        return x
    if x.dtype in _WITHOUT_CARRIER or (fill and value is None):
        return _pad_without_pad(b, node)
    b.set(pads=amounts, value=value)
    b.set_inputs(x)
    return None


@expansion("CenterCropPad")
def center_crop_pad(b: Rewriter, node: Node) -> Outputs:
    """Becomes Slice and Pad; with unknown sizes, a Pad whose amounts are computed."""
    x, wanted = node.operand(0), b.cast(node.operand(1), TensorProto.INT64)
    axes = node.get("axes")
    if x.shape is not None and wanted.const_value is not None:
        try:  # or the arithmetic below would broadcast an invalid node into a valid one
            center_crop_pad_shape(x.shape, wanted.const_value, axes)
        except InvalidOperationError as error:
            raise CannotConvertError(f"it is invalid: {error}") from None
    if axes is None:
        sizes = b.add("Shape", x)
    else:
        sizes = b.vector(*(b.size(x, axis) for axis in axes)) if axes else b.ints([])
    growth = b.add("Sub", wanted, sizes)
    begins = b.add("Div", growth, b.ints(2))  # towards zero: the odd element is at the end
    ends = b.add("Sub", growth, begins)
    if begins.const_value is None or ends.const_value is None:
        return b.add("Pad", x, b.vector(begins, ends), None, None if axes is None else b.ints(axes))
    axes = list(range(begins.const_value.size)) if axes is None else axes
    for axis, begin, end in zip(
        axes, begins.const_value.tolist(), ends.const_value.tolist(), strict=True
    ):
        if end < 0:
            x = b.slice(x, axis, -begin, end)
    amounts = np.maximum(np.concatenate([begins.const_value, ends.const_value]), 0)
    return b.add("Pad", x, b.constant(amounts), None, b.ints(axes)) if amounts.any() else x


@upgrade("Pad", to=2)
def pad_1_2(b: Rewriter, node: Node) -> None:
    """`paddings` becomes `pads`."""
    b.set(pads=b.take("paddings"))


@upgrade("Pad", to=11, needs_facts=True)
def pad_2_11(b: Rewriter, node: Node) -> None:
    """`pads` and `value` become inputs. A value of unknown element type needs opset 15."""
    x, pads, number = node.operand(0), b.take("pads"), b.take("value", 0.0)
    is_default = number == 0 and math.copysign(1, number) > 0
    needs_value = not is_default and node.get("mode", "constant") == "constant"
    b.set_inputs(x, b.ints(pads), float_attribute_as_input(b, number, x) if needs_value else None)
