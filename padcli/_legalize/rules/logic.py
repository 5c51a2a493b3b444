"""Boolean operators, Where and Cast, as arithmetic on zeros and ones."""

from __future__ import annotations

import math

from onnx import TensorProto

from padcli._ir.bounds import bounds_of
from padcli._ir.core import Node, Value
from padcli._legalize.require import kind_of, require_dtype
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion, rule
from padcli._spec.causes import FORM
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import DATA_TYPES

_FLOAT, _BOOL = TensorProto.FLOAT, TensorProto.BOOL


@expansion("Not And Or Xor")
def logic_as_arithmetic(b: Rewriter, node: Node) -> Outputs:
    """Becomes Sub, Mul or Max on floats that are 0 or 1."""
    x, *others = (b.cast(value, _FLOAT) for value in node.inputs if value)
    if node.op == "Not":
        result = b.add("Sub", b.scalar(1), x)
    elif node.op == "Xor":
        result = b.add("Abs", b.add("Sub", x, *others))
    else:
        result = b.add("Mul" if node.op == "And" else "Max", x, *others)
    return b.cast(result, _BOOL)


@rule("Cast", FORM)
def cast_of_whole_numbers(b: Rewriter, node: Node) -> Outputs:
    """The test for zero, or the cut towards zero, is spelt out: the Cast then keeps each value."""
    x, dtype = node.operand(0), node.get("to")
    if dtype == _BOOL and kind_of(x) in ("float", "int", "uint"):
        return b.add("Not", b.add("Equal", x, b.scalar(0, require_dtype(x))))
    is_to_integer = dtype in DATA_TYPES and DATA_TYPES[dtype].kind in ("int", "uint")
    if is_to_integer and kind_of(x) == "float" and not bounds_of(x).is_whole:
        b.set_inputs(_truncated(b, x))
    return None


def _truncated(b: Rewriter, x: Value) -> Value:
    zero = b.scalar(0, x.dtype)
    above, below = b.add("Max", x, zero), b.add("Min", x, zero)
    return b.add("Add", b.add("Floor", above), b.add("Ceil", below))


@expansion("Where", caveats=[Caveat.NAN])
def where(b: Rewriter, node: Node) -> Outputs:
    """Floats are picked with Min and Max against infinities, which no product would survive."""
    condition, x, y = (node.operand(index) for index in range(3))
    dtype = require_dtype(x, y)
    if dtype == _BOOL:
        return b.add("Or", b.add("And", condition, x), b.add("And", b.add("Not", condition), y))
    kind, is_x = DATA_TYPES[dtype].kind, b.cast(condition, dtype)
    if kind in ("int", "uint"):
        is_y = b.add("Sub", b.scalar(1, dtype), is_x)
        return b.add("Add", b.add("Mul", x, is_x), b.add("Mul", y, is_y))
    if kind != "float":
        raise CannotConvertError("only numbers can be picked by arithmetic")
    b.caveat(Caveat.NAN, "a NaN that is not picked may reach the result", x, y)
    lid = b.add("Mul", b.add("Sub", is_x, b.scalar(0.5, dtype)), b.scalar(math.inf, dtype))
    return b.add("Max", b.add("Min", x, lid), b.add("Min", y, b.add("Neg", lid)))
