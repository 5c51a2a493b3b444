"""Each rewrite of a Pad on run-time data, beside the look-alikes that must stay."""

import numpy as np
import pytest
from onnx import numpy_helper

from tests.fold.harness import fold
from tests.support import parse


def braces(numbers):
    return "{" + ",".join(map(str, numbers)) + "}"


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_zero_amounts_go_in_any_mode(mode):
    folded = fold(f"""g (float[N,3] x, float v) => (float[N,3] y) <int64[4] p = {{0,0,0,0}}> {{
        t = Pad<mode="{mode}">(x, p, v)  y = Neg(t) }}""")
    assert folded.ops == ["Neg"]
    assert not folded.stored


def test_amounts_that_only_sum_to_zero_stay():
    assert fold(
        "g (float[5] x) => (float[5] y) <int64[2] p = {1,-1}> { y = Pad(x, p) }"
    ).is_unchanged


def test_zeros_that_can_be_overridden_stay():
    folded = fold(
        "g (float[5] x, int64[2] p) => (float[N] y) <int64[2] p = {0,0}> { y = Pad(x, p) }",
        feeds=[{}, {"p": np.array([1, 2])}],
    )
    assert folded.is_unchanged
    assert "may override" in folded.why.reason


@pytest.mark.parametrize(("shape", "is_dropped"), [("N,3", True), ("2,N", False), ("2,4", False)])
def test_center_crop_pad_goes_only_at_a_proven_size(shape, is_dropped):
    folded = fold(f"""g (float[{shape}] x) => (float[A,3] y) <int64[1] s = {{3}}> {{
        t = CenterCropPad<axes=[-1]>(x, s)  y = Neg(t) }}""")
    assert ("CenterCropPad" not in folded.ops) == is_dropped


def two_pads(first, second, modes=("constant", "constant"), fills=("1.5", "1.5"), size=3):
    return fold(f"""g (float[{size}] x) => (float[M] y)
        <int64[2] p = {braces(first)}, int64[2] q = {braces(second)},
         float v = {{{fills[0]}}}, float w = {{{fills[1]}}}> {{
        a = Pad<mode="{modes[0]}">(x, p, v)  b = Pad<mode="{modes[1]}">(a, q, w)  y = Neg(b) }}""")


@pytest.mark.parametrize(
    ("first", "second", "mode", "left"),
    [
        ([1, 2], [3, 0], "constant", 1),
        ([2, 2], [-3, 1], "constant", 1),
        ([-1, 2], [-1, 1], "constant", 1),
        ([3, 0], [0, -5], "constant", 2),  # crops through the data into the other side's fill
        ([-1, 0], [1, 0], "constant", 2),
        ([1, 2], [2, 1], "edge", 1),
        ([2, 0], [0, -4], "edge", 2),
        ([1, 1], [2, 2], "reflect", 2),
        ([1, 1], [2, 2], "wrap", 2),
    ],
)
def test_two_pads(first, second, mode, left):
    assert two_pads(first, second, (mode, mode)).ops.count("Pad") == left


@pytest.mark.parametrize("fills", [("1.0", "2.0"), ("0.0", "-0.0")])
def test_two_pads_with_other_fills_stay(fills):
    assert two_pads([1, 1], [1, 1], fills=fills).is_unchanged


def test_two_pads_on_a_dynamic_axis_add_up_unless_the_crop_may_pass_the_data():
    assert two_pads([2, 2], [-1, 1], size="N").ops.count("Pad") == 1
    assert two_pads([2, 2], [-3, 1], size="N").is_unchanged


def test_two_pads_in_other_modes_stay():
    assert two_pads([1, 1], [1, 1], ("edge", "constant")).is_unchanged


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "wrap"])
def test_cropping_what_was_added_is_the_identity(mode):
    assert two_pads([2, 1], [-2, -1], (mode, "constant"), ("1.0", "2.0")).ops == ["Neg"]


def test_pads_add_up_through_axes():
    folded = fold("""g (float[2,3] x) => (float[5,6] y) <int64[2] p = {1,2}, int64[1] a = {0},
        int64[1] b = {-1}> { t = Pad(x, p, , a)  y = Pad(t, p, , b) }""")
    assert [array.tolist() for array in folded.stored.values()] == [[1, 1, 2, 2]]


def test_pads_add_up_as_attributes():
    text = """g (float[3] x) => (float[7] y) {
        t = Pad<pads=[1,0], value=2.0>(x)  y = Pad<pads=[1,2], value=%s>(t) }"""
    assert fold(text % "2.0", 10).ops == ["Pad"]
    assert fold(text % "3.0", 10).is_unchanged


def padded(node, pads=(0, 0, 1, 2, 0, 0, 0, 1), fill="0", kind="float", mode="constant", **options):
    """A Pad of `x` into `t`, and `node`, which reads it."""
    outputs = options.pop("outputs", "")
    model = parse(
        f"""g ({kind}[N,2,6,7] x) => ({kind}[A,B,C,D] y{outputs})
        <int64[8] p = {braces(pads)}, {kind} v = {{{fill}}}> {{
        t = Pad<mode="{mode}">(x, p, v)  {node} }}""",
        options.pop("opset", 21),
        10,
    )
    if ", w)" in node:
        channels = options.pop("channels", 2 + pads[1])
        weight = (np.arange(18 * channels) % 7 - 3).astype(np.float32).reshape(2, channels, 3, 3)
        model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    return fold(model, rtol=1e-5, **options)


@pytest.mark.parametrize(
    "attributes",
    ["", "<pads=[1,0,0,1], strides=[2,1], dilations=[1,2]>", '<auto_pad="VALID">', "<group=2>"],
)
def test_pad_into_conv(attributes):
    folded = padded(f"y = Conv{attributes}(t, w)", channels=1 if "group" in attributes else 2)
    assert folded.ops == ["Conv"]
    assert folded.report.rewrites == {"Pad into Conv": 1}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"fill": "0.5"}, "+0"),
        ({"fill": "-0.0"}, "+0"),
        ({"mode": "edge"}, "mode edge"),
        ({"pads": (0, 0, -1, 1, 0, 0, 1, 1)}, "cannot crop"),
        ({"pads": (0, 1, 1, 1, 0, 0, 1, 1)}, "channels"),
        ({"pads": (0, 0, 1, 1, 1, 0, 1, 1)}, "batch"),
        ({"node": 'y = Conv<auto_pad="SAME_UPPER">(t, w)'}, "SAME_UPPER"),
        ({"node": "y = ConvTranspose(t, w)"}, "run time"),
        ({"outputs": ", float[N,2,7,10] t"}, "needed apart"),
        ({"node": "y = Conv(t, t)"}, "run time"),
    ],
)
def test_pad_stays_before_conv(change, reason):
    folded = padded(**{"node": "y = Conv(t, w)", **change})
    assert folded.is_unchanged
    assert reason in folded.why.reason


def test_pad_goes_into_all_of_its_readers():
    assert (
        "Pad"
        not in padded("a = Conv(t, w)  b = AveragePool<kernel_shape=[3,3]>(t)  y = Add(a, b)").ops
    )


def test_a_run_of_pads_goes_into_conv():
    assert padded("u = Pad(t, p)  s = Pad(u, p)  y = Conv(s, w)").ops == ["Conv"]


def test_a_shape_that_is_known_does_not_keep_the_pad():
    folded = fold("""g (float[1,1,4] x) => (float[1,1,5] y, int64[3] s)
        <int64[6] p = {0,0,1,0,0,1}, float[1,1,2] w = {1,2}> {
        t = Pad(x, p)  s = Shape(t)  y = Conv(t, w) }""")
    assert folded.ops == ["Conv"]


@pytest.mark.parametrize(("value", "ops"), [("0.0", ["Conv"]), ("2.0", ["Pad", "Conv"])])
def test_the_fill_is_an_attribute_before_opset_11(value, ops):
    text = f"""g (float[1,1,4] x) => (float[1,1,5] y) <float[1,1,2] w = {{1,2}}> {{
        t = Pad<pads=[0,0,1,0,0,1], value={value}>(x)  y = Conv(t, w) }}"""
    assert fold(text, 10).ops == ops


def test_a_run_time_fill_stays_before_conv():
    assert fold("""g (float[1,1,4] x, float v) => (float[1,1,5] y)
        <int64[6] p = {0,0,1,0,0,1}, float[1,1,2] w = {1,2}> {
        t = Pad(x, p, v)  y = Conv(t, w) }""").is_unchanged


def test_pad_stays_before_quantised_operators():
    assert fold("""g (uint8[1,1,4] x) => (int32[1,1,5] y, float[1,1,5] f)
        <int64[6] p = {0,0,1,0,0,1}, uint8[1,1,2] w = {1,2}, uint8 z = {100}, float s = {0.5},
        float[1,1,2] k = {1,2}> {
        t = Pad(x, p)  y = ConvInteger(t, w, z)  d = DequantizeLinear(t, s, z)  f = Conv(d, k)
        }""").is_unchanged


@pytest.mark.parametrize(
    ("attributes", "is_absorbed"),
    [
        ("kernel_shape=[3,3]", True),
        ("kernel_shape=[3,3], strides=[2,2], pads=[1,0,1,1], count_include_pad=1", True),
        ('kernel_shape=[3,3], auto_pad="VALID"', True),
        ("kernel_shape=[3,3], pads=[1,0,1,1]", False),
        ("kernel_shape=[3,3], strides=[2,2], ceil_mode=1", False),
        ("kernel_shape=[3,3], dilations=[2,1]", False),
        ("kernel_shape=[2,2]", False),
        ('kernel_shape=[3,3], auto_pad="SAME_LOWER"', False),
    ],
)
def test_average_pool(attributes, is_absorbed):
    # Older releases of ONNX Runtime miscount uneven pads from opset 19, which added dilations.
    folded = padded(f"y = AveragePool<{attributes}>(t)", opset=19 if "dil" in attributes else 18)
    assert ("Pad" not in folded.ops) == is_absorbed


def test_average_pool_cannot_count_pads_before_opset_7():
    text = """g (float[1,1,4] x) => (float[1,1,5] y) {
        t = Pad<pads=[0,0,1,0,0,1]>(x)  y = AveragePool<kernel_shape=[2]>(t) }"""
    assert fold(text, 6, feeds=()).is_unchanged
    assert fold(text, 7).ops == ["AveragePool"]


@pytest.mark.parametrize(
    ("kind", "fill", "is_absorbed"),
    [
        ("uint8", "0", True),
        ("int8", "-128", True),
        ("uint8", "128", False),
        ("int8", "0", False),
        ("float", "0", False),
        ("float", "-inf", False),
    ],
)
def test_max_pool_takes_only_the_lowest_integer(kind, fill, is_absorbed):
    folded = padded("y = MaxPool<kernel_shape=[3,3]>(t)", fill=fill, kind=kind)
    assert ("Pad" not in folded.ops) == is_absorbed


def test_max_pool_with_indices_stays():
    node, indices = "y, i = MaxPool<kernel_shape=[3,3]>(t)", ", int64[A,B,C,D] i"
    assert "indices" in padded(node, kind="uint8", outputs=indices).why.reason


def test_a_repeated_pad_is_computed_once():
    folded = fold("""g (float[3] x) => (float[5] y) <int64[2] p = {1,1}, int64[2] q = {1,1}> {
        a = Pad(x, p)  b = Pad(x, q)  c = Pad<mode="edge">(x, q)  y = Sum(a, b, c) }""")
    assert folded.ops == ["Pad", "Pad", "Sum"]


@pytest.mark.parametrize(
    "reader", ["Conv(t, w)", "AveragePool<kernel_shape=[3,3]>(t)"], ids=["Conv", "AveragePool"]
)
@pytest.mark.parametrize(("axis", "is_absorbed"), [(-1, True), (2, True), (-3, False)])
def test_the_kernel_gives_the_rank_that_axes_need(reader, axis, is_absorbed):
    channels = 1 if is_absorbed else 4
    text = f"""g (float[16] x, int64[K] shape) => (float[N,C,H,W] y)
        <int64[2] p = {{1,2}}, int64[1] axes = {{{axis}}},
         float[1,{channels},1,1] w = {{{",".join("2" * channels)}}}> {{
        image = Reshape(x, shape)  t = Pad(image, p, "", axes)  y = {reader} }}"""
    folded = fold(text, feeds=[{"shape": np.array([1, 1, 4, 4])}], rtol=1e-6)
    assert ("Pad" not in folded.ops) == is_absorbed
