"""Refusals, constants, bodies, functions, imports and the IR version."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from padcli._ir.from_proto import index_model
from padcli._legalize.nearest_opset import lowest_opset
from padcli.errors import UsageError
from padcli.reports import OpsetLimit
from tests.downgrade.cases import CUBE, IMAGE, MATRIX, ints
from tests.downgrade.harness import (
    SIZES,
    assert_same,
    copy_of,
    downgraded,
    graph_at,
    model_at,
    operators,
    pinned,
    random_feeds,
    refusal,
    with_report,
)
from tests.support import run


def check(model, target, tolerance=0.0, **options):
    result = downgraded(model, target, **options)
    for sizes in SIZES:
        assert_same(model, result, random_feeds(model, sizes), tolerance)
    return result


@pytest.mark.parametrize(
    ("source", "inputs", "body", "nearest", "words"),
    [
        (18, f"{CUBE}, int64[1] a", "y = ReduceMean(x, a)", 18, "axes must be constant"),
        (13, f"{MATRIX}, int64[4] p", "y = Pad(x, p)", 11, "amounts must be constant"),
        (
            18,
            f"{IMAGE}, float[4] s",
            'y = Resize<mode="linear", antialias=1>(x, "", s)',
            18,
            "antialias",
        ),
        (16, f"{IMAGE}, float[1,4] r, int64[1] i", "y = RoiAlign(x, r, i)", 16, "half_pixel"),
        (18, "float[4] x, int64[4] i", 'y = ScatterElements<reduction="add">(x, i, x)', 16, "add"),
        (13, f"{CUBE}, float r, bool on", "y = Dropout(x, r, on)", 12, "training_mode"),
        (19, CUBE, "y = Cast<to=17>(x)", 19, "float8e4m3fn"),
        (19, "string[2] x", "y = Equal(x, x)", 19, "string"),
        (18, "int32[2] x", "y = BitwiseAnd(x, x)", 18, "arrives at opset 18"),
        (13, "int64[5] x, int64[1] k", "y, z = TopK(x, k)", 11, "int64"),
    ],
)
def test_refusal_names_the_lowest_opset_that_works(source, inputs, body, nearest, words):
    model = graph_at(source, inputs, body)
    error = refusal(model, nearest - 1)
    assert words in error.blockers[0].reason
    assert error.nearest_opset == refusal(model, 7).nearest_opset == nearest
    downgraded(model, nearest)
    assert lowest_opset(index_model(copy_of(model))) == OpsetLimit(nearest, error.blockers)


def test_every_blocker_is_listed_and_grouped():
    body = "[one] y = ReduceMax(x, a) [two] z = ReduceMax(x, a) [three] u = Unsqueeze(x, a)"
    error = refusal(graph_at(18, f"{CUBE}, int64[1] a", body), 11)
    found = [(group.op, group.nodes) for group in error.blockers]
    assert found == [("ReduceMax", ("one", "two")), ("Unsqueeze", ("three",))]


def test_hint_to_fix_sizes_is_true():
    body = "s = Shape(x) k = Gather(s, i) y, z = TopK(x, k)"
    model = graph_at(13, MATRIX, body, ints(i=[1]))
    assert "--dim" in refusal(model, 9).blockers[0].hint
    assert operators(downgraded(pinned(model, SIZES[0]), 9)) == ["TopK"]


def test_overridable_initializer_is_not_constant():
    model = graph_at(13, f"{CUBE}, int64[1] a", "y = ReduceSum(x, a)", ints(a=[1]))
    assert "override" in refusal(model, 12).blockers[0].reason


def test_targets_out_of_range():
    model = graph_at(13, CUBE, "y = Relu(x)")
    with pytest.raises(UsageError, match="padcli upgrade"):
        with_report(model, 14)
    assert refusal(model, 6).nearest_opset == 7


def test_only_what_the_rewrites_made_dead_is_removed():
    body = """idle = Neg(x) rank = Shape(x) count = Size(rank) a = Range(one, count, one)
        [keep] y = ReduceMean(x, a)"""
    model = graph_at(18, CUBE, body, "int64 one = {1}, float spare = {2}")
    result, report = with_report(model, 7)
    assert operators(result) == ["Neg", "ReduceMean"]
    assert [tensor.name for tensor in result.graph.initializer] == ["spare"]
    assert report.rewrites == {"ReduceMean 18 to 13": 1}


def test_the_last_node_of_an_expansion_keeps_name_and_notes():
    model = graph_at(20, CUBE, "[act] y = Gelu(x)")
    model.graph.node[0].doc_string = "note"
    model.graph.node[0].metadata_props.add(key="k", value="v")
    result, report = with_report(model, 11)
    last = result.graph.node[-1]
    assert (last.name, last.doc_string, last.output) == ("act", "note", ["y"])
    assert last.metadata_props[0].value == "v"
    assert report.rewrites == {"Gelu expanded": 1}


def test_bodies_see_outer_constants():
    body = """y = If(c) <
        then_branch = t () => (float[?,?] r) {r = ReduceMax<keepdims=0>(x, a)},
        else_branch = e () => (float[?,?] r) {m = Mish(x) r = ReduceSum<keepdims=0>(m, a)}>"""
    model = graph_at(18, f"{CUBE}, bool c", body, ints(a=[-2]))
    result = downgraded(model, 7)
    assert not result.graph.initializer
    for c in (True, False):
        assert_same(model, result, random_feeds(model, SIZES[0]) | {"c": np.array(c)}, 1e-5)


def test_unproven_type_gives_a_warning():
    text = "g (float[2] x) => (int64[1] y) {c = my.Op(x) [r] r = Relu(c) y = Shape(r)}"
    _, report = with_report(model_at(14, text, my=1), 13)
    assert "Relu node r: the element type is unknown" in report.warnings[0]


FUNCTIONS = """g (float[N,H,W] x) => (float[?,?,?] y, float[?,?,?] z, float[?,?,?] u)
    <int64[1] a = {1}, int64[1] b = {-1}> {
        [first] y, u = my.Outer(x, a)
        [second] z, spare = my.Outer<slope=0.5>(x, b)
    }
    <domain: "my", opset_import: ["" : 20, "my" : 1]>
    Outer<slope: float = 0.25>(x, axes) => (y, same) {
        [inner] t = my.Inner<slope: float = @slope>(x)
        y = ReduceMean(t, axes)
        same = Identity(x)
    }
    <domain: "my", opset_import: ["" : 20]>
    Inner<slope>(x) => (y) {t = Gelu(x) [leaky] y = LeakyRelu<alpha: float = @slope>(t)}"""


@pytest.mark.parametrize(
    ("target", "most", "ir_version", "keeps"),
    [(17, None, 8, True), (13, None, 7, False), (13, 8, 7, None), (9, None, 4, False)],
)
def test_functions_are_inlined_only_for_the_ir_version(target, most, ir_version, keeps):
    result = check(model_at(20, FUNCTIONS, my=1), target, 1e-5, ir_version=most)
    assert bool(result.functions) == (keeps is not False)
    assert result.ir_version == (8 if result.functions else ir_version)
    assert ("my" in [entry.domain for entry in result.opset_import]) == bool(result.functions)
    names = [node.name for node in result.graph.node if node.name]
    assert len(names) == len(set(names))


def test_a_constant_that_a_function_returns_is_found_by_inlining():
    text = """g (float[N,H,W] x) => (float[?,?,?] y) {a = my.Axes() y = ReduceMax(x, a)}
        <domain: "my", opset_import: ["" : 18]> Axes() => (a) {a = Constant<value_ints=[1]>()}"""
    assert operators(check(model_at(18, text, my=1), 17)) == ["ReduceMax"]


def test_an_uncalled_function_does_not_block():
    text = """g (float[N] x) => (float[N] y) {y = Relu(x)}
        <domain: "my", opset_import: ["" : 18]> Idle(x, a) => (y) {y = ReduceMax(x, a)}"""
    result, report = with_report(model_at(18, text, my=1), 17)
    assert not result.functions
    assert "Idle was removed" in report.warnings[0]


def test_overloads_and_defaults_go_with_the_ir_version():
    text = """g (float[N] x) => (float[N] y) {t = my.F:a(x) y = my.F:b(t)}
        <domain: "my", overload: "a", opset_import: ["" : 17]>
        F<k: float = 0.5>(x) => (y) {y = LeakyRelu<alpha: float = @k>(x)}
        <domain: "my", overload: "b", opset_import: ["" : 17]> F(x) => (y) {y = Neg(x)}"""
    result = check(model_at(17, text, 10, my=1), None, ir_version=8)
    assert result.ir_version == 8
    assert [(f.overload, len(f.attribute_proto)) for f in result.functions] == [("", 0)] * 2


def test_same_opset_lowers_ir_version_and_drops_unused_imports():
    model = model_at(13, "g (float[N] x) => (float[N] y) {y = Relu(x)}", 10, **{"ai.onnx.ml": 5})
    result = check(model, 13)
    assert (result.ir_version, len(result.opset_import)) == (7, 1)
    assert with_report(result, 13)[0] == result
    assert downgraded(model, None, ir_version=9).ir_version == 9
    assert "--opset 11" in str(refusal(model, None, ir_version=6))


def test_used_ml_import_is_lowered_to_the_same_operators():
    text = "g (float[N] x) => (float[N] y) {y = ai.onnx.ml.Binarizer(x)}"
    result = check(model_at(21, text, **{"ai.onnx.ml": 5}), 11)
    assert (result.ir_version, result.opset_import[1].version) == (6, 1)


def test_ir_3_lists_weights_and_refuses_defaults():
    model = graph_at(13, "float[2] x", "y = Add(x, w)", "float[2] w = {1, 2}")
    assert downgraded(model, 8).ir_version == 4
    result = check(model, 8, ir_version=3)
    assert (result.ir_version, [entry.name for entry in result.graph.input]) == (3, ["x", "w"])
    model.graph.input.append(helper.make_tensor_value_info("w", onnx.TensorProto.FLOAT, [2]))
    assert "only a default" in str(refusal(model, 8, ir_version=3))


def test_a_type_holds_the_ir_version_up():
    model = model_at(17, "g (float[2] x, float8e5m2[2] spare) => (float[2] y) {y = Relu(x)}", 10)
    result, report = with_report(model, 13)
    assert result.ir_version == 9
    assert "float8e5m2" in report.warnings[0]
    assert "float8e5m2 needs 9" in str(refusal(model, 13, ir_version=8))


def test_sparse_tensors_become_dense():
    model = graph_at(13, "float[3] x", "c = Identity(x) s = Add(x, w) y = Add(s, c)")
    values, indices = numpy_helper.from_array(np.float32([5]), "w"), np.int64([1])
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(indices), [3])
    model.graph.sparse_initializer.append(sparse)
    model.graph.node[0].CopyFrom(helper.make_node("Constant", [], ["c"], sparse_value=sparse))
    result = downgraded(model, 10)
    assert result.ir_version == 5
    assert run(result, x=np.zeros(3, np.float32))[0].tolist() == [0, 10, 0]
