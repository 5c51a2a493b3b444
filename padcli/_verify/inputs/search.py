"""Find inputs that the first model runs on, learning from each failure."""

from __future__ import annotations

import collections
import itertools
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from onnx import TensorProto

from padcli._io.limits import MAX_GENERATED_BYTES
from padcli._io.tensors import to_array
from padcli._ir.core import Value
from padcli._runtimes.process import RejectedError
from padcli._spec.dtypes import DATA_TYPES
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.sessions import Feeds
from padcli._verify.inputs.constraints import Constraints
from padcli._verify.inputs.generate import (
    MAX_CONTROL_SIZE,
    STYLES,
    InputGenerator,
    InputSpec,
    shape_of,
    special_values,
    tensor_dims,
)
from padcli._verify.inputs.sizes import (
    Dimension,
    Sizes,
    candidate_sizes,
    other_sizes,
    sizes_from_error,
)
from padcli.options import VerifyOptions

T = TypeVar("T")
_USUAL_RUNS, _MAX_USUAL_RUNS = 4, 13
_MAX_FAILURES_PER_RUN, _MAX_FAILURES = 120, 900
_MAX_OVERRIDDEN = 4096  # elements; larger defaults are weights


@dataclass(frozen=True, eq=False)
class InputRequest:
    """A set of inputs to look for."""

    run_index: int
    given: Feeds
    sizes: Sizes = field(default_factory=dict)
    extreme: str = ""
    is_optional: bool = False  # one try, since the model may well not take it
    is_typical: bool = False  # as real data is: no wide or special values, and defaults left alone


class InputSearch:
    """Generates inputs for a request until the model accepts some."""

    def __init__(
        self, info: ModelInfo, constraints: Constraints, pinned: Sizes, options: VerifyOptions
    ) -> None:
        self.constraints = constraints
        self.options = options
        self.pinned = {**options.verify_dims, **pinned}
        self.weights = info.file.weights
        self.required = [value for value in info.main.inputs if value.initializer is None]
        self.overridable = [
            value
            for value in info.main.inputs
            if isinstance(value.initializer, TensorProto)
            and math.prod(value.initializer.dims) <= _MAX_OVERRIDDEN
            and value.dtype < TensorProto.COMPLEX64
        ]
        self.first_error: RejectedError | None = None
        self._failures = 0

    def usual_runs(self) -> int:
        """Enough for every value that a control input is compared with."""
        if not (self.required or self.overridable):
            return 1
        counts = [
            len(special_values(self.constraints.inputs[value.name], DATA_TYPES[value.dtype])) + 1
            for value in self.required
            if value.dtype in DATA_TYPES and _is_control(value) and 0 not in (value.shape or ())
        ]
        return min(max([_USUAL_RUNS, *counts]), _MAX_USUAL_RUNS)

    def free_dimensions(self, given: Feeds) -> list[Dimension]:
        known = self.sizes_of(given)
        return [d for d in self._dimensions(0, given) if d.label not in known]

    def special_sizes(self) -> Iterator[Sizes]:
        """Sizes around those that the graphs compare a size with."""
        for step, size, dimension in itertools.product(
            (0, 1), self.constraints.special_sizes, self.free_dimensions({})
        ):
            yield {dimension.label: size + step}

    def variations(self, feeds: Feeds, given: Feeds) -> list[InputRequest]:
        """Runs with the sizes and control inputs of `feeds`, and data of each style."""
        controls = given | {
            name: value
            for name, value in feeds.items()
            if isinstance(value, np.ndarray)
            and value.size <= MAX_CONTROL_SIZE
            and (value.dtype.kind != "f" or self.constraints.inputs[name].special_values)
        }
        runs = range(len(STYLES) if len(controls) < len(feeds) else 0)
        return [InputRequest(run_index, controls, self.sizes_of(feeds)) for run_index in runs]

    def resized(self, feeds: Feeds) -> Iterator[InputRequest]:
        """Requests with the control inputs of `feeds`, at sizes that the model may not accept."""
        controls = {
            value.name: feeds[value.name]
            for value in self.required
            if value.shape is not None and _is_control(value)
        }
        sizes = self.sizes_of(feeds)
        free = {label: size for label, size in sizes.items() if label not in self.pinned}
        elements = sum(getattr(fed, "size", 1) for fed in feeds.values())
        for other in other_sizes(free, elements):
            yield InputRequest(0, controls, sizes | other, is_optional=True)

    def find(self, request: InputRequest, attempt: Callable[[Feeds], T]) -> tuple[Feeds, T] | None:
        """The first inputs on which `attempt` raises no RejectedError."""
        known = self.sizes_of(request.given) | request.sizes
        fresh = itertools.islice(self._specs(request, known), 1 if request.is_optional else None)
        waiting: collections.deque[InputSpec] = collections.deque()
        tried: set[str] = set()
        error_counts: collections.Counter[str] = collections.Counter()
        last_failure = min(self._failures + _MAX_FAILURES_PER_RUN, _MAX_FAILURES)
        while self._failures < last_failure:
            spec = waiting.popleft() if waiting else next(fresh, None)
            if spec is None:
                break
            if repr(spec) in tried:
                continue
            tried.add(repr(spec))
            try:
                feeds = self._feeds(spec, request.given)
                return feeds, attempt(feeds)
            except RejectedError as error:
                self._failures += 1
                self.first_error = self.first_error or error
                kind = re.sub(r"-?\d+", "", str(error))
                error_counts[kind] += 1
                waiting.extendleft(reversed(_other_values(spec, str(error), error_counts[kind])))
                for sizes in (
                    sizes_from_error(spec.sizes, str(error)) if error_counts[kind] <= 2 else ()
                ):
                    waiting.append(replace(spec, sizes=sizes | known))
        return None

    def _dimensions(self, rank: int, given: Feeds) -> list[Dimension]:
        found: dict[str, Dimension] = {}
        for value in self.required:
            dims = () if value.name in given else tensor_dims(value.name, value.fact.proto, rank)
            for axis, label in enumerate(dims):
                if isinstance(label, str):
                    found.setdefault(label, Dimension(label, axis, len(dims)))
        return list(found.values())

    def sizes_of(self, feeds: Feeds) -> Sizes:
        """The sizes that these inputs, the user's pins and the weights settle."""
        known = self.constraints.sizes | self.pinned
        for value in self.required:
            fed = feeds.get(value.name)
            shape = getattr(fed[0] if isinstance(fed, list) and fed else fed, "shape", ())
            sizes = zip(tensor_dims(value.name, value.fact.proto, len(shape)), shape, strict=False)
            known |= {label: size for label, size in sizes if isinstance(label, str)}
        return known

    def _specs(self, request: InputRequest, known: Sizes) -> Iterator[InputSpec]:
        lacks_rank = any(value.dtype and value.shape is None for value in self.required)
        by_rank = []
        for rank in (2, 4, 3, 1, 5) if lacks_rank else (2,):
            free = [d for d in self._dimensions(rank, request.given) if d.label not in known]
            by_rank.append(
                [(rank, sizes | known) for sizes in candidate_sizes(free, request.run_index)]
            )
        plans = [plan for step in itertools.zip_longest(*by_rank) for plan in step if plan]
        for positive_only, (rank, sizes) in itertools.product((False, True), plans):
            yield InputSpec(
                self.options.seed,
                request.run_index,
                sizes,
                rank,
                extreme=request.extreme,
                positive_only=positive_only,
                overrides_defaults=bool(self.overridable)
                and request.run_index % 2 == 1
                and not (positive_only or request.is_typical),
                is_typical=request.is_typical,
            )

    def _feeds(self, spec: InputSpec, given: Feeds) -> Feeds:
        missing = [value for value in self.required if value.name not in given]
        size = sum(4 * math.prod(shape_of(v.name, v.fact.proto, spec)) for v in missing)
        if size > MAX_GENERATED_BYTES:
            raise RejectedError(
                f"they would take {size:,} bytes, past the limit of {MAX_GENERATED_BYTES:,}"
            )
        lengths = self._sequence_lengths(spec, given)
        ranges = self.options.input_ranges
        feeds = {}
        for value in missing:
            name, constraints = value.name, self.constraints.inputs[value.name]
            generator = InputGenerator(name, constraints, spec, ranges.get(name), lengths)
            feeds[name] = generator.make(value.fact.proto)
        if spec.overrides_defaults:
            feeds |= {value.name: self._near_default(value, spec) for value in self.overridable}
        return feeds | given

    def _sequence_lengths(self, spec: InputSpec, given: Feeds) -> dict[str, int]:
        """For each input with more than one axis, the size that a length would refer to."""
        lengths = {}
        for value in self.required:
            dims = tensor_dims(value.name, value.fact.proto, spec.rank)
            if value.name in given:
                shape = getattr(given[value.name], "shape", ())
            else:
                shape = shape_of(value.name, value.fact.proto, spec)
            dynamic = [n for n, d in zip(shape[1:], dims[1:], strict=False) if isinstance(d, str)]
            if len(shape) > 1:
                lengths[value.name] = next(
                    iter(dynamic or sorted(n for n in shape[:2] if n > 1)), 1
                )
        return lengths

    def _near_default(self, value: Value, spec: InputSpec) -> object:
        """A default is a valid value, so one near it probably is too."""
        assert isinstance(value.initializer, TensorProto)
        default = to_array(value.initializer, self.weights)
        if default.dtype.kind == "f":
            return np.asarray(default * 1.25 + 0.125 * (spec.run_index % 4 == 3), default.dtype)
        if default.dtype.kind in "iu":
            return np.asarray(
                default + 1 if spec.run_index % 4 == 1 else np.flip(default), default.dtype
            ).copy()
        return np.asarray(~default) if default.dtype.kind == "b" else default


def _is_control(value: Value) -> bool:
    sizes = value.shape or ()
    return None not in sizes and math.prod(filter(None, sizes)) <= MAX_CONTROL_SIZE


def _other_values(spec: InputSpec, error: str, times_seen: int) -> list[InputSpec]:
    """The same sizes with other values, if the error may be about values."""
    others = [replace(spec, overrides_defaults=False)] if spec.overrides_defaults else []
    missed = re.search(r"idx=(-\d+) must be within the inclusive range \[-?\d+,(\d+)", error)
    if missed and spec.below and times_seen <= 4:  # ids from which the model subtracts
        others.append(replace(spec, shift=spec.shift - int(missed[1])))
    if bound := re.search(r"range \[-?\d+, ?(\d+)\]", error):
        others.append(replace(spec, below=min(int(bound[1]) + 1, spec.below or 1 << 62)))
    if re.search(r"ind(ex|ices)|out of (data )?(range|bounds)|sequence_lens", error, re.IGNORECASE):
        others.append(replace(spec, below=1 if spec.below else 2))
    if times_seen == 1 and re.search(
        r"by zero|stod|stoll|negative|invalid value", error, re.IGNORECASE
    ):
        others.append(replace(spec, positive_only=True))
    return others
