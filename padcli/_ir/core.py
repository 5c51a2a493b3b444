"""An index over ONNX's own messages: graphs, nodes and values.

`index.index_model` builds it, `edit` changes it, and `commit.commit` writes it back. Until then
the `input` and `output` fields of the messages are out of date: read the index.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from onnx import (
    AttributeProto,
    FunctionProto,
    GraphProto,
    ModelProto,
    NodeProto,
    SparseTensorProto,
    TensorProto,
    defs,
)

from padcli._io.utf8 import text
from padcli._io.weights import Weights
from padcli._ir.attributes import attribute_value
from padcli._ir.dim import Shape
from padcli._ir.fact import UNKNOWN, Fact
from padcli._spec.dtypes import Array
from padcli._spec.schemas import schema_at

FunctionId = tuple[str, str, str]  # domain, name, overload


class Value:
    """One name in one graph. Two values with the same name may be different things."""

    __slots__ = (
        "consumers",
        "fact",
        "graph",
        "initializer",
        "is_annotated",
        "is_input",
        "is_stale",
        "name",
        "output_count",
        "producer",
    )

    def __init__(self, name: str, graph: Graph, producer: Node | None = None) -> None:
        self.name = name
        self.graph = graph
        self.producer = producer
        self.initializer: TensorProto | SparseTensorProto | None = None
        self.is_input = False  # the caller supplies it, or may override its initializer
        self.consumers: dict[Node, None] = {}  # an ordered set, with nodes of nested subgraphs too
        self.output_count = 0
        self.is_annotated = False  # a quantization annotation names it
        self.is_stale = False  # its declared type is no longer right, and goes on commit
        self.fact: Fact = UNKNOWN  # filled in by the analysis

    @property
    def is_output(self) -> bool:
        return self.output_count > 0

    @property
    def keeps_name(self) -> bool:
        """Whether something other than a node refers to it."""
        return self.output_count > 0 or self.is_annotated

    @property
    def is_used(self) -> bool:
        return bool(self.consumers) or self.keeps_name

    @property
    def const_value(self) -> Array | None:
        """Its contents, once worked out or read. `read_constant` also reads a stored tensor."""
        return self.fact.const_value

    @property
    def dtype(self) -> int:
        return self.fact.dtype

    @property
    def shape(self) -> Shape | None:
        return self.fact.shape

    @property
    def rank(self) -> int | None:
        return None if self.fact.shape is None else len(self.fact.shape)

    def __repr__(self) -> str:
        return f"Value({self.name!r})"


class Node:
    __slots__ = (
        "attributes",
        "domain",
        "graph",
        "inputs",
        "is_alive",
        "is_rewired",
        "next",
        "op",
        "opset",
        "outputs",
        "previous",
        "proto",
        "subgraphs",
    )

    def __init__(self, proto: NodeProto, graph: Graph) -> None:
        self.proto = proto
        self.graph = graph
        op, domain, attributes = proto.op_type, proto.domain, proto.attribute
        self.op = op if type(op) is str else text(op)
        self.domain = "" if domain in ("", "ai.onnx") else text(domain)
        # The opset of its domain that the node is written in. It moves during a conversion.
        self.opset = graph.opsets.get(self.domain, 0)
        self.attributes: dict[str, AttributeProto] = {a.name: a for a in attributes[:]}
        self.inputs: list[Value | None] = []  # None is an absent optional slot
        self.outputs: list[Value | None] = []
        self.subgraphs: tuple[Graph, ...] = ()
        self.is_alive = True
        self.is_rewired = False
        self.previous: Node | None = None
        self.next: Node | None = None

    @property
    def function_id(self) -> FunctionId:
        return self.domain, self.op, text(self.proto.overload)

    @property
    def callee(self) -> Graph | None:
        """The local function that this node calls."""
        functions = self.graph.model.functions
        return functions.get(self.function_id) if functions else None

    @property
    def standard_op(self) -> str:
        """The operator, if it is one of the default domain; else the empty string."""
        return "" if self.domain or self.callee else self.op

    @property
    def schema(self) -> defs.OpSchema | None:
        return None if self.callee else schema_at(self.domain, self.op, self.opset)

    @property
    def has_reference(self) -> bool:
        return any(attribute.ref_attr_name for attribute in self.attributes.values())

    @property
    def output(self) -> Value:
        """The first output, of an operator that must have one."""
        first = self.outputs[0]
        assert first is not None
        return first

    def input(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def operand(self, index: int) -> Value:
        """An input that the operator requires. `checks` has seen to it that it is there."""
        value = self.inputs[index]
        assert value is not None
        return value

    def get(self, name: str, default: Any = None) -> Any:
        """An attribute's value. Raises UnboundAttributeError for an attribute reference."""
        attribute = self.attributes.get(name)
        return default if attribute is None else attribute_value(attribute)

    @property
    def label(self) -> str:
        """How messages name the node: its name or its first output, after the path to it."""
        first = next((value.name for value in self.outputs if value), "unnamed")
        name = text(self.proto.name) or first
        return f"{self.graph.path} > {name}" if self.graph.path else name

    def __repr__(self) -> str:
        return f"Node({self.op} {self.label!r})"


class Graph:
    """The main graph, a body of a node, or a local function."""

    def __init__(
        self,
        proto: GraphProto | FunctionProto,
        model: Model,
        opsets: dict[str, int],
        owner: Node | None = None,
        attribute: str = "",
    ) -> None:
        self.proto = proto
        self.model = model
        self.opsets = opsets  # as imported when indexed, with "" for "ai.onnx"
        self.owner = owner
        self.attribute = attribute  # of the owner, such as "then_branch"
        self.parent: Graph | None = owner.graph if owner else None
        self.root: Graph = self.parent.root if self.parent else self
        self.values: dict[str, Value] = {}
        self.inputs: list[Value] = []  # without the initializers that IR 3 lists as inputs
        self.outputs: list[Value] = []
        self.first: Node | None = None
        self.last: Node | None = None
        self.is_edited = False

    @property
    def is_main(self) -> bool:
        return self is self.model.main

    @property
    def in_function(self) -> bool:
        return isinstance(self.root.proto, FunctionProto)

    @property
    def path(self) -> str:
        if self.owner:
            return f"{self.owner.label}.{self.attribute}"
        return f"function {text(self.proto.name)}" if self.in_function else ""

    def lookup(self, name: str) -> Value | None:
        graph: Graph | None = self
        while graph is not None:
            if name in graph.values:
                return graph.values[name]
            graph = graph.parent
        return None

    def nodes(self) -> Iterator[Node]:
        """Live nodes in running order. Edits are safe meanwhile; later insertions are seen."""
        node = self.first
        while node is not None:
            if node.is_alive:
                yield node
            node = node.next

    def all_nodes(self) -> Iterator[Node]:
        """As `nodes`, with the nodes of each body after their owner."""
        for node in self.nodes():
            yield node
            for subgraph in node.subgraphs:
                yield from subgraph.all_nodes()


class Model:
    """The whole model."""

    main: Graph

    def __init__(self, proto: ModelProto, weights: Weights) -> None:
        self.proto = proto
        self.weights = weights
        self.functions: dict[FunctionId, Graph] = {}
        self.names: set[str] = set()  # every value name anywhere in the model
        self.name_counts: dict[str, int] = {}
        self.inference_cache: dict[object, tuple[Fact, ...]] = {}

    @property
    def roots(self) -> list[Graph]:
        return [self.main, *self.functions.values()]

    def all_nodes(self) -> Iterator[Node]:
        for root in self.roots:
            yield from root.all_nodes()

    def all_graphs(self) -> Iterator[Graph]:
        yield from self.roots
        for node in self.all_nodes():
            yield from node.subgraphs

    def new_name(self, stem: str) -> str:
        """A value name that nothing in the model has."""
        name = stem
        while name in self.names or not name:
            self.name_counts[stem] = count = self.name_counts.get(stem, 0) + 1
            name = f"{stem}_{count}"
        self.names.add(name)
        return name
