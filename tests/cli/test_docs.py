"""The examples in the README and the docs run, and what the docs list is complete."""

import dataclasses
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from padcli import reports
from tests.support import ROOT, SAMPLES, padcli

PAGES = {p.name: p for p in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]}


def text_of(name):
    return PAGES[name].read_text(encoding="utf-8")


def examples(name):
    return re.findall(r"(?ms)^```(sh|console|python|toml)\n(.*?)^```", text_of(name))


@pytest.mark.parametrize("name", [name for name in PAGES if examples(name)])
def test_the_examples_run(tmp_path, name):
    """As typed, page by page, in what a fresh clone holds of models."""
    project = tmp_path
    (project / ".git").mkdir()
    results = shutil.ignore_patterns("*.*.onnx")
    shutil.copytree(SAMPLES, project / "sample_models", ignore=results)
    for language, body in examples(name):
        if language == "python":
            subprocess.run([sys.executable, "-c", body], cwd=project, check=True)
            continue
        if language == "toml" and name == "target-files.md":
            (project / "target.toml").write_text(body)
            body = "padcli targets show target.toml"
        elif language == "toml":
            (project / "pyproject.toml").write_text(body)
            body = "padcli prepare"
        for source, copy in re.findall(r"(?m)^(?:\$ )?cp (\S+) (\S+)$", body):
            shutil.copy(project / source, project / copy)
        for command, shown in re.findall(
            r"(?m)^(?:\$ )?padcli (.*)\n?((?:(?!\$ |padcli ).*\n)*)", body
        ):
            done = padcli(*shlex.split(command, comments=True), cwd=project)
            if language == "console":
                assert (done.stdout + done.stderr).split() == shown.split()
            else:
                assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    for target in re.findall(r"\]\((?!http)([\w./-]+)[^)]*\)", text_of(name)):
        assert (PAGES[name].parent / target).exists(), target
    assert name == "README.md" or f"docs/{name}" in text_of("README.md")


def test_every_report_field_is_documented():
    sections = dict(re.findall(r"(?s)### (\w+)\n(.*?)(?=\n### |\Z)", text_of("reports.md")))
    for kind in filter(dataclasses.is_dataclass, vars(reports).values()):
        for field in dataclasses.fields(kind):
            assert not field.repr or f"`{field.name}`" in sections[kind.__name__], field.name
