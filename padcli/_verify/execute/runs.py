"""Run both models on the same inputs, and measure what they give."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from padcli._ir.core import Graph, Value
from padcli._progress import Progress
from padcli._runtimes.process import HaltError, RejectedError
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.instrument import Setup
from padcli._verify.execute.probes import Plan
from padcli._verify.execute.sessions import Bench, Feeds, LoadError, Observation
from padcli._verify.inputs.generate import STYLES
from padcli._verify.inputs.search import Search, Wish
from padcli._verify.verdict.compare import Gap, measure, measure_parts

Gaps = dict[Pair, Gap]


@dataclass(eq=False)
class Trial:
    wish: Wish
    feeds: Feeds
    forced: tuple[Graph, ...]
    a: Observation
    b: Observation = field(default_factory=Observation)
    gaps: Gaps = field(default_factory=dict)
    noise: dict[Pair, float] = field(default_factory=dict)  # the first model against itself
    noise_runs: set[bool] = field(default_factory=set)

    @property
    def is_wide(self) -> bool:
        return STYLES[self.wish.run % len(STYLES)] == "wide"

    def noise_of(self, pair: Pair) -> float:
        return self.noise.get(pair, 0.0)


class RefusalError(Exception):
    """The second model fails where the first one works: they differ."""

    def __init__(self, reason: str, feeds: Feeds | None = None) -> None:
        super().__init__(reason)
        self.feeds = feeds


class Trials:
    def __init__(self, plan: Plan, bench: Bench, search: Search, progress: Progress) -> None:
        self.plan = plan
        self.bench = bench
        self.search = search
        self.progress = progress
        self.a, self.b = plan.subjects
        self.done: list[Trial] = []
        self.load_errors: dict[str, LoadError] = {}  # of models that fell back on the reference

    @property
    def natural(self) -> list[Trial]:
        return [trial for trial in self.done if not trial.forced]

    def add(self, wishes: Sequence[Wish], forced: tuple[Graph, ...] = ()) -> list[Trial]:
        """A trial for each wish that the first model can be run on."""
        setup, found = self.plan.setup(0, forced), []
        for index, wish in enumerate(wishes):
            self.progress(f"Running {self.a.label}", index, 2 * len(wishes))
            try:
                result = self.search.find(wish, lambda feeds: self._observe(0, setup, feeds))
            except HaltError:
                if not wish.is_optional:
                    raise
                break  # the first model is allowed to fail on these, in any way
            if result:
                found.append(Trial(wish, result[0], forced, result[1]))
        kept = []
        for index, trial in enumerate(found):
            self.progress(f"Running {self.b.label}", len(found) + index, 2 * len(found))
            if self._run_second(trial):
                kept.append(trial)
        self.done += kept
        return kept

    def repeat(self) -> None:
        """Run everything again, since more values are watched."""
        for trial in self.done:
            trial.a = self._observe(0, self.plan.setup(0, trial.forced), trial.feeds)
            trial.noise_runs.clear()
        self.done = [trial for trial in self.done if self._run_second(trial)]

    def _run_second(self, trial: Trial) -> bool:
        try:
            trial.b = self._observe(1, self.plan.setup(1, trial.forced), trial.feeds)
        except RejectedError as error:
            if trial.forced:
                return False
            if self.bench.on_reference or error.lacks_kernel:
                raise HaltError(f"{self.b.label} could not be run: {error}") from None
            reason = f"{self.b.label} rejects inputs that {self.a.label} accepts: {error}"
            raise RefusalError(reason, trial.feeds) from None
        trial.gaps = self._gaps(trial.a, trial.b, side=1)
        return True

    def _observe(self, side: int, setup: Setup, feeds: Feeds) -> Observation:
        try:
            return self.bench.observe(self.plan.subjects[side], setup, feeds)
        except LoadError as error:
            self._fall_back(error)
            return self._observe(side, setup, feeds)

    def check_functions_load(self) -> None:
        """What runs is the second model with its functions inlined; it must load as it is, too."""
        if self.b.file.proto.functions and not self.bench.on_reference:
            try:
                self.bench.load_as_written(self.b)
            except LoadError as error:
                raise RefusalError(str(error)) from None

    def _fall_back(self, error: LoadError) -> None:
        subject = error.subject
        if subject in self.bench.on_reference:
            first = self.load_errors.get(subject.label, error)
            advice = "; pass its library with --custom-ops" * first.cause.lacks_custom_op
            raise HaltError(f"{first}{advice}")
        try:
            self.bench.load_as_written(subject)
        except LoadError as plain_error:
            error = plain_error
        else:
            raise HaltError(
                f"{subject.label} does not load with its inner values shown: {error.cause}"
            )
        if subject is self.b and not self.bench.on_reference and not error.cause.lacks_kernel:
            raise RefusalError(str(error))
        self.load_errors[subject.label] = error
        self.bench.use_reference(subject)

    def _gaps(self, ours: Observation, theirs: Observation, side: int) -> Gaps:
        atol, gaps = (self.search.options.atol or 0.0) * side, {}

        def both(pair: Pair) -> tuple[Any, Any] | None:
            one, other = ours.values.get(pair.a), theirs.values.get(pair.b if side else pair.a)
            return (one.load(), other.load()) if one and other else None

        for pair in self.plan.watched:
            if values := both(pair):
                gaps[pair] = measure(*values, atol + _kernel_error(pair) * side)
        for output, join in self.plan.joins.items():
            assert join.a.producer is not None
            parts = [ours.values.get(value) for value in join.a.producer.inputs if value]
            if (
                output in gaps
                and not gaps[output].is_identical
                and all(parts)
                and (values := both(join))
            ):
                axis = join.a.producer.get("axis", 1)
                sizes = [part.load().shape[axis] for part in parts if part]
                by_parts = measure_parts(*values, axis, sizes, atol)
                gaps[output] = max(gaps[output], by_parts, key=lambda gap: gap.error)
        return gaps

    def measure_noise(self, trials: Sequence[Trial], inner_values: bool) -> None:
        """Run the first model with other rounding: with optimisations on.

        Showing an inner value keeps it from being fused, so that run also moves each input by one
        step of its float type.
        """
        waiting = [
            t for t in trials if inner_values not in t.noise_runs and not self.bench.on_reference
        ]
        setup = replace(self.plan.setup(0, outputs_only=not inner_values), optimise=True)
        for index, trial in enumerate(waiting):
            self.progress(f"Measuring the noise of {self.a.label}", index, len(waiting))
            trial.noise_runs.add(inner_values)
            feeds = self._nudged(trial.feeds) if inner_values else trial.feeds
            try:
                again = self.bench.observe(self.a, setup, feeds)
            except (LoadError, RejectedError):  # no allowance, then
                continue
            for pair, gap in self._gaps(trial.a, again, side=0).items():
                trial.noise[pair] = max(gap.error, trial.noise_of(pair))

    def _nudged(self, feeds: Feeds) -> Feeds:
        """Whole numbers and thresholds stay: one step from those is another case, not noise."""
        nudged, random = dict(feeds), np.random.default_rng(0)
        for name, array in feeds.items():
            if isinstance(array, np.ndarray) and array.dtype.name in (
                "float16",
                "float32",
                "float64",
            ):
                toward = np.where(random.integers(2, size=array.shape, dtype=bool), 1, -1).astype(
                    array.dtype
                )
                marks = [v for v in self.search.hints.inputs[name].specials if isinstance(v, float)]
                stays = (array * 4 == np.round(array * 4)) | np.isin(array, marks)
                nudged[name] = np.where(stays, array, np.nextafter(array, toward * np.inf))
        return nudged

    def aligned(self, trial: Trial, pairs: Iterable[Pair]) -> Gaps:
        """The gaps when the second model goes on from the first one's value of each of `pairs`.

        Every changed part then starts from equal values, and shows its own error alone.
        """
        usable: dict[Value, Pair] = {}
        for pair in pairs:
            value = pair.b
            is_plain = self.b.dtype(value) and not self.b.is_narrow(value)
            if value.graph.is_main and value.producer and is_plain and pair.a in trial.a.values:
                usable.setdefault(value, pair)
        if not usable or self.bench.on_reference:
            return trial.gaps
        self.progress("Comparing the changed parts one by one", 0, 1)
        setup = replace(self.plan.setup(1), replaced=tuple(usable))
        feeds = {value: trial.a.values[pair.a] for value, pair in usable.items()}
        try:
            return self._gaps(
                trial.a, self.bench.observe(self.b, setup, trial.feeds, feeds), side=1
            )
        except (LoadError, RejectedError):
            return trial.gaps


def _kernel_error(pair: Pair) -> float:
    """ONNX Runtime's kernels for these are right to a step at 1, however small the result."""
    ops = {value.producer.op for value in (pair.a, pair.b) if value.producer}
    is_respelt = len(ops) == 2 and not ops.isdisjoint({"Erf", "Sigmoid", "Softplus", "Tanh"})
    return 2e-7 if is_respelt and pair.a.dtype == 1 else 0.0
