"""Operators that join, reshape or rearrange elements."""

from __future__ import annotations

from typing import Any

from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    counted_from_front,
    is_size_of,
    known_elements,
    known_integers,
    require_ints,
    require_opset,
    require_rank,
)
from padcli._legalize.rules.reductions import ALL_BUT_SUM
from padcli._rewrite.builder import END
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import (
    ANY_OP,
    CannotConvertError,
    Outputs,
    downgrade,
    dtype_fallback,
    rule,
    upgrade,
)
from padcli._spec.causes import NEGATIVE_AXIS
from padcli._spec.caveats import Caveat


@upgrade("Concat", to=4)
def concat_1_4(b: Rewriter, node: Node) -> None:
    """Writes out the old default of `axis`."""
    if "axis" not in node.attributes:
        b.set(axis=1)


@upgrade("Reshape", to=5)
def reshape_1_5(b: Rewriter, node: Node) -> None:
    """`shape` becomes an input. Refused if it is absent."""
    if "shape" not in node.attributes:
        raise CannotConvertError("it has no shape attribute")
    b.set(consumed_inputs=None)
    b.set_inputs(node.operand(0), b.ints(b.take("shape")))


@upgrade("Tile", to=6, needs_facts=True)
def tile_1_6(b: Rewriter, node: Node) -> None:
    """A count and an axis become a count per axis. Needs opset 11 unless all is known."""
    x, count, axis = node.operand(0), node.operand(1), node.operand(2)
    counts, axes = known_integers(count, 1), known_integers(axis, 1)
    if counts and axes and x.rank is not None:
        if not -x.rank <= axes[0] < x.rank:
            raise CannotConvertError("its axis is out of range")
        repeats = [1] * x.rank
        repeats[axes[0]] = counts[0]
        b.set_inputs(x, b.ints(repeats))
        return
    require_opset(b, 11, "its count, its axis or the rank of its data is known only at run time")
    b.opset = 11
    count, axis = (
        b.add("Reshape", b.add("Cast", value, to=TensorProto.INT64), b.ints([1]))
        for value in (count, axis)
    )
    rank = b.add("Size", b.add("Shape", x))
    is_tiled = b.add("Equal", b.add("Range", b.ints(0), rank, b.ints(1)), b.add("Mod", axis, rank))
    b.set_inputs(x, b.add("Where", is_tiled, count, b.ints(1)))


@upgrade("Unsqueeze", to=13)
def unsqueeze_11_13(b: Rewriter, node: Node) -> None:
    """`axes` becomes an input."""
    b.set_inputs(node.operand(0), b.ints(b.take("axes")))


@upgrade("Squeeze", to=13)
def squeeze_11_13(b: Rewriter, node: Node) -> None:
    """`axes` becomes an input."""
    if axes := b.take("axes"):
        b.set_inputs(node.operand(0), b.ints(axes))


@downgrade("ArgMax ArgMin Compress Concat Flatten Split Squeeze Unsqueeze", below=11)
@downgrade(f"ReduceSum {ALL_BUT_SUM}", below=11)
@rule(ANY_OP, NEGATIVE_AXIS)
def axes_from_front(b: Rewriter, node: Node) -> None:
    """Negative axes are counted from the front."""
    alike = [*node.inputs, *node.outputs] if node.op in ("Concat", "Split") else node.inputs[:1]
    if node.get("axis", 0) < 0:
        b.set(axis=counted_from_front(node.get("axis"), require_rank(*alike)))
    if min(axes := node.get("axes", ()), default=0) < 0:
        rank = require_rank(*alike) + (len(axes) if node.op == "Unsqueeze" else 0)
        front = [counted_from_front(axis, rank) for axis in axes]
        b.set(axes=front if node.op == "Slice" else sorted(front))


@downgrade("Squeeze Unsqueeze", below=13)
def squeeze_13_11(b: Rewriter, node: Node) -> Outputs:
    """Constant axes become an attribute."""
    x, given = node.operand(0), node.input(1)
    axes = require_ints(given, "axes") if given else []
    if not axes and node.op == "Unsqueeze":
        return x
    b.set(axes=axes or None)
    b.set_inputs(x)
    return None


@downgrade("Shape", below=15)
def shape_15_13(b: Rewriter, node: Node) -> Outputs:
    """`start` and `end` become a Slice."""
    start, end = b.take("start", 0), b.take("end", END)
    x = node.operand(0)
    if x.rank is not None:
        start, end, _ = slice(start, end).indices(x.rank)
    if start == 0 and end in (END, x.rank):
        return None
    return b.slice(b.clone(x), 0, start, end)


@downgrade("Reshape", below=14, caveats=[Caveat.EMPTY])
def reshape_14_13(b: Rewriter, node: Node) -> Outputs:
    """`allowzero` goes where a zero cannot be misread; else the data is given the zeros first."""
    x, shape = node.operand(0), node.operand(1)
    if not b.take("allowzero", 0) or _zeros_are_harmless(x, known_elements(shape)):
        return None
    if -1 in (known_elements(shape) or ()):
        # With allowzero, a 0 beside a -1 is invalid, but ONNX Runtime takes it.
        b.caveat(Caveat.EMPTY, "a size of 0 beside a -1 now copies the data's size")
        return None
    # The old Reshape copies a size for each 0. So spread the data over one axis for each entry,
    # of size 0 where the entry is 0 and else 1, and a last axis that holds the elements.
    is_positive = b.cast(b.cast(shape, TensorProto.BOOL), TensorProto.INT64)
    return b.clone(b.add("Expand", b.reshape(x, -1), b.vector(is_positive, 1)), shape)


def _zeros_are_harmless(x: Value, elements: list[Any] | None) -> bool:
    if x.shape is not None and all(x.shape):  # data with elements cannot take a size of 0
        return True
    if elements is None:
        return False
    return all(
        (isinstance(element, int) and element != 0) or is_size_of(element, x, axis)
        for axis, element in enumerate(elements)
    )


@downgrade("DepthToSpace", below=11)
def depth_to_space_11_1(b: Rewriter, node: Node) -> Outputs:
    """For mode CRD the channels are reordered with Gather."""
    if b.take("mode", "DCR") == "DCR":
        return None
    x, block = node.operand(0), node.get("blocksize") ** 2
    return b.clone(_channels_transposed(b, x, b.size(x, 1), (-1, block)))


@dtype_fallback("DepthToSpace")
def depth_to_space_in_float(b: Rewriter, node: Node) -> Outputs:
    """Bytes go through float, the type that runtimes have a kernel for."""
    x = node.operand(0)
    if x.dtype not in (TensorProto.INT8, TensorProto.UINT8):
        return None
    return b.cast(b.clone(b.cast(x, TensorProto.FLOAT)), x.dtype)


@downgrade("SpaceToDepth", below=28)
def space_to_depth_28_13(b: Rewriter, node: Node) -> Outputs:
    """For mode CRD the channels are reordered with Gather."""
    if b.take("mode", "DCR") == "DCR":
        return None
    x, block = node.operand(0), node.get("blocksize") ** 2
    channels = b.add("Mul", b.size(x, 1), b.ints([block]))
    return _channels_transposed(b, b.clone(x), channels, (block, -1))


def _channels_transposed(b: Rewriter, x: Value, channels: Value, grid: tuple[int, int]) -> Value:
    order = b.add("Transpose", b.reshape(b.positions(channels), *grid), perm=[1, 0])
    return b.add("Gather", x, b.reshape(order, -1), axis=1)
