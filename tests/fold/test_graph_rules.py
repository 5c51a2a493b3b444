"""What counts as constant, where results are stored, and what is cleaned up."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.fold.harness import fold, fold_only, needs_opset
from tests.support import parse

BOTH_BRANCHES = [{"b": np.array(True)}, {"b": np.array(False)}]
THREE_PASSES = [{"n": np.array(3)}]
LOCAL = {"local": 1}
FUNCTION = '<domain: "local", opset_import: ["" : 21, "local" : 1]>'


def test_a_constant_pad_becomes_an_initializer():
    folded = fold("""g (float[4] x) => (float[4] y) <float[2] c = {1,2}, int64[2] p = {1,1}> {
        t = Pad<mode="edge">(c, p)  y = Add(x, t) }""")
    assert {name: array.tolist() for name, array in folded.stored.items()} == {"t": [1, 1, 2, 2]}
    assert folded.report.rewrites == {"Pad folded": 1}


def test_an_undefined_result_is_left_with_its_reason():
    folded = fold("g () => (int32[1] y) <float[1] c = {1e30}> { y = Cast<to=6>(c) }")
    assert folded.is_unchanged
    assert "out-of-range" in folded.why.reason


@pytest.mark.parametrize("name", ["c", "p", "v"])
def test_an_initializer_that_is_an_input_is_not_constant(name):
    kind = {"c": "float[2]", "p": "int64[2]", "v": "float"}[name]
    assert fold(f"""g ({kind} {name}) => (float[N] y)
        <float[2] c = {{1,2}}, int64[2] p = {{1,1}}, float v = {{3}}> {{ y = Pad(c, p, v) }}
        """).is_unchanged


def test_an_overridable_initializer_stays_when_its_reader_goes():
    folded = fold("""g (float[2] x, float v) => (float[2] y) <int64[2] p = {0,0}, float v = {3}> {
        y = Pad(x, p, v) }""")
    assert list(folded.stored) == ["v"]


def test_ir_3_lists_its_initializers_as_inputs():
    text = """g (int64[2] x, float[2] c) => (int64[2] y) <float[2] c = {1,2}> {
        t = Cast<to=7>(c)  y = Add(x, t) }"""
    assert [info.name for info in fold(text, 8, 3).model.graph.input] == ["x", "t"]


def test_a_body_in_ir_3_stores_integers_in_the_main_graph():
    text = """g (bool b, float[2] c) => (int64[2] y) <float[2] c = {1,2}> { y = If(b) <
        then_branch = one () => (int64[2] r) { r = Cast<to=7>(c) },
        else_branch = two () => (int64[2] s) { n = Neg(c)  s = Cast<to=7>(n) }> }"""
    assert fold(text, 8, 3, feeds=BOTH_BRANCHES).ops == ["If", "Identity", "Identity"]


def test_every_short_form_of_constant():
    folded = fold("""g () => (float[5] y, float z, int64[2] w, int32 u) {
        c = Constant<value_floats=[1.5, 2.5]>()  p = Constant<value_ints=[1, 2]>()
        v = Constant<value_float=0.1>()  k = Constant<value_int=7>()
        s = Constant<value_strings=["12", "-3"]>()  t = Constant<value_string="4">()
        y = Pad(c, p, v)  z = Cast<to=1>(k)  w = Cast<to=7>(s)  u = Cast<to=6>(t) }""")
    assert folded.ops == []
    assert len(folded.model.graph.node) == 4


def sparse_model(indices, dims):
    model = parse("g () => (double[A,B] y) { y = Cast<to=11>(c) }", 21, 10)
    values = numpy_helper.from_array(np.array([5, 7], np.float32))
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), dims)
    model.graph.node.insert(0, helper.make_node("Constant", [], ["c"], sparse_value=sparse))
    return model


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_constant(indices):
    (node,) = fold(sparse_model(indices, [2, 3]), feeds=()).model.graph.node
    assert numpy_helper.to_array(node.attribute[0].t).tolist() == [[0, 5, 0], [0, 0, 7]]


def test_a_huge_sparse_constant_is_never_made_dense():
    assert "--max-growth" in fold_only(sparse_model([1, 5], [10**6, 10**6])).why.hint


@needs_opset(28)
def test_float6_is_stored_in_an_initializer():
    model = parse("g () => (float[2] y) <float[2] c = {1,-2}> { y = Cast<to=27>(c) }", 28, 14)
    model.graph.output[0].type.tensor_type.elem_type = 27
    folded = fold_only(model)
    assert not folded.model.graph.node
    assert folded.stored["y"].astype(float).tolist() == [1, -2]


def test_version_1_of_pad_and_cast():
    text = """g (float[2] c) => (double[3] y) <float[2] c = {1,2}> {
        t = Cast<to="DOUBLE">(c)  y = Pad<paddings=[1,0], value=0.1>(t) }"""
    (node,) = fold(text, 1, 3, feeds=()).model.graph.node
    assert numpy_helper.to_array(node.attribute[0].t).tolist() == [float(np.float32(0.1)), 1, 2]


def test_a_pad_of_another_domain_is_not_pad():
    text = f"""g (float[4] x) => (float[4] y) <int64[2] p = {{0,0}}> {{ y = local.Pad(x, p) }}
        {FUNCTION} Pad (a, q) => (r) {{ r = Add(a, a) }}"""
    assert fold(text, domains=LOCAL).is_unchanged


def test_random_operators_are_never_constant():
    assert fold("""g () => (double[2] y) <float[2] c = {1,2}> {
        r = RandomNormalLike<seed=1.0>(c)  y = Cast<to=11>(r) }""").is_unchanged


def test_weights_stay_quantised():
    folded = fold("""g () => (float[4] y)
        <int8[2] q = {-5,100}, double k = {0.5}, int64[2] p = {1,1}> {
        s = Cast<to=1>(k)  d = DequantizeLinear(q, s)  y = Pad(d, p) }""")
    assert folded.ops == ["DequantizeLinear", "Pad"]


def test_sibling_branches_give_one_name_different_values():
    text = """g (bool b) => (float[4] y) <float[2] c = {1,2}, int64[2] p = {1,1}> { y = If(b) <
        then_branch = one () => (float[4] r) { r = Pad(c, p) },
        else_branch = two () => (float[4] r) <float[2] k = {3,4}> { r = Pad(k, p) }> }"""
    folded = fold(text, feeds=BOTH_BRANCHES)
    assert folded.ops == ["If"]
    assert not folded.stored


def test_a_branch_cannot_return_an_outer_value():
    text = """g (float[4] x, bool b) => (float[4] y) { y = If(b) <
        then_branch = one () => (float[4] r) { r = Cast<to=1>(x) },
        else_branch = two () => (float[4] s) { n = Neg(x)  s = Cast<to=1>(n) }> }"""
    assert fold(text, feeds=BOTH_BRANCHES).ops == ["If", "Identity", "Neg"]


def test_a_use_deep_inside_a_body_counts():
    text = """g (float[2] x, bool b) => (float[2] y, double[2] d) <float[2] c = {1,2}> {
        d = Cast<to=11>(c)  n = Cast<to=1>(x)
        y = If(b) <else_branch = two () => (float[2] s) { s = Neg(x) },
            then_branch = one () => (float[2] r) { r = If(b) <
                then_branch = three () => (float[2] u) { u = Add(n, c) },
                else_branch = four () => (float[2] v) { v = Neg(n) }> }> }"""
    folded = fold(text, feeds=BOTH_BRANCHES)
    assert "Cast" not in folded.ops
    assert list(folded.stored) == ["c"]


LOOP = """g (float[2] x, int64 n) => (float[N] y) <float[2] c = {1,2}, int64[2] p = {1,0},
    bool yes = {1}> { %s y = Loop(n, yes, c) <body = body (int64 i, bool go, float[K] %s)
    => (bool more, float[L] next) { more = Identity(go)  %s }> }"""


@pytest.mark.parametrize("carried", ["carried", "c"])
def test_a_carried_value_is_not_constant_even_under_an_outer_name(carried):
    assert fold(LOOP % ("", carried, f"next = Pad({carried}, p)"), feeds=THREE_PASSES).is_unchanged


def test_a_loop_body_uses_outer_constants():
    body = "t = Pad(c, p)  next = Concat<axis=0>(a, t)"
    assert "Pad" not in fold(LOOP % ("", "a", body), feeds=THREE_PASSES).ops


def test_the_shape_of_a_carried_value_is_unknown():
    body = "s = Shape(a)  q = Concat<axis=0>(s, s)  next = Pad(a, q)"
    assert fold(LOOP % ("", "a", body), feeds=THREE_PASSES).is_unchanged


def test_a_reader_is_not_sent_to_a_name_that_its_body_hides():
    folded = fold(LOOP % ("t = Cast<to=1>(x)", "x", "next = Add(x, t)"), feeds=THREE_PASSES)
    assert folded.ops == ["Identity", "Loop", "Identity", "Add"]


def test_a_result_is_not_defined_ahead_of_a_body_that_uses_its_name():
    text = """g (float[2] x, bool b) => (float[2] y) <int32[2] c = {1,2}> { u = If(b) <
        then_branch = one () => (float[2] t) { t = Neg(x) },
        else_branch = two () => (float[2] s) { s = Abs(x) }>
        t = Cast<to=1>(c)  y = Add(u, t) }"""
    assert "Cast" not in fold(text, feeds=()).ops


@pytest.mark.parametrize("inner", ["k = Abs(x)  r = Neg(k)", "k = Abs(x)"])
def test_a_name_that_a_body_reuses_survives_a_new_running_order(inner):
    """Until the fold, the outer `k` has to wait for the shape of the If's result."""
    returned = "r" if "r =" in inner else "k"
    text = f"""g (float[2] x, bool b) => (float[2] y) {{
        u = If(b) <then_branch = t () => (float[2] {returned}) {{ {inner} }},
                   else_branch = e () => (float[2] q) {{ q = Relu(x) }}>
        shape = Shape(u)  size = Cast<to=1>(shape)  k = Neg(size)  y = Add(u, k) }}"""
    assert fold(text, feeds=BOTH_BRANCHES).ops.count("Cast") == 0


def test_a_function_stores_constant_nodes():
    text = f"""g (float[3] x) => (float[3] y) {{ y = local.F(x) }}
        {FUNCTION} F (a) => (r) {{ c = Constant<value_floats=[1.0]>()
        p = Constant<value=int64[2] {{1,1}}>()  t = Pad(c, p)  r = Add(a, t) }}"""
    (function,) = fold(text, domains=LOCAL).model.functions
    assert [node.op_type for node in function.node] == ["Constant", "Add"]


def test_a_parameter_is_not_the_main_graphs_constant():
    text = f"""g (float[2] x) => (float[4] y) <float[4] c = {{1,2,3,4}}, int64[2] p = {{1,1}}> {{
        t = local.F(x, p)  y = Add(t, c) }}  {FUNCTION} F (c, p) => (r) {{ r = Pad(c, p) }}"""
    assert "parameter of its function" in fold(text, domains=LOCAL).why.reason


@pytest.mark.parametrize(
    ("given", "body"),
    [
        ('m="edge"', "c = Constant<value_floats=[1.0]>()  r = Pad<mode: string = @m>(c, p)"),
        ("m=1", "r = Cast<to: int = @m>(p)"),
        ("m=[1.0]", "c = Constant<value_floats: floats = @m>()  r = Pad(c, p)"),
    ],
)
def test_an_attribute_reference_differs_by_call(given, body):
    text = f"""g (float[1] x) => (float[N] y) {{ y = local.F<{given}>(x) }}
        {FUNCTION} F <m> (a) => (r) {{ p = Constant<value=int64[2] {{1,1}}>()  {body} }}"""
    assert fold(text, domains=LOCAL).is_unchanged


@pytest.mark.parametrize(("second", "casts"), [("float", 0), ("double", 1)])
def test_a_parameter_has_the_type_that_all_calls_pass(second, casts):
    text = f"""g (float[2] x, {second}[3,1] z) => (float[2] y, float[3,1] w) {{
            y = local.Outer(x)  w = local.Inner(z) }}
        {FUNCTION} Outer (a) => (b) {{ t = Neg(a)  b = local.Inner(t) }}
        {FUNCTION} Inner (a) => (b) {{ t = Cast<to=1>(a)  b = Relu(t) }}"""
    assert fold(text, domains=LOCAL).ops.count("Cast") == casts


def test_an_argument_of_unknown_type_leaves_the_parameter_open():
    text = f"""g (float[2] x) => (float[2] y, float[2] w) {{
            y = local.F(x)  t = other.Opaque(x)  w = local.F(t) }}
        {FUNCTION} F (a) => (b) {{ b = Cast<to=1>(a) }}"""
    assert fold_only(parse(text, 21, 10, local=1, other=1)).is_unchanged


def test_shapes_are_proven_through_a_folded_function():
    text = f"""g (float[3] x) => (float[1] y) {{ t = local.F(x)  s = Shape(t)  y = Cast<to=1>(s) }}
        {FUNCTION} F (a) => (r) {{ r = local.G(a) }}
        {FUNCTION} G (a) => (r) {{ k = Constant<value_floats=[1.0, 1.0]>()  p = Cast<to=7>(k)
        r = Pad(a, p) }}"""
    assert "Cast" not in fold(text, domains=LOCAL).ops


def test_outputs_keep_their_names_all_along_a_chain():
    folded = fold("""g (float[2] x) => (float[2] a, double[4] y, float[4] t, float[2] b)
        <float[2] c = {1,2}, int64[2] p = {1,1}> {
        t = Pad(c, p)  y = Cast<to=11>(t)  a = Cast<to=1>(x)  b = Cast<to=1>(a) }""")
    assert folded.ops == ["Identity", "Identity"]


def test_only_equal_type_shape_and_bytes_make_duplicates():
    folded = fold("""g (float[2] x, int32[2] n) => (float[2,2] y, int32[2] z)
        <int64[2] k = {0,0}, int8[2] j = {0,0}, int64[2,1] m = {0,0}, double[2] o = {0,-0.0}> {
        a = Cast<to=1>(k)  b = Cast<to=1>(j)  c = Cast<to=6>(k)  d = Cast<to=1>(m)
        e = Cast<to=1>(o)  y = Sum(x, a, b, d, e)  z = Add(n, c) }""")
    assert list(folded.stored) == ["a", "c", "d", "e"]


def test_code_that_was_dead_before_stays():
    folded = fold("""g (float[2] x) => (float[2] y)
        <float[2] spare = {1,2}, float[2] same = {1,2}> {
        dead = Neg(x)  a = Abs(x)  unused = Cast<to=7>(a)  k = Add(spare, same)  y = Mul(x, k) }""")
    assert folded.ops == ["Neg", "Add", "Mul"]
    assert list(folded.stored) == ["spare", "same"]


def test_metadata_survives():
    model = parse("g (float[2] x) => (float[2] y) { t = Neg(x)  y = Cast<to=1>(t) }", 13, 7)
    model.producer_name, model.doc_string, model.graph.node[0].doc_string = "a", "b", "c"
    helper.set_model_props(model, {"key": "value"})
    expected = onnx.ModelProto.FromString(model.SerializeToString())
    del expected.graph.node[1]
    expected.graph.node[0].output[0] = "y"
    assert fold(model).model == expected


def test_a_stale_shape_is_neither_used_nor_kept():
    model = parse("""g (float[3] x) => (float[N] y) { t = Neg(x)  u = Abs(t)
        s = Shape(u)  p = Concat<axis=0>(s, s)  y = Pad(u, p) }""")
    model.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.FLOAT, [3]))
    model.graph.value_info.append(helper.make_tensor_value_info("u", TensorProto.FLOAT, [7]))
    folded = fold(model)
    assert folded.stored["p"].tolist() == [3, 3]
    assert [info.name for info in folded.model.graph.value_info] == ["t"]


def test_a_stale_shape_stays_if_nothing_folds():
    model = parse("g (float[3] x) => (float[7] y) <float[7] t> { t = Neg(x)  y = Abs(t) }")
    assert fold_only(model).is_unchanged


def test_a_node_with_many_inputs_is_rewired_in_full():
    casts = " ".join(f"a{i} = Cast<to=1>(x)  b{i} = Cast<to=1>(c)" for i in range(20))
    parts = ", ".join(f"a{i}, b{i}" for i in range(20))
    folded = fold(f"""g (float[2] x) => (float[80] y) <int32[2] c = {{1,2}}> {{
        {casts}  y = Concat<axis=0>({parts}) }}""")
    assert [list(node.input) for node in folded.model.graph.node] == [["x", "b0"] * 20]
    assert list(folded.stored) == ["b0"]


@pytest.mark.parametrize("declared", ["[-1]", "[9]", "[2,2]"])
def test_an_output_declaration_gives_way_to_what_the_fold_proves(declared):
    text = f"""g (float[2] x) => (float{declared} y) <int32[1] narrow = {{2}}> {{
        shape = Cast<to=7>(narrow)  y = Reshape(x, shape) }}"""
    folded = fold(text, 13)
    onnx.checker.check_model(folded.model, full_check=True)
