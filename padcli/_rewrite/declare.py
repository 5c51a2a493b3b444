"""Write what is proven into a model's declared shapes."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection, Iterator

from onnx import GraphProto, TensorShapeProto, TypeProto, ValueInfoProto

from padcli._analysis.analysis import Analysis, forget_facts
from padcli._io.utf8 import set_text, text
from padcli._ir.core import Graph, Model, Value
from padcli._ir.to_proto import commit
from padcli._rewrite.value_info import mark_contradicted_declarations


def declare_proven_shapes(graph: Graph) -> None:
    """Give each computed value of a graph and its subgraphs a value_info. It cannot be undone.

    What is declared already stays where nothing is proven, as after a custom operator.
    """
    assert isinstance(graph.proto, GraphProto)
    declared = {text(info.name): info for info in graph.proto.value_info}
    for node in graph.nodes():
        for value in node.outputs if node.op != "Constant" else ():
            if value is not None and value.shape is not None and not value.is_output:
                _declare(graph.proto, declared.get(value.name), value)
        for subgraph in node.subgraphs:
            declare_proven_shapes(subgraph)
    if graph.is_main:
        for info, value in zip(graph.proto.output, graph.outputs, strict=True):
            _fill_in_sizes(info, value)


def _declare(graph: GraphProto, info: ValueInfoProto | None, value: Value) -> None:
    if info is None:
        info = graph.value_info.add()
        set_text(info, "name", [value.name])
    if value.is_stale or not info.type.tensor_type.HasField("shape"):
        info.type.CopyFrom(value.fact.proto)
        value.graph.model.stale_values.pop(value, None)
    else:
        _fill_in_sizes(info, value)


def _fill_in_sizes(info: ValueInfoProto, value: Value) -> None:
    dims = info.type.tensor_type.shape.dim
    if value.shape is not None and len(value.shape) == len(dims):
        for dim, size in zip(dims, value.shape, strict=True):
            if size is not None:
                dim.dim_value = size


def correct_declarations(model: Model) -> None:
    """Drop the declared shapes that the proven ones contradict, and commit."""
    forget_facts(model)
    Analysis().run_on_graph(model.main)
    if mark_contradicted_declarations(model.main):
        commit(model)


def declare_pinned_sizes(model: Model, names: Collection[str], is_newly_pinned: bool) -> None:
    """Replace the names of pinned sizes by numbers, or by unknown sizes, and commit.

    Once every input has a fixed shape, no name can stand for a size that the caller chooses.
    """
    inputs = (dim for info in model.proto.graph.input for dim in _dims(info.type))
    is_all_fixed = all(dim.HasField("dim_value") and dim.dim_value >= 0 for dim in inputs)
    # Exporters also write formulas, such as `2*batch` or `(height//4)`.
    mention = re.compile("|".join(rf"(?<![\w.]){re.escape(name)}(?![\w.])" for name in names))

    @functools.cache
    def is_pinned(name: str) -> bool:
        return bool(names and mention.search(text(name)))

    named = [
        (graph, info, labelled)
        for graph in model.all_graphs()
        for info in _declarations(graph)
        if (labelled := [dim for dim in _dims(info.type) if dim.dim_param])
    ]
    is_mentioned = any(is_pinned(dim.dim_param) for _, _, dims in named for dim in dims)
    is_outdated = is_mentioned if names else is_all_fixed and bool(named)
    if not is_newly_pinned and not is_outdated:
        return
    forget_facts(model)
    Analysis().run_on_graph(model.main)
    for graph, info, labelled in named:
        if (value := graph.lookup(text(info.name))) and not value.is_input:
            _fill_in_sizes(info, value)
        for dim in labelled:
            if dim.dim_param and (is_all_fixed or is_pinned(dim.dim_param)):
                dim.ClearField("dim_param")
    mark_contradicted_declarations(model.main)
    for info, output in zip(model.proto.graph.output, model.main.outputs, strict=True):
        _fill_in_sizes(info, output)
    commit(model)


def _declarations(graph: Graph) -> list[ValueInfoProto]:
    """All but those of the model's inputs."""
    infos = list(graph.proto.value_info)
    if isinstance(graph.proto, GraphProto):
        infos += [*graph.proto.output, *(graph.proto.input if graph.owner else ())]
    return infos


def _dims(kind: TypeProto) -> Iterator[TensorShapeProto.Dimension]:
    """Of a tensor, or of the tensors inside a sequence, optional or map."""
    field = kind.WhichOneof("value")
    if field in ("tensor_type", "sparse_tensor_type"):
        yield from getattr(kind, field).shape.dim
    elif field in ("sequence_type", "optional_type"):
        yield from _dims(getattr(kind, field).elem_type)
    elif field == "map_type":
        yield from _dims(kind.map_type.value_type)
