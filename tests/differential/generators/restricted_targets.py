"""The rules that only --lower or a target's restrictions reach."""

import functools
import tempfile
import zlib
from pathlib import Path

from tests.differential.draw import generator


@functools.cache
def _folder():
    return tempfile.TemporaryDirectory(prefix="targets-")


def lacking(g, *entries):
    """Prepare for a target that lacks the operator under these conditions, in TOML."""
    listed = ", ".join(f"{{ {entry} }}" for entry in entries)
    text = f"opset = {g.opset}\n[unsupported]\n{g.op} = [{listed}]\n"
    path = Path(_folder().name, f"{zlib.crc32(text.encode())}.toml")
    path.write_text(text)
    g.options = {"target": path}


def lowered(g):
    g.options = {"lower": [g.op]}


def fixed(g, low=1, high=4):
    return [g.randint(1, 4) for _ in range(g.randint(low, high))]


def with_axes(g, x, axes, since, **attributes):
    if g.opset >= since:
        g.node(x, None if axes is None else g.constant(axes), **attributes)
    else:
        g.node(x, axes=axes, **attributes)


@generator("Pad", first=9, last=24, weight=12)
def pad(g):
    shape = [g.size(3, 5) for _ in range(g.randint(1, 5))]
    rank, dtype = len(shape), g.dtype(("float32", "int32", "float64"))
    mode = g.choice(["constant", "reflect", "edge", *["wrap"] * (g.opset >= 19)])
    axes = g.axes(rank) if g.opset >= 18 and g.chance(0.4) else None
    count = len(axes or shape)
    amounts = [g.choice([0, 0, 1, 2]) for _ in range(2 * count)]
    if g.chance(0.3):
        index = g.randrange(count)
        amounts[index], amounts[index + count] = -1, g.choice([0, 1])
        place = (axes or range(rank))[index]
        shape[place] = int(shape[place])  # a crop of a shorter axis is invalid
    x, fill = g.input(dtype, shape), g.maybe(3, [3]) if mode == "constant" else None
    g.may_be_empty = False
    if g.opset < 11:
        g.node(x, pads=amounts, mode=mode, value=fill and 3.0)
    else:
        fill = fill and g.constant(fill, dtype)
        g.node(x, g.constant(amounts), fill, axes and g.constant(axes), mode=mode)
    forms = ["negative pads", "pads on outer axes", "a fill that is no scalar"]
    entries = [f'form = "{form}"' for form in forms]
    entries += ['given = ["axes"]', "ranks = [1, 2, 3, 5]", f'attributes = {{ mode = "{mode}" }}']
    lacking(g, *g.sample(entries, 3)) if g.chance(0.8) else lowered(g)


@generator("Neg Abs Ceil Reciprocal Sign Softsign Softplus Selu HardSigmoid Tan Not")
def unary(g):
    g.tolerance = 0 if g.op in ("Neg", "Abs", "Ceil", "Sign", "Not") else 8
    attributes = {"alpha": g.maybe(0.5, 2.0)} if g.op in ("Selu", "HardSigmoid") else {}
    values = (-1.2, 1.2) if g.op == "Tan" else None
    g.node(g.input(g.dtype(), g.shape(0), values), **attributes)
    lowered(g)


@generator("And Or Xor Sum Mean", first=8)
def variadic(g):
    dtype, shape = g.dtype(), g.shape(0)
    more = g.randint(0, 2) if g.op in ("Sum", "Mean") else 1
    g.tolerance = 0 if dtype == "bool" else 8
    values = None if dtype == "bool" else (1, 9)
    others = [g.input(dtype, g.broadcastable(shape), values) for _ in range(more)]
    g.node(g.input(dtype, shape, values), *others)
    lowered(g)


@generator("Cast", first=13, weight=3)
def cast(g):
    to = g.choice([6, 7, 9])
    g.node(
        g.input(g.choice(["float32", "float64"]), g.shape(0), None if to == 9 else (-9, 9)), to=to
    )
    lacking(g, 'form = "fractions to cut off"', 'form = "a test for zero"')


@generator("Clip PRelu", first=12, weight=4)
def computed_operand(g):
    x, bound = g.input("float32", g.shape(1)), functools.partial(g.input, "float32", has_rank=True)
    if g.op == "Clip":
        g.node(x, bound([], (-2, 0)), bound([], (0, 2)) if g.chance() else None)
    else:
        g.node(x, bound([1], (-2, 2)))
    lacking(g, 'computed = ["min"]' if g.op == "Clip" else 'computed = ["slope"]')


@generator("Add Sub Greater Max", first=9)
def broadcasting(g):
    shape = fixed(g, 2)
    g.node(g.input("float32", shape), g.input("float32", g.broadcastable(shape)))
    lacking(g, g.choice(['form = "unequal ranks"', 'form = "broadcasting"']))


@generator("ReduceL1 ReduceL2 ReduceLogSum ReduceSumSquare ReduceLogSumExp ReduceMean", first=11)
def reduction(g):
    shape = g.shape(1)
    x = g.input(g.dtype(("float32", "float64")), shape, (0.1, 9))
    g.tolerance, g.may_be_empty = 16, False
    axes = None if g.op == "ReduceMean" else g.maybe(g.axes(len(shape)))
    with_axes(g, x, axes, 18, keepdims=g.maybe(0, 1))
    lacking(g, 'form = "no axes"') if g.op == "ReduceMean" else lowered(g)


@generator("GlobalAveragePool GlobalMaxPool LpNormalization InstanceNormalization", first=11)
def normalization(g):
    shape = [g.size(), 3, *(g.size(2, 4) for _ in range(g.randint(1, 2)))]
    x = g.input("float32", shape, (-3, 3))
    g.tolerance, g.may_be_empty = 512 if g.op == "InstanceNormalization" else 16, False
    if g.op == "InstanceNormalization":
        g.node(
            x, g.weights("float32", [3]), g.weights("float32", [3]), epsilon=g.choice([0.1, 1.0])
        )
    elif g.op == "LpNormalization":
        g.node(x, p=g.maybe(1, 2), axis=g.maybe(0, 1, -1))
    else:
        g.node(x)
    lowered(g)


@generator("Flatten Squeeze Unsqueeze Tile Expand Split DepthToSpace SpaceToDepth", first=11)
def layout(g):
    shape, dtype = fixed(g, 2), g.dtype(("float32", "int64"))
    if g.op in ("DepthToSpace", "SpaceToDepth"):
        mode = g.maybe("DCR", "CRD", since=28 * (g.op == "SpaceToDepth"))
        g.node(g.input("float32", [2, 8, 4, 6]), blocksize=2, mode=mode)
    elif g.op == "Flatten":
        g.node(g.input(dtype, shape), axis=g.axis(len(shape)))
    elif g.op in ("Squeeze", "Unsqueeze"):
        with_axes(g, g.input(dtype, [1, *shape, 1]), g.choice([[0], [-1], [0, -1]]), 13)
    elif g.op == "Tile":
        g.node(g.input(dtype, shape), g.constant([g.randint(1, 3) for _ in shape]))
    elif g.op == "Expand":
        g.node(g.input(dtype, g.broadcastable(shape)), g.constant(g.broadcastable(shape)))
    elif g.opset >= 13:
        g.node(g.input(dtype, [*shape, 5]), g.constant([2, 3]), axis=-1, outputs=2)
    else:
        g.node(g.input(dtype, [*shape, 5]), split=[2, 3], axis=-1, outputs=2)
    lowered(g)


@generator("Slice", first=11, weight=4)
def slice_with_steps(g):
    shape = fixed(g, 2)
    axes = g.axes(len(shape))
    starts, ends = ([g.randint(-6, 6) for _ in axes] for _ in range(2))
    steps = [g.choice([1, 2, -1, -2]) for _ in axes]
    g.node(g.input("float32", shape), *map(g.constant, (starts, ends, axes, steps)))
    lacking(g, 'form = "strides"', 'form = "negative steps"')


@generator("Gather", first=11, weight=2)
def negative_indices(g):
    shape = fixed(g)
    axis = g.axis(len(shape))
    g.node(g.input("float32", shape), g.constant([-1, 0, -shape[axis]]), axis=axis)
    lacking(g, 'form = "negative indices"')


@generator("Softmax ArgMax ReduceMax CumSum", first=11)
def negative_axis(g):
    shape = g.shape(1)
    x, axis = g.input("float32", shape, (-3, 3), has_rank=True), g.axis(len(shape))
    g.tolerance, g.may_be_empty = 8, False
    if g.op == "ReduceMax":
        with_axes(g, x, [axis], 18)
    elif g.op == "CumSum":
        g.node(x, g.constant(axis))
    else:
        g.node(x, axis=g.maybe(axis) if len(shape) > 1 else axis)
    lacking(g, 'form = "a negative axis"')


@generator("Conv ConvTranspose", first=11, weight=10)
def convolution(g):
    count = g.randint(1, 2)
    kernel = [g.randint(1, 3) for _ in range(count)]
    x = g.input("float32", [g.size(), 2, *(g.randint(5, 7) for _ in kernel)], (-3, 3))
    bias = g.input("float32", [2], (-1, 1), has_rank=True) if g.chance() else None
    same = g.maybe("SAME_UPPER", "SAME_LOWER") if g.op == "Conv" else None
    pads = None if same else g.maybe([g.randint(0, 2) for _ in range(2 * count)])
    strides = g.maybe([g.randint(1, taps) for taps in kernel])
    g.tolerance, g.may_be_empty = 32, False
    weights = g.constant(g.numpy.uniform(-1, 1, [2, 2, *kernel]), "float32")
    g.node(x, weights, bias, auto_pad=same, pads=pads, strides=strides)
    entries = ['form = "attributes left out"', "ranks = [3]", 'computed = ["B"]']
    entries.append(f"attributes = {{ {'auto_pad' if g.op == 'Conv' else 'pads'} = true }}")
    lacking(g, *g.sample(entries, 2))


@generator("AveragePool MaxPool", first=11, weight=6)
def pool(g):
    count = g.randint(1, 2)
    x = g.input("float32", [2, 2, *(g.randint(5, 8) for _ in range(count))], (-3, 3))
    counts_pads = g.maybe(0, 1) if g.op == "AveragePool" else None
    window = {"kernel_shape": [3] * count, "strides": [2] * count, "pads": g.maybe([1] * 2 * count)}
    g.tolerance = 8
    g.node(x, ceil_mode=g.maybe(0, 1), count_include_pad=counts_pads, **window)
    names = ["ceil_mode", *["count_include_pad"] * (g.op == "AveragePool")]
    lacking(g, "ranks = [3]", *(f"attributes = {{ {name} = true }}" for name in names))


@generator("Resize", first=13, weight=6)
def resize(g):
    x = g.input("float32", [1, 2, g.randint(3, 6), g.randint(3, 6)], (-3, 3))
    if g.chance():
        operands = None, g.constant([1, 1, g.choice([0.5, 2, 1.5]), 2], "float32")
    else:
        operands = None, None, g.constant([1, 2, g.randint(2, 9), g.randint(2, 9)])
    transform = g.maybe("asymmetric", "align_corners", "pytorch_half_pixel")
    g.tolerance = 32
    mode = g.maybe("nearest", "linear", "cubic")
    g.node(x, *operands, mode=mode, coordinate_transformation_mode=transform)
    lacking(g, 'form = "attributes left out"') if g.chance(0.4) else lowered(g)


@generator("Add Mul Sub Max Transpose Equal CumSum Div", first=14, weight=12)
def other_dtype(g):
    """Bytes that are cast up have proven bounds."""
    dtype = g.choice(["int64", "int32", "float16"])
    shape = fixed(g)

    def operand(low=-100):
        if dtype == "float16":
            return g.input(dtype, shape)
        small = g.add("Cast", g.input("int8", shape), to={"int64": 7, "int32": 6}[dtype])
        return g.add("Max", small, g.constant(low, dtype))

    second = {"Transpose": lambda: None, "CumSum": lambda: g.constant(0), "Div": lambda: operand(1)}
    g.tolerance = 4 * (dtype == "float16")
    g.node(operand(), second.get(g.op, operand)())
    lacked = [dtype, *g.choice([[], ["int32"], ["int32", "float"]])]
    lacking(g, f"dtypes = {lacked}")


@generator("Where", first=12, weight=4)
def where(g):
    dtype, shape = g.dtype(("float32", "int64", "int32", "float64"), index=1), g.shape(0)
    x, y = g.input(dtype, shape), g.input(dtype, g.broadcastable(shape))
    g.node(g.input("bool", g.broadcastable(shape)), x, y)
    lowered(g)


@generator("Gemm", first=11, weight=3)
def gemm(g):
    flips = {"transA": g.maybe(0, 1), "transB": g.maybe(0, 1)}
    a, b = (g.input("float32", [3, 3], (-2, 2)) for _ in range(2))
    g.tolerance = 32
    bias = g.weights("float32", g.broadcastable([3, 3])) if g.chance() else None
    g.node(a, b, bias, alpha=g.maybe(0.5), beta=g.maybe(0.0, 2.0), **flips)
    lowered(g)
