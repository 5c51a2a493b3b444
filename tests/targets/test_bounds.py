"""Proven bounds hold what ONNX Runtime computes."""

import random

import numpy as np
import onnx
import pytest

from padcli._analysis.analysis import Analysis
from padcli._io.load import open_model
from padcli._ir.bounds import bounds_of
from padcli._ir.validate import checked_model
from tests.support import parse, run

STEPS = [
    *(f"{op}({{a}}, {{b}})" for op in ("Add", "Sub", "Mul", "Max", "Min")),
    *("Neg({a})", "Abs({a})", "Div({a}, seven)", "Mod({a}, seven)", "Mod<fmod = 1>({a}, seven)"),
    *("CumSum({a}, zero)", "Clip({a}, zero, seven)", "Where(odd, {a}, {b})", "Mul({a}, large)"),
]


def bounds(model):
    with open_model(model) as file:
        indexed = checked_model(file)
        Analysis().run(indexed)
        return [bounds_of(value) for value in indexed.main.outputs]


@pytest.mark.parametrize("seed", range(12))
def test_random_integer_arithmetic_stays_within_its_bounds(seed):
    draw, names, lines = (
        random.Random(seed),
        ["p", "q"],
        ["p = Cast<to = 6>(x) q = Cast<to = 6>(y)"],
    )
    for index in range(12):
        step = draw.choice(STEPS).format(a=draw.choice(names), b=draw.choice(names))
        names.append(f"v{index}")
        lines.append(f"{names[-1]} = {step}")
    outputs = ", ".join(f"int32[4] {name}" for name in names)
    model = parse(
        f"""g (int8[4] x, uint8[4] y) => ({outputs})
        <int32 zero = {{0}}, int32 seven = {{7}}, int32 large = {{100000000}},
         bool[4] odd = {{0, 1, 0, 1}}> {{ {" ".join(lines)} }}"""
    )
    proven = bounds(model)
    for x in ([-128] * 4, [127] * 4, [-128, 127, 0, -1]):
        for y in ([0] * 4, [255] * 4):
            results = run(model, x=np.array(x, np.int8), y=np.array(y, np.uint8))
            for array, (low, high, _) in zip(results, proven, strict=True):
                assert low <= array.min() and array.max() <= high, onnx.printer.to_text(model)


def test_bounds_are_as_tight_as_interval_arithmetic_gives():
    model = parse(
        """g (float[3, 9] x, float[n] z) => (int64[1, 9] a, int64[1] b, float[3, 9] c, float[n] d)
        <int64 k = {-10}> { i = ArgMax(x) a = Mul(i, k) b = Shape(z) c = Floor(x) d = Relu(z) }"""
    )
    a, b, c, d = bounds(model)
    assert (a, b) == ((-90, 0, True), (-(2**63), 2**63 - 1, True))
    assert c.is_whole and not d.is_whole
