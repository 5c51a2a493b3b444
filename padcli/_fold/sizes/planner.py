"""One walk over a graph, which finds the cheapest form of each size that a node is given.

Nodes that only compute sizes from sizes teach it formulas. They stay only where no form is cheaper.
"""

from __future__ import annotations

import contextlib

from onnx import TensorProto

from padcli._analysis.constants import is_well_formed
from padcli._analysis.symbolic import Sizes
from padcli._analysis.symbolic.elements import operand_rows
from padcli._analysis.symbolic.operands import NotKnownError, Operands
from padcli._analysis.symbolic.table import TRACKED_DTYPES
from padcli._fold.sizes.equivalents import RESHAPING_OPS, does_nothing, equivalent_operands
from padcli._fold.sizes.plan import Plan, Step
from padcli._fold.sizes.scope import Contents, Formula, Scope
from padcli._fold.sizes.search import Search, Way, constant, step_on
from padcli._fold.state import Fold
from padcli._ir.constants import is_constant
from padcli._ir.core import Graph, Node, Value
from padcli._ir.dim import Dim, Expr, variables
from padcli._rewrite.constants import can_store
from padcli._spec.dtypes import Array, numpy_dtype
from padcli._spec.traits import READS_ONLY_SHAPE

_ARITHMETIC = frozenset({"Abs", "Add", "Div", "Max", "Min", "Mod", "Mul", "Neg", "Sub"})
_FIRST_OPSET_WITH_INTEGER_ARITHMETIC = 7
_MAX_COUNTED = 24  # nodes of a chain; a longer one counts as this long


class Planner:
    """Makes the Plan for the main graph or a function. `needed` are those not only measured."""

    def __init__(
        self, fold: Fold, sizes: Sizes, needed: set[Node | Step], may_add_nodes: bool
    ) -> None:
        self._fold, self._sizes, self._needed = fold, sizes, set(needed)
        self._target, self._may_add_nodes = fold.options.target, may_add_nodes
        self._plan = Plan()
        self._optional: set[Node] = set()  # size arithmetic that nothing has needed so far

    def plan(self) -> Plan:
        self._walk(self._fold.root, Scope())
        return self._plan

    def _walk(self, graph: Graph, scope: Scope) -> None:
        for value in graph.inputs:
            self._offer(value, scope)
        for node in graph.nodes():
            if node.op == "Constant" or self._becomes_constant(node):
                continue
            if self._is_size_arithmetic(node):
                self._optional.add(node)
                self._learn_formulas(node, scope)
                continue
            self._plan_inputs(node, scope)
            for subgraph in node.subgraphs:
                self._walk(subgraph, Scope(scope))
            for value in filter(None, node.outputs):
                self._offer(value, scope)

    def _offer(self, value: Value, scope: Scope) -> None:
        """Let later nodes use a value that stays."""
        if (contents := self._contents(value)) and value.dtype == TensorProto.INT64:
            scope.add_result(contents, value)
        # A new consumer could keep a runtime from fusing the producer with the next node.
        is_measured = any(node.op == "Shape" for node in value.consumers)
        is_source = value.is_input or (is_measured and value.producer in self._needed)
        if is_source and (shape := self._sizes.shape(value)):
            scope.add_tensor(shape, value)

    def _contents(self, value: Value) -> Contents | None:
        elements = self._sizes.elements(value)
        if elements is None or elements.ndim > 1 or value.dtype == TensorProto.BOOL:
            return None
        return Contents(tuple(elements.flat), is_scalar=elements.ndim == 0)

    def _known_array(self, value: Value, user: Node) -> Array | None:
        elements = self._sizes.elements(value)
        if elements is None or not all(isinstance(element, int) for element in elements.flat):
            return None
        return elements.astype(numpy_dtype(value.dtype)) if can_store(user, value.dtype) else None

    def _becomes_constant(self, node: Node) -> bool:
        """A value whose name must stay cannot be replaced at its consumers."""
        first = node.outputs[0] if len(node.outputs) == 1 and node.standard_op else None
        if first is None or not first.keeps_name or node.subgraphs:
            return False
        array = self._known_array(first, node)
        if array is not None:
            self._plan.constants[node] = array
        return array is not None

    def _is_size_arithmetic(self, node: Node) -> bool:
        """Whether its results can be had again from the sizes and formulas that are on offer."""
        results = [self._sizes.elements(value) for value in node.outputs]
        if any(result is None for result in results) or not is_well_formed(node):
            return False
        if node.subgraphs or any(value and value.keeps_name for value in node.outputs):
            return False
        operands = [self._sizes.elements(value) for value in node.inputs if value]
        if node.op in READS_ONLY_SHAPE:
            return self._sizes.shape(node.input(0)) is not None
        if self._has_formulas(node) and all(operand is not None for operand in operands):
            return True
        return _variables_in(results) <= _variables_in(operands)

    def _has_formulas(self, node: Node) -> bool:
        """Formulas are evaluated in int64, where an int32 result would not wrap."""
        return node.op in _ARITHMETIC and node.output.dtype == TensorProto.INT64

    def _learn_formulas(self, node: Node, scope: Scope) -> None:
        results = self._sizes.elements(node.output)
        if results is None or not self._has_formulas(node):
            return
        with contextlib.suppress(NotKnownError, ValueError):
            rows = operand_rows(Operands(node, self._sizes))
            for result, row in zip(results.flat, rows, strict=True):
                scope.add_formula(result, Formula(node.op, row, bool(node.get("fmod"))))

    def _plan_inputs(self, node: Node, scope: Scope) -> None:
        is_known = node.op in RESHAPING_OPS and is_well_formed(node)
        can_go = is_known and len(node.outputs) == 1 and node.output.dtype
        is_no_op = can_go and does_nothing(Operands(node, self._sizes))
        if is_no_op and not node.output.keeps_name and self._can_bypass(node):
            self._plan.no_ops[node] = None
        for index, value in enumerate(node.inputs[: 1 if node in self._plan.no_ops else None]):
            if value is None or value.dtype not in TRACKED_DTYPES or is_constant(value):
                continue
            if self._sizes.elements(value) is None:
                continue
            way = self._cheaper_operand(node, index, scope, is_known)
            if way is None:
                self._keep(value, scope)
                continue
            self._plan.inputs.setdefault(node, {})[index] = way.result
            for step, contents in way.new.items():
                self._plan.steps[step] = node
                if contents:
                    scope.add_result(contents, step)

    def _can_bypass(self, node: Node) -> bool:
        return node.operand(0).is_visible_to(node.output.consumers)

    def _cheaper_operand(self, node: Node, index: int, scope: Scope, is_known: bool) -> Way | None:
        value = node.operand(index)
        if (array := self._known_array(value, node)) is not None:
            return constant(array, array.dtype)
        given = self._contents(value)
        if given is None or not self._can_build_at(node):
            return None
        goals = [given.elements]
        if is_known and value.dtype == TensorProto.INT64:
            goals += equivalent_operands(Operands(node, self._sizes), index)
        search = Search(scope, node, self._lowest_opset(node), self._may_use)
        best, to_beat = None, self._cost_of_keeping(value)
        for elements in goals:
            goal = Contents(elements, given.is_scalar)
            way = search.cheapest(goal, to_beat - 1)
            if way and value.dtype == TensorProto.INT32:
                way = step_on(None, "Cast", way, to=value.dtype) if self._may_use("Cast") else None
            # A constant is better than a shared result: it may leave that without consumers.
            cost = -1 if goal.is_constant else way.cost if way else 0
            if way and cost < to_beat:
                best, to_beat = (way, elements), cost
        if best and node.op == "Reshape" and best[1] is not given.elements:
            self._plan.copy_zeros.add(node)
        return best[0] if best else None

    def _can_build_at(self, node: Node) -> bool:
        # The opset of a node of another domain says nothing about the nodes added beside it.
        is_new_enough = self._lowest_opset(node) >= _FIRST_OPSET_WITH_INTEGER_ARITHMETIC
        return is_new_enough and not node.domain and can_store(node, TensorProto.INT64)

    def _lowest_opset(self, node: Node) -> int:
        return min(node.opset, self._target.opset) if self._target else node.opset

    def _may_use(self, op: str) -> bool:
        return self._may_add_nodes and not (self._target and self._target.lacks_operator(op))

    def _cost_of_keeping(self, value: Value) -> int:
        counted: set[Node] = set()
        pending = [value]
        while pending and len(counted) < _MAX_COUNTED:
            node = pending.pop().producer
            if node is None or node in counted or node.op == "Constant":
                continue
            if node in self._optional or node not in self._needed:
                counted.add(node)
                pending += filter(None, node.inputs)
        return len(counted)

    def _keep(self, value: Value, scope: Scope) -> None:
        pending = [value]
        while pending:
            node = pending.pop().producer
            if node is not None and (node in self._optional or node not in self._needed):
                self._optional.discard(node)
                self._needed.add(node)
                pending += filter(None, node.inputs)
                for output in filter(None, node.outputs):
                    self._offer(output, scope)


def _variables_in(arrays: list[Array | None]) -> set[Expr]:
    dims: set[Dim] = {dim for array in arrays if array is not None for dim in array.flat}
    return {one for dim in dims for one in variables(dim)}
