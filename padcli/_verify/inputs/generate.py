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
from padcli._runtimes.process import HaltError
from padcli._spec.dtypes import DATA_TYPES, Array, DataType, numpy_dtype
from padcli._verify.inputs.constraints import Hint
from padcli._verify.inputs.sizes import Sizes

STYLES = ("signed", "positive", "wide", "with zeros")
FEW = 4  # an input with no more elements is a control, not data
_WORDS = ("a", "cat", "The quick brown fox", "b", "", "naïve", "Cat", "12")
_NUMERALS = ("1", "0", "-3", "12", "7")


@dataclass(frozen=True)
class Recipe:
    """Everything that decides a set of inputs."""

    seed: int
    run: int
    sizes: Sizes = field(default_factory=dict)
    rank: int = 2  # of inputs that declare none
    below: int | None = None  # a bound on all integers, learnt from a failure
    shift: int = 0  # added to those integers
    extreme: str = ""  # huge, tiny, coarse or zero
    is_tame: bool = False  # nothing negative, zero or special
    overrides_defaults: bool = False

    @property
    def style(self) -> str:
        return "positive" if self.is_tame else STYLES[self.run % len(STYLES)]


def tensor_dims(name: str, kind: TypeProto, rank: int) -> Dims:
    """The dimensions of the tensors in an input, each a size or a label."""
    while (holder := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
        kind = getattr(kind, holder).elem_type
    dims = type_from_proto(kind).dims
    dims = (None,) * rank if dims is None and holder == "tensor_type" else dims or ()
    return tuple(f"{name}[{axis}]" if size is None else size for axis, size in enumerate(dims))


def shape_of(name: str, kind: TypeProto, recipe: Recipe) -> tuple[int, ...]:
    dims = tensor_dims(name, kind, recipe.rank)
    return tuple(size if isinstance(size, int) else recipe.sizes[str(size)] for size in dims)


def special_values(hint: Hint, row: DataType) -> list[Any]:
    """The constants that an input is compared with, then their neighbours, where they fit it."""
    if row.kind == "string":
        return [value for value in hint.specials if isinstance(value, str)]
    numbers = [v for v in hint.specials if not isinstance(v, str | complex) and abs(v) < 1e18]
    if row.kind == "float":
        near = [v + sign * max(abs(v), 1) / 4 for v in numbers for sign in (1, -1)]
        top = 6e4 if row.bits <= 16 else math.inf
        return [value for value in dict.fromkeys(numbers + near) if abs(value) < top]
    low, high = integer_limits(row)
    low, high = (0, min(high, hint.below - 1)) if hint.below else (low, high)
    near = [int(v) for v in numbers] + [int(v) + step for v in numbers for step in (1, -1)]
    return [v for v in dict.fromkeys(near) if low <= v <= high and (v or not hint.is_divisor)]


def integer_limits(row: DataType) -> tuple[int, int]:
    if row.kind == "int":
        return -(1 << row.bits - 1), (1 << row.bits - 1) - 1
    return 0, 1 if row.kind == "bool" else min((1 << row.bits) - 1, 2**63 - 1)


@dataclass(frozen=True)
class Maker:
    """Makes one input."""

    name: str
    hint: Hint
    recipe: Recipe
    span: tuple[float, float] | None  # from --input-range
    lengths: Mapping[str, int]  # the sizes of the other inputs' sequence axes

    def make(self, kind: TypeProto) -> Any:
        seeds = [self.recipe.seed, self.recipe.run, zlib.crc32(encoded(self.name))]
        return self._value(
            kind, shape_of(self.name, kind, self.recipe), np.random.default_rng(seeds)
        )

    def _value(self, kind: TypeProto, shape: tuple[int, ...], random: np.random.Generator) -> Any:
        holder, run = kind.WhichOneof("value"), self.recipe.run
        if holder == "optional_type":
            absent = run % 4 == 3 and not self.recipe.is_tame
            return None if absent else self._value(kind.optional_type.elem_type, shape, random)
        if holder == "sequence_type":
            inner = kind.sequence_type.elem_type
            return [self._value(inner, shape, random) for _ in range(3 + run % 3)]
        if holder == "map_type":
            row = DATA_TYPES[kind.map_type.key_type]
            keys = special_values(self.hint, row) or (_WORDS if row.kind == "string" else range(8))
            return {key: self._value(kind.map_type.value_type, (), random).item() for key in keys}
        if kind.tensor_type.elem_type not in DATA_TYPES:
            raise HaltError(f"padcli cannot make input {self.name} of type {describe_type(kind)}")
        return self._tensor(DATA_TYPES[kind.tensor_type.elem_type], shape, random)

    def _tensor(self, row: DataType, shape: tuple[int, ...], random: np.random.Generator) -> Array:
        count = math.prod(shape)
        if row.kind == "string":
            words = _NUMERALS if self.recipe.is_tame else (*special_values(self.hint, row), *_WORDS)
            picks = (
                (np.arange(count) + self.recipe.run)
                if count <= FEW
                else random.integers(1 << 30, size=count)
            )
            return np.array(words, object)[picks % len(words)].reshape(shape)
        if self.span is not None:
            values = self._in_span(row, count, random)
        elif self.hint.role and row.kind == "int":
            values = np.array(self._arguments(count), np.int64)
        elif row.kind == "bool" and count <= FEW:
            values = np.array(list(self._switches(count)))
        elif self.hint.is_mask or row.kind == "bool":
            values = self._mask(shape, random)
        elif row.kind in ("int", "uint"):
            values = self._integers(row, count, random)
        else:
            values = self._extreme(self._floats(row, count, random), row, random)
        self._plant_specials(values, row, random)
        with np.errstate(all="ignore"):
            return values.astype(numpy_dtype(row.code), copy=False).reshape(shape)

    def _arguments(self, count: int) -> list[int]:
        """Valid values for an input that says how an operator is to treat a shape."""
        role, turn = self.hint.role, self.recipe.run % max(count, 1)
        if role == "shape":
            return [-1 if index == turn else 1 for index in range(count)]
        if role == "split":
            total = self.recipe.sizes.get(str(self.hint.total), self.hint.total)
            total = total if isinstance(total, int) else count
            return [total // count + (total % count) * (index == turn) for index in range(count)]
        if role == "axes":
            return list(range(count))
        return [{"starts": self.recipe.run % 2, "ends": 2 + self.recipe.run}.get(role, 1)] * count

    def _extreme(self, values: Array, row: DataType, random: np.random.Generator) -> Array:
        extreme = "" if self.hint.sets_size or self.hint.below else self.recipe.extreme
        if extreme == "huge":  # of every magnitude up to the largest
            values *= 10 ** random.uniform(1, 3 if row.name == "float16" else 5.5, values.size)
        elif extreme == "coarse":  # ties and halves
            values = np.clip(np.round(values * 3) / 2, -1.5, 1.5)
        elif extreme:
            values *= 1e-6 if extreme == "tiny" else 0
        return values

    def _switches(self, count: int) -> Iterator[bool]:
        """Each switch goes both ways in every two runs, and not in step with the others."""
        pattern = np.random.default_rng([self.recipe.run // 2, zlib.crc32(encoded(self.name))])
        for first in pattern.integers(2, size=count):
            yield self.recipe.is_tame or bool((first + self.recipe.run) % 2)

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
        if self.recipe.extreme == "zero" and not self.hint.is_mask:
            mask[...] = 0
        elif self.recipe.is_tame or (self.hint.is_mask and self.recipe.style == "positive"):
            mask[...] = 1
        elif self.hint.is_mask and mask.size:
            mask[..., -1].flat[0] = 0
            mask[..., 0] = 1
        return mask.reshape(-1)

    def _integers(self, row: DataType, count: int, random: np.random.Generator) -> Array:
        hint, recipe = self.hint, self.recipe
        if hint.below:
            low, high = 0, hint.below - 1
        elif hint.is_length and self.lengths:
            longest = max(1, min(*self.lengths.values(), recipe.below or 1 << 62))
            lengths = random.integers((longest + 1) // 2, longest, count, endpoint=True)
            is_full = recipe.is_tame or recipe.run % 2 == 0 or longest == 1
            first = longest if is_full else random.integers(1, longest)
            lengths[: count if recipe.is_tame else 1] = first
            return lengths
        elif hint.sets_size or recipe.is_tame:
            low, high = (1, 1) if recipe.below == 1 else (2, 3) if recipe.run == 0 else (1, 4)
        elif row.bits <= 8:
            low, high = -128, 255
        elif recipe.extreme == "huge":
            low, high = -(1 << 62), 1 << 62
        elif recipe.extreme:
            low, high = -2, 2
        elif recipe.style == "wide":
            low, high = -1000, 1000
        else:
            low, high = (1, 100) if recipe.style == "positive" else (-9, 9)
        if recipe.below:
            high = min(high, recipe.below - 1)
            low = min(max(low, 0), high)
        least, most = integer_limits(row)
        values = random.integers(max(low, least), min(high, most), count, endpoint=True)
        if recipe.extreme == "huge" and low < -128:
            values >>= random.integers(row.bits - 8, size=count) * (np.arange(count) % 2)
        if hint.below and count > 1 and recipe.run % 2 == 0:
            values[-1] = min(high, most)  # the last row of the table
        values += recipe.shift
        if hint.is_divisor:
            values[(values == 0) | (values == -1)] = 1  # the least integer over -1 is a crash
        return values

    def _floats(self, row: DataType, count: int, random: np.random.Generator) -> Array:
        style = self.recipe.style
        dtype: Any = np.float64 if row.bits >= 64 else np.float32
        if self.hint.below:  # an index that is cast
            return random.integers(self.hint.below, size=count).astype(dtype)
        values: Array
        if self.hint.sets_size and count <= FEW:  # a scale or a speed: keep the result small
            values = random.uniform(0.5, 1.3 if self.recipe.run % 2 else 1, count)
            return 1 / values if self.hint.is_divisor else values
        if style == "positive" or row.name == "float8e8m0":
            return random.random(count, dtype) * 0.9 + 0.05
        values = random.standard_normal(count, dtype)
        if self.hint.sets_size:
            values *= 0.3
        elif style == "wide":
            values *= 8 if row.bits > 16 else 3
        elif style == "with zeros" and count > FEW and not self.hint.is_divisor:
            values[random.integers(count, size=1 + count // 16)] = 0
        return values

    def _plant_specials(self, values: Array, row: DataType, random: np.random.Generator) -> None:
        specials = special_values(self.hint, row) if row.kind != "bool" else []
        if self.span is not None:
            specials = [value for value in specials if self.span[0] <= value <= self.span[1]]
        elif self.hint.is_mask or self.hint.is_length or self.hint.role or self.recipe.extreme:
            return
        if self.hint.sets_size:
            most = 64 if row.kind == "float" else 1 << 16
            specials = [value for value in specials if abs(value) <= most]
        run = self.recipe.run
        if self.recipe.is_tame or not specials or not values.size or self.recipe.below:
            return
        if values.size > FEW:
            places = random.permutation(min(values.size, 1 << 16))[
                : min(len(specials), values.size // 2)
            ]
            values[places] = np.roll(np.array(specials, values.dtype), -run)[: len(places)]
        elif 0 < run <= len(specials):
            values[:] = specials[run - 1]
        elif run > len(specials) and run % 2:  # other combinations with other inputs
            values[:] = random.choice(np.array(specials, values.dtype), values.size)
