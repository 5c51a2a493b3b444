"""What a shape-arithmetic evaluator is given, and the checks that all of them share."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from padcli._spec.dtypes import Array, data_type_of
from padcli.errors import InvalidOperationError, UndefinedResultError
from padcli.ops._operands import integer_list

_MAX_AXES = 32  # NumPy 1 has no more
_MAX_POSITIONS = 1 << 56  # NumPy rejects larger shapes, even if one size is 0


class TooLargeError(Exception):
    """The result would take `size` bytes, which is more than was allowed."""

    def __init__(self, size: int) -> None:
        super().__init__(size)
        self.size = size


@dataclass(slots=True)
class Call:
    """One node's operands as arrays, with its attributes and the room that its result may take."""

    inputs: Sequence[Array | None]
    attributes: Mapping[str, Any]  # a tensor is an array
    opset: int
    max_bytes: int
    output_count: int = 1

    def input(self, index: int) -> Array | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def operand(self, index: int) -> Array:
        array = self.input(index)
        if array is None:
            raise InvalidOperationError(f"input {index} is missing")
        return array

    def operands(self) -> list[Array]:
        """Every input, for an operator that needs them all to be of one type."""
        arrays = [self.operand(index) for index in range(max(len(self.inputs), 1))]
        check_same_type(arrays)
        return arrays

    def integers(self, name: str, index: int, since: int) -> list[int] | None:
        """A list that is the attribute `name` before opset `since`, and input `index` from it."""
        if self.opset < since:
            given = self.attributes.get(name)
            return None if given is None else list(given)
        array = self.input(index)
        if array is not None and array.ndim != 1:
            # Exporters write scalars here, and ONNX Runtime takes them for some operators.
            raise UndefinedResultError(f"its {name} input is not 1-D")
        return None if array is None else integer_list(array, name, ("int32", "int64"))

    def required_integers(self, name: str, index: int, since: int = 0) -> list[int]:
        found = self.integers(name, index, since)
        if found is None:
            raise InvalidOperationError(f"{name} is missing")
        return found

    def reserve(self, shape: Sequence[int], dtype: np.dtype[Any]) -> None:
        """To be called before a result is allocated."""
        check_room(shape, data_type_of(dtype).bits, self.max_bytes)


def check_room(shape: Sequence[int], bits: int, max_bytes: int) -> None:
    """Strings have 0 `bits`: each counts for the two bytes that it takes at least."""
    if shape and min(shape) < 0:
        raise InvalidOperationError(f"the result would have the negative size {min(shape)}")
    size = (math.prod(shape) * (bits or 16) + 7) // 8
    if size > max_bytes:
        raise TooLargeError(size)
    if not fits_an_array(shape):
        raise UndefinedResultError("its shape is beyond what an array can have")


def fits_an_array(shape: Sequence[int]) -> bool:
    return len(shape) <= _MAX_AXES and math.prod(filter(None, shape)) <= _MAX_POSITIONS


def check_same_type(arrays: Sequence[Array]) -> None:
    for array in arrays[1:]:
        if array.dtype != arrays[0].dtype:
            one, other = data_type_of(arrays[0].dtype).name, data_type_of(array.dtype).name
            raise InvalidOperationError(f"its inputs mix the types {one} and {other}")


def broadcast_shape(shapes: Sequence[Sequence[int]]) -> list[int]:
    result = [1] * max(map(len, shapes))
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                listed = " and ".join(str(list(shape)) for shape in shapes)
                raise InvalidOperationError(f"the shapes {listed} do not broadcast")
    return result
