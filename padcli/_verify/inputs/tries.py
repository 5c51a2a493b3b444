"""The order in which inputs are tried for one run, and what is learnt from each refusal."""

from __future__ import annotations

import collections
import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

from padcli._verify.inputs.retries import error_kind, other_values, sizes_in_error
from padcli._verify.inputs.size_choices import SizeChoices
from padcli._verify.inputs.sizes import Dimension, Sizes, first_sizes
from padcli._verify.inputs.spec import InputSpec


class Tries:
    """Yields InputSpecs, each once. The caller reports each refusal before it takes the next."""

    def __init__(
        self,
        choices: SizeChoices,
        base: InputSpec,
        free: Mapping[int, list[Dimension]],  # by the rank of the inputs that declare none
        fixed: Sizes,
    ) -> None:
        self._choices = choices
        self._base = base
        self._free = free
        self._fixed = fixed
        self._other_values: list[InputSpec] = []  # a stack
        self._guessed_sizes: collections.deque[InputSpec] = collections.deque()
        self._times_seen: collections.Counter[str] = collections.Counter()

    def refused(self, spec: InputSpec, error: str) -> None:
        self._times_seen[error_kind(error)] += 1
        times_seen = self._times_seen[error_kind(error)]
        self._other_values += reversed(other_values(spec, error, times_seen))
        for sizes in sizes_in_error(spec.sizes, error) if times_seen <= 2 else ():
            self._guessed_sizes.append(replace(spec, sizes=sizes | self._fixed))

    def searching(self) -> Iterator[InputSpec]:
        """Small sizes, those that errors name, and large ones; then all again on tame values."""
        bases = self._base, replace(self._base, positive_only=True, overrides_defaults=False)
        stages = (stage(base) for base in bases for stage in (self._small, self._large))
        return self._with_other_values(itertools.chain.from_iterable(stages))

    def near(self, accepted: Sizes) -> Iterator[InputSpec]:
        """For a size that the model may well refuse. Growing the others would be no cure."""
        specs = itertools.chain(self._small(self._base), self._just(accepted | self._fixed))
        return self._with_other_values(specs)

    def as_asked(self, settled: Sizes) -> Iterator[InputSpec]:
        """No search. But a size that follows from others, as a mask's does, is worked out again."""
        (asked,) = self._just(self._fixed)
        consistent = self._choices.solver.consistent(asked.sizes, settled)
        return self._with_other_values([asked, replace(asked, sizes=consistent)])

    def _just(self, sizes: Sizes) -> list[InputSpec]:
        rank, free = next(iter(self._free.items()))
        proposal = first_sizes(free, self._base.run_index)[0]
        return [replace(self._base, rank=rank, sizes=proposal | sizes)]

    def _small(self, base: InputSpec) -> Iterator[InputSpec]:
        by_rank = {
            rank: self._choices.first(free, self._fixed, base.run_index, base.call)
            for rank, free in self._free.items()
        }
        return _in_turn(base, by_rank)

    def _large(self, base: InputSpec) -> Iterator[InputSpec]:
        by_rank = {
            rank: self._choices.larger(free, self._fixed, base.run_index)
            for rank, free in self._free.items()
        }
        for spec in _in_turn(base, by_rank):
            while self._guessed_sizes:
                yield self._guessed_sizes.popleft()
            yield spec

    def _with_other_values(self, specs: Iterable[InputSpec]) -> Iterator[InputSpec]:
        tried: set[str] = set()
        for first in specs:
            self._other_values.append(first)
            while self._other_values:
                spec = self._other_values.pop()
                key = repr((sorted(spec.sizes.items()), replace(spec, sizes={})))
                if key not in tried:
                    tried.add(key)
                    yield spec


def _in_turn(base: InputSpec, by_rank: Mapping[int, Iterable[Sizes]]) -> Iterator[InputSpec]:
    for row in itertools.zip_longest(*by_rank.values()):
        for rank, sizes in zip(by_rank, row, strict=True):
            if sizes is not None:
                yield replace(base, rank=rank, sizes=sizes)
