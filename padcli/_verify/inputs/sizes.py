"""Sizes to try for dynamic dimensions, from small and awkward to large and round."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

Sizes = dict[str, int]

# By run: the batch size, and the first size and step for the other dimensions. Odd and unequal
# sizes come first, since they expose the most.
_FIRST_CHOICES = ((3, 7, 2), (2, 12, -4), (1, 23, -6), (4, 5, 6), (2, 33, 4), (1, 2, 1))
_LARGER = (
    (41, 6),
    (28, 0),
    (32, 0),
    (64, 32),
    (128, 64),
    (224, 32),
    (320, 0),
    (512, 0),
    (1024, 0),
    (16000, 0),
)
_MAX_SUGGESTIONS = 6
_LARGE_SIZE, _MAX_GROWN_ELEMENTS = 300, 1 << 20


@dataclass(frozen=True)
class Dimension:
    """A dynamic dimension of the inputs, and where it first occurs."""

    label: str
    axis: int
    rank: int

    @property
    def is_batch(self) -> bool:
        return "batch" in self.label.lower() or (self.axis == 0 and self.rank > 1)


def candidate_sizes(dimensions: Sequence[Dimension], run_index: int) -> Iterator[Sizes]:
    """May repeat. Dimensions with different names may still have to agree, so it tries ties."""
    batch, first, step = _FIRST_CHOICES[run_index % len(_FIRST_CHOICES)]
    first += run_index // len(_FIRST_CHOICES)
    free = [d for d in dimensions if not d.is_batch]
    axes = sorted({d.axis for d in free})
    for start, stride in ((first, step), *_LARGER):
        if start ** min(len(axes), 3) > 1 << 21:
            return
        offset = run_index % 2 if stride > 0 and start != first else 0

        def nth(index: int, start: int = start, stride: int = stride, offset: int = offset) -> int:
            return start + (index + offset) % (3 if stride < 0 or stride > 8 else 6) * stride

        apart = {d.label: nth(index) for index, d in enumerate(free)}
        by_axis = {d.label: nth(axes.index(d.axis)) for d in free}
        last_only = {d.label: nth(0) for d in free if d.axis == d.rank - 1}
        equal = {d.label: start for d in free}
        for rows, chosen in itertools.product((batch, 1), (apart, by_axis, equal, last_only)):
            yield {d.label: chosen.get(d.label, rows) for d in dimensions}
        if start <= 64:
            yield {d.label: start for d in dimensions}
    yield {d.label: 1 for d in dimensions}


def other_sizes(sizes: Sizes, elements: int) -> Iterator[Sizes]:
    """Changes to sizes that work, for inputs of so many elements: doubled, large and 1.

    Multiples keep any stride. Equal sizes may have to stay equal, so they also change together.
    """
    if sizes:
        yield {label: 2 * size for label, size in sizes.items()}
    equal = [tuple(label for label in sizes if sizes[label] == size) for size in sizes.values()]
    for group in dict.fromkeys([*equal, *((label,) for label in sizes)]):
        size = max(sizes[group[0]], 1)
        room = (_MAX_GROWN_ELEMENTS / max(elements, 1)) ** (1 / len(group))
        factor = max(2, int(min(_LARGE_SIZE / size + 1, room)))
        for other in dict.fromkeys((2 * size, factor * size, 1)):
            yield dict.fromkeys(group, other)


def sizes_from_error(sizes: Sizes, error: str) -> list[Sizes]:
    """Sizes that a runtime's error suggests: it tends to name the one given and one wanted."""
    words = error.rpartition("Status Message:")[2]
    numbers = [int(n) for n in re.findall(r"(?<![\w./-])\d{1,5}(?![\w/]|\.\d)", words)]
    mentioned = [size for size in dict.fromkeys(numbers) if size in sizes.values()]
    suggested = [
        {label: wanted if size == given else size for label, size in sizes.items()}
        for given in reversed(mentioned)
        for wanted in dict.fromkeys(reversed(numbers))
        if wanted not in (0, given)
    ]
    return sorted(suggested, key=lambda each: 1 in each.values())[:_MAX_SUGGESTIONS]
