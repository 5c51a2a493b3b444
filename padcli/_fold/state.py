"""What one fold keeps track of, and the few edits that every rewrite is made of."""

from __future__ import annotations

import collections
import functools
from collections.abc import Collection, Sequence
from typing import NamedTuple

from onnx import TensorProto

from padcli._analysis.analysis import Analysis
from padcli._io.tensors import from_array
from padcli._ir import edit
from padcli._ir.core import Graph, Model, Node, Value
from padcli._ir.fact import constant_fact, tensor_type
from padcli._ir.from_proto import values_read
from padcli._spec.dtypes import Array, dtype_name
from padcli._spec.schemas import schema_at

# The operators that the fold is about, and the name that `--ops` knows each by.
FOLDED_OP_OF = {"Pad": "Pad", "CenterCropPad": "CenterCropPad", "Cast": "Cast", "CastLike": "Cast"}
_MANY_INPUTS = 16


class Reason(NamedTuple):
    """Why a node stays."""

    text: str
    hint: str | None = None
    growth: int = 0  # the cap that would let it fold


class Fold:
    """The fold of the main graph or of one function, with the subgraphs inside it."""

    def __init__(
        self,
        root: Graph,
        ops: Collection[str],
        analysis: Analysis,
        is_sure_to_run: bool,
        is_dry_run: bool,
    ) -> None:
        self.root = root
        self.is_sure_to_run = is_sure_to_run
        self.model: Model = root.model
        self.ops = ops
        self.analysis = analysis
        self.max_growth = analysis.max_growth
        self.is_dry_run = is_dry_run
        self.rewrites: collections.Counter[str] = collections.Counter()
        self.results: dict[Value, None] = {}  # the constants that the fold made
        self.released: list[Value] = []  # these lost a consumer, and may be dead
        self.waiting: dict[Node, dict[Value, Value]] = {}  # see `redirect`
        self.links: list[Node] = []  # the Identity nodes that the fold made
        self.targets: list[Node] = []  # those that this round has left so far, in order
        self.reasons: dict[Node, Reason] = {}
        self.invalid: dict[Node, str] = {}  # in a branch or function, with the rule broken
        self.is_settled = False  # whether another round would change nothing
        self._inner_names: dict[Graph, set[str]] = {}

    def remove(self, node: Node) -> None:
        self.released.extend(values_read(node) if node.subgraphs else filter(None, node.inputs))
        edit.remove_node(node)

    def set_inputs(self, node: Node, inputs: Sequence[Value | None]) -> None:
        self.released.extend(filter(None, node.inputs))
        edit.set_inputs(node, inputs)

    def read_instead(self, node: Node, source: Value) -> bool:
        """Make `source` the first input, unless a body hides its name from the node."""
        if not edit.can_see([node], source):
            return False
        self.set_inputs(node, [source, *node.inputs[1:]])
        return True

    def redirect(self, old: Value, new: Value) -> bool:
        """Make the consumers of `old` read `new`, unless a body hides its name from one of them.

        A node with many inputs waits for `catch_up`: rewiring it for each would be quadratic.
        """
        if not edit.can_see(old.consumers, new):
            return False
        for consumer in list(old.consumers):
            if len(consumer.inputs) > _MANY_INPUTS:
                self.waiting.setdefault(consumer, {})[old] = new
            else:
                edit.set_inputs(consumer, [new if v is old else v for v in consumer.inputs])
        return True

    def catch_up(self, consumer: Node) -> None:
        changes = self.waiting.pop(consumer)
        if consumer.is_alive:
            edit.set_inputs(consumer, [v and changes.get(v, v) for v in consumer.inputs])

    def bypass(self, node: Node, source: Value) -> bool:
        """Drop a node whose output equals `source`. An Identity stays if the name must."""
        output = node.output
        needs_link = output.keeps_name or not edit.can_see(output.consumers, source)
        if needs_link and not (
            edit.can_see([node], source) and _can_produce("Identity", node.opset, source.dtype)
        ):
            return False
        self.redirect(output, source)
        if not needs_link:
            self.remove(node)
            self.released.append(source)
            return True
        self.set_inputs(node, [source])
        for name in list(node.attributes):
            edit.set_attribute(node, name, None)
        edit.set_op(node, "Identity")
        self.links.append(node)
        return True

    def can_store(self, node: Node, dtype: int) -> bool:
        """Whether a constant of this type can take the node's place."""
        if _can_produce("Constant", node.opset, dtype):
            return True
        if node.graph.in_function:
            return False
        return self.model.proto.ir_version >= 4 or _can_produce("Identity", node.opset, dtype)

    def store(self, node: Node, tensors: Sequence[TensorProto]) -> None:
        """Replace the node by its results, for which `can_store` holds."""
        self.remove(node)
        for value, tensor in zip(node.outputs, tensors, strict=True):
            if value is not None and value.is_used:
                self._define(value, tensor, node)

    def new_constant(self, consumer: Node, stem: str, array: Array) -> Value:
        value = edit.new_value(consumer.graph, stem)
        self._define(value, from_array(array), consumer)
        value.fact = constant_fact(array)
        return value

    def _define(self, value: Value, tensor: TensorProto, anchor: Node) -> None:
        graph, dtype = value.graph, tensor.data_type
        takes_initializers = not graph.in_function and (
            graph.owner is None or self.model.proto.ir_version >= 4
        )
        # An initializer is in force from the start of its graph, where a body may use its name.
        # And some runtimes want a node behind every output.
        is_plain = takes_initializers and not (value.is_output or self.is_name_reused(value))
        if not is_plain and _can_produce("Constant", anchor.opset, dtype):
            edit.insert_node(anchor, "Constant", [], [value], {"value": tensor})
        elif takes_initializers:
            edit.set_initializer(value, tensor)
        else:  # a body in IR 3 borrows an initializer of the main graph
            outer = edit.new_value(self.root, value.name)
            edit.set_initializer(outer, tensor)
            edit.insert_node(anchor, "Identity", [outer], [value])
        if not is_plain and value.const_value is None:
            value.fact = tensor_type(dtype, tuple(tensor.dims))
        self.results[value] = None

    def is_name_reused(self, value: Value) -> bool:
        """Whether a body inside the value's graph defines the same name."""
        graph = value.graph
        if graph not in self._inner_names:
            subgraphs = (subgraph for node in graph.all_nodes() for subgraph in node.subgraphs)
            self._inner_names[graph] = {name for subgraph in subgraphs for name in subgraph.values}
        return value.name in self._inner_names[graph]


@functools.cache
def _can_produce(op: str, opset: int, dtype: int) -> bool:
    """An unknown type passes: every type that has ever been left out is a known one."""
    schema = schema_at("", op, opset)
    types = schema.outputs[0].types if schema else ()
    return not dtype or f"tensor({dtype_name(dtype)})" in types
