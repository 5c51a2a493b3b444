"""The parent's side of the child process: requests, time limits and crashes."""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from padcli._io.atomic import writing
from padcli._runtimes.workers import onnxruntime as worker
from padcli.errors import UsageError
from padcli.options import VerifyOptions

_NO_MEMORY = re.compile(r"bad_alloc|bad allocation|Failed to allocate|out of memory", re.IGNORECASE)
_NO_KERNEL = re.compile(
    r"NOT_IMPLEMENTED|Could not find an implementation|guarantees\* support|Unsupported model IR"
    r"|is not a registered function/op|No Op registered for"
)


class InconclusiveError(Exception):
    """Verification cannot go on; the message is why it is inconclusive."""


class RejectedError(Exception):
    """The runtime would not load a model, or would not run it on some inputs."""

    def __init__(self, message: str) -> None:
        self.lacks_kernel = bool(_NO_KERNEL.search(message))
        self.lacks_custom_op = "is not a registered function/op" in message
        # Drop the status codes, and the C++ file, line and signature.
        message = re.sub(
            r"\[ONNXRuntimeError\] : \d+ : \w+ : |Non-zero status code returned ", "", message
        )
        message = re.sub(r"\S+\.(cc|h|cpp):\d+ (.*?\) (const )?(\[with .*?\] )?)?", "", message)
        super().__init__(" ".join(message.split())[:400].rstrip("."))


@dataclass(frozen=True)
class StoredValue:
    """A value that the child computed, left on disk until it is compared."""

    path: Path
    offset: int

    def load(self) -> Any:
        with self.path.open("rb") as results:  # written by our child, in a folder of our own
            results.seek(self.offset)
            return pickle.load(results)


class WorkerProcess:
    """A worker in a child process, which is restarted after a crash."""

    def __init__(self, folder: Path, options: VerifyOptions, seconds: float) -> None:
        self.folder = folder
        self.seconds = seconds
        self.libraries = [os.path.abspath(library) for library in options.custom_ops]
        self.provider = options.provider
        self._is_checked = False
        self._start()

    def _start(self) -> None:
        self._timed_out = self._has_halted = False
        with (self.folder / "log").open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", worker.__file__, str(self.folder / "results")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                env={**os.environ, "ORT_DISABLE_TELEMETRY": "1"},
            )

    def load(self, model: bytes, weights_folder: str, optimise: bool) -> None:
        if not self._is_checked:
            try:  # importing the runtime is not the model's time
                self.provider = self._ask("check", self.provider, self.libraries, extra_seconds=60)
            except RejectedError as error:
                flag = "" if str(error).startswith("--") else "--custom-ops: "
                raise UsageError(f"{flag}{error}") from None
            self._is_checked = True
        self._ask("load", model, weights_folder, optimise, self.provider, self.libraries)

    def load_reference(self, model: bytes, weights_folder: str) -> None:
        self._ask("load_reference", model, weights_folder, extra_seconds=20)

    def run(self, feeds: dict[str, Any]) -> dict[str, StoredValue]:
        offsets = self._ask("run", feeds)
        return {
            name: StoredValue(self.folder / "results", offset) for name, offset in offsets.items()
        }

    def _ask(self, method: str, *arguments: object, extra_seconds: float = 0) -> Any:
        if self._has_halted:  # and the caller went on
            self.stop()
            self._start()
        process = self._process
        assert process.stdin is not None and process.stdout is not None
        timer = threading.Timer(
            min(self.seconds + extra_seconds, threading.TIMEOUT_MAX), self._expire
        )
        timer.daemon = True
        timer.start()
        try:
            pickle.dump((method, arguments), process.stdin, protocol=5)
            process.stdin.flush()
            outcome, answer = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            self._has_halted = True
            raise InconclusiveError(self._exit_reason()) from None
        finally:
            timer.cancel()
        if outcome == "done":
            return answer
        if _NO_MEMORY.search(answer):
            raise InconclusiveError(f"the runtime ran out of memory ({RejectedError(answer)})")
        raise InconclusiveError(answer) if outcome == "halt" else RejectedError(answer)

    def _expire(self) -> None:
        self._timed_out = True
        self._process.kill()

    def _exit_reason(self) -> str:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        status = self._process.returncode
        if self._timed_out:
            return (
                f"the runtime passed the time limit of {self.seconds:g} s; "
                "if the model is only slow, raise --timeout"
            )
        if status == worker.OUT_OF_MEMORY or status == -getattr(signal, "SIGKILL", 9):
            return "the runtime ran out of memory, or was killed; try smaller sizes with --dim"
        said = (self.folder / "log").read_text(errors="replace").strip().splitlines()[-1:]
        how = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
        return f"the runtime crashed ({': '.join([str(how), *said])[:300]})"

    def stop(self) -> None:
        self._process.kill()
        with contextlib.suppress(OSError), self._process:
            pass  # closes the pipes and waits


@contextlib.contextmanager
def started_worker(options: VerifyOptions, model_bytes: int) -> Iterator[WorkerProcess]:
    for library in options.custom_ops:
        if not os.path.isfile(library):
            raise UsageError(f"--custom-ops: {library} does not exist")
    seconds = options.timeout or 60 + model_bytes // 20_000_000
    with contextlib.ExitStack() as stack:
        with writing(Path("a temporary folder")):
            scratch = tempfile.TemporaryDirectory(prefix="padcli-", ignore_cleanup_errors=True)
            process = WorkerProcess(Path(stack.enter_context(scratch)), options, seconds)
        stack.callback(process.stop)
        yield process
