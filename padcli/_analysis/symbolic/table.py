"""The symbolic shape of each value, and the symbolic elements of small integer tensors."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from onnx import TensorProto

from padcli._analysis.shape_values import MAX_TRACKED_ELEMENTS
from padcli._ir.constants import is_constant, read_constant
from padcli._ir.core import Node, Value
from padcli._ir.dim import Dim, Expr, at_least, evaluate, largest, lower_bound, variable
from padcli._spec.dtypes import Array

SymbolicShape = tuple[Dim, ...]

# Floats round and narrower integers wrap, so a size that passes through one is lost.
TRACKED_DTYPES = (TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL)
_MAX_TRACKED_RANK = 8
_MAX_WEIGHT = 40  # factors in an expression; a larger one becomes a variable
_MAX_BROADCAST_MEMBERS = 8


@dataclass(frozen=True)
class Assumptions:
    """What is taken for granted, beyond a run that succeeds."""

    equal_names: bool = False  # input axes of one name have one size
    not_empty: bool = False  # no input is empty, apart from a cache that the model appends to
    windows_fit: bool = False  # no axis is shorter than the window that pools it
    no_broadcast: bool = False  # free sizes that meet in a broadcast or a Concat are equal


class Equality(NamedTuple):
    """Two different expressions that a node needs to be equal."""

    node: Node
    one: Dim
    other: Dim
    may_broadcast: bool  # or else one of them is 1


class Sizes:
    """What `infer_sizes` finds. A size that no rule gives is a variable of its own."""

    def __init__(self, assumptions: Assumptions) -> None:
        self.assumptions = assumptions
        self.consulted: set[str] = set()  # the fields of Assumptions that made a difference
        self.equalities: list[Equality] = []
        self.axis_sizes: set[Dim] = set()  # all that Shape has read
        self._shapes: dict[Value, SymbolicShape] = {}
        self._elements: dict[Value, Array] = {}
        self._opaque: dict[Hashable, Expr] = {}
        self._broadcast_of: dict[Dim, list[Dim]] = {}

    def shape(self, value: Value | None) -> SymbolicShape | None:
        """None if the rank is unknown."""
        if value is None:
            return None
        if value not in self._shapes and value.shape is not None:
            self.set_shape(value, value.shape)
        return self._shapes.get(value)

    def set_shape(self, value: Value, dims: Sequence[Dim | None]) -> None:
        """Sizes that the value's Fact has win, and None becomes a new variable."""
        proven = value.shape if value.shape is not None else [None] * len(dims)
        if len(proven) != len(dims):
            return  # the node is invalid
        merged: list[Dim] = []
        for axis, (known, dim) in enumerate(zip(proven, dims, strict=True)):
            if known is not None:
                merged.append(known)
            elif dim is None or (isinstance(dim, int) and not 0 <= dim < 2**63):
                merged.append(variable(f"{value.name}[{axis}]"))
            else:
                merged.append(at_least(self.limited(dim), 0))
        self._shapes[value] = tuple(merged)

    def share_shape(self, value: Value, dims: SymbolicShape) -> None:
        """As `set_shape`, for the shape of another value."""
        self._shapes[value] = dims

    def elements(self, value: Value | None) -> Array | None:
        """An array of Dims, for a small tensor of a tracked dtype. False and True are 0 and 1."""
        if value in self._elements:
            return self._elements[value]
        shape = self.tracked_shape(value)
        if value is None or shape is None:
            return None
        constant = read_constant(value, MAX_TRACKED_ELEMENTS)
        if constant is not None:
            self._elements[value] = constant.astype(np.int64).astype(object)
        else:
            self.set_elements(value, [None] * math.prod(shape))
        return self._elements[value]

    def tracked_shape(self, value: Value | None) -> tuple[int, ...] | None:
        """The shape of a value that has `elements`."""
        dims = self.shape(value) if value and value.dtype in TRACKED_DTYPES else None
        if dims is None or len(dims) > _MAX_TRACKED_RANK:
            return None
        shape = tuple(size for size in dims if isinstance(size, int))
        is_small = math.prod(size or 1 for size in shape) <= MAX_TRACKED_ELEMENTS
        return shape if is_small and len(shape) == len(dims) else None

    def set_elements(self, value: Value, elements: Sequence[Dim | None]) -> None:
        """In row-major order. None becomes a new variable, which may be negative."""
        shape = self.tracked_shape(value)
        if shape is None or math.prod(shape) != len(elements):
            return
        dims = [
            variable(f"{value.name}({index})", -math.inf) if dim is None else self.limited(dim)
            for index, dim in enumerate(elements)
        ]
        self._elements[value] = np.array(dims, object).reshape(shape)

    def decided_conditions(self) -> set[Value]:
        """The boolean values whose elements are all known."""
        conditions = (item for item in self._elements.items() if item[0].dtype == TensorProto.BOOL)
        return {
            value
            for value, elements in conditions
            if not is_constant(value) and all(isinstance(one, int) for one in elements.flat)
        }

    def opaque(self, name: str, *operands: Hashable, low: float = 0) -> Expr:
        """The result of a function that has no expression: equal for equal operands."""
        key = (name, operands, low)
        if key not in self._opaque:
            self._opaque[key] = variable(f"{name}#{len(self._opaque)}", low)
        return self._opaque[key]

    def limited(self, dim: Dim) -> Dim:
        """Keeps the work for each node bounded, however long the chain before it."""
        if isinstance(dim, int) or (dim.weight <= _MAX_WEIGHT and largest(dim) < 2**63):
            return dim
        return at_least(self.opaque("size", dim, low=-math.inf), min(lower_bound(dim), 1))

    def sum(self, dims: Iterable[Dim]) -> Dim:
        total: Dim = 0
        for dim in dims:
            total = self.limited(total + dim)
        return total

    def product(self, dims: Iterable[Dim]) -> Dim:
        total: Dim = 1
        for dim in dims:
            total = self.limited(total * dim)
        return total

    def require_equal(self, node: Node, one: Dim, other: Dim, may_broadcast: bool = False) -> None:
        if one != other:
            self.equalities.append(Equality(node, one, other, may_broadcast))

    def broadcast(self, node: Node, one: Dim, other: Dim) -> Dim:
        """The size that results. It is not the larger: 0 and 1 give 0."""
        if other in (1, one):
            return one
        if one == 1:
            return other
        self.require_equal(node, one, other, may_broadcast=True)
        if isinstance(other, int) or _decides(other, one):
            return other
        if isinstance(one, int) or _decides(one, other):
            return one
        if self.assumptions.no_broadcast:
            return one
        # Broadcasting is associative and idempotent, so only the set of sizes matters.
        members = [member for dim in (one, other) for member in self._broadcast_of.get(dim, [dim])]
        members = list(dict.fromkeys(members))
        low = 1 if min(lower_bound(one), lower_bound(other)) >= 1 else 0
        result = self.opaque("broadcast", frozenset(members), low=low)
        if len(members) <= _MAX_BROADCAST_MEMBERS:
            self._broadcast_of[result] = members
        return result


def _decides(size: Dim, other: Dim) -> bool:
    """Whether `size` is 1 only when `other` is, so that it is what the two broadcast to."""
    if lower_bound(size) > 1 or (isinstance(size, Expr) and evaluate(other, {size: 1}) == 1):
        return True
    return lower_bound(other) >= 1 and lower_bound(size - other) >= 0
