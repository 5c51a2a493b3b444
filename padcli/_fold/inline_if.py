"""An If whose condition is proven, and whose other branch does not fit the proven shapes.

PyTorch exports `squeeze(dim)` as "if that size is 1, Squeeze". Once a fold shows that it is not,
the checker and ONNX Runtime reject the Squeeze, although it never runs. So that branch has to go.
"""

from __future__ import annotations

from onnx import TensorProto

from padcli._fold.state import Fold
from padcli._ir import edit
from padcli._ir.constants import read_constant
from padcli._ir.core import Graph, Node, Value

_IDENTITY_TAKES_ANY_TYPE = 16


def inline_decided_branches(fold: Fold, choices: list[Node]) -> None:
    """`choices` are If nodes that have just been inferred, inner ones first."""
    node_names: dict[Graph, set[str]] = {}
    for node in choices:
        taken = _branch_to_inline(fold, node) if node.is_alive else None
        if taken is None:
            continue
        if node.graph not in node_names:
            node_names[node.graph] = {other.proto.name for other in node.graph.nodes()}
        _move_values(taken, node.graph)
        _move_nodes(taken, node, node_names[node.graph])
        fold.remove(node)
        for inner, outer in zip(taken.outputs, node.outputs, strict=True):
            if outer is not None:
                fold.links.append(edit.insert_node(node, "Identity", [inner], [outer]))
            fold.released.append(outer or inner)
        fold.rewrites["If with an impossible branch inlined"] += 1
        fold.is_settled = False


def _branch_to_inline(fold: Fold, node: Node) -> Graph | None:
    condition = read_constant(node.input(0), 1)
    if condition is None or not condition.size or len(node.subgraphs) != 2 or node.has_reference:
        return None
    wanted = "then_branch" if condition.item() else "else_branch"
    taken, other = sorted(node.subgraphs, key=lambda subgraph: subgraph.attribute != wanted)
    is_impossible = any(n in fold.invalid or _defies_inference(n) for n in other.all_nodes())
    return taken if is_impossible and _can_move(taken, node) else None


def _defies_inference(node: Node) -> bool:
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
    takes_initializers = not subgraph.in_function and subgraph.model.proto.ir_version >= 4
    return all(
        not value.is_annotated
        and (
            value.initializer is None
            or (takes_initializers and isinstance(value.initializer, TensorProto))
        )
        for value in subgraph.values.values()
    )


def _move_values(subgraph: Graph, graph: Graph) -> None:
    """Under new names, since a sibling body or a later node may use the old ones."""
    moved: list[Value] = list(subgraph.values.values())
    subgraph.values.clear()
    for value in moved:
        value.name, value.graph = graph.model.new_name(value.name), graph
        graph.values[value.name] = value
        if isinstance(value.initializer, TensorProto):
            edit.set_initializer(value, value.initializer)
        for consumer in value.consumers:
            consumer.is_rewired = consumer.graph.is_edited = True


def _move_nodes(subgraph: Graph, owner: Node, taken_names: set[str]) -> None:
    graph = owner.graph
    for node in list(subgraph.nodes()):
        node.graph, node.is_rewired = graph, True
        for inner in node.subgraphs:
            inner.parent = graph
        node.previous, node.next = owner.previous, owner
        if owner.previous:
            owner.previous.next = node
        else:
            graph.first = node
        owner.previous = node
        if node.proto.name in taken_names:  # ONNX Runtime wants them unique within a graph
            node.proto.ClearField("name")
        taken_names.add(node.proto.name)
    subgraph.first = subgraph.last = None
