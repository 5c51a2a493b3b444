"""Parse a binary model with its large tensor data cut out and left in the file."""

from __future__ import annotations

import numpy as np
from onnx import ModelProto, TensorProto

from padcli._io import wire
from padcli._io.limits import MAX_MESSAGE_BYTES
from padcli._io.proto_walk import model_tensors
from padcli._io.weights import FIXED_WIDTH_FIELDS, LARGE, VARINT_FIELDS, Blob, Source, Weights

_ENTRY_BYTES = {4: 4, 10: 8}
_LONGEST_VARINT = 10


def parse_skeleton(source: Source, weights: Weights) -> ModelProto:
    """Raises FramingError or protobuf's DecodeError for what protobuf would not parse."""

    def cut_tensor(start: int, end: int) -> list[bytes] | None:
        found = [
            field
            for field in wire.fields(source.read, start, end, LARGE)
            if field[0] in FIXED_WIDTH_FIELDS + VARINT_FIELDS
        ]
        if len(found) != 1:
            return None
        number, field_start, payload, field_end = found[0]
        rest = source.read(start, field_start - start) + source.read(field_end, end - field_end)
        tensor = TensorProto.FromString(rest)
        if holds_data(tensor) or tensor.external_data or tensor.data_location:
            return None
        states_location = tensor.HasField("data_location")
        blob = Blob(source, payload, field_end - payload, number, states_location=states_location)
        entry_count(blob)  # protobuf will not see the payload, so it is judged here
        weights.attach(tensor, blob)
        return [tensor.SerializeToString()]

    def read(offset: int, length: int) -> bytes:
        if length > MAX_MESSAGE_BYTES:
            raise wire.FramingError("more than 2 GB of it is not tensor data")
        return source.read(offset, length)

    skeleton = b"".join(wire.rewrite_tensors(read, source.size, LARGE, cut_tensor))
    proto = ModelProto.FromString(skeleton)
    if weights.blobs and _count_whole_stubs(proto, weights) != len(weights.blobs):
        # Protobuf merges a message that occurs twice, and a stub does not merge as data would.
        weights.blobs.clear()
        return ModelProto.FromString(read(0, source.size))
    return proto


def _count_whole_stubs(proto: ModelProto, weights: Weights) -> int:
    stubs = (tensor for tensor, _ in model_tensors(proto) if weights.blob(tensor))
    return sum(len(stub.external_data) == 1 and not holds_data(stub) for stub in stubs)


def holds_data(tensor: TensorProto) -> bool:
    return tensor.HasField("raw_data") or any(
        (
            tensor.float_data,
            tensor.int32_data,
            tensor.int64_data,
            tensor.double_data,
            tensor.uint64_data,
            tensor.string_data,
        )
    )


def entry_count(blob: Blob) -> int:
    """The entries of a packed field, or the bytes of raw data."""
    if blob.field in FIXED_WIDTH_FIELDS:
        count, rest = divmod(blob.length, _ENTRY_BYTES.get(blob.field, 1))
        if rest:
            raise wire.FramingError("a packed field ends inside a number")
        return count
    count = unfinished = 0
    for chunk in blob.chunks(1 << 20):
        ends = np.flatnonzero(np.frombuffer(chunk, np.uint8) < 0x80)
        if not ends.size or np.diff(ends, prepend=-1 - unfinished).max() > _LONGEST_VARINT:
            raise wire.FramingError("a packed number is too long")
        count, unfinished = count + ends.size, len(chunk) - 1 - int(ends[-1])
    if unfinished:
        raise wire.FramingError("a packed field ends inside a number")
    return count
