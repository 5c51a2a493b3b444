"""Whatever a pass does inside a trial, the model is the same afterwards."""

import onnx
import pytest

from padcli._analysis.analysis import Analysis
from padcli._fold import fold_model
from padcli._ir.from_proto import index_model
from padcli._ir.to_proto import commit
from padcli._legalize.attempt import attempt
from padcli._legalize.convert import downgrade_model
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Rule
from padcli._spec.causes import OPERATOR
from padcli._targets.target import Target
from tests.support import SAMPLES, parse

FUNCTIONS = """g (float[N,3,4] x, double[2] d) => (float[?,?,?] y, double[?] z)
    <int64[1] a = {1}, float[N,3,4] t> {
        t = my.Outer<slope=0.5>(x, a)
        y = my.Outer(t, a)
        z = my.Inner<slope=0.1>(d) }
    <domain: "my", opset_import: ["" : 20, "my" : 1]>
    Outer<slope: float = 0.25>(x, axes) => (y) {
        t = my.Inner<slope: float = @slope>(x)
        y = ReduceMean(t, axes) }
    <domain: "my", opset_import: ["" : 20]>
    Inner<slope>(x) => (y) {
        k = Constant<value_float=1.0>()
        c = Cast<to=11>(k)
        s = CastLike(c, x)
        t = Gelu(x)
        u = Mul(t, s)
        y = LeakyRelu<alpha: float = @slope>(u) }"""
IMPOSSIBLE_BRANCH = """g (float[2,3] x) => (float[?,?] y)
    <int64 one = {1}, int64[1] axis = {1}, float[9] p> {
        shape = Shape(x)
        size = Gather(shape, one)
        c = Equal(size, one)
        [same] p = If(c) <
            then_branch = a () => (float[?] r) { r = Squeeze(x, axis) },
            else_branch = b () => (float[?,?] r) <float w = {2}> { [same] r = Mul(x, w) }>
        y = Cast<to=1>(p) }"""
BATCHED_SCAN = """g (float[2,3] s, float[2,4,3] x, int64[2] n) => (float[2,3] t, float[2,4,3] y) {
    t, y = Scan(n, s, x) <num_scan_inputs = 1,
        body = b (float[3] p, float[3] q) => (float[3] r, float[3] o) {
            r = Add(p, q)
            o = Clip<min=0.0>(r) }> }"""
MODELS = {
    "functions": parse(FUNCTIONS, 20, 9, my=1),
    "branch": parse(IMPOSSIBLE_BRANCH),
    "scan": parse(BATCHED_SCAN, 8, 4),
    **{path.stem: onnx.load(path) for path in sorted(SAMPLES.glob("*.onnx"))},
}


def indexed(name):
    return index_model(onnx.ModelProto.FromString(MODELS[name].SerializeToString()))


def uses(model):
    """What the messages do not show of the index."""
    return {
        (graph.path, name): ({node.label for node in value.consumers}, value.output_count)
        for graph in model.all_graphs()
        for name, value in graph.values.items()
    }


@pytest.mark.parametrize("name", MODELS)
def test_trials_leave_no_trace(name):
    model = indexed(name)
    before, names = uses(model), set(model.names)
    with model.journal.trial():
        rewrites = sum(fold_model(model, dry_run=True).rewrites.values())
    for opset in {7, 11, 17, 21} - {model.default_opset}:
        rewrites += attempt(model, Target.for_opset(opset), is_trial=True).rewrites.total()
    assert rewrites
    assert (uses(model), model.names) == (before, names)
    commit(model)
    assert model.proto == MODELS[name]


def test_a_conversion_after_trials_gives_the_same_bytes():
    fresh, tried = indexed("functions"), indexed("functions")
    for opset in (7, 17):
        attempt(tried, Target.for_opset(opset), is_trial=True)
    for model in (fresh, tried):
        downgrade_model(model, 11)
    assert tried.proto.SerializeToString() == fresh.proto.SerializeToString()


def apply_to_relu(rewrite):
    original = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model = index_model(onnx.ModelProto.FromString(original.SerializeToString()))
    rewriter, rule = Rewriter(model, Analysis(), 18), Rule(("Relu",), OPERATOR, rewrite)
    return (
        original,
        model,
        rewriter,
        lambda: rewriter.apply(rule, model.main.first, writing_opset=18, opset_after=18),
    )


def test_a_patch_lists_its_nodes_and_can_be_undone():
    original, model, rewriter, apply = apply_to_relu(
        lambda b, node: b.add("Max", node.operand(0), b.scalar(0))
    )
    with model.journal.transaction():
        patch = apply()
        assert [[node.op for node in nodes] for nodes in (patch.removed, patch.added)] == [
            ["Relu"],
            ["Max"],
        ]
        rewriter.undo(patch)
    commit(model)
    assert model.proto == original


def test_a_rule_that_refuses_halfway_leaves_nothing():
    def rewrite(b, node):
        b.set_inputs(b.add("Neg", node.operand(0)))
        b.set(alpha=2.0)
        raise CannotConvertError("no")

    original, model, _, apply = apply_to_relu(rewrite)
    with model.journal.transaction(), pytest.raises(CannotConvertError):
        apply()
    commit(model)
    assert model.proto == original
