"""The one analysis: a forward pass that gives every value its Fact.

It goes node by node, so that a rewrite and the analysis of what follows share one linear pass.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Collection
from dataclasses import dataclass

from padcli._analysis.constants import propagate_constants
from padcli._analysis.declared_dtypes import DeclaredDtypes
from padcli._analysis.infer import infer_graph, infer_node
from padcli._defaults import DEFAULT_MAX_GROWTH
from padcli._ir.core import FunctionId, Graph, Model, Node
from padcli._ir.fact import UNKNOWN, tensor_type
from padcli._ir.functions import callers_first, calls_in, has_default_subgraph

# Given a function and its calls, returns the copies that replace it, with their inputs described.
Specializer = Callable[[Graph, list[Node]], list[Graph] | None]


@dataclass(frozen=True)
class Analysis:
    """What the analysis may assume and evaluate. Declared inner shapes are never used."""

    # After a custom operator, take dtypes from value_info. A conversion would otherwise have to
    # refuse. The fold can leave the node, so it does not risk a stale declaration.
    trusts_declared_dtypes: bool = False
    unevaluated_ops: Collection[str] = ()  # their results never count as constant
    max_growth: int = DEFAULT_MAX_GROWTH  # bytes by which a constant may outgrow its operands

    def run(self, model: Model, specialize: Specializer | None = None) -> None:
        """Analyse the main graph, then each function after all that call it."""
        forget_facts(model)
        calls: dict[FunctionId, list[Node]] = collections.defaultdict(list)
        # A graph in an attribute's default may hold a call that the index does not list.
        sees_all_calls = not any(map(has_default_subgraph, model.functions.values()))

        def analyze(root: Graph) -> None:
            self.run_on_graph(root)
            for call in calls_in(root):
                calls[call.function_id].append(call)

        order = callers_first(model)
        analyze(model.main)
        for key in order:
            function = model.functions[key]
            copies = specialize(function, calls[key]) if specialize else None
            if not copies and sees_all_calls:
                _type_inputs(function, calls[key])
            for root in copies or [function]:
                analyze(root)

    def run_on_graph(self, graph: Graph, visit: Callable[[Node], None] | None = None) -> None:
        """`visit` is called on each node once its outputs have facts, and may edit the graph."""
        declared = DeclaredDtypes() if self.trusts_declared_dtypes else None

        def finish(node: Node) -> None:
            if declared:
                declared.fill_in(node)
            self._propagate(node)
            if visit:
                visit(node)

        infer_graph(graph, finish)
        if declared and declared.unify():
            infer_graph(graph, finish)

    def run_on_node(self, node: Node) -> None:
        """For a new or edited node, whose inputs and subgraphs have their facts."""
        infer_node(node)
        self._propagate(node)

    def _propagate(self, node: Node) -> None:
        if node.op not in self.unevaluated_ops:
            propagate_constants(node, self.max_growth)


def forget_facts(model: Model) -> None:
    """So that a pass does not inherit what an earlier one assumed."""
    model.inference_cache.clear()
    for graph in model.all_graphs():
        for value in graph.values.values():
            value.fact = UNKNOWN


def _type_inputs(function: Graph, calls: list[Node]) -> None:
    """Give an input the dtype that all calls pass. Its shape and contents stay open."""
    for index, value in enumerate(function.inputs):
        arguments = [call.input(index) for call in calls]
        dtypes = {argument.dtype if argument else 0 for argument in arguments}
        if len(dtypes) == 1:
            value.fact = tensor_type(dtypes.pop())
