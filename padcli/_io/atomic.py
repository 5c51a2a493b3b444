"""Write beside the target and rename, so that no failure leaves half a file."""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from padcli.errors import FileError


@contextlib.contextmanager
def writing(target: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error)
        raise FileError(f"cannot write {target}: {reason}; nothing was changed") from None


@contextlib.contextmanager
def staging_folder(target: Path) -> Iterator[Path]:
    """A folder beside `target` that goes away afterwards. Its files get the usual permissions."""
    folder = target.parent / f".padcli-{secrets.token_hex(6)}.tmp"
    try:
        with writing(target):
            check_target(target)
            folder.mkdir()
        yield folder
    finally:
        try:
            shutil.rmtree(folder, ignore_errors=True)
        finally:  # again, in case a signal cut the first attempt short
            shutil.rmtree(folder, ignore_errors=True)


def check_target(target: Path) -> None:
    with writing(target):
        if not target.parent.is_dir():
            raise FileError(f"cannot write {target}: the folder {target.parent} does not exist")
        if target.exists() and not target.is_file():
            what = "a folder" if target.is_dir() else "not a regular file"
            raise FileError(f"cannot write {target}: it is {what}; name a file")


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())


def move_into_place(staged: Path, target: Path) -> None:
    # A power cut may persist a rename before the data. That only loses something if there was a
    # file before, and flushing costs seconds per GB.
    if target.exists():
        flush_to_disk(staged)
        if not target.is_symlink():
            shutil.copymode(target, staged)
    os.replace(staged, target)


def write_file(target: Path, content: bytes) -> None:
    with staging_folder(target) as folder, writing(target):
        (folder / "file").write_bytes(content)
        move_into_place(folder / "file", target)


@contextlib.contextmanager
def folder_lock(folder: Path) -> Iterator[None]:
    """Keep other padcli processes from committing in this folder. It ends with the process."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # some network file systems have no locks
            if sys.platform == "win32":
                import msvcrt

                key = hashlib.sha256(os.fsencode(os.path.normcase(folder.resolve()))).hexdigest()
                path = Path(tempfile.gettempdir(), f"padcli-{key[:16]}.lock")
                msvcrt.locking(stack.enter_context(path.open("ab")).fileno(), msvcrt.LK_LOCK, 1)
            else:
                import fcntl

                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def sha256_of(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
