"""Which runs to make, in stages that cost more and prove less."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from padcli._ir.core import Graph
from padcli._runtimes.process import HaltError
from padcli._verify.execute.runs import Trials
from padcli._verify.execute.sessions import Feeds, LoadError
from padcli._verify.inputs.edge_values import stress_wishes
from padcli._verify.inputs.generate import STYLES
from padcli._verify.inputs.search import Wish
from padcli._verify.verdict.coverage import Doubt

_MORE_RUNS, _MAX_SIZE_RUNS, _MAX_REVISITED, _MAX_FORCED = 8, 12, 6, 32


def stages(
    trials: Trials, input_sets: list[Feeds], doubts: Callable[[], list[Doubt]]
) -> Iterator[None]:
    """Add runs to `trials`, and yield after each stage. The caller stops when it has a verdict."""
    search, asked = trials.search, trials.search.options.runs
    complete = [s for s in input_sets if all(v.name in s for v in search.required)]
    partial = [s for s in input_sets if not all(v.name in s for v in search.required)]
    only_given = bool(complete) and not partial and asked is None
    count = 0 if only_given else asked or search.usual_runs()
    usual = [Wish(0, given) for given in complete]
    usual += [Wish(run, given) for given in partial or [{}] for run in range(count)]
    _first_runs(trials, usual, usual[: len(complete)])
    base = partial[0] if partial else {}
    if count and asked is None:
        trials.add(list(stress_wishes(trials.plan, search, trials.done[0].feeds, base)))
        _revisit_rare_bodies(trials, base)
    yield
    if search.required and count:
        trials.add([Wish(run, base) for run in range(count, count + _MORE_RUNS)])
        yield
        sizes = itertools.islice(search.special_sizes(), _MAX_SIZE_RUNS)
        trials.add([Wish(0, base, each) for each in sizes])
        _revisit_rare_bodies(trials, base)
        yield
    forced: set[frozenset[Graph]] = set()
    while len(forced) < _MAX_FORCED:
        ways = (trials.plan.forcing(doubt.unrun) for doubt in doubts() if doubt.unrun)
        branches = next((way for way in ways if way and frozenset(way) not in forced), None)
        if branches is None:
            return
        forced.add(frozenset(branches))
        trials.add(usual[: len(STYLES)], branches)
        yield


def _first_runs(trials: Trials, wishes: list[Wish], users: list[Wish]) -> None:
    search, found = trials.search, trials.add(wishes)
    if not found and search.complaint and search.complaint.lacks_kernel:
        trials.load_errors[trials.a.label] = LoadError(trials.a, search.complaint)
        trials.bench.use_reference(trials.a)
        found = trials.add(wishes)
    if not {trial.wish for trial in found}.issuperset(users):
        raise HaltError(f"{trials.a.label} does not run on --inputs: {search.complaint}")
    if not found:
        raise HaltError(
            f"{trials.a.label} ran on none of the inputs that were tried ({search.complaint}); "
            "give valid ones with --inputs, --dim or --input-range"
        )
    if not all(pair in trial.gaps for trial in found for pair in trials.plan.outputs):
        raise HaltError("an output has a type that cannot be read from the runtime")
    trials.check_functions_load()


def _revisit_rare_bodies(trials: Trials, given: Feeds) -> None:
    """A branch that one value of a switch selects has seen one kind of data. Show it all."""
    revisits = 0
    for graph in trials.plan.must_run:
        reached = [trial for trial in trials.done if graph in trial.a.ran | trial.b.ran]
        styles = {trial.wish.run % len(STYLES) for trial in reached}
        if 0 < len(styles) < len(STYLES) - 1 and revisits < _MAX_REVISITED:
            revisits += 1
            trials.add(trials.search.variations(reached[0].feeds, given))
