"""Einsum as Transpose, MatMul and ReduceSum, two operands at a time."""

from __future__ import annotations

import math

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    are_equal_sizes,
    require_rank,
)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion
from padcli._spec.caveats import Caveat

Labels = list[str]  # one for each axis


@expansion("Einsum", caveats=[Caveat.BROADCAST])
def einsum(b: Rewriter, node: Node) -> Outputs:
    """Becomes Transpose, MatMul and ReduceSum, unless it takes a diagonal."""
    terms, wanted = _parse(node)
    x, labels = node.operand(0), terms[0]
    for index in range(1, len(terms)):
        later = [label for term in (wanted, *terms[index + 1 :]) for label in term]
        x, labels = _summed(b, x, labels, later + terms[index])
        other = _summed(b, node.operand(index), terms[index], later + labels)
        x, labels = _product(b, x, labels, *other, later)
    return _ordered(b, *_summed(b, x, labels, wanted), wanted)


def _parse(node: Node) -> tuple[list[Labels], Labels]:
    """The axes of an ellipsis are labelled .0, .1, ... from the back, as they broadcast."""
    left, arrow, right = node.get("equation").replace(" ", "").partition("->")
    texts = left.split(",")
    if len(texts) != len(node.inputs):
        raise CannotConvertError("its equation does not fit its inputs")
    counts = [
        require_rank(value) - len(text) + 3 if "..." in text else 0
        for text, value in zip(texts, node.inputs, strict=True)
    ]
    if not arrow:
        right = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    terms, wanted = list(map(_labels, texts, counts)), _labels(right, max(counts))
    if any(len(set(term)) < len(term) for term in (*terms, wanted)):
        raise CannotConvertError("it takes a diagonal")
    if min(counts) < 0 or not set(wanted) <= {label for term in terms for label in term}:
        raise CannotConvertError("its equation does not fit its inputs")
    return terms, wanted


def _labels(text: str, count: int) -> Labels:
    before, dots, after = text.partition("...")
    return [*before, *(f".{index}" for index in reversed(range(count if dots else 0))), *after]


def _summed(b: Rewriter, x: Value, labels: Labels, kept: Labels) -> tuple[Value, Labels]:
    axes = [axis for axis, label in enumerate(labels) if label not in kept]
    if axes:
        x = b.add("ReduceSum", x, b.ints(axes), keepdims=0)
    return x, [label for label in labels if label in kept]


def _ordered(b: Rewriter, x: Value, labels: Labels, order: Labels) -> Value:
    """With an axis of size 1 for each label that it lacks."""
    present = [label for label in order if label in labels]
    if present != labels:
        x = b.add("Transpose", x, perm=[labels.index(label) for label in present])
    return b.unsqueeze(x, *(axis for axis, label in enumerate(order) if label not in labels))


def _suits_matmul(b: Rewriter, x: Value, x_axis: int, y: Value, y_axis: int) -> bool:
    """Mul and ReduceSum broadcast the summed axis too, but take far more memory."""
    if are_equal_sizes(x, x_axis, y, y_axis):
        return True
    return b.try_caveat(b.node, Caveat.BROADCAST, "MatMul fails if a summed axis broadcasts")


def _product(
    b: Rewriter, x: Value, xs: Labels, y: Value, ys: Labels, kept: Labels
) -> tuple[Value, Labels]:
    batch = [label for label in xs if label in ys and label in kept]
    inner = [label for label in xs if label in ys and label not in kept]
    rows, columns = [k for k in xs if k not in ys], [k for k in ys if k not in xs]
    sizes = [(x.size_of(xs.index(k)), y.size_of(ys.index(k))) for k in inner]
    may_broadcast = any(
        (one != other and 1 in (one, other)) or (len(inner) > 1 and not (one and other))
        for one, other in sizes
    )
    if len(inner) == 1 and not may_broadcast:
        may_broadcast = not _suits_matmul(b, x, xs.index(inner[0]), y, ys.index(inner[0]))
    if not inner or may_broadcast:
        order = batch + rows + columns + inner
        product = b.add("Mul", _ordered(b, x, xs, order), _ordered(b, y, ys, order))
        return _summed(b, product, order, kept)
    # One label on each side is the matrix's; MatMul broadcasts over all the others.
    outer, row, column = batch + rows[:-1] + columns[:-1], rows[-1:], columns[-1:]
    x = _ordered(b, x, xs, outer + (row or ["row"]) + inner)
    count, length = len(outer), math.prod(size or 0 for size, _ in sizes)
    if len(inner) > 1:
        x = b.reshape(x, *[0] * (count + 1), length)
    if len(inner) > 1 and column and not y.size_of(ys.index(column[0])):
        # The size may be 0, which Reshape takes only as a copy from the same place.
        y = b.reshape(_ordered(b, y, ys, outer + column + inner), *[0] * (count + 1), length)
        y = b.add("Transpose", y, perm=[*range(count), count + 1, count])
    else:
        y = _ordered(b, y, ys, outer + inner + (column or ["column"]))
        if len(inner) > 1:
            y = b.reshape(y, *[0] * count, length, b.size(y, -1))
    product = b.add("MatMul", x, y)
    added = [count + index for index, side in enumerate((row, column)) if not side]
    return b.add("Squeeze", product, b.ints(added)) if added else product, outer + row + column
