"""One of the two models, with what verification needs to know about its values."""

from __future__ import annotations

from onnx import TensorProto

from padcli._analysis.analysis import Analysis
from padcli._analysis.infer import declared_types
from padcli._io.model_file import ModelFile
from padcli._io.utf8 import set_text, text
from padcli._ir.constants import read_constant
from padcli._ir.core import Graph, Model, Node, Value
from padcli._ir.from_proto import index_model
from padcli._ir.input_shapes import interface_inputs
from padcli._ir.to_proto import commit
from padcli._ir.validate import checked_model
from padcli._spec.dtypes import DATA_TYPES
from padcli._spec.traits import READS_ONLY_SHAPE
from padcli._verify.diff.inline import inlined
from padcli._verify.execute.seeds import RANDOM_OPS, random_nodes

_COARSEST_LAST = (
    0,
    TensorProto.DOUBLE,
    TensorProto.FLOAT,
    TensorProto.FLOAT16,
    TensorProto.BFLOAT16,
)
_NOT_NAMES = ("", "?", "None", "unk", "-1")  # what exporters write for a size with no name


class ModelInfo:
    """An analysed model, and which of its values depend on the inputs."""

    def __init__(self, file: ModelFile, model: Model, label: str) -> None:
        """`model` comes from `indexed_copy`, and is not edited from here on."""
        commit(model)
        self.file = file
        self.label = label
        self.model = model
        self.proto = model.proto
        self.main = model.main
        self.is_random = bool(random_nodes(model))
        self.order: dict[Node, int] = {}  # a node comes after those of its subgraphs
        self.data_dependent: set[Value] = set()  # on the contents of the inputs, or random
        self.input_dependent: set[Value] = set()  # those, and what depends on input sizes
        self.precision: dict[Value, int] = {}  # the coarsest float type of the arithmetic before it
        self.dead: set[Graph] = set()  # branches that no input can reach
        self._declared: dict[Value, int] = {}
        Analysis().run_on_graph(self.main)
        self._propagate_dependence(self.main)

    def dtype(self, value: Value) -> int:
        return value.dtype or self._declared.get(value, 0)

    def _propagate_dependence(self, graph: Graph) -> None:
        self._declared |= {value: known.dtype for value, known in declared_types(graph).items()}
        self.data_dependent.update(graph.inputs)
        self.input_dependent.update(graph.inputs)
        for node in graph.nodes():
            if node.standard_op == "If":
                self._note_dead_branch(node)
            for subgraph in node.subgraphs:
                self._propagate_dependence(subgraph)
            self.order[node] = len(self.order)
            read = [*filter(None, node.inputs), *(v for b in node.subgraphs for v in b.outputs)]
            outputs = list(filter(None, node.outputs))
            if node.op in RANDOM_OPS or not self.input_dependent.isdisjoint(read):
                self.input_dependent.update(value for value in outputs if value.const_value is None)
            if node.op in READS_ONLY_SHAPE:
                continue
            if node.op in RANDOM_OPS or not self.data_dependent.isdisjoint(read):
                self.data_dependent.update(outputs)
            inherited = [self.precision[value] for value in read if value in self.precision]
            for value in outputs:
                # A Cast alone rounds the same way everywhere, so it earns no wider tolerance.
                own = 0 if node.op in ("Cast", "Constant", "Identity") else value.dtype
                rank = max([*inherited, _COARSEST_LAST.index(own) if own in _COARSEST_LAST else 0])
                if rank:
                    self.precision[value] = rank

    def _note_dead_branch(self, node: Node) -> None:
        condition = read_constant(node.input(0), 1)
        if condition is not None and condition.size:
            taken = "then_branch" if condition.item() else "else_branch"
            self.dead.update(subgraph for subgraph in node.subgraphs if subgraph.attribute != taken)

    def arithmetic_type(self, value: Value) -> int:
        return _COARSEST_LAST[self.precision.get(value, 0)]

    def is_narrow(self, value: Value) -> bool:
        row = DATA_TYPES.get(self.dtype(value))
        return row is not None and not row.in_numpy


def indexed_copy(file: ModelFile) -> Model:
    """A checked copy with its functions inlined and its input sizes named."""
    model = checked_model(file.copy())
    if model.functions:  # onnx's inliner takes and gives messages, with the nodes in order
        commit(model)
        model = index_model(inlined(model.proto), file.weights)
    for value_info in interface_inputs(model.proto):
        for axis, dim in enumerate(value_info.type.tensor_type.shape.dim):
            is_fixed = dim.HasField("dim_value") and dim.dim_value >= 0
            if not is_fixed and dim.dim_param in _NOT_NAMES:
                set_text(dim, "dim_param", [f"{text(value_info.name)}[{axis}]"])
    return model
