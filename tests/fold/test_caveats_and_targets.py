"""What the fold warns of, what --strict leaves, and what a target keeps it from making."""

import numpy as np
import pytest
from onnx import numpy_helper

import padcli
from padcli._targets.profile import Profile
from padcli._targets.restriction import Restriction
from padcli._targets.target import Target
from tests.fold.harness import fold, simplify
from tests.fold.test_simplify import pad_in_four_axes, quantized_pad, sequence
from tests.support import parse


def to_float16(number, readers="y = Mul(x, h)"):
    return f"""g (float16[2] x) => (float16[2] y) <float[2] c = {{1, {number}}}>
        {{ h = Cast<to=10>(c)  {readers} }}"""


@pytest.mark.parametrize("run", [fold, simplify])
@pytest.mark.parametrize(("number", "word"), [("-1e9", "overflows"), ("1e-8", "vanishes")])
@pytest.mark.parametrize("readers", ["y = Mul(x, h)", "n = Neg(h)  y = Mul(x, n)"])
def test_a_constant_that_float16_loses_keeps_its_cast(run, number, word, readers):
    folded = run(to_float16(number, readers), feeds=[{"x": np.zeros(2, np.float16)}])
    assert (folded.ops[0], folded.stored["c"].dtype) == ("Cast", np.float32)
    (warning,) = folded.report.warnings
    assert word in warning


@pytest.mark.parametrize(
    "text",
    [
        to_float16("0"),
        to_float16("65504"),
        to_float16("-inf"),
        to_float16("1e9", "y = Neg(h)"),
        to_float16("1e9", "y = CastLike(x, h)"),
    ],
)
def test_any_other_cast_to_float16_folds(text):
    folded = fold(text)
    assert ("Cast" in folded.ops, folded.report.warnings) == (False, ())


def pool(size, kernel=3, stride=1, op="AveragePool(p)"):
    name, operands = op.split("(")
    return f"""g (float[n,1,{size}] x) => (float[?,1,?] y)
        <int64[6] a = {{0,0,0,0,0,1}}, float[1,1,3] w = {{1,1,1}}> {{
        p = Pad(x, a)  y = {name}<kernel_shape=[{kernel}], strides=[{stride}]>({operands} }}"""


@pytest.mark.parametrize(
    ("text", "caveats"),
    [
        (pool(7), set()),
        (pool("t", op="Conv(p, w)"), set()),
        (pool("t"), {"empty"}),
        (pool("t", 2, 2), {"empty"}),
        (pool("t", 5, 4), {"empty", "short-axis"}),
    ],
)
def test_a_pad_into_a_pool_has_caveats_on_a_free_size(text, caveats):
    folded, strict = fold(text, rtol=1e-6), fold(text, rtol=1e-6, strict=True)
    assert ("Pad" in folded.ops, folded.caveats) == (False, caveats)
    assert ("Pad" in strict.ops, strict.caveats) == (bool(caveats), set())


def test_a_pad_stays_before_a_window_that_is_proven_too_long():
    folded = fold(pool(1, 5, 4))
    assert (folded.is_unchanged, folded.caveats) == (True, set())


def lacking(op, **conditions):
    profile = Profile("small", 21, unsupported={op: (Restriction(**conditions),)})
    return Target(21, profile=profile)


def test_a_pad_stays_if_the_target_cannot_count_the_pads_of_a_pool():
    folded = fold(pool("t"), target=lacking("AveragePool", attributes={"count_include_pad": True}))
    assert (folded.is_unchanged, folded.caveats) == (True, set())
    assert "small lacks AveragePool with count_include_pad" in folded.why.reason


def test_what_the_target_already_had_against_a_node_stops_nothing():
    assert fold(pool(7, op="Conv(p, w)"), target=lacking("Conv", ranks=(3,)), rtol=1e-6).ops == [
        "Conv"
    ]


def test_casts_are_not_joined_into_one_that_the_target_lacks():
    text = "g (int8[2] x) => (float[2] y) { a = Cast<to=6>(x)  y = Cast<to=1>(a) }"
    assert fold(text).ops == ["Cast"]
    assert fold(text, target=lacking("Cast", dtypes=("int8",))).is_unchanged


def test_a_sequence_becomes_slices_for_a_target_without_split():
    text = sequence("int64 s = {3}", (-1, 1))
    assert simplify(text, target=lacking("Split")).ops == ["Slice", "Slice", "Concat"]
    neither = Target(21, lowered=frozenset({"Split", "Slice"}))
    assert simplify(text, target=neither).ops[0] == "SplitToSequence"


def test_no_way_is_cleared_for_a_pad_that_the_target_lacks():
    assert len(simplify(quantized_pad(), target=lacking("Pad", dtypes=("uint8",))).ops) == 3
    text = pad_in_four_axes("0,0,2,0, 0,0,1,0")
    assert len(simplify(text, target=lacking("Pad", ranks=(3,))).ops) == 4


@pytest.mark.parametrize("run", [fold, simplify])
@pytest.mark.parametrize(
    ("number", "is_kept"), [("-65520", True), ("65519", False), ("1e-8", False)]
)
def test_a_large_constant_keeps_its_cast_only_if_it_overflows(run, number, is_kept):
    folded = run(
        f"""g (float16 x) => (float16[2000] y) <float c = {{{number}}}, int64[1] s = {{2000}}>
        {{ e = Expand(c, s)  h = Cast<to=10>(e)  y = Mul(x, h) }}""",
        feeds=[{"x": np.array(0, np.float16)}],
    )
    assert ("Cast" in folded.ops) == is_kept


@pytest.mark.parametrize("simplifies", [False, True])
@pytest.mark.parametrize(
    ("dtype", "count", "warns"), [("int8", 2048, True), ("int8", 16, False), ("int16", 2048, False)]
)
def test_storing_quantised_weights_as_floats_is_warned_of(simplifies, dtype, count, warns):
    model = parse(
        f"""g (float[{count}] x) => (float[{count}] y) <float scale = {{0.5}}>
        {{ f = Cast<to=1>(q)  w = Mul(f, scale)  y = Add(x, w) }}"""
    )
    model.graph.initializer.append(numpy_helper.from_array(np.arange(count).astype(dtype), "q"))
    report = padcli.fold(model, simplify=simplifies, verify=False)
    assert "Cast" not in report.after
    assert any("int8 is stored as float" in warning for warning in report.warnings) == warns
    assert len(report.warnings) == warns
