"""A runtime in a child process, in any Python environment."""

from __future__ import annotations

import contextlib
import itertools
import os
import tempfile
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from padcli._io.atomic import writing
from padcli._runtimes import wrap_guard
from padcli._runtimes.catalog import PathLike, find_python, install_advice, runtime_kind
from padcli._runtimes.config import (
    CPU_PROVIDER,
    RuntimeConfig,
    installed_config,
    require_other_runtime,
)
from padcli._runtimes.process import ChildProcess, HaltedError, InconclusiveError, RejectedError
from padcli._runtimes.workers.serve import read_value, write_value
from padcli.errors import UsageError
from padcli.options import VerifyOptions

__all__ = [
    "InstalledRuntime",
    "Runtime",
    "RuntimeConfig",
    "StoredValue",
    "installed_runtime",
    "open_runtime",
]

_IMPORT_SECONDS = 60


class _ResultsFile:
    """The outputs of one run. The file is deleted once nothing refers to any of them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        weakref.finalize(self, _delete, path)


def _delete(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


@dataclass(frozen=True, eq=False)
class StoredValue:
    """A value that the child computed, left on disk until it is compared."""

    file: _ResultsFile
    entry: Any

    @property
    def shape(self) -> tuple[int, ...] | None:
        """Of a tensor, without reading it."""
        is_tensor = isinstance(self.entry, dict) and "shape" in self.entry
        return tuple(self.entry["shape"]) if is_tensor else None

    def load(self) -> Any:
        with self.file.path.open("rb") as stream:
            return read_value(self.entry, stream)


class Runtime:
    """Loads and runs one model at a time. `open_runtime` makes one.

    A request raises RejectedError with the runtime's own message, or HaltedError after a crash, a
    hang or a lack of memory. The next `load` then starts a new process.
    """

    def __init__(self, config: RuntimeConfig, folder: Path) -> None:
        self.config = config
        self.title = runtime_kind(config.name).title
        self.folder = folder  # temporary
        self._python = find_python(config.python)
        self._run_numbers = itertools.count()
        self._about: dict[str, Any] = {}
        self._spawn()

    def _spawn(self) -> None:
        self._is_started = False
        try:
            self._child = ChildProcess(self._python, self.config.name, self.folder)
        except OSError as error:
            raise UsageError(f"{self._python} does not run: {error.strerror}") from None
        arguments = {
            "provider": self.config.provider,
            "options": dict(self.config.provider_options),
            "libraries": [os.path.abspath(library) for library in self.config.custom_ops],
        }
        self._child.send("start", arguments)  # it imports the runtime while the caller goes on

    def start(self) -> dict[str, Any]:
        """Wait until the runtime is imported. A missing one is a UsageError."""
        if self._child.has_ended:
            self._spawn()
        if self._is_started:
            return self._about
        config = self.config
        try:
            about: dict[str, Any] = self._child.receive(config.seconds, _IMPORT_SECONDS)
        except RejectedError as error:
            self.stop()
            if error.kind != "import":
                raise UsageError(str(error)) from None
            raise UsageError(
                f"{self.title} cannot be imported in {config.python or 'this environment'} "
                f"({error}); {install_advice(config.name, config.python)}"
            ) from None
        except HaltedError as error:
            self.stop()
            if config.python is None:
                raise
            raise UsageError(
                f"--runtime-python: {self._python} {error.what} as it started; "
                f"it must be Python 3.8 or later, with NumPy and {self.title}"
            ) from None
        self._about, self._is_started = about, True
        return about

    @property
    def version(self) -> str:
        return str((self._about or self.start())["version"])

    @property
    def label(self) -> str:
        return f"{self.title} {self.version}"

    @property
    def provider(self) -> str | None:
        """Its full name, for a runtime that has providers or devices."""
        name: str | None = (self._about or self.start())["provider"]
        return name

    @property
    def may_fall_back(self) -> bool:
        """Whether nodes that the provider does not take run on the CPU instead."""
        return self.config.name == "onnxruntime" and self.provider != CPU_PROVIDER

    def load(self, path: PathLike, outputs: Sequence[str]) -> None:
        """As a user's program would. `outputs` are the names of all graph outputs, in order."""
        arguments: dict[str, Any] = {"path": os.path.abspath(path), "outputs": list(outputs)}
        self._ask("load", **arguments, **self._profiling())

    def _profiling(self) -> dict[str, Any]:
        return {"profile": str(self.folder / "profile")} if self.may_fall_back else {}

    def run(self, feeds: Mapping[str, Any]) -> dict[str, StoredValue]:
        """The outputs by name, in the types and shapes that the runtime gives them."""
        feeds_file = self._new_file("feeds")
        with _temporary_file(), feeds_file.open("wb") as stream:
            entries = {name: write_value(value, stream) for name, value in feeds.items()}
        results = _ResultsFile(self.folder / f"results{next(self._run_numbers)}")
        outputs = self._ask(
            "run", feeds=entries, feeds_file=str(feeds_file), results_file=str(results.path)
        )
        return {name: StoredValue(results, entry) for name, entry in outputs.items()}

    def run_each(self, runs: Sequence[Mapping[str, Any]]) -> list[dict[str, StoredValue] | str]:
        """Many small runs in one request. For each that the model rejects, the message."""
        results = _ResultsFile(self.folder / f"results{next(self._run_numbers)}")
        with _temporary_file(), self._new_file("feeds").open("wb") as stream:
            entries = [{name: write_value(v, stream) for name, v in run.items()} for run in runs]
        replies = self._ask(
            "run_each", runs=entries, feeds_file=stream.name, results_file=str(results.path)
        )
        return [
            str(RejectedError(reply))
            if isinstance(reply, str)
            else {name: StoredValue(results, entry) for name, entry in reply.items()}
            for reply in replies
        ]

    def _new_file(self, name: str) -> Path:
        """Some file systems flush a file to the disk when it is overwritten, which is slow."""
        _delete(self.folder / name)
        return self.folder / name

    def placement(self) -> dict[str, int]:
        """If `may_fall_back`: the nodes that each provider ran. Ask once for each `load`."""
        counts: dict[str, int] = self._ask("placement")
        return counts

    def _ask(self, method: str, grace: float = 0, **arguments: Any) -> Any:
        self.start()
        return self._child.ask(method, arguments, self.config.seconds, grace)

    def stop(self) -> None:
        """End the process, which frees its memory. A later `load` starts another."""
        self._child.stop()


class InstalledRuntime(Runtime):
    """The ONNX Runtime that padcli depends on, which also runs models that are in no file."""

    def load_skeleton(
        self, model: bytes, weights_folder: str, optimise: bool = False, profile: bool = False
    ) -> None:
        """`profile` prepares for `placement`."""
        if wrap_guard.wraps_wrongly(self.version):
            model = wrap_guard.guarded(model)
        path, extra = self._written(model), self._profiling() if profile else {}
        self._ask("load_skeleton", path=path, folder=weights_folder, optimise=optimise, **extra)

    def load_reference(self, model: bytes, weights_folder: str) -> None:
        """In onnx.reference instead."""
        self._ask("load_reference", grace=20, path=self._written(model), folder=weights_folder)

    def load_file(self, path: PathLike, optimise: bool) -> None:
        """As `load`, but without the packed copies of the weights that make runs quick."""
        self._ask("load_file", path=os.path.abspath(path), optimise=optimise, **self._profiling())

    def _ask(self, method: str, grace: float = 0, **arguments: Any) -> Any:
        try:
            return super()._ask(method, grace, **arguments)
        except RejectedError as error:
            if wrap_guard.GUARD not in error.full_message:
                raise
            raise InconclusiveError(
                f"a wrap Pad's leading pad is longer than its axis, which {self.label} "
                "computes wrongly; install release 1.31 or later"
            ) from None

    def _written(self, model: bytes) -> str:
        path = self._new_file("skeleton")
        with _temporary_file():
            path.write_bytes(model)
        return str(path)


@contextlib.contextmanager
def _temporary_file() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        reason = error.strerror or error
        raise InconclusiveError(f"a temporary file could not be used: {reason}") from None


R = TypeVar("R", bound=Runtime)


@contextlib.contextmanager
def _opened(runtime_type: type[R], config: RuntimeConfig) -> Iterator[R]:
    for library in config.custom_ops:
        if not os.path.isfile(library):
            raise UsageError(f"--custom-ops: {library} does not exist")
    with writing(Path("a temporary folder")):
        scratch = tempfile.TemporaryDirectory(prefix="padcli-", ignore_cleanup_errors=True)
    with scratch as folder:
        runtime = runtime_type(config, Path(folder))
        try:
            yield runtime
        finally:
            runtime.stop()


def open_runtime(config: RuntimeConfig) -> contextlib.AbstractContextManager[Runtime]:
    return _opened(Runtime, config)


def installed_runtime(
    options: VerifyOptions, model_bytes: int
) -> contextlib.AbstractContextManager[InstalledRuntime]:
    require_other_runtime(options)
    return _opened(InstalledRuntime, installed_config(options, model_bytes))
