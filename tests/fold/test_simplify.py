"""Each rewrite of --simplify, and the look-alikes that must stay."""

import numpy as np
import onnx
import pytest

from tests.fold.harness import fold, fold_only, simplify
from tests.support import parse

VIEW = """g (float[2,6] x) => (float[?,?,?] y) <int64[1] i = {0}, int64[2] rest = {2,3}> {
    s = Shape(x)  n = Gather(s, i)  t = Concat<axis=0>(n, rest)  y = Reshape(x, t) }"""


def between_relus(body, shape="n,4", constants="", rank=2):
    """`body` computes b from a."""
    held = f"<{constants}>" if constants else ""
    return f"""g (float[{shape}] x) => (float[{",".join("?" * rank)}] y) {held}
        {{ a = Relu(x)  {body}  y = Neg(b) }}"""


def test_the_plain_fold_leaves_a_chain_without_a_cast_and_counts_it():
    plain, simplified = fold(VIEW), simplify(VIEW)
    assert plain.is_unchanged
    assert plain.report.simplify_would_remove == 3
    assert simplified.ops == ["Reshape"]
    assert {name: array.tolist() for name, array in simplified.stored.items()} == {"t": [2, 2, 3]}


def test_the_plain_fold_gains_no_evaluator():
    text = """g () => (double[2] y) <float[2] c = {1,2}> { s = Sin(c)  y = Cast<to=11>(s) }"""
    assert fold(text).is_unchanged
    assert simplify(text, rtol=1e-6).ops == []


def test_a_position_table_and_a_mask_fold():
    folded = simplify(
        """g (float[40,40] x) => (float[40,40] y) <float zero = {0}, float one = {1},
        float n = {40}, float base = {10000}, int64[1] a = {1}> {
            p = Range(zero, n, one)  e = Div(p, n)  f = Pow(base, e)  c = Unsqueeze(p, a)
            t = Div(c, f)  s = Sin(t)  m = Trilu<upper=0>(s)  y = Add(x, m) }""",
        rtol=1e-6,
    )
    assert (folded.ops, list(folded.stored), folded.caveats) == (["Add"], ["m"], set())


BUCKETS = """g (int64[4] x) => (int64[4] y) <float[4] d = {0,3,5,9}, int64[4] near = {0,1,2,3}> {
    l = Log(d)  far = Cast<to=7>(l)  two = Constant<value_float=4.0>()  small = Less(d, two)
    b = Where(small, near, far)  y = Add(x, b) }"""


def test_where_may_discard_what_is_undefined():
    folded = simplify(BUCKETS)
    assert (folded.ops, folded.stored["b"].tolist()) == (["Add"], [0, 1, 1, 2])
    assert "Cast" in simplify(BUCKETS.replace("Less", "Greater"), feeds=()).ops


def test_a_step_after_a_rounded_result_is_a_caveat():
    assert simplify(BUCKETS).caveats == {"kernel"}
    strict = simplify(BUCKETS, strict=True)
    assert (strict.ops, strict.caveats) == (["Log", "Cast", "Where", "Add"], set())


@pytest.mark.parametrize(("op", "caveats"), [("Sin", {"kernel"}), ("Tanh", set())])
def test_a_rounded_frequency_is_a_caveat(op, caveats):
    text = f"""g (float t) => (float[2] y) <float[2] c = {{-0.3,-2}}>
        {{ f = Exp(c)  angle = Mul(t, f)  y = {op}(angle) }}"""
    assert simplify(text, rtol=1e-4).caveats == caveats
    assert ("Exp" in simplify(text, rtol=1e-4, strict=True).ops) == bool(caveats)


@pytest.mark.parametrize(
    "node",
    ["RandomUniformLike(c)", "DequantizeLinear(q, s)", "RandomNormal<shape=[2]>()"],
)
def test_random_and_quantisation_operators_stay_even_twice(node):
    folded = simplify(
        f"""g () => (float[2] y) <float[2] c = {{1,2}}, int8[2] q = {{1,2}}, float s = {{0.5}}>
        {{ a = {node}  b = {node}  y = Sub(a, b) }}""",
        feeds=(),
    )
    assert len(folded.ops) == 3


def test_no_fusion_changes_arithmetic():
    text = """g (float[1,1,3] x) => (float[1,1,3] y) <float[1,1,1] w = {3}, float[1] s = {2}> {
        c = Conv(x, w)  y = BatchNormalization(c, s, s, s, s) }"""
    assert simplify(text).ops == ["Conv", "BatchNormalization"]


def test_a_result_over_the_cap_stays_and_is_reported():
    text = """g (float[600] x) => (float[600,600] y) <int64[1] n = {600}> {
        s = Concat<axis=0>(n, n)  c = ConstantOfShape(s)  e = Exp(c)  y = Add(x, e) }"""
    folded = simplify(text)
    assert (folded.ops, folded.why.op) == (["ConstantOfShape", "Exp", "Add"], "ConstantOfShape")
    assert simplify(text, max_growth=int(folded.why.hint.split()[-1])).ops == ["Add"]


def test_an_invalid_constant_node_is_left_for_the_runtime():
    text = "g () => (float y) <float[2] c = {1,2}, int64 i = {5}> { y = Gather(c, i) }"
    assert "out of range" in simplify(text, feeds=()).why.reason


def test_an_overridable_initializer_is_no_constant():
    text = "g (float[2] c) => (float[2] y) <float[2] c = {1,2}> { y = Neg(c) }"
    assert simplify(text).is_unchanged


def test_the_known_part_of_a_split_is_stored():
    folded = simplify(
        """g (float[n,4] x) => (int64[1] a, int64[1] y) {
        s = Shape(x)  a, b = Split<num_outputs=2>(s)  y = Add(a, b) }"""
    )
    assert [4] in [array.tolist() for array in folded.stored.values()]


SLICE = "int64[1] z = {0}, int64[1] one = {1}, int64[1] four = {4}, int64[1] end = {9999999999}"


@pytest.mark.parametrize(
    ("body", "constants"),
    [
        ("b = Identity(a)", ""),
        ("b = Dropout(a)", ""),
        ("b, mask = Dropout(a)", ""),
        ("b = Concat<axis=0>(a)", ""),
        ("b = Flatten(a)", ""),
        ("b = Transpose<perm=[0,1]>(a)", ""),
        ("t = Transpose<perm=[1,0]>(a)  b = Transpose<perm=[1,0]>(t)", ""),
        ("b = Reshape(a, s)", "int64[2] s = {-1,4}"),
        ("b = Reshape(a, s)", "int64[2] s = {0,-1}"),
        ("t = Reshape(a, f)  b = Reshape(t, s)", "int64[1] f = {-1}, int64[2] s = {-1,4}"),
        ("b = Expand(a, s)", "int64[2] s = {1,4}"),
        ("b = Tile(a, s)", "int64[2] s = {1,1}"),
        ("b = Slice(a, z, end)", SLICE),
        ("b = Slice(a, z, four, one)", SLICE),
        ("t = Unsqueeze(a, s)  b = Squeeze(t, u)", "int64[1] s = {2}, int64[1] u = {-1}"),
        ("b = Mul(c, a)", "float[1] c = {1}"),
        ("b = Sub(a, c)", "float c = {0}"),
        ("b = Where(t, a, c)", "bool[4] t = {1,1,1,1}, float c = {0}"),
    ],
)
def test_a_node_that_does_nothing_goes(body, constants):
    assert simplify(between_relus(body, constants=constants)).ops == ["Relu", "Neg"]


@pytest.mark.parametrize(
    ("body", "constants", "rank"),
    [
        ("b = Transpose(a)", "", 2),
        ("b = Reshape(a, s)", "int64[2] s = {4,-1}", 2),
        ("b = Expand(a, s)", "int64[2] s = {3,4}", 2),
        ("b = Expand(a, s)", "int64[3] s = {1,1,1}", 3),
        ("b = Slice(a, z, four)", SLICE, 2),
        (
            "b = Slice(a, end, low, one, back)",
            f"{SLICE}, int64[1] low={{-9}}, int64[1] back={{-1}}",
            2,
        ),
        ("b = Mul(c, a)", "float[1,1,1] c = {1}", 3),
        ("b = Add(a, c)", "float c = {0}", 2),
        ("b = Sub(c, a)", "float c = {0}", 2),
        ("b = Where(t, a, c)", "bool t = {1}, float[3,1] c = {0,0,0}", 2),
    ],
)
def test_a_look_alike_stays(body, constants, rank):
    assert len(simplify(between_relus(body, constants=constants, rank=rank)).ops) == 3


def test_a_reshape_that_copies_a_size_keeps_the_one_before_it():
    constants = "int64[2] f = {2,-1}, int64[3] s = {0,2,-1}"
    text = between_relus("t = Reshape(a, f)  b = Reshape(t, s)", "n,4", constants, 3)
    assert simplify(text).ops.count("Reshape") == 2


def test_a_dropout_in_training_stays():
    text = between_relus("b = Dropout(a, r, t)", constants="float r = {0.5}, bool t = {1}")
    assert "Dropout" in simplify(text, feeds=()).ops


def test_an_identity_stays_only_where_an_output_needs_it():
    folded = simplify(
        """g (float[2] x) => (float[2] a, float[2] b, float[2] c) {
        a = Identity(x)  r = Relu(x)  b = Identity(r)  c = Identity(r) }"""
    )
    assert folded.ops == ["Identity", "Relu", "Identity"]


def test_duplicates_and_dead_code_go():
    folded = simplify(
        """g (float[4] x) => (float[2] y) <float c = {2}, float d = {2}, float[2] unused = {1,2}> {
        dead = Exp(x)  a = Mul(x, c)  b = Mul(x, d)
        p, q = Split<num_outputs=2>(a)  r, s = Split<num_outputs=2>(b)  y = Sub(p, s) }"""
    )
    assert (folded.ops, list(folded.stored)) == (["Mul", "Split", "Sub"], ["c"])


def test_a_dead_node_of_another_domain_stays():
    text = "g (float[2] x) => (float[2] y) { a = my.Log(x)  b = my.Log(x)  y = Neg(x) }"
    assert simplify(text, domains={"my": 1}, feeds=()).ops == ["Log", "Log", "Neg"]


@pytest.mark.parametrize(("width", "ops"), [("1", ["Squeeze"]), ("2", ["Neg"]), ("w", None)])
def test_an_if_with_a_proven_condition_is_replaced_by_its_live_branch(width, ops):
    model = parse(
        f"""g (float[n,{width}] x) => (float[?] y) <int64[1] one = {{1}}> {{
        s = Shape<start=1>(x)  c = Equal(s, one)
        y = If(c) <then_branch = t () => (a) {{ a = Squeeze(x, one) }},
                   else_branch = e () => (b) {{ b = Neg(x) }}> }}"""
    )
    folded = simplify(model, feeds=[{}] if width == "1" else ())  # only that original loads
    assert folded.ops == ops if ops else "If" in folded.ops


def test_a_loop_body_is_simplified_but_its_carried_shape_is_not_trusted():
    folded = simplify(
        """g (float[2] x) => (float[?] y, int64[?,?] sizes) <int64 n = {3}, bool go = {1}> {
        y, sizes = Loop(n, go, x) <body = b (int64 i, bool c, float[?] v)
            => (bool d, float[?] w, int64[1] z) {
                d = Identity(c)  outer = Shape(x)  inner = Shape(v)  z = Add(outer, inner)
                u = Identity(v)  w = Concat<axis=0>(u, x) }> }"""
    )
    assert sorted(folded.ops) == ["Add", "Concat", "Identity", "Loop", "Shape"]


def sequence(split, places, shape="n,7", keepdims=1, rank=2):
    return f"""g (float[{shape}] x) => (float[{",".join("?" * rank)}] y)
        <{split or "int64 s = {0}"}, int64 i = {{{places[0]}}}, int64 j = {{{places[1]}}}> {{
        q = SplitToSequence<axis=-1, keepdims={keepdims}>(x{", s" if split else ""})
        a = SequenceAt(q, i)  b = SequenceAt(q, j)  y = Concat<axis=-1>(a, b) }}"""


@pytest.mark.parametrize("opset", [11, 13, 18])
@pytest.mark.parametrize(
    ("text", "ops"),
    [
        (sequence("int64 s = {3}", (-1, 1)), ["Split"]),
        (sequence("int64[3] s = {2,1,4}", (2, 0)), ["Split"]),
        (sequence("", (6, -7), keepdims=0, rank=1), ["Split", "Squeeze", "Squeeze"]),
        (sequence("int64 s = {2}", (2, 0), "n,w"), ["Slice", "Slice"]),
        (sequence("", (-1, -3), "n,w"), ["Slice", "Slice"]),
    ],
)
def test_a_sequence_read_at_constant_places_goes(text, ops, opset):
    assert simplify(text, opset).ops == [*ops, "Concat"]


@pytest.mark.parametrize(
    ("declared", "sizes", "op"), [("int64[3]", [2, 0, 5], "Split"), ("int64", 3, "Slice")]
)
def test_a_sequence_goes_though_its_sizes_come_at_run_time(declared, sizes, op):
    text = sequence("int64 s = {0}", (2, 0)).replace("int64 s = {0},", "")
    folded = simplify(text.replace(" x)", f" x, {declared} s)"), feeds=[{"s": np.array(sizes)}])
    assert op in folded.ops
    assert "SequenceAt" not in folded.ops


def test_a_sequence_whose_parts_are_unknown_stays():
    assert "SequenceAt" in simplify(sequence("int64 s = {2}", (-1, 0), "n,w")).ops
    assert "SequenceAt" in simplify(sequence("int64 s = {3}", (3, 0)), feeds=()).ops


def test_a_constructed_sequence_goes():
    body = "e = Abs(x)  q = SequenceConstruct(e, a)  b = SequenceAt(q, i)"
    assert simplify(between_relus(body, constants="int64 i = {-1}")).ops == ["Relu", "Neg"]


def pad_in_four_axes(pads, squeezed=3):
    return f"""g (float[1,1,n] x) => (float[?,?,?] y)
        <int64[1] a = {{3}}, int64[1] b = {{{squeezed}}},
        int64[8] p = {{{pads}}}, float[1,1,1] w = {{2}}> {{
        u = Unsqueeze(x, a)  v = Pad(u, p)  s = Squeeze(v, b)  y = Conv(s, w) }}"""


def test_a_pad_between_unsqueeze_and_squeeze_reaches_the_conv():
    assert simplify(pad_in_four_axes("0,0,2,0, 0,0,1,0")).ops == ["Conv"]
    assert "Unsqueeze" in simplify(pad_in_four_axes("0,0,2,1, 0,0,1,-1"), feeds=()).ops
    one = {"x": np.ones((1, 1, 1), np.float32)}
    assert "Pad" in simplify(pad_in_four_axes("0,0,0,1, 0,0,0,0", 2), feeds=[one]).ops


def quantized_pad(dtype="uint8", fill=0, scale=0.25, zero=100, mode="constant"):
    return f"""g ({dtype}[256] x) => ({dtype}[?] y) <float s = {{0.25}}, {dtype} z = {{100}},
        float t = {{{scale}}}, {dtype} w = {{{zero}}},
        int64[2] p = {{1,2}}, float f = {{{fill}}}> {{
        d = DequantizeLinear(x, s, z)  v = Pad<mode="{mode}">(d, p, f)
        y = QuantizeLinear(v, t, w) }}"""


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("options", [{}, {"fill": -1.3}, {"fill": 1000}, {"mode": "reflect"}])
def test_a_pad_between_equal_quantisers_works_on_the_bytes(dtype, options):
    every_byte = {"x": np.arange(256).astype(dtype)}
    assert simplify(quantized_pad(dtype, **options), feeds=[every_byte]).ops == ["Pad"]


@pytest.mark.parametrize("options", [{"scale": 0.5}, {"zero": 99}, {"fill": 0.375}])
def test_other_quantisers_stay(options):
    assert len(simplify(quantized_pad(**options)).ops) == 3


def lookup(table, to, name):
    return f"""g (int64[2] i) => ({name}[2] y) <{table}>
        {{ r = Gather(t, i)  y = Cast<to={to}>(r) }}"""


def test_a_cast_after_a_lookup_moves_into_the_table():
    folded = simplify(
        lookup("double[3] t = {0.1,2,3}", 1, "float"), feeds=[{"i": np.array([0, 2])}]
    )
    assert folded.ops == ["Gather"]
    assert [array.dtype for array in folded.stored.values()] == [np.float32]


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (lookup("float[3] t = {1,2,1e30}", 6, "int32"), {}),
        (lookup("float[3] t = {1,2,1e30}", 10, "float16"), {}),
        (lookup("int8[3] t = {1,2,3}", 1, "float"), {"max_growth": 8}),
    ],
)
def test_a_table_that_cannot_be_cast_stays(text, options):
    folded = simplify(text, feeds=[{"i": np.array([0, 1])}], **options)
    assert (folded.ops, list(folded.stored)) == (["Gather", "Cast"], ["t"])


HALVE = """
    <domain: "local", opset_import: ["" : 21]>
    Halve (v) => (w) {
        s = Shape<end=1>(v)  two = Constant<value_ints=[2]>()  zero = Constant<value_ints=[0]>()
        h = Div(s, two)  w = Slice(v, zero, h) }"""


def test_a_function_is_simplified_for_each_shape_that_it_is_called_with():
    folded = simplify(
        """g (float[8] x, float[8] z) => (float[?] y, float[?] u, int64[1] n) {
        a = local.Halve(x)  y = local.Halve(a)  u = local.Halve(z)  n = Shape(y) }"""
        + HALVE,
        domains={"local": 1},
    )
    assert sorted(folded.ops) == ["Halve", "Halve", "Halve_2", "Slice", "Slice"]


def test_a_function_stays_general_for_a_free_size_and_goes_if_nothing_calls_it():
    text = "g (float[n] x) => (float[?] y) { y = %s(x) }" + HALVE
    assert "Shape" in simplify(text % "local.Halve", domains={"local": 1}).ops
    assert not simplify(text % "Neg", domains={"local": 1}).model.functions


def test_a_function_is_simplified_for_its_attributes():
    folded = simplify(
        """g (float[2] x) => (float[2] y) { a = local.F<k=3.0>(x)  y = local.F<k=1.0>(a) }
        <domain: "local", opset_import: ["" : 21]>
        F <k> (v) => (w) { c = Constant<value_float: float = @k>()  d = Neg(c)  w = Add(v, d) }""",
        domains={"local": 1},
    )
    assert "Neg" not in folded.ops


def test_ir_3_lists_each_new_weight_as_an_input():
    folded = simplify(
        """g (float[2] x, float[2] c) => (float[2] y) <float[2] c = {1,2}> {
        k = Constant<value = float {3}>()  d = Neg(c)  e = Mul(x, k)  y = Add(e, d) }""",
        8,
        3,
    )
    assert [info.name for info in folded.model.graph.input] == ["x", "d"]


def test_proven_shapes_are_declared_and_others_are_kept():
    model = parse(
        """g (float[n,4] x) => (float[rows,columns] y, float[?] z)
        <float[9,9] a, float[7] c> { a = Relu(x)  b = Transpose(a)  y = Neg(b)
        c = my.Op(x)  z = Neg(c) }""",
        my=1,
    )
    graph = fold_only(model, simplify=True).model.graph
    declared = [
        onnx.helper.printable_value_info(info) for info in (*graph.value_info, graph.output[0])
    ]
    assert declared == ["%a[FLOAT, nx4]", "%c[FLOAT, 7]", "%b[FLOAT, 4xn]", "%y[FLOAT, 4xcolumns]"]
