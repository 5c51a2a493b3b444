"""Follow the inner differences of one run toward the outputs.

Two models may well hold different inner values, as when one weight is scaled up and the next one
down: then a second change undoes the first. A difference that vanishes in unchanged nodes alone
is a real one, which these inputs happen to hide.
"""

from __future__ import annotations

from padcli._ir.core import Node
from padcli._spec.traits import READS_ONLY_SHAPE
from padcli._verify.diff.graph_diff import HAS_EQUIVALENT_OPERANDS, Pair
from padcli._verify.execute.runs import Differences, Run, Runs
from padcli._verify.verdict.tolerance import Tolerance

Origins = frozenset[Pair]
# Their result is the same for an input that is shifted or scaled.
_INVARIANT = frozenset(
    {"Softmax", "LogSoftmax", "LayerNormalization", "InstanceNormalization", "GroupNormalization"}
    | {"MeanVarianceNormalization", "LpNormalization", "RMSNormalization"}
)
_MAX_ORIGINS = 16  # that a value carries; more add nothing, and would take quadratic time


class DifferencePropagation:
    """For one run, which inner differences a later change undoes, and which none does."""

    def __init__(
        self, runs: Runs, tolerance: Tolerance, run: Run, differences: Differences
    ) -> None:
        self.unexplained: list[Pair] = []  # differences that nothing undoes
        self.origins: set[Pair] = set()  # all the differences that were followed
        self.to_probe: list[Pair] = []  # where a difference may be undone, but nobody looked
        self._plan, self._tolerance = runs.plan, tolerance
        self._run, self._differences = run, differences
        self.carried: dict[Pair | Node, Origins] = {}  # what differs, and from where on
        if all(difference.is_identical for difference in differences.values()):
            return
        carried = self.carried
        for item in self._plan.order:
            incoming = [carried[s] for s in self._plan.diff.sources_of(item) if s in carried]
            origins: Origins = frozenset().union(*incoming)
            if isinstance(item, Pair):
                origins = self._passed_on(item, origins, is_merge=len(set(incoming)) > 1)
            if origins:
                carried[item] = origins
        for output in self._plan.outputs:
            self.unexplained += carried.get(output, ())

    @property
    def undone(self) -> set[Pair]:
        return self.origins.difference(self.unexplained)

    def _passed_on(self, pair: Pair, origins: Origins, is_merge: bool) -> Origins:
        difference, plan = self._differences.get(pair), self._plan
        op = pair.a.producer.op if pair.a.producer else ""
        is_equivalent_form = op in HAS_EQUIVALENT_OPERANDS and all(map(self._is_of_sizes, origins))
        may_undo = is_merge or is_equivalent_form or op in _INVARIANT or op in READS_ONLY_SHAPE
        if difference is None:
            if origins and may_undo and pair not in plan.probed and plan.can_compare(pair):
                self.to_probe.append(pair)
                return frozenset()
            return origins
        if difference.error > self._tolerance.of_inner(pair, difference, self._run.noise_of(pair)):
            is_new = pair in plan.compared_pairs and len(origins) < _MAX_ORIGINS
            self.origins.update([pair] if is_new else [])
            return origins | {pair} if is_new else origins
        options = self._tolerance.options
        is_allowed = not difference.is_identical and (options.rtol, options.atol) != (None, None)
        if not is_allowed and op not in READS_ONLY_SHAPE:
            can_be_undone = may_undo or pair in plan.compared_pairs
            # An integer or a choice that is made from a float hides the float's difference.
            is_float = difference.dtype.startswith("float")
            for origin in origins:
                first = self._differences[origin]
                is_undone = can_be_undone and (is_float or "float" not in first.dtype)
                if not (is_undone or first.is_structural):
                    self.unexplained.append(origin)
        return frozenset()

    def _is_of_sizes(self, pair: Pair) -> bool:
        is_of_data = pair.a in self._plan.infos[0].data_dependent
        return not is_of_data and "int" in self._differences[pair].dtype
