"""Tensors in files of their own. Nothing is ever unpickled."""

from __future__ import annotations

import contextlib
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from tokenize import TokenError

import numpy as np
from google.protobuf.message import DecodeError
from onnx import TensorProto

from padcli._io.file_type import HEAD, LFS_ADVICE, is_lfs_pointer
from padcli._io.tensor_checks import check_tensor
from padcli._io.tensors import to_array
from padcli._io.utf8 import text
from padcli._spec.dtypes import DATA_TYPES, Array
from padcli.errors import BadModelError, FileError, UsageError

_NPY, _ZIP = b"\x93NUMPY", b"PK"


@contextlib.contextmanager
def reading(path: Path) -> Iterator[bytes]:
    """Yields the file's first bytes, and turns what goes wrong into a clear error."""
    try:
        with path.open("rb") as stream:
            head = stream.read(HEAD)
        if is_lfs_pointer(head):
            raise UsageError(f"{path} is a Git LFS pointer; {LFS_ADVICE}")
        yield head
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror or error}") from None
    except (
        BadModelError,
        DecodeError,
        EOFError,
        MemoryError,
        TokenError,
        ValueError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        if "pickle" in str(error):
            raise UsageError(
                f"{path} holds Python objects, which padcli never unpickles; "
                "save strings with dtype=str"
            ) from None
        raise UsageError(f"{path} is not a whole .npy, .npz or .pb tensor file: {error}") from None


def is_archive(path: Path) -> bool:
    with reading(path) as head:
        return head.startswith(_ZIP)


def read_archive(path: Path) -> dict[str, Array]:
    with reading(path), np.load(path, allow_pickle=False) as archive:
        return {name: _native(archive[name]) for name in archive.files}


def read_named_tensor(path: Path) -> tuple[str, Array]:
    """The name is that of a .pb tensor, and empty if it has none."""
    with reading(path) as head:
        if head.startswith(_NPY):
            return "", _native(np.load(path, allow_pickle=False))
        tensor = TensorProto.FromString(path.read_bytes())
        return text(tensor.name), checked_array(tensor)


def read_tensor_file(path: Path) -> Array:
    return read_named_tensor(path)[1]


def checked_array(tensor: TensorProto) -> Array:
    check_tensor(tensor)
    if tensor.data_type not in DATA_TYPES:
        raise BadModelError(f"its element type {tensor.data_type} is unknown")
    return to_array(tensor)


def _native(array: object) -> Array:
    if not isinstance(array, np.ndarray):
        raise ValueError("it holds something other than arrays")
    if array.dtype.kind in "SU":
        return np.array([text(item) for item in array.ravel().tolist()], object).reshape(
            array.shape
        )
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))
