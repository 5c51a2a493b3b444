"""Symbolic links on the way to a model's files."""

from __future__ import annotations

import os
from pathlib import Path

from padcli._io.model_file import ModelFile


def real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def data_from_elsewhere(file: ModelFile) -> dict[Path, Path]:
    """The data files that a link leads away from the model, each with where it really lies.

    In a download cache the model is a link too, to the folder that holds its data.
    """
    if file.path is None:
        return {}
    homes = real(file.path.parent), real(file.path).parent
    targets = {path: real(path) for path in file.data_files}
    return {path: to for path, to in targets.items() if not any(map(to.is_relative_to, homes))}


def links_to(file: ModelFile) -> list[Path]:
    """Every link in the paths of the model and its data, but those to the current folder."""
    steps = {step: None for path in file.weights.sources for step in (*path.parents, path)}
    return [step for step in steps if step.is_symlink() and not _leads_here(step)]


def _leads_here(link: Path) -> bool:
    """As /tmp does on macOS. A link below the current folder is the project's own."""
    here = Path.cwd()
    return here.is_relative_to(real(link)) and not real(link.parent).is_relative_to(here)
