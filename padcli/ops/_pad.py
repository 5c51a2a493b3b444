"""ONNX's Pad, at every version."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from padcli._spec.dtypes import DATA_TYPES, Array, DataType, data_type_of
from padcli.errors import InvalidOperationError, UndefinedResultError
from padcli.ops._blocks import allocate, window
from padcli.ops._borders import surround
from padcli.ops._fill import Fill, as_fill, attribute_fill, check_fill_type, default_fill
from padcli.ops._general_pad import padded_size, place
from padcli.ops._operands import (
    FLOAT8_TYPES,
    NARROW_TYPES_SINCE,
    Integers,
    Shape,
    as_codes,
    as_shape,
    as_tensor,
    check_type_exists,
    integer_list,
    resolve_axes,
)

_MODES = ("constant", "edge", "reflect", "wrap")
_SINCE_BY_KIND = {"float": 1, "int": 11, "uint": 11, "bool": 13, "string": 13, "complex": 13}
_TYPES_SINCE = {
    **{row.name: _SINCE_BY_KIND[row.kind] for row in DATA_TYPES.values() if row.in_numpy},
    **dict.fromkeys(FLOAT8_TYPES, 21),
    **NARROW_TYPES_SINCE,
}


def pad(
    data: Array,
    pads: Integers,
    constant_value: Fill | None = None,
    axes: Integers | None = None,
    *,
    mode: str = "constant",
    opset: int | None = None,
) -> Array:
    """Evaluate Pad. `pads` holds all the begins, then all the ends; negative amounts crop first.

    `opset` selects the version, the newest by default. Before opset 11, `constant_value` is the
    `value` attribute, and is rounded to float32.
    """
    data = as_tensor(data)
    data_type = data_type_of(data.dtype)
    check_type_exists("Pad", data_type, _TYPES_SINCE.get(data_type.name), opset)
    if axes is not None and opset is not None and opset < 18:
        raise InvalidOperationError(f"Pad takes axes only from opset 18, not at opset {opset}")
    begins, ends = expand_pads(pads, data.ndim, axes)
    shape = _result_shape(data.shape, begins, ends, mode)
    fill = None if constant_value is None else _given_fill(constant_value, data_type, opset)
    if mode == "wrap" and opset is not None and opset < 19:
        raise UndefinedResultError("mode wrap is not specified before opset 19")
    if mode != "constant":
        return _pad_from_data(data, shape, begins, ends, mode)
    if fill is None:
        if data_type.name == "float8e8m0":
            raise UndefinedResultError("float8e8m0 has no zero to be the default fill")
        fill = default_fill(data.dtype)
    return place(data, fill, shape, begins)


def pad_shape(
    shape: Sequence[int | None],
    pads: Integers,
    axes: Integers | None = None,
    *,
    mode: str = "constant",
) -> Shape:
    """The shape of Pad's result; None is an unknown size.

    Raises `InvalidOperationError` for every fault that the known sizes show. A Pad whose values
    depend on the runtime still has a shape.
    """
    sizes = as_shape(shape)
    return _result_shape(sizes, *expand_pads(pads, len(sizes), axes), mode)


def expand_pads(
    pads: Integers, rank: int, axes: Integers | None = None
) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """The amounts as (begins, ends), each with one entry for every axis."""
    amounts = integer_list(pads, "pads", ("int64",))
    chosen = resolve_axes(axes, rank)
    count = len(chosen)
    if len(amounts) != 2 * count:
        raise InvalidOperationError(
            f"pads needs {2 * count} amounts, a begin and an end per axis, but has {len(amounts)}"
        )
    if axes is None:
        return tuple(amounts[:count]), tuple(amounts[count:])
    begins, ends = [0] * rank, [0] * rank
    for index, axis in enumerate(chosen):
        begins[axis], ends[axis] = amounts[index], amounts[count + index]
    return tuple(begins), tuple(ends)


def _result_shape(shape: Shape, begins: Sequence[int], ends: Sequence[int], mode: str) -> Shape:
    if mode not in _MODES:
        raise InvalidOperationError(f"unknown mode {mode!r}; Pad has {', '.join(_MODES)}")
    result = tuple(map(padded_size, range(len(shape)), shape, begins, ends))
    if mode == "constant":
        return result
    for axis, (size, begin, end) in enumerate(zip(shape, begins, ends, strict=True)):
        if size is None:
            continue
        remaining = size + min(begin, 0) + min(end, 0)
        if remaining < 0:
            raise InvalidOperationError(
                f"mode {mode} cannot crop {size - remaining} elements from axis {axis}, "
                f"which has {size}"
            )
        if remaining == 0 and (begin > 0 or end > 0):
            raise InvalidOperationError(
                f"mode {mode} cannot pad axis {axis}, which has no element left to copy"
            )
    return result


def _given_fill(value: Fill, data_type: DataType, opset: int | None) -> Array:
    is_attribute = opset is not None and opset < 11
    fill = attribute_fill(value, data_type) if is_attribute else as_fill(value, data_type)
    check_fill_type(data_type_of(fill.dtype), data_type)
    if fill.size != 1:
        raise InvalidOperationError(f"the fill must have one element, but has {fill.size}")
    return fill.reshape(())


def _pad_from_data(
    data: Array, shape: Sequence[Any], begins: Sequence[int], ends: Sequence[int], mode: str
) -> Array:
    kept = [
        slice(max(-begin, 0), size + min(end, 0))
        for size, begin, end in zip(data.shape, begins, ends, strict=True)
    ]
    core = window(as_codes(data), kept)
    if not core.size:
        raise UndefinedResultError(f"runtimes disagree on mode {mode} with an empty axis")
    if mode == "reflect":
        for size, begin, end in zip(core.shape, begins, ends, strict=True):
            if begin >= size or end >= size:
                raise UndefinedResultError(
                    "runtimes disagree on mode reflect with an amount as large as the axis"
                )
    result = allocate(shape, data.dtype)
    surround(as_codes(result), core, [max(begin, 0) for begin in begins], mode)
    return result
