"""Remove what a rewrite has left unused. Code that was dead before is not ours to remove."""

from __future__ import annotations

from padcli._ir import edit
from padcli._ir.core import Node
from padcli._rewrite.rewriter import Rewriter


def remove_dead_code(rewriter: Rewriter) -> list[Node]:
    """Returns the nodes that went."""
    rewriter.flush_uses()
    removed = []
    while rewriter.maybe_dead:
        value, _ = rewriter.maybe_dead.popitem()
        if value.is_used or value.is_input:
            continue
        if value.initializer is not None:
            edit.set_initializer(value, None)
        elif value.producer is not None and _is_removable(value.producer):
            removed.append(value.producer)
            rewriter.erase(value.producer)
    return removed


def is_dead(rewriter: Rewriter, node: Node) -> bool:
    """Whether `remove_dead_code` would remove the node right now."""
    return not rewriter.maybe_dead.keys().isdisjoint(node.outputs) and _is_removable(node)


def _is_removable(node: Node) -> bool:
    return not any(value and value.is_used for value in node.outputs) and _is_pure(node)


def _is_pure(node: Node) -> bool:
    """An operator of another domain may do more than compute its outputs."""
    callee = node.callee
    if node.domain and callee is None:
        return False
    inner_graphs = (*node.subgraphs, callee) if callee else node.subgraphs
    return all(_is_pure(inner) for graph in inner_graphs for inner in graph.nodes())
