"""Where the kernels of ONNX Runtime and onnx.reference depart from the specification."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import AttributeProto, TensorProto

# In ONNX Runtime these are right to a float step at 1, however small the result.
_APPROXIMATED = frozenset({"Erf", "Sigmoid", "Softplus", "Tanh"})


def absolute_error(op: str, dtype: int) -> float:
    """By how much ONNX Runtime's kernel may miss, on top of relative rounding."""
    return 2e-7 if op in _APPROXIMATED and dtype == TensorProto.FLOAT else 0.0


def absolute_error_between_runtimes(op: str) -> float:
    """The same for two runtimes together. tract 0.23's Sigmoid was measured to miss by 4.5e-7."""
    return 1e-6 if op in _APPROXIMATED else 0.0


def is_wrong_in_reference(
    op: str, opset: int, attributes: Mapping[str, AttributeProto], has_input: list[bool]
) -> bool:
    if opset < 7:
        broadcasts = "broadcast" in attributes and attributes["broadcast"].i != 0
        return op == "PRelu" or (broadcasts and "axis" in attributes)
    return op == "Attention" and opset == 23 and any(has_input[3:4])  # the mask
