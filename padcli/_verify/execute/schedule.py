"""Which whole-model runs to make, in stages that cost more and prove less."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from padcli._ir.core import Graph
from padcli._runtimes.process import InconclusiveError
from padcli._verify.execute.runs import Run, Runs, SampleRequest
from padcli._verify.execute.sessions import Feeds, LoadError
from padcli._verify.inputs.search import InputRequest
from padcli._verify.inputs.spec import STYLES
from padcli._verify.verdict.coverage import Unchecked

_MORE_RUNS, _MAX_SIZE_RUNS, _MAX_REVISITED, _MAX_FORCED = 8, 12, 6, 32
_AT_ONCE = 8  # runs whose results are on disk together; each batch loads both models


class Schedule:
    """Adds runs to `runs`: the user's samples, and generated inputs unless those are complete."""

    def __init__(self, runs: Runs, samples: list[Feeds]) -> None:
        self._runs, self._search = runs, runs.search
        required, asked = runs.search.required, runs.search.options.runs
        complete = [each for each in samples if all(value.name in each for value in required)]
        partial = [each for each in samples if not all(value.name in each for value in required)]
        self.may_generate = not complete or bool(
            partial or asked or runs.search.options.verify_dims
        )
        self.given = partial[0] if partial else {}
        self._count = (asked or runs.search.usual_runs()) if self.may_generate else 0
        self._usual: list[InputRequest] = [SampleRequest(0, given) for given in complete]
        self._usual += [
            InputRequest(index, given) for given in partial or [{}] for index in range(self._count)
        ]

    def stages(self, unchecked: Callable[[], list[Unchecked]]) -> Iterator[bool]:
        """Yield after each batch of runs, with whether the caller may stop there with a pass."""
        runs, search = self._runs, self._search
        adds_runs = self.may_generate and search.options.runs is None
        self._first_runs(self._usual[:_AT_ONCE], self._other_sizes if adds_runs else None)
        for start in range(_AT_ONCE, len(self._usual), _AT_ONCE):
            yield False
            batch = self._usual[start : start + _AT_ONCE]
            self._check_samples_ran(batch, runs.add(batch))
        if adds_runs:
            self._revisit_rare_subgraphs()
        yield True
        if search.required and self.may_generate:
            more = range(self._count, self._count + _MORE_RUNS)
            runs.add([InputRequest(index, self.given) for index in more])
            yield True
            sizes = itertools.islice(search.special_sizes(), _MAX_SIZE_RUNS)
            runs.add([InputRequest(0, self.given, each) for each in sizes])
            self._revisit_rare_subgraphs()
            yield True
        forced: set[frozenset[Graph]] = set()
        while len(forced) < _MAX_FORCED:
            candidates = (runs.plan.forcing(each.unrun) for each in unchecked() if each.unrun)
            branches = next((c for c in candidates if c and frozenset(c) not in forced), None)
            if branches is None:
                return
            forced.add(frozenset(branches))
            runs.add(self._usual[: len(STYLES)], branches)
            yield True

    def _first_runs(
        self, requests: list[InputRequest], then: Callable[[Feeds], list[InputRequest]] | None
    ) -> None:
        runs, search = self._runs, self._search
        found = runs.add(requests, then=then)
        if not found and search.first_error and search.first_error.lacks_kernel:
            runs.load_errors[runs.a.label] = LoadError(runs.a, search.first_error)
            runs.sessions.use_reference(runs.a)
            found = runs.add(requests, then=then)
        self._check_samples_ran(requests, found)
        if not found:
            raise InconclusiveError(
                f"{runs.a.label} ran on none of the inputs that were tried ({search.first_error}); "
                "give valid ones with --inputs, --verify-dim or --input-range"
            )
        compared = (run for run in found if not run.rejection)
        if not all(pair in run.differences for run in compared for pair in runs.plan.outputs):
            raise InconclusiveError("an output has a type that cannot be read from the runtime")
        runs.check_functions_load()

    def _check_samples_ran(self, requests: list[InputRequest], found: list[Run]) -> None:
        ran = {run.request for run in found}
        for request in requests:
            if isinstance(request, SampleRequest) and request not in ran:
                source = getattr(request.given, "source", "")
                raise InconclusiveError(
                    f"{self._runs.a.label} does not run on --inputs {source}".rstrip()
                    + f": {self._runs.last_error or self._search.first_error}"
                )

    def _other_sizes(self, feeds: Feeds) -> list[InputRequest]:
        """Variations on sizes that the first model ran at. It need not run at these."""
        if not self._runs.plan.compared_pairs:
            return []
        sizes, free = self._search.sizes_of(feeds), self._search.free_dimensions(self.given)
        batches = [d.label for d in free if d.is_batch]
        single_step = {d.label: 1 for d in free if not d.is_batch}
        unequal_batches = {label: sizes[label] + index for index, label in enumerate(batches)}
        return [
            InputRequest(0, self.given, sizes | other, is_optional=True)
            for other in (single_step, unequal_batches)
            if sizes | other != sizes
        ]

    def _revisit_rare_subgraphs(self) -> None:
        """A branch that one value of a control input selects has seen one kind of data."""
        runs, revisits = self._runs, 0
        for graph in runs.plan.must_run:
            reached = [run for run in runs.done if graph in run.a.ran | run.b.ran]
            styles = {run.request.run_index % len(STYLES) for run in reached}
            if 0 < len(styles) < len(STYLES) - 1 and revisits < _MAX_REVISITED:
                revisits += 1
                runs.add(self._search.variations(reached[0].feeds, self.given))
