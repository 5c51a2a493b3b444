"""What a model holds, and what padcli could do with it. Nothing is written."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from onnx import ModelProto, ValueInfoProto

from padcli._fold import fold_model
from padcli._io.load import open_model
from padcli._io.model_file import ModelFile
from padcli._io.proto_walk import model_tensors
from padcli._io.utf8 import text
from padcli._ir.core import Model
from padcli._ir.fact import describe_type
from padcli._ir.input_shapes import interface_inputs
from padcli._ir.validate import checked_model
from padcli._legalize.nearest_opset import highest_opset, lowest_opset
from padcli._pipeline.files import describe_files, link_warnings
from padcli._pipeline.job import Job
from padcli._pipeline.load_faults import load_faults
from padcli._pipeline.pinning import pin_inputs
from padcli._pipeline.target_fit import target_fits
from padcli._pipeline.targeting import profile_of
from padcli._pipeline.transform import check_pins, count_operators
from padcli._targets.catalog import load_profile, names
from padcli._targets.profile import Profile
from padcli.errors import RefusedError
from padcli.reports import FoldReport, InspectReport, OpsetLimit, TargetFit


def inspect_model(source: Path | ModelProto, job: Job) -> InspectReport:
    pins, profiles = job.pins, [profile_of(job)] if job.target else map(load_profile, names())
    with open_model(source) as file:
        warnings = [*link_warnings(file), *check_pins(file, pins)]
        pin_inputs(file, pins)
        model, proto = checked_model(file), file.proto
        opsets = model.main.opsets
        weight_bytes = _weight_bytes(file)  # before a trial adds to the weights
        faults = load_faults(file, model)
        fold, after_fold = _trial_fold(model, warnings)
        lowest = highest = None
        if "" in opsets:
            lowest = _limit(model, lowest_opset, warnings)
            highest = _limit(model, highest_opset, warnings)
        targets, simplified = ((), None) if faults else _fits(model, list(profiles), warnings)
        if fold and simplified is not None:  # a trial finds more than the fold's own estimate
            removed = max(sum(after_fold.values()) - simplified, fold.simplify_would_remove)
            fold = replace(fold, simplify_would_remove=removed)
        return InspectReport(
            input=file.label,
            ir_version=proto.ir_version,
            opsets={domain or "ai.onnx": version for domain, version in opsets.items()},
            producer=f"{text(proto.producer_name)} {text(proto.producer_version)}".strip(),
            inputs=_described(interface_inputs(proto)),
            outputs=_described(proto.graph.output),
            operators=count_operators(model),
            functions=len(proto.functions),
            weight_bytes=weight_bytes,
            fold=fold,
            after_fold=after_fold,
            lowest=lowest,
            highest=highest,
            input_files=describe_files(file.weights.sources, job.hashes),
            faults=faults,
            targets=targets,
            warnings=tuple(dict.fromkeys(warnings)),
        )


def _described(infos: Iterable[ValueInfoProto]) -> dict[str, str]:
    return {text(info.name): describe_type(info.type) for info in infos}


def _weight_bytes(file: ModelFile) -> int:
    blobs = set(file.weights.blobs.values())
    inline = (t for t, _ in model_tensors(file.proto) if not file.weights.blob(t))
    return sum(map(len, blobs)) + sum(len(t.raw_data) or t.ByteSize() for t in inline)


def _trial_fold(model: Model, warnings: list[str]) -> tuple[FoldReport | None, dict[str, int]]:
    try:
        with model.journal.trial():
            return fold_model(model, dry_run=True), count_operators(model)
    except RefusedError as error:
        warnings.append(f"a fold would be refused: {error}")
        return None, {}


def _fits(
    model: Model, profiles: list[Profile], warnings: list[str]
) -> tuple[tuple[TargetFit, ...], int | None]:
    try:
        return target_fits(model, profiles)
    except RefusedError as error:
        warnings.append(f"it cannot be prepared for a target: {error}")
        return (), None


def _limit(
    model: Model, search: Callable[[Model], OpsetLimit], warnings: list[str]
) -> OpsetLimit | None:
    try:
        return search(model)
    except RefusedError as error:
        warnings.append(f"it cannot be converted: {error}")
        return None
