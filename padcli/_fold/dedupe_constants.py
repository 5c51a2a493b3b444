"""Constants that the fold has made twice; with --simplify, all that are stored twice."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Hashable, Iterable, Iterator

from onnx import TensorProto

from padcli._analysis.constants import SMALL
from padcli._fold.state import FOLDED_OP_OF, Fold
from padcli._io.tensors import flat_chunks
from padcli._io.weights import Weights
from padcli._ir.constants import stored_tensor
from padcli._ir.core import Graph, Value
from padcli._spec.dtypes import pack


def merge_equal_results(fold: Fold) -> None:
    """Give each result's consumers an equal constant of the same graph instead, if there is one."""
    kinds: dict[Graph, set[Hashable]] = {}
    for value in _candidates(fold):
        if value.is_used and not (fold.is_dry_run and value.const_value is None):
            kinds.setdefault(value.graph, set()).add(value.fact.key)
    for graph, wanted in kinds.items():
        for group in _equal_groups(_constants(fold, graph, wanted), fold.model.weights):
            for value in group[1:]:
                if (fold.simplify or value in fold.results) and not value.keeps_name:
                    _merge(fold, value, group[0])


def _candidates(fold: Fold) -> Iterable[Value]:
    if not fold.simplify:
        return fold.results
    graphs = [fold.root, *(graph for node in fold.root.all_nodes() for graph in node.subgraphs)]
    return [value for graph in graphs for value in graph.values.values() if _is_stored(value)]


def _is_stored(value: Value) -> bool:
    node = value.producer
    return node.op == "Constant" if node else value.initializer is not None


def _merge(fold: Fold, value: Value, kept: Value) -> None:
    is_data = any(
        consumer.op in FOLDED_OP_OF and consumer.inputs[0] is value for consumer in value.consumers
    )
    if fold.rewriter.replace_uses(value, kept):
        if is_data or value.const_value is None:  # `cse` compares only small constants by contents
            fold.has_converged = False  # its consumers may now repeat one another
        fold.rewriter.release([value])
        fold.rewrites["Equal constants merged"] += 1


def _constants(fold: Fold, graph: Graph, wanted: set[Hashable]) -> list[Value]:
    """In an order in which each is defined before the consumers of all that follow it."""
    held = [v for v in graph.values.values() if v.initializer is not None and v.fact.key in wanted]
    held.sort(key=fold.results.__contains__)
    made = [node.output for node in graph.nodes() if node.op == "Constant"]
    return [value for value in held + made if value.fact.key in wanted and value.is_used]


def _equal_groups(values: list[Value], weights: Weights) -> Iterator[list[Value]]:
    """The first elements tell most large tensors apart; the rest are hashed, never held."""
    by_start: dict[Hashable, list[tuple[Value, TensorProto]]] = {}
    for value in values:
        if isinstance(tensor := stored_tensor(value), TensorProto):
            key = value.fact.key, _first_elements(tensor, weights)
            by_start.setdefault(key, []).append((value, tensor))
    for similar in by_start.values():
        if len(similar) < 2:
            continue
        if weights.blob(similar[0][1]) is None and math.prod(similar[0][1].dims) <= SMALL:
            yield [value for value, _ in similar]
            continue
        by_digest: dict[bytes, list[Value]] = {}
        for value, tensor in similar:
            by_digest.setdefault(_digest(tensor, weights), []).append(value)
        yield from by_digest.values()


def _first_elements(tensor: TensorProto, weights: Weights) -> Hashable:
    if tensor.data_type == TensorProto.STRING:
        return tuple(tensor.string_data)
    if 0 < len(raw := tensor.raw_data) <= SMALL // 4:  # all of it, and the quickest way there
        return raw
    if 0 in tensor.dims:
        return b""
    return bytes(pack(next(flat_chunks(tensor, weights, SMALL))))


def _digest(tensor: TensorProto, weights: Weights) -> bytes:
    digest = hashlib.sha256()
    if tensor.data_type != TensorProto.STRING:  # those have been compared in full
        for chunk in flat_chunks(tensor, weights, 1 << 19):
            digest.update(pack(chunk))
    return digest.digest()
