"""The shape arithmetic, against ONNX Runtime. What is not folded must be left for a reason."""

import random

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from padcli._analysis.evaluators import EVALUATORS, evaluate
from padcli._ir.from_proto import index_model
from padcli.errors import InvalidOperationError, UndefinedResultError
from tests.fold.harness import assert_same
from tests.support import run

LARGEST = 2**63 - 1


def ints(*numbers):
    return np.array(numbers, np.int64)


def floats(*numbers):
    return np.array(numbers, np.float32)


def single(op, inputs, opset, outputs=1, **attributes):
    names = [f"i{index}" if array is not None else "" for index, array in enumerate(inputs)]
    results = [f"o{index}" for index in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        "g",
        [],
        [onnx.ValueInfoProto(name=name) for name in results],
        [numpy_helper.from_array(a, name) for name, a in zip(names, inputs, strict=True) if name],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def evaluated(op, *inputs, opset=21, **attributes):
    model = single(op, inputs, opset, **attributes)
    return evaluate(index_model(model).main.first, inputs, 1 << 20)


def check(op, *inputs, opset=21, **attributes):
    expected = run(single(op, inputs, opset, **attributes))
    for got, want in zip(evaluated(op, *inputs, opset=opset, **attributes), expected, strict=True):
        assert_same(got, want)


GRID = np.arange(24).reshape(2, 3, 4)
SIGNED, DIVISORS = ints(-7, 7, -8, 0, 2**62 + 1), ints(2, -2, -3, 5, 3)
REALS = floats(-2.5, -0.5, 0, 0.5, 1.5, 7.25)
TRUTHS = np.array([True, False]), np.array([[True], [False]])
CASES = [
    *((op, [SIGNED, DIVISORS], {}) for op in ("Add", "Sub", "Div", "Mod", "Min", "Max")),
    *((op, [REALS, floats(0.3)], {}) for op in ("Add", "Sub", "Mul", "Div", "Min", "Max")),
    *((op, [REALS], {}) for op in ("Abs", "Neg", "Floor", "Ceil", "Round", "Relu", "Identity")),
    *((op, [np.append(REALS, floats(-0.0, 1e-40))], {}) for op in ("Sqrt", "Reciprocal")),
    *((op, [np.linspace(0.1, 900, 99)], {}) for op in ("Sqrt", "Reciprocal")),
    *((op, [GRID, ints(5)], {}) for op in ("Equal", "Less", "Greater")),
    *((op, [GRID, ints(5)], {}) for op in ("LessOrEqual", "GreaterOrEqual")),
    *((op, TRUTHS, {}) for op in ("And", "Or", "Xor")),
    *((op, [GRID, ints(-1)], {}) for op in ("ReduceSum", "ReduceProd", "ReduceMin", "ReduceMax")),
    ("ReduceProd", [ints(2, 3, 4)], {"keepdims": 0, "opset": 13, "axes": [0]}),
    ("ReduceSum", [GRID, ints()], {"noop_with_empty_axes": 1}),
    ("Not", TRUTHS[:1], {}),
    ("Mul", [GRID, ints(-3, 2**40, 0, 1)], {}),
    ("Mod", [SIGNED[:4], DIVISORS[:4]], {"fmod": 1}),
    ("Mod", [REALS, floats(-2)], {"fmod": 1}),
    ("Where", [TRUTHS[1], ints(1, 2), np.array(3)], {}),
    ("Clip", [SIGNED, np.array(3), np.array(-3)], {}),
    ("Clip", [REALS, None, np.array(1, np.float32)], {}),
    ("Clip", [REALS], {"min": 0.1, "opset": 10}),
    ("Clip", [floats(np.inf, -0.0)], {"max": 1.0, "opset": 10}),
    ("Range", [np.array(10), np.array(-3), np.array(-4)], {}),
    ("Range", [np.array(n, np.float32) for n in (1, 8, 2)], {}),
    ("ConstantOfShape", [ints(2, 0)], {}),
    ("ConstantOfShape", [ints()], {"value": numpy_helper.from_array(ints(7))}),
    ("Concat", [ints(), ints(1), ints(2, 3)], {"axis": -1}),
    ("Transpose", [GRID], {}),
    ("Transpose", [GRID], {"perm": [1, 2, 0]}),
    ("Reshape", [GRID, ints(0, -1, 2)], {}),
    ("Reshape", [ints().reshape(3, 0), ints(0, 5)], {"allowzero": 1}),
    ("Flatten", [GRID], {"axis": -1}),
    ("Unsqueeze", [GRID, ints(-1, 1)], {}),
    ("Unsqueeze", [GRID], {"axes": [4, 0], "opset": 11}),
    ("Squeeze", [GRID[:1, :1]], {}),
    ("Squeeze", [GRID[:1, :1], ints(-2)], {}),
    ("Gather", [GRID, np.array(-1)], {"axis": 1}),
    ("Gather", [ints(4, 5), np.array([[1], [-2]], np.int32)], {}),
    ("Slice", [GRID], {"starts": [-2], "ends": [99], "axes": [2], "opset": 9}),
    ("Slice", [GRID, ints(-1), ints(-LARGEST), ints(1), ints(-1)], {}),
    ("Slice", [ints(1, 2, 3), ints(-9), ints(-9), None, ints(-1)], {}),
    ("Split", [GRID, ints(1, 3)], {"axis": -1, "outputs": 2}),
    ("Split", [ints(1, 2, 3, 4, 5)], {"num_outputs": 3, "outputs": 3}),
    ("Split", [GRID], {"split": [2, 1], "axis": 1, "outputs": 2, "opset": 11}),
    ("Expand", [GRID[:, :1], ints(2, 1, 3, 1)], {}),
    ("Tile", [GRID, ints(2, 1, 3)], {}),
]


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES, ids=[case[0] for case in CASES])
def test_against_onnxruntime(op, inputs, attributes):
    check(op, *inputs, **attributes)


def test_every_evaluator_has_a_case():
    targets = {"Pad", "CenterCropPad", "Cast", "CastLike"}
    assert {case[0] for case in CASES} == set(EVALUATORS) - targets


def test_slices_with_any_bounds():
    chance = random.Random(0)
    bounds = [*range(-7, 8), -LARGEST - 1, -LARGEST, LARGEST - 1]
    for _ in range(300):
        start, end = chance.choice(bounds), chance.choice(bounds)
        step = chance.choice([-3, -2, -1, 1, 2, 9])
        check("Slice", np.arange(chance.randrange(6)), ints(start), ints(end), ints(0), ints(step))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Div", [ints(1), ints(0)], {}),
        ("Mod", [ints(1), ints(0)], {}),
        ("Div", [ints(-LARGEST - 1), ints(-1)], {}),
        ("Add", [ints(LARGEST), ints(1)], {}),
        ("Mul", [np.array([2**16], np.int32)] * 2, {}),
        ("Neg", [ints(-LARGEST - 1)], {}),
        ("Mod", [ints(2**60 + 1), ints(3)], {"fmod": 1}),
        ("ReduceProd", [ints(2**40, 2**40)], {}),
        ("Add", [np.array([2048], np.float16), np.array([1], np.float16)], {}),
        ("Add", [GRID, ints(1, 2, 3)], {"broadcast": 1, "axis": 1, "opset": 6}),
        ("Sqrt", [np.array([2], np.float16)], {}),
        ("Max", [floats(np.nan), floats(1)], {}),
        ("Min", [floats(0.0), floats(-0.0)], {}),
        ("Where", [TRUTHS[0], floats(-0.0), floats(1)], {}),
        ("Clip", [floats(np.inf), np.array(0, np.float32)], {}),
        ("Clip", [floats(-np.inf)], {"max": 1.0, "opset": 10}),
        ("Slice", [ints(1, 2), ints(-1), ints(LARGEST), ints(0), ints(-1)], {}),
        ("Range", [np.array(n, np.float32) for n in (0.6, 5, 0.1)], {}),
        ("Squeeze", [GRID[:1], ints()], {}),
    ],
)
def test_results_that_depend_on_the_runtime(op, inputs, attributes):
    with pytest.raises(UndefinedResultError):
        evaluated(op, *inputs, **attributes)


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Gather", [ints(1, 2), ints(2)], {}),
        ("Gather", [ints(1, 2), ints(-3)], {}),
        ("Add", [ints(1, 2), ints(1, 2, 3)], {}),
        ("Add", [ints(1), floats(1)], {}),
        ("Concat", [GRID, ints(1)], {"axis": 0}),
        ("Reshape", [GRID, ints(5, -1)], {}),
        ("Reshape", [GRID, ints(-1, -1)], {}),
        ("Transpose", [GRID], {"perm": [0, 0, 1]}),
        ("Unsqueeze", [GRID, ints(4)], {}),
        ("Squeeze", [GRID, ints(0)], {}),
        ("Slice", [GRID, ints(0), ints(1), ints(0), ints(0)], {}),
        ("ConstantOfShape", [ints(-1)], {}),
        ("Range", [np.array(0)] * 3, {}),
    ],
)
def test_invalid_operands(op, inputs, attributes):
    with pytest.raises(InvalidOperationError):
        evaluated(op, *inputs, **attributes)
