"""Upsample and Resize pick the same pixels after an upgrade."""

import numpy as np
import pytest

from tests.support import run
from tests.upgrade.harness import (
    assert_outputs,
    assert_same,
    model_at,
    noise,
    ops,
    refusal,
    upgraded,
)

X = noise(1, 2, 5, 7)
ROUNDINGS = ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]
SCALES = [0.3, 0.5, 0.6, 2 / 3, 0.75, 0.99, 1, 1, 1.05, 1.2, 4 / 3, 1.5, 2, 2.5, 3]


def resize_10(scales, mode="nearest", op="Resize", opset=10):
    return model_at(
        opset,
        f"""g (float[] x) => (float[] y) <float[4] s={{1,1,{scales}}}> {{
            y = {op}<mode="{mode}">(x, s) }}""",
    )


def half_pixel_for_nn(given, inputs, rounding="floor", mode="nearest", dims="[]"):
    return model_at(
        11,
        f"""g (float{dims} x, {given} s) => (float[] y) <float[0] e={{}}> {{
            y = Resize<coordinate_transformation_mode="tf_half_pixel_for_nn", mode="{mode}",
                nearest_mode="{rounding}">({inputs}) }}""",
    )


@pytest.mark.parametrize("target", [9, 10, 11, 13, 19])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_upsample(mode, target):
    text = f"""g (float[1,2,5,7] x) => (float[1,2,8,17] y) {{
        y = Upsample<mode="{mode}", scales=[1.0,1.0,1.7,2.5]>(x) }}"""
    assert_same(model_at(7, text), target, x=X)


def test_upsample_with_run_time_scales_stays_one_node():
    model = model_at(9, "g (float[] x, float[] s) => (float[] y) { y = Upsample(x, s) }")
    result = assert_same(model, 13, x=X, s=np.array([1, 1, 1.7, 2.5], np.float32))
    assert ops(result) == ["Resize"]


@pytest.mark.parametrize("target", [11, 13])
@pytest.mark.parametrize("scales", ["1.7,2.5", "0.7,0.4", "0.7,2.5", "0.5,1.05", "1,1"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_10(mode, scales, target):
    result = assert_same(resize_10(scales, mode), target, x=X)
    is_mixed = mode == "nearest" and scales in ("0.7,2.5", "0.5,1.05")
    assert ("Resize" in ops(result)) != is_mixed


def random_shapes(count):
    rng = np.random.default_rng(count)
    for _ in range(count):
        shape = rng.integers(1, 14, 3)
        yield rng, np.arange(shape.prod(), dtype=np.float32).reshape(shape)


def test_resize_10_with_run_time_scales():
    model = model_at(10, "g (float[] x, float[3] s) => (float[] y) { y = Resize(x, s) }")
    result = upgraded(model, 18)
    for rng, x in random_shapes(30):
        s = rng.choice(SCALES, 3).astype(np.float32)
        assert_outputs(result, run(model, x=x, s=s), x=x, s=s)
    s = np.full(3, 1.05, np.float32)  # no length changes, so nothing moves
    assert_outputs(result, [X[0]], x=X[0], s=s)


@pytest.mark.parametrize("rounding", ROUNDINGS)
def test_half_pixel_for_nn(rounding):
    by_scales = half_pixel_for_nn("float[3]", "x, e, s", rounding)
    by_sizes = half_pixel_for_nn("int64[3]", "x, e, e, s", rounding)
    results = upgraded(by_scales, 13), upgraded(by_sizes, 13)
    for rng, x in random_shapes(12):
        given = rng.choice(SCALES, 3).astype(np.float32), rng.integers(1, 20, 3)
        for model, result, s in zip((by_scales, by_sizes), results, given, strict=True):
            assert_outputs(result, run(model, x=x, s=s), x=x, s=s)


def test_what_has_no_later_form_is_refused():
    assert refusal(half_pixel_for_nn("float[3]", "x, e, s", mode="linear"), 18).nearest_opset == 12
    assert "rank" in refusal(half_pixel_for_nn("float[]", "x, e, s"), 13).blockers[0].reason
    model = model_at(10, "g (float[] x, float[] s) => (float[] y) { y = Resize(x, s) }")
    assert refusal(model, 13).nearest_opset == 10


def test_computed_empty_scales_are_dropped():
    text = """g (float[1,2,5,7] x) => (float[1,2,3,9] y)
        <float[1] one={1}, int64[1] zero={0}, int64[4] n={1,2,3,9}> {
        e = Slice(one, zero, zero)
        y = Resize<mode="cubic">(x, e, e, n) }"""
    assert assert_same(model_at(11, text), 13, x=X).graph.node[-1].input == ["x", "e", "", "n"]
