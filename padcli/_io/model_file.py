"""A model whose large tensors are on disk."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from onnx import ModelProto

from padcli._io.weights import Weights


@dataclass(frozen=True)
class ModelFile:
    """A model's messages, its weights on disk, and where it came from."""

    proto: ModelProto  # the skeleton: large tensors are stubs into `weights`
    weights: Weights
    as_loaded: bytes  # the skeleton before any edit
    path: Path | None = None
    is_binary_file: bool = False  # not text, and not a message handed to the API
    external_tensors: frozenset[str] = frozenset()  # by name; the small ones are embedded by now

    @property
    def label(self) -> str:
        return str(self.path) if self.path else "the model"

    @property
    def data_files(self) -> list[Path]:
        return [path for path in self.weights.sources if path != self.path]

    @property
    def size(self) -> int:
        """The bytes that the model took when it was loaded, weights included."""
        return len(self.as_loaded) + sum(map(len, self.weights.blobs.values()))

    def is_unchanged(self) -> bool:
        return self.proto.SerializeToString() == self.as_loaded

    def copy(self) -> ModelFile:
        """A skeleton of its own, on the same weights."""
        return replace(self, proto=ModelProto.FromString(self.proto.SerializeToString()))

    def original(self) -> ModelFile:
        """A copy of the model as it was loaded."""
        return replace(self, proto=ModelProto.FromString(self.as_loaded))
