"""Why a node does not suit a target. Targets name causes, and rules remove them."""

from __future__ import annotations

from typing import Literal, NamedTuple


class Cause(NamedTuple):
    """What is in the way: a version step, or something about the node that the target lacks."""

    kind: Literal[
        "step up",
        "step down",
        "operator",
        "negative axis",
        "signature",
        "dtype",
        "kernel",
        "rank",
        "form",
    ]
    version: int = 0  # of a step: the newer of its two versions


OPERATOR = Cause("operator")
NEGATIVE_AXIS = Cause("negative axis")
SIGNATURE = Cause("signature")  # an attribute, its value, or the set of inputs or outputs
DTYPE = Cause("dtype")
# These are valid at the opset, but a runtime lacks them.
KERNEL = Cause("kernel")  # for this dtype
RANK = Cause("rank")
FORM = Cause("form")  # a mode, an attribute or a kind of operand
