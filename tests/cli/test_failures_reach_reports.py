"""No failure leaves a green report behind, or none at all."""

import json
import os
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from padcli._cli.ci_reports import github_annotations
from padcli.reports import ModelReport
from tests.model.test_interruptions import ENDLESS, wait_for
from tests.support import command_line, environment, padcli, parse

GREEN = '<testsuites><testsuite tests="1" errors="0"/></testsuites>'
needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="uses /dev/full and signals")


def errors_in(report):
    return [error.get("message") for error in ElementTree.parse(report).iter("error")]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["prepare", "--opset", "new"], "--opset"),
        (["prepare", "--max-size", "lots"], "--max-size takes"),
        (["fold", "--no-such-flag"], "--no-such-flag"),
    ],
)
def test_a_usage_error_is_in_every_report(project, arguments, cause):
    (project / "r.xml").write_text(GREEN)
    reports = ["--junit", "r.xml", "--markdown=r.md", "--json"]
    done = padcli(*arguments, *reports, cwd=project, env={"GITHUB_ACTIONS": "true"})
    document = json.loads(done.stdout)
    assert done.returncode == document["exit_code"] == 2 and cause in document["error"]
    assert errors_in(project / "r.xml") == [document["error"]]
    assert cause in (project / "r.md").read_text()
    (annotation,) = (line for line in done.stderr.splitlines() if line.startswith("::error"))
    assert cause in annotation


def test_a_usage_error_replaces_no_file_that_may_be_a_model(project):
    (project / "model.json").write_text("{}")
    assert padcli("fold", "--junit", "model.json", "--bad", cwd=project).returncode == 2
    assert (project / "model.json").read_text() == "{}"


def test_an_unwritable_report_stops_the_run_before_any_model_is_replaced(project):
    before = (project / "model.onnx").read_bytes()
    reports = ["--junit", "r.xml", "--markdown", "model.onnx/r.md"]
    done = padcli("prepare", "--in-place", *reports, cwd=project)
    assert (done.returncode, (project / "model.onnx").read_bytes()) == (2, before)
    assert done.stderr.count("cannot write") == 1
    assert "r.md" in errors_in(project / "r.xml")[0]


@needs_linux
def test_json_that_is_lost_fails_the_run_and_its_other_reports(project):
    command = command_line("prepare", "--no-verify", "--json", "--junit", "r.xml")
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, cwd=project, env=environment(), stdout=full)
    assert done.returncode == 2 and "standard output" in errors_in(project / "r.xml")[0]


@needs_linux
def test_a_killed_run_leaves_a_failing_report(tmp_path):
    for op in ("Abs", "Relu"):
        (tmp_path / op).write_bytes(parse(ENDLESS % op).SerializeToString())
    (tmp_path / "r.xml").write_text(GREEN)
    command = command_line("verify", "Abs", "Relu", "--junit", "r.xml")
    with subprocess.Popen(command, cwd=tmp_path, env=environment(TMPDIR=str(tmp_path))) as process:
        try:
            wait_for(lambda: errors_in(tmp_path / "r.xml"))
        finally:
            process.send_signal(signal.SIGKILL)
    assert "stopped" in errors_in(tmp_path / "r.xml")[0]


@pytest.mark.parametrize(
    ("repositories", "workspace", "expected"),
    [
        (["work"], None, "app/models/m.onnx"),
        ([], "work", "app/models/m.onnx"),
        (["work/app"], "work", "models/m.onnx"),  # checked out below the workspace
        (["work", "work/app"], "work", "app/models/m.onnx"),  # in a submodule
    ],
)
def test_annotations_name_the_file_from_the_root(
    tmp_path, monkeypatch, repositories, workspace, expected
):
    (tmp_path / "work/app/models").mkdir(parents=True)
    for folder in repositories:
        (tmp_path / folder / ".git").mkdir()
    monkeypatch.chdir(tmp_path / "work/app/models")
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    monkeypatch.setenv("GITHUB_WORKSPACE", str(tmp_path / workspace) if workspace else "")
    for written in ("m.onnx", "../models/m.onnx", os.path.abspath("m.onnx")):
        (line,) = github_annotations([ModelReport(written, "refused", 2, error="bad")], [])
        assert line.startswith(f"::error file={expected},")
