"""Local functions: who calls whom, and what one call sees."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from onnx import AttributeProto, FunctionProto

from padcli._io.proto_walk import nodes_in
from padcli._ir.attributes import make_attribute
from padcli._ir.core import FunctionId, Graph, Model, Node


def bound_copy(function: FunctionProto, given: Mapping[str, AttributeProto]) -> FunctionProto:
    """A copy in which each attribute reference is the call's value, the default, or absent."""
    values = {default.name: default for default in function.attribute_proto} | dict(given)
    copy = FunctionProto()
    copy.CopyFrom(function)
    for node in list(nodes_in(copy)):
        for index in reversed(range(len(node.attribute))):
            attribute = node.attribute[index]
            if attribute.ref_attr_name in values:
                attribute.CopyFrom(make_attribute(attribute.name, values[attribute.ref_attr_name]))
            elif attribute.ref_attr_name:
                del node.attribute[index]
    del copy.attribute[:], copy.attribute_proto[:]
    return copy


def calls_in(root: Graph) -> Iterator[Node]:
    """The calls of local functions, at any depth."""
    if root.model.functions:
        yield from (node for node in root.all_nodes() if node.callee)


def callers_first(model: Model) -> list[FunctionId]:
    """Every function, each after all that call it. `validate` has refused recursion."""
    callees = {
        key: [call.function_id for call in calls_in(graph)]
        for key, graph in model.functions.items()
    }
    waiting = dict.fromkeys(callees, 0)
    for called in callees.values():
        for key in called:
            waiting[key] += 1
    order = [key for key, count in waiting.items() if not count]
    for caller in order:  # grows on the way
        for key in callees[caller]:
            waiting[key] -= 1
            if not waiting[key]:
                order.append(key)
    return order


def reachable_roots(model: Model) -> set[Graph]:
    """The main graph, and the functions that running it may call."""
    reached, pending = {model.main}, [model.main]
    while pending:
        for call in calls_in(pending.pop()):
            callee = call.callee
            if callee is not None and callee not in reached:
                reached.add(callee)
                pending.append(callee)
    return reached


def has_default_subgraph(function: Graph) -> bool:
    """A graph in an attribute's default is out of the index's sight until it is bound."""
    assert isinstance(function.proto, FunctionProto)
    kinds = (AttributeProto.GRAPH, AttributeProto.GRAPHS)
    return any(default.type in kinds for default in function.proto.attribute_proto)
