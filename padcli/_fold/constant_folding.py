"""Replace nodes by constants, together with the chains of constant nodes behind them.

Small values are known as soon as the loop passes them. Larger ones are only noted as pending, and
are computed, one node at a time and onto disk, when a Pad, CenterCropPad or Cast needs them.
"""

from __future__ import annotations

import math

from onnx import SparseTensorProto, TensorProto

from padcli._analysis.constants import PROPAGATED_OPS, SMALL, is_well_formed, small_constant
from padcli._analysis.evaluators import (
    EVALUATION_ERRORS,
    EVALUATORS,
    evaluate,
    held_bytes,
    operands_of,
    tensor_bytes,
)
from padcli._analysis.kernels.call import TooLargeError, fits_an_array
from padcli._fold.lookahead import upstream
from padcli._fold.pads import amount_inputs
from padcli._fold.state import FOLDED_OP_OF, Fold, Reason
from padcli._fold.streaming import stream
from padcli._fold.validate import reject
from padcli._io.tensors import from_array, sparse_to_array, to_array
from padcli._ir.constants import is_constant, read_constant, stored_tensor, stored_type
from padcli._ir.core import Node, Value
from padcli._ir.fact import constant_fact
from padcli._rewrite.constants import can_store
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import DATA_TYPES, Array, dtype_name
from padcli.errors import InvalidOperationError, UndefinedResultError


class ConstantFolder:
    """Tracks which values follow from constants alone, and computes those that a fold needs."""

    evaluators = EVALUATORS

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self.pending: set[Value] = set()  # these follow from constants alone, but are not known
        self._computed: dict[Value, TensorProto] = {}
        self._failed: dict[Value, tuple[Node, Reason]] = {}  # with the node at fault

    def note(self, node: Node) -> None:
        """Take in a node that is not itself to be folded, once it has been analysed."""
        if node.output.const_value is None:
            if node.op in EVALUATORS and self.has_constant_operands(node) and is_well_formed(node):
                self.pending.update(filter(None, node.outputs))
        elif not self.fold.results.keys().isdisjoint(node.inputs) and self.store_known(node):
            self.fold.rewrites["Constant chain folded"] += 1

    def note_excluded(self, node: Node) -> None:
        if self.has_constant_operands(node):
            folded_op = FOLDED_OP_OF[node.op]
            self.pending.add(node.output)
            reason = Reason(f"--ops leaves out {folded_op}", f"add {folded_op} to --ops")
            self._failed[node.output] = node, reason

    def has_constant_operands(self, node: Node) -> bool:
        for value in operands_of(node):
            if value is None or value.const_value is not None or value in self.pending:
                continue
            if (value.producer and value.producer.op != "Constant") or not is_constant(value):
                return False
        return True

    def store_known(self, node: Node) -> bool:
        """Replace a node whose outputs are known or computed, if its place can hold them."""
        outputs = [value for value in node.outputs if value and value.is_used]
        if not outputs:
            return False
        for value in outputs:
            if not can_store(node, value.dtype):
                kind = dtype_name(value.dtype)
                self.fold.reasons[node] = Reason(f"a function cannot store {kind} at its opset")
                return False
        if node.op in FOLDED_OP_OF and _widens_quantized_weights(node):
            old, new = dtype_name(node.operand(0).dtype), dtype_name(node.output.dtype)
            self.fold.rewriter.try_caveat(node, Caveat.WEIGHTS_GROW, f"{old} is stored as {new}")
        self.fold.store(node, [self._result(value) for value in node.outputs])
        self.pending.difference_update(outputs)
        return True

    def _result(self, value: Value | None) -> TensorProto:
        if value is None or not value.is_used:
            return TensorProto()
        if value.const_value is not None:
            return from_array(value.const_value, weights=self.fold.model.weights)
        return self._computed.pop(value)

    def fold_constant(self, node: Node) -> bool:
        """Fold a Pad, CenterCropPad or Cast whose operands are all constant or pending."""
        self.pending.add(node.output)
        if self.resolve(node.output, node):
            return self.store_known(node)
        return False

    def contents(self, value: Value, needed_by: Node, max_elements: int) -> Array | None:
        """Those of a value that is constant or pending, and no larger than that."""
        if value.const_value is not None:
            return value.const_value
        if value in self.pending and not self.resolve(value, needed_by):
            return None
        limit = SMALL if self.fold.is_dry_run else max_elements
        tensor = self._computed.get(value)
        if tensor is None:
            return read_constant(value, limit)
        return (
            to_array(tensor, self.fold.model.weights) if math.prod(tensor.dims) <= limit else None
        )

    def resolve_parameters(self, node: Node) -> bool:
        """Compute the amounts, fill and axes that are pending. True if there were any."""
        waiting = [value for value in operands_of(node)[1:] if value and value in self.pending]
        for value in waiting:
            self.resolve(value, node)
        return bool(waiting)

    def store_parameters(self, node: Node) -> None:
        """Make the amounts, fill and axes stored constants wherever they are known."""
        for value in operands_of(node)[1:]:
            if value is None or value.const_value is None or value.producer is None:
                continue
            if value.producer.op != "Constant" and self.store_known(value.producer):
                self.fold.rewrites["Constant chain folded"] += 1

    def store_parts_of_amounts(self) -> None:
        """Where amounts stay computed at run time, fold the parts of them that are constant."""
        seen: set[Value] = set()
        stack = [v for n in self.fold.remaining if n.is_alive for v in _amounts(n)]
        while stack:
            value = stack.pop()
            node = value.producer
            if value in seen or node is None or node.standard_op not in PROPAGATED_OPS:
                continue
            seen.add(value)
            if value.const_value is None:
                if node.op in EVALUATORS:
                    stack.extend(filter(None, operands_of(node)))
            elif self.store_known(node):
                self.fold.rewrites["Constant chain folded"] += 1

    def resolve(self, value: Value, needed_by: Node) -> bool:
        """Compute a pending value for `needed_by`, or record why that node has to stay."""
        for step in upstream([value], self._unresolved_operands):
            if self._is_unresolved(step) and step.producer:
                self._compute(step.producer)
                if step.const_value is not None and step.producer is not needed_by:
                    self.fold.has_converged = False  # nodes already passed may make use of it
        if value not in self._failed:
            return True
        culprit, reason = self._failed[value]
        if culprit is not needed_by:
            reason = reason._replace(text=f"it needs the result of a {culprit.op}: {reason.text}")
        self.fold.reasons[needed_by] = reason
        return False

    def _is_unresolved(self, value: Value) -> bool:
        is_done = value.const_value is not None or value in self._computed or value in self._failed
        return value in self.pending and not is_done

    def _unresolved_operands(self, value: Value) -> list[Value]:
        if not self._is_unresolved(value) or value.producer is None:
            return []
        return [v for v in operands_of(value.producer) if v and self._is_unresolved(v)]

    def _compute(self, node: Node) -> None:
        operands = list(dict.fromkeys(filter(None, operands_of(node))))
        failure = next((self._failed[v] for v in operands if v in self._failed), None)
        if failure is None:
            held = sum(map(self._credit, operands))
            try:
                self._evaluate(node, held + self.fold.max_growth)
                return
            except EVALUATION_ERRORS as error:
                failure = node, self._reason(node, error, held)
        self._failed.update(dict.fromkeys(filter(None, node.outputs), failure))

    def _credit(self, operand: Value) -> int:
        """The bytes that a result may take in place of this operand."""
        return self._bytes(operand)

    def _reason(self, node: Node, error: Exception, held: int) -> Reason:
        if isinstance(error, TooLargeError):
            text = "the result would outgrow its inputs by more than the cap"
            return Reason(text, growth=error.size - held)
        if isinstance(error, InvalidOperationError):
            return reject(self.fold, node, str(error))
        return Reason(str(error))

    def _evaluate(self, node: Node, max_bytes: int) -> None:
        weights, operands = self.fold.model.weights, operands_of(node)
        if self.fold.is_dry_run and self._evaluate_type_only(node, max_bytes):
            return
        first = self._tensor(node.operand(0))
        if node.op in FOLDED_OP_OF and isinstance(first, TensorProto) and weights.blob(first):
            parameters = [self._read(value, max_bytes) if value else None for value in operands[1:]]
            if (streamed := stream(node, first, parameters, max_bytes)) is not None:
                self._computed[node.output] = streamed
                return
        read = {value: self._read(value, max_bytes) for value in dict.fromkeys(operands) if value}
        arrays = [read[value] if value else None for value in operands]
        results = evaluate(node, arrays, max_bytes, self.evaluators)
        del read, arrays
        for value, result in zip(node.outputs, results, strict=True):
            if value is not None:
                self._keep(value, result)

    def _keep(self, value: Value, result: Array) -> None:
        if result.size <= SMALL:
            value.fact = constant_fact(result.copy())  # a view would keep its large source alive
        else:
            self._computed[value] = from_array(result, weights=self.fold.model.weights)
            value.fact = stored_type(self._computed[value])

    def _evaluate_type_only(self, node: Node, max_bytes: int) -> bool:
        """Give large results a type and a size but no data, and take them to be defined."""
        operands, outputs = filter(None, operands_of(node)), list(filter(None, node.outputs))
        if all(small_constant(value) is not None for value in operands):
            return False
        for value in outputs:
            sizes = [size for size in value.shape or () if size is not None]
            if len(sizes) != value.rank or math.prod(sizes) <= SMALL:
                raise UndefinedResultError("it may fold, but only its large input can tell")
            empty = TensorProto(data_type=value.dtype, dims=sizes)
            if tensor_bytes(empty) > max_bytes:
                raise TooLargeError(tensor_bytes(empty))
            self._computed[value] = empty
        return True

    def _tensor(self, value: Value) -> TensorProto | SparseTensorProto | None:
        return self._computed[value] if value in self._computed else stored_tensor(value)

    def _bytes(self, value: Value) -> int:
        tensor = self._tensor(value)
        return held_bytes(value) if tensor is None else tensor_bytes(tensor)

    def _read(self, value: Value, max_bytes: int) -> Array:
        if value.const_value is not None:
            return value.const_value
        tensor = self._tensor(value)
        assert tensor is not None
        if isinstance(tensor, SparseTensorProto):
            dense = TensorProto(data_type=tensor.values.data_type, dims=tensor.dims)
            if (size := tensor_bytes(dense) or 2 * math.prod(tensor.dims)) > max_bytes:
                raise TooLargeError(size)
        if not fits_an_array(tensor.dims):
            raise UndefinedResultError("its shape is beyond what an array can have")
        if isinstance(tensor, SparseTensorProto):
            return sparse_to_array(tensor, self.fold.model.weights)
        return to_array(tensor, self.fold.model.weights)


def _widens_quantized_weights(node: Node) -> bool:
    old, new = DATA_TYPES.get(node.operand(0).dtype), DATA_TYPES.get(node.output.dtype)
    if not (old and new and old.kind in ("int", "uint") and old.bits <= 8 < new.bits):
        return False
    return math.prod(size or 0 for size in node.output.shape or ()) > SMALL


def _amounts(node: Node) -> list[Value]:
    return amount_inputs(node) if node.op in ("Pad", "CenterCropPad") else []
