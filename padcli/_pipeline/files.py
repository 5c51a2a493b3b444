"""The files of a job, as reports list them."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from padcli._io.atomic import sha256_of
from padcli._io.links import data_from_elsewhere
from padcli._io.model_file import ModelFile
from padcli.errors import FileError
from padcli.reports import FileInfo


def describe_files(paths: Iterable[Path], hashes: bool) -> tuple[FileInfo, ...]:
    """Hashing takes longer than the copy itself, so it is done only for those who will read it."""
    try:
        return tuple(
            FileInfo(str(path), path.stat().st_size, sha256_of(path) if hashes else None)
            for path in paths
        )
    except OSError as error:
        raise FileError(f"cannot read {error.filename}: {error.strerror}") from None


def link_warnings(file: ModelFile) -> list[str]:
    """A link can make a model's weights of any file that the user may read."""
    return [
        f"the data file {path} is a link out of the model's folder, to {target}"
        for path, target in data_from_elsewhere(file).items()
    ]
