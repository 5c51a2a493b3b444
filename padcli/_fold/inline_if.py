"""An If whose condition is proven, and whose other branch does not fit the proven shapes.

PyTorch exports `squeeze(dim)` as "if that size is 1, Squeeze". Once a fold shows that it is not,
the checker and ONNX Runtime reject the Squeeze, although it never runs. So that branch has to go.
"""

from __future__ import annotations

from onnx import TensorProto

from padcli._fold.state import Fold
from padcli._ir.constants import read_constant
from padcli._ir.core import Graph, Node

_IDENTITY_TAKES_ANY_TYPE = 16


def inline_decided_branches(fold: Fold, ifs: list[Node]) -> None:
    """`ifs` are If nodes that have just been inferred, inner ones first."""
    node_names: dict[Graph, set[str]] = {}
    for node in ifs:
        taken = _branch_to_inline(fold, node) if node.is_alive else None
        if taken is None:
            continue
        if node.graph not in node_names:
            node_names[node.graph] = {other.proto.name for other in node.graph.nodes()}
        fold.rewriter.replace_by_subgraph(taken, node_names[node.graph])
        fold.rewrites["If with an impossible branch inlined"] += 1
        fold.has_converged = False


def _branch_to_inline(fold: Fold, node: Node) -> Graph | None:
    condition = read_constant(node.input(0), 1)
    if condition is None or not condition.size or len(node.subgraphs) != 2 or node.has_reference:
        return None
    wanted = "then_branch" if condition.item() else "else_branch"
    taken, other = sorted(node.subgraphs, key=lambda subgraph: subgraph.attribute != wanted)
    is_impossible = any(n in fold.invalid or _fails_inference(n) for n in other.all_nodes())
    return taken if is_impossible and _can_move(taken, node) else None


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
