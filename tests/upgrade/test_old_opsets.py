"""Sources below opset 7, which ONNX Runtime cannot run: NumPy is the oracle."""

import numpy as np
import pytest

from tests.support import run
from tests.upgrade.harness import (
    assert_outputs,
    attributes,
    model_at,
    noise,
    ops,
    refusal,
    upgraded,
)

X = noise(2, 3)
UNARY = {
    "Abs": np.abs,
    "Ceil": np.ceil,
    "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "Exp": np.exp,
    "Floor": np.floor,
    "HardSigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "LeakyRelu": lambda x: np.where(x > 0, x, 0.01 * x),
    "Log": np.log,
    "Neg": np.negative,
    "Reciprocal": np.reciprocal,
    "Relu": lambda x: np.maximum(x, 0),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sqrt": np.sqrt,
    "Tanh": np.tanh,
}
BINARY = {
    "Add": np.add,
    "Div": np.divide,
    "Max": np.maximum,
    "Mean": lambda a, b: (a + b) / 2,
    "Min": np.minimum,
    "Mul": np.multiply,
    "PRelu": lambda a, b: np.where(a > 0, a, a * b),
    "Sub": np.subtract,
    "Sum": np.add,
}
BROADCASTING = {
    **{op: ("float", "float", BINARY[op]) for op in ("Add", "Div", "Mul", "Sub")},
    "Pow": ("float", "float", np.power),
    "Greater": ("float", "bool", np.greater),
    "Less": ("float", "bool", np.less),
    "Equal": ("int32", "bool", np.equal),
    "And": ("bool", "bool", np.logical_and),
    "Or": ("bool", "bool", np.logical_or),
    "Xor": ("bool", "bool", np.logical_xor),
}


@pytest.mark.parametrize("op", UNARY)
def test_unary_loses_consumed_inputs(op):
    model = model_at(
        1, f"g (float[2,3] x) => (float[2,3] y) {{ y = {op}<consumed_inputs=[0]>(x) }}"
    )
    x = np.abs(X) if op in ("Log", "Sqrt") else X
    assert_outputs(upgraded(model, 13), [UNARY[op](x)], 1e-5, x=x)


@pytest.mark.parametrize("op", BINARY)
def test_binary_loses_consumed_inputs(op):
    text = f"""g (float[2,3] a, float[2,3] b) => (float[2,3] y) {{
        y = {op}<consumed_inputs=[0]>(a, b) }}"""
    b = noise(2, 3, seed=1)
    assert_outputs(upgraded(model_at(1, text), 13), [BINARY[op](X, b)], 1e-6, a=X, b=b)


def test_instance_normalization_keeps_its_other_attributes():
    text = """g (float[1,2,3] x, float[2] s) => (float[1,2,3] y) {
        y = InstanceNormalization<consumed_inputs=[0], epsilon=0.5>(x, s, s) }"""
    assert attributes(upgraded(model_at(1, text), 7), "InstanceNormalization") == {"epsilon": 0.5}


def test_selu_keeps_its_short_defaults():
    model = model_at(1, "g (float[2] x) => (float[2] y) { y = Selu<gamma=2.0>(x) }")
    assert attributes(upgraded(model, 6), "Selu") == {"alpha": np.float32(1.6732), "gamma": 2}


@pytest.mark.parametrize("op", BROADCASTING)
def test_broadcast_axis(op):
    given, returned, function = BROADCASTING[op]
    text = f"""g ({given}[N,3,3] a, {given}[3] b) => ({returned}[N,3,3] y) {{
        y = {op}<broadcast=1, axis=1>(a, b) }}"""
    a, b = np.abs(noise(2, 3, 3)) * 2, np.array([0, 1, 2]) + (given == "float")
    dtype = np.float32 if given == "float" else given
    a, b = (a.astype(np.int32) if given == "bool" else a).astype(dtype), b.astype(dtype)
    rtol = 1e-6 if returned == "float" else 0
    assert_outputs(upgraded(model_at(6, text), 13), [function(a, b[:, None])], rtol, a=a, b=b)


@pytest.mark.parametrize("target", [7, 8, 13])
@pytest.mark.parametrize("axis", [1, -3])
@pytest.mark.parametrize("ranks", [("[]", "[]"), ("[?,?,?,?]", "[]"), ("[]", "[?]")])
def test_broadcast_axis_with_unknown_ranks(target, axis, ranks):
    text = f"""g (float{ranks[0]} a, float{ranks[1]} b) => (float[] y) {{
        y = Sub<broadcast=1, axis={axis}>(a, b) }}"""
    a, b = noise(3, 3, 3, 3), noise(3)
    assert_outputs(upgraded(model_at(6, text), target), [a - b[:, None, None]], a=a, b=b)


def test_broadcast_of_one_element_needs_no_axes():
    text = "g (float[2,3] a, float[1,1] b) => (float[2,3] y) { y = Add<broadcast=1, axis=1>(a, b) }"
    assert ops(upgraded(model_at(6, text), 7)) == ["Add"]


@pytest.mark.parametrize("axis", [1, -1, -3, -(2**62)])
def test_broadcast_that_does_not_fit_is_refused(axis):
    text = f"""g (float[2,3] a, float[3,2] b) => (float[2,3] y) {{
        y = Add<broadcast=1, axis={axis}>(a, b) }}"""
    assert refusal(model_at(6, text), 7).nearest_opset == 6


def test_ranks_are_known_after_operators_that_had_no_inference():
    text = """g (float[2,3,3] x, float[3] s) => (float[2,3,3] y) {
        t = Neg(s)
        y = PRelu(x, t) }"""
    x, s = noise(2, 3, 3), noise(3)
    expected = np.where(x > 0, x, x * -s[:, None])
    assert_outputs(upgraded(model_at(1, text), 9), [expected], x=x, s=s)


def test_prelu_with_a_slope_of_unknown_rank_is_refused():
    model = model_at(6, "g (float[2,3,3] x, float[] s) => (float[2,3,3] y) { y = PRelu(x, s) }")
    assert "rank of its slope" in refusal(model, 7).blockers[0].reason


def test_gemm():
    text = """g (float[2,3] a, float[2] c) => (float[2,2] y) {
        y = Gemm<broadcast=1, transB=1>(a, a, c) }"""
    assert_outputs(upgraded(model_at(1, text), 13), [X @ X.T + X[:, 0]], 1e-5, a=X, c=X[:, 0])


def test_cast():
    text = 'g (float[2,3] x) => (int32[2,3] y) { y = Cast<to="INT32">(x) }'
    assert_outputs(upgraded(model_at(1, text), 13), [(X * 9).astype(np.int32)], x=X * 9)
    assert "WORD" in refusal(model_at(1, text.replace('"INT32"', '"WORD"')), 6).blockers[0].reason


def test_concat():
    model = model_at(1, "g (float[2,3] x) => (float[2,6] y) { y = Concat(x, x) }")
    assert_outputs(upgraded(model, 7), [np.hstack([X, X])], x=X)


@pytest.mark.parametrize("target", [5, 7, 9, 21])
def test_reshape(target):
    text = "g (float[2,3] x) => (float[2,1,3] y) { y = Reshape<shape=[0,1,-1]>(x) }"
    result = upgraded(model_at(1, text), target)
    assert ops(result) == (["Cast", "Reshape"] if target < 9 else ["Reshape"])
    assert_outputs(upgraded(result, max(target, 7)), [X[:, None]], x=X)


def test_reshape_without_a_shape_is_refused():
    model = model_at(1, "g (float[2] x) => (float[2] y) { y = Reshape(x) }")
    assert refusal(model, 9).nearest_opset == 4


def test_pad():
    text = "g (float[2,3] x) => (float[3,5] y) { y = Pad<paddings=[1,0,0,2], value=7.0>(x) }"
    expected = np.pad(X, [(1, 0), (0, 2)], constant_values=7)
    assert_outputs(upgraded(model_at(1, text), 13), [expected], x=X)


@pytest.mark.parametrize("target", [7, 13])
def test_tile_with_constants(target):
    text = "g (float[2,3] x) => (float[2,6] y) <float n={2}, float a={-1}> { y = Tile(x, n, a) }"
    assert_outputs(upgraded(model_at(1, text), target), [np.tile(X, (1, 2))], x=X)


@pytest.mark.parametrize(("axis", "repeats"), [(0, (3, 1)), (-1, (1, 3))])
def test_tile_at_run_time(axis, repeats):
    model = model_at(1, "g (float[] x, float n, float[1] a) => (float[] y) { y = Tile(x, n, a) }")
    feeds = {"x": X, "n": np.array(3, np.float32), "a": np.array([axis], np.float32)}
    assert_outputs(upgraded(model, 11), [np.tile(X, repeats)], **feeds)
    error = refusal(model, 10)
    assert (error.nearest_opset, error.blockers[0].hint) == (5, "use --opset 11 or higher")


def test_split_with_constant_sizes():
    text = """g (float[2,3] x) => (float[2,1] a, float[2,2] b) <float[2] s={1,2}> {
        a, b = Split<axis=1>(x, s) }"""
    assert_outputs(upgraded(model_at(1, text), 7), [X[:, :1], X[:, 1:]], x=X)


@pytest.mark.parametrize("target", [13, 18])
def test_split_with_sizes_that_the_caller_may_override(target):
    text = """g (float[2,3] x, float[2] s={1,2}) => (float[2,?] a, float[2,?] b) {
        a, b = Split<axis=1>(x, s) }"""
    sizes = np.array([2, 1], np.float32)
    assert_outputs(upgraded(model_at(1, text), target), [X[:, :2], X[:, 2:]], x=X, s=sizes)
    assert refusal(model_at(1, text), 12).blockers[0].hint == "use --opset 13 or higher"


@pytest.mark.parametrize("target", [7, 18])
@pytest.mark.parametrize("p", [3.0, 1.5])
@pytest.mark.parametrize("call", ["GlobalLpPool<", "LpPool<kernel_shape=[2,2], "])
def test_lp_pool(call, p, target):
    model = model_at(1, f"g (float[1,2,2,2] x) => (float[1,2,1,1] y) {{ y = {call}p={p}>(x) }}")
    x = noise(1, 2, 2, 2)
    expected = (np.abs(x) ** p).sum((2, 3), keepdims=True) ** (1 / p)
    assert_outputs(upgraded(model, target), [expected], 1e-5, x=x)


def test_lp_pool_without_a_kernel_is_refused():
    model = model_at(1, "g (float[1,2,2] x) => (float[1,2,1] y) { y = LpPool(x) }")
    assert "kernel_shape" in refusal(model, 2).blockers[0].reason


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_weights_stay_as_they_are(op, gates):
    text = f"""g (float[4,1,3] x, float[1,{2 * gates},3] w, float[1,{2 * gates},2] r)
        => (float[4,1,1,2] y) {{ y = {op}<hidden_size=2 OLD>(x, w, r) }}"""
    old = ", output_sequence=1" + (', direction="foward"' if op == "GRU" else "")
    feeds = {"x": noise(4, 1, 3), "w": noise(1, 2 * gates, 3), "r": noise(1, 2 * gates, 2)}
    expected = run(model_at(7, text.replace("OLD", "")), **feeds)
    assert_outputs(upgraded(model_at(1, text.replace("OLD", old)), 14), expected, **feeds)


@pytest.mark.parametrize("target", [7, 22])
def test_dropout_in_test_mode(target):
    text = (
        "g (float[2,3] x) => (float[2,3] y) { y, m = Dropout<is_test=1, consumed_inputs=[0]>(x) }"
    )
    assert_outputs(upgraded(model_at(1, text), target), [X], x=X)


def test_dropout_mask_in_test_mode_is_refused():
    model = model_at(6, "g (float[2] x) => (float[2] m) { y, m = Dropout<is_test=1>(x) }")
    assert "mask" in refusal(model, 13).blockers[0].reason


def test_dropout_in_training_mode_stays_random():
    text = "g (float[999] x) => (float[999] y, float[999] m) { y, m = Dropout<ratio=0.75>(x) }"
    y, mask = run(upgraded(model_at(6, text), 13), x=np.ones(999, np.float32))
    np.testing.assert_array_equal(y, mask * 4)
    assert 0.1 < mask.mean() < 0.4
    assert refusal(model_at(6, text), 11).blockers[0].hint == "use --opset 12 or higher"


BATCH_NORM = """g (float[2,3] x, float[3] p) => (float[] {returned}) {{
    a = Abs(p) b = Abs(p)
    {outputs} = BatchNormalization<is_test={is_test}, consumed_inputs=[0]>(x, p, p, a, b) }}"""


@pytest.mark.parametrize("is_test", [0, 1])
def test_batch_normalization_keeps_its_mode(is_test):
    text = BATCH_NORM.format(returned="y", outputs="y, m, v, sm, sv", is_test=is_test)
    p = np.array([1, 2, 3], np.float32)
    mean, variance = (p, p) if is_test else (X.mean(0), X.var(0))
    expected = (X - mean) / np.sqrt(variance + 1e-5) * p + p
    assert_outputs(upgraded(model_at(1, text), 15), [expected], 1e-4, x=X, p=p)


@pytest.mark.parametrize(
    ("returned", "outputs", "is_test"), [("m", "y, m, v, sm, sv", 1), ("y", "y", 0)]
)
def test_batch_normalization_whose_outputs_contradict_its_mode(returned, outputs, is_test):
    text = BATCH_NORM.format(returned=returned, outputs=outputs, is_test=is_test)
    assert refusal(model_at(1, text), 9).nearest_opset == 6


@pytest.mark.parametrize("target", [7, 13])
def test_upsample(target):
    text = """g (float[1,1,2,3] x) => (float[1,1,4,9] y) {
        y = Upsample<height_scale=2.0, width_scale=3.0, mode="nearest">(x) }"""
    x = X[None, None]
    assert_outputs(upgraded(model_at(1, text), target), [x.repeat(2, 2).repeat(3, 3)], x=x)
    bilinear = upgraded(model_at(1, text.replace("nearest", "bilinear")), 7)
    assert attributes(bilinear, "Upsample")["mode"] == b"linear"


@pytest.mark.parametrize("path", [(13,), (6, 13)])
def test_clip_1_has_no_float32_limit(path):
    model = model_at(1, "g (double[2] x) => (double[2] y) { y = Clip<min=0.5>(x) }")
    for target in path:
        model = upgraded(model, target)
    assert_outputs(model, [np.array([0.5, 1e300])], x=np.array([0, 1e300]))
