"""Stage a model beside its output path, then commit it without breaking a model that exists."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from padcli._io.atomic import (
    flush_to_disk,
    folder_lock,
    move_into_place,
    staging_folder,
    take_access_from,
    writing,
)
from padcli._io.data_files import data_destination, data_name, own_data_files, remove_unused
from padcli._io.data_layout import Layout, lay_out
from padcli._io.load import data_files_of
from padcli._io.model_file import ModelFile
from padcli._io.restore_weights import Advance, Pieces, write_pieces
from padcli._io.text_formats import text_form_of
from padcli._progress import Progress, no_progress
from padcli.errors import UsageError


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
    data_file = data_name(output_path)
    layout = lay_out(model, data_file, external, text_form_of(output_path))
    with staging_folder(output_path) as folder:
        advance = _counting(progress, layout)
        with writing(output_path):
            if layout.data:
                _write(folder / data_file, layout.data, model, advance)
            _write(folder / output_path.name, layout.model, model, advance)
        model.weights.check_unchanged()
        data_path = folder / data_file if layout.data else None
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


def commit_staged(staged: Staged, keep_replaced_data: bool = False) -> list[Path]:
    """Give the staged files their real names, the model last. Returns them, the model first."""
    with committed(staged, keep_replaced_data) as files:
        return files


@contextlib.contextmanager
def committed(staged: Staged, keep_replaced_data: bool = False) -> Iterator[list[Path]]:
    """As `commit_staged`. No other run replaces the files until the block ends."""
    output_path, model = staged.output_path, staged.model
    with writing(output_path), folder_lock(output_path.parent):
        model.weights.check_unchanged()
        old_data = [path for path in data_files_of(output_path) if os.path.isfile(path)]
        own_data = own_data_files(output_path, old_data)
        data = None
        if staged.data_path:
            data = data_destination(staged.data_path, output_path, own_data)
            if data.name != staged.data_path.name:
                layout = lay_out(model, data.name, staged.external, None)
                _write(staged.path, layout.model, model, lambda count: None)
                model.weights.check_unchanged()
        model.weights.release_files()
        _rename_all(staged, data, old_data)
        yield [output_path, data] if data else [output_path]
    if not keep_replaced_data:
        remove_unused([path for path in own_data if path != data], kept=model.data_files)


def _rename_all(staged: Staged, data: Path | None, old_data: list[Path]) -> None:
    """Whichever file gets the weights is as private as those that held them."""
    is_new = data is not None and not data.exists()
    try:
        if data and staged.data_path and is_new:
            if staged.output_path.exists():
                flush_to_disk(staged.data_path)
                take_access_from(old_data or [staged.output_path], staged.data_path)
            os.replace(staged.data_path, data)
        move_into_place(staged.path, staged.output_path, () if data else old_data)
    finally:
        if data and is_new and staged.path.exists():  # the model did not get there
            data.unlink(missing_ok=True)
