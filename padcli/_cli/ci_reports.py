"""Reports for CI systems: JUnit XML, Markdown and GitHub annotations.

A report without an input is a failure of the run as a whole.
`run_warnings` concern no one model either.
"""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from padcli._cli import phrases
from padcli._cli.output import plain, versions
from padcli.reports import ModelReport

_JUNIT_TAGS = {1: "failure", 2: "error", 3: "failure", 4: "error"}
_WHOLE_RUN = "(the run)"


def junit_xml(command: str, reports: Sequence[ModelReport], run_warnings: Sequence[str]) -> str:
    from xml.etree import ElementTree

    top = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(top, "testsuite", name=plain(f"padcli {command}"))
    for report in reports:
        case = ElementTree.SubElement(
            suite,
            "testcase",
            classname=plain(f"padcli.{command}"),
            name=plain(report.input) or _WHOLE_RUN,
        )
        if lines := [plain(line) for line in phrases.problem_lines(report)]:
            tag = _JUNIT_TAGS.get(report.exit_code, "skipped")
            problem = ElementTree.SubElement(case, tag, message=lines[0], type=report.status)
            problem.text = "\n".join(lines)
        if warnings := phrases.all_warnings(report):
            ElementTree.SubElement(case, "system-out").text = "\n".join(map(plain, warnings))
    if run_warnings:
        ElementTree.SubElement(suite, "system-out").text = "\n".join(map(plain, run_warnings))
    counted = {"tests": ".", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for attribute, tag in counted.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    ElementTree.indent(top)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(top, "unicode")}\n'


def _code(text: str) -> str:
    """A code span: the one place where Markdown makes no links, mentions, emoji or HTML."""
    text = plain(text)
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    return f"{fence} {text} {fence}" if "`" in text else f"`{text or ' '}`"


def _cell(text: str) -> str:
    return _code(text).replace("|", "\\x7c")


def markdown_text(command: str, reports: Sequence[ModelReport], run_warnings: Sequence[str]) -> str:
    lines = [f"## padcli {command}", ""]
    lines += ["| Model | Result | Opset | Pad and Cast nodes | Largest error | Output |"]
    lines += ["|---|---|--:|--:|--:|---|"]
    for report in reports:
        name, *facts = phrases.summary_row(report)
        outputs = report.verification.outputs if report.verification else ()
        error = phrases.figure(max((o.error for o in outputs if o.error is not None), default=None))
        cells = [
            _cell(name or _WHOLE_RUN),
            *facts,
            error,
            _cell(report.output) if report.output else "-",
        ]
        lines.append(f"| {' | '.join(cells)} |")
    if run_warnings:
        lines += ["", *(f"- Warning: {_code(text)}" for text in run_warnings)]
    for report in reports:
        if details := list(_details(report)):
            name = _code(report.input or _WHOLE_RUN)
            lines += ["", f"### {name}: {phrases.status_text(report)}", "", *details]
    tools = ", ".join(f"{name} {version}" for name, version in versions().items() if version)
    return "\n".join([*lines, "", tools, ""])


def _details(report: ModelReport) -> Iterator[str]:
    yield from (f"- {_code(line)}" for line in phrases.problem_lines(report))
    yield from (f"- Warning: {_code(text)}" for text in phrases.all_warnings(report)[:10])
    left = report.fold.left[:10] if report.fold else ()
    yield from (f"- Left: {_code(phrases.group_text(group, 0))}" for group in left)


def github_annotations(
    reports: Sequence[ModelReport], run_warnings: Sequence[str]
) -> Iterator[str]:
    """The workflow commands for GitHub Actions; none elsewhere."""
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    if run_warnings:
        yield f"::warning title=padcli::{_message(run_warnings)}"
    for report in reports:
        lines = phrases.problem_lines(report) or phrases.all_warnings(report)
        if not lines:
            continue
        level = "error" if report.exit_code else "warning"
        properties = f"title=padcli%3A {phrases.status_text(report)}"
        if report.input:
            file = _message([_from_repository_root(report.input)])
            properties = f"file={file.replace(':', '%3A').replace(',', '%2C')},{properties}"
        yield f"::{level} {properties}::{_message(lines)}"


def _message(lines: Sequence[str]) -> str:
    return "%0A".join(plain(line).replace("%", "%25") for line in lines)


def _from_repository_root(written: str) -> str:
    """GitHub finds the file by this path alone, wherever the step runs."""
    path = Path(os.path.realpath(Path(written).parent), Path(written).name)
    roots = [folder for folder in path.parents if os.path.exists(folder / ".git")]
    if workspace := os.environ.get("GITHUB_WORKSPACE"):
        top = Path(os.path.realpath(workspace))
        # The checkout may lie below the workspace. The outermost is no submodule.
        roots = [*(root for root in reversed(roots) if root.is_relative_to(top)), top]
    return next((path.relative_to(r).as_posix() for r in roots if path.is_relative_to(r)), written)
