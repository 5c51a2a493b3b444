"""Judge the outputs of one run in another runtime."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

from padcli._io.utf8 import text
from padcli._ir.fact import describe_type
from padcli._verify.deployed.baseline import Baseline, Results
from padcli._verify.deployed.tolerance import FLOAT, NOISE_MULTIPLE, RuntimeTolerance
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.sessions import Feeds
from padcli.reports import OutputComparison

Table = list[OutputComparison]  # of one run
_BEST_FIRST = ("identical", "close", "noisy", "differ")


class OutputJudge:
    """Compares results with what one model gives in the baseline."""

    def __init__(self, model: ModelInfo, baseline: Baseline, tolerance: RuntimeTolerance) -> None:
        self.model = model
        self.baseline = baseline
        self.tolerance = tolerance

    def expected(self, feeds: Feeds) -> Results:
        return self.baseline.run(self.model.file, feeds)

    def judged(self, feeds: Feeds, expected: Results, results: Results) -> Table:
        """The model's noise is measured only when the base tolerance does not do."""
        table = self._table(expected, results, {})
        if not differing(table) or self.tolerance.options.rtol is not None:
            return table
        noise: dict[str, float] = {}
        for again in self.baseline.with_other_rounding(self.model, feeds, FLOAT):
            for row in self._table(expected, again, {}):
                noise[row.name] = max(error_of(row), noise.get(row.name, 0.0))
        return self._table(expected, results, noise)

    def _table(self, expected: Results, results: Results, noise: Mapping[str, float]) -> Table:
        table, model = [], self.model
        for value, declared in zip(model.main.outputs, model.proto.graph.output, strict=True):
            name = text(declared.name)
            found = self.tolerance.difference(value, expected[name].load(), results[name].load())
            own = noise.get(name, 0.0) if found.error > self.tolerance.base(name) else 0.0
            row = OutputComparison(
                name=name,
                type=describe_type(declared.type),
                verdict="identical" if found.is_identical else "close",
                error=found.error if math.isfinite(found.error) else None,
                limit=self.tolerance.with_noise(name, own),
                noise=own if 0 < own < math.inf else None,
                detail=found.detail or None,
            )
            if found.error > row.limit:
                is_noise = found.error <= NOISE_MULTIPLE * own
                row = replace(row, verdict="noisy" if is_noise else "differ")
            table.append(row)
        return table


def error_of(row: OutputComparison) -> float:
    return math.inf if row.error is None else row.error


def differing(table: Table) -> OutputComparison | None:
    return next((row for row in table if row.verdict == "differ"), None)


def worst_rows(tables: Sequence[Table]) -> tuple[OutputComparison, ...]:
    def severity(row: OutputComparison) -> tuple[int, float]:
        return _BEST_FIRST.index(row.verdict), error_of(row)

    return tuple(max(rows, key=severity) for rows in zip(*tables, strict=True))
