"""Real processes, real signals and real limits: the input and an earlier output stay whole."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import padcli as api
from tests.model.models import EXPECTED, INPUT, contents, external, padded_matmul, saved
from tests.support import command_line, environment, padcli, parse, run

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, signals and limits")

# Runs the command, and signals itself just before its Nth change to the file system.
SIGNAL_AT_STEP = """
import os, sys
number, steps = int(sys.argv.pop(1)), int(sys.argv.pop(1))
def count(event, arguments):
    global steps
    is_write = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
    if is_write or event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod"):
        steps -= 1
        if steps == -1:
            os.kill(os.getpid(), number)
sys.dont_write_bytecode = True
sys.addaudithook(count)
from padcli._cli import main
main()
"""
ENDLESS = """g (float[2] x) => (float[2] y) <bool go = {1}> {
    y = Loop("", go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
        d = Identity(c)  w = %s(v) }> }"""


def computed_scale(path):
    ratio = run(path, x=INPUT)[0] / EXPECTED
    np.testing.assert_allclose(ratio, round(float(ratio.mean())), rtol=1e-4)
    return round(float(ratio.mean()))


@pytest.mark.parametrize(
    ("number", "in_place"),
    [
        (signal.SIGKILL, False),
        (signal.SIGKILL, True),
        (signal.SIGTERM, False),
        (signal.SIGINT, True),
    ],
)
def test_a_signal_at_any_step_loses_nothing(tmp_path, number, in_place):
    for step in range(40):
        folder = tmp_path / str(step)
        folder.mkdir()
        out = folder / ("model.onnx" if in_place else "out.onnx")
        if not in_place:
            api.fold(external(folder), out, verify=False)
        source = external(folder, scale=2)
        arguments = [int(number), step, "fold", source, "-o", out, "--no-verify"]
        done = subprocess.run(
            [sys.executable, "-c", SIGNAL_AT_STEP, *map(str, arguments)],
            capture_output=True,
            check=False,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
        )
        assert b"Traceback" not in done.stderr
        assert computed_scale(source) == 2
        assert computed_scale(out) in (1, 2)
        assert number == signal.SIGKILL or not list(folder.glob(".padcli*"))
        if done.returncode == 0:
            assert step > 5 and computed_scale(out) == 2
            return
    pytest.fail("the command never finished")


@pytest.mark.parametrize("make", [external, lambda folder: saved(padded_matmul(), folder)])
def test_a_full_disk_in_place_changes_nothing(tmp_path, make):
    import resource

    source, before = make(tmp_path), contents(tmp_path)
    done = padcli(
        *("fold", source, "-o", source),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (7000, 7000)),
    )
    assert (done.returncode, contents(tmp_path)) == (2, before)
    assert "cannot write" in done.stderr


def test_a_folder_that_takes_no_files_is_a_clear_error(tmp_path):
    source, locked = saved(padded_matmul(), tmp_path), tmp_path / "locked"
    locked.mkdir(0o555)
    folder = locked if os.geteuid() else Path("/proc")  # permissions do not stop root
    done = padcli("fold", source, "-o", folder / "out.onnx")
    assert done.returncode == 2
    assert done.stderr.startswith(f"error: cannot write {folder}")


def test_runs_that_write_one_output_leave_one_whole_model(tmp_path):
    running = []
    for scale in (1, 2, 3, 4):
        (tmp_path / str(scale)).mkdir()
        source = external(tmp_path / str(scale), scale=scale)
        running.append(
            command_line("fold", source, "-o", tmp_path / "out.onnx", "-q", "--no-verify")
        )
    assert [process.wait() for process in list(map(subprocess.Popen, running))] == [0] * 4
    assert computed_scale(tmp_path / "out.onnx") in (1, 2, 3, 4)
    assert len(list(tmp_path.glob("*.data"))) == 1


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def children_of(pid):
    found = []
    for entry in Path("/proc").glob("[0-9]*/stat"):
        try:
            if entry.read_text().rpartition(")")[2].split()[1] == str(pid):
                found.append(int(entry.parent.name))
        except OSError:
            continue
    return found


def endless_verification(folder):
    (folder / "tmp").mkdir()
    a, b = (saved(parse(ENDLESS % op), folder, f"{op}.onnx") for op in ("Relu", "Abs"))
    process = subprocess.Popen(
        command_line("verify", a, b),
        env=environment(TMPDIR=str(folder / "tmp")),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    wait_for(lambda: list(folder.glob("tmp/*/weights0")))
    return process, children_of(process.pid)[0]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_child_behind(tmp_path, number):
    process, child = endless_verification(tmp_path)
    process.send_signal(number)
    said = process.communicate(timeout=60)[0]
    wait_for(lambda: not is_running(child))
    assert "Traceback" not in said
    if number != signal.SIGKILL:
        assert (process.returncode, list(tmp_path.glob("tmp/padcli*"))) == (128 + number, [])


@pytest.mark.parametrize(
    ("number", "cause"), [(signal.SIGSEGV, "crashed"), (signal.SIGKILL, "memory")]
)
def test_a_runtime_that_dies_is_inconclusive(tmp_path, number, cause):
    process, child = endless_verification(tmp_path)
    os.kill(child, number)
    said = process.communicate(timeout=60)[0]
    assert process.returncode == 3 and cause in said


def test_an_endless_loop_ends_at_the_time_limit():
    a, b = parse(ENDLESS % "Relu"), parse(ENDLESS % "Abs")
    report = api.verify(a, b, api.VerifyOptions(timeout=1))
    assert report.verdict == "inconclusive" and "--timeout" in report.reason
