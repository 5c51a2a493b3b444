"""The rules that a Pad, CenterCropPad or Cast must keep even when its data is not constant."""

from __future__ import annotations

import functools
import math

from onnx import TensorProto, defs

from padcli import ops
from padcli._analysis.constants import small_constant
from padcli._fold.state import Fold, Reason
from padcli._ir.core import Node, Value
from padcli._ir.dim import Shape
from padcli._spec.dtypes import DATA_TYPES, dtype_name
from padcli._spec.schemas import schema_at
from padcli.errors import InvalidOperationError, RefusedError
from padcli.ops._cast import resolve_type
from padcli.ops._operands import resolve_axes
from padcli.reports import NodeGroup

_INDEX_TYPES = (TensorProto.INT32, TensorProto.INT64)
_DTYPE_CODES = frozenset(TensorProto.DataType.values())
_NEWEST_OPSET = defs.onnx_opset_version()
Numbers = tuple[int, ...]


def reject(fold: Fold, node: Node, problem: str) -> Reason:
    """Refuse the model, unless the invalid node is in a part of it that may never run."""
    if node.graph is fold.root and fold.is_sure_to_run:
        raise RefusedError(
            f"{node.op} node {node.label} is invalid: {problem}; correct the model or its export",
            (NodeGroup(node.op, problem, (node.label,)),),
        )
    fold.invalid[node] = problem
    return Reason(f"it is invalid: {problem}")


def why_invalid(node: Node) -> str | None:
    """The first rule that the node's proven types and known parameters break."""
    try:
        _check_type(node.op, node.opset, node.operand(0).dtype)
        _CHECKS[node.op](node)
    except InvalidOperationError as error:
        return str(error)
    return None


@functools.cache
def _check_type(op: str, opset: int, dtype: int) -> None:
    """By the schema, so that a narrow type does not cost the import of ml_dtypes."""
    schema = schema_at("", op, opset)
    if schema is None:
        raise InvalidOperationError(f"opset {opset} has no {op}")
    if opset > _NEWEST_OPSET or dtype not in DATA_TYPES:
        return
    if f"tensor({dtype_name(dtype)})" not in schema.inputs[0].types:
        raise InvalidOperationError(f"{op} does not take {dtype_name(dtype)} at opset {opset}")


def cast_to(node: Node) -> int:
    """The type that a Cast or CastLike gives; 0 if it is unknown."""
    if node.op == "CastLike":
        return node.operand(1).dtype
    to = node.get("to")
    return to if isinstance(to, int) and to > 0 else resolve_type(to).code


def _check_cast(node: Node) -> None:
    dtype = cast_to(node)
    if dtype and dtype not in _DTYPE_CODES and node.opset <= _NEWEST_OPSET:
        raise InvalidOperationError(f"{dtype} is not the code of an element type")
    _check_type(node.op, node.opset, dtype)
    if (mode := node.get("round_mode", "up")) not in ("up", "down", "nearest"):
        raise InvalidOperationError(f"unknown round_mode {mode!r}; it must be up, down or nearest")


def _vector(value: Value | None, name: str, types: Numbers) -> tuple[Numbers | None, int | None]:
    """The contents and the length of a list of integers, each as far as it is known."""
    if value is None:
        return None, None
    if value.dtype and value.dtype not in types:
        allowed = " or ".join(map(dtype_name, types))
        raise InvalidOperationError(f"{name} must be {allowed}, not {dtype_name(value.dtype)}")
    if value.shape is None:
        return None, None
    if len(value.shape) != 1:
        raise InvalidOperationError(f"{name} must be 1-D, but has rank {len(value.shape)}")
    array = small_constant(value)
    return None if array is None else tuple(array.tolist()), value.shape[0]


def _check_pad(node: Node) -> None:
    data, mode = node.operand(0), node.get("mode", "constant")
    if node.opset < 11:
        amounts = tuple(node.get("pads" if node.opset >= 2 else "paddings", ()))
        _check_amounts(data.shape, amounts, len(amounts), None, None, mode)
        return
    if node.input(3) and node.opset < 18:
        raise InvalidOperationError(f"Pad takes axes only from opset 18, not at {node.opset}")
    _check_fill(data, node.input(2))
    axes, axis_count = _vector(node.input(3), "axes", _INDEX_TYPES)
    shape = None if node.input(3) and axes is None else data.shape
    pads = _vector(node.input(1), "pads", (TensorProto.INT64,))
    _check_amounts(shape, *pads, axes, axis_count, mode)


@functools.lru_cache(maxsize=1024)
def _check_amounts(
    shape: Shape | None,
    amounts: Numbers | None,
    length: int | None,
    axes: Numbers | None,
    axis_count: int | None,
    mode: str,
) -> None:
    ops.pad_shape((), (), mode=mode)
    _check_axes(axes, shape)
    if shape is not None and amounts is not None:
        ops.pad_shape(shape, amounts, axes, mode=mode)
    count = len(shape) if axis_count is None and shape is not None else axis_count
    if length is not None and (length % 2 or count not in (None, length // 2)):
        needed = "an even number of" if count is None else 2 * count
        raise InvalidOperationError(
            f"pads needs {needed} amounts, a begin and an end per axis, but has {length}"
        )


def _check_axes(axes: Numbers | None, shape: Shape | None) -> None:
    if shape is not None:
        resolve_axes(axes, len(shape))
    elif axes is not None and len(set(axes)) < len(axes):
        raise InvalidOperationError("axes names an axis more than once")


def _check_fill(data: Value, fill: Value | None) -> None:
    if fill is None:
        return
    if fill.dtype and data.dtype and fill.dtype != data.dtype:
        one, other = dtype_name(fill.dtype), dtype_name(data.dtype)
        raise InvalidOperationError(f"the fill has element type {one}, but the data has {other}")
    sizes = [size for size in fill.shape or () if size is not None]
    if math.prod(sizes) != 1:
        count = math.prod(sizes) if len(sizes) == fill.rank else "more"
        raise InvalidOperationError(f"the fill must have one element, but has {count}")


def _check_center_crop_pad(node: Node) -> None:
    shape, given = node.operand(0).shape, node.get("axes")
    axes = None if given is None else tuple(given)
    _check_axes(axes, shape)
    sizes, length = _vector(node.input(1), "shape", _INDEX_TYPES)
    count = len(axes) if axes is not None else node.operand(0).rank
    if length is not None and count not in (None, length):
        raise InvalidOperationError(
            f"shape needs one size per axis, {count} in all, but has {length}"
        )
    if sizes and min(sizes) < 0:
        raise InvalidOperationError(f"shape holds the negative size {min(sizes)}")


_CHECKS = {
    "Cast": _check_cast,
    "CastLike": _check_cast,
    "CenterCropPad": _check_center_crop_pad,
    "Pad": _check_pad,
}
