"""Operators that reshape, split and slice."""

from __future__ import annotations

from typing import Any

from onnx import TensorProto

from padcli._convert.down.facts import (
    constant_of,
    counted_from_front,
    entries_of,
    is_size_of,
    need_ints,
    need_rank,
    need_size,
    size_of,
)
from padcli._convert.down.reductions import ALL_BUT_SUM
from padcli._convert.down.registry import Result, adapter, detour
from padcli._convert.down.writer import END, Writer
from padcli._convert.refusals import CannotConvertError
from padcli._ir.core import Node, Value


@adapter("ArgMax ArgMin Compress Concat Flatten Split Squeeze Unsqueeze", 11)
@adapter(f"ReduceSum {ALL_BUT_SUM}", 11)
def axes_from_front(b: Writer, node: Node) -> None:
    """Negative axes are counted from the front."""
    alike = [*node.inputs, *node.outputs] if node.op in ("Concat", "Split") else node.inputs[:1]
    if node.get("axis", 0) < 0:
        b.set(axis=counted_from_front(node.get("axis"), need_rank(*alike)))
    if min(axes := node.get("axes", ()), default=0) < 0:
        rank = need_rank(*alike) + (len(axes) if node.op == "Unsqueeze" else 0)
        front = [counted_from_front(axis, rank) for axis in axes]
        b.set(axes=front if node.op == "Slice" else sorted(front))


@adapter("Squeeze Unsqueeze", 13)
def squeeze_13_11(b: Writer, node: Node) -> Result:
    """Constant axes become an attribute."""
    x, given = node.operand(0), node.input(1)
    axes = need_ints(given, "axes") if given else []
    if not axes and node.op == "Unsqueeze":
        return x
    b.set(axes=axes or None)
    b.set_inputs(x)
    return None


@adapter("Shape", 15)
def shape_15_13(b: Writer, node: Node) -> Result:
    """`start` and `end` become a Slice."""
    start, end = b.take("start", 0), b.take("end", END)
    x = node.operand(0)
    if x.rank is not None:
        start, end, _ = slice(start, end).indices(x.rank)
    if start == 0 and end in (END, x.rank):
        return None
    return b.slice(b.once_again(x), 0, start, end)


@adapter("Reshape", 14)
def reshape_14_13(b: Writer, node: Node) -> Result:
    """`allowzero` goes where a zero cannot be misread; else the data is given the zeros first."""
    x, shape = node.operand(0), node.operand(1)
    if not b.take("allowzero", 0) or _zeros_are_harmless(x, entries_of(shape)):
        return None
    # The old Reshape copies a size for each 0. So spread the data over one axis for each entry,
    # of size 0 where the entry is 0 and else 1, and a last axis that holds the elements.
    is_positive = b.cast(b.cast(shape, TensorProto.BOOL), TensorProto.INT64)
    return b.once_again(b.add("Expand", b.reshape(x, -1), b.vector(is_positive, 1)), shape)


def _zeros_are_harmless(x: Value, entries: list[Any] | None) -> bool:
    if x.shape is not None and all(x.shape):  # data with elements cannot take a size of 0
        return True
    if entries is None:
        return False
    if -1 in entries:  # with allowzero, a 0 beside it is invalid
        return True
    return all(
        (isinstance(entry, int) and entry > 0) or is_size_of(entry, x, axis)
        for axis, entry in enumerate(entries)
    )


@adapter("Split", 18)
def split_18_13(b: Writer, node: Node) -> None:
    """`num_outputs` becomes sizes, unless the parts are known to be equal."""
    x, axis, count = node.operand(0), node.get("axis", 0), b.take("num_outputs")
    size = size_of(x, axis)
    if not count or node.input(1) or (size is not None and size % count == 0):
        return
    total = b.size(x, axis)
    part = b.add("Div", b.add("Add", total, b.ints([count - 1])), b.ints([count]))
    last = b.add("Sub", total, b.add("Mul", part, b.ints([count - 1])))
    b.set_inputs(x, b.vector(*[part] * (count - 1), last))


@adapter("Split", 13)
def split_13_11(b: Writer, node: Node) -> Result:
    """Constant sizes become an attribute; others become a Slice for each part."""
    x, sizes = node.operand(0), node.input(1)
    known = constant_of(sizes)
    # A negative size, as in a branch that never runs, would stop the model from loading.
    if sizes is None or (b.target < 10 if known is None else known.min(initial=0) >= 0):
        b.set(split=(sizes and need_ints(sizes, "sizes")) or None)
        b.set_inputs(x)
        return None
    parts, start = [], b.ints([0])
    for index, output in enumerate(node.outputs):
        size = b.slice(sizes, 0, index, index + 1)
        end = b.add("Add", start, size) if index else size
        parts.append(output and b.slice(x, node.get("axis", 0), start, end))
        start = end
    return parts


@adapter("Slice", 11)
def slice_11_10(b: Writer, node: Node) -> None:
    """Negative axes are counted from the front."""
    x, axes = node.operand(0), node.input(3)
    if axes is None:
        return
    known = constant_of(axes)
    if known is None:
        rank = b.cast(b.add("Shape", b.add("Shape", x)), axes.dtype or TensorProto.INT64)
        front = b.add("Mod", axes, rank)
    elif known.min(initial=0) < 0:
        listed = [counted_from_front(axis, need_rank(x)) for axis in known.reshape(-1).tolist()]
        front = b.cast(b.ints(listed), axes.dtype)
    else:
        return
    b.set_inputs(*node.inputs[:3], front, node.input(4))


@adapter("Slice", 10)
def slice_10_1(b: Writer, node: Node) -> Result:
    """Constant bounds become attributes; a step on an axis of fixed size becomes Gather."""
    x, axes_input, steps_input = node.operand(0), node.input(3), node.input(4)
    starts, ends = need_ints(node.operand(1), "starts"), need_ints(node.operand(2), "ends")
    axes = need_ints(axes_input, "axes") if axes_input else list(range(len(starts)))
    steps = need_ints(steps_input, "steps") if steps_input else [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise CannotConvertError("its bounds, axes and steps do not fit together")
    if not starts:
        return x
    if set(steps) == {1}:
        b.set(starts=starts, ends=ends, axes=axes)
        b.set_inputs(x)
        return None
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        if step == 1:
            x = b.slice(x, axis, start, end)
        else:
            size = need_size(node.operand(0), axis, "it has steps")
            x = b.add("Gather", x, b.ints(_sliced(size, start, end, step)), axis=axis)
    return x


def _sliced(size: int, start: int, end: int, step: int) -> range:
    if step < 0 and end in (END, 2**31 - 1):  # ONNX Runtime runs to the far end for these
        end = -END
    # Unlike Python, ONNX clamps a start before the first element to that element.
    return range(size)[max(start, -size) : end : step]


@adapter("DepthToSpace", 11)
def depth_to_space_11_1(b: Writer, node: Node) -> Result:
    """For mode CRD the channels are reordered with Gather."""
    if b.take("mode", "DCR") == "DCR":
        return None
    x, block = node.operand(0), node.get("blocksize") ** 2
    return b.once_again(_channels_transposed(b, x, b.size(x, 1), (-1, block)))


@detour("DepthToSpace")
def depth_to_space_in_float(b: Writer, node: Node) -> Result:
    """Bytes go through float, the type that runtimes have a kernel for."""
    x = node.operand(0)
    if x.dtype not in (TensorProto.INT8, TensorProto.UINT8):
        return None
    return b.cast(b.once_again(b.cast(x, TensorProto.FLOAT)), x.dtype)


@adapter("SpaceToDepth", 28)
def space_to_depth_28_13(b: Writer, node: Node) -> Result:
    """For mode CRD the channels are reordered with Gather."""
    if b.take("mode", "DCR") == "DCR":
        return None
    x, block = node.operand(0), node.get("blocksize") ** 2
    channels = b.add("Mul", b.size(x, 1), b.ints([block]))
    return _channels_transposed(b, b.once_again(x), channels, (block, -1))


def _channels_transposed(b: Writer, x: Value, channels: Value, grid: tuple[int, int]) -> Value:
    order = b.add("Transpose", b.reshape(b.positions(channels), *grid), perm=[1, 0])
    return b.add("Gather", x, b.reshape(order, -1), axis=1)
