"""Make the value of one input, by what the graphs use it for."""

from __future__ import annotations

import math
import zlib
from typing import Any

import numpy as np
from onnx import TypeProto

from padcli._io.utf8 import encoded
from padcli._ir.fact import describe_type
from padcli._runtimes.process import InconclusiveError
from padcli._spec.dtypes import DATA_TYPES, Array, DataType, numpy_dtype
from padcli._verify.inputs.constraints import InputConstraints
from padcli._verify.inputs.spec import STYLES, InputSpec

__all__ = ["MAX_CONTROL_SIZE", "STYLES", "InputGenerator", "integer_limits", "special_values"]

MAX_CONTROL_SIZE = 4  # an input with no more elements is a control, not data
_WORDS = ("a", "cat", "The quick brown fox", "b", "", "naïve", "Cat", "12")
_NUMERALS = ("1", "0", "-3", "12", "7")
_INTEGER_RANGES = {"signed": (-9, 9), "positive": (1, 100), "wide": (-1000, 1000)}


def special_values(constraints: InputConstraints, row: DataType) -> list[Any]:
    """The constants that an input is compared with, then their neighbours, where they fit it."""
    constants = constraints.special_values
    if row.kind == "string":
        return [value for value in constants if isinstance(value, str)]
    numbers = [v for v in constants if not isinstance(v, str | complex) and abs(v) < 1e18]
    if row.kind == "float":
        near = [v + sign * max(abs(v), 1) / 4 for v in numbers for sign in (1, -1)]
        top = 6e4 if row.bits <= 16 else math.inf
        return [value for value in dict.fromkeys(numbers + near) if abs(value) < top]
    low, high = integer_limits(row)
    if constraints.below:
        low, high = 0, min(high, constraints.below - 1)
    near = [int(v) for v in numbers] + [int(v) + step for v in numbers for step in (1, -1)]
    fitting = [value for value in dict.fromkeys(near) if low <= value <= high]
    return [value for value in fitting if value or not constraints.is_divisor]


def integer_limits(row: DataType) -> tuple[int, int]:
    if row.kind == "int":
        return -(1 << row.bits - 1), (1 << row.bits - 1) - 1
    return 0, 1 if row.kind == "bool" else min((1 << row.bits) - 1, 2**63 - 1)


class InputGenerator:
    """Makes one input. Its numbers depend only on its name, the seed and the run."""

    def __init__(
        self,
        name: str,
        constraints: InputConstraints,
        spec: InputSpec,
        span: tuple[float, float] | None,  # from --input-range
        longest: int | None,  # what a length may be, going by the other inputs
    ) -> None:
        self.name = name
        self.constraints = constraints
        self.spec = spec
        self.span = span
        self.longest = longest
        self._name_hash = zlib.crc32(encoded(name))
        self.random = np.random.default_rng([spec.seed, spec.run_index, self._name_hash])

    def make(self, kind: TypeProto) -> Any:
        return self._value(kind, self.spec.shape_of(self.name, kind))

    def _value(self, kind: TypeProto, shape: tuple[int, ...]) -> Any:
        holder, run_index = kind.WhichOneof("value"), self.spec.run_index
        if holder == "optional_type":
            is_absent = run_index % 4 == 3 and not self.spec.positive_only
            return None if is_absent else self._value(kind.optional_type.elem_type, shape)
        if holder == "sequence_type":
            inner = kind.sequence_type.elem_type
            return [self._value(inner, shape) for _ in range(3 + run_index % 3)]
        if holder == "map_type":
            row = DATA_TYPES[kind.map_type.key_type]
            usual = _WORDS if row.kind == "string" else range(8)
            keys = special_values(self.constraints, row) or usual
            return {key: self._value(kind.map_type.value_type, ()).item() for key in keys}
        if kind.tensor_type.elem_type not in DATA_TYPES:
            raise InconclusiveError(
                f"padcli cannot make input {self.name} of type {describe_type(kind)}"
            )
        row = DATA_TYPES[kind.tensor_type.elem_type]
        with np.errstate(all="ignore"):
            return (
                self._elements(row, shape).astype(numpy_dtype(row.code), copy=False).reshape(shape)
            )

    def _elements(self, row: DataType, shape: tuple[int, ...]) -> Array:
        count, use = math.prod(shape), self.constraints
        if row.kind == "string":
            return self._strings(row, count)
        if row.kind == "bool" and self.span is None and count <= MAX_CONTROL_SIZE:
            return self._flags(count)
        if self.span is not None:
            return self._with_special_values(self._in_span(row, count, *self.span), row)
        if use.role and row.kind == "int":
            return np.array(self._arguments(count), np.int64)
        if use.is_mask or row.kind == "bool":
            return self._mask(shape or (1,))
        is_integer = row.kind in ("int", "uint")
        if is_integer and use.is_length and self.longest is not None and not use.below:
            return self._lengths(count, self.longest)
        values = self._integers(row, count) if is_integer else self._floats(row, count)
        if use.is_length or use.role:
            return values
        return self._with_special_values(values, row)

    def _strings(self, row: DataType, count: int) -> Array:
        words = (*special_values(self.constraints, row), *_WORDS)
        if self.spec.positive_only:  # the model may read them as numbers
            words = _NUMERALS
        picks = np.arange(count) + self.spec.run_index
        if count > MAX_CONTROL_SIZE:
            picks = self.random.integers(1 << 30, size=count)
        return np.array(words, object)[picks % len(words)]

    def _flags(self, count: int) -> Array:
        """Each flag goes both ways in every two runs, and not in step with the others."""
        if self.spec.positive_only:
            return np.ones(count, bool)
        pattern = np.random.default_rng([self.spec.run_index // 2, self._name_hash])
        return (pattern.integers(2, size=count) + self.spec.run_index) % 2

    def _in_span(self, row: DataType, count: int, low: float, high: float) -> Array:
        if row.kind in ("float", "complex"):
            return self.random.uniform(low, high, count)
        least, most = integer_limits(row)
        least, most = max(math.ceil(low), least), min(math.floor(high), most)
        return self.random.integers(least, most, count, endpoint=True)

    def _arguments(self, count: int) -> list[int]:
        """Valid values for an input that says how an operator is to treat a shape."""
        role, run_index = self.constraints.role, self.spec.run_index
        turn = run_index % max(count, 1)
        if role == "shape":
            return [-1 if index == turn else 1 for index in range(count)]
        if role == "split":
            total = self.spec.sizes.get(str(self.constraints.total), self.constraints.total)
            total = total if isinstance(total, int) else count
            return [total // count + (total % count) * (index == turn) for index in range(count)]
        if role == "axes":
            return list(range(count))
        return [{"starts": run_index % 2, "ends": 2 + run_index}.get(role, 1)] * count

    def _mask(self, shape: tuple[int, ...]) -> Array:
        """Zeros among ones, but never a row of zeros alone, for which attention is undefined."""
        spec = self.spec
        if spec.positive_only or (self.constraints.is_mask and spec.style == "positive"):
            return np.ones(shape, np.int64)
        mask = (self.random.random(shape) < 0.7).astype(np.int64)
        if not (self.constraints.is_mask and mask.size):
            return mask
        if len(shape) == 2 and (spec.is_typical or spec.call == "padded prompt"):
            return self._padded(*shape, on_left=spec.call == "padded prompt")
        mask[..., -1].flat[0] = 0
        mask[..., 0] = 1
        return mask

    def _padded(self, rows: int, width: int, on_left: bool) -> Array:
        """Texts of unequal length in one batch. The first is the shortest, and the last is full."""
        lengths = np.linspace((width + 1) // 2, width, rows).round()
        mask = np.arange(width) < lengths[:, np.newaxis]
        return mask[:, ::-1].copy() if on_left else mask

    def _lengths(self, count: int, longest: int) -> Array:
        spec = self.spec
        longest = max(1, min(longest, spec.below or longest))
        if spec.positive_only:
            return np.full(count, longest)
        lengths = self.random.integers((longest + 1) // 2, longest, count, endpoint=True)
        is_full = spec.run_index % 2 == 0 or longest == 1
        lengths[:1] = longest if is_full else self.random.integers(1, longest)
        return lengths

    def _integers(self, row: DataType, count: int) -> Array:
        use, spec = self.constraints, self.spec
        low, high = self._integer_range(row)
        if spec.below:
            high = min(high, spec.below - 1)
            low = min(max(low, 0), high)
        least, most = integer_limits(row)
        values = self.random.integers(max(low, least), min(high, most), count, endpoint=True)
        if use.below and count > 1 and spec.run_index % 2 == 0:
            values[-1] = min(high, most)  # the last row of the table
        values += spec.shift
        if use.is_divisor:
            values[(values == 0) | (values == -1)] = 1  # the least integer over -1 is a crash
        return values

    def _integer_range(self, row: DataType) -> tuple[int, int]:
        use, spec = self.constraints, self.spec
        if use.below:
            return 0, use.below - 1
        if use.sets_size or spec.positive_only:
            return (2, 3) if spec.run_index == 0 else (1, 4)
        if row.bits <= 8:
            return -128, 255
        return _INTEGER_RANGES.get(spec.style, _INTEGER_RANGES["signed"])

    def _floats(self, row: DataType, count: int) -> Array:
        use, style = self.constraints, self.spec.style
        dtype: Any = np.float64 if row.bits >= 64 else np.float32
        if use.below:  # an index that is cast
            return self.random.integers(use.below, size=count).astype(dtype)
        values: Array
        if use.sets_size and count <= MAX_CONTROL_SIZE:  # a scale or a speed: keep results small
            values = self.random.uniform(0.5, 1.3 if self.spec.run_index % 2 else 1, count)
            return 1 / values if use.is_divisor else values
        if style == "positive" or row.name == "float8e8m0":
            return self.random.random(count, dtype) * 0.9 + 0.05
        values = self.random.standard_normal(count, dtype)
        if use.sets_size:
            return values * 0.3
        if style == "wide":
            values *= 8 if row.bits > 16 else 3
        elif style == "with zeros" and count > MAX_CONTROL_SIZE and not use.is_divisor:
            values[self.random.integers(count, size=1 + count // 16)] = 0
        return values

    def _with_special_values(self, values: Array, row: DataType) -> Array:
        """Data gets them all, here and there. A control gets one in each run after the first."""
        spec, chosen = self.spec, self._allowed_special_values(row)
        if not chosen or spec.positive_only or spec.below:
            return values
        choices = np.array(chosen, values.dtype)
        if values.size > MAX_CONTROL_SIZE:
            count = 0 if spec.is_typical else min(len(chosen), values.size // 2)
            places = self.random.permutation(min(values.size, 1 << 16))[:count]
            values[places] = np.roll(choices, -spec.run_index)[: len(places)]
        elif 0 < spec.run_index <= len(chosen):
            values[:] = chosen[spec.run_index - 1]
        elif spec.run_index % 2:  # other combinations with other inputs
            values[:] = self.random.choice(choices, values.size)
        return values

    def _allowed_special_values(self, row: DataType) -> list[Any]:
        chosen = special_values(self.constraints, row) if row.kind != "bool" else []
        if self.span is not None:
            chosen = [value for value in chosen if self.span[0] <= value <= self.span[1]]
        if self.constraints.sets_size:
            most = 64 if row.kind == "float" else 1 << 16
            chosen = [value for value in chosen if abs(value) <= most]
        return chosen
