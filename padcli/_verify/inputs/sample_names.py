"""Which input an array of the user's is meant for, by its key or its file's name."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from padcli._io.model_file import ModelFile
from padcli._io.utf8 import text
from padcli._ir.input_shapes import describe_inputs, interface_inputs
from padcli.errors import UsageError

_EXPECTED = re.compile(r"(expected|outputs?|expected_outputs?)(_?\d+)?", re.IGNORECASE)
_POSITIONAL = re.compile(r"(arr|input)_(\d+)")  # by np.savez, and in ONNX's test data
_NUMBERED = (r"(?P<name>.+?)_?(?P<number>\d+)", r"(?P<number>\d+)_(?P<name>.+)")


class InputNames:
    """The interface that the samples were saved for: the model's, before any option changed it."""

    def __init__(self, file: ModelFile) -> None:
        proto = file.original().proto
        defaults = {text(tensor.name) for tensor in proto.graph.initializer}
        self.inputs = [text(info.name) for info in interface_inputs(proto)]
        self.required = [name for name in self.inputs if name not in defaults]
        self.outputs = [text(info.name) for info in proto.graph.output]
        self.description = describe_inputs(proto)

    def is_expected_output(self, key: str) -> bool:
        return key not in self.inputs and (key in self.outputs or bool(_EXPECTED.fullmatch(key)))

    def by_input(self, record: Mapping[str, Any], source: str) -> tuple[dict[str, Any], list[str]]:
        """A record's values by input name, and the keys that are no inputs."""
        named = {key: value for key, value in record.items() if key in self.inputs}
        others = [key for key in record if key not in named]
        strangers = [key for key in others if not self.is_expected_output(key)]
        missing = [name for name in self.required if name not in named]
        if not missing and named:
            return named, others
        numbers = {key: int(found[2]) for key in strangers if (found := _POSITIONAL.fullmatch(key))}
        unnamed = sorted(numbers, key=numbers.__getitem__)
        if not unnamed and len(strangers) == len(self.required) == 1:
            unnamed = strangers  # there is nothing else that it could be
        if unnamed and len(unnamed) != len(missing):
            raise UsageError(
                f"--inputs: {source} holds {len(unnamed)} unnamed arrays for {len(missing)} "
                f"inputs; name each, as in np.savez(path, NAME=array); {self.description}"
            )
        if not unnamed and (strangers or (others and not named)):
            key = (strangers or others)[0]
            raise UsageError(f"--inputs: {source}: there is no input {key}; {self.description}")
        named |= {name: record[key] for name, key in zip(missing, unnamed, strict=False)}
        return named, [key for key in others if key not in unnamed]

    def of_file(self, path: Path) -> tuple[str, int | None]:
        """The input or output that a file is named after, or "", and its number as in x_2.npy."""
        names = {_plain(name): name for name in (*self.outputs, *self.inputs)}
        stem = _plain(path.stem)
        if path.stem in self.inputs:
            return path.stem, None
        if stem in names:
            return names[stem], None
        position = _POSITIONAL.fullmatch(stem)
        if position and len(self.required) > 1:
            index = int(position[2])
            return self.required[index] if index < len(self.required) else "", None
        for pattern in _NUMBERED:
            found = re.fullmatch(pattern, stem)
            if found and found["name"] in names:
                return names[found["name"]], int(found["number"])
        if _EXPECTED.fullmatch(stem):
            return stem, None
        return self.required[0] if len(self.required) == 1 else "", None


def _plain(name: str) -> str:
    """A file's name cannot hold all that an input's can, such as the colon of `x:0`."""
    return re.sub(r"\W", "_", name)
