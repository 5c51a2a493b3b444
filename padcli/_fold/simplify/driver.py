"""The loop of --simplify, and what is done once before and after it."""

from __future__ import annotations

from onnx import TensorProto

from padcli._fold.simplify.calls import CallSimplifier
from padcli._fold.simplify.round import SimplifyingRound
from padcli._fold.sizes import simplify_sizes
from padcli._fold.state import Fold
from padcli._ir.constants import stored_tensor
from padcli._ir.core import Graph, Node
from padcli._rewrite.declare import declare_proven_shapes
from padcli._rewrite.names import absorb_identity, remove_identities, separate_reused_names
from padcli._rewrite.value_info import mark_contradicted_declarations


def simplify_all(folds: list[Fold]) -> list[Fold]:
    """Takes and returns a fold for each function of the model, and the main graph's last."""
    main = folds[-1]

    def simplify_copy(function: Graph) -> Fold:
        fold = Fold(function, main.options, is_sure_to_run=False)
        _simplify(fold, calls)
        return fold

    calls = CallSimplifier(main.model, simplify_copy)
    for fold in folds:
        _simplify(fold, calls)
    if main.is_dry_run:  # the rest cannot be undone
        return folds
    declare_proven_shapes(main.root)
    main.rewrites["Uncalled function dropped"] += calls.remove_uncalled()
    roots = set(main.model.roots)
    return [fold for fold in (*calls.folds, *folds) if fold.root in roots]


def _simplify(fold: Fold, calls: CallSimplifier) -> None:
    _remove_unused(fold)
    while not fold.has_converged:
        SimplifyingRound(fold, calls).run()
        if fold.has_converged and simplify_sizes(fold):
            fold.has_converged = False
    remove_identities(fold.rewriter)
    _tidy(fold)
    if fold.rewrites.total():
        separate_reused_names(fold.root)
    fold.rewrites["Stale shape dropped"] += mark_contradicted_declarations(fold.root)


def _remove_unused(fold: Fold) -> None:
    """Nodes and initializers on which no output depends."""
    graphs = [fold.root, *(graph for node in fold.root.all_nodes() for graph in node.subgraphs)]
    unused = [v for graph in graphs for v in graph.values.values() if not v.is_used]
    weights = [value for value in unused if value.initializer is not None and not value.is_input]
    fold.rewrites["Unused initializer dropped"] += len(weights)
    fold.rewriter.release(unused)
    fold.rewrites["Dead node dropped"] += fold.remove_dead_code()


def _tidy(fold: Fold) -> None:
    """Last, since it renames values: drop each Identity before an output, and Constant nodes."""
    has_weights_apart = fold.model.proto.ir_version >= 4  # IR 3 would list each as an input
    for node in fold.root.all_nodes():
        op = node.standard_op
        if op == "Identity" and node.output.keeps_name:
            fold.rewrites["Identity dropped"] += absorb_identity(fold.rewriter, node)
    for node in fold.root.all_nodes() if has_weights_apart else ():
        if node.standard_op == "Constant" and node.graph.takes_initializers:
            fold.rewrites["Constant made an initializer"] += _make_initializer(fold, node)


def _make_initializer(fold: Fold, node: Node) -> bool:
    value, tensor = node.output, stored_tensor(node.output)
    if not isinstance(tensor, TensorProto) or value.is_output:
        return False
    if fold.rewriter.is_name_reused(value) or _hides_outer_name(node):
        return False  # an initializer is in force from the start of its graph
    fold.rewriter.at(node).replace_by_initializer(tensor)
    return True


def _hides_outer_name(node: Node) -> bool:
    parent = node.graph.parent
    return parent is not None and parent.lookup(node.output.name) is not None
