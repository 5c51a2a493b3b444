"""Which function takes which step down, and which stands in for a missing operator or type."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from padcli._ir.core import Node, Value
from padcli._legalize.down.writer import Writer
from padcli._legalize.table import STEPS, Step

LOWEST_TARGET = 7

# A rewrite edits the node and returns None, or returns the values that replace its outputs.
Outputs = Value | Sequence[Value | None] | None
Rewrite = Callable[[Writer, Node], Outputs]
Register = Callable[[Rewrite], Rewrite]


class Expansion(NamedTuple):
    rewrite: Rewrite
    lowest: int  # the lowest target that has every operator of its usual form
    after_steps: bool  # it wants the node in the operator's first version


ADAPTERS: dict[Step, Rewrite] = {}
EXPANSIONS: dict[str, Expansion] = {}
DETOURS: dict[str, Rewrite] = {}


def downgrade(ops: str, *, below: int) -> Register:
    """Register a rewrite for the step of each of `ops` that goes down from each of `versions`.

    The first line of its docstring goes into the support table.
    """

    def register(rewrite: Rewrite) -> Rewrite:
        for op in ops.split():
            for version in (below,):
                (step,) = (step for step in STEPS[op] if step.new == version)
                assert step not in ADAPTERS, step
                ADAPTERS[step] = rewrite
        return rewrite

    return register


def expansion(
    ops: str, *, lowest_opset: int = LOWEST_TARGET, after_steps: bool = False
) -> Register:
    """Register how to spell an operator, in any of its versions, for a target that lacks it."""

    def register(rewrite: Rewrite) -> Rewrite:
        EXPANSIONS.update(dict.fromkeys(ops.split(), Expansion(rewrite, lowest_opset, after_steps)))
        return rewrite

    return register


def dtype_fallback(ops: str) -> Register:
    """Register a way round a type that the target's version lacks.

    It sees the node in its form at the target. If it returns None, a wider type is tried.
    """

    def register(rewrite: Rewrite) -> Rewrite:
        DETOURS.update(dict.fromkeys(ops.split(), rewrite))
        return rewrite

    return register
