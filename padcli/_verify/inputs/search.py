"""Find inputs that the first model runs on, learning from each failure."""

from __future__ import annotations

import collections
import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from onnx import TensorProto

from padcli._io.limits import MAX_GENERATED_BYTES
from padcli._io.tensors import to_array
from padcli._ir.core import Value
from padcli._runtimes.process import RejectedError
from padcli._spec.dtypes import DATA_TYPES
from padcli._verify.diff.model_info import Subject
from padcli._verify.execute.sessions import Feeds
from padcli._verify.inputs.constraints import Hints
from padcli._verify.inputs.generate import (
    FEW,
    STYLES,
    Maker,
    Recipe,
    shape_of,
    special_values,
    tensor_dims,
)
from padcli._verify.inputs.sizes import Dimension, Sizes, ladder, lessons
from padcli.options import VerifyOptions

T = TypeVar("T")
_USUAL_RUNS, _MAX_USUAL_RUNS = 4, 13
_MAX_FAILURES_PER_RUN, _MAX_FAILURES = 120, 900
_MAX_OVERRIDDEN = 4096  # elements; larger defaults are weights


@dataclass(frozen=True, eq=False)
class Wish:
    """A set of inputs to look for."""

    run: int
    given: Feeds
    sizes: Sizes = field(default_factory=dict)
    extreme: str = ""
    is_optional: bool = False  # one try, since the model may well not take it


class Search:
    def __init__(
        self, subject: Subject, hints: Hints, pinned: Sizes, options: VerifyOptions
    ) -> None:
        self.hints = hints
        self.options = options
        self.pinned = pinned
        self.weights = subject.file.weights
        self.required = [value for value in subject.main.inputs if value.initializer is None]
        self.overridable = [
            value
            for value in subject.main.inputs
            if isinstance(value.initializer, TensorProto)
            and math.prod(value.initializer.dims) <= _MAX_OVERRIDDEN
            and value.dtype < TensorProto.COMPLEX64
        ]
        self.complaint: RejectedError | None = None  # the first
        self._failures = 0

    def usual_runs(self) -> int:
        """Enough for every value that a control input is compared with."""
        if not (self.required or self.overridable):
            return 1
        counts = [
            len(special_values(self.hints.inputs[value.name], DATA_TYPES[value.dtype])) + 1
            for value in self.required
            if value.dtype in DATA_TYPES
            and math.prod(s or FEW + 1 for s in value.shape or ()) <= FEW
        ]
        return min(max([_USUAL_RUNS, *counts]), _MAX_USUAL_RUNS)

    def free_dimensions(self, given: Feeds) -> list[Dimension]:
        known = self.sizes_of(given)
        return [d for d in self._dimensions(0, given) if d.label not in known]

    def special_sizes(self) -> Iterator[Sizes]:
        """Sizes around those that the graphs compare a size with."""
        for step, size, dimension in itertools.product(
            (0, 1), self.hints.special_sizes, self.free_dimensions({})
        ):
            yield {dimension.label: size + step}

    def variations(self, feeds: Feeds, given: Feeds) -> list[Wish]:
        """Runs with the sizes and switches of `feeds`, and data of each style."""
        switches = given | {
            name: value
            for name, value in feeds.items()
            if isinstance(value, np.ndarray)
            and value.size <= FEW
            and (value.dtype.kind != "f" or self.hints.inputs[name].specials)
        }
        runs = range(len(STYLES) if len(switches) < len(feeds) else 0)
        return [Wish(run, switches, self.sizes_of(feeds)) for run in runs]

    def find(self, wish: Wish, attempt: Callable[[Feeds], T]) -> tuple[Feeds, T] | None:
        """The first inputs on which `attempt` raises no RejectedError."""
        known = self.sizes_of(wish.given) | wish.sizes
        fresh = itertools.islice(self._recipes(wish, known), 1 if wish.is_optional else None)
        waiting: collections.deque[Recipe] = collections.deque()
        tried: set[str] = set()
        complaints: collections.Counter[str] = collections.Counter()
        last_failure = min(self._failures + _MAX_FAILURES_PER_RUN, _MAX_FAILURES)
        while self._failures < last_failure:
            recipe = waiting.popleft() if waiting else next(fresh, None)
            if recipe is None:
                break
            if repr(recipe) in tried:
                continue
            tried.add(repr(recipe))
            try:
                feeds = self._feeds(recipe, wish.given)
                return feeds, attempt(feeds)
            except RejectedError as error:
                self._failures += 1
                self.complaint = self.complaint or error
                kind = re.sub(r"-?\d+", "", str(error))
                complaints[kind] += 1
                waiting.extendleft(reversed(_other_values(recipe, str(error), complaints[kind])))
                for sizes in lessons(recipe.sizes, str(error)) if complaints[kind] <= 2 else ():
                    waiting.append(replace(recipe, sizes=sizes | known))
        return None

    def _dimensions(self, rank: int, given: Feeds) -> list[Dimension]:
        found: dict[str, Dimension] = {}
        for value in self.required:
            dims = () if value.name in given else tensor_dims(value.name, value.fact.proto, rank)
            for axis, label in enumerate(dims):
                if isinstance(label, str):
                    found.setdefault(label, Dimension(label, axis, len(dims)))
        return list(found.values())

    def sizes_of(self, feeds: Feeds) -> Sizes:
        """The sizes that these inputs, the user's pins and the weights settle."""
        known = self.hints.sizes | self.pinned
        for value in self.required:
            fed = feeds.get(value.name)
            shape = getattr(fed[0] if isinstance(fed, list) and fed else fed, "shape", ())
            sizes = zip(tensor_dims(value.name, value.fact.proto, len(shape)), shape, strict=False)
            known |= {label: size for label, size in sizes if isinstance(label, str)}
        return known

    def _recipes(self, wish: Wish, known: Sizes) -> Iterator[Recipe]:
        lacks_rank = any(value.dtype and value.shape is None for value in self.required)
        ladders = []
        for rank in (2, 4, 3, 1, 5) if lacks_rank else (2,):
            free = [d for d in self._dimensions(rank, wish.given) if d.label not in known]
            ladders.append([(rank, sizes | known) for sizes in ladder(free, wish.run)])
        plans = [plan for step in itertools.zip_longest(*ladders) for plan in step if plan]
        for is_tame, (rank, sizes) in itertools.product((False, True), plans):
            yield Recipe(
                self.options.seed,
                wish.run,
                sizes,
                rank,
                extreme=wish.extreme,
                is_tame=is_tame,
                overrides_defaults=bool(self.overridable) and wish.run % 2 == 1 and not is_tame,
            )

    def _feeds(self, recipe: Recipe, given: Feeds) -> Feeds:
        missing = [value for value in self.required if value.name not in given]
        size = sum(4 * math.prod(shape_of(v.name, v.fact.proto, recipe)) for v in missing)
        if size > MAX_GENERATED_BYTES:
            raise RejectedError(
                f"they would take {size:,} bytes, past the limit of {MAX_GENERATED_BYTES:,}"
            )
        lengths = self._sequence_lengths(recipe, given)
        ranges = self.options.input_ranges
        feeds = {
            v.name: Maker(
                v.name, self.hints.inputs[v.name], recipe, ranges.get(v.name), lengths
            ).make(v.fact.proto)
            for v in missing
        }
        if recipe.overrides_defaults:
            feeds |= {value.name: self._beside_default(value, recipe) for value in self.overridable}
        return feeds | given

    def _sequence_lengths(self, recipe: Recipe, given: Feeds) -> dict[str, int]:
        """For each input with more than one axis, the size that a length would refer to."""
        lengths = {}
        for value in self.required:
            dims = tensor_dims(value.name, value.fact.proto, recipe.rank)
            if value.name in given:
                shape = getattr(given[value.name], "shape", ())
            else:
                shape = shape_of(value.name, value.fact.proto, recipe)
            dynamic = [n for n, d in zip(shape[1:], dims[1:], strict=False) if isinstance(d, str)]
            if len(shape) > 1:
                lengths[value.name] = next(
                    iter(dynamic or sorted(n for n in shape[:2] if n > 1)), 1
                )
        return lengths

    def _beside_default(self, value: Value, recipe: Recipe) -> object:
        """A default is a valid value, so one near it probably is too."""
        assert isinstance(value.initializer, TensorProto)
        default = to_array(value.initializer, self.weights)
        if default.dtype.kind == "f":
            return np.asarray(default * 1.25 + 0.125 * (recipe.run % 4 == 3), default.dtype)
        if default.dtype.kind in "iu":
            return np.asarray(
                default + 1 if recipe.run % 4 == 1 else np.flip(default), default.dtype
            ).copy()
        return np.asarray(~default) if default.dtype.kind == "b" else default


def _other_values(recipe: Recipe, complaint: str, times_seen: int) -> list[Recipe]:
    """The same sizes with other values, if the complaint may be about values."""
    others = [replace(recipe, overrides_defaults=False)] if recipe.overrides_defaults else []
    missed = re.search(r"idx=(-\d+) must be within the inclusive range \[-?\d+,(\d+)", complaint)
    if missed and recipe.below and times_seen <= 4:  # ids from which the model subtracts
        others.append(replace(recipe, shift=recipe.shift - int(missed[1])))
    if bound := re.search(r"range \[-?\d+, ?(\d+)\]", complaint):
        others.append(replace(recipe, below=min(int(bound[1]) + 1, recipe.below or 1 << 62)))
    if re.search(
        r"ind(ex|ices)|out of (data )?(range|bounds)|sequence_lens", complaint, re.IGNORECASE
    ):
        others.append(replace(recipe, below=1 if recipe.below else 2))
    if times_seen == 1 and re.search(
        r"by zero|stod|stoll|negative|invalid value", complaint, re.IGNORECASE
    ):
        others.append(replace(recipe, is_tame=True))
    return others
