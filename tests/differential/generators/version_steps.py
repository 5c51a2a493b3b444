"""The version steps of Pad, quantisation, sampling, signals and recurrent layers."""

import numpy as np

from tests.differential.draw import FLOATS, generator


@generator("Pad", weight=8)
def pad(g):
    dtype, shape = g.dtype(), [g.size(4, 6) for _ in range(g.randint(1, 3))]
    mode = g.maybe("constant", "edge", "reflect", *["wrap"] * 2 * (g.opset >= 19))
    x, axes = g.input(dtype, shape), g.maybe(g.axes(len(shape)), since=18)
    pads = [g.choice([0, 0, 1, 2, -1]) for _ in 2 * (axes or shape)]
    value = g.maybe(0.0, 1.0, 0.1)
    if g.opset < 11:
        g.node(x, pads=pads, mode=mode, value=value)
    else:
        fill = None if value is None else g.operand(value, dtype)
        g.node(x, g.operand(pads), fill, axes and g.operand(axes, run_time=0.1), mode=mode)


@generator("Pad", first=13, last=28)
def pad_of_strings(g):
    """ONNX Runtime has no kernel for them."""
    shape, mode = [g.size(3, 4), g.size(3, 4)], g.choice(["constant", "edge", "reflect"])
    begins, ends = ([g.randint(0, 2) for _ in shape] for _ in range(2))
    widths, fill = list(zip(begins, ends, strict=True)), {"constant": {"constant_values": ""}}
    g.expected = lambda x: np.pad(x, widths, mode, **fill.get(mode, {}))
    g.target, g.departs = g.choice([11, 12]), lambda _: mode != "constant"
    x = g.input(object, shape)
    g.node(x, g.constant(begins + ends), mode=mode)


@generator("CenterCropPad", weight=2)
def center_crop_pad(g):
    shape = g.shape()
    x, axes = g.input(g.dtype(), shape), g.maybe(g.axes(len(shape)))
    g.node(x, g.operand([g.randint(1, 5) for _ in axes or shape]), axes=axes)


@generator("QuantizeLinear DequantizeLinear", last=27, weight=8)
def quantization(g):
    shape = [g.size(), 4, g.size()]
    real = g.choice(FLOATS[:2]) if g.opset >= 19 else "float32"
    stored = g.choice(["uint8", "int8"] + ["int16", "uint16"] * (g.opset >= 21))
    sizes, block = g.choice([[], [4]]) if g.opset >= 13 else [], None
    if g.opset >= 21 and g.chance(0.2):
        shape = [int(size) for size in shape]
        sizes, block = [shape[0], 2, shape[2]], 2
    scale = g.operand(g.numpy.choice([0.5, 0.25, 2], sizes), real)
    zero = g.operand(g.numpy.integers(0, 9, sizes), stored) if g.chance(0.7) else None
    is_quantize = g.op == "QuantizeLinear"
    x = g.input(real, shape, (-99, 99)) if is_quantize else g.input(stored, shape, (0, 99))
    g.node(x, scale, zero, block_size=block)


@generator("RoiAlign", last=21, weight=2)
def roi_align(g):
    g.tolerance, g.target = 16, g.choice([16, 21]) if g.opset < 16 else g.choice([10, 15])
    g.node(
        g.input("float32", [2, g.size(), 5, 6]),
        g.input("float32", [3, 4], lambda rng, _: rng.uniform([0, 0, 2, 2], [2, 2, 4, 4], (3, 4))),
        g.constant([0, 1, 0]),
        output_height=2,
        output_width=g.randint(1, 3),
        mode=g.maybe("avg", "max"),
        coordinate_transformation_mode=g.maybe("output_half_pixel", since=16),
    )


@generator("GridSample", weight=2)
def grid_sample(g):
    prefix = "bi" if g.opset < 20 else ""
    g.tolerance, g.target = 64, g.choice([20, 22]) if prefix else g.choice([16, 19])
    g.node(
        g.input("float32", [2, g.size(), 4, 5]),
        g.input("float32", [2, g.size(), 3, 2], (-1.3, 1.3)),
        mode=g.maybe("nearest", f"{prefix}linear", f"{prefix}cubic"),
        padding_mode=g.maybe("zeros", "border", "reflection"),
        align_corners=g.maybe(0, 1),
    )


@generator("DFT", weight=2)
def dft(g):
    g.tolerance, g.target = 64, 20 if g.opset < 20 else g.choice([17, 19])
    x = g.input("float32", [g.size(), g.randint(2, 5), g.randint(2, 5), g.randint(1, 2)], (-2, 2))
    axis = g.maybe(1, 2, -2)
    if g.opset < 20:
        g.node(x, axis=axis, inverse=g.maybe(0, 1))
    else:
        g.node(x, None, axis and g.operand(axis), inverse=g.maybe(0, 1))


@generator("RNN GRU LSTM", weight=2)
def recurrent(g):
    rows = 2 * {"RNN": 1, "GRU": 3, "LSTM": 4}[g.op]
    x = g.input("float32", [g.randint(1, 3), g.randint(1, 3), 3], (-2, 2))
    weights = g.weights("float32", [1, rows, 3]), g.weights("float32", [1, rows, 2])
    g.tolerance = 64
    layout = g.maybe(0, 1, 1, since=14)
    g.node(x, *weights, hidden_size=2, layout=layout, outputs=2)
    if layout:  # ONNX Runtime lacks it
        g.target = g.choice([7, 13])
        g.expected = g.by_reference()
