"""The loop that makes every node legal at a target.

Take a node's next version step, or else ask the target why it is illegal. Try the rules that remove
that cause, and legalise what they added. If that fails, undo the patch and try the next rule.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from padcli._analysis.analysis import Analysis
from padcli._ir.attributes import UnboundAttributeError
from padcli._ir.core import Graph, Model, Node
from padcli._ir.functions import has_default_subgraph
from padcli._ir.node_groups import Remark
from padcli._legalize.quantized_floats import QUANTIZED_OPS, is_handed_over
from padcli._legalize.rules.constants import AS_CONSTANTS
from padcli._rewrite.dead_code import is_dead, remove_dead_code
from padcli._rewrite.rewriter import Patch, Rewriter
from padcli._rewrite.rule import CannotConvertError, Rule, rules_for
from padcli._rewrite.specialize import analyze_and_specialize
from padcli._spec.causes import DTYPE, FORM, KERNEL, OPERATOR, RANK, SIGNATURE, Cause
from padcli._spec.schemas import signature_at
from padcli._spec.versions import causes_between, version_at
from padcli._targets.profile import is_standard
from padcli._targets.target import Illegal, Target

_MAX_NESTING = 24  # rewrites of rewrites; far more than any valid node needs
_MODERN_OPSET = 18  # from here on, axes are inputs everywhere
_FIRST_OPSET_WITH_FULL_INFERENCE = 7
_OUTCOME_OF = {
    "operator": "expanded",
    "negative axis": "axes counted from the front",
    "dtype": "through another type",
    "kernel": "through another type",
    "rank": "through another rank",
    "form": "in another form",
}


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


@dataclass
class _BlockedError(Exception):
    """Unwinds from the node that failed to the model's own node."""

    reason: str
    hint: str | None = None
    next_opset: int = 0
    added_op: str | None = None  # of the node that failed, if a rule added it

    @property
    def full_reason(self) -> str:
        return f"its rewrite needs {self.added_op}: {self.reason}" if self.added_op else self.reason


@dataclass
class _Result:
    """What legalising one node came to, with the nodes that its rules added."""

    rewrites: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    may_hide_dtype: bool = False

    def include(self, added: _Result) -> None:
        self.warnings += added.warnings
        self.may_hide_dtype |= added.may_hide_dtype


class Legalizer:
    """One pass over a model, inside a transaction. It commits nothing."""

    def __init__(self, model: Model, target: Target, *, is_lowering: bool, is_trial: bool) -> None:
        self.model = model
        self.target = target
        self.is_lowering = is_lowering
        self.rewriter = Rewriter(model, Analysis(trusts_declared_dtypes=True), target.opset)
        self.rewriter.is_trial = is_trial
        self.outcome = Outcome()
        self._has_facts = False
        self._defers_quantized_casts = False
        self._source_opset = 0  # of the model's node that is being legalised
        self._active: list[tuple[Rule, str]] = []  # each with the operator that it is rewriting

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

    def is_illegal_extension(self, node: Node) -> bool:
        return not is_standard(node) and self.target.why_illegal(node) is not None

    def _is_expanded_first(self, node: Node) -> bool:
        if node.standard_op in QUANTIZED_OPS and version_at(node.op, node.opset):
            return self.target.lacks_operator(node.op) or self._is_unsupported(node)
        return self.is_illegal_extension(node)

    def expand_extensions(self) -> Outcome:
        """Expand the operators outside ONNX that the target lacks, first to last.

        No shape rule knows them, so what follows one has facts only once it is expanded.
        Quantised operators go here too: each hands its numbers as floats to the next.
        """

        seen: set[Node] = set()  # the analysis may take a graph twice
        self._defers_quantized_casts = True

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

    def _in_order(self, nodes: Iterable[Node]) -> Iterable[Node]:
        """Down, last to first: a chain that only fed an input which became an attribute is then
        dead when it is reached, and is neither converted nor blamed.
        """
        listed = list(nodes)
        for node in reversed(listed) if self.is_lowering else listed:
            if is_dead(self.rewriter, node):
                self.rewriter.erase(node)
            else:
                yield node

    def _visit_graph(self, graph: Graph) -> None:
        for node in self._in_order(graph.nodes()):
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
        return self.target.has_illegal_axis(node) or self._is_unsupported(node)

    def _is_unsupported(self, node: Node) -> bool:
        try:
            return self.target.why_unsupported(node) is not None
        except UnboundAttributeError:
            return True

    def _needs_facts(self, node: Node) -> bool:
        if self.target.profile:  # its restrictions look at dtypes, ranks and constants
            return True
        if not is_standard(node):
            return self.is_illegal_extension(node)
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
                node, _BlockedError(f"ONNX has no such operator at opset {source}", None, source)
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
        self._source_opset = node.graph.opsets.get("", 0) if node.domain else node.opset
        try:
            self._check_direction(node)
            result = self._legalize_or_compute(node, depth=0)
        except _BlockedError as error:
            self._block(node, error)
            return False
        outcome.rewrites.update(result.rewrites)
        outcome.warnings += [Remark(op, label, reason) for reason in result.warnings]
        if result.may_hide_dtype:
            outcome.unknown_dtypes.append(Remark(op, label, ""))
        return True

    def _check_direction(self, node: Node) -> None:
        if not is_standard(node):
            return
        if node.opset != self.target.opset and (node.opset < self.target.opset) == self.is_lowering:
            side = "below" if self.is_lowering else "above"
            raise _BlockedError(
                f"its function imports opset {node.opset}, which is {side} the target"
            )

    def _block(self, node: Node, error: _BlockedError) -> None:
        remark = Remark(node.qualified_op, node.label, error.full_reason, error.hint)
        self.outcome.blockers.append(Blocker(remark, error.next_opset, node.graph.root))

    def _legalize_or_compute(self, node: Node, depth: int) -> _Result:
        """On failure the node is as it was. The last resort is to store results that are known."""
        mark = self.model.journal.mark()
        try:
            return self._legalize(node, depth)
        except _BlockedError as error:
            self.model.journal.roll_back(mark)
            is_known = all(value.const_value is not None for value in node.outputs if value)
            if node.op == "Constant" or not (is_known and self.is_lowering):
                raise
            result = _Result([f"{node.op} computed"])
            try:
                self._legalize_patch(self._apply(AS_CONSTANTS, node), node.op, depth, result)
            except _BlockedError:
                raise error from None
            return result

    def _legalize(self, node: Node, depth: int) -> _Result:
        if depth > _MAX_NESTING:
            raise _BlockedError("its rewrites do not come to an end")
        result = _Result()
        while node.is_alive and (illegal := self._why_illegal(node)):
            if not self._remove_cause(node, illegal, depth, result):
                break
        if node.is_alive and self.is_lowering and is_standard(node):
            result.may_hide_dtype |= self.target.may_hide_illegal_dtype(node, self._source_opset)
        return result

    def _why_illegal(self, node: Node) -> Illegal | None:
        """The next version step that needs a rule, or else what the target says."""
        target = self.target
        if not is_standard(node):
            return target.why_illegal(node)
        is_lacking = self.is_lowering and target.lacks_operator(node.op)
        is_expanded_at_once = is_lacking and not any(
            rule.after_steps for rule in rules_for(node.op, OPERATOR)
        )
        if is_expanded_at_once:
            return target.why_illegal(node)
        if steps := causes_between(node.op, node.opset, target.opset):
            version = steps[0].version
            next_opset = version if self.is_lowering else version - 1
            return Illegal(steps[0], f"padcli has no rule for version {version}", next_opset)
        if not self.is_lowering:
            return None
        self._arrive(node)
        try:
            illegal = target.why_illegal(node)
        except UnboundAttributeError as error:
            return Illegal(SIGNATURE, _unbound(error))
        if illegal and illegal.is_restriction and self._defers_quantized_casts:
            # The rest of the chain is likely to leave it dead. If not, the next pass judges it.
            return None if is_handed_over(self.rewriter, node) else illegal
        return illegal

    def _arrive(self, node: Node) -> None:
        """Put a node in the target's opset, without the absent slots that its version lacks."""
        self.model.journal.set(node, "opset", self.target.opset)
        signature = signature_at(node.op, node.opset)
        if node.inputs and node.inputs[-1] is None:
            self.rewriter.at(node).set_inputs(*node.inputs)
        if signature and len(node.outputs) not in signature.output_counts:
            self.rewriter.at(node).set_outputs(*node.outputs)

    def _remove_cause(self, node: Node, illegal: Illegal, depth: int, result: _Result) -> bool:
        """Apply the first rule that works. False if none applies to a node that may stay."""
        op, failure = node.qualified_op, None
        for rule in _candidates(op, illegal):
            if illegal.is_restriction and (rule, op) in self._active:
                continue  # two spellings of each other, and the target has neither
            self._active.append((rule, op))
            try:
                patch = self._apply(rule, node)
                if not illegal.cause.version and self._keeps_cause(patch, node, illegal):
                    self.rewriter.undo(patch)  # the rule does not apply to this form
                    continue
                self._legalize_patch(patch, op, depth, result)
            except _BlockedError as error:
                failure = failure or error
                continue
            finally:
                self._active.pop()
            if not patch.is_empty:
                result.rewrites.append(_describe(op, illegal.cause))
            return True
        if failure is None and illegal.is_tolerable:
            return False
        raise _refusal(illegal, failure)

    def _keeps_cause(self, patch: Patch, node: Node, illegal: Illegal) -> bool:
        """Whether the node, or a copy of it, is illegal for the same reason as before."""
        if node.is_alive:
            return self._why_illegal(node) == illegal
        copies = (added for added in patch.added if added.op == node.op)
        return illegal.is_restriction and illegal in map(self.target.why_unsupported, copies)

    def _apply(self, rule: Rule, node: Node) -> Patch:
        cause = rule.removes
        if cause.kind == "step up":
            writing_opset = opset_after = cause.version
        else:
            own_opset = node.opset if is_standard(node) else self.target.opset
            writing_opset = max(own_opset, _MODERN_OPSET) if self.is_lowering else own_opset
            opset_after = cause.version - 1 if cause.version else self.target.opset
        try:
            return self.rewriter.apply(
                rule, node, writing_opset=writing_opset, opset_after=opset_after
            )
        except CannotConvertError as error:
            raise _BlockedError(error.reason, error.hint) from None
        except UnboundAttributeError as error:
            raise _BlockedError(_unbound(error)) from None

    def _legalize_patch(self, patch: Patch, op: str, depth: int, result: _Result) -> None:
        """Legalise what a rule for `op` added. If that fails, the patch is undone."""
        of_patch = _Result(warnings=patch.warnings)
        try:
            self._legalize_added(patch.added, depth + 1, of_patch)
        except _BlockedError as error:
            self.rewriter.undo(patch)
            added_op = None if error.added_op == op else error.added_op
            # Other rules, with other nodes, may serve at the very next opset.
            next_opset = self.target.opset + (1 if self.is_lowering else -1)
            raise _BlockedError(error.reason, error.hint, next_opset, added_op) from None
        result.include(of_patch)

    def _legalize_added(self, nodes: Iterable[Node], depth: int, result: _Result) -> None:
        for node in self._in_order(nodes):
            try:
                result.include(self._legalize_or_compute(node, depth))
            except _BlockedError as error:
                error.added_op = error.added_op or node.op
                raise
            if self.is_lowering and node.is_alive:  # a step up writes its subgraphs in final form
                for subgraph in node.subgraphs:
                    self._legalize_added(subgraph.nodes(), depth, result)


@functools.lru_cache(maxsize=1 << 13)
def _steps_need_facts(op: str, source: int, target: int) -> bool:
    causes = causes_between(op, source, target)
    return any(rule.needs_facts for cause in causes for rule in rules_for(op, cause))


def _candidates(op: str, illegal: Illegal) -> list[Rule]:
    """The rules for the cause, and then those that may get round it."""
    cause = illegal.cause
    if cause != DTYPE and not illegal.is_restriction:
        return rules_for(op, cause)
    # A restriction may have several conditions, and it is enough to escape one.
    causes = (cause, FORM, RANK, OPERATOR) if cause in (KERNEL, RANK, FORM) else (cause, OPERATOR)
    found = dict.fromkeys(rule for each in causes for rule in rules_for(op, each))
    return [rule for rule in found if not rule.after_steps]


def _refusal(illegal: Illegal, failure: _BlockedError | None) -> _BlockedError:
    if failure is None:
        return _BlockedError(illegal.reason, None, illegal.next_opset)
    if illegal.is_restriction:
        return _BlockedError(f"{illegal.reason}, and {failure.full_reason}", failure.hint)
    # An expansion that fails here may work long before the operator arrives.
    next_opset = failure.next_opset or (illegal.next_opset if illegal.cause != OPERATOR else 0)
    if illegal.cause == DTYPE:  # the dtype says more than the fallback's own failure
        return _BlockedError(illegal.reason or failure.reason, failure.hint, next_opset)
    return _BlockedError(failure.reason, failure.hint, next_opset, failure.added_op)


def _unbound(error: UnboundAttributeError) -> str:
    return f"no call gives its attribute {error} a value"


def _describe(op: str, cause: Cause) -> str:
    """How reports name a rewrite."""
    if cause.version:
        older = version_at(op, cause.version - 1)
        start, end = (older, cause.version) if cause.kind == "step up" else (cause.version, older)
        return f"{op} {start} to {end}"
    return f"{op} {_OUTCOME_OF[cause.kind]}"
