"""The builder of downgrade adapters.

They write in one modern opset whatever the target, and the driver lowers what they wrote. What
constants and proven shapes decide is worked out on the spot, so the same code gives the plain form
for a fixed shape and the general form for a symbolic one.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto

from padcli._io.tensors import from_array
from padcli._io.weights import LARGE
from padcli._ir import edit
from padcli._ir.core import Model, Node, Value
from padcli._ir.fact import UNKNOWN, constant_fact
from padcli._legalize.builder import ANALYSIS, Builder, Conversion, refine_types
from padcli._spec.dtypes import Array, data_type_of

END = 2**63 - 1  # of a Slice that runs to the end
_MODERN_OPSET = 18  # from here on, axes are inputs everywhere
_MAX_LISTED_POSITIONS = 1 << 14


class Descent(Conversion):
    def __init__(self, model: Model, target: int, *, is_trial: bool) -> None:
        super().__init__(model, target)
        self.is_trial = is_trial  # the result is thrown away, so large weights need not be read


class Writer(Builder):
    __slots__ = ("below", "descent")

    def __init__(self, descent: Descent, node: Node, below: int) -> None:
        super().__init__(descent, node, max(node.opset, _MODERN_OPSET))
        self.descent = descent
        self.below = below  # the opset that the node itself is in after this rewrite

    def add_node(
        self,
        op: str,
        inputs: Sequence[Value | None],
        outputs: Sequence[Value | None],
        **attributes: Any,
    ) -> Node:
        node = super().add_node(op, inputs, outputs, **attributes)
        for subgraph in node.subgraphs:
            ANALYSIS.run_on_graph(subgraph)
        if node.subgraphs:
            refine_types(node)
        return node

    def add(
        self, op: str, *inputs: Value | None, into: Value | None = None, **attributes: Any
    ) -> Value:
        value = super().add(op, *inputs, into=into, **attributes)
        if into is None and value.const_value is not None and value.dtype < TensorProto.BFLOAT16:
            edit.remove_node(self.added.pop())
            return self.constant(value.const_value)
        return value

    def constant(self, array: Array) -> Value:
        dtype = data_type_of(array.dtype).code
        if self.target >= 9 and dtype < TensorProto.BFLOAT16:
            return super().constant(array)
        # The target's Constant may lack the type. That matters only if the value stays in use.
        return self.new_constant(array)

    def new_constant(self, array: Array) -> Value:
        """A Constant node that nothing shares, and that is lowered like any other new node."""
        value = self.new_value("constant")
        tensor = from_array(array, weights=self.descent.model.weights)
        self.add_node("Constant", [], [value], value=tensor)
        if array.nbytes < LARGE:
            value.fact = constant_fact(array)
        return value

    def clone_outputs(self, *inputs: Value | None, **changes: Any) -> list[Value | None]:
        """Add a copy of the node in its older version, with other inputs. Returns its outputs."""
        node, modern = self.node, self.opset
        outputs = [value and self.new_value(node.op.lower()) for value in node.outputs]
        self.opset = self.below
        self.add_node(node.op, inputs, outputs, **(node.attributes | changes))
        self.opset = modern
        return outputs

    def clone(self, *inputs: Value | None, **changes: Any) -> Value:
        first = self.clone_outputs(*inputs, **changes)[0]
        assert first is not None
        return first

    def cast(self, value: Value, dtype: int) -> Value:
        return value if value.dtype == dtype else self.add("Cast", value, to=dtype)

    def size(self, x: Value, axis: int) -> Value:
        """The size of one axis, as a vector of one element."""
        if x.shape and -len(x.shape) <= axis < len(x.shape) and (n := x.shape[axis]) is not None:
            return self.ints([n])
        return self.slice(self.add("Shape", x), 0, axis, axis + 1 or END)

    def vector(self, *parts: int | Value) -> Value:
        values = [self.ints([part]) if isinstance(part, int) else part for part in parts]
        return values[0] if len(values) == 1 else self.add("Concat", *values, axis=0)

    def slice(
        self, x: Value, axis: int, start: int | Value, end: int | Value, step: int = 1
    ) -> Value:
        steps = None if step == 1 else self.ints([step])
        return self.add("Slice", x, self.vector(start), self.vector(end), self.ints([axis]), steps)

    def unsqueeze(self, x: Value, *axes: int) -> Value:
        return self.add("Unsqueeze", x, self.ints(axes)) if axes else x

    def reshape(self, x: Value, *sizes: int | Value) -> Value:
        return self.add("Reshape", x, self.vector(*sizes) if sizes else self.ints([]))

    def positions(self, count: Value) -> Value:
        """0, 1, ... below `count`, which is a vector of one element."""
        if count.const_value is not None and count.const_value.item() <= _MAX_LISTED_POSITIONS:
            return self.ints(range(count.const_value.item()))
        if self.target >= 11:
            limit = self.add("Squeeze", count, self.ints([0]))
            return self.add("Range", self.ints(0), limit, self.ints(1))
        ones = self.add("ConstantOfShape", count, value=np.ones(1, np.float32))
        return self.add("Squeeze", self.add("NonZero", ones), self.ints([0]))

    def replace(self, results: Sequence[Value | None]) -> None:
        """Remove the node. The results take over its outputs, and the first its name and notes."""
        node, heir = self.node, None
        pairs = [(old, new) for old, new in zip(node.outputs, results, strict=False) if old and new]
        edit.remove_node(node)
        fresh = {value for added in self.added for value in added.outputs}
        for old, new in pairs:
            if new not in fresh or new.consumers or sum(new is other for _, other in pairs) > 1:
                new = self._copy_of(new)
            producer = new.producer
            assert producer is not None
            edit.set_outputs(producer, [old if v is new else v for v in producer.outputs])
            if old.fact is UNKNOWN:
                old.fact = new.fact
            heir = heir or producer
        if heir is not None:
            heir.proto.MergeFrom(_notes(node.proto))

    def _copy_of(self, value: Value) -> Value:
        if value.const_value is not None:
            return self.new_constant(value.const_value)
        return self.add("Identity", value, into=self.new_value("copy"))


def _notes(proto: NodeProto) -> NodeProto:
    notes = NodeProto()
    notes.CopyFrom(proto)
    for field in ("input", "output", "attribute", "op_type", "domain"):
        notes.ClearField(field)
    return notes
