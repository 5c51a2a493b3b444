"""Make the random operators of two models draw the same numbers."""

from __future__ import annotations

import collections
import zlib
from collections.abc import Callable

from padcli._io.utf8 import encoded
from padcli._ir.core import Model, Node
from padcli._ir.edit import set_attribute
from padcli._spec.traits import MAY_BE_RANDOM

RANDOM_OPS = MAY_BE_RANDOM - {"Dropout"}
# Ways to find a node in the other model, the most reliable first.
_MATCH_KEYS: tuple[Callable[[Node], object], ...] = (
    lambda node: (node.op, node.output.name),
    lambda node: (node.op, sorted(a.SerializeToString() for a in node.attributes.values())),
    lambda node: node.op,
)


def random_nodes(model: Model) -> list[Node]:
    return [
        node
        for node in model.all_nodes()
        if node.standard_op in RANDOM_OPS or (node.standard_op == "Dropout" and node.input(2))
    ]


def assign_seeds(a: Model, b: Model) -> bool:
    """False if some matches were a guess, so that a difference may come from the seeds alone."""
    ours, theirs, is_sure = random_nodes(a), random_nodes(b), True
    for match_key in _MATCH_KEYS:
        spare: dict[str, list[Node]] = {}
        for node in theirs:
            spare.setdefault(repr(match_key(node)), []).append(node)
        unmatched, alike = [], collections.Counter(repr(match_key(node)) for node in ours)
        for node in ours:
            if candidates := spare.get(repr(match_key(node))):
                is_alone = len(candidates) == alike[repr(match_key(node))] == 1
                is_sure &= is_alone or match_key is _MATCH_KEYS[0]
                _seed([node, candidates.pop(0)])
            else:
                unmatched.append(node)
        ours, theirs = unmatched, [node for nodes in spare.values() for node in nodes]
    for node in ours + theirs:
        _seed([node])
    return is_sure and not (ours and theirs)


def _seed(matched: list[Node]) -> None:
    if all("seed" in node.attributes for node in matched):
        return
    seed = zlib.crc32(encoded(matched[0].output.name)) % (1 << 24)  # exact as a float
    for node in matched:
        set_attribute(node, "seed", seed if node.op == "Dropout" else float(seed))
