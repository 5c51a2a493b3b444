"""Run a model and its copy of lower precision on the same inputs."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from padcli._ir.core import Value
from padcli._progress import Progress
from padcli._runtimes.process import InconclusiveError
from padcli._spec.dtypes import DATA_TYPES, numpy_dtype
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.instrument import Instrumentation, can_count, enclosing
from padcli._verify.execute.sessions import Feeds, Observation, SessionCache
from padcli._verify.inputs.samples import Sample
from padcli._verify.inputs.search import InputRequest, InputSearch
from padcli._verify.precision.noise import Noise

_GENERATED_RUNS = 4


@dataclass(eq=False)
class NoiseRun:
    """One set of inputs, with the first model's outputs and the noise in the second one's."""

    feeds: Feeds
    sample: str | None  # the user's file
    a: Observation
    outputs: list[Noise] = field(default_factory=list)

    @property
    def worst_share(self) -> float:
        return max((noise.share for noise in self.outputs), default=0.0)


def probing(values: Sequence[Value]) -> Instrumentation:
    graphs = (subgraph for value in values for subgraph in enclosing(value.graph))
    counted = tuple(graph for graph in dict.fromkeys(graphs) if can_count(graph))
    return Instrumentation(probes=tuple(dict.fromkeys(values)), counted=counted)


def run_first_model(
    info: ModelInfo,
    sessions: SessionCache,
    search: InputSearch,
    samples: Sequence[Sample],
    progress: Progress,
) -> list[NoiseRun]:
    """On each sample, and on typical generated data if there is none or the user asks for it."""
    asked = search.options.runs or (0 if samples else _GENERATED_RUNS)
    wanted: list[tuple[InputRequest, str | None]] = [
        (InputRequest(0, sample, is_typical=True), sample.source) for sample in samples
    ]
    wanted += [(InputRequest(index, {}, is_typical=True), None) for index in range(asked)]
    observe = functools.partial(sessions.observe, info, probing(info.main.outputs))
    runs = []
    for index, (request, source) in enumerate(wanted):
        progress(f"Running {info.label}", index, 2 * len(wanted))
        if found := search.find(request, observe):
            runs.append(NoiseRun(found[0], source, found[1]))
        elif source:
            raise InconclusiveError(
                f"{info.label} does not run on --inputs {source}: {search.first_error}"
            )
    if not runs:
        raise InconclusiveError(
            f"{info.label} ran on none of the inputs that were tried ({search.first_error}); "
            "give valid ones with --inputs, --verify-dim or --input-range"
        )
    return runs


def cast_for(info: ModelInfo, feeds: Feeds) -> Feeds:
    """The feeds, with each float in the type that this model takes."""
    cast = dict(feeds)
    for value in info.main.inputs:
        row, given = DATA_TYPES.get(value.dtype), feeds.get(value.name)
        if row and row.kind == "float" and isinstance(given, np.ndarray):
            with np.errstate(over="ignore"):  # it is reported as the first overflow
                cast[value.name] = given.astype(numpy_dtype(row.code), copy=False)
    return cast
