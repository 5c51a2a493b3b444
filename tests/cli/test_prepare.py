import hashlib
import json
import shutil
from xml.etree import ElementTree

import onnx
import pytest
from markdown_it import MarkdownIt

from tests.model.models import contents, external, saved
from tests.support import padcli, parse

FAST = "--no-verify"
HOSTILE = "[/bold]\x1b[31m\n::error::x ##[group] <b>|`*_@you_*\\| [a](b) \u202e%0A"


def test_a_folder_with_a_broken_file_is_prepared_and_reported(project):
    (project / "models/broken.onnx").write_bytes(b"<html>")
    reports = ["--json", "--junit", "out/r.xml", "--markdown", "out/r.md"]
    done = padcli(
        "prepare", "models", "--opset", 17, "--out-dir", "out", "-j", 2, *reports, cwd=project
    )
    document = json.loads(done.stdout)
    assert done.returncode == document["exit_code"] == 2
    assert (document["schema_version"], document["versions"]["onnx"]) == (1, onnx.__version__)
    assert [model["status"] for model in document["models"]] == ["refused", *["ok"] * 4]
    for model in document["models"][1:]:
        assert model["verification"]["verdict"] == "pass"
        assert onnx.load(project / model["output"]).opset_import[0].version == 17
        for file in model["input_files"] + model["output_files"]:
            assert (
                file["sha256"] == hashlib.sha256((project / file["path"]).read_bytes()).hexdigest()
            )
    suite = ElementTree.parse(project / "out/r.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("errors"), suite.get("failures")) == ("5", "1", "0")
    assert "web page" in suite.find("testcase/error").get("message")
    assert MarkdownIt("js-default").render((project / "out/r.md").read_text()).count("<tr>") == 6

    before = contents(project)
    assert padcli("prepare", "out", "--opset", 17, "--check", cwd=project).returncode == 0
    assert padcli("prepare", "out", "--opset", 18, "--check", cwd=project).returncode == 1
    assert contents(project) == before


@pytest.mark.parametrize("opset", [13, 21])
def test_the_same_bytes_on_every_run_and_a_prepared_model_stays(project, opset):
    external(project / "models")
    for source, out, seed in (("models", "a", "1"), ("models", "b", "2"), ("a", "c", "3")):
        arguments = [source, "--opset", opset, "--out-dir", out, "--dim", "batch=2", FAST]
        assert (
            padcli("prepare", *arguments, cwd=project, env={"PYTHONHASHSEED": seed}).returncode == 0
        )
    a, b, c = ({p.name: p.read_bytes() for p in (project / out).iterdir()} for out in "abc")
    assert a == b == c and len(a) == 6


def test_results_beside_their_inputs_are_not_prepared_again(project):
    for _ in range(2):
        done = padcli("prepare", "models/c*.onnx", FAST, cwd=project)
        assert "2 models" in done.stdout.splitlines()[-1]
    assert len(list(project.glob("models/*.prepared*"))) == 2


def test_two_inputs_never_get_one_output(project):
    shutil.copy(project / "models/narrow_casts.onnx", project / "models/model.onnx")
    done = padcli(
        "prepare", "model.onnx", "models/model.onnx", "--out-dir", "out", FAST, cwd=project
    )
    names = [
        onnx.load(project / f"out/{path}.onnx").graph.name for path in ("model", "models/model")
    ]
    assert (done.returncode, names) == (0, ["cnn", "mlp"])
    shutil.copy(project / "model.onnx", project / "model.pb")
    assert "both be written" in padcli("prepare", "model.onnx", "model.pb", cwd=project).stderr
    assert "--in-place" in padcli("prepare", "models", "--out-dir", "models", cwd=project).stderr


@pytest.mark.parametrize(
    ("passing", "failing", "message"),
    [
        (
            ["--forbid-op", "Cast"],
            ["--forbid-op", "Cast,Pad"],
            "1 Pad: forbidden by --forbid-op (y)",
        ),
        (
            ["--require-constant-pads", "--dim", "n=3"],
            ["--require-constant-pads"],
            "1 Pad: amounts are not",
        ),
        (["--max-ir-version", 8], ["--max-ir-version", 7], "IR version 8 is above"),
        (["--max-size", "1kB"], ["--max-size", 50], "above --max-size 50"),
    ],
)
def test_a_failed_gate_is_exit_1_and_nothing_is_written(tmp_path, passing, failing, message):
    text = (
        "g (float[n] x) => (float[m] y) "
        "{ s = Shape(x)  p = Concat <axis = 0> (s, s)  y = Pad(x, p) }"
    )
    model = saved(parse(text), tmp_path)
    done = padcli("prepare", model, *failing)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [model]) and message in done.stderr
    assert padcli("prepare", model, *passing, FAST).returncode == 0


def test_the_worst_exit_code_wins(project):
    saved(
        parse("g (float[2] x) => (float[2] y) { c = Cast <to = 1> (x)  y = acme.Frob(c) }", acme=1),
        project,
        "3.onnx",
    )
    for arguments, code in (
        (["3.onnx"], 3),
        (["3.onnx", "model.onnx"], 1),
        (["3.onnx", "model.onnx", "none*"], 2),
    ):
        assert (
            padcli("prepare", *arguments, "--forbid-op", "Softmax", cwd=project).returncode == code
        )


def test_names_from_a_model_stay_text_everywhere(tmp_path):
    model = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")
    model.graph.node[0].name = "pad " * 15 + HOSTILE
    saved(model, tmp_path, "::m|`.onnx")
    arguments = [
        "prepare",
        "::m|`.onnx",
        "--forbid-op",
        "Relu",
        "--junit",
        "r.xml",
        "--markdown",
        "r.md",
    ]
    done = padcli(*arguments, cwd=tmp_path, env={"GITHUB_ACTIONS": "true"})
    said = done.stdout + done.stderr
    assert "[/bold]" in said and not {"\x1b", "\u202e"} & set(said) and "##[" not in said
    (command,) = (line for line in said.splitlines() if line.lstrip().startswith("::"))
    assert command.startswith("::error file=%3A%3Am|`.onnx,") and "%250A" in command
    assert "<b>" in ElementTree.parse(tmp_path / "r.xml").find(".//failure").text
    page = MarkdownIt("js-default", {"html": True}).render((tmp_path / "r.md").read_text())
    assert "&lt;b&gt;" in page and page.count("<td") == 6
    assert not any(tag in page for tag in ("<b>", "<a ", "<em>"))
    done = padcli(*arguments, "--json", cwd=tmp_path, env={"GITHUB_ACTIONS": "true"})
    assert json.loads(done.stdout)["models"][0]["gate_failures"][0]["nodes"] == [
        model.graph.node[0].name
    ]
    assert "##[" not in done.stdout


def test_the_job_summary_is_added_to(project):
    summary = project / "summary"
    summary.write_text("earlier\n")
    padcli(
        "prepare",
        "--check",
        "--markdown",
        summary,
        cwd=project,
        env={"GITHUB_STEP_SUMMARY": str(summary)},
    )
    assert summary.read_text().startswith("earlier\n## padcli prepare")


def test_a_report_never_replaces_weights(tmp_path):
    source, before = external(tmp_path), contents(tmp_path)
    done = padcli("prepare", source, "--junit", tmp_path / "weights.bin")
    assert (done.returncode, contents(tmp_path)) == (2, before)


def test_a_gate_or_an_override_that_can_never_apply_gets_a_warning(project):
    (project / "padcli.toml").write_text('forbid-op = "Cnov"\n[overrides."modle.onnx"]\nruns = 1')
    said = padcli("prepare", FAST, cwd=project).stderr
    assert "did you mean Conv?" in said and "matches no model" in said
