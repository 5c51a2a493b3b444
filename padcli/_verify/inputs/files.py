"""Save the inputs that show a difference, in a form that --inputs reads."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

import numpy as np

from padcli._io.atomic import write_file, writing
from padcli._io.tensors import from_array
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.sessions import Feeds


def save_inputs(feeds: Feeds, info: ModelInfo, path: Path) -> Path:
    """In a form that --inputs reads: a .npz, or a folder as ONNX's test data has it."""
    are_tensors = all(isinstance(value, np.ndarray) for value in feeds.values())
    path = path.with_suffix("") if path.suffix == ".npz" and not are_tensors else path
    with writing(path):
        (path.parent if path.suffix == ".npz" else path).mkdir(parents=True, exist_ok=True)
    if path.suffix == ".npz":
        write_file(path, _archive(feeds))
        return path
    inputs = sorted(info.main.inputs, key=lambda value: value.initializer is not None)
    for index, value in enumerate(value for value in inputs if value.name in feeds):
        is_optional = value.fact.proto.HasField("optional_type")
        message = _packed(feeds[value.name], value.name, is_optional)
        write_file(path / f"input_{index}.pb", message.SerializeToString())
    return path


def _archive(feeds: Feeds) -> bytes:
    import zipfile

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:  # np.savez takes some names for its own options
        for name, array in feeds.items():
            is_narrow = array.dtype.kind not in "biufcO" or array.dtype.name.startswith("float8")
            plain = array.astype("f4") if is_narrow else array
            if array.dtype == object:
                plain = array.astype(str)
            with archive.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array(member, plain, allow_pickle=False)
    return content.getvalue()


def _packed(value: Any, name: str, is_optional: bool) -> Any:
    if isinstance(value, np.ndarray) and not is_optional:
        return from_array(value, name)
    from onnx import numpy_helper

    if is_optional:
        return numpy_helper.from_optional(value, name)
    if isinstance(value, dict):
        return numpy_helper.from_dict({key: np.array(item) for key, item in value.items()}, name)
    return numpy_helper.from_list(value, name)
