"""What an adapter edits the graph with, in either direction."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from onnx import GraphProto, TensorProto

from padcli._analysis.analysis import Analysis
from padcli._io.tensors import from_array
from padcli._io.weights import LARGE
from padcli._ir import edit
from padcli._ir.attributes import make_attribute
from padcli._ir.core import Graph, Model, Node, Value
from padcli._ir.fact import UNKNOWN, constant_fact, tensor_type
from padcli._ir.from_proto import index_subgraphs
from padcli._legalize.refusals import CannotConvertError, Findings
from padcli._spec.dtypes import DATA_TYPES, Array, data_type_of, dtype_name, numpy_dtype

ANALYSIS = Analysis(trusts_declared_dtypes=True)
_FLOATS = (TensorProto.FLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)


class Conversion:
    """What all the builders of one run share."""

    def __init__(self, model: Model, target: int, *, is_typed: bool = True) -> None:
        self.model = model
        self.target = target
        self.is_typed = is_typed  # whether values have types, so that new ones need them too
        self.warnings = Findings()
        self._constants: dict[tuple[Graph, object, object, bytes], Value] = {}
        self._last_constant: dict[Graph, Node] = {}

    def constant(self, graph: Graph, array: Array) -> Value:
        """A constant in its final form. It stands first in the graph, so any node may share it."""
        if array.nbytes >= LARGE or array.dtype == object:
            return self._new_constant(graph, array)
        key = (graph, array.dtype, array.shape, array.tobytes())
        value = self._constants.get(key)
        if value is None or value.producer is None:
            value = self._constants[key] = self._new_constant(graph, array)
            value.fact = constant_fact(array)
        return value

    def _new_constant(self, graph: Graph, array: Array) -> Value:
        dtype = data_type_of(array.dtype).code
        if self.target >= 9 or dtype in _FLOATS:
            tensor = from_array(array, weights=self.model.weights)
            value = self._prepend(graph, "Constant", [], {"value": tensor})
        else:  # Constant yields only floating types before opset 9
            to = dtype if self.target >= 6 else dtype_name(dtype).upper()
            doubles = self.constant(graph, _as_doubles(array))
            value = self._prepend(graph, "Cast", [doubles], {"to": to})
        value.fact = tensor_type(dtype, array.shape)
        return value

    def _prepend(
        self, graph: Graph, op: str, inputs: list[Value], attributes: dict[str, Any]
    ) -> Value:
        value, last = edit.new_value(graph, "constant"), self._last_constant.get(graph)
        anchor = last or graph.first
        assert anchor is not None
        self._last_constant[graph] = edit.insert_node(
            anchor, op, inputs, [value], attributes, opset=self.target, after=last is not None
        )
        return value


def _as_doubles(array: Array) -> Array:
    if array.dtype.kind in "iub":
        doubles = array.astype(np.float64)
        if doubles.tolist() == array.tolist():  # Python compares an int and a float exactly
            return doubles
    raise CannotConvertError(
        "it needs a constant that Constant cannot hold before opset 9", "use --opset 9 or higher"
    )


class Builder:
    """Adds nodes around `node`, written as `opset` defines them.

    The driver takes each node in `added` from its own opset to the target, so an adapter need not
    know of other steps. Constants are final already, and are not listed there.
    """

    __slots__ = ("_after", "added", "conversion", "has_edited", "node", "opset", "target")

    def __init__(self, conversion: Conversion, node: Node, opset: int) -> None:
        self.conversion = conversion
        self.node = node
        self.opset = opset  # an adapter may move it, to write in another opset from then on
        self.target = conversion.target
        self.added: list[Node] = []
        self.has_edited = False
        self._after: Node | None = None

    def add(
        self, op: str, *inputs: Value | None, into: Value | None = None, **attributes: Any
    ) -> Value:
        """Add a node with one output: a new value, or `into`. None is an absent attribute."""
        output = into or self.new_value(op.lower())
        self.add_node(op, inputs, [output], **attributes)
        return output

    def add_node(
        self,
        op: str,
        inputs: Sequence[Value | None],
        outputs: Sequence[Value | None],
        **attributes: Any,
    ) -> Node:
        """Add a node before the one being converted, or after it once an output is diverted."""
        anchor, after = self._after or self.node, self._after is not None
        node = edit.insert_node(
            anchor, op, inputs, outputs, attributes, opset=self.opset, after=after
        )
        if after:
            self._after = node
        self.added.append(node)
        self.has_edited = True
        if self.conversion.is_typed:
            refine_types(node)
        return node

    def new_value(self, role: str) -> Value:
        stem = next((value.name for value in self.node.outputs if value), self.node.op)
        return edit.new_value(self.node.graph, f"{stem}_{role}")

    def constant(self, array: Array) -> Value:
        return self.conversion.constant(self.node.graph, array)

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
        """A scalar with the element type of `like`, which may be known only at run time."""
        if like.dtype:
            return self.scalar(number, like.dtype)
        with np.errstate(over="ignore"):
            fits = float(np.float32(number)) == number
        dtype = TensorProto.FLOAT if fits else TensorProto.DOUBLE
        return self.cast_like(self.scalar(number, dtype), like)

    def require_castable(self, like: Value) -> None:
        """Refuse unless the element type is known, or CastLike can supply it."""
        if not like.dtype and self.target < 15:
            raise CannotConvertError(
                "the element type of its data is unknown",
                "use --opset 15 or higher, or declare the type in value_info",
            )

    def cast_like(self, value: Value, like: Value, into: Value | None = None) -> Value:
        self.require_castable(like)
        opset = self.opset
        self.opset = max(opset, 6 if like.dtype else 15)
        if like.dtype:
            result = self.add("Cast", value, to=like.dtype, into=into)
        else:
            result = self.add("CastLike", value, like, into=into)
        self.opset = opset
        return result

    def set_inputs(self, *inputs: Value | None) -> None:
        before = self.node.inputs
        edit.set_inputs(self.node, inputs)
        self.has_edited |= self.node.inputs != before

    def set_outputs(self, *outputs: Value | None) -> None:
        before = self.node.outputs
        edit.set_outputs(self.node, outputs)
        self.has_edited |= self.node.outputs != before

    def set(self, **attributes: Any) -> None:
        """Set attributes of the node. None deletes one."""
        for name, value in attributes.items():
            self.has_edited |= value is not None or name in self.node.attributes
            edit.set_attribute(self.node, name, value)

    def take(self, name: str, default: Any = None) -> Any:
        """Delete an attribute of the node, and return its value."""
        value = self.node.get(name, default)
        self.set(**{name: None})
        return value

    def rename(self, op: str) -> None:
        """Make the node another operator, with the same inputs and attributes."""
        edit.set_op(self.node, op)
        self.has_edited = True

    def become(self, op: str, *inputs: Value | None, **attributes: Any) -> None:
        """Turn the node into another, at `opset`, with these inputs and attributes only.

        It keeps its outputs, name, doc string and metadata, so this is how a rewrite ends.
        """
        node = self.node
        # Made first, since a new attribute may hold a part of an old one.
        made = [make_attribute(k, v) for k, v in attributes.items() if v is not None]
        for subgraph in node.subgraphs:
            for value in subgraph.outputs:
                value.output_count -= 1
            for inner in subgraph.nodes():
                edit.remove_node(inner)
        self.set(**dict.fromkeys(node.attributes))
        self.set(**{attribute.name: attribute for attribute in made})
        self.rename(op)
        edit.set_inputs(node, inputs)
        node.opset, node.subgraphs = self.opset, ()
        if any(isinstance(value, GraphProto) for value in attributes.values()):
            index_subgraphs(node)

    def insert_after(self, index: int = 0) -> tuple[Value, Value]:
        """Give the node a new output in place of one, and add nodes after the node from now on.

        Returns the new value and the original, which a later node must produce (`into`). Set the
        node's inputs and attributes first, as they are to be at `opset`.
        """
        node, original = self.node, self.node.outputs[index]
        assert original is not None
        raw = edit.new_value(node.graph, f"{original.name}_raw")
        edit.set_outputs(node, [raw if value is original else value for value in node.outputs])
        self._after = self._after or node
        if self.conversion.is_typed:
            opset, node.opset = node.opset, self.opset
            refine_types(node)
            node.opset = opset
        return raw, original

    def inside(self, node: Node) -> Builder:
        """A builder for a node in a body that this one has made. The driver sees that node too."""
        inner = Builder(self.conversion, node, self.opset)
        inner.added = self.added
        self.added.append(node)
        return inner

    def warn(self, reason: str) -> None:
        self.conversion.warnings.add_node(self.node, reason)


def refine_types(node: Node) -> None:
    """Infer the outputs, but keep what was known: a rewrite often hides a shape."""
    known = [(value, value.fact) for value in node.outputs if value and value.fact is not UNKNOWN]
    ANALYSIS.run_on_node(node)
    for value, before in known:
        is_better = value.const_value is not None or value.fact.partial_value is not None
        if (before.shape is not None and not is_better) or value.fact is UNKNOWN:
            value.fact = before
