"""Which function takes which step."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

from padcli._ir.core import Node
from padcli._legalize.builder import Builder
from padcli._legalize.refusals import CannotConvertError
from padcli._legalize.table import STEPS, Step, steps_between

Rewrite = Callable[[Builder, Node], None]


class Adapter(NamedTuple):
    step: Step
    rewrite: Rewrite
    needs_facts: bool


ADAPTERS: dict[Step, Adapter] = {}


def upgrade(ops: str, to: int, *, needs_facts: bool = False) -> Callable[[Rewrite], Rewrite]:
    """Register a rewrite for the step of each of `ops` that arrives at version `to`.

    The first line of its docstring goes into the support table. `needs_facts` says that it looks at
    types, shapes or absent inputs: the model is then inferred, and functions are specialised.

    A rewrite refuses before it diverts an output. One that writes a later version than `to` says so
    in `node.opset`.
    """

    def register(rewrite: Rewrite) -> Rewrite:
        for op in ops.split():
            (step,) = (step for step in STEPS[op] if step.new == to)
            assert step not in ADAPTERS, step
            ADAPTERS[step] = Adapter(step, rewrite, needs_facts)
        return rewrite

    return register


@functools.lru_cache(maxsize=1 << 13)
def adapters_between(op: str, source: int, target: int) -> tuple[Adapter, ...]:
    steps = steps_between(op, source, target)
    return tuple(ADAPTERS[step] for step in steps if step.kind != "harmless")


def require_opset(b: Builder, lowest: int, reason: str) -> None:
    """For a rewrite that is made of later operators."""
    if b.target < lowest:
        raise CannotConvertError(reason, f"use --opset {lowest} or higher")
