"""RNN, GRU and LSTM as a copy of their cell for each step."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto

from padcli._analysis.infer import type_sources
from padcli._io.utf8 import set_text
from padcli._ir.core import Node, Value
from padcli._ir.fact import tensor_type
from padcli._legalize.extensions import FLOAT, FLOATS, INT, STRING, STRINGS, check_rank, extension
from padcli._legalize.quantized_floats import CAVEATS, note_lost_quantization, note_unquantizable
from padcli._legalize.recurrent_cell import (
    QUANTIZED_LSTM,
    Cell,
    State,
    direction_count,
    working_dtype,
)
from padcli._legalize.require import constant_of, require_dtype, require_size
from padcli._rewrite.derived import beside
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, expansion
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import numpy_dtype

MAX_STEPS = 2048
_STEPS_IN_A_TRIAL = 2  # the others need the same operators
_SWAP = [1, 0, 2]
_CAVEATS = (*CAVEATS, Caveat.EMPTY, Caveat.KERNEL)
_QUANTIZED_FORM = (
    "x w r bias? sequence_lens? initial_h? initial_c? p? w_scale w_zero_point r_scale r_zero_point",
    {
        **{"activation_alpha": FLOATS, "activation_beta": FLOATS, "activations": STRINGS},
        **{"clip": FLOAT, "direction": STRING, "hidden_size": INT, "input_forget": INT},
    },
)

# Takes the projected input as [steps, batch, gates] and the first state, and whether to go from
# the last step. Gives the hidden states in the order of the input, and the last state.
Run = Callable[[Cell, Value, State, bool], tuple[Value, State]]


@expansion("GRU LSTM RNN", caveats=_CAVEATS)
@extension(QUANTIZED_LSTM, *_QUANTIZED_FORM, caveats=_CAVEATS)
def unrolled(b: Rewriter, node: Node) -> Outputs:
    """Becomes MatMul and arithmetic for each step. The length must be fixed."""
    time_axis = 1 if node.get("layout", 0) else 0
    steps = require_size(node.operand(0), time_axis, "it is unrolled along its sequence")
    if not 0 < steps <= MAX_STEPS:
        raise CannotConvertError(f"it has {steps} steps, and padcli unrolls 1 to {MAX_STEPS}")
    lengths = _varying_lengths(b, node, steps)

    def run(cell: Cell, projected: Value, state: State, is_reversed: bool) -> tuple[Value, State]:
        hidden: list[Value] = []
        for step in reversed(range(steps)) if is_reversed else range(steps):
            if b.is_trial and len(hidden) >= _STEPS_IN_A_TRIAL:
                hidden.append(hidden[-1])
                continue
            following = cell.step(b.add("Gather", projected, b.ints(step), axis=0), state)
            if lengths is None:
                state = following
                hidden.append(state[0])
            else:
                shown, state = _masked(b, _is_running(b, lengths, step), following, state)
                hidden.append(shown)
        if lengths is not None:  # a sequence of no steps ends in zeros, as in ONNX Runtime
            state = [b.add("Mul", part, _is_running(b, lengths, 0)) for part in state]
        return _joined(b, hidden[::-1] if is_reversed else hidden, 0), state

    return _both_directions(b, node, run)


def _varying_lengths(b: Rewriter, node: Node, steps: int | None) -> Value | None:
    """`sequence_lens` as a floating column, unless every sequence is known to be whole."""
    x, lengths = node.operand(0), node.input(4)
    known = constant_of(lengths)
    if lengths is None or (known is not None and (known == steps).all()):
        return None
    if node.op == QUANTIZED_LSTM:
        raise CannotConvertError("its sequence_lens decides which rows set the scales")
    for caveat in (Caveat.NAN, Caveat.INFINITY):
        b.caveat(caveat, "the padding after a short sequence reaches the results", x)
    return b.unsqueeze(b.cast(lengths, working_dtype(x.dtype)), 1)


def _is_running(b: Rewriter, lengths: Value, step: int) -> Value:
    """1 for each sequence that has this step, and else 0."""
    left = b.add("Sub", lengths, b.scalar_like(step, lengths))
    return b.add("Clip", left, b.scalar_like(0, lengths), b.scalar_like(1, lengths))


def _masked(b: Rewriter, mask: Value, following: State, state: State) -> tuple[Value, State]:
    """A sequence that has ended shows zeros, and keeps its state."""
    has_ended = b.add("Sub", b.scalar_like(1, mask), mask)
    shown = [b.add("Mul", part, mask) for part in following]
    kept = [b.add("Mul", part, has_ended) for part in state]
    return shown[0], [b.add("Add", new, old) for new, old in zip(shown, kept, strict=True)]


def _joined(b: Rewriter, parts: list[Value], axis: int) -> Value:
    return parts[0] if len(parts) == 1 else b.add("Concat", *parts, axis=axis)


def _blank(b: Rewriter, cell: Cell, batch: Value) -> Value:
    if batch.const_value is None:
        return b.add("Expand", b.scalar(0, cell.dtype), b.vector(batch, cell.size))
    return b.constant(np.zeros((batch.const_value.item(), cell.size), numpy_dtype(cell.dtype)))


def _both_directions(b: Rewriter, node: Node, run: Run) -> Outputs:
    dtype, is_batch_first = require_dtype(node.operand(0), node.input(3)), node.get("layout", 0)
    working = working_dtype(dtype)
    check_rank(node.operand(0), 3)
    if node.op == QUANTIZED_LSTM:
        note_lost_quantization(b)
        note_unquantizable(b, node.operand(0), is_dynamic=True)
        if node.operand(0).size_of(1) != 1:
            b.caveat(Caveat.KERNEL, "ONNX Runtime gives each thread's share of a batch its scale")
    b.caveat(Caveat.EMPTY, "a Reshape cannot split the steps of an empty batch", node.operand(0))

    def time_first(value: Value) -> Value:
        wide = b.cast(value, working)
        return b.add("Transpose", wide, perm=_SWAP) if is_batch_first else wide

    x = time_first(node.operand(0))
    given = [node.input(5), node.input(6)] if node.op.endswith("LSTM") else [node.input(5)]
    firsts = [value and time_first(value) for value in given]
    steps, batch, rows = b.size(x, 0), b.size(x, 1), b.reshape(x, -1, b.size(x, 2))
    sequences, lasts = [], []
    for direction in range(direction_count(node)):
        cell = Cell(b, node, direction, working)
        state = [
            b.add("Gather", first, b.ints(direction), axis=0) if first else _blank(b, cell, batch)
            for first in firsts
        ]
        projected = b.reshape(cell.project(rows), steps, batch, cell.width)
        is_reversed = direction == 1 or node.get("direction") == "reverse"
        hidden, state = run(cell, projected, state, is_reversed)
        sequences.append(b.reshape(hidden, steps, 1, batch, cell.size))
        lasts.append([b.reshape(part, 1, batch, cell.size) for part in state])
    results = [_joined(b, sequences, 1)]
    results += [_joined(b, list(parts), 0) for parts in zip(*lasts, strict=True)]
    if is_batch_first:
        orders = [[2, 0, 1, 3], _SWAP, _SWAP]
        results = [b.add("Transpose", y, perm=p) for y, p in zip(results, orders, strict=False)]
    return [b.cast(result, dtype) for result in results]


@extension(QUANTIZED_LSTM, *_QUANTIZED_FORM, caveats=_CAVEATS)
def scanned(b: Rewriter, node: Node) -> Outputs:
    """For a length that is not fixed, becomes a Scan. LSTM would not quantise each state."""
    _varying_lengths(b, node, node.operand(0).size_of(0))

    def run(cell: Cell, projected: Value, state: State, is_reversed: bool) -> tuple[Value, State]:
        *lasts, hidden = outputs = [b.new_value("scanned") for _ in range(3)]
        directions = [int(is_reversed)]
        scan = b.add_node(
            "Scan",
            [*state, projected],
            outputs,
            body=_empty_body(b, cell),
            num_scan_inputs=1,
            scan_input_directions=directions,
            scan_output_directions=directions,
        )
        body = scan.subgraphs[0]
        type_sources(body)
        ends, first_added, opset = list(body.nodes()), len(b.added), b.opset
        with beside(b, ends[0]):
            b.opset = opset
            following = cell.step(body.inputs[2], body.inputs[:2])
            for end, value in zip(ends, [*following, following[0]], strict=True):
                b.at(end).set_inputs(value)
        del b.added[first_added:]  # they are legalised with the Scan that holds them
        return hidden, lasts

    return _both_directions(b, node, run)


def _empty_body(b: Rewriter, cell: Cell) -> GraphProto:
    """From two states and a row to two states and a row, with an Identity before each output."""
    body = GraphProto(name="step")
    for role, width in (("hidden", cell.size), ("cell", cell.size), ("row", cell.width)):
        given, result = b.model.new_name(role), b.model.new_name(f"next_{role}")
        for info, name, size in (
            (body.input.add(), given, width),
            (body.output.add(), result, cell.size),
        ):
            set_text(info, "name", [name])
            info.type.CopyFrom(tensor_type(TensorProto.FLOAT, (None, size)).proto)
        identity = NodeProto(op_type="Identity")
        set_text(identity, "input", [given])
        set_text(identity, "output", [result])
        body.node.append(identity)
    return body
