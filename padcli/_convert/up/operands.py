"""Small questions about a node's inputs and outputs that several families ask."""

from __future__ import annotations

from padcli._convert.builder import Builder
from padcli._convert.refusals import CannotConvertError
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import DATA_TYPES, dtype_name


def is_used(node: Node, first: int) -> bool:
    """Whether anything needs an output from this index on."""
    return any(value is not None and value.is_used for value in node.outputs[first:])


def is_empty(value: Value | None) -> bool:
    """Whether it is absent, or known to hold no element."""
    return value is None or 0 in (value.shape or ())


def holds_integers(b: Builder, data: Value) -> bool:
    """For a step that removes integer types. An unknown type is taken for a floating one."""
    if not data.dtype:
        b.warn(f"its element type is unknown, so it is kept; integers are invalid from {b.opset}")
    return _kind(data) in ("int", "uint")


def float_attribute_as_input(b: Builder, number: float, data: Value) -> Value:
    """The scalar that replaces an attribute of an operator that took floating types only."""
    if data.dtype and _kind(data) != "float":
        raise CannotConvertError(f"its old version does not take {dtype_name(data.dtype)} data")
    return b.scalar_like(number, data)


def _kind(value: Value) -> str | None:
    """None for a narrow type too: no operator had one before the steps that ask."""
    row = DATA_TYPES.get(value.dtype)
    return row.kind if row and row.in_numpy else None
