"""The commit hooks, the action's script, and the workers of --jobs."""

import json
import os
import re
import shlex
import signal
import subprocess
import sys

import pytest

from tests.model.models import external, padded_matmul, saved
from tests.model.test_interruptions import children_of, is_running, wait_for
from tests.support import ROOT, command_line, environment, padcli, parse

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses bash, /proc and signals")

ENDLESS = """g (float[2] x) => (float[2] y) <bool go = {1}> {
    c = Cast <to = 1> (x)
    y = Loop("", go, c) <body = b (int64 i, bool on, float[2] v) => (bool d, float[2] w) {
        d = Identity(on)  w = Abs(v) }> }"""


def test_the_hooks_fail_until_git_tracks_the_new_data_file(tmp_path):
    entries = re.findall(r"entry: padcli (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text())
    check, prepare = ([*entry.split(), "--no-verify", "model.onnx"] for entry in entries)
    external(tmp_path)
    for command in ("git init -q", "git add ."):
        subprocess.run(command.split(), cwd=tmp_path, check=True)
    assert padcli(*prepare, cwd=tmp_path).returncode == 1
    done = padcli(*check, cwd=tmp_path)
    assert done.returncode == 1
    advice = re.search("`(git add .*)`", " ".join(done.stderr.split()))[1]
    subprocess.run(shlex.split(advice), cwd=tmp_path, check=True)
    assert padcli(*prepare, cwd=tmp_path).returncode == 0


def test_the_action_hands_its_inputs_to_prepare(tmp_path):
    """The Python is a stand-in that installs a padcli which prints what it is given."""
    python = tmp_path / "python/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text(
        '#!/bin/bash\nif [ "$2" = venv ]; then mkdir -p "$3/bin"; cp "$0" "$3/bin/python"\n'
        'cp "$0" "$3/bin/padcli"; \n'
        'elif [ "$2" != pip ]; then printf "%s\\n" "$LD_LIBRARY_PATH" "$@"; fi'
    )
    python.chmod(0o755)
    declared = re.findall(r"(?m)^ +([A-Z_]+): \$\{\{", (ROOT / "action.yml").read_text())
    variables = dict.fromkeys(declared, "") | {"PYTHON": str(python), "PATH": os.environ["PATH"]}
    variables |= {
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_ACTION_PATH": ".",
        "GITHUB_STEP_SUMMARY": "s",
    }
    variables |= {
        "MODELS": "a b.onnx \r\n*.onnx\n",
        "TARGET": "opencv@4.10",
        "RUNTIME_PYTHON": "cv",
    }

    def run_with(check):
        script = ["bash", ROOT / "scripts/action.sh"]
        return subprocess.run(
            script, env=variables | {"CHECK": check}, capture_output=True, text=True
        )

    assert run_with("True").stdout.splitlines() == [
        *(str(tmp_path / "python/lib"), "prepare", "--markdown", "s", "--target", "opencv@4.10"),
        *("--runtime-python", "cv", "--check", "--", "a b.onnx", "*.onnx"),
    ]
    assert run_with("yes").returncode == 2


def started_on_endless_models(folder):
    for name in ("a.onnx", "b.onnx"):
        saved(parse(ENDLESS), folder, name)
    saved(padded_matmul(), folder, "c.onnx")
    (folder / "padcli.toml").write_text('[overrides."c.onnx"]\nverify = false')
    command = command_line("prepare", ".", "--in-place", "--jobs", 2, "--json")
    variables = environment(TMPDIR=str(folder))
    process = subprocess.Popen(command, cwd=folder, env=variables, stdout=subprocess.PIPE)
    wait_for(lambda: len(list(folder.glob(".padcli-*"))) == 2)
    return process, children_of(process.pid)


def test_workers_end_with_a_killed_parent_and_leave_nothing(tmp_path):
    process, workers = started_on_endless_models(tmp_path)
    process.kill()
    process.communicate(timeout=60)
    wait_for(lambda: not any(map(is_running, workers)))
    assert len(workers) == 2 and not list(tmp_path.glob(".padcli-*"))


def test_a_killed_worker_fails_only_its_own_model(tmp_path):
    process, workers = started_on_endless_models(tmp_path)
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
    models = json.loads(process.communicate(timeout=60)[0])["models"]
    assert [model["status"] for model in models] == ["bug", "bug", "ok"]


def test_help_is_grouped_by_topic():
    sections = dict(
        re.findall(r"(?ms)^(\w[\w ]*):\n(.*?)(?=^\w|\Z)", padcli("prepare", "-h").stdout)
    )
    assert "--forbid-links" in sections["Gates"] and "--junit" in sections["Reports"]
