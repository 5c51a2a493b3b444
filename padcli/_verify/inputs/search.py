"""Find inputs that the first model runs on, within limits on tries, time and memory."""

from __future__ import annotations

import functools
import itertools
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from onnx import TensorProto

from padcli._ir.core import Value
from padcli._runtimes.process import RejectedError
from padcli._spec.dtypes import DATA_TYPES
from padcli._verify.diff.model_info import ModelInfo
from padcli._verify.execute.sessions import Feeds
from padcli._verify.inputs.constraints import Constraints
from padcli._verify.inputs.decoder import CALLS, Call
from padcli._verify.inputs.feeds import FeedMaker
from padcli._verify.inputs.generate import MAX_CONTROL_SIZE, special_values
from padcli._verify.inputs.size_choices import SizeChoices
from padcli._verify.inputs.sizes import Dimension, Sizes, other_sizes, tensor_dims
from padcli._verify.inputs.spec import STYLES, InputSpec
from padcli._verify.inputs.tries import Tries
from padcli.options import VerifyOptions

T = TypeVar("T")
_USUAL_RUNS, _MAX_USUAL_RUNS = 4, 13
_MAX_FAILURES_PER_RUN, _MAX_FAILURES = 120, 900
_MAX_FAILED_SECONDS = 60.0  # for all tries together
_RANKS = (2, 4, 3, 1, 5)  # for inputs that declare none, the likeliest first
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)


@dataclass(frozen=True, eq=False)
class InputRequest:
    """A set of inputs to look for."""

    run_index: int
    given: Feeds
    sizes: Sizes = field(default_factory=dict)
    is_optional: bool = False  # no search, since the model may well not take it
    is_typical: bool = False  # as real data is: no wide or special values, and defaults left alone


class InputSearch:
    """Generates inputs for a request until the model accepts some."""

    def __init__(
        self, info: ModelInfo, constraints: Constraints, pinned: Sizes, options: VerifyOptions
    ) -> None:
        self.constraints = constraints
        self.options = options
        self.pinned = {**options.verify_dims, **pinned}
        self.first_error: RejectedError | None = None
        self._info = info
        self._maker = FeedMaker(info.main, constraints, options.input_ranges)
        self.required = self._maker.required
        self._accepted: Sizes | None = None  # the first sizes that the model ran at
        self._failures = 0
        self._seconds_left = options.timeout or _MAX_FAILED_SECONDS

    @functools.cached_property
    def _choices(self) -> SizeChoices:
        masks = [v.name for v in self.required if self.constraints.inputs[v.name].is_mask]
        return SizeChoices(self._info.main, masks, self.constraints.sizes | self.pinned)

    def usual_runs(self) -> int:
        """Enough for every value that a control input is compared with."""
        if not (self.required or self._maker.overridable):
            return 1
        count = _USUAL_RUNS
        for value in filter(_is_control, self.required):
            if value.dtype in DATA_TYPES and 0 not in (value.shape or ()):
                values = special_values(
                    self.constraints.inputs[value.name], DATA_TYPES[value.dtype]
                )
                count = max(count, len(values) + 1)
        return min(count, _MAX_USUAL_RUNS)

    def sizes_of(self, feeds: Feeds) -> Sizes:
        """The sizes that these inputs, the user's pins and the weights settle."""
        known = self.constraints.sizes | self.pinned
        for value in self.required:
            fed = feeds.get(value.name)
            shape = getattr(fed[0] if isinstance(fed, list) and fed else fed, "shape", ())
            sizes = zip(tensor_dims(value.name, value.fact.proto, len(shape)), shape, strict=False)
            known |= {label: size for label, size in sizes if isinstance(label, str)}
        return known

    def free_dimensions(self, given: Feeds, rank: int = 0) -> list[Dimension]:
        """`rank` is taken for inputs that declare none."""
        known, found = self.sizes_of(given), {}
        for value in (value for value in self.required if value.name not in given):
            dims = tensor_dims(value.name, value.fact.proto, rank)
            channels = math.prod(size for size in dims if isinstance(size, int))
            may_be_time = value.dtype in _FLOATS and channels <= 2
            for axis, label in enumerate(dims):
                if isinstance(label, str) and label not in known and label not in found:
                    found[label] = Dimension(label, axis, len(dims), may_be_time)
        return list(found.values())

    def special_sizes(self) -> Iterator[Sizes]:
        """Sizes around those that the graphs compare a size with."""
        for step, size, dimension in itertools.product(
            (0, 1), self.constraints.special_sizes, self.free_dimensions({})
        ):
            yield {dimension.label: size + step}

    def variations(self, feeds: Feeds, given: Feeds) -> list[InputRequest]:
        """Runs with the sizes and control inputs of `feeds`, and data of each style."""
        controls = dict(given)
        for name, fed in feeds.items():
            is_small = isinstance(fed, np.ndarray) and fed.size <= MAX_CONTROL_SIZE
            if is_small and (fed.dtype.kind != "f" or self.constraints.inputs[name].special_values):
                controls[name] = fed
        if len(controls) >= len(feeds):
            return []
        sizes = self.sizes_of(feeds)
        return [InputRequest(run_index, controls, sizes) for run_index in range(len(STYLES))]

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
        settled = self.sizes_of(request.given)
        tries = self._tries(request, settled | request.sizes)
        if request.is_optional:
            specs = tries.as_asked(settled)
        elif request.sizes and self._accepted:
            specs = tries.near(self._accepted)
        else:
            specs = tries.searching()
        last_failure = min(self._failures + _MAX_FAILURES_PER_RUN, _MAX_FAILURES)
        for spec in specs:
            if not self._choices.fits_in_memory(spec.sizes, settled):
                continue
            started = time.monotonic()
            try:
                feeds = self._maker.make(spec, request.given)
                result = attempt(feeds)
            except RejectedError as error:
                self._failures += 1
                self._seconds_left -= time.monotonic() - started
                self.first_error = self.first_error or error
                if self._failures >= last_failure or self._seconds_left < 0:
                    break
                if not spec.overrides_defaults and self._is_complete(request.given):
                    break
                tries.refused(spec, str(error))
            else:
                self._accepted = self._accepted or spec.sizes
                return feeds, result
        return None

    def _is_complete(self, given: Feeds) -> bool:
        return all(value.name in given for value in self.required)

    def _tries(self, request: InputRequest, fixed: Sizes) -> Tries:
        lacks_rank = any(value.dtype and value.shape is None for value in self.required)
        free = {
            rank: [d for d in self.free_dimensions(request.given, rank) if d.label not in fixed]
            for rank in (_RANKS if lacks_rank else _RANKS[:1])
        }
        return Tries(self._choices, self._base_spec(request), free, fixed)

    def _base_spec(self, request: InputRequest) -> InputSpec:
        call: Call = CALLS[request.run_index % len(CALLS)]
        if request.is_typical and call == "padded prompt":  # what a padded token gives is unused
            call = "prompt"
        is_odd = request.run_index % 2 == 1
        return InputSpec(
            self.options.seed,
            request.run_index,
            call=call,
            is_typical=request.is_typical,
            overrides_defaults=bool(self._maker.overridable) and is_odd and not request.is_typical,
        )


def _is_control(value: Value) -> bool:
    sizes = value.shape or ()
    return None not in sizes and math.prod(filter(None, sizes)) <= MAX_CONTROL_SIZE
