"""The gate of the pre-commit hooks: Git must track a model's data files."""

from __future__ import annotations

import os
import shlex
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from padcli._cli.paths import comparable_path
from padcli.errors import UsageError
from padcli.reports import ModelReport, NodeGroup


def with_tracking_gate(report: ModelReport) -> ModelReport:
    """`git commit -a` takes a rewritten model, but not the new data file that it needs."""
    files = report.output_files or report.input_files
    if report.exit_code or len(files) < 2:
        return report
    untracked = _untracked([file.path for file in files[1:]])
    if not untracked:
        return report
    reason = "a clone would lack its weights (--require-tracked-data)"
    failure = NodeGroup("", reason, (), f"run `git add -f {shlex.join(untracked)}`")
    error = f"Git does not track {', '.join(untracked)}"
    return replace(report, status="gate_failed", exit_code=1, error=error, gate_failures=(failure,))


def _untracked(paths: Sequence[str]) -> list[str]:
    folders = {os.path.dirname(path) or "." for path in paths}
    command = ["git", "--literal-pathspecs", "ls-files", "-z", "--", *sorted(folders)]
    try:
        done = subprocess.run(command, capture_output=True, check=False)
    except OSError as error:
        raise UsageError(f"--require-tracked-data cannot run git: {error.strerror}") from None
    if done.returncode:
        said = " ".join(done.stderr.decode(errors="replace").split())
        raise UsageError(f"--require-tracked-data needs a Git repository: {said}")
    tracked = {
        comparable_path(Path(os.fsdecode(name))) for name in done.stdout.split(b"\0") if name
    }
    return [path for path in paths if comparable_path(Path(path)) not in tracked]
