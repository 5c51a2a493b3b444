"""Move a Pad into the nodes that read it. That pays only if the Pad goes, so all must agree."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from padcli._fold import pads, windows
from padcli._fold.chains import Chains
from padcli._fold.deduction import is_plain
from padcli._fold.pads import Padding
from padcli._fold.state import Fold, Reason
from padcli._model import edit
from padcli._model.graph import Node


class _Absorber(NamedTuple):
    obstacle: Callable[[Fold, Padding, Node], str | None]
    add: Callable[[Fold, Padding, Node], None]


_ABSORBERS = {
    "AveragePool": _Absorber(windows.obstacle_to_average_pool, windows.add_to_window),
    "Conv": _Absorber(windows.obstacle_to_conv, windows.add_to_window),
    "MaxPool": _Absorber(windows.obstacle_to_max_pool, windows.add_to_window),
    "Pad": _Absorber(pads.obstacle_to_pad, pads.add_to_pad),
}


def absorb_pads(fold: Fold, chains: Chains) -> None:
    """From the last to the first, so that a run of Pads goes into a Conv one after another."""
    for node in reversed(fold.targets):
        if node.op == "Pad" and node.is_alive:
            _absorb(fold, chains, node)


def _absorb(fold: Fold, chains: Chains, node: Node) -> None:
    padded, data = node.output, node.operand(0)
    takers = [reader for reader in padded.readers if reader.op in _ABSORBERS]
    takers = [r for r in takers if is_plain(r) and padded not in r.inputs[1:]]
    padding = pads.padding_of(fold, node, windows.data_rank(takers[0])) if takers else None
    if padding is None:
        return
    obstacles = (_ABSORBERS[reader.op].obstacle(fold, padding, reader) for reader in takers)
    obstacle = next(filter(None, obstacles), None)
    measurers = [r for r in padded.readers if _reads_only_known_shape(fold, r)]
    is_shared = padded.keeps_name or len(takers) + len(measurers) < len(padded.readers)
    if not obstacle and (is_shared or not edit.can_see(takers, data)):
        obstacle = f"its result is needed apart from the {takers[0].op} after it"
    if obstacle:
        fold.reasons.setdefault(node, Reason(obstacle))
        return
    for reader in measurers:
        fold.rewrites["Constant chain folded"] += chains.store_known(reader)
    for reader in takers:
        _ABSORBERS[reader.op].add(fold, padding, reader)
        fold.read_instead(reader, data)
        fold.rewrites[f"Pad into {reader.op}"] += 1
    fold.remove(node)


def _reads_only_known_shape(fold: Fold, reader: Node) -> bool:
    if reader.op not in ("Shape", "Size") or not is_plain(reader):
        return False
    result = reader.output
    return result.known is not None and result.is_used and fold.can_store(reader, result.element)
