"""The passes that hand a model's nodes to the driver, and collect what it could not do."""

from __future__ import annotations

import functools
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from padcli._ir.core import Graph, Model, Node
from padcli._ir.functions import has_default_subgraph
from padcli._ir.node_groups import Remark
from padcli._legalize.driver import BlockedError, Driver
from padcli._legalize.quantized_floats import QUANTIZED_OPS
from padcli._rewrite.dead_code import remove_dead_code
from padcli._rewrite.rule import rules_for
from padcli._rewrite.specialize import analyze_and_specialize
from padcli._spec.versions import causes_between, version_at
from padcli._targets.profile import is_standard
from padcli._targets.target import Target

_FIRST_OPSET_WITH_FULL_INFERENCE = 7


class Blocker(NamedTuple):
    """A node that no rule could make legal."""

    remark: Remark
    next_opset: int  # no opset between the target's and this one can work; 0 if not known
    root: Graph


@dataclass
class Outcome:
    """What one pass did, and what it could not do."""

    blockers: list[Blocker] = field(default_factory=list)
    rewrites: Counter[str] = field(default_factory=Counter)
    warnings: list[Remark] = field(default_factory=list)
    unknown_dtypes: list[Remark] = field(default_factory=list)  # the target may lack them

    def include(self, later: Outcome) -> None:
        self.blockers += later.blockers
        self.rewrites += later.rewrites
        self.warnings += later.warnings
        self.unknown_dtypes += later.unknown_dtypes


class Legalizer:
    """One pass over a model, inside a transaction. It commits nothing."""

    def __init__(self, model: Model, target: Target, *, is_lowering: bool, is_trial: bool) -> None:
        self.model = model
        self.target = target
        self.is_lowering = is_lowering
        self.driver = Driver(model, target, is_lowering=is_lowering, is_trial=is_trial)
        self.rewriter = self.driver.rewriter
        self.outcome = Outcome()
        self._has_facts = False

    def run(self) -> Outcome:
        model, outcome = self.model, self.outcome
        has_hidden_nodes = any(map(has_default_subgraph, model.functions.values()))
        self._has_facts = has_hidden_nodes or any(map(self._needs_facts, model.all_nodes()))
        if self._has_facts:
            analyze_and_specialize(model, self.rewriter.analysis, self._needs_facts)
        for root in model.roots:
            self._visit_graph(root)
        remove_dead_code(self.rewriter)
        if self.is_lowering:  # report in the model's order
            outcome.blockers.reverse()
            outcome.unknown_dtypes.reverse()
        return outcome

    def _is_illegal_extension(self, node: Node) -> bool:
        return not is_standard(node) and self.target.why_illegal(node) is not None

    def _is_expanded_first(self, node: Node) -> bool:
        if node.standard_op in QUANTIZED_OPS and version_at(node.op, node.opset):
            return self.target.lacks_operator(node.op) or self.target.may_be_unsupported(node)
        return self._is_illegal_extension(node)

    def expand_extensions(self) -> Outcome:
        """Expand the operators outside ONNX that the target lacks, first to last.

        No shape rule knows them, so what follows one has facts only once it is expanded.
        Quantised operators go here too: each hands its numbers as floats to the next.
        """

        seen: set[Node] = set()  # the analysis may take a graph twice
        self.driver.defers_quantized_casts = True

        def visit(node: Node) -> None:
            if node in seen or not self._is_expanded_first(node):
                return
            seen.add(node)
            outputs = list(filter(None, node.outputs))
            if not self._rewrite(node) and is_standard(node):
                self.outcome.blockers.pop()  # the next pass meets it again
            for producer in filter(None, (value.producer for value in outputs)):
                self.rewriter.analysis.run_on_node(producer)

        if any(map(self._is_expanded_first, self.model.all_nodes())):
            analyze_and_specialize(self.model, self.rewriter.analysis, self._is_expanded_first)
            for root in self.model.roots:
                self.rewriter.analysis.run_on_graph(root, visit)
            remove_dead_code(self.rewriter)
        return self.outcome

    def _visit_graph(self, graph: Graph) -> None:
        for node in self.driver.in_order(graph.nodes()):
            if not self.is_lowering:
                self._visit_subgraphs(node)
            if is_standard(node):
                self._visit(node)
            if self.is_lowering and node.is_alive:
                self._visit_subgraphs(node)

    def _visit_subgraphs(self, node: Node) -> None:
        for subgraph in node.subgraphs:
            self._visit_graph(subgraph)

    def _needs_work(self, node: Node) -> bool:
        """A step up keeps a valid node valid. A step down must be checked against the target."""
        opset = self.target.opset
        if not self.is_lowering and node.opset <= opset:
            return bool(causes_between(node.op, node.opset, opset))
        is_other_version = version_at(node.op, node.opset) != version_at(node.op, opset)
        if is_other_version or not self.is_lowering:
            return is_other_version
        return self.target.has_illegal_axis(node) or self.target.may_be_unsupported(node)

    def _needs_facts(self, node: Node) -> bool:
        if self.target.profile and self.target.profile.looks_at_facts(node.qualified_op):
            return True
        if not is_standard(node):
            return self._is_illegal_extension(node)
        if not self._needs_work(node):
            return False
        return (
            self.is_lowering
            or node.has_reference
            or _steps_need_facts(node.op, node.opset, self.target.opset)
        )

    def _visit(self, node: Node) -> None:
        op, source = node.op, node.opset
        if version_at(op, source) is None:
            self._block(
                node, BlockedError(f"ONNX has no such operator at opset {source}", None, source)
            )
            return
        if self._needs_work(node) and not self._rewrite(node):
            return
        if source < _FIRST_OPSET_WITH_FULL_INFERENCE and self._has_facts and node.is_alive:
            self.model.journal.set(node, "opset", self.target.opset)
            self.rewriter.update_facts(node)

    def _rewrite(self, node: Node) -> bool:
        """Legalise one of the model's own nodes, or note it as a blocker."""
        op, label, outcome = node.qualified_op, node.label, self.outcome
        try:
            result = self.driver.legalize(node)
        except BlockedError as error:
            self._block(node, error)
            return False
        outcome.rewrites.update(result.rewrites)
        outcome.warnings += [Remark(op, label, reason) for reason in result.warnings]
        if result.may_hide_dtype:
            outcome.unknown_dtypes.append(Remark(op, label, ""))
        return True

    def _block(self, node: Node, error: BlockedError) -> None:
        remark = Remark(node.qualified_op, node.label, error.full_reason, error.hint)
        self.outcome.blockers.append(Blocker(remark, error.next_opset, node.graph.root))


@functools.lru_cache(maxsize=1 << 13)
def _steps_need_facts(op: str, source: int, target: int) -> bool:
    causes = causes_between(op, source, target)
    return any(rule.needs_facts for cause in causes for rule in rules_for(op, cause))
