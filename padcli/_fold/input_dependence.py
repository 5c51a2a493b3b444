"""Trace what is unknown about a value back to the model's inputs, for the report.

The trace is a good guess, and no rewrite depends on it. A set of dependences is a bit mask.
"""

from __future__ import annotations

from typing import NamedTuple

from padcli._ir.constants import stored_tensor
from padcli._ir.core import Graph, Node, Value
from padcli._ir.dim import Symbol
from padcli._ir.from_proto import values_read
from padcli._spec.dtypes import Array
from padcli._spec.traits import DATA_DEPENDENT_SHAPE, FIRST_SHAPE_OPERAND, READS_ONLY_SHAPE


class Dependence(NamedTuple):
    """Something about an input that a value depends on."""

    value: Value | None  # an input; None stands for a size that inference does not prove
    axis: int | None = None  # None: its contents
    is_rank: bool = False  # the input declares no shape at all


class InputDependence:
    """What the sizes and the contents of each value of a graph depend on."""

    def __init__(self, root: Graph) -> None:
        self._all: list[Dependence] = []
        self._unproven = self._new(Dependence(None))
        self._of_label: dict[str, int] = {}
        self._of_axis: dict[tuple[Value, int], int] = {}
        self._of_sizes: dict[Value, int] = {}  # for the sizes that have no label
        self._of_contents: dict[Value, int] = {}
        self._trace(root)

    def of(self, values: list[Value]) -> list[Dependence]:
        mask, found = 0, []
        for value in values:
            mask |= self._of_contents.get(value, 0)
        while mask:
            found.append(self._all[(mask & -mask).bit_length() - 1])
            mask &= mask - 1
        return found

    def _new(self, dependence: Dependence) -> int:
        self._all.append(dependence)
        return 1 << (len(self._all) - 1)

    def _trace(self, graph: Graph) -> None:
        for value in graph.inputs:
            self._of_contents[value] = self._new(Dependence(value))
            if not graph.is_main:
                self._of_sizes[value] = self._of_contents[value]
            elif value.fact.dims is None:
                self._of_sizes[value] = self._new(Dependence(value, is_rank=True))
            for axis, size in enumerate(value.fact.dims or () if graph.is_main else ()):
                if size is None:
                    self._of_axis[value, axis] = self._new(Dependence(value, axis))
                elif isinstance(size, str) and size not in self._of_label:
                    self._of_label[size] = self._new(Dependence(value, axis))
        for node in graph.nodes():
            for subgraph in node.subgraphs:
                self._trace(subgraph)
            if node.inputs or node.subgraphs:
                self._pass_through(node)

    def _size(self, value: Value, axis: int) -> int:
        size = (value.fact.dims or ())[axis] if axis < (value.rank or 0) else None
        if isinstance(size, int):
            return 0
        if size in self._of_label:
            return self._of_label[size]
        return self._of_axis.get((value, axis)) or self._of_sizes.get(value) or self._unproven

    def _sizes(self, value: Value) -> int:
        if value.shape is None:
            return self._of_sizes.get(value) or self._unproven
        mask = 0
        for axis, size in enumerate(value.shape):
            if size is None:
                mask |= self._size(value, axis)
        return mask

    def _pass_through(self, node: Node) -> None:
        read = list(values_read(node))
        contents = sizes = 0
        for value in read:
            contents |= self._of_contents.get(value, 0)
            sizes |= self._sizes(value)
        if node.op in READS_ONLY_SHAPE:
            contents = sizes
        elif node.op in DATA_DEPENDENT_SHAPE:
            sizes |= contents
        for operand in node.inputs[FIRST_SHAPE_OPERAND.get(node.op, len(node.inputs)) :]:
            sizes |= self._of_contents.get(operand, 0) if operand else 0
        for output in node.outputs:
            if (
                output is None
                or output.const_value is not None
                or stored_tensor(output) is not None
            ):
                continue
            elements = output.fact.partial_value
            self._of_contents[output] = (
                contents if elements is None else self._of_elements(elements)
            )
            kept = 0  # a size that keeps its label is not what the others depend on
            for size in output.fact.dims or ():
                kept |= self._of_label.get(size, 0) if isinstance(size, str) else 0
            self._of_sizes[output] = sizes & ~kept or sizes

    def _of_elements(self, elements: Array) -> int:
        mask = 0
        for element in elements.flat:
            for value, axis in element.origins if isinstance(element, Symbol) else ():
                mask |= self._of_contents.get(value, 0) if axis is None else self._size(value, axis)
        return mask
