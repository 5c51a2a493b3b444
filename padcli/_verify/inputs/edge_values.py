"""Runs beyond the usual ones, chosen by what changed: sizes at a boundary, and extreme values."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator

from padcli._ir.constants import read_constant
from padcli._ir.core import Node
from padcli._verify.execute.probes import ProbePlan
from padcli._verify.execute.sessions import Feeds
from padcli._verify.inputs.constraints import CLAMPS, COMPARES
from padcli._verify.inputs.search import InputRequest, InputSearch
from padcli._verify.inputs.sizes import Sizes
from padcli._verify.verdict.classify import Finding

_CASTS = frozenset({"Cast", "CastLike", "QuantizeLinear"})
# For each kind of extreme values, the operators that do something else there.
_SENSITIVE = {
    "huge": CLAMPS | COMPARES | _CASTS | {"Abs", "Relu", "LeakyRelu", "Sigmoid", "Tanh", "Where"},
    "tiny": CLAMPS | _CASTS,
    "coarse": COMPARES
    | {"ArgMax", "ArgMin", "Ceil", "Floor", "Hardmax", "Round", "Sign", "TopK"}
    | {"ScatterElements", "ScatterND"},
    "zero": CLAMPS | {"Where"},
}
_BOUNDS_A_SIZE = CLAMPS | COMPARES | {"Slice", "Mod", "Div", "Trilu", "TopK"}
_SMALLEST_BOUNDARY, _LARGEST_BOUNDARY = 8, 1 << 14  # the usual sizes cover smaller ones
_MAX_BOUNDARY_RUNS = 12
_GROSS = 1e-2


def edge_value_requests(
    plan: ProbePlan, search: InputSearch, feeds: Feeds, given: Feeds
) -> Iterator[InputRequest]:
    """Variations on `feeds`, which the first model ran on. It need not run on these."""
    if not any(pair.is_region_output for pair in plan.diff.pairs.values()):
        return
    sizes = search.sizes_of(feeds)
    on_data = {node.op for node in plan.diff.changed if _reads_data(plan, node)}
    for extreme, sensitive in _SENSITIVE.items():
        if not on_data.isdisjoint(sensitive):
            yield InputRequest(0, given, sizes, extreme, is_optional=True)
    for other in _other_sizes(plan, search, sizes, given):
        if any(sizes[label] != size for label, size in other.items()):
            yield InputRequest(0, given, sizes | other, is_optional=True)


def _reads_data(plan: ProbePlan, node: Node) -> bool:
    return not plan.info_of(node.graph).data_dependent.isdisjoint(node.inputs)


def _other_sizes(
    plan: ProbePlan, search: InputSearch, sizes: Sizes, given: Feeds
) -> Iterator[Sizes]:
    free = search.free_dimensions(given)
    yield {d.label: 1 for d in free if not d.is_batch}  # as in each step of a decoder
    yield {d.label: sizes[d.label] + i for i, d in enumerate(d for d in free if d.is_batch)}
    yield {d.label: 0 for d in free if not d.is_batch and "past" in d.label.lower()}
    labels = [d.label for d in free if not d.is_batch] or [d.label for d in free]
    boundaries = (
        {label: size + step} for size in _boundaries(plan) for step in (2, 0) for label in labels
    )
    yield from itertools.islice(boundaries, _MAX_BOUNDARY_RUNS)


def _boundaries(plan: ProbePlan) -> list[int]:
    """Sizes that the changed nodes of only one model single out."""
    found: tuple[set[int], set[int]] = set(), set()
    tables = set()
    for node in plan.diff.changed:
        if node.op not in _BOUNDS_A_SIZE or plan.info_of(node.graph).input_dependent.isdisjoint(
            node.outputs
        ):
            continue
        if node.output.const_value is not None:
            continue
        side, data = plan.diff.side_of(node.graph), node.operand(0)
        numbers = [n for name in ("starts", "ends") for n in node.get(name, ())]
        for value in node.inputs:
            array = read_constant(value, 8)
            numbers += (
                array.ravel().tolist() if array is not None and array.dtype.kind == "i" else []
            )
        found[side].update(map(abs, numbers))
        if node.op == "Slice" and data in plan.diff.numbering[side].stored:  # a table of positions
            tables.add(max(filter(None, data.shape or ()), default=0))
    chosen = (found[0] ^ found[1]) | tables
    return sorted(size for size in chosen if _SMALLEST_BOUNDARY <= size <= _LARGEST_BOUNDARY)


def is_overflow_only(plan: ProbePlan, finding: Finding) -> bool:
    """Whether a finding says more about odd inputs than about the models.

    Equal formulas overflow and cancel at different places. So extreme values count only for a gross
    difference at an operator that they were made for, and wide ones not for an overflow.
    """
    request, pair = finding.run.request, finding.start or finding.output
    if pair is None or not (request.extreme or finding.run.is_wide):
        return False
    difference = finding.differences.get(pair)
    if difference is None:
        return False
    ops = {node.op for node in plan.region_before(pair)}
    is_overflow = difference.error == math.inf and difference.dtype.startswith("float")
    if is_overflow and not ops.isdisjoint({"Exp", "Log", "Pow", "Softplus", "Mul"}):
        return True
    if not request.extreme:
        return False
    least = 0 if ops <= _CASTS | CLAMPS else _GROSS
    return (
        finding.start is None
        or ops.isdisjoint(_SENSITIVE[request.extreme])
        or difference.error <= least
    )
