"""Take a model to a later opset, one step of the table at a time."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from onnx import ModelProto

from padcli._io.weights import Weights
from padcli._ir import edit
from padcli._ir.attributes import UnboundAttributeError
from padcli._ir.core import FunctionId, Graph, Model, Node
from padcli._ir.from_proto import function_id, index_model
from padcli._ir.functions import callers_first, calls_in, has_default_subgraph, reachable_roots
from padcli._ir.to_proto import commit
from padcli._legalize import (
    rules,  # noqa: F401
    table,
)
from padcli._legalize.builder import ANALYSIS, Builder, Conversion, refine_types
from padcli._legalize.imports import default_opset, set_default_opset, set_ir_version
from padcli._legalize.kernels import find_unrunnable
from padcli._legalize.refusals import CannotConvertError, Findings, summary
from padcli._legalize.specialise import analyze_and_specialize
from padcli._legalize.stale import spread_staleness
from padcli._legalize.up.registry import adapters_between
from padcli.errors import RefusedError, UsageError
from padcli.reports import ConvertReport, NodeGroup

_FIRST_OPSET_WITH_FULL_INFERENCE = 7


class Blocker(NamedTuple):
    op: str
    label: str
    reason: str
    hint: str | None
    opset: int  # the first one that the node does not reach
    root: Graph


def upgrade_model(model: Model, target: int) -> ConvertReport:
    """Rewrite `graph.proto` for `target`, or refuse with every node that stands in the way."""
    proto = model.proto
    source, source_ir = default_opset(proto), proto.ir_version
    if source is not None and target < source:
        raise UsageError(
            f"the model is at opset {source}, above {target}; use `padcli downgrade` to lower it"
        )
    table.check_covered(target)
    if source == target or source is None:
        return ConvertReport(source, source, source_ir, source_ir)

    original = _copy(proto)
    attempt = _Attempt(model, target)
    if attempt.blockers:
        raise _refusal(original, model.weights, attempt)
    unrunnable = find_unrunnable(_standard_ops(list(reachable_roots(model))), target)
    spread_staleness(model)
    commit(model)
    for index in reversed(range(len(proto.functions))):
        if function_id(proto.functions[index]) in attempt.dropped:
            del proto.functions[index]
    set_default_opset(proto, target)
    set_ir_version(proto, max(source_ir, table.least_ir_version(target)))
    counts = sorted(attempt.rewrites.items())
    rewrites = {f"{step.op} {step.old} to {step.new}": count for step, count in counts}
    dropped = tuple(
        f"function {name} was removed: nothing calls it, and it cannot be upgraded"
        for _, name, _ in attempt.dropped
    )
    warnings = attempt.conversion.warnings.sentences() + dropped
    return ConvertReport(
        source, target, source_ir, proto.ir_version, rewrites, warnings, unrunnable
    )


def highest_opset(model: Model) -> tuple[int, tuple[NodeGroup, ...]]:
    """The highest target that works, and the nodes that block the next one. Spoils the graph."""
    source, newest = default_opset(model.proto), table.newest_target()
    if source is None or source >= newest:
        return source or newest, ()
    original = _copy(model.proto)
    highest, blockers = _search_down(original, model.weights, _Attempt(model, newest))
    return highest, _grouped([blocker for blocker in blockers if blocker.opset <= highest + 1])


class _Attempt:
    """One pass over the index, towards one target. It commits nothing."""

    def __init__(self, model: Model, target: int) -> None:
        self.model = model
        self.target = target
        self.blockers: list[Blocker] = []
        self.rewrites: Counter[table.Step] = Counter()
        is_typed = any(map(has_default_subgraph, model.functions.values())) or any(
            map(self._depends_on_facts, model.all_nodes())
        )
        if is_typed:
            analyze_and_specialize(model, ANALYSIS, self._depends_on_facts)
        self.conversion = Conversion(model, target, is_typed=is_typed)
        for root in model.roots:
            self._convert_scope(root)
        self.dropped = self._forgive_uncalled_functions()

    def _depends_on_facts(self, node: Node) -> bool:
        adapters = adapters_between(node.op, node.opset, self.target)
        if not adapters or not node.standard_op:
            return False
        return any(adapter.needs_facts for adapter in adapters) or node.has_reference

    def _convert_scope(self, graph: Graph) -> None:
        for node in list(graph.nodes()):
            for subgraph in node.subgraphs:
                self._convert_scope(subgraph)
            if not node.standard_op:
                continue
            was_opaque = node.opset < _FIRST_OPSET_WITH_FULL_INFERENCE
            self._convert_or_block(node)
            if was_opaque and self.conversion.is_typed:
                refine_types(node)

    def _convert_or_block(self, node: Node) -> None:
        op, source = node.op, node.opset
        if reason := _why_not_in_table(op, source, self.target):
            self.blockers.append(Blocker(op, node.label, reason, None, source + 1, node.graph.root))
            return
        if adapters_between(op, source, self.target):
            label = node.label
            while adapters := adapters_between(node.op, node.opset, self.target):
                step = adapters[0].step
                try:
                    self.rewrites.update([step] if self._take_step(node) else [])
                except CannotConvertError as error:
                    blocker = Blocker(
                        op, label, error.reason, error.hint, step.new, node.graph.root
                    )
                    self.blockers.append(blocker)
                    return
        if (
            op == "MeanVarianceNormalization"
            and self.target >= 13
            and "axes" not in node.attributes
        ):
            # The same meaning, but from version 13 onnx's checker fails on the default.
            edit.set_attribute(node, "axes", [0, 2, 3])
        node.opset = self.target

    def _take_step(self, node: Node) -> bool:
        """Run the node's next adapter, and take what it adds to the target. True if it edited."""
        adapter = adapters_between(node.op, node.opset, self.target)[0]
        builder = Builder(self.conversion, node, adapter.step.new)
        try:
            adapter.rewrite(builder, node)
        except UnboundAttributeError as error:
            raise CannotConvertError(f"no call gives its attribute {error} a value") from None
        node.opset = max(node.opset, adapter.step.new)
        for added in builder.added:
            while adapters_between(added.op, added.opset, self.target):
                self._take_step(added)
        return builder.has_edited

    def _forgive_uncalled_functions(self) -> dict[FunctionId, None]:
        """Such a function cannot be specialised, and cannot change a result either, so it goes."""
        model = self.model
        dropped: dict[FunctionId, None] = {}
        if not self.blockers:
            return dropped
        reachable = reachable_roots(model)
        blocked = {blocker.root for blocker in self.blockers} - reachable
        self.blockers = [blocker for blocker in self.blockers if blocker.root in reachable]
        for key in reversed(callers_first(model)):
            function = model.functions[key]
            if function in blocked or any(c.function_id in dropped for c in calls_in(function)):
                dropped[key] = None
        for key in dropped:
            del model.functions[key]
        return dropped


def _why_not_in_table(op: str, source: int, target: int) -> str | None:
    version = table.version_at(op, source)
    if version is None:
        return f"ONNX has no such operator at opset {source}"
    if source > target and version != table.version_at(op, target):
        return f"its function imports opset {source}, which is above the target"
    return None


def _refusal(original: ModelProto, weights: Weights, failed: _Attempt) -> RefusedError:
    groups = _grouped(failed.blockers)
    highest, _ = _search_down(original, weights, failed)
    message = f"cannot upgrade to opset {failed.target}: {summary(groups)}"
    return RefusedError(message, groups, highest)


def _search_down(
    original: ModelProto, weights: Weights, attempt: _Attempt
) -> tuple[int, list[Blocker]]:
    """The highest target that works, up to the attempt's, and what blocked the last one tried.

    Each candidate is really tried, because some rewrites exist only for a high target.
    """
    source = default_opset(original) or 0
    blockers: list[Blocker] = []
    while attempt.blockers:
        blockers = attempt.blockers
        candidate = min(attempt.target, *(blocker.opset for blocker in blockers)) - 1
        if candidate <= source:
            return source, blockers
        attempt = _Attempt(index_model(_copy(original), weights), candidate)
    return attempt.target, blockers


def _grouped(blockers: list[Blocker]) -> tuple[NodeGroup, ...]:
    findings = Findings()
    for blocker in blockers:
        findings.add(blocker.op, blocker.label, blocker.reason, blocker.hint)
    return findings.groups()


def _standard_ops(roots: list[Graph]) -> set[str]:
    return {node.standard_op for root in roots for node in root.all_nodes()} - {""}


def _copy(proto: ModelProto) -> ModelProto:
    copy = ModelProto()
    copy.CopyFrom(proto)
    return copy
