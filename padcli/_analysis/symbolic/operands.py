"""What a symbolic rule reads of its node."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from padcli._analysis.symbolic.table import Sizes, SymbolicShape
from padcli._ir.core import Node
from padcli._ir.dim import Dim
from padcli.ops._operands import resolve_axes

Result = Sequence["Dim | None"]  # the shape of an output; None is a size that the rule cannot give
Rule = Callable[["Operands"], list[Result]]  # gives the shapes of the first outputs


class NotKnownError(Exception):
    """A rule lacks what it needs, so the node's outputs get new variables."""


@dataclass(frozen=True, slots=True)
class Operands:
    """A node, and the sizes found so far. Its methods raise NotKnownError."""

    node: Node
    sizes: Sizes

    def shape(self, index: int = 0) -> SymbolicShape:
        dims = self.sizes.shape(self.node.input(index))
        if dims is None:
            raise NotKnownError
        return dims

    def shapes(self) -> list[SymbolicShape]:
        return [self.shape(index) for index in range(len(self.node.inputs))]

    def elements(self, index: int) -> list[Dim]:
        array = self.sizes.elements(self.node.input(index))
        if array is None:
            raise NotKnownError
        return list(array.flat)

    def parameter(self, name: str, index: int) -> list[Dim] | None:
        """A list that is an attribute in old opsets and an input in new ones. None if absent."""
        if name in self.node.attributes:
            found = self.node.get(name)
            return [found] if isinstance(found, int) else list(found)
        return self.elements(index) if self.node.input(index) else None

    def required(self, name: str, index: int) -> list[Dim]:
        found = self.parameter(name, index)
        if found is None:
            raise NotKnownError
        return found

    def axis(self, rank: int, default: int = 0) -> int:
        return resolve_axes([self.node.get("axis", default)], rank)[0]

    def axes(self, index: int, rank: int) -> list[int] | None:
        given = self.parameter("axes", index)
        return None if given is None else list(resolve_axes(integers(given), rank))

    def broadcast(self, *shapes: Sequence[Dim]) -> list[Dim]:
        result: list[Dim] = [1] * max(map(len, shapes))
        for shape in shapes:
            for axis, size in enumerate(shape, len(result) - len(shape)):
                result[axis] = self.sizes.broadcast(self.node, result[axis], size)
        return result


def integers(dims: Sequence[Dim]) -> list[int]:
    numbers = [dim for dim in dims if isinstance(dim, int)]
    if len(numbers) != len(dims):
        raise NotKnownError
    return numbers


def replaced(dims: Result, axes: Sequence[int], sizes: Result) -> Result:
    size_of = dict(zip(axes, sizes, strict=True))
    return [size_of.get(axis, size) for axis, size in enumerate(dims)]
