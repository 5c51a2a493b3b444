"""Apply a job's rewrites to a model, in place."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from padcli._io.model_file import ModelFile
from padcli._ir.core import Model
from padcli._ir.input_shapes import describe_inputs, unmatched_pins
from padcli._ir.validate import checked_model
from padcli._pipeline.job import Job, Pins
from padcli._pipeline.pinning import declare_pins, pin_inputs, unmatched_values
from padcli._spec.versions import MODERN_OPSET
from padcli.errors import RefusedError, UsageError
from padcli.reports import ConvertReport, FoldReport

if TYPE_CHECKING:
    from padcli._targets.target import Target

# The rewrites are imported where they are used: a command should not pay for another's start-up.


@dataclass(frozen=True)
class Transformed:
    """The rewritten model, and what was done to it."""

    model: Model
    before: dict[str, int]
    fold: FoldReport | None
    convert: ConvertReport | None
    warnings: tuple[str, ...]


def count_operators(model: Model) -> dict[str, int]:
    return dict(sorted(collections.Counter([n.qualified_op for n in model.all_nodes()]).items()))


def check_pins(file: ModelFile, pins: Pins) -> tuple[str, ...]:
    """Raise or give a warning for each pin that names nothing in the model."""
    unmatched = unmatched_pins(file.proto, pins.dims, pins.shapes) | unmatched_values(file, pins)
    for name, message in unmatched.items():
        if name in pins.must_match:
            raise UsageError(f"{message}; {describe_inputs(file.proto)}")
    return tuple(unmatched.values())


def transform(file: ModelFile, job: Job) -> Transformed:
    if file.proto.training_info:
        raise RefusedError("it holds training graphs, which padcli does not rewrite")
    warnings = check_pins(file, job.pins)
    sizes = pin_inputs(file, job.pins)
    is_pinned = bool(job.pins) and not file.is_unchanged()
    model = checked_model(file)
    model.caveats.is_strict = job.strict
    before = count_operators(model)
    folded = converted = None
    if job.command == "fold":
        folded = _fold(model, job)
    elif job.command == "upgrade":
        converted = _upgrade(model, job.opset, job.lower)
    elif job.command == "downgrade":
        converted = _downgrade(model, job.opset, job.ir_version, job.lower)
    elif job.target:
        folded, converted = _prepare_for_target(model, job)
    else:
        folded, converted = _prepare(model, job)
    if job.opset is not None and not (job.ir_version or job.target or job.command == "downgrade"):
        from padcli._legalize.ir_version import spare_ir_version

        warnings += tuple(filter(None, [spare_ir_version(model)]))
    needs_output_sizes = is_pinned or job.gates.require_static_shapes
    if needs_output_sizes or not job.check:  # for --check, tidier declarations alone are no change
        declare_pins(model, job.pins, sizes, needs_output_sizes)
    return Transformed(model, before, folded, converted, warnings)


def _fold(model: Model, job: Job, target: Target | None = None) -> FoldReport:
    from padcli._fold import fold_model

    return fold_model(
        model, ops=job.ops, max_growth=job.max_growth, simplify=job.simplify, target=target
    )


def _upgrade(model: Model, opset: int | None, lower: Sequence[str]) -> ConvertReport:
    from padcli._legalize.convert import check_lowerable, upgrade_model

    assert opset is not None
    return upgrade_model(model, opset, check_lowerable(lower))


def _downgrade(
    model: Model, opset: int | None, ir_version: int | None, lower: Sequence[str] = ()
) -> ConvertReport:
    from padcli._legalize.convert import check_lowerable, downgrade_model

    return downgrade_model(model, opset, ir_version, check_lowerable(lower))


def _prepare(model: Model, job: Job) -> tuple[FoldReport, ConvertReport | None]:
    first = _fold(model, job)
    converted = _convert_either_way(model, job)
    if converted is None:
        return first, None
    # A conversion adds Casts and Pads of its own, and a prepared model has nothing left to fold.
    return _both(first, _fold(model, job, _without_lowered(model, job))), converted


def _without_lowered(model: Model, job: Job) -> Target | None:
    from padcli._targets.target import Target

    return Target(model.default_opset or 0, lowered=frozenset(job.lower)) if job.lower else None


def _prepare_for_target(model: Model, job: Job) -> tuple[FoldReport, ConvertReport | None]:
    from padcli._legalize.for_target import convert_for
    from padcli._pipeline.targeting import target_of

    wanted = target_of(model, job)
    first = _fold(model, job, wanted)
    converted, target = convert_for(model, wanted, is_opset_fixed=job.opset is not None)
    versions = (converted.source_opset, converted.source_ir_version)
    if not converted.rewrites and versions == (converted.target_opset, converted.target_ir_version):
        return first, None
    folded = _both(first, _fold(model, job, target))
    # The fold may have made an operand constant, and so a form that the runtime lacks.
    if any(map(target.may_be_unsupported, model.all_nodes())):
        again, _ = convert_for(model, target, is_opset_fixed=True)
        rewrites = collections.Counter(converted.rewrites) + collections.Counter(again.rewrites)
        converted = dataclasses.replace(converted, rewrites=dict(rewrites))
        folded = _both(folded, _fold(model, job, target))
    return folded, converted


def _both(first: FoldReport, second: FoldReport) -> FoldReport:
    rewrites = collections.Counter(first.rewrites) + collections.Counter(second.rewrites)
    warnings = tuple(dict.fromkeys(first.warnings + second.warnings))
    return dataclasses.replace(second, rewrites=dict(rewrites), warnings=warnings)


def _convert_either_way(model: Model, job: Job) -> ConvertReport | None:
    source = model.main.opsets.get("")
    report = None
    if job.opset is not None and source is not None and job.opset < source:
        return _downgrade(model, job.opset, job.ir_version, job.lower)
    if job.lower or job.opset not in (None, source):
        report = _upgrade(model, job.opset or source or MODERN_OPSET, job.lower)
    if job.ir_version is not None and model.proto.ir_version > job.ir_version:
        lowered = _downgrade(model, None, job.ir_version)
        if report is None:
            return lowered
        return dataclasses.replace(
            report,
            target_ir_version=lowered.target_ir_version,
            rewrites=report.rewrites | lowered.rewrites,
            warnings=report.warnings + lowered.warnings,
        )
    return report
