"""Printing. Text from a model stays text: no markup, control characters or CI commands."""

from __future__ import annotations

import contextlib
import dataclasses
import json
import math
import os
import re
import shutil
import sys
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TextIO

from padcli._progress import Progress, no_progress
from padcli._version import VERSION
from padcli.errors import FileError

SCHEMA_VERSION = 1
MAX_WIDTH = 100
_RUNTIME_BUILDS = ("", "-gpu", "-directml", "-openvino", "-qnn", "-rocm", "-migraphx")
_stdout_errors: list[OSError] = []


def plain(text: str) -> str:
    """One line of printable text."""
    if not text.isprintable():
        text = "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
    return re.sub(r"##(?=\w*\[)", r"#\\#", text)  # CI runners obey ##[...] anywhere in a line


def _is_fancy(stream: TextIO) -> bool:
    is_terminal = stream is not None and stream.isatty()  # None if the descriptor was closed
    return is_terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def write(line: str, stream: TextIO) -> None:
    """Print a line as it is. A closed pipe or a full log must not change the verdict."""
    try:
        print(line, file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        if stream is sys.stdout and not isinstance(error, BrokenPipeError):
            _stdout_errors.append(error)


def check_stdout() -> None:
    """For output that is the result itself. A reader that closed the pipe wanted no more."""
    if sys.stdout is None:
        raise FileError("cannot write to standard output: it is closed")
    if _stdout_errors:
        raise FileError(f"cannot write to standard output: {_stdout_errors.pop().strerror}")


def say(text: str = "", style: str | None = None, stream: TextIO | None = None) -> None:
    """Print lines of our own making, in a rich style if this is a terminal."""
    stream = stream or sys.stdout
    for line in text.split("\n"):
        line = re.sub(r"^(\s*)::", r"\1\\::", plain(line))  # a GitHub workflow command
        if style and _is_fancy(stream):
            from rich.console import Console

            Console(file=stream).out(line, style=style, highlight=False)
        else:
            write(line, stream)


def line_width() -> int:
    return max(40, min(shutil.get_terminal_size((80, 24)).columns, MAX_WIDTH))


def wrapped(text: str, indent: str = "", hanging: str = "  ") -> str:
    """Any text as a paragraph for `say`. Paths and flags are never split."""
    return textwrap.fill(
        plain(text),
        line_width(),
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_long_words=False,
        break_on_hyphens=False,
    )


def shortened(text: str, width: int) -> str:
    """The end of a name or a path says the most."""
    return text if len(text) <= width else "..." + text[len(text) - width + 3 :]


def table(rows: Sequence[Sequence[str]], align: str, indent: str = "  ") -> str:
    """Columns for `say`; `align` has < or > for each. The widest shrink to fit the screen."""
    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [min(max(map(len, column)), MAX_WIDTH) for column in zip(*cells, strict=True)]
    while len(indent) + sum(widths) + 2 * (len(widths) - 1) > line_width() and max(widths) > 12:
        widths[widths.index(max(widths))] -= 1
    lines = []
    for row in cells:
        padded = (f"{shortened(c, w):{a}{w}}" for c, a, w in zip(row, align, widths, strict=True))
        lines.append((indent + "  ".join(padded)).rstrip())
    return "\n".join(lines)


def print_json(command: str, fields: Mapping[str, Any], exit_code: int = 0) -> None:
    head = {"schema_version": SCHEMA_VERSION, "command": command, "exit_code": exit_code}
    document = json.dumps(_jsonable({**head, **fields, "versions": versions()}), indent=2)
    write(document.replace("##", "#\\u0023"), sys.stdout)
    check_stdout()


def _jsonable(value: Any) -> Any:
    if dataclasses.is_dataclass(value):
        shown = (field.name for field in dataclasses.fields(value) if field.repr)
        return {name: _jsonable(getattr(value, name)) for name in shown}
    if isinstance(value, Mapping):
        return {_jsonable(key): _jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(item) for item in value]
    if isinstance(value, str):  # strict parsers reject the surrogates that stand for raw bytes
        return value.encode("utf-8", "backslashreplace").decode()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def versions() -> dict[str, str | None]:
    """Read from the installed metadata, so that nothing is imported for it."""
    from importlib import metadata

    def version_of(*distributions: str) -> str | None:
        for name in distributions:
            with contextlib.suppress(metadata.PackageNotFoundError):
                return metadata.version(name)
        return None

    return {
        "padcli": VERSION,
        "python": sys.version.split()[0],
        "onnx": version_of("onnx", "onnx-weekly"),
        "onnxruntime": version_of(*(f"onnxruntime{build}" for build in _RUNTIME_BUILDS)),
        "numpy": version_of("numpy"),
        "protobuf": version_of("protobuf"),
    }


@contextlib.contextmanager
def progress_bar(wanted: bool = True) -> Iterator[Progress]:
    """A bar on standard error that goes away afterwards; nothing without a terminal."""
    if not (wanted and _is_fancy(sys.stderr)):
        yield no_progress
        return
    from rich import progress
    from rich.console import Console

    label = progress.TextColumn("{task.description}", markup=False)
    meters = progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn()
    with progress.Progress(
        label, *meters, console=Console(stderr=True), transient=True, redirect_stdout=False
    ) as bar:
        task = bar.add_task("Working", total=None)
        yield lambda stage, done, total: bar.update(
            task, description=plain(stage), completed=done, total=total
        )
