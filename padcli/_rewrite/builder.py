"""The half of the Rewriter that makes new nodes."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import TensorProto

from padcli._analysis.analysis import Analysis
from padcli._io.tensors import from_array
from padcli._io.weights import LARGE
from padcli._ir import edit
from padcli._ir.core import Model, Node, Value
from padcli._ir.fact import UNKNOWN, constant_fact
from padcli._rewrite.constants import ConstantPool
from padcli._rewrite.rule import CannotConvertError
from padcli._spec.dtypes import DATA_TYPES, Array, data_type_of, dtype_name, numpy_dtype

if TYPE_CHECKING:
    from typing_extensions import Self

END = 2**63 - 1  # of a Slice that runs to the end
_MAX_LISTED_POSITIONS = 1 << 14


class Builder:
    """Adds nodes at an insertion point, and analyses each at once.

    What constants and proven shapes decide becomes a constant on the spot. So the same rule gives
    the plain form for a fixed shape and the general form for a symbolic one.
    """

    node: Node  # the insertion point: new nodes go before it, or after it once `_after` is set
    opset: int  # that new nodes are written in; a rule may move it

    def __init__(self, model: Model, analysis: Analysis, target_opset: int) -> None:
        self.model = model
        self.analysis = analysis
        self.target_opset = target_opset
        self.added: list[Node] = []  # without the pool's constants, which are final already
        self.maybe_dead: dict[Value, None] = {}  # these are new, or have lost a consumer
        self.derived: dict[object, Value] = {}  # what several rules share; see `derived.py`
        self._after: Node | None = None
        self._pool = ConstantPool(target_opset)

    def at(self, node: Node) -> Self:
        self.node, self.opset, self._after = node, node.opset, None
        return self

    def add(
        self, op: str, *inputs: Value | None, into: Value | None = None, **attributes: Any
    ) -> Value:
        """Add a node with one output: a new value, or `into`. None is an absent attribute."""
        output = into or self.new_value(op.lower())
        self.add_node(op, inputs, [output], **attributes)
        if into is None and output.const_value is not None and output.dtype < TensorProto.BFLOAT16:
            self.release(inputs)
            edit.remove_node(self.added.pop())
            return self.constant(output.const_value)
        return output

    def add_node(self, op: str, inputs: edit.Slots, outputs: edit.Slots, **attributes: Any) -> Node:
        proto, is_after = edit.make_node(op, attributes), self._after is not None
        node = edit.insert_node(self._after or self.node, proto, inputs, outputs, after=is_after)
        node.opset = self.opset
        if is_after:
            self._after = node
        self.added.append(node)
        for subgraph in node.subgraphs:
            self.analysis.run_on_graph(subgraph)
        self.update_facts(node)
        return node

    def update_facts(self, node: Node) -> None:
        """Analyse a node, but keep a shape that was known: a rewrite often hides one."""
        before = {value: value.fact for value in node.outputs if value}
        self.analysis.run_on_node(node)
        for value, old in before.items():
            self.model.journal.record(setattr, value, "fact", old)
            has_contents = value.const_value is not None or value.fact.partial_value is not None
            if value.fact is UNKNOWN or (old.shape is not None and not has_contents):
                value.fact = old

    def release(self, values: Iterable[Value | None]) -> None:
        for value in values:
            if value is not None:
                self.maybe_dead[value] = None

    def new_value(self, role: str, stem: str | None = None) -> Value:
        """Named after `stem`, or else after the first output of the node at the insertion point."""
        stem = stem or next((value.name for value in self.node.outputs if value), self.node.op)
        value = edit.new_value(self.node.graph, f"{stem}_{role}")
        self.maybe_dead[value] = None
        return value

    def constant(self, array: Array) -> Value:
        is_newer_dtype = data_type_of(array.dtype).code >= TensorProto.BFLOAT16
        if is_newer_dtype or self.target_opset < 9 <= self.opset:
            # The target's Constant may lack the dtype. That matters only if the value stays in use.
            return self.new_constant(array)
        return self.shared_constant(array)

    def shared_constant(self, array: Array) -> Value:
        value = self._pool.get(self.node.graph, array)
        self.maybe_dead[value] = None
        return value

    def new_constant(self, array: Array) -> Value:
        """A Constant node that nothing shares, and that is legalised like any other new node."""
        value = self.new_value("constant")
        self.add_node("Constant", [], [value], value=from_array(array, weights=self.model.weights))
        if array.nbytes < LARGE:
            value.fact = constant_fact(array)
        return value

    def ints(self, numbers: int | Iterable[int]) -> Value:
        """An int64 scalar or vector."""
        listed = numbers if isinstance(numbers, int) else list(numbers)
        return self.constant(np.array(listed, np.int64))

    def scalar(self, number: float, dtype: int = TensorProto.FLOAT) -> Value:
        """A number beyond the range of a floating type becomes an infinity."""
        if dtype not in DATA_TYPES:
            raise CannotConvertError(f"its data has the unknown element {dtype_name(dtype)}")
        with np.errstate(over="ignore"):
            return self.constant(np.array(number).astype(numpy_dtype(dtype)))

    def scalar_like(self, number: float, like: Value) -> Value:
        """A scalar with the dtype of `like`, which may be known only at run time."""
        if like.dtype:
            return self.scalar(number, like.dtype)
        with np.errstate(over="ignore"):
            fits = float(np.float32(number)) == number
        dtype = TensorProto.FLOAT if fits else TensorProto.DOUBLE
        return self.cast_like(self.scalar(number, dtype), like)

    def require_castable(self, like: Value) -> None:
        """Refuse unless the dtype is known, or CastLike can supply it."""
        if not like.dtype and self.target_opset < 15:
            raise CannotConvertError(
                "the element type of its data is unknown",
                "use --opset 15 or higher, or declare the type in value_info",
            )

    def cast_like(self, value: Value, like: Value, into: Value | None = None) -> Value:
        self.require_castable(like)
        opset = self.opset
        if like.dtype:
            self.opset = max(opset, 6)
            result = self.add("Cast", value, to=like.dtype, into=into)
        else:
            self.opset = max(opset, 15)
            result = self.add("CastLike", value, like, into=into)
        self.opset = opset
        return result

    def cast(self, value: Value, dtype: int) -> Value:
        return value if value.dtype == dtype else self.add("Cast", value, to=dtype)

    # Those below take their axes and bounds as inputs, as from opset 13.

    def size(self, x: Value, axis: int) -> Value:
        """The size of one axis, as a vector of one element."""
        known = x.size_of(axis)
        if known is not None:
            return self.ints([known])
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
        if self.target_opset >= 11:
            limit = self.add("Squeeze", count, self.ints([0]))
            return self.add("Range", self.ints(0), limit, self.ints(1))
        ones = self.add("ConstantOfShape", count, value=np.ones(1, np.float32))
        return self.add("Squeeze", self.add("NonZero", ones), self.ints([0]))
