"""How an adapter says that it cannot be exact, and how the nodes in the way are gathered."""

from __future__ import annotations

from padcli._ir.core import Node
from padcli.reports import NodeGroup


class CannotConvertError(Exception):
    """Raised by an adapter. The reason names no node, so that nodes can be grouped by it."""

    def __init__(self, reason: str, hint: str | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.hint = hint


class Findings:
    """Nodes grouped by operator and reason, in the order in which they were met."""

    def __init__(self) -> None:
        self._labels: dict[tuple[str, str, str | None], list[str]] = {}

    def add(self, op: str, label: str, reason: str, hint: str | None = None) -> None:
        """Take `op` and `label` before the adapter runs: it may change both."""
        self._labels.setdefault((op, reason, hint), []).append(label)

    def add_node(self, node: Node, reason: str, hint: str | None = None) -> None:
        self.add(node.op, node.label, reason, hint)

    def __bool__(self) -> bool:
        return bool(self._labels)

    def groups(self) -> tuple[NodeGroup, ...]:
        return tuple(
            NodeGroup(op, reason, tuple(labels), hint)
            for (op, reason, hint), labels in self._labels.items()
        )

    def sentences(self) -> tuple[str, ...]:
        """One line for each group, to serve as a warning."""
        return tuple(f"{_subject(group)}: {group.reason}" for group in self.groups())


def _subject(group: NodeGroup) -> str:
    others = f" and {len(group.nodes) - 1} more" if len(group.nodes) > 1 else ""
    return f"{group.op} node {group.nodes[0]}{others}"


def summary(groups: tuple[NodeGroup, ...]) -> str:
    """Such as `Clip node c1 has` or `3 nodes (Clip, Pad) have`, with `no exact form` after it."""
    count = sum(len(group.nodes) for group in groups)
    if count == 1:
        return f"{_subject(groups[0])} has no exact form"
    ops = ", ".join(dict.fromkeys(group.op for group in groups))
    return f"{count} nodes ({ops}) have no exact form"
