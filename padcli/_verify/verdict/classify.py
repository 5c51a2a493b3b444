"""Decide what the gaps of one run mean: rounding, a difference, or one that the outputs hide."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from typing import Literal

from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.runs import Gaps, Trial, Trials
from padcli._verify.inputs.constraints import COMPARES
from padcli._verify.verdict.propagation import Spread
from padcli._verify.verdict.tolerance import NOISE_MULTIPLE, Tolerance

# One step of a float before them can be any step after them.
_JUMPS = COMPARES | {
    *("ArgMax", "ArgMin", "Cast", "Ceil", "DynamicQuantizeLinear", "Floor", "Hardmax", "If"),
    *("Loop", "Mod", "QuantizeLinear", "Round", "Scan", "Sign", "TopK"),
}
_SMALL_PART = 40  # nodes, of both models


@dataclass(frozen=True)
class Finding:
    # noisy: the outputs are apart, but only by rounding that the first model amplifies as well.
    kind: Literal["agree", "noisy", "hidden", "unstable", "differ"]
    trial: Trial
    gaps: Gaps
    start: Pair | None = None
    output: Pair | None = None


def assess(trials: Trials, tolerance: Tolerance, trial: Trial) -> Finding | list[Pair]:
    """A finding, or further pairs that have to be watched to reach one."""
    gaps = trial.gaps
    moved, spread = _moved_outputs(trials, tolerance, trial), Spread(trials, tolerance, trial, gaps)
    if trial.forced:  # no input may lead here, so a gap proves nothing, but it is no pass either
        apart = [*spread.unexplained, *moved]
        return Finding("hidden" if apart else "agree", trial, gaps, _first(trials, apart))
    # Each measurement costs a load, so stop at the first that explains the gaps.
    for which, inner_values in itertools.product(([trial], trials.natural), (False, True)):
        if moved or spread.unexplained:
            trials.measure_noise(which, inner_values)
            moved = _moved_outputs(trials, tolerance, trial)
            spread = Spread(trials, tolerance, trial, gaps)
    if not moved and not spread.unexplained:
        return spread.to_watch or Finding("agree", trial, gaps)

    local = _without_inherited_rounding(trials, tolerance, trial)
    # Feeding in the first model's values erases faults too, so that run cannot show one undone.
    undone, spread = spread.undone, Spread(trials, tolerance, trial, local)
    far_off = [
        pair
        for pair, gap in local.items()
        if pair in trials.plan.witnesses
        and pair not in undone
        and gap.error > tolerance.of_inner(pair, gap, trial.noise_of(pair))
    ]
    start = _first(trials, far_off + spread.unexplained)
    for output in moved:
        if start is None and _is_flipped(output, trial, local, trials):
            return Finding("unstable", trial, gaps, output, output)
        own_noise = trial.noise_of(output) if start else _most_noise(trials, output)
        if tolerance.is_users or gaps[output].error > NOISE_MULTIPLE * own_noise:
            return Finding("differ", trial, local, start, output)
    if start is None:
        return spread.to_watch or Finding("noisy" if moved else "agree", trial, local)
    if not moved:
        return Finding("hidden", trial, local, start)
    is_proven = local[start].error > NOISE_MULTIPLE * _most_noise(trials, start) or _is_smooth(
        trials, start, local
    )
    is_proven &= not local[start].detail.startswith("type ")  # a like thing, held another way
    return Finding("differ" if is_proven else "unstable", trial, local, start, moved[0])


def _moved_outputs(trials: Trials, tolerance: Tolerance, trial: Trial) -> list[Pair]:
    return [
        pair
        for pair in trials.plan.outputs
        if trial.gaps[pair].error
        > tolerance.of_output(pair, trial.gaps[pair], trial.noise_of(pair))
    ]


def _is_flipped(output: Pair, trial: Trial, local: Gaps, trials: Trials) -> bool:
    """Whether rounding alone tipped a choice, such as an ArgMax, that the noise did not tip."""
    is_jump = trial.gaps[output].error == math.inf and _most_noise(trials, output) < math.inf
    return is_jump and local[output].is_identical


def _most_noise(trials: Trials, pair: Pair) -> float:
    """Whether a rounding step flips is luck, so one run says little about an unstable model."""
    return max(trial.noise_of(pair) for trial in trials.natural)


def _first(trials: Trials, pairs: list[Pair]) -> Pair | None:
    def position(pair: Pair) -> int:
        return trials.a.order[pair.a.producer] if pair.a.producer else -1

    return min(pairs, key=position, default=None)


def _without_inherited_rounding(trials: Trials, tolerance: Tolerance, trial: Trial) -> Gaps:
    """A changed part inherits the rounding of those before it. This run takes that away."""
    rounded = [
        pair
        for pair, gap in trial.gaps.items()
        if pair in trials.plan.witnesses
        and not gap.is_identical
        and gap.error
        <= max(tolerance.ceiling(pair, gap), NOISE_MULTIPLE * _most_noise(trials, pair))
    ]
    return trials.aligned(trial, rounded)


def _is_smooth(trials: Trials, start: Pair, gaps: Gaps) -> bool:
    """Whether the changed part before `start` cannot make much of a rounding error of its own."""
    nodes = trials.plan.part_before(start, _SMALL_PART + 1)
    starts_equal = all(
        gaps[s].is_identical for s in start.sources if isinstance(s, Pair) and s in gaps
    )
    return (
        starts_equal
        and len(nodes) <= _SMALL_PART
        and not any(n.op in _JUMPS or n.domain for n in nodes)
    )
