"""Have the runtime confirm the computed constants, shapes and ranges that a pass would rest on."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from padcli._ir.core import Value
from padcli._runtimes.process import InconclusiveError, RejectedError
from padcli._spec.dtypes import Array
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.diff.value_ranges import Range
from padcli._verify.execute.instrument import Instrumentation, can_count, can_probe, enclosing
from padcli._verify.execute.runs import Runs
from padcli._verify.execute.sessions import Feeds
from padcli._verify.inputs.generate import STYLES

_MAX_RESIZED_RUNS = 32
_SLACK = 2e-3  # for rounding at the ends of a range, in float16 too


def unconfirmed(runs: Runs, assumed: Collection[Value]) -> list[Value]:
    """Those that never ran, or that a run showed to contradict their facts."""
    confirmed: set[Value] = set()
    for info in runs.plan.infos:
        own = tuple(v for v in assumed if v.graph.model is info.model and can_count(v.graph))
        confirmed |= _confirmed(runs, info, own)
    return [value for value in assumed if value not in confirmed]


def _confirmed(runs: Runs, info: ModelInfo, assumed: tuple[Value, ...]) -> set[Value]:
    """Repeat the runs so far with checks added, and each that reaches a check at other sizes."""
    unreached = dict.fromkeys(value.graph for value in assumed)
    counted = tuple(graph for graph in unreached if graph.owner)
    may_vary = not info.input_dependent.isdisjoint(assumed)
    refuted: set[Value] = set()
    for index, run in enumerate(runs.done):
        wants_other_data = may_vary and index < len(STYLES) and not run.forced
        if not (unreached or wants_other_data):
            break
        forced = tuple(branch for branch in run.forced if branch.model is info.model)
        setup = Instrumentation(counted=counted, forced=forced, assumed=assumed)
        observe = functools.partial(runs.sessions.observe, info, setup)
        try:
            seen = observe(run.feeds)
        except RejectedError:  # it ran without the checks
            return set()
        refuted |= seen.refuted
        if may_vary and not seen.ran.isdisjoint(unreached):
            for request in itertools.islice(runs.search.resized(run.feeds), _MAX_RESIZED_RUNS):
                with contextlib.suppress(InconclusiveError):  # it need not run at these sizes
                    if found := runs.search.find(request, observe):
                        refuted |= found[1].refuted
        unreached = {graph: None for graph in unreached if graph not in seen.ran}
    return {value for value in assumed if value.graph not in unreached} - refuted


def out_of_range(
    runs: Runs, ranges: Sequence[tuple[Value, Range]], inputs: Iterable[Feeds]
) -> set[Value]:
    """The first model's values that left their range on these inputs, or could not be seen."""
    computed = [(value, limits) for value, limits in ranges if limits != Range() and value.producer]
    unseen = {value for value, _ in computed}
    probes = tuple(dict.fromkeys(value for value, _ in computed if can_probe(runs.a, value)))
    graphs = dict.fromkeys(graph for value in probes for graph in enclosing(value.graph))
    setup, refuted = Instrumentation(probes, tuple(graphs)), set()
    for feeds in inputs if probes else ():
        with contextlib.suppress(InconclusiveError, RejectedError):  # it need not take edge values
            seen = runs.sessions.observe(runs.a, setup, feeds).values
            unseen.difference_update(seen)
            refuted |= {
                v for v, limits in computed if v in seen and not _holds(limits, seen[v].load())
            }
    return refuted | unseen


def _holds(limits: Range, array: Array) -> bool:
    if array.dtype.kind not in "biuf":
        return True
    values = array[np.isfinite(array)].astype(np.float64)
    if limits.is_finite and values.size < array.size:
        return False
    low, high = limits.low - _SLACK * abs(limits.low), limits.high + _SLACK * abs(limits.high)
    is_inside = (values >= low - 1e-6) & (values <= high + 1e-6)
    return bool(is_inside.all() and (not limits.is_whole or (values % 1 == 0).all()))
