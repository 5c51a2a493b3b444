"""Caveats: the kinds of edge input on which a rewrite may change a result, and their record."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import Enum


class Caveat(Enum):
    """What a user must be told of a rewrite. Each has a key for reports, and a warning's start."""

    NAN = "nan", "results can differ on NaN"
    INFINITY = "infinity", "results can differ on infinite values"
    EMPTY = "empty", "results can differ on empty tensors"
    SHORT_AXIS = (
        "short-axis",
        "results can differ if a free size is shorter than a window or a crop",
    )
    BROADCAST = "broadcast", "results can differ if a free size is a 1 that broadcasts"
    SHARED_NAME = "shared-name", "results can differ on input axes that share a name but not a size"
    KERNEL = "kernel", "results can differ where a runtime departs from the specification"
    # These change no result, so --strict lets them pass and they excuse no difference.
    QUANTIZATION_LOST = "quantization-lost", "quantisation is lost"
    WEIGHTS_GROW = "weights-grow", "the weights grow"

    def __init__(self, key: str, heading: str) -> None:
        self.key, self.heading = key, heading

    @property
    def changes_results(self) -> bool:
        return self not in (Caveat.QUANTIZATION_LOST, Caveat.WEIGHTS_GROW)


@dataclass(frozen=True)
class CaveatUse:
    """A caveat of the rewrite of one node. The names are those from before the rewrite."""

    caveat: Caveat
    detail: str  # what happens; it names no node, so that nodes can share it
    op: str
    label: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]


@dataclass
class CaveatLog:
    """The caveats that the rewrites of a model have used, and whether they may use any."""

    is_strict: bool = False
    uses: list[CaveatUse] = field(default_factory=list)
