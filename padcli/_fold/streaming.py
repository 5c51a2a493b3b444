"""Cast and pad large weights a block at a time, onto disk."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
from onnx import TensorProto

from padcli import ops
from padcli._analysis.evaluators import evaluate, make_call, pad_arguments
from padcli._analysis.kernels.call import Call, check_room, fits_an_array
from padcli._io.tensors import flat_chunks, to_array
from padcli._ir.core import Node
from padcli._spec.dtypes import DATA_TYPES, Array, numpy_dtype, pack
from padcli.ops._cast import resolve_type

BLOCK = 1 << 19  # elements; a multiple of 8, so that sub-byte types end on a whole byte


class _Axis(NamedTuple):
    """One axis of the data, with its amounts."""

    size: int
    begin: int
    end: int

    @property
    def new_size(self) -> int:
        return self.size + self.begin + self.end

    @property
    def kept(self) -> int:
        return self.size + min(self.begin, 0) + min(self.end, 0)

    def sources(self, start: int, stop: int, mode: str) -> Array:
        """The position in the source of each result position; -1 where the fill goes."""
        places = np.arange(start, min(stop, self.new_size)) - max(self.begin, 0)
        first, last = max(-self.begin, 0), self.kept - 1
        if mode == "constant":
            return np.where((places >= 0) & (places <= last), places + first, -1)
        if mode == "reflect":
            places = last - np.abs(last - np.abs(places))
        return (places % self.kept if mode == "wrap" else places.clip(0, last)) + first


def stream(
    node: Node, data: TensorProto, parameters: Sequence[Array | None], max_bytes: int
) -> TensorProto | None:
    """The result of a Pad, CenterCropPad or Cast; None if it is to be computed in one piece."""
    if math.prod(data.dims) <= BLOCK or not fits_an_array(data.dims):
        return None
    call, weights = make_call(node, [None, *parameters], max_bytes), node.graph.model.weights
    blocks: Iterator[Array]
    if node.op in ("Cast", "CastLike"):
        data_type, shape = resolve_type(call.attributes["to"]), list(data.dims)
        if data_type.kind == "string":
            return None
        check_room(shape, data_type.bits, max_bytes)
        blocks = (evaluate(node, [c], max_bytes)[0] for c in flat_chunks(data, weights, BLOCK))
    else:
        data_type, mode = DATA_TYPES[data.data_type], node.get("mode", "constant")
        axes = _axes(node, call, list(data.dims))
        shape = [axis.new_size for axis in axes]
        check_room(shape, data_type.bits, max_bytes)
        if data_type.bits < 8 or math.prod(shape) <= BLOCK or not _is_regular(axes, mode):
            return None
        fill = _fill(node, call, numpy_dtype(data_type.code))
        # The source is held whole, since mirroring and wrapping read it out of order.
        blocks = _padded_blocks(to_array(data, weights), axes, mode, fill)
    result = TensorProto(data_type=data_type.code, dims=shape)
    weights.attach(result, weights.spill(map(pack, blocks)))
    return result


def _axes(node: Node, call: Call, sizes: list[int]) -> list[_Axis]:
    if node.op == "Pad":
        amounts, _, axes = pad_arguments(call)
        ops.pad_shape(sizes, amounts, axes, mode=node.get("mode", "constant"))
        return list(map(_Axis, sizes, *ops.expand_pads(amounts, len(sizes), axes)))
    new_sizes = cast(list[int], ops.center_crop_pad_shape(sizes, call.operand(1), node.get("axes")))
    changes = [new - old for old, new in zip(sizes, new_sizes, strict=True)]
    begins = [change // 2 if change > 0 else -(-change // 2) for change in changes]
    return [_Axis(n, b, change - b) for n, b, change in zip(sizes, begins, changes, strict=True)]


def _is_regular(axes: list[_Axis], mode: str) -> bool:
    """The evaluator itself judges the rest."""
    return all(a.kept > (max(a.begin, a.end, 0) if mode == "reflect" else 0) for a in axes)


def _fill(node: Node, call: Call, dtype: np.dtype[np.generic]) -> Array:
    """Pad one element, which also has the evaluator check the type, the mode and the fill."""
    one = np.zeros(1, dtype)
    if node.op == "CenterCropPad":
        return ops.center_crop_pad(one, [2])[1:]
    mode = node.get("mode", "constant")
    amounts = [0, int(mode == "constant")]
    return ops.pad(one, amounts, pad_arguments(call)[1], mode=mode, opset=call.opset)[-1:]


def _padded_blocks(data: Array, axes: list[_Axis], mode: str, fill: Array) -> Iterator[Array]:
    """The result in order: whole trailing axes, a run of the axis before, one index of the rest."""
    shape = [axis.new_size for axis in axes]
    split = next(a for a in range(len(shape)) if math.prod(shape[a + 1 :]) <= BLOCK)
    rows = BLOCK // math.prod(shape[split + 1 :])
    inner = [0, *(a.begin for a in axes[split + 1 :]), 0, *(a.end for a in axes[split + 1 :])]
    for index in np.ndindex(*shape[:split]):
        outer = [int(a.sources(i, i + 1, mode)[0]) for a, i in zip(axes, index, strict=False)]
        for start in range(0, shape[split], rows):
            places = axes[split].sources(start, start + rows, mode)
            if -1 in outer:
                places[:] = -1
            block = ops.pad(data[tuple(outer)].take(places, 0), inner, fill, mode=mode)
            block[places < 0] = fill
            yield block
