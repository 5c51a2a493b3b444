"""Clip, whose bounds became inputs at opset 11."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    as_float_attribute,
    constant_of,
    float_attribute_as_input,
    require_dtype,
)
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import Outputs, downgrade, dtype_fallback, upgrade
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import numpy_dtype

_FLOAT_MAX = float(np.finfo(np.float32).max)


@upgrade("Clip", to=6, needs_facts=True)
def clip_1_6(b: Rewriter, node: Node) -> None:
    """Drops `consumed_inputs`, and keeps the float32 defaults of version 6 from applying."""
    b.set(consumed_inputs=None)
    if b.target_opset >= 11:
        _bounds_to_inputs(b, node, None, None)
        node.opset = 11
    elif node.operand(0).dtype != TensorProto.FLOAT:
        b.set(min=node.get("min", -math.inf), max=node.get("max", math.inf))


@upgrade("Clip", to=11, needs_facts=True)
def clip_6_11(b: Rewriter, node: Node) -> None:
    """The bounds become inputs. Refused below opset 15 if the element type is unknown."""
    if node.operand(0).dtype == TensorProto.FLOAT:
        _bounds_to_inputs(b, node, None, None)
    else:  # an absent bound was the limit of float32, and is now that of the data's type
        _bounds_to_inputs(b, node, -_FLOAT_MAX, _FLOAT_MAX)


def _bounds_to_inputs(b: Rewriter, node: Node, low: float | None, high: float | None) -> None:
    x, bounds = node.operand(0), (b.take("min", low), b.take("max", high))
    b.set_inputs(x, *(None if n is None else float_attribute_as_input(b, n, x) for n in bounds))


@upgrade("Clip", to=12, needs_facts=True, caveats=[Caveat.INFINITY])
def clip_11_12(b: Rewriter, node: Node) -> None:
    """For float16 an absent bound is written out as an infinity, which it would now cut."""
    x, low, high = node.operand(0), node.input(1), node.input(2)
    dtype = next((value.dtype for value in node.inputs if value and value.dtype), None)
    if low and high:
        return
    if dtype is None:
        b.caveat(Caveat.INFINITY, "if its data is float16, an absent bound now cuts them")
    elif dtype == TensorProto.FLOAT16:
        b.set_inputs(x, low or b.scalar(-math.inf, dtype), high or b.scalar(math.inf, dtype))


@downgrade("Clip", below=12)
def clip_12_11(b: Rewriter, node: Node) -> None:
    """For float16 an absent bound is written out."""
    x = node.operand(0)
    # Version 11 runs in float, where an infinity is no longer cut.
    if x.dtype == TensorProto.FLOAT16:
        b.set_inputs(x, *_both_bounds(b, node))


def _both_bounds(b: Rewriter, node: Node) -> tuple[Value, Value]:
    """An absent bound is the limit of the type, which cuts an infinity."""
    x = node.operand(0)
    largest = float(np.finfo(numpy_dtype(x.dtype)).max)
    low = node.input(1) or b.scalar(-largest, x.dtype)
    return low, node.input(2) or b.scalar(largest, x.dtype)


@downgrade("Clip", below=11, caveats=[Caveat.NAN])
def clip_11_6(b: Rewriter, node: Node) -> Outputs:
    """Constant bounds become attributes; others become Max and Min."""
    x, bounds = node.operand(0), {"min": node.input(1), "max": node.input(2)}
    dtype = require_dtype(x, *bounds.values())
    arrays = {name: constant_of(value) for name, value in bounds.items() if value}
    numbers = {name: as_float_attribute(array) for name, array in arrays.items()}
    if dtype not in (TensorProto.FLOAT, TensorProto.FLOAT16) or None in numbers.values():
        return clip_as_max_and_min(b, node)
    if dtype == TensorProto.FLOAT16:
        numbers = {"min": -np.inf, "max": np.inf} | numbers
    low, high = numbers.get("min", -_FLOAT_MAX), numbers.get("max", _FLOAT_MAX)
    if not (low or 0) <= (high or 0):  # ONNX Runtime rejects such attributes, and NaN
        return clip_as_max_and_min(b, node)
    b.set_inputs(x)
    b.set(**numbers)
    return None


@dtype_fallback("Clip", caveats=[Caveat.NAN])
def clip_as_max_and_min(b: Rewriter, node: Node) -> Outputs:
    """Integers and doubles become Max and Min."""
    x, low, high = node.operand(0), node.input(1), node.input(2)
    if require_dtype(x) in (TensorProto.FLOAT, TensorProto.DOUBLE):
        low, high = _both_bounds(b, node)
    elif x.dtype == TensorProto.BFLOAT16:
        return None
    b.caveat(Caveat.NAN, "a bound that is NaN is no longer ignored", low, high)
    for op, bound in (("Max", low), ("Min", high)):
        if bound is not None:
            x = b.add(op, x, b.reshape(bound) if bound.rank else bound)
    return x
