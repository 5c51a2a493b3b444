"""A model whose large tensors are on disk."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from onnx import ModelProto

from padcli._model.weights import Weights


@dataclass
class Model:
    proto: ModelProto  # the skeleton: large tensors are stubs into `weights`
    weights: Weights = field(default_factory=Weights)
    path: Path | None = None
    # Of the skeleton as it was read, if the file alone holds the model and can be copied as it is.
    pristine_digest: bytes | None = None

    @property
    def label(self) -> str:
        return str(self.path) if self.path else "the model"

    def copy(self) -> Model:
        """A skeleton of its own, on the same weights."""
        proto = ModelProto.FromString(self.proto.SerializeToString())
        return Model(proto, self.weights, self.path, self.pristine_digest)
