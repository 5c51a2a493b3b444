"""What a generator builds its model with. Every choice comes from one seed."""

import random
import zlib
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from padcli._spec.versions import LOWEST_TARGET, VERSIONS, least_ir_version, newest_target

FLOATS = ("float32", "float16", "float64")
INTEGERS = ("int32", "int64", "int8", "uint8", "int16", "uint16", "uint32", "uint64")
# The opsets at which the operators that rules add take another form.
_LANDMARKS = (7, 8, 9, 10, 11, 12, 13, 17, 18, 21, 28)

NEWEST_IN_RUNTIME = 28

GENERATORS = {}


@dataclass(frozen=True)
class Generator:
    """A function that builds a random model of one of its operators."""

    name: str
    build: object
    ops: tuple
    first: int  # the range of source opsets
    last: int
    weight: int  # models in each round


def generator(ops, first=LOWEST_TARGET, last=99, weight=None):
    """Register a function of a Draw. By default it gets a model a round for each operator."""

    def register(build):
        name = f"{build.__module__.rpartition('.')[2]}.{build.__name__}"
        names = tuple(ops.split())
        GENERATORS[name] = Generator(name, build, names, first, last, weight or len(names))
        return build

    return register


class Size(int):
    """The usual size of an axis. If it has a name it is free, and some runs make it smaller."""

    name = None


@dataclass(frozen=True)
class Input:
    """An input of the model, and how to fill it."""

    name: str
    dtype: np.dtype
    shape: tuple
    values: (
        object  # None for any, a (low, high) range, or a function of a NumPy generator and shape
    )
    has_rank: bool


class SkipError(Exception):
    """The installed onnx cannot express the model."""


class Draw(random.Random):
    """One model in the making. `op` and `opset` are drawn already; a generator may change them."""

    def __new__(cls, *_):  # Python 3.10 would take the arguments for a seed
        return super().__new__(cls)

    def __init__(self, generator, seed):
        super().__init__(f"{generator.name} {seed}")
        self.numpy = np.random.default_rng([zlib.crc32(generator.name.encode()), seed])
        self.inputs, self.initializers, self.nodes, self.outputs = [], [], [], []
        self.domains = {}  # other imports, by name
        self.target = None  # an opset; drawn if the generator leaves it
        self.options = None  # keywords for padcli.prepare, in place of a change of opset
        self.tolerance = 0  # in units of the output type's precision; 0 asks for equal values
        self.expected = None  # for what ONNX Runtime cannot run: a function of the input arrays
        self.departs = None  # says of the input arrays whether Caveat.KERNEL is about them
        self.may_be_empty = True  # False where an empty input crashes ONNX Runtime
        self._count = 0
        self._free_share = self.choice([0, 0.4, 0.4, 1])
        self.op = self.choice(generator.ops)
        first = max(generator.first, VERSIONS.get(self.op, [1])[0])
        last = min(generator.last, newest_target())
        if first > last:
            raise SkipError
        opsets = first, *self._steps(), min(last, NEWEST_IN_RUNTIME)
        self.opset = self.choice([n for n in opsets if first <= n <= last])

    def _steps(self):
        return [n - before for n in VERSIONS.get(self.op, ()) for before in (0, 1)]

    def draw_target(self):
        near = self._steps() if self.chance(0.6) else []
        for opsets in (near, _LANDMARKS):
            fit = [n for n in opsets if LOWEST_TARGET <= n <= newest_target() and n != self.opset]
            if fit:
                return self.choice(fit)

    # Attributes, types and shapes

    def chance(self, share=0.5):
        return self.random() < share

    def maybe(self, *choices, since=0):
        """One of the choices, or None for an absent attribute. Always None before `since`."""
        return self.choice(choices) if self.opset >= since and self.chance(0.65) else None

    def dtype(self, among=(*FLOATS, *INTEGERS, "bool"), index=0):
        """A type that this input of the operator takes. Half of the time it is the first such."""
        schema = onnx.defs.get_schema(self.op, self.opset)
        codes = {name: helper.np_dtype_to_tensor_dtype(np.dtype(name)) for name in among}
        taken = [
            name
            for name, code in codes.items()
            if f"tensor({onnx.TensorProto.DataType.Name(code).lower()})"
            in schema.inputs[index].types
        ]
        return self.choice(taken[: self.choice([1, 1, 5, None])])

    def size(self, low=1, high=4):
        return self.free(self.randint(low, high))

    def free(self, number):
        """A size that may be free, under a name of its own."""
        size = Size(number)
        if self.chance(self._free_share):
            size.name = self._name("n")
        return size

    def shape(self, low=1, high=4):
        """Of a rank from `low` to `high`."""
        return [self.size() for _ in range(self.randint(low, high))]

    def broadcastable(self, shape):
        """A shape that broadcasts to the given one."""
        kept = shape[self.randint(0, len(shape)) :] if self.chance() else shape
        return [1 if self.chance(0.2) else size for size in kept]

    def axis(self, rank):
        """Negative ones too, in any opset: exporters wrote them before they were allowed."""
        return self.randrange(-rank, rank)

    def axes(self, rank, least=1):
        picked = self.sample(range(rank), self.randint(least, rank))
        return [axis - rank * self.chance(0.3) for axis in picked]

    # Values and nodes

    def input(self, dtype, shape, values=None, has_rank=None):
        """Data. Without `values`, some runs fill it with edge values."""
        has_rank = self.chance(0.93) if has_rank is None else has_rank
        made = Input(self._name("x"), np.dtype(dtype), tuple(shape), values, has_rank)
        self.inputs.append(made)
        return made.name

    def constant(self, values, dtype="int64"):
        self.initializers.append(numpy_helper.from_array(np.array(values, dtype), self._name("c")))
        return self.initializers[-1].name

    def operand(self, values, dtype="int64", run_time=0.25):
        """Fixed values: a constant, or sometimes an input."""
        if not self.chance(run_time):
            return self.constant(values, dtype)
        array = np.array(values, dtype)
        return self.input(dtype, array.shape, lambda *_: array, has_rank=True)

    def weights(self, dtype, shape, low=-2, high=2):
        return self.operand(self.numpy.uniform(low, high, shape), dtype)

    def add(self, op, *inputs, outputs=1, **attributes):
        """A node whose outputs stay inside the model. None is an absent input or attribute."""
        names = [self._name("y") for _ in range(outputs)]
        given = [name or "" for name in inputs]
        while given and not given[-1]:
            given.pop()
        node = helper.make_node(op, given, names, domain=attributes.pop("domain", None))
        for name, value in attributes.items():
            if value is not None:
                kind = onnx.AttributeProto.INTS if isinstance(value, list) and not value else None
                node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
        self.nodes.append(node)
        return names[0] if outputs == 1 else names

    def node(self, *inputs, op=None, outputs=1, dtypes=(), **attributes):
        """The node under test, whose outputs are the model's. `dtypes` stand in for inference."""
        self.add(op or self.op, *inputs, outputs=outputs, **attributes)
        names = self.nodes[-1].output
        self.outputs += zip(names, [*dtypes, *[None] * outputs], strict=False)

    def by_reference(self):
        """For `expected`: what onnx's reference evaluator makes of the finished model."""
        from onnx.reference import ReferenceEvaluator

        evaluator, names = ReferenceEvaluator(self.model()), [x.name for x in self.inputs]
        return lambda *arrays: evaluator.run(None, dict(zip(names, arrays, strict=True)))

    def _name(self, stem):
        self._count += 1
        return f"{stem}{self._count}"

    def model(self):
        inputs = [_declared(x.name, x.dtype, x.shape if x.has_rank else None) for x in self.inputs]
        graph = helper.make_graph(self.nodes, "g", inputs, [], self.initializers)
        imports = [helper.make_opsetid(*pair) for pair in {"": self.opset, **self.domains}.items()]
        ir_version = max(least_ir_version(self.opset), 4)
        model = helper.make_model(graph, opset_imports=imports, ir_version=ir_version)
        inferred = {v.name: v for v in onnx.shape_inference.infer_shapes(model).graph.value_info}
        for name, dtype in self.outputs:
            info = inferred.get(name)
            if dtype or info is None or not info.type.tensor_type.elem_type:
                info = _declared(name, np.dtype(dtype or self.inputs[0].dtype), None)
            for dim in info.type.tensor_type.shape.dim:
                dim.Clear()  # or the runtime would reuse buffers by sizes that inference guessed
            model.graph.output.append(info)
        return model


def _declared(name, dtype, shape):
    dims = shape and [getattr(size, "name", None) or int(size) for size in shape]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), dims)
