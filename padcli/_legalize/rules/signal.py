"""DFT, STFT and the window functions."""

from __future__ import annotations

import math

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Node, Value
from padcli._legalize.require import (
    constant_of,
    counted_from_front,
    require_dtype,
    require_ints,
    require_rank,
    require_size,
)
from padcli._legalize.rules.function_body import by_function_body
from padcli._rewrite.derived import derived_weights
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade, expansion, upgrade
from padcli._spec.caveats import Caveat
from padcli._spec.dtypes import Array

_OLD_HAMMING = (float(np.float32(25 / 46)), float(np.float32(21 / 46)))
_MAX_KERNEL_ELEMENTS = 1 << 27  # a frame of 8,192 has 2**26
_NOTABLE_KERNEL_ELEMENTS = 1 << 16


@upgrade("DFT", to=20)
def dft_17_20(b: Rewriter, node: Node) -> None:
    """`axis` becomes an input, which is always given because its default moved."""
    b.set_inputs(node.operand(0), node.input(1), b.ints(b.take("axis", 1)))


@upgrade("HammingWindow", to=29)
def hamming_window_17_29(b: Rewriter, node: Node) -> None:
    """Writes out the old coefficients, which are not the new defaults."""
    b.set(alpha=25 / 46, beta=21 / 46)


@downgrade("DFT", below=20)
def dft_20_17(b: Rewriter, node: Node) -> None:
    """A constant axis becomes an attribute, written out since the default differs."""
    x, given = node.operand(0), node.input(2)
    axis = require_ints(given, "axis")[0] if given else -2
    b.set(axis=counted_from_front(axis, require_rank(x)) if x.rank else axis)
    b.set_inputs(x, node.input(1))


@downgrade("HammingWindow", below=29)
def hamming_29_17(b: Rewriter, node: Node) -> Outputs:
    """Coefficients other than the old constants need the function body."""
    if (node.get("alpha"), node.get("beta")) != _OLD_HAMMING:
        return by_function_body(b, node)
    b.set(alpha=None, beta=None)
    return None


@expansion("STFT", caveats=[Caveat.INFINITY, Caveat.WEIGHTS_GROW])
def stft(b: Rewriter, node: Node) -> Outputs:
    """Becomes a strided Conv. The step and the length of a frame must be constant."""
    signal, window, dtype = node.operand(0), node.input(2), require_dtype(node.operand(0))
    if dtype == TensorProto.DOUBLE:
        raise CannotConvertError("its data is double, for which runtimes have no Conv")
    step, length = _one_count(node.operand(1), "frame_step"), _frame_length(node)
    x = b.cast(signal, TensorProto.FLOAT)
    if require_rank(signal) == 2:  # ONNX Runtime takes real data without the last axis
        x, parts = b.unsqueeze(x, 1), 1
    else:
        parts = require_size(signal, 2, "its last axis says whether the data is complex")
        x = b.add("Transpose", x, perm=[0, 2, 1])
    is_onesided = node.get("onesided", 1)
    if parts not in (1, 2) or (parts == 2 and is_onesided):
        raise CannotConvertError("its data must be real, or complex with onesided=0")
    bins = length // 2 + 1 if is_onesided else length
    b.caveat(Caveat.INFINITY, "a frame that holds an infinity gives NaN in other bins", signal)
    kernel = _fourier_kernel(b, window, (2 * bins, parts, length))
    spectra = b.add("Conv", x, kernel, kernel_shape=[length], strides=[step])
    return b.cast(b.reshape(b.add("Transpose", spectra, perm=[0, 2, 1]), 0, 0, bins, 2), dtype)


def _one_count(value: Value, name: str) -> int:
    numbers = require_ints(value, name)
    if len(numbers) != 1 or numbers[0] <= 0:
        raise CannotConvertError(f"its {name} is not one positive number")
    return numbers[0]


def _frame_length(node: Node) -> int:
    window, given = node.input(2), node.input(3)
    length = window and window.size_of(0)
    if given is not None and (length is None or constant_of(given) is not None):
        stated = _one_count(given, "frame_length")
        if length not in (None, stated):
            raise CannotConvertError("its window is not as long as its frame_length")
        return stated
    if window is None:
        raise CannotConvertError("it has neither a window nor a frame_length")
    return require_size(window, 0, "its window gives the length of a frame")


def _fourier_kernel(b: Rewriter, window: Value | None, shape: tuple[int, int, int]) -> Value:
    """Two filters for each bin, which give its real and its imaginary part."""
    filters, parts, length = shape
    if not 0 < math.prod(shape) <= _MAX_KERNEL_ELEMENTS:
        raise CannotConvertError(f"a frame of {length} does not fit a table of sines")
    if math.prod(shape) >= _NOTABLE_KERNEL_ELEMENTS:
        b.caveat(Caveat.WEIGHTS_GROW, "by a table of sines")
    taper = constant_of(window)

    def compute() -> Array:
        times, kernel = np.arange(length), np.empty(shape, np.float32)
        # Rounded, so that the sine of a half turn is 0 and the phase of a real bin is exact.
        roots = np.exp(-2j * np.pi * times / length).round(15)
        for index in range(filters // 2):
            wave = roots[index * times % length] * (1 if taper is None else taper.astype(float))
            kernel[2 * index] = [wave.real, -wave.imag][:parts]
            kernel[2 * index + 1] = [wave.imag, wave.real][:parts]
        return kernel

    key = ("fourier", shape, None if taper is None else taper.astype(float).tobytes())
    kernel = derived_weights(b, key, TensorProto.FLOAT, shape, compute)
    if window is None or taper is not None:
        return kernel
    return b.add("Mul", kernel, b.cast(window, TensorProto.FLOAT))
