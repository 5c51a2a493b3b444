"""When agreeing outputs are not enough, because the inputs did not exercise what changed."""

import numpy as np
import pytest

from tests.verify.packing import case, packed, verify

XY = "g (float[2] x) => (float[2] y)"


def unchecked(report):
    """The reason for each packed case that the report has doubts about."""
    return {node.split("/")[0]: group.reason for group in report.unchecked for node in group.nodes}


def vanishing_term(ratio):
    constants = f"<float three = {{3.3}}, float c = {{«1e-30|{1e-30 * ratio}»}}>"
    return case(XY + constants + "{ y = Sum(x, three, c) }", x=[1, 2])


def small_factor(ratio):
    text = XY + f"<float[2] c = {{1000, «0.001|{0.001 * ratio}»}}> {{ y = Mul(x, c) }}"
    return case(text, x=[1, 2])


def undone_shift(by):
    """The sum has magnitude 1, so `by` is its relative gap."""
    text = XY + f"<float c = {{«1|{1 - by}»}}> {{ h = Add(x, c)  y = Softmax(h) }}"
    return case(text, x=[0, -1])


def one_sided(nodes, bound=500):
    """Only the first model has the bound. Behind the Tanh, no input comes near it."""
    text = f"""{XY} <float c = {{{bound}}}, float minus = {{{-bound}}}> {{
        t = Tanh(x)  {nodes} }}"""
    return case(text, x=[1, 2])


def selecting(nodes):
    """The selection is empty, so the sum is the same whether it is doubled or squared."""
    text = f"""g (float[2] x, bool[2] m, float[1, 1, 4] boxes, float[1, 1, 1] scores)
        => (float[2] y) <int64[1] most = {{5}}, float[1] half = {{0.5}}> {{
        {nodes}  «d = Add|e = Mul»(s, s)  «f|g» = Cast <to = 1> («d|e»)
        «r|q» = ReduceSum <keepdims = 0> («f|g»)  y = Add(x, «r|q») }}"""
    return case(text, x=[1, 2], m=np.zeros(2, bool), boxes=[[[0, 0, 1, 1]]], scores=[[[0]]])


NOT_SHOWN, NO_BOUND = "no input made that show", "the other model lacks its bound"
EXERCISED = {
    "a constant within 1e-5, with no effect": vanishing_term(1 + 0.9e-5),
    "a constant within 2e-3, with a slight effect": small_factor(1 + 1.9e-3),
    "a gap over 3e-2 that is undone": undone_shift(0.031),
    "a bound of 2e9 is a type's": one_sided("y = «Min(t, c)|Identity(t)»", 2e9),
    "a bound that is met": one_sided("y = «Min(t, c)|Clip(t, , c)»", 0.875),
}
UNEXERCISED = {
    "a constant beyond 1e-5, with no effect": (vanishing_term(1 + 1.1e-5), NOT_SHOWN),
    "a constant beyond 2e-3, with a slight effect": (small_factor(1 + 2.1e-3), NOT_SHOWN),
    "a gap under 3e-2 that is undone": (undone_shift(0.029), NOT_SHOWN),
}
BOUNDS = {
    "Min": one_sided("y = «Min(t, c)|Identity(t)»"),
    "Max": one_sided("y = «Max(t, minus)|Identity(t)»"),
    "Clip": one_sided("y = «Clip(t, minus, c)|Identity(t)»"),
    "just under 2e9": one_sided("y = «Min(t, c)|Identity(t)»", 1.99e9),
}
SELECTIONS = {
    "Compress": selecting("s = Compress(x, m)"),
    "NonZero": selecting("s = NonZero(m)"),
    "NonMaxSuppression": selecting("s = NonMaxSuppression(boxes, scores, most, half, half)"),
}


def test_changes_just_inside_the_thresholds_pass():
    report = verify(packed(EXERCISED))
    assert report.verdict == "pass", report.unchecked


@pytest.fixture(scope="module")
def unexercised():
    return verify(packed({name: row[0] for name, row in UNEXERCISED.items()}))


@pytest.mark.parametrize("name", UNEXERCISED)
def test_a_change_just_outside_a_threshold_is_unchecked(unexercised, name):
    assert unexercised.verdict == "inconclusive"
    assert UNEXERCISED[name][1] in unchecked(unexercised).get(name, "")


def test_a_bound_that_only_one_model_has_must_be_met():
    report = verify(packed(BOUNDS))
    assert report.verdict == "inconclusive"
    assert {name for name, why in unchecked(report).items() if NO_BOUND in why} == set(BOUNDS)


def test_a_selection_that_a_changed_node_reads_must_not_be_always_empty():
    report = verify(packed(SELECTIONS))
    assert report.verdict == "inconclusive"
    empty = {name for name, why in unchecked(report).items() if "empty selection" in why}
    assert empty == set(SELECTIONS)


# A formula with a bound, and an operator that has the same bound within it.
FUSED_BOUNDS = {
    "Where": "«y = Clip(t, zero, half)|r = Abs(t)  s = Add(t, r)  h = Div(s, two)  "
    "p = Less(h, half)  y = Where(p, h, half)»",
    "Neg": "«y = Max(t, zero)|r = Abs(t)  n = Neg(r)  s = Sub(t, n)  y = Div(s, two)»",
    "HardSigmoid": "y = «Clip(t, zero, one)|HardSigmoid <alpha = 1.0, beta = 0.0> (t)»",
    "HardSwish": "«d = Div(t, six)  s = Add(d, half)  c = Clip(s, zero, one)  y = Mul(t, c)"
    "|y = HardSwish(t)»",
    "Celu": "«p = Max(t, zero)  e = Exp(t)  s = Sub(e, one)  n = Min(s, zero)  y = Add(p, n)"
    "|y = Celu(t)»",
    "PRelu": "y = «Max|PRelu»(t, zero)",
    "ThresholdedRelu": "y = «Max(t, zero)|ThresholdedRelu <alpha = 0.0> (t)»",
    "Shrink": "«c = Clip(t, minus_half, half)  y = Sub(t, c)|y = Shrink <bias = 0.5> (t)»",
    "LpNormalization": "«n = ReduceL2(t)  m = Max(n, tiny)  y = Div(t, m)|y = LpNormalization(t)»",
    "QuantizeLinear": "«d = Div(t, half)  r = Round(d)  c = Clip(r, zero, top)  y = Mul(c, half)"
    "|q = QuantizeLinear(t, half)  y = DequantizeLinear(q, half)»",
}


@pytest.mark.parametrize("op", FUSED_BOUNDS)
def test_a_bound_need_not_be_met_where_the_other_model_has_it_within_an_operator(op):
    text = f"""{XY} <float zero = {{0}}, float one = {{1}}, float two = {{2}}, float six = {{6}},
        float half = {{0.5}}, float minus_half = {{-0.5}}, float tiny = {{1e-12}},
        float top = {{255}}> {{ t = Tanh(x)  {FUSED_BOUNDS[op]} }}"""
    report = verify(case(text, x=[0.5, 2]))
    assert (report.verdict, report.notes) == ("pass", ())
