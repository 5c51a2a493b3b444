"""The quantised operators, in float.

Signed weights keep to 7 bits: without VNNI, ONNX Runtime's sums of pairs saturate at 16 bits.
"""

import math

import numpy as np
from onnx import TensorProto, helper

from tests.differential.draw import generator
from tests.lowering.drawing import lower_or_downgrade, optional, runtime_node

_RANGES = {"uint8": (0, 255), "int8": (-128, 127)}


def _data(g, dtype, shape):
    return g.input(dtype, shape, _RANGES[dtype], has_rank=True)


def _weights(g, dtype, shape):
    return g.operand(g.numpy.integers(*((0, 256) if dtype == "uint8" else (-63, 64)), shape), dtype)


def _zero(g, dtype, shape=()):
    middle = 128 if dtype == "uint8" else 0
    return g.operand(g.numpy.integers(middle - 9, middle + 9, shape), dtype)


def _scale(g, shape=(), size=0.02):
    """Powers of two give exact ties."""
    scales = g.numpy.uniform(size / 2, size * 2, shape)
    return g.operand(2 ** np.rint(np.log2(scales)) if g.chance(0.3) else scales, "float32")


def _types(g):
    return g.choice([("uint8", "uint8"), ("uint8", "int8"), ("int8", "int8")])


def _convolution(g):
    """The shapes of data and weights, and the attributes."""
    axes, group, kernel = g.choice([1, 2, 2]), g.choice([1, 1, 2]), g.randint(1, 3)
    channels = g.randint(1, 3)
    data = [g.size(1, 2), group * channels, *(g.randint(5, 7) for _ in range(axes))]
    attributes = {
        "group": group,
        "strides": g.maybe([2] * axes),
        "dilations": g.maybe([2] * axes),
        "pads": g.maybe([1] * 2 * axes, [0] * axes + [2] * axes),
    }
    g.may_be_empty = False
    return data, [group * g.randint(1, 2), channels, *[kernel] * axes], attributes


@generator("QuantizeLinear DequantizeLinear", last=27, weight=6)
def quantize_and_dequantize(g):
    shape, stored = [g.randint(1, 3), 4, 3], g.choice(list(_RANGES))
    is_standard = g.chance(0.8)
    sizes = g.choice([[], [4]]) if g.opset >= 13 else []
    block = 2 if g.opset >= 21 and is_standard and g.chance(0.3) else None
    sizes = [shape[0], 2, 3] if block else sizes
    is_quantize = g.op == "QuantizeLinear"
    if g.chance(0.3):
        values = g.numpy.uniform(-3, 3, shape) if is_quantize else g.numpy.integers(0, 99, shape)
        x = g.constant(values, "float32" if is_quantize else stored)
    else:
        x = g.input("float32", shape, (-3, 3)) if is_quantize else _data(g, stored, shape)
    operands = x, _scale(g, sizes), _zero(g, stored, sizes)
    keywords = {"dtypes": [stored if is_quantize else "float32"], "axis": 1 if sizes else None}
    if is_standard:
        lower_or_downgrade(g, 10)
        g.node(*operands, block_size=block, **keywords)
    else:
        runtime_node(g, *operands, **keywords)


@generator("QuantizeLinear", first=19, last=27, weight=3)
def quantize_float16(g):
    """Opset 23 rounds the quotient to float16, which moves about one result in 50."""
    sizes = g.choice([[], [4]])
    g.target = g.choice([23, 24]) if g.opset < 23 else g.choice([13, 19, 21])
    scale = g.operand(g.numpy.uniform(0.09, 0.11, sizes), "float16")
    g.node(
        g.input("float16", [g.free(40), 4], (-12, 12)),
        scale,
        optional(g, lambda: _zero(g, "int8", sizes)),
        precision=g.maybe(TensorProto.FLOAT, TensorProto.FLOAT16, since=23),
    )


@generator("DequantizeLinear", first=13, last=27, weight=3)
def moves_between_quantizers(g):
    stored = g.choice(list(_RANGES))
    scale, zero = _scale(g), _zero(g, stored)
    x = g.add("QuantizeLinear", g.input("float32", [1, 2, 4, 4], (-3, 3)), scale, zero)
    moves = [
        lambda x: g.add("Transpose", x, perm=[0, 1, 3, 2]),
        lambda x: g.add("MaxPool", x, kernel_shape=[2, 2], pads=[1, 1, 0, 0]),
        lambda x: g.add("Concat", x, x, axis=1),
        lambda x: g.add("Pad", x, g.constant([0, 0, 1, 0, 0, 0, 0, 1]), g.choice([None, zero])),
        lambda x: g.add("Gather", x, g.constant([1, 0, -1]), axis=2),
        lambda x: g.add("Resize", x, None, g.constant([1, 1, 2, 2], "float32")),
    ]
    for move in g.sample(moves, g.randint(1, 3)):
        x = move(x)
    g.options = {"lower": ["QuantizeLinear", "DequantizeLinear"]}
    g.node(x, scale, zero)


@generator("DynamicQuantizeLinear", last=27, weight=3)
def dynamic_quantize(g):
    g.may_be_empty = False
    lower_or_downgrade(g, 11, lowest=9)
    values = g.choice([(-3, 3), (1, 9), (-9, -1), (0, 0), (-1e-6, 1e-5)])
    g.node(g.input("float32", g.shape(1, 3), values), outputs=3)


@generator("MatMulInteger", weight=3)
def matmul_integer(g):
    left, right = _types(g)
    depth, width = g.choice([1, 5, 1200]), g.randint(1, 4)
    lower_or_downgrade(g, 10, lowest=9)
    g.node(
        g.input(left, [*g.shape(1, 2), depth], g.choice([_RANGES[left], (120, 127)])),
        _weights(g, right, [depth, width]),
        optional(g, lambda: _zero(g, left)),
        optional(g, lambda: _zero(g, right, g.choice([[], [width]]))),
    )


@generator("ConvInteger", weight=2)
def conv_integer(g):
    data, weights, attributes = _convolution(g)
    lower_or_downgrade(g, 10)
    g.node(
        _data(g, "uint8", data),
        _weights(g, "uint8", weights),
        optional(g, lambda: _zero(g, "uint8")),
        optional(g, lambda: _zero(g, "uint8")),
        **attributes,
    )


@generator("QLinearMatMul", weight=2)
def qlinear_matmul(g):
    (left, right), depth, width = _types(g), g.randint(1, 9), g.randint(1, 4)
    columns = g.choice([[], [width]])
    lower_or_downgrade(g, 10)
    g.node(
        *(_data(g, left, [*g.shape(1, 2), depth]), _scale(g), _zero(g, left)),
        *(_weights(g, right, [depth, width]), _scale(g, columns), _zero(g, right, columns)),
        *(_scale(g, size=0.05), _zero(g, left)),
    )


@generator("QLinearConv", weight=3)
def qlinear_conv(g):
    (left, right), (data, weights, attributes) = _types(g), _convolution(g)
    operands = (
        *(_data(g, left, data), _scale(g), _zero(g, left)),
        _weights(g, right, weights),
        _scale(g, g.choice([[], weights[:1]])),
        _zero(g, right) if right == "uint8" else g.constant(0, right),
        *(_scale(g, size=0.1), _zero(g, left)),
        optional(g, lambda: g.operand(g.numpy.integers(-999, 999, weights[:1]), "int32")),
    )
    if g.chance(0.3):
        runtime_node(g, *operands, **attributes)
    else:
        lower_or_downgrade(g, 10)
        g.node(*operands, **attributes)


@generator("QGemm", weight=2)
def qgemm(g):
    (left, right), rows, depth, width = _types(g), *(g.randint(1, 5) for _ in range(3))
    flips, columns = [g.choice([1, -1]) for _ in range(2)], g.choice([[], [width]])
    is_quantized = g.chance()
    g.tolerance = 4
    runtime_node(
        g,
        *(_data(g, left, [rows, depth][:: flips[0]]), _scale(g), _zero(g, left)),
        _weights(g, right, [depth, width][:: flips[1]]),
        *(_scale(g, columns), _zero(g, right, columns)),
        optional(g, lambda: g.operand(g.numpy.integers(-999, 999, [width]), "int32")),
        *((_scale(g, size=0.05), _zero(g, left)) if is_quantized else ()),
        dtypes=[left if is_quantized else "float32"],
        alpha=g.maybe(0.5),
        transA=int(flips[0] < 0),
        transB=int(flips[1] < 0),
    )


@generator("DynamicQuantizeMatMul MatMulIntegerToFloat", weight=4)
def product_to_float(g):
    right, depth, width = g.choice(list(_RANGES)), g.randint(1, 9), g.randint(1, 4)
    shape, columns = [*g.shape(1, 2), depth], g.choice([[], [width]])
    weights, scale = _weights(g, right, [depth, width]), _scale(g, columns)
    zero = optional(g, lambda: _zero(g, right, columns))
    bias = optional(g, lambda: g.weights("float32", [width]))
    if g.op == "DynamicQuantizeMatMul":
        operands = g.input("float32", shape, (-3, 5)), weights, scale, zero, bias
    else:
        own_zero = optional(g, lambda: _zero(g, "uint8"))
        operands = _data(g, "uint8", shape), weights, _scale(g), scale, own_zero, zero, bias
    g.tolerance, g.may_be_empty = 8, False
    runtime_node(g, *operands, dtypes=["float32"])


@generator(
    "QLinearAdd QLinearMul QLinearSigmoid QLinearLeakyRelu QLinearConcat QLinearWhere "
    "QLinearAveragePool QLinearGlobalAveragePool QLinearSoftmax",
    weight=18,
)
def qlinear_layer(g):
    stored, shape = g.choice(list(_RANGES)), [g.size(1, 2), 3, 4, 4]

    def parameters():
        """Constant: with one of them an input, QLinearWhere crashes ONNX Runtime."""
        scale = 2.0 ** g.randint(-6, -5) if has_ties else g.uniform(0.01, 0.04)
        return g.constant(scale, "float32"), g.constant(g.randint(-9, 9) + middle, stored)

    def quantized(sizes=shape):
        return _data(g, stored, sizes), *parameters()

    has_ties, middle = g.chance(0.3), 128 if stored == "uint8" else 0
    result, attributes = parameters(), {}
    if g.op in ("QLinearAdd", "QLinearMul"):
        operands = *quantized(), *quantized(g.broadcastable(shape)), *result
    elif g.op == "QLinearConcat":
        operands, attributes = (*result, *quantized(), *quantized()), {"axis": g.axis(4)}
    elif g.op == "QLinearWhere":
        operands = g.input("bool", shape), *quantized(), *quantized(), *result
    elif g.op == "QLinearSoftmax":
        result = g.constant(1 / 256, "float32"), g.constant(_RANGES[stored][0], stored)
        operands = *quantized(), *result
        attributes = {"axis": g.axis(4), "opset": g.choice([11, 13])}
    else:
        operands = *quantized(), *result
    if g.op == "QLinearLeakyRelu":
        attributes = {"alpha": g.maybe(0.3)}
    if g.op.endswith("Pool"):
        attributes = {"channels_last": g.maybe(0, 1)}
    if g.op == "QLinearAveragePool":
        attributes |= {"kernel_shape": [2, 3], "pads": g.maybe([1, 1, 0, 1])}
        attributes |= {"count_include_pad": g.maybe(0, 1), "strides": g.maybe([2, 1])}
    g.may_be_empty = False
    runtime_node(g, *operands, dtypes=[stored], **attributes)


def _bytes(g, *shape):
    return g.constant(g.numpy.integers(0, 256, shape), "uint8")


@generator("MatMulNBits", weight=4)
def matmul_nbits(g):
    bits, block, dtype = (
        g.choice([2, 4, 4, 8]),
        g.choice([16, 32]),
        g.choice(["float32", "float16"]),
    )
    depth, width = g.choice([16, 40, 96]), g.randint(1, 5)
    blocks = math.ceil(depth / block)
    zeros = [
        lambda: None,
        lambda: _bytes(g, width, math.ceil(blocks * bits / 8)),
        lambda: g.constant(g.numpy.integers(0, 4, [width, blocks]), dtype),
    ]
    g.tolerance = 32
    runtime_node(
        g,
        g.input(dtype, [*g.shape(1, 2), depth], (-1, 1)),
        _bytes(g, width, blocks, block * bits // 8),
        g.constant(g.numpy.uniform(-0.05, 0.05, [width, blocks]), dtype),
        g.choice(zeros)(),
        None,
        optional(g, lambda: g.weights(dtype, [width])),
        **{"K": depth, "N": width, "bits": bits, "block_size": block},
    )


@generator("GatherBlockQuantized", weight=3)
def gather_block_quantized(g):
    bits, rows, blocks = g.choice([2, 4, 8]), g.randint(1, 5), g.randint(1, 3)
    is_packed = bits != 4 or g.chance()

    def int4(*shape):
        numbers = g.numpy.integers(-8, 8, shape).reshape(-1).tolist()
        g.initializers.append(helper.make_tensor(g._name("c"), TensorProto.INT4, shape, numbers))
        return g.initializers[-1].name

    runtime_node(
        g,
        _bytes(g, rows, blocks * 2 * bits) if is_packed else int4(rows, blocks * 16),
        g.input(g.choice(["int32", "int64"]), g.shape(1, 2), (-rows - 2, rows + 1)),
        g.constant(g.numpy.uniform(-0.05, 0.05, [rows, blocks]), "float32"),
        optional(
            g,
            lambda: (
                _bytes(g, rows, math.ceil(blocks * bits / 8)) if is_packed else int4(rows, blocks)
            ),
        ),
        dtypes=["float32"],
        bits=bits,
        block_size=16,
    )
    g.opset = 21
