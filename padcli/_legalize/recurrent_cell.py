"""One step of an RNN, a GRU or an LSTM, in one direction, as plain operators."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from onnx import TensorProto

from padcli._ir.constants import is_constant, read_constant
from padcli._ir.core import Node, Value
from padcli._legalize.activation_functions import PARAMETERS, activation
from padcli._legalize.quantized_floats import as_floats, centred, note_growth
from padcli._legalize.require import require_size
from padcli._legalize.rules.quantized_products import dynamic_product
from padcli._rewrite.derived import derived_weights
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError
from padcli._spec.dtypes import Array

QUANTIZED_LSTM = "DynamicQuantizeLSTM"
_DEFAULT_ACTIVATIONS = {
    "RNN": ["Tanh"],
    "GRU": ["Sigmoid", "Tanh"],
    "LSTM": ["Sigmoid", "Tanh", "Tanh"],
    QUANTIZED_LSTM: ["Sigmoid", "Tanh", "Tanh"],
}
_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4, QUANTIZED_LSTM: 4}
_HAS_AGREED_DEFAULTS = ("Elu", "HardSigmoid", "LeakyRelu")  # in ONNX and in ONNX Runtime
_ACTIVATION_NAMES = {name.lower(): name for name in PARAMETERS if name not in ("Clip", "Selu")}

State = list[Value]  # the hidden state, and for an LSTM the cell state


class _Activation(NamedTuple):
    """An activation with its parameters."""

    name: str
    alpha: float | None
    beta: float | None


class _Matrix(NamedTuple):
    """The right factor of a product. Quantised weights are centred, and have a scale."""

    weights: Value
    scale: Value | None = None


def direction_count(node: Node) -> int:
    direction = node.get("direction", "forward")
    if direction not in ("forward", "reverse", "bidirectional"):
        raise CannotConvertError(f"it has the unknown direction {direction}")
    return 2 if direction == "bidirectional" else 1


def hidden_size(node: Node) -> int:
    axis = 1 if node.op == QUANTIZED_LSTM else 2
    size: int = node.get("hidden_size") or require_size(
        node.operand(2), axis, "it has no hidden_size"
    )
    if size <= 0:
        raise CannotConvertError("its hidden_size is not a positive number")
    return size


def _activations(node: Node) -> Iterator[_Activation]:
    """Of all directions. Each takes the next of the parameters that it has."""
    defaults = _DEFAULT_ACTIVATIONS[node.op] * direction_count(node)
    names = (node.get("activations") or defaults)[: len(defaults)]
    if len(names) < len(defaults):
        raise CannotConvertError("it names too few activations")
    alphas, betas = (iter(node.get(f"activation_{key}", ())) for key in ("alpha", "beta"))
    for index, given in enumerate(names):
        name = _ACTIVATION_NAMES.get(given.lower())
        if name is None:
            raise CannotConvertError(f"padcli has no rule for its activation {given}")
        count = len(PARAMETERS[name])
        numbers = [next(source, None) for source in (alphas, betas)[:count]]
        if node.op == "RNN":  # ONNX Runtime takes them by direction there, and has no defaults
            lists = [node.get(f"activation_{key}", ()) for key in ("alpha", "beta")[:count]]
            is_agreed = [[number] for number in numbers] == [x[index : index + 1] for x in lists]
        else:
            is_agreed = None not in numbers or name in _HAS_AGREED_DEFAULTS
        if not is_agreed:
            raise CannotConvertError(f"runtimes do not agree on the parameters of its {name}")
        yield _Activation(name, *[*numbers, None, None][:2])


class Cell:
    """The weights of one direction, cut and transposed once for all steps."""

    def __init__(self, b: Rewriter, node: Node, direction: int, dtype: int) -> None:
        self.b, self.node, self.direction, self.dtype = b, node, direction, dtype
        self.size = size = hidden_size(node)
        self.width = width = _GATES[node.op] * size
        count = len(_DEFAULT_ACTIVATIONS[node.op])
        self._activations = list(_activations(node))[direction * count :][:count]
        self._input = self._matrix(1, 0, width)
        self._input_bias = self._vector(3, 0, width)
        self._peepholes = [self._vector(7, start, start + size) for start in (0, size, 2 * size)]
        # A GRU's last gate sees the state through the reset gate.
        ends = (2 * size, width) if node.op == "GRU" else (width,)
        parts = list(zip((0, *ends), ends, strict=False))
        self._recurrent = [self._matrix(2, start, end) for start, end in parts]
        self._biases = [self._vector(3, width + start, width + end) for start, end in parts]

    def _rows(self, value: Value, start: int, end: int, *, transposed: bool = False) -> Value:
        """Of this direction's part of an input."""
        b, shape = self.b, value.shape or ()
        if not is_constant(value):
            rows = b.slice(self._own(b.cast(value, self.dtype)), 0, start, end)
            return b.add("Transpose", rows, perm=[1, 0]) if transposed else rows
        fits = len(shape) == 2 + transposed and shape[0] == direction_count(self.node)
        if not fits or (shape[1] or 0) < end:
            raise CannotConvertError("its weights do not fit its hidden_size and direction")

        def compute() -> Array:
            array = read_constant(value)
            assert array is not None
            return array[self.direction, start:end].T.copy()

        note_growth(b, value, self.dtype)
        sizes = [*(size or 0 for size in shape[2:]), end - start]
        key = ("rows", value, self.direction, start, end, self.dtype)
        return derived_weights(b, key, self.dtype, sizes, compute)

    def _own(self, value: Value) -> Value:
        return self.b.add("Gather", value, self.b.ints(self.direction), axis=0)

    def _vector(self, index: int, start: int, end: int) -> Value | None:
        value = self.node.input(index)
        return value and self._rows(value, start, end)

    def _matrix(self, index: int, start: int, end: int) -> _Matrix:
        b, node = self.b, self.node
        if node.op != QUANTIZED_LSTM:
            return _Matrix(self._rows(node.operand(index), start, end, transposed=True))
        weights, scale, zero = (node.operand(i) for i in (index, 6 + 2 * index, 7 + 2 * index))
        own_zero = self._own_weights(zero)
        return _Matrix(centred(b, self._own_weights(weights), own_zero), self._own_weights(scale))

    def _own_weights(self, value: Value) -> Value:
        if not is_constant(value):
            return self._own(as_floats(self.b, value))
        direction, (count, *shape) = self.direction, value.shape or (0,)
        if count != direction_count(self.node):
            raise CannotConvertError("its weights do not fit its direction")

        def compute() -> Array:
            array = read_constant(value)
            assert array is not None
            return array[direction, ...]

        sizes = [size or 0 for size in shape]
        return derived_weights(self.b, ("part", value, direction), value.dtype, sizes, compute)

    def _product(self, x: Value, matrix: _Matrix, bias: Value | None) -> Value:
        if matrix.scale is not None:
            return dynamic_product(self.b, x, matrix.weights, matrix.scale, bias)
        product = self.b.add("MatMul", x, matrix.weights)
        return self.b.add("Add", product, bias) if bias else product

    def project(self, rows: Value) -> Value:
        """What the input adds to the gates, for the rows of all steps at once."""
        return self._product(rows, self._input, self._input_bias)

    def step(self, projected: Value, state: State) -> State:
        fed_back = self._product(state[0], self._recurrent[0], self._biases[0])
        if self.node.op == "GRU":
            return [self._gru(projected, fed_back, state[0])]
        gates = self.b.add("Add", projected, fed_back)
        return [self._gate(0, gates)] if self.node.op == "RNN" else self._lstm(gates, state[1])

    def _gate(self, index: int, x: Value, *, is_clipped: bool = True) -> Value:
        b, limit = self.b, self.node.get("clip")
        if limit is not None and is_clipped:
            x = b.add("Clip", x, b.scalar(-limit, self.dtype), b.scalar(limit, self.dtype))
        name, alpha, beta = self._activations[index]
        return activation(b, name, x, alpha, beta)

    def _split(self, x: Value, *counts: int) -> list[Value]:
        """Into parts of so many gates."""
        parts = [self.b.new_value("gate") for _ in counts]
        sizes = self.b.ints(count * self.size for count in counts)
        self.b.add_node("Split", [x, sizes], parts, axis=1)
        return parts

    def _gru(self, projected: Value, fed_back: Value, hidden: Value) -> Value:
        b = self.b
        of_gates, of_candidate = self._split(projected, 2, 1)
        update, reset = self._split(self._gate(0, b.add("Add", of_gates, fed_back)), 1, 1)
        matrix, bias = self._recurrent[1], self._biases[1]
        if self.node.get("linear_before_reset", 0):
            recalled = b.add("Mul", reset, self._product(hidden, matrix, bias))
        else:
            recalled = self._product(b.add("Mul", reset, hidden), matrix, bias)
        candidate = self._gate(1, b.add("Add", of_candidate, recalled))
        renewed = b.add("Mul", b.add("Sub", b.scalar(1, self.dtype), update), candidate)
        return b.add("Add", renewed, b.add("Mul", update, hidden))

    def _lstm(self, gates: Value, cell: Value) -> State:
        b = self.b

        def gate(x: Value, peephole: Value | None, seen: Value) -> Value:
            return self._gate(0, b.add("Add", x, b.add("Mul", seen, peephole)) if peephole else x)

        of_input, of_output, of_forget, of_candidate = self._split(gates, 1, 1, 1, 1)
        input_peephole, output_peephole, forget_peephole = self._peepholes
        admitted = gate(of_input, input_peephole, cell)
        if self.node.get("input_forget", 0):
            kept = b.add("Sub", b.scalar(1, self.dtype), admitted)
        else:
            kept = gate(of_forget, forget_peephole, cell)
        gained = b.add("Mul", admitted, self._gate(1, of_candidate))
        cell = b.add("Add", b.add("Mul", kept, cell), gained)
        shown = gate(of_output, output_peephole, cell)
        return [b.add("Mul", shown, self._gate(2, cell, is_clipped=False)), cell]


def working_dtype(dtype: int) -> int:
    """16-bit floats are computed in float, as runtimes do: a state would gather their errors."""
    return dtype if dtype == TensorProto.DOUBLE else TensorProto.FLOAT
