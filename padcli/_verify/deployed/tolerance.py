"""How far another runtime's outputs may be from ONNX Runtime's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Value
from padcli._runtimes.kernel_errors import absolute_error_between_runtimes
from padcli._runtimes.outputs import conformed
from padcli._spec.traits import MOVES_ELEMENTS
from padcli._verify.deployed.baseline import quantizers
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.verdict.compare import Difference, measure
from padcli.options import VerifyOptions

# Here every kernel differs, not only the changed ones. The first figure is the relative tolerance
# of ONNX's own backend tests. ONNX Runtime computes float16 in float, and others round each step.
FLOAT = 1e-3
_COARSER: dict[int, float] = {TensorProto.FLOAT16: 2e-2, TensorProto.BFLOAT16: 6e-2}
_CANCELLATION = 2e-6  # a small value may be the difference of large ones, and keep their rounding
NOISE_MULTIPLE = 4
_MAX_WITH_NOISE, _MAX_WITH_QUANTIZERS = 3, 0.1  # times the base; a share of the magnitude


class RuntimeTolerance:
    """The base tolerance of each value, and what the first model's noise may add to it."""

    def __init__(self, a: ModelInfo, options: VerifyOptions) -> None:
        self.options = options
        self.is_quantized = bool(quantizers(a))
        self._bases = {v.name: _COARSER.get(a.arithmetic_type(v), FLOAT) for v in a.main.outputs}

    def base(self, output: str | None = None) -> float:
        """Without a name, for an inner value."""
        if self.options.rtol is not None:
            return self.options.rtol
        return self._bases.get(output or "", max(self._bases.values()))

    def with_noise(self, output: str, noise: float) -> float:
        base = self.base(output)
        if self.options.rtol is not None:
            return base
        ceiling = _MAX_WITH_QUANTIZERS if self.is_quantized else _MAX_WITH_NOISE * base
        return max(base, min(NOISE_MULTIPLE * noise, ceiling))

    def difference(self, value: Value, want: Any, got: Any) -> Difference:
        got, ops = conformed(got, want), _last_operators(value)
        # Each runtime approximates a Sigmoid in its own way, which swamps a result near zero.
        atol = (self.options.atol or 0.0) + max(
            map(absolute_error_between_runtimes, ops), default=0
        )
        if self.is_quantized and _are_codes([want, got]):
            # Rounding can tip a quantiser by one step, whatever the scale.
            want, got, atol = want.astype(np.float32), got.astype(np.float32), atol + 1
        whole = measure(want, got, atol)
        is_float32 = isinstance(want, np.ndarray) and want.dtype == np.float32
        if "Concat" not in ops or not is_float32 or self.is_quantized or self.base() != FLOAT:
            return whole
        # A detector joins boxes of hundreds of pixels with scores below 1, which they would hide.
        by_columns = measure(want, got, atol + _CANCELLATION * _largest(want), by_columns=True)
        return by_columns if by_columns.error > whole.error else whole


def _are_codes(values: Iterable[Any]) -> bool:
    return all(isinstance(v, np.ndarray) and v.dtype.name in ("int8", "uint8") for v in values)


def _largest(array: Any) -> float:
    return float(np.abs(array).max(where=np.isfinite(array), initial=0))


def _last_operators(value: Value) -> set[str]:
    """Those that compute the value's elements, and those that only move them afterwards."""
    waiting, seen, ops = [value], {value}, set()
    while waiting:
        node = waiting.pop().producer
        if node is None:
            continue
        ops.add(node.op)
        if node.op in MOVES_ELEMENTS or node.op == "Concat":
            data = node.inputs if node.op == "Concat" else node.inputs[:1]
            sources = [each for each in data if each and each not in seen]
            waiting += sources
            seen.update(sources)
    return ops
