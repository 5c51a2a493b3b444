"""Say where a difference starts, and what differs there."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from padcli._ir.core import Node, Value
from padcli._verify.diff.canonical_node import CanonicalNode, schema_defaults
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.probes import ProbePlan
from padcli._verify.execute.sessions import Feeds
from padcli._verify.verdict.classify import Finding
from padcli._verify.verdict.compare import histogram
from padcli.reports import Divergence


def divergence(plan: ProbePlan, finding: Finding) -> Divergence:
    run = finding.run
    start = finding.start or _first_to_differ(plan, finding)
    difference = finding.differences[start]
    if difference.is_identical:
        difference = run.differences[start]
    pair = plan.compared_pairs.get(start, [start])[0]
    return Divergence(
        value=start.b.name if start.a.is_input else start.a.name,
        node_a=_origin(pair.a),
        node_b=_origin(pair.b),
        cause="; ".join(list(dict.fromkeys(_causes(plan, pair)))[:3])
        or "what its body returns differs",
        detail=difference.detail,
        error=difference.error if math.isfinite(difference.error) else None,
        histogram=histogram(run.a.values[start.a].load(), run.b.values[start.b].load()),
        inputs=describe_feeds(run.feeds),
    )


def _first_to_differ(plan: ProbePlan, finding: Finding) -> Pair:
    """No changed region is far off by itself, so name the first that is near the worst."""
    errors = {
        pair: finding.differences[pair].error
        for pair in plan.compared_pairs
        if pair in finding.differences
    }
    worst = max(errors.values(), default=0)
    moved = (pair for pair, error in errors.items() if error > 0 and error >= worst / 4)
    return next(moved, finding.output or plan.outputs[0])


def describe_feeds(feeds: Feeds) -> dict[str, str]:
    def described(value: object) -> str:
        if not isinstance(value, np.ndarray):
            return "absent" if value is None else type(value).__name__
        kind = f"{value.dtype}[{','.join(map(str, value.shape))}]"
        return f"{kind} = {value.item()!r}" if value.size == 1 else kind

    return {name: described(value) for name, value in feeds.items()}


def _origin(value: Value) -> str:
    node = value.producer
    if node is None:
        return f"{'input' if value.is_input else 'initializer'} {value.name}"
    return f"{node.op} node {node.label}"


def _causes(plan: ProbePlan, pair: Pair) -> Iterator[str]:
    numbering = plan.diff.numbering
    first, second = pair.a.producer, pair.b.producer
    if pair in plan.compared_pairs and not pair.is_region_output and first and second:
        yield f"{first.op} computes something else at opset {first.opset} and at {second.opset}"
        return
    if first not in plan.diff.changed or second not in plan.diff.changed:
        added = next((n for n in (first, second) if n and n in plan.diff.changed), None)
        if added:
            which = "first" if added is first else "second"
            yield f"only the {which} model has {_chain(plan, added)}"
        elif first and second and first.op == second.op:
            yield "what it reads was computed in another way"
        elif pair.a.is_input and pair.a.name == pair.b.name:
            yield "the default value differs"
        else:
            yield "it is another value"
        return
    assert first is not None and second is not None
    if not pair.parameters_changed:
        yield from (f"weight {a.name} differs" for a, _ in _altered_weights(plan, pair))
    if first.op != second.op:
        yield f"operator {_chain(plan, first)} against {_chain(plan, second)}"
        return
    ours, theirs = numbering[0].canonical[first], numbering[1].canonical[second]
    if ours.operator != theirs.operator and first.opset != second.opset:
        yield f"{first.op} means something else at opset {first.opset} and at {second.opset}"
    for name in sorted(ours.attributes.keys() | theirs.attributes.keys(), key=str):
        shown = [_attribute(first, ours, name), _attribute(second, theirs, name)]
        if shown[0] != shown[1]:
            is_tensor = isinstance(ours.attributes.get(name), bytes)
            how = "differs" if is_tensor else f"is {shown[0][:60]} against {shown[1][:60]}"
            yield f"attribute {name} {how}"
    if len(ours.inputs) != len(theirs.inputs):
        yield f"it has {len(ours.inputs)} inputs against {len(theirs.inputs)}"
    paired = {(source.a, source.b) for source in pair.sources if isinstance(source, Pair)}
    for index, (a, b) in enumerate(zip(ours.inputs, theirs.inputs, strict=False)):
        if a and b and numbering[0].of[a] != numbering[1].of[b] and (a, b) not in paired:
            if a in numbering[0].stored and b in numbering[1].stored:
                yield f"weight {a.name} differs"
            elif a.name != b.name or not pair.parameters_changed:
                yield f"input {index} comes from {_origin(a)} against {_origin(b)}"


def _altered_weights(plan: ProbePlan, pair: Pair) -> Iterator[tuple[Value, Value]]:
    """Weights of the region before `pair` that have one name, type and shape, but not one value."""
    ours, theirs = plan.diff.numbering
    nodes = [node for node in plan.region_before(pair) if node in ours.canonical]
    for a in (value for node in nodes for value in node.inputs if value and value in ours.stored):
        for b in theirs.by_name.get(a.name, ()):
            is_alike = b in theirs.stored and (a.dtype, a.shape) == (b.dtype, b.shape)
            if is_alike and ours.of[a] != theirs.of[b]:
                yield a, b


def _attribute(node: Node, canonical: CanonicalNode, name: str) -> str:
    if name in canonical.attributes:
        return repr(canonical.attributes[name])
    return schema_defaults(node.domain, node.op, node.opset).get(name, "absent")


def _chain(plan: ProbePlan, node: Node) -> str:
    """The operators of the changed region that ends in `node`."""
    ops = [node.op]
    while len(ops) < 4:
        earlier = [s for s in plan.diff.changed.get(node, ()) if isinstance(s, Node)]
        if not earlier:
            break
        node = earlier[0]
        ops.insert(0, node.op)
    return " + ".join(ops)
