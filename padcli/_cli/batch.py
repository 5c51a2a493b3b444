"""Run the jobs of a prepare, one after another or several at a time."""

from __future__ import annotations

import gc
import multiprocessing
import signal
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from padcli._cli.flags import Flags
from padcli._cli.jobs import attempt
from padcli._cli.output import progress_bar
from padcli._cli.startup import defer_onnx_package, prepare_process
from padcli._pipeline.job import Job
from padcli.reports import ModelReport

Task = tuple[Path, Path, Job]


def run_all(tasks: Sequence[Task], at_a_time: int, flags: Flags) -> Iterator[ModelReport]:
    """The reports in the order of the tasks, each as soon as it and those before it are ready."""
    if at_a_time > 1 and len(tasks) > 1:
        yield from _in_processes(tasks, at_a_time, flags)
        return
    for task in tasks:
        with progress_bar(not flags.quiet) as progress:
            report = attempt(*task, flags.verbose, progress)
        yield report
        if len(tasks) > 1:
            gc.collect()


def _in_processes(tasks: Sequence[Task], at_a_time: int, flags: Flags) -> Iterator[ModelReport]:
    """A process for each model: in a pool, one that is killed would take the others along."""
    context = multiprocessing.get_context("spawn")
    running: dict[Any, tuple[int, BaseProcess]] = {}
    ready: dict[int, ModelReport] = {}
    started = 0
    try:
        for wanted in range(len(tasks)):
            with progress_bar(not flags.quiet) as progress:
                while wanted not in ready:
                    while len(running) < at_a_time and started < len(tasks):
                        receiver, sender = context.Pipe(duplex=False)
                        arguments = tasks[started], flags.verbose, sender
                        child = context.Process(target=_work, args=arguments)
                        child.start()
                        running[receiver] = started, child
                        sender.close()
                        started += 1
                    progress("Preparing", started - len(running), len(tasks))
                    for finished in wait(list(running)):
                        index, process = running.pop(finished)
                        ready[index] = _receive(finished, process, tasks[index][0])
            yield ready.pop(wanted)
    finally:
        for _, process in running.values():
            process.terminate()
        for _, process in running.values():
            process.join()


def _receive(connection: Any, process: BaseProcess, model: Path) -> ModelReport:
    with connection:
        try:
            report: ModelReport = connection.recv()
        except EOFError:
            process.join()
            ending = f"ended with status {process.exitcode}"
            error = f"the process for {model} {ending}; try fewer --jobs"
            return ModelReport(str(model), "bug", 4, error=error)
    process.join()
    return report


def _work(task: Task, verbose: bool, sender: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent takes Ctrl-C, and ends us
    prepare_process()
    defer_onnx_package()
    sender.send(attempt(*task, verbose))
