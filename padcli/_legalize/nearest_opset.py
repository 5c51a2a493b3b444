"""How far a model can be converted. Each candidate is really tried, and then undone."""

from __future__ import annotations

from padcli._ir.core import Model
from padcli._legalize.attempt import Attempt, attempt
from padcli._spec.versions import LOWEST_TARGET, check_covered, newest_target
from padcli._targets.target import Target
from padcli.reports import OpsetLimit


def nearest_opset(model: Model, opset: int, failed: Attempt | None = None) -> int:
    """The first opset that works, from `opset` towards the model's own.

    `failed` is an attempt at `opset` that has been made already.
    """
    source = model.default_opset or 0
    step, nearer = (1, max) if opset < source else (-1, min)
    while (source - opset) * step > 0:
        blockers = (failed or _trial(model, opset)).blockers
        if not blockers:
            return opset
        bounds = [blocker.next_opset for blocker in blockers if blocker.next_opset]
        opset, failed = nearer([opset + step, *bounds]), None
    return source


def lowest_opset(model: Model) -> OpsetLimit:
    source = model.default_opset or LOWEST_TARGET
    if source <= LOWEST_TARGET:
        return OpsetLimit(source, ())
    check_covered(source)
    return _limit(model, LOWEST_TARGET)


def highest_opset(model: Model) -> OpsetLimit:
    return _limit(model, max(model.default_opset or 0, newest_target()))


def _limit(model: Model, farthest: int) -> OpsetLimit:
    reached = nearest_opset(model, farthest)
    if reached == farthest:
        return OpsetLimit(reached, ())
    beyond = reached + (1 if farthest > reached else -1)
    return OpsetLimit(reached, _trial(model, beyond).blocker_groups)


def _trial(model: Model, opset: int) -> Attempt:
    return attempt(model, Target.for_opset(opset), is_trial=True)
