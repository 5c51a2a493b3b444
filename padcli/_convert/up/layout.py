"""Operators that pick, join, pad or rearrange elements."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from padcli._convert.builder import Builder
from padcli._convert.refusals import CannotConvertError
from padcli._convert.up.operands import float_attribute_as_input, is_empty
from padcli._convert.up.registry import adapter, require_target
from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value


@adapter("Concat", to=4)
def concat_1_4(b: Builder, node: Node) -> None:
    """Writes out the old default of `axis`."""
    if "axis" not in node.attributes:
        b.set(axis=1)


@adapter("Reshape", to=5)
def reshape_1_5(b: Builder, node: Node) -> None:
    """`shape` becomes an input. Refused if it is absent."""
    if "shape" not in node.attributes:
        raise CannotConvertError("it has no shape attribute")
    b.set(consumed_inputs=None)
    b.set_inputs(node.operand(0), b.ints(b.take("shape")))


@adapter("Pad", to=2)
def pad_1_2(b: Builder, node: Node) -> None:
    """`paddings` becomes `pads`."""
    b.set(pads=b.take("paddings"))


@adapter("Pad", to=11, needs_types=True)
def pad_2_11(b: Builder, node: Node) -> None:
    """`pads` and `value` become inputs. A value of unknown element type needs opset 15."""
    x, pads, number = node.operand(0), b.take("pads"), b.take("value", 0.0)
    is_default = number == 0 and math.copysign(1, number) > 0
    needs_value = not is_default and node.get("mode", "constant") == "constant"
    b.set_inputs(x, b.ints(pads), float_attribute_as_input(b, number, x) if needs_value else None)


@adapter("Tile", to=6, needs_types=True)
def tile_1_6(b: Builder, node: Node) -> None:
    """A count and an axis become a count per axis. Needs opset 11 unless all is known."""
    x, count, axis = node.operand(0), node.operand(1), node.operand(2)
    counts, axes = _known_integers(count, 1), _known_integers(axis, 1)
    if counts and axes and x.rank is not None:
        if not -x.rank <= axes[0] < x.rank:
            raise CannotConvertError("its axis is out of range")
        repeats = [1] * x.rank
        repeats[axes[0]] = counts[0]
        b.set_inputs(x, b.ints(repeats))
        return
    require_target(b, 11, "its count, its axis or the rank of its data is known only at run time")
    b.opset = 11
    count, axis = (
        b.add("Reshape", b.add("Cast", value, to=TensorProto.INT64), b.ints([1]))
        for value in (count, axis)
    )
    rank = b.add("Size", b.add("Shape", x))
    is_tiled = b.add("Equal", b.add("Range", b.ints(0), rank, b.ints(1)), b.add("Mod", axis, rank))
    b.set_inputs(x, b.add("Where", is_tiled, count, b.ints(1)))


def _known_integers(value: Value, most: int) -> list[int] | None:
    """Opset 1 held counts in the type of the data."""
    array = read_constant(value, most)
    if array is None or array.dtype.kind not in "fiu":
        return None
    if not (np.abs(array.astype(np.float64)) < 2**63).all():
        raise CannotConvertError("one of its counts is not a number that int64 holds")
    return [int(number) for number in array.reshape(-1)]


@adapter("Split", to=2, needs_types=True)
def split_1_2(b: Builder, node: Node) -> None:
    """Constant sizes become an attribute. Sizes known only at run time need opset 13."""
    x, sizes = node.operand(0), node.input(1)
    if sizes is None:
        return
    known = _known_integers(sizes, len(node.outputs))
    if known is not None:
        b.set(split=known or node.get("split"))
        b.set_inputs(x)
        return
    require_target(b, 13, "its sizes are known only at run time")
    b.opset = node.opset = 13
    b.set(split=None)
    b.set_inputs(x, b.add("Cast", sizes, to=TensorProto.INT64))


@adapter("Split", to=13)
def split_11_13(b: Builder, node: Node) -> None:
    """`split` becomes an input."""
    if sizes := b.take("split"):
        b.set_inputs(node.operand(0), b.ints(sizes))


@adapter("Split", to=18, needs_types=True)
def split_13_18(b: Builder, node: Node) -> None:
    """An equal split gets `num_outputs`."""
    if is_empty(node.input(1)):
        b.set_inputs(node.operand(0))
        b.set(num_outputs=len(node.outputs))


@adapter("Slice", to=10)
def slice_1_10(b: Builder, node: Node) -> None:
    """`starts`, `ends` and `axes` become inputs."""
    starts, ends, axes = b.take("starts"), b.take("ends"), b.take("axes")
    b.set_inputs(node.operand(0), b.ints(starts), b.ints(ends), b.ints(axes) if axes else None)


@adapter("TopK", to=10)
def top_k_1_10(b: Builder, node: Node) -> None:
    """`k` becomes an input."""
    b.set_inputs(node.operand(0), b.ints([b.take("k")]))


@adapter("Unsqueeze", to=13)
def unsqueeze_11_13(b: Builder, node: Node) -> None:
    """`axes` becomes an input."""
    b.set_inputs(node.operand(0), b.ints(b.take("axes")))


@adapter("Squeeze", to=13)
def squeeze_11_13(b: Builder, node: Node) -> None:
    """`axes` becomes an input."""
    if axes := b.take("axes"):
        b.set_inputs(node.operand(0), b.ints(axes))


@adapter("Scatter", to=11)
def scatter_9_11(b: Builder, node: Node) -> None:
    """Becomes ScatterElements."""
    b.rename("ScatterElements")
