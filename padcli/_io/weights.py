"""Large tensor data, left on disk.

A large tensor stays in the model as a stub: an external tensor whose location, which starts with
`#`, names a `Blob` in the model's `Weights`. Stubs may be copied and moved like any message.
"""

from __future__ import annotations

import functools
import hashlib
import os
import secrets
import tempfile
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from onnx import TensorProto

from padcli.errors import FileError

LARGE = 1024  # bytes; smaller tensors stay inline
CHUNK = 4 << 20
RAW_DATA = 9
FIXED_WIDTH_FIELDS = (4, RAW_DATA, 10)  # packed floats and doubles have the bytes of raw data
VARINT_FIELDS = (5, 7, 11)
_KEPT_OPEN = 32  # a model may have a file per tensor, far more than a process may open


class Source:
    """A file that is read in ranges, and must not change meanwhile."""

    def __init__(self, path: Path, stream: IO[bytes] | None = None) -> None:
        self.path = path
        self.is_scratch = stream is not None
        self._lock = threading.Lock()
        self._stream = stream
        self._identity = None if stream else self._identify()
        self.size = self._identity[1] if self._identity else 0

    def _identify(self) -> tuple[int, int, int]:
        try:
            status = self.path.stat()
        except OSError as error:
            raise FileError(f"cannot read {self.path}: {error.strerror}") from None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def _changed(self) -> FileError:
        return FileError(f"{self.path} changed while padcli was reading it; run again")

    def check_unchanged(self) -> None:
        if self._identity and not (self.path.exists() and self._identify() == self._identity):
            raise self._changed()

    def stream(self) -> IO[bytes]:
        if self._stream is None:
            self.check_unchanged()
            try:
                self._stream = self.path.open("rb", buffering=0)
            except OSError as error:
                raise FileError(f"cannot read {self.path}: {error.strerror}") from None
        return self._stream

    def read_into(self, offset: int, buffer: memoryview) -> None:
        with self._lock:
            stream = self.stream()
            try:
                stream.seek(offset)
                while len(buffer):
                    count = stream.readinto(buffer)  # type: ignore[attr-defined]
                    if not count:
                        raise self._changed()
                    buffer = buffer[count:]
            except OSError as error:
                raise FileError(f"cannot read {self.path}: {error.strerror}") from None

    def read(self, offset: int, length: int) -> bytes:
        buffer = bytearray(length)
        self.read_into(offset, memoryview(buffer))
        return bytes(buffer)

    @functools.cached_property
    def sha1(self) -> str:
        return Blob(self, 0, self.size).sha1()

    def close(self) -> None:
        """Release the descriptor. A named file opens again when it is next read."""
        if self._stream is not None:
            self._stream.close()
            self._stream = None


@dataclass(frozen=True, slots=True)
class Blob:
    """The payload of one data field of a tensor."""

    source: Source
    offset: int
    length: int
    field: int = RAW_DATA
    was_external: bool = False
    states_location: bool = False  # its tensor spelt out the default data_location

    def __len__(self) -> int:
        return self.length

    def chunks(self, size: int = CHUNK) -> Iterator[memoryview]:
        """The payload in order. Each chunk is valid until the next is asked for."""
        buffer = memoryview(bytearray(min(size, self.length)))
        for done in range(0, self.length, size):
            chunk = buffer[: min(size, self.length - done)]
            self.source.read_into(self.offset + done, chunk)
            yield chunk

    def sha1(self) -> str:
        digest = hashlib.sha1(usedforsecurity=False)
        for chunk in self.chunks():
            digest.update(chunk)
        return digest.hexdigest()


class Weights:
    """The blobs of one model, and the files that they lie in."""

    def __init__(self) -> None:
        # Random, so that nothing in a file can pass for a stub. It never reaches an output.
        self.prefix = f"#{secrets.token_hex(12)}-"
        self.blobs: dict[str, Blob] = {}
        self.sources: dict[Path, Source] = {}
        self._recent: dict[Source, None] = {}
        self._scratch: Source | None = None

    def source(self, path: Path) -> Source:
        if path not in self.sources:
            self.sources[path] = Source(path)
        return self.sources[path]

    def register(self, blob: Blob) -> str:
        location = f"{self.prefix}{len(self.blobs):08x}"
        self.blobs[location] = blob
        return location

    def attach(self, tensor: TensorProto, blob: Blob) -> None:
        """Make `tensor` a stub for `blob`."""
        del tensor.external_data[:]
        tensor.external_data.add(key="location", value=self.register(blob))
        tensor.data_location = TensorProto.EXTERNAL

    def blob(self, tensor: TensorProto) -> Blob | None:
        """What a stub stands for; None for any other tensor."""
        if tensor.data_location != TensorProto.EXTERNAL or not tensor.external_data:
            return None
        blob = self.blobs.get(tensor.external_data[-1].value)
        if blob is not None:
            self.touch(blob.source)
        return blob

    def touch(self, source: Source) -> None:
        """Note that `source` is about to be read, and close the least recently read file."""
        if source.is_scratch:
            return
        self._recent.pop(source, None)
        self._recent[source] = None
        if len(self._recent) > _KEPT_OPEN:
            oldest = next(iter(self._recent))
            del self._recent[oldest]
            oldest.close()

    def spill(self, chunks: Iterable[bytes | memoryview]) -> Blob:
        """Put computed raw data in a nameless temporary file, so that memory does not keep it."""
        try:
            if self._scratch is None:
                stream = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115 (see close)
                self._scratch = Source(Path(tempfile.gettempdir()), stream)
            scratch, start = self._scratch, self._scratch.size
            for chunk in chunks:  # making a chunk may read this same file
                scratch.stream().seek(scratch.size)
                scratch.size += write_all(scratch.stream(), chunk)
        except OSError as error:
            raise FileError(
                f"cannot write a temporary file in {tempfile.gettempdir()}: {error.strerror}; "
                "set TMPDIR to a folder with room"
            ) from None
        return Blob(scratch, start, scratch.size - start)

    def check_unchanged(self) -> None:
        for source in self.sources.values():
            source.check_unchanged()

    def release_files(self) -> None:
        """Windows cannot replace a file that is open."""
        for source in self.sources.values():
            source.close()

    def close(self) -> None:
        self.release_files()
        if self._scratch is not None:
            self._scratch.close()


def write_all(stream: IO[bytes], data: bytes | memoryview) -> int:
    """Write to an unbuffered stream, which may take less than it is given."""
    rest = memoryview(data).cast("B") if len(data) else memoryview(b"")
    total = len(rest)
    while len(rest):
        rest = rest[os.write(stream.fileno(), rest[: 1 << 30]) :]
    return total
