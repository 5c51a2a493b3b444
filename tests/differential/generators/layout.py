"""Operators that join, split, reshape or index."""

import math

import numpy as np

from tests.differential.draw import generator
from tests.differential.generators.restricted_targets import lacking

_END = 2**63 - 1


@generator("Concat Flatten Compress")
def with_axis(g):
    dtype, shape = g.dtype(), g.shape()
    x, axis = g.input(dtype, shape), g.axis(len(shape))
    other = None
    if g.op == "Concat":
        other = g.input(dtype, shape)
    elif g.op == "Compress":
        other = g.input("bool", [shape[axis]])
    g.node(x, other, axis=axis)


@generator("Squeeze Unsqueeze", weight=3)
def squeeze(g):
    shape = g.shape(2)
    axes = g.axes(len(shape))
    for axis in axes:
        shape[axis] = 1 if g.op == "Squeeze" else None
    x = g.input(g.dtype(), [size for size in shape if size is not None])
    if g.op == "Squeeze" and g.chance(0.2):
        g.node(x)
    elif g.opset < 13:
        g.node(x, axes=axes)
    else:
        g.node(x, g.operand(axes, run_time=0.1))


@generator("Shape", first=15)
def shape_of(g):
    x = g.input("float32", g.shape(0))
    g.node(x, start=g.maybe(g.randint(-5, 5)), end=g.maybe(g.randint(-5, 5)))


@generator("Reshape", weight=3)
def reshape(g):
    shape = g.shape()
    if g.chance(0.3):
        shape[g.randrange(len(shape))] = 0
    x, allowzero = g.input(g.dtype(), shape), g.maybe(0, 1, 1, since=14)
    if g.chance(0.3):
        order = g.sample(range(len(shape)), len(shape))
        wanted = g.add("Gather", g.add("Shape", x), g.constant(order))
    else:
        wanted = g.operand(g.choice([shape[::-1], [-1], [shape[0], -1], [1, math.prod(shape)]]))
    g.node(x, wanted, allowzero=allowzero)


@generator("Reshape", first=14)
def reshape_with_an_inferred_size(g):
    x, g.target = g.input("float32", [2, g.size(), 4]), g.choice([9, 13])
    length = g.add("Gather", g.add("Shape", x), g.constant([1]))
    g.node(x, g.add("Concat", length, g.constant([-1, 2]), axis=0), allowzero=1)


@generator("DepthToSpace SpaceToDepth", weight=3)
def blocks(g):
    block, is_up = g.randint(1, 3), g.op == "DepthToSpace"
    depth, side = (block**2, 1) if is_up else (1, block)
    shape = [g.size(1, 2), *(g.free(n * g.randint(1, 2)) for n in (depth, side, side))]
    mode = g.maybe("DCR", "CRD", "CRD", since=11 if is_up else 28)
    g.node(g.input(g.dtype(("float32", "uint8", "float64")), shape), blocksize=block, mode=mode)


@generator("DepthToSpace", first=11)
def depth_to_space_of_bytes(g):
    g.target = g.randint(7, 10)
    g.node(g.input("uint8", [g.size(), 8, 2, g.size()]), blocksize=2, mode=g.maybe("CRD"))


@generator("Split", weight=3)
def split(g):
    shape, count = g.shape(), g.randint(1, 3)
    axis, sizes = g.axis(len(shape)), g.maybe([g.randint(0, 3) for _ in range(count)])
    uneven = g.randrange(2) if g.opset >= 18 else 0
    shape[axis] = sum(sizes) if sizes else g.free(count * g.randint(2, 3) - uneven)
    x = g.input(g.dtype(), shape)
    if g.opset < 13:
        g.node(x, axis=axis, split=sizes, outputs=count)
    else:
        equal = count if g.opset >= 18 and not sizes else None
        g.node(x, sizes and g.operand(sizes), axis=axis, num_outputs=equal, outputs=count)


@generator("Slice", weight=4)
def slice_(g):
    shape = g.shape()
    x, axes = g.input(object if g.chance(0.1) else g.dtype(), shape), g.maybe(g.axes(len(shape)))
    g.departs = lambda x, *_: x.dtype == object

    def each(*choices):
        return [g.choice(choices) for _ in axes or shape]

    starts, ends = each(0, 0, 1, -1, -2, -9, 9), each(_END, _END, -_END, -1, 0, 2, 9, -9)
    if g.opset < 10:
        g.node(x, starts=starts, ends=ends, axes=axes)
    else:
        given = starts, ends, axes, g.maybe(each(1, 1, 2, -1, -2, 3))
        g.node(x, *(each and g.operand(each, run_time=0.1) for each in given))


def _indices(g, shape, size, dtype="int64"):
    low = -size if g.opset >= 11 else 0
    if g.chance():
        return g.constant(g.numpy.integers(low, size, shape), dtype)
    return g.input(dtype, shape, (low, size - 1))


@generator("Gather", weight=2)
def gather(g):
    shape = g.shape()
    x, axis = g.input(g.dtype(), shape), g.axis(len(shape))
    g.node(x, _indices(g, g.shape(0, 2), shape[axis], g.choice(["int64", "int32"])), axis=axis)


@generator("Gather", first=13, last=27)
def gather_from_quantized_table(g):
    table = g.constant(g.numpy.integers(0, 100, [5, 3]), "uint8")
    rows = g.add("Gather", table, g.input("int64", g.shape(1, 2), (-5, 4)))
    lacking(g, 'dtypes = ["uint8"]')
    g.node(rows, g.constant(0.25, "float32"), g.constant(7, "uint8"), op="DequantizeLinear")


@generator("GatherND", weight=3)
def gather_nd(g):
    batch_dims = g.maybe(0, 1, 2, since=12)
    batch, rest = [g.size() for _ in range(batch_dims or 0)], g.shape(1, 2)
    x = g.input(g.dtype(), batch + rest)
    shape, least = [*batch, *g.shape(0, 1), g.randint(1, len(rest))], min(rest)
    dtype = g.dtype(("int32", "int64"), index=1)
    g.node(x, g.input(dtype, shape, (-least, least - 1)), batch_dims=batch_dims)


@generator("OneHot", weight=2)
def one_hot(g):
    shape, depth = g.shape(1, 3), g.randint(1, 4)
    indices = g.input(g.choice(["int64", "int64", "int32", "float32"]), shape, (-9, 9))
    values = g.operand([2, 5], g.choice(["float32", "int64"]))
    g.node(indices, g.operand(depth), values, axis=g.maybe(g.axis(len(shape) + 1)))


def _reduction(g):
    return g.maybe("none", "none", g.choice(["add", "mul"] + ["max"] * (g.opset >= 18)), since=16)


def _distinct(g, size):
    """No index twice, since the order of the updates is not specified."""
    picked = g.sample(range(size), g.randint(1, size))
    return [index - size * (g.opset >= 11 and g.chance()) for index in picked]


@generator("Scatter", last=10)
def scatter(g):
    scatter_elements(g)


@generator("ScatterElements", weight=3)
def scatter_elements(g):
    dtype, shape = g.dtype(), [g.randint(1, 3) for _ in range(g.randint(1, 3))]
    axis = g.axis(len(shape))
    picked, part = _distinct(g, shape[axis]), list(shape)
    part[axis] = len(picked)
    along = np.moveaxis(np.array(picked).reshape(-1, *[1] * (len(shape) - 1)), 0, axis)
    indices = g.operand(np.broadcast_to(along, part), g.choice(["int64", "int32"]))
    x = g.input(dtype, list(map(g.free, shape)))
    g.node(x, indices, g.input(dtype, part, (0, 9)), axis=axis, reduction=_reduction(g))


@generator("ScatterND", weight=2)
def scatter_nd(g):
    dtype, shape = g.dtype(), g.shape(1, 3)
    picked = _distinct(g, shape[0])
    indices = g.operand([[index] for index in picked], g.dtype(("int32", "int64"), index=1))
    updates = g.input(dtype, [len(picked), *shape[1:]], (0, 9))
    g.node(g.input(dtype, shape), indices, updates, reduction=_reduction(g))


@generator("Trilu", weight=2)
def trilu(g):
    k = g.operand(g.randint(-4, 4)) if g.chance() else None
    g.node(g.input(g.dtype(), g.shape(2)), k, upper=g.maybe(0, 1))
