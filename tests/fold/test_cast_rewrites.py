"""Each rewrite of a Cast on run-time data, beside the look-alikes that must stay."""

import itertools

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper

from padcli._spec.dtypes import DATA_TYPES, data_type_named, holds, numpy_dtype
from tests.fold.harness import fold, fold_only
from tests.support import parse

FLOATS = [0, -0.0, 1, -1, 0.1, 2.5, -300.7, 1e-7, 1e-40, 65519, 1e30, 2**24 + 1, np.inf, np.nan]


def chain(*names):
    """Casts through the named types. A type may be followed by attributes."""
    steps = [
        f"t{index + 1} = Cast<to={data_type_named(name).code}{comma}{rest}>(t{index})"
        for index, (name, comma, rest) in enumerate(step.partition(",") for step in names[1:])
    ]
    return f"g ({names[0]}[N] t0) => ({names[-1]}[N] t{len(steps)}) {{ {' '.join(steps)} }}"


def awkward(name):
    dtype = numpy_dtype(data_type_named(name).code)
    if dtype.kind == "f":
        with np.errstate(over="ignore"):
            return np.array(FLOATS).astype(dtype)
    if dtype.kind == "b":
        return np.array([True, False])
    limits = np.iinfo(dtype)
    return np.array([0, 1, 100, limits.min, limits.max, limits.max - 2, limits.max // 3], dtype)


def casts_left(*names):
    return fold(chain(*names), feeds=[{"t0": awkward(names[0])}]).ops.count("Cast")


@pytest.mark.parametrize(
    ("names", "left"),
    [
        ("float float", 0),
        ("float16 float float16", 0),
        ("uint8 int32 float uint8", 0),
        ("uint8 float16 int16 uint8", 0),
        ("bool int64 bool", 0),
        ("int32 double int32", 0),
        ("int8 int32 float", 1),
        ("int32 int64 uint8", 1),
        ("float16 float double", 1),
        ("float double float16", 1),
        ("bool float int64", 1),
        ("float float16 float", 2),
        ("float16 bfloat16 float16", 2),
        ("int32 float double", 2),
        ("int64 int32 int64", 2),
        ("int8 uint8 int32", 2),
        ("int32 bool int32", 2),
        ("int16 float int8", 2),
        ("int32 string int32", 2),
        ("int8 int32 string", 2),
    ],
)
def test_chain(names, left):
    assert casts_left(*names.split()) == left


def test_a_step_through_an_integer_stays():
    assert fold(chain("float", "int32", "float")).is_unchanged


@pytest.mark.parametrize(
    ("steps", "left"),
    [
        (["float8e5m2,saturate=0", "float", "float8e5m2"], 4),
        (["float8e5m2,saturate=0", "float8e5m2"], 3),
        (["float8e5m2,saturate=0", "float8e5m2,saturate=0"], 2),
        (["float8e5m2,saturate=0", "float", "float8e5m2,saturate=0"], 2),
        (["float8e4m3fn", "float16", "float8e4m3fn"], 2),
        (["float8e4m3fn", "float8e4m3fnuz", "float8e4m3fn"], 4),
    ],
)
def test_float8_chain(steps, left):
    values = np.array([0, -0.0, 1.3, -400, np.inf, np.nan], np.float32)
    folded = fold(chain("float", *steps, "float"), feeds=[{"t0": values}])
    assert folded.ops.count("Cast") == left


def every_value(row):
    codes = np.arange(1 << (1 if row.kind == "bool" else row.bits), dtype=f"u{(row.bits + 7) // 8}")
    return codes.view(numpy_dtype(row.code)).astype(np.float64)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_holds_agrees_with_the_values_of_every_narrow_type():
    import ml_dtypes

    rows = [
        row
        for row in DATA_TYPES.values()
        if 0 < row.bits <= 16
        and row.name != "float8e8m0"
        and (row.in_numpy or hasattr(ml_dtypes, row.numpy_name))
    ]
    values = {}
    for row in rows:
        numbers = every_value(row)
        values[row] = set(np.where(np.isnan(numbers), np.nan, numbers).view(np.uint64).tolist())
    for wide, narrow in itertools.product(rows, rows):
        assert holds(wide.code, narrow.code) == (values[narrow] <= values[wide]), (wide, narrow)


@pytest.mark.parametrize(("like", "ops"), [("float", ["Neg"]), ("double", ["CastLike", "Neg"])])
def test_cast_like(like, ops):
    text = f"g (float[3] x, {like}[2] z) => ({like}[3] y) {{ t = CastLike(x, z)  y = Neg(t) }}"
    assert fold(text).ops == ops


def test_cast_like_needs_only_the_type_of_its_second_input():
    text = """g (double[2] z) => (double[2] y) <int32[2] c = {1,2}> {
        t = CastLike(c, z)  y = Add(t, z) }"""
    assert fold(text).ops == ["Add"]


def test_a_declared_source_type_is_not_proof():
    text = """g (float[3] x) => (float[3] y) <float[3] t> {
        t = com.microsoft.Gelu(x)  y = Cast<to=1>(t) }"""
    folded = fold(text, domains={"com.microsoft": 1})
    assert folded.is_unchanged
    assert "does not prove" in folded.why.reason


def test_the_middle_of_a_chain_stays_for_another_reader():
    folded = fold("""g (float16[3] x) => (float16[3] y, float[3] a) {
        a = Cast<to=1>(x)  b = Cast<to=10>(a)  y = Identity(b) }""")
    assert folded.ops == ["Cast", "Identity"]


def test_a_repeated_cast_is_computed_once():
    folded = fold("""g (int32[3] x) => (float[3] y, double[3] c) {
        a = Cast<to=1>(x)  b = Cast<to=1>(x)  c = Cast<to=11>(x)  y = Add(a, b) }""")
    assert folded.ops == ["Cast", "Cast", "Add"]


DETOUR = """g (float[N,M,4] x) => (float[A,B] y) <int64[1] zero = {0}, int64[1] one = {1},
    int32[1] rest = {-1}, int32[1] factor = {1}> {
    s = Shape(x)  n = Cast<to=6>(s)  b = Slice(n, zero, one)  %s
    c = Concat<axis=0>(k, rest)  w = Cast<to=7>(c)  y = Reshape(x, w) }"""


def test_sizes_need_no_detour_through_int32():
    ops = fold(DETOUR % "k = Identity(b)").ops
    assert ops == ["Shape", "Slice", "Identity", "Concat", "Reshape"]


def test_a_product_of_sizes_may_not_fit_int32():
    assert fold(DETOUR % "k = Mul(b, factor)").is_unchanged


def test_values_that_are_not_sizes_keep_their_detour():
    text = """g (int64[3] x) => (int64[1] y) <int64[1] i = {1}> {
        n = Cast<to=6>(x)  b = Gather(n, i)  y = Cast<to=7>(b) }"""
    assert fold(text, feeds=[{"x": np.array([0, 2**40 + 1, 0])}]).is_unchanged


def test_a_long_chain_collapses_without_recursion():
    length = 5000
    nodes = [
        helper.make_node("Cast", [f"t{i}"], [f"t{i + 1}"], to=(11, 1)[i % 2]) for i in range(length)
    ]
    ends = [helper.make_tensor_value_info(f"t{i}", TensorProto.FLOAT, [2]) for i in (0, length)]
    graph = helper.make_graph(nodes, "chain", ends[:1], ends[1:])
    folded = fold_only(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)]))
    onnx.checker.check_model(folded.model)
    assert folded.ops == ["Identity"]


def two_chains(first, second):
    return f"""g (float[N,4] x) => (int32[A,B] y, int32[C,D] z)
        <int64[1] k = {{2}}, int64[1] same = {{2}}, int64[1] other = {{3}}, bool yes = {{1}},
         float one = {{1}}, float[1,1,1] boxed = {{1}}, float half = {{0.5}}> {{
        p = Neg(x)  {first}  c = Cast<to=6>(a)  y = Flatten(c)
        q = Neg(x)  {second}  d = Cast<to=6>(b)  z = Flatten(d) }}"""


@pytest.mark.parametrize(
    ("first", "second", "casts"),
    [
        ("a, i = TopK(p, k)", "b, j = TopK(q, same)", 1),
        ("a = Sub(one, p)", "t = Constant<value_float=1.0>()  b = Sub(t, q)", 1),
        ("a, i = TopK(p, k)", "b, j = TopK(q, other)", 2),
        ("a, i = TopK(p, k)", "j, b = TopK(q, k)", 2),
        ("a, i = TopK(p, k)", "b, j = TopK<largest=0>(q, k)", 2),
        ("a = Sub(one, p)", "b = Sub(q, one)", 2),
        ("a = Add(p, one)", "b = Add(q, boxed)", 2),
        ("a, i = Split<axis=1>(p)", "b, j, l, m = Split<axis=1>(q)", 2),
    ],
)
def test_casts_of_values_computed_in_the_same_way_are_one(first, second, casts):
    assert fold(two_chains(first, second), 17).ops.count("Cast") == casts


@pytest.mark.parametrize(
    "call",
    [
        "RandomNormalLike(x)",
        "Bernoulli(x)",
        "Dropout(x, half, yes)",
        "other.Opaque(x)",
        "If(yes) <then_branch = t () => (float[N,4] r) { r = RandomNormalLike(x) },"
        " else_branch = e () => (float[N,4] r) { r = Abs(x) }>",
    ],
)
def test_two_random_draws_are_not_one(call):
    assert fold_only(parse(two_chains(f"a = {call}", f"b = {call}"), other=1)).is_unchanged
