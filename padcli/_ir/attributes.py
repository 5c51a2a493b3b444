"""Between AttributeProto and plain values."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import AttributeProto, GraphProto, TensorProto

from padcli._io.tensors import from_array
from padcli._io.utf8 import encoded, text


class UnboundAttributeError(Exception):
    """The attribute refers to one of the enclosing function, so its value differs by call."""


_READERS: dict[int, Callable[[AttributeProto], Any]] = {
    AttributeProto.FLOAT: lambda attribute: attribute.f,
    AttributeProto.INT: lambda attribute: attribute.i,
    AttributeProto.STRING: lambda attribute: text(attribute.s),
    AttributeProto.TENSOR: lambda attribute: attribute.t,
    AttributeProto.GRAPH: lambda attribute: attribute.g,
    AttributeProto.SPARSE_TENSOR: lambda attribute: attribute.sparse_tensor,
    AttributeProto.TYPE_PROTO: lambda attribute: attribute.tp,
    AttributeProto.FLOATS: lambda attribute: attribute.floats[:],
    AttributeProto.INTS: lambda attribute: attribute.ints[:],
    AttributeProto.STRINGS: lambda attribute: [text(entry) for entry in attribute.strings],
    AttributeProto.TENSORS: lambda attribute: list(attribute.tensors),
    AttributeProto.GRAPHS: lambda attribute: list(attribute.graphs),
    AttributeProto.SPARSE_TENSORS: lambda attribute: list(attribute.sparse_tensors),
    AttributeProto.TYPE_PROTOS: lambda attribute: list(attribute.type_protos),
}


def attribute_value(attribute: AttributeProto) -> Any:
    """A number, a str, a message, or a list of one of these."""
    if attribute.ref_attr_name:
        raise UnboundAttributeError(text(attribute.name))
    reader = _READERS.get(attribute.type)
    return reader(attribute) if reader else None


def make_attribute(name: str, value: Any) -> AttributeProto:
    """An empty list is taken for integers. An AttributeProto is copied under the new name."""
    if isinstance(value, AttributeProto):
        renamed = AttributeProto.FromString(value.SerializeToString())
        renamed.name = name
        return renamed
    if isinstance(value, int | np.integer):
        return AttributeProto(name=name, type=AttributeProto.INT, i=int(value))
    if isinstance(value, float | np.floating):
        return AttributeProto(name=name, type=AttributeProto.FLOAT, f=float(value))
    if isinstance(value, str):
        return AttributeProto(name=name, type=AttributeProto.STRING, s=encoded(value))
    if isinstance(value, np.ndarray):
        return AttributeProto(name=name, type=AttributeProto.TENSOR, t=from_array(value))
    if isinstance(value, TensorProto):
        return AttributeProto(name=name, type=AttributeProto.TENSOR, t=value)
    if isinstance(value, GraphProto):
        return AttributeProto(name=name, type=AttributeProto.GRAPH, g=value)
    if all(isinstance(item, int | np.integer) for item in value):
        return AttributeProto(name=name, type=AttributeProto.INTS, ints=map(int, value))
    if all(isinstance(item, str) for item in value):
        return AttributeProto(name=name, type=AttributeProto.STRINGS, strings=map(encoded, value))
    return AttributeProto(name=name, type=AttributeProto.FLOATS, floats=map(float, value))
