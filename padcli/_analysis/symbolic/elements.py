"""The elements of small integer tensors, as expressions: what a model computes from its sizes."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from padcli._analysis.evaluators import EVALUATORS, make_call
from padcli._analysis.kernels.rearrange import REARRANGERS
from padcli._analysis.symbolic.operands import NotKnownError, Operands, integers
from padcli._analysis.symbolic.table import Sizes
from padcli._ir.dim import (
    Dim,
    at_least,
    exact_div,
    floor_div,
    largest,
    lower_bound,
    maximum,
    minimum,
    terms_of,
    upper_bound,
)
from padcli._spec.dtypes import Array

_ROOM = 1 << 16  # bytes; far more than tracked elements need
_BITS: dict[int, int] = {TensorProto.INT32: 32, TensorProto.INT64: 64}


def follow_elements(x: Operands) -> None:
    """For a node whose outputs have their shapes. Raises NotKnownError or an evaluation error."""
    op = x.node.op
    if op in REARRANGERS:
        _rearrange(x)
    elif op in _ELEMENTWISE:
        rows = operand_rows(x)
        results = [_ELEMENTWISE[op](x, *row) for row in rows]
        dtype = x.node.output.dtype
        x.sizes.set_elements(x.node.output, [_unless_overflowing(dim, dtype) for dim in results])
    elif op in _WHOLE:
        dtype = x.node.output.dtype
        x.sizes.set_elements(x.node.output, [_unless_overflowing(d, dtype) for d in _WHOLE[op](x)])


def operand_rows(x: Operands) -> list[tuple[Dim, ...]]:
    """For each element of an elementwise node's result, the elements that it is computed from."""
    count = 1 if x.node.op == "CastLike" else len(x.node.inputs)
    arrays = [_array(x, index) for index in range(count)]
    if x.node.opset < 7 and len({array.shape for array in arrays}) > 1:
        raise NotKnownError
    return list(zip(*(array.flat for array in np.broadcast_arrays(*arrays)), strict=True))


def _array(x: Operands, index: int) -> Array:
    array = x.sizes.elements(x.node.input(index))
    if array is None:
        raise NotKnownError
    return array


def _numbers(x: Operands, index: int) -> Array:
    return np.array(integers(x.elements(index)), np.int64).reshape(_array(x, index).shape)


def _unless_overflowing(dim: Dim | None, dtype: int) -> Dim | None:
    """Sizes are taken to leave room for sums and products, but not for huge numbers."""
    if dim is None or dtype not in _BITS:
        return dim
    bits = _BITS[dtype]
    return dim if largest(dim) < 2 ** (bits // 2 - 1) or _fits(dim, bits) else None


def _fits(dim: Dim, bits: int) -> bool:
    return bool(-(2 ** (bits - 1)) <= lower_bound(dim) and upper_bound(dim) < 2 ** (bits - 1))


def _rearrange(x: Operands) -> None:
    node = x.node
    moved = len(node.inputs) if node.op == "Concat" else 1
    arrays: list[Array | None] = [_array(x, index) for index in range(moved)]
    for index, value in enumerate(node.inputs[moved:], moved):
        arrays.append(None if value is None else _numbers(x, index))
    found = EVALUATORS[node.op](make_call(node, arrays, _ROOM))
    parts = found if isinstance(found, list) else [found]
    for value, part in zip(node.outputs, parts, strict=False):
        if value is not None:
            x.sizes.set_elements(value, list(part.flat))


def _divide(x: Operands, dividend: Dim, divisor: Dim) -> Dim | None:
    return _truncated_quotient(x.sizes, dividend, divisor)


def _truncated_quotient(sizes: Sizes, dividend: Dim, divisor: Dim) -> Dim | None:
    """Div rounds toward zero, so it is a floor division only where the signs are known."""
    if divisor == 0:
        return None
    signs = _sign(dividend), _sign(divisor)
    if all(signs):
        return math.prod(signs) * floor_div(dividend * signs[0], divisor * signs[1])
    exact = exact_div(dividend, divisor)
    return sizes.opaque("quotient", dividend, divisor, low=-math.inf) if exact is None else exact


def _sign(dim: Dim) -> int:
    """1 if it is never negative, -1 if it is never positive, else 0."""
    return 1 if lower_bound(dim) >= 0 else -1 if upper_bound(dim) <= 0 else 0


def _modulo(x: Operands, dividend: Dim, divisor: Dim) -> Dim | None:
    if divisor == 0:
        return None
    if x.node.get("fmod"):
        quotient = _truncated_quotient(x.sizes, dividend, divisor)
        return None if quotient is None else dividend - divisor * quotient
    rest = dividend - divisor * floor_div(dividend, divisor)
    return at_least(rest, 0) if lower_bound(divisor) >= 0 else rest


def _power(x: Operands, base: Dim, exponent: Dim) -> Dim | None:
    is_small = isinstance(exponent, int) and 0 <= exponent <= 2
    return x.sizes.product([base] * integers([exponent])[0]) if is_small else None


def _cast(x: Operands, dim: Dim) -> Dim | None:
    source, to = x.node.operand(0).dtype, x.node.output.dtype
    if to == TensorProto.BOOL and source != to:
        return _negate(_equal(dim, 0))
    if to == TensorProto.INT32 and source == TensorProto.INT64:
        # The size of an axis is taken to fit int32. What is computed from sizes may wrap.
        return dim if dim in x.sizes.axis_sizes or _fits(dim, 32) else None
    return dim


def _less(one: Dim, other: Dim) -> int | None:
    if lower_bound(other - one) > 0:
        return 1
    return 0 if lower_bound(one - other) >= 0 else None


def _equal(one: Dim, other: Dim) -> int | None:
    if one == other:
        return 1
    if _less(one, other) or _less(other, one):
        return 0
    terms = dict(terms_of(one - other))
    constant = terms.pop((), 0)
    return 0 if constant % math.gcd(*terms.values()) else None  # 2 * n is never 1


def _negate(truth: Dim | None) -> int | None:
    return 1 - truth if isinstance(truth, int) else None


def _where(x: Operands, condition: Dim, one: Dim, other: Dim) -> Dim | None:
    if isinstance(condition, int):
        return one if condition else other
    return one if one == other else None


def _extreme(pick: Callable[[Dim, Dim], Dim], x: Operands, *dims: Dim) -> Dim:
    return functools.reduce(lambda one, other: x.sizes.limited(pick(one, other)), dims)


def _and(x: Operands, one: Dim, other: Dim) -> Dim | None:
    return 0 if 0 in (one, other) else one if other == 1 else other if one == 1 else None


def _or(x: Operands, one: Dim, other: Dim) -> Dim | None:
    return 1 if 1 in (one, other) else one if other == 0 else other if one == 0 else None


_ELEMENTWISE: dict[str, Callable[..., Dim | None]] = {
    "Abs": lambda x, a: maximum(a, -a),
    "Add": lambda x, a, b: a + b,
    "And": _and,
    "Cast": _cast,
    "CastLike": _cast,
    "Div": _divide,
    "Equal": lambda x, a, b: _equal(a, b),
    "Greater": lambda x, a, b: _less(b, a),
    "GreaterOrEqual": lambda x, a, b: _negate(_less(a, b)),
    "Less": lambda x, a, b: _less(a, b),
    "LessOrEqual": lambda x, a, b: _negate(_less(b, a)),
    "Max": functools.partial(_extreme, maximum),
    "Min": functools.partial(_extreme, minimum),
    "Mod": _modulo,
    "Mul": lambda x, a, b: a * b,
    "Neg": lambda x, a: -a,
    "Not": lambda x, a: _negate(a),
    "Or": _or,
    "Pow": _power,
    "Relu": lambda x, a: maximum(a, 0),
    "Sub": lambda x, a, b: a - b,
    "Where": _where,
}


def _shape(x: Operands) -> list[Dim]:
    x.sizes.axis_sizes.update(x.shape())
    return list(x.shape()[x.node.get("start", 0) : x.node.get("end")])


def _output_count(x: Operands) -> int:
    return math.prod(x.sizes.tracked_shape(x.node.output) or ())


def _constant_of_shape(x: Operands) -> list[Dim]:
    call = make_call(x.node, [np.zeros(0, np.int64)], _ROOM)
    return [int(np.asarray(EVALUATORS["ConstantOfShape"](call)))] * _output_count(x)


def _range(x: Operands) -> list[Dim]:
    (start,), (delta,) = x.elements(0), x.elements(2)
    return [start + index * delta for index in range(_output_count(x))]


def _reduce_all(x: Operands) -> list[Dim]:
    dims = x.elements(0)
    if _output_count(x) != 1 or not dims or x.node.output.dtype not in _BITS:
        raise NotKnownError
    if x.node.op in ("ReduceProd", "ReduceSum"):
        return [x.sizes.product(dims) if x.node.op == "ReduceProd" else x.sizes.sum(dims)]
    return [_extreme(maximum if x.node.op == "ReduceMax" else minimum, x, *dims)]


_WHOLE: dict[str, Callable[[Operands], list[Dim]]] = {
    **dict.fromkeys(("ReduceMax", "ReduceMin", "ReduceProd", "ReduceSum"), _reduce_all),
    "ConstantOfShape": _constant_of_shape,
    "Range": _range,
    "Shape": _shape,
    "Size": lambda x: [x.sizes.product(x.shape())],
}
