"""Which files a command reads, and where each result goes."""

from __future__ import annotations

import glob
import itertools
import os
import unicodedata
from collections.abc import Iterator, Sequence
from pathlib import Path

from padcli.errors import UsageError

_MODEL_SUFFIXES = (".onnx", ".pb", ".json", ".textproto", ".txtpb", ".pbtxt", ".onnxtxt")
_PREPARED = "prepared"


def beside(model: Path, tag: str) -> Path:
    stem = model.stem if model.suffix.lower() in _MODEL_SUFFIXES else model.name
    return model.parent / f"{stem}.{tag}.onnx"


def named_output(written: str | None) -> Path | None:
    if written and written.endswith(("/", os.sep)):  # a Path would forget the slash
        raise UsageError(f"--output takes a file, and {written} names a folder")
    return Path(written) if written else None


def find_models(
    arguments: Sequence[str], out_dir: Path | None, writes_beside: bool
) -> dict[Path, Path]:
    """Each model, with its path below the folder that it was found in.

    An argument that finds nothing stays in the list, to fail on its own.
    """
    found: dict[str, tuple[Path, Path]] = {}
    for argument in arguments:
        matches = list(_expand(argument, out_dir)) or [(Path(argument), Path(Path(argument).name))]
        for model, relative in matches:
            found.setdefault(os.path.abspath(model), (model, relative))
    models = dict(found.values())
    if writes_beside:  # the results of an earlier run are not inputs
        results = {beside(model, _PREPARED) for model in models}
        models = {model: relative for model, relative in models.items() if model not in results}
    return models


def _expand(argument: str, out_dir: Path | None) -> Iterator[tuple[Path, Path]]:
    path = Path(argument)
    if os.path.lexists(path) and not path.is_dir():
        yield path, Path(path.name)
        return
    if path.is_dir():
        top, matches = path, [path]
    else:
        top = Path(*itertools.takewhile(lambda part: not glob.has_magic(part), path.parts))
        matches = [Path(match) for match in sorted(glob.glob(argument, recursive=True))]
    skipped = out_dir if out_dir and not _is_within(top, out_dir) else None
    for match in matches:
        for model in _models_under(match) if match.is_dir() else [match]:
            is_data = model.name.endswith((".data", "_data"))
            if not is_data and not (skipped and _is_within(model, skipped)):
                yield model, model.relative_to(top)


def _models_under(folder: Path) -> Iterator[Path]:
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        names = (n for n in sorted(files) if n.lower().endswith(".onnx") and n[0] != ".")
        yield from (Path(parent, name) for name in names)


def _is_within(path: Path, folder: Path) -> bool:
    return Path(os.path.abspath(path)).is_relative_to(os.path.abspath(folder))


def _identity(path: Path) -> str:
    """Equal for two paths that some file system takes for one."""
    return unicodedata.normalize("NFC", str(path.parent.resolve() / path.name)).casefold()


def assign_output_paths(
    models: dict[Path, Path], out_dir: Path | None, in_place: bool
) -> dict[Path, Path]:
    """Two inputs never get one output, and no output lands on an input unasked."""
    if out_dir is None:
        output_paths = {model: model if in_place else beside(model, _PREPARED) for model in models}
    else:
        output_paths = {model: out_dir / relative for model, relative in models.items()}
        if len(set(map(_identity, output_paths.values()))) < len(output_paths):
            top = os.path.commonpath([os.path.abspath(model.parent) for model in models])
            output_paths = {model: out_dir / os.path.relpath(model, top) for model in models}
    inputs: dict[str, Path] = {}
    if not in_place:
        for model in models:  # a symbolic link is an input, and so is the file that it names
            inputs[_identity(model)] = inputs[_identity(Path(os.path.realpath(model)))] = model
    taken: dict[str, Path] = {}
    for model, output_path in output_paths.items():
        key = _identity(output_path)
        if key in inputs:
            raise UsageError(
                f"the result of {model} would replace the input {inputs[key]}; "
                "choose another --out-dir, or pass --in-place"
            )
        if taken.setdefault(key, model) != model:
            raise UsageError(f"{taken[key]} and {model} would both be written to {output_path}")
    return output_paths
