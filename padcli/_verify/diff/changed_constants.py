"""Tell a changed number, which some input must reveal, from an equivalent form."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import Array
from padcli._verify.diff.canonical_node import CanonicalNode
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.probes import ProbePlan
from padcli._verify.inputs.constraints import CLAMPS, COMPARES
from padcli._verify.verdict.compare import measure

_MAX_COMPARED = 1 << 22  # elements of a constant; a larger one is taken to have changed
_NO_BOUND = 3e38
_FEW_ENOUGH_FOR_A_SHAPE = 10
# Whole numbers and words that choose another result, not another way to write it.
_CHOICES = frozenset(
    {"center_point_box", "delimiter", "largest", "pattern", "reduction", "select_last_index"}
    | {"stopwords", "upper"}
)
_TAKES_INTEGER_DATA = CLAMPS | COMPARES | {"Mod", "NonMaxSuppression", "Trilu"}
_ELEMENTWISE_FACTORS = ("Mul", "Div")


def only_parameters_changed(plan: ProbePlan, pair: Pair, by: float) -> bool:
    """Whether one operation differs in its numbers alone, by more than the share `by`.

    A second change to the node, such as transB beside a transposed weight, may make up for them.
    """
    if not pair.parameters_changed or pair.a.producer is None or pair.b.producer is None:
        return False
    numbering, node = plan.diff.numbering, pair.a.producer
    ours, theirs = numbering[0].canonical[node], numbering[1].canonical[pair.b.producer]
    if ours.operator != theirs.operator:
        return False
    changes = [*_attribute_changes(pair, node, ours, theirs, by)]
    for index, (a, b) in enumerate(zip(ours.inputs, theirs.inputs, strict=True)):
        is_stored = a in numbering[0].stored and b in numbering[1].stored
        if (
            a
            and b
            and is_stored
            and numbering[0].of[a] != numbering[1].of[b]
            and not _has_no_effect(node, index)
        ):
            changes.append(_constant_change(node, index, a, b, by))
    return all(changes) and (len(changes) == 1 or bool(changes and node.domain))


def _has_no_effect(node: Node, what: int | str) -> bool:
    """An input or attribute that the node's other settings leave without effect."""
    if node.op == "Resize":
        is_cropping = node.get("coordinate_transformation_mode") == "tf_crop_and_resize"
        is_unused = what == "cubic_coeff_a" and node.get("mode") != "cubic"
        return is_unused or (
            what in (1, "extrapolation_value") and not is_cropping and node.opset > 10
        )
    return (
        what in ("epsilon", "momentum")
        or (node.op == "Dropout" and node.input(2) is None)
        or (
            node.op == "Pad" and what in (2, "value") and node.get("mode", "constant") != "constant"
        )
        or (node.op == "Gemm" and what == "beta" and node.input(2) is None)
    )


def _attribute_changes(
    pair: Pair, node: Node, ours: CanonicalNode, theirs: CanonicalNode, by: float
) -> Iterator[bool]:
    """For each attribute that differs, whether that is more than notation or rounding."""
    for name in sorted(ours.attributes.keys() | theirs.attributes.keys()):
        given = [
            canonical.attributes[name]
            for canonical in (ours, theirs)
            if name in canonical.attributes
        ]
        if _has_no_effect(node, name) or (len(given) == 2 and given[0] == given[1]):
            continue
        if node.op == "Clip" or _are_floats(given):
            arrays = [np.clip(np.array(each, np.float64), -_NO_BOUND, _NO_BOUND) for each in given]
            is_unbounded = len(given) == 1 and bool(np.all(np.abs(arrays[0]) == _NO_BOUND))
            yield not is_unbounded and (len(given) == 1 or _are_apart(arrays[0], arrays[1], by))
        elif node.op == "Slice" and name == "ends" and len(given) == 2:
            is_open = pair.a.shape is None or None in pair.a.shape
            yield (is_open and _slice_ends_differ(*given))
        else:
            yield (node.domain == "ai.onnx.ml" or name in _CHOICES)


def _are_floats(values: list[Any]) -> bool:
    items = [item for each in values for item in (each if isinstance(each, tuple) else (each,))]
    return all(isinstance(item, float) for item in items)


def _slice_ends_differ(ours: tuple[int, ...], theirs: tuple[int, ...]) -> bool:
    """Exporters write any huge number for "to the end"."""
    ends = zip(ours, theirs, strict=False)
    return any(a != b and 0 < min(a, b) < 1 << 24 and max(a, b) >= 1 << 24 for a, b in ends)


def _constant_change(node: Node, index: int, a: Value, b: Value, by: float) -> bool:
    ours, theirs = read_constant(a, _MAX_COMPARED), read_constant(b, _MAX_COMPARED)
    if a.shape != b.shape:
        return index == 0 and node.op in ("Gather", "Slice")
    if ours is None or theirs is None:
        return by < 1e-4  # too large to say by how much
    if ours.dtype.kind in "iu" and index > 0 and node.op not in _TAKES_INTEGER_DATA:
        return False
    if node.op in _ELEMENTWISE_FACTORS and ours.dtype.kind == "f":  # each on its own scale
        return not np.allclose(ours, theirs, rtol=by, atol=0, equal_nan=True)
    return _are_apart(ours, theirs, by)


def _are_apart(ours: Array, theirs: Array, by: float) -> bool:
    return measure(ours, theirs).error > by


def has_other_floats(plan: ProbePlan, pairs: list[Pair]) -> bool:
    """Whether each model's changed nodes bring in floats of their own, or one adds some."""
    sides, is_shifted = set(), False
    for node in (node for pair in pairs for node in plan.region_before(pair)):
        side = plan.diff.side_of(node.graph)
        own, other = plan.diff.numbering[side], plan.diff.numbering[1 - side]
        if not own.info.data_dependent.isdisjoint(node.inputs):
            constants = (value for value in own.canonical[node].inputs if value in own.stored)
            if any(
                v and v.dtype in (1, 10, 11, 16) and own.of[v] not in other.all for v in constants
            ):
                sides.add(side)
                is_shifted |= node.op in ("Add", "Sub")
    return len(sides) == 2 or is_shifted


def altered_weights(plan: ProbePlan, pair: Pair) -> Iterator[tuple[Value, Value]]:
    """Weights of the region before `pair` that have one name, type and shape, but not one value."""
    ours, theirs = plan.diff.numbering
    for node in plan.region_before(pair):
        for a in ours.canonical[node].inputs if node in ours.canonical else ():
            for b in theirs.by_name.get(a.name, ()) if a and a in ours.stored else ():
                if (
                    a
                    and b in theirs.stored
                    and a.fact.key == b.fact.key
                    and ours.of[a] != theirs.of[b]
                ):
                    yield a, b


def has_sparse_change(plan: ProbePlan, pair: Pair, by: float) -> bool:
    """Whether a weight is far off in a few places and equal elsewhere, which no fusion does."""
    for a, b in altered_weights(plan, pair):
        ours, theirs = read_constant(a, _MAX_COMPARED), read_constant(b, _MAX_COMPARED)
        if ours is None or theirs is None or ours.size <= _FEW_ENOUGH_FOR_A_SHAPE:
            continue
        if np.count_nonzero(ours != theirs) < ours.size / 8 and _are_apart(ours, theirs, by):
            return True
    return False
