"""The shape rules for com.microsoft operators, against ONNX Runtime."""

import pytest

from padcli._analysis.symbolic import Assumptions
from padcli._analysis.symbolic.contrib import CONTRIB_RULES
from tests.sizes.harness import analysed, check_against_runtime, model_of

X = "float[a,b,16] x"
QUANTIZED = "uint8[a,b,4] x, float k, uint8 o"
HEADS = "s = Shape(x)  m = Gather(s, #1)  n = Cast<to=6>(m)  l = Sub(m, #1)  a = Gather(s, [0])"
HEADS += "e = Expand(l, a)  lengths = Cast<to=6>(e)"
# Inputs, lines before, and the rest of the line `y = com.microsoft.`.
CASES = [
    *[(X, "", f"{op}(x)") for op in ("FastGelu", "Gelu", "QuickGelu")],
    (X + ", float[16] w", "", "BiasGelu(x, w)"),
    (X + ", float[16] w", "", "SkipLayerNormalization(x, x, w)"),
    (X + ", float[16] w", "", "SkipSimplifiedLayerNormalization(x, x, w)"),
    (X + ", float k, uint8 o", "", "QuantizeLinear(x, k, o)"),
    (QUANTIZED, "", "DequantizeLinear(x, k, o)"),
    (QUANTIZED, "", "QLinearLeakyRelu(x, k, o, k, o)"),
    (QUANTIZED, "", "QLinearSigmoid(x, k, o, k, o)"),
    (QUANTIZED, "", "QLinearSoftmax<opset=13>(x, k, o, k, o)"),
    (QUANTIZED + ", uint8[2,1,1,1] z", "", "QLinearAdd(x, k, o, z, k, o, k, o)"),
    (QUANTIZED + ", uint8[2,1,1,1] z", "", "QLinearMul(x, k, o, z, k, o, k, o)"),
    (QUANTIZED + ", uint8[4,3] w", "", "MatMulIntegerToFloat(x, w, k, k)"),
    (X + ", uint8[16,3] w, float k", "", "DynamicQuantizeMatMul(x, w, k)"),
    (X + ", uint8[3,1,8] w, float[3] k", "", "MatMulNBits<K=16,N=3,bits=4,block_size=16>(x, w, k)"),
    (X + ", float[5,b] w", "", "FusedMatMul<transA=1, transB=1>(x, w)"),
    ("float[a,b] x, float[3,b] w", "", 'FusedGemm<transB=1, activation="Relu">(x, w)'),
    ("float[a,1,b] x, float[2,1,1] w", "", 'FusedConv<strides=[2], activation="Relu">(x, w)'),
    (
        "int64[a,b] i, uint8[12,8] w, float[12,1] k",
        "",
        "GatherBlockQuantized<block_size=16>(w, i, k)",
    ),
    (
        "int32[a,b] i, float[12,4] w, float[4] k",
        "",
        "EmbedLayerNormalization(i, , w, w, , k, k)",
    ),
    (X + ", float[16,12] w, float[12] k", "", "Attention<num_heads=2>(x, w, k)"),
    (
        X + ", float[16,14] w, float[14] k",
        "",
        "Attention<num_heads=2, qkv_hidden_sizes=[4,4,6]>(x, w, k)",
    ),
    (X + ", float[a,2,16] k, float[a,2,6] v", "", "MultiHeadAttention<num_heads=2>(x, k, v)"),
    (
        X + ", float[a,b,8] k",
        HEADS,
        "GroupQueryAttention<num_heads=2, kv_num_heads=1>(x, k, k, , , lengths, n)",
    ),
    (
        "float[a,b,32] x",
        HEADS,
        "GroupQueryAttention<num_heads=2, kv_num_heads=1>(x, , , , , lengths, n)",
    ),
    (X + ", float[9,4] w", "", "RotaryEmbedding(x, [0], w, w)"),
    (
        X + ", uint8[1,16,8] w, uint8[1,2,8] r, float[1] k, uint8[1] o",
        "",
        "DynamicQuantizeLSTM<hidden_size=2>(x, w, r, , , , , , k, o, k, o)",
    ),
]


@pytest.mark.parametrize(("inputs", "before", "call"), CASES)
def test_rules_give_the_real_sizes(inputs, before, call):
    more = {"Embed": ", y2", "Group": ", y2, y3"}.get(call[:5], "")
    model = model_of(inputs, f"{before} y{more} = com.microsoft.{call}", ["y"])
    assert check_against_runtime(model, (1, 3), Assumptions(equal_names=True)) == (4, True)


def test_every_rule_is_tried():
    tried = {call.partition("(")[0].partition("<")[0] for _, _, call in CASES}
    assert tried == set(CONTRIB_RULES)


@pytest.mark.parametrize(
    "call",
    [
        'MatMulNBits<N="x">(x)',
        "Attention<qkv_hidden_sizes=1>(x)",
        "FusedConv<kernel_shape=2>(x, x)",
    ],
)
def test_a_malformed_node_has_no_shape(call):
    graph, sizes = analysed(model_of(X, f"y = com.microsoft.{call}", ["y"]))
    assert sizes.shape(graph.outputs[0]) is None
