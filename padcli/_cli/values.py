"""Every setting, and how its value is read: the same whether from a flag or a settings file."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from padcli.errors import UsageError

Values = dict[str, Any]
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


def _exactly(kind: type | tuple[type, ...]) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
            raise ValueError
        return value

    return check


_integer, _number = _exactly(int), _exactly((int, float))
_switch, _text = _exactly(bool), _exactly(str)


def _positive(value: Any) -> int:
    if _integer(value) < 1:
        raise ValueError
    return int(value)


def _texts(value: Any) -> list[str]:
    return [_text(item) for item in (value if isinstance(value, list) else [value])]


def _words(value: Any) -> list[str]:
    return [word.strip() for item in _texts(value) for word in item.split(",") if word.strip()]


def _size(value: Any) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmg]i?|)b?", str(value).strip().lower())
    if found is None:
        raise ValueError
    return int(float(found[1]) * _UNITS[found[2]])


def _by_name(separators: str, read: Callable[[Any], Any]) -> Callable[[Any], dict[str, Any]]:
    """A table, or NAME=VALUE strings. The last separator counts: names such as `x:0` are common."""

    def entries(value: Any) -> dict[str, Any]:
        if isinstance(value, dict):
            return {name: read(item) for name, item in value.items()}
        pairs = [re.fullmatch(f"(?s)(.+)[{separators}](.*)", item) for item in _texts(value)]
        if not all(pairs):
            raise ValueError
        return {pair[1]: read(pair[2]) for pair in pairs if pair}

    return entries


def _items(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    inner = _text(value).strip().strip("[]")
    return [item.strip() for item in inner.split(",")] if inner else []


def _whole(value: Any) -> int:
    return int(value if isinstance(value, str) else _integer(value))


def _dims(value: Any) -> dict[str, int]:
    if not isinstance(value, dict):  # batch=1,height=224
        value = [part for item in _texts(value) for part in re.split(r"(?<=\d),\s*", item)]
    return _by_name("=", _whole)(value)


def _shape(value: Any) -> tuple[int | None, ...]:
    return tuple(None if size in ("?", "-1", -1) else _whole(size) for size in _items(value))


def _range(value: Any) -> tuple[float, float]:
    low, high = (float(end if isinstance(end, str) else _number(end)) for end in _items(value))
    return low, high


_WHOLE, _SWITCH = (_integer, "a whole number"), (_switch, "true or false")
_NUMBER, _PATH, _PATHS = (_number, "a number"), (_text, "a path"), (_texts, "a list of paths")
_SIZE = _size, "a size such as 4096, 500MB or 2GiB"
READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "models": _PATHS,
    "out-dir": _PATH,
    "jobs": (_positive, "a whole number from 1 up"),
    "opset": _WHOLE,
    "ir-version": _WHOLE,
    "ops": (_words, "operator names, such as Pad,Cast"),
    "max-growth": _SIZE,
    "dim": (_dims, "NAME=SIZE, such as batch=1"),
    "input-shape": (_by_name(":=", _shape), "NAME:SIZES, such as x:1,3,224,224"),
    "external-data": _SWITCH,
    "verify": _SWITCH,
    "allow-inconclusive": _SWITCH,
    "inputs": _PATHS,
    "input-range": (_by_name(":=", _range), "NAME:LOW,HIGH, such as x:0,255"),
    "runs": _WHOLE,
    "seed": _WHOLE,
    "rtol": _NUMBER,
    "atol": _NUMBER,
    "timeout": _NUMBER,
    "custom-ops": _PATHS,
    "provider": (_text, "the name of an execution provider"),
    "forbid-op": (_words, "operator names, such as Pad,Cast"),
    "require-constant-pads": _SWITCH,
    "max-ir-version": _WHOLE,
    "max-size": _SIZE,
}


def read_value(key: str, value: Any, where: str) -> Any:
    read, wanted = READERS[key]
    try:
        return read(value)
    except (ValueError, OverflowError):
        shown = " ".join(map(str, value)) if isinstance(value, list) else repr(value)
        raise UsageError(f"{where} takes {wanted}; not {shown}") from None


def from_flags(flags: Mapping[str, Any]) -> Values:
    """The settings that were given as flags."""
    given = {name.replace("_", "-"): value for name, value in flags.items()}
    return {
        key: read_value(key, str(value) if isinstance(value, Path) else value, f"--{key}")
        for key, value in given.items()
        if key in READERS and value is not None and value != []
    }


def merged(*layers: Values) -> Values:
    """Later layers win; tables are merged name by name."""
    result: Values = {}
    for layer in layers:
        for key, value in layer.items():
            result[key] = {**result.get(key, {}), **value} if isinstance(value, dict) else value
    return result
