"""What --simplify makes of size arithmetic, held against ONNX Runtime."""

import copy
import random

import numpy as np
import onnx
import pytest

from padcli._fold.driver import fold_model
from padcli._ir.from_proto import index_model
from padcli._spec.caveats import Caveat
from padcli._targets.target import Target
from tests.sizes.harness import feeds_for, model_of, runner
from tests.sizes.random_models import RandomModel


def simplified(model, *, strict=False, simplify=True):
    """The result, and the caveats that it used."""
    result = copy.deepcopy(model)
    graph = index_model(result)
    graph.caveats.is_strict = strict
    fold_model(graph, simplify=simplify)
    return result, {use.caveat for use in graph.caveats.uses}


def ops(owner):
    found = []
    for node in owner.node:
        found += [node.op_type] * (node.op_type != "Constant")
        found += [op for a in node.attribute if a.HasField("g") for op in ops(a.g)]
    return found


def compare(model, result, feed_sets):
    """Wherever the model runs, the result must give the same. Returns how often it ran."""
    run_model, run_result, count = runner(model), runner(result), 0
    for feeds in feed_sets:
        if (expected := run_model(feeds)) is not None:
            found, shapes = run_result(feeds), [array.shape for array in feeds.values()]
            assert found is not None, shapes
            for one, other in zip(found, expected, strict=True):
                assert (one.dtype, one.shape) == (other.dtype, other.shape), shapes
                np.testing.assert_array_equal(one, other, err_msg=str(shapes))
            count += 1
    return count


def check(inputs, lines, left, caveats=(), opset=18, functions=""):
    model = model_of(inputs, lines, ["y"], opset, functions)
    result, used = simplified(model)
    assert " ".join(op for owner in (result.graph, *result.functions) for op in ops(owner)) == left
    assert used == set(caveats)
    choices = (2, 3, 4) if used - {Caveat.SHARED_NAME} else (0, 1, 2, 3, 4)
    assert compare(model, result, feeds_for(model, choices))
    assert simplified(result)[0] == result
    exact, used = simplified(model, strict=True)
    assert not used
    assert compare(model, exact, feeds_for(model, (0, 1, 2, 3, 4)))
    return result


X = "float[a,b,8] x"
READ = """s = Shape(x)  a = Gather(s, [0])  b = Gather(s, [1])
    n = Gather(s, #0)  m = Gather(s, #1)\n"""
VIEW = "t = Concat<axis=0>({})  y = Reshape<allowzero={}>(x, t)"


@pytest.mark.parametrize(
    ("lines", "left"),
    [
        (VIEW.format("a, b, [-1], [4]", 0), "Reshape"),
        (VIEW.format("a, b, [2], [4]", 1), "Reshape"),
        ("p = Mul(a, b)" + VIEW.format("p, [8]", 0), "Reshape"),
        (VIEW.format("a, [-1]", 0), "Reshape"),
        ("t = Concat<axis=0>([2], a, b, [8])  y = Expand(x, t)", "Expand"),
        ("r = Expand(x, s)  y = Neg(r)", "Neg"),
        ("r = Slice(x, [0], b, [1])  y = Neg(r)", "Neg"),
        ("i = Sub(m, #1)  y = Gather<axis=1>(x, i)", "Gather"),
        ("i = Sub(b, [1])  y = Slice(x, i, b, [1])", "Slice"),
        ("d = Sub(m, m)  y = Gather<axis=2>(x, d)", "Gather"),
        ("d = Mul(b, [2])  h = Div(d, [2])  r = Slice(x, [0], h, [1])  y = Neg(r)", "Neg"),
        ("p = Pad(x, [0,1,0,0,2,0])  t = Shape(p)  y = Sub(t, s)", ""),
        ("c = Concat<axis=1>(x, x)  t = Shape(c)  h = Gather(t, #1)  y = Mod(h, #2)", ""),
        ("r = Transpose(x)  e = Exp(r)  t = Shape(e)  y = ConstantOfShape(t)", None),
    ],
)
def test_exact_rewrites(lines, left):
    check(X, READ + lines, "Shape Gather ConstantOfShape" if left is None else left)


@pytest.mark.parametrize(
    "lines",
    [
        "h = Div(m, #2)  d = Mul(h, #2)  y = Sub(d, m)",
        "d = Sub(#1, m)  h = Div(d, #2)  e = Sub(#2, m)  g = Div(e, #2)  y = Sub(g, h)",
        "d = Mul(m, #100)  c = Cast<to=3>(d)  e = Cast<to=7>(c)  y = Sub(e, d)",
        "d = Mul(m, #1073741824)  c = Cast<to=6>(d)  e = Cast<to=7>(c)  y = Sub(e, d)",
        "d = Add(m, #2048)  c = Cast<to=10>(d)  e = Cast<to=7>(c)  y = Sub(e, d)",
        "r = Slice(x, [0], [3], [1])  t = Shape(r)  y = Sub(t, s)",
        "i = Sub(m, #2)  y = Gather<axis=1>(x, i)",
        "i = Sub(b, [2])  y = Slice(x, i, b, [1])",
        "i = Sub(b, [3])  y = Slice(x, [0], i, [1])",
        "r = Slice(x, [-1], [-99], [2], [-1])  t = Shape(r)  y = Reshape(r, t)",
        "r = ReduceSum(x, [0])  t = Concat<axis=0>(b, [1], [1])  y = Expand(r, t)",
    ],
)
def test_what_only_looks_constant_keeps_its_meaning(lines):
    model = model_of(X, READ + lines, ["y"])
    result, used = simplified(model)
    assert not used
    assert compare(model, result, feeds_for(model, range(6)))


def test_a_size_needed_twice_is_computed_once_and_both_axes_at_a_time():
    lines = "s = Shape(x)  e = Exp(x)  t = Shape(e)\n"
    for name, shape, axis in [("p", "s", 0), ("q", "s", 1), ("r", "t", 0), ("u", "t", 1)]:
        lines += f"""{name}0 = Gather({shape}, #{axis})  {name}1 = Mod({name}0, #4)
            {name}2 = Sub(#4, {name}1)  {name} = Unsqueeze({name}2, [0])\n"""
    lines += """f = Concat<axis=0>([0, 0], p, q)  g = Concat<axis=0>([0, 0], r, u)
        one = Pad(x, f)  other = Pad(e, g)  y = Add(one, other)"""
    check("float[a,b] x", lines, "Shape Exp Mod Sub Concat Pad Pad Add")


def test_a_zero_beyond_the_rank_of_the_data_needs_allowzero():
    model = model_of(X, READ + "h = Div(a, [2])" + VIEW.format("a, b, [8], h", 1), ["y"])
    feeds = {"x": np.zeros((0, 2, 8), np.float32)}
    assert compare(model, simplified(model, strict=True)[0], [feeds])


def test_a_test_for_empty_input_stays():
    lines = """c = Equal(m, #0)  y = If(c) <then_branch = f () => (float[A,B,8] u) { u = Exp(x) },
        else_branch = g () => (float[A,B,8] v) { v = Neg(x) }>"""
    result, used = simplified(model_of(X, READ + lines, ["y"]))
    assert "If" in ops(result.graph)
    assert not used


@pytest.mark.parametrize(
    ("target", "left"),
    [
        (None, "Shape Gather ConstantOfShape"),
        (Target(18, lowered=frozenset({"Gather"})), "Shape Shape Concat ConstantOfShape"),
    ],
)
def test_no_node_is_added_that_the_target_lacks(target, left):
    lines = """s = Shape(x)  a = Slice(s, [0], [1])  b = Slice(s, [1], [2])
        t = Concat<axis=0>(b, a)  y = ConstantOfShape(t)"""
    model = model_of(X, lines, ["y"])
    fold_model(index_model(model), simplify=True, target=target)
    assert " ".join(ops(model.graph)) == left


def test_a_copied_size_beside_a_minus_one_is_a_caveat():
    lines = READ + "p = Mul(b, [2])" + VIEW.format("a, p, [4]", 1)
    result = check(X, lines, "Reshape", [Caveat.EMPTY])
    assert runner(result)({"x": np.zeros((0, 3, 8), np.float32)}) is None


def test_a_shared_name_is_a_caveat_only_where_a_rewrite_relies_on_it():
    inputs = "float[a,8] x, float[a,8] z"
    view = "s = Shape<end=1>({})  t = Concat<axis=0>(s, [1], [1])  u = Unsqueeze(x, [1])"
    view += "e = Expand(u, t)  f = Neg(z)  y = Add(e, f)"
    check(inputs, view.format("x"), "Unsqueeze Neg Add")
    check(inputs, view.format("z"), "Unsqueeze Neg Add", [Caveat.SHARED_NAME])


def test_a_pool_whose_window_may_not_fit_is_a_caveat():
    lines = """p = MaxPool<kernel_shape=[2], strides=[2]>(x)  s = Shape<start=2>(x)
        t = Shape<start=2>(p)  h = Div(s, [2])  y = Sub(h, t)"""
    check("float[1,1,a] x", lines, "", [Caveat.SHORT_AXIS])


def test_a_cache_is_never_assumed_to_hold_anything():
    lines = """c = Concat<axis=1>(past, x)  s = Shape(past)  p = Gather(s, [1])  a = Gather(s, [0])
        d = Mul(a, [2])  t = Concat<axis=0>(d, p, [4])  r = Reshape<allowzero=1>(past, t)
        u = ReduceSum(r)  y = Add(c, u)"""
    model = model_of("float[a,b,8] x, float[a,c,8] past", lines, ["y"])
    feeds = {"x": np.ones((2, 3, 8), np.float32), "past": np.ones((2, 0, 8), np.float32)}
    assert compare(model, simplified(model)[0], [feeds])


def test_a_count_that_depends_on_data_may_be_zero():
    lines = """i = NonZero(x)  s = Shape(i)  n = Gather(s, [1])  e = Expand(i, [3, 1, 1])
        u = Concat<axis=0>([3], [1], n)  y = Reshape<allowzero=1>(e, u)"""
    model = model_of("float[a] x", lines, ["y"])
    assert compare(model, simplified(model)[0], [{"x": np.zeros(3, np.float32)}])


def test_an_if_that_sizes_decide_is_replaced_by_its_live_branch():
    lines = """p = Pad(x, [0,1,0,0,1,0])  t = Shape(p)  h = Gather(t, #1)  c = Equal(h, #1)
        y = If(c) <then_branch = f () => (float[A,B] u) { u = Squeeze(p, [1]) },
                   else_branch = g () => (float[A,C,B] v) { v = Neg(p) }>"""
    check(X, lines, "Pad Neg")


def test_a_subgraph_uses_outer_sizes_and_keeps_its_own_to_itself():
    lines = """c = Greater(m, #0)
        r = If(c) <then_branch = f () => (int64[A] u) {
                e = Exp(x)  t = Shape(e)  k = Gather(t, #1)  q = Div(#6, k)  u = Range(#0, q, #1) },
            else_branch = g () => (int64[B] v) { v = Range(#0, n, #1) }>
        y = Add(r, m)"""
    check(X, READ + lines, "Shape Gather Gather Greater If Div Range Range Add")


def test_a_loop_body_may_change_the_shape_of_what_it_carries():
    lines = """yes = Constant<value=bool {1}>()
        y = Loop(#2, yes, x) <body = f (int64 i, bool go, float[A,B,8] v)
            => (bool more, float[C,D,8] w) { more = Identity(go)
            t = Shape(v)  z = ConstantOfShape(t)  w = Concat<axis=0>(v, z) }>"""
    model = model_of(X, lines, ["y"])
    assert compare(model, simplified(model)[0], feeds_for(model, (0, 1, 2))) == 9


SPLIT_HEADS = """<domain: "local", opset_import: ["" : 18]> Heads (v) => (w) {
    s = Shape<end=2>(v)  k = Constant<value=int64[2] {-1, 4}>()  t = Concat<axis=0>(s, k)
    w = Reshape(v, t) }"""


def test_a_function_is_simplified_for_the_shapes_that_its_calls_pass():
    lines = "h = local.Heads(x)  e = Neg(x)  g = local.Heads(e)  y = Add(h, g)"
    check(X, lines, "Heads Neg Heads Add Reshape", functions=SPLIT_HEADS)


def test_calls_of_other_ranks_keep_their_meaning():
    model = model_of(X, "h = local.Heads(x)  y = local.Heads(h)", ["y"], functions=SPLIT_HEADS)
    assert compare(model, simplified(model)[0], feeds_for(model, (0, 1, 3))) == 4


def test_the_plain_fold_does_not_use_expressions():
    lines = READ + "d = Sub(b, b)  p = Concat<axis=0>([0,0,0,0,0], d)  y = Pad(x, p)"
    assert "Pad" in ops(simplified(model_of(X, lines, ["y"]), simplify=False)[0].graph)


def test_old_opsets_get_nodes_of_their_own_form():
    lines = """s = Shape(x)  m = Gather(s, #1)  e = Neg(x)  t = Shape(e)  k = Gather(t, #1)
        d = Add(m, k)  u = Unsqueeze<axes=[0]>(d)  v = Unsqueeze<axes=[0]>(k)
        w = Concat<axis=0>(u, v)  y = ConstantOfShape(w)"""
    result = check(X, lines, "Shape Gather Add Concat ConstantOfShape", opset=9)
    assert onnx.shape_inference.infer_shapes(result, strict_mode=True)


def test_a_long_chain_needs_no_recursion():
    steps = (f"v{i + 1} = Add(v{i}, n)" for i in range(1500))
    model = model_of(
        X, READ + "v0 = Add(m, m)\n" + "\n".join(steps) + "y = Range(#0, v1500, #1)", ["y"]
    )
    assert compare(model, simplified(model)[0], feeds_for(model, (0, 5))) == 4


def sizes_of(feeds):
    """In the order of `example` below."""
    return feeds["x"].shape[:2] + feeds["z"].shape


def check_random_model(seed):
    """Returns how many nodes went."""
    rng = random.Random(seed)
    builder = RandomModel(rng)
    example = builder.shapes["x"][:2] + builder.shapes["z"]
    model, twin = builder.build(rng.randint(2, 7), rng.choice([14, 18]))
    feed_sets = [
        feeds
        for feeds in feeds_for(twin, sorted({0, 1, *example}))
        if sum(size != usual for size, usual in zip(sizes_of(feeds), example, strict=True)) <= 2
    ]
    exact, _ = simplified(model, strict=True)
    assert compare(model, exact, feed_sets)
    result, used = simplified(model)
    if Caveat.SHARED_NAME in used:
        feed_sets = [feeds for feeds in feed_sets if len(feeds["x"]) == len(feeds["z"])]
    if used & {Caveat.EMPTY, Caveat.SHORT_AXIS}:
        feed_sets = [feeds for feeds in feed_sets if feeds["x"].size and feeds["z"].size]
    if Caveat.SHORT_AXIS in used:
        feed_sets = [feeds for feeds in feed_sets if sizes_of(feeds) == example]
    assert compare(model, result, feed_sets)
    return len(ops(model.graph)) - len(ops(result.graph))


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_random_models(first):
    assert sum(map(check_random_model, range(first, first + 10))) > 100
