"""Evaluate a node on large weights a few rows at a time, from disk to disk.

A row is one index of the first axis. Any node that is not handled here holds its operands whole.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from onnx import TensorProto

from padcli._analysis.all_evaluators import ALL_ELEMENTWISE, ALL_EVALUATORS
from padcli._analysis.evaluators import evaluate, make_call, tensor_bytes
from padcli._analysis.kernels.rearrange import slice_window
from padcli._io.weights import FIXED_WIDTH_FIELDS, Weights
from padcli._ir.core import Node
from padcli._spec.dtypes import DATA_TYPES, Array, pack, unpack

BLOCK_BYTES = 2 << 20
_KEEPS_ORDER = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
_NO_LIMIT = 1 << 62


class Rows:
    """A tensor on disk whose rows can be read on their own."""

    def __init__(self, tensor: TensorProto, weights: Weights) -> None:
        self.tensor, self.weights = tensor, weights
        self.shape = tuple(tensor.dims)
        self.row_bytes = tensor_bytes(tensor) // self.shape[0]

    def read(self, start: int, stop: int) -> Array:
        blob, count = self.weights.blob(self.tensor), min(stop, self.shape[0]) - start
        assert blob is not None
        payload = np.empty(count * self.row_bytes, np.uint8).data
        blob.source.read_into(blob.offset + start * self.row_bytes, payload)
        return unpack(payload, self.tensor.data_type, (count, *self.shape[1:]))

    def blocks(self, rows: range | None = None) -> Iterator[Array]:
        rows = range(self.shape[0]) if rows is None else rows
        count = _rows_per_block(self.row_bytes) if rows.step == 1 else 1
        for start in rows[::count]:
            yield self.read(start, min(start + count, rows.stop) if count > 1 else start + 1)


Operand = Rows | Array | None


def has_large_rows(tensor: object, weights: Weights) -> bool:
    """Whether `Rows` can read the tensor, and it is worth it."""
    if not isinstance(tensor, TensorProto) or tensor_bytes(tensor) <= BLOCK_BYTES:
        return False
    blob = weights.blob(tensor)
    is_whole_bytes = DATA_TYPES[tensor.data_type].bits % 8 == 0
    return blob is not None and blob.field in FIXED_WIDTH_FIELDS and is_whole_bytes


def evaluate_in_blocks(node: Node, operands: Sequence[Operand]) -> list[TensorProto] | None:
    """None if the node is not one of these. Its proven output shapes show that it is valid."""
    results = []
    for value in node.outputs:
        if value is None or value.shape is None or not all(value.shape) or not value.rank:
            return None
        results.append(TensorProto(data_type=value.dtype, dims=[n or 0 for n in value.shape]))
    data, weights = operands[0], node.graph.model.weights
    if node.op in _KEEPS_ORDER and isinstance(data, Rows):
        blob = weights.blob(data.tensor)
        if blob is None or tensor_bytes(results[0]) != len(blob):
            return None
        weights.attach(results[0], blob)  # the same bytes, under another shape
        return results
    streams = _streams(node, operands, [tuple(result.dims) for result in results])
    if streams is None:
        return None
    for result, blocks in zip(results, streams, strict=True):
        blob = weights.spill(map(pack, blocks))
        assert len(blob) == tensor_bytes(result), f"{node} has not the shape that was proven"
        weights.attach(result, blob)
    return results


def _streams(
    node: Node, operands: Sequence[Operand], shapes: list[tuple[int, ...]]
) -> list[Iterable[Array]] | None:
    """The blocks of each result, in order."""
    data, shape = operands[0], shapes[0]
    if node.op in ALL_ELEMENTWISE and node.opset >= 7:
        return _row_by_row(node, operands, shape)
    if node.op == "Concat" and node.opset >= 4:
        if node.get("axis") % len(shape):
            return _row_by_row(node, operands, shape)
        parts = [each for each in operands if each is not None]
        return [itertools.chain(*(p.blocks() if isinstance(p, Rows) else [p] for p in parts))]
    parameters = [each for each in operands[1:] if not isinstance(each, Rows)]
    if not isinstance(data, Rows) or len(parameters) < len(operands) - 1:
        return None
    if node.op == "Transpose":
        return [_transposed(data, list(node.get("perm", range(len(shape))[::-1])))]
    if node.op == "Slice":
        return [_window(data, slice_window(make_call(node, [None, *parameters], 0), data.shape))]
    axis = node.get("axis", 0) % len(data.shape)
    if node.op == "Split" and sum(each[axis] for each in shapes) == data.shape[axis]:
        bounds = itertools.pairwise([0, *itertools.accumulate(each[axis] for each in shapes)])
        return [_window(data, [slice(None)] * axis + [slice(*pair)]) for pair in bounds]
    if node.op == "Gather" and axis == 0:
        rows = np.broadcast_to(np.uint8(0), data.shape[:1])
        evaluate(node, [rows, *parameters], _NO_LIMIT)  # which checks the indices
        assert parameters[0] is not None
        places = (int(index) % data.shape[0] for index in parameters[0].flat)
        return [(data.read(place, place + 1) for place in places)]
    return None


def _rows_per_block(row_bytes: int) -> int:
    return max(BLOCK_BYTES // row_bytes, 1)


def _row_by_row(
    node: Node, operands: Sequence[Operand], shape: tuple[int, ...]
) -> list[Iterable[Array]] | None:
    def has_rows(operand: Rows | Array) -> bool:
        return len(operand.shape) == len(shape) and operand.shape[0] == shape[0]

    if not all(has_rows(each) for each in operands if isinstance(each, Rows)):
        return None
    count = _rows_per_block(8 * math.prod(shape[1:]))  # evaluators may work in double

    def block(start: int) -> Array:
        arrays: list[Array | None] = []
        for each in operands:
            if isinstance(each, Rows):
                arrays.append(each.read(start, start + count))
            else:
                is_cut = each is not None and has_rows(each)
                arrays.append(each[start : start + count] if each is not None and is_cut else each)
        return evaluate(node, arrays, _NO_LIMIT, ALL_EVALUATORS)[0]

    return [map(block, range(0, shape[0], count))]


def _window(data: Rows, window: list[slice]) -> Iterator[Array]:
    columns = (slice(None), *window[1:])
    for block in data.blocks(range(data.shape[0])[window[0]]):
        yield block[columns]


def _transposed(data: Rows, perm: list[int]) -> Iterable[Array]:
    if perm[0] == 0:
        return (block.transpose(perm) for block in data.blocks())
    # Each block is transposed onto disk. A row of the result then has one piece in each of those.
    tiles = []
    for block in data.blocks():
        tile = TensorProto(data_type=data.tensor.data_type, dims=block.transpose(perm).shape)
        data.weights.attach(tile, data.weights.spill([pack(block.transpose(perm))]))
        tiles.append(Rows(tile, data.weights))
    count = _rows_per_block(sum(tile.row_bytes for tile in tiles))
    return (
        np.concatenate([tile.read(start, start + count) for tile in tiles], perm.index(0))
        for start in range(0, data.shape[perm[0]], count)
    )
