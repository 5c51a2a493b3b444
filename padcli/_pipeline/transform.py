"""Apply a job's rewrites to a model, in place."""

from __future__ import annotations

import collections
import dataclasses
from dataclasses import dataclass

from onnx import ModelProto

from padcli._io.model_file import ModelFile
from padcli._io.proto_walk import model_nodes
from padcli._io.utf8 import is_default_domain, text
from padcli._ir.core import Model
from padcli._ir.from_proto import index_model
from padcli._ir.input_shapes import apply_pins, describe_inputs, unmatched_pins
from padcli._ir.to_proto import commit
from padcli._ir.validate import checked_model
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


def check_pins(file: ModelFile, pins: Pins) -> tuple[str, ...]:
    """Raise or give a warning for each pin that names nothing in the model."""
    unmatched = unmatched_pins(file.proto, pins.dims, pins.shapes)
    for name, message in unmatched.items():
        if name in pins.must_match:
            raise UsageError(f"{message}; {describe_inputs(file.proto)}")
    return tuple(unmatched.values())


def transform(file: ModelFile, job: Job) -> Transformed:
    if file.proto.training_info:
        raise RefusedError("it holds training graphs, which padcli does not rewrite")
    warnings = check_pins(file, job.pins)
    apply_pins(file.proto, job.pins.dims, job.pins.shapes)
    is_pinned = bool(job.pins) and not file.is_unchanged()
    model = checked_model(file)
    before = _tally([(node.domain, node.op) for node in model.all_nodes()])
    folded = converted = None
    if job.command == "fold":
        folded = _fold(model, job)
    elif job.command == "upgrade":
        converted = _upgrade(model, job)
    elif job.command == "downgrade":
        converted = _downgrade(model, job.opset, job.ir_version)
    else:
        folded, converted = _prepare(model, job)
    if is_pinned:
        _declare_proven_output_sizes(_reindexed(model))
    return Transformed(before, folded, converted, warnings)


def _reindexed(model: Model) -> Model:
    return index_model(model.proto, model.weights)


def _fold(model: Model, job: Job) -> FoldReport:
    from padcli._fold import fold_model

    return fold_model(model, ops=job.ops, max_growth=job.max_growth)


def _upgrade(model: Model, job: Job) -> ConvertReport:
    from padcli._legalize.upgrade import upgrade_model

    assert job.opset is not None
    return upgrade_model(model, job.opset)


def _downgrade(model: Model, opset: int | None, ir_version: int | None) -> ConvertReport:
    from padcli._legalize.downgrade import downgrade_model

    return downgrade_model(model, opset, ir_version=ir_version)


def _prepare(model: Model, job: Job) -> tuple[FoldReport, ConvertReport | None]:
    first = _fold(model, job)
    converted = _convert_either_way(model, job)
    if converted is None:
        return first, None
    # A conversion adds Casts and Pads of its own, and a prepared model has nothing left to fold.
    second = _fold(_reindexed(model), job)
    rewrites = collections.Counter(first.rewrites) + collections.Counter(second.rewrites)
    warnings = tuple(dict.fromkeys(first.warnings + second.warnings))
    return FoldReport(dict(rewrites), second.left, warnings), converted


def _convert_either_way(model: Model, job: Job) -> ConvertReport | None:
    source = model.main.opsets.get("")
    report = None
    if job.opset is not None and source is not None and job.opset < source:
        return _downgrade(_reindexed(model), job.opset, job.ir_version)
    if job.opset is not None and job.opset != source:
        report = _upgrade(_reindexed(model), job)
    if job.ir_version is not None and model.proto.ir_version > job.ir_version:
        lowered = _downgrade(_reindexed(model), None, job.ir_version)
        if report is None:
            return lowered
        return dataclasses.replace(
            report,
            target_ir_version=lowered.target_ir_version,
            rewrites=report.rewrites | lowered.rewrites,
            warnings=report.warnings + lowered.warnings,
        )
    return report


def _declare_proven_output_sizes(model: Model) -> None:
    """A compiler that needs fixed input sizes wants the output sizes that follow from them."""
    from padcli._analysis.analysis import Analysis
    from padcli._fold.cleanup import mark_contradicted_declarations

    Analysis().run_on_graph(model.main)
    mark_contradicted_declarations(model.main)
    for info, value in zip(model.proto.graph.output, model.main.outputs, strict=True):
        dims = info.type.tensor_type.shape.dim
        if value.shape is not None and len(value.shape) == len(dims):
            for dim, size in zip(dims, value.shape, strict=True):
                if size is not None:
                    dim.dim_value = size
    commit(model)
