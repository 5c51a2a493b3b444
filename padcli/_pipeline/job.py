"""What to do with one model."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from padcli._defaults import DEFAULT_MAX_GROWTH, FOLDED_OPS
from padcli._options import Topic, option, parsers
from padcli.errors import UsageError
from padcli.options import Gates, VerifyOptions

Command = Literal["fold", "upgrade", "downgrade", "prepare", "verify", "inspect"]


@dataclass(frozen=True)
class Pins:
    """The sizes and values that the user fixes in a model's inputs."""

    # fmt: off
    dims: Mapping[str, int] = option("--dim NAME=N", parsers.DIMS, {}, Topic.PINS,
        "Pin a named dimension, as in batch=1.")
    shapes: Mapping[str, Sequence[int | None]] = option("--input-shape NAME:N,...", parsers.SHAPES,
        {}, Topic.PINS, "Pin an input's shape, as in x:1,3,?,224.")
    values: Mapping[str, Any] = option("--input-value NAME=VALUE", parsers.VALUES, {}, Topic.PINS,
        "Make an input constant: a literal, or a .npy file.")
    freeze_defaults: bool = option("--freeze-defaults/--no-freeze-defaults", parsers.SWITCH, False,
        Topic.PINS, "Make every input that has a default constant.")
    # fmt: on
    # Names that are an error if the model lacks them; the others are only a warning.
    must_match: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        in_shapes = [size for shape in self.shapes.values() for size in shape if size is not None]
        if not all(0 <= size < 2**63 for size in [*self.dims.values(), *in_shapes]):
            raise UsageError("a size in --dim or --input-shape must be from 0 to 2^63 - 1")

    def __bool__(self) -> bool:
        return bool(self.dims or self.shapes or self.values or self.freeze_defaults)


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """A command with all of its options, from the command line or from the API."""

    command: Command
    # fmt: off
    target: str | os.PathLike[str] | None = option("--target NAME[@VERSION]", parsers.TARGET, None,
        Topic.CONVERSION, "The runtime to prepare for: see `padcli targets`. Or a .toml file.",
        commands=("prepare", "inspect"))
    opset: int | None = option("--opset N", parsers.INTEGER, None, Topic.CONVERSION,
        "The opset that the target reads.")
    ir_version: int | None = option("--ir-version N", parsers.INTEGER, None, Topic.CONVERSION,
        "Lower the IR version to N at most.", commands=("downgrade", "prepare"))
    lower: Sequence[str] = option("--lower OP,...", parsers.OPERATORS, (), Topic.CONVERSION,
        "Spell these operators with simpler ones, at any opset.")
    simplify: bool = option("--simplify/--no-simplify", parsers.SWITCH, False, Topic.FOLDING,
        "Also fold all constants and size arithmetic, and drop no-op nodes.")
    ops: Sequence[str] = option("--ops OP,...", parsers.OPERATORS, FOLDED_OPS, Topic.FOLDING,
        "Fold only these of Pad, CenterCropPad, Cast.")
    max_growth: int = option("--max-growth SIZE", parsers.SIZE, DEFAULT_MAX_GROWTH, Topic.FOLDING,
        "How much one folded node may add. Default: 1MiB.")
    external_data: bool | None = option("--external-data/--no-external-data", parsers.SWITCH, None,
        Topic.WRITING, "Put the weights in a data file, or in the model. Default: as in the input.")
    verify: bool = option("--verify/--no-verify", parsers.SWITCH, True, Topic.WRITING,
        "Check the result in ONNX Runtime. Default: on.")
    strict: bool = option("--strict/--no-strict", parsers.SWITCH, False, Topic.VERIFYING,
        "Accept no difference, even on NaN, infinite or empty data.")
    allow_inconclusive: bool = option("--allow-inconclusive/--no-allow-inconclusive",
        parsers.SWITCH, False, Topic.VERIFYING, "Turn exit 3 into 0 with a warning.")
    # fmt: on
    pins: Pins = field(default_factory=Pins)
    verify_options: VerifyOptions = field(default_factory=VerifyOptions)
    gates: Gates = field(default_factory=Gates)
    check: bool = False  # write nothing; fail if the model would change
    hashes: bool = False
    keeps_replaced_data: bool = False  # for a caller that cleans up after all of its jobs

    def __post_init__(self) -> None:
        for name in ("ops", "lower"):  # one item needs no list around it
            if isinstance(getattr(self, name), str):
                object.__setattr__(self, name, (getattr(self, name),))
        for op in self.ops:
            if op not in FOLDED_OPS:
                raise UsageError(f"--ops takes {', '.join(FOLDED_OPS)}; not {op}")
        if self.max_growth < 0:
            raise UsageError("--max-growth must not be negative")
        if self.command != "verify" and self.verify_options.min_snr is not None:
            raise UsageError("min_snr is only for verify: a rewrite must keep the results")
        if self.command == "upgrade" and self.opset is None:
            raise UsageError("upgrade needs --opset N")
        if self.command == "downgrade" and self.opset is None and self.ir_version is None:
            raise UsageError("downgrade needs --opset N, --ir-version N, or both")
