"""Steps from opset 7 on, each run before and after in ONNX Runtime."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto

import padcli
from tests.support import run
from tests.upgrade.harness import (
    assert_outputs,
    assert_same,
    attributes,
    model_at,
    noise,
    ops,
    refusal,
    upgraded,
    with_report,
)

X = noise(2, 3, 4)
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


def unary(opset, body, given="float[]", returned=None, **domains):
    returned = returned or given.split("[")[0] + "[]"
    return model_at(opset, f"g ({given} x) => ({returned} y) {{ {body} }}", **domains)


@pytest.mark.parametrize(
    ("source", "target", "body"),
    [
        (9, 10, "y = Slice<starts=[1], ends=[9223372036854775807]>(x)"),
        (9, 13, "y = Slice<starts=[1,-3], ends=[3,-1], axes=[1,2]>(x)"),
        (9, 10, "y, i = TopK<k=2>(x)"),
        (9, 24, "y, i = TopK<k=1, axis=0>(x)"),
        (10, 11, "y = Pad<pads=[0,1,-1,0,0,2], value=1.5>(x)"),
        (10, 18, 'y = Pad<pads=[0,1,1,0,0,2], mode="reflect", value=1.5>(x)'),
        (10, 11, "y = Clip<max=0.1>(x)"),
        (10, 13, "y = Clip<min=-0.1, max=0.3>(x)"),
        (10, 13, "y = Clip(x)"),
        (10, 12, "y = Dropout<ratio=0.3>(x)"),
        (10, 12, "y = Dropout<ratio=1.0>(x)"),
        (11, 13, "t = Unsqueeze<axes=[-1,0]>(x) y = Squeeze<axes=[0]>(t)"),
        (11, 13, "t = Unsqueeze<axes=[1]>(x) y = Squeeze(t)"),
        (11, 13, "t = Unsqueeze<axes=[1]>(x) y = Squeeze<axes: ints = []>(t)"),
        (11, 18, "a, b, y = Split<axis=2, split=[1,0,3]>(x)"),
        (11, 18, "a, y = Split<axis=-1>(x)"),
        (13, 18, 'a, y = Split(x, "")'),
    ],
)
def test_attributes_become_inputs(source, target, body):
    assert_same(unary(source, body), target, x=X)


@pytest.mark.parametrize("axes", ["axes=[-1,0], ", "axes: ints = [], ", ""])
@pytest.mark.parametrize("op", REDUCTIONS)
def test_reductions(op, axes):
    assert_same(unary(11, f"y = Reduce{op}<{axes}keepdims=0>(x)"), 18, 1e-6, x=np.abs(X))


def test_only_reduce_sum_changes_at_13():
    model = unary(11, "t = ReduceSum<axes=[0]>(x) y = ReduceMax<axes=[1]>(t)")
    assert with_report(model, 17)[1].rewrites == {"ReduceSum 11 to 13": 1}


@pytest.mark.skipif(
    onnxruntime.__version__.startswith("1.31."), reason="its Split-18 rejects an empty axis"
)
def test_equal_split_of_an_empty_axis():
    assert_same(unary(13, "a, y = Split(x)", "float[0,2]"), 18, x=noise(0, 2))


def test_pad_keeps_a_negative_zero():
    (y,) = run(upgraded(unary(10, "y = Pad<pads=[1,0], value=-0.0>(x)"), 11), x=noise(1))
    assert y[0] == 0 and np.signbit(y[0])


def test_pad_value_takes_the_type_of_the_data():
    model = unary(10, "y = Pad<pads=[1,0], value=0.1>(x)", "double[1]")
    assert_outputs(upgraded(model, 11), [np.array([np.float32(0.1), 2.0])], x=np.array([2.0]))


def test_clip_keeps_the_float32_limits_for_other_types():
    limit = float(np.finfo(np.float32).max)
    doubles = upgraded(unary(6, "y = Clip<min=0.0>(x)", "double[2]"), 13)
    assert_outputs(doubles, [np.array([0, limit])], x=np.array([-1, 1e300]))
    x = np.array([-np.inf, 1, np.inf], np.float16)
    assert_outputs(upgraded(unary(6, "y = Clip<max=1e10>(x)", "float16[3]"), 13), [x], x=x)


def test_clip_of_integers_was_never_valid():
    model = unary(6, "y = Clip<min=0.0>(x)", "int64[2]")
    assert "int64" in refusal(model, 13).blockers[0].reason


@pytest.mark.parametrize("call", ["DFT(x)", "DFT<axis=2>(x)", "DFT<onesided=1>(x, n)"])
def test_dft(call):
    model = model_at(17, f"g (float[2,3,4,1] x) => (float[] y) <int64 n={{6}}> {{ y = {call} }}")
    assert_same(model, 20, 1e-5, x=X[..., None])


@pytest.mark.parametrize("target", [13, 14])
@pytest.mark.parametrize("axis", ["", "<axis=0>", "<axis=2>", "<axis=-2>"])
@pytest.mark.parametrize("op", ["Softmax", "LogSoftmax", "Hardmax"])
def test_softmax_family_on_any_shape(op, axis, target):
    model = unary(11, f"y = {op}{axis}(x)")
    for x in (X, noise(2, 3, 0), noise(0, 2, 2, 3)):
        assert_same(model, target, x=x)


@pytest.mark.parametrize(
    ("dims", "axis", "expected"),
    [
        ("[N,C,L]", 2, ["Softmax"]),
        ("[N,C,1]", 1, ["Softmax"]),
        ("[N,1,L]", 1, ["Softmax"]),
        ("[N,C,4]", 1, ["Flatten", "Softmax", "Shape", "Reshape"]),
        ("[2,C,4]", 0, ["Flatten", "Softmax", "Shape", "Reshape"]),
        ("[N,3,4]", 0, None),
        ("[N,C,4,2]", 2, None),
    ],
)
def test_softmax_needs_a_branch_only_where_a_zero_would_be_misread(dims, axis, expected):
    model = unary(12, f"y = Softmax<axis={axis}>(x)", f"float{dims}")
    for sizes in ({"N": 2, "C": 3, "L": 4}, {"N": 0, "C": 3, "L": 4}, {"N": 2, "C": 0, "L": 0}):
        shape = [sizes[d] if d in sizes else int(d) for d in dims[1:-1].split(",")]
        result = assert_same(model, 13, 1e-6, x=noise(*shape))
    assert ops(result) == expected if expected else "If" in ops(result)


def test_softmax_of_a_declared_zero_size():
    model = unary(12, "y = Softmax(x)", "float[2,3,0]")
    assert ops(assert_same(model, 13, x=noise(2, 3, 0))) == ["Softmax"]


def test_softmax_of_a_zero_size_that_only_the_runtime_infers():
    text = """g (float[2,3,0] x, float[2,3,4] z) => (float[2,3,0] y, float[2,3,4] w) {
            y = local.F(x)  w = local.F(z) }
        <domain: "local", opset_import: ["" : 12]> F (a) => (b) { b = Softmax(a) }"""
    assert_same(model_at(12, text, 8, local=1), 13, x=noise(2, 3, 0), z=X)


def test_mean_variance_normalization_with_default_axes_passes_the_checker():
    model = unary(9, "y = MeanVarianceNormalization(x)", "float[2,3,4,5]")
    assert_same(model, 13, 1e-6, x=noise(2, 3, 4, 5))


def test_softmax_finds_the_rank_that_a_computed_shape_gives():
    text = """g (float[] x) => (float[] y) <int64 first={0}, int64[1] rest={-1}> {
        shape = Shape(x)
        n = Gather(shape, first)
        rows = Unsqueeze<axes=[0]>(n)
        new = Concat<axis=0>(rows, rest)
        matrix = Reshape(x, new)
        y = Softmax(matrix) }"""
    assert ops(assert_same(model_at(11, text), 13, x=X))[-2:] == ["Reshape", "Softmax"]


@pytest.mark.parametrize(("source", "target"), [(7, 10), (7, 13), (10, 12)])
def test_dropout_mask(source, target):
    mask = "float" if source == 7 else "bool"
    assert_same(unary(source, "t, y = Dropout(x)", "float[2,3,4]", f"{mask}[2,3,4]"), target, x=X)


def test_unused_dropout_mask_loses_its_declared_type():
    text = "g (float[2] x) => (float[2] y) <float[2] m> { y, m = Dropout(x) }"
    assert not assert_same(model_at(7, text), 10, x=noise(2)).graph.value_info


@pytest.mark.parametrize("target", [11, 18])
def test_scatter(target):
    text = """g (float[2,3] x, float[1,2] u) => (float[2,3] y) <int64[1,2] i={2,0}> {
        y = Scatter<axis=1>(x, i, u) }"""
    result = assert_same(model_at(9, text), target, x=noise(2, 3), u=noise(1, 2))
    assert ops(result) == ["ScatterElements"]


def test_roi_align():
    text = """g (float[1,1,6,6] x) => (float[1,1,2,2] y) <float[1,4] r={1,0.5,4,5}, int64[1] i={0}>
        { y = RoiAlign<output_height=2, output_width=2>(x, r, i) }"""
    assert_same(model_at(10, text), 16, x=noise(1, 1, 6, 6))


@pytest.mark.parametrize("mode", ["", '<mode="bilinear">', '<mode="bicubic">', '<mode="nearest">'])
def test_grid_sample(mode):
    text = f"g (float[1,1,4,4] x, float[1,2,3,2] p) => (float[] y) {{ y = GridSample{mode}(x, p) }}"
    assert_same(model_at(16, text), 20, 1e-6, x=noise(1, 1, 4, 4), p=noise(1, 2, 3, 2) / 2)


@pytest.mark.parametrize("target", [9, 13, 15])
@pytest.mark.parametrize("dims", ["[]", "[N,3,4]"])
def test_batch_normalization_per_activation(dims, target):
    text = f"""g (float{dims} x, float[3,4] p) => (float[] y) {{
        y = BatchNormalization<spatial=0>(x, p, p, p, p) }}"""
    assert_same(model_at(7, text), target, 1e-5, x=X, p=np.abs(noise(3, 4)))


def test_batch_normalization_per_activation_with_statistics_is_refused():
    text = """g (float[2,3,4] x, float[3,4] p) => (float[3,4] m) {
        y, m, v, sm, sv = BatchNormalization<spatial=0>(x, p, p, p, p) }"""
    assert refusal(model_at(7, text), 15).nearest_opset == 8


@pytest.mark.parametrize("returned", ["float[] y", "float[] y, float[] m, float[] v"])
def test_batch_normalization_stays_in_training_mode(returned):
    text = f"""g (float[2,3,4] x, float[3] p, float[3] a, float[3] b) => ({returned}) {{
        y, m, v, sm, sv = BatchNormalization<momentum=0.5>(x, p, p, a, b) }}"""
    p = np.array([1, 2, 3], np.float32)
    mean, variance = X.mean((0, 2)), X.var((0, 2))
    y = (X - mean[:, None]) / np.sqrt(variance[:, None] + 1e-5) * p[:, None] + p[:, None]
    expected = [y, (p + mean) / 2, (p + variance) / 2][: returned.count("float")]
    assert_outputs(upgraded(model_at(9, text), 15), expected, 1e-4, x=X, p=p, a=p + 0, b=p + 0)


def test_batch_normalization_with_blank_statistics_is_inference():
    text = """g (float[2,3,4] x, float[3] p) => (float[2,3,4] y) {
        y = BatchNormalization(x, p, p, p, p) }"""
    model, p = model_at(9, text), np.array([1, 2, 3], np.float32)
    expected = run(model, x=X, p=p)
    model.graph.node[0].output.extend([""] * 4)
    assert_outputs(upgraded(model, 15), expected, x=X, p=p)


@pytest.mark.parametrize("dims", ["[2,6,2]", "[N,C,L]"])
@pytest.mark.parametrize(("element", "rtol"), [("float", 1e-4), ("double", 1e-11)])
def test_group_normalization(element, rtol, dims):
    text = f"""g ({element}{dims} x, {element}[2] s, {element}[2] b) => ({element}{dims} y) {{
        y = GroupNormalization<num_groups=2, epsilon=0.25>(x, s, b) }}"""
    dtype = np.float32 if element == "float" else np.float64
    x, s, b = noise(2, 6, 2, dtype=dtype), noise(2, dtype=dtype), noise(2, dtype=dtype, seed=1)
    groups = x.reshape(2, 2, -1)
    normal = (groups - groups.mean(2, keepdims=True)) / np.sqrt(groups.var(2, keepdims=True) + 0.25)
    expected = (normal * s[:, None] + b[:, None]).reshape(x.shape)
    assert_outputs(upgraded(model_at(18, text), 21), [expected], rtol, x=x, s=s, b=b)


SCAN = """g (int64[B] n, float[B,2] s, float[B,T,2] x) => (float[B,2] last, float[B,T,2] y) {{
    last, y = Scan({lengths}, s, x, x) <num_scan_inputs=2, directions=[0,1],
        body = b (float[2] sum, float[2] early, float[2] late) => (float[2] next, float[2] out) {{
            clipped = Clip<max=0.5>(early)
            next = Add(sum, clipped)
            out = Mul(next, late)
        }}> }}"""


@pytest.mark.parametrize(("lengths", "target"), [('""', 9), ('""', 18), ("n", 10), ("n", 18)])
def test_scan(lengths, target):
    feeds = {"n": np.array([4, 1, 3]), "s": noise(3, 2), "x": noise(3, 4, 2)}
    assert_same(model_at(8, SCAN.format(lengths=lengths)), target, **feeds)


def test_scan_with_lengths_needs_opset_10():
    error = refusal(model_at(8, SCAN.format(lengths="n")), 9)
    assert error.blockers[0].hint == "use --opset 10 or higher"


def test_scan_within_a_scan_that_reads_the_main_graph():
    text = """g (float[2,3,2,2] x, float k) => (float[2,3,2,2] y) {
        y = Scan("", x) <num_scan_inputs=1, body = outer (float[2,2] m) => (float[2,2] n) {
            n = Scan("", m) <num_scan_inputs=1, body = inner (float e) => (float f) {
                f = Mul(e, k)
            }>
        }> }"""
    x, k = noise(2, 3, 2, 2), noise()
    assert_outputs(upgraded(model_at(8, text), 13), [x * k], x=x, k=k)


@pytest.mark.parametrize("past", [0, 2])
@pytest.mark.parametrize("mask_dims", ["[3,1]", "[3,L]"])
def test_attention_mask_of_one_column(mask_dims, past):
    text = f"""g (float[1,1,3,4] q, float{{dims}} m, float[1,1,2,4] p) => (float[1,1,3,4] y) {{{{
        {"y, k, v = Attention(q, q, q, m, p, p)" if past else "y = Attention(q, q, q, m)"} }}}}"""
    feeds, mask = {"q": noise(1, 1, 3, 4), "p": noise(1, 1, 2, 4)}, noise(3, 1)
    expected = run(model_at(23, text.format(dims="[3,L]")), m=mask.repeat(3 + past, 1), **feeds)
    result = upgraded(model_at(23, text.format(dims=mask_dims)), 24)
    assert_outputs(result, expected, 1e-5, m=mask, **feeds)


def test_attention_mask_of_full_length_stays():
    text = "g (float[1,1,3,4] q, bool[3,3] m) => (float[1,1,3,4] y) { y = Attention(q, q, q, m) }"
    assert ops(upgraded(model_at(23, text), 24)) == ["Attention"]


def test_hamming_window_keeps_its_coefficients():
    model = model_at(17, "g (int64 n) => (float[?] y) { y = HammingWindow(n) }")
    found = attributes(upgraded(model, 29), "HammingWindow")
    assert found == {"alpha": np.float32(25 / 46), "beta": np.float32(21 / 46)}


def test_erf_of_integers():
    x = np.array([-9, -1, 0, 1, 9], np.int32)
    result = upgraded(unary(9, "y = Erf(x)", "int32[5]"), 13)
    assert_outputs(result, [np.array([-1, 0, 0, 0, 1], np.int32)], x=x)


@pytest.mark.parametrize("target", [19, 23])
def test_quantize_linear_of_int32(target):
    text = "g (int32[3] x) => (uint8[3] y) <float s={2}> { y = QuantizeLinear(x, s) }"
    x = np.array([-4, 7, 900], np.int32)
    assert_outputs(upgraded(model_at(13, text), target), [np.array([0, 4, 255], np.uint8)], x=x)


@pytest.mark.parametrize(
    "call", ["(x)", "<keepdims=0>(x, a)", "(x, a)", "<noop_with_empty_axes=1>(x)"]
)
@pytest.mark.parametrize("element", ["int32", "int64"])
@pytest.mark.parametrize("op", ["ReduceLogSum", "ReduceLogSumExp"])
def test_log_reductions_of_integers(op, element, call):
    text = f"g ({element}[4,4] x) => ({element}[] y) <int64[1] a={{1}}> {{ y = {op}{call} }}"
    x = np.array([[5, 5, 5, 1], [4, 3, 3, 3], [2000, 2000, 2000, 1], [7, 7, 7, 7]], element)
    if op == "ReduceLogSumExp":
        x[3] = -7  # the sum is truncated towards zero, not the logarithm alone
        x[2] = np.iinfo(element).max
    assert_same(model_at(18, text), 28, x=x)


def test_log_sum_exp_of_floats_gets_a_warning():
    report = padcli.upgrade(unary(18, "y = ReduceLogSumExp(x)"), opset=28, verify=False)
    assert ops(report.model) == ["ReduceLogSumExp"]
    assert "709" in report.warnings[0]


@pytest.mark.parametrize(
    ("call", "source", "target"),
    [("Erf(t)", 9, 13), ("QuantizeLinear(t, x)", 13, 19), ("ReduceLogSum(t)", 18, 28)],
)
def test_unknown_type_that_might_be_an_integer_gets_a_warning(call, source, target):
    model = unary(source, f"t = my.In(x) u = {call} y = my.Out(u)", my=1)
    result, report = with_report(model, target)
    assert result.graph == model.graph
    assert "element type is unknown" in report.warnings[0]


def test_group_normalization_of_unknown_type_keeps_double_precision():
    body = "t = my.In(x) u = GroupNormalization<num_groups=2>(t, t, t) y = my.Out(u)"
    result, _ = with_report(unary(18, body, my=1), 21)
    assert attributes(result, "GroupNormalization")["stash_type"] == TensorProto.DOUBLE
