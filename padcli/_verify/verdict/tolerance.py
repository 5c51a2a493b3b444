"""How much of a difference is rounding."""

from __future__ import annotations

from dataclasses import dataclass

from onnx import TensorProto

from padcli._verify.diff.graph_diff import Pair
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.verdict.compare import Difference
from padcli.options import VerifyOptions

_TOLERANCES: dict[int, float] = {
    TensorProto.DOUBLE: 1e-10,
    TensorProto.FLOAT: 2e-5,
    TensorProto.FLOAT16: 8e-3,
    TensorProto.BFLOAT16: 3e-2,
}
_FLOAT_DTYPES = {
    **dict.fromkeys(("float64", "complex128"), TensorProto.DOUBLE),
    **dict.fromkeys(("float32", "complex64"), TensorProto.FLOAT),
    "float16": TensorProto.FLOAT16,
}
NOISE_MULTIPLE = 4  # a model's own noise predicts harmless differences within a factor of 3
_MAX_NOISE = 3e-3  # real faults in published models start at 1e-2
_INNER_FLOAT32 = 1e-4  # an inner value is not visible to callers, so only a clear difference counts


@dataclass(frozen=True)
class Tolerance:
    """The largest error that counts as rounding, for an output or an inner value."""

    a: ModelInfo
    b: ModelInfo
    options: VerifyOptions

    @property
    def is_user_set(self) -> bool:
        return self.options.rtol is not None

    def rounding(self, pair: Pair, difference: Difference) -> float:
        """The tolerance for the value's type, or for coarser arithmetic that both models do."""
        dtype = (
            self.a.dtype(pair.a)
            if self.a.is_narrow(pair.a)
            else _FLOAT_DTYPES.get(difference.dtype)
        )
        if dtype not in _TOLERANCES:
            return 0.0
        arithmetic = self.a.arithmetic_type(pair.a), self.b.arithmetic_type(pair.b)
        return max(_TOLERANCES[dtype], min(_TOLERANCES.get(each, 0.0) for each in arithmetic))

    def of_output(self, pair: Pair, difference: Difference, noise: float = 0.0) -> float:
        if self.options.rtol is not None:
            return self.options.rtol
        limit = self.rounding(pair, difference)
        return max(limit, min(NOISE_MULTIPLE * noise, self.ceiling(pair, difference)))

    def of_inner(self, pair: Pair, difference: Difference, noise: float = 0.0) -> float:
        limit = self.rounding(pair, difference)
        with_noise = min(NOISE_MULTIPLE * noise, self.ceiling(pair, difference))
        return max(limit, min(5 * limit, _INNER_FLOAT32), with_noise, self.options.rtol or 0.0)

    def ceiling(self, pair: Pair, difference: Difference) -> float:
        """The most that noise alone may excuse."""
        limit = self.rounding(pair, difference)
        return max(_MAX_NOISE, 2 * limit) if limit else 0.0
