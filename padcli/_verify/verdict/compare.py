"""How far apart two results are."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from padcli._spec.dtypes import Array

_CHUNK = 1 << 18
_MASK_FILL = 9e3  # the least that models write for "minus infinity"
_COLUMN_MARGIN = 10  # a column is measured against at most so many times its own magnitude
_BINS = (1e-6, 1e-4, 1e-2)


@dataclass(frozen=True, slots=True)
class Difference:
    """How far two values are apart, and whether the first one varies at all."""

    error: float = 0.0  # over the largest finite magnitude; infinite where only equality counts
    detail: str = ""
    is_structural: bool = False  # other shapes or types, not other values
    has_other_dtype: bool = False
    is_nonfinite: bool = False  # one value has a NaN or an infinity where the other does not
    dtype: str = ""
    sample: object = None  # some finite element of the first value
    is_varied: bool = False  # it has a second, other one
    is_identical: bool = True


def measure(a: Any, b: Any, atol: float = 0.0, by_columns: bool = False) -> Difference:
    """`a` and `b` are what ONNX Runtime returns: arrays, lists, dicts or None."""
    ours, theirs = dict(_leaves(a, "")), dict(_leaves(b, ""))
    if list(ours) != list(theirs) or _outline(a) != _outline(b):
        return _structural(f"{_outline(a)} against {_outline(b)}, or other keys")
    return _worst([(p, _array_difference(ours[p], theirs[p], atol, by_columns)) for p in ours])


def beyond_tolerance(
    a: Array,
    b: Array,
    rtol: float,
    atol: float,
    by_columns: bool,
    noise: Array | None = None,
    by_elements: bool = False,
) -> Array:
    """Which elements of two numeric tensors are too far apart.

    `noise` is allowed on top. That of a column counts for all of it, unless `by_elements`.
    """
    allowed: Any = 0.0
    if a.dtype.kind == "f":
        allowed = atol + rtol * (_column_scales(a, b) if by_columns else _scale(a, b))
    errors = _errors(a, b)
    if noise is None:
        return np.asarray(errors > allowed)
    finite = np.where(np.isfinite(noise), noise, 0)
    spread = finite if by_elements else _by_columns(finite, float(finite.max()))
    is_unstable = np.isinf(noise) & ~np.isfinite(a)  # the first value is not finite by mere luck
    return np.asarray((errors > allowed + spread) & ~is_unstable)


def measure_parts(
    a: Array, b: Array, axis: int, sizes: Sequence[int], atol: float = 0.0
) -> Difference:
    """Each part that a Concat joined, on its own scale."""
    if a.shape != b.shape:
        return measure(a, b)
    ends = list(itertools.accumulate(sizes))
    parts = zip([0, *ends], ends, np.split(a, ends, axis), np.split(b, ends, axis), strict=False)
    return _worst(
        [
            (f"in {start}:{end} of axis {axis}", _array_difference(x, y, atol))
            for start, end, x, y in parts
        ]
    )


def _worst(differences: list[tuple[str, Difference]]) -> Difference:
    where, worst = max(differences, key=lambda item: item[1].error, default=("", Difference()))
    if len(differences) == 1 and not where:
        return worst
    samples = [difference.sample for _, difference in differences if difference.sample is not None]
    return replace(
        worst,
        detail=f"{where}, {worst.detail}" if where and worst.detail else worst.detail,
        sample=next(iter(samples), None),
        is_varied=any(difference.is_varied for _, difference in differences)
        or len(set(samples)) > 1,
        is_nonfinite=any(difference.is_nonfinite for _, difference in differences),
        is_identical=all(difference.is_identical for _, difference in differences),
    )


def _outline(value: Any) -> str:
    if isinstance(value, list | dict):
        return f"a {'sequence' if isinstance(value, list) else 'map'} of {len(value)}"
    return "no value" if value is None else "a tensor"


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Array]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _leaves(item, f"{path} item {index}".strip())
    elif isinstance(value, dict):
        keys = sorted(value)
        values = np.array([value[key] for key in keys])
        # The runtime's maps hold float32, which reaches Python as double.
        yield (
            f"{path} with keys {keys}".strip(),
            values.astype("f4") if values.dtype == "f8" else values,
        )
    elif value is not None:
        array = np.asarray(value)
        yield path, array.astype(object) if array.dtype.kind in "US" else array


def _structural(detail: str) -> Difference:
    return Difference(math.inf, detail, is_structural=True, is_identical=False)


def _array_difference(a: Array, b: Array, atol: float, by_columns: bool = False) -> Difference:
    if a.shape != b.shape:
        return _structural(f"shape {list(a.shape)} against {list(b.shape)}")
    if a.dtype != b.dtype:
        mismatch = _structural(f"type {a.dtype} against {b.dtype}")
        return replace(mismatch, has_other_dtype=True)
    x, y, is_float = a.reshape(-1), b.reshape(-1), a.dtype.kind in "fc"
    finite = x[np.isfinite(x)] if is_float and not np.isfinite(x).all() else x
    sample = finite[:1].tolist()[0] if finite.size else None
    is_mask = sample == 0 and finite is not x and bool((x == -math.inf).any())  # as for attention
    is_varied = is_mask or bool((finite != finite[:1]).any())
    difference = Difference(dtype=a.dtype.name, sample=sample, is_varied=is_varied)
    unequal = np.asarray(x != y)
    if is_float:
        unequal &= ~(np.isnan(x) & np.isnan(y))
    if not unequal.any():
        return difference
    index, error = int(unequal.argmax()), math.inf
    if is_float:
        peaks = [(e.max(), start + int(e.argmax())) for start, e in _absolute_errors(x, y)]
        largest, index = max(peaks, key=lambda peak: peak[0])
        error = float(max(largest - atol, 0) / (_scale(x, y) or 1))
        if by_columns and math.isfinite(error):
            errors = np.maximum(_errors(a, b) - atol, 0) / np.maximum(_column_scales(a, b), 1e-300)
            index, error = int(errors.argmax()), float(errors.max())
        difference = replace(difference, is_nonfinite=error == math.inf)
    place = list(map(int, np.unravel_index(index, a.shape)))
    shown = [repr(v[index]) if a.dtype == object else str(v[index]) for v in (x, y)]
    count = f"{np.count_nonzero(unequal):,} of {x.size:,} elements differ"
    detail = f"worst element {place}: {shown[0][:40]} against {shown[1][:40]} ({count})"
    return replace(difference, error=error, detail=detail, is_identical=False)


def _absolute_errors(x: Array, y: Array) -> Iterator[tuple[int, Array]]:
    """In chunks, so that a large tensor is never held as doubles."""
    for start in range(0, x.size, _CHUNK):
        yield start, _errors(x[start : start + _CHUNK], y[start : start + _CHUNK])


def _errors(a: Array, b: Array) -> Array:
    """A NaN or an infinity on one side only is infinitely far."""
    p, q = (v.astype(np.result_type(v, "f8")) for v in (a, b))
    with np.errstate(all="ignore"):
        errors = np.abs(p - q)
    if a.dtype.kind not in "fc":  # doubles do not tell large integers apart
        return np.asarray(np.maximum(errors, a != b))
    is_equal = (p == q) | (np.isnan(p) & np.isnan(q))
    return np.where(is_equal, 0, np.where(np.isnan(errors), np.inf, errors))


def _column_scales(a: Array, b: Array) -> Array:
    sizes = np.maximum(np.abs(a), np.abs(b)).astype(np.float64)
    return _by_columns(np.where(np.isfinite(sizes), sizes, 0), _scale(a, b))


def _by_columns(sizes: Array, largest: float) -> Array:
    """`largest` for each element, or less in a channel or a column whose sizes are all small."""
    scales = np.asarray(largest)
    for axis in {min(1, sizes.ndim - 1), sizes.ndim - 1} if sizes.ndim else ():
        others = tuple(each for each in range(sizes.ndim) if each != axis)
        scales = np.minimum(scales, _COLUMN_MARGIN * sizes.max(others, keepdims=True))
    return scales


def _scale(x: Array, y: Array) -> float:
    """The largest finite magnitude, apart from a mask's fill, which would hide everything else."""
    x, y = x.reshape(-1), y.reshape(-1)
    size = np.maximum(np.abs(x), np.abs(y))
    size[~np.isfinite(size)] = 0
    top = float(size.max())
    is_top = size >= 0.99 * top
    rest = float(size.max(where=~is_top, initial=0))
    is_fill = top >= _MASK_FILL and 0 < rest < 1e-2 * top and np.count_nonzero(is_top) > 1
    return rest if is_fill and np.array_equal(x[is_top], y[is_top]) else top


def histogram(a: Any, b: Any) -> dict[str, int]:
    """The elements of two tensors of one shape and type, by their error."""
    if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray) or a.shape != b.shape:
        return {}
    x, y = a.reshape(-1), b.reshape(-1)
    if a.dtype.kind not in "fc" or a.dtype != b.dtype:
        equal = int(np.count_nonzero(x == y))
        return {name: n for name, n in (("equal", equal), ("unequal", x.size - equal)) if n}
    bin_edges = np.array([0, *_BINS, np.finfo("f8").max]) * [1, *[_scale(x, y)] * len(_BINS), 1]
    counts = sum(
        np.bincount(np.searchsorted(bin_edges, e), minlength=6) for _, e in _absolute_errors(x, y)
    )
    names = [
        "equal",
        *(f"up to {bin_edge:.0e}" for bin_edge in _BINS),
        f"over {_BINS[-1]:.0e}",
        "NaN or Inf",
    ]
    return {name: int(n) for name, n in zip(names, np.asarray(counts), strict=True) if n}
