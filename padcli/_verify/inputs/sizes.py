"""Sizes to try for dynamic dimensions, from small and awkward to large and round."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from onnx import TypeProto

from padcli._ir.dim import Dims
from padcli._ir.fact import type_from_proto

Sizes = dict[str, int]  # by label: the name of a dimension, or `input[axis]` if it has none

_NO_NAME = (None, "?", "None", "unk", "-1")  # what exporters write for a size with no name
_LARGE_SIZE, _MAX_GROWN_ELEMENTS = 300, 1 << 20
_MAX_POINTS = 1 << 21  # in an image or a volume
_LONGEST_SEQUENCE = 1024  # only sound is longer


class _Series(NamedTuple):
    """Sizes for several dimensions: `first`, `first + step` and so on, starting over in time."""

    first: int
    step: int

    def nth(self, index: int) -> int:
        period = 6 if 0 <= self.step <= 8 else 3
        return self.first + index % period * self.step


# By run: the batch size, and the other sizes. Odd and unequal ones expose the most.
_FIRST_CHOICES = (
    (3, _Series(7, 2)),
    (2, _Series(12, -4)),
    (1, _Series(23, -6)),
    (4, _Series(5, 6)),
    (2, _Series(33, 4)),
    (1, _Series(2, 1)),
)
_LARGER = (
    *(_Series(41, 6), _Series(28, 0), _Series(32, 0), _Series(64, 32), _Series(128, 64)),
    *(_Series(224, 32), _Series(320, 0), _Series(512, 0), _Series(1024, 0), _Series(16000, 0)),
)


@dataclass(frozen=True)
class Dimension:
    """A dynamic dimension of the inputs, and where it first occurs."""

    label: str
    axis: int
    rank: int
    may_be_time: bool = False  # its input could be a waveform

    @property
    def is_batch(self) -> bool:
        return "batch" in self.label.lower() or (self.axis == 0 and self.rank > 1)


def tensor_dims(name: str, kind: TypeProto, rank: int) -> Dims:
    """The dimensions of the tensors in an input, each a size or a label.

    `rank` is for an input that declares none.
    """
    while (holder := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
        kind = getattr(kind, holder).elem_type
    dims = type_from_proto(kind).dims
    if dims is None:
        dims = (None,) * rank if holder == "tensor_type" else ()
    return tuple(f"{name}[{axis}]" if size in _NO_NAME else size for axis, size in enumerate(dims))


def first_sizes(dimensions: Sequence[Dimension], run_index: int) -> list[Sizes]:
    """Small sizes, which change from run to run."""
    rounds, turn = divmod(run_index, len(_FIRST_CHOICES))
    batch, series = _FIRST_CHOICES[turn]
    return list(_arrangements(dimensions, batch, _Series(series.first + rounds, series.step), 0))


def larger_sizes(dimensions: Sequence[Dimension], run_index: int) -> Iterator[Sizes]:
    """Ever larger sizes for a model that refuses small ones, and at last all ones."""
    batch, _ = _FIRST_CHOICES[run_index % len(_FIRST_CHOICES)]
    grown = [dimension for dimension in dimensions if not dimension.is_batch]
    axes = min(len({dimension.axis for dimension in grown}), 3)
    may_be_sound = all(dimension.may_be_time for dimension in grown)
    for series in _LARGER:
        is_too_long = series.first > _LONGEST_SEQUENCE and not may_be_sound
        if is_too_long or series.first**axes > _MAX_POINTS:
            break
        yield from _arrangements(dimensions, batch, series, offset=run_index % 2)
    yield {dimension.label: 1 for dimension in dimensions}


def _arrangements(
    dimensions: Sequence[Dimension], batch: int, series: _Series, offset: int
) -> Iterator[Sizes]:
    """Dimensions with different names may still have to agree, so more and more are made equal."""
    others = [dimension for dimension in dimensions if not dimension.is_batch]
    axes = sorted({dimension.axis for dimension in others})
    apart = {d.label: series.nth(offset + index) for index, d in enumerate(others)}
    by_axis = {d.label: series.nth(offset + axes.index(d.axis)) for d in others}
    equal = {d.label: series.first for d in others}
    last_only = {d.label: series.nth(offset) for d in others if d.axis == d.rank - 1}
    for rows, chosen in itertools.product((batch, 1), (apart, by_axis, equal, last_only)):
        yield {d.label: chosen.get(d.label, rows) for d in dimensions}
    if series.first <= 64:
        yield {d.label: series.first for d in dimensions}


def other_sizes(sizes: Sizes, elements: int) -> Iterator[Sizes]:
    """Changes to sizes that work, for inputs of so many elements: doubled, large and 1.

    Multiples keep any stride. Equal sizes may have to stay equal, so they also change together.
    """
    if sizes:
        yield {label: 2 * size for label, size in sizes.items()}
    for group in size_groups(sizes):
        size = max(sizes[group[0]], 1)
        room = (_MAX_GROWN_ELEMENTS / max(elements, 1)) ** (1 / len(group))
        factor = max(2, int(min(_LARGE_SIZE / size + 1, room)))
        for other in dict.fromkeys((2 * size, factor * size, 1)):
            yield dict.fromkeys(group, other)


def size_groups(sizes: Sizes) -> list[tuple[str, ...]]:
    """The labels of each size together, and then each label alone."""
    equal = [tuple(label for label in sizes if sizes[label] == size) for size in sizes.values()]
    return list(dict.fromkeys([*equal, *((label,) for label in sizes)]))
