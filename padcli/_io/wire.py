"""Protobuf framing: find the tensors in a serialised model without parsing it.

Only tags and lengths are read. Everything that is not replaced is passed through byte for byte,
so protobuf itself still judges it when it parses the result.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import Protocol, TypeVar

LENGTH_DELIMITED = 2
_VARINT, _FIXED64, _GROUP_START, _GROUP_END, _FIXED32 = 0, 1, 3, 4, 5
_WINDOW = 1 << 16
_LONGEST_HEADER = 20  # a tag and a length or value
MAX_DEPTH = 100  # protobuf's own limit on nested messages

# For each message that can lead to a dense tensor: field number -> the message it holds.
_CHILDREN: dict[str, dict[int, str]] = {
    "model": {7: "graph", 20: "training", 25: "function"},
    "training": {1: "graph", 2: "graph"},
    "function": {7: "node", 11: "attribute"},
    "graph": {1: "node", 5: "tensor"},
    "node": {5: "attribute"},
    "attribute": {5: "tensor", 6: "graph", 10: "tensor", 11: "graph"},
}


class Piece(Protocol):
    """Bytes, or something that stands for a known number of them."""

    def __len__(self) -> int: ...


P = TypeVar("P", bound=Piece)
Read = Callable[[int, int], bytes]  # (offset, length)
Field = tuple[int, int, int, int]  # number, and the offsets of its tag, payload and end


class FramingError(Exception):
    """The bytes are not a protobuf message."""


class TruncatedError(FramingError):
    """The bytes end inside a field."""

    def __init__(self, wanted_end: int) -> None:
        super().__init__("a field runs past the end of its message")
        self.wanted_end = wanted_end


def varint(number: int) -> bytes:
    out = bytearray()
    while number > 0x7F:
        out.append(number & 0x7F | 0x80)
        number >>= 7
    out.append(number)
    return bytes(out)


def field_header(number: int, length: int) -> bytes:
    return varint(number << 3 | LENGTH_DELIMITED) + varint(length)


def _read_varint(window: bytes, at: int, max_bytes: int) -> tuple[int, int]:
    value = 0
    for index in range(max_bytes):
        byte = window[at + index]
        value |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return value, at + index + 1
    raise FramingError("a number is too long")


def fields(read: Read, start: int, end: int, least: int = 0) -> Iterator[Field]:
    """The length-delimited fields of one message whose payload has at least `least` bytes."""
    window, base, position, open_groups = b"", start, start, 0
    while position < end:
        at = position - base
        if at + _LONGEST_HEADER > len(window) and base + len(window) < end:
            window, base, at = read(position, min(_WINDOW, end - position)), position, 0
        try:
            tag, at = (window[at], at + 1) if window[at] < 0x80 else _read_varint(window, at, 5)
            kind, length = tag & 7, 0
            if tag < 8 and not open_groups:  # or a file of zeros would be walked byte by byte
                raise FramingError("a field has the number 0")
            if kind == LENGTH_DELIMITED:
                short = window[at] < 0x80
                length, at = (window[at], at + 1) if short else _read_varint(window, at, 10)
            elif kind == _VARINT:
                at = _read_varint(window, at, 10)[1]
            elif kind in (_FIXED64, _FIXED32):
                at += 8 if kind == _FIXED64 else 4
            elif kind in (_GROUP_START, _GROUP_END):
                open_groups += 1 if kind == _GROUP_START else -1
            else:
                raise FramingError("a field has an unknown wire type")
        except IndexError:
            raise TruncatedError(end + 1) from None
        field_start, position = position, base + at + length
        if position > end:
            raise TruncatedError(position)
        if length >= least and kind == LENGTH_DELIMITED and not open_groups:
            if at - (field_start - base) > 5:
                _reject_padded_length(window, field_start - base, length)
            yield tag >> 3, field_start, base + at, position


def _reject_padded_length(window: bytes, at: int, length: int) -> None:
    """Protobuf takes five bytes of length at most. Rewriting the header must not hide more."""
    if length < 1 << 35:
        _read_varint(window, _read_varint(window, at, 5)[1], 5)


def rewrite_tensors(
    read: Read,
    size: int,
    least: int,
    rewrite: Callable[[int, int], list[bytes | P] | None],
    may_hold: Callable[[int, int], bool] = lambda start, end: True,
) -> list[bytes | P]:
    """The model as pieces, with each tensor replaced by `rewrite(start, end)` unless that is None.

    Messages shorter than `least` bytes, or that `may_hold` rules out, are not entered.
    """

    def message(kind: str, start: int, end: int, depth: int) -> list[bytes | P] | None:
        if kind == "tensor":
            return rewrite(start, end)
        if depth > MAX_DEPTH:
            raise FramingError("messages are nested too deeply")
        children = _CHILDREN[kind]
        pieces: list[bytes | P] = []
        copied = start
        for number, field_start, payload, field_end in fields(read, start, end, least):
            if number not in children or not may_hold(payload, field_end):
                continue
            inner = message(children[number], payload, field_end, depth + 1)
            if inner is not None:
                pieces.append(read(copied, field_start - copied))
                pieces.append(field_header(number, sum(map(len, inner))))
                pieces.extend(inner)
                copied = field_end
        return [*pieces, read(copied, end - copied)] if pieces else None

    return message("model", 0, size, 0) or [read(0, size)]


def subgraph_depth(read: Read, size: int) -> int:
    """How deep subgraphs nest, as far as the bytes can be followed, and up to MAX_DEPTH."""
    deepest, pending = 0, [("model", 0, size, 0)]
    with contextlib.suppress(FramingError):
        while pending and deepest < MAX_DEPTH:
            kind, start, end, depth = pending.pop()
            deepest = max(deepest, depth)
            for number, _, payload, field_end in fields(read, start, end):
                child = _CHILDREN[kind].get(number, "tensor")
                if child != "tensor":
                    pending.append((child, payload, field_end, depth + (kind == "attribute")))
    return deepest
