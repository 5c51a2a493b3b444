"""A node in a canonical form, so that two models can be compared across opsets.

This is deliberately not the converter's table: the check must not share the converter's faults.
"""

from __future__ import annotations

import bisect
import functools
import hashlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, SparseTensorProto, TensorProto

from padcli._io.proto_walk import model_tensors
from padcli._io.tensors import to_array
from padcli._io.weights import FIXED_WIDTH_FIELDS, Weights
from padcli._ir.attributes import attribute_value
from padcli._ir.constants import read_constant, stored_tensor
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import Array, pack
from padcli._spec.schemas import schema_at
from padcli._spec.traits import REDUCTIONS

_NEWEST_OPSET = 29  # that the list below covers
_OLDEST_OPSET = 7  # before it, broadcasting and much else was different
# The opsets at which the same node came to compute something else.
_MEANING_CHANGES = {
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), (13,)),
    **dict.fromkeys(("Cast", "CastLike", "Attention"), (24,)),
    **dict.fromkeys(("DFT", "GridSample"), (20,)),
    **dict.fromkeys(("HammingWindow", "MeanVarianceNormalization"), (29,)),
    **dict.fromkeys(("ReduceLogSum", "ReduceLogSumExp"), (28,)),
    "BatchNormalization": (9, 14),
    "Dropout": (10, 12),
    "GroupNormalization": (21,),
    "Resize": (11, 13),
    "RoiAlign": (16,),
    "Scan": (9,),
}
# Inputs, from the second on, that older opsets write as attributes.
_FORMER_ATTRIBUTES = {
    **dict.fromkeys(("Squeeze", "Unsqueeze", *REDUCTIONS), ("axes",)),
    "Clip": ("min", "max"),
    "Pad": ("pads", "value"),
    "Slice": ("starts", "ends", "axes", "steps"),
    "Split": ("split",),
    "TopK": ("k",),
}
_SCALARS = ("min", "max", "value", "k")
_GRAPHS = (AttributeProto.GRAPH, AttributeProto.GRAPHS)


@dataclass(frozen=True, slots=True)
class CanonicalNode:
    """A node without what merely varies with the opset or the exporter."""

    operator: tuple[object, ...]  # with the meaning that it has at its opset
    attributes: dict[str, Any]  # hashable values, without defaults and subgraphs
    key: object  # of those two: equal for nodes that do the same to their inputs
    inputs: list[Value | None]


def canonicalize(node: Node) -> CanonicalNode:
    weights = node.graph.model.weights
    defaults = schema_defaults(node.domain, node.op, node.opset)
    attributes = {
        name: _hashable(attribute_value(attribute), weights)
        for name, attribute in node.attributes.items()
        if attribute.type not in _GRAPHS and not attribute.ref_attr_name
    }
    inputs = list(node.inputs)
    for index, name in enumerate(_FORMER_ATTRIBUTES.get(node.standard_op, ()), start=1):
        array = _stored_operand(node.input(index))
        if (
            array is not None
            and array.dtype.kind in "iuf"
            and (array.size == 1 or name not in _SCALARS)
        ):
            attributes[name] = array.item() if name in _SCALARS else tuple(array.ravel().tolist())
            inputs[index] = None
    while inputs and inputs[-1] is None:
        inputs.pop()
    kept = {k: v for k, v in attributes.items() if k not in defaults or repr(v) != defaults[k]}
    if node.standard_op:
        kept = {k: v for k, v in kept.items() if not _is_implied(node, k, v)}
    operator = node.domain, node.op, _meaning(node), len(node.outputs)
    key = operator, repr(sorted(kept.items(), key=str))  # by repr, since 0.0 == -0.0
    return CanonicalNode(operator, kept, key, inputs)


def _stored_operand(value: Value | None) -> Array | None:
    """A computed operand stays an input, so that the runtime computes it and is compared."""
    while value and value.producer and value.producer.standard_op == "Identity":
        value = value.producer.operand(0)
    return read_constant(value, 64) if value and stored_tensor(value) is not None else None


def _is_implied(node: Node, name: str, value: Any) -> bool:
    return (
        (node.op == "Slice" and name == "steps" and set(value) <= {1})
        or (node.op == "Pad" and name == "value" and repr(value) in ("0", "0.0"))
        or (node.op == "Split" and name == "num_outputs" and value == len(node.outputs))
    )


def _meaning(node: Node) -> object:
    if node.callee:  # one that could not be inlined: never taken for unchanged
        return id(node)
    if node.domain or not _OLDEST_OPSET <= node.opset <= _NEWEST_OPSET:
        schema = (
            schema_at(node.domain, node.op, node.opset) if node.opset <= _NEWEST_OPSET else None
        )
        return "version", schema.since_version if schema else node.opset
    if node.op in ("Cast", "CastLike") and 0 < node.output.dtype <= TensorProto.BFLOAT16:
        return 0  # only float8 results changed
    return bisect.bisect_right(_MEANING_CHANGES.get(node.op, ()), node.opset)


@functools.cache
def schema_defaults(domain: str, op: str, opset: int) -> dict[str, str]:
    schema = schema_at(domain, op, opset)
    given = {k: a.default_value for k, a in schema.attributes.items()} if schema else {}
    return {k: repr(_hashable(attribute_value(a), Weights())) for k, a in given.items() if a.type}


def _hashable(value: Any, weights: Weights) -> Any:
    if isinstance(value, list):
        return tuple(_hashable(item, weights) for item in value)
    if isinstance(value, TensorProto | SparseTensorProto):
        return tensor_digest(value, weights)
    return value.SerializeToString() if hasattr(value, "SerializeToString") else value


def tensor_digest(tensor: TensorProto | SparseTensorProto, weights: Weights) -> bytes:
    """Equal for equal type, shape and elements, wherever and however they are stored."""
    digest = hashlib.sha256(repr(list(tensor.dims)).encode())
    if isinstance(tensor, SparseTensorProto):
        digest.update(
            tensor_digest(tensor.values, weights) + tensor_digest(tensor.indices, weights)
        )
        return digest.digest()
    digest.update(b"%d:" % tensor.data_type)
    blob = weights.blob(tensor)
    if blob and (blob.field in FIXED_WIDTH_FIELDS or tensor.data_type > TensorProto.BFLOAT16):
        for chunk in blob.chunks():
            digest.update(chunk)
    elif tensor.HasField("raw_data"):
        digest.update(tensor.raw_data)
    elif 0 < tensor.data_type <= TensorProto.BFLOAT16 and tensor.data_type != TensorProto.STRING:
        digest.update(pack(np.asarray(to_array(tensor, weights))))
    else:
        digest.update(repr((list(tensor.string_data), list(tensor.int32_data))).encode())
    return digest.digest()


def model_digest(proto: ModelProto, weights: Weights) -> bytes:
    """Equal for two models that differ at most in where their weights lie."""
    copy = ModelProto.FromString(proto.SerializeToString())
    for tensor, _ in model_tensors(copy):
        if weights.blob(tensor):
            tensor.external_data[0].value = tensor_digest(tensor, weights).hex()
    return hashlib.sha256(copy.SerializeToString()).digest()
