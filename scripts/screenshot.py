"""Run padcli in a terminal and save the picture in the README: `screenshot.py MODEL`."""

from __future__ import annotations

import contextlib
import io
import os
import pty
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

PICTURE = Path(__file__).parent.parent / "docs" / "run.svg"


def terminal_output(arguments: list[str], folder: str) -> str:
    leader, follower = pty.openpty()
    environment = {**os.environ, "TERM": "xterm-256color", "COLUMNS": "80", "NO_COLOR": ""}
    command, shown = [sys.executable, "-m", "padcli", *arguments], b""
    with subprocess.Popen(command, cwd=folder, env=environment, stdout=follower):
        os.close(follower)
        with open(leader, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    return shown.decode().replace("\r\n", "\n").rstrip()


def main(model: Path) -> None:
    arguments = ["fold", model.name]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, model.name).symlink_to(model.resolve())
        shown = terminal_output(arguments, folder)
    console = Console(record=True, width=82, file=io.StringIO())
    console.print(Text(f"$ padcli {' '.join(arguments)}"), Text.from_ansi(shown), sep="\n")
    picture = console.export_svg(title="padcli", unique_id="run")
    PICTURE.write_text(re.sub(r"(?s)@font-face \{.*?\}\s*", "", picture))  # they load from the web


if __name__ == "__main__":
    main(Path(sys.argv[1]))
