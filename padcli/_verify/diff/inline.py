"""Inline a model's local functions, so that their nodes can be matched and probed."""

from __future__ import annotations

from collections.abc import Iterable

from onnx import FunctionProto, ModelProto, NodeProto, checker

from padcli._io.proto_walk import nodes_in
from padcli._io.utf8 import set_text
from padcli._ir.from_proto import called_function, function_id, imported_opsets
from padcli._ir.functions import bound_copy


def inlined(model: ModelProto) -> ModelProto:
    """The model itself if that fails; its calls are then compared as wholes."""
    from onnx import inliner

    try:
        return inliner.inline_local_functions(_with_calls_bound(model))
    except (checker.ValidationError, RuntimeError, ValueError):
        return model


def _with_calls_bound(model: ModelProto) -> ModelProto:
    """onnx's inliner drops default attributes, and skips a function with imports of its own.

    So each kind of call gets a copy of its function with the attributes filled in, and with the
    model's imports, by which ONNX Runtime reads a body too.
    """
    result = ModelProto.FromString(model.SerializeToString())
    functions = {function_id(function): function for function in model.functions}
    for function in model.functions:
        known = imported_opsets(result.opset_import)
        result.opset_import.extend(
            entry
            for entry in function.opset_import
            if known.keys().isdisjoint(imported_opsets([entry]))
        )
    copies: dict[object, FunctionProto] = {}

    def bind(nodes: Iterable[NodeProto]) -> None:
        for node in list(nodes):
            identity = called_function(node)
            if identity not in functions:
                continue
            key = identity, *(attribute.SerializeToString() for attribute in node.attribute)
            if key not in copies:
                given = {attribute.name: attribute for attribute in node.attribute}
                copy = copies[key] = bound_copy(functions[identity], given)
                copy.overload = f"call_{len(copies)}"
                del copy.opset_import[:]
                copy.opset_import.extend(result.opset_import)
                bind(nodes_in(copy))
            set_text(node, "overload", [copies[key].overload])
            del node.attribute[:]

    bind(nodes_in(result.graph))
    del result.functions[:]
    result.functions.extend(copies.values())
    return result
