"""Which runs to make, in stages that cost more and prove less."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from padcli._ir.core import Graph
from padcli._runtimes.process import InconclusiveError
from padcli._verify.execute.runs import Runs
from padcli._verify.execute.sessions import Feeds, LoadError
from padcli._verify.inputs.edge_values import edge_value_requests
from padcli._verify.inputs.generate import STYLES
from padcli._verify.inputs.search import InputRequest
from padcli._verify.verdict.coverage import Unchecked

_MORE_RUNS, _MAX_SIZE_RUNS, _MAX_REVISITED, _MAX_FORCED = 8, 12, 6, 32


def stages(
    runs: Runs, input_sets: list[Feeds], unchecked: Callable[[], list[Unchecked]]
) -> Iterator[None]:
    """Add runs to `runs`, and yield after each stage. The caller stops when it has a verdict."""
    search, asked = runs.search, runs.search.options.runs
    complete = [s for s in input_sets if all(v.name in s for v in search.required)]
    partial = [s for s in input_sets if not all(v.name in s for v in search.required)]
    only_given = bool(complete) and not partial and asked is None
    count = 0 if only_given else asked or search.usual_runs()
    usual = [InputRequest(0, given) for given in complete]
    usual += [InputRequest(index, given) for given in partial or [{}] for index in range(count)]
    _first_runs(runs, usual, usual[: len(complete)])
    base = partial[0] if partial else {}
    if count and asked is None:
        runs.add(list(edge_value_requests(runs.plan, search, runs.done[0].feeds, base)))
        _revisit_rare_subgraphs(runs, base)
    yield
    if search.required and count:
        runs.add([InputRequest(index, base) for index in range(count, count + _MORE_RUNS)])
        yield
        sizes = itertools.islice(search.special_sizes(), _MAX_SIZE_RUNS)
        runs.add([InputRequest(0, base, each) for each in sizes])
        _revisit_rare_subgraphs(runs, base)
        yield
    forced: set[frozenset[Graph]] = set()
    while len(forced) < _MAX_FORCED:
        candidates = (runs.plan.forcing(each.unrun) for each in unchecked() if each.unrun)
        branches = next((c for c in candidates if c and frozenset(c) not in forced), None)
        if branches is None:
            return
        forced.add(frozenset(branches))
        runs.add(usual[: len(STYLES)], branches)
        yield


def _first_runs(runs: Runs, requests: list[InputRequest], users: list[InputRequest]) -> None:
    search, found = runs.search, runs.add(requests)
    if not found and search.first_error and search.first_error.lacks_kernel:
        runs.load_errors[runs.a.label] = LoadError(runs.a, search.first_error)
        runs.sessions.use_reference(runs.a)
        found = runs.add(requests)
    if not {run.request for run in found}.issuperset(users):
        raise InconclusiveError(f"{runs.a.label} does not run on --inputs: {search.first_error}")
    if not found:
        raise InconclusiveError(
            f"{runs.a.label} ran on none of the inputs that were tried ({search.first_error}); "
            "give valid ones with --inputs, --dim or --input-range"
        )
    if not all(pair in run.differences for run in found for pair in runs.plan.outputs):
        raise InconclusiveError("an output has a type that cannot be read from the runtime")
    runs.check_functions_load()


def _revisit_rare_subgraphs(runs: Runs, given: Feeds) -> None:
    """A branch that one value of a control input selects has seen one kind of data. Show it all."""
    revisits = 0
    for graph in runs.plan.must_run:
        reached = [run for run in runs.done if graph in run.a.ran | run.b.ran]
        styles = {run.request.run_index % len(STYLES) for run in reached}
        if 0 < len(styles) < len(STYLES) - 1 and revisits < _MAX_REVISITED:
            revisits += 1
            runs.add(runs.search.variations(reached[0].feeds, given))
