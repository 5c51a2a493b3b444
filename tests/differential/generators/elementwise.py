"""Activations, arithmetic, comparisons and Clip."""

import numpy as np

from tests.differential.draw import FLOATS, generator


@generator("HardSwish Mish Swish Gelu Celu SwiGLU GeGLU Erf Selu")
def activation(g):
    dtype, shape = g.dtype(FLOATS), g.shape(0)
    g.tolerance = 800 if g.op.endswith("GLU") else 8  # the gate may be 100
    attributes = {}
    if g.op in ("Swish", "SwiGLU", "Celu"):
        attributes["alpha"] = g.maybe(1.0, 0.5, 1.702, 3.0, -1.5)
    if g.op in ("Gelu", "GeGLU"):
        attributes["approximate"] = g.maybe("none", "tanh")
    g.node(*(g.input(dtype, shape) for _ in range(1 + g.op.endswith("GLU"))), **attributes)


@generator("ThresholdedRelu")
def thresholded_relu(g):
    g.node(g.input(g.dtype(), g.shape(0)), alpha=g.maybe(0.0, 0.5, -1.0, 0.1, 1e-6))


@generator("Relu Round BitwiseNot IsNaN")
def unary(g):
    g.node(g.input(g.dtype(), g.shape(0)))


@generator("Relu", first=14)
def integer_relu(g):
    g.target = g.randint(9, 13)
    g.node(g.input(g.choice(["int32", "int8"]), g.shape(0)))


@generator("IsInf")
def is_inf(g):
    x = g.input(g.dtype(), g.shape(0))
    g.node(x, detect_positive=g.maybe(0, 1), detect_negative=g.maybe(0, 1))


def _second(g, dtype, shape):
    if g.chance(0.3):
        return g.constant(g.choice([0, 1, 2.5]), dtype)
    return g.input(dtype, g.broadcastable(shape))


@generator("Equal Greater Less GreaterOrEqual LessOrEqual Add Sub Mul")
def binary(g):
    dtype, shape = g.dtype(), g.shape(0)
    g.node(g.input(dtype, shape), _second(g, dtype, shape))


@generator("Max Min Sum Mean", weight=6)
def variadic(g):
    dtype, shape = g.dtype(), g.shape(0)
    g.tolerance = 200 * (g.op in ("Sum", "Mean"))  # 100 and -100 cancel
    first = g.input(dtype, shape)
    if g.opset < 8:
        g.node(first, g.input(dtype, shape))
    else:
        g.node(first, *(_second(g, dtype, shape) for _ in range(g.randint(0, 2))))


@generator("Pow", weight=4)
def power(g):
    g.target = g.choice([7, 9, 11]) if g.opset >= 12 else None
    dtype, shape = g.dtype(), g.shape(0)
    other = g.dtype(index=1) if g.opset >= 12 and g.chance(0.7) else dtype
    g.tolerance = 8
    x = g.input(
        dtype, shape, None if dtype in FLOATS else (-9999, 9999) if dtype == "int64" else (-9, 9)
    )
    g.departs = lambda x, *_: (np.abs(x) ** 4.0 >= 2**53).any()
    if g.chance():
        g.node(x, g.constant(g.choice([0, 1, 2, 3, 4, 0.5]), other))
    else:
        g.node(
            x,
            g.input(
                other,
                g.broadcastable(shape),
                None if dtype in FLOATS and other in FLOATS else (0, 4),
            ),
        )


@generator("Mod", weight=3)
def mod(g):
    dtype, shape = g.dtype(), g.shape(0)
    divisors = [1, 2, 3, 7, 100] + ([] if dtype.startswith("u") else [-2, -3, -100])

    def not_zero(rng, sizes):
        return rng.choice(divisors, sizes)

    y = g.input(dtype, g.broadcastable(shape), None if dtype in FLOATS else not_zero)
    fmod = 1 if dtype in FLOATS and g.opset < 28 else g.maybe(0, 1)
    g.node(g.input(dtype, shape), y, fmod=fmod)


@generator("Clip", first=6, weight=5)
def clip(g):
    dtype = g.dtype()
    x, bounds = g.input(dtype, g.shape(0)), [g.maybe(0.0, 0.1, 2.0), g.maybe(1.0, 6.0, 0.7)]
    if g.opset < 11:
        g.node(x, min=bounds[0], max=bounds[1])
        return
    if dtype in FLOATS and g.chance(0.2):
        bounds[g.chance()] = g.choice([np.inf, -np.inf])
    g.node(
        x,
        *(
            None if n is None else g.input(dtype, []) if g.chance(0.3) else g.constant(n, dtype)
            for n in bounds
        ),
    )
