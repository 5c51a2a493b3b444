"""Fold every constant chain, not only those around a Pad, CenterCropPad or Cast."""

from __future__ import annotations

import math

from padcli._analysis.constants import SMALL, is_well_formed
from padcli._analysis.evaluators import EVALUATORS, operands_of
from padcli._fold.constant_folding import ConstantFolder
from padcli._fold.state import FOLDED_OP_OF, Fold, Reason
from padcli._ir.core import Node, Value
from padcli._rewrite.constants import can_store
from padcli._spec.dtypes import DATA_TYPES, stored_size
from padcli.errors import InvalidOperationError


class ChainFolder(ConstantFolder):
    """Computes small results as the pass meets them, and large ones after it.

    Only the last value of a chain is stored. The nodes before it then go as dead code.
    """

    evaluators = EVALUATORS

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._constant_nodes: list[Node] = []  # in running order
        self._is_pass_over = False
        self._is_freed: dict[Value, bool] = {}

    def note_known(self, node: Node) -> bool:
        """Take in a node with a known output. True if all of them are known."""
        known = [value.const_value is not None for value in node.outputs if value]
        if any(known):
            self._constant_nodes.append(node)
        return any(known) and all(known)

    def note(self, node: Node) -> None:
        """Take in a node whose outputs the analysis has not worked out."""
        if node.op not in self.evaluators or not self.has_constant_operands(node):
            return
        if not is_well_formed(node):
            return
        self.pending.update(filter(None, node.outputs))
        self._constant_nodes.append(node)
        if not _is_large(node):  # the nodes that follow may need its contents or its shape
            self.resolve(node.output, node)

    def store_chains(self) -> None:
        self._is_pass_over = True
        for node in self._constant_nodes:
            if node.is_alive and self._is_unresolved(node.output):
                self.resolve(node.output, node)
        for node in reversed(self._constant_nodes):
            if node.is_alive and self._store(node):
                self.fold.rewrites["Constant chain folded"] += 1

    def _store(self, node: Node) -> bool:
        used = [value for value in node.outputs if value and value.is_used]
        if not used:
            self.fold.rewriter.erase(node)
            return True
        if all(value.const_value is not None or value in self._computed for value in used):
            return self.store_known(node)
        if (failure := self._failed.get(used[0])) and failure[0] is not node:
            self.fold.reasons.pop(node, None)  # the report names the node at fault
        return sum(self._store_part(node, value) for value in used) > 0

    def _store_part(self, node: Node, value: Value) -> bool:
        """For a node that stays, such as a Split of a shape with a free size."""
        if value.const_value is None or not value.consumers or not can_store(node, value.dtype):
            return False
        constant = self.fold.new_constant(node, value.name, "value", value.const_value)
        return self.fold.rewriter.replace_uses(value, constant)

    def _credit(self, operand: Value) -> int:
        """A weight that stays for other nodes makes no room, or tied weights would be doubled."""
        size = self._bytes(operand)
        if not self._is_pass_over or (len(operand.consumers) == 1 and not operand.keeps_name):
            return size
        if operand not in self._is_freed:
            results = [v for node in operand.consumers for v in node.outputs if v]
            self._is_freed[operand] = (
                not operand.keeps_name
                and all(v in self.pending or v.const_value is not None for v in results)
                and sum(map(_proven_bytes, results)) <= size + self.fold.max_growth
            )
        return size if self._is_freed[operand] else 0

    def _reason(self, node: Node, error: Exception, held: int) -> Reason:
        if isinstance(error, InvalidOperationError) and node.op not in FOLDED_OP_OF:
            return Reason(f"it is invalid: {error}")  # whether it runs is for the runtime to say
        reason = super()._reason(node, error, held)
        operands = set(filter(None, operands_of(node)))
        if reason.growth and reason.growth - sum(map(self._bytes, operands)) + held <= 0:
            text = "its input is needed elsewhere, and a second copy is more than the cap"
            return reason._replace(text=text)
        return reason


def _element_count(value: Value) -> int | None:
    shape = value.shape
    return None if shape is None or None in shape else math.prod(size or 0 for size in shape)


def _is_large(node: Node) -> bool:
    return all((_element_count(value) or 0) > SMALL for value in node.outputs if value)


def _proven_bytes(value: Value) -> int:
    count = _element_count(value)
    return stored_size(value.dtype, count) if count and value.dtype in DATA_TYPES else 0
