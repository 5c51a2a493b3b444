"""Col2Im. Along each axis in turn, a pixel gathers the few elements that fall on it."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from padcli._ir.core import Node, Value
from padcli._legalize.extensions import check_rank
from padcli._legalize.require import require_ints
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import Array

_MAX_TABLE_ELEMENTS = 1 << 24


@dataclass(frozen=True)
class _Axis:
    """How the blocks lie along one axis of the image."""

    size: int
    block: int
    dilation: int
    stride: int
    before: int
    after: int

    @property
    def count(self) -> int:
        reach = (self.block - 1) * self.dilation + 1
        return (self.size + self.before + self.after - reach) // self.stride + 1

    def sources(self) -> Array:
        """A column for each pixel: its places in [block, count], then the place after the last."""
        pixels = np.arange(self.size) + self.before
        taps = np.arange(self.block)[:, None]
        blocks, rest = np.divmod(pixels - taps * self.dilation, self.stride)
        is_hit = (rest == 0) & (blocks >= 0) & (blocks < self.count)
        table = np.sort(np.where(is_hit, taps * self.count + blocks, self.block * self.count), 0)
        return table[: max(int(is_hit.sum(0).max()), 1)].astype(np.int64)


@expansion("Col2Im", caveats=[Caveat.KERNEL])
def col2im(b: Rewriter, node: Node) -> Outputs:
    """Becomes Gather and ReduceSum for each axis. The image and block shapes must be constant."""
    x, axes = node.operand(0), _axes(node)
    check_rank(x, 3)
    if len(axes) != 2 and any(axis.dilation > 1 and axis.block > 1 for axis in axes):
        b.caveat(Caveat.KERNEL, "ONNX Runtime gets dilations wrong, except on two axes")
    y, done = x, 1
    for index, axis in reversed(list(enumerate(axes))):
        # Bring the two axes of `y` that make this axis of the image side by side.
        between = math.prod(earlier.count for earlier in axes[:index])
        if between > 1 and axis.block > 1:
            y = b.reshape(y, -1, axis.block, between, axis.count * done)
            y = b.add("Transpose", y, perm=[0, 2, 1, 3])
        y = _summed(b, b.reshape(y, -1, axis.block * axis.count, done), axis)
        done *= axis.size
    block_size = b.ints([math.prod(axis.block for axis in axes)])
    channels = b.add("Div", b.size(x, 1), block_size)
    return b.reshape(y, -1, channels, *(axis.size for axis in axes))


def _summed(b: Rewriter, columns: Value, axis: _Axis) -> Value:
    table = axis.sources()
    if table.max() == axis.block * axis.count:
        columns = b.add("Pad", columns, b.ints([0, 0, 0, 0, 1, 0]))
    if len(table) == 1:
        return b.add("Gather", columns, b.constant(table[0]), axis=1)
    gathered = b.add("Gather", columns, b.constant(table), axis=1)
    return b.add("ReduceSum", gathered, b.ints([1]), keepdims=0)


def _axes(node: Node) -> list[_Axis]:
    sizes = require_ints(node.operand(1), "image_shape")
    blocks = require_ints(node.operand(2), "block_shape")
    rank = len(sizes)
    dilations, strides = (node.get(name) or [1] * rank for name in ("dilations", "strides"))
    pads = node.get("pads") or [0] * 2 * rank
    columns = (sizes, blocks, dilations, strides, pads[:rank], pads[rank:])
    is_whole = rank > 0 and all(len(column) == rank for column in columns)
    if not is_whole or min(*sizes, *blocks, *dilations, *strides) <= 0:
        raise CannotConvertError("its shapes and attributes do not fit together")
    if max(size * block for size, block in zip(sizes, blocks, strict=True)) > _MAX_TABLE_ELEMENTS:
        raise CannotConvertError("its image is too large for a table of indices")
    axes = [_Axis(*numbers) for numbers in zip(*columns, strict=True)]
    counts = [axis.count for axis in axes]
    if min(counts) <= 0 or node.operand(0).size_of(2) not in (None, math.prod(counts)):
        raise CannotConvertError("its blocks do not fit its image")
    return axes
