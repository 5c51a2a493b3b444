"""Reports for CI systems: JUnit XML, Markdown and GitHub annotations."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TextIO

from padcli._cli import phrases
from padcli._cli.flags import Flags
from padcli._cli.output import plain, versions, write
from padcli._io.atomic import check_output_path, write_file, writing
from padcli.errors import UsageError
from padcli.reports import ModelReport

_JUNIT_TAGS = {1: "failure", 2: "error", 3: "failure", 4: "error"}


def check_report_paths(flags: Flags, models: Iterable[Path]) -> None:
    """Before the work, so that none of it is lost to a typing mistake."""
    reports = [path for path in (flags.junit, flags.markdown) if path]
    taken = {os.path.realpath(model) for model in models} if reports else set()
    for path in reports:
        if os.path.realpath(path) in taken or path.suffix.lower() in (".onnx", ".data"):
            raise UsageError(f"the report {path} would replace a model or another report")
        taken.add(os.path.realpath(path))
        if os.path.exists(path) and not _is_job_summary(path):
            check_output_path(path)
            with writing(path), path.open("rb") as existing:
                head = existing.read(4096)
            if b"\0" in head or "\ufffd" in head[:-4].decode(errors="replace")[:-1]:
                raise UsageError(f"the report {path} would replace binary data; name another file")


def _is_job_summary(path: Path) -> bool:
    return path == Path(os.environ.get("GITHUB_STEP_SUMMARY", ""))


def write_reports(flags: Flags, reports: Sequence[ModelReport]) -> None:
    for path, render in ((flags.junit, junit_xml), (flags.markdown, markdown_text)):
        if path is None:
            continue
        content = render(flags.command, reports).encode()
        with writing(path):
            path.parent.mkdir(parents=True, exist_ok=True)
            if _is_job_summary(path):
                with path.open("ab") as summary:  # other commands of the step write there too
                    summary.write(content)
            else:
                write_file(path, content)


def junit_xml(command: str, reports: Sequence[ModelReport]) -> str:
    from xml.etree import ElementTree

    top = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(top, "testsuite", name=f"padcli {command}")
    for report in reports:
        case = ElementTree.SubElement(
            suite, "testcase", classname=f"padcli.{command}", name=plain(report.input)
        )
        if lines := [plain(line) for line in phrases.problem_lines(report)]:
            tag = _JUNIT_TAGS.get(report.exit_code, "skipped")
            problem = ElementTree.SubElement(case, tag, message=lines[0], type=report.status)
            problem.text = "\n".join(lines)
        if warnings := phrases.all_warnings(report):
            ElementTree.SubElement(case, "system-out").text = "\n".join(map(plain, warnings))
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


def markdown_text(command: str, reports: Sequence[ModelReport]) -> str:
    lines = [f"## padcli {command}", ""]
    lines += ["| Model | Result | Opset | Pad and Cast nodes | Largest error | Output |"]
    lines += ["|---|---|--:|--:|--:|---|"]
    for report in reports:
        name, *facts = phrases.summary_row(report)
        outputs = report.verification.outputs if report.verification else ()
        error = phrases.figure(max((o.error for o in outputs if o.error is not None), default=None))
        cells = [_cell(name), *facts, error, _cell(report.output) if report.output else "-"]
        lines.append(f"| {' | '.join(cells)} |")
    for report in reports:
        if details := list(_details(report)):
            lines += ["", f"### {_code(report.input)}: {phrases.status_text(report)}", "", *details]
    tools = ", ".join(f"{name} {version}" for name, version in versions().items() if version)
    return "\n".join([*lines, "", tools, ""])


def _details(report: ModelReport) -> Iterator[str]:
    yield from (f"- {_code(line)}" for line in phrases.problem_lines(report))
    yield from (f"- Warning: {_code(text)}" for text in phrases.all_warnings(report)[:10])
    left = report.fold.left[:10] if report.fold else ()
    yield from (f"- Left: {_code(phrases.group_text(group, 0))}" for group in left)


def annotate(reports: Sequence[ModelReport], stream: TextIO) -> None:
    if os.environ.get("GITHUB_ACTIONS") != "true":
        return
    for report in reports:
        lines = phrases.problem_lines(report) or phrases.all_warnings(report)
        if lines:
            level = "error" if report.exit_code else "warning"
            file = plain(report.input).replace("%", "%25").replace(":", "%3A").replace(",", "%2C")
            message = "%0A".join(plain(line).replace("%", "%25") for line in lines)
            title = f"padcli%3A {phrases.status_text(report)}"
            write(f"::{level} file={file},title={title}::{message}", stream)
