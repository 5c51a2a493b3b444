"""Give a local function one copy for each way in which it is called.

A rewrite inside a function may depend on an attribute's value, an element type or a rank, and
each call supplies its own.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable

from padcli._analysis.analysis import Analysis
from padcli._io.utf8 import set_text, text
from padcli._ir import edit
from padcli._ir.constants import read_constant
from padcli._ir.core import FunctionId, Graph, Model, Node, Value
from padcli._ir.fact import UNKNOWN, Fact, constant_fact, tensor_type, without_shapes
from padcli._ir.from_proto import function_id, index_function
from padcli._ir.functions import bound_copy, callers_first, has_default_subgraph
from padcli._ir.to_proto import function_proto
from padcli._ir.validate import form_problem
from padcli._spec.dtypes import Array
from padcli.errors import BadModelError

_MAX_ARGUMENT_ELEMENTS = 64


def analyze_and_specialize(
    model: Model, analysis: Analysis, depends_on_call: Callable[[Node], bool]
) -> None:
    """Analyse the model, specialising each function that holds a node which depends on the call.

    In such a function attribute references are bound, absent arguments are absent inputs, and the
    inputs have the facts that its calls agree on. The first copy keeps the name. A function that
    nothing calls stays generic.
    """
    chosen: set[Graph] = set()
    for key in reversed(callers_first(model)):
        function = model.functions[key]
        if has_default_subgraph(function) or any(
            node.callee in chosen if node.callee else depends_on_call(node)
            for node in function.all_nodes()
        ):
            chosen.add(function)
    taken = {key[:2]: 0 for key in model.functions}

    def specialize(function: Graph, calls: list[Node]) -> list[Graph] | None:
        return _specialize(function, calls, taken) if function in chosen else None

    analysis.run(model, specialize)


def _specialize(
    function: Graph, calls: list[Node], taken: dict[tuple[str, str], int]
) -> list[Graph]:
    model, generic = function.model, function_proto(function)
    groups: dict[Hashable, list[Node]] = {}
    for call in calls:
        if call.is_alive:
            groups.setdefault(_signature(call, len(function.inputs)), []).append(call)
    copies: list[Graph] = []
    for group in groups.values():
        # Only a call in a function that nothing calls can still hold a reference.
        is_bound = not group[0].has_reference
        proto = bound_copy(generic, group[0].attributes) if is_bound else copy.deepcopy(generic)
        if copies:
            set_text(proto, "name", [free_name(function_id(generic), taken)])
        special = index_function(proto, model)
        model.journal.put(model.functions, function_id(proto), special)
        copies.append(special)
        if is_bound:
            _describe_parameters(special, group)
            _check_bound(special, group[0])
        for call in group:
            redirect(call, text(proto.name), is_bound)
    return copies


def shape_signature(call: Node) -> Hashable:
    """What `copy_for_call` takes from a call: its attributes, shapes and small integers."""
    arguments: list[Hashable] = []
    for value in call.inputs:
        array = _small_integers(value)
        contents = None if array is None else array.tobytes()
        arguments.append(value and (_without_names(value.fact).key, contents))
    attributes = sorted(attribute.SerializeToString() for attribute in call.attributes.values())
    return tuple(arguments), tuple(attributes)


def copy_for_call(function: Graph, call: Node) -> Graph | None:
    """A copy whose inputs have the call's facts. It is not in the model. None if it is invalid."""
    special = index_function(bound_copy(function_proto(function), call.attributes), function.model)
    for index, parameter in enumerate(special.inputs):
        argument = call.input(index)
        if argument is None:
            for consumer in list(parameter.consumers):
                edit.replace_input(consumer, parameter, None)
        elif (array := _small_integers(argument)) is not None:
            parameter.fact = constant_fact(array)
        else:
            parameter.fact = _without_names(argument.fact)
    return None if any(map(form_problem, special.all_nodes())) else special


def _small_integers(value: Value | None) -> Array | None:
    array = _small_constant(value)
    return array if array is not None and array.dtype.kind in "iub" else None


def _without_names(fact: Fact) -> Fact:
    return tensor_type(fact.dtype, fact.shape) if fact.dtype else without_shapes(fact)


def _signature(call: Node, parameter_count: int) -> Hashable:
    if call.has_reference:
        return None
    arguments: list[Hashable] = []
    for value in map(call.input, range(parameter_count)):
        array = _small_constant(value)
        contents = None if array is None else (array.shape, array.tobytes())
        arguments.append(value and (without_shapes(value.fact).key, value.rank, contents))
    attributes = sorted(attribute.SerializeToString() for attribute in call.attributes.values())
    return tuple(arguments), tuple(attributes)


def _small_constant(value: Value | None) -> Array | None:
    array = read_constant(value, _MAX_ARGUMENT_ELEMENTS)
    return None if array is None or array.dtype == object else array


def free_name(key: FunctionId, taken: dict[tuple[str, str], int]) -> str:
    domain, stem, _ = key
    name = stem
    while (domain, name) in taken:
        taken[domain, stem] += 1
        name = f"{stem}_{taken[domain, stem]}"
    taken[domain, name] = 0
    return name


def _describe_parameters(function: Graph, calls: list[Node]) -> None:
    for index, parameter in enumerate(function.inputs):
        if calls[0].input(index) is None:
            for consumer in list(parameter.consumers):
                edit.replace_input(consumer, parameter, None)
            continue
        parameter.fact = _common_type([call.operand(index).fact for call in calls])
        array = _small_constant(calls[0].operand(index))
        if array is not None:
            parameter.fact = constant_fact(array)


def _check_bound(function: Graph, call: Node) -> None:
    """A call may leave out what a node requires, or give an attribute of another type."""
    for node in function.all_nodes():
        if problem := form_problem(node):
            raise BadModelError(f"as {call.label} calls it, {node.op} node {node.label} {problem}")


def _common_type(types: list[Fact]) -> Fact:
    """Of types that share an element type and a rank."""
    first = types[0]
    if first is UNKNOWN or first.shape is None:
        return without_shapes(first)
    by_axis = zip(*(known.shape or () for known in types), strict=True)
    return tensor_type(first.dtype, tuple(s[0] if len(set(s)) == 1 else None for s in by_axis))


def redirect(call: Node, name: str, is_bound: bool) -> None:
    if call.op != name:
        edit.set_op(call, name)
    if is_bound and call.attributes:  # they now live in the function
        edit.replace_attributes(call, {})
