"""Run either model on given inputs, loading it only when what is loaded will not do."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from padcli._ir.core import Graph, Value
from padcli._runtimes.process import InconclusiveError, RejectedError
from padcli._runtimes.runtime import InstalledRuntime, StoredValue
from padcli._runtimes.weights import with_file_references
from padcli._spec.dtypes import DATA_TYPES
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.instrument import Instrumentation, InstrumentedModel, instrument

Feeds = dict[str, Any]
_PROBE_BYTES = 96 << 20  # that one run keeps alive; more probes take more runs
_GUESSED_SIZE, _MAX_GUESSED_AXES = 24, 3  # further free axes come from splitting those


class LoadError(Exception):
    """The runtime would not load one of the models."""

    def __init__(self, info: ModelInfo, cause: RejectedError) -> None:
        super().__init__(f"ONNX Runtime cannot load {info.label}: {cause}")
        self.info = info
        self.cause = cause


@dataclass
class Observation:
    """What one model exposed in one run."""

    values: dict[Value, StoredValue] = field(default_factory=dict)  # without those that did not run
    ran: set[Graph] = field(default_factory=set)
    refuted: set[Value] = field(default_factory=set)  # assumed values that contradict their facts


class SessionCache:
    """Keeps the worker's one session for as long as the model and its probes stay the same."""

    def __init__(self, process: InstalledRuntime) -> None:
        self.process = process
        self.on_reference: set[ModelInfo] = set()
        self._skeletons: dict[ModelInfo, tuple[bytes, str]] = {}
        self._loaded: tuple[ModelInfo, Instrumentation] | None = None
        self._instrumented: InstrumentedModel | None = None
        self._has_run = self._has_failed = False

    def forget(self) -> None:
        """Call this when another model is loaded into the process directly."""
        self._loaded = None

    def use_reference(self, info: ModelInfo) -> None:
        self.on_reference.add(info)
        self._loaded = None

    def observe(
        self,
        info: ModelInfo,
        setup: Instrumentation,
        feeds: Feeds,
        replacing: dict[Value, StoredValue] | None = None,
    ) -> Observation:
        """Raises LoadError, or RejectedError if the model does not take the inputs."""
        seen = Observation(ran={info.main})
        for probes in _batches(setup.probes):
            names, results = self._run(info, replace(setup, probes=probes), feeds, replacing or {})
            seen.ran |= {
                graph for graph, name in names.counters.items() if results[name].load().any()
            }
            seen.refuted |= {v for v, name in names.violations.items() if results[name].load()}
            for value, name in names.probes.items():
                if name in results and value.graph in seen.ran:
                    seen.values[value] = results[name]
        return seen

    def _run(
        self,
        info: ModelInfo,
        setup: Instrumentation,
        feeds: Feeds,
        replacing: dict[Value, StoredValue],
    ) -> tuple[InstrumentedModel, dict[str, StoredValue]]:
        # A random operator's generator moves on with each run, even one that fails. That is no
        # matter to a run that only checks facts, since it is compared with no other.
        needs_first_draws = info.is_random and not setup.assumed
        if self._loaded != (info, setup) or (needs_first_draws and self._has_run):
            self._load(info, setup)
        names = self._instrumented
        assert names is not None
        given = dict(feeds)
        for value, name in names.feeds.items():
            if value in replacing:
                given[name] = replacing[value].load()
            else:  # an input of a type that NumPy lacks
                given[name] = given.pop(value.name).astype(np.float32)
        had_failed, self._has_failed = self._has_failed, True
        try:
            results = self.process.run(given)
        except InconclusiveError as error:
            self._loaded = None
            raise InconclusiveError(f"while running {info.label}, {error}") from None
        self._has_run, self._has_failed = True, False
        if had_failed and needs_first_draws:
            return self._run(info, setup, feeds, replacing)
        return names, results

    def _load(self, info: ModelInfo, setup: Instrumentation) -> None:
        if info not in self._skeletons:
            spare = self.process.folder / f"weights{len(self._skeletons)}"
            self._skeletons[info] = with_file_references(info.proto, info.file.weights, spare)
        skeleton, folder = self._skeletons[info]
        if self._loaded != (info, setup):
            self._instrumented = instrument(info, skeleton, setup)
        assert self._instrumented is not None
        self._send(info, self._instrumented.skeleton, folder, setup.optimise)
        self._loaded, self._has_run, self._has_failed = (info, setup), False, False

    def load_as_written(self, info: ModelInfo) -> None:
        """The model with its functions, and with nothing added."""
        model, spare = info.file, self.process.folder / "weights_as_written"
        self._send(info, *with_file_references(model.proto, model.weights, spare), False)

    def _send(self, info: ModelInfo, model: bytes, folder: str, optimise: bool) -> None:
        self._loaded = None
        try:
            if info in self.on_reference:
                self.process.load_reference(model, folder)
            else:
                self.process.load_skeleton(model, folder, optimise)
        except RejectedError as error:
            raise LoadError(info, error) from None
        except InconclusiveError as error:
            raise InconclusiveError(f"while loading {info.label}, {error}") from None


def _batches(probes: tuple[Value, ...]) -> list[tuple[Value, ...]]:
    batches: list[list[Value]] = [[]]
    held = 0
    for value in probes:
        row = DATA_TYPES.get(value.dtype)
        shape = value.shape or ()
        count = math.prod(size for size in shape if size is not None)
        count *= _GUESSED_SIZE ** min(shape.count(None), _MAX_GUESSED_AXES)
        is_kept_anyway = value.is_output and value.graph.is_main
        size = 0 if is_kept_anyway else count * (row.bits // 8 if row else 4)
        if held and held + size > _PROBE_BYTES:
            batches.append([])
            held = 0
        batches[-1].append(value)
        held += size
    return [tuple(batch) for batch in batches]
