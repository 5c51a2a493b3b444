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

from jobs import COPY, JOBS, LARGE_JOBS, ONE_JOB, PEERS, RUN_BOTH, START_UP, Job

MODELS = Path(__file__).with_name("models.py")
PADCLI = [sys.executable, "-m", "padcli"]
Command = list[str | Path]


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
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


def measured(command: Command, most_seconds: float) -> Cost:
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
    return Cost(seconds, usage.ru_utime + usage.ru_stime, max(own_peak, *samples), status == 0)


class Bench:
    """The folder of the models and results, and the commands that work in it."""

    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.out: Path = options.folder / "out"

    def model(self, name: str) -> Path:
        """A file, or a folder of them. It is built when it is first needed."""
        path: Path = self.options.folder / (name if "-" in name else f"{name}.onnx")
        if name == "swin":
            shutil.copyfile(self.options.swin, path)
        elif not path.exists():
            action = "build-tiny" if self.options.tiny else "build"
            subprocess.run([self.options.peers, MODELS, action, name, path], check=True)
        return path

    def converted(self, model: Path) -> Path:
        other = model.with_suffix(".other.onnx")
        if not other.exists():
            subprocess.run(self.padcli(Job("prepare", "", opset=18), model, other), check=True)
        return other

    def result(self, model: Path) -> Path:
        return self.out if model.is_dir() else self.out / "result.onnx"

    def padcli(self, job: Job, model: Path, result: Path) -> Command:
        if job.command == "verify":
            return [*PADCLI, "verify", model, self.converted(model), "--no-config"]
        command: Command = [*PADCLI, job.command, model, *job.flags, "--no-config", "-q"]
        command += ["--out-dir" if model.is_dir() else "-o", result]
        command += [] if job.verifies else ["--no-verify"]
        command += ["--opset", str(job.opset)] if job.opset else []
        for name, shape in job.shapes:
            command += ["--input-shape", f"{name}:{','.join(map(str, shape))}"]
        return command

    def command(self, tool: str, job: Job) -> Command:
        model = self.model(job.model)
        result = self.result(model)
        if tool == "padcli":
            return self.padcli(job, model, result)
        if tool == ONE_JOB:
            return [*self.padcli(job, model, result), "--jobs", "1"]
        if tool == START_UP:
            return self.padcli(job, self.model("tiny"), self.out / "result.onnx")
        if tool == COPY:
            return ["cp", model, *model.parent.glob(f"{model.stem}.weights"), self.out]
        if tool == RUN_BOTH:
            return [self.options.peers, MODELS, "run", model, self.converted(model)]
        given = str(model), str(result), job.opset, {name: list(s) for name, s in job.shapes}
        return [self.options.peers, "-c", f"a, b, opset, shapes = {given!r}; {PEERS[tool]}"]

    def best_cost(self, tool: str, job: Job) -> Cost:
        command = self.command(tool, job)
        costs: list[Cost] = []
        while len(costs) < self.options.repeats and sum(cost.seconds for cost in costs) < 12:
            shutil.rmtree(self.out, ignore_errors=True)
            self.out.mkdir()
            if job.replaces and tool == "padcli":
                earlier = self.model(f"{job.model}-earlier")
                subprocess.run(self.padcli(job, earlier, self.out), check=True)
            os.sync()  # or one tool pays for writing out the last one's file
            costs.append(measured(command, self.options.most_seconds))
        return min(costs, key=lambda cost: (cost.succeeded, cost.seconds))  # a failure shows

    def verdict(self, tool: str, job: Job, cost: Cost) -> str:
        if not cost.succeeded:
            return "failed"
        if tool in (COPY, START_UP, RUN_BOTH):
            return "-"
        if job.command == "verify":
            return "right"
        model = self.model(job.model)
        check = [self.options.peers, MODELS, "check", model, self.result(model)]
        return "wrong" if subprocess.run(check, capture_output=True).returncode else "right"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", required=True, help="a Python that has the peers installed")
    parser.add_argument("--folder", type=Path, default=Path("build/bench"), help="needs 2 GB")
    parser.add_argument("--only", default="", help="only jobs whose title holds this")
    parser.add_argument("--large", action="store_true", help="add 1 and 5 GB; needs 20 GB of disk")
    parser.add_argument("--swin", type=Path, help="a Swin export in one file, for one more job")
    parser.add_argument("--tiny", action="store_true", help="shrink what is built, to try the jobs")
    parser.add_argument("--repeats", type=int, default=3, help="take the best of these")
    parser.add_argument("--most-seconds", type=float, default=300)
    options = parser.parse_args()
    if options.tiny:
        options.folder /= "tiny"
    return options


def main() -> None:
    options = parse_options()
    options.folder.mkdir(parents=True, exist_ok=True)
    bench, all_right = Bench(options), True
    print("| Job | Tool | Seconds | Processor seconds | Peak MB | Time over padcli's | Output |")
    print("|---|---|--:|--:|--:|--:|---|")
    for job in [*JOBS, *(LARGE_JOBS if options.large else ())]:
        if options.only not in job.title:
            continue
        if job.model == "swin" and not options.swin:
            print(f"| {job.title} | not run without --swin | | | | | |")
            continue
        ours = 0.0
        for tool in ("padcli", *job.peers):
            cost = bench.best_cost(tool, job)
            verdict = bench.verdict(tool, job, cost)
            ours = ours or cost.seconds
            all_right &= verdict == "right" or tool != "padcli"
            cells = [job.title if tool == "padcli" else "", tool]
            cells += [f"{cost.seconds:.2f}", f"{cost.processor_seconds:.2f}"]
            cells += [f"{cost.megabytes:,.0f}", f"{cost.seconds / ours:.2f}", verdict]
            print(f"| {' | '.join(cells)} |", flush=True)
    shutil.rmtree(bench.out, ignore_errors=True)
    sys.exit(not all_right)


if __name__ == "__main__":
    main()
