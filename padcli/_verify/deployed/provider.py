"""How much of a model ran on the execution provider. ONNX Runtime gives the rest to the CPU."""

from __future__ import annotations

from dataclasses import replace

from padcli._runtimes.runtime import Runtime
from padcli.reports import RuntimeReport


def with_placement(report: RuntimeReport, runtime: Runtime) -> RuntimeReport:
    """For a passing report, straight after its runs."""
    if not runtime.may_fall_back:
        return report
    counts, provider = runtime.placement(), str(runtime.provider)
    report = replace(report, nodes_by_provider=counts)
    if provider not in counts:
        reason = f"no node ran on {provider} in {runtime.label}: all fell back to the CPU"
        return replace(report, verdict="inconclusive", reason=reason)
    share = f"{counts[provider]:,} of {sum(counts.values()):,} nodes ran on {provider}"
    return replace(report, reason=f"{report.reason}, and {share}")
