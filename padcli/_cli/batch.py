"""Run the jobs of a prepare, one after another or several at a time."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from padcli._cli.flags import Flags
from padcli._cli.jobs import attempt
from padcli._cli.output import progress_bar
from padcli._cli.startup import defer_onnx_package, end_with_parent, prepare_process
from padcli._pipeline.job import Job
from padcli.reports import ModelReport

Task = tuple[Path, Path, Job]


def run_all(tasks: Sequence[Task], at_a_time: int, flags: Flags) -> Iterator[ModelReport]:
    """The reports in the order of the tasks, each as soon as it and those before it are ready."""
    if len(tasks) > 1:
        _load_pipeline([job for _, _, job in tasks])
    if at_a_time > 1 and len(tasks) > 1:
        yield from _in_workers(tasks, at_a_time, flags)
        return
    for task in tasks:
        with progress_bar(not flags.quiet) as progress:
            report = attempt(*task, flags.verbose, progress)
        yield report
        if len(tasks) > 1:
            _collect_garbage()


def _load_pipeline(jobs: Sequence[Job]) -> None:
    """Once for all jobs: a forked worker inherits it, and the collector need not scan it."""
    modules = ["padcli._pipeline.run", "padcli._fold"]
    if any(job.opset or job.target or job.lower for job in jobs):
        modules.append("padcli._legalize.convert")
    if any(job.verify and not job.check for job in jobs):
        modules.append("padcli._pipeline.verifying")
    for module in modules:
        importlib.import_module(module)
    gc.freeze()


def _collect_garbage() -> None:
    """Free a model's index, which is full of cycles. What is left is not scanned again."""
    gc.collect()
    gc.freeze()


class _Worker:
    """A process that runs one task after another. If it is killed, only its own task fails."""

    def __init__(self, tasks: Sequence[Task], verbose: bool) -> None:
        import multiprocessing

        # A new interpreter takes longer to start than a small model takes, but forking is only
        # safe on Linux.
        context: Any = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
        self.connection, far_end = context.Pipe()
        self.process = context.Process(target=_work, args=(tasks, verbose, far_end, os.getpid()))
        self.process.start()
        far_end.close()
        self.index = -1

    def start(self, index: int) -> None:
        self.index = index
        with contextlib.suppress(OSError):  # it has died, which `report` will tell
            self.connection.send(index)

    def stop(self) -> None:
        """The signal ends a task. It is lost if it arrives in a finalizer, hence the message."""
        with contextlib.suppress(OSError):
            self.connection.send(None)
        self.process.terminate()

    def report(self, model: Path) -> ModelReport:
        try:
            report: ModelReport = self.connection.recv()
        except (EOFError, OSError):
            self.process.join()
            ending = f"ended with status {self.process.exitcode}"
            error = f"the process for {model} {ending}; try fewer --jobs"
            return ModelReport(str(model), "bug", 4, error=error)
        return report


def _in_workers(tasks: Sequence[Task], at_a_time: int, flags: Flags) -> Iterator[ModelReport]:
    from multiprocessing.connection import wait

    workers: list[_Worker] = []
    idle: list[_Worker] = []
    busy: dict[Any, _Worker] = {}  # by connection
    ready: dict[int, ModelReport] = {}
    started = shown = 0
    try:
        while shown < len(tasks):
            while len(busy) < at_a_time and started < len(tasks):
                if not idle:
                    workers.append(_Worker(tasks, flags.verbose))
                    idle.append(workers[-1])
                worker = idle.pop()
                worker.start(started)
                busy[worker.connection] = worker
                started += 1
            with progress_bar(not flags.quiet) as progress:  # its thread must not meet a fork
                progress("Preparing", started - len(busy), len(tasks))
                finished = wait(list(busy))
            for worker in map(busy.pop, finished):
                ready[worker.index] = worker.report(tasks[worker.index][0])
                if worker.process.is_alive():
                    idle.append(worker)
            while shown in ready:
                yield ready.pop(shown)
                shown += 1
    finally:
        for worker in workers:
            worker.stop()
        for worker in workers:
            worker.process.join()


def _work(tasks: Sequence[Task], verbose: bool, connection: Any, parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and ends us
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # in case the parent was told to ignore it
    prepare_process()
    end_with_parent(parent)
    defer_onnx_package()
    with contextlib.suppress(EOFError, ConnectionError):  # the parent is gone
        while (index := connection.recv()) is not None:
            task: Task = tasks[index]
            connection.send(attempt(*task, verbose))
            _collect_garbage()
