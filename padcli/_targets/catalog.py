"""Find a target: one of ours by its name, or the user's own file."""

from __future__ import annotations

import functools
from pathlib import Path

from padcli import _toml
from padcli._targets.profile import Profile
from padcli._targets.target_file import read_profile
from padcli.errors import FileError, UsageError

_DATA = Path(__file__).with_name("data")


def names() -> list[str]:
    """Of our targets, with the releases of each runtime from old to new."""
    return sorted((path.stem for path in _DATA.glob("*.toml")), key=_runtime_and_version)


def _runtime_and_version(name: str) -> tuple[str, list[int]]:
    runtime, _, version = name.partition("@")
    return runtime, [int(part) for part in version.split(".") if part]


def is_file_name(target: str) -> bool:
    return target.lower().endswith(".toml")


def load_profile(target: str) -> Profile:
    """From what --target takes: NAME, NAME@VERSION, or the path of a TOML file."""
    if is_file_name(target):
        return _read(Path(target), ())
    return _ours(_full_name(target))


def _full_name(target: str) -> str:
    """`opencv` and `opencv@4` are the newest that fit, and `opencv@4.10.0` is `opencv@4.10`."""
    runtime, _, version = target.lower().partition("@")
    family = [name for name in names() if name.partition("@")[0] == runtime]
    if not family:
        known = ", ".join(dict.fromkeys(name.partition("@")[0] for name in names()))
        raise UsageError(f"there is no target {target}; name a .toml file, or one of {known}")
    fitting = [name for name in family if is_same_release(name.partition("@")[2], version)]
    if not fitting:
        raise UsageError(
            f"there is no target {target}; padcli has {', '.join(family)}. For another release, "
            "`padcli targets probe` measures a runtime, and a target file can extend one of these"
        )
    return fitting[-1]


def is_same_release(first: str, second: str) -> bool:
    """Whether two versions agree as far as both go."""
    pairs = zip(first.split("."), second.split("."), strict=False)
    return not (first and second) or all(a == b for a, b in pairs)


@functools.cache
def _ours(name: str) -> Profile:
    return _read(_DATA / f"{name}.toml", ())


def _read(path: Path, extending: tuple[Path, ...]) -> Profile:
    """`extending` are the files that led here."""
    try:
        table = _toml.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise FileError(f"cannot read the target {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except _toml.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    try:
        base = _base(table.get("extends"), path, extending)
        return read_profile(table, path.stem, base, is_ours=path.parent == _DATA)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def _base(extends: object, path: Path, extending: tuple[Path, ...]) -> Profile | None:
    if not isinstance(extends, str):
        return None
    if not is_file_name(extends):
        return load_profile(extends)
    if path.resolve() in extending:
        raise UsageError("it extends itself")
    return _read(path.parent / extends.replace("\\", "/"), (*extending, path.resolve()))
