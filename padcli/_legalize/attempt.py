"""One attempt at a target, which gives up local functions only as far as they are in the way."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

from padcli._ir.core import Model
from padcli._ir.functions import reachable_roots
from padcli._ir.node_groups import group_remarks, name_nodes
from padcli._legalize.passes import Blocker, Legalizer, Outcome
from padcli._rewrite.functions import remove_functions
from padcli._rewrite.inline import inline_functions, why_not_inlined
from padcli._spec.version_table import FIRST_IR_WITH_FUNCTIONS
from padcli._spec.versions import LOWEST_TARGET
from padcli._targets.profile import is_standard
from padcli._targets.target import Target
from padcli.reports import NodeGroup


@dataclass
class Attempt:
    """What a conversion has done so far, and the nodes in its way."""

    rewrites: Counter[str] = field(default_factory=Counter)
    warnings: list[str] = field(default_factory=list)
    blockers: list[Blocker] = field(default_factory=list)

    def inline(self, model: Model) -> bool:
        if not model.functions:
            return False
        if reason := why_not_inlined(model):
            self.warnings.append(f"functions were not inlined: {reason}")
            return False
        self.rewrites["function call inlined"] += inline_functions(model)
        return True

    @property
    def blocker_groups(self) -> tuple[NodeGroup, ...]:
        return group_remarks(blocker.remark for blocker in self.blockers)


def attempt(model: Model, target: Target, *, is_trial: bool = False) -> Attempt:
    """Legalise the model. It is left as it was after a trial, or if there are blockers."""
    is_lowering = target.opset <= (model.default_opset or 0)
    with model.journal.transaction() as start:
        done = Attempt()
        is_before_functions = is_lowering and target.ir_version < FIRST_IR_WITH_FUNCTIONS
        if is_before_functions or (target.profile and not target.profile.functions):
            done.inline(model)
        _legalize(model, target, done, is_lowering, is_trial)
        if done.blockers and model.functions:
            # Constants and sizes that pass through a call are known only once it is inlined.
            model.journal.roll_back(start)
            retry = Attempt()
            if retry.inline(model):
                done = _legalize(model, target, retry, is_lowering, is_trial)
        if is_trial or done.blockers:
            model.journal.roll_back(start)
    return done


def _run_passes(model: Model, target: Target, is_lowering: bool, is_trial: bool) -> Outcome:
    def legalizer(goal: Target, is_lowering: bool) -> Legalizer:
        return Legalizer(model, goal, is_lowering=is_lowering, is_trial=is_trial)

    # Expansions are written for the way down. On the way up they stop at the model's opset.
    source = max(model.default_opset or target.opset, LOWEST_TARGET)
    lower = replace(target, opset=min(target.opset, source))
    outcome = legalizer(lower, True).expand_extensions()
    outcome.include(legalizer(target, is_lowering).run())
    if target.is_restricted and not (is_lowering or outcome.blockers):
        for node in filter(is_standard, model.all_nodes()):
            model.journal.set(node, "opset", target.opset)
        outcome.include(legalizer(target, True).run())
    return outcome


def _legalize(
    model: Model, target: Target, done: Attempt, is_lowering: bool, is_trial: bool
) -> Attempt:
    outcome = _run_passes(model, target, is_lowering, is_trial)
    done.rewrites += outcome.rewrites
    done.warnings += [f"{name_nodes(g)}: {g.reason}" for g in group_remarks(outcome.warnings)]
    if unknown := outcome.unknown_dtypes:
        nodes = name_nodes(NodeGroup(unknown[0].op, "", tuple(each.label for each in unknown)))
        done.warnings.append(
            f"{nodes}: the element type is unknown, and {target.name} takes fewer types; "
            "declare it in value_info to be sure"
        )
    if outcome.blockers:
        # A function that nothing calls cannot be specialised, and cannot change a result either.
        reachable = reachable_roots(model)
        done.blockers = [blocker for blocker in outcome.blockers if blocker.root in reachable]
        uncalled = {blocker.root for blocker in outcome.blockers} - reachable
        verb = "downgraded" if is_lowering else "upgraded"
        for name in remove_functions(model, uncalled):
            done.warnings.append(
                f"function {name} was removed: nothing calls it, and it cannot be {verb}"
            )
    return done
