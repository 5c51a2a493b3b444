"""Find the external data that a model refers to."""

from __future__ import annotations

import math
import posixpath
from pathlib import Path, PureWindowsPath

from onnx import TensorProto

from padcli._io.file_type import HEAD, LFS_ADVICE, identify, is_lfs_pointer
from padcli._io.utf8 import text
from padcli._io.weights import Blob, Source, Weights
from padcli._spec.dtypes import DATA_TYPES, stored_size
from padcli.errors import BadModelError


def external_blob(tensor: TensorProto, name: str, folder: Path, weights: Weights) -> Blob:
    """`folder` is that of the model's own path, links unresolved, as a hub cache needs."""
    entries = _entries(tensor)
    location = entries.get("location", "")
    source = _open(location, name, folder, weights)
    offset, length = (_number(entries, key, name) for key in ("offset", "length"))
    if not length:
        sized = tensor.data_type in DATA_TYPES
        rest = max(source.size - offset, 0)
        length = stored_size(tensor.data_type, math.prod(tensor.dims)) if sized else rest
    if offset + length > source.size:
        raise BadModelError(
            f"external data file {location} is too short: it has {source.size:,} bytes, and "
            f"tensor {name} ends at {offset + length:,}; download or copy it again"
        )
    blob = Blob(source, offset, length, was_external=True)
    checksum = entries.get("checksum", "").strip().lower()
    # ONNX defines it as the file's digest. One of the tensor's own bytes proves as much.
    if checksum and checksum != source.sha1 and checksum != blob.sha1():
        raise BadModelError(
            f"external data file {location} does not have the SHA-1 checksum that tensor {name} "
            "gives; download or copy it again"
        )
    return blob


def external_path(tensor: TensorProto, folder: Path) -> Path:
    """Where a tensor says that its data lies, unchecked."""
    return folder / _normalised(_entries(tensor).get("location", "").replace("\0", ""))


def _entries(tensor: TensorProto) -> dict[str, str]:
    return {text(entry.key): text(entry.value) for entry in tensor.external_data}


def _normalised(location: str) -> str:
    return posixpath.normpath(location.replace("\\", "/"))


def _number(entries: dict[str, str], key: str, name: str) -> int:
    digits = entries.get(key, "").strip() or "0"
    if not (digits.isascii() and digits.isdigit() and len(digits) < 20):
        raise BadModelError(f"tensor {name} has the external data {key} {digits[:30]}")
    return int(digits)


def _open(location: str, name: str, folder: Path, weights: Weights) -> Source:
    if not location or "\0" in location:
        raise BadModelError(f"tensor {name} is external, but has no valid location")
    relative = _normalised(location)
    if PureWindowsPath(location).anchor or relative.split("/")[0] == "..":
        raise BadModelError(
            f"tensor {name} refers to {location}, outside the model's folder; "
            "save the model with its data beside it"
        )
    path = folder / relative
    if path in weights.sources:
        weights.touch(weights.sources[path])
        return weights.sources[path]
    try:
        found = path.is_file()
    except OSError:
        found = False
    if not found:
        raise BadModelError(
            f"external data file {location} of tensor {name} is missing; put it beside the model"
        )
    source = weights.source(path)
    weights.touch(source)
    head = source.read(0, min(HEAD, source.size))
    if is_lfs_pointer(head):
        raise BadModelError(f"external data file {location} is a Git LFS pointer; {LFS_ADVICE}")
    if "web page" in (what := identify(head) or ""):
        raise BadModelError(f"external data file {location} is {what}")
    return source
