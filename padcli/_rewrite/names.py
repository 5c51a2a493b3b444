"""Tidy the names of values after a rewrite."""

from __future__ import annotations

from padcli._ir import edit
from padcli._ir.core import Graph, Node, Value
from padcli._rewrite.rewriter import Rewriter


def remove_identities(rewriter: Rewriter) -> None:
    """Those of ours, which only keep a name."""
    for identity in rewriter.identities:
        if identity.is_alive:
            absorb_identity(rewriter, identity)


def absorb_identity(rewriter: Rewriter, identity: Node) -> bool:
    """Let the node before an Identity write its output. True if the Identity is gone."""
    source, output = identity.operand(0), identity.output
    if source.producer is None or source.graph is not identity.graph or source.keeps_name:
        return False
    if rewriter.is_name_reused(output):
        return False
    edit.remove_node(identity)
    _substitute(source, output)
    return True


def separate_reused_names(graph: Graph, owners: tuple[Node, ...] = ()) -> None:
    """Rename one of two node outputs that share a name, in a subgraph and later around it.

    ONNX Runtime orders nodes by their inputs, and rejects such a pair if the outer node then comes
    first. A fold changes that order.
    """
    for owner in graph.nodes():
        for subgraph in owner.subgraphs:
            for inner in list(subgraph.values.values()):
                outer = graph.lookup(inner.name)
                if inner.producer and outer and outer.producer not in (None, owner, *owners):
                    _rename(outer if inner.keeps_name else inner)
            separate_reused_names(subgraph, (owner, *owners))


def _rename(value: Value) -> None:
    if not value.keeps_name:
        renamed = edit.new_value(value.graph, value.name)
        renamed.fact = value.fact.type_only
        _substitute(value, renamed)


def _substitute(old: Value, new: Value) -> None:
    assert old.producer is not None
    for consumer in list(old.consumers):
        edit.replace_input(consumer, old, new)
    edit.replace_output(old.producer, old, new)
