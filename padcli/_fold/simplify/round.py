"""The steps that --simplify adds to each round of the fold."""

from __future__ import annotations

from padcli._fold.no_ops import unchanged_input
from padcli._fold.round import Round
from padcli._fold.simplify.around_pad import clear_way_for_pad
from padcli._fold.simplify.calls import CallSimplifier
from padcli._fold.simplify.cast_table import cast_table
from padcli._fold.simplify.chains import ChainFolder
from padcli._fold.simplify.pairs import merge_with_producer
from padcli._fold.simplify.sequences import replace_sequence
from padcli._fold.state import Fold
from padcli._ir.core import Node
from padcli._spec.traits import QUANTIZATION


class SimplifyingRound(Round):
    """A round that rewrites all other operators too."""

    constants: ChainFolder

    def __init__(self, fold: Fold, calls: CallSimplifier) -> None:
        super().__init__(fold)
        self.constants = ChainFolder(fold)
        self._calls = calls
        self._sequences: list[Node] = []  # whose positions may be known only after the pass

    def visit_other(self, node: Node) -> None:
        op = node.standard_op
        if op == "Constant" or not any(node.outputs):
            return
        if not op:
            if not self.fold.is_dry_run:  # a copy of a function cannot be undone
                self._calls.visit(self.fold, node)
        elif op == "If":
            for identity in self.branches.inline_live_branch(node):
                self.visit_other(identity)
        elif op in ("SequenceConstruct", "SplitToSequence"):
            if not self._replace_sequence(node):
                self._sequences.append(node)
        elif not self.constants.note_known(node):
            merge_with_producer(self.fold, node)
            if not self._drop(node):
                self.constants.note(node)

    def after_pass(self) -> None:
        fold = self.fold
        self.constants.store_chains()
        fold.remove_dead_code()
        for node in self._sequences:
            if node.is_alive:
                self._replace_sequence(node)
        for node in fold.remaining:
            if node.is_alive and self._clear_way(node):
                fold.has_converged = False
                fold.remove_dead_code()

    def _replace_sequence(self, node: Node) -> bool:
        is_replaced = replace_sequence(self.fold, node)
        if is_replaced:
            self.fold.has_converged = False
        return is_replaced

    def _clear_way(self, node: Node) -> bool:
        if node.op == "Pad":
            return clear_way_for_pad(self.fold, node)
        return node.op in ("Cast", "CastLike") and cast_table(self.fold, self.constants, node)

    def _drop(self, node: Node) -> bool:
        """Drop a node that does nothing, or that repeats an earlier one."""
        op, source = node.op, unchanged_input(node)
        if source is not None and op == "Identity" and node.output.keeps_name:
            self.fold.rewriter.replace_uses(node.output, source)
            return False  # it goes last, since that renames a value
        if source is not None and self.fold.bypass(node, source):
            if op != "Identity":
                self.fold.rewrites[f"No-op {op} dropped"] += 1
            elif not node.is_alive:
                self.fold.rewrites["Identity dropped"] += 1
            return True
        return op not in QUANTIZATION and self.common.drop(node)
