"""What an adapter must know of a value, and the refusal when it cannot be proven."""

from __future__ import annotations

import numpy as np

from padcli._convert.refusals import CannotConvertError
from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value
from padcli._ir.dim import Symbol
from padcli._spec.dtypes import DATA_TYPES, Array

MAX_ELEMENTS = 1 << 16
PIN_HINT = "fix the sizes with --dim NAME=N or --input-shape"
_MAX_VISITS = 64


def constant_of(value: Value | None) -> Array | None:
    array = read_constant(value, MAX_ELEMENTS)
    if array is None and value is not None and value.shape == (0,) and value.dtype:
        return np.zeros(0, np.int64)
    return array


def need_constant(value: Value, what: str) -> Array:
    array = constant_of(value)
    if array is not None:
        return array
    if value.is_input and value.initializer is not None:
        raise CannotConvertError(
            f"its {what} must be constant, but the caller may override that initializer",
            "remove the initializer from the graph's inputs",
        )
    hint = PIN_HINT if _follows_from_shapes(value) else None
    raise CannotConvertError(f"its {what} must be constant, not computed at run time", hint)


def need_ints(value: Value, what: str) -> list[int]:
    return [int(number) for number in need_constant(value, what).reshape(-1).tolist()]


def _follows_from_shapes(value: Value) -> bool:
    """Whether fixed sizes could make it constant. A short search, since it only picks a hint."""
    pending, reads_shape = [value], False
    for _ in range(_MAX_VISITS):
        if not pending:
            break
        current = pending.pop()
        producer = current.producer
        if current.is_input:
            return False
        if producer is None or current.const_value is not None:
            continue
        if producer.op in ("Shape", "Size"):
            reads_shape = True
        else:
            pending.extend(filter(None, producer.inputs))
    return reads_shape


def need_rank(*values: Value | None) -> int:
    """Of values that share one."""
    for value in values:
        if value is not None and value.rank is not None:
            return value.rank
    raise CannotConvertError(
        "the rank of its data is unknown", "if an input declares no shape, give --input-shape"
    )


def need_dtype(*values: Value | None) -> int:
    """Of values that share one."""
    for value in values:
        if value is not None and value.dtype in DATA_TYPES:
            return value.dtype
    raise CannotConvertError(
        "the element type of its data is unknown", "declare the type in value_info"
    )


def kind_of(value: Value) -> str:
    return DATA_TYPES[need_dtype(value)].kind


def size_of(value: Value, axis: int) -> int | None:
    shape = value.shape
    return shape[axis] if shape and -len(shape) <= axis < len(shape) else None


def need_size(value: Value, axis: int, why: str) -> int:
    size = size_of(value, axis)
    if size is None:
        raise CannotConvertError(f"{why}, and the size of the axis is unknown", PIN_HINT)
    return size


def counted_from_front(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise CannotConvertError("it names an axis that its data does not have")
    return axis % rank


def used_output(node: Node, index: int) -> Value | None:
    value = node.outputs[index] if index < len(node.outputs) else None
    return value if value is not None and value.is_used else None


def entries_of(vector: Value) -> list[int | Symbol] | None:
    """The elements of a short vector: numbers, and Symbols for those known only at run time."""
    array = constant_of(vector)
    if array is None:
        array = vector.fact.partial_value
    return None if array is None or array.ndim != 1 else list(array.tolist())


def is_size_of(entry: int | Symbol, data: Value, axis: int) -> bool:
    """Whether one of `entries_of` equals the size of that axis on every run."""
    if isinstance(entry, int):
        return entry == size_of(data, axis)
    if not entry.is_size:
        return False
    origin, origin_axis = entry.origins[0]
    if origin is data and origin_axis == axis:
        return True
    dims, other = data.fact.dims or (), origin.fact.dims or ()
    label = dims[axis] if axis < len(dims) else None
    if (
        not isinstance(label, str)
        or origin_axis is None
        or origin_axis >= len(other)
        or other[origin_axis] != label
    ):
        return False
    # A name counts only if one input axis bears it: nothing makes a caller keep two axes equal.
    inputs = data.graph.model.main.inputs
    return sum((value.fact.dims or ()).count(label) for value in inputs) == 1
