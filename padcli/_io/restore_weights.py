"""Put the weights back: into the serialised model, into a data file, or into memory."""

from __future__ import annotations

import bisect
import os
import re
from collections.abc import Callable, Iterable
from typing import IO

from onnx import ModelProto, TensorProto

from padcli._io import wire
from padcli._io.proto_walk import model_tensors
from padcli._io.tensors import to_array
from padcli._io.utf8 import set_text
from padcli._io.weights import FIXED_WIDTH_FIELDS, Blob, Weights, write_all
from padcli._spec.dtypes import pack

Pieces = list[bytes | Blob]
Advance = Callable[[int], object]  # told of each batch of bytes that is written
_KERNEL_COPY_STEP = 64 << 20


def embedded_pieces(skeleton: bytes, weights: Weights) -> Pieces:
    """The model's bytes, with a blob wherever a stub stood."""
    marks = [found.start() for found in re.finditer(weights.prefix.encode(), skeleton)]

    def has_stub(start: int, end: int) -> bool:
        return bisect.bisect_left(marks, start) < bisect.bisect_left(marks, end)

    def restore(start: int, end: int) -> Pieces:
        tensor = TensorProto.FromString(skeleton[start:end])
        blob = weights.blobs[tensor.external_data[-1].value]
        _unstub(tensor, blob)
        rest = tensor.SerializeToString()
        # The data goes where protobuf would write it: in the order of the field numbers.
        for field, _ in tensor.ListFields():
            if field.number > blob.field:
                tensor.ClearField(field.name)
        tensor.DiscardUnknownFields()
        split = tensor.ByteSize()
        return [rest[:split] + wire.field_header(blob.field, blob.length), blob, rest[split:]]

    def read(offset: int, length: int) -> bytes:
        return skeleton[offset : offset + length]

    return wire.rewrite_tensors(read, len(skeleton), len(weights.prefix), restore, has_stub)


def _unstub(tensor: TensorProto, blob: Blob) -> None:
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    if blob.states_location:
        tensor.data_location = TensorProto.DEFAULT


def materialised(proto: ModelProto, weights: Weights) -> ModelProto:
    """A copy with all its data in memory."""
    whole = ModelProto()
    whole.CopyFrom(proto)
    for tensor, _ in model_tensors(whole):
        if blob := weights.blob(tensor):
            embed(tensor, blob)
    return whole


def embed(stub: TensorProto, blob: Blob) -> None:
    _unstub(stub, blob)
    header = wire.field_header(blob.field, blob.length)
    stub.MergeFromString(header + blob.source.read(blob.offset, blob.length))


def raw_blob(tensor: TensorProto, blob: Blob, weights: Weights) -> Blob:
    """The tensor's data as raw bytes, the only form that external data has."""
    if blob.field in FIXED_WIDTH_FIELDS:
        return blob
    return weights.spill([pack(to_array(tensor, weights))])


def point_at(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    del tensor.external_data[:]
    set_text(tensor.external_data.add(key="location"), "value", [location])
    tensor.external_data.add(key="offset", value=str(offset))
    tensor.external_data.add(key="length", value=str(length))


def write_pieces(
    stream: IO[bytes], pieces: Iterable[bytes | Blob], weights: Weights, advance: Advance
) -> None:
    """`stream` is unbuffered."""
    waiting: list[bytes] = []
    for piece in pieces:
        if isinstance(piece, bytes):
            waiting.append(piece)
            continue
        advance(write_all(stream, b"".join(waiting)))
        waiting.clear()
        weights.touch(piece.source)
        done = _copy_in_kernel(piece, stream, advance)
        for chunk in Blob(piece.source, piece.offset + done, piece.length - done).chunks():
            advance(write_all(stream, chunk))
    advance(write_all(stream, b"".join(waiting)))


def _copy_in_kernel(blob: Blob, stream: IO[bytes], advance: Advance) -> int:
    """Copy as much as the system will without passing through this process; return how much."""
    done = 0
    while hasattr(os, "copy_file_range") and done < blob.length:
        step = min(_KERNEL_COPY_STEP, blob.length - done)
        try:
            count = os.copy_file_range(
                blob.source.stream().fileno(), stream.fileno(), step, blob.offset + done
            )
        except OSError:  # a real fault comes back in the plain copy
            break
        if not count:
            break
        done += count
        advance(count)
    return done
