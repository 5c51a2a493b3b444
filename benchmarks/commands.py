"""Time padcli's commands beside their peers, as whole processes, and check every output.

This process imports nothing large: a child's peak memory starts from its parent's.
"""

from __future__ import annotations

import argparse
import contextlib
import os
import shutil
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import NamedTuple

MODELS = str(Path(__file__).with_name("models.py"))
# Each is run as `python -c CODE INPUT OUTPUT OPSET`, with its own verification off.
PEERS = {
    "onnxruntime": "import onnxruntime as r; o = r.SessionOptions(); o.log_severity_level = 4;"
    "o.graph_optimization_level = r.GraphOptimizationLevel.ORT_ENABLE_BASIC;"
    "o.optimized_model_filepath = b; r.InferenceSession(a, o)",
    "onnxsim": "import onnx, onnxsim; onnx.save(onnxsim.simplify(a)[0], b)",
    "onnxslim": "import onnxslim; onnxslim.slim(a, b)",
    "onnx converter": "import onnx;"
    "onnx.save(onnx.version_converter.convert_version(onnx.load(a), int(n)), b)",
}
FOLDERS = ("onnxruntime", "onnxsim", "onnxslim")
JOBS = [  # command, model, opset, peers
    ("fold", "1gb", None, ("cp", *FOLDERS)),
    ("upgrade", "1gb", 18, ("cp", "onnx converter")),
    ("downgrade", "1gb", 9, ("cp", "onnx converter")),
    ("verify", "1gb", None, ("load and run both",)),
    ("fold", "piper", None, FOLDERS),
    ("downgrade", "piper", 11, ("onnx converter",)),
    ("verify", "piper", None, ("load and run both",)),
    ("verify", "minilm", None, ("load and run both",)),
    ("fold", "10k", None, ("onnxruntime",)),
    ("fold", "100k", None, ("onnxruntime",)),
    ("upgrade", "10k", 18, ()),
    ("upgrade", "100k", 18, ()),
    ("fold", "5gb", None, ("cp",)),
    ("upgrade", "5gb", 18, ("cp",)),
    ("verify", "5gb", None, ("load and run both",)),
]


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    succeeded: bool


def tree_megabytes(pid: int) -> float:
    """The resident memory of a process and its children now; 0 without Linux's /proc."""
    with contextlib.suppress(OSError):
        pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        own = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
        return own + sum(tree_megabytes(int(child)) for child in children)
    return 0


def measured(command: list[str], most_seconds: float) -> Cost:
    done, samples = threading.Event(), [0.0]
    start = time.perf_counter()
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    def watch() -> None:
        while not done.wait(0.05):
            samples.append(tree_megabytes(process.pid))
            if time.perf_counter() - start > most_seconds:
                process.kill()

    threading.Thread(target=watch).start()
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    done.set()
    own_peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
    return Cost(seconds, max(own_peak, *samples), status == 0)


def command_of(tool: str, job: str, model: Path, out: Path, opset: int | None, peers: str) -> list:
    padcli = [sys.executable, "-m", "padcli"]
    if job == "verify":
        other = model.with_suffix(".other.onnx")
        if not other.exists():
            subprocess.run(
                [*padcli, "prepare", model, "--opset", "18", "-o", other, "--no-verify", "-q"],
                check=True,
            )
        return (
            [*padcli, "verify", model, other]
            if tool == "padcli"
            else [peers, MODELS, "run", model, other]
        )
    if tool == "padcli":
        return [
            *padcli,
            job,
            model,
            "-o",
            out,
            "--no-verify",
            *(["--opset", str(opset)] if opset else []),
        ]
    if tool == "cp":
        return ["cp", model, *model.parent.glob(f"{model.stem}.weights"), out.parent]
    return [
        peers,
        "-c",
        f"import sys; a, b, n = sys.argv[1:]; {PEERS[tool]}",
        model,
        out,
        str(opset),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has the peers installed")
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="needs 20 GB")
    parser.add_argument("--only", default="", help="only jobs whose title holds this")
    parser.add_argument("--most-seconds", type=float, default=300)
    options = parser.parse_args()
    out, all_right = options.folder / "out" / "result.onnx", True
    options.folder.mkdir(parents=True, exist_ok=True)
    print(
        "| Job | Tool | Seconds | Peak MB | Time over padcli's | Output "
        "|\n|---|---|--:|--:|--:|---|"
    )
    for job, name, opset, peers in JOBS:
        title, model = (
            f"{job} {name}{f' to {opset}' if opset else ''}",
            options.folder / f"{name}.onnx",
        )
        if options.only not in title:
            continue
        if not model.exists():
            subprocess.run([options.peers, MODELS, "build", name, model], check=True)
        ours = 0.0
        for tool in ("padcli", *peers):
            command = command_of(tool, job, model, out, opset, options.peers)
            costs: list[Cost] = []
            while len(costs) < 3 and sum(cost.seconds for cost in costs) < 12:  # the best of these
                shutil.rmtree(out.parent, ignore_errors=True)
                out.parent.mkdir()
                os.sync()  # or one tool pays for writing out the last one's file
                costs.append(measured(command, options.most_seconds))
            best = min(costs)
            verdict = "right" if best.succeeded else "failed"
            if best.succeeded and job != "verify" and tool != "cp":
                check = subprocess.run(
                    [options.peers, MODELS, "check", model, out], capture_output=True, check=False
                )
                verdict = "wrong" if check.returncode else "right"
            ours = ours or best.seconds
            all_right &= verdict == "right" or tool != "padcli"
            figures = f"{best.seconds:.2f} | {best.megabytes:,.0f} | {best.seconds / ours:.2f}"
            print(
                f"| {title if tool == 'padcli' else ''} | {tool} | {figures} | {verdict} |",
                flush=True,
            )
    shutil.rmtree(out.parent, ignore_errors=True)
    sys.exit(not all_right)


if __name__ == "__main__":
    main()
