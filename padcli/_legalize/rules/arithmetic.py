"""Element-wise arithmetic. NaN, infinities and 64-bit integers stay exact."""

from __future__ import annotations

import functools

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    as_float_attribute,
    constant_of,
    kind_of,
    require_dtype,
    require_rank,
)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import (
    CannotConvertError,
    Outputs,
    downgrade,
    dtype_fallback,
    expansion,
    upgrade,
)
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import numpy_dtype

_MAX_AXES = 64
_MAX_FACTORS = 64


@upgrade("Abs Add Ceil Div Exp Floor Log Max Mean Min Mul Neg Reciprocal Sqrt Sub Sum", to=6)
@upgrade("Elu HardSigmoid LeakyRelu PRelu Relu Sigmoid Tanh", to=6)
@upgrade("BatchNormalization Dropout InstanceNormalization", to=6)
def consumed_inputs_1_6(b: Rewriter, node: Node) -> None:
    """Drops `consumed_inputs`."""
    b.set(consumed_inputs=None)


@upgrade("Add And Div Equal Greater Less Mul Or Pow Sub Xor", to=7, needs_facts=True)
def broadcast_6_7(b: Rewriter, node: Node) -> None:
    """Unit axes appended to B replace `axis`. Refused if B does not fit into A there."""
    broadcasts, axis = b.take("broadcast", 0), b.take("axis")
    if broadcasts and axis is not None:
        first, second = node.operand(0), node.operand(1)
        b.set_inputs(first, aligned(b, second, first, axis))


def aligned(b: Rewriter, part: Value, whole: Value, axis: int) -> Value:
    """`part` with unit axes appended, so that NumPy's rules start it at `axis` of `whole`."""
    if part.shape is not None and all(size == 1 for size in part.shape):
        return part
    span = -axis if axis < 0 else None if whole.rank is None else whole.rank - axis
    if span is not None and not (part.rank or 0) <= span <= (whole.rank or _MAX_AXES):
        raise CannotConvertError(f"its second input does not fit into the first at axis {axis}")
    if span is not None and part.rank is not None:
        return b.add("Unsqueeze", part, axes=range(part.rank, span)) if span > part.rank else part
    if span is None:
        spanned = b.add("Sub", b.add("Shape", b.add("Shape", whole)), b.ints([axis]))
    else:
        spanned = b.ints([span])
    shape = b.add("Shape", part)
    ones = b.add("Tile", b.ints([1]), b.add("Sub", spanned, b.add("Shape", shape)))
    return b.add("Reshape", part, b.add("Concat", shape, ones, axis=0))


@dtype_fallback("Max Min")
def integer_extreme(b: Rewriter, node: Node) -> Outputs:
    """Wide integers are chosen with Where."""
    operands = list(filter(None, node.inputs))
    if (
        require_dtype(*operands) not in (TensorProto.INT32, TensorProto.INT64, TensorProto.UINT64)
        or b.target_opset < 9
    ):
        return None
    if node.output.dtype == TensorProto.UINT64:  # ONNX Runtime has no Where for it

        def choose(test: Value, x: Value, y: Value) -> Value:
            return b.add(
                "Add", x, b.add("Mul", b.cast(test, TensorProto.UINT64), b.add("Sub", y, x))
            )

    else:

        def choose(test: Value, x: Value, y: Value) -> Value:
            return b.add("Where", test, y, x)

    loses = "Less" if node.op == "Max" else "Greater"
    return functools.reduce(lambda x, y: choose(b.add(loses, x, y), x, y), operands)


@downgrade("Max Mean Min Sum", below=8)
def variadic_8_6(b: Rewriter, node: Node) -> Outputs:
    """Without broadcasting, Sum and Mean become Add, and a constant bound becomes Clip."""
    operands = list(filter(None, node.inputs))
    shape = operands[0].shape
    is_fixed = shape is not None and None not in shape
    if len(set(operands)) == 1 or (is_fixed and all(v.shape == shape for v in operands)):
        return None
    if node.op in ("Sum", "Mean"):
        total = functools.reduce(lambda x, y: b.add("Add", x, y), operands)
        count = b.scalar_like(len(operands), total)
        return total if node.op == "Sum" else b.add("Div", total, count)
    for x, other in (operands, operands[::-1]) if len(operands) == 2 else ():
        bound = constant_of(other)
        if (
            bound is not None
            and not bound.ndim
            and x.dtype == TensorProto.FLOAT
            and not np.isnan(bound)
        ):
            low, high = (bound, np.inf) if node.op == "Max" else (-np.inf, bound)
            return b.add("Clip", x, b.scalar(float(low)), b.scalar(float(high)))
    raise CannotConvertError("it does not broadcast before opset 8")


@dtype_fallback("Relu")
def integer_relu(b: Rewriter, node: Node) -> Outputs:
    """Integers become Max with zero."""
    x = node.operand(0)
    if x.dtype not in (TensorProto.INT32, TensorProto.INT64):
        return None
    return b.add("Max", x, b.scalar(0, x.dtype))


@dtype_fallback("Pow", caveats=[Caveat.KERNEL])
def mixed_pow(b: Rewriter, node: Node) -> Outputs:
    """Mixed types are computed in the wider one; an integer power becomes Mul."""
    x, y = node.operand(0), node.operand(1)
    dtype, exponent = require_dtype(x), constant_of(y)
    number = as_float_attribute(exponent)
    if b.target_opset >= 12:  # only bfloat16 is missing
        wide = [
            b.cast(v, TensorProto.FLOAT) if v.dtype == TensorProto.BFLOAT16 else v for v in (x, y)
        ]
        return None if wide == [x, y] else b.cast(b.add("Pow", *wide), dtype)
    if kind_of(x) == "float":
        is_narrow = number is not None or y.dtype in (TensorProto.FLOAT16, TensorProto.FLOAT)
        wider = (
            TensorProto.FLOAT if is_narrow and dtype != TensorProto.DOUBLE else TensorProto.DOUBLE
        )
    elif number in range(1, _MAX_FACTORS) and (y.rank == 0 or require_rank(x) >= require_rank(y)):
        if dtype == TensorProto.INT64 and number not in (2, 3):
            b.caveat(Caveat.KERNEL, "ONNX Runtime rounded results beyond 2^53, which are now exact")
        return _power_by_squaring(b, x, int(number or 0))
    elif dtype == TensorProto.INT32:
        wider = TensorProto.DOUBLE
    else:
        return None
    return b.cast(b.add("Pow", b.cast(x, wider), b.cast(y, wider)), dtype)


def _power_by_squaring(b: Rewriter, x: Value, exponent: int) -> Value:
    result = x
    for bit in f"{exponent:b}"[1:]:
        result = b.add("Mul", result, result)
        if bit == "1":
            result = b.add("Mul", result, x)
    return result


@downgrade("Mod", below=28)
def mod_28_13(b: Rewriter, node: Node) -> Outputs:
    """On floats, the remainder that has the divisor's sign is made from fmod."""
    x, y = node.operand(0), node.operand(1)
    if node.get("fmod", 0) or kind_of(x if x.dtype else y) != "float":
        return None
    zero, sign = b.scalar_like(0, y), b.add("Sign", y)
    rest = b.add("Mod", x, y, fmod=1)
    is_opposite = b.add("Less", b.add("Mul", rest, sign), zero)
    moved = b.add("Where", is_opposite, b.add("Add", rest, y), rest)
    is_not_zero = b.add("Not", b.add("Equal", rest, zero))
    return b.add("Where", is_not_zero, moved, b.add("Mul", sign, zero))


@expansion("Mod", lowest_opset=9)
def integer_mod(b: Rewriter, node: Node) -> Outputs:
    """On integers it becomes Div, Mul and Sub."""
    x, y = node.operand(0), node.operand(1)
    if kind_of(x) == "float":
        raise CannotConvertError("no older operator gives the exact remainder of floats")
    rest = b.add("Sub", x, b.add("Mul", b.add("Div", x, y), y))
    if node.get("fmod", 0) or kind_of(x) == "uint":
        return rest
    signs = b.add("Mul", b.cast(rest, TensorProto.FLOAT), b.cast(y, TensorProto.FLOAT))
    is_opposite = b.cast(b.add("Less", signs, b.scalar(0)), x.dtype)
    return b.add("Add", rest, b.add("Mul", is_opposite, y))


@expansion("Round")
def round_half_to_even(b: Rewriter, node: Node) -> Outputs:
    """Becomes Ceil, less one where the nearest or the even neighbour lies below."""
    x = node.operand(0)
    half, two = b.scalar_like(0.5, x), b.scalar_like(2, x)
    up = b.add("Ceil", x)
    gap = b.add("Sub", up, x)
    parity = b.add("Sub", up, b.add("Mul", b.add("Floor", b.add("Mul", up, half)), two))
    # In (0, 0.5] the gap is inexact, but never under one half, and `up` is odd.
    odd_tie = b.add("And", b.add("Greater", parity, half), b.add("Not", b.add("Less", gap, half)))
    is_far = b.add("And", b.add("Greater", gap, half), b.add("Less", gap, two))
    return b.add("Sub", up, b.cast(b.add("Or", is_far, odd_tie), x.dtype))


@expansion("BitwiseNot")
def bitwise_not(b: Rewriter, node: Node) -> Outputs:
    """Becomes a subtraction from all ones."""
    x = node.operand(0)
    return b.add("Sub", b.constant(~np.zeros((), numpy_dtype(require_dtype(x)))), x)
