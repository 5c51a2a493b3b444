"""Bodies, names, imports, IR versions, declared shapes, and what the caller is told."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from padcli._ir.from_proto import index_model
from padcli._legalize import passes
from padcli._legalize.nearest_opset import highest_opset
from padcli._spec.versions import newest_target
from padcli.errors import UsageError
from padcli.reports import NodeGroup, OpsetLimit, Unrunnable
from tests.support import run
from tests.upgrade.harness import (
    assert_outputs,
    assert_same,
    model_at,
    noise,
    ops,
    refusal,
    upgraded,
    with_report,
)

X = noise(2, 3, 4)
MICROSOFT = {"com.microsoft": 1}
SQUEEZE = "g (float[1,2] x) => (float[2] y) { y = Squeeze<axes=[0]>(x) }"


def test_same_opset_changes_nothing():
    model = model_at(8, SQUEEZE, ir_version=3)
    result, report = with_report(model, 8)
    assert (result, report.rewrites) == (model, {})


def test_lower_target_names_the_other_command():
    with pytest.raises(UsageError, match="padcli downgrade"):
        with_report(model_at(11, SQUEEZE), 10)


def test_report_counts_nodes_by_step():
    text = """g (float[2,3,4] x) => (float[] y) {
        a = Pad<pads=[0,0,0,0,0,1]>(x)
        b = Pad<pads=[0,0,0,0,0,1]>(a)
        c = Softmax<axis=-1>(b)
        y = Softmax(c) }"""
    result, report = with_report(model_at(10, text), 18)
    assert report.rewrites == {"Pad 2 to 11": 2, "Softmax 11 to 13": 1}
    assert (report.source_opset, report.target_opset) == (10, 18)
    assert (report.source_ir_version, report.target_ir_version) == (5, 8)
    assert [node.op_type for node in result.graph.node].count("Constant") == 1


def test_types_are_not_inferred_without_need(monkeypatch):
    monkeypatch.delattr(passes, "analyze_and_specialize")
    assert with_report(model_at(11, SQUEEZE), 18)[1].rewrites == {"Squeeze 11 to 13": 1}


def test_weights_are_not_read():
    model = model_at(10, "g (float[2,2] x) => (float[] y) { t = MatMul(x, w) y = Clip(t) }")
    weight = model.graph.initializer.add(name="w", data_type=TensorProto.FLOAT, dims=[2, 2])
    weight.data_location = TensorProto.EXTERNAL
    weight.external_data.add(key="location", value="missing.bin")
    assert with_report(model, 18)[0].graph.initializer == [weight]


def test_bodies_at_any_depth_with_names_that_repeat():
    text = """g (float[2,3,4] x, bool c) => (float[] y) <int64 n={2}> {
        constant = Softmax(x)
        y = Loop(n, "", x) <body = loop (int64 i, bool go, float[] v) => (bool on, float[] w) {
            on = Identity(go)
            w = If(c) <
                then_branch = a () => (float[] r) {
                    constant_1 = Clip<min=0.1>(v)
                    r = Add(constant_1, constant) },
                else_branch = b () => (float[] r) {
                    constant_1 = Clip<max=0.1>(constant)
                    r = Softmax<axis=0>(constant_1) }>
        }> }"""
    for condition in (True, False):
        assert_same(model_at(10, text), 13, x=X, c=np.array(condition))


@pytest.mark.parametrize(
    ("declared", "after", "returned"),
    [("<double[] t>", "Shape(p)", "int64"), ("", "Neg(p)", "double")],
)
def test_type_after_a_custom_operator_comes_from_declarations(declared, after, returned):
    text = f"""g (double[2] x) => ({returned}[] y) {declared} {{
        zero = Constant<value=int32 {{0}}>()
        t = com.microsoft.ExpandDims(x, zero)
        p = Pad<pads=[0,1,0,0], value=3.0>(t)
        y = {after} }}"""
    result = assert_same(model_at(10, text, **MICROSOFT), 11, x=np.ones(2))
    assert "CastLike" not in ops(result)


HIDDEN_TYPE = """g (double[2] x) => (float[] y) <int32 zero={0}> {
    t = com.microsoft.ExpandDims(x, zero)
    p = Pad<pads=[0,1,0,0], value=3.0>(t)
    y = Cast<to=1>(p) }"""


def test_unknown_type_needs_cast_like():
    model = model_at(10, HIDDEN_TYPE, **MICROSOFT)
    assert "CastLike" in ops(assert_same(model, 15, x=np.ones(2)))
    error = refusal(model, 14)
    assert error.nearest_opset == 10
    assert "--opset 15 or higher" in error.blockers[0].hint


BLOCKED = """g (float[2,3] x, float[3] p) => (float[3] a, float[3] b, float[] y) {
    [first] y1, m1, v1, s1, a = BatchNormalization(x, p, p, p, p)
    y2, m2, v2, s2, b = BatchNormalization(x, p, p, p, p)
    t = my.Op(x)
    c = Clip<min=0.0>(t)
    y = my.Op(c) }"""


def test_refusal_lists_every_node_and_a_target_that_really_works():
    model = model_at(9, BLOCKED, my=1)
    error = refusal(model, 18)
    assert [(group.op, group.nodes) for group in error.blockers] == [
        ("BatchNormalization", ("first", "y2"))
    ]
    assert "\n" not in str(error)
    # 13 would suit BatchNormalization, but there the Clip has no CastLike.
    assert error.nearest_opset == 10
    assert with_report(model, 10)[1].target_opset == 10
    assert [group.op for group in refusal(model, 14).blockers] == ["BatchNormalization", "Clip"]


def test_highest_opset():
    limit = highest_opset(index_model(model_at(9, BLOCKED, my=1)))
    assert (limit.opset, [group.op for group in limit.blockers]) == (10, ["Clip"])
    assert highest_opset(index_model(model_at(11, SQUEEZE))) == OpsetLimit(newest_target(), ())


@pytest.mark.parametrize(
    ("call", "opset"), [("GivenTensorFill(x)", 9), ("Gelu(x)", 17), ("Upsample(x, x)", 10)]
)
def test_operator_that_the_source_opset_lacks_is_refused(call, opset):
    error = refusal(model_at(opset, f"g (float[2] x) => (float[2] y) {{ y = {call} }}"), 20)
    reason = f"ONNX has no such operator at opset {opset}"
    assert error.blockers == (NodeGroup(call.split("(")[0], reason, ("y",)),)


@pytest.mark.parametrize(
    ("call", "target", "expected"),
    [
        ("RandomNormalLike(x)", 21, None),
        ("RandomNormalLike(x)", 23, Unrunnable(("RandomNormalLike",), 21)),
        ("Relu(x)", 29, Unrunnable((), 28)),
    ],
)
def test_targets_without_a_kernel_are_reported(call, target, expected):
    model = model_at(13, f"g (float[2] x) => (float[2] y) {{ y = {call} }}")
    assert with_report(model, target)[1].unrunnable == expected


def test_ir_version_is_never_lowered():
    assert upgraded(model_at(11, SQUEEZE, ir_version=9), 13).ir_version == 9


@pytest.mark.parametrize(("target", "inputs"), [(8, ["x", "w"]), (9, ["x"])])
def test_ir_3_weights_stay_constant(target, inputs):
    text = "g (float[2] x, float[2] w={1,2}) => (float[2] y) { y = Add(x, w) }"
    result = assert_same(model_at(7, text, ir_version=3), target, x=noise(2))
    assert [entry.name for entry in result.graph.input] == inputs


def test_ir_3_weights_of_a_body_stop_being_inputs():
    text = """g (bool c) => (float[1] y) { y = If(c) <
        then_branch = a (float[1] w={1}) => (float[1] r) { r = Neg(w) },
        else_branch = b (float[1] v={2}) => (float[1] s) { s = Neg(v) }> }"""
    result = upgraded(model_at(8, text, ir_version=3), 13)
    assert_outputs(result, [np.array([-2], np.float32)], c=np.array(False))


def test_overridable_initializer_steers_nothing():
    text = "g (float[5] x, float[1] s={2}) => (float[?] y) { y = Resize(x, s) }"
    assert_same(model_at(10, text), 13, x=noise(5), s=np.array([0.7], np.float32))


def test_ai_onnx_is_the_default_domain():
    model = model_at(11, SQUEEZE)
    expected = run(model, x=noise(1, 2))
    model.opset_import[0].domain = model.graph.node[0].domain = "ai.onnx"
    result, _ = with_report(model, 13)
    assert [(entry.domain, entry.version) for entry in result.opset_import] == [("ai.onnx", 13)]
    assert_outputs(result, expected, x=noise(1, 2))


def test_function_that_imports_ai_onnx():
    text = """g (float[1,2] x) => (float[2] y) { y = my.F(x) }
        <domain: "my", opset_import: ["ai.onnx": 11]> F (a) => (b) { b = Squeeze<axes=[0]>(a) }"""
    result, _ = with_report(model_at(11, text, 8, my=1), 13)
    assert [(i.domain, i.version) for i in result.functions[0].opset_import] == [("ai.onnx", 13)]
    assert ops(result) == ["F", "Squeeze"] and len(result.functions[0].node[-1].input) == 2


def test_other_domains_are_left_alone():
    text = """g (float[1,2] x) => (float[] y) {
        t = my.Squeeze<axes=[0]>(x)
        y = ai.onnx.ml.Binarizer(t) }"""
    model = model_at(11, text, my=1, **{"ai.onnx.ml": 1})
    result, _ = with_report(model, 21)
    assert result.graph == model.graph
    assert [entry.version for entry in result.opset_import] == [21, 1, 1]
    del model.opset_import[0]
    result, report = with_report(model, 21)
    assert (result, report.source_opset) == (model, None)


def test_body_of_a_custom_operator_is_upgraded():
    text = """g (float[1,2] x) => (float[] y) {
        y = my.Run<body = b () => (float[2] r) { r = Squeeze<axes=[0]>(x) }>() }"""
    assert with_report(model_at(11, text, my=1), 13)[1].rewrites == {"Squeeze 11 to 13": 1}


def test_names_and_notes_survive():
    model = model_at(11, "g (float[2,3,4] x) => (float[2,3,4] y) { [soft] y = Softmax(x) }", 10)
    model.graph.node[0].doc_string = "note"
    model.graph.node[0].metadata_props.add(key="k", value="v")
    values = numpy_helper.from_array(np.ones(1, np.float32), "y_flatten")
    indices = numpy_helper.from_array(np.zeros(1, np.int64))
    model.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [3]))
    result = assert_same(model, 18, x=X)
    (kept,) = (node for node in result.graph.node if node.name == "soft")
    assert (kept.op_type, kept.doc_string, kept.metadata_props[0].value) == ("Softmax", "note", "v")
    assert result.graph.sparse_initializer == model.graph.sparse_initializer


def test_names_that_are_not_utf_8():
    model = model_at(11, "g (float[] QQ) => (float[] ZZ) { ZZ = Softmax(QQ) }")
    raw = model.SerializeToString().replace(b"QQ", b"\xff\xfe").replace(b"ZZ", b"\xfd\xfc")
    result, _ = with_report(onnx.ModelProto.FromString(raw), 13)
    raw = result.SerializeToString().replace(b"\xff\xfe", b"QQ").replace(b"\xfd\xfc", b"ZZ")
    assert_outputs(onnx.ModelProto.FromString(raw), run(model, QQ=X), QQ=X)


POOL = """g (float[1,1,{size}] x, bool c) => (float[1,1,3] y)
    <float[1,1,3] p, float[1,1,{size}] n> {{
    n = Neg(x)
    p = {op}<kernel_shape=[2], strides=[2], pads=[0,1], ceil_mode=1>(n)
    y = If(c) <then_branch = a () => (float[1,1,3] r) {{ r = Neg(p) }},
               else_branch = b () => (float[1,1,3] s) {{ s = Abs(p) }}> }}"""


@pytest.mark.parametrize("op", ["AveragePool", "LpPool", "MaxPool"])
def test_sizes_that_counted_a_dropped_window_are_cleared(op):
    model = model_at(18, POOL.format(op=op, size=4))
    result = upgraded(model, 22)
    assert [info.name for info in result.graph.value_info] == ["n"]
    dims = result.graph.output[0].type.tensor_type.shape.dim
    assert [dim.HasField("dim_value") for dim in dims] == [True, True, False]
    assert run(result, x=noise(1, 1, 4), c=np.array(True))[0].shape == (1, 1, 2)


def test_sizes_that_are_still_right_stay():
    model = model_at(18, POOL.format(op="MaxPool", size=5))
    assert upgraded(model, 22).graph == model.graph


def test_stale_sizes_are_cleared_through_functions_and_loops():
    text = """g (float[1,1,4] x) => (float[2,1,1,3] y) <float[1,1,3] p, int64 n={2}> {
        p = my.Pool(x)
        z, y = Loop(n, "", p) <body = b (int64 i, bool go, float[1,1,3] v)
            => (bool on, float[1,1,3] w, float[1,1,3] o) {
            on = Identity(go) w = Neg(v) o = Abs(v) }>
    }
    <domain: "my", opset_import: ["": 18]> Pool (a) => (b) {
        b = MaxPool<kernel_shape=[2], strides=[2], pads=[0,1], ceil_mode=1>(a) }"""
    result = upgraded(model_at(18, text, my=1), 22)
    assert run(result, x=noise(1, 1, 4))[0].shape == (2, 1, 1, 2)
