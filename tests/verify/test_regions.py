"""What running a changed region alone shows, where agreeing outputs are not enough."""

import numpy as np
import pytest

import padcli
from padcli._io.load import open_model
from padcli._progress import no_progress
from padcli._spec.caveats import Caveat, CaveatLog, CaveatUse
from padcli._verify import verify_models
from padcli._verify.diff import value_ranges
from padcli.options import VerifyOptions
from tests.support import parse
from tests.verify.packing import shared_worker, verify_pair
from tests.verify.pairs import altered, pair, random

XY = "g (float[n, 4] x) => (float[n, 4] y)"
NUMBERS = """<float zero = {0}, float one = {1}, float two = {2}, float six = {6},
    float half = {0.5}, float minus_half = {-0.5}, float tiny = {1e-12}, float top = {255},
    float far = {500}, float minus_far = {-500}, int64[1] last = {-1}>"""
IDS = "g (int64[%s] i) => (float[n, 2] y) <float eight = {8}, int64 zero = {0}>"


def floats(nodes, **given):
    return pair(f"{XY} {NUMBERS} {{ {nodes} }}", **given)


TABLE = random(3000, 2)
LOST_ROW = altered(TABLE * 8, 1717, 1)[1]
SCALED = "{ «g = Gather(t, i)  y = Mul(g, eight)|y = Gather(u, i)» }"
NAIVE_SOFTMAX = "«y = Softmax(x)|e = Exp(x)  s = ReduceSum(e, last)  y = Div(e, s)»"
# Ordinary inputs do not tell these apart, but some finite ones do.
DIFFERENT = {
    "overflow in a Softmax": floats(NAIVE_SOFTMAX),
    "an epsilon": pair(
        XY + "{ y = LayerNormalization <epsilon = «1e-12|1e-7»> (x, g) }", g=np.ones(4, "f4")
    ),
    "a tie": floats(
        "«y = Hardmax(x)|m = ReduceMax(x, last)  e = Equal(x, m)  y = Cast <to = 1> (e)»"
    ),
    "a bound beside another change": floats(
        "n = «Neg(x)|Sub(zero, x)»  m = Mul(n, two)  y = «Identity(m)|Min(m, far)»"
    ),
    "negative ids": pair(IDS % "n" + "{ «|j = Max(i, zero)»  y = Gather(t, «i|j») }", t=TABLE),
    "one row of a scaled table": pair(IDS % "n" + SCALED, t=TABLE, u=LOST_ROW),
    "one row, eight ids at a time": pair(IDS % "8" + SCALED, t=TABLE, u=LOST_ROW),
    "positions past 2048": pair(
        """g (float[n] x) => (float[n] y) <int64 zero = {0}, int64 one = {1}> {
        s = Size(x)  r = Range(zero, s, one)  «|h = Cast <to = 10> (r)»
        f = Cast <to = 1> («r|h»)  y = Add(x, f) }"""
    ),
    "a blank mask": pair(
        """g (float[b, s] x, int64[b, s] mask) => (float[b, s] y)
        <float one = {1}, float fill = {-1e4}> {
        «k = Cast <to = 9> (mask)  z = Where(k, x, fill)|m = Cast <to = 1> (mask)
        n = Sub(one, m)  p = Mul(n, fill)  z = Add(x, p)»  y = Softmax(z) }"""
    ),
    "an epsilon that float16 loses": pair(
        """g (float16[n, 4] x) => (float16[n, 4] y) <float tiny = {1e-12}, float16 none = {0}> {
        n = ReduceL2(x)  «e = Cast <to = 10> (tiny)|»  d = Add(n, «e|none»)  y = Div(x, d) }"""
    ),
    "another version of a quantiser": pair(
        "g (float16[n] x) => (int8[n] y) { y = QuantizeLinear(x, s, z) }",
        opset=(21, 24),
        ir_version=10,
        s=np.float16(0.1),
        z=np.int8(0),
    ),
}


@pytest.mark.parametrize("name", DIFFERENT)
def test_a_difference_on_edge_values_gets_inputs_that_show_it(name, tmp_path):
    report = verify_pair(DIFFERENT[name], save_inputs=tmp_path / "witness.npz")
    assert report.verdict == "differ", report
    assert verify_pair(DIFFERENT[name], inputs=report.saved_inputs).verdict == "differ"


CANNOT_ARISE = {
    "Min after Tanh": "t = Tanh(x)  y = «Min(t, far)|Identity(t)»",
    "Clip after Sigmoid": "t = Sigmoid(x)  y = «Clip(t, minus_far, far)|Identity(t)»",
    "a slope after Abs": "t = Abs(x)  y = LeakyRelu <alpha = «0.1|0.2»> (t)",
    "a guard after Relu": "t = Relu(x)  «g = Less(t, minus_half)  y = Where(g, one, t)|y = Sum(t)»",
    "overflow after Sin": "t = Sin(x)  " + NAIVE_SOFTMAX.replace("(x)", "(t)"),
}


@pytest.mark.parametrize("name", CANNOT_ARISE)
def test_a_difference_on_values_that_cannot_arise_passes(name):
    report = verify_pair(floats(CANNOT_ARISE[name]))
    assert report.verdict == "pass", report
    assert "changed regions that differ only on values that cannot arise: 1" in report.notes


def test_a_range_that_the_runtime_refutes_earns_no_pass(monkeypatch):
    monkeypatch.setitem(value_ranges._FIXED, "Softplus", (0, 100))
    assert verify_pair(floats("t = Softplus(x)  y = «Min(t, far)|Sum(t)»")).verdict != "pass"


def test_an_input_range_rules_values_out():
    assert verify_pair(floats(NAIVE_SOFTMAX), input_ranges={"x": (-9, 9)}).verdict == "pass"


def test_values_that_may_or_may_not_arise_are_inconclusive():
    """A layer norm of four elements stays under 2, which no rule for ranges knows."""
    nodes = "t = LayerNormalization(x, g)  y = «Min(t, far)|Sum(t)»"
    report = verify_pair(floats(nodes, g=np.ones(4, "f4")))
    assert report.verdict == "inconclusive"
    assert "alone it differs" in report.unchecked[0].reason


ONLY_ON = {
    "NaN": pair(
        "g (float[n] x) => (bool[n] y) <float c = {0.5}> "
        "{ «y = GreaterOrEqual(x, c)|l = Less(x, c)  y = Not(l)» }"
    ),
    "infinite values": pair(XY + "<float c = {3.4028235e38}> { y = «Sum(x)|Min(x, c)» }"),
    "empty tensors": pair(
        """g (float[n, 4] x) => (float[2, 2, n] y) <int64[2] k = {2, 2}> {
        t = Transpose(x)  n = Shape <end = 1> (x)  s = Concat <axis = 0> (k, n)
        y = Reshape <allowzero = «1|0»> (t, s) }"""
    ),
}


@pytest.mark.parametrize("edge", ONLY_ON)
def test_a_difference_on_such_inputs_alone_is_a_warning_unless_strict(edge):
    report = verify_pair(ONLY_ON[edge])
    assert report.verdict == "pass"
    assert [line.split(":")[0] for line in report.warnings] == [f"results can differ on {edge}"]
    assert verify_pair(ONLY_ON[edge], strict=True).verdict == "differ"


def test_a_nan_that_finite_inputs_make_is_no_mere_warning():
    nodes = "d = Div(x, x)  «g = GreaterOrEqual(d, half)|l = Less(d, half)  g = Not(l)»"
    assert verify_pair(floats(nodes + "  y = Cast <to = 1> (g)")).verdict == "differ"


def test_beside_samples_other_inputs_are_warned_of():
    sample = {"x": np.ones((2, 4), "f4")}
    report = verify_pair(floats(NAIVE_SOFTMAX), inputs=sample)
    assert (report.verdict, report.runs) == ("pass", 1)
    assert "other inputs than the samples" in report.warnings[0]
    assert verify_pair(floats(NAIVE_SOFTMAX), strict=True, inputs=sample).verdict == "inconclusive"


def with_caveat(models, caveat, **options):
    """As if a rule had declared the caveat for the node that makes `t`."""
    log = CaveatLog(uses=[CaveatUse(caveat, "", "Op", "t", ("s",), ("t",))])
    with shared_worker(), open_model(models[0]) as a, open_model(models[1]) as b:
        return verify_models(a, b, ("A", "B"), {}, VerifyOptions(**options), no_progress, log)


def after_sqrt(last="Cast <to = 1> (t)"):
    """Signed inputs give NaN, on which alone the two comparisons differ."""
    return floats(
        f"s = Sqrt(x)  «t = GreaterOrEqual(s, half)|l = Less(s, half)  t = Not(l)» y = {last}"
    )


def test_a_declared_caveat_excuses_generated_inputs_of_its_kind():
    report = with_caveat(after_sqrt(), Caveat.NAN)
    assert (report.verdict, report.warnings) == ("pass", ())
    assert "a difference was seen where a declared caveat allows one: nan" in report.notes


@pytest.mark.parametrize("caveat", [Caveat.EMPTY, Caveat.INFINITY, Caveat.WEIGHTS_GROW])
def test_a_caveat_of_another_kind_excuses_nothing(caveat):
    assert with_caveat(after_sqrt(), caveat).verdict == "differ"


def test_a_caveat_does_not_excuse_the_users_samples():
    sample = {"x": -np.ones((2, 4), "f4")}
    assert with_caveat(after_sqrt(), Caveat.NAN, inputs=sample).verdict == "differ"


def test_a_caveat_does_not_excuse_a_fault_behind_it():
    assert with_caveat(after_sqrt("Where(t, one, «two|six»)"), Caveat.NAN).verdict == "differ"


@pytest.mark.parametrize("caveat", [c for c in Caveat if c.changes_results])
def test_no_caveat_excuses_a_wrong_rewrite(caveat):
    models = floats("s = Neg(x)  t = «Tanh|Sigmoid»(s)  y = Neg(t)")
    assert with_caveat(models, caveat).verdict == "differ"


def test_cancellation_inside_a_region_is_rounding():
    """The variance of two close numbers, in one pass and in two."""
    text = """g (float[500, 2] x) => (float[500, 2] y) <float e = {1e-5}, int64[1] last = {-1}> {
        m = ReduceMean(x, last)  c = Sub(x, m)
        «q = Mul(x, x)  r = ReduceMean(q, last)  p = Mul(m, m)  w = Sub(r, p)  v = Abs(w)
        a = Add(v, e)  s = Sqrt(a)  y = Div(c, s)|y = LayerNormalization(x, g)» }"""
    report = verify_pair(pair(text, g=np.ones(2, "f4")))
    assert report.verdict == "pass", report


def test_a_folded_constant_that_is_one_step_off_is_rounding():
    rate = np.float32([0.9])
    text = XY + "{ «f = Abs(r)|»  t = Mul(steps, «f|r»)  s = Sin(t)  y = Add(x, s) }"
    models = pair(
        text, r=[rate, np.nextafter(rate, 1, dtype="f4")], steps=np.float32([1, 5e3, 7e3, 9e3])
    )
    report = verify_pair(models)
    assert (report.verdict, report.outputs[0].verdict) == ("pass", "noisy")


@pytest.mark.parametrize(("scale", "verdict"), [("half", "pass"), ("two", "differ")])
def test_quantising_again_is_harmless_only_on_the_same_grid(scale, verdict):
    nodes = f"""q = QuantizeLinear(x, half)  d = DequantizeLinear(q, half)  t = Squeeze(d, last)
        «|r = QuantizeLinear(t, {scale})  e = DequantizeLinear(r, {scale})»  y = Neg(«t|e»)"""
    text = f"g (float[n, 4, 1] x) => (float[n, 4] y) {NUMBERS} {{ {nodes} }}"
    assert verify_pair(pair(text)).verdict == verdict


def test_an_if_that_only_an_empty_input_takes_is_run_alone():
    nodes = """«y = Neg(x)|s = Size(x)  c = Cast <to = 9> (s)
        y = If(c) <then_branch = t () => (float[n, 4] p) { p = Neg(x) },
        else_branch = e () => (float[n, 4] q) { q = Identity(x) }>»"""
    assert verify_pair(floats(nodes), strict=True).verdict == "pass"


def test_a_threshold_that_no_input_meets_earns_no_pass():
    text = """g (float[1, 2, 4] boxes, float[1, 1, 2] scores) => (int64[n, 3] y)
        <int64[1] most = {2}, float[1] overlap = {«0.5|0.4999»}> {
        y = NonMaxSuppression(boxes, scores, most, overlap) }"""
    assert verify_pair(pair(text)).verdict != "pass"


SELECTIONS = {
    "Compress": "s = Compress(x, m)",
    "NonZero": "s = NonZero(m)",
}


@pytest.mark.parametrize("op", SELECTIONS)
def test_a_change_behind_an_empty_selection_is_run_on_a_full_one(op):
    """With nothing selected, the sum is the same whether it is doubled or squared."""
    text = f"""g (float[4] x) => (float[4] y) <float far = {{1e9}}> {{
        r = Mul(x, x)  m = Equal(r, far)  {SELECTIONS[op]}  d = «Add|Mul»(s, s)
        f = Cast <to = 1> (d)  t = ReduceSum <keepdims = 0> (f)  y = Add(x, t) }}"""
    assert verify_pair(pair(text)).verdict == "inconclusive"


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
    "LpNormalization": "«n = ReduceL2(t, last)  m = Max(n, tiny)  y = Div(t, m)"
    "|y = LpNormalization(t)»",
    "QuantizeLinear": "«d = Div(t, half)  r = Round(d)  c = Clip(r, zero, top)  y = Mul(c, half)"
    "|q = QuantizeLinear(t, half)  y = DequantizeLinear(q, half)»",
}


@pytest.mark.parametrize("op", FUSED_BOUNDS)
def test_a_formula_and_the_operator_that_it_spells_pass(op):
    report = verify_pair(floats(f"t = Add(x, x)  {FUSED_BOUNDS[op]}"), input_ranges={"x": (-9, 9)})
    assert (report.verdict, report.warnings) == ("pass", ()), report


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"), [("n", "n, 4", "pass"), ("n, 4", "n", "differ")]
)
def test_a_wrong_rank_may_be_mended_but_not_declared(ours, theirs, verdict):
    models = pair(f"g (float[n, 4] x) => (float[«{ours}|{theirs}»] y) {{ y = Neg(x) }}")
    assert verify_pair(models).verdict == verdict


def test_the_largest_floats_in_a_sample_raise_no_warning(recwarn):
    sample = {"x": np.full((2, 4), 3e38, "f4")}
    assert verify_pair(floats("y = «Neg|Abs»(x)"), inputs=sample).verdict == "differ"
    assert not [each for each in recwarn if each.category is RuntimeWarning]


def test_functions_that_expand_past_the_limit_are_not_inlined():
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    functions = [f"{header} f0 (p) => (q) {{ q = Neg(p) }}"]
    functions += [
        f"{header} f{n} (p) => (q) {{ h = local.f{n - 1}(p)  q = local.f{n - 1}(h) }}"
        for n in range(1, 20)
    ]
    model = parse(XY + "{ y = local.f19(x) }" + "\n".join(functions), local=1)
    report = verify_pair((model, model))
    assert report.verdict == "inconclusive" and "524,288 nodes" in report.reason


@pytest.mark.parametrize(("op", "verdict"), [("Identity", "pass"), ("Abs", "differ")])
def test_the_updates_of_a_masked_assignment_keep_the_size_of_their_mask(op, verdict):
    """As PyTorch exports `y[mask] = tanh(x[mask])`, and then without the idle Expand and Slice."""
    start = """g (float[n] x) => (float[n] y) <float top = {0.5}, int64[1] zero = {0}> {
        mask = Less(x, top)  found = NonZero(mask)  rows = Transpose(found)
        picked = GatherND(x, rows)  updates = Tanh(picked) """
    a = """size = Shape(x)  wide = Expand(mask, size)  again = NonZero(wide)  at = Transpose(again)
        count = Shape <end = 1> (at)  cut = Slice(updates, zero, count)
        y = ScatterND(x, at, cut) }"""
    b = f"same = {op}(updates)  y = ScatterND(x, rows, same) }}"
    assert verify_pair((parse(start + a), parse(start + b))).verdict == verdict


def test_the_hint_does_not_ask_for_a_range_that_was_given():
    models = floats(
        "t = MatMul(x, w)  y = «Min(t, far)|Identity(t)»", w=np.full((4, 4), 0.1, np.float32)
    )
    report = padcli.verify(*models, VerifyOptions(input_ranges={"x": (0, 1)}))
    assert report.verdict == "inconclusive"
    assert [group.hint.startswith("pass --input-range") for group in report.unchecked] == [False]


@pytest.mark.parametrize(("declared", "verdict"), [("n, 64", "pass"), ("n, 64, 1", "differ")])
def test_a_caveat_does_not_excuse_a_wrongly_declared_output(declared, verdict):
    """Every run meets a NaN, so every run is excused."""
    models = pair(
        f"g (float[n, 64] x) => (float[«n, 64|{declared}»] y) {NUMBERS} {{"
        "m = Mul(x, far)  w = Sin(m)  s = Sqrt(w) "
        "«t = GreaterOrEqual(s, half)|l = Less(s, half)  t = Not(l)» y = Cast <to = 1> (t) }"
    )
    assert with_caveat(models, Caveat.NAN).verdict == verdict
