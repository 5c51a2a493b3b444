"""Element types and ranks that onnx's inference does not reach, as after a custom operator.

Element types come from what the file declares, which a runtime enforces, and from values that an
operator requires to be of the same type.
"""

from __future__ import annotations

from collections.abc import Iterator

from padcli._analysis.infer import declared_types, infer_scope
from padcli._ir.core import Node, Scope, Value
from padcli._ir.fact import UNKNOWN, ValueType, tensor_type

_RANK_RULES = ("ConstantOfShape", "Expand", "Reshape", "Shape")
_MOST_AXES = 64


def infer_with_elements(root: Scope) -> None:
    """Type the main graph or a function, with every element type that can be proven."""
    declared: dict[Scope, dict[Value, ValueType]] = {}
    pending: list[Node] = []

    def fill_gaps(node: Node) -> None:
        for value in node.outputs:
            if value is not None and value.type is UNKNOWN:
                if node.scope not in declared:
                    declared[node.scope] = declared_types(node.scope)
                value.type = tensor_type(declared[node.scope].get(value, UNKNOWN).element)
        if node.op in _RANK_RULES and node.standard_op and node.output.rank is None:
            _give_rank(node)
        if any(value and value.type is UNKNOWN for value in (*node.inputs, *node.outputs)):
            pending.append(node)

    infer_scope(root, fill_gaps)
    while pending:
        for group in _same_typed(pending.pop()):
            element = next((value.element for value in group if value.element), 0)
            for value in group:
                if element and value.type is UNKNOWN:
                    value.type = tensor_type(element)
                    pending.extend(filter(None, (value.producer, *value.readers)))


def _give_rank(node: Node) -> None:
    """The length of a shape is a rank, even where its contents are unknown."""
    shape = node.input(0 if node.op == "ConstantOfShape" else 1)
    rank = shape.shape[0] if shape and shape.shape and shape.rank == 1 else None
    if node.op == "Shape":
        rank = 1
    elif node.op == "Expand":
        before = node.operand(0).rank
        rank = None if rank is None or before is None else max(rank, before)
    if rank is not None and rank <= _MOST_AXES:
        node.output.type = tensor_type(node.output.element, (None,) * rank)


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
