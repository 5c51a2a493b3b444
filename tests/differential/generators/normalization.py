"""Normalisations and Dropout."""

import numpy as np

from tests.differential.draw import FLOATS, generator


def _data(g, dtype, shape):
    """Edge values in a part of the models; the others are held to a tighter tolerance."""
    if g.chance():
        g.tolerance = 16 if dtype == "float16" else 20000  # equal values divide noise by epsilon
        return g.input(dtype, shape)
    g.tolerance = 16 if dtype == "float16" else 256
    return g.input(dtype, shape, _spread)


def _spread(rng, shape):
    count = int(np.prod(shape))
    return (rng.permutation(count) - count / 2).reshape(shape) / 4


@generator("LayerNormalization RMSNormalization", weight=4)
def layer(g):
    dtype, shape = g.dtype(FLOATS), g.shape(1, 3)
    axis = g.maybe(g.axis(len(shape)))
    tail = shape[-1 if axis is None else axis :]
    x, is_layer = _data(g, dtype, shape), g.op == "LayerNormalization"
    scale = g.input(dtype, tail, (-2, 2))
    bias = g.input(dtype, tail, (-2, 2)) if is_layer and g.chance() else None
    outputs = g.choice([1, 1, 3]) if is_layer else 1
    g.node(x, scale, bias, axis=axis, epsilon=g.maybe(1e-3, 0.5), outputs=outputs)


@generator("GroupNormalization", weight=3)
def group(g):
    dtype, groups = g.dtype(FLOATS), g.randint(1, 3)
    channels = groups * g.randint(1, 3)
    x = _data(g, dtype, [g.size(), channels, *g.shape(1, 2)])
    count = groups if g.opset < 21 else channels
    scale, bias = g.weights(dtype, [count]), g.weights(dtype, [count])
    g.node(x, scale, bias, num_groups=groups, epsilon=g.maybe(1e-3, 0.5))


@generator("BatchNormalization", weight=3)
def batch(g):
    dtype, shape = g.dtype(FLOATS), [g.size(2), g.randint(1, 3), *g.shape(0, 2)]
    spatial = g.maybe(0, 1) if g.opset < 9 else None
    training = g.maybe(0, 1, since=14)
    x = _data(g, dtype, shape)
    sizes = shape[1:] if spatial == 0 else shape[1:2]
    parameters = [g.input(dtype, sizes, (0.5, 2)) for _ in range(4)]
    attributes = {"epsilon": g.maybe(1e-3), "momentum": g.maybe(0.5), "spatial": spatial}
    g.node(x, *parameters, training_mode=training, outputs=3 if training else 1, **attributes)


@generator("MeanVarianceNormalization", weight=2)
def mean_variance(g):
    g.tolerance = 256
    x = g.input("float32", [g.randint(2, 3), g.size(), 2, 3], _spread)
    axes = g.maybe([0, 2, 3], [1, 2, 3], [2, 3]) if g.opset < 13 else [0, 2, 3]
    g.node(x, axes=axes, epsilon=g.maybe(1e-3, since=29))


@generator("Dropout", weight=3)
def dropout(g):
    x, outputs = g.input(g.dtype(), g.shape()), g.randint(1, 2)
    if g.opset < 12:
        g.node(x, ratio=g.maybe(0.0, 0.3), outputs=outputs)
        return
    ratio = g.maybe(0.0, 0.3)
    training = g.maybe(False, ratio == 0)
    g.node(
        x,
        None if ratio is None else g.operand(ratio, "float32"),
        None if training is None else g.operand(training, "bool"),
        outputs=outputs,
    )
