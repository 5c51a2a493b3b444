"""How many more nodes --simplify would remove, from the facts that a plain fold has left."""

from __future__ import annotations

from collections.abc import Collection

from padcli._fold.inline_if import live_branch
from padcli._fold.no_ops import MAY_DO_NOTHING, unchanged_input
from padcli._fold.state import FOLDED_OP_OF
from padcli._ir.core import Graph, Node
from padcli._spec.traits import QUANTIZATION


def count_removable(graph: Graph, repeats: Collection[Node]) -> int:
    """A lower bound: nothing is evaluated, and no size is followed beyond what is known already."""
    lifts_constants = graph.takes_initializers and graph.model.proto.ir_version >= 4
    count = 0
    for node in graph.nodes():
        if node.subgraphs:
            live = live_branch(node) if node.standard_op == "If" else None
            for subgraph in node.subgraphs:
                if live is None or subgraph is live:
                    count += count_removable(subgraph, repeats)
                else:
                    count += sum(1 for _ in subgraph.all_nodes())
        elif len(node.outputs) != 1 or node.outputs[0] is None or node.outputs[0].keeps_name:
            continue
        elif node.op == "Constant" or node.outputs[0].fact.const_value is not None:
            count += lifts_constants and node.op not in FOLDED_OP_OF
        elif node in repeats or not node.outputs[0].consumers:
            count += bool(node.standard_op) and node.op not in QUANTIZATION
        elif node.op in MAY_DO_NOTHING:
            count += unchanged_input(node) is not None
    return count
