"""Decide what the gaps of one run mean: rounding, a difference, or one that the outputs hide."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from padcli._model.graph import Node
from padcli._verify.hints import COMPARES
from padcli._verify.matching import Pair
from padcli._verify.subject import READS_ONLY_SHAPE
from padcli._verify.tolerance import NOISE_MULTIPLE, Tolerance
from padcli._verify.trials import Gaps, Trial, Trials

# Their result is the same for an input that is shifted, so they may undo a difference honestly.
_INVARIANT = frozenset(
    {"Softmax", "LogSoftmax", "LayerNormalization", "InstanceNormalization", "GroupNormalization"}
    | {"MeanVarianceNormalization", "LpNormalization", "RMSNormalization", *READS_ONLY_SHAPE}
)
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


@dataclass
class _Spread:
    """Where the inner gaps of one run lead."""

    unexplained: list[Pair] = field(default_factory=list)
    to_watch: list[Pair] = field(default_factory=list)


def assess(trials: Trials, tolerance: Tolerance, trial: Trial) -> Finding | list[Pair]:
    """A finding, or further pairs that have to be watched to reach one."""
    plan, gaps = trials.plan, trial.gaps
    if all(
        gap.error <= _strictest(plan.outputs, tolerance, pair, gaps) for pair, gap in gaps.items()
    ):
        return Finding("agree", trial, gaps)
    if trial.forced:
        apart = [
            p
            for p, gap in gaps.items()
            if gap.error > max(tolerance.ceiling(p, gap), tolerance.of_inner(p, gap))
        ]
        return Finding("hidden" if apart else "agree", trial, gaps, _first(trials, apart))
    trials.measure_noise()
    noise = trial.noise or {}
    moved = [
        p for p in plan.outputs if gaps[p].error > tolerance.of_output(p, gaps[p], noise.get(p, 0))
    ]
    spread = _spread(trials, tolerance, gaps, noise)
    if not moved and not spread.unexplained:
        return spread.to_watch or Finding("agree", trial, gaps)

    local = _without_inherited_rounding(trials, tolerance, trial)
    spread = _spread(trials, tolerance, local, noise)
    start = _first(trials, spread.unexplained)
    for output in moved:
        own_noise = noise.get(output, 0) if start else _most_noise(trials, output)
        if tolerance.is_users or gaps[output].error > NOISE_MULTIPLE * own_noise:
            return Finding("differ", trial, local, start, output)
    if start is None:
        return spread.to_watch or Finding("noisy" if moved else "agree", trial, local)
    if not moved:
        return Finding("hidden", trial, local, start)
    is_proven = local[start].error > NOISE_MULTIPLE * _most_noise(trials, start) or _is_smooth(
        trials, start, local
    )
    return Finding("differ" if is_proven else "unstable", trial, local, start, moved[0])


def _strictest(outputs: list[Pair], tolerance: Tolerance, pair: Pair, gaps: Gaps) -> float:
    return (tolerance.of_output if pair in outputs else tolerance.of_inner)(pair, gaps[pair])


def _most_noise(trials: Trials, pair: Pair) -> float:
    """Whether a rounding step flips is luck, so one run says little about an unstable model."""
    return max((trial.noise or {}).get(pair, 0.0) for trial in trials.natural)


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
    nodes = {value.producer for value in (start.a, start.b) if value.producer}
    waiting = [source for source in start.sources if isinstance(source, Node)]
    while waiting and len(nodes) <= _SMALL_PART:
        found = [s for s in trials.plan.matching.changed[waiting.pop()] if isinstance(s, Node)]
        waiting += [node for node in found if node not in nodes]
        nodes.update(found)
    starts_equal = all(
        gaps[s].is_identical for s in start.sources if isinstance(s, Pair) and s in gaps
    )
    return (
        starts_equal
        and len(nodes) <= _SMALL_PART
        and not any(n.op in _JUMPS or n.domain for n in nodes)
    )


def _spread(trials: Trials, tolerance: Tolerance, gaps: Gaps, noise: dict[Pair, float]) -> _Spread:
    """Follow each inner gap toward the outputs.

    Two models may well hold different inner values, as when one weight is scaled up and the next
    down. Then a second change undoes the first. A gap that only unchanged nodes make vanish is a
    real difference, which these inputs happen to hide.
    """
    plan, spread = trials.plan, _Spread()
    carried: dict[Pair | Node, frozenset[Pair]] = {}
    for item in plan.order:
        incoming = {carried[s] for s in plan.matching.sources_of(item) if s in carried}
        origins = frozenset().union(*incoming)
        if isinstance(item, Pair):
            origins = _passed_on(
                item, origins, len(incoming) > 1, trials, tolerance, gaps, noise, spread
            )
        if origins:
            carried[item] = origins
    for output in plan.outputs:
        spread.unexplained += carried.get(output, ())
    return spread


def _passed_on(
    pair: Pair,
    origins: frozenset[Pair],
    is_meeting: bool,
    trials: Trials,
    tolerance: Tolerance,
    gaps: Gaps,
    noise: dict[Pair, float],
    spread: _Spread,
) -> frozenset[Pair]:
    gap, plan = gaps.get(pair), trials.plan
    may_undo = is_meeting or (pair.a.producer is not None and pair.a.producer.op in _INVARIANT)
    if gap is None:
        if origins and may_undo and pair not in plan.watched and plan.can_compare(pair):
            spread.to_watch.append(pair)
            return frozenset()
        return origins
    if gap.error > tolerance.of_inner(pair, gap, noise.get(pair, 0.0)):
        if pair not in plan.witnesses:
            return origins
        # Keep the earliest few: more add nothing, and would cost quadratic time.
        return origins if len(origins) >= 2 or (origins and not pair.is_edge) else origins | {pair}
    limit = tolerance.rounding(pair, gap)
    is_undone = (may_undo or pair in plan.witnesses) and (limit > 0 or _only_layout(origins, gaps))
    is_undone |= pair.a.producer is not None and pair.a.producer.op in READS_ONLY_SHAPE
    is_allowed = tolerance.options.rtol is not None or tolerance.options.atol is not None
    if not (is_undone or (is_allowed and not gap.is_identical)):
        spread.unexplained += [origin for origin in origins if not gaps[origin].is_structural]
    return frozenset()


def _only_layout(origins: frozenset[Pair], gaps: Gaps) -> bool:
    """Whether no float differs: an integer or a choice made from a float can hide its gap."""
    return all(gaps[o].is_structural or not gaps[o].dtype.startswith("float") for o in origins)
