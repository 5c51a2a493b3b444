"""The forward pass that fills in Sizes, through subgraphs and function calls."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

from padcli._analysis.analysis import Analysis
from padcli._analysis.constants import is_well_formed
from padcli._analysis.evaluators import EVALUATION_ERRORS
from padcli._analysis.onnx_inference_guards import is_safe_to_ask
from padcli._analysis.symbolic.contrib import contrib_rule
from padcli._analysis.symbolic.elements import follow_elements
from padcli._analysis.symbolic.inputs import name_input_sizes
from padcli._analysis.symbolic.operands import NotKnownError, Operands, Rule
from padcli._analysis.symbolic.shapes import BROADCASTS, KEEPS_SHAPE, SHAPE_RULES
from padcli._analysis.symbolic.table import TRACKED_DTYPES, Assumptions, Sizes
from padcli._ir.core import Graph, Node, Value
from padcli._ir.dim import without_known_low
from padcli._ir.from_proto import index_function
from padcli._ir.functions import bound_copy
from padcli._ir.to_proto import function_proto

Slots = Sequence[Value | None]

# A node whose ranks or lists do not fit together fails in a rule's indexing or unpacking.
_GIVES_UP = (NotKnownError, IndexError, ValueError, ZeroDivisionError, *EVALUATION_ERRORS)
_MAX_NODES_IN_CALLS = 20_000  # nested calls can multiply without bound


def infer_sizes(root: Graph, assumptions: Assumptions) -> Sizes:
    """For the main graph or a function, whose values have their Facts."""
    sizes = Sizes(assumptions)
    if root.is_main:
        name_input_sizes(root, sizes)
    _Pass(sizes).run(root)
    return sizes


class _Pass:
    """One walk in running order."""

    def __init__(self, sizes: Sizes) -> None:
        self.sizes = sizes
        self._nodes_in_calls = 0

    def run(self, graph: Graph) -> None:
        for node in graph.nodes():
            for subgraph in node.subgraphs:
                self.run(subgraph)
            if node.callee is not None:
                self._through_call(node, node.callee)
            elif node.standard_op == "If":
                self._through_branches(node)
            elif rule := contrib_rule(node):
                # No schema has checked the types of its attributes.
                with contextlib.suppress(TypeError):
                    self._set_shapes(node, rule)
            elif node.op in SHAPE_RULES and node.outputs and node.outputs[0] is not None:
                self._by_rule(node)

    def _by_rule(self, node: Node) -> None:
        if node.output.const_value is not None or self._passes_shape_on(node):
            return
        if not is_well_formed(node):
            return
        if any(value and (value.shape is None or None in value.shape) for value in node.outputs):
            self._set_shapes(node, SHAPE_RULES[node.op])
        if self.sizes.tracked_shape(node.output) is not None:
            with contextlib.suppress(*_GIVES_UP):
                follow_elements(Operands(node, self.sizes))

    def _passes_shape_on(self, node: Node) -> bool:
        """A short cut for most nodes of most models: elementwise work on floats of one shape."""
        op, sizes = node.standard_op, self.sizes
        if node.output.dtype in TRACKED_DTYPES or not (op in KEEPS_SHAPE or op in BROADCASTS):
            return False
        dims = sizes.shape(node.input(0))
        others = node.inputs[1:] if op in BROADCASTS else ()
        if dims is None or any(sizes.shape(other) not in (dims, ()) for other in others):
            return False
        sizes.share_shape(node.output, dims)
        return True

    def _set_shapes(self, node: Node, rule: Rule) -> None:
        if node.has_reference or not is_safe_to_ask(node, {}):
            return
        with contextlib.suppress(*_GIVES_UP):
            for value, dims in zip(node.outputs, rule(Operands(node, self.sizes)), strict=False):
                if value is not None:
                    self.sizes.set_shape(value, dims)

    def _through_branches(self, node: Node) -> None:
        branches = sorted(node.subgraphs, key=lambda branch: branch.attribute == "then_branch")
        condition = self.sizes.elements(node.input(0))
        if len(branches) != 2:
            return
        if condition is not None and condition.size == 1 and isinstance(condition.item(), int):
            self._hand_on(branches[condition.item()].outputs, node.outputs)
            return
        for value, *results in zip(node.outputs, *(b.outputs for b in branches), strict=False):
            one, other = map(self.sizes.shape, results)
            if value and one is not None and other is not None and len(one) == len(other):
                # Of equal sizes, one may have a bound that holds only in its own branch.
                pairs = zip(one, other, strict=True)
                common = [without_known_low(a) if a == b else None for a, b in pairs]
                self.sizes.set_shape(value, common)

    def _through_call(self, node: Node, callee: Graph) -> None:
        if node.has_reference or self._nodes_in_calls > _MAX_NODES_IN_CALLS:
            return
        body = index_function(bound_copy(function_proto(callee), node.attributes), callee.model)
        self._nodes_in_calls += 1 + sum(1 for _ in body.all_nodes())
        for parameter, argument in zip(body.inputs, node.inputs, strict=False):
            if argument is not None:
                is_constant = argument.const_value is not None
                parameter.fact = argument.fact if is_constant else argument.fact.type_only
        Analysis().run_on_graph(body)
        self._hand_on(node.inputs, body.inputs)
        self.run(body)
        self._hand_on(body.outputs, node.outputs)

    def _hand_on(self, sources: Slots, targets: Slots) -> None:
        for source, target in zip(sources, targets, strict=False):
            dims, elements = self.sizes.shape(source), self.sizes.elements(source)
            if target is not None and dims is not None:
                self.sizes.set_shape(target, dims)
                if elements is not None:
                    self.sizes.set_elements(target, list(elements.flat))
