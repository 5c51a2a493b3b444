"""ONNX's CenterCropPad."""

from __future__ import annotations

from collections.abc import Sequence

from padcli._spec.dtypes import Array, data_type_of
from padcli.errors import InvalidOperationError
from padcli.ops._fill import default_fill
from padcli.ops._general_pad import place
from padcli.ops._operands import (
    Integers,
    Shape,
    as_shape,
    as_tensor,
    check_type_exists,
    integer_list,
    resolve_axes,
)


def center_crop_pad(data: Array, shape: Integers, axes: Integers | None = None) -> Array:
    """Crop or pad each of `axes` about its centre, to its size in `shape`.

    When the difference is odd, the extra element is cropped or added at the end.
    """
    data = as_tensor(data)
    data_type = data_type_of(data.dtype)
    is_allowed = data_type.in_numpy or data_type.name == "bfloat16"
    check_type_exists("CenterCropPad", data_type, 18 if is_allowed else None, None)
    sizes = list(data.shape)
    low = [0] * data.ndim
    for axis, target in _targets(shape, axes, data.ndim).items():
        half = abs(target - sizes[axis]) // 2
        low[axis] = half if target > sizes[axis] else -half
        sizes[axis] = target
    return place(data, default_fill(data.dtype), sizes, low)


def center_crop_pad_shape(
    shape: Sequence[int | None], target: Integers, axes: Integers | None = None
) -> Shape:
    """The shape of CenterCropPad's result; None is an unknown size."""
    sizes = as_shape(shape)
    targets = _targets(target, axes, len(sizes))
    return tuple(targets.get(axis, size) for axis, size in enumerate(sizes))


def _targets(shape: Integers, axes: Integers | None, rank: int) -> dict[int, int]:
    sizes = integer_list(shape, "shape", ("int32", "int64"))
    chosen = resolve_axes(axes, rank)
    if len(sizes) != len(chosen):
        raise InvalidOperationError(
            f"shape needs one size per axis, {len(chosen)} in all, but has {len(sizes)}"
        )
    targets = dict(zip(chosen, sizes, strict=True))
    for axis, size in targets.items():
        if size < 0:
            raise InvalidOperationError(f"shape gives axis {axis} the negative size {size}")
    return targets
