"""The closed table of steps. What it does not list is refused, never assumed harmless.

It is our own data, so a newer onnx changes no answer.
"""

from __future__ import annotations

import functools
from typing import Literal, NamedTuple

from onnx import defs

from padcli._legalize import versions
from padcli._legalize.versions import NEWEST_OPSET, SUCCESSORS
from padcli.errors import RefusedError

Kind = Literal["harmless", "rewritten", "refused"]
_KIND_BY_MARK: dict[str, Kind] = {"*": "rewritten", "!": "refused"}


class Step(NamedTuple):
    """Two consecutive versions of an operator."""

    op: str
    old: int
    new: int
    kind: Kind  # of the way up: a harmless step may well need work on the way down


def _parse(rows: str) -> tuple[dict[str, tuple[int, ...]], dict[str, tuple[Step, ...]]]:
    numbers, steps = {}, {}
    for op, *entries in map(str.split, rows.strip().splitlines()):
        numbers[op] = found = tuple(int(entry.rstrip("*!")) for entry in entries)
        steps[op] = tuple(
            Step(op, old, new, _KIND_BY_MARK.get(entry[-1], "harmless"))
            for old, new, entry in zip(found, found[1:], entries[1:], strict=False)
        )
    return numbers, steps


VERSIONS, STEPS = _parse(versions.DEFAULT_DOMAIN)
ML_VERSIONS, ML_STEPS = _parse(versions.ML_DOMAIN)


@functools.lru_cache(maxsize=1 << 13)
def version_at(op: str, opset: int) -> int | None:
    """The version that a model of this opset uses; None if the opset has no such operator."""
    reached = [version for version in VERSIONS.get(op, ()) if version <= opset]
    if not reached or opset > NEWEST_OPSET:
        return None
    return None if op in SUCCESSORS and reached[-1] == VERSIONS[op][-1] else reached[-1]


@functools.lru_cache(maxsize=1 << 13)
def steps_between(op: str, low: int, high: int) -> tuple[Step, ...]:
    """The steps that separate two opsets, lowest first. They do not go on into a successor."""
    return tuple(step for step in STEPS.get(op, ()) if low < step.new <= high)


def least_ir_version(opset: int) -> int:
    return max(ir for ir, first in versions.FIRST_OPSET_OF_IR.items() if first <= max(opset, 1))


def newest_target() -> int:
    """The installed onnx must know an opset too, or nothing could check the result."""
    return min(NEWEST_OPSET, defs.onnx_opset_version())


def check_covered(opset: int) -> None:
    """Refuse an opset that the table or the installed onnx does not know."""
    newest = newest_target()
    if not 1 <= opset <= NEWEST_OPSET:
        raise RefusedError(f"padcli does not know opset {opset}; it covers 1 to {NEWEST_OPSET}")
    if opset > newest:
        raise RefusedError(
            f"the installed onnx knows opsets up to {newest}, not {opset}; install a newer onnx"
        )
