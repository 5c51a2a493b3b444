"""Which nodes count as changed across opsets. Those that read the same are only run alone."""

import pytest

from padcli._io.load import open_model
from padcli._verify.diff.graph_diff import GraphDiff
from padcli._verify.diff.model_info import ModelInfo, indexed_copy
from tests.verify.packing import case, packed, verify

X = "g (float[2, 2, 2, 2] x) => (float[a, b, c, d] y)"
TO_FLOAT8 = "g (float[4] x) => (float8e4m3fnuz[4] y)"
STATISTICS = "<float[2] s = {1, 2}>"
# Each is valid, as it is written, on both sides of the opsets that MEANING_CHANGES has for it.
NODES = {
    **{op: X + f"{{ y = {op} <axis = 0> (x) }}" for op in ("Softmax", "LogSoftmax", "Hardmax")},
    **{
        op: X + f"{{ y = {op}(x) }}"
        for op in ("Dropout", "MeanVarianceNormalization", "ReduceLogSum", "ReduceLogSumExp")
    },
    "Attention": X + "{ y = Attention(x, x, x) }",
    "BatchNormalization": X + STATISTICS + "{ y = BatchNormalization(x, s, s, s, s) }",
    "Cast": TO_FLOAT8 + "{ y = Cast <to = 18> (x) }",
    "CastLike": TO_FLOAT8 + "<float8e4m3fnuz[1] like = {0}> { y = CastLike(x, like) }",
    "DFT": X + "{ y = DFT(x) }",
    "GridSample": X + "{ y = GridSample(x, x) }",
    "GroupNormalization": X + STATISTICS + "{ y = GroupNormalization <num_groups = 2> (x, s, s) }",
    "HammingWindow": "g (int64 n) => (float[a] y) { y = HammingWindow(n) }",
    "Resize": X + "<float[0] roi = {}, float[4] s = {1, 1, 2, 2}> { y = Resize(x, roi, s) }",
    "RoiAlign": X + "<float[1, 4] r = {0, 0, 1, 1}, int64[1] i = {0}> { y = RoiAlign(x, r, i) }",
}
# From the changelog of ONNX's operators: the first opset with the new meaning.
MEANING_CHANGES = {
    9: ["BatchNormalization"],
    10: ["Dropout"],
    12: ["Dropout"],
    13: ["Softmax", "LogSoftmax", "Hardmax", "Resize"],
    14: ["BatchNormalization"],
    16: ["RoiAlign"],
    20: ["DFT", "GridSample"],
    21: ["GroupNormalization"],
    24: ["Attention", "Cast", "CastLike"],
    28: ["ReduceLogSum", "ReduceLogSumExp"],
    29: ["HammingWindow", "MeanVarianceNormalization"],
}
UNCHANGED = X + "{ r = Relu(x)  h = Cast <to = 10> (r)  y = Cast <to = 1> (h) }"


def changed_nodes(texts, opsets):
    """Of both models together, those whose results whole runs compare."""
    one = packed({name: case(text, opsets) for name, text in texts.items()})
    with open_model(one.a) as a, open_model(one.b) as b:
        return len(GraphDiff(*(ModelInfo(f, indexed_copy(f), "") for f in (a, b))).changed)


@pytest.mark.parametrize("opset", MEANING_CHANGES)
def test_the_same_node_is_changed_where_its_meaning_is(opset):
    texts = {op: NODES[op] for op in MEANING_CHANGES[opset]}
    assert changed_nodes({**texts, "others": UNCHANGED}, (opset - 1, opset)) == 2 * len(texts)


def test_a_node_is_unchanged_between_its_changes_of_meaning():
    ops = ("Softmax", "LogSoftmax", "Hardmax", "Dropout", "BatchNormalization", "RoiAlign")
    assert changed_nodes({op: NODES[op] for op in ops}, (16, 22)) == 0


@pytest.mark.parametrize(("opsets", "count"), [((6, 7), 2), ((7, 8), 0)])
def test_no_node_is_taken_for_unchanged_from_before_opset_7(opsets, count):
    assert changed_nodes({"Relu": X + "{ y = Relu(x) }"}, opsets) == count


# Their inputs changed as well, so no node reads the same at both opsets.
RESIZE = (
    X
    + """<float[0] roi = {}, float[4] s = {1, 1, 2, 2}> {
    y = Resize <mode = "linear"> (x, «|roi, »s) }"""
)
SCAN = """g (float[2, 2] s, float[2, 2, 2] x) => (float[2, 2] y) {
    y = Scan(«"", |»s, x) <num_scan_inputs = 1, body =
        b (float[2«|, 2»] p, float[2«|, 2»] q) => (float[2«|, 2»] r) { r = Add(p, q) }> }"""


@pytest.mark.parametrize(("op", "text", "opset"), [("Resize", RESIZE, 11), ("Scan", SCAN, 9)])
def test_a_change_of_meaning_is_named_as_the_cause(op, text, opset):
    report = verify(case(text, (opset - 1, opset)))
    assert report.verdict == "differ"
    assert f"{op} means something else at opset {opset - 1} and at {opset}" in (
        report.divergence.cause
    )


def test_a_change_of_meaning_in_a_branch_that_never_runs_earns_no_pass():
    text = """g (float[2, 2, 2] x, int64 key) => (float[2, 2, 2] y)
        <int64 m = {1000003}, int64 k = {7919}, int64 r = {424242}> {
        p = Mul(key, k)  q = Mod(p, m)  hit = Equal(q, r)
        y = If(hit) <then_branch = t () => (float[2, 2, 2] a) { a = Softmax <axis = 0> (x) },
            else_branch = e () => (float[2, 2, 2] b) { b = Neg(x) }> }"""
    report = verify(case(text, (12, 13)))
    assert (report.verdict, report.unchecked[0].op) == ("inconclusive", "Softmax")


def respelt(nodes, constants, rank=2):
    sizes = ", ".join("abc"[:rank])
    return f"g (float[1, 4] x) => (float[{sizes}] y) <{constants}> {{ {nodes} }}"


REDUCTIONS = ("L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare")
# A node at opset 9, and the same node at opset 18.
FORMER_ATTRIBUTES = {
    **{
        f"Reduce{kind}": respelt(f"y = Reduce{kind} «<axes = [1]> (x)|(x, i)»", "int64[1] i = {1}")
        for kind in REDUCTIONS
    },
    "Squeeze": respelt("y = Squeeze «<axes = [0]> (x)|(x, i)»", "int64[1] i = {0}", rank=1),
    "Unsqueeze": respelt("y = Unsqueeze «<axes = [0]> (x)|(x, i)»", "int64[1] i = {0}", rank=3),
    "Clip": respelt(
        "y = Clip «<min = -0.5, max = 2.0> (x)|(x, low, high)»",
        "float low = {-0.5}, float high = {2}",
    ),
    "Pad": respelt(
        "y = Pad «<pads = [0, 1, 0, 2], value = 1.5> (x)|(x, p, v)»",
        "int64[4] p = {0, 1, 0, 2}, float v = {1.5}",
    ),
    "Pad with zeros": respelt(
        "y = Pad «<pads = [0, 1, 0, 2]> (x)|(x, p, v)»",
        "int64[4] p = {0, 1, 0, 2}, float v = {0}",
    ),
    "Slice": respelt(
        "y = Slice «<starts = [0], ends = [3], axes = [1]> (x)|(x, s, e, i, i)»",
        "int64[1] s = {0}, int64[1] e = {3}, int64[1] i = {1}",
    ),
    "Split": respelt(
        "z, y = Split <axis = 1«, split = [1, 3]> (x)|> (x, s)»", "int64[2] s = {1, 3}"
    ),
    "Split evenly": respelt("z, y = Split <axis = 1«|, num_outputs = 2»> (x)", "int64 s = {0}"),
    "TopK": respelt("y, i = TopK «<k = 2> (x)|(x, k)»", "int64[1] k = {2}"),
}


def test_an_attribute_that_became_an_input_is_no_change():
    assert changed_nodes(FORMER_ATTRIBUTES, (9, 18)) == 0
    report = verify(packed({op: case(text, (9, 18)) for op, text in FORMER_ATTRIBUTES.items()}))
    assert report.verdict == "pass"


@pytest.mark.parametrize(("opsets", "count"), [((13, 14), 2), ((14, 18), 0)])
def test_a_node_in_another_version_of_its_operator_counts_as_changed(opsets, count):
    assert verify(case(X + "{ y = Relu(x) }", opsets)).changed_nodes == count


def test_another_value_in_such_an_input_is_a_change():
    edits = {
        "ReduceSum": ("i = {1}", "i = {0}"),
        "Clip": ("high = {2}", "high = {3}"),
        "Pad": ("v = {1.5}", "v = {0}"),
        "Pad with zeros": ("v = {0}", "v = {-0.0}"),
        "Slice": ("i, i)", "i, e)"),
        "Split": ("s = {1, 3}", "s = {3, 1}"),
        "TopK": ("k = {2}", "k = {3}"),
    }
    texts = {op: FORMER_ATTRIBUTES[op].replace(*edit) for op, edit in edits.items()}
    assert changed_nodes(texts, (9, 18)) == 14
