"""Small tensors of which only some elements are known, such as the shape of a dynamic batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import TensorProto

from padcli._analysis.evaluators import EVALUATORS, make_call, operands_of
from padcli._analysis.kernels.arithmetic import ELEMENTWISE
from padcli._analysis.kernels.rearrange import REARRANGERS
from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value
from padcli._ir.fact import Fact, tensor_type
from padcli._spec.dtypes import DATA_TYPES, Array, numpy_dtype

MAX_ENTRIES = 64
_MAX_ORIGINS = 8
_ROOM = 1 << 16  # bytes; far more than MAX_ENTRIES need
_TRACKED = frozenset(
    code
    for code, row in DATA_TYPES.items()
    if row.in_numpy and row.kind in ("float", "int", "bool")
)
_INDEX_TYPES = (TensorProto.INT32, TensorProto.INT64)

Origin = tuple[Value, int | None]  # the size of an axis, or with None the value's contents


@dataclass(frozen=True, slots=True, eq=False)
class Unknown:
    origins: tuple[Origin, ...]
    is_size: bool = False  # it is the size that its one origin names, so it is not negative


@dataclass(frozen=True, slots=True, eq=False)
class _PartlyKnown(Fact):
    """Kept as the value's type, so that inferring the value again forgets it."""

    value: Value
    entries: Array  # of Python numbers and Unknowns


def has_entries(value: Value | None) -> bool:
    return value is not None and type(value.fact) is _PartlyKnown


def entries_of(value: Value | None) -> Array | None:
    if value is None or not isinstance(value.fact, _PartlyKnown) or value.fact.value is not value:
        return None
    return value.fact.entries


def listed_entries(value: Value | None) -> list[Any] | None:
    """The elements of a short vector as numbers and Unknowns, if at least its length is known."""
    entries = None if value is None or value.rank != 1 else _all_entries(value)
    return None if entries is None else list(entries.tolist())


def set_entries(value: Value, dtype: int, entries: Array) -> None:
    plain = value.fact = tensor_type(dtype, entries.shape)
    if any(type(entry) is Unknown for entry in entries.flat):
        value.fact = _PartlyKnown(
            plain.key, plain.proto, dtype, plain.dims, plain.shape, value, entries
        )
    else:
        value.const_value = entries.astype(numpy_dtype(dtype))


def follow_shape(node: Node) -> None:
    data = node.operand(0)
    if data.shape is None:
        return
    axes = range(len(data.shape))[node.get("start", 0) : node.get("end")]
    sizes = [Unknown(((data, a),), True) if data.shape[a] is None else data.shape[a] for a in axes]
    set_entries(node.output, TensorProto.INT64, np.array(sizes, object))


def follow_size(node: Node) -> None:
    shape = node.operand(0).shape
    if shape is not None and None not in shape and (size := math.prod(filter(None, shape))) < 2**63:
        set_entries(node.output, TensorProto.INT64, np.array(0 if 0 in shape else size, object))


def follow_entries(node: Node) -> None:
    """Carry known elements through a node that has an evaluator, though not all are known."""
    if node.op != "Concat" and not any(map(has_entries, node.inputs)):
        return
    if node.op in REARRANGERS:
        _rearrange(node)
    elif node.op in ELEMENTWISE or node.op in ("Cast", "CastLike"):
        _map_elements(node)


def _all_entries(value: Value | None) -> Array | None:
    if value is None or value.dtype not in _TRACKED:
        return None
    if (entries := entries_of(value)) is not None:
        return entries
    shape = value.shape
    if shape is None or None in shape or math.prod(size or 1 for size in shape) > MAX_ENTRIES:
        return None
    if len(shape) > 8:
        return None
    if (array := read_constant(value)) is not None:
        return array.astype(object)
    return np.full([size or 0 for size in shape], Unknown(((value, None),)), object)


def _rearrange(node: Node) -> None:
    moved = len(node.inputs) if node.op == "Concat" else 1
    arrays: list[Array | None] = []
    for index, value in enumerate(node.inputs):
        array = _all_entries(value) if index < moved else read_constant(value, MAX_ENTRIES)
        if array is None and value is not None:
            return
        arrays.append(array)
    dtype = node.operand(0).dtype
    if any(value is None or value.dtype != dtype for value in node.inputs[:moved]):
        return
    found = EVALUATORS[node.op](make_call(node, arrays, _ROOM))
    parts = found if isinstance(found, list) else [found]
    for value, entries in zip(node.outputs, parts, strict=False):
        if value is not None and entries.size <= MAX_ENTRIES:
            set_entries(value, dtype, entries)


def _map_elements(node: Node) -> None:
    """Evaluate with 1 for every unknown element, then strike out the results that it reached."""
    dtype, values = node.output.dtype, [value for value in operands_of(node) if value]
    tables = [table for value in values if (table := _all_entries(value)) is not None]
    if len(tables) < len(operands_of(node)) or dtype not in _TRACKED:
        return
    shape = node.output.shape
    if shape is None or None in shape or math.prod(filter(None, shape)) > MAX_ENTRIES:
        return
    arrays = [_with_ones(table, value.dtype) for table, value in zip(tables, values, strict=True)]
    result = EVALUATORS[node.op](make_call(node, arrays, _ROOM))
    assert isinstance(result, np.ndarray)
    if any(table.ndim > result.ndim for table in tables):
        return
    spread = [t if t.shape == result.shape else np.broadcast_to(t, result.shape) for t in tables]
    rows = zip(*(table.flat for table in spread), strict=True)
    pairs = zip(rows, result.reshape(-1).tolist(), strict=True)
    entries = [_entry(node, operands, guess) for operands, guess in pairs]
    set_entries(node.output, dtype, np.array(entries, object).reshape(result.shape))


def _with_ones(entries: Array, dtype: int) -> Array:
    numbers = [1 if type(entry) is Unknown else entry for entry in entries.flat]
    return np.array(numbers, numpy_dtype(dtype)).reshape(entries.shape)


def _entry(node: Node, operands: Sequence[Any], guess: Any) -> Any:
    unknowns = [operand for operand in operands if type(operand) is Unknown]
    if not unknowns:
        return guess
    if node.op == "Where" and type(operands[0]) is not Unknown:
        chosen = operands[1 if operands[0] else 2]
        return chosen if type(chosen) is Unknown else guess
    if len(unknowns) == 1 and unknowns[0].is_size:
        if node.op in ("Cast", "CastLike") and node.output.dtype in _INDEX_TYPES:
            return unknowns[0]  # a size is taken to fit int32
        if node.op == "Equal" and any(type(o) is not Unknown and o < 0 for o in operands):
            return False  # PyTorch's expand() tests each size for -1
    origins = dict.fromkeys(origin for unknown in unknowns for origin in unknown.origins)
    return Unknown(tuple(origins)[:_MAX_ORIGINS])
