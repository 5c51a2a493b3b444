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
from padcli._ir.core import FunctionId, Graph, Model, Node, Value
from padcli.errors import BadModelError

_GRAPH, _GRAPHS = AttributeProto.GRAPH, AttributeProto.GRAPHS


def index_model(proto: ModelProto, weights: Weights | None = None) -> Model:
    model = Model(proto, weights or Weights())
    model.main = Graph(proto.graph, model, imported_opsets(proto.opset_import))
    _fill(model.main)
    for function in proto.functions:
        if function_id(function) in model.functions:
            raise BadModelError(f"function {text(function.name)} is defined twice")
        model.functions[function_id(function)] = index_function(function, model)
    return model


def index_function(function: FunctionProto, model: Model) -> Graph:
    """The graph is not entered in `graph.functions`."""
    graph = Graph(function, model, model.main.opsets | imported_opsets(function.opset_import))
    _fill(graph)
    return graph


def read_imports(model: Model) -> None:
    """Put every graph and node in the opsets that the messages now import."""
    imported = imported_opsets(model.proto.opset_import)
    for graph in model.all_graphs():
        own = graph.root.proto.opset_import if isinstance(graph.root.proto, FunctionProto) else ()
        graph.opsets = imported | imported_opsets(own)
        for node in graph.nodes():
            node.opset = graph.opsets.get(node.domain, 0)


def function_id(function: FunctionProto) -> FunctionId:
    domain = "" if is_default_domain(function.domain) else text(function.domain)
    return domain, text(function.name), text(function.overload)


def called_function(node: NodeProto) -> FunctionId:
    domain = "" if is_default_domain(node.domain) else text(node.domain)
    return domain, text(node.op_type), text(node.overload)


def imported_opsets(imports: Iterable[OperatorSetIdProto]) -> dict[str, int]:
    return {"" if is_default_domain(i.domain) else text(i.domain): i.version for i in imports}


def index_subgraphs(node: Node) -> None:
    subgraphs = []
    for name, attribute in node.attributes.items():
        kind = attribute.type
        if (kind == _GRAPH or kind == _GRAPHS) and not attribute.ref_attr_name:  # noqa: SIM109
            for subgraph in [attribute.g] if kind == _GRAPH else attribute.graphs:
                opsets = node.graph.opsets | {node.domain: node.opset}
                subgraphs.append(Graph(subgraph, node.graph.model, opsets, node, text(name)))
    if subgraphs:
        node.subgraphs = tuple(subgraphs)
        for graph in subgraphs:
            _fill(graph)


def _fill(graph: Graph) -> None:
    # Slicing a repeated field is twice as fast as iterating over it.
    _define_inputs(graph)
    values, nodes = graph.values, [Node(proto, graph) for proto in graph.proto.node[:]]
    for node in nodes:
        for name in node.proto.output[:]:
            node.outputs.append(_define(graph, text(name), node) if name else None)

    in_order = True
    placed: set[Node | None] = {None}
    for node in nodes:
        for name in node.proto.input[:]:
            value = values.get(name) or (_resolve(graph, text(name), node) if name else None)
            node.inputs.append(value)
            if value is not None:
                value.consumers[node] = None
                if value.producer not in placed and value.graph is graph:
                    in_order = False
        if node.attributes:
            index_subgraphs(node)
            in_order = in_order and (not node.subgraphs or placed.issuperset(_producers(node)))
        placed.add(node)
    _link(graph, nodes if in_order else _sorted(nodes))
    graph.is_edited = not in_order

    for output in graph.proto.output:
        value = _resolve(graph, text(output if isinstance(output, str | bytes) else output.name))
        value.output_count += 1
        graph.outputs.append(value)
    graph.model.names.update(values, (text(info.name) for info in graph.proto.value_info))
    for annotation in getattr(graph.proto, "quantization_annotation", ()):
        parameters = [entry.value for entry in annotation.quant_parameter_tensor_names]
        for name in [annotation.tensor_name, *parameters]:
            if annotated := graph.lookup(text(name)):
                annotated.is_annotated = True


def _link(graph: Graph, nodes: list[Node]) -> None:
    previous = None
    for node in nodes:
        node.previous, node.next = previous, None
        if previous:
            previous.next = node
        previous = node
    graph.first, graph.last = (nodes[0] if nodes else None), previous


def _define_inputs(graph: Graph) -> None:
    proto = graph.proto
    is_graph = isinstance(proto, GraphProto)
    for entry in proto.input:
        name = text(entry if isinstance(entry, str | bytes) else entry.name)
        _define(graph, name).is_input = True
    declared = list(graph.values.values())
    if isinstance(proto, GraphProto):
        for tensor in proto.initializer[:]:
            _define_initializer(graph, text(tensor.name), tensor)
        for sparse in proto.sparse_initializer:
            _define_initializer(graph, text(sparse.values.name), sparse)
    if is_graph and graph.owner is None and graph.model.proto.ir_version < 4:
        for value in declared:
            value.is_input = value.initializer is None
    graph.inputs = [value for value in declared if value.is_input]


def _define_initializer(graph: Graph, name: str, tensor: TensorProto | SparseTensorProto) -> None:
    value = graph.values.get(name)
    if value is None or value.initializer is not None:
        value = _define(graph, name)
    value.initializer = tensor


def _define(graph: Graph, name: str, producer: Node | None = None) -> Value:
    if name in graph.values:
        where = f" in {graph.path}" if graph.path else ""
        second = f", again by a {producer.op} node" if producer else ""
        raise BadModelError(f"the name {name} is defined twice{where}{second}")
    value = graph.values[name] = Value(name, graph, producer)
    return value


def _resolve(graph: Graph, name: str, consumer: Node | None = None) -> Value:
    value = graph.lookup(name)
    if value is None:
        user = f"{consumer.op} node {consumer.label} reads" if consumer else None
        user = user or f"{graph.path or 'the graph'} returns"
        raise BadModelError(f"{user} {name}, which no input, initializer or node defines")
    return value


def values_read(node: Node) -> Iterator[Value]:
    """The inputs of a node, and the outer values that its subgraphs read. May repeat."""
    yield from filter(None, node.inputs)
    for subgraph in node.subgraphs:
        for inner in subgraph.nodes():
            yield from (value for value in values_read(inner) if value.graph is not subgraph)
        yield from (value for value in subgraph.outputs if value.graph is not subgraph)


def _producers(node: Node) -> list[Node]:
    """The nodes of the same graph that must run first."""
    return [v.producer for v in values_read(node) if v.producer and v.graph is node.graph]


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
