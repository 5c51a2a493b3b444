"""Fold, convert and verify ONNX models.

The names below and the modules `ops`, `errors`, `options` and `reports` are public. Modules whose
names start with an underscore are not.
"""

from padcli._api import downgrade, fold, inspect, prepare, upgrade, verify
from padcli._version import VERSION
from padcli.errors import (
    BadModelError,
    CheckFailedError,
    FileError,
    PadcliError,
    RefusedError,
    UsageError,
)
from padcli.options import Gates, VerifyOptions
from padcli.reports import InspectReport, ModelReport, VerifyReport

__version__ = VERSION
__all__ = [
    "BadModelError",
    "CheckFailedError",
    "FileError",
    "Gates",
    "InspectReport",
    "ModelReport",
    "PadcliError",
    "RefusedError",
    "UsageError",
    "VerifyOptions",
    "VerifyReport",
    "downgrade",
    "fold",
    "inspect",
    "prepare",
    "upgrade",
    "verify",
]
