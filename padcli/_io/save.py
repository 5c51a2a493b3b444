"""Stage a model beside its output path, then commit it without breaking a model that exists."""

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
    output_path: Path
    external: bool | None
    path: Path
    data_path: Path | None
    size: int


@contextlib.contextmanager
def staged(
    model: ModelFile,
    output_path: Path,
    external: bool | None = None,
    progress: Progress = no_progress,
) -> Iterator[Staged]:
    if any(same_file(output_path, path) for path in model.data_files):
        raise UsageError(f"{output_path} holds the weights of {model.label}; name another output")
    data_name = f"{output_path.name}.data"
    layout = lay_out(model, data_name, external, text_form_of(output_path))
    with staging_folder(output_path) as folder:
        advance = _counting(progress, layout)
        with writing(output_path):
            if layout.data:
                _write(folder / data_name, layout.data, model, advance)
            _write(folder / output_path.name, layout.model, model, advance)
        model.weights.check_unchanged()
        data_path = folder / data_name if layout.data else None
        yield Staged(
            model, output_path, external, folder / output_path.name, data_path, layout.size
        )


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
    output_path, model = staged.output_path, staged.model
    with writing(output_path), folder_lock(output_path.parent):
        model.weights.check_unchanged()
        replaced_data = [
            path for path in _own_data_files(output_path) if _refers_to(output_path, path)
        ]
        data = _data_destination(staged.data_path, output_path) if staged.data_path else None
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
    return [output_path, data] if data else [output_path]


def _rename_all(staged: Staged, data: Path | None) -> None:
    is_new = data is not None and not data.exists()
    try:
        if data and staged.data_path and is_new:
            if staged.output_path.exists():
                flush_to_disk(staged.data_path)
            os.replace(staged.data_path, data)
        move_into_place(staged.path, staged.output_path)
    finally:
        if data and is_new and staged.path.exists():  # the model did not get there
            data.unlink(missing_ok=True)


def _own_data_files(output_path: Path) -> list[Path]:
    """The files beside `output_path` with a name that padcli gives to its data."""
    pattern = re.compile(re.escape(output_path.name) + r"(\.[0-9a-f]{16})?\.data")
    named = [path for path in output_path.parent.iterdir() if pattern.fullmatch(path.name)]
    return sorted(path for path in named if path.is_file() and not path.is_symlink())


def _data_destination(staged_data: Path, output_path: Path) -> Path:
    """A file that holds these bytes already, or a free name: an existing file is never changed."""
    for existing in _own_data_files(output_path):
        if filecmp.cmp(existing, staged_data, shallow=False):
            return existing
    plain = output_path.with_name(staged_data.name)
    if not os.path.lexists(plain):
        return plain
    hashed = output_path.with_name(f"{output_path.name}.{sha256_of(staged_data)[:16]}.data")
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
