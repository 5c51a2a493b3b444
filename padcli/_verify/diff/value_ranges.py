"""Which numbers a value can hold, by interval arithmetic on the operators' definitions.

It reads stored constants and the graph's structure, and none of the analysis's results. A pass
that rests on a range also has the runtime confirm it (`verdict/assumptions.py`).
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from padcli._ir.constants import read_constant, stored_tensor
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import DATA_TYPES
from padcli._spec.traits import GIVES_INDICES_OR_SIZES
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.inputs.constraints import COMPARES, MOVES_DATA, InputConstraints

Bounds = tuple[float, float]
_INF = math.inf
_LARGEST_SIZE = 1 << 20  # that a size, an index or a loop's counter is taken to reach
_LONGEST_SUM = 1 << 14  # of integers
_MAX_READ = 1 << 16
_FIXED: dict[str, Bounds] = {
    **dict.fromkeys(("Sigmoid", "HardSigmoid", "Softmax", "Hardmax"), (0, 1)),
    **dict.fromkeys(("Tanh", "Erf", "Sin", "Cos", "Softsign", "Sign"), (-1, 1)),
    **dict.fromkeys(("Exp", "Softplus", "Sqrt", "ReduceL1", "ReduceL2"), (0, _INF)),
    **dict.fromkeys(GIVES_INDICES_OR_SIZES, (0, _LARGEST_SIZE)),
    "ReduceSumSquare": (0, _INF),
    "LogSoftmax": (-_INF, 0),
}
_SELECTS = (MOVES_DATA - {"Pad", "Cast", "CastLike"}) | {
    *("DepthToSpace", "GlobalMaxPool", "MaxPool", "ReduceMax", "ReduceMin", "SpaceToDepth", "TopK")
}
_KEEPS_WHOLE = _SELECTS | {"Abs", "Add", "Cast", "Clip", "Concat", "Max", "Min", "Mul", "Neg"}
_MAKES_NAN = frozenset({"Acos", "Acosh", "Asin", "Atanh", "Div", "Exp", "Log", "Mod", "Pow"}) | {
    *("Reciprocal", "ReduceLogSum", "Sqrt")
}


@dataclass(frozen=True)
class Range:
    """The numbers that a value can hold. The default is any."""

    low: float = -_INF
    high: float = _INF
    is_whole: bool = False
    is_finite: bool = False  # no NaN and no infinity


def input_range(constraints: InputConstraints, is_float: bool, given: Bounds | None) -> Range:
    """Of a model's input: what --input-range says, or what its use implies."""
    if given is not None:
        return Range(*given, is_finite=True)
    if constraints.below:  # 2 or less may be a guess at a size that is not known
        rows = constraints.below if constraints.below > 2 else _LARGEST_SIZE
        return Range(-rows, rows - 1, is_whole=True, is_finite=True)
    if is_float:
        return Range()
    if constraints.is_mask or constraints.is_length:
        return Range(0, 1 if constraints.is_mask else _LARGEST_SIZE, True, True)
    return Range(is_whole=True, is_finite=True)


class ValueRanges:
    """The range of each value of one model."""

    def __init__(self, info: ModelInfo, inputs: Mapping[str, Range]) -> None:
        self._info = info
        self._ranges = {value: inputs.get(value.name, Range()) for value in info.main.inputs}
        for node in info.order:
            if node.standard_op == "Loop" and node.subgraphs[0].inputs:
                passes = self.of(node.inputs[0]).high if node.input(0) else _INF
                last = min(max(passes - 1, 0), _LARGEST_SIZE)
                self._ranges[node.subgraphs[0].inputs[0]] = Range(0, last, True, True)
        for node in info.order:
            if node.standard_op and node.op != "Constant" and node.outputs and node.outputs[0]:
                self._ranges[node.output] = self._result(node)
            if node.standard_op in ("TopK", "MaxPool") and node.outputs[1:] and node.outputs[1]:
                self._ranges[node.outputs[1]] = Range(0, _LARGEST_SIZE, True, True)

    def of(self, value: Value | None) -> Range:
        if value is None:
            return Range()
        if value not in self._ranges:
            self._ranges[value] = _stored_range(value) or self._of_type(value, Range())
        return self._ranges[value]

    def _of_type(self, value: Value, found: Range) -> Range:
        row = DATA_TYPES.get(self._info.dtype(value))
        if row is None or row.kind not in ("int", "uint", "bool"):
            return found
        high = 1 if row.kind == "bool" else 2 ** (row.bits - (row.kind == "int")) - 1
        low = -high - 1 if row.kind == "int" else 0
        if low <= found.low and found.high <= high:
            return Range(math.floor(found.low), math.ceil(found.high), True, True)
        return Range(low, high, True, True)  # it may wrap around

    def _result(self, node: Node) -> Range:
        operands = [self.of(value) for value in node.inputs if value]
        low, high = self._bounds(node, operands) or (-_INF, _INF)
        is_whole = node.op in _KEEPS_WHOLE and all(each.is_whole for each in operands)
        is_finite = all(each.is_finite for each in operands)
        is_finite &= node.op not in _MAKES_NAN and not node.subgraphs and bool(operands)
        if math.isnan(low) or math.isnan(high):
            low, high = -_INF, _INF
        return self._of_type(node.output, Range(low, high, is_whole, is_finite))

    def _bounds(self, node: Node, operands: list[Range]) -> Bounds | None:
        op = node.op
        if op in _FIXED or not operands:
            return _FIXED.get(op)
        x, y = operands[0], operands[-1]
        if op in _SELECTS or op in ("ReduceMean", "GlobalAveragePool"):
            return x.low, x.high
        if op in ("Cast", "CastLike"):
            return x.low, x.high
        if op in ("Concat", "Where"):
            parts = operands[op == "Where" :]
            return min(each.low for each in parts), max(each.high for each in parts)
        if op in ("Max", "Min"):
            pick = max if op == "Max" else min
            return pick(each.low for each in operands), pick(each.high for each in operands)
        if op == "Clip":
            lowest, highest = (self._operand(node, i, n) for i, n in ((1, "min"), (2, "max")))
            floor, ceiling = lowest or Range(-_INF, -_INF), highest or Range(_INF, _INF)
            return min(max(x.low, floor.low), ceiling.low), min(
                max(x.high, floor.high), ceiling.high
            )
        if op in ("Pad", "AveragePool"):
            fill = self._operand(node, 2, "value") or Range(0, 0)
            return min(x.low, fill.low), max(x.high, fill.high)
        if op in COMPARES:
            return _comparison(op, x, y)
        if op == "Mul" and node.input(0) is node.input(1):
            return 0, max(x.low * x.low, x.high * x.high)
        if op in ("CumSum", "ReduceSum"):
            terms = _LONGEST_SUM if x.is_whole else _INF
            return x.low * terms if x.low < 0 else 0, x.high * terms if x.high > 0 else 0
        return _arithmetic(op, x, y)

    def _operand(self, node: Node, index: int, attribute: str) -> Range | None:
        if attribute in node.attributes:
            return Range(node.get(attribute), node.get(attribute))
        return self.of(node.input(index)) if node.input(index) else None


def _arithmetic(op: str, x: Range, y: Range) -> Bounds | None:
    if op == "Div" and (y.low > 0 or y.high < 0):
        op, y = "Mul", replace(y, low=1 / y.high, high=1 / y.low)
    if op == "Mul":
        products = [p * q if p and q else 0 for p in (x.low, x.high) for q in (y.low, y.high)]
        return min(products), max(products)
    if op == "Pow" and y.low == y.high and y.low % 2 == 0:
        return 0, _INF
    return {
        "Abs": (max(x.low, -x.high, 0), max(-x.low, x.high)),
        "Add": (x.low + y.low, x.high + y.high),
        "Neg": (-x.high, -x.low),
        "Relu": (max(x.low, 0), max(x.high, 0)),
        "Sub": (x.low - y.high, x.high - y.low),
    }.get(op)


def _comparison(op: str, x: Range, y: Range) -> Bounds:
    """Only clear cases: the bounds are not exact to the last bit."""
    if op.startswith("Less"):
        x, y = y, x
    is_strict = op in ("Greater", "Less") and x.is_whole and y.is_whole
    if x.high + 1e-3 * abs(x.high) < y.low or (is_strict and x.high <= y.low):
        return 0, 0
    if y.high + 1e-3 * abs(y.high) < x.low:
        return (0, 0) if op == "Equal" else (1, 1)
    return 0, 1


def _stored_range(value: Value) -> Range | None:
    array = read_constant(value, _MAX_READ) if stored_tensor(value) is not None else None
    if array is None or not array.size or array.dtype.kind not in "biuf":
        return None
    if np.isnan(array).any():
        return Range()
    low, high = float(array.min()), float(array.max())
    is_whole = array.dtype.kind != "f" or bool((array == np.floor(array)).all())
    return Range(low, high, is_whole, math.isfinite(high - low))
