"""Run either model on given inputs, loading it only when what is loaded will not do."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from padcli._ir.core import Graph, Value
from padcli._runtimes.process import HaltError, RejectedError, Runner, Stored
from padcli._runtimes.weights import with_file_references
from padcli._spec.dtypes import DATA_TYPES
from padcli._verify.diff.model_info import Subject
from padcli._verify.execute.instrument import Instrumented, Setup

Feeds = dict[str, Any]
_PROBE_BYTES = 96 << 20  # that one run keeps alive; more probes take more runs
_GUESSED_SIZE = 24


class LoadError(Exception):
    def __init__(self, subject: Subject, cause: RejectedError) -> None:
        super().__init__(f"ONNX Runtime cannot load {subject.label}: {cause}")
        self.subject = subject
        self.cause = cause


@dataclass
class Observation:
    values: dict[Value, Stored] = field(default_factory=dict)  # without those that did not run
    ran: set[Graph] = field(default_factory=set)


class Bench:
    def __init__(self, runner: Runner) -> None:
        self.runner = runner
        self.on_reference: set[Subject] = set()
        self._skeletons: dict[Subject, tuple[bytes, str]] = {}
        self._loaded: tuple[Subject, Setup] | None = None
        self._instrumented: Instrumented | None = None
        self._has_run = self._has_failed = False

    def use_reference(self, subject: Subject) -> None:
        self.on_reference.add(subject)
        self._loaded = None

    def observe(
        self,
        subject: Subject,
        setup: Setup,
        feeds: Feeds,
        replacing: dict[Value, Stored] | None = None,
    ) -> Observation:
        """Raises LoadError, or RejectedError if the model does not take the inputs."""
        seen = Observation(ran={subject.main})
        for probes in _batches(setup.probes):
            names, results = self._run(
                subject, replace(setup, probes=probes), feeds, replacing or {}
            )
            seen.ran |= {
                graph for graph, name in names.counters.items() if results[name].load().any()
            }
            for value, name in names.probes.items():
                if name in results and value.graph in seen.ran:
                    seen.values[value] = results[name]
        return seen

    def _run(
        self, subject: Subject, setup: Setup, feeds: Feeds, replacing: dict[Value, Stored]
    ) -> tuple[Instrumented, dict[str, Stored]]:
        # A random operator's generator moves on with each run, even one that fails.
        if self._loaded != (subject, setup) or (subject.is_random and self._has_run):
            self._load(subject, setup)
        names = self._instrumented
        assert names is not None
        given = dict(feeds)
        for value, name in names.feeds.items():
            is_input = value not in replacing
            given[name] = (
                given.pop(value.name).astype(np.float32) if is_input else replacing[value].load()
            )
        was_spoilt, self._has_failed = self._has_failed, True
        try:
            results = self.runner.run(given)
        except HaltError as halt:
            self._loaded = None
            raise HaltError(f"while running {subject.label}, {halt}") from None
        self._has_run, self._has_failed = True, False
        if was_spoilt and subject.is_random:
            return self._run(subject, setup, feeds, replacing)
        return names, results

    def _load(self, subject: Subject, setup: Setup) -> None:
        if subject not in self._skeletons:
            spare = self.runner.folder / f"weights{len(self._skeletons)}"
            self._skeletons[subject] = with_file_references(
                subject.proto, subject.file.weights, spare
            )
        skeleton, folder = self._skeletons[subject]
        self._instrumented = Instrumented(subject, skeleton, setup)
        self._send(subject, self._instrumented.proto.SerializeToString(), folder, setup.optimise)
        self._loaded, self._has_run, self._has_failed = (subject, setup), False, False

    def load_as_written(self, subject: Subject) -> None:
        """The model with its functions, and with nothing added."""
        model, spare = subject.file, self.runner.folder / "weights_as_written"
        self._send(subject, *with_file_references(model.proto, model.weights, spare), False)

    def _send(self, subject: Subject, model: bytes, folder: str, optimise: bool) -> None:
        self._loaded = None
        try:
            if subject in self.on_reference:
                self.runner.load_reference(model, folder)
            else:
                self.runner.load(model, folder, optimise)
        except RejectedError as error:
            raise LoadError(subject, error) from None
        except HaltError as halt:
            raise HaltError(f"while loading {subject.label}, {halt}") from None


def _batches(probes: tuple[Value, ...]) -> list[tuple[Value, ...]]:
    batches: list[list[Value]] = [[]]
    held = 0
    for value in probes:
        row = DATA_TYPES.get(value.dtype)
        count = math.prod(_GUESSED_SIZE if size is None else size for size in value.shape or ())
        size = (
            0 if value.is_output and value.graph.is_main else count * (row.bits // 8 if row else 4)
        )
        if held and held + size > _PROBE_BYTES:
            batches.append([])
            held = 0
        batches[-1].append(value)
        held += size
    return [tuple(batch) for batch in batches]
