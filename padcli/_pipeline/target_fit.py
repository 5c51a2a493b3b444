"""For `inspect`: whether a model runs in each target as it is, can be prepared, or is blocked."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Sequence

from padcli._analysis.analysis import Analysis
from padcli._fold import fold_model
from padcli._ir.core import Model
from padcli._legalize.attempt import Attempt
from padcli._legalize.for_target import attempt_for, blockers_for, first_target
from padcli._targets.profile import Profile
from padcli._targets.target import Target
from padcli.errors import RefusedError
from padcli.reports import NodeGroup, TargetFit


def target_fits(model: Model, profiles: Sequence[Profile]) -> tuple[tuple[TargetFit, ...], int]:
    """Each rewrite is really tried, and then undone. Also counts the nodes after --simplify."""
    Analysis(trusts_declared_dtypes=True).run(model)
    targets = [first_target(model, profile, None) for profile in profiles]
    needs = [tuple(_needs(model, target)) for target in targets]
    with model.journal.trial():
        fold_model(model, simplify=True, dry_run=True)
        count = sum(1 for _ in model.all_nodes())
        return tuple(_fit(model, *pair) for pair in zip(targets, needs, strict=True)), count


def _needs(model: Model, target: Target) -> Iterator[str]:
    """What keeps the model from running as it is."""
    profile = target.profile
    assert profile is not None
    if model.default_opset not in (None, target.opset):
        yield f"opset {target.opset}"
    if profile.ir_version and model.proto.ir_version > profile.ir_version:
        yield f"IR version {profile.ir_version}"
    for domain, highest in profile.domains.items():
        if model.main.opsets.get(domain, 0) > highest:
            yield f"{domain} {highest}"
    if model.functions and not profile.functions:
        yield "functions inlined"
    if blockers_for(model, target, Attempt()):
        yield "fixed sizes"
    unsupported = filter(target.may_be_unsupported, model.all_nodes())
    counts = collections.Counter(node.qualified_op for node in unsupported)
    yield from (op for op, _ in counts.most_common())


def _fit(model: Model, wanted: Target, needs: tuple[str, ...]) -> TargetFit:
    assert wanted.profile is not None
    name, is_measured = wanted.name, wanted.profile.measured
    if not needs:
        return TargetFit(name, "runs", is_measured)
    try:
        blockers = blockers_for(model, *attempt_for(model, wanted, False, is_trial=True))
    except RefusedError as error:
        blockers = (NodeGroup("", str(error), ()),)
    return TargetFit(name, "blocked" if blockers else "prepare", is_measured, needs, blockers)
