"""One of the two models, with what verification needs to know about its values."""

from __future__ import annotations

from onnx import GraphProto, TensorProto

from padcli._analysis.analysis import Analysis
from padcli._analysis.infer import declared_types
from padcli._io.model_file import ModelFile
from padcli._io.utf8 import set_text, text
from padcli._ir.constants import read_constant, stored_tensor, stored_type
from padcli._ir.core import Graph, Model, Node, Value
from padcli._ir.dim import Shape
from padcli._ir.fact import UNKNOWN, tensor_type, type_from_proto
from padcli._ir.from_proto import index_model
from padcli._ir.input_shapes import interface_inputs
from padcli._ir.to_proto import commit
from padcli._ir.validate import checked_model
from padcli._spec.dtypes import DATA_TYPES
from padcli._spec.traits import EXACT_IN_WIDER_DTYPE, MOVES_ELEMENTS, READS_ONLY_SHAPE
from padcli._verify.diff.inline import inlined
from padcli._verify.execute.seeds import RANDOM_OPS, random_nodes

_COARSEST_LAST = (
    0,
    TensorProto.DOUBLE,
    TensorProto.FLOAT,
    TensorProto.FLOAT16,
    TensorProto.BFLOAT16,
)
# These move or select numbers, or round the same way everywhere, so they widen no tolerance.
_DOES_NO_ARITHMETIC = EXACT_IN_WIDER_DTYPE | {"Cast", "CastLike", "Constant", "ConstantOfShape"}
_NOT_NAMES = ("", "?", "None", "unk", "-1")  # what exporters write for a size with no name


class ModelInfo:
    """An analysed model, and which of its values depend on the inputs.

    Dependence follows the graph's structure alone. The analysis is under test too, so a pass may
    rest on its constants and shapes only through `verdict.assumptions`. The runtime checks its
    dtypes when it loads the instrumented model.
    """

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
        self.sizes: set[Value] = set()  # the results of Shape and Size, and selections from them
        self.sized_by_mask: set[Value] = set()  # with as many elements as a NonZero finds
        # Branches that no input can reach, each with the computed values that this rests on.
        self.dead: dict[Graph, list[Value]] = {}
        self.declared_shapes: dict[Value, Shape | None] = {}  # in subgraphs; they prove nothing
        self.declared_dtypes: dict[Value, int] = {}
        Analysis().run_on_graph(self.main)
        self._visit(self.main)

    def dtype(self, value: Value) -> int:
        return value.dtype or self.declared_dtypes.get(value, 0)

    def _visit(self, graph: Graph) -> None:
        self._prefer_the_file(graph)
        self.data_dependent.update(graph.inputs)
        self.input_dependent.update(graph.inputs)
        for node in graph.nodes():
            if node.standard_op == "If":
                self._note_dead_branch(node)
            for subgraph in node.subgraphs:
                self._visit(subgraph)
            self.order[node] = len(self.order)
            read = [*filter(None, node.inputs), *(v for b in node.subgraphs for v in b.outputs)]
            outputs = list(filter(None, node.outputs))
            if node.op in RANDOM_OPS or not self.input_dependent.isdisjoint(read):
                self.input_dependent.update(outputs)
            if self._gives_sizes(node):
                self.sizes.update(outputs)
            sized_like = read[:1] if node.standard_op == "ScatterND" else read
            if node.standard_op == "NonZero" or not self.sized_by_mask.isdisjoint(sized_like):
                self.sized_by_mask.update(outputs)
            if node.op in READS_ONLY_SHAPE:
                continue
            if node.op in RANDOM_OPS or not self.data_dependent.isdisjoint(read):
                self.data_dependent.update(outputs)
            inherited = [self.precision[value] for value in read if value in self.precision]
            for value in outputs:
                own = 0 if node.standard_op in _DOES_NO_ARITHMETIC else value.dtype
                rank = max([*inherited, _COARSEST_LAST.index(own) if own in _COARSEST_LAST else 0])
                if rank:
                    self.precision[value] = rank

    def _prefer_the_file(self, graph: Graph) -> None:
        """Overwrite the analysis wherever the file states a fact that the runtime enforces."""
        declared = declared_types(graph)
        assert isinstance(graph.proto, GraphProto)
        declared |= {graph.values[text(i.name)]: type_from_proto(i.type) for i in graph.proto.input}
        for value in graph.values.values():
            stated = declared.get(value, UNKNOWN)
            if (tensor := stored_tensor(value)) is not None:
                stated = value.fact = stored_type(tensor)
            elif value.is_input and (graph.is_main or value.dtype != stated.dtype):
                value.fact = stated if graph.is_main else tensor_type(stated.dtype)
            elif stated.dtype and value.dtype not in (0, stated.dtype):
                value.fact = tensor_type(stated.dtype)
            if graph.owner:
                self.declared_shapes[value] = stated.shape
            if stated.dtype:
                self.declared_dtypes[value] = stated.dtype

    def _gives_sizes(self, node: Node) -> bool:
        op = node.standard_op
        if op in READS_ONLY_SHAPE:
            return True
        keeps_integers = op == "Cast" and node.get("to") in (TensorProto.INT32, TensorProto.INT64)
        if not (keeps_integers or op in MOVES_ELEMENTS or op in ("Concat", "Split")):
            return False
        data = node.inputs if op == "Concat" else node.inputs[:1]
        dependent = [value for value in node.inputs if value in self.input_dependent]
        return bool(dependent) and all(v in self.sizes and v in data for v in dependent)

    def _note_dead_branch(self, node: Node) -> None:
        condition = read_constant(node.input(0), 1)
        if condition is None or not condition.size:
            return
        if (assumed := self.assumptions_behind(node.operand(0))) is not None:
            taken = "then_branch" if condition.item() else "else_branch"
            self.dead |= {branch: assumed for branch in node.subgraphs if branch.attribute != taken}

    def live_result(self, value: Value) -> Value | None:
        """For a result of an If that has a dead branch, what the other branch returns for it."""
        node = value.producer
        live = [branch for branch in node.subgraphs if branch not in self.dead] if node else []
        if node is None or len(live) == len(node.subgraphs):
            return None
        return live[0].outputs[node.outputs.index(value)]

    def assumptions_behind(self, constant: Value) -> list[Value] | None:
        """The values to confirm before a constant is trusted, or None if no run could do that.

        A condition such as `size == 100` looks constant at nearly all sizes, while the size itself
        does not. So a computed constant may depend on the inputs only through sizes that the
        analysis calls constant too, and these are confirmed with it.
        """
        assumed = [] if stored_tensor(constant) is not None else [constant]
        waiting, seen = [constant], {constant}
        while waiting:
            value = waiting.pop()
            node = value.producer
            if value not in self.input_dependent:
                continue
            if value in self.sizes and value.const_value is not None:
                assumed.append(value)
            elif not node or node.subgraphs or node.op in RANDOM_OPS | READS_ONLY_SHAPE:
                return None
            else:
                waiting += [read for read in node.inputs if read and read not in seen]
                seen.update(filter(None, node.inputs))
        return assumed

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
