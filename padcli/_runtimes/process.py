"""The parent's side of a child process: requests, time limits and crashes."""

from __future__ import annotations

import contextlib
import json
import signal
import subprocess
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from padcli._io.atomic import writing
from padcli._runtimes.workers import serve

_MAX_MESSAGE = 400


class InconclusiveError(Exception):
    """Verification cannot go on; the message is why it is inconclusive."""


class HaltedError(InconclusiveError):
    """The runtime did not answer. The next request goes to a new process, with no model loaded."""

    def __init__(self, cause: Literal["crash", "timeout", "memory"], what: str) -> None:
        super().__init__(f"the runtime {what}")
        self.cause = cause
        self.what = what  # "crashed (Segmentation fault)"


class RejectedError(Exception):
    """The runtime would not load a model, or would not run it on some inputs."""

    def __init__(self, message: str, kind: str = "failed") -> None:
        super().__init__(_one_line(message))
        self.full_message = message
        self.kind = kind
        self.lacks_kernel = kind in ("unsupported", "custom_op")
        self.lacks_custom_op = kind == "custom_op"


def _one_line(message: str) -> str:
    """A long message keeps both ends: some runtimes give the cause first, and some last."""
    line = " ".join(message.split()).rstrip(".")
    if len(line) <= _MAX_MESSAGE:
        return line
    return f"{line[: _MAX_MESSAGE - 150]} ... {line[-145:]}"


class ChildProcess:
    """One process that runs `workers/serve.py`. What it prints goes to a log in `folder`."""

    def __init__(self, python: str, worker: str, folder: Path) -> None:
        self.has_ended = False
        self._timed_out = False
        self._log = folder / "log"
        script = Path(serve.__file__).absolute()
        with writing(self._log):
            log = self._log.open("wb")
        with log:
            self._process = subprocess.Popen(
                [python, script, script.with_name(f"{worker}.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )

    def ask(self, method: str, arguments: dict[str, Any], seconds: float, grace: float = 0) -> Any:
        """`grace` is time on top of the limit that is not the model's, such as an import's."""
        with self._time_limit(seconds + grace):
            self.send(method, arguments)
            line = self._read_line()
        return self._result(line, seconds)

    def send(self, method: str, arguments: dict[str, Any]) -> None:
        """The first half of `ask`, for a request that the child can work on meanwhile."""
        stream = self._process.stdin
        assert stream is not None
        request = json.dumps({"method": method, "arguments": arguments})
        with contextlib.suppress(OSError):  # the child has ended, which the reply will show
            stream.write(f"{request}\n".encode())
            stream.flush()

    def receive(self, seconds: float, grace: float = 0) -> Any:
        with self._time_limit(seconds + grace):
            line = self._read_line()
        return self._result(line, seconds)

    def _read_line(self) -> bytes:
        assert self._process.stdout is not None
        return self._process.stdout.readline()

    @contextlib.contextmanager
    def _time_limit(self, seconds: float) -> Iterator[None]:
        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), self._expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        finally:
            timer.cancel()

    def _result(self, line: bytes, seconds: float) -> Any:
        try:
            reply = json.loads(line)
        except ValueError:
            error = self._halt(seconds)
            self.stop()
            raise error from None
        if "result" in reply:
            return reply["result"]
        if reply["error"] == "memory":
            raise HaltedError("memory", f"ran out of memory ({_one_line(reply['message'])})")
        if reply["error"] == "file":
            raise InconclusiveError(f"a temporary file could not be used: {reply['message']}")
        raise RejectedError(reply["message"], reply["error"])

    def _expire(self) -> None:
        self._timed_out = True
        self._process.kill()

    def _halt(self, seconds: float) -> HaltedError:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(10)
        status = self._process.returncode
        if self._timed_out:
            advice = "if the model is only slow, raise --timeout"
            return HaltedError("timeout", f"passed the time limit of {seconds:g} s; {advice}")
        if status in (serve.OUT_OF_MEMORY, -getattr(signal, "SIGKILL", 9)):
            advice = "try smaller sizes with --verify-dim"
            return HaltedError("memory", f"ran out of memory, or was killed; {advice}")
        said = self._log.read_text(errors="replace").strip().splitlines()[-1:]
        how = signal.strsignal(-status) if status and status < 0 else f"exit status {status}"
        return HaltedError("crash", f"crashed ({': '.join([str(how), *said])[:300]})")

    def stop(self) -> None:
        self.has_ended = True
        self._process.kill()
        with contextlib.suppress(OSError), self._process:
            pass  # closes the pipes and waits
