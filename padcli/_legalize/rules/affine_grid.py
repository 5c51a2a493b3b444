"""AffineGrid. ONNX's function body is no use: it fails on a batch of one image."""

from __future__ import annotations

from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import PIN_HINT, require_dtype
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion


@expansion("AffineGrid")
def affine_grid(b: Rewriter, node: Node) -> Outputs:
    """Becomes the sum of each column of `theta` times the coordinates along its axis."""
    theta, size = node.operand(0), node.operand(1)
    dtype, count = require_dtype(theta), theta.size_of(1) or (size.size_of(0) or 0) - 2
    if count not in (2, 3):
        raise CannotConvertError("it is unknown whether it is for images or volumes", PIN_HINT)

    def column(index: int) -> Value:
        return b.unsqueeze(b.add("Gather", theta, b.ints(index), axis=2), *range(1, count + 1))

    grid = column(count)  # the translation
    for axis in range(count):
        length = b.slice(size, 0, 2 + axis, 3 + axis)
        coordinates = b.cast(_coordinates(b, length, node.get("align_corners", 0)), dtype)
        coordinates = b.unsqueeze(coordinates, *range(1, count + 1 - axis))
        grid = b.add("Add", grid, b.add("Mul", coordinates, column(count - 1 - axis)))
    return grid


def _coordinates(b: Rewriter, length: Value, aligns_corners: int) -> Value:
    """The centres of the pixels, between -1 and 1."""
    one, pixels = b.scalar(1), b.cast(length, TensorProto.FLOAT)
    at, last = b.cast(b.positions(length), TensorProto.FLOAT), b.add("Sub", pixels, one)
    if not aligns_corners:
        return b.add("Div", b.add("Sub", b.add("Add", at, at), last), pixels)
    # Measured from the far end, since ONNX Runtime puts a single pixel there.
    to_end = b.add("Div", b.add("Sub", last, at), b.add("Max", last, one))
    return b.add("Sub", one, b.add("Add", to_end, to_end))
