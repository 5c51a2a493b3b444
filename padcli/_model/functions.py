"""Local functions as one call sees them."""

from __future__ import annotations

from collections.abc import Mapping

from onnx import AttributeProto, FunctionProto

from padcli._model.attributes import make_attribute
from padcli._model.walk import nodes_in


def bound_copy(function: FunctionProto, given: Mapping[str, AttributeProto]) -> FunctionProto:
    """A copy in which each attribute reference is the call's value, the default, or absent."""
    values = {default.name: default for default in function.attribute_proto} | dict(given)
    copy = FunctionProto()
    copy.CopyFrom(function)
    for node in list(nodes_in(copy)):
        for index in reversed(range(len(node.attribute))):
            attribute = node.attribute[index]
            if attribute.ref_attr_name in values:
                attribute.CopyFrom(make_attribute(attribute.name, values[attribute.ref_attr_name]))
            elif attribute.ref_attr_name:
                del node.attribute[index]
    del copy.attribute[:], copy.attribute_proto[:]
    return copy
