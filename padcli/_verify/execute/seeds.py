"""Make the random operators of two models draw the same numbers."""

from __future__ import annotations

import collections
import zlib
from collections.abc import Callable

from onnx import ModelProto, NodeProto

from padcli._io.proto_walk import model_nodes
from padcli._io.utf8 import encoded, is_default_domain, text
from padcli._ir.attributes import make_attribute

RANDOM_OPS = (
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
    *("Bernoulli", "Multinomial"),
)
# Ways to find a node in the other model, the most reliable first.
_MATCH_KEYS: tuple[Callable[[NodeProto], object], ...] = (
    lambda node: (node.op_type, node.output[0]),
    lambda node: (node.op_type, sorted(a.SerializeToString() for a in node.attribute)),
    lambda node: node.op_type,
)


def random_nodes(proto: ModelProto) -> list[NodeProto]:
    return [
        node
        for node in model_nodes(proto)
        if (node.op_type in RANDOM_OPS or (node.op_type == "Dropout" and any(node.input[2:])))
        and is_default_domain(node.domain)
    ]


def assign_seeds(a: ModelProto, b: ModelProto) -> bool:
    """False if some matches were a guess, so that a difference may come from the seeds alone."""
    ours, theirs, is_sure = random_nodes(a), random_nodes(b), True
    for match_key in _MATCH_KEYS:
        spare: dict[str, list[NodeProto]] = {}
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


def _seed(matched: list[NodeProto]) -> None:
    if all(any(attribute.name == "seed" for attribute in node.attribute) for node in matched):
        return
    seed = zlib.crc32(encoded(text(matched[0].output[0]))) % (1 << 24)  # exact as a float
    for node in matched:
        kept = [attribute for attribute in node.attribute if attribute.name != "seed"]
        kept.append(make_attribute("seed", seed if node.op_type == "Dropout" else float(seed)))
        del node.attribute[:]
        node.attribute.extend(kept)
