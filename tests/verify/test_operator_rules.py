"""What verification knows of single operators, each shown by a verdict that rests on it."""

import numpy as np
import pytest

from tests.verify.packing import case, packed, verify

X = "g (float[2, 2, 4] x) => (float[2, 2, 4] y)"
SHIFTED, SCALED = "h = Add(x, c)", "h = Mul(x, c)"
INVARIANT = {
    "Softmax": f"{SHIFTED}  y = Softmax(h)",
    "LogSoftmax": f"{SHIFTED}  y = LogSoftmax(h)",
    "LayerNormalization": f"{SHIFTED}  y = LayerNormalization(h, four)",
    "InstanceNormalization": f"{SHIFTED}  y = InstanceNormalization(h, two, two)",
    "GroupNormalization": f"{SHIFTED}  y = GroupNormalization <num_groups = 1> (h, two, two)",
    "MeanVarianceNormalization": f"{SHIFTED}  y = MeanVarianceNormalization <axes = [2]> (h)",
    "LpNormalization": f"{SCALED}  y = LpNormalization(h)",
    "RMSNormalization": f"{SCALED}  y = RMSNormalization <epsilon = 1e-20> (h, four)",
    "Shape": f"{SHIFTED}  s = Shape(h)  y = Reshape(x, s)",
    "Size": f"{SHIFTED}  s = Size(h)  f = Cast <to = 1> (s)  y = Div(x, f)",
}
DATA = np.float32([3, -1, 0, 2] * 4).reshape(2, 2, 4)


def moved_before(nodes):
    constants = "<float c = {«1|2»}, float[2] two = {1, 2}, float[4] four = {1, 2, 3, 4}>"
    return case(f"{X} {constants} {{ {nodes} }}", 23, x=DATA)


def test_a_shift_or_scale_that_an_operator_ignores_passes():
    report = verify(packed({op: moved_before(nodes) for op, nodes in INVARIANT.items()}))
    assert report.verdict == "pass", report.unchecked


def test_a_gap_that_another_operator_hides_is_inconclusive():
    report = verify(moved_before(f"{SCALED}  y = Sign(h)"))
    assert (report.verdict, report.divergence.value) == ("inconclusive", "h")


# The node, the rank of its result, and two ways to write its operand for an x of shape [1, 4].
SPELLINGS = {
    "Expand": ("Expand(x, i)", 2, [1, 4], [1, 1]),
    "Gather": ("Gather <axis = 1> (x, i)", 2, [0, 3], [0, -1]),
    "Reshape": ("Reshape(x, i)", 2, [2, 2], [2, -1]),
    "Slice": ("Slice(x, zeros, i)", 2, [1, 4], [1, 99]),
    "Squeeze": ("Squeeze(x, i)", 1, [0], [-2]),
    "Unsqueeze": ("Unsqueeze(x, i)", 3, [2], [-1]),
}


def test_a_size_or_axis_that_is_written_another_way_passes():
    """The operand is computed from a free size, so that it is compared as a value."""
    cases = {}
    for op, (node, rank, *spellings) in SPELLINGS.items():
        ours, theirs = (str(each)[1:-1] for each in spellings)
        text = f"""g (float[1, n] x) => (float[{", ".join("abc"[:rank])}] y)
            <int64[{len(spellings[0])}] k = {{«{ours}|{theirs}»}}, int64 four = {{4}},
            int64[2] zeros = {{0, 0}}> {{
            s = Size(x)  z = Sub(s, four)  i = Add(k, z)  y = {node} }}"""
        cases[op] = case(text, x=[[1, 2, 3, 4]])
    report = verify(packed(cases))
    assert report.verdict == "pass", report.unchecked


# Each computes e from u = [0, 1], with e[1] = 1.
JUMPS = {
    "Abs": "e = Abs(u)",
    "Floor": "e = Floor(u)",
    "ArgMax": "i = ArgMax(u)  e = Gather(u, i)",
    "QuantizeLinear": "q = QuantizeLinear(u, half)  e = DequantizeLinear(q, half)",
    "If": """e = If(go) <then_branch = t () => (float[2] r) { r = Abs(u) },
        else_branch = f () => (float[2] w) { w = Neg(u) }>""",
    "Loop": """e = Loop(once, go, u) <body = b (int64 i, bool on, float[2] v)
        => (bool still, float[2] r) { still = Identity(on)  r = Abs(v) }>""",
    "Scan": "e = Scan(u) <num_scan_inputs = 1, body = b (float v) => (float r) { r = Abs(v) }>",
}


def in_a_noisy_model(nodes, gap=0.039):
    """One float step of x moves the first model by 0.01. The second one is off by `gap`."""
    text = f"""g (float[2] x, float[2] u) => (float[2] y) <float[2] c = {{0, 1.1}},
        float[2] gain = {{1, {0.01 * 2**23}}}, float[2] d = {{0, {gap}}}, float two = {{2}},
        float half = {{0.5}}, int64[1] one = {{1}}, int64 once = {{1}}, bool go = {{1}}> {{
        s = Sub(x, c)  h = Mul(s, gain)
        «y = Identity(h)|{nodes}  o = Mul(e, d)  y = Add(h, o)» }}"""
    return case(text, x=[1, 1.1], u=[0, 1])


@pytest.mark.parametrize("op", [op for op in JUMPS if op != "Loop"])
def test_a_gap_within_the_models_noise_differs_if_the_region_itself_has_no_such_noise(op):
    assert verify(in_a_noisy_model(JUMPS[op])).verdict == "differ"


def test_a_gap_within_the_noise_is_no_proof_in_a_region_that_cannot_run_alone():
    report = verify(in_a_noisy_model(JUMPS["Loop"]))
    assert report.verdict == "inconclusive"
    assert "rounding alone can do that" in report.unchecked[0].reason


def test_a_gap_beyond_four_times_the_noise_is_proof_even_there():
    assert verify(in_a_noisy_model(JUMPS["Loop"], gap=0.041)).verdict == "differ"


RANDOM = {
    "RandomNormal": "y = RandomNormal <shape = [4, 16]«, seed = 5.0|»> ()",
    "RandomUniform": "y = RandomUniform <shape = [4, 16]«, seed = 5.0|»> ()",
    "RandomNormalLike": "y = RandomNormalLike «<seed = 5.0>|» (x)",
    "RandomUniformLike": "y = RandomUniformLike «<seed = 5.0>|» (x)",
    "Bernoulli": "y = Bernoulli «<seed = 5.0>|» (x)",
    "Multinomial": "i = Multinomial <sample_size = 16«, seed = 5.0|»> (x)  y = Cast <to = 1> (i)",
    "Dropout": "y = Dropout «<seed = 5>|» (x, ratio, training)",
}


def test_random_operators_draw_the_same_numbers_in_both_models():
    text = "g (float[4, 16] x) => (float[4, 16] y) <float ratio = {0.5}, bool training = {1}> {%s}"
    x = np.full((4, 16), 0.5, np.float32)
    report = verify(packed({op: case(text % nodes, x=x) for op, nodes in RANDOM.items()}))
    assert [row.name for row in report.outputs if row.verdict != "identical"] == []
    assert (report.verdict, len(report.outputs)) == ("pass", 7)


# ONNX Runtime has no Add-6, no PRelu-6 and no Abs of bfloat16, so onnx.reference runs these.
LEGACY = "g (float[3, 3] x) => (float[3, 3] y) <float[3] w = {1, 2, 3}> { y = %s }"
ATTENTION = """g (float[1, 1, 2, 2] x, float[2, 2] m) => (float[1, 1, 2, 2] y) {
    n = Cast <to = 16> (x)  p = Abs(n)  k = Cast <to = 1> (p)
    y = Attention «|<softmax_precision = 1>» (x, k, k%s) }"""
REFERENCE = {
    "a broadcast axis": (LEGACY % "Add «<broadcast = 1, axis = 1>|» (x, w)", (6, 13), ["Add"]),
    "a broadcast without one": (LEGACY % "Add «<broadcast = 1>|» (x, w)", (6, 13), []),
    "PRelu-6": (LEGACY % "PRelu(x, w)", (6, 13), ["PRelu"]),
    "Attention-23 with a mask": (ATTENTION % ", m", 23, ["Attention"]),
    "Attention-23 without one": (ATTENTION % "", 23, []),
    "Attention-24 with a mask": (ATTENTION % ", m", 24, []),
}


@pytest.mark.parametrize("name", REFERENCE)
def test_a_match_in_the_reference_passes_except_where_it_is_known_to_be_wrong(name):
    text, opset, distrusted = REFERENCE[name]
    report = verify(case(text, opset), runs=1)
    assert [group.op for group in report.unchecked if "reference" in group.reason] == distrusted
    assert report.verdict == ("inconclusive" if distrusted else "pass"), report
    assert distrusted or "onnx.reference ran it" in report.notes[0]


def test_a_mismatch_in_the_reference_is_inconclusive():
    report = verify(case(LEGACY % "«Add <broadcast = 1>|Sub» (x, w)", (6, 13)), runs=1)
    assert report.verdict == "inconclusive" and "says that output y differs" in report.reason
