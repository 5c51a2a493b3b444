"""What the symbolic shapes of a model say about the sizes of its inputs.

All of it only chooses inputs. If the analysis is wrong, the runtime refuses them.
"""

from __future__ import annotations

import ast
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from padcli._analysis.symbolic import Assumptions, infer_sizes
from padcli._ir.core import Graph, Node, Value
from padcli._ir.dim import Dim, Expr, evaluate, floor_div, minimum, variable, variables
from padcli._spec.traits import MOVES_ELEMENTS
from padcli._verify.inputs.sizes import Sizes, tensor_dims

_ORDINARY_INPUTS = Assumptions(
    equal_names=True, not_empty=True, windows_fit=True, no_broadcast=True
)
_HUGE = 1 << 16


class Equation(NamedTuple):
    """Two sizes that have to be equal. If it can, `one` changes to make it so."""

    one: Dim
    other: Dim


class SizeFacts:
    """The shapes in a graph as expressions, which can be evaluated for sizes by label."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.table = infer_sizes(graph, _ORDINARY_INPUTS)
        self.label_of: dict[Dim, str] = {}  # of each variable that is the size of an input
        for value in graph.inputs:
            labels = tensor_dims(value.name, value.fact.proto, rank=0)
            for label, dim in zip(labels, self.table.shape(value) or (), strict=False):
                if isinstance(label, str) and value.initializer is None:
                    self.label_of[dim] = label
        self._variable_of = {label: dim for dim, label in self.label_of.items()}
        self._variables: dict[Dim, list[Expr]] = {}
        results = (value for node in graph.all_nodes() for value in node.outputs)
        shapes = dict.fromkeys(filter(None, map(self.table.shape, results)))
        self._shapes = [shape for shape in shapes if self._depends_on_inputs_alone(shape)]

    def variable(self, label: str) -> Dim:
        if label not in self._variable_of:  # inside a sequence, say
            self._variable_of[label] = variable(label)
            self.label_of[self._variable_of[label]] = label
        return self._variable_of[label]

    def labels(self, *dims: Dim) -> list[str]:
        """Of the input sizes in these expressions, with "" for any other unknown."""
        found = (self.label_of.get(each, "") for dim in dims for each in self._variables_in(dim))
        return list(dict.fromkeys(found))

    def value(self, dim: Dim, sizes: Sizes) -> int | None:
        """None if it holds an unknown that `sizes` does not give."""
        known = (each for each in self._variables_in(dim) if self.label_of.get(each) in sizes)
        return evaluate(dim, {each: sizes[self.label_of[each]] for each in known})

    def _variables_in(self, dim: Dim) -> list[Expr]:
        if dim not in self._variables:
            self._variables[dim] = variables(dim)
        return self._variables[dim]

    def _depends_on_inputs_alone(self, dims: Sequence[Dim]) -> bool:
        labels = self.labels(*dims)
        return bool(labels) and "" not in labels

    def largest_tensor(self, sizes: Sizes) -> int:
        """In elements, among the tensors whose size is known and depends on these."""
        dims = {dim for shape in self._shapes for dim in shape}
        numbers = {dim: max(self.value(dim, sizes) or 0, 0) for dim in dims}
        return max((math.prod(numbers[dim] for dim in shape) for shape in self._shapes), default=0)

    def shrinking_axes(self) -> list[Dim]:
        """The inner axes that grow with the inputs, but are shorter than 2 for small ones."""
        results = (value for node in self.graph.all_nodes() for value in node.outputs)
        dims = dict.fromkeys(dim for value in results for dim in self.table.shape(value) or ())
        found = []
        for dim in (dim for dim in dims if self._depends_on_inputs_alone([dim])):
            small, large, larger = (
                self.value(dim, dict.fromkeys(self.labels(dim), size)) or 0
                for size in (2, _HUGE, 2 * _HUGE)
            )
            if small < 2 <= large < larger:
                found.append(dim)
        return found

    def graph_equations(self) -> list[Equation]:
        """What the nodes that always run demand. A branch may be there for one size only."""
        needed = [Equation(e.one, e.other) for e in self.table.equalities if e.node.graph.is_main]
        needed += filter(None, map(self._index_bound, self.graph.nodes()))
        return [each for each in dict.fromkeys(needed) if self._depends_on_inputs_alone(each)]

    def _index_bound(self, node: Node) -> Equation | None:
        """A Gather by Range(0, n) needs n rows or more, which is `min(rows, n) == n`."""
        if node.standard_op != "Gather":
            return None
        positions = _source(node.operand(1)).producer
        dims, axis = self.table.shape(node.input(0)) or (), node.get("axis", 0)
        if (
            positions is None
            or positions.standard_op != "Range"
            or not -len(dims) <= axis < len(dims)
        ):
            return None
        limit = self.table.elements(positions.input(1))
        if limit is None or limit.size != 1:
            return None
        return Equation(minimum(dims[axis], limit.item()), limit.item())

    def name_equations(self, pinned: Sizes) -> Iterator[Equation]:
        """From sizes that are named by a formula of others, such as `past + seq` or `2*height`."""
        operands: dict[str, Dim] = {**pinned, **self._variable_of}
        for label, dim in list(self._variable_of.items()):
            if not label.isidentifier() and (formula := _parsed(label, operands)) is not None:
                yield Equation(dim, formula)


def _source(value: Value) -> Value:
    """The value whose elements these are, all of them, in another shape or type."""
    keeps_all = (MOVES_ELEMENTS - {"Gather", "Slice"}) | {"Cast", "Expand"}
    while value.producer and value.producer.standard_op in keeps_all:
        value = value.producer.operand(0)
    return value


def _parsed(formula: str, operands: Mapping[str, Dim]) -> Dim | None:
    def read(node: ast.expr) -> Dim:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id=name):
                return operands[name]
            case ast.Call(func=ast.Name(id="floor"), args=[inner]):
                return read(inner)
            case ast.BinOp(left, ast.Add(), right):
                return read(left) + read(right)
            case ast.BinOp(left, ast.Sub(), right):
                return read(left) - read(right)
            case ast.BinOp(left, ast.Mult(), right):
                return read(left) * read(right)
            case ast.BinOp(left, ast.Div() | ast.FloorDiv(), ast.Constant(value=int(by))) if by:
                return floor_div(read(left), by)
        raise ValueError(formula)

    if not re.fullmatch(r"[\w +*/()-]{1,200}", formula, re.ASCII) or formula.isdigit():
        return None
    try:
        dim = read(ast.parse(formula.strip(), mode="eval").body)
    except (KeyError, SyntaxError, ValueError):  # it is only a name, then
        return None
    return dim
