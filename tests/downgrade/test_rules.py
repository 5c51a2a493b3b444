"""Each rule, before and after in ONNX Runtime, on two shapes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator

from padcli._spec.versions import newest_target
from tests.downgrade.cases import CASES, CLOSE, CUBE, IMAGE, ints
from tests.downgrade.harness import (
    SIZES,
    assert_outputs,
    assert_same,
    downgraded,
    graph_at,
    operators,
    pinned,
    random_feeds,
    refusal,
)
from tests.support import run


@pytest.mark.parametrize("name", CASES)
def test_symbolic_sizes(name):
    case = CASES[name]
    model = graph_at(case.source, case.inputs, case.body, case.constants)
    for target in {case.lowest, *(n for n in (13, 11) if case.lowest < n < case.source)}:
        result = downgraded(model, target)
        for sizes in SIZES:
            assert_same(model, result, random_feeds(model, sizes), case.tolerance)


@pytest.mark.parametrize("name", CASES)
def test_fixed_sizes(name):
    case = CASES[name]
    for sizes in SIZES if case.lowest_fixed else SIZES[:1]:
        model = pinned(graph_at(case.source, case.inputs, case.body, case.constants), sizes)
        result = downgraded(model, case.lowest_fixed or case.lowest)
        assert_same(model, result, random_feeds(model, sizes), case.tolerance)


@pytest.mark.parametrize(
    ("source", "target", "inputs", "body", "constants", "expected"),
    [
        (14, 11, CUBE, "y = HardSwish(x)", "", "HardSigmoid Mul"),
        (13, 11, CUBE, "y = Softmax<axis=1>(x)", "", "Transpose Softmax Transpose"),
        (13, 11, "float[N,5,1] x", "y = Softmax<axis=1>(x)", "", "Softmax"),
        (
            19,
            11,
            CUBE,
            'y = Pad<mode="wrap">(x, p)',
            ints(p=[0, 1, 0, 0, 1, 0]),
            "Slice Slice Concat",
        ),
        (18, 9, CUBE, 'y = Pad(x, p, "", a)', ints(p=[1, 2], a=[-1]), "Pad"),
        (18, 11, "float[N,7] x", "y, z = Split<axis=1, num_outputs=2>(x)", "", "Split"),
        (13, 9, CUBE, "y = Gather<axis=1>(x, i)", ints(i=[0, 2]), "Gather"),
        (
            12,
            9,
            IMAGE,
            "y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)",
            "",
            "MaxPool",
        ),
        (13, 9, IMAGE, 'y = Resize(x, "", s)', "float[4] s = {1, 1, 2, 2}", "Upsample"),
        (14, 13, CUBE, "y = Reshape<allowzero=1>(x, s)", ints(s=[-1, 2]), "Reshape"),
        (
            14,
            13,
            CUBE,
            "r = Relu(x) s = Shape(x) y = Reshape<allowzero=1>(r, s)",
            "",
            "Relu Shape Reshape",
        ),
        (
            21,
            13,
            CUBE,
            "y = QuantizeLinear<output_dtype=3>(x, s)",
            "float s = {2}",
            "QuantizeLinear",
        ),
    ],
)
def test_plain_form(source, target, inputs, body, constants, expected):
    result = downgraded(graph_at(source, inputs, body, constants), target)
    assert operators(result) == expected.split()


@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize(("axis", "target"), [(1, 11), (-1, 9)])
def test_softmax_of_unknown_rank(op, axis, target):
    model = graph_at(13, "float[24] x, int64[R] s", f"r = Reshape(x, s) y = {op}<axis={axis}>(r)")
    result = downgraded(model, target)
    for shape in ([4, 6], [2, 3, 2, 2]):
        feeds = {"x": np.arange(24, dtype=np.float32) * 30, "s": np.array(shape)}
        assert_same(model, result, feeds, CLOSE)


def test_a_shared_dimension_name_does_not_prove_allowzero_idle():
    body = "s = Shape(b) y = Reshape<allowzero=1>(x, s)"
    model = graph_at(14, "float[N,H] x, float[N,H] b", body)
    feeds = {"x": np.zeros((0, 3), np.float32), "b": np.zeros((2, 0), np.float32)}
    assert_same(model, downgraded(model, 13), feeds)


def test_round_keeps_the_sign_of_zero_and_large_values():
    x = np.array([-0.3, -0.5, 0.49999997, 0.5, 1e-30, 8388609, -8388607.5, 3e38], np.float32)
    (y,) = run(downgraded(graph_at(11, "float[8] x", "y = Round(x)"), 10), x=x)
    assert y.tobytes() == np.rint(x).tobytes()


def test_empty_reduction_gives_the_limit_of_the_narrow_type():
    model = graph_at(20, "int8[H,W] x", "y = ReduceMax(x, a)", ints(a=[0]))
    (y,) = run(downgraded(model, 11), x=np.zeros((0, 2), np.int8))
    assert y.tolist() == [[-128, -128]]


def test_int4_weights_become_bytes_and_keep_their_dequantize():
    model = graph_at(21, "float[2,3] x", "w = DequantizeLinear<axis=0>(q, s) y = Add(x, w)")
    weights = np.array([[-8, 7, 0], [1, -1, 3]], np.int8)
    model.graph.initializer.append(numpy_helper.from_array(weights.astype(ml_dtypes.int4), "q"))
    model.graph.initializer.append(numpy_helper.from_array(np.float32([0.5, 2]), "s"))
    result = downgraded(model, 13)
    assert (operators(result), result.ir_version) == (["DequantizeLinear", "Add"], 7)
    expected = weights * np.float32([[0.5], [2]])
    assert_outputs(result, [expected], {"x": np.zeros((2, 3), np.float32)})


def test_bfloat16_goes_through_float():
    body = "b = Cast<to=16>(x) c = Cos(b) y = Cast<to=1>(c)"
    model, x = graph_at(22, "float[3] x", body), np.float32([0.5, 1, 2])
    expected = np.cos(x).astype(ml_dtypes.bfloat16).astype(np.float32)
    assert_outputs(downgraded(model, 13), [expected], {"x": x})
    assert refusal(model, 12).nearest_opset == 13


@pytest.mark.skipif(newest_target() < 29, reason="older references lack these forms")
@pytest.mark.parametrize(
    ("source", "inputs", "body"),
    [
        (
            14,
            "float[N,H,3] x, float[1,8,3] w, float[1,8,2] r",
            "y, z = LSTM<layout=1, hidden_size=2>(x, w, r)",
        ),
        (
            29,
            f"{CUBE}, float[5,W] w, float[5] c",
            "y = Gemm<transB=1, alpha=0.5, beta=2.0>(x, w, c)",
        ),
        (29, IMAGE, "y = MeanVarianceNormalization<epsilon=0.5>(x)"),
        (29, CUBE, "y = GeGLU(x, x) z = SwiGLU<alpha=2.0>(x, x)"),
        (25, "float[N,2,H,4] q", "y = Attention<left_window_size=1, right_window_size=2>(q, q, q)"),
        (
            15,
            f"{IMAGE}, double[4] m, float[4] s",
            "v = Abs(m) y = BatchNormalization(x, s, s, m, v)",
        ),
    ],
)
def test_forms_that_onnx_runtime_lacks_match_the_reference(source, inputs, body):
    model = graph_at(source, inputs, body)
    result = downgraded(model, 13)
    for sizes in SIZES:
        feeds = random_feeds(model, sizes)
        assert_outputs(result, ReferenceEvaluator(model).run(None, feeds), feeds, 1e-4)


def test_scan_keeps_the_ranks_that_the_runtime_needs():
    body = """s = Shape<end=1>(x) r = Reshape(first, s)
        y = Scan<num_scan_inputs=1, scan_input_axes=[1], body = b (float[] p, float[] e) =>
        (float[] n) {n = Add(p, e)}>(r, x)"""
    model = graph_at(18, "float[H,W] x, float[H] first", body)
    result = downgraded(model, 11)
    (scan,) = (node for node in result.graph.node if node.op_type == "Scan")
    (output,) = onnx.helper.get_node_attr_value(scan, "body").output
    assert len(output.type.tensor_type.shape.dim) == 1
    feeds = random_feeds(model, SIZES[0])
    assert_outputs(result, [feeds["first"] + feeds["x"].sum(axis=1)], feeds)


@pytest.mark.parametrize(
    ("attributes", "scales"),
    [
        ('mode="linear", antialias=1', "1.05, 2"),  # the first axis keeps its length
        ('nearest_mode="floor", coordinate_transformation_mode="half_pixel_symmetric"', "3, 1"),
    ],
)
def test_resize_attributes_that_only_look_idle_are_refused(attributes, scales):
    body = f'y = Resize<axes=[2, 3], {attributes}>(x, "", s)'
    model = graph_at(19, "float[1,1,3,2] x", body, f"float[2] s = {{{scales}}}")
    assert refusal(model, 17).blockers[0].op == "Resize"
