"""Gather remarks about single nodes into the groups that reports list."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from padcli.reports import NodeGroup


class Remark(NamedTuple):
    """Something to say about a node. The reason names no node, so that it can be shared."""

    op: str
    label: str
    reason: str
    hint: str | None = None


def group_remarks(remarks: Iterable[Remark]) -> tuple[NodeGroup, ...]:
    """One group for each operator, reason and hint, in the order in which they first occur."""
    labels: dict[tuple[str, str, str | None], list[str]] = {}
    for op, label, reason, hint in remarks:
        labels.setdefault((op, reason, hint), []).append(label)
    return tuple(
        NodeGroup(op, why, tuple(nodes), hint) for (op, why, hint), nodes in labels.items()
    )


def name_nodes(group: NodeGroup) -> str:
    """Such as `Clip node c1 and 2 more`."""
    first = f"{group.op} node {group.nodes[0]}"
    return first if len(group.nodes) == 1 else f"{first} and {len(group.nodes) - 1} more"
