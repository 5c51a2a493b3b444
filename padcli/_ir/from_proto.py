"""Build the index of a model, and refuse one whose names do not connect."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    OperatorSetIdProto,
    SparseTensorProto,
    TensorProto,
)

from padcli._io.utf8 import is_default_domain, text
from padcli._io.weights import Weights
from padcli._ir.core import FunctionId, Graph, Node, Scope, Value
from padcli.errors import BadModelError

_GRAPH, _GRAPHS = AttributeProto.GRAPH, AttributeProto.GRAPHS


def index_model(proto: ModelProto, weights: Weights | None = None) -> Graph:
    graph = Graph(proto, weights or Weights())
    graph.main = Scope(proto.graph, graph, imported_opsets(proto.opset_import))
    _fill(graph.main)
    for function in proto.functions:
        if function_id(function) in graph.functions:
            raise BadModelError(f"function {text(function.name)} is defined twice")
        graph.functions[function_id(function)] = index_function(function, graph)
    return graph


def index_function(function: FunctionProto, graph: Graph) -> Scope:
    """The scope is not entered in `graph.functions`."""
    scope = Scope(function, graph, graph.main.opsets | imported_opsets(function.opset_import))
    _fill(scope)
    return scope


def function_id(function: FunctionProto) -> FunctionId:
    domain = "" if is_default_domain(function.domain) else text(function.domain)
    return domain, text(function.name), text(function.overload)


def called_function(node: NodeProto) -> FunctionId:
    domain = "" if is_default_domain(node.domain) else text(node.domain)
    return domain, text(node.op_type), text(node.overload)


def imported_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {"" if is_default_domain(i.domain) else text(i.domain): i.version for i in imports}


def index_bodies(node: Node) -> None:
    bodies = []
    for name, attribute in node.attributes.items():
        kind = attribute.type
        if (kind == _GRAPH or kind == _GRAPHS) and not attribute.ref_attr_name:  # noqa: SIM109
            for body in [attribute.g] if kind == _GRAPH else attribute.graphs:
                opsets = node.scope.opsets | {node.domain: node.opset}
                bodies.append(Scope(body, node.scope.graph, opsets, node, text(name)))
    if bodies:
        node.bodies = tuple(bodies)
        for scope in bodies:
            _fill(scope)


def _fill(scope: Scope) -> None:
    # Slicing a repeated field is twice as fast as iterating over it.
    _define_inputs(scope)
    values, nodes = scope.values, [Node(proto, scope) for proto in scope.proto.node[:]]
    for node in nodes:
        for name in node.proto.output[:]:
            node.outputs.append(_define(scope, text(name), node) if name else None)

    in_order = True
    placed: set[Node | None] = {None}
    for node in nodes:
        for name in node.proto.input[:]:
            value = values.get(name) or (_resolve(scope, text(name), node) if name else None)
            node.inputs.append(value)
            if value is not None:
                value.readers[node] = None
                if value.producer not in placed and value.scope is scope:
                    in_order = False
        if node.attributes:
            index_bodies(node)
            in_order = in_order and (not node.bodies or placed.issuperset(_producers(node)))
        placed.add(node)
    link(scope, nodes if in_order else _sorted(nodes))
    scope.is_edited = not in_order

    for output in scope.proto.output:
        value = _resolve(scope, text(output if isinstance(output, str | bytes) else output.name))
        value.output_count += 1
        scope.outputs.append(value)
    scope.graph.names.update(values, (text(info.name) for info in scope.proto.value_info))
    for annotation in getattr(scope.proto, "quantization_annotation", ()):
        parameters = [entry.value for entry in annotation.quant_parameter_tensor_names]
        for name in [annotation.tensor_name, *parameters]:
            if annotated := scope.lookup(text(name)):
                annotated.is_annotated = True


def link(scope: Scope, nodes: list[Node]) -> None:
    previous = None
    for node in nodes:
        node.previous, node.next = previous, None
        if previous:
            previous.next = node
        previous = node
    scope.first, scope.last = (nodes[0] if nodes else None), previous


def _define_inputs(scope: Scope) -> None:
    proto = scope.proto
    is_graph = isinstance(proto, GraphProto)
    for entry in proto.input:
        name = text(entry if isinstance(entry, str | bytes) else entry.name)
        _define(scope, name).is_input = True
    declared = list(scope.values.values())
    if isinstance(proto, GraphProto):
        for tensor in proto.initializer[:]:
            _define_initializer(scope, text(tensor.name), tensor)
        for sparse in proto.sparse_initializer:
            _define_initializer(scope, text(sparse.values.name), sparse)
    if is_graph and scope.owner is None and scope.graph.proto.ir_version < 4:
        for value in declared:
            value.is_input = value.initializer is None
    scope.inputs = [value for value in declared if value.is_input]


def _define_initializer(scope: Scope, name: str, tensor: TensorProto | SparseTensorProto) -> None:
    value = scope.values.get(name)
    if value is None or value.initializer is not None:
        value = _define(scope, name)
    value.initializer = tensor


def _define(scope: Scope, name: str, producer: Node | None = None) -> Value:
    if name in scope.values:
        where = f" in {scope.path}" if scope.path else ""
        second = f", again by a {producer.op} node" if producer else ""
        raise BadModelError(f"the name {name} is defined twice{where}{second}")
    value = scope.values[name] = Value(name, scope, producer)
    return value


def _resolve(scope: Scope, name: str, reader: Node | None = None) -> Value:
    value = scope.lookup(name)
    if value is None:
        user = f"{reader.op} node {reader.label} reads" if reader else None
        user = user or f"{scope.path or 'the graph'} returns"
        raise BadModelError(f"{user} {name}, which no input, initializer or node defines")
    return value


def values_read(node: Node) -> Iterator[Value]:
    """The inputs of a node, and the outer values that its bodies read. May repeat."""
    yield from filter(None, node.inputs)
    for body in node.bodies:
        for inner in body.nodes():
            yield from (value for value in values_read(inner) if value.scope is not body)
        yield from (value for value in body.outputs if value.scope is not body)


def _producers(node: Node) -> list[Node]:
    """The nodes of the same scope that must run first."""
    return [v.producer for v in values_read(node) if v.producer and v.scope is node.scope]


def _sorted(nodes: list[Node]) -> list[Node]:
    """A running order that keeps the given one where it can."""
    finished: dict[Node, None] = {}
    for start in nodes:
        path = {} if start in finished else {start: iter(_producers(start))}
        while path:
            node = next(reversed(path))
            needed = next((other for other in path[node] if other not in finished), None)
            if needed is None:
                finished[path.popitem()[0]] = None
            elif needed in path:
                raise BadModelError(
                    f"the graph has a cycle: {needed.op} node {needed.label} "
                    "depends on its own output"
                )
            else:
                path[needed] = iter(_producers(needed))
    return list(finished)
