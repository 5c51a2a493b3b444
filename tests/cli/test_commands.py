import contextlib
import json
import os
import subprocess
import sys

import numpy as np
import onnx
import pytest

from tests.model.models import contents, saved
from tests.support import environment, padcli, parse, run

CUSTOM = "g (float[2] x) => (float[2] y) { c = Cast <to = 1> (x)  y = acme.Frob(c) }"
IMAGE = np.linspace(-2, 2, 2 * 3 * 32 * 32, dtype=np.float32).reshape(2, 3, 32, 32)


@pytest.mark.parametrize(
    ("arguments", "name", "opset"),
    [
        (["fold"], "model.folded.onnx", 10),
        (["upgrade", "--opset", 18], "model.opset18.onnx", 18),
        (["downgrade", "--opset", 9], "model.opset9.onnx", 9),
        (["prepare", "--opset", 13], "model.prepared.onnx", 13),
    ],
)
def test_each_command_finds_the_model_verifies_and_writes_beside_it(
    project, arguments, name, opset
):
    done = padcli(*arguments, cwd=project)
    assert (done.returncode, done.stderr) == (0, "Using model.onnx\n")
    assert "Verified" in done.stdout and f"Wrote {name}" in done.stdout
    lines = done.stdout.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80 and "\x1b" not in done.stdout
    assert onnx.load(project / name).opset_import[0].version == opset
    expected = run(project / "model.onnx", image=IMAGE)[0]
    np.testing.assert_allclose(run(project / name, image=IMAGE)[0], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["upgrade", "model.onnx"], "needs --opset"),
        (["upgrade", "model.onnx", "--opset", 9], "padcli downgrade"),
        (["downgrade", "model.onnx", "--opset", 18], "padcli upgrade"),
        (["upgrade", "model.onnx", "--opset", 999], "999"),
        (["fold", "model.onnx", "--dim", "bath=1"], "takes image: float[batch,3,32,32]"),
        (["fold", "model.onnx", "--dim", "batch"], "NAME=SIZE"),
        (["fold", "model.onnx", "--ops", "Conv"], "--ops takes"),
        (["fold", "model.onnx", "-o", "absent/out.onnx"], "does not exist"),
        (["fold", "model.onnx", "--junit", "model.onnx"], "would replace a model"),
        (["verify", "model.onnx", "absent.onnx"], "absent.onnx does not exist"),
        (["verify", "model.onnx", "model.onnx", "--runs", 0], "--runs"),
        (["inspect", "models"], "is a folder"),
    ],
)
def test_bad_usage_is_one_line_and_exit_2(project, arguments, message):
    before = contents(project)
    done = padcli(*arguments, cwd=project)
    assert (done.returncode, done.stdout, contents(project)) == (2, "", before)
    assert message in done.stderr and done.stderr.count("\n") == 1


def test_several_candidates_are_listed(project):
    done = padcli("fold", cwd=project / "models")
    assert done.returncode == 2 and "cnn_opset10.onnx, exporter_pad_chain.onnx" in done.stderr


def test_pinned_sizes_are_declared_on_inputs_and_outputs(project):
    model = project / "models/exporter_pad_chain.onnx"
    done = padcli("fold", model, "--dim", "batch=2", "--input-shape", "x:?,4,9,7", "-o", model)
    assert done.returncode == 0
    graph = onnx.load(model).graph
    sizes = [
        [d.dim_value for d in v.type.tensor_type.shape.dim] for v in (*graph.input, *graph.output)
    ]
    assert sizes == [[2, 4, 9, 7], [2, 8, 9, 7]]


def test_an_unverified_result_is_written_but_not_over_its_input(tmp_path):
    model = saved(parse(CUSTOM, acme=1), tmp_path)
    before = model.read_bytes()
    assert padcli("fold", model).returncode == 3
    assert (tmp_path / "model.folded.onnx").exists()
    assert padcli("fold", model, "-o", model).returncode == 3
    assert model.read_bytes() == before
    done = padcli("fold", model, "-o", model, "--allow-inconclusive")
    assert done.returncode == 0 and "warning" in done.stderr
    assert model.read_bytes() == (tmp_path / "model.folded.onnx").read_bytes() != before


def test_a_target_without_a_kernel_is_written_with_exit_3(tmp_path):
    model = saved(
        parse("g (float[1, 2, 3, 3] x) => (float[1, 2, 1, 1] y) { y = GlobalLpPool(x) }"), tmp_path
    )
    done = padcli("upgrade", model, "--opset", 22, "--json")
    (report,) = json.loads(done.stdout)["models"]
    assert done.returncode == 3 and os.path.exists(report["output"])
    assert "GlobalLpPool" in report["verification"]["reason"]
    assert "highest opset that runs is 21" in report["verification"]["reason"]


def with_patch(patch, *arguments, cwd):
    script = f"{patch}\nfrom padcli._cli import main\nmain()"
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(
        command, cwd=cwd, env=environment(), capture_output=True, text=True, check=False
    )


def test_a_wrong_rewrite_is_caught_and_not_written(project):
    patch = """
import padcli._fold as fold
right = fold.fold_model
def wrong(graph, **options):
    report = right(graph, **options)
    graph.proto.graph.node[0].attribute[0].s = b"edge"
    return report
fold.fold_model = wrong"""
    before = contents(project)
    done = with_patch(patch, "fold", "model.onnx", cwd=project)
    assert (done.returncode, contents(project)) == (1, before)
    assert "'reflect' against 'edge'" in " ".join(done.stdout.split())


def test_a_bug_is_one_line_and_exit_4(project):
    patch = "import padcli._fold as fold; fold.fold_model = None"
    before = contents(project)
    done = with_patch(patch, "fold", "model.onnx", cwd=project)
    assert (done.returncode, done.stderr.count("\n"), contents(project)) == (4, 1, before)
    assert "report it" in done.stderr
    assert "Traceback" in with_patch(patch, "fold", "model.onnx", "-v", cwd=project).stderr


@pytest.mark.parametrize(
    ("arguments", "absent"),
    [
        (["--help"], {"onnx", "numpy"}),
        (["--version"], {"onnx", "numpy"}),
        (["prepare", "--help"], {"onnx", "numpy"}),
        (["eval", "cast", "--help"], {"onnx", "numpy"}),
        (["prepare", "--opset", "18", "--no-verify", "--json"], {"onnxruntime", "ml_dtypes"}),
        (["prepare", "--opset", "18", "--simplify"], {"onnxruntime", "ml_dtypes"}),
        (["prepare", "--target", "onnxruntime@1.15"], {"onnxruntime", "ml_dtypes"}),
        (["inspect", "model.onnx"], {"onnxruntime", "ml_dtypes"}),
    ],
)
def test_only_what_is_needed_is_imported(project, arguments, absent):
    patch = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))"
    done = with_patch(patch, *arguments, cwd=project)
    assert done.returncode == 0 and "typer" in done.stderr.split()
    assert absent.isdisjoint(done.stderr.split())


def test_the_rest_of_onnx_still_imports_after_its_start_was_put_off():
    script = """
from padcli._cli.startup import defer_onnx_package
defer_onnx_package()
import onnx
model = onnx.helper.make_model(onnx.GraphProto(name="g"))
assert onnx.load_from_string(model.SerializeToString()) == model
print(onnx.__version__)"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True).strip()
        == onnx.__version__
    )


def test_quiet_prints_nothing_on_success(project):
    done = padcli("fold", "-q", cwd=project)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


def test_the_shell_can_complete_a_flag():
    asked = {
        "_PADCLI_COMPLETE": "complete_bash",
        "COMP_WORDS": "padcli fold --input-s",
        "COMP_CWORD": "2",
    }
    assert padcli(env=asked).stdout.split() == ["--input-shape"]


def test_inspect_shows_the_interface_the_fold_and_the_range(project):
    report = json.loads(
        padcli("inspect", "models/narrow_casts.onnx", "--json", cwd=project).stdout
    )["model"]
    assert (report["opsets"], report["ir_version"]) == ({"ai.onnx": 19}, 9)
    assert (report["inputs"], report["weight_bytes"]) == ({"x": "float[batch,32]"}, 4 * (512 + 128))
    assert (report["operators"]["Cast"], report["after_fold"]) == (4, {"MatMul": 2, "Relu": 1})
    # Pad takes its amounts at run time only from opset 11.
    shown = padcli("inspect", "models/center_crop_preprocessor.onnx", cwd=project).stdout
    assert "Can reach opsets 11 to" in shown and "Opset 10 is blocked by" in shown


@pytest.mark.skipif(os.name != "posix", reason="needs a pseudo-terminal")
@pytest.mark.parametrize("no_color", ["", "1"])
def test_a_terminal_gets_a_progress_bar_unless_it_asks_for_no_colour(project, no_color):
    import pty

    leader, follower = pty.openpty()
    env = environment(TERM="xterm", NO_COLOR=no_color)
    command = [sys.executable, "-m", "padcli", "fold"]
    with subprocess.Popen(command, cwd=project, env=env, stdout=follower, stderr=follower):
        os.close(follower)
        shown = b""
        with open(leader, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    assert b"Verified" in shown
    assert (b"\x1b[" in shown, b"Running" in shown) == (not no_color, not no_color)


@pytest.mark.parametrize("arguments", [["fold", "a.onnx", "-q"], ["prepare", "a.onnx", "b.onnx"]])
def test_a_short_report_still_shows_the_warnings_of_the_fold(tmp_path, arguments):
    model = parse(
        "g (float16[1] x) => (float16[1] y) <float c = {-1e9}>{ h = Cast<to=10>(c)  y = Add(x, h) }"
    )
    for name in ("a.onnx", "b.onnx"):
        onnx.save(model, tmp_path / name)
    done = padcli(*arguments, "--no-verify", cwd=tmp_path)
    assert done.returncode == 0 and "warning: a.onnx: Cast node h left unfolded" in done.stderr
