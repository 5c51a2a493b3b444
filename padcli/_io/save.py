"""Stage a model beside its target, then commit it without ever breaking a model that exists."""

from __future__ import annotations

import contextlib
import filecmp
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from padcli._io.atomic import (
    flush_to_disk,
    folder_lock,
    move_into_place,
    sha256_of,
    staging_folder,
    writing,
)
from padcli._io.data_layout import Layout, lay_out
from padcli._io.load import open_model
from padcli._io.model_file import ModelFile
from padcli._io.restore_weights import Advance, Pieces, write_pieces
from padcli._io.text_formats import text_form_of
from padcli._progress import Progress, no_progress
from padcli.errors import PadcliError, UsageError


@dataclass(frozen=True)
class Staged:
    """A whole model in a temporary folder, which can be verified at `path`."""

    model: ModelFile
    target: Path
    external: bool | None
    path: Path
    data_path: Path | None
    size: int


@contextlib.contextmanager
def staged(
    model: ModelFile, target: Path, external: bool | None = None, progress: Progress = no_progress
) -> Iterator[Staged]:
    if any(same_file(target, path) for path in model.data_files):
        raise UsageError(f"{target} holds the weights of {model.label}; name another output")
    data_name = f"{target.name}.data"
    layout = lay_out(model, data_name, external, text_form_of(target))
    with staging_folder(target) as folder:
        advance = _counting(progress, layout)
        with writing(target):
            if layout.data:
                _write(folder / data_name, layout.data, model, advance)
            _write(folder / target.name, layout.model, model, advance)
        model.weights.check_unchanged()
        data_path = folder / data_name if layout.data else None
        yield Staged(model, target, external, folder / target.name, data_path, layout.size)


def _counting(progress: Progress, layout: Layout) -> Advance:
    done, total = 0, layout.size

    def advance(count: int) -> None:
        nonlocal done
        done += count
        progress("Writing", done, total)

    return advance


def _write(path: Path, pieces: Pieces, model: ModelFile, advance: Advance) -> None:
    with path.open("wb", buffering=0) as stream:
        write_pieces(stream, pieces, model.weights, advance)


def same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def commit_staged(staged: Staged, other_inputs: Iterable[Path] = ()) -> list[Path]:
    """Give the staged files their real names, the model last. Returns them, the model first."""
    target, model = staged.target, staged.model
    with writing(target), folder_lock(target.parent):
        model.weights.check_unchanged()
        replaced_data = [path for path in _own_data_files(target) if _refers_to(target, path)]
        data = _data_destination(staged.data_path, target) if staged.data_path else None
        if data and staged.data_path and data.name != staged.data_path.name:
            layout = lay_out(model, data.name, staged.external, None)
            _write(staged.path, layout.model, model, lambda count: None)
            model.weights.check_unchanged()
        model.weights.release_files()
        _rename_all(staged, data)
        for path in replaced_data:
            if path != data and not _is_needed(path, model, other_inputs):
                with contextlib.suppress(OSError):
                    path.unlink()
    return [target, data] if data else [target]


def _rename_all(staged: Staged, data: Path | None) -> None:
    is_new = data is not None and not data.exists()
    try:
        if data and staged.data_path and is_new:
            if staged.target.exists():
                flush_to_disk(staged.data_path)
            os.replace(staged.data_path, data)
        move_into_place(staged.path, staged.target)
    finally:
        if data and is_new and staged.path.exists():  # the model did not get there
            data.unlink(missing_ok=True)


def _own_data_files(target: Path) -> list[Path]:
    """The files beside `target` with a name that padcli gives to its data."""
    pattern = re.compile(re.escape(target.name) + r"(\.[0-9a-f]{16})?\.data")
    named = [path for path in target.parent.iterdir() if pattern.fullmatch(path.name)]
    return sorted(path for path in named if path.is_file() and not path.is_symlink())


def _data_destination(staged_data: Path, target: Path) -> Path:
    """A file that holds these bytes already, or a free name: an existing file is never changed."""
    for existing in _own_data_files(target):
        if filecmp.cmp(existing, staged_data, shallow=False):
            return existing
    plain = target.with_name(staged_data.name)
    if not os.path.lexists(plain):
        return plain
    hashed = target.with_name(f"{target.name}.{sha256_of(staged_data)[:16]}.data")
    if os.path.lexists(hashed):
        raise UsageError(f"{hashed} is in the way and holds other data; remove it")
    return hashed


def _refers_to(model_path: Path, data: Path) -> bool:
    try:
        with open_model(model_path) as model:
            return any(same_file(data, path) for path in model.data_files)
    except PadcliError:
        return False


def _is_needed(data: Path, source: ModelFile, other_inputs: Iterable[Path]) -> bool:
    """Whether an input refers to it, or a neighbour such as a renamed copy of the old output."""
    if any(same_file(data, path) for path in source.data_files):
        return True
    neighbours = [
        path
        for path in data.parent.iterdir()
        if re.search(r"\.(onnx|pb)", path.name.lower()) and not path.name.endswith("data")
    ]
    return any(_refers_to(path, data) for path in {*other_inputs, *neighbours})
