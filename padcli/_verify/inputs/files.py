"""The user's own inputs: read, checked against the model, and saved when they show a difference."""

from __future__ import annotations

import io
import math
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import MapProto, ModelProto, OptionalProto, SequenceProto, TensorProto

from padcli._io.atomic import write_file, writing
from padcli._io.tensor_files import (
    checked_array,
    is_archive,
    read_archive,
    read_named_tensor,
    reading,
)
from padcli._io.tensors import from_array
from padcli._io.utf8 import text
from padcli._ir.core import Value
from padcli._ir.input_shapes import describe_inputs
from padcli._spec.dtypes import DATA_TYPES, numpy_dtype
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.sessions import Feeds
from padcli._verify.inputs.generate import integer_limits
from padcli.errors import FileError, UsageError
from padcli.options import VerifyOptions


def read_input_sets(info: ModelInfo, options: VerifyOptions) -> list[Feeds]:
    """One set for each archive, folder or mapping; single files go into every set."""
    inputs = {value.name: value for value in info.main.inputs}
    sets: list[Feeds] = []
    singles: Feeds = {}
    for entry in options.inputs:
        if isinstance(entry, Mapping):
            sets.append(dict(entry))
            continue
        name, path = _split(os.fspath(entry), inputs)
        if path.is_dir() and not name:
            sets += [_read_folder(each, inputs) for each in _data_sets(path)]
        elif not name and is_archive(path):
            sets.append(read_archive(path))
        else:
            name, value = _read_file(path, name, inputs)
            if name in singles:
                raise UsageError(f"--inputs gives {name} twice; put each set in a .npz or a folder")
            singles[name] = value
    proto = info.file.proto
    _check_ranges(options, inputs, proto)
    return [_checked(each | singles, inputs, proto) for each in sets or [{}] if options.inputs]


def _split(entry: str, inputs: Mapping[str, Value]) -> tuple[str, Path]:
    if "=" not in entry or os.path.exists(entry):
        return "", Path(entry)
    name = next((n for n in inputs if entry.startswith(f"{n}=")), entry.partition("=")[0])
    return name, Path(entry[len(name) + 1 :])


def _data_sets(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("test_data_set_*") if path.is_dir()) or [folder]


def _read_folder(folder: Path, inputs: Mapping[str, Value]) -> Feeds:
    files = sorted([*folder.glob("input_*.pb"), *folder.glob("*.npy")])
    if not files:
        raise FileError(f"--inputs: {folder} holds no input_N.pb and no .npy files")
    return dict(_read_file(path, "", inputs) for path in files)


def _read_file(path: Path, name: str, inputs: Mapping[str, Value]) -> tuple[str, Any]:
    """Without a name it goes by the tensor's name, the file's, its number, or the only input."""
    required = [value.name for value in inputs.values() if value.initializer is None]
    number = re.fullmatch(r"input_(\d+)", path.stem)
    guess = path.stem
    if guess not in inputs and number and int(number[1]) < len(required):
        guess = required[int(number[1])]
    elif guess not in inputs and not number and len(required) == 1:
        guess = required[0]
    expected = inputs.get(name or guess)
    holder = expected.fact.proto.WhichOneof("value") if expected else None
    if holder in _CONTAINERS:
        with reading(path):
            return name or guess, _unpacked(_CONTAINERS[holder].FromString(path.read_bytes()))
    own_name, array = read_named_tensor(path)
    return name or (own_name if own_name in inputs else guess), array


_CONTAINERS: dict[str | None, Any] = {
    "sequence_type": SequenceProto,
    "optional_type": OptionalProto,
    "map_type": MapProto,
}


def _unpacked(message: Any) -> Any:
    if isinstance(message, TensorProto):
        return checked_array(message)
    if isinstance(message, MapProto):
        keys = [*message.keys, *map(text, message.string_keys)]
        return dict(zip(keys, (item.item() for item in _unpacked(message.values)), strict=True))
    held = [value for field, value in message.ListFields() if field.message_type]
    if isinstance(message, OptionalProto):
        return _unpacked(held[0]) if held else None
    return [_unpacked(item) for items in held for item in items]


def _check_ranges(options: VerifyOptions, inputs: Mapping[str, Value], proto: ModelProto) -> None:
    for name, (low, high) in options.input_ranges.items():
        if name not in inputs:
            raise UsageError(f"--input-range: there is no input {name}; {describe_inputs(proto)}")
        row = DATA_TYPES.get(inputs[name].dtype)
        if row and row.kind not in ("float", "complex"):
            least, most = integer_limits(row)
            if row.kind == "string" or max(math.ceil(low), least) > min(high, most):
                raise UsageError(f"--input-range {name} holds no value of type {row.name}")


def _checked(feeds: Feeds, inputs: Mapping[str, Value], proto: ModelProto) -> Feeds:
    checked = dict(feeds)
    for name, given in feeds.items():
        if name not in inputs:
            raise UsageError(f"--inputs: there is no input {name}; {describe_inputs(proto)}")
        row, shape = DATA_TYPES.get(inputs[name].dtype), inputs[name].shape
        if row is None:
            continue
        array = np.asarray(given)
        if array.dtype.kind == "U":
            array = array.astype(object)
        elif not row.in_numpy and array.dtype.kind in "fiu":  # .npy has no narrow types
            array = array.astype(numpy_dtype(row.code))
        fits = shape is None or (
            array.ndim == len(shape)
            and all(size in (None, n) for size, n in zip(shape, array.shape, strict=True))
        )
        if array.dtype != numpy_dtype(row.code) or not fits:
            kind = f"{array.dtype}[{','.join(map(str, array.shape))}]"
            raise UsageError(f"--inputs: {name} is {kind}; {describe_inputs(proto)}")
        checked[name] = array
    return checked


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
