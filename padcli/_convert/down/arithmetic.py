"""Comparisons and element-wise arithmetic. NaN, infinities and 64-bit integers stay exact."""

from __future__ import annotations

import functools

import numpy as np
from onnx import TensorProto

from padcli._convert.down.facts import constant_of, kind_of, need_dtype, need_rank
from padcli._convert.down.registry import Result, adapter, detour, expansion
from padcli._convert.down.writer import Writer
from padcli._convert.refusals import CannotConvertError
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import Array, numpy_dtype

_T = TensorProto
_MAX_FACTORS = 64


@expansion("GreaterOrEqual LessOrEqual")
def or_equal(b: Writer, node: Node) -> Result:
    """Integers negate the opposite test; floats also test for equality, because of NaN."""
    x, y = node.operand(0), node.operand(1)
    strict, opposite = ("Greater", "Less") if node.op == "GreaterOrEqual" else ("Less", "Greater")
    typed = x if x.dtype else y
    if typed.dtype and kind_of(typed) != "float":
        return b.add("Not", b.add(opposite, x, y))
    if b.target < 11:
        need_dtype(typed)
        return b.add("Not", _or_either_nan(b, b.add(opposite, x, y), x, y))
    return b.add("Or", b.add(strict, x, y), b.add("Equal", x, y))


def _or_either_nan(b: Writer, test: Value, *operands: Value) -> Value:
    for value in operands:
        array = constant_of(value)
        if array is None or np.isnan(array.astype(np.float64)).any():
            test = b.add("Or", test, b.add("IsNaN", value))
    return test


@detour("Equal")
def equal(b: Writer, node: Node) -> Result:
    """Floats are equal when neither is less, greater or NaN."""
    x, y = node.operand(0), node.operand(1)
    if x.dtype == _T.UINT64:  # the cast keeps the bits
        return b.add("Equal", b.cast(x, _T.INT64), b.cast(y, _T.INT64))
    if b.target >= 11 or kind_of(x if x.dtype else y) != "float":
        return None
    differ = b.add("Or", b.add("Less", x, y), b.add("Greater", x, y))
    return b.add("Not", _or_either_nan(b, differ, x, y))


@expansion("IsNaN")
def is_nan(b: Writer, node: Node) -> Result:
    """Only NaN is neither above -1 nor below 1."""
    x = node.operand(0)
    above, below = b.scalar_like(-1, x), b.scalar_like(1, x)
    return b.add("Not", b.add("Or", b.add("Greater", x, above), b.add("Less", x, below)))


@expansion("IsInf")
def is_inf(b: Writer, node: Node) -> Result:
    """Compares with the largest finite number."""
    x = node.operand(0)
    if need_dtype(x) != _T.DOUBLE:
        x = b.cast(x, _T.FLOAT)
    largest = float(np.finfo(numpy_dtype(x.dtype)).max)
    upper = largest if node.get("detect_positive", 1) else np.inf
    lower = -largest if node.get("detect_negative", 1) else -np.inf
    above = b.add("Greater", x, b.scalar_like(upper, x))
    return b.add("Or", above, b.add("Less", x, b.scalar_like(lower, x)))


@detour("Max Min")
def integer_extreme(b: Writer, node: Node) -> Result:
    """Wide integers are chosen with Where."""
    operands = list(filter(None, node.inputs))
    if need_dtype(*operands) not in (_T.INT32, _T.INT64, _T.UINT64) or b.target < 9:
        return None
    if node.output.dtype == _T.UINT64:  # ONNX Runtime has no Where for it

        def choose(test: Value, x: Value, y: Value) -> Value:
            return b.add("Add", x, b.add("Mul", b.cast(test, _T.UINT64), b.add("Sub", y, x)))

    else:

        def choose(test: Value, x: Value, y: Value) -> Value:
            return b.add("Where", test, y, x)

    loses = "Less" if node.op == "Max" else "Greater"
    return functools.reduce(lambda x, y: choose(b.add(loses, x, y), x, y), operands)


@adapter("Max Mean Min Sum", 8)
def variadic_8_6(b: Writer, node: Node) -> Result:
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
        if bound is not None and not bound.ndim and x.dtype == _T.FLOAT and not np.isnan(bound):
            low, high = (bound, np.inf) if node.op == "Max" else (-np.inf, bound)
            return b.add("Clip", x, b.scalar(float(low)), b.scalar(float(high)))
    raise CannotConvertError("it does not broadcast before opset 8")


@adapter("Clip", 12)
def clip_12_11(b: Writer, node: Node) -> None:
    """For float16 an absent bound is written out."""
    x = node.operand(0)
    if x.dtype == _T.FLOAT16:  # version 11 runs in float, where an infinity is no longer cut
        b.set_inputs(x, *_both_bounds(b, node))


def _both_bounds(b: Writer, node: Node) -> tuple[Value, Value]:
    """An absent bound is the limit of the type, which cuts an infinity."""
    x = node.operand(0)
    largest = float(np.finfo(numpy_dtype(x.dtype)).max)
    low = node.input(1) or b.scalar(-largest, x.dtype)
    return low, node.input(2) or b.scalar(largest, x.dtype)


@adapter("Clip", 11)
def clip_11_6(b: Writer, node: Node) -> Result:
    """Constant bounds become attributes; others become Max and Min."""
    x, bounds = node.operand(0), {"min": node.input(1), "max": node.input(2)}
    dtype = need_dtype(x, *bounds.values())
    arrays = {name: constant_of(value) for name, value in bounds.items() if value}
    numbers = {name: as_float_attribute(array) for name, array in arrays.items()}
    if dtype not in (_T.FLOAT, _T.FLOAT16) or None in numbers.values():
        return clip_as_max_and_min(b, node)
    if (numbers.get("min") or 0) > (numbers.get("max") or 0) and len(numbers) == 2:
        return clip_as_max_and_min(b, node)  # ONNX Runtime rejects such attributes
    if dtype == _T.FLOAT16:
        numbers = {"min": -np.inf, "max": np.inf} | numbers
    b.set_inputs(x)
    b.set(**numbers)
    return None


def as_float_attribute(array: Array | None) -> float | None:
    """The one number of an array, if float32 holds it exactly."""
    if array is None or array.size != 1 or array.dtype.kind in "Oc":
        return None
    number = array.item()
    with np.errstate(over="ignore"):
        stored = float(np.float32(number))
    return stored if stored == number or number != number else None


@detour("Clip")
def clip_as_max_and_min(b: Writer, node: Node) -> Result:
    """Integers and doubles become Max and Min."""
    x, low, high = node.operand(0), node.input(1), node.input(2)
    if need_dtype(x) in (_T.FLOAT, _T.DOUBLE):
        low, high = _both_bounds(b, node)
    elif x.dtype == _T.BFLOAT16:
        return None
    for op, bound in (("Max", low), ("Min", high)):
        if bound is not None:
            x = b.add(op, x, b.reshape(bound) if bound.rank else bound)
    return x


@detour("Relu")
def integer_relu(b: Writer, node: Node) -> Result:
    """Integers become Max with zero."""
    x = node.operand(0)
    if x.dtype not in (_T.INT32, _T.INT64):
        return None
    return b.add("Max", x, b.scalar(0, x.dtype))


@detour("Pow")
def mixed_pow(b: Writer, node: Node) -> Result:
    """Mixed types are computed in the wider one; an integer power becomes Mul."""
    x, y = node.operand(0), node.operand(1)
    dtype, exponent = need_dtype(x), constant_of(y)
    number = as_float_attribute(exponent)
    if b.target >= 12:  # only bfloat16 is missing
        wide = [b.cast(v, _T.FLOAT) if v.dtype == _T.BFLOAT16 else v for v in (x, y)]
        return None if wide == [x, y] else b.cast(b.add("Pow", *wide), dtype)
    if kind_of(x) == "float":
        is_narrow = number is not None or y.dtype in (_T.FLOAT16, _T.FLOAT)
        carrier = _T.FLOAT if is_narrow and dtype != _T.DOUBLE else _T.DOUBLE
    elif number in range(1, _MAX_FACTORS) and (y.rank == 0 or need_rank(x) >= need_rank(y)):
        return _power_by_squaring(b, x, int(number or 0))
    elif dtype == _T.INT32:
        carrier = _T.DOUBLE
    else:
        return None
    return b.cast(b.add("Pow", b.cast(x, carrier), b.cast(y, carrier)), dtype)


def _power_by_squaring(b: Writer, x: Value, exponent: int) -> Value:
    result = x
    for bit in f"{exponent:b}"[1:]:
        result = b.add("Mul", result, result)
        if bit == "1":
            result = b.add("Mul", result, x)
    return result


@adapter("Mod", 28)
def mod_28_13(b: Writer, node: Node) -> Result:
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


@expansion("Mod", 9)
def integer_mod(b: Writer, node: Node) -> Result:
    """On integers it becomes Div, Mul and Sub."""
    x, y = node.operand(0), node.operand(1)
    if kind_of(x) == "float":
        raise CannotConvertError("no older operator gives the exact remainder of floats")
    rest = b.add("Sub", x, b.add("Mul", b.add("Div", x, y), y))
    if node.get("fmod", 0) or kind_of(x) == "uint":
        return rest
    signs = b.add("Mul", b.cast(rest, _T.FLOAT), b.cast(y, _T.FLOAT))
    is_opposite = b.cast(b.add("Less", signs, b.scalar(0)), x.dtype)
    return b.add("Add", rest, b.add("Mul", is_opposite, y))


@expansion("Round")
def round_half_to_even(b: Writer, node: Node) -> Result:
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
def bitwise_not(b: Writer, node: Node) -> Result:
    """Becomes a subtraction from all ones."""
    x = node.operand(0)
    return b.add("Sub", b.constant(~np.zeros((), numpy_dtype(need_dtype(x)))), x)


@adapter("Gemm", 29)
def gemm_29_13(b: Writer, node: Node) -> Result:
    """An A that is not a matrix needs MatMul."""
    x, y = node.operand(0), node.operand(1)
    alpha, beta = node.get("alpha", 1.0), node.get("beta", 1.0)
    bias = node.input(2) if beta else None
    if x.rank == 2:
        b.set_inputs(x, y, bias)
        return None
    if (alpha != 1 or (bias and beta != 1)) and kind_of(y) != "float":
        raise CannotConvertError("it scales integers, and A is not known to be a matrix")
    if node.get("transA", 0) and (rank := need_rank(x)) > 1:
        x = b.add("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2])
    if node.get("transB", 0):
        y = b.add("Transpose", y, perm=[1, 0])
    product = _scaled(b, b.add("MatMul", x, y), alpha)
    return b.add("Add", product, _scaled(b, bias, beta)) if bias else product


def _scaled(b: Writer, x: Value, factor: float) -> Value:
    return x if factor == 1 else b.add("Mul", x, b.scalar_like(factor, x))


@adapter("Gemm", 11)
def gemm_11_9(b: Writer, node: Node) -> None:
    """A missing C becomes zero."""
    if node.input(2) is None:
        x, y = node.operand(0), node.operand(1)
        columns = y.shape[0 if node.get("transB", 0) else 1] if y.shape and y.rank == 2 else None
        b.set_inputs(x, y, b.constant(np.zeros(columns or 1, numpy_dtype(need_dtype(x, y)))))
        b.set(beta=None)
