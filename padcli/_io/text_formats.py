"""ONNX's text forms: protobuf text, JSON, and ONNX's own syntax."""

from __future__ import annotations

import re
from pathlib import Path

from onnx import ModelProto

from padcli._io.limits import TOO_DEEP
from padcli.errors import BadModelError, UsageError

# onnx.load goes by the extension, so a file with one of these must not hold a binary model.
_FORM_BY_SUFFIX = {
    **dict.fromkeys((".json", ".onnxjson"), "json"),
    **dict.fromkeys((".textproto", ".txtpb", ".prototxt", ".pbtxt"), "textproto"),
    **dict.fromkeys((".onnxtxt", ".onnxtext"), "onnxtxt"),
}
_UTF16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_MAX_BRACKET_DEPTH = 200


def looks_like_text(head: bytes) -> bool:
    return head.startswith(_UTF16_MARKS) or not re.search(rb"[\x00-\x08\x0e-\x1f]", head)


def parse_text(content: bytes) -> ModelProto:
    from google.protobuf import json_format, text_format
    from google.protobuf.message import DecodeError
    from onnx import parser

    try:
        source = content.decode("utf-16" if content.startswith(_UTF16_MARKS) else "utf-8-sig")
        start = re.sub(r"(?m)^\s*#.*$", "", source[:4096]).lstrip()
        if start.startswith("{"):
            proto = json_format.Parse(source, ModelProto())
        elif re.match(r"\w+\s*[:{]", start):
            proto = text_format.Parse(source, ModelProto())
        else:
            _check_bracket_depth(source)
            proto = parser.parse_model(source)
        return ModelProto.FromString(proto.SerializeToString())  # applies protobuf's own limits
    except (DecodeError, RecursionError):
        raise BadModelError(TOO_DEEP) from None
    except (
        json_format.ParseError,
        text_format.ParseError,
        parser.ParseError,
        ValueError,
        IndexError,
        RuntimeError,
    ) as error:
        detail = " ".join(str(error).split())[:160]
        raise BadModelError(
            f"it is text, but not a model in a text form of ONNX ({detail})"
        ) from None


def _check_bracket_depth(source: str) -> None:
    """ONNX's parser recurses in C++, where running out of stack ends the process."""
    depth = 0
    for token in re.finditer(r'"(?:[^"\\]|\\.)*"|[{(]|[})]', source):
        depth += (token[0] in "{(") - (token[0] in "})")
        if depth > _MAX_BRACKET_DEPTH:
            raise ValueError("brackets are nested too deeply")


def text_form_of(path: Path) -> str | None:
    return _FORM_BY_SUFFIX.get(path.suffix.lower())


def as_text(proto: ModelProto, form: str) -> bytes:
    """The model in a text form, which must hold all of it."""
    from onnx import serialization

    try:
        content: bytes = serialization.registry.get(form).serialize_proto(proto)
        whole = parse_text(content).SerializeToString() == proto.SerializeToString()
    except (BadModelError, TypeError, ValueError):
        whole = False
    if not whole:
        raise UsageError(f"the {form} form cannot hold all of this model; name the output *.onnx")
    return content
