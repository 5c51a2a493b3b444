"""Settings files: padcli.toml, or [tool.padcli] in pyproject.toml."""

from __future__ import annotations

import os
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from padcli._cli.flags import OPTIONS, Batch, Flags
from padcli._cli.settings_file import as_table, nearest_settings, table_in
from padcli._options import Values, options_of, parsers
from padcli.errors import UsageError

KEYS = [key for key in OPTIONS if OPTIONS[key].is_setting and key not in options_of(Flags)]
WHOLE_RUN_KEYS = [key for key in options_of(Batch) if key in KEYS]


@dataclass(frozen=True, eq=False, repr=False)
class Settings:
    """The parsed content of one settings file; empty if there is none."""

    path: Path | None = None
    values: Values = field(default_factory=dict)
    overrides: dict[str, Values] = field(default_factory=dict)  # by pattern, in the file's order

    def for_model(self, model: Path) -> Values:
        matching = (values for key, values in self.overrides.items() if self._matches(key, model))
        return merged(self.values, *matching)

    def unused_patterns(self, models: Iterable[Path], among: list[str] | None = None) -> list[str]:
        """`models` is read no further than needed."""
        unused = list(self.overrides if among is None else among)
        for model in models:
            unused = [pattern for pattern in unused if not self._matches(pattern, model)]
            if not unused:
                break
        return unused

    def _matches(self, pattern: str, model: Path) -> bool:
        """A pattern with a slash is for the path from the settings file; else for the name."""
        assert self.path is not None
        subject, pattern = model.name, _comparable(pattern)
        if "/" in pattern:
            subject = os.path.abspath(model)
            pattern = _comparable(os.path.abspath(self.path.parent / pattern))
            folder = _comparable(os.path.abspath(self.path.parent))
            subject = _comparable(subject).removeprefix(folder)
            pattern = pattern.removeprefix(folder)  # brackets in the folder's name are no pattern
        subject = _comparable(subject)
        return any(
            subject == p or fnmatchcase(subject, p) for p in (pattern, pattern.replace("**/", ""))
        )


def merged(*layers: Values) -> Values:
    """Later layers win; tables are merged name by name."""
    result: Values = {}
    for layer in layers:
        for key, value in layer.items():
            result[key] = {**result.get(key, {}), **value} if isinstance(value, dict) else value
    return result


def _comparable(path: str) -> str:
    """macOS and editors disagree on how an accent is encoded, and Windows on the slash."""
    # In an ASCII locale, Python hands over a UTF-8 file name as escaped bytes.
    path = path.encode("utf-8", "surrogateescape").decode("utf-8", "surrogateescape")
    return unicodedata.normalize("NFC", path).replace("\\", "/")


def load_settings(
    explicit: Path | None, warn: Callable[[str], None] = lambda text: None
) -> Settings:
    if explicit:
        table = table_in(explicit)
        if table is None:
            raise UsageError(f"{explicit} has no [tool.padcli] table")
        return _parsed(explicit, table)
    found = nearest_settings(warn)
    return _parsed(*found) if found else Settings()


def _parsed(path: Path, table: dict[str, Any]) -> Settings:
    per_model = [key for key in KEYS if key not in WHOLE_RUN_KEYS]
    overrides = {}
    for pattern, entry in as_table(table.pop("overrides", {}), f"{path}: overrides").items():
        where = f'{path}: overrides."{pattern}"'
        overrides[pattern] = _values(as_table(entry, where), per_model, where, path.parent)
    return Settings(path, _values(table, [*KEYS, "overrides"], str(path), path.parent), overrides)


def _values(table: dict[str, Any], known: Iterable[str], where: str, folder: Path) -> Values:
    values = {}
    for written, value in table.items():
        key = written.replace("_", "-")
        if key not in known:
            raise UsageError(f"{where}: {_unknown(written, key, list(known))}")
        parser = OPTIONS[key].parser
        value = parser.parse(value, f"{where}: {written}")
        if parser is parsers.PATH:
            value = Path(_beside(folder, str(value)))
        elif parser is parsers.PATHS or parser is parsers.NAMED_PATHS:
            value = [_beside(folder, item, parser is parsers.NAMED_PATHS) for item in value]
        elif parser is parsers.TARGET and isinstance(value, Path):
            value = Path(_beside(folder, str(value)))
        elif parser is parsers.VALUES:
            files = {name: item for name, item in value.items() if isinstance(item, Path)}
            value |= {name: Path(_beside(folder, str(path))) for name, path in files.items()}
        values[key] = value
    return values


def _unknown(written: str, key: str, known: list[str]) -> str:
    import difflib

    if key in WHOLE_RUN_KEYS:
        return f"{written} is for the whole run; move it out of overrides"
    if key in ("onnx", "ONNX"):
        return 'a file name with a dot needs quotes, as in [overrides."model.onnx"]'
    (nearest,) = difflib.get_close_matches(key.lower(), known, n=1, cutoff=0)
    return f"unknown key {written}; did you mean {nearest}?"


def _beside(folder: Path, written: str, may_be_named: bool = False) -> str:
    """A path in a settings file starts from that file."""
    name = ""
    if may_be_named and "=" in written and not os.path.exists(folder / written):
        name, written = written.split("=", 1)
    written = written.replace("\\", "/")
    spellings = [written, *(unicodedata.normalize(form, written) for form in ("NFC", "NFD"))]
    if os.name == "posix":
        spellings = [os.fsdecode(spelling.encode()) for spelling in spellings]
    paths = [folder / spelling for spelling in spellings]
    path = next(filter(os.path.exists, paths), paths[0])
    return f"{name}={path}" if name else str(path)
