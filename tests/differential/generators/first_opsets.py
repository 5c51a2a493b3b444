"""Forms that ONNX Runtime does not run. The expected values are the specification's, in NumPy."""

import math

import numpy as np

from tests.differential.draw import generator

_UNARY = {
    "Abs": np.abs,
    "Neg": np.negative,
    "Floor": np.floor,
    "Tanh": np.tanh,
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x: np.where(x < 0, x * np.float32(0.01), x),
    "Selu": lambda x: np.float32(1.0507) * np.where(x > 0, x, np.float32(1.6732) * np.expm1(x)),
}
_BINARY = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Less": np.less}


@generator(" ".join(_UNARY), first=1, last=5, weight=4)
def consumed_inputs(g):
    g.expected, g.tolerance = _UNARY[g.op], 4
    g.node(g.input("float32", g.shape()), consumed_inputs=g.maybe([0]))


def _lined_up(part, whole, axis):
    if part.shape != whole.shape[axis : axis + part.ndim]:
        raise ValueError("the shapes do not fit")
    return part.reshape(part.shape + (1,) * (whole.ndim - axis - part.ndim))


@generator(" ".join(_BINARY), first=1, last=6, weight=2)
def broadcast(g):
    shape = g.shape()
    axis = g.randrange(len(shape))
    part = shape[axis : g.randint(axis + 1, len(shape))]
    g.expected = lambda x, y: _BINARY[g.op](x, _lined_up(y, x, axis))
    operands = g.input("float32", shape), g.input("float32", part)
    g.node(*operands, broadcast=1, axis=axis, dtypes=["bool" if g.op == "Less" else "float32"])


@generator("PRelu", first=1, last=6)
def prelu(g):
    shape = g.shape(2)
    g.expected = lambda x, slope: np.where(x < 0, x * _lined_up(slope, x, 1), x)
    g.node(g.input("float32", shape), g.input("float32", shape[1:2], (-1, 1)))


@generator("Erf", first=9, last=12)
def integer_erf(g):
    g.target = 13
    g.expected = lambda x: np.vectorize(math.erf, "f")(x).astype(x.dtype)
    g.node(g.input("int32", g.shape(), lambda rng, shape: rng.choice([-9, -1, 0, 2, 9], shape)))


@generator("Clip", first=1, last=5)
def clip(g):
    low, high = g.maybe(-1.0, 0.0), g.maybe(0.5, 6.0)
    g.expected = lambda x: np.clip(x, -np.inf if low is None else low, high or np.inf)
    g.node(g.input(g.choice(["float32", "float16"]), g.shape(), (-9, 9)), min=low, max=high)


@generator("Cast", first=1, last=5)
def cast(g):
    name, dtype = g.choice([("INT32", "int32"), ("DOUBLE", "float64"), ("FLOAT16", "float16")])
    g.expected = lambda x: x.astype(dtype)
    g.node(g.input("float32", g.shape(), (-9, 9)), to=name, dtypes=[dtype])


@generator("Concat", first=1, last=3)
def concat(g):
    shape, axis = g.shape(2), g.maybe(0, 1)
    g.expected = lambda *parts: np.concatenate(parts, 1 if axis is None else axis)
    g.node(g.input("float32", shape), g.input("float32", shape), axis=axis)


@generator("Reshape", first=1, last=4)
def reshape(g):
    g.expected = lambda x: x.reshape(len(x), -1)
    g.node(g.input("float32", g.shape()), shape=[0, -1])


@generator("Tile", first=1, last=5)
def tile(g):
    shape, count = g.shape(), g.randint(1, 3)
    axis = g.randrange(len(shape))
    g.expected = lambda x, *_: np.concatenate([x] * count, axis)
    g.node(g.input("float32", shape), g.operand(count, "float32"), g.operand(axis, "float32"))


@generator("Split", first=1, last=1)
def split(g):
    sizes = [g.randint(1, 3), g.randint(1, 3)]
    g.expected = lambda x, *_: np.split(x, sizes[:1], 1)
    x = g.input("float32", [g.size(), sum(sizes)])
    g.node(x, g.operand(sizes, "float32"), axis=1, outputs=2)


@generator("Pad", first=1, last=1)
def pad(g):
    shape = g.shape()
    begins, ends = ([g.randint(0, 2) for _ in shape] for _ in range(2))
    g.expected = lambda x: np.pad(x, list(zip(begins, ends, strict=True)), constant_values=1.5)
    g.node(g.input("float32", shape), paddings=begins + ends, value=1.5)


@generator("Gemm", first=1, last=6)
def gemm(g):
    g.expected, g.tolerance = lambda a, b, c: a @ b + c, 16
    shapes = [g.size(), 3], [3, 2], [2]
    g.node(*(g.input("float32", shape, (-2, 2)) for shape in shapes), broadcast=1)


@generator("GlobalLpPool", first=1, last=1)
def lp_pool(g):
    p, g.tolerance, g.target = g.choice([1.0, 2.0, 1.5]), 16, g.choice([7, 13, 21])
    g.expected = lambda x: (np.abs(x) ** p).sum((2, 3), keepdims=True) ** (1 / p)
    g.node(g.input("float32", [g.size(), 2, 3, 2], (-2, 2)), p=p)


@generator("Upsample", first=1, last=6)
def upsample(g):
    height, width = g.randint(1, 3), g.randint(1, 3)
    g.expected = lambda x: x.repeat(height, 2).repeat(width, 3)
    x = g.input("float32", g.shape(4))
    g.node(x, height_scale=float(height), width_scale=float(width))


@generator("Dropout", first=1, last=6)
def dropout(g):
    g.expected = lambda x: x
    is_test = g.chance()
    g.node(g.input("float32", g.shape()), is_test=int(is_test), ratio=0.3 if is_test else 0.0)


@generator("BatchNormalization", first=1, last=6)
def batch_normalization(g):
    def expected(x, *parameters):
        scale, bias, mean, variance = (_lined_up(each, x, 1) for each in parameters)
        return (x - mean) / np.sqrt(variance + np.float32(1e-5)) * scale + bias

    g.expected, g.tolerance = expected, 16
    x = g.input("float32", [g.size(), 3, g.size(), g.size()])
    parameters = [g.input("float32", [3], (0.5, 2)) for _ in range(4)]
    g.node(x, *parameters, is_test=1, consumed_inputs=[0, 0, 0, 1, 1] if g.opset < 6 else None)


@generator("GRU", first=1, last=6)
def gru(g):
    def expected(x, w, r):
        state, states = np.zeros((x.shape[1], 2), np.float32), []
        for step in x:
            update, reset = np.split(
                1 / (1 + np.exp(-step @ w[0, :4].T - state @ r[0, :4].T)), 2, 1
            )
            new = np.tanh(step @ w[0, 4:].T + (reset * state) @ r[0, 4:].T)
            state = (1 - update) * new + update * state
            states.append([state])
        return [np.array(states), state[None]]

    g.expected, g.tolerance = expected, 64
    operands = [g.input("float32", shape, (-1, 1)) for shape in ([3, 2, 3], [1, 6, 3], [1, 6, 2])]
    direction = "foward" if g.opset < 3 else None
    g.node(*operands, hidden_size=2, output_sequence=1, direction=direction, outputs=2)
