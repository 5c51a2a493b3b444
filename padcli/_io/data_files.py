"""The data file of an output: its name, and its removal once no model refers to it."""

from __future__ import annotations

import contextlib
import filecmp
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from padcli._io.atomic import folder_lock, sha256_of
from padcli._io.load import data_files_of
from padcli.errors import UsageError

# In a location, these read as a separator, a drive or a way out of the folder.
_MISREAD = re.compile(r"\\|(?<=^.):|\.(?=\.)")
_SUFFIX = r"(\.[0-9a-f]{16})?\.data"


def data_name(output_path: Path, digest: str = "") -> str:
    parts = filter(None, [output_path.name, digest, "data"])
    return _MISREAD.sub("_", ".".join(parts))


def own_data_files(output_path: Path, data_files: Iterable[Path]) -> list[Path]:
    """Those of an output's data files that have a name that padcli gives, and so may remove."""
    stem = data_name(output_path).removesuffix(".data")
    pattern = re.compile(re.escape(stem) + _SUFFIX)
    named = (p for p in data_files if p.parent == output_path.parent and pattern.fullmatch(p.name))
    return [path for path in named if _is_plain_file(path)]


def data_destination(staged_data: Path, output_path: Path, current: Iterable[Path]) -> Path:
    """A file that holds these bytes already, or a free name: an existing file is never changed."""

    def holds_the_data(path: Path) -> bool:
        return _is_plain_file(path) and filecmp.cmp(path, staged_data, shallow=False)

    plain = output_path.with_name(data_name(output_path))
    for path in dict.fromkeys([*current, plain]):
        if not os.path.lexists(path) or holds_the_data(path):
            return path
    hashed = output_path.with_name(data_name(output_path, sha256_of(staged_data)[:16]))
    if os.path.lexists(hashed) and not holds_the_data(hashed):
        raise UsageError(f"{hashed} is in the way and holds other data; remove it")
    return hashed


def _is_plain_file(path: Path) -> bool:
    return os.path.isfile(path) and not path.is_symlink()


def replaceable_data(output_paths: Iterable[Path], inputs: Collection[Path]) -> list[Path]:
    """Before a run: the data files that its outputs leave unused when they are replaced."""
    replaced = set(output_paths).difference(inputs)
    found = [data for path in replaced for data in own_data_files(path, data_files_of(path))]
    return _not_among(found, (data for model in inputs for data in data_files_of(model)))


def remove_unused(data_files: Iterable[Path], kept: Collection[Path] = ()) -> None:
    """Remove those that no model in their folder refers to, such as a renamed copy of an output.

    Each folder's models are read once, however many files there are to remove.
    """
    by_folder: dict[Path, list[Path]] = {}
    for path in _not_among(list(data_files), kept):
        by_folder.setdefault(path.parent, []).append(path)
    for folder, candidates in by_folder.items():
        with contextlib.suppress(OSError), folder_lock(folder):
            models = [path for path in folder.iterdir() if _may_be_model(path.name)]
            # An output may have any name.
            models += [Path(re.sub(_SUFFIX + "$", "", str(path))) for path in candidates]
            used = (data for model in set(models) for data in data_files_of(model))
            for path in _not_among(candidates, used):
                path.unlink(missing_ok=True)


def _may_be_model(name: str) -> bool:
    return bool(re.search(r"\.(onnx|pb)", name.lower())) and not name.endswith("data")


def _not_among(paths: list[Path], others: Iterable[Path]) -> list[Path]:
    """By the file itself, whatever path leads to it. `others` is not read without need."""
    taken = set(map(_file_id, others)) if paths else set()
    return [path for path in paths if _file_id(path) not in taken]


def _file_id(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_dev, status.st_ino
