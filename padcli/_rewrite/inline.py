"""Inline local functions, which models cannot hold before IR version 8."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from onnx import FunctionProto, GraphProto, NodeProto, TensorProto, ValueInfoProto

from padcli._io.proto_walk import nodes_in, subgraphs_of
from padcli._io.utf8 import set_text, text
from padcli._ir import edit
from padcli._ir.core import Graph, Model, Node, Value
from padcli._ir.functions import bound_copy, reachable_roots
from padcli._ir.to_proto import function_proto
from padcli._rewrite.imports import add_import
from padcli._spec.versions import version_at

Rename = Callable[[str], str]


def why_not_inlined(model: Model) -> str | None:
    """An inlined node is read with the model's imports, so they must mean the same to it."""
    imports, reachable = dict(model.main.opsets), reachable_roots(model)
    for key, function in model.functions.items():
        for node in function.all_nodes() if function in reachable else ():
            opset = imports.setdefault(node.domain, node.opset)
            if node.callee or opset == node.opset:
                continue
            if node.domain or version_at(node.op, opset) != version_at(node.op, node.opset):
                domain = node.domain or "ai.onnx"
                return f"function {key[1]} imports another version of {domain} than the model"
    return None


def inline_functions(model: Model) -> int:
    """Replace every call by the nodes of its function. Returns the number of calls."""
    reachable = reachable_roots(model)
    for function in model.functions.values():
        for node in function.all_nodes() if function in reachable else ():
            if node.domain not in model.main.opsets and not node.callee:
                add_import(model, node.domain, node.opset)
    inliner = _Inliner(model)
    inliner.inline_in(model.main)
    model.journal.set(model, "functions", {})
    return inliner.calls


class _Inliner:
    """Copies function bodies into the main graph, under names that start with the call's."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self.node_names = {text(node.proto.name) for node in model.all_nodes()}
        self.calls = 0

    def inline_in(self, graph: Graph) -> None:
        for node in graph.nodes():  # which meets the inserted nodes too
            if node.callee is None:
                for subgraph in node.subgraphs:
                    self.inline_in(subgraph)
                continue
            body, last = self._body_for(node, function_proto(node.callee)), node
            edit.remove_node(node)
            for proto in body:
                last = edit.insert_node(last, proto, *resolve_names(proto, graph), after=True)

    def _body_for(self, call: Node, function: FunctionProto) -> list[NodeProto]:
        self.calls += 1
        stem = text(call.proto.name) or f"{text(function.name)}_{self.calls}"
        names, copies = _connections(call, function)
        inner = {text(name) for name in function.input} | {text(name) for name in function.output}
        # Defaults speak in the function's names, and what the call supplies in the caller's.
        renamed = FunctionProto()
        renamed.CopyFrom(function)

        def rename(name: str) -> str:
            if name and name not in names:
                names[name] = self.model.new_name(f"{stem}/{name}")
            return names.get(name, "")

        rename_values(renamed.node, rename)
        for default in renamed.attribute_proto:
            for graph in subgraphs_of(default):
                _rename_graph(graph, rename)
        body = bound_copy(renamed, call.attributes)
        for info in body.value_info:  # only element types hold for every call
            name = text(info.name)
            if name in names and name not in inner and info.type.tensor_type.elem_type:
                entry = call.graph.proto.value_info.add()
                self.model.journal.record(call.graph.proto.value_info.pop)
                entry.type.tensor_type.elem_type = info.type.tensor_type.elem_type
                set_text(entry, "name", [names[name]])
        for source, result in copies:
            copy = body.node.add(op_type="Identity")
            set_text(copy, "input", [rename(source)])
            set_text(copy, "output", [result])
        for node in nodes_in(body):
            if node.name:
                set_text(node, "name", [self._free_node_name(f"{stem}/{text(node.name)}")])
        if body.node:
            _copy_metadata(call.proto, body.node[-1])
        return list(body.node)

    def _free_node_name(self, stem: str) -> str:
        name, count = stem, 0
        while name in self.node_names:
            count += 1
            name = f"{stem}_{self.calls}_{count}"
        self.node_names.add(name)
        return name


def _connections(
    call: Node, function: FunctionProto
) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """The caller's name for each parameter, and the results that need an Identity."""
    names = dict.fromkeys(map(text, function.input), "")
    arguments = [value.name if value else "" for value in call.inputs]
    results = [value.name if value else "" for value in call.outputs]
    names.update(zip(map(text, function.input), arguments, strict=False))
    copies = []
    for inner, outer in zip(map(text, function.output), results, strict=False):
        if outer and inner in names:
            copies.append((inner, outer))
        elif outer:
            names[inner] = outer
    return names, copies


def _copy_metadata(call: NodeProto, last: NodeProto) -> None:
    if call.name and not last.name:
        set_text(last, "name", [text(call.name)])
    if call.doc_string:
        notes = filter(None, (text(call.doc_string), text(last.doc_string)))
        set_text(last, "doc_string", ["\n".join(notes)])
    keys = {entry.key for entry in last.metadata_props}
    last.metadata_props.extend(entry for entry in call.metadata_props if entry.key not in keys)


def resolve_names(proto: NodeProto, graph: Graph) -> tuple[edit.Slots, edit.Slots]:
    """The inputs and outputs of a node that `rename_values` has made ready for this graph."""
    inputs = [graph.lookup(text(name)) if name else None for name in proto.input]
    outputs: list[Value | None] = []
    for name in map(text, proto.output):
        outputs.append((graph.values.get(name) or edit.define_value(graph, name)) if name else None)
    return inputs, outputs


def rename_values(nodes: Iterable[NodeProto], rename: Rename) -> None:
    for node in nodes:
        set_text(node, "input", [rename(text(name)) for name in node.input])
        set_text(node, "output", [rename(text(name)) for name in node.output])
        for attribute in node.attribute:
            for body in subgraphs_of(attribute):
                _rename_graph(body, rename)


def _rename_graph(graph: GraphProto, rename: Rename) -> None:
    sparse = [tensor.values for tensor in graph.sparse_initializer]
    named: list[ValueInfoProto | TensorProto] = [*graph.input, *graph.output, *graph.value_info]
    named += [*graph.initializer, *sparse]
    for entry in named:
        set_text(entry, "name", [rename(text(entry.name))])
    rename_values(graph.node, rename)
