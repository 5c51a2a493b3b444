"""The options of verification and of the gates. Each field declares its flag and settings key."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from padcli._options import Topic, option, parsers
from padcli.errors import UsageError

__all__ = ["Gates", "VerifyOptions"]

_Path = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class VerifyOptions:
    """How two models are run and compared."""

    # fmt: off
    # Each is what --inputs takes, or arrays by input name for one run.
    inputs: Sequence[_Path | Mapping[str, Any]] = option("--inputs [NAME=]PATH",
        parsers.NAMED_PATHS, (), Topic.VERIFYING,
        "Your samples: .npz, .npy, .pb or JSON files, or a folder of them.")
    verify_dims: Mapping[str, int] = option("--verify-dim NAME=N", parsers.DIMS, {},
        Topic.VERIFYING, "Verify at this size, and leave it free in the model.")
    input_ranges: Mapping[str, tuple[float, float]] = option("--input-range NAME:LOW,HIGH",
        parsers.RANGES, {}, Topic.VERIFYING, "Keep an input's generated values in this range.")
    runs: int | None = option("--runs N", parsers.INTEGER, None, Topic.VERIFYING,
        "Sets of inputs to generate. Default: 4, or none beside complete --inputs.")
    seed: int = option("--seed N", parsers.INTEGER, 0, Topic.VERIFYING,
        "For generated inputs. Default: 0.")
    rtol: float | None = option("--rtol X", parsers.NUMBER, None, Topic.VERIFYING,
        "Allowed difference, as a share of an output's largest magnitude.")
    atol: float | None = option("--atol X", parsers.NUMBER, None, Topic.VERIFYING,
        "Allowed difference on top of that. Default: 0.")
    min_snr: float | None = option("--min-snr DB", parsers.NUMBER, None, Topic.VERIFYING,
        "For a B of lower precision: the least signal-to-noise ratio of each output.",
        commands=("verify",))
    timeout: float | None = option("--timeout SECONDS", parsers.NUMBER, None, Topic.VERIFYING,
        "For each load and run. Default: 60, more for a large model.")
    custom_ops: Sequence[_Path] = option("--custom-ops LIBRARY", parsers.PATHS, (), Topic.VERIFYING,
        "A shared library of custom operators.")
    provider: str = option("--provider NAME", parsers.PROVIDER, "CPUExecutionProvider",
        Topic.VERIFYING, "The execution provider, or OpenVINO's device. Default: CPU.")
    provider_options: Mapping[str, str] = option("--provider-option KEY=VALUE", parsers.PAIRS, {},
        Topic.VERIFYING, "An option of that provider.")
    runtime: str | None = option("--runtime NAME", parsers.RUNTIME, None, Topic.VERIFYING,
        "Also check in onnxruntime, opencv, tract or openvino.")
    runtime_python: _Path | None = option("--runtime-python PATH", parsers.PATH, None,
        Topic.VERIFYING, "The Python or virtual environment that has that runtime.")
    save_repro: _Path | None = option("--save-repro DIR", parsers.PATH, None, Topic.VERIFYING,
        "Keep the node at fault in that runtime, as a model with its inputs.", is_setting=False)
    save_inputs: _Path | None = option("--save-inputs PATH", parsers.PATH, None, Topic.VERIFYING,
        "Keep the inputs that show a difference: a .npz or a folder.", is_setting=False)
    # fmt: on

    def __post_init__(self) -> None:
        for name in ("inputs", "custom_ops"):  # one item needs no list around it
            if isinstance(getattr(self, name), str | os.PathLike | Mapping):
                object.__setattr__(self, name, (getattr(self, name),))
        for name, least in (("runs", 1), ("seed", 0), ("rtol", 0), ("atol", 0)):
            number = getattr(self, name)
            if number is not None and not least <= number < math.inf:
                raise UsageError(f"--{name} must be a finite number of at least {least}")
        if self.timeout is not None and not 0 < self.timeout < math.inf:
            raise UsageError("--timeout must be a finite number of seconds above 0")
        if self.min_snr is not None and not math.isfinite(self.min_snr):
            raise UsageError("--min-snr must be a finite number of decibels")
        if not all(0 <= size < 2**63 for size in self.verify_dims.values()):
            raise UsageError("a size in --verify-dim must be from 0 to 2^63 - 1")
        for name, (low, high) in self.input_ranges.items():
            if not (low <= high and math.isfinite(high - low)):
                raise UsageError(f"--input-range {name} needs two finite numbers, the lower first")


@dataclass(frozen=True, kw_only=True)
class Gates:
    """Conditions that the result of `prepare` must meet."""

    # fmt: off
    # "Pad", or "com.microsoft.Attention" for another domain; `*` stands for any letters.
    forbid_ops: Sequence[str] = option("--forbid-op OP,...", parsers.OPERATORS, (), Topic.GATES,
        "Gate: the result must not hold these operators, as in Pad,com.microsoft.*")
    require_constant_pads: bool = option("--require-constant-pads/--no-require-constant-pads",
        parsers.SWITCH, False, Topic.GATES, "Gate: no Pad amounts computed at run time.")
    require_static_shapes: bool = option("--require-static-shapes/--no-require-static-shapes",
        parsers.SWITCH, False, Topic.GATES, "Gate: no dynamic size, and none that depends on data.")
    forbid_links: bool = option("--forbid-links/--no-forbid-links", parsers.SWITCH, False,
        Topic.GATES, "Gate: no symbolic link leads to the model or its data.")
    max_ir_version: int | None = option("--max-ir-version N", parsers.INTEGER, None, Topic.GATES,
        "Gate: the highest IR version.")
    # In bytes, external data included.
    max_size: int | None = option("--max-size SIZE", parsers.SIZE, None, Topic.GATES,
        "Gate: the largest result, as in 500MB.")
    # fmt: on

    def __post_init__(self) -> None:
        if isinstance(self.forbid_ops, str):
            object.__setattr__(self, "forbid_ops", (self.forbid_ops,))
