"""Read one file of the user's samples: an archive, a JSON document or a single tensor."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from onnx import MapProto, OptionalProto, SequenceProto, TensorProto

from padcli._io.tensor_files import (
    checked_array,
    is_archive,
    read_archive,
    read_named_tensor,
    reading,
)
from padcli._io.utf8 import text
from padcli._ir.core import Value
from padcli.errors import UsageError

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SUFFIXES = (".npy", ".npz", ".pb", *JSON_SUFFIXES)
_NOT_SPACE = re.compile(r"\S")
_CONTAINERS: dict[str | None, Any] = {
    "sequence_type": SequenceProto,
    "optional_type": OptionalProto,
    "map_type": MapProto,
}


def read_records(path: Path) -> list[Any] | None:
    """What an archive or a JSON file holds, or None for another kind of file.

    A record is a dict of values by name, or one bare value.
    """
    if path.suffix.lower() in JSON_SUFFIXES:
        return _read_json(path)
    return [read_archive(path)] if is_archive(path) else None


def read_value(path: Path, expected: Value | None) -> tuple[str, Any]:
    """A .npy or .pb file, with the name that it holds, if any.

    A .pb file does not say which message it is, so that comes from the input it is meant for.
    """
    message = _CONTAINERS.get(expected.fact.proto.WhichOneof("value") if expected else None)
    if message is None or path.suffix.lower() == ".npy":
        return read_named_tensor(path)
    with reading(path):
        return "", _unpacked(message.FromString(path.read_bytes()))


def _unpacked(message: Any) -> Any:
    if isinstance(message, TensorProto):
        return checked_array(message)
    if isinstance(message, MapProto):
        keys = [*message.keys, *map(text, message.string_keys)]
        return dict(zip(keys, (item.item() for item in _unpacked(message.values)), strict=True))
    held = [value for field, value in message.ListFields() if field.message_type]
    if isinstance(message, OptionalProto):
        return _unpacked(held[0]) if held else None
    return [_unpacked(item) for items in held for item in items]


def _read_json(path: Path) -> list[Any]:
    with reading(path):
        content = path.read_bytes()
    try:
        documents = list(_documents(content.decode(json.detect_encoding(content))))
    except (ValueError, RecursionError) as error:
        raise UsageError(f"--inputs: {path} is not valid JSON: {error}") from None
    records: list[Any] = []
    for document in documents:
        is_list = isinstance(document, list) and all(isinstance(item, dict) for item in document)
        records += document if is_list else [document]
    if not records:
        raise UsageError(f"--inputs: {path} holds no sample")
    return records


def _documents(source: str) -> Iterator[Any]:
    """One document, or one after another as in JSON Lines."""
    decoder, position = json.JSONDecoder(object_pairs_hook=_unique_keys), 0
    while start := _NOT_SPACE.search(source, position):
        document, position = decoder.raw_decode(source, start.start())
        yield document


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """The json module would silently keep the last."""
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"an object has the key {key} twice")
        table[key] = value
    return table
