"""Follow the inner gaps of one run toward the outputs.

Two models may well hold different inner values, as when one weight is scaled up and the next one
down: then a second change undoes the first. A gap that vanishes in unchanged nodes alone is a real
difference, which these inputs happen to hide.
"""

from __future__ import annotations

from padcli._ir.core import Node
from padcli._verify.diff.graph_diff import HAS_SPELLINGS, Pair
from padcli._verify.diff.model_info import READS_ONLY_SHAPE
from padcli._verify.execute.runs import Gaps, Trial, Trials
from padcli._verify.verdict.tolerance import Tolerance

Origins = frozenset[Pair]
# Their result is the same for an input that is shifted or scaled.
_INVARIANT = frozenset(
    {"Softmax", "LogSoftmax", "LayerNormalization", "InstanceNormalization", "GroupNormalization"}
    | {"MeanVarianceNormalization", "LpNormalization", "RMSNormalization"}
)
_MAX_ORIGINS = 16  # that a value carries; more add nothing, and would take quadratic time


class Spread:
    def __init__(self, trials: Trials, tolerance: Tolerance, trial: Trial, gaps: Gaps) -> None:
        self.unexplained: list[Pair] = []  # gaps that nothing undoes
        self.origins: set[Pair] = set()  # all the gaps that were followed
        self.to_watch: list[Pair] = []  # where a gap may be undone, but nobody looked
        self._plan, self._tolerance, self._trial, self._gaps = trials.plan, tolerance, trial, gaps
        if all(gap.is_identical for gap in gaps.values()):
            return
        carried: dict[Pair | Node, Origins] = {}
        for item in self._plan.order:
            incoming = [carried[s] for s in self._plan.matching.sources_of(item) if s in carried]
            origins: Origins = frozenset().union(*incoming)
            if isinstance(item, Pair):
                origins = self._passed_on(item, origins, is_meeting=len(set(incoming)) > 1)
            if origins:
                carried[item] = origins
        for output in self._plan.outputs:
            self.unexplained += carried.get(output, ())

    @property
    def undone(self) -> set[Pair]:
        return self.origins.difference(self.unexplained)

    def _passed_on(self, pair: Pair, origins: Origins, is_meeting: bool) -> Origins:
        gap, plan = self._gaps.get(pair), self._plan
        op = pair.a.producer.op if pair.a.producer else ""
        is_respelt = op in HAS_SPELLINGS and all(self._is_of_sizes(origin) for origin in origins)
        may_undo = is_meeting or is_respelt or op in _INVARIANT or op in READS_ONLY_SHAPE
        if gap is None:
            if origins and may_undo and pair not in plan.watched and plan.can_compare(pair):
                self.to_watch.append(pair)
                return frozenset()
            return origins
        if gap.error > self._tolerance.of_inner(pair, gap, self._trial.noise_of(pair)):
            is_new = pair in plan.witnesses and len(origins) < _MAX_ORIGINS
            self.origins.update([pair] if is_new else [])
            return origins | {pair} if is_new else origins
        options = self._tolerance.options
        is_allowed = not gap.is_identical and (options.rtol, options.atol) != (None, None)
        if not is_allowed and op not in READS_ONLY_SHAPE:
            can_be_undone = may_undo or pair in plan.witnesses
            # An integer or a choice that is made from a float hides the float's gap.
            is_float = gap.dtype.startswith("float")
            self.unexplained += [
                origin
                for origin in origins
                if not self._gaps[origin].is_structural
                and not (can_be_undone and (is_float or "float" not in self._gaps[origin].dtype))
            ]
        return frozenset()

    def _is_of_sizes(self, pair: Pair) -> bool:
        return pair.a not in self._plan.subjects[0].varying and "int" in self._gaps[pair].dtype
