"""GridSample, STFT, Col2Im, CumSum and the gathers, expanded."""

import math

import numpy as np

from tests.differential.draw import FLOATS, generator
from tests.lowering.drawing import lower, lower_or_downgrade, runtime_node


def _coordinates(g, mode):
    """Far outside too. Eighths fall on pixels and halfway between them."""

    def values(rng, shape):
        if rng.random() < 0.5:
            return rng.integers(-40, 41, shape) / 8
        return rng.uniform(-1.2, 1.2, shape) * (1 if mode == "nearest" else rng.choice([1, 3]))

    return values


@generator("GridSample", weight=10)
def grid_sample(g):
    axes = g.choice([2, 2, 3]) if g.opset >= 20 else 2
    prefix = "bi" if g.opset < 20 else ""
    mode = g.maybe("nearest", f"{prefix}linear", *[f"{prefix}cubic"] * (axes == 2))
    batch, dtype = g.size(1, 2), g.choice(["float32", "float32", *FLOATS])
    g.tolerance = 128
    operands = (
        g.input(dtype, [batch, g.size(), *(g.size(1, 5) for _ in range(axes))]),
        g.input(dtype, [batch, *(g.size() for _ in range(axes)), axes], _coordinates(g, mode)),
    )
    attributes = {
        "mode": mode,
        "padding_mode": g.maybe("zeros", "border", "reflection"),
        "align_corners": g.maybe(0, 1),
    }
    g.may_be_empty = False
    if prefix and g.chance(0.2):
        runtime_node(g, *operands, **attributes)
    else:
        lower_or_downgrade(g, 16 if axes == 2 else 20)
        g.node(*operands, **attributes)


@generator("STFT", weight=4)
def stft(g):
    length, parts = g.choice([1, 4, 5, 8, 12]), g.choice([1, 1, 2])
    g.tolerance, g.may_be_empty = 256, False
    lower_or_downgrade(g, 17)
    window = g.weights("float32", [length]) if g.chance(0.7) else None
    g.node(
        g.input("float32", [g.size(), g.free(length + g.randint(0, 9)), parts]),
        g.operand(g.randint(1, 5), run_time=0.05),
        window,
        g.constant(length) if window is None or g.chance() else None,
        onesided=g.maybe(0, 1) if parts == 1 else 0,
    )


@generator("Col2Im", weight=4)
def col2im(g):
    axes = g.choice([1, 2, 2, 2, 3])
    blocks, strides, dilations = ([g.randint(1, 3) for _ in range(axes)] for _ in range(3))
    pads = [g.randint(0, 2) for _ in range(2 * axes)]
    if g.chance(0.4):
        dilations = [1] * axes
    g.departs = lambda *_: axes != 2 and max(dilations) > 1
    reaches = [
        (block - 1) * dilation + 1 for block, dilation in zip(blocks, dilations, strict=True)
    ]
    sizes = [reach + g.randint(0, 4) for reach in reaches]
    count = math.prod(
        (sizes[i] + pads[i] + pads[axes + i] - reaches[i]) // strides[i] + 1 for i in range(axes)
    )
    g.tolerance, g.may_be_empty = 16, False
    lower_or_downgrade(g, 18)
    x = g.input("float32", [g.size(), g.randint(1, 2) * math.prod(blocks), count])
    shapes = g.operand(sizes, run_time=0.05), g.constant(blocks)
    g.node(x, *shapes, strides=strides, dilations=dilations, pads=pads)


@generator("CumSum", weight=5)
def cumsum(g):
    shape, dtype = [g.size(1, 9) for _ in range(g.randint(1, 3))], g.dtype()
    g.tolerance = 16
    lower_or_downgrade(g, 11, lowest=9)
    axis = g.operand(g.axis(len(shape)), g.choice(["int32", "int64"]), run_time=0.05)
    g.node(g.input(dtype, shape), axis, exclusive=g.maybe(0, 1), reverse=g.maybe(0, 1))


@generator("GatherElements", weight=4)
def gather_elements(g):
    shape = g.shape(1, 4)
    axis = g.axis(len(shape))
    counts = [size if g.chance(0.7) else g.randint(1, size) for size in shape]
    counts[axis] = g.size()
    dtype, bounds = g.choice(["int32", "int64"]), (-shape[axis], shape[axis] - 1)
    lower_or_downgrade(g, 11, lowest=9)
    g.node(g.input(g.dtype(), shape), g.input(dtype, counts, bounds), axis=axis)


@generator("GatherND", weight=5)
def gather_nd(g):
    shape = g.shape(1, 4)
    is_standard = g.chance(0.85)
    batch_axes = g.randrange(len(shape)) if g.opset >= 12 and is_standard else 0
    limits = np.array(shape[batch_axes:][: g.randint(1, len(shape) - batch_axes)])
    x = g.input(g.dtype(), shape)
    indices = g.input(
        "int64",
        [*shape[:batch_axes], *g.shape(0, 2), len(limits)],
        lambda rng, sizes: rng.integers(-limits, limits, sizes),
    )
    if not is_standard:
        runtime_node(g, x, indices)
        return
    if g.chance():
        lower(g)
    else:
        g.target = g.choice([9, 10])
    g.node(x, indices, batch_dims=batch_axes or None)
