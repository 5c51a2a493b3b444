"""Replace an If whose condition is proven by its live branch.

Without --simplify, that is done only where the other branch does not fit the proven shapes.
PyTorch exports `squeeze(dim)` as "if that size is 1, Squeeze". Once a fold shows that it is not,
the checker and ONNX Runtime reject the Squeeze, although it never runs. So that branch has to go.
"""

from __future__ import annotations

from onnx import TensorProto

from padcli._fold.state import Fold
from padcli._ir.constants import read_constant
from padcli._ir.core import Graph, Node

_IDENTITY_TAKES_ANY_TYPE = 16


class BranchInliner:
    """Replaces If nodes, once they have been analysed, by their live branches."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self._node_names: dict[Graph, set[str]] = {}

    def inline_if_other_is_impossible(self, node: Node) -> None:
        live = live_branch(node) if node.is_alive else None
        if live is None:
            return
        (other,) = (subgraph for subgraph in node.subgraphs if subgraph is not live)
        if any(n in self.fold.invalid or _fails_inference(n) for n in other.all_nodes()):
            self._inline(node, live, "If with an impossible branch inlined")

    def inline_live_branch(self, node: Node) -> list[Node]:
        """Returns the Identity nodes that now give the If's outputs."""
        live = live_branch(node)
        return self._inline(node, live, "If replaced by its live branch") if live else []

    def _inline(self, node: Node, live: Graph, rewrite: str) -> list[Node]:
        if node.graph not in self._node_names:
            self._node_names[node.graph] = {other.proto.name for other in node.graph.nodes()}
        self.fold.rewriter.replace_by_subgraph(live, self._node_names[node.graph])
        self.fold.rewrites[rewrite] += 1
        self.fold.has_converged = False
        return [value.producer for value in node.outputs if value and value.producer]


def live_branch(node: Node) -> Graph | None:
    """The branch that runs, if that is proven and it can take the If's place."""
    condition = read_constant(node.input(0), 1)
    if condition is None or not condition.size or len(node.subgraphs) != 2 or node.has_reference:
        return None
    wanted = "then_branch" if condition.item() else "else_branch"
    live = node.subgraphs[node.subgraphs[1].attribute == wanted]
    return live if _can_move(live, node) else None


def _fails_inference(node: Node) -> bool:
    """True of a few valid nodes too, which does no harm."""
    if not node.standard_op or node.subgraphs or not node.outputs or node.outputs[0] is None:
        return False
    shape = node.output.shape
    is_open = shape is None or (bool(shape) and not any(shape))
    data = node.input(0)
    return is_open and data is not None and any(data.shape or ())


def _can_move(subgraph: Graph, owner: Node) -> bool:
    if subgraph.inputs or len(subgraph.outputs) != len(owner.outputs):
        return False
    if owner.opset < _IDENTITY_TAKES_ANY_TYPE and not all(v.dtype for v in subgraph.outputs):
        return False
    return all(
        not value.is_annotated
        and (
            value.initializer is None
            or (subgraph.takes_initializers and isinstance(value.initializer, TensorProto))
        )
        for value in subgraph.values.values()
    )
