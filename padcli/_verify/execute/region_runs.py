"""Run both sides of a region on the same values, and tell a difference from rounding."""

from __future__ import annotations

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from padcli._ir.core import Value
from padcli._runtimes.process import HaltedError
from padcli._runtimes.runtime import StoredValue
from padcli._runtimes.weights import with_file_references
from padcli._spec.dtypes import Array
from padcli._verify.diff.regions import Region
from padcli._verify.execute.region_models import RESULT, RegionModel, RegionTraits, Shapes
from padcli._verify.execute.sessions import SessionCache
from padcli._verify.inputs.edge_values import Edge, Kind
from padcli._verify.verdict.compare import Difference, beyond_tolerance, measure
from padcli._verify.verdict.tolerance import NOISE_MULTIPLE, Tolerance

Results = dict[str, StoredValue]
_LOAD_BYTES, _REQUEST_BYTES, _BATCH_TRIALS = 16 << 20, 1 << 18, 128  # of inputs, for one of each
_NOISE_DRAWS, _NOISE_STEPS = 4, 16  # each draw moves the inputs both ways, by up to so many steps
_KERNEL_STEPS = 3  # by which an approximating kernel may miss
_TIPPED_SHARE = 0.02  # of a quantiser's results, which rounding may move by one


@dataclass(frozen=True, eq=False)
class Trial:
    """One set of a region's inputs."""

    edge: Edge
    shapes: Shapes
    arrays: dict[Value, Array]
    size: int | None = None  # that some free axes were set to
    usual_size: int = 1  # that those axes had before
    may_be_tied: bool = False  # to other inputs' sizes, so that the model never has these together

    @property
    def kind(self) -> Kind:
        if self.size is None:
            return self.edge.kind
        return "size" if self.size else "empty"

    @property
    def name(self) -> str:
        return self.edge.name if self.size is None else f"a size of {self.size}"


@dataclass(frozen=True)
class Mismatch:
    """A trial on which the two sides differ by more than rounding."""

    trial: Trial
    detail: str
    share: float = 1.0  # of the elements
    is_structural: bool = False
    is_in_small_column: bool = False  # too small to count beside the other columns
    is_lost_in_first: bool = False  # only where the first model gives NaN or an infinity


@dataclass
class Evidence:
    """What the trials of a region have shown."""

    accepted: int = 0  # trials at the usual sizes that the first side ran on
    rounded: int = 0  # trials that differ by no more than its own noise
    mismatches: list[Mismatch] = field(default_factory=list)
    samples: set[object] = field(default_factory=set)  # a few elements of its results
    outcomes: dict[Value, set[bool]] = field(default_factory=dict)  # of each condition


class RegionRunner:
    """Runs trials of one region. Raises RejectedError if a side does not load."""

    def __init__(self, region: Region, sessions: SessionCache, tolerance: Tolerance) -> None:
        infos = tolerance.a, tolerance.b
        self.region = region
        self.traits = RegionTraits(region, infos)
        self._sessions, self._tolerance = sessions, tolerance
        self._models = [RegionModel(region, index, info) for index, info in enumerate(infos)]
        self._skeletons = [
            with_file_references(
                model.proto, model.info.file.weights, sessions.process.folder / f"region{index}"
            )
            for index, model in enumerate(self._models)
        ]
        self._usual_magnitude = 0.0  # of its result on ordinary values; mostly 1 or more

    def run(self, trials: Iterable[Trial], evidence: Evidence) -> Evidence:
        for batch in _batches(trials, _LOAD_BYTES):
            first = zip(batch, self._results(0, batch), strict=True)
            accepted = [(trial, ours) for trial, ours in first if isinstance(ours, dict)]
            second = self._results(1, [trial for trial, _ in accepted])
            for (trial, ours), theirs in zip(accepted, second, strict=True):
                evidence.accepted += trial.size is None
                if isinstance(theirs, str):
                    failure = Mismatch(trial, f"the second model fails: {theirs}", 1.0, True)
                    evidence.mismatches.append(failure)
                else:
                    self._note_conditions((ours, theirs), evidence)
                    self._compare(trial, ours[RESULT].load(), theirs[RESULT].load(), evidence)
        return evidence

    def calibrate(self, trial: Trial) -> None:
        """Learn the magnitude of an ordinary result, before a trial that may be far from one."""
        random, arrays = np.random.default_rng(0), dict(trial.arrays)
        for value, array in arrays.items():
            if array.dtype.kind == "f" and value not in self.traits.held:
                arrays[value] = np.asarray(random.standard_normal(array.shape), array.dtype)
        self.run([dataclasses.replace(trial, arrays=arrays)], Evidence())

    def _results(self, index: int, trials: Sequence[Trial]) -> list[Results | str]:
        """For each trial, one side's results or its error."""
        process, results, is_loaded = self._sessions.process, [], False
        waiting = collections.deque(_batches(trials, _REQUEST_BYTES))
        while waiting:
            batch = waiting.popleft()
            if not is_loaded:
                self._sessions.forget()
                process.load_skeleton(*self._skeletons[index])
            try:
                feeds = [self._models[index].feeds(each.arrays, each.shapes) for each in batch]
                results += process.run_each(feeds)
                is_loaded = True
            except HaltedError as error:
                if error.cause == "timeout":
                    raise
                is_loaded = False
                if len(batch) == 1:
                    results.append(str(error))
                else:  # find the trial that it crashed on
                    waiting.extendleft([batch[len(batch) // 2 :], batch[: len(batch) // 2]])
        return results

    def _note_conditions(self, results: tuple[Results, Results], evidence: Evidence) -> None:
        for model, own in zip(self._models, results, strict=True):
            for name, value in model.conditions.items():
                if len(seen := evidence.outcomes.setdefault(value, set())) < 2:
                    flags = own[name].load()
                    seen.update([bool(flags.any()), bool(flags.all())] if flags.size else [])

    def _compare(self, trial: Trial, ours: Any, theirs: Any, evidence: Evidence) -> None:
        difference = measure(ours, theirs)
        if difference.sample is not None and len(evidence.samples) < 2:
            evidence.samples |= {difference.sample, *([None] * difference.is_varied)}
        if not self._usual_magnitude and isinstance(ours, np.ndarray) and ours.dtype.kind == "f":
            magnitude = _magnitude(ours)  # a few elements may be small by chance
            self._usual_magnitude = max(magnitude, min(1.0, 1e3 * magnitude))
        if difference.is_identical:
            return
        rtol = self._tolerance.of_inner(self.region.end, difference)
        is_numeric = isinstance(ours, np.ndarray) and ours.dtype.kind in "biuf"
        if difference.is_structural or not is_numeric:
            if difference.error > rtol and not self._tips_the_shape(trial, ours, theirs):
                evidence.mismatches.append(Mismatch(trial, difference.detail, 1.0, True))
            return
        atol, has_noise = self._absolute_tolerance(trial, ours), self._may_be_rounding(trial)
        wrong = beyond_tolerance(ours, theirs, rtol, atol, by_columns=has_noise)
        if not wrong.any():
            evidence.rounded += difference.error > rtol
            return
        if has_noise:
            noise = NOISE_MULTIPLE * self._noise(trial, ours)
            wrong = beyond_tolerance(ours, theirs, rtol, atol, True, noise, self.traits.chooses)
        if not wrong.any() or self._is_tipped_quantizer(ours, theirs, wrong):
            evidence.rounded += 1
        else:
            evidence.mismatches.append(_mismatch(trial, difference, ours, wrong, rtol))

    def _absolute_tolerance(self, trial: Trial, result: Array) -> float:
        atol = self._tolerance.options.atol or 0.0
        if result.dtype.kind != "f":
            return 0.0
        limits = np.finfo(result.dtype)
        atol += 2 * float(limits.smallest_subnormal if limits.bits == 16 else limits.tiny)
        if self.traits.approximates:  # such as x * Sigmoid(x), far down the tail
            floats = [array for array in trial.arrays.values() if array.dtype.kind == "f"]
            gain = self._usual_magnitude * max([1.0, *map(_magnitude, floats)])
            atol += _KERNEL_STEPS * float(limits.eps) * min(gain, 100 * self._usual_magnitude)
        return atol

    def _may_be_rounding(self, trial: Trial) -> bool:
        traits = self.traits
        has_floats = any(
            a.dtype.kind == "f" for v, a in trial.arrays.items() if v not in traits.held
        )
        meets_a_threshold = traits.chooses and trial.edge.is_exact
        return (
            traits.rounds and has_floats and not (meets_a_threshold or self._tolerance.is_user_set)
        )

    def _nearby_results(self, trial: Trial) -> Iterator[Any]:
        """The first side's results on inputs that are a few float steps away."""
        random, nearby = np.random.default_rng(0), []
        for _ in range(_NOISE_DRAWS):
            up, down = dict(trial.arrays), dict(trial.arrays)
            for value, array in trial.arrays.items():
                if array.dtype.kind == "f" and value not in self.traits.held:
                    limits = np.finfo(array.dtype)
                    most = _NOISE_STEPS if limits.bits > 16 else 2
                    steps = random.uniform(-most, most, array.shape) * float(limits.eps)
                    with np.errstate(all="ignore"):
                        up[value] = np.asarray(array * (1 + steps), array.dtype)
                        down[value] = np.asarray(array * (1 - steps), array.dtype)
            nearby += [dataclasses.replace(trial, arrays=each) for each in (up, down)]
        for results in self._results(0, nearby):
            if isinstance(results, dict):
                yield results[RESULT].load()

    def _noise(self, trial: Trial, result: Array) -> Array:
        """How far each element moves: infinitely, if rounding decides whether it is finite."""
        noise, exact = np.zeros(result.shape), result.astype(np.float64)
        for moved in self._nearby_results(trial):
            if moved.shape == result.shape:
                with np.errstate(all="ignore"):
                    noise = np.fmax(noise, np.abs(moved - exact))
                noise = np.where(np.isfinite(moved) != np.isfinite(exact), np.inf, noise)
        return noise

    def _tips_the_shape(self, trial: Trial, ours: Any, theirs: Any) -> bool:
        """Whether rounding alone makes the first side select as many elements as the second."""
        if not (self.traits.chooses and self._may_be_rounding(trial)):
            return False
        if not (isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray)):
            return False
        nearby = self._nearby_results(trial) if ours.shape != theirs.shape else ()
        return any(moved.shape == theirs.shape for moved in nearby)

    def _is_tipped_quantizer(self, ours: Array, theirs: Array, wrong: Array) -> bool:
        """Arithmetic in another order moves the few values that lie halfway between two steps."""
        if not (self.traits.quantizes and self.traits.rounds and ours.dtype.kind in "iu"):
            return False
        steps = np.abs(ours[wrong].astype(np.float64) - theirs[wrong])
        return bool(steps.max() == 1 and steps.size <= max(1, _TIPPED_SHARE * ours.size))


def _mismatch(
    trial: Trial, difference: Difference, ours: Array, wrong: Array, rtol: float
) -> Mismatch:
    is_lost = ours.dtype.kind == "f" and not np.isfinite(ours[wrong]).any()
    return Mismatch(
        trial,
        difference.detail,
        float(wrong.mean()),
        is_in_small_column=difference.error <= rtol,
        is_lost_in_first=is_lost,
    )


def _magnitude(array: Array) -> float:
    return float(np.abs(array).max(where=np.isfinite(array), initial=0))


def _batches(trials: Iterable[Trial], most_bytes: int) -> Iterator[list[Trial]]:
    batch: list[Trial] = []
    size = 0
    for trial in trials:
        batch.append(trial)
        size += sum(array.nbytes for array in trial.arrays.values())
        if size > most_bytes or len(batch) == _BATCH_TRIALS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
