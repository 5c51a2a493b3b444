"""Reports on the terminal. Without -v, one model's report fits on one screen."""

from __future__ import annotations

import collections
import math
import os
import sys
from collections.abc import Sequence
from typing import TextIO

from padcli._cli import phrases, precision_text
from padcli._cli.flags import Flags
from padcli._cli.output import plain, say, table, wrapped
from padcli._defaults import FOLDED_OPS
from padcli.reports import FoldReport, ModelReport, NodeGroup, PrecisionReport, VerifyReport

MAX_ROWS = 6
_VERDICTS = {
    "pass": ("Verified", "green"),
    "differ": ("Different", "bold red"),
    "inconclusive": ("Inconclusive", "yellow"),
}


def show_model(report: ModelReport, flags: Flags, brief: bool = False) -> bool:
    """`brief` is for one model among many. Returns whether standard output got anything."""
    verbose = flags.verbose
    is_full = not (flags.json or flags.quiet) and (verbose or not brief)
    if report.exit_code in (2, 4):
        show_failure(report, verbose)
        return False
    if not is_full:
        _show_problems(report)
        show_warnings([f"{report.input}: {text}" for text in phrases.all_warnings(report)], verbose)
        return False
    if report.fold or report.convert:
        _show_changes(report, verbose)
    if report.verification:
        _show_verification(report.verification, verbose)
    show_warnings(phrases.all_warnings(report), verbose)
    _show_outcome(report, verbose)
    return True


def show_failure(report: ModelReport, verbose: bool) -> None:
    message = report.error or ""
    if report.exit_code == 4 and report.input:
        message = f"{report.input}: {message}"
    say(f"error: {plain(message)}", "red", sys.stderr)
    show_groups(report.blockers, verbose, max_groups=None, stream=sys.stderr)
    nearest = report.nearest_opset
    if nearest is not None and f"opset {nearest}" not in message:
        say(f"The nearest target that works is --opset {nearest}.", stream=sys.stderr)


def _show_problems(report: ModelReport) -> None:
    lines = phrases.problem_lines(report)
    if lines:
        style = "red" if report.exit_code == 1 else "yellow"
        say(wrapped(f"{report.input}: {lines[0]}"), style, sys.stderr)
    for line in lines[1:]:
        say(wrapped(line, "  "), stream=sys.stderr)


def show_warnings(warnings: Sequence[str], verbose: bool) -> None:
    shown = warnings if verbose else warnings[:MAX_ROWS]
    for warning in shown:
        say(wrapped(f"warning: {warning}"), "yellow", sys.stderr)
    _show_rest(len(warnings) - len(shown), "", sys.stderr)


def show_groups(
    groups: Sequence[NodeGroup],
    verbose: bool,
    max_groups: int | None = MAX_ROWS,
    names: int = 3,
    indent: str = "  ",
    stream: TextIO | None = None,
) -> None:
    shown = groups if verbose else groups[:max_groups]
    for group in shown:
        say(wrapped(phrases.group_text(group, None if verbose else names), indent), stream=stream)
    _show_rest(len(groups) - len(shown), indent, stream)


def show_limited(
    header: Sequence[str], rows: Sequence[Sequence[str]], align: str, verbose: bool
) -> None:
    shown = rows if verbose or len(rows) <= MAX_ROWS + 1 else rows[:MAX_ROWS]
    if shown:
        say(table([header, *shown] if header else shown, align))
    _show_rest(len(rows) - len(shown), "  ")


def _show_rest(count: int, indent: str, stream: TextIO | None = None) -> None:
    if count:
        say(f"{indent}... and {count:,} more (-v shows all)", "dim", stream)


def _show_changes(report: ModelReport, verbose: bool) -> None:
    before, after = report.before, report.after
    nodes = f"{sum(before.values()):,} -> {phrases.counted(sum(after.values()), 'node')}"
    facts = [phrases.conversion_text(report.convert)] if report.convert else []
    facts.append(nodes if report.changed else "nothing to change")
    say(wrapped(f"{report.input}: {', '.join(facts)}"), "bold")

    def growth(op: str) -> int:
        return abs(after.get(op, 0) - before.get(op, 0))

    watched = FOLDED_OPS if report.fold else ()
    ops = [op for op in before | after if growth(op) or op in watched]
    ops.sort(key=lambda op: (op not in watched, -growth(op), op))
    rows = [(op, f"{before.get(op, 0):,}", f"{after.get(op, 0):,}") for op in ops]
    show_limited(("operator", "before", "after"), rows, "<>>", verbose)
    rewrites = report.convert.rewrites if report.convert else {}
    if report.fold and verbose:
        rewrites = report.fold.rewrites | rewrites
    if rewrites:
        say("Rewrites", "bold")
        by_count = sorted(rewrites.items(), key=lambda item: -item[1])
        steps = [[f"{step}: {phrases.counted(count, 'node')}"] for step, count in by_count]
        show_limited([], steps, "<", verbose)
    if report.fold and report.fold.left:
        say("Left", "bold")
        show_groups(report.fold.left, verbose, max_groups=4, names=0)
    show_simplify_hint(report.fold)


def show_simplify_hint(fold: FoldReport | None) -> None:
    if fold and fold.simplify_would_remove:
        count = phrases.counted(fold.simplify_would_remove, "more node")
        say(f"--simplify would remove at least {count}")


def _show_verification(verification: VerifyReport, verbose: bool) -> None:
    word, style = _VERDICTS[verification.verdict]
    say(wrapped(f"{word}: {verification.reason}"), style)
    # The figures of the runtime that the user named are the ones that the verdict is about.
    there = verification.runtime
    measured = there if there and (there.outputs or there.verdict == "differ") else verification
    outputs = sorted(measured.outputs, key=lambda output: output.verdict != "differ")
    rows = []
    for output in outputs:
        error, limit = phrases.figure(output.error), phrases.figure(output.limit)
        rows.append((output.name, _clipped(output.type), error, limit, output.verdict))
    show_limited(("output", "type", "error", "tolerance", "result"), rows, "<<>><", verbose)
    if verification.precision and verification.precision.min_snr_db is not None:
        _show_precision(verification.precision, verbose)
    show_groups(verification.unchecked, verbose, max_groups=4)
    for index, line in enumerate(phrases.divergence_lines(verification)):
        say(wrapped(line, "  " if index else ""))
    if verification.divergence and (histogram := verification.divergence.histogram):
        largest = max(histogram.values())
        bars = [(k, f"{n:,}", "#" * math.ceil(30 * n / largest)) for k, n in histogram.items()]
        say(table([("error", "elements", ""), *bars], "<><", "    "))
    shown = verification.notes if verbose else verification.notes[:3]
    for note in shown:
        say(wrapped(f"note: {note}", "  "), "dim")
    _show_rest(len(verification.notes) - len(shown), "  ")


def _show_precision(precision: PrecisionReport, verbose: bool) -> None:
    outputs, layers = precision_text.output_rows(precision), precision_text.layer_rows(precision)
    show_limited(precision_text.OUTPUT_HEADER, outputs, "<>>>><", verbose)
    show_limited(precision_text.LAYER_HEADER, layers, "<<>>", verbose)
    if precision.first_overflow:
        say(wrapped(precision_text.overflow_text(precision.first_overflow)))


def _clipped(kind: str) -> str:
    return kind if len(kind) <= 26 else f"{kind[:22]}...{kind[-1]}"


def _show_outcome(report: ModelReport, verbose: bool) -> None:
    if report.output:
        names = " and ".join(file.path for file in report.output_files)
        size = phrases.size_text(sum(file.bytes for file in report.output_files))
        verb = "Kept" if not report.changed and report.output == report.input else "Wrote"
        facts = size if report.verification else f"{size}, not verified"
        say(wrapped(f"{verb} {names} ({facts})"))
    elif report.error:
        say(wrapped(f"{report.input}: {report.error}; nothing was written"), "red", sys.stderr)
        show_groups(report.gate_failures, verbose, max_groups=None, names=10, stream=sys.stderr)


def show_summary(reports: Sequence[ModelReport]) -> None:
    header = ("model", "result", "opset", "Pad+Cast")
    say(table([header, *map(phrases.summary_row, reports)], "<<>>", ""))
    tally = collections.Counter(map(phrases.status_text, reports))
    parts = ", ".join(f"{count} {status}" for status, count in tally.items())
    written = [report.output for report in reports if report.output]
    if written:
        parts += f"; wrote {phrases.counted(len(written), 'model')}{_common_folder(written)}"
    style = "red" if any(report.exit_code for report in reports) else "green"
    say(wrapped(f"{phrases.counted(len(reports), 'model')}: {parts}"), style)


def _common_folder(paths: Sequence[str]) -> str:
    try:
        folder = os.path.commonpath([os.path.dirname(path) for path in paths])
    except ValueError:  # some are absolute, or on another drive
        return ""
    return f" under {folder}" if folder else ""
