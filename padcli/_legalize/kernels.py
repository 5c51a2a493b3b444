"""Targets at which a valid model does not load in ONNX Runtime, as measured with release 1.32."""

from __future__ import annotations

from collections.abc import Iterable

from padcli.reports import Unrunnable

NEWEST_RUNNABLE_OPSET = 28

LAST_OPSET_WITH_KERNEL = {
    **dict.fromkeys(("Bernoulli", "GlobalLpPool", "MaxRoiPool", "Multinomial", "RoiAlign"), 21),
    **dict.fromkeys(("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"), 21),
    "Swish": 24,
    **dict.fromkeys(("DequantizeLinear", "QuantizeLinear"), 27),
    **dict.fromkeys(("Optional", "OptionalGetElement", "OptionalHasElement"), 27),
}


def find_unrunnable(ops: Iterable[str], target: int) -> Unrunnable | None:
    lacking = sorted({op for op in ops if LAST_OPSET_WITH_KERNEL.get(op, target) < target})
    highest = min((LAST_OPSET_WITH_KERNEL[op] for op in lacking), default=NEWEST_RUNNABLE_OPSET)
    return Unrunnable(tuple(lacking), highest) if highest < target else None
