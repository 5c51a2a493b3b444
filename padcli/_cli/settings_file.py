"""Find the settings file and its table, however their names were typed."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from padcli.errors import FileError, UsageError

Table = dict[str, Any]

_OWN, _SHARED = "padcli.toml", "pyproject.toml"
# Notepad adds .txt, and other tools keep their settings in hidden files and other formats.
_LOOKALIKE = re.compile(
    r"\.?padcli(rc|\.(toml\.\w+|tml|ya?ml|ini|cfg|conf))?|\.padcli\.toml|pyproject\.toml\.txt"
)


def nearest_settings(warn: Callable[[str], None]) -> tuple[Path, Table] | None:
    """From the current folder up to the top of the repository."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        found = list(_settings_in(Path(os.path.relpath(folder)), warn))
        for path, _ in found[1:]:
            warn(f"the settings in {path} are not used, since {found[0][0]} comes first")
        if found and not found[0][1]:
            warn(f"{found[0][0]} holds no settings for padcli")
        if found:
            return found[0]
        if os.path.exists(folder / ".git"):
            break
    return None


def _settings_in(folder: Path, warn: Callable[[str], None]) -> Iterator[tuple[Path, Table]]:
    try:
        names = sorted(os.listdir(folder), reverse=True)  # lower case first
    except OSError:  # a folder may be entered without being listed
        names = [name for name in (_OWN, _SHARED) if os.path.lexists(folder / name)]
    for name in names:
        if "." in name and _LOOKALIKE.fullmatch(_plain(name)) and os.path.isfile(folder / name):
            warn(f"{folder / name} is not read: settings go in {_OWN} or {_SHARED}")
    for wanted in (_OWN, _SHARED):
        for path in (folder / name for name in names if _plain(name) == wanted):
            if wanted == _OWN or os.path.isfile(path):
                table = table_in(path)
                if table is not None:
                    yield path, table


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


def table_in(path: Path) -> Table | None:
    """None for a pyproject.toml without a table for padcli."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise FileError(f"cannot read {path}: {error.strerror}") from None
    is_shared = _plain(path.name) == _SHARED
    if is_shared and not re.search(rb"(?i)pad[-_ ]?cli", content.replace(b"\0", b"")):
        return None  # its faults are not ours
    document = _parse(path, content)
    tables = list(_own_tables(document))
    if not tables:
        return None if is_shared else document
    if len(tables) > 1:
        raise UsageError(f"{path} has both [{tables[0][0]}] and [{tables[1][0]}]; merge them")
    name, table = tables[0]
    if not is_shared and len(document) > 1:
        raise UsageError(f"{path} has settings both in and outside [{name}]")
    return as_table(table, f"{path}: {name}")


def _parse(path: Path, content: bytes) -> Table:
    from padcli import _toml

    try:
        if b"\0" in content:
            raise UnicodeError
        return _toml.loads(content.decode("utf-8-sig"))
    except UnicodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it with the encoding UTF-8") from None
    except _toml.TOMLDecodeError as error:
        # The line is shown, since the fault may be a character that an editor hides.
        number = re.search(r"at line (\d+)", str(error))
        line = content.decode("utf-8-sig").split("\n")[int(number[1]) - 1] if number else ""
        shown = f": {line.rstrip()[:100]}" if line.strip() else ""
        raise UsageError(f"{path} is not valid TOML: {error}{shown}") from None


def _own_tables(document: Table) -> Iterator[tuple[str, Any]]:
    """[tool.padcli] by its name as written, which may be [Tool.PadCLI] or a bare [padcli]."""
    for key, value in document.items():
        if _plain(key) in ("padcli", "tool.padcli"):
            yield key, value
        elif _plain(key) in ("tool", "tools") and isinstance(value, dict):
            yield from (
                (f"{key}.{name}", value[name]) for name in value if _plain(name) == "padcli"
            )


def as_table(value: Any, where: str) -> Table:
    if not isinstance(value, dict):
        raise UsageError(f"{where} must be a table")
    return dict(value)
