"""Each symbolic shape rule against ONNX Runtime, on sizes that include 0 and 1."""

import random

import pytest

from padcli._analysis.symbolic import Assumptions
from padcli._analysis.symbolic.shapes import BROADCASTS, KEEPS_SHAPE, SHAPE_RULES
from padcli._spec.traits import REDUCTIONS
from tests.sizes.harness import END, analysed, check_against_runtime, model_of

NAMES = Assumptions(equal_names=True)
X = "float[a,b] x"
IMAGE = "float[1,4,a,b] x"
SIZES = "s = Shape(x)  a = Shape<end=1>(x)  b = Shape<start=1>(x)  n = Squeeze(a)  m = Squeeze(b)\n"
QUANTIZED = "k = Constant<value=float {1}>()  o = Constant<value=uint8 {0}>()\n"
RECURRENT = "float[a,b,2] x, float[1,{0},2] w, float[1,{0},3] r"

# Inputs, and lines whose `y` and `y2` input sizes alone must decide.
DECIDED = [
    (X, "t = Concat<axis=0>(b, a)  y = Reshape<allowzero=1>(x, t)"),
    (X, "y = Reshape(x, [0, -1, 1])"),
    (X, "y = Reshape(x, [-1, 2])"),
    (X, "r = Sub(a, [1])  t = Concat<axis=0>(r, [2])  y = Reshape(x, t)"),
    (X, "t = Concat<axis=0>(a, b, [1])  f = Reshape(x, [-1])  y = Reshape(f, t)"),
    (X, "y = Flatten<axis=2>(x)  y2 = Flatten<axis=-1>(x)"),
    (X, "u = Unsqueeze(x, [-1, 1])  y = Squeeze(u, [1])  y2 = Transpose<perm=[2,0,1,3]>(u)"),
    (X, "p = Pad(x, [2, 0, 0, 2])  u = Unsqueeze(p, [0])  y = Squeeze(u)  y2 = Transpose(x)"),
    ("float[a,b] x, float[a,c] z", "y = Concat<axis=-1>(x, z, x)"),
    (X, "y, y2 = Split<num_outputs=2, axis=1>(x)"),
    (X, "r = Sub(b, [1])  t = Concat<axis=0>([1], r)  y, y2 = Split<axis=1>(x, t)"),
    (X, "t = Concat<axis=0>(b, [-1], a, [2])  y = Pad(x, t)  y2 = Pad(x, [1, 2], , [-1])"),
    (X, "y = CenterCropPad<axes=[0]>(x, b)"),
    (X, "y = Tile(x, s)  y2 = ConstantOfShape(s)"),
    (X, "u = Unsqueeze(x, [1])  t = Concat<axis=0>(b, [1], a, b)  y = Expand(u, t)"),
    (X, "i = Range(#0, m, #1)  y = Gather<axis=1>(x, i)  y2 = Range(n, m, #-2)"),
    (X, "y = Range(#1, n, #3)  y2 = Slice(x, [0], a, [1])"),
    (X, "i = ConstantOfShape<value=int64[1] {0}>(s)  y = GatherElements(x, i)"),
    (X, "i = Range(#0, n, #1)  j = Unsqueeze(i, [1])  y = GatherND(x, j)"),
    (X, "i = Range(#0, n, #1)  y = OneHot<axis=0>(i, m, [0, 1])"),
    (X, "y, y2 = TopK(x, a)"),
    (X, "y = ArgMax<axis=1, keepdims=0>(x)  y2 = ArgMin(x)"),
    (X, "y, y2, z = DynamicQuantizeLinear(x)"),
    (
        "float[a,b,1] x",
        "p = Pad(x, [0,2,0,0,2,0])  y = STFT(p, #2, , #4)  y2 = STFT<onesided=0>(p, #3, , #2)",
    ),
    (X, "y = Size(x)  y2 = Shape<start=-1>(x)"),
    (X, "y = ReduceSum<noop_with_empty_axes=1>(x)  y2 = ReduceSum(x)"),
    *[(X, f"y = {op}<keepdims=0>(x, [-1])  y2 = {op}(x, [0])") for op in sorted(REDUCTIONS)],
    ("float[a,1,b,2] x, float[c,2,a] z", "y = MatMul(x, z)"),
    ("float[a,b] x, float[b] z, float[a] v", "y = MatMul(x, z)  y2 = MatMul(v, x)"),
    ("uint8[a,b] x, uint8[b,c] z", "y = MatMulInteger(x, z)"),
    ("uint8[a,b] x, uint8[b,c] z", QUANTIZED + "y = QLinearMatMul(x, k, o, z, k, o, k, o)"),
    ("float[a,b] x, float[c,a] z", "y = Gemm<transA=1, transB=1>(x, z)"),
    (X, 'p = Pad(x, [1,1,0,0])  z = ReduceSum(p, [0])  y = Einsum<equation="ij,ij->ji">(z, p)'),
    (IMAGE, "y = DepthToSpace<blocksize=2>(x)  y2 = SpaceToDepth<blocksize=2>(x)"),
    *[("float[a,2,b] x", f"y = Global{op}Pool(x)") for op in ("Average", "Lp", "Max")],
    ("float[a,2,3,3] x, float[a,b,c,2] z", "y = GridSample(x, z)"),
    (IMAGE, "k = Constant<value=float[4] {1,1,2,0.5}>()  y = Resize(x, , k)"),
    (IMAGE, "k = Constant<value=float[1] {1.5}>()  y = Resize<axes=[-1]>(x, , k)"),
    (X, "t = Concat<axis=0>(b, a)  y = Resize(x, , , t)"),
    ("uint8[a,1,b,4] x, uint8[2,1,2,2] w", "y = ConvInteger<strides=[2,1]>(x, w)"),
    ("uint8[a,1,b,4] x, uint8[2,1,2,2] w", QUANTIZED + "y = QLinearConv(x, k, o, w, k, o, k, o)"),
]
# Lines on which some size has no expression. What is claimed must still hold.
UNDECIDED = [
    (X, "t = Concat<axis=0>(b, a)  y = Reshape(x, t)"),
    ("float[a,b] x, float[c] z", "c = Shape(z)  t = Concat<axis=0>(c, [-1])  y = Reshape(x, t)"),
    (X, "y = Squeeze(x)"),
    ("float[a,b] x, float[c,b] z", "y = Concat<axis=1>(x, z)"),
    (X, "r = Sub(a, [2])  y = Slice(x, r, [9], [1])"),
    (X, f"y = Slice(x, [-1], [{END}], [0], [-1])"),
    ("float[a] x, float[b] z, float[c] v", "y = Add(x, z)  y2 = Sum(v, z, x)"),
    ("float[a,b] x, float[c,1] z", "y = Expand(z, s)  y2 = PRelu(z, x)"),
    (IMAGE, "k = Constant<value=float[4] {1,1,2.3,0.7}>()  y = Resize(x, , k)"),
    (X, "i = NonZero(x)  y = Transpose(i)  y2 = Concat<axis=1>(i, i)"),
]


def model_for(inputs, lines, opset=18):
    outputs = ["y", "y2"] if "y2" in lines else ["y"]
    return model_of(inputs, (SIZES if inputs.startswith(X) else "") + lines, outputs, opset)


@pytest.mark.parametrize(("inputs", "lines"), DECIDED)
def test_rules_give_the_real_sizes(inputs, lines):
    runs, is_decided = check_against_runtime(model_for(inputs, lines), (0, 1, 2, 5), NAMES)
    assert runs
    assert is_decided


@pytest.mark.parametrize(("inputs", "lines"), UNDECIDED)
def test_rules_claim_no_more_than_holds(inputs, lines):
    runs, is_decided = check_against_runtime(model_for(inputs, lines), (0, 1, 2, 3, 10), NAMES)
    assert runs
    assert not is_decided


@pytest.mark.parametrize(("op", "gates"), [("RNN", 1), ("GRU", 3), ("LSTM", 4)])
def test_recurrent_layers(op, gates):
    model = model_for(RECURRENT.format(3 * gates), f"y, y2 = {op}<hidden_size=3>(x, w, r)")
    assert check_against_runtime(model, (1, 2, 5), NAMES) == (9, True)


@pytest.mark.parametrize(
    ("inputs", "line"),
    [
        ("float[a,2,b,4] q, float[a,2,c,4] k, float[a,2,c,6] v", "y = Attention(q, k, v)"),
        (
            "float[a,b,8] q, float[a,b,4] k, float[a,b,6] v, float[a,1,c,4] p, float[a,1,c,6] r",
            "y, y2, y3 = Attention<q_num_heads=2, kv_num_heads=1>(q, k, v, , p, r)",
        ),
    ],
)
def test_attention(inputs, line):
    assert check_against_runtime(model_for(inputs, line, 23), (1, 3), NAMES) == (8, True)


def test_every_rule_that_is_not_elementwise_is_tried_here():
    tried = "".join(lines for _, lines in DECIDED + UNDECIDED)
    elsewhere = {"Attention", "GRU", "LSTM", "RNN", "Upsample", "Conv", "ConvTranspose"}
    elsewhere |= {"AveragePool", "LpPool", "MaxPool", *KEEPS_SHAPE, *BROADCASTS}
    assert [op for op in SHAPE_RULES if op not in elsewhere and f"= {op}" not in tried] == []


MORE_OPERANDS = {
    **dict.fromkeys(("GroupNormalization<num_groups=1>", "InstanceNormalization"), ", pair, pair"),
    **dict.fromkeys(("LayerNormalization", "RMSNormalization"), ", row"),
    **dict.fromkeys(("CastLike", "QuantizeLinear"), ", one"),
    **dict.fromkeys(("Cast<to=7>", "LRN<size=1>", "MeanVarianceNormalization"), ""),
    "BatchNormalization": ", pair" * 4,
    "CumSum": ", #0",
}
OWN_OPERANDS = {
    "BitwiseNot": "y = BitwiseNot(i)",
    "DequantizeLinear": "q = QuantizeLinear(x, one)  y = DequantizeLinear(q, one)",
    "EyeLike": "f = Flatten(x)  y = EyeLike(f)",
    "Not": "c = Less(x, one)  y = Not(c)",
    "ReverseSequence": "y = ReverseSequence(x, [1, 1])",
    "RotaryEmbedding": """s = Shape(x)  t = Gather(s, [0, 2, 1])  c = ConstantOfShape(t)
        y = RotaryEmbedding(x, c, c)""",
    "ScatterElements": "z = Sub(i, i)  y = ScatterElements(x, z, x)",
    "ScatterND": "u = Gather(x, #0)  y = ScatterND(x, [0], u)",
}


@pytest.mark.parametrize("op", sorted(KEEPS_SHAPE - {"Scatter"}))
def test_operators_that_keep_the_shape(op):
    head = next((head for head in MORE_OPERANDS if head.partition("<")[0] == op), op)
    line = OWN_OPERANDS.get(op, f"y = {head}(x{MORE_OPERANDS.get(head, '')})")
    inputs = "float[a,2,b,4] x, float[2] pair, float[4] row, float one"
    opset = (
        24 if op in ("GroupNormalization", "RMSNormalization", "RotaryEmbedding", "Swish") else 20
    )
    runs, is_decided = check_against_runtime(
        model_for(inputs, "i = Cast<to=7>(x)" + line, opset), (1, 3)
    )
    assert runs
    assert is_decided


@pytest.mark.parametrize("op", sorted(BROADCASTS))
def test_operators_that_broadcast(op):
    dtype = "bool" if op in ("And", "Or", "Xor", "Where") else "uint8" if "Bit" in op else "float"
    head = {"BitShift": 'BitShift<direction="LEFT">', "Mod": "Mod<fmod=1>"}.get(op, op)
    line = "f = Cast<to=1>(z)  y = Where(x, f, f)" if op == "Where" else f"y = {head}(x, z)"
    model = model_for(f"{dtype}[a,1] x, {dtype}[b] z", line)
    assert check_against_runtime(model, (0, 1, 3)) == (9, True)


def test_old_opsets_give_their_parameters_as_attributes():
    lines = """p = Pad<pads=[0,0,1,0,0,0,2,0]>(x)  u = Upsample<scales=[1.0,1.0,2.0,3.0]>(p)
        t = Slice<starts=[1], ends=[-1], axes=[3]>(u)  v = Unsqueeze<axes=[0]>(t)
        y = ReduceSum<axes=[2], keepdims=0>(v)  y2, i = TopK<k=1>(x)"""
    runs, is_decided = check_against_runtime(model_for(IMAGE, lines, 8), (1, 2, 5))
    assert runs
    assert is_decided


def test_slices_with_every_kind_of_bound():
    rng = random.Random(0)
    bounds = [-END, -7, -2, -1, 0, 1, 2, 7, END, "b", "minus"]
    lines = [SIZES, "minus = Sub([-1], b)"]
    for index in range(150):
        start, end, step = rng.choice(bounds), rng.choice(bounds), rng.choice([1, 1, 2, 3, -1, -2])
        end = -END if step < 0 and end == END else end
        start, end = (bound if isinstance(bound, str) else [bound] for bound in (start, end))
        lines.append(f"y{index} = Slice(x, {start}, {end}, [0], [{step}])")
    model = model_of(X, "\n".join(lines), [f"y{index}" for index in range(150)])
    assert check_against_runtime(model, (0, 1, 2, 3, 8)) == (25, True)


def random_window(rng, op):
    kernel, stride = rng.randint(1, 4), rng.randint(1, 3)
    attributes = [f"kernel_shape=[{kernel}]", f"strides=[{stride}]"]
    if rng.random() < 0.25:
        attributes.append(f'auto_pad="{rng.choice(["SAME_UPPER", "SAME_LOWER", "VALID"])}"')
    else:
        attributes.append(f"pads=[{rng.randrange(kernel)},{rng.randrange(kernel)}]")
        attributes.append(f"dilations=[{rng.choice([1, 1, 2])}]")
    if "Pool" in op:
        attributes.append(f"ceil_mode={rng.randrange(2)}")
    elif op == "ConvTranspose":
        attributes.append(f"output_padding=[{rng.randrange(stride)}]")
    operands = "x" if "Pool" in op else "x, w"
    return f"float[1,1,a] x, float[1,1,{kernel}] w", f"y = {op}<{','.join(attributes)}>({operands})"


@pytest.mark.parametrize("op", ["AveragePool", "Conv", "ConvTranspose", "LpPool", "MaxPool"])
def test_random_windows(op):
    rng, decided = random.Random(op), 0
    for _ in range(30):
        model = model_for(*random_window(rng, op), opset=rng.choice([19, 22]))
        check_against_runtime(model, range(10))
        runs, is_decided = check_against_runtime(model, range(7, 14), Assumptions(windows_fit=True))
        decided += runs == 7 and is_decided
    assert decided >= 18


def test_a_pool_on_a_short_axis_is_not_the_formula():
    """ONNX Runtime gives 1 where the formula gives 1 // 2."""
    model = model_for("float[1,1,a] x", "y = MaxPool<kernel_shape=[2], strides=[2]>(x)")
    assert check_against_runtime(model, (1, 2, 3)) == (3, False)


BRANCHES = """y = If(c) <then_branch = p () => (float[A,B] u) { u = Concat<axis=0>(x, x) },
    else_branch = q () => (float[C,D] v) { v = Tile(x, [%d, 1]) }>"""


@pytest.mark.parametrize(
    ("condition", "repeats", "is_decided"),
    [("Less(n, m)", 2, True), ("Less(n, m)", 3, False), ("Less(n, #0)", 3, True)],
)
def test_branches(condition, repeats, is_decided):
    model = model_for(X, f"c = {condition}\n" + BRANCHES % repeats)
    assert check_against_runtime(model, (0, 1, 3)) == (9, is_decided)


def test_each_call_of_a_function_has_its_own_sizes():
    function = """<domain: "local", opset_import: ["" : 18]> Twice <axis> (v) => (w, s) {
        w = Concat<axis: int = @axis>(v, v)  s = Shape(w) }"""
    lines = "u, s = local.Twice<axis=0>(x)  y, y2 = local.Twice<axis=1>(u)"
    model = model_of(X, lines, ["y", "y2", "s"], functions=function)
    assert check_against_runtime(model, (0, 1, 3)) == (9, True)


@pytest.mark.parametrize(
    ("inputs", "assumptions", "is_equal"),
    [
        ("float[n] x, float[n] z", Assumptions(), False),
        ("float[n] x, float[n] z", NAMES, True),
        ("float[None] x, float[None] z", NAMES, False),
        ("float[n,n] x, float[n,n] z", NAMES, False),
    ],
)
def test_names_count_only_when_assumed_and_meaningful(inputs, assumptions, is_equal):
    graph, sizes = analysed(model_for(inputs, "y = Neg(x)"), assumptions)
    assert (sizes.shape(graph.inputs[0]) == sizes.shape(graph.inputs[1])) == is_equal


def random_arithmetic(rng, count):
    names, lines = ["n", "m"], [SIZES]
    for index in range(count):
        one = rng.choice(names)
        other = rng.choice([*names, *[f"#{rng.randint(-3, 6)}"] * len(names)])
        divisor = rng.choice(["#2", "#3", "#4", "#-2", "more"])
        test = rng.choice(["Equal", "Less", "LessOrEqual", "Greater", "GreaterOrEqual"])
        narrow = rng.choice([2, 3, 6, 9, 10])  # uint8, int8, int32, bool, float16
        steps = rng.choice(
            [
                *[f"{op}({one}, {other})" for op in ("Add", "Sub", "Sub", "Mul", "Min", "Max")],
                *[f"{op}({one}, {divisor})" for op in ("Div", "Div", "Mod", "Mod<fmod=1>")],
                *[f"{op}({one})" for op in ("Neg", "Abs")],
                f"{test}({one}, {other}); Where($, {rng.choice(names)}, {one})",
                f"Mod({one}, #4); Mul($, #1001); Cast<to={narrow}>($); Cast<to=7>($)",
            ]
        ).split("; ")
        for step, text in enumerate(steps, 1 - len(steps)):
            lines.append(f"v{index}_{-step} = {text}".replace("$", f"v{index}_{1 - step}"))
        names.append(f"v{index}_0")
    lines.insert(1, "more = Add(m, #1)")
    return "\n".join(lines), names


@pytest.mark.parametrize("seed", range(20))
def test_random_arithmetic_on_sizes(seed):
    lines, names = random_arithmetic(random.Random(seed), 25)
    runs, _ = check_against_runtime(model_of(X, lines, names), (0, 1, 2, 3, 7))
    assert runs == 25
