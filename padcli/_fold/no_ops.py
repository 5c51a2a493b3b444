"""Nodes whose result is one of their inputs, whatever the data."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np
from onnx import TensorProto

from padcli._analysis.constants import is_well_formed, small_constant
from padcli._ir.core import Node, Value

# A Slice to this index runs to the end of any axis, since a size is taken to fit int32.
_TO_THE_END = 2**31 - 1
_WHOLE_NUMBERS = (TensorProto.BOOL, TensorProto.INT32, TensorProto.INT64)


def unchanged_input(node: Node) -> Value | None:
    """The input that the node's first output equals, if no other output is used."""
    finder = _FINDERS.get(node.op) or _ARITHMETIC.get(node.op)
    if finder is None or not is_well_formed(node):
        return None
    if any(value and value.is_used for value in node.outputs[1:]):
        return None
    return finder(node)


def integers(node: Node, name: str, index: int, since: int) -> list[int] | None:
    """A list that is an attribute before opset `since`. Empty if absent; None if not constant."""
    if node.opset < since:
        return list(node.get(name, ()))
    if node.input(index) is None:
        return []
    array = small_constant(node.input(index))
    return None if array is None or array.ndim != 1 else list(array.tolist())


def _first_if(test: Callable[[Node], bool]) -> Callable[[Node], Value | None]:
    return lambda node: node.operand(0) if test(node) else None


def _keeps_shape(node: Node) -> bool:
    shape = node.operand(0).shape
    return shape is not None and None not in shape and shape == node.output.shape


def _is_no_op_reshape(node: Node) -> bool:
    """Each size is copied or is the proven one, and at most one is left to the -1."""
    shape, asked = node.operand(0).shape, integers(node, "shape", 1, since=5)
    if shape is None or asked is None or len(asked) != len(shape):
        return _keeps_shape(node)
    copies = not node.get("allowzero")
    pairs = zip(asked, shape, strict=True)
    others = [size for size, old in pairs if size != old and not (copies and size == 0)]
    return others in ([], [-1])


def _is_no_op_flatten(node: Node) -> bool:
    return _keeps_shape(node) or (node.operand(0).rank == 2 and node.get("axis", 1) in (1, -1))


def _is_no_op_expand(node: Node) -> bool:
    shape, asked = node.operand(0).shape, integers(node, "shape", 1, since=0)
    if shape is None or asked is None or len(asked) > len(shape):
        return _keeps_shape(node)
    return all(size in (1, old) for size, old in zip(asked[::-1], shape[::-1], strict=False))


def _is_no_op_tile(node: Node) -> bool:
    repeats = integers(node, "repeats", 1, since=0) if node.opset >= 6 else None
    return repeats is not None and repeats == [1] * len(repeats)


def _is_no_op_slice(node: Node) -> bool:
    steps = integers(node, "steps", 4, since=10)
    if steps is None or any(step != 1 for step in steps):
        return False
    starts, ends = integers(node, "starts", 1, since=10), integers(node, "ends", 2, since=10)
    axes = integers(node, "axes", 3, since=10)
    if starts is None or ends is None or axes is None:
        return _keeps_shape(node)
    axes = axes or list(range(len(starts)))
    if not len(starts) == len(ends) == len(axes):
        return False
    for start, end, axis in zip(starts, ends, axes, strict=True):
        size = node.operand(0).size_of(axis)
        size = _TO_THE_END if size is None else size
        if end < size or not (start == 0 or start <= -size):
            return _keeps_shape(node)
    return True


def _is_no_op_transpose(node: Node) -> bool:
    perm = node.get("perm")
    if perm is None:
        return node.operand(0).rank in (0, 1)
    return list(perm) == list(range(len(perm)))


def _is_no_op_dropout(node: Node) -> bool:
    if node.opset < 7:
        return bool(node.get("is_test"))
    if node.input(2) is None:
        return True
    is_training = small_constant(node.input(2))
    return is_training is not None and not is_training.any()


def _only_input(node: Node) -> Value | None:
    return node.operand(0) if len(node.inputs) == 1 else None


def _is_filled_with(number: int, constant: Value | None, data: Value | None) -> bool:
    """Whether `constant` holds only that number, and broadcasts into the shape of `data`."""
    if constant is None or data is None or constant.shape is None:
        return False
    if constant.dtype not in _WHOLE_NUMBERS and any(size != 1 for size in constant.shape):
        return False  # not worth reading each bias
    array = small_constant(constant)
    if array is None or array.dtype.kind not in "iubf" or not (array == number).all():
        return False
    return not np.signbit(array).any() and _broadcasts_into(constant, data)


def _beside_neutral(number: int, commutes: bool, node: Node) -> Value | None:
    first, second = node.operand(0), node.input(1)
    if node.opset < 7 or (node.op == "Add" and first.dtype not in _WHOLE_NUMBERS):
        return None  # -0 + 0 is +0
    if _is_filled_with(number, second, first):
        return first
    return second if commutes and _is_filled_with(number, first, second) else None


def _chosen_by_where(node: Node) -> Value | None:
    for truth, chosen, other in ((1, 1, 2), (0, 2, 1)):
        data, unread = node.operand(chosen), node.operand(other)
        if _is_filled_with(truth, node.input(0), data) and _broadcasts_into(unread, data):
            return data
    return None


def _broadcasts_into(value: Value, data: Value) -> bool:
    shape = value.shape
    if shape is None or None in shape or len(shape) > (data.rank or 0):
        return False
    return all(size in (1, data.size_of(axis)) for axis, size in enumerate(shape, -len(shape)))


_ARITHMETIC: dict[str, Callable[[Node], Value | None]] = {
    "Add": partial(_beside_neutral, 0, True),
    "And": partial(_beside_neutral, 1, True),
    "Div": partial(_beside_neutral, 1, False),
    "Mul": partial(_beside_neutral, 1, True),
    "Or": partial(_beside_neutral, 0, True),
    "Sub": partial(_beside_neutral, 0, False),
    "Where": _chosen_by_where,
}
_FINDERS: dict[str, Callable[[Node], Value | None]] = {
    **dict.fromkeys(("Concat", "Identity", "Max", "Mean", "Min", "Sum"), _only_input),
    "Dropout": _first_if(_is_no_op_dropout),
    "Expand": _first_if(_is_no_op_expand),
    "Flatten": _first_if(_is_no_op_flatten),
    "Reshape": _first_if(_is_no_op_reshape),
    "Slice": _first_if(_is_no_op_slice),
    "Split": _first_if(lambda node: len(node.outputs) == 1),
    "Squeeze": _first_if(_keeps_shape),
    "Tile": _first_if(_is_no_op_tile),
    "Transpose": _first_if(_is_no_op_transpose),
}
MAY_DO_NOTHING = frozenset(_FINDERS)
