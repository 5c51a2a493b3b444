"""How an option is declared: as a dataclass field that also describes its flag and settings key.

The declarations are the fields of Job and Pins (`_pipeline/job.py`), VerifyOptions and Gates
(`options.py`), and Flags and Batch (`_cli/flags.py`). Nothing here may import NumPy or onnx.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping
from enum import Enum
from typing import Any, NamedTuple, TypeVar

from padcli._options.parsers import Parser

T = TypeVar("T")
Values = dict[str, Any]  # parsed values by key, until `build` makes typed attributes of them
REWRITES = ("fold", "upgrade", "downgrade", "prepare")


class Topic(Enum):
    """Options that stand together in --help: their place, and the commands that take them."""

    MODELS = 0, ("fold", "upgrade", "downgrade", "inspect")
    CONVERSION = 1, ("upgrade", "downgrade", "prepare")
    OUTPUT = 2, REWRITES
    BATCH = 3, ("prepare",)
    GATES = 4, ("prepare",)
    FOLDING = 5, ("fold", "prepare")
    PINS = 6, (*REWRITES, "verify", "inspect")
    WRITING = 7, REWRITES
    VERIFYING = 8, (*REWRITES, "verify")
    REPORTS = 9, (*REWRITES, "verify")
    GENERAL = 10, (*REWRITES, "verify", "inspect")

    def __init__(self, rank: int, commands: tuple[str, ...]) -> None:
        self.rank, self.commands = rank, commands


class Option(NamedTuple):
    """What `option` declares of a field."""

    flags: list[str]  # none for a positional argument
    metavar: str | None
    parser: Parser[Any]
    topic: Topic
    help_text: str
    commands: tuple[str, ...]
    is_setting: bool


def option(
    usage: str,
    parser: Parser[T],
    default: T,
    topic: Topic,
    help_text: str,
    commands: tuple[str, ...] = (),
    is_setting: bool = True,
) -> T:
    """Declare a dataclass field as an option. Its settings key is its first flag, without dashes.

    `usage` is as in a manual: "--jobs -j N", "--verify/--no-verify", or "A" for a positional
    argument and "[MODEL]" for an optional one. `commands` replaces those of the topic.
    """
    flags = [word for word in usage.split() if word.startswith("-")]
    metavar = next((word for word in usage.split() if word not in flags), None)
    commands = commands or topic.commands
    metadata = {"option": Option(flags, metavar, parser, topic, help_text, commands, is_setting)}
    if isinstance(default, dict):
        return dataclasses.field(default_factory=default.copy, metadata=metadata)  # type: ignore[return-value]
    return dataclasses.field(default=default, metadata=metadata)


def _declarations(group: Any) -> Iterator[tuple[str, str, Option]]:
    """The key, the field's name and the declaration of each option in a dataclass."""
    for field in dataclasses.fields(group):
        if declared := field.metadata.get("option"):
            name = declared.flags[0] if declared.flags else field.name
            yield name.removeprefix("--").partition("/")[0], field.name, declared


def options_of(*groups: type) -> dict[str, Option]:
    """The options that these dataclasses declare, by key."""
    return {key: declared for group in groups for key, _, declared in _declarations(group)}


def build(group: type[T], values: Mapping[str, Any], **other_fields: Any) -> T:
    """An instance of a dataclass from values by key; an option without one keeps its default."""
    given = {name: values[key] for key, name, _ in _declarations(group) if key in values}
    return group(**given, **other_fields)
