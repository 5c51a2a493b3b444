"""Options that several jobs share. Each field is the flag of the same name."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from padcli.errors import UsageError

__all__ = ["Gates", "VerifyOptions"]

_Path = str | os.PathLike[str]


@dataclass(frozen=True, kw_only=True)
class VerifyOptions:
    # What --inputs takes (a file, a folder or "NAME=FILE"), or arrays by input name for one run.
    inputs: Sequence[_Path | Mapping[str, Any]] = ()
    input_ranges: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    runs: int | None = None
    seed: int = 0
    rtol: float | None = None
    atol: float | None = None
    timeout: float | None = None
    custom_ops: Sequence[_Path] = ()
    provider: str = "CPUExecutionProvider"
    save_inputs: _Path | None = None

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
        for name, (low, high) in self.input_ranges.items():
            if not (low <= high and math.isfinite(high - low)):
                raise UsageError(f"--input-range {name} needs two finite numbers, the lower first")


@dataclass(frozen=True, kw_only=True)
class Gates:
    forbid_ops: Sequence[str] = ()  # "Pad", or "com.microsoft.Attention" for another domain
    require_constant_pads: bool = False
    max_ir_version: int | None = None
    max_size: int | None = None  # bytes, external data included

    def __post_init__(self) -> None:
        if isinstance(self.forbid_ops, str):
            object.__setattr__(self, "forbid_ops", (self.forbid_ops,))
