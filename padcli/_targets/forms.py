"""Forms of a node that a target file can name, because no attribute or dtype tells them apart."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from onnx import TensorProto

from padcli._ir.bounds import bounds_of
from padcli._ir.constants import is_constant, read_constant
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import DATA_TYPES
from padcli._spec.traits import AXES_AS_INPUT, AXIS_AS_ATTRIBUTE, BROADCASTING, REDUCTIONS

_MAX_ELEMENTS = 1 << 20
_BROADCASTING = " ".join(sorted(BROADCASTING))
_WINDOWED = "AveragePool Conv ConvTranspose MaxPool"


class Form(NamedTuple):
    """A test of a node, and the operators for which it has a meaning."""

    ops: str
    test: Callable[[Node], bool]


def has_form(node: Node, name: str) -> bool:
    return node.op in FORMS[name].ops.split() and FORMS[name].test(node)


def _integers(node: Node, attribute: str, index: int) -> list[int]:
    """An operand that old versions hold in an attribute. Empty if it is absent or computed."""
    array = read_constant(node.input(index), _MAX_ELEMENTS)
    return list(node.get(attribute, [])) if array is None else array.ravel().tolist()


def _has_negative(attribute: str, index: int) -> Callable[[Node], bool]:
    return lambda node: min(_integers(node, attribute, index), default=0) < 0


def _pads_outer_axes(node: Node) -> bool:
    """Any but the last two."""
    amounts, rank = _integers(node, "pads", 1), node.operand(0).rank or 0
    count = len(amounts) // 2
    axes = _integers(node, "axes", 3) or range(count)
    padded = (axis for i, axis in enumerate(axes[:count]) if amounts[i] or amounts[i + count])
    return any(axis % rank < rank - 2 for axis in padded if rank)


def _pads_past_axis(node: Node) -> bool:
    """By more than the axis holds, where its size is known."""
    amounts, data = _integers(node, "pads", 1), node.operand(0)
    axes = _integers(node, "axes", 3) or list(range(len(amounts) // 2))
    pairs = zip(axes * 2, amounts, strict=False)
    return any(amount > (data.size_of(axis) or amount) for axis, amount in pairs)


def _has_asymmetric_pads(node: Node) -> bool:
    pads = list(node.get("pads", []))
    return pads[: len(pads) // 2] != pads[len(pads) // 2 :]


def _has_zero_point(node: Node) -> bool:
    given = node.input(2)
    array = read_constant(given, _MAX_ELEMENTS)
    return given is not None and (array is None or bool(array.any()))


def _operands(node: Node) -> list[Value]:
    return [value for value in node.inputs if value and value.rank is not None]


def _has_unequal_ranks(node: Node) -> bool:
    """Scalars aside."""
    return len({value.rank for value in _operands(node)} - {0}) > 1


def _broadcasts(node: Node) -> bool:
    """Scalars aside."""
    return len({value.shape for value in _operands(node)} - {()}) > 1


def _broadcasts_first(node: Node) -> bool:
    first, result = node.operand(0).shape, node.output.shape
    return None not in (first, result) and first != result


def _second_has_rank(*ranks: int) -> Callable[[Node], bool]:
    return lambda node: node.operand(1).rank in ranks


def _omits_attributes(node: Node) -> bool:
    """Those that exporters nearly always write, although they may be left out."""
    names = ("mode", "coordinate_transformation_mode") if node.op == "Resize" else ("kernel_shape",)
    defined = node.schema.attributes if node.schema else {}
    return any(name in defined and name not in node.attributes for name in names)


def _kind_after_cast(node: Node) -> str:
    row = DATA_TYPES.get(node.get("to"))
    return row.kind if row else ""


def _cuts_fractions(node: Node) -> bool:
    return _kind_after_cast(node) in ("int", "uint") and not bounds_of(node.operand(0)).is_whole


def _tests_for_zero(node: Node) -> bool:
    if _kind_after_cast(node) != "bool":
        return False
    bounds = bounds_of(node.operand(0))
    return not (bounds.is_whole and bounds.is_within(0, 1))


def _has_no_axes(node: Node) -> bool:
    return node.input(1) is None and "axes" not in node.attributes


def _has_negative_axis(node: Node) -> bool:
    if node.op in AXES_AS_INPUT:
        return min(_integers(node, "axes", 1), default=0) < 0
    return bool(node.get("axis", default_axis(node)) < 0)


def default_axis(node: Node) -> int:
    formal = node.schema.attributes.get("axis") if node.schema else None
    return formal.default_value.i if formal else 0


def _has_computed_operand_of_lower_rank(node: Node) -> bool:
    rank = node.output.rank or 0
    return any(0 < (v.rank or 0) < rank and not is_constant(v) for v in _operands(node))


def _has_quantized_data(node: Node) -> bool:
    producer = node.operand(0).producer
    return producer is not None and producer.standard_op == "DequantizeLinear"


def _has_boolean_mask(node: Node) -> bool:
    mask = node.input(3)
    return mask is not None and mask.dtype == TensorProto.BOOL


FORMS = {
    "a negative axis": Form(
        " ".join(sorted(AXES_AS_INPUT | AXIS_AS_ATTRIBUTE)), _has_negative_axis
    ),
    "a boolean mask": Form("Attention", _has_boolean_mask),
    "quantised data": Form("Conv Gemm MatMul", _has_quantized_data),
    "an ellipsis": Form("Einsum", lambda node: "..." in node.get("equation")),
    "no initial state": Form("GRU LSTM RNN", lambda node: node.input(5) is None),
    "a computed operand of lower rank": Form(_BROADCASTING, _has_computed_operand_of_lower_rank),
    "attributes left out": Form("Conv ConvTranspose Resize", _omits_attributes),
    "fractions to cut off": Form("Cast", _cuts_fractions),
    "a test for zero": Form("Cast", _tests_for_zero),
    "no axes": Form(" ".join([*sorted(REDUCTIONS), "Squeeze"]), _has_no_axes),
    "several axes": Form("Squeeze Unsqueeze", lambda node: len(_integers(node, "axes", 1)) > 1),
    "every axis in the rows": Form(
        "Flatten", lambda node: node.get("axis", 1) == node.operand(0).rank
    ),
    "a higher rank": Form("Expand", lambda node: node.output.rank != node.operand(0).rank),
    "negative pads": Form("Pad", _has_negative("pads", 1)),
    "pads longer than the axis": Form("Pad", _pads_past_axis),
    "pads on outer axes": Form("Pad", _pads_outer_axes),
    "a fill that is no scalar": Form(
        "Pad", lambda node: bool(node.input(2) and node.operand(2).rank)
    ),
    "unequal pads": Form("AveragePool", lambda node: len(set(node.get("pads", []))) > 1),
    "asymmetric pads": Form(_WINDOWED, _has_asymmetric_pads),
    "negative indices": Form("Gather GatherElements GatherND", _has_negative("indices", 1)),
    "a scalar index": Form("Gather", _second_has_rank(0)),
    "a matrix of indices": Form("Gather", _second_has_rank(2, 3, 4, 5)),
    "negative steps": Form("Slice", _has_negative("steps", 4)),
    "strides": Form("Slice", lambda node: max(_integers(node, "steps", 4), default=1) > 1),
    "a zero point other than 0": Form("DequantizeLinear QuantizeLinear", _has_zero_point),
    "a scale for each channel": Form("DequantizeLinear QuantizeLinear", _second_has_rank(1)),
    "broadcasting": Form(_BROADCASTING, _broadcasts),
    "a broadcast first operand": Form(_BROADCASTING, _broadcasts_first),
    "unequal ranks": Form(f"{_BROADCASTING} MatMul", _has_unequal_ranks),
    "a scalar operand": Form(_BROADCASTING, lambda node: () in (v.shape for v in _operands(node))),
    "a vector operand": Form("MatMul", lambda node: 1 in (v.rank for v in _operands(node))),
}
