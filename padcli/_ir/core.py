"""Model, Graph, Node and Value: an index over ONNX's own messages.

`from_proto` builds it, `edit` changes it, and `to_proto` writes it back. Until then the messages
are out of date: read the index.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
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
from padcli._ir.journal import Journal
from padcli._spec.caveats import CaveatLog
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
        self.fact: Fact = UNKNOWN  # filled in by the analysis

    @property
    def is_defined(self) -> bool:
        """False once an edit has taken its producer or its initializer away."""
        return self.producer is not None or self.initializer is not None or self.is_input

    @property
    def is_stale(self) -> bool:
        """Whether its declared shape is no longer right."""
        return self in self.graph.model.stale_values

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

    def size_of(self, axis: int) -> int | None:
        shape = self.fact.shape
        return shape[axis] if shape and -len(shape) <= axis < len(shape) else None

    def is_visible_to(self, nodes: Iterable[Node]) -> bool:
        """Whether its name means this value to each node: a subgraph may hide it."""
        return all(n.graph is self.graph or n.graph.lookup(self.name) is self for n in nodes)

    def __repr__(self) -> str:
        return f"Value({self.name!r})"


class Node:
    """One operator or function call, in a doubly linked list in running order."""

    __slots__ = (
        "attributes",
        "domain",
        "graph",
        "inputs",
        "is_alive",
        "is_edited",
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
        self.is_edited = False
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
    def qualified_op(self) -> str:
        """Such as `Pad`, or `com.microsoft.Attention` outside the default domain."""
        return f"{self.domain}.{self.op}" if self.domain else self.op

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
        """An input that the operator requires. `validate` has seen to it that it is there."""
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
        path = self.graph.path
        return f"{path} > {name}" if path else name

    def __repr__(self) -> str:
        return f"Node({self.op} {self.label!r})"


class Graph:
    """The main graph, a subgraph of a node, or a local function."""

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
        self.opsets = opsets  # by domain, with "" for "ai.onnx"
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
    def takes_initializers(self) -> bool:
        """In IR 3, those of a subgraph would have to be its inputs too."""
        return not self.in_function and (self.owner is None or self.model.proto.ir_version >= 4)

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
        """As `nodes`, with the nodes of each subgraph after their owner."""
        for node in self.nodes():
            yield node
            for subgraph in node.subgraphs:
                yield from subgraph.all_nodes()


class Model:
    """The main graph and the local functions, with all that belongs to the model as a whole."""

    main: Graph

    def __init__(self, proto: ModelProto, weights: Weights) -> None:
        self.proto = proto
        self.weights = weights
        self.functions: dict[FunctionId, Graph] = {}
        self.names: set[str] = set()  # every value name anywhere in the model
        self.name_counts: dict[str, int] = {}
        self.journal = Journal()
        self.caveats = CaveatLog()
        self.stale_values: dict[Value, None] = {}
        self.inference_cache: dict[object, tuple[Fact, ...]] = {}

    @property
    def default_opset(self) -> int | None:
        """The model's import of the default domain; failing that, the lowest of its functions'."""
        imported = [root.opsets[""] for root in self.roots if "" in root.opsets]
        return self.main.opsets.get("", min(imported, default=None))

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
            self.journal.put(self.name_counts, stem, self.name_counts.get(stem, 0) + 1)
            name = f"{stem}_{self.name_counts[stem]}"
        self.names.add(name)
        self.journal.record(self.names.discard, name)
        return name
