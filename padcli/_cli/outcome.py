"""How a run ends: its report files, annotations, JSON document and exit code.

Whatever goes wrong reaches all of them, so that none stays green from an earlier run.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from padcli._cli.ci_reports import github_annotations, junit_xml, markdown_text
from padcli._cli.failures import failure_report
from padcli._cli.flags import Flags
from padcli._cli.output import print_json, write
from padcli._cli.paths import with_native_separators
from padcli._cli.render import show_failure
from padcli._io.atomic import check_output_path, write_file, writing
from padcli.errors import PadcliError, UsageError
from padcli.reports import ModelReport

_WORST_FIRST = (4, 2, 1, 3)
_UNFINISHED = ModelReport("", "refused", 2, error="padcli was stopped, or is still running")


def begin(flags: Flags, models: Iterable[Path]) -> None:
    """Check the reports' paths before any work, and replace what an earlier run left there."""
    taken = _real_paths(flags, models)
    for path in _report_paths(flags):
        _check_report_path(flags, path, taken)
    for path in _report_paths(flags):
        if _is_surely_a_report(path) and not _is_job_summary(path):
            _write_report(flags, path, [_UNFINISHED])


def finish(flags: Flags, reports: Sequence[ModelReport], fields: Mapping[str, Any]) -> int:
    """Write all reports, and give the exit code. `fields` are those of the JSON document."""
    # Data files are known only now.
    used = (Path(file.path) for r in reports for file in (*r.input_files, *r.output_files))
    taken = _real_paths(flags, used)
    failures: list[ModelReport] = []  # of the reporting itself
    written = []
    for path in _report_paths(flags):
        with _noting(failures, reports):
            _check_report_path(flags, path, taken)
            _write_report(flags, path, reports)
            written.append(path)
    if flags.json:
        error = fields["error"] or next((failure.error for failure in failures), None)
        warnings = [*flags.warnings, *fields.get("warnings", ())]
        with _noting(failures, reports):
            document = {**fields, "error": error, "warnings": warnings}
            print_json(flags.command, document, _exit_code([*reports, *failures]))
    for path in written if failures else ():
        with contextlib.suppress(PadcliError):
            _write_report(flags, path, failures if _is_job_summary(path) else [*reports, *failures])
    for line in github_annotations([*reports, *failures], flags.warnings):
        write(line, sys.stderr if flags.json else sys.stdout)
    return _exit_code([*reports, *failures])


def fail(command: str, arguments: Sequence[str], failure: ModelReport) -> int:
    """End a run that has no result. Its flags are read by hand: they may be what is wrong."""
    flags = Flags(command=command, given={})  # type: ignore[arg-type]
    words = list(arguments[: arguments.index("--")] if "--" in arguments else arguments)
    flags.json = "--json" in words
    flags.junit, flags.markdown = (
        _report_named(words, "--junit"),
        _report_named(words, "--markdown"),
    )
    return finish(flags, [failure], {"error": failure.error})


def _report_named(words: list[str], flag: str) -> Path | None:
    """None unless the file may be replaced without knowing the run's models."""
    written = None
    for word, following in zip(words, [*words[1:], "-"], strict=False):
        if word.startswith(f"{flag}="):
            written = word.partition("=")[2]
        elif word == flag and not following.startswith("-"):
            written = following
    path = Path(with_native_separators(written)) if written else None
    return path if path and _is_surely_a_report(path) else None


def _exit_code(reports: Sequence[ModelReport]) -> int:
    codes = {report.exit_code for report in reports}
    return next((code for code in _WORST_FIRST if code in codes), 0)


@contextlib.contextmanager
def _noting(failures: list[ModelReport], known: Sequence[ModelReport]) -> Iterator[None]:
    """Show an error and add it to `failures`, unless it has been told already."""
    try:
        yield
    except PadcliError as error:
        if all(report.error != str(error) for report in (*known, *failures)):
            failures.append(failure_report("", error, verbose=False))
            show_failure(failures[-1], verbose=False)


def _report_paths(flags: Flags) -> list[Path]:
    return [path for path in (flags.junit, flags.markdown) if path]


def _real_paths(flags: Flags, paths: Iterable[Path]) -> set[str]:
    return {os.path.realpath(path) for path in paths} if _report_paths(flags) else set()


def _check_report_path(flags: Flags, path: Path, taken: set[str]) -> None:
    is_twice = len(_real_paths(flags, _report_paths(flags))) < len(_report_paths(flags))
    if is_twice or os.path.realpath(path) in taken or path.suffix.lower() in (".onnx", ".data"):
        raise UsageError(f"the report {path} would replace a model or another report")
    if os.path.exists(path) and not _is_job_summary(path):
        check_output_path(path)
        head = _head(path)
        if b"\0" in head or "\ufffd" in head[:-4].decode(errors="replace")[:-1]:
            raise UsageError(f"the report {path} would replace binary data; name another file")


def _head(path: Path) -> bytes:
    with writing(path), path.open("rb") as existing:
        return existing.read(4096)


def _is_surely_a_report(path: Path) -> bool:
    """Whether it is free or a report. Any other file might be the weights of a model."""
    if not os.path.isfile(path) or _is_job_summary(path) or path.suffix.lower() in (".xml", ".md"):
        return True
    with contextlib.suppress(PadcliError):
        return _head(path).startswith((b"<?xml", b"## padcli"))
    return False


def _is_job_summary(path: Path) -> bool:
    return path == Path(os.environ.get("GITHUB_STEP_SUMMARY", ""))


def _write_report(flags: Flags, path: Path, reports: Sequence[ModelReport]) -> None:
    render = junit_xml if path == flags.junit else markdown_text
    content = render(flags.command, reports, flags.warnings).encode()
    with writing(path):
        if not path.parent.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
        if _is_job_summary(path):
            with path.open("ab") as summary:  # other commands of the step write there too
                summary.write(content)
        else:
            write_file(path, content)
