"""Fuse a Pad into the Conv, pool or Pad nodes that consume it, if all of them can take it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from onnx import TensorProto

from padcli._analysis.constants import is_well_formed
from padcli._fold import pads
from padcli._fold.constant_folding import ConstantFolder
from padcli._fold.pads import ZERO, Padding
from padcli._fold.state import Fold, Reason
from padcli._ir.core import Node
from padcli._rewrite.constants import can_store
from padcli._spec.caveats import Caveat
from padcli._spec.traits import POOLS

# MaxPool's own padding never wins, and nor does the lowest value of an integer type.
_LOWEST: dict[int, bytes] = {TensorProto.UINT8: ZERO, TensorProto.INT8: b"\x80"}
_LARGEST_PAD = 2**31 - 1


def data_rank(consumer: Node) -> int | None:
    """The rank that the kernel of a Conv or a pool demands of its data."""
    if kernel := consumer.get("kernel_shape"):
        return len(kernel) + 2
    return consumer.operand(1).rank if consumer.op == "Conv" else None


def _totals(padding: Padding, consumer: Node) -> list[int]:
    """The consumer's pads with the Pad's added. Empty if they are not for the same axes."""
    added = padding.begins[2:] + padding.ends[2:]
    own = consumer.get("pads") or [0] * len(added)
    return [a + b for a, b in zip(added, own, strict=True)] if len(own) == len(added) else []


def _obstacle_to_any(padding: Padding, consumer: Node) -> str | None:
    op, auto_pad = consumer.op, consumer.get("auto_pad", "NOTSET")
    if padding.mode != "constant":
        return f"the {op} after it cannot pad in mode {padding.mode}"
    if min(padding.amounts, default=0) < 0:
        return f"the {op} after it cannot crop"
    if any(padding.begins[:2] + padding.ends[:2]):
        return f"the {op} after it cannot pad the batch or the channels"
    if auto_pad != "NOTSET" and (auto_pad != "VALID" or any(consumer.get("pads", ()))):
        return f"the {op} after it works out its own pads, by auto_pad {auto_pad}"
    totals = _totals(padding, consumer)
    if not totals or min(consumer.get("pads") or [0]) < 0 or max(totals) > _LARGEST_PAD:
        return f"its amounts do not fit the pads of the {op} after it"
    return None


def obstacle_to_conv(fold: Fold, padding: Padding, consumer: Node) -> str | None:
    if obstacle := _obstacle_to_any(padding, consumer):
        return obstacle
    return None if padding.fill == ZERO else "the Conv after it pads only with a constant +0"


def _obstacle_to_pool(padding: Padding, consumer: Node) -> str | None:
    if obstacle := _obstacle_to_any(padding, consumer):
        return obstacle
    if consumer.get("ceil_mode"):
        return f"the {consumer.op} after it has ceil_mode, which treats its own pads differently"
    if any(step != 1 for step in consumer.get("dilations", ())):
        return f"the {consumer.op} after it is dilated"
    totals, kernel = _totals(padding, consumer), 2 * consumer.get("kernel_shape", [])
    if len(kernel) != len(totals) or any(t >= k for t, k in zip(totals, kernel, strict=True)):
        return f"the {consumer.op} after it takes only pads smaller than its kernel"
    return None


def obstacle_to_average_pool(fold: Fold, padding: Padding, consumer: Node) -> str | None:
    if obstacle := _obstacle_to_pool(padding, consumer):
        return obstacle
    if padding.fill != ZERO:
        return "the AveragePool after it pads only with a constant +0"
    if consumer.opset < 7:
        return "AveragePool cannot count its pads before opset 7"
    if any(consumer.get("pads", ())) and not consumer.get("count_include_pad"):
        return "the AveragePool after it has pads of its own that it does not count"
    return None


def obstacle_to_max_pool(fold: Fold, padding: Padding, consumer: Node) -> str | None:
    if any(consumer.outputs[1:]):
        return "the MaxPool after it gives indices, which count the padding"
    dtype = consumer.operand(0).dtype
    if dtype not in _LOWEST or padding.fill != _LOWEST[dtype]:
        return "its fill can win in the MaxPool after it, whose own padding never does"
    return _obstacle_to_pool(padding, consumer)


def add_to_window(fold: Fold, padding: Padding, consumer: Node) -> None:
    b = fold.rewriter.at(consumer)
    b.set(pads=_totals(padding, consumer))
    if consumer.get("auto_pad") == "VALID":
        b.set(auto_pad=None)
    if consumer.op == "AveragePool":
        b.set(count_include_pad=1)


class _Fusion(NamedTuple):
    """How one operator takes over the work of the Pad before it."""

    obstacle: Callable[[Fold, Padding, Node], str | None]
    add: Callable[[Fold, Padding, Node], None]


_FUSIONS = {
    "AveragePool": _Fusion(obstacle_to_average_pool, add_to_window),
    "Conv": _Fusion(obstacle_to_conv, add_to_window),
    "MaxPool": _Fusion(obstacle_to_max_pool, add_to_window),
    "Pad": _Fusion(pads.obstacle_to_pad, pads.add_to_pad),
}


def fuse_pads(fold: Fold, constants: ConstantFolder) -> None:
    """From the last to the first, so that a run of Pads goes into a Conv one after another."""
    for node in reversed(fold.remaining):
        if node.op == "Pad" and node.is_alive:
            _fuse(fold, constants, node)


def _fuse(fold: Fold, constants: ConstantFolder, node: Node) -> None:
    padded, data = node.output, node.operand(0)
    fusable = [consumer for consumer in padded.consumers if consumer.op in _FUSIONS]
    fusable = [r for r in fusable if is_well_formed(r) and padded not in r.inputs[1:]]
    padding = pads.padding_of(fold, node, data_rank(fusable[0])) if fusable else None
    if padding is None:
        return
    obstacles = (_FUSIONS[consumer.op].obstacle(fold, padding, consumer) for consumer in fusable)
    obstacle = next(filter(None, obstacles), None)
    shape_readers = [r for r in padded.consumers if _reads_only_known_shape(fold, r)]
    is_shared = padded.keeps_name or len(fusable) + len(shape_readers) < len(padded.consumers)
    if not obstacle and (is_shared or not data.is_visible_to(fusable)):
        obstacle = f"its result is needed apart from the {fusable[0].op} after it"

    def add_to_consumers() -> str | None:
        if caveat := _declare_caveats(fold, node, padding, fusable):
            return caveat
        for consumer in fusable:
            _FUSIONS[consumer.op].add(fold, padding, consumer)
            fold.read_instead(consumer, data)
        return None

    if obstacle := obstacle or fold.attempt(add_to_consumers, fusable):
        fold.reasons.setdefault(node, Reason(obstacle))
        return
    for consumer in shape_readers:
        fold.rewrites["Constant chain folded"] += constants.store_known(consumer)
    for consumer in fusable:
        fold.rewrites[f"Pad into {consumer.op}"] += 1
        if consumer.op == "Pad":
            fold.has_converged = False  # the sum may be a no-op, or fit into the next node
    fold.rewriter.erase(node)


def _declare_caveats(fold: Fold, node: Node, padding: Padding, consumers: list[Node]) -> str | None:
    """Returns the obstacle, if the caveat is certain to apply or --strict forbids it."""
    for pool in (consumer for consumer in consumers if consumer.op in POOLS):
        for axis, kernel in enumerate(pool.get("kernel_shape"), 2):
            size = node.operand(0).size_of(axis)
            for caveat, detail in _pool_caveats(padding, pool, axis, kernel, size):
                if size is not None:
                    return detail
                if not fold.rewriter.try_caveat(pool, caveat, detail):
                    return f"with --strict, since {detail}"
    return None


def _pool_caveats(
    padding: Padding, pool: Node, axis: int, kernel: int, size: int | None
) -> Iterator[tuple[Caveat, str]]:
    """What ONNX Runtime's pools do otherwise on their own padding, on one axis."""
    if not size and (padding.begins[axis] or padding.ends[axis]):
        yield Caveat.EMPTY, "a pool rejects an empty axis, which the Pad before it filled"
    totals = _totals(padding, pool)
    padded = (size or 1) + totals[axis - 2] + totals[axis - 2 + len(totals) // 2]
    strides = pool.get("strides") or [1] * len(totals)
    # With a stride of 1, data that is shorter than the window gives no window at all.
    if pool.op == "AveragePool" and padded < kernel and strides[axis - 2 : axis - 1] != [1]:
        yield (
            Caveat.SHORT_AXIS,
            "a partial window has another divisor once the pool does the padding",
        )


def _reads_only_known_shape(fold: Fold, consumer: Node) -> bool:
    if consumer.op not in ("Shape", "Size") or not is_well_formed(consumer):
        return False
    result = consumer.output
    return result.const_value is not None and result.is_used and can_store(consumer, result.dtype)
