"""`prepare --jobs` ends even if a worker never sees its signal."""

import subprocess
import sys

from tests.support import SAMPLES

DEAF_WORKERS = """
import multiprocessing.process, padcli._cli
multiprocessing.process.BaseProcess.terminate = lambda process: None
padcli._cli.main()
"""


def test_a_lost_signal_does_not_hang_the_run(tmp_path):
    arguments = ["prepare", SAMPLES, "--jobs", "2", "--no-verify", "--out-dir", tmp_path]
    command = [sys.executable, "-c", DEAF_WORKERS, *arguments]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, timeout=60, check=False)
    assert (done.returncode, done.stderr) == (0, b"")
    assert (tmp_path / "cnn_opset10.onnx").exists()
