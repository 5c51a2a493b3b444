"""Refusals, and the forms that ONNX Runtime cannot judge for the fuzzer."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import padcli
from tests.lowering.harness import assert_same, lowered, model_of, operators, refusal
from tests.support import run

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


@pytest.mark.parametrize(
    ("inputs", "node", "words", "hint"),
    [
        ("float[T,1,2] x, float[1,2,2] w", "RNN<hidden_size=2>(x, w, w)", "unrolled", "--dim"),
        ("float[9999,1,2] x, float[1,2,2] w", "RNN<hidden_size=2>(x, w, w)", "9999 steps", ""),
        ("float[3] x, int64 a", "CumSum(x, a)", "axis must be constant", ""),
        ("float[1,9,1] x, int64 s, float[4] w", "STFT(x, s, w)", "frame_step must be", ""),
        ("float[3,3] x, int64[2,K] i", "GatherND(x, i)", "last axis of its indices", "--dim"),
        ("int32[1,1,2,2] x, float[1,1,1,2] p", "GridSample(x, p)", "not floating", ""),
        ("float[2,2] x, int64[2] i", "GatherElements(x, i)", "rank 1, not 2", ""),
        ("float[2] x", "com.microsoft.Attention<num_heads=1>(x, x)", "rank 1, not 3", ""),
        ("float[3] x", "com.microsoft.BiasGelu(x)", "lacks its input bias", ""),
        ("float[3] x", "com.microsoft.Gelu(x, x)", "input number 2", ""),
        ("float[3] x", "com.microsoft.Gelu<novel=1>(x)", "attribute novel", ""),
        ("float[3] x", 'com.microsoft.QuickGelu<alpha="1">(x)', "not of type float", ""),
        ("float[3,3] x", 'com.microsoft.FusedGemm<activation="Cos">(x, x)', "activation Cos", ""),
        ("float[1,2,4] x", "com.microsoft.MultiHeadAttention(x, x, x)", "num_heads", ""),
        (
            "float[1,2,4] x, float[4,12] w",
            "com.microsoft.Attention<num_heads=2, do_rotary=1>(x, w)",
            "do_rotary 1",
            "",
        ),
        (
            "float[1,16] x, uint8[1,1,8] w, float[1] s",
            "com.microsoft.MatMulNBits<K=16, N=1, block_size=16>(x, w, s)",
            "weights must be constant",
            "",
        ),
    ],
)
def test_what_has_no_exact_form_is_refused_by_name(inputs, node, words, hint):
    op = node.partition("(")[0].partition("<")[0]
    output = "int32" if inputs.startswith("int32") else "float"
    blocker = refusal(model_of(f"g ({inputs}) => ({output}[] y) {{y = {node}}}"), op)
    assert blocker.op == op
    assert words in blocker.reason
    assert hint in (blocker.hint or "")


def test_a_used_output_without_a_rule_is_refused():
    model = model_of(
        """g (float[1,1,4] x, float[4] w) => (float[1,1,1] mean) {
            y, mean = com.microsoft.SkipLayerNormalization(x, x, w)
        }"""
    )
    assert "output number 2" in refusal(model, "com.microsoft.SkipLayerNormalization").reason


def test_packed_weights_of_the_wrong_size_are_refused():
    model = model_of(
        """g (float[1,32] x) => (float[1,3] y) {
            y = com.microsoft.MatMulNBits<K=32, N=3, block_size=16>(x, w, s)
        }""",
        w=np.zeros((3, 1, 8), np.uint8),
        s=floats(3, 2),
    )
    assert "do not fit" in refusal(model, "com.microsoft.MatMulNBits").reason


def test_col2im_with_dilations_on_three_axes_follows_the_specification():
    model = model_of(
        """g (float[2,8,18] x) => (float[2,1,5,4,5] y)
        <int64[3] image = {5, 4, 5}, int64[3] block = {2, 2, 2}> {
            y = Col2Im<dilations=[2,2,1], strides=[1,1,2], pads=[0,0,1,0,0,0]>(x, image, block)
        }""",
        opset=18,
    )
    x, report = floats(2, 8, 18), lowered(model, "Col2Im")
    (expected,) = ReferenceEvaluator(model).run(None, {"x": x})
    np.testing.assert_allclose(run(report.model, x=x)[0], expected, atol=1e-5)
    assert "kernel" in report.caveats


def test_an_lstm_with_the_batch_first():
    """ONNX Runtime has no such layout, so the same LSTM runs on transposed data."""
    weights = {"w": floats(2, 8, 3), "r": floats(2, 8, 2)}
    text = """g (float[{x}] x, float[{h}] h) => (float[{y}] y, float[{h}] last) {{
        y, last = LSTM<hidden_size=2, direction="bidirectional", layout={layout}>(
            x, w, r, "", "", h)
    }}"""
    batch_first = model_of(text.format(x="5,4,3", h="5,2,2", y="5,4,2,2", layout=1), **weights)
    time_first = model_of(text.format(x="4,5,3", h="2,5,2", y="4,2,5,2", layout=0), **weights)
    x, h = floats(4, 5, 3), floats(2, 5, 2)
    y, last = run(time_first, x=x, h=h)
    got = run(lowered(batch_first, "LSTM").model, x=x.swapaxes(0, 1), h=h.swapaxes(0, 1))
    np.testing.assert_allclose(got[0], y.transpose(2, 0, 1, 3), atol=1e-5)
    np.testing.assert_allclose(got[1], last.swapaxes(0, 1), atol=1e-5)


def test_an_index_beyond_the_range_of_a_float_is_counted_in_integers():
    side = 4099  # its square is odd, and above 2**24
    model = model_of(
        f"g (bool[{side},{side}] x, int64[1,2] i) => (bool[1] y) {{y = GatherND(x, i)}}"
    )
    x = np.zeros((side, side), bool)
    x[-1, -2] = True
    assert run(lowered(model, "GatherND").model, x=x, i=np.array([[-1, -2]]))[0].item()


def test_fixed_sizes_need_no_comparison_and_no_shape_arithmetic():
    model = model_of(
        """g (float[2,3,5,7] x, float[2,4,4,2] p) => (float[2,3,4,4] y) {
            y = GridSample<mode="bicubic", padding_mode="reflection">(x, p)
        }"""
    )
    result = lowered(model, "GridSample").model
    plain = "Add Cast Clip Div Floor Gather Min Mul Reshape Sub Transpose"
    assert operators(result) <= set(plain.split())
    assert_same(model, result, 1e-4, x=floats(2, 3, 5, 7), p=floats(2, 4, 4, 2))


def test_a_fused_operator_keeps_the_standard_one_that_the_target_has():
    model = model_of(
        """g (float[1,2,4] x, float[4] w) => (float[1,2,4] y) {
            y = com.microsoft.SkipLayerNormalization(x, x, w)
        }"""
    )
    result = lowered(model, "com.microsoft.SkipLayerNormalization").model
    assert operators(result) == {"Add", "LayerNormalization"}


@pytest.mark.parametrize(("command", "opset"), [(padcli.downgrade, 11), (padcli.upgrade, 18)])
def test_the_runtimes_layer_normalization_from_before_opset_17(command, opset):
    model = model_of(
        "g (float[2,4] x, float[4] w) => (float[2,4] y) {y = LayerNormalization(x, w, w)}", opset=14
    )
    result = command(model, opset=opset, verify=False).model
    assert_same(model, result, 1e-5, x=floats(2, 4), w=floats(4))
