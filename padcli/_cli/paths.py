"""Which files a command reads, and where each result goes."""

from __future__ import annotations

import collections
import glob
import itertools
import os
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from padcli.errors import UsageError

Warn = Callable[[str], None]

_MODEL_SUFFIXES = (".onnx", ".pb", ".json", ".textproto", ".txtpb", ".pbtxt", ".onnxtxt")
_PREPARED = "prepared"


def beside(model: Path, tag: str) -> Path:
    stem = model.stem if model.suffix.lower() in _MODEL_SUFFIXES else model.name
    return model.parent / f"{stem}.{tag}.onnx"


def named_output(written: str | None) -> Path | None:
    if written and written.endswith(("/", os.sep)):  # a Path would forget the slash
        raise UsageError(f"--output takes a file, and {written} names a folder")
    return Path(written) if written else None


def with_native_separators(written: str) -> str:
    """A path typed as on Windows means the same anywhere, unless a file has that very name."""
    return written if os.sep != "/" or os.path.lexists(written) else written.replace("\\", "/")


def find_models(
    arguments: Sequence[str], out_dir: Path | None, writes_beside: bool, warn: Warn
) -> dict[Path, Path]:
    """Each model, with its path below the folder that it was found in.

    An argument that finds nothing stays in the list, to fail on its own.
    """
    found: dict[Path, tuple[Path, Path]] = {}
    for argument in arguments:
        matches = list(_expand(argument, out_dir, warn))
        for model, relative in matches or [(Path(argument), Path(Path(argument).name))]:
            found.setdefault(_real(model.parent) / model.name, (model, relative))
    models = dict(found.values())
    if writes_beside:  # the results of an earlier run are not inputs
        results = {beside(model, _PREPARED) for model in models}
        models = {model: relative for model, relative in models.items() if model not in results}
    return models


def _expand(argument: str, out_dir: Path | None, warn: Warn) -> Iterator[tuple[Path, Path]]:
    path = Path(argument)
    if os.path.lexists(path) and not os.path.isdir(path):
        yield path, Path(path.name)
        return
    if os.path.isdir(path):
        top, matches = path, [path]
    else:
        top = Path(*itertools.takewhile(lambda part: not glob.has_magic(part), path.parts))
        matches = [Path(match) for match in sorted(glob.glob(argument, recursive=True))]
    skipped = out_dir if out_dir and not _is_within(top, out_dir) else None
    for match in matches:
        for model in _models_under(match, warn) if os.path.isdir(match) else [match]:
            is_data = model.name.endswith((".data", "_data"))
            if not is_data and not (skipped and _is_within(model.parent, skipped)):
                yield model, model.relative_to(top)


def _models_under(top: Path, warn: Warn) -> Iterator[Path]:
    """Linked folders come last, so that a folder with two names is found under its own."""
    seen: set[Path] = set()
    pending = collections.deque([top])
    while pending:
        folder = pending.popleft()
        if _real(folder) in seen:
            continue
        if _real(folder) in _real(top).parents:
            warn(f"{folder} is not searched: it is a link to a folder above {top}")
            continue
        seen.add(_real(folder))
        try:
            entries = [folder / name for name in sorted(os.listdir(folder)) if name[0] != "."]
        except OSError:
            yield folder  # to fail on its own
            continue
        subfolders = {path: os.path.islink(path) for path in entries if os.path.isdir(path)}
        pending.extendleft(path for path in reversed(subfolders) if not subfolders[path])
        pending.extend(path for path in subfolders if subfolders[path])
        for path in (path for path in entries if path not in subfolders):
            if path.suffix.lower() == ".onnx":
                yield path
            elif not os.path.exists(path):
                warn(f"{path} is not searched: it is a link to nothing, or cannot be read")


def files_under(top: Path) -> Iterator[Path]:
    """Of any name, outside hidden folders."""
    seen: set[Path] = set()
    for parent, folders, files in os.walk(top, followlinks=True):
        place = _real(Path(parent))
        is_new = place not in seen and place not in _real(top).parents
        seen.add(place)
        folders[:] = [name for name in folders if is_new and name[0] != "."]
        yield from (Path(parent, name) for name in files)


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _is_within(path: Path, folder: Path) -> bool:
    return _real(path).is_relative_to(_real(folder))


def comparable_path(path: Path) -> str:
    """Equal for two paths that some file system takes for one."""
    return unicodedata.normalize("NFC", str(_real(path.parent) / path.name)).casefold()


def assign_output_paths(
    models: dict[Path, Path], out_dir: Path | None, in_place: bool
) -> dict[Path, Path]:
    """Two inputs never get one output, and no output lands on an input unasked."""
    if out_dir is None:
        output_paths = {model: model if in_place else beside(model, _PREPARED) for model in models}
    else:
        output_paths = {model: out_dir / relative for model, relative in models.items()}
        if len(set(map(comparable_path, output_paths.values()))) < len(output_paths):
            top = os.path.commonpath([os.path.abspath(model.parent) for model in models])
            output_paths = {model: out_dir / os.path.relpath(model, top) for model in models}
    inputs: dict[str, Path] = {}
    if not in_place:
        for model in models:  # a symbolic link is an input, and so is the file that it names
            inputs[comparable_path(model)] = inputs[comparable_path(_real(model))] = model
    taken: dict[str, Path] = {}
    for model, output_path in output_paths.items():
        key = comparable_path(output_path)
        if key in inputs:
            raise UsageError(
                f"the result of {model} would replace the input {inputs[key]}; "
                "choose another --out-dir, or pass --in-place"
            )
        if taken.setdefault(key, model) != model:
            raise UsageError(f"{taken[key]} and {model} would both be written to {output_path}")
    return output_paths
