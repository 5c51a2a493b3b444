"""What each job returns. `--json` prints the same fields."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class NodeGroup:
    """Nodes of one operator that share a reason: to be left, to block or to fail a gate."""

    op: str
    reason: str
    nodes: tuple[str, ...]
    hint: str | None = None  # the flag or step that would help


@dataclass(frozen=True)
class FoldReport:
    rewrites: dict[str, int] = field(default_factory=dict)  # "Pad into Conv": 3
    left: tuple[NodeGroup, ...] = ()  # every Pad, CenterCropPad and Cast that remains
    warnings: tuple[str, ...] = ()


@dataclass(frozen=True)
class Unrunnable:
    """Operators for which ONNX Runtime has no kernel at the target opset."""

    ops: tuple[str, ...]  # empty if it loads no model at that opset
    highest_opset: int


@dataclass(frozen=True)
class ConvertReport:
    source_opset: int | None  # None for a model that does not import the default domain
    target_opset: int | None
    source_ir_version: int
    target_ir_version: int
    rewrites: dict[str, int] = field(default_factory=dict)  # "Pad 2 to 11": 14
    warnings: tuple[str, ...] = ()
    unrunnable: Unrunnable | None = None
