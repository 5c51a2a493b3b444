"""Words for reports, shared by the terminal, JUnit, Markdown and annotations."""

from __future__ import annotations

from collections.abc import Iterator

from padcli._defaults import FOLDED_OPS
from padcli.reports import ConvertReport, ModelReport, NodeGroup, VerifyReport

_STATUS_WORDS = {
    "differ": "differs",
    "gate_failed": "failed a gate",
    "not_prepared": "not prepared",
    "refused": "refused",
    "inconclusive": "inconclusive",
    "bug": "bug in padcli",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size_text(size: float) -> str:
    for unit in ("bytes", "kB", "MB"):
        if size < 1000:
            return f"{size:.0f} {unit}" if unit == "bytes" else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:.2f} GB"


def figure(number: float | None) -> str:
    if number is None:
        return "-"
    return f"{number:.1e}" if number else "0"


def group_text(group: NodeGroup, max_names: int | None = 3) -> str:
    text = f"{len(group.nodes):,} {group.op}: {group.reason}" if group.nodes else group.reason
    if group.nodes and max_names != 0:
        shown = group.nodes[:max_names]
        hidden = len(group.nodes) - len(shown)
        rest = f" and {hidden:,} more" if hidden else ""
        text += f" ({', '.join(shown)}{rest})"
    return f"{text}; {group.hint}" if group.hint else text


def status_text(report: ModelReport) -> str:
    if report.status != "ok":
        return _STATUS_WORDS[report.status]
    if report.verification:
        return "verified"
    return "not verified" if report.output else "prepared"


def conversion_text(convert: ConvertReport) -> str:
    def step(name: str, old: int | None, new: int | None) -> str:
        return f"{name} {old}" if old == new else f"{name} {old} -> {new}"

    ir_step = step("IR version", convert.source_ir_version, convert.target_ir_version)
    if convert.source_opset is None:
        return f"no default opset, {ir_step}"
    return f"{step('opset', convert.source_opset, convert.target_opset)}, {ir_step}"


def summary_row(report: ModelReport) -> tuple[str, str, str, str]:
    """The model, its result, its opset, and its Pad, CenterCropPad and Cast nodes."""
    opset = folded = "-"
    if report.convert and report.convert.source_opset:
        opset = f"{report.convert.source_opset} -> {report.convert.target_opset}"
    if report.before:
        before = sum(report.before.get(op, 0) for op in FOLDED_OPS)
        after = sum(report.after.get(op, 0) for op in FOLDED_OPS)
        folded = f"{before} -> {after}"
    return report.input, status_text(report), opset, folded


def divergence_lines(verification: VerifyReport) -> Iterator[str]:
    if start := verification.divergence:
        yield f"The difference starts at {start.value}: {start.cause}"
        yield f"first model: {start.node_a}"
        yield f"second model: {start.node_b}"
        yield start.detail
        if start.inputs:
            yield "inputs: " + ", ".join(f"{name} {kind}" for name, kind in start.inputs.items())
    if runtime := verification.runtime:
        if runtime.first_fault:
            yield f"The first node at fault is {runtime.first_fault}"
        if runtime.original_fails is not None:
            yield f"The original {'fails there too' if runtime.original_fails else 'works there'}"
        if runtime.saved_repro:
            yield f"Saved a model that shows the fault in {runtime.saved_repro}"
    if verification.saved_inputs:
        yield f"Saved the inputs in {verification.saved_inputs}"


def all_warnings(report: ModelReport) -> list[str]:
    parts = (report.fold, report.convert, report)
    return [text for part in parts if part for text in part.warnings]


def problem_lines(report: ModelReport) -> list[str]:
    """Why a model is not plainly fine, the headline first."""
    lines = [report.error] if report.error else []
    lines += [group_text(group, 10) for group in (*report.blockers, *report.gate_failures)]
    if report.verification and report.verification.verdict != "pass":
        lines.append(report.verification.reason)
        lines += [group_text(group, 10) for group in report.verification.unchecked]
        lines += divergence_lines(report.verification)
    return lines
