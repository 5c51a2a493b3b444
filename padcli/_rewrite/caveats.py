"""Whether the facts leave a caveat possible, and how the caveats of a run are reported."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from onnx import GraphProto

from padcli._io.utf8 import text
from padcli._ir.constants import read_constant
from padcli._ir.core import Node, Value
from padcli._ir.fact import type_from_proto
from padcli._ir.node_groups import Remark, group_remarks, name_nodes
from padcli._spec.caveats import Caveat, CaveatLog, CaveatUse
from padcli._spec.dtypes import DATA_TYPES, Array
from padcli.reports import NodeGroup

STRICT_HINT = "leave out --strict to accept that"
_MAX_ELEMENTS_READ = 1 << 16
_MAX_GROUPS_NAMED = 4


class Origin(NamedTuple):
    """A node of the user's model, as it was before its first rewrite."""

    node: Node
    op: str
    inputs: tuple[Value | None, ...]
    outputs: tuple[Value | None, ...]

    @classmethod
    def of(cls, node: Node) -> Origin:
        return cls(node, node.op, tuple(node.inputs), tuple(node.outputs))

    def use(self, caveat: Caveat, detail: str) -> CaveatUse:
        inputs = tuple(value.name for value in self.inputs if value)
        outputs = tuple(value.name for value in self.outputs if value)
        # Not `node.label`: by now the node may have given its outputs away.
        name = self.node.proto.name or next(iter(outputs), "unnamed")
        path = self.node.graph.path
        label = f"{path} > {text(name)}" if path else text(name)
        return CaveatUse(caveat, detail, self.op, label, inputs, outputs)


def is_possible(caveat: Caveat, value: Value) -> bool:
    """Whether the value may be what the caveat is about, for all that its facts say."""
    shape = value.shape
    if caveat is Caveat.EMPTY:
        return shape is None or not all(shape)
    if caveat in (Caveat.SHORT_AXIS, Caveat.BROADCAST):
        return shape is None or None in shape
    if caveat not in (Caveat.NAN, Caveat.INFINITY):
        return True
    if value.dtype in DATA_TYPES and DATA_TYPES[value.dtype].kind != "float":
        return False
    contents = read_constant(value, _MAX_ELEMENTS_READ)
    return contents is None or _holds(caveat, contents)


def _holds(caveat: Caveat, contents: Array) -> bool:
    test = np.isnan if caveat is Caveat.NAN else np.isinf
    return bool(test(contents.astype(np.float64)).any())


def is_in_loop_that_may_not_run(node: Node) -> bool:
    """Whether a Loop around the node stacks values of undeclared sizes, and may make no pass."""
    graph = node.graph
    while (owner := graph.owner) is not None:
        if owner.standard_op == "Loop" and not _is_sure_to_run(owner):
            assert isinstance(graph.proto, GraphProto)
            stacked = graph.proto.output[max(len(owner.inputs) - 1, 1) :]
            shapes = (type_from_proto(info.type).shape for info in stacked)
            if any(shape is None or None in shape for shape in shapes):
                return True
        graph = owner.graph
    return False


def _is_sure_to_run(loop: Node) -> bool:
    limits = (read_constant(value, 1) for value in loop.inputs[:2] if value)
    return all(limit is not None and bool((limit > 0).all()) for limit in limits)


def caveat_groups(log: CaveatLog) -> dict[str, tuple[NodeGroup, ...]]:
    """The nodes concerned, by the key of each caveat that was used."""
    groups = {}
    for caveat in Caveat:
        remarks = [Remark(u.op, u.label, u.detail) for u in log.uses if u.caveat is caveat]
        if remarks:
            groups[caveat.key] = group_remarks(dict.fromkeys(remarks))
    return groups


def caveat_warnings(groups: dict[str, tuple[NodeGroup, ...]]) -> tuple[str, ...]:
    """One line for each kind. NaN and infinities share a line if it would say the same."""
    lines = []
    headings = {caveat.key: caveat.heading for caveat in Caveat}
    if groups.get(Caveat.NAN.key) == groups.get(Caveat.INFINITY.key):
        headings[Caveat.NAN.key] += " and infinite values"
        del headings[Caveat.INFINITY.key]
    for key, heading in headings.items():
        parts = [f"{name_nodes(group)} ({group.reason})" for group in groups.get(key, ())]
        if len(parts) > _MAX_GROUPS_NAMED:
            parts[_MAX_GROUPS_NAMED:] = ["and others (--json lists all)"]
        if parts:
            lines.append(f"{heading}: {'; '.join(parts)}")
    return tuple(lines)
