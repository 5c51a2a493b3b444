"""A fault in padcli's own analysis must not let a wrong model pass."""

import numpy as np
import pytest
from onnx import TensorProto

from padcli._analysis import analysis
from padcli._ir.core import Model
from padcli._ir.fact import constant_fact, tensor_type
from tests.verify.packing import verify_pair
from tests.verify.pairs import pair


@pytest.fixture
def plant(monkeypatch):
    """Make the analysis give the named values these facts, and go on from them."""

    def planted(**facts):
        propagate = analysis.propagate_constants

        def faulty(node, *arguments):
            propagate(node, *arguments)
            for value in filter(None, node.outputs):
                value.fact = facts.get(value.name, value.fact)

        monkeypatch.setattr(analysis, "propagate_constants", faulty)

    return planted


def constant(value, dtype=None):
    return constant_fact(np.array(value, dtype))


def verdict(text, **given):
    return verify_pair(pair(text, **given)).verdict


CONSTANTS = """<int64 zero={0}, int64 one={1}, int64 hundred={100},
                int64[1] skip={100}, int64[1] end={9999}>"""
BRANCHES = """If(c) <then_branch = t () => (float[?,?] p) { p = «Neg|Abs»(x) },
                     else_branch = e () => (float[?,?] q) { q = Relu(x) }>"""


def behind_an_if(condition):
    return f"g (float[n,3] x) => (float[n,3] y) {CONSTANTS} {{ {condition} y = {BRANCHES} }}"


ROWS = "s = Shape(x) size = Gather(s, zero) c = Equal(size, hundred)"
COLUMNS = "s = Shape(x) size = Gather(s, one) c = Equal(size, hundred)"
TAIL = "tail = Slice(x, skip, end) s = Shape(tail) size = Gather(s, zero) c = Greater(size, zero)"
SUM = "sum = ReduceSum<keepdims=0>(x) f = Cast<to=1>(hundred) c = Greater(sum, f)"
IN_A_LOOP = f"""g (float[n,3] x) => (float[2,n,3] y) {CONSTANTS} {{
    two = Add(one, one) yes = Less(zero, one)
    y = Loop(two, yes) <body = b (int64 i, bool go) => (bool on, float[?,?] z) {{
        on = Identity(go) %s z = {BRANCHES} }}> }}"""
FAULTS = {
    "a condition of data": (behind_an_if(SUM), {"c": constant(False)}),
    "a condition that holds at one size": (behind_an_if(ROWS), {"c": constant(False)}),
    "a size": (behind_an_if(ROWS), {"size": constant(3)}),
    "a size in a loop": (IN_A_LOOP % ROWS, {"size": constant(3)}),
    "a shape that is right at small sizes": (
        behind_an_if(TAIL),
        {"tail": tensor_type(TensorProto.FLOAT, (0, 3))},
    ),
    "a shape that is empty at small sizes": (
        f"""g (float[n] x) => (float[m] y) {CONSTANTS} {{
            tail = Slice(x, skip, end) y = «Neg|Abs»(tail) }}""",
        {"tail": tensor_type(TensorProto.FLOAT, (0,))},
    ),
    "a result that seems constant": (
        """g (float[n] x) => (bool[n] y) <float k={«1e9|2e9»}> {
            r = Abs(x) y = Greater(r, k) }""",
        {"y": constant([False])},
    ),
    "an operand": (
        """g (float[n] x) => (float[n] y) <float k={«1e8|2e8»}> {
            top = Abs(k) y = Clip(x, "", top) }""",
        {"top": constant(1, "f4")},
    ),
    "a constant in a region": (
        """g (float[n] x) => (float[n] y, float k) <float one={1}, float far={1e9}> {
            k = Abs(one) d = Sub(x, far) r = Relu(d) y = «Add(r, r) | Mul(r, k)» }""",
        {"k": constant(2, "f4")},
    ),
    "the shape of a region's input": (
        """g (float[n,m] x) => (float[n,m] y) <float far={1e9}, int64 axis={1}> {
            d = Sub(x, far) r = Relu(d) y = «Sum(r) | CumSum(r, axis)» }""",
        {"r": tensor_type(TensorProto.FLOAT, (None, 1))},
    ),
    "a dtype that makes a Cast a copy": (
        """g (int64[n] x) => (int64[n] y) {
            r = Abs(x) «h = Identity(r) | h = Cast<to=6>(r)» y = Cast<to=7>(h) }""",
        {"r": tensor_type(TensorProto.INT32, (None,))},
    ),
    "a dtype that widens the tolerance": (
        """g (float[n] x) => (float[n] y) <float k={1.001}> {
            r = Abs(x) «z = Neg(r) | m = Mul(r, k) z = Neg(m)» y = Cast<to=1>(z) }""",
        {"r": tensor_type(TensorProto.FLOAT16, (None,))},
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_wrong_model_does_not_pass_on_a_wrong_fact(plant, fault):
    text, facts = FAULTS[fault]
    plant(**facts)
    assert verdict(text) != "pass"


def test_the_reference_does_not_pass_on_a_wrong_dtype(plant):
    text, facts = FAULTS["a dtype that widens the tolerance"]
    plant(**facts)
    assert verdict(text, ir_version=99) != "pass"  # too new for ONNX Runtime


@pytest.mark.parametrize(
    "text",
    [behind_an_if("c = Less(one, zero)"), behind_an_if(COLUMNS), IN_A_LOOP % COLUMNS],
    ids=["constants", "a fixed size", "in a loop"],
)
@pytest.mark.parametrize("ir_version", [8, 99], ids=["onnxruntime", "reference"])
def test_a_change_in_a_branch_that_is_confirmed_dead_passes(text, ir_version):
    assert verdict(text, ir_version=ir_version) == "pass"


def test_a_result_that_is_confirmed_empty_passes():
    assert verdict("g (float[n,0] x) => (float[n,0] y) { y = «Neg|Abs»(x) }") == "pass"


def test_each_model_is_indexed_once(monkeypatch):
    made, construct = [], Model.__init__
    monkeypatch.setattr(Model, "__init__", lambda *given: made.append(construct(*given)))
    assert verdict("g (float[n] x) => (float[n] y) { y = «Sum|Max»(x) }") == "pass"
    assert len(made) == 2
