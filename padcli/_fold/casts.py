"""Casts that change nothing, alone or in a chain."""

from __future__ import annotations

import functools

from onnx import TensorProto

from padcli._fold.int32_shapes import Int32Shapes
from padcli._fold.state import Fold
from padcli._fold.validate import cast_to
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import DATA_TYPES, holds


class CastSimplifier:
    """Drops and shortens Casts as one round meets them."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self.int32_shapes = Int32Shapes(fold)
        # For the output of a Cast: earlier values that hold exactly the same numbers, by type.
        self._equals: dict[Value, dict[int, Value]] = {}

    def rewrite(self, node: Node) -> bool:
        """Simplify a valid Cast or CastLike. True if it is gone."""
        fold, source, to = self.fold, node.operand(0), cast_to(node)
        if not source.dtype or not to:
            return False
        equals = {**self._equals.get(source, {}), source.dtype: source}
        if _saturates_infinity(node, to):
            equals = {dtype: v for dtype, v in equals.items() if not _has_infinity(dtype)}
        if to in equals and fold.rewriter.bypass(node, equals[to]):
            is_no_op = equals[to] is source
            fold.rewrites["No-op Cast dropped" if is_no_op else "Cast round trip dropped"] += 1
            return True
        is_widening = (source.dtype, to) == (TensorProto.INT32, TensorProto.INT64)
        wide = self.int32_shapes.widened(source, node) if is_widening else None
        if wide and fold.rewriter.bypass(node, wide):
            fold.rewrites["Cast of sizes through int32 dropped"] += 1
            return True
        self._equals[node.output] = {e: value for e, value in equals.items() if holds(to, e)}
        while (earlier := self._before_needless_step(node, to)) is not None:
            if not earlier.is_visible_to([node]) or self._skip_to(node, earlier):
                break
            fold.rewrites["Cast into Cast"] += 1
        return False

    def _skip_to(self, node: Node, earlier: Value) -> str | None:
        b = self.fold.rewriter.at(node)
        return self.fold.attempt(lambda: b.set_inputs(earlier, *node.inputs[1:]), [node])

    def _before_needless_step(self, node: Node, to: int) -> Value | None:
        middle = node.operand(0)
        step = middle.producer
        if middle not in self._equals or step is None or step.op not in ("Cast", "CastLike"):
            return None
        first = step.operand(0)
        if middle.dtype == TensorProto.INT32 and self.int32_shapes.holds_sizes(first):
            return first if _is_ordinary(to) else None
        return first if _can_skip(first.dtype, middle.dtype, to) else None


def _saturates_infinity(node: Node, to: int) -> bool:
    """Of the types that `saturate` applies to, only e5m2 has an infinity to lose."""
    return to == TensorProto.FLOAT8E5M2 and bool(node.get("saturate", 1))


def _has_infinity(dtype: int) -> bool:
    return holds(dtype, TensorProto.FLOAT8E5M2)


def _is_ordinary(dtype: int) -> bool:
    """A number or bool whose casts have no attributes and no quirks."""
    return dtype <= TensorProto.BFLOAT16 and holds(dtype, dtype)


@functools.cache
def _can_skip(first: int, middle: int, last: int) -> bool:
    """Whether first → last gives what first → middle → last does."""
    if not (all(map(_is_ordinary, (first, middle, last))) and holds(middle, first)):
        return False
    # A value that does not fit an integer type wraps, but from a float it is undefined.
    is_from_float = DATA_TYPES[middle].kind == "float"
    return not is_from_float or DATA_TYPES[last].kind in ("float", "bool") or holds(last, first)
