"""Constants, casts, and the operators that make a tensor out of a few numbers."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from tests.differential.draw import generator

_DTYPES = ("float32", "float16", "float64", "int32", "int64", "uint8", "bool")


def _tensor(values, dtype):
    return numpy_helper.from_array(np.array(values, dtype))


@generator("Constant", first=9, weight=4)
def constant(g):
    forms = [{"value": _tensor(g.numpy.integers(0, 9, g.shape(0, 2)), g.choice(_DTYPES))}]
    if g.opset >= 11:
        parts = _tensor([1.5, -2], "float32"), _tensor(sorted(g.sample(range(6), 2)), "int64")
        forms.append({"sparse_value": helper.make_sparse_tensor(*parts, [2, 3])})
    if g.opset >= 12:
        forms += [{"value_ints": [2**62 + 1, -1]}, {"value_float": 0.1}]
    g.node(g.add("Constant", **g.choice(forms)), op="Identity")


@generator("ConstantOfShape", weight=2)
def constant_of_shape(g):
    shape = g.operand([g.randint(0, 3) for _ in range(g.randint(0, 3))], run_time=0.6)
    g.node(shape, value=g.maybe(_tensor([3], g.choice(_DTYPES))))


@generator("ConstantOfShape", first=21, last=28)
def constant_of_shape_in_bfloat16(g):
    fill = helper.make_tensor("", TensorProto.BFLOAT16, [1], [g.choice([1.5, -3.0])])
    g.target = g.choice([13, 19])
    g.expected = lambda shape: np.full(shape, numpy_helper.to_array(fill)[0], np.float32)
    made = g.add(g.op, g.input("int64", [2], (0, 3)), value=fill)
    g.node(made, op="Cast", to=TensorProto.FLOAT)


@generator("Cast CastLike", weight=3)
def cast(g):
    x, to = g.input(g.choice(_DTYPES), g.shape(0), (0, 99)), np.dtype(g.choice(_DTYPES))
    options = {"saturate": g.maybe(0, 1, since=19), "round_mode": g.maybe("up", since=24)}
    if g.op == "Cast":
        g.node(x, to=helper.np_dtype_to_tensor_dtype(to), **options)
    else:
        g.node(x, g.input(to, [1]), **options)


@generator("Cast", first=21, last=28)
def cast_of_newer_constant(g):
    dtype = g.choice([TensorProto.BFLOAT16, TensorProto.FLOAT8E4M3FN, TensorProto.INT4])
    count = g.choice([3, 1100])  # the analysis computes the small ones
    values = g.numpy.integers(-7, 8, count).tolist()
    g.initializers.append(helper.make_tensor("weights", dtype, [count], values))
    g.node("weights", to=g.choice([TensorProto.FLOAT, TensorProto.FLOAT16]))


@generator("Range", weight=3)
def range_(g):
    dtype, start = g.dtype(), g.randint(-3, 3)
    delta = g.choice([1, 2, -1, -3] + [0.5, 0.1] * dtype.startswith("float"))
    bounds = start, start + delta * g.choice([0, 1, 4.5, 7, -2]), delta
    g.tolerance = 16
    operands = [g.operand(number, dtype, run_time=0.1) for number in bounds]
    g.node(*operands, stash_type=g.maybe(1, since=27))
