"""Split and Slice."""

from __future__ import annotations

from onnx import TensorProto

from padcli._ir.core import Node
from padcli._legalize.require import (
    constant_of,
    counted_from_front,
    declare_gather_of_strings,
    is_empty,
    known_integers,
    require_ints,
    require_opset,
    require_rank,
    require_size,
)
from padcli._rewrite.builder import END
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade, upgrade
from padcli._spec.caveats import Caveat


@upgrade("Split", to=2, needs_facts=True)
def split_1_2(b: Rewriter, node: Node) -> None:
    """Constant sizes become an attribute. Sizes known only at run time need opset 13."""
    x, sizes = node.operand(0), node.input(1)
    if sizes is None:
        return
    known = known_integers(sizes, len(node.outputs))
    if known is not None:
        b.set(split=known or node.get("split"))
        b.set_inputs(x)
        return
    require_opset(b, 13, "its sizes are known only at run time")
    b.opset = node.opset = 13
    b.set(split=None)
    b.set_inputs(x, b.add("Cast", sizes, to=TensorProto.INT64))


@upgrade("Split", to=13)
def split_11_13(b: Rewriter, node: Node) -> None:
    """`split` becomes an input."""
    if sizes := b.take("split"):
        b.set_inputs(node.operand(0), b.ints(sizes))


@upgrade("Split", to=18, needs_facts=True)
def split_13_18(b: Rewriter, node: Node) -> None:
    """An equal split gets `num_outputs`."""
    if is_empty(node.input(1)):
        b.set_inputs(node.operand(0))
        b.set(num_outputs=len(node.outputs))


@downgrade("Split", below=18)
def split_18_13(b: Rewriter, node: Node) -> None:
    """`num_outputs` becomes sizes, unless the parts are known to be equal."""
    x, axis, count = node.operand(0), node.get("axis", 0), b.take("num_outputs")
    size = x.size_of(axis)
    if not count or node.input(1) or (size is not None and size % count == 0):
        return
    total = b.size(x, axis)
    part = b.add("Div", b.add("Add", total, b.ints([count - 1])), b.ints([count]))
    last = b.add("Sub", total, b.add("Mul", part, b.ints([count - 1])))
    b.set_inputs(x, b.vector(*[part] * (count - 1), last))


@downgrade("Split", below=13)
def split_13_11(b: Rewriter, node: Node) -> Outputs:
    """Constant sizes become an attribute; others become a Slice for each part."""
    x, sizes = node.operand(0), node.input(1)
    known = constant_of(sizes)
    # A negative size, as in a branch that never runs, would stop the model from loading.
    if sizes is None or (b.target_opset < 10 if known is None else known.min(initial=0) >= 0):
        b.set(split=(sizes and require_ints(sizes, "sizes")) or None)
        b.set_inputs(x)
        return None
    parts, start = [], b.ints([0])
    for index, output in enumerate(node.outputs):
        size = b.slice(sizes, 0, index, index + 1)
        end = b.add("Add", start, size) if index else size
        parts.append(output and b.slice(x, node.get("axis", 0), start, end))
        start = end
    return parts


@upgrade("Slice", to=10)
def slice_1_10(b: Rewriter, node: Node) -> None:
    """`starts`, `ends` and `axes` become inputs."""
    starts, ends, axes = b.take("starts"), b.take("ends"), b.take("axes")
    b.set_inputs(node.operand(0), b.ints(starts), b.ints(ends), b.ints(axes) if axes else None)


@downgrade("Slice", below=11)
def slice_11_10(b: Rewriter, node: Node) -> None:
    """Negative axes are counted from the front."""
    x, axes = node.operand(0), node.input(3)
    if axes is None:
        return
    known = constant_of(axes)
    if known is None:
        rank = b.cast(b.add("Shape", b.add("Shape", x)), axes.dtype or TensorProto.INT64)
        front = b.add("Mod", axes, rank)
    elif known.min(initial=0) < 0:
        listed = [counted_from_front(axis, require_rank(x)) for axis in known.reshape(-1).tolist()]
        front = b.cast(b.ints(listed), axes.dtype)
    else:
        return
    b.set_inputs(*node.inputs[:3], front, node.input(4))


@downgrade("Slice", below=10, caveats=[Caveat.KERNEL])
def slice_10_1(b: Rewriter, node: Node) -> Outputs:
    """Constant bounds become attributes; a step on an axis of fixed size becomes Gather."""
    x, axes_input, steps_input = node.operand(0), node.input(3), node.input(4)
    starts, ends = require_ints(node.operand(1), "starts"), require_ints(node.operand(2), "ends")
    axes = require_ints(axes_input, "axes") if axes_input else list(range(len(starts)))
    steps = require_ints(steps_input, "steps") if steps_input else [1] * len(starts)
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
            size = require_size(node.operand(0), axis, "it has steps")
            declare_gather_of_strings(b, x, axis)
            x = b.add("Gather", x, b.ints(_sliced(size, start, end, step)), axis=axis)
    return x


def _sliced(size: int, start: int, end: int, step: int) -> range:
    if step < 0 and end in (END, 2**31 - 1):  # ONNX Runtime runs to the far end for these
        end = -END
    # Unlike Python, ONNX clamps a start before the first element to that element.
    return range(size)[max(start, -size) : end : step]
