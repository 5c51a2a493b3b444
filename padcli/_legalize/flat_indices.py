"""Indices into flattened data, for the expansions that end in a plain Gather."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Value
from padcli._rewrite.rewriter import Rewriter
from padcli._spec.dtypes import numpy_dtype

_EXACT_IN_FLOAT = 1 << 24
_MAX_LISTED = 1 << 16


def index_dtype(sizes: Sequence[int | None]) -> int:
    """Float where it counts every element exactly, since some runtimes have no integer sums."""
    known = [size for size in sizes if size is not None]
    is_small = len(known) == len(sizes) and math.prod(known) <= _EXACT_IN_FLOAT
    return TensorProto.FLOAT if is_small else TensorProto.INT64


def strides_of(b: Rewriter, sizes: Sequence[Value]) -> list[Value]:
    """Each size and each stride is a vector of one element."""
    strides = [b.ints([1])]
    for size in reversed(sizes[1:]):
        strides.insert(0, times(b, size, strides[0]))
    return strides


def times(b: Rewriter, value: Value, factor: Value) -> Value:
    """By a factor of one element, which is left out if it is 1."""
    if factor.const_value is not None and factor.const_value.item() == 1:
        return value
    return b.add("Mul", value, b.cast(factor, value.dtype))


def offsets(b: Rewriter, count: Value, stride: Value, dtype: int, trailing_axes: int = 0) -> Value:
    """0, stride, 2 * stride and so on, along an axis that so many others follow."""
    known_count, known_stride = count.const_value, stride.const_value
    if known_count is not None and known_stride is not None and known_count.item() <= _MAX_LISTED:
        listed = np.arange(known_count.item()) * known_stride.item()
        column = listed.reshape(len(listed), *[1] * trailing_axes)
        return b.constant(column.astype(numpy_dtype(dtype)))
    vector = times(b, b.cast(b.positions(count), dtype), stride)
    return b.unsqueeze(vector, *range(1, trailing_axes + 1))
