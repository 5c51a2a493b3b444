"""Quantised tensors as floats that hold the same whole numbers.

A rule that makes a quantised tensor still returns it as a Cast of such floats, and notes the floats
(`hand_over`). A rule that reads one asks for them (`as_floats`). So each rule is right by itself,
and once a whole chain is expanded its Casts are dead and no 8-bit value is left.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from onnx import TensorProto

from padcli._io.weights import LARGE
from padcli._ir.constants import is_constant, read_constant
from padcli._ir.core import Node, Value
from padcli._legalize.require import is_used, require_dtype
from padcli._rewrite.derived import beside, derived_weights, recall, remember, replace_node
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import DATA_TYPES, Array, dtype_name, stored_size
from padcli._spec.traits import MOVES_ELEMENTS

FLOAT = TensorProto.FLOAT
CAVEATS = (Caveat.NAN, Caveat.INFINITY, Caveat.QUANTIZATION_LOST, Caveat.WEIGHTS_GROW)
QUANTIZED_OPS = frozenset(
    {"ConvInteger", "DequantizeLinear", "DynamicQuantizeLinear", "MatMulInteger"}
    | {"QLinearConv", "QLinearMatMul", "QuantizeLinear"}
)

# They give the same numbers on floats, and quantisers leave them between quantised operators.
_MOVES_OR_SELECTS = MOVES_ELEMENTS | {
    *("Clip", "Concat", "DepthToSpace", "Expand", "Max", "MaxPool", "Min", "Pad", "Relu"),
    *("Resize", "SpaceToDepth", "Split", "Tile", "Where"),
}
_MAX_CHAIN = 32


def note_lost_quantization(b: Rewriter) -> None:
    b.caveat(Caveat.QUANTIZATION_LOST, "computed in float")


def note_growth(b: Rewriter, weights: Value, dtype: int) -> None:
    count = math.prod(size or 0 for size in weights.shape or ())
    if stored_size(dtype, count) - stored_size(weights.dtype, count) >= LARGE:
        b.caveat(Caveat.WEIGHTS_GROW, f"stored as {dtype_name(dtype)}")


def read_floats(value: Value) -> Array:
    """A float32 copy of a constant."""
    array = read_constant(value)
    assert array is not None
    return array.astype(np.float32)


def computed_weights(
    b: Rewriter,
    key: object,
    operands: Sequence[Value | None],
    compute: Callable[[], Array],
    dtype: int = FLOAT,
) -> Value | None:
    """A constant in the shape of the first operand, or None unless every operand is constant."""
    first = operands[0]
    if first is None or not all(is_constant(value) for value in operands if value):
        return None

    def checked() -> Array:
        try:
            with np.errstate(all="ignore"):
                return compute().reshape(shape)
        except ValueError:
            raise CannotConvertError("its scale or zero point does not fit its data") from None

    shape = [size or 0 for size in first.shape or ()]
    note_growth(b, first, dtype)
    return derived_weights(b, (key, dtype, *operands), dtype, shape, checked)


def known_floats(b: Rewriter, value: Value) -> Value:
    """The floats that a rule has handed over for the value, or else the value itself."""
    return recall(b, ("floats", value)) or value


def as_floats(b: Rewriter, value: Value, depth: int = 0) -> Value:
    """The same numbers as floats. Weights are stored so, and what moves them is done on those."""
    value = known_floats(b, value)
    if value.dtype == FLOAT:
        return value
    if stored := computed_weights(b, "floats", [value], lambda: read_floats(value)):
        return stored
    producer = value.producer
    if producer is not None and depth < _MAX_CHAIN and _runs_on_floats(producer, value):
        _repeat_on_floats(b, producer, value.dtype, depth)
        return known_floats(b, value)
    return b.cast(value, FLOAT)


def _runs_on_floats(node: Node, output: Value) -> bool:
    row, op = DATA_TYPES.get(output.dtype), node.standard_op
    if op not in _MOVES_OR_SELECTS or row is None or row.bits > 16 or node.has_reference:
        return False
    if op == "Resize":
        is_cropping = node.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        return node.get("mode", "nearest") == "nearest" and not is_cropping
    return op != "MaxPool" or not is_used(node, 1)


def _repeat_on_floats(b: Rewriter, node: Node, dtype: int, depth: int) -> None:
    with beside(b, node):
        inputs = [as_floats(b, v, depth + 1) if v and v.dtype == dtype else v for v in node.inputs]
        originals = [value for value in node.outputs if value and value.dtype == dtype]
        copies = [b.new_value("float", value.name) for value in originals]
        b.add_node(node.op, inputs, copies, **node.attributes)
    for original, copy in zip(originals, copies, strict=True):
        _share(b, original, copy)


def hand_over(b: Rewriter, output: Value | None, floats: Value, dtype: int) -> Value | None:
    """The result for a quantised output of the rule's node, given its numbers as floats."""
    if output is None:
        return None
    _share(b, output, floats)
    return b.cast(floats, dtype)


def is_handed_over(b: Rewriter, node: Node) -> bool:
    """Whether the node is the Cast that `hand_over` made."""
    return node.op == "Cast" and ("floats", node.output) in b.derived


def _share(b: Rewriter, value: Value, floats: Value) -> None:
    """Note the floats for later rules, and give them to nodes that only cast or measure."""
    remember(b, ("floats", value), floats)
    b.release([value])
    for consumer in list(value.consumers):
        if consumer.has_reference or consumer.outputs[0] is None:
            continue
        if consumer.standard_op == "Cast" and consumer.get("to") == FLOAT:
            replace_node(b, consumer, floats)
        elif consumer.standard_op in ("Shape", "Size"):
            with beside(b, consumer):
                b.set_inputs(floats)


def is_zero(value: Value | None) -> bool:
    array = read_constant(value, 1 << 16)
    return value is None or (array is not None and not array.astype(np.float32).any())


def centred(b: Rewriter, x: Value, zero: Value | None, trailing_axes: int = 0) -> Value:
    """Quantised data less its zero point, as floats. `lined_up` explains the last argument."""
    if zero is None or is_zero(zero):
        return as_floats(b, x)
    x, zero = known_floats(b, x), known_floats(b, zero)

    def compute() -> Array:
        array, shift = read_floats(x), read_floats(zero)
        array -= shift.reshape(-1, *[1] * trailing_axes) if _is_vector(zero) else shift.squeeze()
        return array

    is_simple = _is_vector(zero) or is_single(zero)
    if is_simple and (stored := computed_weights(b, trailing_axes, [x, zero], compute)):
        return stored
    return b.add("Sub", as_floats(b, x), lined_up(b, zero, trailing_axes))


def lined_up(b: Rewriter, parameter: Value, trailing_axes: int = 0) -> Value:
    """A scale or a zero point as floats. A vector is for the axis that so many others follow."""
    floats = as_floats(b, parameter)
    if parameter.shape == (1,):
        return b.reshape(floats)
    if parameter.rank is None and trailing_axes:
        raise CannotConvertError("the rank of its scale or zero point is unknown")
    if _is_vector(parameter) and trailing_axes:
        return b.reshape(floats, -1, *[1] * trailing_axes)
    return floats


def is_single(parameter: Value) -> bool:
    return parameter.shape in ((), (1,))


def _is_vector(parameter: Value) -> bool:
    return parameter.rank == 1 and not is_single(parameter)


def integer_range(dtype: int) -> tuple[int, int]:
    row = DATA_TYPES.get(dtype)
    if row is None or row.kind not in ("int", "uint") or row.bits > 16:
        raise CannotConvertError(f"padcli has no rule for its {dtype_name(dtype)} data")
    low = -(2 ** (row.bits - 1)) if row.kind == "int" else 0
    return low, low + 2**row.bits - 1


def saturated(b: Rewriter, ratio: Value, zero: Value | None, dtype: int) -> Value:
    """Rounded with ties to even, moved by the zero point, and clipped to the range of the type."""
    low, high = integer_range(dtype)
    rounded = b.add("Round", ratio)
    shifted = rounded if is_zero(zero) else b.add("Add", rounded, zero)
    return b.add("Clip", shifted, b.scalar(low), b.scalar(high))


def requantized(b: Rewriter, ratio: Value, zero: Value | None, like: Value) -> Value | None:
    """The rule's one result, given as a multiple of its scale. `like` may tell its type."""
    dtype = require_dtype(zero, like)
    floats = saturated(b, ratio, zero and lined_up(b, zero), dtype)
    return hand_over(b, b.node.outputs[0], floats, dtype)


def quantized_dynamically(b: Rewriter, x: Value) -> tuple[Value, Value, Value]:
    """The three results of DynamicQuantizeLinear, as floats."""
    nothing, top = b.scalar(0), b.scalar(255)
    above = b.add("Max", b.add("ReduceMax", x, keepdims=0), nothing)
    below = b.add("Min", b.add("ReduceMin", x, keepdims=0), nothing)
    span = b.add("Sub", above, below)
    # ONNX Runtime gives a tensor of zeros the scale 1, where the formula has 0 / 0.
    if_blank = b.add("Sub", b.scalar(1), b.add("Sign", span))
    scale = b.add("Add", b.add("Div", span, top), if_blank)
    zero = saturated(b, b.add("Sub", nothing, b.add("Div", below, scale)), None, TensorProto.UINT8)
    return saturated(b, b.add("Div", x, scale), zero, TensorProto.UINT8), scale, zero


def note_unquantizable(b: Rewriter, x: Value, *, is_dynamic: bool = False) -> None:
    b.caveat(Caveat.NAN, "NaN stays NaN, where an integer cannot hold it", x)
    if is_dynamic:
        b.caveat(Caveat.INFINITY, "an infinite range gives NaN", x)
