"""The evaluators that only --simplify has, against ONNX Runtime."""

import itertools
import random
import re

import numpy as np
import pytest

from padcli._analysis.all_evaluators import ALL_EVALUATORS
from padcli._analysis.evaluators import EVALUATORS, evaluate
from padcli._analysis.kernels.call import TooLargeError
from padcli._analysis.kernels.rounded import ROUNDED
from padcli._ir.from_proto import index_model
from padcli.errors import InvalidOperationError, UndefinedResultError
from tests.fold.harness import assert_same
from tests.fold.test_arithmetic import floats, ints, single
from tests.support import ROOT, run


def evaluated(op, *inputs, opset=21, **attributes):
    node = index_model(single(op, inputs, opset, **attributes)).main.first
    return evaluate(node, inputs, 1 << 20, ALL_EVALUATORS)[0]


def check(op, *inputs, opset=21, **attributes):
    got = evaluated(op, *inputs, opset=opset, **attributes)
    (want,) = run(single(op, inputs, opset, **attributes))
    assert_same(got, want, 2e-6 if op in ROUNDED and want.dtype.kind == "f" else 0)


def noise(*shape):
    return np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)


def scalar(number, dtype=np.int64):
    return np.array(number, dtype)


BLOCK, GRID = noise(2, 3, 4), np.arange(24).reshape(2, 3, 4) % 7 - 3
SPECIAL = floats(np.nan, np.inf, -np.inf, 0, 1)
BYTES = np.array([0, 1, 200, 255], np.uint8)
FUNCTIONS = "Acos Asin Asinh Atan Atanh Cos Cosh Erf Exp Sigmoid Sin Sinh Softplus Tan Tanh"
REDUCTIONS = "L1 L2 Max Mean Min Prod Sum SumSquare"
CASES = [
    *((op, [BLOCK], {}) for op in FUNCTIONS.split()),
    *((op, [BLOCK + 2], {}) for op in ("Acosh", "Log")),
    *((op, [BLOCK, noise(4), noise(3, 1)], {}) for op in ("Sum", "Mean")),
    *((f"Reduce{name}", [BLOCK, ints(-1, 0)], {"keepdims": 0}) for name in REDUCTIONS.split()),
    *((f"Reduce{name}", [BLOCK], {"opset": 11}) for name in REDUCTIONS.split()),
    *((op, [GRID, ints(5)], {}) for op in ("BitwiseAnd", "BitwiseOr", "BitwiseXor")),
    *(("Trilu", [GRID, scalar(k)], {"upper": u}) for k in (-9, -1, 0, 2, 9) for u in (0, 1)),
    *(
        ("CumSum", [data, scalar(axis)], {"exclusive": exclusive, "reverse": reverse})
        for data, axis in ((GRID, -1), (BLOCK, 1))
        for exclusive, reverse in itertools.product((0, 1), repeat=2)
    ),
    *(
        (op, [GRID.astype(np.float32)], {"axis": axis, "select_last_index": last, "keepdims": last})
        for op, axis, last in itertools.product(("ArgMax", "ArgMin"), (0, -1), (0, 1))
    ),
    *(("BitShift", [BYTES, BYTES % 8], {"direction": way}) for way in ("LEFT", "RIGHT")),
    ("ReduceSum", [GRID, ints(1)], {}),
    ("ReduceSum", [BLOCK, ints()], {"noop_with_empty_axes": 1}),
    ("ReduceSum", [floats(), ints(0)], {}),
    ("ReduceProd", [ints()], {"keepdims": 0}),
    ("ReduceProd", [ints(), ints(0)], {}),
    ("BitwiseNot", [GRID], {}),
    ("Pow", [floats(10000), BLOCK], {}),
    ("Pow", [BLOCK, ints(3)], {}),
    ("Pow", [GRID, ints(0, 1, 2, 19)], {}),
    ("Sign", [GRID], {}),
    ("Sign", [floats(-2, 0, 3)], {}),
    ("IsNaN", [SPECIAL], {}),
    ("IsInf", [SPECIAL], {}),
    ("IsInf", [SPECIAL], {"detect_negative": 0}),
    ("Trilu", [GRID > 0], {}),
    ("EyeLike", [GRID[0]], {"k": -1}),
    ("EyeLike", [GRID[0]], {"k": 2, "dtype": 1}),
    ("NonZero", [GRID], {}),
    ("NonZero", [np.zeros(3, bool)], {}),
    ("Compress", [GRID, np.array([False, True])], {"axis": -1}),
    ("Compress", [GRID, np.array([True, False, True])], {}),
    ("OneHot", [GRID[0], scalar(2), floats(-1, 5)], {"axis": 1}),
    ("OneHot", [ints(1), ints(3), ints(0, 1)], {}),
    ("GatherElements", [BLOCK, GRID[:1, :2]], {"axis": -1}),
    ("GatherND", [BLOCK, ints(1, -1, 0, 2).reshape(2, 1, 2)], {}),
    ("GatherND", [BLOCK, ints(1, 2, 3)], {}),
    ("GatherND", [BLOCK, ints(2, -3).reshape(2, 1)], {"batch_dims": 1}),
    ("ScatterND", [BLOCK, ints(1, -1, 0, 0).reshape(2, 2), noise(2, 4)], {}),
    ("ScatterND", [GRID, ints(1, 1, 1, 1, 1, 1).reshape(2, 3), ints(9, 9)], {}),
    ("ScatterElements", [GRID[0], ints(-1, 0).reshape(1, 2), ints(8, 9).reshape(1, 2)], {}),
    ("Scatter", [BLOCK[0], ints(3, 0).reshape(2, 1), noise(2, 1)], {"axis": 1, "opset": 10}),
    ("MatMul", [BLOCK, noise(4, 5)], {}),
    ("MatMul", [noise(3), BLOCK], {}),
    ("MatMul", [GRID, ints(1, 2, 3, 4)], {}),
    ("Gemm", [noise(4, 3), noise(2, 4), noise(2)], {"transA": 1, "transB": 1, "beta": 0.5}),
    ("Gemm", [noise(3, 4), noise(4, 2)], {"alpha": 2.0}),
    ("Einsum", [noise(3), noise(4)], {"equation": "i , j -> i j"}),
    ("Einsum", [BLOCK, noise(4, 3)], {"equation": "abc,cb->a"}),
    ("Softmax", [BLOCK], {"axis": 1}),
    ("Softmax", [BLOCK], {"opset": 12}),
    ("Range", [scalar(n, np.float32) for n in (0.5, 9, 1)], {}),
    ("Range", [scalar(n, np.float32) for n in (1, -1.05, -0.3)], {}),
    ("Range", [scalar(n) for n in (7, 0, -2)], {}),
    ("Resize", [noise(1, 1, 2, 3), None, floats(1, 1, 2, 3)], {}),
]


@pytest.mark.parametrize(("op", "inputs", "attributes"), CASES)
def test_agrees_with_onnx_runtime(op, inputs, attributes):
    check(op, *inputs, **attributes)


def test_every_evaluator_has_a_case():
    assert ALL_EVALUATORS.keys() - EVALUATORS.keys() <= {op for op, _, _ in CASES}


def test_resize_agrees_with_onnx_runtime_or_is_left():
    chance, folded = random.Random(0), 0
    transforms = ["align_corners", "asymmetric", "half_pixel", "pytorch_half_pixel"]
    nearest = ["ceil", "floor", "round_prefer_ceil", "round_prefer_floor"]
    for _ in range(200):
        data = noise(1, 2, chance.randint(1, 7), chance.randint(1, 7))
        sizes = [None, ints(1, 2, chance.randint(1, 12), chance.randint(1, 12))]
        scales = [floats(1, 1, *chance.choices([1, 1.1, 1.5, 2, 2.7, 3], k=2))]
        inputs = [data, None, *chance.choice([sizes, scales])]
        attributes = {
            "mode": chance.choice(["nearest", "linear", "cubic"]),
            "coordinate_transformation_mode": chance.choice(transforms),
            "nearest_mode": chance.choice(nearest),
            "cubic_coeff_a": chance.choice([-0.75, -0.5]),
        }
        try:
            got = evaluated("Resize", *inputs, **attributes)
        except UndefinedResultError:
            continue
        folded += 1
        assert_same(got, run(single("Resize", inputs, 21, **attributes))[0], 1e-5)
    assert folded > 120


@pytest.mark.parametrize(
    ("op", "inputs", "attributes"),
    [
        ("Sin", [BLOCK.astype(np.float16)], {}),
        ("Pow", [ints(2), ints(-1)], {}),
        ("Pow", [ints(0), ints(-1)], {}),
        ("Pow", [ints(3), ints(39)], {}),
        ("CumSum", [np.full(2, 2**30, np.int32), scalar(0)], {}),
        ("Sign", [SPECIAL], {}),
        ("ArgMax", [SPECIAL], {}),
        ("ReduceMax", [SPECIAL], {}),
        ("ReduceMean", [noise(0)], {}),
        ("Softmax", [floats(-np.inf, -np.inf)], {}),
        ("NonZero", [scalar(1)], {}),
        ("ScatterND", [ints(0, 0), ints(1, 1).reshape(2, 1), ints(8, 9)], {}),
        ("BitShift", [BYTES, BYTES], {"direction": "LEFT"}),
        ("Range", [scalar(n, np.float32) for n in (0, 999.95, 0.1)], {}),
        ("Resize", [noise(4, 4), None, floats(0.5, 0.5)], {"mode": "linear", "antialias": 1}),
    ],
)
def test_what_runtimes_may_disagree_on_is_left(op, inputs, attributes):
    with pytest.raises(UndefinedResultError):
        evaluated(op, *inputs, **attributes)


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("GatherND", [GRID, ints(2, 0)]),
        ("GatherElements", [GRID, ints(0)]),
        ("ScatterND", [GRID, ints(0, 0), ints(1)]),
        ("MatMul", [BLOCK, BLOCK]),
        ("CumSum", [GRID, scalar(3)]),
        ("Trilu", [ints(1, 2)]),
        ("OneHot", [GRID, scalar(0), ints(0, 1)]),
    ],
)
def test_invalid_operands(op, inputs):
    with pytest.raises(InvalidOperationError):
        evaluated(op, *inputs)


@pytest.mark.parametrize(
    ("op", "inputs"),
    [
        ("MatMul", [noise(9000, 1), noise(1, 9000)]),
        ("Pow", [noise(9000, 1), noise(9000)]),
        ("OneHot", [ints(0), scalar(10**12), ints(0, 1)]),
        ("Resize", [noise(1, 1), None, None, ints(10**6, 10**6)]),
        ("Range", [scalar(n, np.float64) for n in (0, 2**40, 0.5)]),
    ],
)
def test_nothing_is_allocated_past_the_cap(op, inputs):
    with pytest.raises(TooLargeError):
        evaluated(op, *inputs)


def test_the_manual_names_every_evaluator():
    for page, ops in (
        ("fold", EVALUATORS),
        ("simplify", ALL_EVALUATORS.keys() - EVALUATORS.keys()),
    ):
        words = re.findall(r"\w+", (ROOT / f"docs/{page}.md").read_text(encoding="utf-8"))
        assert set(ops) <= set(words)
