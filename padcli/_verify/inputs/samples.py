"""The user's samples, fitted to the first model, with what the report must say about them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from onnx import ModelProto

from padcli._io.utf8 import text
from padcli._ir.constants import read_constant
from padcli._ir.input_shapes import interface_inputs
from padcli._spec.dtypes import DATA_TYPES
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.inputs.generate import integer_limits
from padcli._verify.inputs.sample_paths import Sample, SampleReader
from padcli._verify.inputs.sample_types import MisfitError, converted, fits
from padcli._verify.inputs.sizes import tensor_dims
from padcli.errors import UsageError
from padcli.options import VerifyOptions
from padcli.reports import VerifyReport

__all__ = ["Sample", "Samples", "read_samples", "unmatched_verify_dims"]

_MAX_LISTED = 5


@dataclass
class Samples:
    """The samples to run, and remarks on how they were read."""

    feeds: list[Sample] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def added_to(self, report: VerifyReport) -> VerifyReport:
        return replace(
            report,
            samples=len(self.feeds),
            notes=(*self.notes, *report.notes),
            warnings=(*self.warnings, *report.warnings),
        )


def read_samples(info: ModelInfo, options: VerifyOptions) -> Samples:
    """Also checks the options that steer generated inputs. `info` has the user's pins in it."""
    reader, samples = SampleReader(info), Samples()
    _check_ranges(info, options, reader.names.description)
    unmatched = unmatched_verify_dims(info.proto, options)
    samples.warnings += unmatched.values()
    steered = [f"{n}={size}" for n, size in options.verify_dims.items() if n not in unmatched]
    if steered:
        samples.notes.append(f"the generated inputs have {_listed(steered)}, and no other size")
    if not options.inputs:
        return samples
    declared = {text(i.name): i.type for i in interface_inputs(info.file.original().proto)}
    remaining = {value.name for value in info.main.inputs}
    rounded: dict[str, None] = {}
    for sample in reader.read(options.inputs):
        for name, given in sample.items():
            try:
                sample[name], is_rounded = converted(given, declared[name])
            except MisfitError as misfit:
                raise UsageError(
                    f"--inputs: {name} in {sample.source} {misfit}; {reader.names.description}"
                ) from None
            if is_rounded:
                rounded[name] = None
        if reason := _conflict_with_pins(sample, info):
            reader.left_out.setdefault(reason, []).append(sample.source)
        else:
            values = {name: value for name, value in sample.items() if name in remaining}
            samples.feeds.append(Sample(values, sample.source))
    for reason, sources in reader.left_out.items():
        samples.warnings.append(f"--inputs: skipped {_listed(sources)}: {reason}")
    if not samples.feeds:
        samples.warnings.append("--inputs: no sample is left, so the inputs were generated")
    else:
        count = f"{len(samples.feeds):,} {'samples' if len(samples.feeds) > 1 else 'sample'}"
        changed = f"; the values for {_listed([*rounded])} were rounded to the model's type"
        samples.notes.append(f"{count} from --inputs{changed if rounded else ''}")
    if reader.expected_outputs:
        samples.notes.append(
            f"the expected outputs in your samples ({_listed([*reader.expected_outputs])}) are "
            f"not used: {info.label} is the reference"
        )
    return samples


def _conflict_with_pins(sample: Sample, info: ModelInfo) -> str | None:
    """Why a sample that the model takes is of no use once sizes and values are fixed."""
    for name, given in sample.items():
        value = info.main.values.get(name)
        if value is None or not isinstance(given, np.ndarray):
            continue
        if value.is_input and not fits(given, value.shape):
            pinned = ",".join("?" if size is None else str(size) for size in value.shape or ())
            return f"{name} is pinned to the shape [{pinned}]"
        fixed = None if value.is_input else read_constant(value)
        if fixed is not None and not np.array_equal(given, fixed):
            return f"{name} is fixed to another value"
    return None


def _listed(names: Sequence[str]) -> str:
    rest = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + (f" and {rest:,} more" if rest > 0 else "")


def _check_ranges(info: ModelInfo, options: VerifyOptions, description: str) -> None:
    inputs = {value.name: value for value in info.main.inputs}
    for name, (low, high) in options.input_ranges.items():
        if name not in inputs:
            raise UsageError(f"--input-range: there is no input {name}; {description}")
        row = DATA_TYPES.get(inputs[name].dtype)
        if row and row.kind not in ("float", "complex"):
            least, most = integer_limits(row)
            if row.kind == "string" or max(math.ceil(low), least) > min(high, most):
                raise UsageError(f"--input-range {name} holds no value of type {row.name}")


def unmatched_verify_dims(proto: ModelProto, options: VerifyOptions) -> dict[str, str]:
    """A message for each name in --verify-dim that is no free size of the model."""
    inputs = interface_inputs(proto)
    dims = [size for info in inputs for size in tensor_dims(text(info.name), info.type, rank=0)]
    labels = list(dict.fromkeys(size for size in dims if isinstance(size, str)))
    return {
        name: f"--verify-dim: no input has a free dimension named {name}; "
        f"the model has {_listed(labels) or 'none'}"
        for name in options.verify_dims
        if name not in labels
    }
