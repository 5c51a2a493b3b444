"""Make the values of one set of inputs."""

from __future__ import annotations

import math
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import TypeProto

from padcli._io.utf8 import encoded
from padcli._ir.dim import Dims
from padcli._ir.fact import describe_type, type_from_proto
from padcli._runtimes.process import InconclusiveError
from padcli._spec.dtypes import DATA_TYPES, Array, DataType, numpy_dtype
from padcli._verify.inputs.constraints import InputConstraints
from padcli._verify.inputs.sizes import Sizes

STYLES = ("signed", "positive", "wide", "with zeros")
MAX_CONTROL_SIZE = 4  # an input with no more elements is a control, not data
_WORDS = ("a", "cat", "The quick brown fox", "b", "", "naïve", "Cat", "12")
_NO_NAME = (None, "?", "None", "unk", "-1")  # what exporters write for a size with no name
_NUMERALS = ("1", "0", "-3", "12", "7")


@dataclass(frozen=True)
class InputSpec:
    """Everything that decides a set of inputs."""

    seed: int
    run_index: int
    sizes: Sizes = field(default_factory=dict)
    rank: int = 2  # of inputs that declare none
    below: int | None = None  # a bound on all integers, learnt from a failure
    shift: int = 0  # added to those integers
    extreme: str = ""  # huge, tiny, coarse or zero
    positive_only: bool = False  # nothing negative, zero or special
    overrides_defaults: bool = False
    is_typical: bool = False  # as real data is: no wide or special values

    @property
    def style(self) -> str:
        styles = STYLES[:2] if self.is_typical else STYLES
        return "positive" if self.positive_only else styles[self.run_index % len(styles)]


def tensor_dims(name: str, kind: TypeProto, rank: int) -> Dims:
    """The dimensions of the tensors in an input, each a size or a label."""
    while (holder := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
        kind = getattr(kind, holder).elem_type
    dims = type_from_proto(kind).dims
    dims = (None,) * rank if dims is None and holder == "tensor_type" else dims or ()
    return tuple(f"{name}[{axis}]" if size in _NO_NAME else size for axis, size in enumerate(dims))


def shape_of(name: str, kind: TypeProto, spec: InputSpec) -> tuple[int, ...]:
    dims = tensor_dims(name, kind, spec.rank)
    return tuple(size if isinstance(size, int) else spec.sizes[str(size)] for size in dims)


def special_values(constraints: InputConstraints, row: DataType) -> list[Any]:
    """The constants that an input is compared with, then their neighbours, where they fit it."""
    if row.kind == "string":
        return [value for value in constraints.special_values if isinstance(value, str)]
    numbers = [
        v for v in constraints.special_values if not isinstance(v, str | complex) and abs(v) < 1e18
    ]
    if row.kind == "float":
        near = [v + sign * max(abs(v), 1) / 4 for v in numbers for sign in (1, -1)]
        top = 6e4 if row.bits <= 16 else math.inf
        return [value for value in dict.fromkeys(numbers + near) if abs(value) < top]
    low, high = integer_limits(row)
    low, high = (0, min(high, constraints.below - 1)) if constraints.below else (low, high)
    near = [int(v) for v in numbers] + [int(v) + step for v in numbers for step in (1, -1)]
    return [
        v for v in dict.fromkeys(near) if low <= v <= high and (v or not constraints.is_divisor)
    ]


def integer_limits(row: DataType) -> tuple[int, int]:
    if row.kind == "int":
        return -(1 << row.bits - 1), (1 << row.bits - 1) - 1
    return 0, 1 if row.kind == "bool" else min((1 << row.bits) - 1, 2**63 - 1)


@dataclass(frozen=True)
class InputGenerator:
    """Makes one input."""

    name: str
    constraints: InputConstraints
    spec: InputSpec
    span: tuple[float, float] | None  # from --input-range
    lengths: Mapping[str, int]  # the sizes of the other inputs' sequence axes

    def make(self, kind: TypeProto) -> Any:
        seeds = [self.spec.seed, self.spec.run_index, zlib.crc32(encoded(self.name))]
        return self._value(kind, shape_of(self.name, kind, self.spec), np.random.default_rng(seeds))

    def _value(self, kind: TypeProto, shape: tuple[int, ...], random: np.random.Generator) -> Any:
        holder, run_index = kind.WhichOneof("value"), self.spec.run_index
        if holder == "optional_type":
            absent = run_index % 4 == 3 and not self.spec.positive_only
            return None if absent else self._value(kind.optional_type.elem_type, shape, random)
        if holder == "sequence_type":
            inner = kind.sequence_type.elem_type
            return [self._value(inner, shape, random) for _ in range(3 + run_index % 3)]
        if holder == "map_type":
            row = DATA_TYPES[kind.map_type.key_type]
            keys = special_values(self.constraints, row) or (
                _WORDS if row.kind == "string" else range(8)
            )
            return {key: self._value(kind.map_type.value_type, (), random).item() for key in keys}
        if kind.tensor_type.elem_type not in DATA_TYPES:
            raise InconclusiveError(
                f"padcli cannot make input {self.name} of type {describe_type(kind)}"
            )
        return self._tensor(DATA_TYPES[kind.tensor_type.elem_type], shape, random)

    def _tensor(self, row: DataType, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        count = math.prod(shape)
        if row.kind == "string":
            words = (
                _NUMERALS
                if self.spec.positive_only
                else (*special_values(self.constraints, row), *_WORDS)
            )
            picks = np.arange(count) + self.spec.run_index
            if count > MAX_CONTROL_SIZE:
                picks = random.integers(1 << 30, size=count)
            return np.array(words, object)[picks % len(words)].reshape(shape)
        if self.span is not None:
            values = self._in_span(row, count, random)
        elif self.constraints.role and row.kind == "int":
            values = np.array(self._arguments(count), np.int64)
        elif row.kind == "bool" and count <= MAX_CONTROL_SIZE:
            values = np.array(list(self._flags(count)))
        elif self.constraints.is_mask or row.kind == "bool":
            values = self._mask(shape, random)
        elif row.kind in ("int", "uint"):
            values = self._integers(row, count, random)
        else:
            values = self._extreme(self._floats(row, count, random), row, random)
        self._insert_special_values(values, row, random)
        with np.errstate(all="ignore"):
            return values.astype(numpy_dtype(row.code), copy=False).reshape(shape)

    def _arguments(self, count: int) -> list[int]:
        """Valid values for an input that says how an operator is to treat a shape."""
        role, turn = self.constraints.role, self.spec.run_index % max(count, 1)
        if role == "shape":
            return [-1 if index == turn else 1 for index in range(count)]
        if role == "split":
            total = self.spec.sizes.get(str(self.constraints.total), self.constraints.total)
            total = total if isinstance(total, int) else count
            return [total // count + (total % count) * (index == turn) for index in range(count)]
        if role == "axes":
            return list(range(count))
        return [
            {"starts": self.spec.run_index % 2, "ends": 2 + self.spec.run_index}.get(role, 1)
        ] * count

    def _extreme(self, values: Array, row: DataType, random: np.random.Generator) -> Array:
        extreme = "" if self.constraints.sets_size or self.constraints.below else self.spec.extreme
        if extreme == "huge":  # of every magnitude up to the largest
            values *= 10 ** random.uniform(1, 3 if row.name == "float16" else 5.5, values.size)
        elif extreme == "coarse":  # ties and halves
            values = np.clip(np.round(values * 3) / 2, -1.5, 1.5)
        elif extreme:
            values *= 1e-6 if extreme == "tiny" else 0
        return values

    def _flags(self, count: int) -> Iterator[bool]:
        """Each flag goes both ways in every two runs, and not in step with the others."""
        pattern = np.random.default_rng([self.spec.run_index // 2, zlib.crc32(encoded(self.name))])
        for first in pattern.integers(2, size=count):
            yield self.spec.positive_only or bool((first + self.spec.run_index) % 2)

    def _in_span(self, row: DataType, count: int, random: np.random.Generator) -> Array:
        assert self.span is not None
        low, high = self.span
        if row.kind in ("float", "complex"):
            return random.uniform(low, high, count)
        least, most = integer_limits(row)
        return random.integers(
            max(math.ceil(low), least), min(math.floor(high), most), count, endpoint=True
        )

    def _mask(self, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        """Zeros among ones, but never a row of zeros alone, for which attention is undefined."""
        mask = (random.random(shape or (1,)) < 0.7).astype(np.int64)
        if self.spec.extreme == "zero" and not self.constraints.is_mask:
            mask[...] = 0
        elif self.spec.positive_only or (
            self.constraints.is_mask and self.spec.style == "positive"
        ):
            mask[...] = 1
        elif self.constraints.is_mask and mask.size:
            mask[..., -1].flat[0] = 0
            mask[..., 0] = 1
        return mask.reshape(-1)

    def _integers(self, row: DataType, count: int, random: np.random.Generator) -> Array:
        constraints, spec = self.constraints, self.spec
        if constraints.below:
            low, high = 0, constraints.below - 1
        elif constraints.is_length and self.lengths:
            longest = max(1, min(*self.lengths.values(), spec.below or 1 << 62))
            lengths = random.integers((longest + 1) // 2, longest, count, endpoint=True)
            is_full = spec.positive_only or spec.run_index % 2 == 0 or longest == 1
            first = longest if is_full else random.integers(1, longest)
            lengths[: count if spec.positive_only else 1] = first
            return lengths
        elif constraints.sets_size or spec.positive_only:
            low, high = (2, 3) if spec.run_index == 0 else (1, 4)
            if spec.below == 1:
                low, high = 1, 1
        elif row.bits <= 8:
            low, high = -128, 255
        elif spec.extreme == "huge":
            low, high = -(1 << 62), 1 << 62
        elif spec.extreme:
            low, high = -2, 2
        elif spec.style == "wide":
            low, high = -1000, 1000
        else:
            low, high = (1, 100) if spec.style == "positive" else (-9, 9)
        if spec.below:
            high = min(high, spec.below - 1)
            low = min(max(low, 0), high)
        least, most = integer_limits(row)
        values = random.integers(max(low, least), min(high, most), count, endpoint=True)
        if spec.extreme == "huge" and low < -128:
            values >>= random.integers(row.bits - 8, size=count) * (np.arange(count) % 2)
        if constraints.below and count > 1 and spec.run_index % 2 == 0:
            values[-1] = min(high, most)  # the last row of the table
        values += spec.shift
        if constraints.is_divisor:
            values[(values == 0) | (values == -1)] = 1  # the least integer over -1 is a crash
        return values

    def _floats(self, row: DataType, count: int, random: np.random.Generator) -> Array:
        style = self.spec.style
        dtype: Any = np.float64 if row.bits >= 64 else np.float32
        if self.constraints.below:  # an index that is cast
            return random.integers(self.constraints.below, size=count).astype(dtype)
        values: Array
        if (
            self.constraints.sets_size and count <= MAX_CONTROL_SIZE
        ):  # a scale or a speed: keep the result small
            values = random.uniform(0.5, 1.3 if self.spec.run_index % 2 else 1, count)
            return 1 / values if self.constraints.is_divisor else values
        if style == "positive" or row.name == "float8e8m0":
            return random.random(count, dtype) * 0.9 + 0.05
        values = random.standard_normal(count, dtype)
        if self.constraints.sets_size:
            values *= 0.3
        elif style == "wide":
            values *= 8 if row.bits > 16 else 3
        elif style == "with zeros" and count > MAX_CONTROL_SIZE and not self.constraints.is_divisor:
            values[random.integers(count, size=1 + count // 16)] = 0
        return values

    def _insert_special_values(
        self, values: Array, row: DataType, random: np.random.Generator
    ) -> None:
        chosen = special_values(self.constraints, row) if row.kind != "bool" else []
        if self.span is not None:
            chosen = [value for value in chosen if self.span[0] <= value <= self.span[1]]
        elif (
            self.constraints.is_mask
            or self.constraints.is_length
            or self.constraints.role
            or self.spec.extreme
        ):
            return
        if self.constraints.sets_size:
            most = 64 if row.kind == "float" else 1 << 16
            chosen = [value for value in chosen if abs(value) <= most]
        run_index = self.spec.run_index
        if self.spec.is_typical and values.size > MAX_CONTROL_SIZE:
            return
        if self.spec.positive_only or not chosen or not values.size or self.spec.below:
            return
        if values.size > MAX_CONTROL_SIZE:
            count = min(len(chosen), values.size // 2)
            places = random.permutation(min(values.size, 1 << 16))[:count]
            values[places] = np.roll(np.array(chosen, values.dtype), -run_index)[: len(places)]
        elif 0 < run_index <= len(chosen):
            values[:] = chosen[run_index - 1]
        elif run_index > len(chosen) and run_index % 2:  # other combinations with other inputs
            values[:] = random.choice(np.array(chosen, values.dtype), values.size)
