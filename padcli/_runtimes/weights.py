"""Point a skeleton at the files that hold its weights, so that the runtime maps them in place."""

from __future__ import annotations

import os
from pathlib import Path

from onnx import ModelProto, TensorProto

from padcli._io.atomic import writing
from padcli._io.proto_walk import model_tensors
from padcli._io.restore_weights import embed, point_at, raw_blob, write_pieces
from padcli._io.weights import Blob, Source, Weights

# Shape inference in the runtime cannot read external data, so smaller tensors go inline.
_INLINE_BELOW, _MAX_INLINE = 1 << 16, 32 << 20


def with_file_references(proto: ModelProto, weights: Weights, spare: Path) -> tuple[bytes, str]:
    """The serialised skeleton, and the folder that its locations start from.

    Data that lies in no file that the runtime could open is copied to `spare`.
    """
    copy = ModelProto.FromString(proto.SerializeToString())
    placed: list[tuple[TensorProto, Path, Blob]] = []
    paths: dict[Source, Path | None] = {}
    inline_room = _MAX_INLINE
    spare = spare.resolve()
    with writing(spare), spare.open("wb", buffering=0) as stream:
        for tensor, _ in model_tensors(copy):
            blob = weights.blob(tensor)
            if blob and blob.length < min(_INLINE_BELOW, inline_room):
                inline_room -= blob.length
                embed(tensor, blob)
            elif blob:
                blob = raw_blob(tensor, blob, weights)
                if blob.source not in paths:
                    paths[blob.source] = _reachable_path(blob.source, spare)
                if (path := paths[blob.source]) is None:
                    start = stream.seek(-stream.tell() % 64, os.SEEK_CUR)
                    write_pieces(stream, [blob], weights, lambda count: None)
                    path, blob = spare, Blob(blob.source, start, blob.length)
                placed.append((tensor, path, blob))
    folder = os.path.commonpath({path.parent for _, path, _ in placed} or [spare.parent])
    for tensor, path, blob in placed:
        point_at(tensor, path.relative_to(folder).as_posix(), blob.offset, blob.length)
    return copy.SerializeToString(), folder


def _reachable_path(source: Source, spare: Path) -> Path | None:
    path = source.path.resolve()
    is_usable = not source.is_scratch and path.drive == spare.drive and str(path).isprintable()
    return path if is_usable else None
