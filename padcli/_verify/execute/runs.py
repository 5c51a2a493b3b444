"""Run both models on the same inputs, and measure what they give."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Graph, Value
from padcli._progress import Progress
from padcli._runtimes.kernel_errors import absolute_error
from padcli._runtimes.process import InconclusiveError, RejectedError
from padcli._spec.dtypes import Array
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.instrument import Instrumentation
from padcli._verify.execute.probes import ProbePlan
from padcli._verify.execute.sessions import Feeds, LoadError, Observation, SessionCache
from padcli._verify.inputs.search import InputRequest, InputSearch
from padcli._verify.verdict.compare import Difference, measure, measure_parts

Differences = dict[Pair, Difference]
_MAX_SAMPLED, _MAX_RESAMPLED = 1 << 16, 8  # elements of a value; runs
_NUMPY_FLOATS = ("float16", "float32", "float64")


class SampleRequest(InputRequest):
    """One of the user's samples, with a value for every input."""


class ColumnsRequest(InputRequest):
    """Inputs for a run in which each column is measured by its own scale."""


@dataclass(eq=False)
class Run:
    """Both models on one set of inputs, with the difference at each probed pair."""

    request: InputRequest
    feeds: Feeds
    forced: tuple[Graph, ...]
    a: Observation
    b: Observation = field(default_factory=Observation)
    rejection: str = ""  # the second model's error
    differences: Differences = field(default_factory=dict)
    output_shapes: dict[Pair, tuple[int, ...]] = field(default_factory=dict)  # where both agree
    noise: dict[Pair, float] = field(default_factory=dict)  # the first model against itself
    noise_runs: set[bool] = field(default_factory=set)
    # What regions are made up from: the shapes of their inputs, and the contents of some.
    shapes: dict[Value, tuple[int, ...]] = field(default_factory=dict)
    contents: dict[Value, Array] = field(default_factory=dict)
    # The second model is fed the first one's values of these, and `differences` leaves them out.
    excused: list[Pair] = field(default_factory=list)
    rounded_differences: Differences | None = None  # as they were, if rounding was the excuse
    is_void: bool = False  # it is excused as a whole

    @property
    def is_sample(self) -> bool:
        return isinstance(self.request, SampleRequest)

    def noise_of(self, pair: Pair) -> float:
        return self.noise.get(pair, 0.0)

    def release(self) -> None:
        """Let go of the results, which deletes their temporary files."""
        self.a.values.clear()
        self.b.values.clear()


class SecondModelError(Exception):
    """The second model does not load where the first one does: they differ."""


class Runs:
    """All runs so far, and the ways to make more."""

    def __init__(
        self, plan: ProbePlan, sessions: SessionCache, search: InputSearch, progress: Progress
    ) -> None:
        self.plan = plan
        self.sessions = sessions
        self.search = search
        self.progress = progress
        self.a, self.b = plan.infos
        self.done: list[Run] = []
        self.last_error: RejectedError | None = None  # of the first model, on a sample
        self.load_errors: dict[str, LoadError] = {}  # of models that fell back on the reference

    @property
    def unforced(self) -> list[Run]:
        return [run for run in self.done if not run.forced]

    @property
    def ordinary_feeds(self) -> list[Feeds]:
        """The user's samples and the usual generated inputs, without edge values or sizes."""
        return [run.feeds for run in self.unforced if not run.request.is_optional]

    def add(
        self,
        requests: Sequence[InputRequest],
        forced: tuple[Graph, ...] = (),
        then: Callable[[Feeds], list[InputRequest]] | None = None,
    ) -> list[Run]:
        """A run for each request that the first model can be run on.

        `then` makes further requests from the first inputs that work, which share the two loads.
        """
        found = self._run_first(requests, forced)
        if found and then:
            found += self._run_first(then(found[0].feeds), forced)
        for run in found:
            self._sample(run, run.a)
        kept = self._run_second(found)
        self.done += kept
        return kept

    def attempt(self, requests: Sequence[InputRequest]) -> list[Run]:
        """As `add`, for runs that count only if they show a difference."""
        return self._run_second(self._run_first(requests, ()))

    def repeat(self) -> None:
        """Run everything again, since more values are probed."""
        for run in self.done:
            run.a = self._observe(0, self.plan.setup(0, run.forced), run.feeds)
            run.noise_runs.clear()
            run.excused, run.rounded_differences = [], None
        self.done = self._run_second(self.done)

    def sample_again(self) -> None:
        """Run the first model again, since regions start at other values now."""
        for run in self.done[:_MAX_RESAMPLED]:
            self._sample(run, self._observe(0, self.plan.setup(0, run.forced), run.feeds))

    def _sample(self, run: Run, seen: Observation) -> None:
        for value, probe in self.plan.shape_probes.items():
            if probe in seen.values:
                run.shapes[value] = shape = tuple(seen.values[probe].load().tolist())
                is_small = math.prod(shape) <= _MAX_SAMPLED
                if value in self.plan.sampled and value in seen.values and is_small:
                    run.contents[value] = seen.values[value].load()

    def _run_first(self, requests: Sequence[InputRequest], forced: tuple[Graph, ...]) -> list[Run]:
        setup, found = self.plan.setup(0, forced), []

        def attempt(feeds: Feeds) -> Observation:
            try:
                return self._observe(0, setup, feeds)
            except RejectedError as error:
                self.last_error = error if isinstance(request, SampleRequest) else self.last_error
                raise

        for index, request in enumerate(requests):
            self.progress(f"Running {self.a.label}", index, 2 * len(requests))
            try:
                result = self.search.find(request, attempt)
            except InconclusiveError:
                if not request.is_optional:
                    raise
                break  # the first model is allowed to fail on these, in any way
            if result:
                found.append(Run(request, result[0], forced, result[1]))
        return found

    def _run_second(self, runs: list[Run]) -> list[Run]:
        for index, run in enumerate(runs):
            self.progress(f"Running {self.b.label}", len(runs) + index, 2 * len(runs))
            try:
                run.b = self._observe(1, self.plan.setup(1, run.forced), run.feeds)
            except RejectedError as error:
                if not run.forced and (self.sessions.on_reference or error.lacks_kernel):
                    raise InconclusiveError(f"{self.b.label} could not be run: {error}") from None
                run.rejection = str(error)
            else:
                run.differences = self._measure(run, run.b, side=1)
                run.output_shapes = _common_shapes(run, self.plan.outputs)
        return [run for run in runs if not (run.forced and run.rejection)]

    def _observe(self, side: int, setup: Instrumentation, feeds: Feeds) -> Observation:
        try:
            return self.sessions.observe(self.plan.infos[side], setup, feeds)
        except LoadError as error:
            self._fall_back(error)
            return self._observe(side, setup, feeds)

    def check_functions_load(self) -> None:
        """What runs is the second model with its functions inlined; it must load as it is, too."""
        if self.b.file.proto.functions and not self.sessions.on_reference:
            try:
                self.sessions.load_as_written(self.b)
            except LoadError as error:
                raise SecondModelError(str(error)) from None

    def _fall_back(self, error: LoadError) -> None:
        info = error.info
        if info in self.sessions.on_reference:
            first = self.load_errors.get(info.label, error)
            advice = "; pass its library with --custom-ops" if first.cause.lacks_custom_op else ""
            raise InconclusiveError(f"{first}{advice}")
        try:
            self.sessions.load_as_written(info)
        except LoadError as plain_error:
            error = plain_error
        else:
            raise InconclusiveError(
                f"{info.label} does not load with its inner values shown: {error.cause}"
            )
        if info is self.b and not self.sessions.on_reference and not error.cause.lacks_kernel:
            raise SecondModelError(str(error))
        self.load_errors[info.label] = error
        self.sessions.use_reference(info)

    def _measure(self, run: Run, theirs: Observation, side: int) -> Differences:
        ours, by_columns = run.a, isinstance(run.request, ColumnsRequest)
        atol, differences = (self.search.options.atol or 0.0) * side, {}

        def both(pair: Pair) -> tuple[Any, Any] | None:
            one, other = ours.values.get(pair.a), theirs.values.get(pair.b if side else pair.a)
            return (one.load(), other.load()) if one and other else None

        for pair in self.plan.probed:
            if values := both(pair):
                differences[pair] = measure(*values, atol + _kernel_error(pair) * side, by_columns)
        for output, join in self.plan.joins.items():
            assert join.a.producer is not None
            parts = [ours.values.get(value) for value in join.a.producer.inputs if value]
            is_unequal = output in differences and not differences[output].is_identical
            if is_unequal and all(parts) and (values := both(join)):
                axis = join.a.producer.get("axis", 1)
                sizes = [part.load().shape[axis] for part in parts if part]
                by_parts = measure_parts(*values, axis, sizes, atol)
                if by_parts.error > differences[output].error:
                    differences[output] = by_parts
        return differences

    def measure_noise(self, runs: Sequence[Run], inner_values: bool) -> None:
        """Run the first model with other rounding: with optimisations on.

        Probing an inner value keeps it from being fused, so that run also moves each input by one
        step of its float type.
        """
        if self.sessions.on_reference:
            return
        waiting = [run for run in runs if inner_values not in run.noise_runs and run.a.values]
        setup = replace(self.plan.setup(0, outputs_only=not inner_values), optimise=True)
        for index, run in enumerate(waiting):
            self.progress(f"Measuring the noise of {self.a.label}", index, len(waiting))
            run.noise_runs.add(inner_values)
            feeds = self._perturbed(run.feeds) if inner_values else run.feeds
            try:
                again = self.sessions.observe(self.a, setup, feeds)
            except (LoadError, RejectedError):  # no allowance, then
                continue
            for pair, difference in self._measure(run, again, side=0).items():
                if not difference.is_nonfinite:
                    run.noise[pair] = max(difference.error, run.noise_of(pair))

    def _perturbed(self, feeds: Feeds) -> Feeds:
        """Whole numbers and thresholds stay: one step from those is another case, not noise."""
        perturbed, random = dict(feeds), np.random.default_rng(0)
        for name, array in feeds.items():
            if isinstance(array, np.ndarray) and array.dtype.name in _NUMPY_FLOATS:
                is_up = random.integers(2, size=array.shape, dtype=bool)
                toward = np.where(is_up, 1, -1).astype(array.dtype)
                compared_with = self.search.constraints.inputs[name].special_values
                thresholds = [value for value in compared_with if isinstance(value, float)]
                with np.errstate(all="ignore"):  # the largest numbers overflow, and stay
                    stays = (array * 4 == np.round(array * 4)) | np.isin(array, thresholds)
                    perturbed[name] = np.where(stays, array, np.nextafter(array, toward * np.inf))
        return perturbed

    def aligned(self, run: Run, pairs: Iterable[Pair]) -> Differences | None:
        """The differences when the second model is fed the first one's value of each pair.

        Every changed region then starts from equal values, and shows its own error alone.
        """
        usable: dict[Value, Pair] = {}
        for pair in (*run.excused, *pairs):
            if self._can_feed(run, pair):
                usable.setdefault(pair.b, pair)
        if not usable or self.sessions.on_reference:
            return None
        self.progress("Comparing the changed parts one by one", 0, 1)
        setup = replace(self.plan.setup(1, run.forced), replaced=tuple(usable))
        feeds = {value: run.a.values[pair.a] for value, pair in usable.items()}
        try:
            seen = self.sessions.observe(self.b, setup, run.feeds, feeds)
        except (LoadError, RejectedError):
            return None
        return self._measure(run, seen, side=1) | self._as_equal(run, run.excused)

    def _can_feed(self, run: Run, pair: Pair) -> bool:
        has_dtype = self.b.dtype(pair.b) and not self.b.is_narrow(pair.b)
        is_stored = isinstance(pair.b.initializer, TensorProto) and self.b.proto.ir_version > 3
        is_inner = pair.b.graph.is_main and (pair.b.producer or is_stored) and not pair.b.is_input
        return bool(has_dtype and is_inner and pair.a in run.a.values)

    def _as_equal(self, run: Run, pairs: Iterable[Pair]) -> Differences:
        return {p: measure(run.a.values[p.a].load(), run.a.values[p.a].load()) for p in pairs}

    def excuse(self, run: Run, pairs: list[Pair], by_caveat: bool) -> None:
        """Leave the differences at these pairs out of a run, with all that follows from them."""
        run.is_void = bool(run.rejection) or not all(self._can_feed(run, pair) for pair in pairs)
        if run.is_void:
            return
        run.excused += pairs
        run.rounded_differences = None if by_caveat else run.rounded_differences or run.differences
        aligned = self.aligned(run, ())
        run.is_void = aligned is None
        run.differences = aligned or run.differences


def _common_shapes(run: Run, pairs: Iterable[Pair]) -> dict[Pair, tuple[int, ...]]:
    shapes = {}
    for pair in pairs:
        ours, theirs = run.a.values.get(pair.a), run.b.values.get(pair.b)
        if ours and theirs and ours.shape is not None and ours.shape == theirs.shape:
            shapes[pair] = ours.shape
    return shapes


def _kernel_error(pair: Pair) -> float:
    """One kernel errs alike in both models, so only two different operators are allowed this."""
    ops = {value.producer.op for value in (pair.a, pair.b) if value.producer}
    return max(absolute_error(op, pair.a.dtype) for op in ops) if len(ops) == 2 else 0.0
