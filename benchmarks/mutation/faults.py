"""Small faults of the kinds that a wrong rewrite makes. Each edits one node of a model."""

from collections.abc import Iterator

import numpy as np
from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, helper, numpy_helper

SIMILAR = [
    *(("Greater", "GreaterOrEqual"), ("Less", "LessOrEqual"), ("Floor", "Round", "Ceil")),
    *(("Relu", "Abs", "Softplus"), ("Sigmoid", "HardSigmoid"), ("Tanh", "Erf", "Softsign")),
    *(("ReduceMean", "ReduceSum", "ReduceMax"), ("ReduceL2", "ReduceL1"), ("Max", "Add")),
    *(("Softmax", "Hardmax"), ("Elu", "Celu", "LeakyRelu"), ("Min", "Max"), ("Add", "Sub")),
]
OTHER_WORDS = {b"reflect": b"edge", b"floor": b"round_prefer_floor", b"nearest": b"linear"}


def graphs(graph: GraphProto) -> Iterator[GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.type == AttributeProto.GRAPH:
                yield from graphs(attribute.g)


class Site:
    """A random node of a model. Each fault says what it did, or gives None if it does not apply."""

    def __init__(self, model: ModelProto, random: np.random.Generator) -> None:
        self.model, self.random = model, random
        places = [(g, i) for g in graphs(model.graph) for i in range(len(g.node))]
        self.graph, self.index = self.pick(places)
        self.node = self.graph.node[self.index]

    def pick(self, options):
        return options[self.random.integers(len(options))]

    def constant(self, value, dtype=np.float32) -> str:
        name = f"planted{len(self.model.graph.initializer)}"
        self.model.graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
        return name

    def append(self, op: str, *operands: str, **attributes) -> None:
        """Put a node between this one's result and its readers."""
        last: NodeProto = self.graph.node[self.index]
        result, last.output[0] = last.output[0], f"{last.output[0]}_{self.index}"
        self.index += 1
        added = helper.make_node(op, [last.output[0], *operands], [result], **attributes)
        self.graph.node.insert(self.index, added)

    def other_operator(self):
        options = [op for ops in SIMILAR if self.node.op_type in ops for op in ops]
        if options := [op for op in options if op != self.node.op_type]:
            self.node.op_type = self.pick(options)
            return f"becomes {self.node.op_type}"

    def other_attribute(self):
        if not self.node.attribute:
            return None
        attribute = self.pick(self.node.attribute)
        if attribute.type == AttributeProto.FLOAT:
            attribute.f *= self.pick([0, 0.01, 0.9, 1.01, 10])
        elif attribute.type == AttributeProto.INT:
            attribute.i = 1 - attribute.i
        elif attribute.type == AttributeProto.INTS:
            attribute.ints[self.random.integers(len(attribute.ints))] += self.pick([-1, 1])
        elif attribute.type == AttributeProto.TENSOR:
            array = numpy_helper.to_array(attribute.t)
            attribute.t.CopyFrom(numpy_helper.from_array(self._altered(array)))
        else:
            attribute.s = OTHER_WORDS.get(attribute.s, attribute.s)
        return f"has another {attribute.name}"

    def other_constant(self):
        stored = {tensor.name: tensor for tensor in self.model.graph.initializer}
        slots = [slot for slot, name in enumerate(self.node.input) if name in stored]
        if slots:
            slot = self.pick(slots)
            array = self._altered(numpy_helper.to_array(stored[self.node.input[slot]]))
            self.node.input[slot] = self.constant(array, array.dtype)
            return f"has another constant as input {slot}"

    def _altered(self, array):
        flat = array.flatten()
        place = self.random.integers(flat.size)
        if array.dtype.kind == "f":
            flat[place] *= self.pick([0, 0.01, 0.98, 1.003, 1.5, 100])
        elif array.dtype.kind == "b":
            flat[place] = not flat[place]
        else:
            number = int(flat[place])
            flat[place] = self.pick([number + 1, number - 1, number // 16])
        return flat.reshape(array.shape)

    def dropped(self):
        if self.node.input and len(self.node.output) == 1:
            kept = self.pick(self.node.input)
            self.node.CopyFrom(helper.make_node("Identity", [kept], self.node.output))
            return f"only passes on {kept}"

    def clamped(self):
        op, bound = self.pick(["Min", "Max"]), self.pick([0, 1e-4, 1, 6, 20, 88, 1000])
        bound *= -1 if op == "Max" and bound >= 1 else 1
        self.append(op, self.constant(bound, self.pick([np.float32, np.float32, np.int64])))
        return f"is followed by {op} {bound}"

    def narrowed(self):
        narrow, wide = self.pick([(10, 1), (10, 1), (10, 7), (1, 7), (6, 7), (3, 7), (2, 7)])
        self.append("Cast", to=narrow)
        self.append("Cast", to=wide)
        return f"goes through type {narrow}"

    def offset(self):
        amount = self.pick([1e-7, 1e-6, 1e-5, 1e-3])
        self.append("Add", self.constant(amount))
        return f"is off by {amount}"

    def flushed(self):
        least = self.pick([1e-6, 1e-4, 1e-2])
        self.append("Shrink", lambd=least)
        return f"loses values under {least}"

    def unsigned(self):
        self.append("Abs")
        return "loses its sign"


FAULTS = (
    *(Site.other_operator, Site.other_attribute, Site.other_constant, Site.other_constant),
    *(Site.dropped, Site.clamped, Site.narrowed, Site.offset, Site.flushed, Site.unsigned),
)


def plant(model: ModelProto, random: np.random.Generator) -> str | None:
    """Edit the model, and say how. The result may be invalid, or mean the same."""
    site = Site(model, random)
    name = f"{site.node.op_type} {site.node.output[0]}"
    done = site.pick(FAULTS)(site)
    return done and f"{name} {done}"


def rename(model: ModelProto) -> None:
    """Give all inner values new names, as many tools do."""
    outputs = {value.name for value in model.graph.output}
    nodes = [node for graph in graphs(model.graph) for node in graph.node]
    inner = [name for node in nodes for name in node.output if name not in outputs]
    names = {name: f"t{index}" for index, name in enumerate(inner)}
    for node in nodes:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
    for value in (value for graph in graphs(model.graph) for value in graph.output):
        value.name = names.get(value.name, value.name)
