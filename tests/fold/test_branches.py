"""An If whose other branch a fold shows to be impossible."""

import numpy as np
import onnx
import pytest

from tests.fold.harness import fold
from tests.support import parse

NESTED = """r = If(b) <then_branch = p () => (float[2,C] s) { s = Abs(k) },
                       else_branch = q () => (float[2,C] s) { s = Relu(k) }>"""


def squeeze_if_one(amount, otherwise="r = Identity(t)", stored=""):
    """What PyTorch exports for `F.pad(x, ...).squeeze(1)`."""
    return f"""g (float[2,1] x, bool b) => (float[N] y)
        <int32[4] narrow = {{0,0,0,{amount}}}, int64[1] one = {{1}}, int64[1] flat = {{-1}}> {{
        pads = Cast<to=7>(narrow)  t = Pad(x, pads)
        shape = Shape(t)  size = Gather(shape, one)  is_one = Equal(size, one)
        u = If(is_one) <then_branch = a () => (float[2] r) {{ r = Squeeze(t, one) }},
                        else_branch = e () => (float[2,C] r) {stored} {{ {otherwise} }}>
        y = Reshape(u, flat) }}"""


@pytest.mark.parametrize(
    ("otherwise", "stored", "ops"),
    [
        ("r = Neg(t)", "", ["Pad", "Neg", "Reshape"]),
        ("r = Add(t, one_)", "<float one_ = {1}>", ["Pad", "Add", "Reshape"]),
        ("c = Cast<to=1>(one)  r = Add(t, c)", "", ["Pad", "Add", "Reshape"]),
        (f"k = Neg(t)  {NESTED}", "", ["Pad", "Neg", "If", "Reshape", "Abs", "Relu"]),
    ],
)
def test_the_branch_that_runs_replaces_the_if(otherwise, stored, ops):
    feeds = [{"b": np.array(True)}, {"b": np.array(False)}]
    folded = fold(squeeze_if_one(2, otherwise, stored), 13, feeds=feeds)
    onnx.checker.check_model(folded.model, full_check=True)
    assert sorted(folded.ops) == sorted(ops)


def test_the_if_stays_while_both_branches_are_valid():
    assert "If" in fold(squeeze_if_one(0), 13).ops


def test_node_names_stay_unique():
    model = parse(squeeze_if_one(2), 13)
    model.graph.node[1].name = model.graph.node[5].attribute[1].g.node[0].name = "twice"
    assert [node.name for node in fold(model).model.graph.node].count("twice") == 1


def test_an_unused_result_of_the_branch_goes_too():
    text = squeeze_if_one(2, "r = Neg(t)  w = Cast<to=6>(t)")
    text = text.replace("u = If", "u, unused = If").replace(" r) ", " r, int32[2,D] w) ")
    text = text.replace("r = Squeeze(t, one)", "r = Squeeze(t, one)  w = Cast<to=6>(x)")
    assert fold(text, 13).ops == ["Pad", "Neg", "Reshape"]
