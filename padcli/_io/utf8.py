"""Strings in a model, which need not be UTF-8."""

from __future__ import annotations

from collections.abc import Iterable

from google.protobuf.message import Message

from padcli._io.wire import field_header


def text(field: str | bytes) -> str:
    """Protobuf hands over invalid UTF-8 as bytes. Surrogates carry it without loss."""
    return field if isinstance(field, str) else field.decode("utf-8", "surrogateescape")


def encoded(string: str) -> bytes:
    return string.encode("utf-8", "surrogateescape")


def set_text(message: Message, field: str, strings: Iterable[str]) -> None:
    """Replace a string field, single or repeated. Assignment would reject invalid UTF-8."""
    number = message.DESCRIPTOR.fields_by_name[field].number
    message.ClearField(field)
    raws = [encoded(string) for string in strings]
    message.MergeFromString(b"".join(field_header(number, len(raw)) + raw for raw in raws))


def is_default_domain(domain: str) -> bool:
    return domain in ("", "ai.onnx")
