"""Forms of a node that a target file can name, because no attribute or dtype tells them apart."""

from __future__ import annotations

from collections.abc import Callable

from padcli._ir.constants import read_constant
from padcli._ir.core import Node

_MAX_ELEMENTS = 1 << 20


def _integers(node: Node, attribute: str, index: int) -> list[int]:
    """An operand that old versions hold in an attribute. Empty if it is absent or computed."""
    array = read_constant(node.input(index), _MAX_ELEMENTS)
    return list(node.get(attribute, [])) if array is None else array.ravel().tolist()


def _pads_outer_axes(node: Node) -> bool:
    """Any but the last two."""
    amounts, rank = _integers(node, "pads", 1), node.operand(0).rank or 0
    count = len(amounts) // 2
    axes = _integers(node, "axes", 3) or range(count)
    padded = (axis for i, axis in enumerate(axes[:count]) if amounts[i] or amounts[i + count])
    return any(axis % rank < rank - 2 for axis in padded if rank)


FORMS: dict[str, Callable[[Node], bool]] = {
    "negative pads": lambda node: min(_integers(node, "pads", 1), default=0) < 0,
    "pads on outer axes": _pads_outer_axes,
}
