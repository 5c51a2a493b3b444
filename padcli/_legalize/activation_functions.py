"""The activations that recurrent and fused operators name in an attribute."""

from __future__ import annotations

from padcli._ir.core import Value
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError

# The parameters of each, as attributes of the operator of that name if there is one.
PARAMETERS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("HardSwish", "Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Elu", "LeakyRelu", "ThresholdedRelu"), ("alpha",)),
    **dict.fromkeys(
        ("Affine", "HardSigmoid", "ParametricSoftplus", "ScaledTanh"), ("alpha", "beta")
    ),
    "Clip": ("min", "max"),
    "Selu": ("alpha", "gamma"),
}
_SCALED = {"ParametricSoftplus": "Softplus", "ScaledTanh": "Tanh"}


def activation(
    b: Rewriter, name: str, x: Value, first: float | None = None, second: float | None = None
) -> Value:
    """A parameter that is None has its default."""

    def number(value: float) -> Value:
        return b.scalar_like(value, x)

    if name not in PARAMETERS:
        raise CannotConvertError(f"padcli has no rule for its activation {name}")
    if name == "Affine":
        scaled = b.add("Mul", x, number(1 if first is None else first))
        return b.add("Add", scaled, number(second or 0))
    if name != "Clip" and name not in _SCALED:
        attributes = dict(zip(PARAMETERS[name], (first, second), strict=False))
        return b.add(name, x, into=None, **attributes)
    if first is None or second is None:
        raise CannotConvertError(f"its activation {name} lacks a parameter")
    if name == "Clip":
        return b.add("Clip", x, number(first), number(second))
    return b.add("Mul", b.add(_SCALED[name], b.add("Mul", x, number(second))), number(first))
