"""The Python API: the commands as functions that print nothing and read no settings file."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict

from padcli._defaults import DEFAULT_MAX_GROWTH, FOLDED_OPS
from padcli._pipeline.job import Command, Job, Pins
from padcli.errors import CheckFailedError, UsageError
from padcli.options import Gates, VerifyOptions
from padcli.reports import InspectReport, ModelReport, VerifyReport

if sys.version_info >= (3, 11):
    from typing import Unpack
else:
    from typing_extensions import Unpack

if TYPE_CHECKING:
    from onnx import ModelProto

_Path: TypeAlias = "str | os.PathLike[str]"
_Model: TypeAlias = "_Path | ModelProto"
_Dims = Mapping[str, int]
_Shapes = Mapping[str, Sequence[int | None]]
_Values = Mapping[str, Any]


class _Pins(TypedDict, total=False):
    """The keywords that every function takes."""

    dims: _Dims | None
    input_shapes: _Shapes | None
    input_values: _Values | None
    freeze_defaults: bool | None


class _Common(_Pins, total=False):
    """The keywords that all four rewrites take."""

    verify: bool | VerifyOptions
    external_data: bool | None
    allow_inconclusive: bool
    strict: bool


def fold(
    model: _Model,
    output: _Path | None = None,
    *,
    simplify: bool = False,
    ops: Sequence[str] = FOLDED_OPS,
    max_growth: int = DEFAULT_MAX_GROWTH,
    **common: Unpack[_Common],
) -> ModelReport:
    """Fold Pad, CenterCropPad and Cast. Without `output`, the result is the report's `model`."""
    steps = {"simplify": simplify, "ops": ops, "max_growth": max_growth}
    return _run(model, output, common, command="fold", **steps)


def upgrade(
    model: _Model,
    output: _Path | None = None,
    *,
    opset: int,
    lower: Sequence[str] = (),
    **common: Unpack[_Common],
) -> ModelReport:
    """Rewrite a model for a newer opset."""
    return _run(model, output, common, command="upgrade", opset=opset, lower=lower)


def downgrade(
    model: _Model,
    output: _Path | None = None,
    *,
    opset: int | None = None,
    ir_version: int | None = None,
    lower: Sequence[str] = (),
    **common: Unpack[_Common],
) -> ModelReport:
    """Rewrite a model for an older opset, a lower IR version, or both."""
    steps = {"opset": opset, "ir_version": ir_version, "lower": lower}
    return _run(model, output, common, command="downgrade", **steps)


def prepare(
    model: _Model,
    output: _Path | None = None,
    *,
    target: str | os.PathLike[str] | None = None,
    opset: int | None = None,
    ir_version: int | None = None,
    lower: Sequence[str] = (),
    simplify: bool = False,
    ops: Sequence[str] = FOLDED_OPS,
    max_growth: int = DEFAULT_MAX_GROWTH,
    gates: Gates | None = None,
    check: bool = False,
    **common: Unpack[_Common],
) -> ModelReport:
    """Fold, convert either way, apply the gates, and verify against the original."""
    steps = {"opset": opset, "ir_version": ir_version, "lower": lower, "target": target}
    steps |= {"simplify": simplify, "ops": ops, "max_growth": max_growth}
    gates = gates or Gates()
    return _run(model, output, common, command="prepare", gates=gates, check=check, **steps)


def verify(
    a: _Model,
    b: _Model,
    options: VerifyOptions | None = None,
    *,
    dims: _Dims | None = None,
    input_shapes: _Shapes | None = None,
    input_values: _Values | None = None,
    freeze_defaults: bool | None = None,
    strict: bool = False,
) -> VerifyReport:
    """Compare two models. A difference is a verdict in the report, not an error."""
    from padcli._pipeline.verifying import verify_pair

    pins = dims, input_shapes, input_values, freeze_defaults
    job = _job("verify", *pins, verify=options or True, strict=strict)
    return verify_pair(_source(a), _source(b), job.pins, job.verify_options, strict=job.strict)[0]


def inspect(
    model: _Model,
    *,
    dims: _Dims | None = None,
    input_shapes: _Shapes | None = None,
    input_values: _Values | None = None,
    freeze_defaults: bool | None = None,
    target: str | os.PathLike[str] | None = None,
) -> InspectReport:
    """Describe a model, and what a fold or a conversion could do with it."""
    from padcli._pipeline.inspecting import inspect_model

    pins = dims, input_shapes, input_values, freeze_defaults
    return inspect_model(_source(model), _job("inspect", *pins, target=target))


def _check_keywords(function: str, given: Mapping[str, object], known: Any) -> None:
    if unknown := sorted(given.keys() - known.__optional_keys__):
        raise TypeError(f"{function}() got an unexpected keyword argument '{unknown[0]}'")


def _run(model: _Model, output: _Path | None, common: _Common, **fields: Any) -> ModelReport:
    from padcli._pipeline.run import run_job

    _check_keywords(fields["command"], common, _Common)
    job = _job(**fields, **common, hashes=True)
    report = run_job(_source(model), None if output is None else Path(output), job)
    if report.error:
        reasons = [group.reason for group in report.gate_failures]
        reasons += [report.verification.reason] if report.verification else []
        raise CheckFailedError("; ".join([f"{report.input}: {report.error}", *reasons]), report)
    return report


def _job(
    command: Command,
    dims: _Dims | None = None,
    input_shapes: _Shapes | None = None,
    input_values: _Values | None = None,
    freeze_defaults: bool | None = None,
    verify: bool | VerifyOptions = True,
    **fields: Any,
) -> Job:
    """Each keyword that is not named here is the field of Job with the same name."""
    dims, shapes, values = dims or {}, input_shapes or {}, input_values or {}
    options = verify if isinstance(verify, VerifyOptions) else VerifyOptions()
    named = {*dims, *shapes, *values, *options.verify_dims}
    must_match = frozenset(() if command == "prepare" else named)
    pins = Pins(dims, shapes, values, freeze_defaults or False, must_match)
    return Job(command=command, pins=pins, verify=bool(verify), verify_options=options, **fields)


def _source(model: _Model) -> Path | ModelProto:
    from onnx import ModelProto

    if isinstance(model, ModelProto):
        return model
    if isinstance(model, str | os.PathLike):
        return Path(model)
    raise UsageError(f"a model is a path or an onnx.ModelProto, not {type(model).__name__}")
