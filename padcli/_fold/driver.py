"""The folding loop. One pass infers, evaluates and rewrites; rounds repeat until none is due."""

from __future__ import annotations

import collections
from collections.abc import Collection
from typing import TYPE_CHECKING

from padcli._analysis.analysis import Analysis, forget_facts
from padcli._defaults import DEFAULT_MAX_GROWTH, FOLDED_OPS
from padcli._fold.explain import explain, grouped
from padcli._fold.removable import count_removable
from padcli._fold.round import Round
from padcli._fold.state import FOLDED_OP_OF, Fold, FoldOptions
from padcli._ir.core import Graph, Model
from padcli._ir.functions import callers_first
from padcli._ir.node_groups import Remark, group_remarks, name_nodes
from padcli._ir.to_proto import commit
from padcli._rewrite.names import remove_identities, separate_reused_names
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

    No rewrite makes a node that the `target` does not support. A `dry_run` reads no large tensor,
    commits nothing and can be undone: its result is good only for counting and for trials.
    """
    if unknown := [op for op in ops if op not in FOLDED_OPS]:
        raise UsageError(f"cannot fold {unknown[0]}; choose from {', '.join(FOLDED_OPS)}")
    if max_growth < 0:
        raise UsageError("the growth cap cannot be negative")
    excluded = {op for op, folded_op in FOLDED_OP_OF.items() if folded_op not in ops}
    analysis = Analysis(unevaluated_ops=excluded, max_growth=max_growth)
    options = FoldOptions(ops, analysis, simplify, target, dry_run)

    forget_facts(model)
    if any(node.op in FOLDED_OP_OF for f in model.functions.values() for node in f.all_nodes()):
        analysis.run(model)  # for the dtypes of the functions' inputs
        model.inference_cache.clear()  # more may be proven of a call once its function is folded
    # A caller's shapes are inferred through the messages of its callees, so those go first.
    roots = [*(model.functions[key] for key in reversed(callers_first(model))), model.main]
    sure_to_run = _sure_to_run(model)
    folds = [Fold(root, options, root in sure_to_run) for root in roots]
    if simplify:
        from padcli._fold.simplify.driver import simplify_all

        folds = simplify_all(folds)
    else:
        _fold_all(folds)
    report = _report(folds)
    if not dry_run:
        commit(model)
    return report


def _sure_to_run(model: Model) -> set[Graph]:
    """The main graph, and the functions that it calls outside any branch or loop."""
    found, pending = {model.main}, [model.main]
    while pending and model.functions:
        for node in pending.pop().nodes():
            if node.callee is not None and node.callee not in found:
                found.add(node.callee)
                pending.append(node.callee)
    return found


def _fold_all(folds: list[Fold]) -> None:
    is_changed = False
    for fold in folds:
        while not fold.has_converged:
            Round(fold).run()
        remove_identities(fold.rewriter)
        if fold.rewrites.total():
            is_changed = True
            separate_reused_names(fold.root)
        if is_changed:
            fold.rewrites["Stale shape dropped"] += mark_contradicted_declarations(fold.root)


def _report(folds: list[Fold]) -> FoldReport:
    """The main graph's fold is the last."""
    rewrites: collections.Counter[str] = collections.Counter()
    warnings, remarks = [], []
    for fold in folds:
        rewrites.update(+fold.rewrites)
        warnings += [
            f"{node.op} node {node.label} is invalid, and fails if it ever runs: {problem}"
            for node, problem in fold.invalid.items()
            if node.is_alive
        ]
        remarks += [Remark(n.op, n.label, why) for n, why in fold.warnings.items() if n.is_alive]
    warnings += [f"{name_nodes(g)} left unfolded: {g.reason}" for g in group_remarks(remarks)]
    left = grouped([remaining for fold in folds for remaining in explain(fold)])
    main = folds[-1]
    removable = 0 if main.simplify else count_removable(main.root, main.repeats)
    return FoldReport(dict(sorted(rewrites.items())), left, tuple(warnings), removable)
