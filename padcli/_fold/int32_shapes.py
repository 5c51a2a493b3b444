"""Sizes that go from int64 to int32, are sliced and joined, and go back to int64.

Paddle and TensorFlow keep shapes in int32. A size straight from Shape is taken to fit that type, so
the same steps can be done in int64. After any arithmetic that no longer holds.
"""

from __future__ import annotations

import numpy as np
from onnx import TensorProto

from padcli._analysis.constants import is_well_formed, small_constant
from padcli._analysis.kernels.rearrange import REARRANGERS
from padcli._fold.lookahead import upstream
from padcli._fold.state import Fold
from padcli._ir.core import Node, Value
from padcli._rewrite.constants import can_store

_INT32 = np.iinfo(np.int32)


class Int32Shapes:
    """Finds int32 values that hold only sizes, and computes them again in int64."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self._is_sizes: dict[Value, bool] = {}
        self._as_int64: dict[Value, Value] = {}

    def holds_sizes(self, value: Value) -> bool:
        """Whether an int64 or int32 value is made only of sizes and of constants that fit int32."""
        if value.dtype not in (TensorProto.INT32, TensorProto.INT64):
            return False
        for step in upstream([value], lambda v: () if v in self._is_sizes else _parts(v)):
            if step not in self._is_sizes:
                parts = _parts(step)
                is_joined = bool(parts) and all(self._is_sizes[part] for part in parts)
                self._is_sizes[step] = is_joined or _is_leaf(step)
        return self._is_sizes[value]

    def widened(self, value: Value, consumer: Node) -> Value | None:
        """An int64 value with the contents of an int32 one, made without any Cast."""
        if value.graph is not consumer.graph or not self.holds_sizes(value):
            return None
        if not can_store(consumer, TensorProto.INT64):
            return None

        def narrow_parts(step: Value) -> list[Value]:
            is_done = step in self._as_int64 or step.dtype == TensorProto.INT64
            return [] if is_done else _parts(step)

        steps = [step for step in upstream([value], narrow_parts) if step not in self._as_int64]

        def clone() -> None:
            for step in steps:
                if step not in self._as_int64 and step.dtype == TensorProto.INT32:
                    self._clone_in_int64(step)

        if self.fold.attempt(clone, ()):
            self._as_int64.clear()
        return self._as_int64.get(value) if value.const_value is None else None

    def _clone_in_int64(self, value: Value) -> None:
        node, parts = value.producer, _parts(value)
        if node is None or not parts:
            return  # a constant, which each consumer widens in its own graph
        if node.op == "Cast":
            self._as_int64[value] = parts[0]
            return
        inputs = [*(self._wide_part(part, node) for part in parts), *node.inputs[len(parts) :]]
        b = self.fold.rewriter.at(node)
        outputs = [value and b.new_value("int64", value.name) for value in node.outputs]
        b.add_node(node.op, inputs, outputs, **node.attributes)
        for old, new in zip(node.outputs, outputs, strict=True):
            if old and new:
                self._as_int64[old] = new

    def _wide_part(self, part: Value, consumer: Node) -> Value:
        if part in self._as_int64:
            return self._as_int64[part]
        array = small_constant(part)
        assert array is not None
        return self.fold.new_constant(consumer, part.name, "int64", array.astype(np.int64))


def _parts(value: Value) -> list[Value]:
    """The values whose elements this one is made of, within its own graph."""
    node = value.producer
    if node is None or small_constant(value) is not None or not is_well_formed(node):
        return []
    if node.op not in REARRANGERS and node.op != "Cast":
        return []
    moved = node.inputs if node.op == "Concat" else node.inputs[:1]
    parts = [part for part in moved if part is not None]
    expected = TensorProto.INT64 if node.op == "Cast" else value.dtype
    if any(part.dtype != expected for part in parts):
        return []
    is_local = all(p.graph is value.graph or small_constant(p) is not None for p in parts)
    return parts if is_local and (node.op != "Cast" or parts[0].const_value is None) else []


def _is_leaf(value: Value) -> bool:
    if (array := small_constant(value)) is not None:
        return bool(((array >= _INT32.min) & (array <= _INT32.max)).all())
    return value.producer is not None and value.producer.standard_op == "Shape"
