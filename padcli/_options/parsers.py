"""How an option's value is read: the same whether from a flag or a settings file."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from padcli.errors import UsageError

T = TypeVar("T", covariant=True)
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


@dataclass(frozen=True, eq=False, repr=False)
class Parser(Generic[T]):
    """One kind of value, such as a size or a list of paths."""

    read: Callable[[Any], T]  # from a flag's value or a TOML value; ValueError if it does not fit
    expected: str  # ends the sentence "--flag takes ..."
    flag_type: Any = list[str]  # what Typer makes of the flag; a list lets it be repeated

    def parse(self, value: Any, where: str) -> T:
        try:
            return self.read(value)
        except (ValueError, OverflowError):
            shown = " ".join(map(str, value)) if isinstance(value, list) else repr(value)
            raise UsageError(f"{where} takes {self.expected}; not {shown}") from None


def _exactly(kind: type | tuple[type, ...]) -> Callable[[Any], Any]:
    def check(value: Any) -> Any:
        if not isinstance(value, kind) or isinstance(value, bool) != (kind is bool):
            raise ValueError
        return value

    return check


_integer, _number = _exactly(int), _exactly((int, float))
_text, _path = _exactly(str), _exactly((str, Path))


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


def by_name(separators: str, read: Callable[[Any], Any]) -> Callable[[Any], dict[str, Any]]:
    """A table, or NAME=VALUE strings. The last separator counts: names such as `x:0` are common."""

    def entries(value: Any) -> dict[str, Any]:
        if isinstance(value, dict):
            return {name: read(item) for name, item in value.items()}
        pairs = [re.fullmatch(f"(?s)(.+)[{separators}](.*)", item) for item in _texts(value)]
        if not all(pairs):
            raise ValueError
        return {pair[1]: read(pair[2]) for pair in pairs if pair}

    return entries


def _pairs(value: Any) -> dict[str, str]:
    """A table, or KEY=VALUE strings. The first = counts, since a value may hold more."""
    if isinstance(value, dict):
        return {key: str(_exactly((str, int, float))(item)) for key, item in value.items()}
    pairs = [item.partition("=") for item in _texts(value)]
    if not all(key and sign for key, sign, _ in pairs):
        raise ValueError
    return {key: item for key, _, item in pairs}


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
    return by_name("=", _whole)(value)


def _shape(value: Any) -> tuple[int | None, ...]:
    return tuple(None if size in ("?", "-1", -1) else _whole(size) for size in _items(value))


def _range(value: Any) -> tuple[float, float]:
    low, high = (float(end if isinstance(end, str) else _number(end)) for end in _items(value))
    return low, high


def _target(value: Any) -> str | Path:
    return Path(value) if _text(value).lower().endswith(".toml") else str(value)


def _input_value(value: Any) -> Any:
    """It is read once the input's type is known. TOML's own numbers and lists stay as they are."""
    is_file = isinstance(value, str) and value.lower().endswith((".npy", ".pb"))
    return Path(value) if is_file else value


SWITCH: Parser[bool] = Parser(_exactly(bool), "true or false", bool)
INTEGER: Parser[int] = Parser(_integer, "a whole number", int)
POSITIVE = Parser(_positive, "a whole number from 1 up", int)
NUMBER: Parser[float] = Parser(_number, "a number", float)
SIZE = Parser(_size, "a size such as 4096, 500MB or 2GiB", str)
TEXT: Parser[str] = Parser(_text, "text", str)
PROVIDER: Parser[str] = Parser(_text, "the name of an execution provider", str)
RUNTIME: Parser[str] = Parser(_text, "the name of a runtime", str)
PAIRS = Parser(_pairs, "KEY=VALUE, such as device_id=1")
OPERATORS = Parser(_words, "operator names, such as Pad,Cast")
DIMS = Parser(_dims, "NAME=SIZE, such as batch=1")
SHAPES = Parser(by_name(":=", _shape), "NAME:SIZES, such as x:1,3,224,224")
RANGES = Parser(by_name(":=", _range), "NAME:LOW,HIGH, such as x:0,255")
# In a settings file, the paths of these five start from that file.
TARGET = Parser(_target, "a name such as opencv@4.10, or a .toml file", str)
VALUES = Parser(by_name("=", _input_value), "NAME=VALUE or NAME=FILE.npy, such as sr=16000")
PATH = Parser(lambda value: Path(_path(value)), "a path", Path)
PATHS = Parser(_texts, "a list of paths")
NAMED_PATHS = Parser(_texts, "a list of paths")  # an entry may be NAME=PATH
