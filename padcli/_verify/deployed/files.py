"""A model as it was written, and a path at which a runtime can open it."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from onnx import ModelProto

from padcli._io import limits
from padcli._io.model_file import ModelFile
from padcli._io.save import Staged, staged
from padcli._io.tensors import to_array
from padcli._io.utf8 import text
from padcli._ir.input_shapes import interface_inputs
from padcli._verify.execute.sessions import Feeds


class WrittenModel:
    """A model as it was loaded, before verification pinned its inputs to sizes and values."""

    def __init__(self, pinned: ModelFile, label: str) -> None:
        self.file = pinned.original()
        self.label = label
        # None for a model in memory or in a text form, or a name that runtimes cannot take.
        is_usable = pinned.is_binary_file and str(Path(pinned.label).absolute()).isprintable()
        self.path = pinned.path if is_usable else None
        bound = _input_names(self.file.proto) - _input_names(pinned.proto)
        defaults = {tensor.name: tensor for tensor in self.file.proto.graph.initializer}
        self._pinned_values = {
            text(tensor.name): to_array(tensor, pinned.weights)
            for tensor in pinned.proto.graph.initializer
            if text(tensor.name) in bound and tensor != defaults.get(tensor.name)
        }

    def feeds(self, sample: Feeds) -> Feeds:
        """With the inputs that --input-value fixed, if this model still has them."""
        return feeds_for(self.file.proto, {**sample, **self._pinned_values})

    @contextlib.contextmanager
    def on_disk(self, temporary_folder: Path) -> Iterator[Path]:
        if self.path:
            yield self.path
        else:
            with staged_copy(self.file, temporary_folder) as copy:
                yield copy.path


def staged_copy(file: ModelFile, folder: Path) -> contextlib.AbstractContextManager[Staged]:
    """In one file if it is sure to fit, since some runtimes read no external data."""
    external = False if file.size < limits.MAX_MESSAGE_BYTES // 2 else None
    return staged(file, folder / "model.onnx", external)


def output_names(model: ModelProto) -> list[str]:
    return [text(output.name) for output in model.graph.output]


def feeds_for(model: ModelProto, feeds: Feeds) -> Feeds:
    """Those that the model takes."""
    names = _input_names(model)
    return {name: value for name, value in feeds.items() if name in names}


def _input_names(model: ModelProto) -> set[str]:
    return {text(value_info.name) for value_info in interface_inputs(model)}
