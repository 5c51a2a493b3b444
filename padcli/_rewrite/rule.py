"""Rules, and the decorators that register them.

The first line of a rule's docstring goes into docs/operators.md.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from padcli._ir.core import Node, Value
from padcli._spec.causes import DTYPE, OPERATOR, Cause
from padcli._spec.caveats import Caveat

if TYPE_CHECKING:
    from padcli._rewrite.rewriter import Rewriter

# A rewrite edits the node and returns None, or returns the values that replace its outputs.
Outputs = Value | Sequence[Value | None] | None
Rewrite = Callable[["Rewriter", Node], Outputs]
Register = Callable[[Rewrite], Rewrite]

ANY_OP = "*"


class CannotConvertError(Exception):
    """Raised by a rule that has no exact rewrite. The reason names no node."""

    def __init__(self, reason: str, hint: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.hint = hint


@dataclass(frozen=True)
class Rule:
    """A rewrite of some operators that removes one cause of their being illegal."""

    ops: tuple[str, ...]
    removes: Cause
    rewrite: Rewrite
    # It looks at facts or absent inputs, so the model is analysed and functions are specialised.
    needs_facts: bool = True
    after_steps: bool = False  # an expansion that wants the operator in its first version
    lowest_opset: int = 0  # of an expansion: the first that has every operator of its usual form
    caveats: frozenset[Caveat] = frozenset()  # all that it may declare with `Rewriter.caveat`


_RULES: dict[tuple[str, Cause], list[Rule]] = {}


def rules_for(op: str, cause: Cause) -> list[Rule]:
    """In the order in which to try them: the operator's own, then those for any operator."""
    return _RULES.get((op, cause), []) + _RULES.get((ANY_OP, cause), [])


def all_rules() -> list[Rule]:
    return list(dict.fromkeys(each for rules in _RULES.values() for each in rules))


def rule(
    ops: str,
    removes: Cause,
    *,
    needs_facts: bool = True,
    after_steps: bool = False,
    lowest_opset: int = 0,
    caveats: Collection[Caveat] = (),
) -> Register:
    def register(rewrite: Rewrite) -> Rewrite:
        names, kinds = tuple(ops.split()), frozenset(caveats)
        made = Rule(names, removes, rewrite, needs_facts, after_steps, lowest_opset, kinds)
        for op in made.ops:
            _RULES.setdefault((op, removes), []).append(made)
        return rewrite

    return register


def upgrade(
    ops: str, *, to: int, needs_facts: bool = False, caveats: Collection[Caveat] = ()
) -> Register:
    """For the step up to a version. New nodes are written in that opset.

    A rule that writes the node in a later version says so in `node.opset`.
    """
    return rule(ops, Cause("step up", to), needs_facts=needs_facts, caveats=caveats)


def downgrade(ops: str, *, below: int, caveats: Collection[Caveat] = ()) -> Register:
    """For the step down from a version. New nodes are written in opset 18, or a later source's."""
    return rule(ops, Cause("step down", below), caveats=caveats)


def expansion(
    ops: str, *, lowest_opset: int = 0, after_steps: bool = False, caveats: Collection[Caveat] = ()
) -> Register:
    """For a target that lacks the operator. It takes the node in any version."""
    return rule(ops, OPERATOR, after_steps=after_steps, lowest_opset=lowest_opset, caveats=caveats)


def dtype_fallback(ops: str, *, caveats: Collection[Caveat] = ()) -> Register:
    """For a dtype that the target lacks. It takes the node in the target's version.

    If it returns None, the next rule is tried.
    """
    return rule(ops, DTYPE, caveats=caveats)
