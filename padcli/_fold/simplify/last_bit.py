"""Where the last bit of a folded result matters, though it differs by runtime."""

from __future__ import annotations

import itertools

import numpy as np

from padcli._analysis.all_evaluators import ALL_EVALUATORS
from padcli._analysis.kernels.rearrange import REARRANGERS
from padcli._analysis.kernels.rounded import ROUNDED, ROUNDED_ELEMENTWISE
from padcli._fold.lookahead import Lookahead
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import DATA_TYPES, Array
from padcli._spec.traits import READS_ONLY_SHAPE

_STEP_FUNCTIONS = frozenset(
    {"ArgMax", "ArgMin", "Ceil", "Floor", "Mod", "Range", "Round", "Sign"}
    | {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
)
# ONNX Runtime approximates these. For Pow it calls the C library, which rounds as padcli does.
_APPROXIMATED = ROUNDED_ELEMENTWISE.keys() - {"Mean", "Pow", "Sum"}
_MAKES_ANGLES = frozenset(
    {"Add", "Cast", "Div", "Einsum", "MatMul", "Mul", "Reciprocal", *REARRANGERS}
)
_MAX_NODES_TO_AN_ANGLE = 32


class LastBit:
    """Looks at the readers of results that evaluators round."""

    def __init__(self) -> None:
        self._steps = Lookahead({*ALL_EVALUATORS, *READS_ONLY_SHAPE}, _is_constant_step)

    def why_it_matters(self, node: Node) -> str | None:
        if node.op not in ROUNDED or node.op in ("ReduceMax", "ReduceMin"):
            return None
        if not _is_float(node.output.dtype):
            return None
        if self._steps.reaches(node.output):  # T5's buckets are the integer part of a logarithm
            return "its last bit differs by runtime, and a later node rounds or compares it"
        if node.op in _APPROXIMATED and _is_frequency(node.output):
            return "its last bit differs by runtime, and shows in the sine of a large angle"
        return None


def looks_exact(result: Array) -> bool:
    """Small whole numbers and short fractions come out the same everywhere."""
    with np.errstate(all="ignore"):
        is_whole = (result == np.rint(result)) & (np.abs(result) < 2**20)
        return bool((is_whole | (result == result.astype(np.float16))).all())


def _is_float(dtype: int) -> bool:
    return dtype in DATA_TYPES and DATA_TYPES[dtype].kind == "float"


def _is_constant_step(reader: Node, is_constant: bool) -> bool:
    if is_constant and reader.op == "Cast" and not reader.has_reference:
        return not _is_float(reader.get("to"))
    return is_constant and reader.op in _STEP_FUNCTIONS


def _is_frequency(value: Value) -> bool:
    """Whether it is scaled and then goes into Sin or Cos, as in a position or time embedding."""
    readers = [(node, False) for node in itertools.islice(value.consumers, _MAX_NODES_TO_AN_ANGLE)]
    for node, is_scaled in itertools.islice(readers, _MAX_NODES_TO_AN_ANGLE):  # grows on the way
        if is_scaled and node.standard_op in ("Cos", "Sin", "Tan"):
            return True
        if node.standard_op in _MAKES_ANGLES and node.outputs[0] is not None:
            scales = is_scaled or node.op in ("Div", "Einsum", "MatMul", "Mul")
            later = itertools.islice(node.output.consumers, _MAX_NODES_TO_AN_ANGLE)
            readers.extend((reader, scales) for reader in later)
    return False
