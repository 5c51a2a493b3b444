"""The adapters that take nodes down, one file per operator family."""

from __future__ import annotations

from padcli._legalize import rules  # noqa: F401
from padcli._legalize.down.plain import PLAIN_STEPS
from padcli._legalize.down.registry import ADAPTERS, DETOURS, EXPANSIONS, LOWEST_TARGET, Rewrite
from padcli._legalize.table import STEPS, VERSIONS

__all__ = ["ADAPTERS", "EXPANSIONS", "PLAIN_STEPS", "lowest_opset"]

_NO_WAY_BELOW = {"Scan": 9}


def lowest_opset(op: str) -> tuple[int, str]:
    """The lowest target that the operator can reach, and what is done or required on the way."""
    first, expansion = VERSIONS[op][0], EXPANSIONS.get(op)
    notes = [
        f"Below {step.new}: {_summary(ADAPTERS[step])}"
        for step in reversed(STEPS[op])
        if step in ADAPTERS and not (expansion and ADAPTERS[step] is expansion.rewrite)
    ]
    if expansion:
        notes.append(f"Below {first}: {_summary(expansion.rewrite)}")
    if op in DETOURS:
        notes.append(f"Missing types: {_summary(DETOURS[op])}")
    lowest = expansion.lowest if expansion else _NO_WAY_BELOW.get(op, first)
    return max(lowest, LOWEST_TARGET), "<br>".join(notes)


def _summary(rewrite: Rewrite) -> str:
    return (rewrite.__doc__ or "").strip().splitlines()[0]
