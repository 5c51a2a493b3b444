"""The element types that every call of a local function agrees on."""

from __future__ import annotations

from padcli._analysis.infer import infer_graph
from padcli._fold.state import FOLDED_OP_OF
from padcli._ir.core import FunctionId, Graph, Model, Node
from padcli._ir.fact import tensor_type
from padcli._ir.functions import callers_first, calls_in, has_default_subgraph


def type_parameters(model: Model) -> None:
    """Give a parameter the element type that all calls pass. Its shape and contents stay open."""
    functions = model.functions.values()
    if not any(node.op in FOLDED_OP_OF for function in functions for node in function.all_nodes()):
        return
    if any(map(has_default_subgraph, functions)):
        return  # it may hold a call that the index does not see
    calls: dict[FunctionId, list[Node]] = {key: [] for key in model.functions}

    def collect_calls(root: Graph) -> None:
        if made := list(calls_in(root)):
            infer_graph(root)
        for call in made:
            calls[call.function_id].append(call)

    collect_calls(model.main)
    for key in callers_first(model):
        function = model.functions[key]
        for index, parameter in enumerate(function.inputs):
            passed = {value.dtype if (value := call.input(index)) else 0 for call in calls[key]}
            if len(passed) == 1:
                parameter.fact = tensor_type(passed.pop())
        collect_calls(function)
    model.inferred.clear()  # more may be proven of a call once its function is folded
