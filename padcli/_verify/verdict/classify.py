"""Classify one run: only rounding, a real difference, or one that the outputs hide."""

from __future__ import annotations

import itertools
import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal

from padcli._ir.core import Node
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.runs import Differences, Run, Runs
from padcli._verify.verdict.propagation import DifferencePropagation
from padcli._verify.verdict.tolerance import NOISE_MULTIPLE, Tolerance

_LAST_BITS = 1 / 64  # of a tolerance: between two and three steps of a float
# noisy: the outputs are apart, but only by rounding that the first model amplifies as well.
Kind = Literal["agree", "noisy", "hidden", "unstable", "differ"]


@dataclass(frozen=True)
class Finding:
    """What one run shows."""

    kind: Kind
    run: Run
    differences: Differences
    starts: tuple[Pair, ...] = ()  # the regions that differ on equal inputs, in running order
    output: Pair | None = None  # that differs; None if the second model rejects the inputs
    apart: Collection[Pair | Node] = ()  # what differs, though a later change makes up for it

    @property
    def start(self) -> Pair | None:
        return self.starts[0] if self.starts else None

    @property
    def agrees(self) -> bool:
        return self.kind in ("agree", "noisy")


def classify(runs: Runs, tolerance: Tolerance, run: Run) -> Finding | list[Pair]:
    """A finding, or further pairs that have to be probed to reach one."""
    differences = run.differences
    if run.rejection:
        return Finding("differ", run, differences)
    outside = _outputs_out_of_tolerance(runs, tolerance, run)
    propagation = DifferencePropagation(runs, tolerance, run, differences)
    if run.forced:  # no input may lead here, so a difference is neither a failure nor a pass
        starts = _in_order(runs, [*propagation.unexplained, *outside])
        return Finding("hidden" if starts else "agree", run, differences, starts)
    # Each measurement costs a load, so stop at the first that explains the differences.
    for which, inner_values in itertools.product(([run], runs.unforced), (False, True)):
        if outside or propagation.unexplained:
            runs.measure_noise(which, inner_values)
            outside = _outputs_out_of_tolerance(runs, tolerance, run)
            propagation = DifferencePropagation(runs, tolerance, run, differences)
    if not outside and not propagation.unexplained:
        return propagation.to_probe or Finding("agree", run, differences, apart=propagation.carried)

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
    starts = _in_order(runs, far_off + propagation.unexplained)
    kinds = {
        output: _judge_output(runs, tolerance, run, local, starts, output) for output in outside
    }
    for kind in ("differ", "unstable"):
        if output := next((output for output in outside if kinds[output] == kind), None):
            return Finding(kinds[output], run, local, starts, output)
    if starts:
        return Finding("hidden", run, local, starts)
    agreed: Kind = "noisy" if outside else "agree"
    return propagation.to_probe or Finding(agreed, run, local, apart=propagation.carried)


def _judge_output(
    runs: Runs,
    tolerance: Tolerance,
    run: Run,
    local: Differences,
    starts: tuple[Pair, ...],
    output: Pair,
) -> Kind:
    """Of an output that is out of tolerance. `local` is without the rounding that is inherited."""
    difference = run.differences[output]
    noise = run.noise_of(output) if starts else _most_noise(runs, run, output)
    if difference.is_nonfinite:
        return "differ"
    if difference.error == math.inf and not starts:  # an integer, a choice or a shape
        is_from_rounding = local[output].error <= tolerance.of_output(output, local[output])
        if is_from_rounding and noise == math.inf and not tolerance.is_user_set:
            return "noisy"  # it goes with the rounding, and rounding tips the first model too
        return "unstable" if is_from_rounding or noise == math.inf else "differ"
    if tolerance.is_user_set:
        return "differ"
    if not starts and _is_last_bits_amplified(runs, tolerance, run, local, output):
        return "noisy"
    if difference.error > NOISE_MULTIPLE * noise:
        return "differ"
    if not starts:
        return "noisy"
    start = starts[0]
    if local[start].has_other_dtype:  # it may hold the same numbers
        return "unstable"
    exceeds_noise = local[start].error > NOISE_MULTIPLE * _most_noise(runs, run, start)
    sources = [local[s] for s in start.sources if isinstance(s, Pair) and s in local]
    # The caller runs such a region alone, to see whether its own rounding explains it.
    is_isolated = all(each.is_identical for each in sources) and runs.plan.cutter.cut(start)
    return "differ" if exceeds_noise or is_isolated else "unstable"


def _is_last_bits_amplified(
    runs: Runs, tolerance: Tolerance, run: Run, local: Differences, output: Pair
) -> bool:
    """As when a folded constant is one step off. Moving the inputs does not show such noise."""
    difference = run.differences[output]
    own = [(pair, local[pair]) for pair in runs.plan.compared_pairs if pair in local]
    return (
        difference.error <= tolerance.ceiling(output, difference)
        and local[output].error <= tolerance.of_output(output, local[output])
        and all(each.error <= _LAST_BITS * tolerance.rounding(pair, each) for pair, each in own)
    )


def _outputs_out_of_tolerance(runs: Runs, tolerance: Tolerance, run: Run) -> list[Pair]:
    return [
        pair
        for pair in runs.plan.outputs
        if run.differences[pair].error
        > tolerance.of_output(pair, run.differences[pair], run.noise_of(pair))
    ]


def _most_noise(runs: Runs, run: Run, pair: Pair) -> float:
    """Whether a rounding step flips is luck, so one run says little about an unstable model."""
    return max(each.noise_of(pair) for each in (run, *runs.unforced))


def _in_order(runs: Runs, pairs: list[Pair]) -> tuple[Pair, ...]:
    def position(pair: Pair) -> int:
        return runs.a.order[pair.a.producer] if pair.a.producer else -1

    return tuple(sorted(dict.fromkeys(pairs), key=position))


def _without_inherited_rounding(runs: Runs, tolerance: Tolerance, run: Run) -> Differences:
    """A changed region inherits the rounding of those before it. This run takes that away."""
    rounded = [
        pair
        for pair, difference in run.differences.items()
        if pair in runs.plan.compared_pairs
        and not difference.is_identical
        and difference.error
        <= max(tolerance.ceiling(pair, difference), NOISE_MULTIPLE * _most_noise(runs, run, pair))
    ]
    return runs.aligned(run, rounded) or run.differences
