"""Write beside the output path and rename, so that no failure leaves half a file."""

from __future__ import annotations

import contextlib
import hashlib
import os
import secrets
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from padcli.errors import FileError


@contextlib.contextmanager
def writing(output_path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error)
        raise FileError(f"cannot write {output_path}: {reason}") from None


@contextlib.contextmanager
def staging_folder(output_path: Path) -> Iterator[Path]:
    """A folder beside the output that goes away afterwards.

    Its files get the usual modes, and only the user can reach them while they are there.
    """
    folder = output_path.parent / f".padcli-{secrets.token_hex(6)}.tmp"
    try:
        with writing(output_path):
            check_output_path(output_path)
            folder.mkdir(0o700)
        yield folder
    finally:
        try:
            shutil.rmtree(folder, ignore_errors=True)
        finally:  # again, in case a signal cut the first attempt short
            shutil.rmtree(folder, ignore_errors=True)


def check_output_path(output_path: Path) -> None:
    with writing(output_path):
        if not output_path.parent.is_dir():
            raise FileError(
                f"cannot write {output_path}: the folder {output_path.parent} does not exist"
            )
        if output_path.exists() and not output_path.is_file():
            what = "a folder" if output_path.is_dir() else "not a regular file"
            raise FileError(f"cannot write {output_path}: it is {what}; name a file")


def flush_to_disk(path: Path) -> None:
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())


def move_into_place(staged: Path, output_path: Path, also_replaced: Sequence[Path] = ()) -> None:
    """`also_replaced` are other files whose content it now holds."""
    # A power cut may persist a rename before the data. That only loses something if there was a
    # file before, and flushing costs seconds per GB.
    if output_path.exists():
        flush_to_disk(staged)
        take_access_from([output_path, *also_replaced], staged)
    os.replace(staged, output_path)


def take_access_from(replaced: Sequence[Path], staged: Path) -> None:
    """Give a file the group of the first that it replaces, and no permission that one lacked."""
    mode = 0o7777
    for path in replaced:
        # A download cache links to read-only files, and the link's replacement is the user's own.
        mode &= stat.S_IMODE(path.stat().st_mode) | (0o600 if path.is_symlink() else 0)
    group = replaced[0].stat().st_gid
    if group != staged.stat().st_gid:
        try:
            shutil.chown(staged, group=group)
        except OSError:  # not one of the user's groups: the new group gets what anyone had
            mode &= ~0o070 | (mode & 0o007) << 3
    staged.chmod(mode)


def write_file(output_path: Path, content: bytes) -> None:
    with staging_folder(output_path) as folder, writing(output_path):
        (folder / "file").write_bytes(content)
        move_into_place(folder / "file", output_path)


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
    digest = hashlib.sha256()
    with path.open("rb", buffering=0) as stream:
        while chunk := stream.read(1 << 18):
            digest.update(chunk)
    return digest.hexdigest()
