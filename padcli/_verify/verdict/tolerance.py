"""How much of a difference is rounding."""

from __future__ import annotations

from dataclasses import dataclass

from onnx import TensorProto

from padcli._verify.diff.graph_diff import Pair
from padcli._verify.diff.model_info import Subject
from padcli._verify.verdict.compare import Gap
from padcli.options import VerifyOptions

_LIMITS: dict[int, float] = {
    TensorProto.DOUBLE: 1e-10,
    TensorProto.FLOAT: 2e-5,
    TensorProto.FLOAT16: 8e-3,
    TensorProto.BFLOAT16: 3e-2,
}
_ELEMENTS = {
    **dict.fromkeys(("float64", "complex128"), TensorProto.DOUBLE),
    **dict.fromkeys(("float32", "complex64"), TensorProto.FLOAT),
    "float16": TensorProto.FLOAT16,
}
NOISE_MULTIPLE = 4  # a model's own noise predicts harmless differences within a factor of 3
_MAX_NOISE = 3e-3  # real faults in published models start at 1e-2
_INNER_FLOAT32 = 1e-4  # an inner value is not the model's promise, so only a clear gap counts


@dataclass(frozen=True)
class Tolerance:
    a: Subject
    b: Subject
    options: VerifyOptions

    @property
    def is_users(self) -> bool:
        return self.options.rtol is not None

    def rounding(self, pair: Pair, gap: Gap) -> float:
        """The limit for the value's type, or for coarser arithmetic that both models do."""
        dtype = self.a.dtype(pair.a) if self.a.is_narrow(pair.a) else _ELEMENTS.get(gap.dtype)
        if dtype not in _LIMITS:
            return 0.0
        arithmetic = self.a.arithmetic_type(pair.a), self.b.arithmetic_type(pair.b)
        return max(_LIMITS[dtype], min(_LIMITS.get(each, 0.0) for each in arithmetic))

    def of_output(self, pair: Pair, gap: Gap, noise: float = 0.0) -> float:
        if self.options.rtol is not None:
            return self.options.rtol
        limit = self.rounding(pair, gap)
        return max(limit, min(NOISE_MULTIPLE * noise, self.ceiling(pair, gap)))

    def of_inner(self, pair: Pair, gap: Gap, noise: float = 0.0) -> float:
        limit = self.rounding(pair, gap)
        with_noise = min(NOISE_MULTIPLE * noise, self.ceiling(pair, gap))
        return max(limit, min(5 * limit, _INNER_FLOAT32), with_noise, self.options.rtol or 0.0)

    def ceiling(self, pair: Pair, gap: Gap) -> float:
        """The most that noise alone may excuse."""
        limit = self.rounding(pair, gap)
        return max(_MAX_NOISE, 2 * limit) if limit else 0.0
