"""The folding loop. One pass infers, evaluates and rewrites; rounds repeat until none is due."""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection
from functools import partial

from padcli._analysis.analysis import Analysis, forget_facts
from padcli._analysis.constants import PROPAGATED_OPS, is_well_formed
from padcli._defaults import DEFAULT_MAX_GROWTH, FOLDED_OPS
from padcli._fold import pads
from padcli._fold.casts import Casts
from padcli._fold.constant_folding import Chains
from padcli._fold.cse import RepeatedNodes
from padcli._fold.dedupe_constants import merge_equal_results
from padcli._fold.explain import Left, explain, grouped
from padcli._fold.fuse_pad import absorb_pads
from padcli._fold.inline_if import inline_decided_branches
from padcli._fold.state import FOLDED_OP_OF, Fold
from padcli._fold.validate import broken_rule, reject
from padcli._ir.core import Graph, Model, Node
from padcli._ir.functions import callers_first
from padcli._ir.to_proto import commit
from padcli._rewrite.names import remove_identities, separate_reused_names
from padcli._rewrite.rewriter import MANY_INPUTS
from padcli._rewrite.value_info import mark_contradicted_declarations
from padcli.errors import UsageError
from padcli.reports import FoldReport


def fold_model(
    model: Model,
    *,
    ops: Collection[str] = FOLDED_OPS,
    max_growth: int = DEFAULT_MAX_GROWTH,
    dry_run: bool = False,
) -> FoldReport:
    """Fold a model and commit it. An invalid node raises `RefusedError`.

    A `dry_run` reads no large tensor, and commits nothing: its result is good only for counting.
    """
    if unknown := [op for op in ops if op not in FOLDED_OPS]:
        raise UsageError(f"cannot fold {unknown[0]}; choose from {', '.join(FOLDED_OPS)}")
    if max_growth < 0:
        raise UsageError("the growth cap cannot be negative")
    rewrites: collections.Counter[str] = collections.Counter()
    left: list[Left] = []
    warnings: list[str] = []

    excluded = {op for op, family in FOLDED_OP_OF.items() if family not in ops}
    analysis = Analysis(unevaluated_ops=excluded, max_growth=max_growth)
    sure_to_run = _sure_to_run(model)

    def fold_root(root: Graph) -> None:
        fold = Fold(root, ops, analysis, root in sure_to_run, dry_run)
        _settle(fold)
        rewrites.update(+fold.rewrites)
        if rewrites.total():
            rewrites["Stale shape dropped"] += mark_contradicted_declarations(root)
        left.extend(explain(fold))
        warnings.extend(
            f"{node.op} node {node.label} is invalid, and fails if it ever runs: {rule}"
            for node, rule in fold.invalid.items()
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


def _settle(fold: Fold) -> None:
    while not fold.is_settled:
        fold.is_settled = True
        _Round(fold).run()
    remove_identities(fold.rewriter)


class _Round:
    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self.chains = Chains(fold)
        self.repeated = RepeatedNodes(fold)
        self.choices: list[Node] = []
        # What may be done when the data is not constant. Each returns whether the node is gone.
        self.rewrites: dict[str, Callable[[Node], bool]] = {
            "Cast": Casts(fold).rewrite,
            "CenterCropPad": partial(pads.drop_needless_center_crop_pad, fold),
            "Pad": partial(pads.drop_needless_pad, fold),
        }

    def run(self) -> None:
        fold = self.fold
        fold.remaining.clear()
        fold.reasons.clear()
        fold.rewriter.analysis.run_on_graph(fold.root, self.visit)
        fold.remove_dead_code()
        # These depend on who else reads a value, which is known only now.
        self.chains.store_parts_of_amounts()
        fold.remove_dead_code()
        absorb_pads(fold, self.chains)
        fold.remove_dead_code()
        merge_equal_results(fold)
        fold.remove_dead_code()
        inline_decided_branches(fold, self.choices)
        fold.remove_dead_code()

    def visit(self, node: Node) -> None:
        if len(node.inputs) > MANY_INPUTS:
            self.fold.rewriter.flush_uses(node)
        family = FOLDED_OP_OF.get(node.op)
        if family is None:
            self.repeated.note(node)
        if node.op == "If" and node.standard_op:
            self.choices.append(node)
        if node.op not in PROPAGATED_OPS or not node.outputs or node.outputs[0] is None:
            return
        if family is None:
            self.chains.note(node)
        elif not is_well_formed(node):
            return
        elif family not in self.fold.ops:
            self.chains.note_excluded(node)
        elif not self._dispose_of(node, family):
            self.fold.remaining.append(node)

    def _dispose_of(self, node: Node, family: str) -> bool:
        fold, chains = self.fold, self.chains
        if len(node.inputs) > 1 and chains.resolve_settings(node):
            fold.rewriter.analysis.run_on_node(node)
        if rule := broken_rule(node):
            fold.reasons[node] = reject(fold, node, rule)
            return False
        if not node.output.is_used:
            fold.rewrites[f"Unused {family} dropped"] += 1
            fold.rewriter.erase(node)
            return True
        is_folded = node.output.const_value is not None and chains.store_known(node)
        if not is_folded:
            if self.rewrites[family](node):
                return True
            is_folded = chains.has_constant_operands(node) and chains.fold_target(node)
        if is_folded:
            fold.rewrites[f"{family} folded"] += 1
            return True
        if self.repeated.drop(node):
            return True
        chains.store_settings(node)
        return False
