"""Each pair's verdict follows from its arithmetic: equal for all inputs, or not."""

import numpy as np
import onnx
import pytest

import padcli
from tests.support import parse
from tests.verify.packing import verify_pair
from tests.verify.pairs import altered, pair, random

XY = "g (float[n, 8] x) => (float[n, 8] y)"
W, V = random(8, 8, seed=1), random(8, 8, seed=2)
ORDER = np.array([3, 1, 0, 2, 7, 6, 4, 5])
LOOP = """g (float[3] x, int64 n) => (float[3] y) <bool go = {1}> {
    y = Loop(n, go, x) <body = b (int64 i, bool c, float[3] v) => (bool d, float[3] w) {
        d = Identity(c)  %s }> }"""
BEHIND_A_KEY = """g (float[3] x, int64 key) => (float[3] y)
    <int64 m = {1000003}, int64 k = {7919}, int64 r = {424242}> {
    p = Mul(key, k)  q = Mod(p, m)  hit = Equal(q, r)  %s }"""
BRANCHES = """y = If(hit) <then_branch = t () => (float[3] a) { %s },
    else_branch = e () => (float[3] b) { b = Neg(x) }>"""

SAME = {
    "a transposed weight": pair(XY + "{ y = Gemm <transB = «1|0»> (x, w) }", w=[W, W.T.copy()]),
    "one weight up and the next down": pair(
        XY + "{ h = MatMul(x, w)  r = Relu(h)  y = MatMul(r, v) }", w=[W, W * 4], v=[V, V / 4]
    ),
    "a test that only its part alone can stir": pair(
        "g (float[n, 8] x) => (bool[n, 8] y) <float c = {-5}> "
        "{ t = Tanh(x)  «y = GreaterOrEqual(t, c)|g = Greater(t, c)  e = Equal(t, c)  "
        "y = Or(g, e)» }"
    ),
    "shapes and parts as inputs": pair(
        "g (float[6] x, int64[2] parts, int64[2] s) => (float[p, q] y) "
        "{ a, b = Split(x, parts)  c = Add(«a, b|b, a»)  y = Reshape(c, s) }"
    ),
    "sigmoid far down its tail": pair(
        XY + "<float one = {1}, float c = {8}> "
        "{ t = Tanh(x)  s = Sub(t, c)  «y = Sigmoid(s)|n = Neg(s)  e = Exp(n)  "
        "d = Add(e, one)  y = Div(one, d)» }"
    ),
    "sums in another order": pair(
        XY + "{ a = Add(«x, w|w, v»)  y = Add(«a, v|x, a») }", w=(8,), v=(8,)
    ),
    "other names throughout": pair(
        XY + "{ «a = Neg(x)  b = Relu(a)  y = Add(x, b)|p = Relu(x)  y = Identity(p)» }"
    ),
    "hidden units permuted": pair(
        XY + "{ h = MatMul(x, w)  r = Relu(h)  y = MatMul(r, v) }",
        w=[W, W[:, ORDER]],
        v=[V, V[ORDER]],
    ),
    "a bias moved between two addends": pair(
        XY + "{ a = Add(x, p)  m = MatMul(x, w)  b = Add(m, q)  s = Add(a, b)  y = Tanh(s) }",
        w=W,
        p=[W[0], V[0]],
        q=[V[0], W[0]],
    ),
    "a shift before softmax": pair(
        XY + "{ a = Add(x, c)  y = Softmax(a) }", c=[np.float32(1), np.float32(2)]
    ),
    "a shape spelt otherwise": pair(
        "g (float[n, 2, 4] x) => (float[n, 8] y) <int64[1] e = {8}, int64[2] s = {0, -1}> "
        "{ «b = Shape <end = 1> (x)  t = Concat <axis = 0> (b, e)  "
        "y = Reshape(x, t)|y = Reshape(x, s)» }"
    ),
    "relu twice": pair(XY + "{ a = Relu(x)  «b = Relu(a)  y = Exp(b)|y = Exp(a)» }"),
    "ids in two tables": pair(
        "g (int64[b, s] ids, int64[b, s] kinds) => (float[b, s, 8] y) "
        "{ p = Gather(t, ids)  q = Gather(u, kinds)  y = Add(«p, q|q, p») }",
        t=(50, 8),
        u=(2, 8),
    ),
    "channels that only a weight states": pair(
        "g (float[n, c, h, w] x) => (float[n, 2, p, q] y) "
        "<int64[8] s = {0, 0, 1, 1, 0, 0, 1, 1}> "
        "{ «a = Pad(x, s)  y = Conv(a, k)|y = Conv <pads = [1, 1, 1, 1]> (x, k)» }",
        k=(2, 13, 3, 3),
    ),
    "a size that only a failure reveals": pair(
        "g (float[n, m] x) => (float[n, 37] y) { y = Add(«x, w|w, x») }", w=(37,)
    ),
    "unnamed sizes that must agree": pair(
        "g (float[?, ?] x, float[2, ?, 3] s) => (float[?, ?] y) <int64 z = {0}> "
        "{ f = Gather(s, z)  y = Concat <axis = «1|-1»> (x, f) }"
    ),
    "positive inputs only": pair(
        XY + "<float two = {2}> { «r = Sqrt(x)  h = Log(r)  y = Mul(h, two)|y = Log(x)» }"
    ),
    "no zero divisor": pair(
        "g (int32[n] a, int32[n] b) => (int32[n] y) "
        "{ «y = Mod <fmod = 1> (a, b)|q = Div(a, b)  p = Mul(q, b)  y = Sub(a, p)» }"
    ),
    "random numbers": pair(XY + "{ r = RandomNormalLike(x)  y = Add(«x, r|r, x») }"),
    "a loop body": pair(LOOP % "w = Add(«v, x|x, v»)"),
    "a branch that must be forced": pair(
        BEHIND_A_KEY
        % (BRANCHES % "«a = Add(x, x)|two = Constant <value = float {2}> ()  a = Mul(x, two)»")
    ),
    "a branch on a size": pair(
        "g (float[n] x) => (float[n] y) <int64 big = {300}> "
        "{ s = Size(x)  hit = Greater(s, big) «y = Neg(x)|"
        + (BRANCHES % "z = Sub(x, x)  a = Sub(z, x)").replace("[3]", "[n]")
        + "» }"
    ),
    "bfloat16 in and out": pair(
        "g (bfloat16[n] x) => (bfloat16[n] y) "
        "{ f = Cast <to = 1> (x)  a = «Neg(f)  b = Relu(a)  c = Add(f, b)|Relu(f)  "
        "c = Identity(a)»  y = Cast <to = 16> (c) }"
    ),
    "float16 arithmetic behind a float output": pair(
        "g (float16[n, 8] x) => (float[n, 8] y) "
        "{ a = Add(x, x)  «b = MatMul(a, w)|m = MatMul(x, w)  b = Add(m, m)»  "
        "y = Cast <to = 1> (b) }",
        w=W.astype(np.float16),
    ),
    "sequences": pair(
        "g (seq(float[n]) s) => (seq(float[n]) y) <int64 z = {0}> "
        "{ f = SequenceAt(s, z)  g = «Relu(f)|Max(f, o)»  y = SequenceInsert(s, g) }",
        o=np.float32(0),
    ),
    "optionals": pair(
        "g (optional(float[2]) o, float[2] x) => (float[2] y) "
        "{ h = OptionalHasElement(o)  f = Cast <to = 1> (h)  y = Add(«x, f|f, x») }"
    ),
    "strings": pair(
        "g (string[n] s) => (string[m] y) "
        "{ «y = Concat <axis = 0> (s, s)|t = Constant <value = int64[1] {2}> ()  y = Tile(s, t)» }"
    ),
    "an opset that only the reference runs": pair(XY + "{ y = Add(x, x) }", opset=(6, 13)),
    "no inputs": pair(
        "g () => (float[2] y) <int64[2] i = {1, 2}> "
        "{ y = «Cast <to = 1> (i)|Constant <value = float[2] {1, 2}> ()» }"
    ),
}
DIFFERENT = {
    "a clamp that is added far out": pair(
        XY + "<float c = {100}> { m = MatMul(x, w)  y = «Identity(m)|Min(m, c)» }", w=W
    ),
    "a round trip through float": pair(
        "g (int32[n, 8] x) => (int32[n, 8] y) "
        "{ «f = Cast <to = 1> (x)  y = Cast <to = 6> (f)|y = Identity(x)» }"
    ),
    "only past a length": pair(
        "g (float[2, t] x) => (float[2, u] y) "
        "<int64[1] s = {0}, int64[1] e = {«2147483647|512»}, int64[1] a = {1}> "
        "{ y = Slice(x, s, e, a) }"
    ),
    "only at length 1": pair(
        "g (float[2, t, 1] x) => (float[2, t] y) <int64[1] a = {2}> { y = Squeeze(«x, a|x») }"
    ),
    "only for a short length": pair(
        "g (float[1, t] x, int64[1] length) => (int64[1] y) "
        "{ y = «Identity(length)|Shape <start = 1> (x)» }"
    ),
    "only at a tie": pair(
        "g (float[n, 8] x) => (int64[n, 1] y) "
        "{ y = ArgMax <axis = 1, select_last_index = «0|1»> (x) }"
    ),
    "only for the last id": pair(
        "g (int64[b, s] ids) => (float[b, s, 4] y) { y = Gather(t, ids) }",
        t=[random(5000, 4), random(5000, 4)[:4990]],
    ),
    "one weight by a little": pair(XY + "{ y = MatMul(x, w) }", w=altered(W, (2, 3), 0.01)),
    "one row of a large table": pair(
        "g (int64[b, s] ids) => (float[b, s, 4] y) { y = Gather(t, ids) }",
        t=altered(random(30000, 4), 17017, 1),
    ),
    "tiny outputs": pair(XY + "<float c = {«1e-9|2e-9»}> { y = Mul(x, c) }"),
    "a round trip through float16": pair(
        XY + "{ «h = Cast <to = 10> (x)  f = Cast <to = 1> (h)  y = Neg(f)|y = Neg(x)» }"
    ),
    "a round trip through int32": pair(
        "g (int64[n] x) => (int64[n] y) "
        "{ «h = Cast <to = 6> (x)  y = Cast <to = 7> (h)|y = Identity(x)» }"
    ),
    "integers past a double's reach": pair(
        "g (int64[n] x) => (int64[n] y) <int64 c = {«9007199254740992|9007199254740993»}> "
        "{ y = Add(x, c) }"
    ),
    "the sign of infinity": pair(XY + "<float z = {«0.0|-0.0»}> { y = Div(x, z) }"),
    "softmax across opsets": pair(
        "g (float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax <axis = 1> (x) }", opset=(11, 13)
    ),
    "only above batch 1": pair(
        "g (float[n, 8] x) => (float[8] y) <int64[1] z = {0}> "
        "{ y = «ReduceSum|ReduceMean» <keepdims = 0> (x, z) }"
    ),
    "only at batch 1": pair(
        "g (float[n, 1, 8] x) => (float[n, 8] y) <int64[1] a = {1}> { y = Squeeze(«x, a|x») }"
    ),
    "only where a size of 1 broadcasts": pair(
        "g (float[n, 4] x, float[m, 4] w) => (float[k, 4] y) "
        "{ «|s = Shape(x)  r = Reshape(w, s)»  y = Add(x, «w|r») }"
    ),
    "only at a threshold": pair(
        "g (float[n, 8] x) => (bool[n, 8] y) <float c = {0.3}> "
        "{ y = «Greater|GreaterOrEqual»(x, c) }"
    ),
    "only past a far bound": pair(XY + "<float c = {«500|600»}> { y = Min(x, c) }"),
    "only at one sample rate": pair(
        "g (float[3] x, int64 rate) => (float[3] y) <int64 r = {44100}> { hit = Equal(rate, r) "
        + BRANCHES % "a = «Relu|Abs»(x)"
        + "}"
    ),
    "only where a mask is zero": pair(
        "g (float[b, s] x, int64[b, s] mask) => (float[b, s] y) "
        "{ f = Cast <to = 1> (mask)  y = «Mul(x, f)|Identity(x)» }"
    ),
    "only from a loop's second pass": pair(LOOP % "w = Add(v, «v|x»)"),
    "only when a default is overridden": pair(
        "g (float[8] x, float[8] w) => (float[8] y) { y = Add(x, «w|c») }", w=W[0], c=W[0]
    ),
    "small scores beside large boxes": pair(
        "g (float[n, 8] x) => (float[n, 16] y) "
        "<float big = {1000}, float small = {«0.001|0.002»}> "
        "{ b = Mul(x, big)  s = Mul(x, small)  y = Concat <axis = 1> (b, s) }"
    ),
    "a small column doubled": pair(
        "g (float[n, 2] x) => (float[n, 2] y) <float[2] c = {1000, «0.001|0.002»}> "
        "{ y = Mul(x, c) }"
    ),
    "scores beside a mask's fill": pair(
        XY + "<bool[8] m = {1, 0, 1, 0, 1, 0, 1, 1}, float fill = {-1e9}> "
        "{ s = «Relu|Abs»(x)  y = Where(m, s, fill) }"
    ),
    "float8 outputs": pair(
        "g (float[n, 8] x) => (float8e4m3fn[n, 8] y) <float c = {«1|1.1»}> "
        "{ s = Mul(x, c)  y = Cast <to = 17> (s) }",
        opset=19,
        ir_version=9,
    ),
    "another seed": pair(XY + "{ r = RandomNormalLike <seed = «1.0|2.0»> (x)  y = Add(x, r) }"),
    "a size that is frozen inside": pair(XY + "<int64[2] s = {«-1|1», 8}> { y = Reshape(x, s) }"),
    "a size that is frozen in the interface": pair(
        "g (float[«n|1»] x) => (float[n] y) { y = Relu(x) }"
    ),
    "an output declared at a size that only some runs give": pair(
        "g (float[n] x) => (float[«n|1»] y) { y = Relu(x) }"
    ),
    "an output renamed": pair("g (float[2] x) => (float[2] «y|z») { «y|z» = Relu(x) }"),
    "inputs reordered": pair(
        "g («float[2] a, float[2] b|float[2] b, float[2] a») => (float[2] y) { y = Sub(a, b) }"
    ),
    "a second model that does not load": pair(XY + "<int64 i = {1}> { y = Add(x, «x|i») }"),
}
# They differ, or may, on inputs that are hard to find. Anything but a pass is right.
NO_PASS = {
    "a term behind a gate that never opens": pair(
        BEHIND_A_KEY % "gate = Cast <to = 1> (hit)  h = Mul(gate, x)  y = «Add(x, h)|Identity(x)»"
    ),
    "a bias before an argmax in a loop": pair(
        "g (float[4] x) => (int64[3, 1] y) <int64 n = {3}, bool go = {1}> { y = Loop(n, go) "
        "<body = b (int64 i, bool c) => (bool d, int64[1] o) "
        "{ d = Identity(c)  a = «Add(x, z)|Identity(x)»  o = ArgMax(a) }> }",
        z=np.float32([0.002, 0, 0, 0]),
    ),
    "behind an argmax": pair(
        "g (float[n, 8] x) => (int64[n, 1] y) { s = Add(x, b)  y = ArgMax <axis = 1> (s) }",
        b=altered(W[0], 2, 0.002),
    ),
    "behind an argmax, all renamed": pair(
        "g (float[n, 8] x) => (int64[n, 1] y) { «s|t» = Add(x, b)  y = ArgMax <axis = 1> («s|t») }",
        b=altered(W[0], 2, 0.002),
    ),
    "behind a relu that never opens": pair(
        XY + "<float c = {«500|600»}> { t = Tanh(x)  e = Exp(x)  m = Mul(t, e)  s = Sub(m, c)  "
        "r = Relu(s)  y = Add(x, r) }"
    ),
    "a bound that nothing reaches": pair(
        XY + "<float c = {«500|600»}> { m = MatMul(x, w)  y = Min(m, c) }", w=W
    ),
    "a branch behind a checksum": pair(BEHIND_A_KEY % (BRANCHES % "a = «Relu|Abs»(x)")),
    "a new Where behind a checksum": pair(
        BEHIND_A_KEY % "n = Neg(x)  y = «Identity(n)|Where(hit, x, n)»"
    ),
    "a new Where behind a checksum and an And": pair(
        BEHIND_A_KEY % "both = And(hit, hit)  n = Neg(x)  y = «Identity(n)|Where(both, x, n)»"
    ),
    "only from a loop's twentieth pass": pair(
        LOOP % "f = Cast <to = 1> (i)  «|g = Min(f, k)»  w = Add(v, «f|g»)", k=np.float32(20)
    ),
    "only for a negative start": pair(
        "g (float[8] x, int64[1] s) => (float[n] y) <int64[1] e = {8}, int64[1] z = {0}> "
        "{ «|t = Max(s, z)»  y = Slice(x, «s|t», e) }"
    ),
    "outputs that are always empty": pair(
        "g (float[n] x) => (int64[1, k] y) <float c = {5000}> "
        "{ e = Mul(x, x)  f = «Greater|GreaterOrEqual»(e, c)  y = NonZero(f) }"
    ),
    "a legacy broadcast that the reference gets wrong": pair(
        "g (float[3, 3] x) => (float[3, 3] y) { y = Add «<broadcast = 1, axis = 0>|» (x, w) }",
        opset=(6, 13),
        w=(3,),
    ),
}


@pytest.mark.parametrize("name", SAME)
def test_equal_models_pass(name):
    report = verify_pair(SAME[name])
    assert report.verdict == "pass", report


@pytest.mark.parametrize("name", DIFFERENT)
def test_different_models_are_told_apart(name):
    report = verify_pair(DIFFERENT[name])
    assert report.verdict == "differ", report


@pytest.mark.parametrize("name", NO_PASS)
def test_an_unexercised_change_earns_no_pass(name):
    report = verify_pair(NO_PASS[name])
    assert report.verdict != "pass"
    assert report.divergence or report.unchecked[0].hint


@pytest.mark.parametrize(
    ("models", "node", "cause"),
    [
        (
            pair(XY + "{ a = Relu(x)  b = MatMul(a, w)  y = Tanh(b) }", w=altered(W, 0, 1)),
            "MatMul node b",
            "weight w differs",
        ),
        (
            pair(
                XY + "{ a = Add(«x, w|w, x»)  b = Elu <alpha = «1.0|2.0»> (a)  y = Tanh(b) }",
                w=(8,),
            ),
            "Elu node b",
            "attribute alpha is 1.0 against 2.0",
        ),
        (
            pair(XY + "{ a = «Relu|Abs»(x)  y = Tanh(a) }"),
            "Relu node a",
            "operator Relu against Abs",
        ),
    ],
)
def test_a_difference_is_traced_to_its_first_node(models, node, cause):
    start = padcli.verify(*models).divergence
    assert (start.node_a, start.cause) == (node, cause)
    assert "worst element [" in start.detail
    assert sum(start.histogram.values()) % 8 == 0 < len(start.histogram)


def test_amplified_rounding_passes_but_a_fault_behind_it_does_not():
    text = """g (float[64, 256] x) => (float[64, 256] y) <float big = {1e6}, float c = {%s}> {
        a = Add(«x, w|w, v»)  b = Add(«a, v|x, a»)  m = Mul(b, big)  s = Sin(m)  y = Mul(s, c) }"""
    report = padcli.verify(*pair(text % "1", w=(256,), v=(256,)))
    assert (report.verdict, report.outputs[0].verdict) == ("pass", "noisy")
    assert padcli.verify(*pair(text % "«1|1.01»", w=(256,), v=(256,))).verdict == "differ"


def test_maps_are_compared():
    text = """g (float[n, 2] x) => (seq(map(int64, float)) y) {
        y = ai.onnx.ml.ZipMap <classlabels_int64s = [%s]> (x) }"""
    a, b = (parse(text % keys, **{"ai.onnx.ml": 2}) for keys in ("1, 2", "2, 1"))
    assert [padcli.verify(a, other).verdict for other in (a, b)] == ["pass", "differ"]


def test_functions_are_looked_into():
    text = """g (float[n] x) => (float[n] y) { y = local.f(x) }
        <domain: "local", opset_import: ["" : 18]> f (p) => (q) { q = %s(p) }"""
    report = padcli.verify(parse(text % "Relu", local=1), parse(text % "Abs", local=1))
    assert report.divergence.cause == "operator Relu against Abs"


def test_a_functions_default_attribute_counts():
    text = """g (float[n] x) => (float[n] y) { y = local.f(x) }
        <domain: "local", opset_import: ["" : 17]>
        f <slope: float = %s> (p) => (q) { q = LeakyRelu <alpha: float = @slope> (p) }"""
    a, b = (parse(text % slope, ir_version=9, local=1) for slope in (0.25, 0.5))
    inline = parse("g (float[n] x) => (float[n] y) { y = LeakyRelu <alpha = 0.25> (x) }")
    assert [padcli.verify(a, other).verdict for other in (inline, b)] == ["pass", "differ"]


def test_a_fault_is_not_erased_by_a_later_rounding_change():
    text = """g (float[64, 256] x) => (float[64, 256] y) <float big = {1e6}, float c = {«1|1.01»}> {
        f = Mul(x, c)  m = Mul(f, big)  s = Sin(m)  a = Add(«s, w|w, v»)  y = Add(«a, v|s, a») }"""
    report = padcli.verify(*pair(text, w=(256,), v=(256,)))
    assert (report.verdict, report.divergence.cause) == ("differ", "weight c differs")


def test_a_custom_operator_without_its_library_is_inconclusive():
    a, b = (parse(f"{XY} {{ a = {op}(x)  y = acme.Frob(a) }}", acme=1) for op in ("Relu", "Abs"))
    report = padcli.verify(a, b)
    assert report.verdict == "inconclusive" and "--custom-ops" in report.reason


def test_the_same_request_gives_the_same_report():
    models = pair(XY + "{ r = RandomUniformLike(x)  y = «Add|Sub»(x, r) }")
    first = padcli.verify(*models)
    assert first == padcli.verify(*models)
    assert first != padcli.verify(*models, padcli.VerifyOptions(seed=1))


def test_weights_are_read_from_their_files_at_any_offset(tmp_path):
    big = random(300, 300)
    text = "g (float[n, 300] x) => (float[n, 300] y) { y = MatMul(x, w) }"
    a, b = pair(text, w=altered(big, (299, 299), 1))
    onnx.save(a, tmp_path / "a.onnx")
    onnx.save(b, tmp_path / "b.onnx", save_as_external_data=True)
    assert padcli.verify(tmp_path / "a.onnx", a).verdict == "pass"
    assert padcli.verify(tmp_path / "a.onnx", tmp_path / "b.onnx").verdict == "differ"


def test_a_declared_size_is_held_against_the_whole_output_and_not_one_part_of_it():
    models = pair(
        "g (float[8] x, float[64] z) => (float[«n|72»] y) <float three = {3}> "
        "{ r = Reciprocal(three)  q = «Div(z, three)|Mul(z, r)»  large = Exp(x)  "
        "s = Mul(large, three)  t = Exp(s)  y = Concat <axis = 0> (t, q) }"
    )
    report = padcli.verify(*models)
    assert (report.verdict, report.outputs[0].verdict) == ("pass", "close")
