"""Which values are constant, and what they hold."""

from __future__ import annotations

import math

import numpy as np
from onnx import SparseTensorProto, TensorProto

from padcli._io.tensors import from_array, sparse_to_array, to_array
from padcli._io.weights import LARGE
from padcli._ir.core import Value
from padcli._ir.fact import UNKNOWN, Fact, constant_fact, tensor_type
from padcli._spec.dtypes import DATA_TYPES, Array

_SHORT_FORMS = {
    "value_int": np.int64,
    "value_ints": np.int64,
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_string": object,
    "value_strings": object,
}


def stored_tensor(value: Value) -> TensorProto | SparseTensorProto | None:
    """The tensor of a Constant node, or of an initializer that the caller cannot override."""
    tensor = _tensor_of(value)
    holder = tensor.values if isinstance(tensor, SparseTensorProto) else tensor
    # An element type from a newer ONNX is carried along, but cannot be read.
    return tensor if holder is not None and holder.data_type in DATA_TYPES else None


def _tensor_of(value: Value) -> TensorProto | SparseTensorProto | None:
    node = value.producer
    if node is None:
        return None if value.is_input else value.initializer
    if node.op != "Constant" or not node.standard_op or len(node.attributes) != 1:
        return None
    ((name, attribute),) = node.attributes.items()
    if attribute.ref_attr_name:
        return None
    if name in _SHORT_FORMS:
        return from_array(np.array(node.get(name), _SHORT_FORMS[name]))
    if name == "sparse_value":
        return attribute.sparse_tensor
    return attribute.t if name == "value" else None


def stored_type(tensor: TensorProto | SparseTensorProto | None) -> Fact:
    if tensor is None:
        return UNKNOWN
    holder = tensor if isinstance(tensor, TensorProto) else tensor.values
    return tensor_type(holder.data_type, tuple(tensor.dims[:]))


def is_constant(value: Value) -> bool:
    return value.const_value is not None or stored_tensor(value) is not None


def read_constant(value: Value | None, max_elements: int | None = None) -> Array | None:
    """The contents, or None if the value is absent, not constant, or larger than asked for.

    Do not write to the array: a small one is kept in the value's fact.
    """
    if value is None:
        return None
    if value.const_value is not None:
        return (
            value.const_value
            if max_elements is None or value.const_value.size <= max_elements
            else None
        )
    tensor = stored_tensor(value)
    if tensor is None or (max_elements is not None and math.prod(tensor.dims[:]) > max_elements):
        return None
    weights = value.graph.model.weights
    if isinstance(tensor, TensorProto):
        array = to_array(tensor, weights)
    else:
        array = sparse_to_array(tensor, weights)
    if array.nbytes <= LARGE:
        value.fact = constant_fact(array)
    return array
