"""Element-wise operators that small runtimes lack, spelt with the commonest ones."""

from __future__ import annotations

import functools

from padcli._ir.core import Node, Value
from padcli._legalize.require import kind_of, require_dtype, require_rank
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion, rule
from padcli._spec.causes import FORM
from padcli._spec.caveats import Caveat
from padcli._spec.traits import BROADCASTING

_SELU_ALPHA, _SELU_GAMMA = 1.67326319217681884765625, 1.05070102214813232421875


def _number(b: Rewriter, number: float, like: Value) -> Value:
    return b.scalar(number, require_dtype(like))


@expansion("Neg")
def neg(b: Rewriter, node: Node) -> Outputs:
    """Becomes a product with -1."""
    return b.add("Mul", node.operand(0), _number(b, -1, node.operand(0)))


@expansion("Abs")
def absolute(b: Rewriter, node: Node) -> Outputs:
    """Becomes the Max of the data and its negation."""
    x = node.operand(0)
    return x if kind_of(x) == "uint" else b.add("Max", x, b.add("Neg", x))


@expansion("Ceil")
def ceil(b: Rewriter, node: Node) -> Outputs:
    """Becomes Floor between two negations."""
    return b.add("Neg", b.add("Floor", b.add("Neg", node.operand(0))))


@expansion("Reciprocal")
def reciprocal(b: Rewriter, node: Node) -> Outputs:
    """Becomes Div."""
    return b.add("Div", _number(b, 1, node.operand(0)), node.operand(0))


@expansion("Sign", caveats=[Caveat.NAN])
def sign(b: Rewriter, node: Node) -> Outputs:
    """Becomes the difference of two comparisons with zero."""
    x = node.operand(0)
    b.caveat(Caveat.NAN, "the sign of NaN becomes 0", x)
    above, below = (b.add(op, x, _number(b, 0, x)) for op in ("Greater", "Less"))
    return b.add("Sub", b.cast(above, x.dtype), b.cast(below, x.dtype))


@expansion("Sum Mean")
def sum_or_mean(b: Rewriter, node: Node) -> Outputs:
    """Becomes Add nodes, and a Div."""
    terms = [value for value in node.inputs if value]
    total = functools.reduce(lambda one, other: b.add("Add", one, other), terms)
    return total if node.op == "Sum" else b.add("Div", total, _number(b, len(terms), total))


@expansion("Tan")
def tan(b: Rewriter, node: Node) -> Outputs:
    """Becomes Sin over Cos."""
    return b.add("Div", b.add("Sin", node.operand(0)), b.add("Cos", node.operand(0)))


@expansion("Softsign")
def softsign(b: Rewriter, node: Node) -> Outputs:
    """Becomes x / (1 + |x|)."""
    x = node.operand(0)
    return b.add("Div", x, b.add("Add", b.add("Abs", x), _number(b, 1, x)))


@expansion("Softplus")
def softplus(b: Rewriter, node: Node) -> Outputs:
    """Becomes relu(x) + log(1 + exp(-|x|)), which does not overflow."""
    x = node.operand(0)
    small = b.add("Exp", b.add("Neg", b.add("Abs", x)))
    return b.add("Add", b.add("Relu", x), b.add("Log", b.add("Add", small, _number(b, 1, x))))


@expansion("Selu")
def selu(b: Rewriter, node: Node) -> Outputs:
    """Becomes Elu and Mul."""
    x = node.operand(0)
    if node.opset < 6:
        raise CannotConvertError("its defaults are others before opset 6")
    elu = b.add("Elu", x, alpha=node.get("alpha", _SELU_ALPHA))
    return b.add("Mul", elu, _number(b, node.get("gamma", _SELU_GAMMA), x))


@expansion("HardSigmoid")
def hard_sigmoid(b: Rewriter, node: Node) -> Outputs:
    """Becomes Mul, Add and Clip."""
    x = node.operand(0)
    slope, offset = _number(b, node.get("alpha", 0.2), x), _number(b, node.get("beta", 0.5), x)
    line = b.add("Add", b.add("Mul", x, slope), offset)
    return b.add("Clip", line, _number(b, 0, x), _number(b, 1, x))


@rule("Clip", FORM, caveats=[Caveat.NAN, Caveat.INFINITY])
def clip_with_computed_bounds(b: Rewriter, node: Node) -> Outputs:
    """Becomes Max and Min."""
    x, low, high = node.operand(0), node.input(1), node.input(2)
    if low is None and high is None:
        return None
    b.caveat(
        Caveat.NAN, "Max and Min may not pass NaN on as Clip does", x, *filter(None, (low, high))
    )
    if low is None or high is None:
        b.caveat(Caveat.INFINITY, "an absent bound no longer makes an infinity finite", x)
    x = b.add("Max", x, low) if low else x
    return b.add("Min", x, high) if high else x


@rule("PRelu", FORM)
def prelu(b: Rewriter, node: Node) -> Outputs:
    """Becomes Where."""
    x = node.operand(0)
    is_negative = b.add("Less", x, _number(b, 0, x))
    return b.add("Where", is_negative, b.add("Mul", x, node.operand(1)), x)


@rule(" ".join(sorted({*BROADCASTING, "MatMul"})), FORM)
def at_one_rank(b: Rewriter, node: Node) -> None:
    """Operands of a lower rank get leading axes of size 1."""
    operands = [value for value in node.inputs if value]
    ranks = [require_rank(value) for value in operands]
    if node.op == "MatMul" and 1 in ranks:
        return
    missing = (range(max(ranks) - rank) for rank in ranks)
    b.set_inputs(
        *(b.unsqueeze(value, *axes) for value, axes in zip(operands, missing, strict=True))
    )


@rule(" ".join(sorted(BROADCASTING)), FORM)
def without_broadcasting(b: Rewriter, node: Node) -> None:
    """Operands are expanded to the fixed shape of the result."""
    shape = node.output.shape
    if shape is None or None in shape:
        return
    sizes = b.ints(size or 0 for size in shape)
    operands = (value for value in node.inputs if value)
    b.set_inputs(*(x if x.shape == shape else b.add("Expand", x, sizes) for x in operands))
