"""What has to be seen for a pass: which values to compare, and which bodies must run."""

from __future__ import annotations

from padcli._model.graph import Node, Scope, Value
from padcli._verify.instrument import Setup, can_count, can_probe, enclosing
from padcli._verify.matching import Matching, Pair
from padcli._verify.subject import Subject

_REARRANGES = ("Flatten", "Reshape", "Squeeze", "Transpose", "Unsqueeze")


class Plan:
    def __init__(self, a: Subject, b: Subject) -> None:
        self.subjects = a, b
        self.matching = Matching(a, b)
        self.order = self.matching.in_order()
        self.outputs = self.matching.outputs
        self.witnesses = self._witnesses()
        # For each output that a Concat assembles: the pair just after the Concat.
        self.joins = {pair: join for pair in self.outputs if (join := self._join_of(pair))}
        self.watched = dict.fromkeys([*self.outputs, *self.witnesses, *self.joins.values()])
        self.guards = self._guards()
        self.must_run = self._bodies_that_must_run()

    def subject_of(self, scope: Scope) -> Subject:
        return self.subjects[self.matching.side_of(scope)]

    def can_compare(self, pair: Pair) -> bool:
        a, b = self.subjects
        return pair in self.outputs or (can_probe(a, pair.a) and can_probe(b, pair.b))

    def _witnesses(self) -> dict[Pair, list[Pair]]:
        """The pairs to compare, each with the edges that it stands for.

        An edge that cannot be read, as inside a loop, is judged by the next pair that can.
        """
        witnesses: dict[Pair, list[Pair]] = {}
        unseen: dict[Pair | Node, list[Pair]] = {}
        for item in self.order:
            edges = [item] if isinstance(item, Pair) and item.is_edge else []
            for source in self.matching.sources_of(item):
                edges += [edge for edge in unseen.get(source, ()) if edge not in edges]
            if edges and isinstance(item, Pair) and self.can_compare(item):
                witnesses[item] = edges
            elif edges:
                unseen[item] = edges[:8]  # enough to name in a report
        return witnesses

    def _join_of(self, pair: Pair) -> Pair | None:
        while (node := pair.a.producer) and node.standard_op in _REARRANGES and not pair.is_edge:
            source = next(
                (s for s in pair.sources if isinstance(s, Pair) and s.a is node.input(0)), None
            )
            if source is None:
                return None
            pair = source
        return pair if node and node.standard_op == "Concat" and self.can_compare(pair) else None

    def _guards(self) -> dict[Value, Node]:
        """The condition of each changed Where: like a branch, each side must be seen."""
        guards = {}
        for node in self.matching.changed:
            subject = self.subject_of(node.scope)
            if node.standard_op == "Where" and node.operand(0) in subject.varying:
                condition = node.operand(0)
                if can_probe(subject, condition):
                    guards[condition] = node
        return guards

    def _bodies_that_must_run(self) -> dict[Scope, list[Node]]:
        bodies: dict[Scope, list[Node]] = {}
        for node in self.matching.changed:
            for scope in (node.scope, *node.bodies):
                if scope.owner and self.subject_of(scope).dead.isdisjoint(enclosing(scope)):
                    bodies.setdefault(scope, []).append(node)
        return bodies

    def setup(self, side: int, forced: tuple[Scope, ...] = (), outputs_only: bool = False) -> Setup:
        pairs = [*self.outputs, *self.joins.values()] if outputs_only else self.watched
        probes = [pair.b if side else pair.a for pair in pairs]
        if side == 0:
            probes += [
                v for j in self.joins.values() if j.a.producer for v in j.a.producer.inputs if v
            ]
        if not outputs_only:
            probes += [value for value in self.guards if self.matching.side_of(value.scope) == side]
        scopes = [*(value.scope for value in probes), *self.must_run]
        bodies = [body for scope in scopes for body in enclosing(scope) if can_count(body)]
        return Setup(
            probes=tuple(dict.fromkeys(probes)),
            counted=tuple(s for s in dict.fromkeys(bodies) if self.matching.side_of(s) == side),
            forced=tuple(s for s in forced if self.matching.side_of(s) == side),
        )

    def forcing(self, scope: Scope) -> tuple[Scope, ...]:
        """The branches to take, in both models, so that `scope` runs."""
        branches = [b for b in enclosing(scope) if b.owner and b.owner.standard_op == "If"]
        partners = self.matching.partners
        return (*branches, *(partners[branch] for branch in branches if branch in partners))
