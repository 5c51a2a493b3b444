"""The recipe for one set of generated inputs."""

from __future__ import annotations

from dataclasses import dataclass, field

from onnx import TypeProto

from padcli._verify.inputs.decoder import Call
from padcli._verify.inputs.sizes import Sizes, tensor_dims

STYLES = ("signed", "positive", "wide", "with zeros")  # by run


@dataclass(frozen=True)
class InputSpec:
    """Everything that decides a set of inputs."""

    seed: int
    run_index: int
    sizes: Sizes = field(default_factory=dict)
    rank: int = 2  # of inputs that declare none
    call: Call = "continuation"  # decides where masks have zeros, and what positions are
    is_typical: bool = False  # as real data is: no wide or special values
    overrides_defaults: bool = False
    # The rest is for when the model refuses the usual values.
    below: int | None = None  # a bound on all integers
    shift: int = 0  # added to those integers
    positive_only: bool = False  # nothing negative, zero or special

    @property
    def style(self) -> str:
        styles = STYLES[:2] if self.is_typical else STYLES
        return "positive" if self.positive_only else styles[self.run_index % len(styles)]

    def shape_of(self, name: str, kind: TypeProto) -> tuple[int, ...]:
        dims = tensor_dims(name, kind, self.rank)
        return tuple(size if isinstance(size, int) else self.sizes[str(size)] for size in dims)
