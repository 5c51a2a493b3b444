"""What a rule must know of a value, and the refusal when that is not proven."""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value
from padcli._ir.dim import Symbol
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import DATA_TYPES, Array, dtype_name

MAX_ELEMENTS = 1 << 16
PIN_HINT = "fix the sizes with --dim NAME=N or --input-shape"
_MAX_VISITS = 64


def is_used(node: Node, first: int) -> bool:
    """Whether anything needs an output from this index on."""
    return any(value is not None and value.is_used for value in node.outputs[first:])


def is_empty(value: Value | None) -> bool:
    """Whether it is absent, or known to hold no element."""
    return value is None or 0 in (value.shape or ())


def holds_integers(b: Rewriter, data: Value) -> bool:
    """For a step that removes integer types. An unknown type is taken for a floating one."""
    if not data.dtype:
        b.warn(f"its element type is unknown, so it is kept; integers are invalid from {b.opset}")
    return _kind(data) in ("int", "uint")


def float_attribute_as_input(b: Rewriter, number: float, data: Value) -> Value:
    """The scalar that replaces an attribute of an operator that took floating types only."""
    if data.dtype and _kind(data) != "float":
        raise CannotConvertError(f"its old version does not take {dtype_name(data.dtype)} data")
    return b.scalar_like(number, data)


def _kind(value: Value) -> str | None:
    """None for a narrow type too: no operator had one before the steps that ask."""
    row = DATA_TYPES.get(value.dtype)
    return row.kind if row and row.in_numpy else None


def constant_of(value: Value | None) -> Array | None:
    array = read_constant(value, MAX_ELEMENTS)
    if array is None and value is not None and value.shape == (0,) and value.dtype:
        return np.zeros(0, np.int64)
    return array


def require_constant(value: Value, what: str) -> Array:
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


def require_ints(value: Value, what: str) -> list[int]:
    return [int(number) for number in require_constant(value, what).reshape(-1).tolist()]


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


def require_rank(*values: Value | None) -> int:
    """Of values that share one."""
    for value in values:
        if value is not None and value.rank is not None:
            return value.rank
    raise CannotConvertError(
        "the rank of its data is unknown", "if an input declares no shape, give --input-shape"
    )


def require_dtype(*values: Value | None) -> int:
    """Of values that share one."""
    for value in values:
        if value is not None and value.dtype in DATA_TYPES:
            return value.dtype
    raise CannotConvertError(
        "the element type of its data is unknown", "declare the type in value_info"
    )


def kind_of(value: Value) -> str:
    return DATA_TYPES[require_dtype(value)].kind


def require_size(value: Value, axis: int, why: str) -> int:
    size = value.size_of(axis)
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


def known_elements(vector: Value) -> list[int | Symbol] | None:
    """The elements of a short vector: numbers, and Symbols for those known only at run time."""
    array = constant_of(vector)
    if array is None:
        array = vector.fact.partial_value
    return None if array is None or array.ndim != 1 else list(array.tolist())


def is_size_of(element: int | Symbol, data: Value, axis: int) -> bool:
    """Whether one of `entries_of` equals the size of that axis on every run."""
    if isinstance(element, int):
        return element == data.size_of(axis)
    if not element.is_size:
        return False
    origin, origin_axis = element.origins[0]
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


def are_equal_sizes(x: Value, x_axis: int, y: Value, y_axis: int) -> bool:
    """Whether the two axes have the same number or the same name."""
    x_dims, y_dims = x.fact.dims or (), y.fact.dims or ()
    if not (-len(x_dims) <= x_axis < len(x_dims) and -len(y_dims) <= y_axis < len(y_dims)):
        return False
    return x_dims[x_axis] is not None and x_dims[x_axis] == y_dims[y_axis]


def known_integers(value: Value, most: int) -> list[int] | None:
    """Opset 1 held counts in the type of the data."""
    array = read_constant(value, most)
    if array is None or array.dtype.kind not in "fiu":
        return None
    if not (np.abs(array.astype(np.float64)) < 2**63).all():
        raise CannotConvertError("one of its counts is not a number that int64 holds")
    return [int(number) for number in array.reshape(-1)]


def as_float_attribute(array: Array | None) -> float | None:
    """The one number of an array, if float32 holds it exactly."""
    if array is None or array.size != 1 or array.dtype.kind in "Oc":
        return None
    number = array.item()
    with np.errstate(over="ignore"):
        stored = float(np.float32(number))
    return stored if stored == number or number != number else None


def declare_gather_of_strings(b: Rewriter, data: Value, axis: int) -> None:
    """For a rule that moves data with Gather. ONNX Runtime copies only the first of each block."""
    if data.dtype == TensorProto.STRING and axis not in (-1, (data.rank or 0) - 1):
        b.caveat(Caveat.KERNEL, "ONNX Runtime's Gather loses strings, except on the last axis")


def declare_long_crop(b: Rewriter, data: Value, axis: int, begin: int, end: int) -> None:
    """For a Pad that crops with Slice: what it cuts beyond the data comes off the other border."""
    if not min(begin, end) < 0 < max(begin, end):
        return
    size = data.size_of(axis)
    if size is None:
        b.caveat(Caveat.SHORT_AXIS, "a crop that is longer than its axis leaves too much")
    elif size < -min(begin, end):
        raise CannotConvertError("it crops more than its axis holds")


def require_opset(b: Rewriter, lowest: int, reason: str) -> None:
    """For an upgrade that is made of later operators."""
    if b.target_opset < lowest:
        raise CannotConvertError(reason, f"use --opset {lowest} or higher")
