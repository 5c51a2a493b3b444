"""A proven size must be the one that ONNX Runtime gives, also where onnx's own rule is not."""

import numpy as np
import pytest

from padcli._analysis.analysis import Analysis
from padcli._ir.from_proto import index_model
from tests.fold.harness import made_up_inputs
from tests.support import parse, run

CONSTANTS = """float[1,1,3,3] w = {1,2,3,4,5,6,7,8,9}, int64[0] none = {}, int64[1] last = {-1},
    int64[1] largest = {9223372036854775807}, int64 one = {1}, int64 two = {2}, bool yes = {1},
    float[4] uneven = {1,1,2.3,0.7}, float[4] even = {1,1,2,0.5}, int64[2] parts = {3,7},
    float start = {0.6}, float limit = {5}, float delta = {0.1}, float[3] slope = {1,2,3}"""
GROW = """Loop(two, yes, x) <body = body (int64 i, bool go, float[A,B,C,D] a) => (bool more,
    float[E,F,G,H] b) { more = Identity(go)  b = Concat<axis=0>(a, a) }>"""
BRANCH = """If(yes) <then_branch = p () => (float[A,B,C,D] a) { a = Concat<axis=2>(x, x) },
    else_branch = q () => (float[1,1,10,10] b) { b = Neg(x) }>"""


def model_of(nodes, shape="1,1,10,10", opset=21):
    model = parse(f"g (float[{shape}] x) => (float y) <{CONSTANTS}> {{ {nodes} }}", opset, 10)
    model.graph.output[0].ClearField("type")
    return model


def proven(model):
    graph = index_model(model)
    Analysis().run(graph)
    return graph.main.outputs[0].shape


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("y = Resize(x, , even)", 21),
        ("y = Resize(x, even)", 10),
        ("y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=1>(x)", 11),
        ('y = Conv<auto_pad="SAME_UPPER", strides=[3,3]>(x, w)', 21),
        ("y = ConvTranspose<strides=[2,2], output_padding=[1,1]>(x, w)", 21),
        ("y = Unsqueeze<axes=[-2]>(x)", 9),
        ("y = Squeeze<axes=[-3]>(x)", 9),
        ("s = SplitToSequence<axis=2>(x)  y = SequenceAt(s, one)", 21),
        (f"y = {BRANCH}", 21),
    ],
)
def test_ordinary_shapes_are_proven_in_full(nodes, opset):
    model = model_of(nodes, opset=opset)
    assert proven(model) == run(model, **made_up_inputs(model))[0].shape


@pytest.mark.parametrize(
    ("nodes", "opset"),
    [
        ("y = Resize(x, , uneven)", 21),
        ("y = Resize(x, uneven)", 10),
        ('y = Upsample<scales=[1.0,1.0,2.6,1.3], mode="nearest">(x)', 7),
        ("y = MaxPool<kernel_shape=[1,1], strides=[2,5], ceil_mode=1>(x)", 11),
        ("y = MaxPool<kernel_shape=[11,12], strides=[3,3], ceil_mode=1>(x)", 22),
        ("y = MaxPool<kernel_shape=[3,3], strides=[2,2], ceil_mode=3>(x)", 21),
        ('y = MaxPool<kernel_shape=[2,2], dilations=[3,2], auto_pad="SAME_UPPER">(x)', 21),
        ('y = AveragePool<kernel_shape=[3,3], pads=[2,2,2,2], auto_pad="VALID">(x)', 21),
        ("y = ConvTranspose<output_shape=[12,9], strides=[1,1]>(x, w)", 21),
        ('y = ConvTranspose<auto_pad="SAME_UPPER", strides=[2,2], output_padding=[1,1]>(x, w)', 21),
        ("y = Range(start, limit, delta)", 21),
        ("y = Slice(x, last, largest, last, last)", 21),
        ("y = Squeeze(x, none)", 21),
        ("y = ReduceSum<noop_with_empty_axes=2>(x)", 21),
        ("y = NonZero(start)", 21),
        ("t = ReduceMax(x, last)  y = PRelu(t, slope)", 21),
        ("s = SplitToSequence<axis=2>(x, parts)  y = SequenceAt(s, one)", 21),
        ("s = SequenceConstruct(x)  t = SequenceInsert(s, w)  y = SequenceAt(t, one)", 21),
        (f"y = {GROW}", 21),
        (f"m = ReduceMax(x)  no = IsNaN(m)  y = {BRANCH.replace('yes', 'no')}", 21),
    ],
)
def test_no_wrong_size_is_proven(nodes, opset):
    model = model_of(nodes, opset=opset)
    shape, real = proven(model), run(model, **made_up_inputs(model))[0].shape
    assert shape is None or all(a in (None, b) for a, b in zip(shape, real, strict=True))


def test_a_scan_proves_the_shape_of_a_slice_but_not_of_its_state():
    model = parse("""g (float[4,3] x, float[3] s) => (float[3] y) {
        y = Scan<num_scan_inputs=1, body = body (float[9] state, float[9] row) => (float[9] next) {
            next = Add(state, row) }>(s, x) }""")
    graph = index_model(model)
    Analysis().run(graph)
    assert [value.shape for value in graph.main.first.subgraphs[0].inputs] == [None, (3,)]


def test_each_call_of_a_function_has_its_own_shape():
    text = """g (float[2,3] x) => (float[A,B] y) { t = local.F<axis=0>(x)  y = local.F<axis=1>(t) }
        <domain: "local", opset_import: ["" : 18]>
        F <axis> (a) => (r) { r = Concat<axis: int = @axis>(a, a) }"""
    model = parse(text, local=1)
    assert proven(model) == run(model, **made_up_inputs(model))[0].shape


def test_an_overridable_initializer_does_not_decide_a_shape():
    model = parse("""g (float[6] x, int64[2] s) => (float[A,B] y) <int64[2] s = {2,3}> {
        y = Reshape(x, s) }""")
    assert proven(model) == (None, None)
    assert run(model, x=np.zeros(6, np.float32), s=np.array([3, 2]))[0].shape == (3, 2)


@pytest.mark.parametrize(
    ("nodes", "shape"),
    [
        ("y = MaxPool<kernel_shape=[2,2], strides=[0,0]>(x)", "1,1,5,5"),
        ("y = Conv<strides=[1,0]>(x, w)", "1,1,5,5"),
        ("y = ConvTranspose(x, start)", "1,1,5,5"),
        ('y = Conv<auto_pad="SAME_UPPER", strides=[2,2]>(x, w)', "1,1,5,9223372036854775807"),
        ("y = Transpose<perm=[0,7]>(x)", "2,3"),
        ("y = DepthToSpace<blocksize=4294967296>(x)", "1,4,2,2"),
        ("y = GatherND<batch_dims=-5>(x, parts)", "2,2"),
        ("y, z = Split<num_outputs=4294967296>(x)", "4"),
        ("y = OneHot(parts, none, slope)", "1"),
        ('t = Neg(w)  y = Einsum<equation="i...,j...">(x, t)', "5,2,10"),
        ("s = Cast<to=7>(x)  y = Expand(w, s)", "1099511627776"),
    ],
)
def test_a_malformed_node_proves_nothing_and_does_no_harm(nodes, shape):
    assert not any(proven(model_of(nodes, shape)) or ())
