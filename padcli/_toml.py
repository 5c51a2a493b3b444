"""The TOML parser: `tomllib`, which before Python 3.11 is the package `tomli`."""

import sys
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

TOMLDecodeError = tomllib.TOMLDecodeError


def loads(text: str) -> dict[str, Any]:
    return dict(tomllib.loads(text))
