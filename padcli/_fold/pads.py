"""Pads that change nothing, alone or in pairs."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from padcli import ops
from padcli._analysis.constants import is_well_formed, small_constant
from padcli._fold.state import Fold
from padcli._io.utf8 import encoded
from padcli._ir.constants import stored_tensor
from padcli._ir.core import Model, Node, Value
from padcli._spec.dtypes import Array, dtype_name
from padcli.errors import InvalidOperationError

ZERO = b""
_LARGEST_AMOUNT = 2**62


class Padding(NamedTuple):
    """What a Pad does, with one amount for every axis."""

    mode: str
    begins: tuple[int, ...]
    ends: tuple[int, ...]
    fill: bytes | None  # its bits; ZERO for +0 in any type; None if only the runtime knows

    @property
    def amounts(self) -> tuple[int, ...]:
        return self.begins + self.ends


def _amounts_name(node: Node) -> str:
    return "pads" if node.opset >= 2 else "paddings"


def _given_amounts(node: Node) -> list[int] | None:
    if node.opset < 11:
        return list(node.get(_amounts_name(node), ()))
    array = small_constant(node.input(1))
    return None if array is None else list(array.tolist())


def padding_of(fold: Fold, node: Node | None, rank: int | None = None) -> Padding | None:
    """None unless the node is a valid Pad with constant amounts and axes.

    `rank` is what a consumer demands of the result, for where inference has not proven one.
    """
    if node is None or node.op != "Pad" or not is_well_formed(node) or node in fold.invalid:
        return None
    amounts, axes = _given_amounts(node), small_constant(node.input(3))
    if amounts is None:
        return None
    if node.input(3) is None:
        rank = len(amounts) // 2
    elif node.operand(0).rank is not None:
        rank = node.operand(0).rank
    if rank is None or (node.input(3) and axes is None):
        return None
    try:
        begins, ends = ops.expand_pads(amounts, rank, axes)
    except InvalidOperationError:  # the axes do not fit the consumer's rank
        return None
    return Padding(node.get("mode", "constant"), begins, ends, _fill(node))


def _fill(node: Node) -> bytes | None:
    array: Array | None
    if node.opset < 11:
        array = np.array(node.get("value", 0), np.float32)
    elif node.input(2) is None:
        has_no_zero = dtype_name(node.operand(0).dtype) == "float8e8m0"
        return None if has_no_zero else ZERO
    elif (array := small_constant(node.input(2))) is None:
        return None
    if array.dtype == object:
        return encoded(array.item())
    bits = array.tobytes()
    return bits if any(bits) else ZERO


def drop_needless_pad(fold: Fold, node: Node) -> bool:
    amounts, data = _given_amounts(node), node.operand(0)
    if amounts is None:
        return False
    if not any(amounts) and fold.rewriter.bypass(node, data):
        fold.rewrites["No-op Pad dropped"] += 1
        return True
    if data.producer is None or max(amounts, default=0) > 0:
        return False
    first, second = padding_of(fold, data.producer), padding_of(fold, node)
    is_undone = first and second and first.amounts == tuple(-n for n in second.amounts)
    if is_undone and fold.rewriter.bypass(node, data.producer.operand(0)):
        fold.rewrites["Pad and its crop dropped"] += 1
        return True
    return False


def drop_needless_center_crop_pad(fold: Fold, node: Node) -> bool:
    data, sizes = node.operand(0), small_constant(node.input(1))
    if data.shape is None or sizes is None:
        return False
    is_same = ops.center_crop_pad_shape(data.shape, sizes, node.get("axes")) == data.shape
    if is_same and fold.rewriter.bypass(node, data):
        fold.rewrites["No-op CenterCropPad dropped"] += 1
        return True
    return False


def obstacle_to_pad(fold: Fold, first: Padding, consumer: Node) -> str | None:
    """Why the Pad `consumer` cannot do the work of the one before it too."""
    second = padding_of(fold, consumer)
    if second is None or len(first.amounts) != len(second.amounts):
        return "the amounts of the Pad after it are not constant"
    pairs = list(zip(first.amounts, second.amounts, strict=True))
    if first.mode != second.mode:
        return "the Pad after it has another mode"
    if any(abs(one + other) > _LARGEST_AMOUNT for one, other in pairs):
        return "its amounts are too large to add up"
    if first.mode == "edge":
        crops = min(first.amounts + second.amounts, default=0) < 0
        return "edge Pads that crop do not add up" if crops else None
    if first.mode != "constant":
        return f"two {first.mode} Pads do not add up"
    if first.fill is None or first.fill != second.fill:
        return "the Pad after it has another fill"
    if any(one < 0 < other for one, other in pairs):
        return "the Pad after it pads a side that it crops"
    sizes = consumer.operand(0).shape or (None,) * len(first.begins)
    if any(map(_may_crop_past_data, sizes, first.begins, first.ends, second.begins, second.ends)):
        return "the Pad after it may crop more than the data has, which some runtimes reject"
    return None


def _may_crop_past_data(
    padded_size: int | None, begin: int, end: int, next_begin: int, next_end: int
) -> bool:
    """Whether the second Pad's crop can run through the data into the other side's fill."""
    crop = -min(begin + next_begin, 0) - min(end + next_end, 0)
    if padded_size is not None:
        return crop > padded_size - begin - end
    return (end > 0 and next_begin < -max(begin, 0)) or (begin > 0 and next_end < -max(end, 0))


def add_to_pad(fold: Fold, first: Padding, consumer: Node) -> None:
    second = padding_of(fold, consumer)
    assert second is not None
    total = [one + other for one, other in zip(first.amounts, second.amounts, strict=True)]
    if consumer.opset < 11:
        fold.rewriter.at(consumer).set(**{_amounts_name(consumer): total})
    else:
        amounts = fold.new_integers(consumer, "pads", total)
        fold.rewriter.at(consumer).set_inputs(consumer.operand(0), amounts, consumer.input(2))


def amount_inputs(node: Node) -> list[Value]:
    """The inputs that say how much a Pad or CenterCropPad adds, and where."""
    return [value for value in (node.input(1), node.input(3)) if value is not None]


def computed_pads(model: Model) -> list[Node]:
    """The Pad and CenterCropPad nodes whose amounts or axes are not stored constants."""
    return [
        node
        for node in model.all_nodes()
        if node.op in ("Pad", "CenterCropPad")
        and node.standard_op
        and any(stored_tensor(value) is None for value in amount_inputs(node))
    ]
