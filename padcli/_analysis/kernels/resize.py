"""Resize of a constant, as when a table of position embeddings is fitted to an image."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from padcli._analysis.kernels.call import Call
from padcli._spec.dtypes import Array
from padcli.errors import InvalidOperationError, UndefinedResultError
from padcli.ops._operands import resolve_axes

_NEAREST: dict[str, Callable[[Array], Array]] = {
    "ceil": np.ceil,
    "floor": np.floor,
    "round_prefer_ceil": lambda x: np.floor(x + 0.5),
    "round_prefer_floor": lambda x: np.ceil(x - 0.5),
}
_TRANSFORMS = ("align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel")


def resize(call: Call) -> Array:
    data, get = call.operand(0), call.attributes.get
    mode, transform = get("mode", "nearest"), get("coordinate_transformation_mode", "half_pixel")
    is_plain = (
        call.opset >= 11
        and mode in ("nearest", "linear", "cubic")
        and transform in _TRANSFORMS
        and get("nearest_mode", "floor") in _NEAREST
        and get("keep_aspect_ratio_policy", "stretch") == "stretch"
        and not (get("antialias") or get("exclude_outside"))
    )
    if not is_plain or not data.size or (mode != "nearest" and data.dtype != np.float32):
        raise UndefinedResultError("padcli does not evaluate this form of it")
    if mode != "nearest" and not np.isfinite(data).all():
        raise UndefinedResultError("runtimes disagree on how far NaN and infinities spread")
    sizes = _new_sizes(call, data)
    call.reserve([sizes.get(axis, (old,))[0] for axis, old in enumerate(data.shape)], data.dtype)
    result = data
    # The axes that shrink go first, so that no step is larger than both the data and the result.
    for axis, (new, scale) in sorted(sizes.items(), key=lambda item: item[1][1]):
        old = data.shape[axis]
        if new == old and scale == 1:
            continue
        if new == old or (new == 1 and transform == "pytorch_half_pixel"):
            raise UndefinedResultError("runtimes disagree on where it samples")
        places = _source_places(transform, old, new, scale, np.float64)
        if mode == "nearest":
            rough = _source_places(transform, old, new, scale, np.float32)
            result = result.take(_nearest(call, places, rough).clip(0, old - 1), axis)
        else:
            result = _interpolate(call, result, axis, places)
    return result.astype(data.dtype)


def _new_sizes(call: Call, data: Array) -> dict[int, tuple[int, float]]:
    """The new size and the scale of each axis that is resized."""
    axes = resolve_axes(call.attributes.get("axes"), data.ndim)
    scales, sizes = call.input(2), call.input(3)
    has_sizes = sizes is not None and sizes.size > 0
    given = sizes if has_sizes else scales
    if given is None or given.shape != (len(axes),) or not (np.isfinite(given) & (given > 0)).all():
        raise InvalidOperationError("it needs one positive scale or size for each axis")
    found = {}
    for axis, number in zip(axes, given.tolist(), strict=True):
        old = data.shape[axis]
        if not has_sizes and int(old * number) != int(np.float32(old) * np.float32(number)):
            raise UndefinedResultError("runtimes may round its size differently")
        found[axis] = (number, number / old) if has_sizes else (int(old * number), number)
    return found


def _source_places(transform: str, old: int, new: int, scale: float, dtype: Any) -> Array:
    places = np.arange(new, dtype=dtype)
    if transform == "align_corners":
        return np.asarray(places * dtype(old - 1) / dtype(max(new - 1, 1)))
    shift = dtype(0 if transform == "asymmetric" else 0.5)
    return np.asarray((places + shift) / dtype(scale) - shift)


def _nearest(call: Call, places: Array, rough: Array) -> Array:
    choose = _NEAREST[call.attributes.get("nearest_mode", "round_prefer_floor")]
    is_near_tie = (np.abs(2 * places - np.rint(2 * places)) < 1e-4) & (places != rough)
    if (is_near_tie & (choose(places - 1e-4) != choose(places + 1e-4))).any():
        raise UndefinedResultError("runtimes may round to another neighbour")
    return choose(places).astype(np.int64)


def _interpolate(call: Call, data: Array, axis: int, places: Array) -> Array:
    is_cubic, a = call.attributes["mode"] == "cubic", call.attributes.get("cubic_coeff_a", -0.75)
    total: Any = 0.0
    for offset in (-1, 0, 1, 2) if is_cubic else (0, 1):
        neighbours = np.floor(places) + offset
        d = np.abs(places - neighbours)
        weights = 1 - d
        if is_cubic:
            near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
            weights = np.where(d <= 1, near, far)
        taken = data.take(neighbours.astype(np.int64).clip(0, data.shape[axis] - 1), axis)
        total = total + taken * weights.reshape(-1, *[1] * (data.ndim - axis - 1))
    return np.asarray(total)
