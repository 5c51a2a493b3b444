"""Refuse a graph that no transformation could work on, and check what one made."""

from __future__ import annotations

from collections.abc import Iterator

from onnx import AttributeProto, checker, defs

from padcli._io.limits import MAX_CALL_DEPTH, MAX_EXPANDED_NODES
from padcli._io.load import naming
from padcli._io.model_file import ModelFile
from padcli._io.proto_walk import nodes_in, subgraphs_of
from padcli._io.utf8 import text
from padcli._ir.core import Graph, Model, Node
from padcli._ir.from_proto import called_function, index_model
from padcli.errors import BadModelError

_SINGLE = defs.OpSchema.FormalParameterOption.Single
_VARIADIC = defs.OpSchema.FormalParameterOption.Variadic


def checked_model(file: ModelFile) -> Model:
    proto = file.proto
    with naming(file.label):
        if not proto.opset_import:
            if proto.ir_version >= 3:
                raise BadModelError("it imports no opset; the file may be truncated")
            proto.opset_import.add(version=1)  # what IR 1 and 2 implied
            proto.ir_version = 3
        model = index_model(proto, file.weights)
        _check_nodes(model)
        if model.functions:
            measured: dict[Graph, tuple[int, int] | None] = {}
            for root in model.roots:
                _expansion(root, measured, 0)
    return model


def _check_nodes(model: Model) -> None:
    """Most nodes repeat the form of an earlier one, so each form is checked once."""
    sound: set[object] = set()
    for node in model.all_nodes():
        inputs, outputs, attributes = node.inputs, node.outputs, node.attributes
        form = (
            node.domain,
            node.op,
            node.opset,
            tuple(map(bool, inputs)) if None in inputs else len(inputs),
            tuple(map(bool, outputs)) if None in outputs else len(outputs),
            len(node.proto.attribute) if attributes else 0,
            *[
                (name, a.type, a.ref_attr_name and node.graph.root)
                for name, a in attributes.items()
            ],
        )
        if form not in sound:
            if problem := form_problem(node):
                raise BadModelError(f"{node.op} node {node.label} {problem}")
            sound.add(form)
        if node.subgraphs and (problem := _subgraph_problem(node)):
            raise BadModelError(f"{node.op} node {node.label} {problem}")


def form_problem(node: Node) -> str | None:
    if not node.op:
        return "has no operator"
    if len(node.attributes) < len(node.proto.attribute):
        return "has an attribute twice"
    if not all(isinstance(name, str) for name in node.attributes):
        return "has an attribute whose name is not UTF-8"
    if node.has_reference and not node.graph.in_function:
        return "has an attribute reference, but is not in a function"
    if node.standard_op and node.opset <= 0:
        return "needs the default domain, which the model does not import"
    if callee := node.callee:
        fits = len(node.inputs) <= len(callee.inputs) and len(node.outputs) <= len(callee.outputs)
        return None if fits else "has more inputs or outputs than its function"
    schema = node.schema
    if schema is None or node.opset > _newest_known(node.domain):
        return None
    for kind, given, formals in (
        ("input", node.inputs, schema.inputs),
        ("output", node.outputs, schema.outputs),
    ):
        if any(given[len(formals) :]) and not (formals and formals[-1].option == _VARIADIC):
            return (
                f"has {len(given)} {kind}s, but takes at most {len(formals)} at opset {node.opset}"
            )
        for index, formal in enumerate(formals):
            needed = formal.option == _SINGLE or (formal.option == _VARIADIC and formal.min_arity)
            absent = index >= len(given) or (formal.option == _SINGLE and given[index] is None)
            if needed and absent:
                return f"lacks its {kind} {formal.name}"
    for name, formal_attribute in schema.attributes.items():
        attribute = node.attributes.get(name)
        if attribute is None and formal_attribute.required:
            return f"lacks its attribute {name}"
        wanted = str(formal_attribute.type).rpartition(".")[2]
        if attribute is not None and AttributeProto.AttributeType.Name(attribute.type) != wanted:
            return f"has an attribute {name} that is not of type {wanted.lower()}"
    return None


def _newest_known(domain: str) -> int:
    return int(defs.C.schema_version_map().get(domain, (0, 0))[1])


def _subgraph_problem(node: Node) -> str | None:
    spare_outputs = {"If": 0, "Scan": 0, "SequenceMap": 0, "Loop": 1}.get(node.standard_op)
    for subgraph in node.subgraphs if spare_outputs is not None else ():
        if len(subgraph.outputs) < len(node.outputs) + (spare_outputs or 0):
            return f"has more outputs than its {subgraph.attribute} gives"
    return None


def _expansion(
    graph: Graph, measured: dict[Graph, tuple[int, int] | None], depth: int
) -> tuple[int, int]:
    """The nodes of a graph with every call written out, and how deep it nests."""
    if graph in measured and measured[graph] is None:
        raise BadModelError(f"function {text(graph.proto.name)} calls itself, which ONNX forbids")
    if graph not in measured and depth <= MAX_CALL_DEPTH:
        measured[graph] = None
        count = height = 0
        for node in graph.nodes():
            inner = [*node.subgraphs, *filter(None, [node.callee])]
            sizes = [_expansion(each, measured, depth + 1) for each in inner]
            count += 1 + sum(size for size, _ in sizes)
            height = max([height, *(below + 1 for _, below in sizes)])
        for callee in _called_by_defaults(graph):
            size, below = _expansion(callee, measured, depth + 1)
            count, height = count + size, max(height, below + 1)
        measured[graph] = count, height
    count, height = measured.get(graph) or (0, 0)
    if depth + height > MAX_CALL_DEPTH:
        raise BadModelError(f"its functions nest past the limit of {MAX_CALL_DEPTH} levels")
    if count > MAX_EXPANDED_NODES:
        raise BadModelError(f"its functions expand past the limit of {MAX_EXPANDED_NODES:,} nodes")
    return count, height


def _called_by_defaults(graph: Graph) -> Iterator[Graph]:
    """A graph in a function's default attribute is not in the index, but may call functions."""
    for default in getattr(graph.proto, "attribute_proto", ()):
        for node in (node for subgraph in subgraphs_of(default) for node in nodes_in(subgraph)):
            if callee := graph.model.functions.get(called_function(node)):
                yield callee


def new_checker_error(edited: bytes, original: bytes) -> str | None:
    """What onnx's checker finds in the edited skeleton, unless it faulted the original too."""
    error = _checker_error(edited)
    return error if error and not _checker_error(original) else None


def _checker_error(skeleton: bytes) -> str | None:
    try:
        checker.check_model(skeleton)  # it skips stubs, whose locations start with "#"
    except (checker.ValidationError, ValueError, RuntimeError) as error:
        return " ".join(str(error).split())
    return None
