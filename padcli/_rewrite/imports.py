"""Change the versions that a model declares: its opset imports and its IR version."""

from __future__ import annotations

from onnx import FunctionProto, GraphProto, ModelProto

from padcli._io.utf8 import is_default_domain, set_text, text
from padcli._ir.core import Graph, Model
from padcli._ir.from_proto import read_imports


def add_import(model: Model, domain: str, version: int) -> None:
    imports = model.proto.opset_import
    model.journal.record(read_imports, model)
    model.journal.record(imports.pop)
    set_text(imports.add(version=version), "domain", [domain])
    read_imports(model)


def set_default_opset(model: Model, opset: int) -> None:
    """For the model and every function, once all their nodes are legal there."""
    for root in model.roots:
        imports = _importer(root).opset_import
        entries = [entry for entry in imports if is_default_domain(entry.domain)]
        for entry in entries:
            entry.version = opset
        if not entries and (root.is_main or any(not node.domain for node in root.all_nodes())):
            imports.add(domain="", version=opset)
    read_imports(model)


def lower_import(model: Model, domain: str, version: int) -> None:
    for root in model.roots:
        for entry in _importer(root).opset_import:
            if entry.domain == domain:
                entry.version = min(version, entry.version)
    read_imports(model)


def drop_unused_imports(model: Model) -> int:
    """Returns how many domains the model no longer imports. The default domain always stays."""
    for function in model.functions.values():
        _keep_imports(function, {node.domain for node in function.all_nodes()})
    used = {node.domain for node in model.all_nodes()}
    return _keep_imports(model.main, used | {domain for domain, _, _ in model.functions})


def _keep_imports(root: Graph, used: set[str]) -> int:
    entries = _importer(root).opset_import
    count = len(entries)
    for index in reversed(range(count)):
        domain = text(entries[index].domain)
        if domain not in used and not is_default_domain(domain) and len(entries) > 1:
            del entries[index]
    return count - len(entries)


def _importer(root: Graph) -> ModelProto | FunctionProto:
    return root.proto if isinstance(root.proto, FunctionProto) else root.model.proto


def raise_ir_version(model: Model, version: int) -> None:
    if model.proto.ir_version < 4 <= version:
        for graph in model.all_graphs():
            _unlist_weights(graph)
    model.proto.ir_version = max(version, model.proto.ir_version)


def _unlist_weights(graph: Graph) -> None:
    """IR 3 lists its weights as inputs. From IR 4 that would let a caller override them."""
    for value in graph.inputs:
        value.is_input = value.initializer is None
    graph.inputs = [value for value in graph.inputs if value.is_input]
    if isinstance(graph.proto, GraphProto):
        kept = [entry for entry in graph.proto.input if graph.values[text(entry.name)].is_input]
        del graph.proto.input[:]
        graph.proto.input.extend(kept)
