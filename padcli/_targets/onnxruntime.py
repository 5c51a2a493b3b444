"""The releases of ONNX Runtime and the kernels that it lacks, read from onnxruntime.toml."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from padcli import _toml
from padcli._ir.core import Node
from padcli._spec.dtypes import dtype_name
from padcli.reports import Unrunnable


@functools.cache
def _table() -> dict[str, Any]:
    return _toml.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


class Release(NamedTuple):
    """The highest versions that a release loads."""

    version: str
    opset: int
    ir_version: int
    ml_opset: int


def releases() -> list[Release]:
    """Oldest first."""
    return [Release(version, *row) for version, row in _table()["releases"].items()]


def last_opsets_with_kernel() -> dict[str, int]:
    return dict(_table()["last_opset_with_kernel"])


def find_unrunnable(ops: Iterable[str], opset: int) -> Unrunnable | None:
    last = last_opsets_with_kernel()
    lacking = sorted({op for op in ops if last.get(op, opset) < opset})
    highest = min((last[op] for op in lacking), default=releases()[-1].opset)
    return Unrunnable(tuple(lacking), highest) if highest < opset else None


def lacks_kernel_for_dtype(node: Node, opset: int) -> bool:
    first_opsets: dict[str, int] | None = _table()["first_opset_with_kernel"].get(node.op)
    data = node.input(0)
    return bool(first_opsets and data and opset < first_opsets.get(dtype_name(data.dtype), 0))
