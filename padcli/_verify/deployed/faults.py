"""The ways in which a model fails in a runtime."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from onnx import ModelProto, OperatorSetIdProto

from padcli._io.atomic import write_file
from padcli._io.utf8 import is_default_domain
from padcli._runtimes.process import HaltedError, RejectedError
from padcli._runtimes.runtime import Runtime
from padcli._runtimes.versions import relu_model
from padcli._verify.deployed.baseline import Results
from padcli._verify.execute.sessions import Feeds
from padcli.errors import UsageError

_SHARED_WORDS = 0.8


@dataclass(frozen=True)
class Fault:
    """What went wrong, in the runtime's words unless the values differ."""

    kind: Literal["load", "run", "crash", "values"]
    message: str

    def describe(self, model: str, runtime: str) -> str:
        if self.kind == "crash":
            return f"with {model}, {runtime} {self.message}"
        verb = {"load": "does not load", "run": "does not run", "values": "differs"}[self.kind]
        return f"{model} {verb} in {runtime}: {self.message}"

    def resembles(self, whole: Fault) -> bool:
        """Whether a piece shows the whole model's fault, and not one that the cut made."""
        if self.kind != whole.kind:
            return False
        ours, theirs = (re.sub(r"\d+", "", fault.message).split() for fault in (self, whole))
        shared = sum(word in theirs for word in ours)
        return self.kind in ("crash", "values") or shared >= _SHARED_WORDS * len(ours)


def try_load(runtime: Runtime, path: Path, outputs: list[str]) -> Fault | None:
    try:
        runtime.load(path, outputs)
    except (RejectedError, HaltedError) as error:
        return fault_of(error, "load")
    return None


def try_run(runtime: Runtime, feeds: Feeds) -> Results | Fault:
    try:
        return runtime.run(feeds)
    except (RejectedError, HaltedError) as error:
        return fault_of(error, "run")


def fault_of(error: RejectedError | HaltedError, stage: Literal["load", "run"]) -> Fault:
    """A lack of time or memory is raised again: it may be this machine's, and not the model's."""
    if isinstance(error, RejectedError):
        return Fault(stage, str(error))
    if error.cause != "crash":
        raise error
    return Fault("crash", error.what)


def refuses_versions(runtime: Runtime, model: ModelProto) -> bool:
    """Whether it loads not even one Relu with this model's IR version and opsets.

    If it loads none with old versions either, its provider is at fault: that is a UsageError.
    """

    def relu_fault(ir_version: int, opsets: Iterable[OperatorSetIdProto]) -> Fault | None:
        path = runtime.folder / "relu.onnx"
        write_file(path, relu_model(ir_version, opsets).SerializeToString())
        return try_load(runtime, path, ["y"])

    if fault := relu_fault(6, [OperatorSetIdProto(version=11)]):
        raise UsageError(f"{runtime.label} loads no model as it is set up: {fault.message}")
    has_relu = any(is_default_domain(each.domain) for each in model.opset_import)
    return has_relu and relu_fault(model.ir_version, model.opset_import) is not None
