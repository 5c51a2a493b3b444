"""The versions that a model declares: opset imports and the IR version."""

from __future__ import annotations

from onnx import FunctionProto, GraphProto, ModelProto

from padcli._io.proto_walk import nodes_in, subgraphs_of
from padcli._io.utf8 import is_default_domain
from padcli._ir.from_proto import imported_opsets


def default_opset(model: ModelProto) -> int | None:
    """The model's import of the default domain; failing that, the lowest of its functions'."""
    own = imported_opsets(model.opset_import).get("")
    if own is not None:
        return own
    found = [imported_opsets(function.opset_import).get("") for function in model.functions]
    return min((opset for opset in found if opset is not None), default=None)


def set_default_opset(model: ModelProto, opset: int) -> None:
    """Update the imports of the model and of every function. Call it after the commit."""
    if not _update_import(model, opset):
        model.opset_import.add(domain="", version=opset)
    for function in model.functions:
        if not _update_import(function, opset) and any(
            is_default_domain(node.domain) for node in nodes_in(function)
        ):
            function.opset_import.add(domain="", version=opset)


def _update_import(owner: ModelProto | FunctionProto, opset: int) -> bool:
    entries = [entry for entry in owner.opset_import if is_default_domain(entry.domain)]
    for entry in entries:
        entry.version = opset
    return bool(entries)


def set_ir_version(model: ModelProto, version: int) -> None:
    """Call it after the commit. It does not take a model back to IR 3."""
    if model.ir_version < 4 <= version:
        _unlist_weights(model.graph)
        for node in list(nodes_in(model.graph)):
            for attribute in node.attribute:
                for subgraph in subgraphs_of(attribute):
                    _unlist_weights(subgraph)
    model.ir_version = version


def _unlist_weights(graph: GraphProto) -> None:
    """IR 3 lists its weights as inputs. From IR 4 that would let a caller override them."""
    weights = {tensor.name for tensor in graph.initializer}
    kept = [entry for entry in graph.input if entry.name not in weights]
    del graph.input[:]
    graph.input.extend(kept)
