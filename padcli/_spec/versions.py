"""Questions to the closed table of versions. What it does not list is refused, never assumed.

It is our own data, so a newer onnx changes no answer.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

from onnx import defs

from padcli._spec import version_table
from padcli._spec.causes import Cause
from padcli._spec.version_table import NEWEST_OPSET, SUCCESSORS
from padcli.errors import RefusedError

LOWEST_TARGET = 7  # of a downgrade
MODERN_OPSET = 18  # axes are inputs everywhere; expansions are written in it


class Step(NamedTuple):
    """Two consecutive versions of an operator, and the directions that need a rule."""

    op: str
    old: int
    new: int
    needs_rule_up: bool
    needs_rule_down: bool


def _parse(rows: str) -> tuple[dict[str, tuple[int, ...]], dict[str, tuple[Step, ...]]]:
    versions, steps = {}, {}
    for op, *entries in map(str.split, rows.strip().splitlines()):
        versions[op] = numbers = tuple(int(entry.rstrip("^v")) for entry in entries)
        steps[op] = tuple(
            Step(op, old, new, "^" in entry, "v" in entry)
            for old, new, entry in zip(numbers, numbers[1:], entries[1:], strict=False)
        )
    return versions, steps


VERSIONS, STEPS = _parse(version_table.DEFAULT_DOMAIN)
ML_VERSIONS, _ = _parse(version_table.ML_DOMAIN)


@functools.lru_cache(maxsize=1 << 13)
def version_at(op: str, opset: int) -> int | None:
    """The version that a model of this opset uses; None if the opset has no such operator."""
    reached = [version for version in VERSIONS.get(op, ()) if version <= opset]
    if not reached or opset > NEWEST_OPSET:
        return None
    return None if op in SUCCESSORS and reached[-1] == VERSIONS[op][-1] else reached[-1]


@functools.lru_cache(maxsize=1 << 13)
def causes_between(op: str, source: int, target: int) -> tuple[Cause, ...]:
    """The steps that need a rule, in the order of travel. They do not go on into a successor."""
    low, high = sorted((source, target))
    steps = [step for step in STEPS.get(op, ()) if low < step.new <= high]
    if source < target:
        return tuple(Cause("step up", step.new) for step in steps if step.needs_rule_up)
    return tuple(Cause("step down", step.new) for step in reversed(steps) if step.needs_rule_down)


def least_ir_version(opset: int) -> int:
    firsts = version_table.FIRST_OPSET_OF_IR
    return max(ir_version for ir_version, first in firsts.items() if first <= max(opset, 1))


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
