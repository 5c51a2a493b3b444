"""Seeded random graphs: whatever the fold does, ONNX Runtime must not see a difference."""

import random

import numpy as np
import pytest
from onnx import helper, numpy_helper

from tests.fold.harness import fold

TYPES = [np.float32, np.float32, np.float64, np.int32, np.int64, np.int8]


class Maker:
    """Grows a graph of rank-3 tensors, tracking the type and the run-time shape of each."""

    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.nodes, self.initializers, self.count = [], [], 0
        weight = self.constant(np.arange(-6, 6, dtype=np.float32).reshape(1, 2, 6))
        self.tensors = [("x", np.float32, (3, 2, 7)), (weight, np.float32, (1, 2, 6))]

    def name(self):
        self.count += 1
        return f"v{self.count}"

    def add(self, op, *inputs, **attributes):
        self.nodes.append(helper.make_node(op, inputs, [name := self.name()], **attributes))
        return name

    def constant(self, array):
        tensor = numpy_helper.from_array(np.asarray(array), self.name())
        if self.chance.random() < 0.3:
            return self.add("Constant", value=tensor)
        self.initializers.append(tensor)
        return tensor.name

    def number(self, wanted):
        """A one-element vector that holds `wanted`, perhaps worked out from some shape."""
        if self.chance.random() < 0.8:
            return self.constant([wanted])
        (name, _, shape), axis = self.chance.choice(self.tensors), self.chance.randrange(3)
        sizes, is_narrowed = self.add("Shape", name), self.chance.random() < 0.5
        sizes = self.add("Cast", sizes, to=6) if is_narrowed else sizes
        size = self.add("Cast", self.add("Gather", sizes, self.constant([axis - 3])), to=7)
        return self.add("Sub", size, self.constant([shape[axis] - wanted]))

    def pad(self, name, kind, shape):
        mode = self.chance.choice(["constant"] * 4 + ["edge", "edge", "reflect", "wrap"])
        most = min(2, shape[2] // 3)
        begin, end = (self.chance.randint(-min(most, 1), most) for _ in range(2))
        amounts = self.add("Concat", self.number(begin), self.number(end), axis=0)
        fill = self.constant(kind(self.chance.choice([0, 0, 0, 1])))
        padded = self.add("Pad", name, amounts, fill, self.constant([2]), mode=mode)
        return padded, kind, (*shape[:2], shape[2] + begin + end)

    def center_crop_pad(self, name, kind, shape):
        size = max(shape[2] + self.chance.choice([-1, 0, 0, 3]), 3)
        return (
            self.add("CenterCropPad", name, self.number(size), axes=[2]),
            kind,
            (*shape[:2], size),
        )

    def cast(self, name, kind, shape):
        to = self.chance.choice([t for t in TYPES if t != np.int8 or np.dtype(kind).kind == "i"])
        return self.add("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(to))), to, shape

    def window(self, name, kind, shape):
        if kind not in (np.float32, np.int8) or shape[2] < 4:
            return self.add("Identity", name), kind, shape
        own = [self.chance.randrange(2), 0]
        if kind == np.int8 or self.chance.random() < 0.3:
            result = self.add("MaxPool", name, kernel_shape=[2], pads=own)
        elif self.chance.random() < 0.5:
            counts = self.chance.randrange(2)
            result = self.add(
                "AveragePool", name, kernel_shape=[2], pads=own, count_include_pad=counts
            )
        else:
            weight = self.constant(
                np.array([1, -1, 0, 1, 1, 0, -1, 1], np.float32).reshape(2, 2, 2)
            )
            result = self.add("Conv", name, weight, pads=own)
        return result, kind, (*shape[:2], shape[2] + own[0] - 1)

    def branch(self, name, kind, shape):
        """One side has a step and its undoing; both read outer values."""
        name = self.add("Identity", name)  # ONNX Runtime loses a CenterCropPad that a body reads
        outer, self.nodes = self.nodes, []
        there = self.add("Pad", name, self.constant([0, 0, 1, 0, 0, 2]))
        back = self.add("Pad", there, self.constant([0, 0, -1, 0, 0, -2]))
        one = helper.make_graph(self.nodes, "one", [], [declared(back, kind)])
        self.nodes = []
        same = self.add("Cast", name, to=helper.np_dtype_to_tensor_dtype(np.dtype(kind)))
        other = helper.make_graph(self.nodes, "other", [], [declared(same, kind)])
        self.nodes = outer
        return self.add("If", "b", then_branch=one, else_branch=other), kind, shape

    def model(self):
        steps = [*[self.pad] * 5, *[self.cast] * 4, *[self.window] * 3]
        for _ in range(self.chance.randint(3, 12)):
            source = self.chance.choice(
                self.tensors if self.chance.random() < 0.3 else self.tensors[-1:]
            )
            step = self.chance.choice([*steps, self.center_crop_pad, self.branch])
            self.tensors.append(step(*source))
        chosen = [t for t in self.tensors[2:-1] if self.chance.random() < 0.2] + self.tensors[-1:]
        shape = [self.chance.choice([3, "batch"]), 2, self.chance.choice([7, 7, "width"])]
        inputs = [
            helper.make_tensor_value_info("x", 1, shape),
            helper.make_tensor_value_info("b", 9, []),
        ]
        outputs = [declared(name, kind) for name, kind, _ in chosen]
        graph = helper.make_graph(self.nodes, "g", inputs, outputs, self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def declared(name, kind):
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(np.dtype(kind)), [None] * 3
    )


def check_seed(seed):
    # Quarters keep every sum exact, so even Conv and AveragePool must agree bit for bit.
    x = (np.random.default_rng(seed).integers(-800, 800, (3, 2, 7)) / 4).astype(np.float32)
    return fold(Maker(seed).model(), feeds=[{"x": x, "b": np.array(seed % 2 == 0)}])


@pytest.mark.parametrize("first", range(0, 300, 100))
def test_random_graphs(first):
    rewrites = set()
    for seed in range(first, first + 100):
        rewrites.update(check_seed(seed).report.rewrites)
    assert {"Pad folded", "Cast folded", "Pad into Pad", "No-op Cast dropped"} <= rewrites
