"""Two forms of ONNX's text syntax that its parser only reads from onnx 1.18 on.

They are `""` for an absent input or output, and `[name]` before a node. Each is turned into a value
name that the old parser takes, and back again in the parsed message.
"""

import re

import onnx.parser

_ABSENT, _NAMED = "absent__", "named__"
_EMPTY_SLOT = re.compile(r'(?<=[(,])(\s*)""(?=\s*[,)=])')
_NODE_NAME = re.compile(
    r"(?<=[\s{)])\[(\w+)\]\s+(?=\w+(?:\s*,\s*\w+)*\s*=\s*[A-Za-z_][\w.:]*\s*[<(])"
)


def _restore(message):
    if isinstance(message, onnx.NodeProto):
        if message.output and message.output[0].startswith(_NAMED):
            message.name = message.output.pop(0).removeprefix(_NAMED)
        for slots in (message.input, message.output):
            slots[:] = ["" if name == _ABSENT else name for name in slots]
    for field in ("graph", "g"):
        if hasattr(message, field) and message.HasField(field):
            _restore(getattr(message, field))
    for field in ("node", "functions", "graphs", "attribute", "attribute_proto"):
        for child in getattr(message, field, ()):
            _restore(child)
    return message


def _taught(parse):
    def parse_text(text):
        text = _EMPTY_SLOT.sub(rf"\1{_ABSENT}", text)
        return _restore(parse(_NODE_NAME.sub(rf"{_NAMED}\1, ", text)))

    return parse_text


def install():
    for name in ("parse_model", "parse_graph", "parse_function"):
        setattr(onnx.parser, name, _taught(getattr(onnx.parser, name)))
