"""The chains with which exporters compute amounts, and what the report says of those that stay."""

import numpy as np
import pytest

from padcli._analysis.analysis import Analysis
from padcli._fold import computed_pads
from padcli._ir.from_proto import index_model
from padcli.errors import RefusedError, UsageError
from tests.fold.harness import fold, fold_only
from tests.support import parse

TORCH = """g (float[%s] x) => (float[A,B,C] y) <int64[1] six = {6}, int64[1] zero = {0},
    int64[1] last = {-1}, int64[1] front = {-9223372036854775807}, int64[2] pairs = {-1,2},
    int64[1] four = {4}, float[1,1,2] w = {1,2}> {
    s = Shape(x)  width = Gather(s, last)  over = Mod(width, four)  missing = Sub(four, over)
    given = Concat<axis=0>(zero, missing)  count = Shape(given)  rest = Sub(six, count)
    zeros = ConstantOfShape<value = int64[1] {0}>(rest)  all = Concat<axis=0>(given, zeros)
    a = Reshape(all, pairs)  b = Slice(a, last, front, zero, last)  c = Transpose<perm=[1,0]>(b)
    d = Reshape(c, last)  p = Cast<to=7>(d)  t = Pad(x, p)  y = Conv(t, w) }"""


@pytest.mark.parametrize("shape", ["2,1,5", "batch,1,5"])
def test_the_torch_chain_folds_and_the_pad_goes_into_conv(shape):
    folded = fold(TORCH % shape, 13, rtol=1e-6)
    assert folded.ops == ["Conv"]
    assert list(folded.stored) == ["w"]


def test_amounts_that_depend_on_a_dynamic_size_lose_only_their_constant_parts():
    folded = fold(TORCH % "batch,1,width", 13)
    assert {"Cast", "ConstantOfShape"}.isdisjoint(folded.ops)
    assert folded.why.reason == "amounts depend on dimension width of input x"
    assert folded.why.hint == "pin it with --dim width=N"
    assert [node.output.name for node in computed_pads(index_model(folded.model))] == ["t"]


def test_an_unnamed_size_is_pinned_by_shape():
    assert fold(TORCH % "2,1,?", 13).why.hint == "pin it with --input-shape x:2,1,N"


def test_a_size_is_traced_back_through_a_conv():
    folded = fold("""g (float[batch,1,width] x) => (float[A,B,C] y)
        <float[1,1,2] w = {1,2}, int64[5] zeros = {0,0,0,0,0}> {
        c = Conv(x, w)  s = Shape<start=2>(c)  p = Concat<axis=0>(zeros, s)  y = Pad(c, p) }""")
    assert folded.why.hint == "pin it with --dim width=N"


def test_no_pin_helps_amounts_that_depend_on_data():
    folded = fold("""g (float[N] x) => (float[A] y) <int64[1] zero = {0}> {
        i = NonZero(x)  s = Shape<start=1>(i)  p = Concat<axis=0>(zero, s)  y = Pad(x, p) }""")
    assert (folded.why.reason, folded.why.hint) == ("amounts depend on the values of input x", None)


def test_one_folded_pad_makes_the_next_shape_known():
    folded = fold("""g (float[2] x) => (float[18] y) {
        s = Shape(x)  p = Concat<axis=0>(s, s)  t = Pad<mode="edge">(x, p)
        r = Shape(t)  q = Concat<axis=0>(r, r)  y = Pad(t, q) }""")
    assert [array.tolist() for array in folded.stored.values()] == [[2, 2], [6, 6]]
    assert not computed_pads(index_model(folded.model))


@pytest.mark.parametrize(
    "steps",
    [
        "k = Concat<axis=0>(n, two, three)  t = Reshape(x, k)",
        "k = Concat<axis=0>(n, three)  t = ConstantOfShape(k)",
        "k = Concat<axis=0>(n, two, three)  t = Expand(unit, k)",
        "k = Concat<axis=0>(n, zero, zero, less)  t = Pad(x, k)",
        "k = Concat<axis=0>(n, three)  t = CenterCropPad(x, k)",
        "k = Concat<axis=0>(n, three)  t = Resize(x, , , k)",
        "k = Concat<axis=0>(n, three)  t = Tile(unit, k)",
        "k = Concat<axis=0>(n, three)  z = Concat<axis=0>(zero, zero)  t = Slice(x, z, k)",
        """k = Concat<axis=0>(n, three)  e = Equal(k, last)  c = Where(e, two, k)
           t = Expand(unit, c)""",
        """h = Div(s, two)  f = Cast<to=1>(h)  g = Floor(f)  k = Cast<to=7>(g)
           t = ConstantOfShape(k)""",
    ],
)
def test_a_known_size_survives_beside_an_unknown_one(steps):
    folded = fold(f"""g (float[N,6] x) => (int32[1] y) <int64[1] zero = {{0}}, int64[1] two = {{2}},
        int64[1] three = {{3}}, int64[1] less = {{-3}}, int64[1] last = {{-1}},
        float[1,1] unit = {{1}}> {{ s = Shape(x)  n = Gather(s, zero)  {steps}
        r = Shape(t)  m = Gather(r, last)  y = Cast<to=6>(m) }}""")
    assert "Cast" not in folded.ops


def test_equal_labels_prove_nothing():
    text = """g (float[N] a, float[N] b) => (float[1] y) {
        s = Shape(a)  t = Shape(b)  d = Sub(s, t)  y = Cast<to=1>(d) }"""
    assert fold(text, feeds=[{"b": np.zeros(9, np.float32)}]).is_unchanged


def test_small_constants_that_follow_from_a_fold_go_too():
    folded = fold("""g (float[6] x) => (float[2,3] y) <float k = {2}, int64[1] zero = {0},
        int64[1] rest = {-1}> { n = Cast<to=7>(k)  u = Unsqueeze(n, zero)
        s = Concat<axis=0>(u, rest)  y = Reshape(x, s) }""")
    assert folded.ops == ["Reshape"]


def test_chains_that_touch_none_of_the_three_operators_stay():
    assert fold(
        """g (float[2,3] x) => (float[2,3] y) { s = Shape(x)  y = Reshape(x, s) }"""
    ).is_unchanged


def test_ops_limits_what_is_touched():
    text = """g () => (float[3] y, float[3] z) <float[1] c = {1}, int32[2] k = {1,1},
        int64[2] q = {2,0}> { p = Cast<to=7>(k)  y = Pad(c, p)  z = Pad(c, q) }"""
    folded = fold(text, ops=["Pad"])
    assert folded.ops == ["Cast", "Pad"]
    assert {group.hint for group in folded.report.left} == {"add Cast to --ops"}
    assert fold(text, ops=["Cast"]).ops == ["Pad", "Pad"]
    with pytest.raises(UsageError, match="Conv"):
        fold(text, ops=["Conv"])


def test_analysis_edits_nothing():
    model = parse(TORCH % "batch,1,5", 13)
    graph = index_model(model)
    Analysis().run(graph)
    assert graph.main.values["p"].const_value.tolist() == [0, 0, 0, 0, 0, 3]
    assert graph.main.values["y"].shape == (None, 1, 7)
    assert graph.main.values["s"].const_value is None
    assert not graph.main.is_edited


INVALID = [
    ("int64[2] p = {1,1}", "Pad(x, p)", "needs 4 amounts"),
    ("int64[2,2] p = {1,1,1,1}", "Pad(x, p)", "1-D"),
    ("int32[4] p = {1,1,1,1}", "Pad(x, p)", "int64"),
    ("int64[4] p = {0,0,0,0}", 'Pad<mode="symmetric">(x, p)', "symmetric"),
    ("int64[4] p = {0,-2,0,-2}", "Pad(x, p)", "negative"),
    ("int64[4] p = {0,-3,0,1}", 'Pad<mode="edge">(x, p)', "no element left"),
    ("int64[2] p = {0,0}, int64[1] a = {2}", "Pad(x, p, , a)", "out of range"),
    ("int64[4] p = {1,1,1,1}, int64[2] a = {1,-1}", "Pad(x, p, , a)", "more than once"),
    ("int64[4] p = {1,1,1,1}, double v = {0}", "Pad(x, p, v)", "element type"),
    ("int64[4] p = {1,1,1,1}, float[2] v = {0,0}", "Pad(x, p, v)", "one element"),
    ("int64[1] s = {3}", "CenterCropPad(x, s)", "one size per axis"),
    ("int64[2] s = {3,-1}", "CenterCropPad(x, s)", "negative"),
    ("int64[1] s = {3}", "CenterCropPad<axes=[-3]>(x, s)", "out of range"),
    ("int64 k = {0}", "Cast<to=14>(x)", "complex"),
    ("int64 k = {0}", "Cast<to=0>(x)", "element type"),
    ("int64 k = {0}", "Cast<to=99999999999>(x)", "element type"),
]


@pytest.mark.parametrize("is_constant", [False, True])
@pytest.mark.parametrize(("settings", "node", "rule"), INVALID)
def test_an_invalid_node_is_refused_by_name(settings, node, rule, is_constant):
    inputs, data = ("", ", float[2,3] x = {1,2,3,4,5,6}") if is_constant else ("float[N,3] x", "")
    model = parse(f"g ({inputs}) => (float[A,B] y) <{settings}{data}> {{ y = {node} }}", 21)
    model.graph.node[0].name = "culprit"
    with pytest.raises(RefusedError, match=f"node culprit is invalid: .*{rule}"):
        fold_only(model)


@pytest.mark.parametrize(("settings", "node", "rule"), INVALID)
def test_an_invalid_node_in_a_branch_is_left_with_a_warning(settings, node, rule):
    folded = fold_only(
        parse(f"""g (float[2,3] x, bool b) => (float[A,B] y) <{settings}> {{ y = If(b) <
            then_branch = one () => (float[A,B] r) {{ r = {node} }},
            else_branch = two () => (float[A,B] s) {{ s = Neg(x) }}> }}""")
    )
    assert folded.is_unchanged
    (warning,) = folded.report.warnings
    assert "then_branch > r" in warning
    assert rule in warning


@pytest.mark.parametrize("is_called", [True, False])
def test_an_invalid_node_in_a_function_is_refused_if_it_is_sure_to_run(is_called):
    text = f"""g (float[2] x) => (float[N] y) {{ y = {"local.F" if is_called else "Neg"}(x) }}
        <domain: "local", opset_import: ["" : 18]>
        F (a) => (r) {{ p = Constant<value_ints=[1,1,1]>()  r = Pad(a, p) }}"""
    if is_called:
        with pytest.raises(RefusedError, match="function F > r"):
            fold_only(parse(text, local=1))
    else:
        assert fold_only(parse(text, local=1)).report.warnings


def test_the_length_of_run_time_amounts_is_checked():
    with pytest.raises(RefusedError, match="needs 4 amounts"):
        fold_only(parse("g (float[2,3] x, int64[6] p) => (float[A,B] y) { y = Pad(x, p) }"))


def test_an_invalid_step_of_a_chain_is_refused():
    model = parse("""g (float[3] x) => (float[A] y) <int64[2] k = {1,2}, int64[2] i = {0,2}> {
        p = Gather(k, i)  y = Pad(x, p) }""")
    with pytest.raises(RefusedError, match="Gather node p is invalid: index 2"):
        fold_only(model)


def test_an_undefined_step_of_a_chain_leaves_the_pad():
    model = parse("""g (float[3] x) => (float[A] y) <int64[2] k = {1,0}> {
        p = Div(k, k)  y = Pad(x, p) }""")
    assert "Div: it divides by zero" in fold_only(model).why.reason
