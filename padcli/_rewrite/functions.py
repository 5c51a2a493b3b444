"""Remove local functions, and the features of them that older IR versions lack."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from padcli._io.utf8 import set_text
from padcli._ir import edit
from padcli._ir.core import FunctionId, Graph, Model, Node
from padcli._ir.functions import callers_first, calls_in, has_default_subgraph
from padcli._ir.to_proto import function_proto


def remove_functions(model: Model, unwanted: Collection[Graph]) -> list[str]:
    """Remove functions that never run, with all that call them. Returns their names."""
    removed: dict[FunctionId, None] = {}
    for key in reversed(callers_first(model)):
        function = model.functions[key]
        if function in unwanted or any(call.function_id in removed for call in calls_in(function)):
            removed[key] = None
    kept = {key: function for key, function in model.functions.items() if key not in removed}
    model.journal.set(model, "functions", kept)
    return [name for _, name, _ in removed]


def rename_function(model: Model, key: FunctionId, name: str, calls: Iterable[Node]) -> None:
    """`calls` are all of its calls."""
    function, new_key = model.functions[key], (key[0], name, key[2])
    renamed = {new_key if each == key else each: body for each, body in model.functions.items()}
    model.journal.set(model, "functions", renamed)
    model.journal.record(set_text, function.proto, "name", [key[1]])
    set_text(function.proto, "name", [name])
    for call in calls:
        edit.set_op(call, name)


def remove_overloads(model: Model) -> None:
    """Overloads arrive with IR version 10, so each gets a name of its own. It cannot be undone."""
    taken = {key[:2] for key in model.functions}
    new_ids: dict[FunctionId, FunctionId] = {}
    for (domain, stem, overload), function in model.functions.items():
        if overload:
            name = f"{stem}_{overload}"
            while (domain, name) in taken:
                name += "_"
            taken.add((domain, name))
            new_ids[domain, stem, overload] = domain, name, ""
            set_text(function.proto, "name", [name])
            function_proto(function).ClearField("overload")
    for call in [node for node in model.all_nodes() if node.function_id in new_ids]:
        edit.set_op(call, new_ids[call.function_id][1])
        call.proto.ClearField("overload")
    model.functions = {new_ids.get(key, key): function for key, function in model.functions.items()}


def pass_defaults_explicitly(model: Model) -> bool:
    """Attribute defaults arrive with IR version 9, so each call spells them out instead.

    False, with no change, if a call forwards an attribute that may be absent, or a default is a
    graph: those need inlining. It cannot be undone.
    """
    protos = {function: function_proto(function) for function in model.functions.values()}
    with_defaults = {function: proto for function, proto in protos.items() if proto.attribute_proto}
    calls = {node: node.callee for node in model.all_nodes() if node.callee in with_defaults}
    if any(call.has_reference for call in calls) or any(map(has_default_subgraph, with_defaults)):
        return False
    for call, callee in calls.items():
        assert callee is not None
        for default in with_defaults[callee].attribute_proto:
            if default.name not in call.attributes:
                edit.set_attribute(call, default.name, default)
    for proto in with_defaults.values():
        proto.attribute.extend(default.name for default in proto.attribute_proto)
        del proto.attribute_proto[:]
    return True
