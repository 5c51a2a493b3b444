"""Local functions: bodies, attribute references, overloads and copies for each kind of call."""

import numpy as np
import pytest

from padcli.errors import BadModelError
from tests.support import run
from tests.upgrade.harness import (
    assert_outputs,
    assert_same,
    model_at,
    noise,
    refusal,
    upgraded,
    with_report,
)

X = noise(2, 3, 4)


def with_functions(opset, graph, *functions, ir_version=9):
    header = f'<domain: "my", opset_import: ["": {opset}, "my": 1]>'
    text = graph + "".join(f"\n{header} {function}" for function in functions)
    return model_at(opset, text, ir_version, my=1)


def names(model):
    return [function.name for function in model.functions]


def test_function_that_does_not_depend_on_its_calls_keeps_its_interface():
    model = with_functions(
        11,
        "g (float[2,3,4] x) => (float[] y) { t = my.F<a=0.5>(x) y = my.F<a=0.1>(t) }",
        "F <a> (x) => (y) { t = Unsqueeze<axes=[0]>(x) y = LeakyRelu<alpha: float = @a>(t) }",
    )
    (function,) = assert_same(model, 18, x=X).functions
    assert (function.attribute, function.opset_import[0].version) == (["a"], 18)


def test_reference_is_the_calls_value_or_the_default_or_absent():
    model = with_functions(
        11,
        """g (float[2,3,4] x) => (float[] a, float[] b, float[] c, float[] d) {
            a = my.F<k=2>(x) b = my.F(x) c = my.G(x) d = my.F<k=2>(b) }""",
        "F <k> (x) => (y) { y = Softmax<axis: int = @k>(x) }",
        "G <j: int = 0> (x) => (y) { y = my.F<k: int = @j>(x) }",
    )
    assert names(assert_same(model, 14, 1e-6, x=X)) == ["F", "G", "F_1", "F_2"]


def test_reference_in_a_branch_renames_a_mode():
    model = with_functions(
        16,
        """g (float[1,1,4,4] x, float[1,2,3,2] p, bool c) => (float[] a, float[] b) {
            a = my.F<m="bicubic">(x, p, c) b = my.F<m="bilinear">(x, p, c) }""",
        """F <m> (x, p, c) => (y) { y = If(c) <
            then_branch = t () => (float[] r) { r = GridSample<mode: string = @m>(x, p) },
            else_branch = e () => (float[] s) { s = Neg(x) }> }""",
    )
    assert_same(model, 20, 1e-6, x=noise(1, 1, 4, 4), p=noise(1, 2, 3, 2), c=np.array(True))


def test_one_copy_for_each_element_type_under_a_free_name():
    model = with_functions(
        10,
        """g (float[2] x, double[3] d) => (float[] a, double[] b) {
            a = my.F(x) t = my.F_1(d) b = my.F(t) }""",
        "F (x) => (y) { y = Pad<pads=[1,0], value=2.0>(x) }",
        "F_1 (x) => (y) { y = Neg(x) }",
    )
    assert names(assert_same(model, 13, x=noise(2), d=np.ones(3))) == ["F", "F_1", "F_2"]


def test_calls_that_differ_in_size_share_a_copy_that_suits_both():
    model = with_functions(
        11,
        "g (float[2,3,1] s, float[2,3,4] x) => (float[] a, float[] b) { a = my.F(s) b = my.F(x) }",
        "F (x) => (y) { y = Softmax(x) }",
    )
    assert names(assert_same(model, 13, s=noise(2, 3, 1), x=X)) == ["F"]


def test_argument_that_a_call_leaves_out():
    model = with_functions(
        13,
        """g (float[4] x) => (float[] a, float[] b) <int64[2] s={1,3}> {
            a = my.F(x) b = my.F(x, s) }""",
        "F (x, sizes) => (y) { y, z = Split(x, sizes) }",
    )
    x = noise(4)
    assert_outputs(upgraded(model, 18), [x[:2], x[:1]], x=x)


def test_overloads_are_different_functions():
    model = with_functions(
        11,
        "g (float[2,3,4] x) => (float[] y) { t = my.F(x) y = my.F(t) }",
        "F (x) => (y) { y = Softmax<axis=0>(x) }",
        "F (x) => (y) { y = ReduceSum<axes=[1]>(x) }",
        ir_version=10,
    )
    model.functions[1].overload = model.graph.node[1].overload = "sum"
    assert names(assert_same(model, 21, 1e-6, x=X)) == ["F", "F"]


def test_function_with_the_name_of_an_operator():
    model = with_functions(
        11,
        "g (float[2,3,4] x) => (float[] y) { y = my.Squeeze<axes=[0]>(x) }",
        "Squeeze <axes> (x) => (y) { y = ReduceMax<axes: ints = @axes>(x) }",
    )
    assert assert_same(model, 13, x=X).graph == model.graph


def test_function_starts_from_its_own_import():
    graph = "g (float[2,3,4] x) => (float[2,3,4] y) { y = my.F(x) }"
    model = with_functions(11, graph, "F (x) => (y) { y = Softmax(x) }")
    expected = run(model, x=X)
    model.opset_import[0].version = 13
    assert_outputs(upgraded(model, 14), expected, x=X)
    model.opset_import[0].version, model.functions[0].opset_import[0].version = 11, 13
    assert "above the target" in refusal(model, 12).blockers[0].reason


def test_graph_in_a_default_is_upgraded():
    model = with_functions(
        11,
        "g (bool c) => (float[1] y) { y = my.F(c) }",
        """F <branch: graph = b () => (float[1] r) {
                k = Constant<value=float {3}>() r = Unsqueeze<axes=[0]>(k) }>
            (c) => (y) { y = If<then_branch: graph = @branch, else_branch: graph = @branch>(c) }""",
    )
    assert_outputs(upgraded(model, 13), [np.array([3], np.float32)], c=np.array(True))


def test_uncalled_functions_are_upgraded_or_else_removed():
    model = with_functions(
        11,
        "g (float[2,3,4] x) => (float[] y) { y = my.Used<k=0>(x) }",
        "Used <k> (x) => (y) { y = Softmax<axis: int = @k>(x) }",
        "Plain (x) => (y) { y = Softmax(x) }",
        "Open <j> (x) => (y) { y = my.Used<k: int = @j>(x) }",
    )
    assert names(assert_same(model, 13, x=X)) == ["Used", "Plain"]
    assert any("function Open was removed" in line for line in with_report(model, 13)[1].warnings)


def test_call_that_omits_a_required_attribute():
    model = with_functions(
        11,
        "g (float[2] x) => (float[] y) { y = my.F(x) }",
        "F <k> (x) => (y) { y = Unsqueeze<axes: ints = @k>(x) }",
    )
    with pytest.raises(BadModelError, match="lacks its attribute axes"):
        with_report(model, 13)
