"""Inline local functions, which models cannot hold before IR version 8."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto

from padcli._io.proto_walk import model_nodes, nodes_in, subgraphs_of
from padcli._io.utf8 import set_text, text
from padcli._ir.core import FunctionId, Model
from padcli._ir.from_proto import called_function, function_id
from padcli._ir.functions import bound_copy, reachable_roots
from padcli._legalize.table import version_at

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
    """Returns the number of calls. The index is spent afterwards."""
    proto, imported = model.proto, set(model.main.opsets)
    reachable = reachable_roots(model)
    for function in model.functions.values():
        for node in function.all_nodes() if function in reachable else ():
            if node.domain not in imported and not node.callee:
                imported.add(node.domain)
                set_text(proto.opset_import.add(version=node.opset), "domain", [node.domain])
    inliner = _Inliner(model)
    inliner.inline_in(proto.graph)
    del proto.functions[:]
    return inliner.calls


class _Inliner:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.functions = {function_id(function): function for function in model.proto.functions}
        self.node_names = {text(node.name) for node in model_nodes(model.proto)}
        self.calls = 0

    def inline_in(self, owner: GraphProto) -> None:
        nodes = list(self._flattened(list(owner.node), owner))
        del owner.node[:]
        owner.node.extend(nodes)

    def _flattened(self, nodes: Iterable[NodeProto], owner: GraphProto) -> Iterator[NodeProto]:
        for node in nodes:
            function = self.functions.get(called_function(node))
            if function is not None:
                yield from self._flattened(self._body_for(node, function, owner), owner)
                continue
            for attribute in node.attribute:
                for body in subgraphs_of(attribute):
                    self.inline_in(body)
            yield node

    def _body_for(
        self, call: NodeProto, function: FunctionProto, owner: GraphProto
    ) -> list[NodeProto]:
        self.calls += 1
        stem = text(call.name) or f"{text(function.name)}_{self.calls}"
        names, copies = _connections(call, function)
        inner = {text(name) for name in function.input} | {text(name) for name in function.output}
        # Defaults speak in the function's names, and what the call supplies in the caller's.
        given = {attribute.name: attribute for attribute in call.attribute}
        renamed = FunctionProto()
        renamed.CopyFrom(function)

        def rename(name: str) -> str:
            if name and name not in names:
                names[name] = self.model.new_name(f"{stem}/{name}")
            return names.get(name, "")

        rename_values(renamed.node, rename)
        for default in renamed.attribute_proto:
            for graph in subgraphs_of(default):
                rename_graph(graph, rename)
        body = bound_copy(renamed, given)
        for info in body.value_info:  # only element types hold for every call
            name = text(info.name)
            if name in names and name not in inner and info.type.tensor_type.elem_type:
                entry = owner.value_info.add()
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
            _hand_notes_over(call, body.node[-1])
        return list(body.node)

    def _free_node_name(self, stem: str) -> str:
        name, count = stem, 0
        while name in self.node_names:
            count += 1
            name = f"{stem}_{self.calls}_{count}"
        self.node_names.add(name)
        return name


def _connections(
    call: NodeProto, function: FunctionProto
) -> tuple[dict[str, str], list[tuple[str, str]]]:
    """The caller's name for each parameter, and the results that need an Identity."""
    names = dict.fromkeys(map(text, function.input), "")
    names.update(zip(map(text, function.input), map(text, call.input), strict=False))
    copies = []
    for inner, outer in zip(map(text, function.output), map(text, call.output), strict=False):
        if outer and inner in names:
            copies.append((inner, outer))
        elif outer:
            names[inner] = outer
    return names, copies


def _hand_notes_over(call: NodeProto, last: NodeProto) -> None:
    if call.name and not last.name:
        set_text(last, "name", [text(call.name)])
    if call.doc_string:
        notes = filter(None, (text(call.doc_string), text(last.doc_string)))
        set_text(last, "doc_string", ["\n".join(notes)])
    keys = {entry.key for entry in last.metadata_props}
    last.metadata_props.extend(entry for entry in call.metadata_props if entry.key not in keys)


def rename_values(nodes: Iterable[NodeProto], rename: Rename) -> None:
    for node in nodes:
        set_text(node, "input", [rename(text(name)) for name in node.input])
        set_text(node, "output", [rename(text(name)) for name in node.output])
        for attribute in node.attribute:
            for body in subgraphs_of(attribute):
                rename_graph(body, rename)


def rename_graph(graph: GraphProto, rename: Rename) -> None:
    sparse = [tensor.values for tensor in graph.sparse_initializer]
    named: list[ValueInfoProto | TensorProto] = [*graph.input, *graph.output, *graph.value_info]
    named += [*graph.initializer, *sparse]
    for entry in named:
        set_text(entry, "name", [rename(text(entry.name))])
    rename_values(graph.node, rename)


def remove_uncalled_functions(model: Model) -> list[str]:
    """Returns their names. The index is spent afterwards."""
    reachable, functions = reachable_roots(model), model.proto.functions
    uncalled = {key: None for key, graph in model.functions.items() if graph not in reachable}
    for index in reversed(range(len(functions))):
        if function_id(functions[index]) in uncalled:
            del functions[index]
    return [name for _, name, _ in uncalled]


def remove_overloads(proto: ModelProto) -> None:
    """Overloads arrive with IR version 10, so each gets a name of its own."""
    taken = {function_id(function)[:2] for function in proto.functions}
    names: dict[FunctionId, str] = {}
    for function in proto.functions:
        key = domain, stem, overload = function_id(function)
        if overload:
            name = f"{stem}_{overload}"
            while (domain, name) in taken:
                name += "_"
            taken.add((domain, name))
            names[key] = name
            set_text(function, "name", [name])
            function.ClearField("overload")
    for node in model_nodes(proto) if names else ():
        if new_name := names.get(called_function(node)):
            set_text(node, "op_type", [new_name])
            node.ClearField("overload")


def pass_defaults_explicitly(proto: ModelProto) -> bool:
    """Attribute defaults arrive with IR version 9, so each call spells them out instead.

    False, with no change, if a call forwards an attribute that may be absent, or a default is a
    graph: those need inlining.
    """
    functions = {function_id(f): f for f in proto.functions if f.attribute_proto}
    calls = [node for node in model_nodes(proto) if called_function(node) in functions]
    if any(attribute.ref_attr_name for call in calls for attribute in call.attribute) or any(
        subgraphs_of(default) for f in functions.values() for default in f.attribute_proto
    ):
        return False
    for call in calls:
        given = {attribute.name for attribute in call.attribute}
        defaults = functions[called_function(call)].attribute_proto
        call.attribute.extend(default for default in defaults if default.name not in given)
    for function in functions.values():
        function.attribute.extend(default.name for default in function.attribute_proto)
        del function.attribute_proto[:]
    return True
