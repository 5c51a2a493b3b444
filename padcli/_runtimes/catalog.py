"""The runtimes that have a worker, and how to find one in a Python environment."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from padcli._runtimes.workers import serve
from padcli.errors import UsageError

PathLike = str | os.PathLike[str]


class RuntimeKind(NamedTuple):
    """What padcli knows of a runtime before it starts."""

    title: str
    module: str
    package: str  # for pip
    has_providers: bool  # or devices, with options


RUNTIMES = {
    "onnxruntime": RuntimeKind("ONNX Runtime", "onnxruntime", "onnxruntime", True),
    "opencv": RuntimeKind("OpenCV", "cv2", "opencv-python-headless", False),
    "tract": RuntimeKind("tract", "tract", "tract", False),
    "openvino": RuntimeKind("OpenVINO", "openvino", "openvino", True),
}


def runtime_kind(name: str) -> RuntimeKind:
    if name not in RUNTIMES:
        raise UsageError(f"--runtime takes {', '.join(RUNTIMES)}; not {name}")
    return RUNTIMES[name]


def find_python(path: PathLike | None) -> str:
    """The interpreter that a file, an environment's folder or a command's name stands for.

    Links are kept: a virtual environment's Python is a link to one without its packages.
    """
    if path is None:
        return sys.executable
    given = Path(path).expanduser()
    inside = [given / name for name in ("bin/python", "Scripts/python.exe", "python.exe")]
    for candidate in inside if given.is_dir() else [given.absolute(), given]:
        if found := shutil.which(candidate):
            return os.path.abspath(found)
    raise UsageError(f"--runtime-python: {path} is neither a Python nor a virtual environment")


def is_installed(name: str, python: PathLike | None = None) -> bool:
    """Whether the runtime's module is there. It is not imported, so this takes milliseconds."""
    command = [find_python(python), serve.__file__, "--find", runtime_kind(name).module]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UsageError(f"--runtime-python: {python} does not run: {error}") from None
    if done.returncode not in (0, serve.NOT_FOUND):
        raise UsageError(f"--runtime-python: {python} is not Python 3.8 or later")
    return done.returncode == 0


def install_advice(name: str, python: PathLike | None) -> str:
    package = runtime_kind(name).package
    command = f"{shlex.quote(find_python(python))} -m pip install {package}"
    if python is not None:
        return f"install it with: {command}"
    if Path(sys.prefix, "pipx_metadata.json").exists():  # these two environments have no pip
        command = f"pipx inject padcli {package}"
    elif Path(sys.prefix, "uv-receipt.toml").exists():
        command = f"uv pip install --python {shlex.quote(sys.executable)} {package}"
    return f"name its environment with --runtime-python, or install it with: {command}"
