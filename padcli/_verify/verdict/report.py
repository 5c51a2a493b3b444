"""The worst that each output did."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from padcli._io.utf8 import text
from padcli._ir.fact import describe_type
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.probes import Plan
from padcli._verify.verdict.classify import Finding
from padcli._verify.verdict.tolerance import Tolerance
from padcli.reports import OutputComparison

_BEST_FIRST = ("identical", "close", "noisy", "differ")


def output_table(
    plan: Plan, tolerance: Tolerance, findings: Sequence[Finding]
) -> tuple[OutputComparison, ...]:
    natural = [finding for finding in findings if not finding.trial.forced]
    if not natural:
        return ()
    rows = []
    for info, pair in zip(plan.subjects[0].proto.graph.output, plan.outputs, strict=True):
        name, kind = text(info.name), describe_type(info.type)
        rows.append(max((_row(name, kind, pair, f, tolerance) for f in natural), key=_badness))
    return tuple(rows)


def _badness(row: OutputComparison) -> tuple[int, float]:
    return _BEST_FIRST.index(row.verdict), math.inf if row.error is None else row.error


def _row(
    name: str, kind: str, pair: Pair, finding: Finding, tolerance: Tolerance
) -> OutputComparison:
    gap, noise = finding.trial.gaps[pair], finding.trial.noise_of(pair)
    if gap.error <= tolerance.of_output(pair, gap):
        noise = 0.0
    row = OutputComparison(
        name=name,
        type=kind,
        verdict="identical" if gap.is_identical else "close",
        error=gap.error if math.isfinite(gap.error) else None,
        limit=tolerance.of_output(pair, gap, noise),
        noise=noise if 0 < noise < math.inf else None,
        detail=gap.detail or None,
    )
    if gap.error <= row.limit:
        return row
    return replace(row, verdict="differ" if finding.kind == "differ" else "noisy")


def noise_notes(outputs: Sequence[OutputComparison]) -> Iterator[str]:
    for row in outputs:
        if row.verdict == "noisy":
            yield (
                f"rounding alone moves {row.name} this far in the first model too, "
                "so each changed part was compared on equal inputs"
            )
        elif row.verdict == "close" and row.noise:
            yield f"the limit of {row.name} allows for the model's own noise of {row.noise:.1e}"
