"""The report's table of outputs, with the worst run of each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from padcli._io.utf8 import text
from padcli._ir.fact import describe_type
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.probes import ProbePlan
from padcli._verify.verdict.classify import Finding
from padcli._verify.verdict.tolerance import Tolerance
from padcli.reports import OutputComparison

_BEST_FIRST = ("identical", "close", "noisy", "differ")


def output_table(
    plan: ProbePlan, tolerance: Tolerance, findings: Sequence[Finding]
) -> tuple[OutputComparison, ...]:
    unforced = [
        finding for finding in findings if not finding.run.forced and not finding.run.rejection
    ]
    if not unforced:
        return ()
    rows = []
    for value_info, pair in zip(plan.infos[0].proto.graph.output, plan.outputs, strict=True):
        name, kind = text(value_info.name), describe_type(value_info.type)
        rows.append(max((_row(name, kind, pair, f, tolerance) for f in unforced), key=_severity))
    return tuple(rows)


def _severity(row: OutputComparison) -> tuple[int, float]:
    return _BEST_FIRST.index(row.verdict), math.inf if row.error is None else row.error


def _row(
    name: str, kind: str, pair: Pair, finding: Finding, tolerance: Tolerance
) -> OutputComparison:
    run = finding.run
    difference, noise = (run.rounded_differences or run.differences)[pair], run.noise_of(pair)
    if difference.error <= tolerance.of_output(pair, difference):
        noise = 0.0
    row = OutputComparison(
        name=name,
        type=kind,
        verdict="identical" if difference.is_identical else "close",
        error=difference.error if math.isfinite(difference.error) else None,
        limit=tolerance.of_output(pair, difference, noise),
        noise=noise if 0 < noise < math.inf else None,
        detail=difference.detail or None,
    )
    if difference.error <= row.limit:
        return row
    return replace(row, verdict="differ" if finding.kind == "differ" else "noisy")


def noise_notes(outputs: Sequence[OutputComparison]) -> Iterator[str]:
    for row in outputs:
        if row.verdict == "noisy":
            yield (
                f"rounding alone moves {row.name} this far, since the model amplifies it, "
                "so each changed part was compared on equal inputs"
            )
        elif row.verdict == "close" and row.noise:
            yield f"the tolerance of {row.name} allows for the model's own noise of {row.noise:.1e}"
