"""Classify one run: only rounding, a real difference, or one that the outputs hide."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Literal

from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.runs import Differences, Run, Runs
from padcli._verify.inputs.constraints import COMPARES
from padcli._verify.verdict.propagation import DifferencePropagation
from padcli._verify.verdict.tolerance import NOISE_MULTIPLE, Tolerance

# One step of a float before them can be any step after them.
_DISCONTINUOUS = COMPARES | {
    *("ArgMax", "ArgMin", "Cast", "Ceil", "DynamicQuantizeLinear", "Floor", "Hardmax", "If"),
    *("Loop", "Mod", "QuantizeLinear", "Round", "Scan", "Sign", "TopK"),
}
_SMALL_REGION = 40  # nodes, of both models


@dataclass(frozen=True)
class Finding:
    """What one run shows, with the first pair and the output that differ."""

    # noisy: the outputs are apart, but only by rounding that the first model amplifies as well.
    kind: Literal["agree", "noisy", "hidden", "unstable", "differ"]
    run: Run
    differences: Differences
    start: Pair | None = None
    output: Pair | None = None


def classify(runs: Runs, tolerance: Tolerance, run: Run) -> Finding | list[Pair]:
    """A finding, or further pairs that have to be probed to reach one."""
    differences = run.differences
    outside = _outputs_out_of_tolerance(runs, tolerance, run)
    propagation = DifferencePropagation(runs, tolerance, run, differences)
    if run.forced:  # no input may lead here, so a difference is neither a failure nor a pass
        apart = [*propagation.unexplained, *outside]
        return Finding("hidden" if apart else "agree", run, differences, _first(runs, apart))
    # Each measurement costs a load, so stop at the first that explains the differences.
    for which, inner_values in itertools.product(([run], runs.unforced), (False, True)):
        if outside or propagation.unexplained:
            runs.measure_noise(which, inner_values)
            outside = _outputs_out_of_tolerance(runs, tolerance, run)
            propagation = DifferencePropagation(runs, tolerance, run, differences)
    if not outside and not propagation.unexplained:
        return propagation.to_probe or Finding("agree", run, differences)

    local = _without_inherited_rounding(runs, tolerance, run)
    # Feeding in the first model's values erases faults too, so that run cannot show one undone.
    undone, propagation = propagation.undone, DifferencePropagation(runs, tolerance, run, local)
    far_off = [
        pair
        for pair, difference in local.items()
        if pair in runs.plan.compared_pairs
        and pair not in undone
        and difference.error > tolerance.of_inner(pair, difference, run.noise_of(pair))
    ]
    start = _first(runs, far_off + propagation.unexplained)
    for output in outside:
        if start is None and _is_flipped(output, run, local, runs):
            return Finding("unstable", run, differences, output, output)
        own_noise = run.noise_of(output) if start else _most_noise(runs, output)
        if tolerance.is_user_set or differences[output].error > NOISE_MULTIPLE * own_noise:
            return Finding("differ", run, local, start, output)
    if start is None:
        return propagation.to_probe or Finding("noisy" if outside else "agree", run, local)
    if not outside:
        return Finding("hidden", run, local, start)
    exceeds_noise = local[start].error > NOISE_MULTIPLE * _most_noise(runs, start)
    is_proven = exceeds_noise or _is_continuous(runs, start, local)
    is_proven &= not local[start].has_other_dtype  # it may hold the same numbers
    return Finding("differ" if is_proven else "unstable", run, local, start, outside[0])


def _outputs_out_of_tolerance(runs: Runs, tolerance: Tolerance, run: Run) -> list[Pair]:
    return [
        pair
        for pair in runs.plan.outputs
        if run.differences[pair].error
        > tolerance.of_output(pair, run.differences[pair], run.noise_of(pair))
    ]


def _is_flipped(output: Pair, run: Run, local: Differences, runs: Runs) -> bool:
    """Whether rounding alone tipped a choice, such as an ArgMax, that the noise did not tip."""
    is_jump = run.differences[output].error == math.inf and _most_noise(runs, output) < math.inf
    return is_jump and local[output].is_identical


def _most_noise(runs: Runs, pair: Pair) -> float:
    """Whether a rounding step flips is luck, so one run says little about an unstable model."""
    return max(run.noise_of(pair) for run in runs.unforced)


def _first(runs: Runs, pairs: list[Pair]) -> Pair | None:
    def position(pair: Pair) -> int:
        return runs.a.order[pair.a.producer] if pair.a.producer else -1

    return min(pairs, key=position, default=None)


def _without_inherited_rounding(runs: Runs, tolerance: Tolerance, run: Run) -> Differences:
    """A changed region inherits the rounding of those before it. This run takes that away."""
    rounded = [
        pair
        for pair, difference in run.differences.items()
        if pair in runs.plan.compared_pairs
        and not difference.is_identical
        and difference.error
        <= max(tolerance.ceiling(pair, difference), NOISE_MULTIPLE * _most_noise(runs, pair))
    ]
    return runs.aligned(run, rounded)


def _is_continuous(runs: Runs, start: Pair, differences: Differences) -> bool:
    """Whether the changed region before `start` cannot make much of a rounding error of its own."""
    nodes = runs.plan.region_before(start, _SMALL_REGION + 1)
    measured = [differences[s] for s in start.sources if isinstance(s, Pair) and s in differences]
    starts_equal = all(difference.is_identical for difference in measured)
    may_jump = any(node.op in _DISCONTINUOUS or node.domain for node in nodes)
    return starts_equal and len(nodes) <= _SMALL_REGION and not may_jump
