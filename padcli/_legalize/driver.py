"""The loop that makes one node legal at a target.

Take a node's next version step, or else ask the target why it is illegal. Try the rules that remove
that cause, and legalise what they added. If that fails, undo the patch and try the next rule.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from padcli._analysis.analysis import Analysis
from padcli._ir.attributes import UnboundAttributeError
from padcli._ir.core import Model, Node
from padcli._legalize.quantized_floats import is_handed_over
from padcli._legalize.rules.constants import AS_CONSTANTS
from padcli._rewrite.dead_code import is_dead
from padcli._rewrite.rewriter import Patch, Rewriter
from padcli._rewrite.rule import CannotConvertError, Rule, rules_for
from padcli._spec.causes import DTYPE, FORM, KERNEL, OPERATOR, RANK, SIGNATURE
from padcli._spec.schemas import signature_at
from padcli._spec.versions import MODERN_OPSET, causes_between, version_at
from padcli._targets.profile import is_standard
from padcli._targets.target import Illegal, Target

_MAX_NESTING = 24  # rewrites of rewrites; far more than any valid node needs
_OUTCOME_OF = {
    "operator": "expanded",
    "negative axis": "axes counted from the front",
    "dtype": "through another type",
}


@dataclass
class BlockedError(Exception):
    """Unwinds from the node that failed to the model's own node."""

    reason: str
    hint: str | None = None
    next_opset: int = 0
    added_op: str | None = None  # of the node that failed, if a rule added it

    @property
    def full_reason(self) -> str:
        return f"its rewrite needs {self.added_op}: {self.reason}" if self.added_op else self.reason


@dataclass
class Result:
    """What legalising one node came to, with the nodes that its rules added."""

    rewrites: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    may_hide_dtype: bool = False

    def include(self, added: Result) -> None:
        self.warnings += added.warnings
        self.may_hide_dtype |= added.may_hide_dtype


class Driver:
    """Legalises one node at a time, inside a transaction."""

    def __init__(self, model: Model, target: Target, *, is_lowering: bool, is_trial: bool) -> None:
        self.model = model
        self.target = target
        self.is_lowering = is_lowering
        self.rewriter = Rewriter(model, Analysis(trusts_declared_dtypes=True), target.opset)
        self.rewriter.is_trial = is_trial
        self.defers_quantized_casts = False
        self._source_opset = 0  # of the model's node that is being legalised
        self._active: list[tuple[Rule, str]] = []  # each with the operator that it is rewriting

    def legalize(self, node: Node) -> Result:
        """For one of the model's own nodes. After a BlockedError it is as it was."""
        self._source_opset = node.graph.opsets.get("", 0) if node.domain else node.opset
        is_wrong_way = (node.opset < self.target.opset) == self.is_lowering
        if is_standard(node) and node.opset != self.target.opset and is_wrong_way:
            side = "below" if self.is_lowering else "above"
            raise BlockedError(
                f"its function imports opset {node.opset}, which is {side} the target"
            )
        return self._legalize_or_compute(node, depth=0)

    def in_order(self, nodes: Iterable[Node]) -> Iterable[Node]:
        """Down, last to first: a chain that only fed an input which became an attribute is then
        dead when it is reached, and is neither converted nor blamed.
        """
        listed = list(nodes)
        for node in reversed(listed) if self.is_lowering else listed:
            if is_dead(self.rewriter, node):
                self.rewriter.erase(node)
            else:
                yield node

    def _legalize_or_compute(self, node: Node, depth: int) -> Result:
        """On failure the node is as it was. The last resort is to store results that are known."""
        mark = self.model.journal.mark()
        try:
            return self._legalize(node, depth)
        except BlockedError as error:
            self.model.journal.roll_back(mark)
            is_known = all(value.const_value is not None for value in node.outputs if value)
            if node.op == "Constant" or not (is_known and self.is_lowering):
                raise
            result = Result([f"{node.op} computed"])
            try:
                self._legalize_patch(self._apply(AS_CONSTANTS, node), node.op, depth, result)
            except BlockedError:
                raise error from None
            return result

    def _legalize(self, node: Node, depth: int) -> Result:
        if depth > _MAX_NESTING:
            raise BlockedError("its rewrites do not come to an end")
        result = Result()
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
        if illegal and illegal.is_restriction and self.defers_quantized_casts:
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

    def _remove_cause(self, node: Node, illegal: Illegal, depth: int, result: Result) -> bool:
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
            except BlockedError as error:
                failure = failure or error
                continue
            finally:
                self._active.pop()
            if not patch.is_empty:
                result.rewrites.append(_describe(op, illegal))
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
            writing_opset = max(own_opset, MODERN_OPSET) if self.is_lowering else own_opset
            opset_after = cause.version - 1 if cause.version else self.target.opset
        try:
            return self.rewriter.apply(
                rule, node, writing_opset=writing_opset, opset_after=opset_after
            )
        except CannotConvertError as error:
            raise BlockedError(error.reason, error.hint) from None
        except UnboundAttributeError as error:
            raise BlockedError(_unbound(error)) from None

    def _legalize_patch(self, patch: Patch, op: str, depth: int, result: Result) -> None:
        """Legalise what a rule for `op` added. If that fails, the patch is undone."""
        of_patch = Result(warnings=patch.warnings)
        try:
            self._legalize_added(patch.added, depth + 1, of_patch)
        except BlockedError as error:
            self.rewriter.undo(patch)
            added_op = None if error.added_op == op else error.added_op
            # Other rules, with other nodes, may serve at the very next opset.
            next_opset = self.target.opset + (1 if self.is_lowering else -1)
            raise BlockedError(error.reason, error.hint, next_opset, added_op) from None
        result.include(of_patch)

    def _legalize_added(self, nodes: Iterable[Node], depth: int, result: Result) -> None:
        for node in self.in_order(nodes):
            try:
                result.include(self._legalize_or_compute(node, depth))
            except BlockedError as error:
                error.added_op = error.added_op or node.op
                raise
            if self.is_lowering and node.is_alive:  # a step up writes its subgraphs in final form
                for subgraph in node.subgraphs:
                    self._legalize_added(subgraph.nodes(), depth, result)


def _candidates(op: str, illegal: Illegal) -> list[Rule]:
    """The rules for the cause, and then those that may get round it."""
    cause = illegal.cause
    if cause != DTYPE and not illegal.is_restriction:
        return rules_for(op, cause)
    # A restriction may have several conditions, and it is enough to escape one.
    causes = (cause, FORM, RANK, OPERATOR) if cause in (KERNEL, RANK, FORM) else (cause, OPERATOR)
    found = dict.fromkeys(rule for each in causes for rule in rules_for(op, each))
    return [rule for rule in found if not rule.after_steps]


def _refusal(illegal: Illegal, failure: BlockedError | None) -> BlockedError:
    if failure is None:
        return BlockedError(illegal.reason, None, illegal.next_opset)
    if illegal.is_restriction:
        return BlockedError(f"{illegal.reason}, and {failure.full_reason}", failure.hint)
    # An expansion that fails here may work long before the operator arrives.
    next_opset = failure.next_opset or (illegal.next_opset if illegal.cause != OPERATOR else 0)
    if illegal.cause == DTYPE:  # the dtype says more than the fallback's own failure
        return BlockedError(illegal.reason or failure.reason, failure.hint, next_opset)
    return BlockedError(failure.reason, failure.hint, next_opset, failure.added_op)


def _unbound(error: UnboundAttributeError) -> str:
    return f"no call gives its attribute {error} a value"


def _describe(op: str, illegal: Illegal) -> str:
    """How reports name a rewrite."""
    cause = illegal.cause
    if cause in (FORM, KERNEL, RANK):
        return f"{illegal.form} rewritten"
    if cause.version:
        older = version_at(op, cause.version - 1)
        start, end = (older, cause.version) if cause.kind == "step up" else (cause.version, older)
        return f"{op} {start} to {end}"
    return f"{op} {_OUTCOME_OF[cause.kind]}"
