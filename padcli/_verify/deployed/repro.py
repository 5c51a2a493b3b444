"""Save the piece that shows a runtime's fault, in the layout of ONNX's own test cases."""

from __future__ import annotations

import itertools
from pathlib import Path
from typing import Any

import numpy as np

from padcli._io.atomic import write_file, writing
from padcli._io.save import commit_staged
from padcli._io.tensors import from_array
from padcli._io.utf8 import encoded, text
from padcli._runtimes.runtime import Runtime
from padcli._verify.deployed.bisection import Culprit
from padcli._verify.deployed.files import staged_copy

_DATA = "test_data_set_0"


def save_repro(culprit: Culprit, runtime: Runtime, baseline: Runtime, wanted: Path) -> Path:
    piece = culprit.piece
    folder = _claim(wanted)
    with staged_copy(piece.file, folder) as model:
        commit_staged(model)
    names = [text(value_info.name) for value_info in piece.file.proto.graph.input]
    for index, name in enumerate(name for name in names if name in piece.feeds):
        write_file(folder / _DATA / f"input_{index}.pb", _serialised(piece.feeds[name], name))
    for index, (value, stored) in enumerate(piece.expected.items()):
        write_file(folder / _DATA / f"output_{index}.pb", _serialised(stored.load(), value.name))
    lines = [
        culprit.fault.describe("model.onnx", runtime.label),
        f"The node at fault is {culprit.label}.",
        f"{_DATA} holds the inputs, and the outputs that {baseline.label} gives.",
        "",
        f"padcli verify model.onnx model.onnx --inputs {_DATA} --runtime {runtime.config.name}",
    ]
    write_file(folder / "README.txt", encoded("\n".join(lines) + "\n"))
    return folder


def _claim(wanted: Path) -> Path:
    """The folder if it is new or empty, else a new one inside it: no file is replaced."""
    numbered = (wanted / f"repro-{number}" for number in itertools.count(2))
    folders = itertools.chain([wanted], numbered)
    with writing(wanted):
        while True:
            folder = next(folders)
            folder.mkdir(parents=True, exist_ok=True)
            if any(folder.iterdir()):
                continue
            try:
                (folder / _DATA).mkdir()
            except FileExistsError:  # another job of this run was quicker
                continue
            return folder


def _serialised(content: Any, name: str) -> bytes:
    if isinstance(content, np.ndarray):
        return from_array(content, name).SerializeToString()
    from onnx import numpy_helper

    if isinstance(content, list):
        return numpy_helper.from_list(content, name).SerializeToString()
    if isinstance(content, dict):
        arrays = {key: np.array(item) for key, item in content.items()}
        return numpy_helper.from_dict(arrays, name).SerializeToString()
    return numpy_helper.from_optional(content, name).SerializeToString()
