"""Shape rules for operators whose sizes or amounts are known only in part.

onnx's own rules give up on these as soon as one element is unknown.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from padcli._analysis.kernels.rearrange import slice_range
from padcli._analysis.shape_values import vector_elements
from padcli._ir.constants import read_constant
from padcli._ir.core import Node
from padcli._ir.dim import NamedDim, Symbol
from padcli._ir.fact import tensor_type
from padcli.ops._operands import resolve_axes


def refine_shape(node: Node) -> None:
    """Fill in sizes of the output that inference left open. May raise an evaluation error."""
    output = node.output
    if not output.dtype or (output.shape is not None and None not in output.shape):
        return
    dims = SHAPE_RULES[node.op](node)
    if dims is None or any(isinstance(size, int) and not 0 <= size < 2**63 for size in dims):
        return
    old = output.fact.dims
    if old is not None and len(old) == len(dims):
        pairs = zip(dims, old, strict=True)
        dims = [was if new is None or isinstance(was, int) else new for new, was in pairs]
    output.fact = tensor_type(output.dtype, tuple(dims))


def _dim(element: Any) -> NamedDim:
    """An unknown size keeps its label, which tells the report where it came from."""
    if not isinstance(element, Symbol):
        return element if isinstance(element, int) else None
    value, axis = element.origins[0]
    dims = value.fact.dims
    label = dims[axis] if element.is_size and dims and axis is not None else None
    return label if isinstance(label, str) else None


def _axes(node: Node, index: int, rank: int, default_count: int) -> list[int] | None:
    if node.input(index) is None:
        return list(resolve_axes(range(default_count), rank))
    axes = read_constant(node.input(index), rank)
    return None if axes is None else list(resolve_axes(axes, rank))


def _constant_of_shape(node: Node) -> list[NamedDim] | None:
    sizes = vector_elements(node.input(0))
    return None if sizes is None else [_dim(size) for size in sizes]


def _reshape(node: Node) -> list[NamedDim] | None:
    sizes, source = vector_elements(node.input(1)), node.operand(0).fact.dims or ()
    if sizes is None:
        return None
    dims = [None if size == -1 else _dim(size) for size in sizes]
    for axis, size in enumerate(sizes):
        if size == 0 and not node.get("allowzero"):
            dims[axis] = source[axis] if axis < len(source) else None
    return dims


def _expand(node: Node) -> list[NamedDim] | None:
    sizes, source = vector_elements(node.input(1)), node.operand(0).fact.dims
    if sizes is None or source is None:
        return None
    rank = max(len(sizes), len(source))
    asked: list[NamedDim] = [*[1] * (rank - len(sizes)), *map(_dim, sizes)]
    held: list[NamedDim] = [*[1] * (rank - len(source)), *source]
    return list(map(_broadcast, held, asked))


def _broadcast(one: NamedDim, other: NamedDim) -> NamedDim:
    if one == 1 or other == 1:
        return other if one == 1 else one
    known = [size for size in (one, other) if isinstance(size, int)]
    return known[0] if known else one if one == other else None


def _pad(node: Node) -> list[NamedDim] | None:
    amounts, source = vector_elements(node.input(1)), node.operand(0).fact.dims
    if amounts is None:
        return None
    if source is None:
        return [None] * (len(amounts) // 2) if node.input(3) is None else None
    axes = _axes(node, 3, len(source), len(source))
    if axes is None or len(amounts) != 2 * len(axes):
        return None
    dims = list(source)
    for axis, begin, end in zip(axes, amounts, amounts[len(axes) :], strict=False):
        size = dims[axis]
        if not (isinstance(begin, int) and isinstance(end, int)):
            dims[axis] = None
        elif begin + end:
            dims[axis] = size + begin + end if isinstance(size, int) else None
    return dims


def _center_crop_pad(node: Node) -> list[NamedDim] | None:
    sizes, source = vector_elements(node.input(1)), node.operand(0).fact.dims
    if sizes is None or source is None:
        return None
    size_of = dict(zip(resolve_axes(node.get("axes"), len(source)), sizes, strict=False))
    return [_dim(size_of[axis]) if axis in size_of else size for axis, size in enumerate(source)]


def _slice(node: Node) -> list[NamedDim] | None:
    source = node.operand(0).fact.dims
    starts, ends = vector_elements(node.input(1)), vector_elements(node.input(2))
    if source is None or starts is None or ends is None:
        return None
    steps = vector_elements(node.input(4)) if node.input(4) else [1] * len(starts)
    axes = _axes(node, 3, len(source), len(starts))
    if axes is None or steps is None or not len(axes) == len(starts) == len(ends) == len(steps):
        return None
    dims = list(source)
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        numbers = [number for number in (dims[axis], *bounds) if isinstance(number, int)]
        dims[axis] = len(slice_range(*numbers)) if len(numbers) == 4 else None
    return dims


def _resize(node: Node) -> list[NamedDim] | None:
    sizes, source = vector_elements(node.input(3)), node.operand(0).fact.dims
    scales = node.input(2)
    if not sizes or source is None or (scales is not None and scales.shape != (0,)):
        return None
    axes = resolve_axes(node.get("axes"), len(source))
    if node.get("keep_aspect_ratio_policy", "stretch") != "stretch" or len(axes) != len(sizes):
        return None
    size_of = dict(zip(axes, sizes, strict=True))
    return [_dim(size_of[axis]) if axis in size_of else size for axis, size in enumerate(source)]


def _tile(node: Node) -> list[NamedDim] | None:
    repeats, source = vector_elements(node.input(1)), node.operand(0).fact.dims
    if node.opset < 6 or repeats is None or source is None or len(repeats) != len(source):
        return None
    return [
        size * count if isinstance(size, int) and isinstance(count, int) else None
        for size, count in zip(source, repeats, strict=True)
    ]


SHAPE_RULES: dict[str, Callable[[Node], list[NamedDim] | None]] = {
    "CenterCropPad": _center_crop_pad,
    "ConstantOfShape": _constant_of_shape,
    "Expand": _expand,
    "Pad": _pad,
    "Reshape": _reshape,
    "Resize": _resize,
    "Slice": _slice,
    "Tile": _tile,
}
