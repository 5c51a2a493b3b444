"""The general pad: low, high and interior amounts on every axis, as XLA defines it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from padcli._spec.dtypes import Array, data_type_of
from padcli.errors import InvalidOperationError
from padcli.ops._blocks import allocate, copy_into, window
from padcli.ops._borders import surround
from padcli.ops._cast import TypeLike, resolve_type
from padcli.ops._fill import Fill, as_fill, check_fill_type
from padcli.ops._operands import Integers, Shape, as_codes, as_shape, as_tensor, integer_list

# Up to this size, writing the middle twice is cheaper than finding each border.
_FILL_ALL_BYTES = 1 << 16


def general_pad(
    data: Array, fill: Fill, low: Integers, high: Integers, interior: Integers
) -> Array:
    """Put `interior` fills between neighbours, then `low` before and `high` after, per axis.

    A negative `low` or `high` removes elements, inserted fills included.
    """
    data = as_tensor(data)
    data_type = data_type_of(data.dtype)
    fill = as_fill(fill, data_type)
    low, high, interior = _amounts(low, high, interior)
    shape = general_pad_shape(
        data.shape,
        low,
        high,
        interior,
        fill_shape=fill.shape,
        element_type=data_type,
        fill_type=data_type_of(fill.dtype),
    )
    return place(data, fill, shape, low, interior)


def general_pad_shape(
    shape: Sequence[int | None],
    low: Integers,
    high: Integers,
    interior: Integers,
    *,
    fill_shape: Sequence[int | None] | None = (),
    element_type: TypeLike | None = None,
    fill_type: TypeLike | None = None,
) -> Shape:
    """The shape of `general_pad`'s result. An unknown size is None, and stays unknown.

    A shape made of shapes stands for a tuple operand, and `fill_shape=None` for a fill of
    unknown rank; both are refused. The element types are compared if both are given.
    """
    if any(isinstance(size, tuple | list) for size in shape):
        raise InvalidOperationError("the operand must be an array, not a tuple")
    sizes = as_shape(shape)
    if fill_shape is None or None in fill_shape:
        raise InvalidOperationError("the fill's shape must be static, but is dynamic")
    if len(fill_shape):
        raise InvalidOperationError(f"the fill must be a scalar, but has shape {list(fill_shape)}")
    low, high, interior = _amounts(low, high, interior)
    if not len(low) == len(high) == len(interior) == len(sizes):
        raise InvalidOperationError(
            f"low, high and interior need one entry for each of {len(sizes)} axes, "
            f"but have {len(low)}, {len(high)} and {len(interior)}"
        )
    if element_type is not None and fill_type is not None:
        check_fill_type(resolve_type(fill_type), resolve_type(element_type))
    return tuple(map(padded_size, range(len(sizes)), sizes, low, high, interior))


def padded_size(axis: int, size: int | None, low: int, high: int, interior: int = 0) -> int | None:
    if interior < 0:
        raise InvalidOperationError(f"axis {axis} has the negative interior amount {interior}")
    if size is None:
        if low and high and interior:
            raise InvalidOperationError(
                f"axis {axis} has an unknown size, so low, high and interior cannot all be non-zero"
            )
        return None
    total = low + high + size + max(size - 1, 0) * interior
    if total < 0:
        raise InvalidOperationError(
            f"axis {axis} of size {size} would get the negative size {total}"
        )
    return total


def place(
    data: Array,
    fill: Array,
    shape: Sequence[Any],
    low: Sequence[int],
    interior: Sequence[int] | None = None,
) -> Array:
    """An array of `shape` with input j at `low + j * (interior + 1)`, and the fill elsewhere."""
    result = allocate(shape, data.dtype)
    if not result.size:
        return result
    codes, fill = as_codes(result), as_codes(fill)
    kept, landing = [], []
    for axis, size in enumerate(data.shape):
        step, origin = interior[axis] + 1 if interior else 1, low[axis]
        first = 0 if origin >= 0 else -(origin // step)
        stop = min(size, -((origin - shape[axis]) // step))
        if first >= stop:
            copy_into(codes, fill)
            return result
        kept.append(slice(first, stop))
        landing.append(slice(origin + first * step, origin + stop * step, step))
    core = window(as_codes(data), kept)
    if result.nbytes <= _FILL_ALL_BYTES or (interior and any(interior)):
        copy_into(codes, fill)
        copy_into(window(codes, landing), core)
    else:
        surround(codes, core, [span.start for span in landing], "constant", fill)
    return result


def _amounts(low: Integers, high: Integers, interior: Integers) -> tuple[list[int], ...]:
    return integer_list(low, "low"), integer_list(high, "high"), integer_list(interior, "interior")
