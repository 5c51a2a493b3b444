"""Dtypes that inference does not reach, as after a custom operator.

They come from what the file declares, which ONNX Runtime enforces, and from values that an
operator requires to have one dtype.
"""

from __future__ import annotations

from collections.abc import Iterator

from padcli._analysis.infer import declared_types
from padcli._ir.core import Graph, Node, Value
from padcli._ir.fact import UNKNOWN, Fact, tensor_type
from padcli._spec.schemas import signature_at


class DeclaredDtypes:
    """Fills the gaps of one forward pass, and keeps what it finds for the next."""

    def __init__(self) -> None:
        self._found: dict[Value, Fact] = {}
        self._read_graphs: set[Graph] = set()
        self._with_gaps: list[Node] = []

    def fill_in(self, node: Node) -> None:
        for value in node.outputs:
            if value is not None and value.fact is UNKNOWN:
                value.fact = tensor_type(self._dtype_of(value))
        for value in (*node.inputs, *node.outputs):
            if value is not None and value.fact is UNKNOWN:
                self._with_gaps.append(node)
                break

    def _dtype_of(self, value: Value) -> int:
        if value.graph not in self._read_graphs:
            self._read_graphs.add(value.graph)
            self._found = declared_types(value.graph) | self._found
        return self._found.get(value, UNKNOWN).dtype

    def unify(self) -> bool:
        """Spread dtypes between the inputs and outputs of nodes, both ways. True if any was new."""
        pending, found_any = self._with_gaps, False
        while pending:
            for group in _groups_of_one_dtype(pending.pop()):
                dtype = next((value.dtype for value in group if value.dtype), 0)
                for value in group:
                    if dtype and value.fact is UNKNOWN:
                        value.fact = self._found[value] = tensor_type(dtype)
                        pending.extend(filter(None, (value.producer, *value.consumers)))
                        found_any = True
        return found_any


def _groups_of_one_dtype(node: Node) -> Iterator[list[Value]]:
    signature = None if node.callee else signature_at(node.op, node.opset, node.domain)
    groups: dict[str, list[Value]] = {}
    for value, formal in signature.pair_up(node.inputs, node.outputs) if signature else ():
        if formal.type_variable:
            groups.setdefault(formal.type_variable, []).append(value)
    yield from groups.values()
