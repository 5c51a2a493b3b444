"""Operators whose last bit differs by runtime. Only --simplify evaluates them.

Each is computed in double and rounded once. float16 is left alone: ONNX Runtime computes a chain
of such nodes in float, and rounds only at its end.
"""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from padcli._analysis.kernels import arithmetic
from padcli._analysis.kernels.arithmetic import Function
from padcli._analysis.kernels.call import Call, broadcast_shape
from padcli._analysis.kernels.resize import resize
from padcli._spec.dtypes import Array, data_type_of
from padcli.errors import InvalidOperationError, UndefinedResultError
from padcli.ops._operands import resolve_axes

_MAX_EINSUM_STEPS = 1 << 26
_RANGE_TOLERANCE = 1e-6  # of the largest element


def _in_double(function: Function, *arrays: Array) -> Array:
    """The result has the type of the first array. An integer result must be exact."""
    dtype = arrays[0].dtype
    if dtype.name not in ("float32", "float64", "int32", "int64"):
        raise UndefinedResultError(f"padcli does not evaluate it on {data_type_of(dtype).name}")
    with np.errstate(all="ignore"):
        wide = np.asarray(function(*(array.astype(np.float64) for array in arrays)))
        if dtype.kind == "f":
            return wide.astype(dtype)
        # With magnitudes in place of values, the result bounds each partial sum too.
        bound = np.asarray(function(*(np.abs(array.astype(np.float64)) for array in arrays)))
    if not (np.maximum(bound, np.abs(wide)) <= min(np.iinfo(dtype).max, 2**53 - 1)).all():
        raise UndefinedResultError("an integer overflows")
    if (wide != np.rint(wide)).any():
        raise UndefinedResultError("runtimes may round its integer result differently")
    return wide.astype(dtype)


def _floats(call: Call) -> list[Array]:
    arrays = call.operands()
    arithmetic.check_kind(arrays[0], "f")
    return arrays


def _unary(function: Function, call: Call) -> Array:
    return _in_double(function, _floats(call)[0])


def _pow(call: Call) -> Array:
    base, exponent = arrays = [call.operand(0), call.operand(1)]
    arithmetic.check_kind(exponent, "iuf")
    arithmetic.reserve_broadcast(call, arrays, base.dtype)
    return _in_double(np.power, base, exponent)


def _sum(call: Call, is_mean: bool = False) -> Array:
    arrays = _floats(call)
    arithmetic.reserve_broadcast(call, arrays, arrays[0].dtype)
    return _in_double(lambda *terms: sum(terms) / (len(terms) if is_mean else 1), *arrays)


def _reduce(function: Function, op: str, call: Call) -> Array:
    data = call.operand(0)
    # The product of no sizes, as in `prod(shape[:0])`. With more axes, runtimes disagree.
    is_empty_list = data.shape == (0,) and op in ("ReduceProd", "ReduceSum")
    if data.dtype.kind != "f" and op in arithmetic.REDUCTIONS and not is_empty_list:
        return arithmetic.REDUCTIONS[op](call)
    arithmetic.check_kind(data, "if" if is_empty_list else "f")
    axes = call.integers("axes", 1, since=13 if op == "ReduceSum" else 18)
    is_no_op = not axes and call.attributes.get("noop_with_empty_axes")
    if is_no_op and op == "ReduceSum":
        return data
    if is_no_op or not (data.size or is_empty_list):
        raise UndefinedResultError("runtimes disagree on reducing nothing")
    if op in ("ReduceMax", "ReduceMin"):
        arithmetic.check_ordered([data])
    chosen = tuple({resolve_axes([axis], data.ndim)[0] for axis in axes}) if axes else None
    keep = bool(call.attributes.get("keepdims", 1))
    return _in_double(lambda x: function(x, axis=chosen, keepdims=keep), data)


def _cum_sum(call: Call) -> Array:
    data, given = call.operand(0), call.operand(1)
    if given.size != 1 or given.dtype.kind != "i":
        raise InvalidOperationError("axis must be one integer")
    (axis,) = resolve_axes([given.item()], data.ndim)

    def running_sums(x: Array) -> Array:
        x = np.moveaxis(x, axis, 0)
        step = -1 if call.attributes.get("reverse") else 1
        sums = np.cumsum(x[::step], 0)
        if call.attributes.get("exclusive"):
            sums = np.concatenate([np.zeros_like(sums[:1]), sums[:-1]])
        return np.moveaxis(sums[::step], 0, axis)

    return _in_double(running_sums, data)


def _reserve_product(call: Call, a: Array, b: Array) -> None:
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise InvalidOperationError(f"the shapes {list(a.shape)} and {list(b.shape)} do not fit")
    columns = b.shape[-1:] if b.ndim > 1 else ()
    batch = broadcast_shape([a.shape[:-2], b.shape[:-2]])
    call.reserve([*batch, *a.shape[-2:-1], *columns], a.dtype)


def _mat_mul(call: Call) -> Array:
    a, b = call.operands()
    _reserve_product(call, a, b)
    return _in_double(np.matmul, a, b)


def _gemm(call: Call) -> Array:
    a, b, bias = call.operand(0), call.operand(1), call.input(2)
    arithmetic.check_kind(a, "f")
    if a.ndim != 2 or b.ndim != 2:
        raise UndefinedResultError("padcli evaluates it only on matrices")
    a, b = a.T if call.attributes.get("transA") else a, b.T if call.attributes.get("transB") else b
    _reserve_product(call, a, b)
    alpha, beta = call.attributes.get("alpha", 1.0), call.attributes.get("beta", 1.0)
    if bias is None or beta == 0:
        return _in_double(lambda x, y: alpha * (x @ y), a, b)
    shape = [a.shape[0], b.shape[1]]
    if broadcast_shape([shape, bias.shape]) != shape:
        raise InvalidOperationError("C does not broadcast to the product")
    return _in_double(lambda x, y, c: alpha * (x @ y) + beta * c, a, b, bias)


def _einsum(call: Call) -> Array:
    arrays, equation = call.operands(), call.attributes["equation"].replace(" ", "")
    if not re.fullmatch(r"[a-zA-Z,]*->[a-zA-Z]*", equation):
        raise UndefinedResultError("padcli evaluates only an explicit equation without an ellipsis")
    given, _, result = equation.partition("->")
    sizes = _einsum_sizes(given.split(","), arrays)
    if len(set(result)) < len(result) or not sizes.keys() >= set(result):
        raise InvalidOperationError(f"the result of {equation} does not follow from its inputs")
    call.reserve([sizes[letter] for letter in result], arrays[0].dtype)
    if math.prod(sizes.values()) > _MAX_EINSUM_STEPS:
        raise UndefinedResultError("it would take too long to evaluate")
    return _in_double(functools.partial(np.einsum, equation), *arrays)


def _einsum_sizes(terms: list[str], arrays: Sequence[Array]) -> dict[str, int]:
    if [len(term) for term in terms] != [array.ndim for array in arrays]:
        raise InvalidOperationError("its equation does not fit the ranks of its inputs")
    sizes: dict[str, int] = {}
    for term, array in zip(terms, arrays, strict=True):
        for letter, size in zip(term, array.shape, strict=True):
            if sizes.setdefault(letter, size) != size:
                raise UndefinedResultError(f"its inputs give {letter} two sizes")
    return sizes


def _softmax(call: Call) -> Array:
    (data,) = _floats(call)
    (axis,) = resolve_axes([call.attributes.get("axis", -1 if call.opset >= 13 else 1)], data.ndim)
    axes = (axis,) if call.opset >= 13 else tuple(range(axis, data.ndim))
    if not data.size or not np.isfinite(data.max(axes)).all():
        raise UndefinedResultError("runtimes disagree on a row without a finite maximum")

    def softmax(x: Array) -> Array:
        powers = np.exp(x - x.max(axes, keepdims=True))
        return np.asarray(powers / powers.sum(axes, keepdims=True))

    return _in_double(softmax, data)


def _range(call: Call) -> Array:
    """Also over fractions, where some runtimes add the steps up and others multiply."""
    arrays = call.operands()
    dtype = arrays[0].dtype
    is_plain = dtype.name not in ("float32", "float64") or any(a.size != 1 for a in arrays)
    if is_plain or not all(np.isfinite(a).all() for a in arrays) or not arrays[-1].all():
        return arithmetic.range_(call)
    start, limit, delta = (array.reshape(()) for array in arrays)
    with np.errstate(all="ignore"):
        steps = [(limit - start) / delta, (float(limit) - float(start)) / float(delta)]
        steps.append(float(limit - start) / float(delta))
    if not np.isfinite(steps).all() or len({max(math.ceil(n), 0) for n in steps}) > 1:
        raise UndefinedResultError("runtimes may count its elements differently")
    count = max(math.ceil(steps[0]), 0)
    call.reserve([count], dtype)
    multiplied = (float(start) + np.arange(count) * float(delta)).astype(dtype)
    added = np.cumsum(np.where(np.arange(count) == 0, start, delta), dtype=dtype)
    if (np.abs(added - multiplied) > _RANGE_TOLERANCE * np.abs(multiplied).max(initial=0)).any():
        raise UndefinedResultError("runtimes may round its steps differently")
    return multiplied


def _norm(x: Array, **options: Any) -> Any:
    return np.sqrt(np.sum(x * x, **options))


_FUNCTIONS: dict[str, Function] = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Erf": np.vectorize(math.erf, otypes=[np.float64]),
    "Exp": np.exp,
    "Log": np.log,
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Tan": np.tan,
    "Tanh": np.tanh,
}
_REDUCERS: dict[str, Function] = {
    "ReduceL1": lambda x, **options: np.sum(np.abs(x), **options),
    "ReduceL2": _norm,
    "ReduceMax": np.max,
    "ReduceMean": np.mean,
    "ReduceMin": np.min,
    "ReduceProd": np.prod,
    "ReduceSum": np.sum,
    "ReduceSumSquare": lambda x, **options: np.sum(x * x, **options),
}
ROUNDED_ELEMENTWISE: dict[str, Callable[[Call], Array]] = {
    **{op: functools.partial(_unary, function) for op, function in _FUNCTIONS.items()},
    "Mean": functools.partial(_sum, is_mean=True),
    "Pow": _pow,
    "Sum": _sum,
}
ROUNDED: dict[str, Callable[[Call], Array]] = {
    **ROUNDED_ELEMENTWISE,
    **{op: functools.partial(_reduce, function, op) for op, function in _REDUCERS.items()},
    "CumSum": _cum_sum,
    "Einsum": _einsum,
    "Gemm": _gemm,
    "MatMul": _mat_mul,
    "Range": _range,
    "Resize": resize,
    "Softmax": _softmax,
}
