"""The folding loop. One pass infers, evaluates and rewrites; rounds repeat until none is due."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection
from functools import partial
from typing import TYPE_CHECKING

from padcli._analysis.analysis import Analysis, forget_facts
from padcli._analysis.constants import PROPAGATED_OPS, is_well_formed
from padcli._defaults import DEFAULT_MAX_GROWTH, FOLDED_OPS
from padcli._fold import pads
from padcli._fold.casts import CastSimplifier
from padcli._fold.constant_folding import ConstantFolder
from padcli._fold.cse import CommonSubexpressions
from padcli._fold.dedupe_constants import merge_equal_results
from padcli._fold.explain import Remaining, explain, grouped
from padcli._fold.fuse_pad import fuse_pads
from padcli._fold.inline_if import BranchInliner
from padcli._fold.state import FOLDED_OP_OF, Fold, FoldOptions
from padcli._fold.validate import reject, why_invalid
from padcli._ir.core import Graph, Model, Node
from padcli._ir.functions import callers_first
from padcli._ir.to_proto import commit
from padcli._rewrite.names import remove_identities, separate_reused_names
from padcli._rewrite.rewriter import MANY_INPUTS
from padcli._rewrite.value_info import mark_contradicted_declarations
from padcli.errors import UsageError
from padcli.reports import FoldReport

if TYPE_CHECKING:
    from padcli._targets.target import Target


def fold_model(
    model: Model,
    *,
    ops: Collection[str] = FOLDED_OPS,
    max_growth: int = DEFAULT_MAX_GROWTH,
    simplify: bool = False,
    target: Target | None = None,
    dry_run: bool = False,
) -> FoldReport:
    """Fold a model and commit it. An invalid node raises `RefusedError`.

    No rewrite makes a node that the `target` does not support.
    A `dry_run` reads no large tensor, and commits nothing: its result is good only for counting.
    """
    if unknown := [op for op in ops if op not in FOLDED_OPS]:
        raise UsageError(f"cannot fold {unknown[0]}; choose from {', '.join(FOLDED_OPS)}")
    if max_growth < 0:
        raise UsageError("the growth cap cannot be negative")
    rewrites: collections.Counter[str] = collections.Counter()
    left: list[Remaining] = []
    warnings: list[str] = []

    excluded = {op for op, folded_op in FOLDED_OP_OF.items() if folded_op not in ops}
    analysis = Analysis(unevaluated_ops=excluded, max_growth=max_growth)
    options = FoldOptions(ops, analysis, simplify, target, dry_run)
    sure_to_run = _sure_to_run(model)

    def fold_root(root: Graph) -> None:
        fold = Fold(root, options, root in sure_to_run)
        _run_to_fixed_point(fold)
        rewrites.update(+fold.rewrites)
        if rewrites.total():
            rewrites["Stale shape dropped"] += mark_contradicted_declarations(root)
        left.extend(explain(fold))
        warnings.extend(
            f"{node.op} node {node.label} is invalid, and fails if it ever runs: {problem}"
            for node, problem in fold.invalid.items()
            if node.is_alive
        )
        if fold.rewrites.total():
            separate_reused_names(root)

    forget_facts(model)
    if any(node.op in FOLDED_OP_OF for f in model.functions.values() for node in f.all_nodes()):
        analysis.run(model)  # for the dtypes of the functions' inputs
        model.inference_cache.clear()  # more may be proven of a call once its function is folded
    # A caller's shapes are inferred through the messages of its callees, so those go first.
    for key in reversed(callers_first(model)):
        fold_root(model.functions[key])
    fold_root(model.main)
    if not dry_run:
        commit(model)
    return FoldReport(dict(sorted((+rewrites).items())), grouped(left), tuple(warnings))


def _sure_to_run(model: Model) -> set[Graph]:
    """The main graph, and the functions that it calls outside any branch or loop."""
    found, pending = {model.main}, [model.main]
    while pending and model.functions:
        for node in pending.pop().nodes():
            if node.callee is not None and node.callee not in found:
                found.add(node.callee)
                pending.append(node.callee)
    return found


def _run_to_fixed_point(fold: Fold) -> None:
    if fold.simplify:
        from padcli._fold.simplify import simplifier

        simplifier.remove_unused(fold)
    while not fold.has_converged:
        fold.has_converged = True
        _Round(fold).run()
    remove_identities(fold.rewriter)
    if fold.simplify:
        simplifier.tidy(fold)


class _Round:
    """One pass over a graph, and the rewrites that need to see all of it."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self.constants = ConstantFolder(fold)
        self.common = CommonSubexpressions(fold)
        self.simplifier = None
        if fold.simplify:
            from padcli._fold.simplify.simplifier import Simplifier

            self.simplifier = Simplifier(fold, self.common)
            self.constants = self.simplifier.constants
        self.ifs: list[Node] = []
        # What may be done when the data is not constant. Each returns whether the node is gone.
        self.rewrites: dict[str, Callable[[Node], bool]] = {
            "Cast": CastSimplifier(fold).rewrite,
            "CenterCropPad": partial(pads.drop_needless_center_crop_pad, fold),
            "Pad": partial(pads.drop_needless_pad, fold),
        }

    def run(self) -> None:
        fold = self.fold
        fold.remaining.clear()
        fold.reasons.clear()
        fold.rewriter.analysis.run_on_graph(fold.root, self.visit)
        if self.simplifier:
            self.simplifier.finish()
        fold.remove_dead_code()
        # These depend on who else reads a value, which is known only now.
        self.constants.store_parts_of_amounts()
        fold.remove_dead_code()
        fuse_pads(fold, self.constants)
        fold.remove_dead_code()
        merge_equal_results(fold)
        fold.remove_dead_code()
        branches = BranchInliner(fold)
        for node in self.ifs:  # inner ones first
            branches.inline_if_other_is_impossible(node)
        fold.remove_dead_code()

    def visit(self, node: Node) -> None:
        if len(node.inputs) > MANY_INPUTS:
            self.fold.rewriter.flush_uses(node)
        folded_op = FOLDED_OP_OF.get(node.op)
        if folded_op is None and self.simplifier:
            self.simplifier.visit(node)
            return
        if folded_op is None:
            self.common.note(node)
        if node.op == "If" and node.standard_op:
            self.ifs.append(node)
        if node.op not in PROPAGATED_OPS or not node.outputs or node.outputs[0] is None:
            return
        if folded_op is None:
            self.constants.note(node)
        elif not is_well_formed(node):
            return
        elif folded_op not in self.fold.ops:
            self.constants.note_excluded(node)
        elif not self._fold_node(node, folded_op):
            self.fold.remaining.append(node)

    def _fold_node(self, node: Node, folded_op: str) -> bool:
        fold, constants = self.fold, self.constants
        if len(node.inputs) > 1 and constants.resolve_parameters(node):
            fold.rewriter.analysis.run_on_node(node)
        if problem := why_invalid(node):
            fold.reasons[node] = reject(fold, node, problem)
            return False
        if not node.output.is_used:
            fold.rewrites[f"Unused {folded_op} dropped"] += 1
            fold.rewriter.erase(node)
            return True
        is_folded = node.output.const_value is not None and constants.store_known(node)
        if not is_folded:
            if self.rewrites[folded_op](node):
                return True
            is_folded = constants.has_constant_operands(node) and constants.fold_constant(node)
        if is_folded:
            fold.rewrites[f"{folded_op} folded"] += 1
            return True
        if self.common.drop(node):
            return True
        constants.store_parameters(node)
        return False
