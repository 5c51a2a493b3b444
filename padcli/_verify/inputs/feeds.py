"""Make a whole set of inputs, in which masks, lengths and positions fit the rest."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence

import numpy as np
from onnx import TensorProto

from padcli._io.limits import MAX_GENERATED_BYTES
from padcli._io.tensors import to_array
from padcli._ir.core import Graph, Value
from padcli._runtimes.process import RejectedError
from padcli._spec.dtypes import Array
from padcli._verify.execute.sessions import Feeds
from padcli._verify.inputs.constraints import Constraints
from padcli._verify.inputs.generate import InputGenerator
from padcli._verify.inputs.sizes import tensor_dims
from padcli._verify.inputs.spec import InputSpec

_MAX_OVERRIDDEN = 4096  # elements; larger defaults are weights
_POSITIONS = re.compile(r"position_ids|cache_position")


class FeedMaker:
    """Turns an InputSpec into values for one model."""

    def __init__(
        self, graph: Graph, constraints: Constraints, ranges: Mapping[str, tuple[float, float]]
    ) -> None:
        self.required = [value for value in graph.inputs if value.initializer is None]
        self.overridable = [value for value in graph.inputs if _has_small_default(value)]
        self._constraints = constraints.inputs
        self._ranges = ranges

    def make(self, spec: InputSpec, given: Feeds) -> Feeds:
        missing = [value for value in self.required if value.name not in given]
        size = sum(4 * math.prod(spec.shape_of(v.name, v.fact.proto)) for v in missing)
        if size > MAX_GENERATED_BYTES:
            raise RejectedError(
                f"they would take {size:,} bytes, past the limit of {MAX_GENERATED_BYTES:,}"
            )
        longest = self._longest_length(spec, given)
        feeds = {}
        for value in missing:
            constraints, span = self._constraints[value.name], self._ranges.get(value.name)
            generator = InputGenerator(value.name, constraints, spec, span, longest)
            feeds[value.name] = generator.make(value.fact.proto)
        if spec.is_typical or spec.call != "continuation":
            feeds |= self._positions(missing, feeds | given)
        if spec.overrides_defaults:
            feeds |= {value.name: _near_default(value, spec) for value in self.overridable}
        return feeds | given

    def _longest_length(self, spec: InputSpec, given: Feeds) -> int | None:
        """The most that an input of lengths may hold: the shortest of the sequence axes."""
        lengths = []
        for value in self.required:
            if value.name in given:
                shape = getattr(given[value.name], "shape", ())
            else:
                shape = spec.shape_of(value.name, value.fact.proto)
            if len(shape) > 1:
                dims = tensor_dims(value.name, value.fact.proto, spec.rank)
                pairs = zip(shape[1:], dims[1:], strict=False)
                dynamic = [size for size, dim in pairs if isinstance(dim, str)]
                leading = sorted(size for size in shape[:2] if size > 1)
                lengths.append([*dynamic, *leading, 1][0])
        return min(lengths, default=None)

    def _positions(self, missing: Sequence[Value], feeds: Feeds) -> Feeds:
        """Positions as a tokenizer's caller computes them: counting the tokens under the mask."""
        masks = [feeds.get(name) for name, each in self._constraints.items() if each.is_mask]
        masks = [mask for mask in masks if isinstance(mask, np.ndarray) and mask.ndim == 2]
        found = {}
        for value in missing:
            random = feeds[value.name]
            is_positions = _POSITIONS.fullmatch(value.name) and value.rank in (1, 2)
            if is_positions and value.name not in self._ranges:
                rows = self._constraints[value.name].below or 1 << 30
                counted = _counted(random.shape, masks).clip(0, rows - 1)
                found[value.name] = counted.astype(random.dtype)
        return found


def _counted(shape: tuple[int, ...], masks: Sequence[Array | None]) -> Array:
    new = shape[-1]
    for mask in masks:
        if mask is not None and mask.shape[1] >= new and shape[:-1] in ((), mask.shape[:1]):
            counts = (
                np.cumsum(mask != 0, axis=1) if len(shape) == 2 else np.arange(mask.shape[1]) + 1
            )
            return np.asarray(counts[..., mask.shape[1] - new :] - 1)
    return np.broadcast_to(np.arange(new), shape)


def _has_small_default(value: Value) -> bool:
    default = value.initializer
    is_small = isinstance(default, TensorProto) and math.prod(default.dims) <= _MAX_OVERRIDDEN
    return is_small and value.dtype < TensorProto.COMPLEX64


def _near_default(value: Value, spec: InputSpec) -> Array:
    """A default is a valid value, so one near it probably is too."""
    assert isinstance(value.initializer, TensorProto)
    default = to_array(value.initializer, value.graph.model.weights)
    is_second_turn = spec.run_index % 4 == 3
    near = default
    if default.dtype.kind == "f":
        near = default * 1.25 + (0.125 if is_second_turn else 0)
    elif default.dtype.kind in "iu":
        near = np.flip(default) if is_second_turn else default + 1
    elif default.dtype.kind == "b":
        near = ~default
    return np.array(near, default.dtype)
