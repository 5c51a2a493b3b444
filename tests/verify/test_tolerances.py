"""Each tolerance, from just inside and just outside. The inputs are given, so each gap is known."""

import numpy as np
import pytest

from tests.verify.packing import case, output, packed, verify

NAN, INF = float("nan"), float("inf")
TYPES = {"float32": "float", "float64": "double", "object": "string"}


def returning(ours, theirs, dtype="float32"):
    """The first model returns `ours`, and the second `theirs`."""
    p, q = np.array(ours, dtype), np.array(theirs, dtype)
    kind = f"{TYPES.get(dtype, dtype)}[{len(p)}]"
    return case(f"g ({kind} p, {kind} q) => ({kind} y) {{ y = Identity(«p|q») }}", 19, p=p, q=q)


def off_by(gap, dtype="float32", magnitude=1):
    return returning([magnitude, 0], [magnitude, gap], dtype)


def cast_to(kind, code, ours, theirs):
    """As `returning`, for a type that NumPy lacks."""
    text = f"g (float[2] p, float[2] q) => ({kind}[2] y) {{ y = Cast <to = {code}> («p|q») }}"
    return case(text, 19, p=ours, q=theirs)


def after(nodes, gap, dtype="float32"):
    """`nodes` compute h = [-1, 0] from x. The second model adds `gap` to the 0."""
    kind = f"{TYPES[dtype]}[2]"
    text = f"g ({kind} x, {kind} d) => ({kind} y) {{ {nodes}  y = «Identity(h)|Add(h, d)» }}"
    return case(text, 19, x=np.array([1, 0], dtype), d=np.array([0, gap], dtype))


def near_zero(op, x, gap, dtype="float32", last="«OP(x)|Add(h, d)»"):
    """Results of about 1e-4, of which the relative tolerance allows only some 3e-9."""
    kind = f"{TYPES[dtype]}[2]"
    text = f"g ({kind} x, {kind} d) => ({kind} y) {{ «|h = OP(x)»  y = {last} }}"
    return case(text.replace("OP", op), 19, x=np.array(x, dtype), d=np.array([0, gap], dtype))


def joined(gap, nodes="y = Identity(c)"):
    """Scores of magnitude 1, behind boxes of magnitude 1000."""
    text = """g (float[2] boxes, float[2] p, float[2] q) => (float[4] y)
        <int64[1] zero = {0}, int64[2] square = {2, 2}, int64[1] flat = {4}> {
        s = Abs(«p|q»)  c = Concat <axis = 0> (boxes, s)  %s }"""
    return case(text % nodes, 19, boxes=[1000, 500], p=[1, 0], q=[1, gap])


def beside(large, gap, small=1):
    return returning([*large, small, 0], [*large, small, gap])


IN_FLOAT16 = "n = Cast <to = 10> (x)  m = Neg(n)  h = Cast <to = 1> (m)"
IN_FLOAT = "n = Cast <to = 1> (x)  m = Neg(n)  h = Cast <to = 11> (m)"
ONLY_CAST = "m = Neg(x)  n = Cast <to = 10> (m)  i = Transpose(n)  h = Cast <to = 1> (i)"
REARRANGED = """u = Unsqueeze(c, zero)  t = Transpose(u)  f = Flatten <axis = 0> (t)
    r = Squeeze(f, zero)  v = Reshape(r, square)  y = Reshape(v, flat)"""
TINY, TAIL = [2**-13, 2**-14], [-9, -10]
KERNELS = {"Erf": TINY, "Tanh": TINY, "Sigmoid": TAIL, "Softplus": TAIL}

# Each has its tolerance, a case within it, and a case beyond it.
BOUNDARIES = {
    "double": (1e-10, off_by(0.98e-10, "float64"), off_by(1.02e-10, "float64")),
    "float": (2e-5, off_by(1.98e-5), off_by(2.02e-5)),
    "float16": (8e-3, off_by(7.9e-3, "float16"), off_by(8.1e-3, "float16")),
    "bfloat16": (3e-2, *(cast_to("bfloat16", 16, [1, 0], [1, d]) for d in (0.0295, 0.0305))),
    "float8": (0, *(cast_to("float8e4m3fn", 17, [448, 0], [448, d]) for d in (0, 2**-9))),
    "large values": (2e-5, off_by(19.8, magnitude=1e6), off_by(20.2, magnitude=1e6)),
    "no absolute floor": (2e-5, *(off_by(d, magnitude=1e-20) for d in (1.98e-25, 2.02e-25))),
    "int64": (0, *(returning([2**62, 0], [2**62 + d, 0], "int64") for d in (0, 1))),
    "int32": (0, *(off_by(d, "int32", 2**30) for d in (0, 1))),
    "uint8": (0, *(off_by(d, "uint8", 255) for d in (0, 1))),
    "bool": (0, *(off_by(d, "bool") for d in (0, 1))),
    "string": (0, *(returning(["a", "b"], ["a", word], "object") for word in "bB")),
    "the place of NaN": (2e-5, *(returning([1, 2, NAN], [1, 2, v]) for v in (NAN, 0))),
    "the place of Inf": (2e-5, *(returning([1, 2, INF], [1, 2, v]) for v in (INF, 1e37))),
    "the sign of Inf": (2e-5, *(returning([1, 2, INF], [1, 2, v]) for v in (INF, -INF))),
    "the sign of zero": (2e-5, *(returning([1, 0.0], [1, v]) for v in (-0.0, -2.02e-5))),
    "Inf is no magnitude": (2e-5, beside([INF], 1.98e-5), beside([INF], 2.02e-5)),
    "both compute in float16": (8e-3, after(IN_FLOAT16, 7.9e-3), after(IN_FLOAT16, 8.1e-3)),
    "both compute in float": (2e-5, *(after(IN_FLOAT, d, "float64") for d in (1.98e-5, 2.02e-5))),
    "only the first computes in float16": (
        2e-5,
        *(after(f"«{IN_FLOAT16}|h = Neg(x)»", d) for d in (1.98e-5, 2.02e-5)),
    ),
    "only the second computes in float16": (
        2e-5,
        *(after(f"«h = Neg(x)|{IN_FLOAT16}»", d) for d in (1.98e-5, 2.02e-5)),
    ),
    "a Cast or a move is no sum": (2e-5, after(ONLY_CAST, 1.98e-5), after(ONLY_CAST, 2.02e-5)),
    "the parts of a Concat": (2e-5, joined(1.98e-5), joined(2.02e-5)),
    "a rearranged Concat": (2e-5, joined(1.98e-5, REARRANGED), joined(2.02e-5, REARRANGED)),
    # Where the large values count as a mask's fill, the gap is measured against the small ones.
    "beside a fill": (2e-5, beside([-1e9] * 2, 1.98e-5), beside([-1e9] * 2, 2.02e-5)),
    "a fill is 9000 or more": (2e-5, beside([-8999] * 2, 0.01), beside([-9000] * 2, 0.01)),
    "a fill is 100 times the rest": (2e-5, *(beside([-1e4] * 2, 0.01, s) for s in (101, 99))),
    "a fill is repeated": (2e-5, beside([-1e4], 0.01), beside([-1e4] * 2, 0.01)),
    "a fill varies by 1%": (2e-5, *(beside([-1e4, -1e4, v], 0.01) for v in (-9890, -9910))),
    "a fill is equal in both": (
        2e-5,
        *(returning([-1e4, -1e4, 1, 0], [-1e4, v, 1, 0.01]) for v in (-10000.01, -1e4)),
    ),
    # Against another formula, these float kernels are allowed 2e-7, however small their result.
    **{
        f"the kernel of {op}": (2e-5, near_zero(op, x, 1.98e-7), near_zero(op, x, 2.06e-7))
        for op, x in KERNELS.items()
    },
    "no other kernel": (2e-5, near_zero("Sin", TINY, 2e-9), near_zero("Sin", TINY, 3e-9)),
    "no double kernel": (1e-10, *(near_zero("Tanh", TINY, d, "float64") for d in (1e-14, 2e-14))),
    "no kernel against itself": (
        2e-5,
        *(
            case(
                "g (float[2] p, float[2] q) => (float[2] y) { y = Tanh(«p|q») }",
                19,
                p=[2**-13, 0],
                q=[2**-13, gap],
            )
            for gap in (2e-9, 3e-9)
        ),
    ),
}


@pytest.fixture(scope="module")
def inside():
    return verify(packed({name: row[1] for name, row in BOUNDARIES.items()}))


@pytest.fixture(scope="module")
def outside():
    return verify(packed({name: row[2] for name, row in BOUNDARIES.items()}))


@pytest.mark.parametrize("name", BOUNDARIES)
def test_a_gap_just_inside_the_tolerance_passes(inside, name):
    row = output(inside, name)
    assert row.verdict in ("identical", "close"), row
    assert (row.limit, row.noise) == (BOUNDARIES[name][0], None)
    assert inside.verdict == "pass", inside.unchecked


@pytest.mark.parametrize("name", BOUNDARIES)
def test_a_gap_just_outside_the_tolerance_differs(outside, name):
    row = output(outside, name)
    assert (outside.verdict, row.verdict, row.limit) == ("differ", "differ", BOUNDARIES[name][0])


@pytest.mark.parametrize("name", ["double", "float", "int64"])
def test_one_such_gap_alone_decides_the_verdict(name):
    assert verify(BOUNDARIES[name][2]).verdict == "differ"


def hidden(gap, dtype):
    """An inner gap, relative to a magnitude of 1, that an unchanged Round takes away."""
    kind = f"{TYPES.get(dtype, dtype)}[2]"
    text = f"g ({kind} p, {kind} q) => ({kind} y) {{ h = Abs(«p|q»)  y = Round(h) }}"
    return case(text, p=np.array([1, 0], dtype), q=np.array([1, gap], dtype))


# Five times the output's tolerance, but no more than 1e-4 unless the output's is.
INNER = {"float64": (4.9e-10, 5.1e-10), "float32": (0.99e-4, 1.01e-4), "float16": (7.9e-3, 8.1e-3)}


def test_inner_gaps_just_inside_their_tolerance_pass():
    report = verify(packed({dtype: hidden(gaps[0], dtype) for dtype, gaps in INNER.items()}))
    assert (report.verdict, report.inner_values) == ("pass", 3)


@pytest.mark.parametrize("dtype", INNER)
def test_an_inner_gap_just_outside_its_tolerance_is_inconclusive(dtype):
    report = verify(hidden(INNER[dtype][1], dtype))
    assert report.verdict == "inconclusive"
    assert report.divergence.value == "h"


def noisy(noise, gap, dtype="float32"):
    """One float step of x, either way, moves the first model's [1, 0] to [1, ±noise]."""
    code = {"float32": 1, "float16": 10}[dtype]
    kind = f"{TYPES.get(dtype, dtype)}[2]"
    text = f"""g (float[2] x, {kind} d) => ({kind} y)
        <float[2] c = {{0, 1.1}}, float[2] gain = {{1, {noise * 2**23}}}> {{
        s = Sub(x, c)  m = Mul(s, gain)  h = Cast <to = {code}> (m)
        y = «Identity(h)|Add(h, d)» }}"""
    return case(text, 19, x=[1, 1.1], d=np.array([0, gap], dtype))


# The first model's noise, the tolerance that follows, and a gap on either side of that.
NOISE = {
    "too little to count": ("float32", 4e-6, 2e-5, 1.98e-5, 2.02e-5),
    "four times the noise": ("float32", 1e-4, 4e-4, 3.96e-4, 4.04e-4),
    "up to 3e-3": ("float32", 1e-2, 3e-3, 2.97e-3, 3.03e-3),
    "or twice a coarse type's tolerance": ("float16", 1e-2, 1.6e-2, 1.58e-2, 1.62e-2),
}


@pytest.fixture(scope="module")
def inside_noise():
    return verify(packed({name: noisy(row[1], row[3], row[0]) for name, row in NOISE.items()}))


@pytest.mark.parametrize("name", NOISE)
def test_a_gap_just_inside_the_noise_allowance_passes(inside_noise, name):
    row = output(inside_noise, name)
    assert (inside_noise.verdict, row.verdict) == ("pass", "close")
    assert row.limit == pytest.approx(NOISE[name][2], rel=1e-3)


@pytest.mark.parametrize("name", NOISE)
def test_a_gap_just_outside_the_noise_allowance_differs(name):
    dtype, noise, tolerance, _, gap = NOISE[name]
    report = verify(noisy(noise, gap, dtype))
    assert report.verdict == "differ"
    assert report.outputs[0].limit == pytest.approx(tolerance, rel=1e-3)


def test_noise_earns_an_exact_type_no_allowance():
    """One step of x moves the first model's [448, 0] to [448, ±1], far more than the gap."""
    text = """g (float[2] x) => (float8e4m3fn[2] y)
        <float[2] c = {0, 1.1}, float[2] gain = {448, 8388608}, float[2] d = {0, 0.125}> {
        s = Sub(x, c)  h = Mul(s, gain)  «|o = Add(h, d)»  y = Cast <to = 17> («h|o») }"""
    report = verify(case(text, 19, x=[1, 1.1]))
    assert report.verdict != "pass" and report.outputs[0].limit == 0


# The options, and cases on either side of `atol + rtol * largest magnitude`.
OPTIONS = {
    "a wider rtol": ({"rtol": 1e-2}, {"float": (off_by(0.99e-2), off_by(1.01e-2))}),
    "a narrower rtol": (
        {"rtol": 1e-6},
        {
            "float": (off_by(0.99e-6), off_by(1.01e-6)),
            "float16": (off_by(0.9e-6, "float16"), off_by(1.1e-6, "float16")),
            "noise earns nothing": (noisy(1e-4, 0.99e-6), noisy(1e-4, 1.01e-6)),
        },
    ),
    "atol alone": (  # 0.01 + 2e-5 * 100
        {"atol": 0.01},
        {"float": (off_by(0.0119, magnitude=100), off_by(0.0121, magnitude=100))},
    ),
    "both": (  # 2 + 0.01 * 100
        {"atol": 2, "rtol": 0.01},
        {
            "float": (off_by(2.99, magnitude=100), off_by(3.01, magnitude=100)),
            "integers stay exact": (off_by(0, "int64", 1000), off_by(1, "int64", 1000)),
            "a part of a Concat": (joined(0), joined(2.03)),
        },
    ),
}


@pytest.mark.parametrize("name", OPTIONS)
def test_gaps_just_inside_the_users_tolerance_pass(name):
    options, cases = OPTIONS[name]
    report = verify(packed({key: both[0] for key, both in cases.items()}), **options)
    assert report.verdict == "pass", report


@pytest.mark.parametrize("name", OPTIONS)
def test_gaps_just_outside_the_users_tolerance_differ(name):
    options, cases = OPTIONS[name]
    report = verify(packed({key: both[1] for key, both in cases.items()}), **options)
    assert {report.verdict, *(row.verdict for row in report.outputs)} == {"differ"}


def test_noise_excuses_nothing_under_the_users_rtol():
    assert verify(noisy(1e-4, 1.01e-6), rtol=1e-6).verdict == "differ"


@pytest.mark.parametrize(("gap", "verdict"), [(0.99e-2, "pass"), (1.01e-2, "inconclusive")])
def test_rtol_holds_for_inner_values_too(gap, verdict):
    assert verify(hidden(gap, "float32"), rtol=1e-2).verdict == verdict
