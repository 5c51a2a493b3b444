"""Fuse a Pad into the Conv, pool or Pad nodes that consume it, if all of them can take it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from onnx import TensorProto

from padcli._analysis.constants import is_plain
from padcli._fold import pads
from padcli._fold.constant_folding import Chains
from padcli._fold.pads import ZERO, Padding
from padcli._fold.state import Fold, Reason
from padcli._ir import edit
from padcli._ir.core import Node

# MaxPool's own padding never wins, and nor does the lowest value of an integer type.
_LOWEST: dict[int, bytes] = {TensorProto.UINT8: ZERO, TensorProto.INT8: b"\x80"}
_LARGEST_PAD = 2**31 - 1


def data_rank(reader: Node) -> int | None:
    """The rank that the kernel of a Conv or a pool demands of its data."""
    if kernel := reader.get("kernel_shape"):
        return len(kernel) + 2
    return reader.operand(1).rank if reader.op == "Conv" else None


def _totals(padding: Padding, reader: Node) -> list[int]:
    """The reader's pads with the Pad's added. Empty if they are not for the same axes."""
    added = padding.begins[2:] + padding.ends[2:]
    own = reader.get("pads") or [0] * len(added)
    return [a + b for a, b in zip(added, own, strict=True)] if len(own) == len(added) else []


def _obstacle_to_any(padding: Padding, reader: Node) -> str | None:
    op, auto_pad = reader.op, reader.get("auto_pad", "NOTSET")
    if padding.mode != "constant":
        return f"the {op} after it cannot pad in mode {padding.mode}"
    if min(padding.amounts, default=0) < 0:
        return f"the {op} after it cannot crop"
    if any(padding.begins[:2] + padding.ends[:2]):
        return f"the {op} after it cannot pad the batch or the channels"
    if auto_pad != "NOTSET" and (auto_pad != "VALID" or any(reader.get("pads", ()))):
        return f"the {op} after it works out its own pads, by auto_pad {auto_pad}"
    totals = _totals(padding, reader)
    if not totals or min(reader.get("pads") or [0]) < 0 or max(totals) > _LARGEST_PAD:
        return f"its amounts do not fit the pads of the {op} after it"
    return None


def obstacle_to_conv(fold: Fold, padding: Padding, reader: Node) -> str | None:
    if obstacle := _obstacle_to_any(padding, reader):
        return obstacle
    return None if padding.fill == ZERO else "the Conv after it pads only with a constant +0"


def _obstacle_to_pool(padding: Padding, reader: Node) -> str | None:
    if obstacle := _obstacle_to_any(padding, reader):
        return obstacle
    if reader.get("ceil_mode"):
        return f"the {reader.op} after it has ceil_mode, which treats its own pads differently"
    if any(step != 1 for step in reader.get("dilations", ())):
        return f"the {reader.op} after it is dilated"
    totals, kernel = _totals(padding, reader), 2 * reader.get("kernel_shape", [])
    if len(kernel) != len(totals) or any(t >= k for t, k in zip(totals, kernel, strict=True)):
        return f"the {reader.op} after it takes only pads smaller than its kernel"
    return None


def obstacle_to_average_pool(fold: Fold, padding: Padding, reader: Node) -> str | None:
    if obstacle := _obstacle_to_pool(padding, reader):
        return obstacle
    if padding.fill != ZERO:
        return "the AveragePool after it pads only with a constant +0"
    if reader.opset < 7:
        return "AveragePool cannot count its pads before opset 7"
    if any(reader.get("pads", ())) and not reader.get("count_include_pad"):
        return "the AveragePool after it has pads of its own that it does not count"
    return None


def obstacle_to_max_pool(fold: Fold, padding: Padding, reader: Node) -> str | None:
    if any(reader.outputs[1:]):
        return "the MaxPool after it gives indices, which count the padding"
    element = reader.operand(0).element
    if element not in _LOWEST or padding.fill != _LOWEST[element]:
        return "its fill can win in the MaxPool after it, whose own padding never does"
    return _obstacle_to_pool(padding, reader)


def add_to_window(fold: Fold, padding: Padding, reader: Node) -> None:
    edit.set_attribute(reader, "pads", _totals(padding, reader))
    if reader.get("auto_pad") == "VALID":
        edit.set_attribute(reader, "auto_pad", None)
    if reader.op == "AveragePool":
        edit.set_attribute(reader, "count_include_pad", 1)


class _Absorber(NamedTuple):
    obstacle: Callable[[Fold, Padding, Node], str | None]
    add: Callable[[Fold, Padding, Node], None]


_ABSORBERS = {
    "AveragePool": _Absorber(obstacle_to_average_pool, add_to_window),
    "Conv": _Absorber(obstacle_to_conv, add_to_window),
    "MaxPool": _Absorber(obstacle_to_max_pool, add_to_window),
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
    padding = pads.padding_of(fold, node, data_rank(takers[0])) if takers else None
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
