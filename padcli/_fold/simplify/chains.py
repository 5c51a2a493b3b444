"""Fold every constant chain, not only those around a Pad, CenterCropPad or Cast."""

from __future__ import annotations

import contextlib
import math

import numpy as np
from onnx import TensorProto

from padcli._analysis.all_evaluators import ALL_ELEMENTWISE, ALL_EVALUATORS
from padcli._analysis.constants import SMALL, is_well_formed
from padcli._analysis.evaluators import EVALUATION_ERRORS, evaluate, operands_of
from padcli._analysis.kernels.call import TooLargeError
from padcli._analysis.kernels.rounded import ROUNDED
from padcli._fold.constant_folding import ConstantFolder
from padcli._fold.lookahead import upstream
from padcli._fold.simplify.blocks import (
    BLOCK_BYTES,
    Operand,
    Rows,
    evaluate_in_blocks,
    has_large_rows,
)
from padcli._fold.simplify.last_bit import LastBit, looks_exact
from padcli._fold.state import FOLDED_OP_OF, Fold, Reason
from padcli._io.tensors import to_array
from padcli._ir.core import Node, Value
from padcli._ir.fact import constant_fact
from padcli._rewrite.constants import can_store
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import DATA_TYPES, Array, numpy_dtype, stored_size
from padcli.errors import InvalidOperationError, UndefinedResultError


class ChainFolder(ConstantFolder):
    """Computes small results as the pass meets them, and large ones after it.

    Only the last value of a chain is stored. The nodes before it then go as dead code.
    """

    evaluators = ALL_EVALUATORS

    def __init__(self, fold: Fold) -> None:
        super().__init__(fold)
        self._constant_nodes: list[Node] = []  # in running order
        self._is_pass_over = False
        self._is_freed: dict[Value, bool] = {}
        self._last_bit = LastBit()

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

    def _compute(self, node: Node) -> None:
        """What a Where does not choose may be undefined, as the Cast of Log(0) is in T5."""
        has_failed = [value in self._failed for value in node.inputs]
        if node.op == "Where" and any(has_failed) and not has_failed[0]:
            with contextlib.suppress(*EVALUATION_ERRORS):
                self._evaluate_chosen(node)
                return
        super()._compute(node)

    def _evaluate_chosen(self, node: Node) -> None:
        room, output = self.fold.max_growth + self._credit(node.operand(0)), node.output
        if not _element_count(output) or _proven_bytes(output) > room:
            raise TooLargeError(room)
        shape = [size or 0 for size in output.shape or ()]
        condition = np.broadcast_to(self._read(node.operand(0), room), shape)
        result = np.empty(condition.shape, numpy_dtype(output.dtype))
        for branch, is_chosen in ((1, condition), (2, ~condition)):
            if is_chosen.any():
                result[is_chosen] = self._elements(node.operand(branch), is_chosen, room)
        self._keep(output, result)

    def _elements(self, value: Value, is_wanted: Array, room: int) -> Array:
        """Some elements of a value whose evaluation as a whole may have failed."""

        def sources(step: Value) -> list[Value]:
            if step not in self._failed or step.producer is None:
                return []
            if step.producer.op not in ALL_ELEMENTWISE and step.producer.op != "Cast":
                raise UndefinedResultError("its elements cannot be computed one by one")
            return [operand for operand in step.producer.inputs if operand]

        found: dict[Value | None, Array | None] = {None: None}
        for step in upstream([value], sources):
            if step in self._failed and (node := step.producer):
                if node.op in ROUNDED or node.op in self.fold.rewriter.analysis.unevaluated_ops:
                    raise UndefinedResultError("it was left for another reason")
                arrays = [found[operand] for operand in node.inputs]
                (found[step],) = evaluate(node, arrays, room, ALL_EVALUATORS)
            elif (whole := self._read(step, room)).size == 1:
                found[step] = whole.reshape(())
            else:
                found[step] = np.broadcast_to(whole, is_wanted.shape)[is_wanted]
        return np.asarray(found[value])

    def _evaluate(self, node: Node, max_bytes: int) -> None:
        # An evaluator that gives a view, as Transpose does, never asks for room.
        if (size := sum(_proven_bytes(value) for value in node.outputs if value)) > max_bytes:
            raise TooLargeError(size)
        if not self._evaluate_in_blocks(node, max_bytes):
            super()._evaluate(node, max_bytes)
        why = self._last_bit.why_it_matters(node)
        if why is None or looks_exact(self._read(node.output, 0)):
            return
        if not self.fold.rewriter.try_caveat(node, Caveat.KERNEL, why):
            self._computed.pop(node.output, None)
            node.output.fact = node.output.fact.type_only
            raise UndefinedResultError(f"with --strict, since {why}")

    def _evaluate_type_only(self, node: Node, max_bytes: int) -> bool:
        """Never: a trial conversion may follow, and read the results. A large node just stays."""
        if sum(map(self._bytes, filter(None, operands_of(node)))) > BLOCK_BYTES:
            raise UndefinedResultError("it may fold, but only its large input can tell")
        return False

    def _evaluate_in_blocks(self, node: Node, max_bytes: int) -> bool:
        weights, values = self.fold.model.weights, operands_of(node)
        large = {v: t for v in values if v and has_large_rows(t := self._tensor(v), weights)}
        if not large or node.op in FOLDED_OP_OF or self.fold.is_dry_run:
            return False
        operands: list[Operand] = []
        for value in values:
            tensor = large.get(value) if value else None
            if isinstance(tensor, TensorProto):
                operands.append(Rows(tensor, weights))
            else:
                operands.append(self._read(value, max_bytes) if value else None)
        results = evaluate_in_blocks(node, operands)
        for value, result in zip(filter(None, node.outputs), results or (), strict=False):
            if math.prod(result.dims) <= SMALL:
                value.fact = constant_fact(to_array(result, weights))
            else:
                self._computed[value] = result
        return results is not None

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
