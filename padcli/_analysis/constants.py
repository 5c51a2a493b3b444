"""Constant propagation: the contents of small values, worked out without editing the graph."""

from __future__ import annotations

import contextlib
import functools
from typing import Any

from padcli._analysis.evaluators import (
    EVALUATION_ERRORS,
    EVALUATORS,
    evaluate,
    held_bytes,
    operands_of,
)
from padcli._analysis.kernels.arithmetic import ELEMENTWISE
from padcli._analysis.kernels.call import TooLargeError, fits_an_array
from padcli._analysis.shape_rules import SHAPE_RULES, refine_shape
from padcli._analysis.shape_values import (
    follow_elements,
    follow_shape,
    follow_size,
    is_partly_known,
)
from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value
from padcli._ir.fact import constant_fact
from padcli._spec.dtypes import Array
from padcli._spec.schemas import schema_at
from padcli._spec.traits import BOOLEAN_ATTRIBUTES

SMALL = 1024  # elements; larger values are computed only when a fold needs them
_SMALL_BYTES = 16 * SMALL
_READS_SHAPE = {"Shape": follow_shape, "Size": follow_size}
PROPAGATED_OPS = frozenset({*EVALUATORS, *SHAPE_RULES, *_READS_SHAPE})


def propagate_constants(node: Node, max_growth: int) -> None:
    """Improve the facts of outputs that small constants and proven shapes decide.

    The result of an invalid node, or one that is undefined, stays unknown.
    """
    op = node.op
    if op not in PROPAGATED_OPS or _computes_on_data(node) or not is_well_formed(node):
        return
    if op in _READS_SHAPE:
        _READS_SHAPE[op](node)
        return
    if op in EVALUATORS:
        try:
            arrays = _small_operands(node)
            if arrays is not None:
                _evaluate_small(node, arrays, max_growth)
                return
            follow_elements(node)
        except EVALUATION_ERRORS:
            pass  # reported if a fold turns out to need the node
    if op in SHAPE_RULES and (len(node.inputs) > 1 or op == "ConstantOfShape"):
        with contextlib.suppress(*EVALUATION_ERRORS):
            refine_shape(node)


def _computes_on_data(node: Node) -> bool:
    """A short cut for most nodes of most models, of which nothing more can be proven."""
    data = node.inputs[0] if node.inputs and node.op in ELEMENTWISE else None
    if data is None or data.producer is None or data.fact.const_value is not None:
        return False
    return data.producer.op != "Constant" and not any(map(is_partly_known, node.inputs))


def is_well_formed(node: Node) -> bool:
    """Whether the node is a standard operator, with only its own attributes and no references."""
    if not node.standard_op or not node.inputs or not node.outputs or node.outputs[0] is None:
        return False
    kinds = _attribute_kinds(node.op, node.opset)
    for name, attribute in node.attributes.items():
        if kinds.get(name) != attribute.type or attribute.ref_attr_name:
            return False
        if name in BOOLEAN_ATTRIBUTES and attribute.i not in (0, 1):
            return False
    return node.inputs[0] is not None


@functools.cache
def _attribute_kinds(op: str, opset: int) -> dict[str, int]:
    schema = schema_at("", op, opset)
    formals: dict[str, Any] = dict(schema.attributes) if schema else {}
    return {name: formal.type.value for name, formal in formals.items()}


def small_constant(value: Value | None) -> Array | None:
    if value is None:
        return None
    if value.const_value is None:
        producer = value.producer
        if producer is not None and producer.op != "Constant":
            return None
        shape = value.shape
        if shape is None:
            return None
        # Any other shape is settled by the count of its elements.
        if (0 in shape or len(shape) > 8) and not fits_an_array([size or 0 for size in shape]):
            return None
    return read_constant(value, SMALL)


def _small_operands(node: Node) -> list[Array | None] | None:
    arrays = []
    for value in operands_of(node):
        array = small_constant(value)
        if array is None and value is not None:
            return None
        arrays.append(array)
    return arrays


def _evaluate_small(node: Node, arrays: list[Array | None], max_growth: int) -> None:
    room = _SMALL_BYTES
    if max_growth < room:
        room = min(room, max_growth + sum(held_bytes(v) for v in set(operands_of(node)) if v))
    results = evaluate(node, arrays, room)
    if any(result.size > SMALL for result in results):
        raise TooLargeError(room)
    for value, result in zip(node.outputs, results, strict=True):
        if value is not None:
            value.fact = constant_fact(result)
