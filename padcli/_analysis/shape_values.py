"""Small tensors of which only some elements are known, such as the shape of a dynamic batch."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from padcli._analysis.evaluators import EVALUATORS, make_call, operands_of
from padcli._analysis.kernels.arithmetic import ELEMENTWISE
from padcli._analysis.kernels.rearrange import REARRANGERS
from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value
from padcli._ir.dim import Symbol
from padcli._ir.fact import constant_fact, partial_fact, tensor_type
from padcli._spec.dtypes import DATA_TYPES, Array, numpy_dtype

MAX_TRACKED_ELEMENTS = 64
_MAX_ORIGINS = 8
_ROOM = 1 << 16  # bytes; far more than tracked elements need
_TRACKED = frozenset(
    code
    for code, row in DATA_TYPES.items()
    if row.in_numpy and row.kind in ("float", "int", "bool")
)
_INDEX_TYPES = (TensorProto.INT32, TensorProto.INT64)


def is_partly_known(value: Value | None) -> bool:
    return value is not None and value.fact.partial_value is not None


def vector_elements(value: Value | None) -> list[Any] | None:
    """The elements of a short vector as numbers and Symbols, if at least its length is known."""
    elements = None if value is None or value.rank != 1 else _elements_of(value)
    return None if elements is None else list(elements.tolist())


def follow_shape(node: Node) -> None:
    data = node.operand(0)
    if data.shape is None:
        node.output.fact = tensor_type(TensorProto.INT64, (None,))
        return
    sizes: list[int | Symbol] = []
    for axis in range(len(data.shape))[node.get("start", 0) : node.get("end")]:
        size = data.shape[axis]
        sizes.append(Symbol(((data, axis),), is_size=True) if size is None else size)
    node.output.fact = partial_fact(TensorProto.INT64, np.array(sizes, object))


def follow_size(node: Node) -> None:
    shape = node.operand(0).shape
    if shape is None or None in shape:
        return
    count = math.prod(filter(None, shape))
    if count < 2**63:
        node.output.fact = constant_fact(np.array(0 if 0 in shape else count, np.int64))


def follow_elements(node: Node) -> None:
    """Carry known elements through a node that has an evaluator, though not all are known."""
    if node.op != "Concat" and not any(map(is_partly_known, node.inputs)):
        return
    if node.op in REARRANGERS:
        _rearrange(node)
    elif node.op in ELEMENTWISE or node.op in ("Cast", "CastLike"):
        _map_elements(node)


def _elements_of(value: Value | None) -> Array | None:
    if value is None or value.dtype not in _TRACKED:
        return None
    if value.fact.partial_value is not None:
        return value.fact.partial_value
    shape = value.shape
    if (
        shape is None
        or None in shape
        or math.prod(size or 1 for size in shape) > MAX_TRACKED_ELEMENTS
    ):
        return None
    if len(shape) > 8:
        return None
    if (array := read_constant(value)) is not None:
        return array.astype(object)
    return np.full([size or 0 for size in shape], Symbol(((value, None),)), object)


def _rearrange(node: Node) -> None:
    moved = len(node.inputs) if node.op == "Concat" else 1
    arrays: list[Array | None] = []
    for index, value in enumerate(node.inputs):
        array = _elements_of(value) if index < moved else read_constant(value, MAX_TRACKED_ELEMENTS)
        if array is None and value is not None:
            return
        arrays.append(array)
    dtype = node.operand(0).dtype
    if any(value is None or value.dtype != dtype for value in node.inputs[:moved]):
        return
    found = EVALUATORS[node.op](make_call(node, arrays, _ROOM))
    parts = found if isinstance(found, list) else [found]
    for value, elements in zip(node.outputs, parts, strict=False):
        if value is not None and elements.size <= MAX_TRACKED_ELEMENTS:
            value.fact = partial_fact(dtype, elements)


def _map_elements(node: Node) -> None:
    """Evaluate with 1 for every unknown element, then strike out the results that it reached."""
    dtype, values = node.output.dtype, [value for value in operands_of(node) if value]
    tables = [table for value in values if (table := _elements_of(value)) is not None]
    if len(tables) < len(operands_of(node)) or dtype not in _TRACKED:
        return
    shape = node.output.shape
    if shape is None or None in shape or math.prod(filter(None, shape)) > MAX_TRACKED_ELEMENTS:
        return
    arrays = [_with_ones(table, value.dtype) for table, value in zip(tables, values, strict=True)]
    result = EVALUATORS[node.op](make_call(node, arrays, _ROOM))
    assert isinstance(result, np.ndarray)
    if any(table.ndim > result.ndim for table in tables):
        return
    spread = [t if t.shape == result.shape else np.broadcast_to(t, result.shape) for t in tables]
    rows = zip(*(table.flat for table in spread), strict=True)
    pairs = zip(rows, result.reshape(-1).tolist(), strict=True)
    elements = [_result_element(node, operands, guess) for operands, guess in pairs]
    node.output.fact = partial_fact(dtype, np.array(elements, object).reshape(result.shape))


def _with_ones(elements: Array, dtype: int) -> Array:
    numbers = [1 if type(element) is Symbol else element for element in elements.flat]
    return np.array(numbers, numpy_dtype(dtype)).reshape(elements.shape)


def _result_element(node: Node, operands: Sequence[Any], guess: Any) -> Any:
    symbols = [operand for operand in operands if type(operand) is Symbol]
    if not symbols:
        return guess
    if node.op == "Where" and type(operands[0]) is not Symbol:
        chosen = operands[1 if operands[0] else 2]
        return chosen if type(chosen) is Symbol else guess
    if len(symbols) == 1 and symbols[0].is_size:
        if node.op in ("Cast", "CastLike") and node.output.dtype in _INDEX_TYPES:
            return symbols[0]  # a size is taken to fit int32
        if node.op == "Equal" and any(type(o) is not Symbol and o < 0 for o in operands):
            return False  # PyTorch's expand() tests each size for -1
    origins = dict.fromkeys(origin for symbol in symbols for origin in symbol.origins)
    return Symbol(tuple(origins)[:_MAX_ORIGINS])
