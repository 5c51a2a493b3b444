"""Element types and ranks that onnx's inference does not reach, as after a custom operator.

Element types come from what the file declares, which a runtime enforces, and from values that an
operator requires to be of the same type.
"""

from __future__ import annotations

from collections.abc import Iterator

from padcli._analysis.infer import declared_types, infer_graph
from padcli._ir.core import Graph, Node, Value
from padcli._ir.fact import UNKNOWN, Fact, tensor_type

_RANK_RULES = ("ConstantOfShape", "Expand", "Reshape", "Shape")
_MAX_AXES = 64


def infer_with_elements(root: Graph) -> None:
    """Type the main graph or a function, with every element type that can be proven."""
    declared: dict[Graph, dict[Value, Fact]] = {}
    pending: list[Node] = []

    def fill_gaps(node: Node) -> None:
        for value in node.outputs:
            if value is not None and value.fact is UNKNOWN:
                if node.graph not in declared:
                    declared[node.graph] = declared_types(node.graph)
                value.fact = tensor_type(declared[node.graph].get(value, UNKNOWN).dtype)
        if node.op in _RANK_RULES and node.standard_op and node.output.rank is None:
            _give_rank(node)
        if any(value and value.fact is UNKNOWN for value in (*node.inputs, *node.outputs)):
            pending.append(node)

    infer_graph(root, fill_gaps)
    while pending:
        for group in _same_typed(pending.pop()):
            dtype = next((value.dtype for value in group if value.dtype), 0)
            for value in group:
                if dtype and value.fact is UNKNOWN:
                    value.fact = tensor_type(dtype)
                    pending.extend(filter(None, (value.producer, *value.consumers)))


def _give_rank(node: Node) -> None:
    """The length of a shape is a rank, even where its contents are unknown."""
    shape = node.input(0 if node.op == "ConstantOfShape" else 1)
    rank = shape.shape[0] if shape and shape.shape and shape.rank == 1 else None
    if node.op == "Shape":
        rank = 1
    elif node.op == "Expand":
        before = node.operand(0).rank
        rank = None if rank is None or before is None else max(rank, before)
    if rank is not None and rank <= _MAX_AXES:
        node.output.fact = tensor_type(node.output.dtype, (None,) * rank)


def _same_typed(node: Node) -> Iterator[list[Value]]:
    schema = node.schema
    if schema is None:
        return
    groups: dict[str, list[Value]] = {}
    for formals, values in ((schema.inputs, node.inputs), (schema.outputs, node.outputs)):
        for index, value in enumerate(values if formals else ()):
            formal = formals[min(index, len(formals) - 1)]
            if value is not None and formal.is_homogeneous:
                groups.setdefault(formal.type_str, []).append(value)
    yield from groups.values()
