"""The element types that every call of a local function agrees on."""

from __future__ import annotations

from padcli._analysis.infer import infer_scope
from padcli._fold.state import TARGETS
from padcli._ir.core import FunctionId, Graph, Node, Scope
from padcli._ir.fact import tensor_type
from padcli._ir.functions import callers_first, calls_in, has_default_body


def type_parameters(graph: Graph) -> None:
    """Give a parameter the element type that all calls pass. Its shape and contents stay open."""
    functions = graph.functions.values()
    if not any(node.op in TARGETS for function in functions for node in function.all_nodes()):
        return
    if any(map(has_default_body, functions)):
        return  # it may hold a call that the index does not see
    calls: dict[FunctionId, list[Node]] = {key: [] for key in graph.functions}

    def collect_calls(root: Scope) -> None:
        if made := list(calls_in(root)):
            infer_scope(root)
        for call in made:
            calls[call.function_id].append(call)

    collect_calls(graph.main)
    for key in callers_first(graph):
        function = graph.functions[key]
        for index, parameter in enumerate(function.inputs):
            passed = {value.element if (value := call.input(index)) else 0 for call in calls[key]}
            if len(passed) == 1:
                parameter.type = tensor_type(passed.pop())
        collect_calls(function)
    graph.inferred.clear()  # more may be proven of a call once its function is folded
