"""Measure one result against another as signal and noise."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from padcli._spec.dtypes import Array

_CHUNK = 1 << 18
MASK_FILL = -9e3  # the highest that models write for "minus infinity"


@dataclass(frozen=True)
class Noise:
    """Sums over the elements of two results, `a` and `b`. Those of several runs add up."""

    signal: float = 0.0  # of a * a
    noise: float = 0.0  # of (a - b) * (a - b)
    product: float = 0.0  # of a * b
    power_of_b: float = 0.0
    max_error: float | None = None
    elements: int = 0  # that are not NaN, infinite or a mask's fill in both
    choices: int = 0
    same_choices: int = 0
    fault: str | None = None  # a difference that has no size, such as another shape

    def __add__(self, other: Noise) -> Noise:
        errors = [error for error in (self.max_error, other.max_error) if error is not None]
        return Noise(
            self.signal + other.signal,
            self.noise + other.noise,
            self.product + other.product,
            self.power_of_b + other.power_of_b,
            max(errors, default=None),
            self.elements + other.elements,
            self.choices + other.choices,
            self.same_choices + other.same_choices,
            self.fault or other.fault,
        )

    @property
    def share(self) -> float:
        """The power of the noise over that of the signal."""
        if self.fault or (self.noise and not self.signal) or not math.isfinite(self.noise):
            return math.inf
        return self.noise / self.signal if self.noise else 0.0

    @property
    def cosine(self) -> float | None:
        if self.fault or not (self.signal and self.power_of_b):
            return None
        cosine = self.product / math.sqrt(self.signal) / math.sqrt(self.power_of_b)
        return max(-1.0, min(1.0, cosine))

    @property
    def top1_agreement(self) -> float | None:
        return self.same_choices / self.choices if self.choices else None


def decibels(share: float) -> float:
    """The signal-to-noise ratio, for noise that has this share of the signal's power."""
    return -10 * math.log10(share) if share else math.inf


def measure_noise(a: Any, b: Any) -> Noise:
    """`a` and `b` are what a runtime returns: arrays, lists, dicts or None."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return _of_tensors(a, b)
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return sum(map(measure_noise, a, b), Noise())
    if isinstance(a, dict) and isinstance(b, dict) and a.keys() == b.keys():
        return _of_tensors(np.array([*a.values()]), np.array([b[key] for key in a]))
    return Noise() if a is None and b is None else Noise(fault="it holds other items or keys")


def _of_tensors(a: Array, b: Array) -> Noise:
    if a.shape != b.shape:
        return Noise(fault=f"shape {list(a.shape)} against {list(b.shape)}")
    if not a.size:
        return Noise()
    if a.dtype.kind == "c":
        a, b = (np.stack([each.real, each.imag]).reshape(-1) for each in (a, b))
        return _of_numbers(a, b)
    is_quantity = a.dtype.kind == "f" or (a.dtype.kind in "iu" and a.dtype.itemsize <= 2)
    if not is_quantity:
        return _of_labels(a, b)
    noise = _of_numbers(a.reshape(-1), b.reshape(-1))
    axis = next((axis for axis in reversed(range(a.ndim)) if a.shape[axis] > 1), None)
    if axis is None or (axis == 0 and a.ndim > 1):  # a column of scores holds no choice
        return noise
    is_same = a.argmax(axis) == b.argmax(axis)
    return replace(noise, choices=is_same.size, same_choices=int(is_same.sum()))


def _of_labels(a: Array, b: Array) -> Noise:
    """Class 998 is no nearer to 999 than class 0 is, so each other label is one unit of noise."""
    same = int(np.count_nonzero(a == b))
    return Noise(a.size, a.size - same, elements=a.size, choices=a.size, same_choices=same)


def _of_numbers(a: Array, b: Array) -> Noise:
    is_compared = ~(_is_fill(a) & (b <= MASK_FILL))
    is_finite = np.isfinite(a) & np.isfinite(b)
    is_alike = (a == b) | (np.isnan(a) & np.isnan(b))
    broken = np.flatnonzero(is_compared & ~is_finite & ~is_alike)
    total = Noise()
    if broken.size:
        first = broken[0]
        total = Noise(fault=f"{a[first]} against {b[first]}, in {broken.size:,} of {a.size:,}")
    is_compared &= is_finite
    for start in range(0, a.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        x, y = (each[part][is_compared[part]].astype(np.float64) for each in (a, b))
        if x.size:
            with np.errstate(over="ignore", invalid="ignore"):
                error = np.abs(x - y)
                sums = x @ x, error @ error, x @ y, y @ y
            signal, noise, product, power = map(float, sums)
            total += Noise(signal, noise, product, power, float(error.max()), x.size)
    return total


def _is_fill(a: Array) -> Array:
    """Where a huge negative number stands for minus infinity. As signal it would hide all noise."""
    if a.dtype.kind != "f":
        return np.zeros(a.shape, bool)
    lowest = float(a.min(where=np.isfinite(a), initial=0))
    is_low: Array = a <= min(0.99 * lowest, MASK_FILL)
    rest = float(np.abs(a).max(where=~is_low & np.isfinite(a), initial=0))
    is_fill = lowest < -1e30 or (np.count_nonzero(is_low) > 1 and 0 < rest < -0.01 * lowest)
    return is_low if is_fill else np.isneginf(a)
