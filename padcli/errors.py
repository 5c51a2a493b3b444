"""The errors that padcli raises. On the command line, all but CheckFailedError are exit 2."""

from __future__ import annotations

from padcli.reports import ModelReport, NodeGroup

__all__ = [
    "BadModelError",
    "CheckFailedError",
    "FileError",
    "InvalidOperationError",
    "PadcliError",
    "RefusedError",
    "UndefinedResultError",
    "UsageError",
]


class PadcliError(Exception):
    """Base of every error that padcli raises on purpose."""


class UsageError(PadcliError):
    """An argument, a setting or an input file does not fit the request."""


class FileError(PadcliError):
    """A file cannot be read or written, or changed while it was in use."""


class BadModelError(PadcliError):
    """The file is not a model, or the model is broken or past a limit."""


class InvalidOperationError(PadcliError):
    """An evaluator was given operands that the specification forbids."""


class UndefinedResultError(PadcliError):
    """The operands are valid, but the result is undefined or depends on the runtime."""


class RefusedError(PadcliError):
    """No exact rewrite exists.

    `blockers` lists every node in the way, and `nearest_opset` is the target closest to the
    requested one that would work, if there is one.
    """

    def __init__(
        self,
        message: str,
        blockers: tuple[NodeGroup, ...] = (),
        nearest_opset: int | None = None,
    ) -> None:
        super().__init__(message)
        self.blockers = blockers
        self.nearest_opset = nearest_opset


class CheckFailedError(PadcliError):
    """The result differs from the original, or failed a gate, so it was not handed over."""

    def __init__(self, message: str, report: ModelReport | None = None) -> None:
        super().__init__(message)
        self.report = report
