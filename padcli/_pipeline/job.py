"""What to do with one model."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from padcli._defaults import DEFAULT_MAX_GROWTH, FOLDED_OPS
from padcli.errors import UsageError
from padcli.options import Gates, VerifyOptions

Command = Literal["fold", "upgrade", "downgrade", "prepare"]


@dataclass(frozen=True)
class Pins:
    dims: Mapping[str, int] = field(default_factory=dict)
    shapes: Mapping[str, Sequence[int | None]] = field(default_factory=dict)
    # Names that are an error if the model lacks them; the others are only a warning.
    must_match: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        in_shapes = [size for shape in self.shapes.values() for size in shape if size is not None]
        if not all(0 <= size < 2**63 for size in [*self.dims.values(), *in_shapes]):
            raise UsageError("a size in --dim or --input-shape must be from 0 to 2^63 - 1")

    def __bool__(self) -> bool:
        return bool(self.dims or self.shapes)


@dataclass(frozen=True, kw_only=True)
class Job:
    command: Command
    opset: int | None = None
    ir_version: int | None = None
    ops: Sequence[str] = FOLDED_OPS
    max_growth: int = DEFAULT_MAX_GROWTH
    pins: Pins = field(default_factory=Pins)
    verify: VerifyOptions | None = field(default_factory=VerifyOptions)
    gates: Gates = field(default_factory=Gates)
    external_data: bool | None = None
    allow_inconclusive: bool = False
    check: bool = False  # write nothing; fail if the model would change
    hashes: bool = False
    other_inputs: Sequence[Path] = ()  # of the same run, whose data files must survive

    def __post_init__(self) -> None:
        for op in self.ops:
            if op not in FOLDED_OPS:
                raise UsageError(f"--ops takes {', '.join(FOLDED_OPS)}; not {op}")
        if self.max_growth < 0:
            raise UsageError("--max-growth must not be negative")
        if self.command == "upgrade" and self.opset is None:
            raise UsageError("upgrade needs --opset N")
        if self.command == "downgrade" and self.opset is None and self.ir_version is None:
            raise UsageError("downgrade needs --opset N, --ir-version N, or both")
