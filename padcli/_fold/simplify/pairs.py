"""Two layout nodes in a row that one can do. The first goes if nothing else reads it."""

from __future__ import annotations

from collections.abc import Callable

from padcli._analysis.constants import is_well_formed
from padcli._fold.no_ops import integers
from padcli._fold.state import Fold
from padcli._ir.core import Node, Value

Edit = Callable[[], None]
_RESHAPES = ("Flatten", "Reshape", "Squeeze", "Unsqueeze")


def merge_with_producer(fold: Fold, node: Node) -> None:
    """Make the node read what its producer reads. It may then do nothing."""
    while (merge := _MERGES.get(node.op)) and is_well_formed(node):
        first = node.operand(0).producer
        if first is None or first.op not in (*_RESHAPES, "Transpose") or not is_well_formed(first):
            return
        if not first.operand(0).is_visible_to([node]):
            return
        name = f"{first.op} into {node.op}"
        if (edit := merge(fold, first, node)) is None or fold.attempt(edit, [node]):
            return
        fold.rewrites[name] += 1


def _reshapes(fold: Fold, first: Node, node: Node) -> Edit | None:
    if first.op not in _RESHAPES or node.opset < 5:
        return None
    shape = integers(node, "shape", 1, since=5)
    if not node.get("allowzero") and (shape is None or 0 in shape):
        return None  # a 0 copies a size from the first node's result
    return lambda: fold.rewriter.at(node).set_inputs(first.operand(0), node.input(1))


def _transposes(fold: Fold, first: Node, node: Node) -> Edit | None:
    if first.op != "Transpose":
        return None
    inner, outer = first.get("perm"), node.get("perm")
    if not inner or not outer or not sorted(inner) == sorted(outer) == list(range(len(inner))):
        return None

    def edit() -> None:
        fold.read_instead(node, first.operand(0))
        fold.rewriter.set(perm=[inner[axis] for axis in outer])

    return edit


def axes_of(node: Node, rank: int | None) -> list[int] | None:
    """Those of a Squeeze or Unsqueeze, sorted. `rank` is that of its side with more axes."""
    axes = integers(node, "axes", 1, since=13)
    if not axes or (rank is None and min(axes) < 0):
        return None
    axes = sorted(axis + (rank or 0) if axis < 0 else axis for axis in axes)
    is_valid = axes[0] >= 0 and len(set(axes)) == len(axes) and (rank is None or axes[-1] < rank)
    return axes if is_valid else None


def _among_all(axes: list[int], skipped: list[int]) -> list[int]:
    """Number axes again, now counting the skipped ones too."""
    for gap in skipped:
        axes = [axis + (axis >= gap) for axis in axes]
    return axes


def _squeezes(fold: Fold, first: Node, node: Node) -> Edit | None:
    """For a Squeeze or an Unsqueeze after either."""
    if first.op not in ("Squeeze", "Unsqueeze"):
        return None
    inner, outer = (
        axes_of(each, (each.operand(0) if each.op == "Squeeze" else each.output).rank)
        for each in (first, node)
    )
    if inner is None or outer is None or (first.op != node.op and inner != outer):
        return None
    source = first.operand(0)
    if first.op != node.op:
        return lambda: fold.rewriter.at(node).become("Identity", source)
    wide, narrow = (inner, outer) if node.op == "Squeeze" else (outer, inner)
    axes = sorted(wide + _among_all(narrow, wide))
    return lambda: become_with_axes(fold, node, node.op, source, axes)


def become_with_axes(fold: Fold, node: Node, op: str, source: Value, axes: list[int]) -> None:
    if node.opset < 13:
        fold.rewriter.at(node).become(op, source, axes=axes)
    else:
        listed = fold.new_integers(node, "axes", axes)
        fold.rewriter.at(node).become(op, source, listed)


_MERGES: dict[str, Callable[[Fold, Node, Node], Edit | None]] = {
    "Reshape": _reshapes,
    "Squeeze": _squeezes,
    "Transpose": _transposes,
    "Unsqueeze": _squeezes,
}
