"""Apply a job's rewrites to a model, in place."""

from __future__ import annotations

import collections
import dataclasses
from dataclasses import dataclass

from onnx import ModelProto

from padcli._analysis.infer import infer_scope
from padcli._io.model_file import Model
from padcli._io.proto_walk import model_nodes
from padcli._io.utf8 import is_default_domain, text
from padcli._ir.core import Graph
from padcli._ir.from_proto import index_model
from padcli._ir.input_shapes import apply_pins, describe_inputs, unmatched_pins
from padcli._ir.to_proto import commit
from padcli._ir.validate import checked_graph
from padcli._pipeline.job import Job, Pins
from padcli.errors import RefusedError, UsageError
from padcli.reports import ConvertReport, FoldReport

# The rewrites are imported where they are used: a command should not pay for another's start-up.


@dataclass(frozen=True)
class Transformed:
    before: dict[str, int]
    fold: FoldReport | None
    convert: ConvertReport | None
    warnings: tuple[str, ...]


def qualified_op(domain: str, op: str) -> str:
    return text(op) if is_default_domain(domain) else f"{text(domain)}.{text(op)}"


def count_operators(proto: ModelProto) -> dict[str, int]:
    return _tally([(node.domain, node.op_type) for node in model_nodes(proto)])


def _tally(operators: list[tuple[str, str]]) -> dict[str, int]:
    counts: collections.Counter[str] = collections.Counter()
    for key, count in collections.Counter(operators).items():
        counts[qualified_op(*key)] += count
    return dict(sorted(counts.items()))


def check_pins(model: Model, pins: Pins) -> tuple[str, ...]:
    """Raise or give a warning for each pin that names nothing in the model."""
    unmatched = unmatched_pins(model.proto, pins.dims, pins.shapes)
    for name, message in unmatched.items():
        if name in pins.must_match:
            raise UsageError(f"{message}; {describe_inputs(model.proto)}")
    return tuple(unmatched.values())


def transform(model: Model, job: Job) -> Transformed:
    if model.proto.training_info:
        raise RefusedError("it holds training graphs, which padcli does not rewrite")
    warnings = check_pins(model, job.pins)
    apply_pins(model.proto, job.pins.dims, job.pins.shapes)
    is_pinned = bool(job.pins) and not model.is_unchanged()
    graph = checked_graph(model)
    before = _tally([(node.domain, node.op) for node in graph.all_nodes()])
    folded = converted = None
    if job.command == "fold":
        folded = _fold(graph, job)
    elif job.command == "upgrade":
        converted = _upgrade(graph, job)
    elif job.command == "downgrade":
        converted = _downgrade(graph, job.opset, job.ir_version)
    else:
        folded, converted = _prepare(graph, job)
    if is_pinned:
        _declare_proven_output_sizes(_reindexed(graph))
    return Transformed(before, folded, converted, warnings)


def _reindexed(graph: Graph) -> Graph:
    return index_model(graph.proto, graph.weights)


def _fold(graph: Graph, job: Job) -> FoldReport:
    from padcli._fold import fold_graph

    return fold_graph(graph, ops=job.ops, max_growth=job.max_growth)


def _upgrade(graph: Graph, job: Job) -> ConvertReport:
    from padcli._convert.upgrade import upgrade_graph

    assert job.opset is not None
    return upgrade_graph(graph, job.opset)


def _downgrade(graph: Graph, opset: int | None, ir_version: int | None) -> ConvertReport:
    from padcli._convert.downgrade import downgrade_graph
    from padcli._fold import deduce

    return downgrade_graph(graph, opset, ir_version=ir_version, deduce=deduce)


def _prepare(graph: Graph, job: Job) -> tuple[FoldReport, ConvertReport | None]:
    first = _fold(graph, job)
    converted = _convert_either_way(graph, job)
    if converted is None:
        return first, None
    # A conversion adds Casts and Pads of its own, and a prepared model has nothing left to fold.
    second = _fold(_reindexed(graph), job)
    rewrites = collections.Counter(first.rewrites) + collections.Counter(second.rewrites)
    warnings = tuple(dict.fromkeys(first.warnings + second.warnings))
    return FoldReport(dict(rewrites), second.left, warnings), converted


def _convert_either_way(graph: Graph, job: Job) -> ConvertReport | None:
    source = graph.main.opsets.get("")
    report = None
    if job.opset is not None and source is not None and job.opset < source:
        return _downgrade(_reindexed(graph), job.opset, job.ir_version)
    if job.opset is not None and job.opset != source:
        report = _upgrade(_reindexed(graph), job)
    if job.ir_version is not None and graph.proto.ir_version > job.ir_version:
        lowered = _downgrade(_reindexed(graph), None, job.ir_version)
        if report is None:
            return lowered
        return dataclasses.replace(
            report,
            target_ir_version=lowered.target_ir_version,
            rewrites=report.rewrites | lowered.rewrites,
            warnings=report.warnings + lowered.warnings,
        )
    return report


def _declare_proven_output_sizes(graph: Graph) -> None:
    """A compiler that needs fixed input sizes wants the output sizes that follow from them."""
    from padcli._fold import deduce
    from padcli._fold.cleanup import mark_contradicted_declarations

    infer_scope(graph.main, deduce)
    mark_contradicted_declarations(graph.main)
    for info, value in zip(graph.proto.graph.output, graph.main.outputs, strict=True):
        dims = info.type.tensor_type.shape.dim
        if value.shape is not None and len(value.shape) == len(dims):
            for dim, size in zip(dims, value.shape, strict=True):
                if size is not None:
                    dim.dim_value = size
    commit(graph)
