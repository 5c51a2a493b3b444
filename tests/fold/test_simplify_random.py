"""Seeded random graphs under --simplify, with the estimate that the plain fold gives of it."""

import math

import numpy as np
import pytest
from onnx import helper

from padcli._io.proto_walk import model_nodes
from tests.fold.harness import fold_only, simplify
from tests.fold.test_random_graphs import Maker


class LayoutMaker(Maker):
    """Grows a graph of layout nodes on floats. Many do nothing, or undo or repeat another."""

    def __init__(self, seed):
        super().__init__(seed)
        self.tensors = [(name, shape) for name, _, shape in self.tensors]

    def reshape(self, name, shape):
        count = math.prod(shape)
        first = self.chance.choice([n for n in range(1, count + 1) if count % n == 0])
        new = self.chance.choice(
            [shape, (count,), (first, count // first), (shape[0], 1, count // shape[0])]
        )
        asked = [
            0 if shape[i : i + 1] == (n,) and self.chance.random() < 0.3 else n
            for i, n in enumerate(new)
        ]
        if self.chance.random() < 0.5:
            asked[self.chance.randrange(len(asked))] = -1
        return self.add("Reshape", name, self.constant(asked)), new

    def transpose(self, name, shape):
        perm = self.chance.sample(range(len(shape)), len(shape))
        return self.add("Transpose", name, perm=perm), tuple(shape[axis] for axis in perm)

    def axes(self, axes, rank):
        return self.constant([axis - rank * self.chance.randrange(2) for axis in axes])

    def unsqueeze(self, name, shape):
        rank = len(shape) + self.chance.randint(1, 2)
        axes = self.chance.sample(range(rank), rank - len(shape))
        new = np.expand_dims(np.empty(shape), axes).shape
        return self.add("Unsqueeze", name, self.axes(axes, rank)), new

    def squeeze(self, name, shape):
        ones = [axis for axis, size in enumerate(shape) if size == 1][: len(shape) - 1]
        if not ones:
            return self.unsqueeze(name, shape)
        axes = self.chance.sample(ones, self.chance.randint(1, len(ones)))
        new = np.empty(shape).squeeze(tuple(axes)).shape
        return self.add("Squeeze", name, self.axes(axes, len(shape))), new

    def slice(self, name, shape):
        axis = self.chance.randrange(len(shape))
        start = self.chance.choice([0, 0, -shape[axis], -1])
        end = self.chance.choice([shape[axis], 2**62, 2] if start != -1 else [2**62])
        size = len(range(shape[axis])[start:end])
        bounds = [self.constant([number]) for number in (start, end, axis)]
        return self.add("Slice", name, *bounds), (*shape[:axis], size, *shape[axis + 1 :])

    def expand(self, name, shape):
        asked = [self.chance.choice([1, size, max(size, 2)]) for size in shape]
        like = self.add("Shape", name) if self.chance.random() < 0.3 else None
        new = shape if like else np.broadcast_shapes(shape, asked)
        return self.add("Expand", name, like or self.constant(asked)), new

    def pad(self, name, shape):
        ends = [0 if size == 1 else self.chance.randrange(2) for size in shape]
        padded = self.add("Pad", name, self.constant([0] * len(shape) + ends))
        return padded, tuple(size + end for size, end in zip(shape, ends, strict=True))

    def part(self, name, shape):
        axis, size = self.chance.randrange(len(shape)), self.chance.randint(1, 3)
        sizes = [min(size, shape[axis] - start) for start in range(0, shape[axis], size)]
        place = self.chance.randrange(-len(sizes), len(sizes))
        parts = self.add("SplitToSequence", name, self.constant(size), axis=axis)
        new = (*shape[:axis], sizes[place], *shape[axis + 1 :])
        return self.add("SequenceAt", parts, self.constant(place)), new

    def arithmetic(self, name, shape):
        twins = [self.add("Abs", name) for _ in range(2)]
        factor = self.constant(np.float32(self.chance.choice([1, 2])))
        return self.add("Mul", self.add("Add", *twins), factor), shape

    def branch(self, name, shape):
        outer, bodies = self.nodes, []
        for op in ("Identity", "Neg"):
            self.nodes = []
            result = helper.make_tensor_value_info(self.add(op, self.add("Abs", name)), 1, None)
            bodies.append(helper.make_graph(self.nodes, op, [], [result]))
        self.nodes = outer
        condition = self.add("Less", self.add("Size", name), self.constant(30))
        return self.add("If", condition, then_branch=bodies[0], else_branch=bodies[1]), shape

    def model(self):
        steps = [self.reshape, self.transpose, self.unsqueeze, self.squeeze] * 2
        steps += [self.slice, self.expand, self.pad, self.part, self.arithmetic, self.branch]
        for _ in range(self.chance.randint(3, 10)):
            source = self.chance.choice(self.tensors[:: 1 if self.chance.random() < 0.3 else 999])
            if self.chance.random() < 0.7 and len(self.tensors) > 2:
                source = self.tensors[-1]
            self.tensors.append(self.chance.choice(steps)(*source))
        chosen = [t for t in self.tensors[2:-1] if self.chance.random() < 0.2] + self.tensors[-1:]
        declared = [self.chance.choice([3, "batch"]), 2, self.chance.choice([7, 7, "width"])]
        inputs = [helper.make_tensor_value_info("x", 1, declared)]
        outputs = [helper.make_tensor_value_info(n, 1, [None] * len(s)) for n, s in chosen]
        graph = helper.make_graph(self.nodes, "g", inputs, outputs, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def check_seed(maker, seed):
    model = maker(seed).model()
    feed = {"x": (np.random.default_rng(seed).integers(-800, 800, (3, 2, 7)) / 4).astype("f4")}
    if maker is Maker:
        feed["b"] = np.array(seed % 2 == 0)
    simplified, plain = simplify(model, feeds=[feed]), fold_only(model)
    counts = [len(list(model_nodes(each.model))) for each in (plain, simplified)]
    assert plain.report.simplify_would_remove <= counts[0] - counts[1]
    return simplified


@pytest.mark.parametrize(
    ("maker", "expected"),
    [
        (Maker, {"Pad folded", "Identity dropped"}),
        (LayoutMaker, {"Reshape into Reshape", "Unsqueeze into Squeeze", "Sequence into Split"}),
    ],
)
def test_random_graphs(maker, expected):
    rewrites = set()
    for seed in range(60):
        rewrites.update(check_seed(maker, seed).report.rewrites)
    assert expected <= rewrites
