"""Simplify a local function for the shapes and attributes with which it is called."""

from __future__ import annotations

from collections.abc import Callable, Hashable

from padcli._fold.state import Fold
from padcli._io.utf8 import set_text
from padcli._ir.core import Graph, Model, Node
from padcli._ir.fact import UNKNOWN
from padcli._ir.from_proto import function_id
from padcli._ir.functions import calls_in, has_default_subgraph, reachable_roots
from padcli._ir.to_proto import function_proto
from padcli._rewrite.functions import remove_functions, rename_function
from padcli._rewrite.specialize import copy_for_call, free_name, redirect, shape_signature
from padcli._spec.traits import READS_ONLY_SHAPE


class CallSimplifier:
    """Folds a copy of the function for each kind of call, and keeps the copies that are smaller."""

    def __init__(self, model: Model, fold_copy: Callable[[Graph], Fold]) -> None:
        self.model = model
        self.folds: list[Fold] = []  # of the copies that are kept
        self._fold_copy = fold_copy
        self._copies: dict[Hashable, tuple[Graph, Graph] | None] = {}  # as folded, and to call
        self._by_body: dict[bytes, Graph] = {}
        self._generic_name: dict[Graph, str] = {}
        self._taken = {key[:2]: 0 for key in model.functions}
        self._may_gain: dict[Graph, bool] = {}

    def visit(self, fold: Fold, call: Node) -> None:
        function = call.callee
        if function is None or call.has_reference or not self._depends_on_call(function):
            return
        key = function, shape_signature(call)
        if key not in self._copies:
            self._copies[key] = self._simplified(function, call)
        if (found := self._copies[key]) is None:
            return
        folded, to_call = found
        if to_call is not function:
            redirect(call, function_id(function_proto(to_call))[1], is_bound=True)
            fold.rewrites["Function simplified for its call"] += 1
        for inner, outer in zip(folded.outputs, call.outputs, strict=False):
            if outer is not None and inner.fact is not UNKNOWN:
                outer.fact = inner.fact.type_only

    def _depends_on_call(self, function: Graph) -> bool:
        if function not in self._may_gain:
            self._may_gain[function] = any(
                node.op in READS_ONLY_SHAPE
                or node.op == "If"
                or node.has_reference
                or (node.callee and self._depends_on_call(node.callee))
                for node in function.all_nodes()
            )
        return self._may_gain[function]

    def _simplified(self, function: Graph, call: Node) -> tuple[Graph, Graph] | None:
        copy = copy_for_call(function, call)
        if copy is None:
            return None
        before, uses = _computing_nodes(copy), self.model.caveats.uses
        caveat_count = len(uses)
        fold = self._fold_copy(copy)
        calls_a_copy = fold.rewrites["Function simplified for its call"] > 0
        if _computing_nodes(copy) >= before and not calls_a_copy:
            del uses[caveat_count:]
            return copy, function
        # What a function declares must hold for each call, and other calls may share this copy.
        proto = function_proto(copy)
        for info in proto.value_info:
            if info.type.HasField("tensor_type"):
                info.type.tensor_type.ClearField("shape")
        kept = self._by_body.setdefault(proto.SerializeToString(), copy)
        if kept is copy:
            generic = function_id(proto)
            self._generic_name[copy] = self._generic_name.get(function, generic[1])
            set_text(proto, "name", [free_name(generic, self._taken)])
            self.model.functions[function_id(proto)] = copy
            self.folds.append(fold)
        return copy, kept

    def remove_uncalled(self) -> int:
        """A copy then takes the name of a function that has gone. Returns how many went."""
        model = self.model
        if any(map(has_default_subgraph, model.functions.values())):
            return 0  # such a graph may hold a call that the index does not list
        uncalled = set(model.functions.values()) - reachable_roots(model)
        remove_functions(model, uncalled)
        calls: dict[Graph | None, list[Node]] = {}
        for call in (call for root in model.roots for call in calls_in(root)):
            calls.setdefault(call.callee, []).append(call)
        for key, copy in list(model.functions.items()):
            name = self._generic_name.get(copy)
            if name is not None and (key[0], name, key[2]) not in model.functions:
                rename_function(model, key, name, calls[copy])
        return len(uncalled - self._generic_name.keys())


def _computing_nodes(function: Graph) -> int:
    return sum(node.op != "Constant" for node in function.all_nodes())
