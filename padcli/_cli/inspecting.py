"""The inspect command."""

from __future__ import annotations

import itertools
import textwrap
from collections.abc import Sequence

from padcli._cli.flags import Flags
from padcli._cli.jobs import default_model, job_for, settings_for
from padcli._cli.output import print_json, say, table, wrapped
from padcli._cli.phrases import counted, size_text
from padcli._cli.render import show_groups, show_limited, show_simplify_hint, show_warnings
from padcli._defaults import FOLDED_OPS
from padcli.reports import InspectReport, OpsetLimit, TargetFit

_FIT_WIDTH = 50  # beside the name of a target, on 80 columns


def inspect(flags: Flags) -> int:
    """Show a model's interface, what would fold, its opset range, and where it runs.

    \b
    Examples:
      padcli inspect model.onnx
      padcli inspect model.onnx --dim batch=1 --json
    """
    from padcli._pipeline.inspecting import inspect_model

    model = flags.model or default_model(flags)
    job = job_for(flags, settings_for(flags), model)
    report = inspect_model(model, job)
    if flags.json:
        print_json("inspect", {"error": None, "model": report})
    elif not flags.quiet:
        _show(report, flags.verbose)
    if report.faults and not flags.json:
        say("A runtime will not load it", "bold red")
        show_groups(report.faults, flags.verbose)
    show_warnings(report.warnings, flags.verbose)
    return 0


def _show(report: InspectReport, verbose: bool) -> None:
    say(wrapped(report.input), "bold")
    opsets = ", ".join(f"{domain} {version}" for domain, version in report.opsets.items())
    facts = [
        ("opsets", opsets),
        ("IR version", str(report.ir_version)),
        ("producer", report.producer or "unknown"),
        ("weights", size_text(report.weight_bytes)),
    ]
    if report.functions:
        facts.append(("functions", str(report.functions)))
    say(table(facts, "<<"))
    for title, values in (("Inputs", report.inputs), ("Outputs", report.outputs)):
        say(title, "bold")
        show_limited([], list(values.items()), "<<", verbose)
    say(f"Operators ({counted(sum(report.operators.values()), 'node')})", "bold")
    by_count = sorted(report.operators.items(), key=lambda item: -item[1])
    say(wrapped(", ".join(f"{op}:{count}" for op, count in by_count), "  ", ""))
    if report.fold:
        _show_fold(report, verbose)
    if report.lowest and report.highest:
        say(f"Can reach opsets {report.lowest.opset} to {report.highest.opset}", "bold")
        _show_limit(report.lowest, -1, verbose)
        _show_limit(report.highest, +1, verbose)
    if report.targets:
        _show_targets(report.targets, verbose)


def _show_targets(fits: Sequence[TargetFit], verbose: bool) -> None:
    """Releases of one runtime that fare alike share a row."""
    say("Targets (from their tables; prepare --target also runs the model)", "bold")
    rows = []
    for (_, text), alike in itertools.groupby(fits, lambda fit: _fit_key(fit, verbose)):
        first, *later = (fit.name for fit in alike)
        rows.append((f"{first} to {later[-1].partition('@')[2]}" if later else first, text))
    say(table(rows, "<<"))
    for fit in fits if verbose or len(fits) == 1 else ():
        if fit.blockers:
            say(f"  {fit.name} is blocked by")
            show_groups(fit.blockers, verbose, indent="    ")


def _fit_key(fit: TargetFit, verbose: bool) -> tuple[str, str]:
    if fit.verdict == "runs":
        text = "runs as it is"
    elif fit.verdict == "prepare":
        text = f"can be prepared ({', '.join(fit.needs)})" if verbose else "can be prepared"
    else:
        causes = ["free sizes" if group.op == "input" else group.op for group in fit.blockers]
        text = f"blocked by {', '.join(dict.fromkeys(causes))}"
        text = textwrap.shorten(text, _FIT_WIDTH, placeholder=" ...")
    return fit.name.partition("@")[0], text


def _show_fold(report: InspectReport, verbose: bool) -> None:
    assert report.fold is not None
    before, after = report.operators, report.after_fold
    steps = [f"{op} {before[op]} -> {after.get(op, 0)}" for op in FOLDED_OPS if op in before]
    steps.append(f"all nodes {sum(before.values()):,} -> {sum(after.values()):,}")
    say(wrapped(f"A fold would give: {', '.join(steps)}"), "bold")
    show_groups(report.fold.left, verbose, max_groups=4)
    show_simplify_hint(report.fold)


def _show_limit(limit: OpsetLimit, direction: int, verbose: bool) -> None:
    if limit.blockers:
        say(f"  Opset {limit.opset + direction} is blocked by")
        show_groups(limit.blockers, verbose, max_groups=3, indent="    ")
