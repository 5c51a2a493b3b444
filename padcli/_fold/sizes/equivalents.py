"""Other operands that mean the same to a node, and are often constant where the given one is not.

A Reshape has 0 and -1, an Expand has 1, and a Slice or a Gather can count from the end.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator

from padcli._analysis.symbolic.layout import reshaped_size
from padcli._analysis.symbolic.operands import NotKnownError, Operands, integers
from padcli._ir.dim import Dim, lower_bound
from padcli._rewrite.builder import END
from padcli.errors import InvalidOperationError

Elements = tuple[Dim, ...]

_NO_OP_IF_SHAPE_IS_KEPT = frozenset({"Expand", "Flatten", "Reshape", "Slice", "Tile"})
RESHAPING_OPS = _NO_OP_IF_SHAPE_IS_KEPT | {"Gather"}  # all that this module knows


def equivalent_operands(x: Operands, index: int) -> list[Elements]:
    """For a well-formed node. Those of a Reshape are to be read without `allowzero`."""
    finder = _FINDERS.get((x.node.op, index))
    try:
        return list(finder(x, index)) if finder else []
    except (NotKnownError, InvalidOperationError):
        return []


def does_nothing(x: Operands) -> bool:
    """Whether a well-formed node gives its first input, since it keeps the shape."""
    if x.node.op not in _NO_OP_IF_SHAPE_IS_KEPT:
        return False
    try:
        is_reversed = x.node.op == "Slice" and not _runs_forward(x)
        return x.shape() == x.sizes.shape(x.node.output) and not is_reversed
    except NotKnownError:
        return False


def _runs_forward(x: Operands) -> bool:
    return all(step > 0 for step in integers(x.parameter("steps", 4) or []))


def _reshape_targets(x: Operands, index: int) -> Iterator[Elements]:
    asked, result = x.elements(index), x.sizes.shape(x.node.output)
    if result is None or len(result) != len(asked):
        return
    target = [_reshape_element(x, axis, size, result[axis]) for axis, size in enumerate(asked)]
    # A -1 needs the other sizes to be positive. A -1 that the node has already shows that.
    inferred = asked.index(-1) if -1 in asked and not x.node.get("allowzero") else None
    is_positive = [
        lower_bound(size) > 0 or inferred not in (None, axis) for axis, size in enumerate(result)
    ]
    candidates = [target]
    for axis, element in enumerate(target):
        if not isinstance(element, int) and all(is_positive[:axis] + is_positive[axis + 1 :]):
            candidates.append([*target[:axis], -1, *target[axis + 1 :]])
    for candidate in candidates:
        if None not in candidate:
            yield tuple(element for element in candidate if element is not None)


def _reshape_element(x: Operands, axis: int, asked: Dim, result: Dim) -> Dim | None:
    """The plainest element that gives this size without `allowzero`, other than -1."""
    source = x.sizes.shape(x.node.input(0))
    choices: list[Dim] = [result, 0] if isinstance(result, int) else [0, result]
    for element in choices:
        may_copy_nothing = axis >= len(source or ()) and lower_bound(element) < 1
        # An unknown that stands for the result itself cannot be computed before the node.
        is_at_hand = isinstance(element, int) or asked in (-1, result)
        means = reshaped_size(element, axis, source, allows_zero=False)
        if means == result and is_at_hand and not may_copy_nothing:
            return element
    return asked if lower_bound(asked) >= 0 and not x.node.get("allowzero") else None


def _expand_shapes(x: Operands, index: int) -> Iterator[Elements]:
    asked, result = x.elements(index), x.sizes.shape(x.node.output)
    if result is None:
        return
    held = dict(enumerate(reversed(x.shape())))
    is_kept = [held.get(axis) == size for axis, size in enumerate(reversed(result))]
    yield tuple(1 if is_kept[len(asked) - 1 - axis] else size for axis, size in enumerate(asked))
    yield result


def _slice_bounds(x: Operands, index: int) -> Iterator[Elements]:
    dims, bounds = x.shape(), x.elements(index)
    axes = x.axes(3, len(dims)) or range(len(bounds))
    if not _runs_forward(x) or len(axes) != len(bounds) or len(bounds) > len(dims):
        return
    sizes = [dims[axis] for axis in axes]
    yield tuple(
        END
        if lower_bound(bound - size) >= 0 and lower_bound(bound) >= 0
        else _from_end(bound, size)
        for bound, size in zip(bounds, sizes, strict=True)
    )


def _gather_indices(x: Operands, index: int) -> Iterator[Elements]:
    if x.node.opset >= 11:
        size = x.shape()[x.axis(len(x.shape()))]
        yield tuple(_from_end(position, size) for position in x.elements(index))


def _from_end(position: Dim, size: Dim) -> Dim:
    """`size - 2` is -2 unless it is negative: then it counts from the end itself."""
    offset = position - size
    is_offset = isinstance(offset, int) and offset < 0 and not isinstance(position, int)
    return offset if is_offset and (offset == -1 or lower_bound(position) >= 0) else position


_FINDERS: dict[tuple[str, int], Callable[[Operands, int], Iterator[Elements]]] = {
    ("Expand", 1): _expand_shapes,
    ("Gather", 1): _gather_indices,
    ("Reshape", 1): _reshape_targets,
    ("Slice", 1): _slice_bounds,
    ("Slice", 2): _slice_bounds,
}
