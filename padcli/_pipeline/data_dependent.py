"""Find the nodes whose output sizes depend on what the inputs hold, as those of NonZero do."""

from __future__ import annotations

from padcli._ir.core import Graph, Model, Node, Value
from padcli._spec.traits import (
    DATA_DEPENDENT_SHAPE,
    FIRST_SHAPE_OPERAND,
    MAY_BE_RANDOM,
    READS_ONLY_SHAPE,
)


def data_dependent_nodes(model: Model) -> list[Node]:
    """The main graph must be analysed: a size that is proven depends on nothing."""
    trace = _Trace()
    trace.through(model.main, set(model.main.inputs))
    return list(trace.found)


class _Trace:
    """Follows the values that vary from run to run through a model."""

    def __init__(self) -> None:
        self.found: dict[Node, None] = {}
        self._calls: set[tuple[Graph, frozenset[Value]]] = set()

    def through(self, graph: Graph, varying: set[Value]) -> None:
        for node in graph.nodes():
            read = list(node.inputs)
            for body in node.subgraphs:
                varying.update(_varying_inputs(node, body, varying))
                self.through(body, varying)
                read += body.outputs
            if node.callee:
                self._through_call(node, node.callee, varying)
            elif _sizes_vary(node, varying):
                self.found[node] = None
            op = node.standard_op
            if op in MAY_BE_RANDOM or (op not in READS_ONLY_SHAPE and not varying.isdisjoint(read)):
                varying.update(out for out in node.outputs if out and out.const_value is None)

    def _through_call(self, node: Node, callee: Graph, varying: set[Value]) -> None:
        pairs = zip(callee.inputs, node.inputs, strict=False)
        parameters = frozenset(parameter for parameter, given in pairs if given in varying)
        if (callee, parameters) not in self._calls:
            self._calls.add((callee, parameters))
            self.through(callee, set(parameters))


def _varying_inputs(node: Node, body: Graph, varying: set[Value]) -> list[Value]:
    """All change from pass to pass, but for a Loop's condition that starts as a constant."""
    if node.standard_op == "Loop" and node.input(1) not in varying:
        return body.inputs[:1] + body.inputs[2:]
    return body.inputs


def _sizes_vary(node: Node, varying: set[Value]) -> bool:
    op = node.standard_op
    if all(_is_static(output) for output in node.outputs if output):
        return False
    if op == "If":
        results = zip(*(branch.outputs for branch in node.subgraphs), strict=False)
        differ = any(all(map(_is_static, r)) and len({v.shape for v in r}) > 1 for r in results)
        return differ and node.input(0) in varying
    if op == "Loop":  # a scan output has a row for each pass
        has_scan_output = len(node.outputs) > len(node.inputs[2:])
        conditions = [*node.inputs[:2], *(body.outputs[0] for body in node.subgraphs)]
        return has_scan_output and not varying.isdisjoint(conditions)
    first = FIRST_SHAPE_OPERAND.get(op, len(node.inputs))
    if op in DATA_DEPENDENT_SHAPE:
        first = 1 if op == "Compress" else 0
    return not varying.isdisjoint(node.inputs[first:])


def _is_static(value: Value) -> bool:
    return value.shape is not None and None not in value.shape
