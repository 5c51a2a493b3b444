"""One round of the plain fold."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from padcli._analysis.constants import PROPAGATED_OPS, is_well_formed
from padcli._fold import pads
from padcli._fold.casts import CastSimplifier
from padcli._fold.constant_folding import ConstantFolder
from padcli._fold.cse import CommonSubexpressions
from padcli._fold.dedupe_constants import merge_equal_results
from padcli._fold.float16 import Float16Casts
from padcli._fold.fuse_pad import fuse_pads
from padcli._fold.inline_if import BranchInliner
from padcli._fold.state import FOLDED_OP_OF, Fold, Reason
from padcli._fold.validate import reject, why_invalid
from padcli._ir.core import Node
from padcli._rewrite.rewriter import MANY_INPUTS


class Round:
    """One pass over a graph, and the rewrites that need to see all of it."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self.constants = ConstantFolder(fold)
        self.common = CommonSubexpressions(fold)
        self.branches = BranchInliner(fold)
        self._float16_casts = Float16Casts()
        self._ifs: list[Node] = []
        # What may be done when the data is not constant. Each returns whether the node is gone.
        self._rewrites: dict[str, Callable[[Node], bool]] = {
            "Cast": CastSimplifier(fold).rewrite,
            "CenterCropPad": partial(pads.drop_needless_center_crop_pad, fold),
            "Pad": partial(pads.drop_needless_pad, fold),
        }

    def run(self) -> None:
        fold = self.fold
        fold.has_converged = True
        for findings in (fold.remaining, fold.reasons, fold.warnings, fold.repeats):
            findings.clear()
        fold.rewriter.analysis.run_on_graph(fold.root, self._visit)
        fold.remove_dead_code()
        # These depend on who else reads a value, which is known only now.
        self.after_pass()
        fold.remove_dead_code()
        fuse_pads(fold, self.constants)
        fold.remove_dead_code()
        merge_equal_results(fold)
        fold.remove_dead_code()
        for node in self._ifs:  # inner ones first
            self.branches.inline_if_other_is_impossible(node)
        fold.remove_dead_code()

    def after_pass(self) -> None:
        self.constants.store_parts_of_amounts()

    def visit_other(self, node: Node) -> None:
        """For a node that is not a Pad, CenterCropPad or Cast, right after its analysis."""
        self.common.note(node)
        if node.op == "If" and node.standard_op:
            self._ifs.append(node)
        elif node.op in PROPAGATED_OPS and node.outputs and node.outputs[0] is not None:
            self.constants.note(node)

    def _visit(self, node: Node) -> None:
        if len(node.inputs) > MANY_INPUTS:
            self.fold.rewriter.flush_uses(node)
        folded_op = FOLDED_OP_OF.get(node.op)
        if folded_op is None:
            self.visit_other(node)
        elif not is_well_formed(node):
            return
        elif folded_op not in self.fold.ops:
            self.constants.note_excluded(node)
        elif not self._fold_node(node, folded_op):
            self.fold.remaining.append(node)

    def _fold_node(self, node: Node, folded_op: str) -> bool:
        fold, constants = self.fold, self.constants
        if len(node.inputs) > 1 and constants.resolve_parameters(node):
            fold.rewriter.analysis.run_on_node(node)
        if problem := why_invalid(node):
            fold.reasons[node] = reject(fold, node, problem)
            return False
        if not node.output.is_used:
            fold.rewrites[f"Unused {folded_op} dropped"] += 1
            fold.rewriter.erase(node)
            return True
        if folded_op == "Cast" and self._is_kept_in_float(node):
            return self.common.drop(node)
        is_folded = node.output.const_value is not None and constants.store_known(node)
        if not is_folded:
            if self._rewrites[folded_op](node):
                return True
            is_folded = constants.has_constant_operands(node) and constants.fold_constant(node)
        if is_folded:
            fold.rewrites[f"{folded_op} folded"] += 1
            return True
        if self.common.drop(node):
            return True
        constants.store_parameters(node)
        return False

    def _is_kept_in_float(self, node: Node) -> bool:
        why = self._float16_casts.why_left(node, self.constants)
        if why:
            node.output.fact = node.output.fact.type_only  # so that its readers do not fold either
            self.fold.reasons[node], self.fold.warnings[node] = Reason(why), why
        return why is not None
