"""The table of operators that the fold can evaluate. A new one is one function and one row."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

from onnx import SparseTensorProto, TensorProto

from padcli import ops
from padcli._analysis.kernels.arithmetic import ELEMENTWISE, REDUCTIONS, range_
from padcli._analysis.kernels.call import Call, TooLargeError, check_room
from padcli._analysis.kernels.rearrange import REARRANGERS, constant_of_shape
from padcli._io.tensors import to_array
from padcli._ir.constants import stored_tensor
from padcli._ir.core import Node, Value
from padcli._spec.dtypes import DATA_TYPES, Array, data_type_of, stored_size
from padcli.errors import InvalidOperationError, UndefinedResultError
from padcli.ops._cast import resolve_type

EVALUATION_ERRORS = (InvalidOperationError, UndefinedResultError, TooLargeError)
_NEWER_TYPES = frozenset(TensorProto.DataType.values()) - {0, *DATA_TYPES}


def pad_arguments(call: Call) -> tuple[Any, Any, Any]:
    """The amounts, the fill and the axes, at any version."""
    if call.opset >= 11:
        return call.operand(1), call.input(2), call.input(3)
    amounts = call.attributes.get("pads" if call.opset >= 2 else "paddings", ())
    return amounts, call.attributes.get("value"), None


def _pad(call: Call) -> Array:
    data, mode = call.operand(0), call.attributes.get("mode", "constant")
    amounts, fill, axes = pad_arguments(call)
    shape = ops.pad_shape(data.shape, amounts, axes, mode=mode)
    call.reserve(cast(Sequence[int], shape), data.dtype)
    return ops.pad(data, amounts, fill, axes, mode=mode, opset=call.opset)


def _center_crop_pad(call: Call) -> Array:
    data, sizes, axes = call.operand(0), call.operand(1), call.attributes.get("axes")
    shape = ops.center_crop_pad_shape(data.shape, sizes, axes)
    call.reserve(cast(Sequence[int], shape), data.dtype)
    return ops.center_crop_pad(data, sizes, axes)


def _convert(convert: Callable[..., Array], call: Call) -> Array:
    data, to = call.operand(0), resolve_type(call.attributes["to"])
    check_room(data.shape, to.bits, call.max_bytes)
    return convert(
        data,
        to,
        saturate=bool(call.attributes.get("saturate", 1)),
        round_mode=call.attributes.get("round_mode", "up"),
        opset=call.opset,
    )


Evaluators = dict[str, Callable[[Call], Array | list[Array]]]

EVALUATORS: Evaluators = {
    "Cast": lambda call: _convert(ops.cast, call),
    "CastLike": lambda call: _convert(ops.cast_like, call),
    "CenterCropPad": _center_crop_pad,
    "ConstantOfShape": constant_of_shape,
    "Pad": _pad,
    "Range": range_,
    **ELEMENTWISE,
    **REARRANGERS,
    **REDUCTIONS,
}


def operands_of(node: Node) -> Sequence[Value | None]:
    """The inputs whose contents matter. Of CastLike's second input, only the type does."""
    return node.inputs[:1] if node.op == "CastLike" else node.inputs


def make_call(node: Node, arrays: Sequence[Array | None], max_bytes: int) -> Call:
    attributes = {name: node.get(name) for name in node.attributes}
    if node.op == "CastLike":
        if node.operand(1).dtype not in DATA_TYPES:
            raise UndefinedResultError("the type to convert to is unknown")
        attributes["to"] = node.operand(1).dtype
    elif isinstance(tensor := attributes.get("value"), TensorProto):
        if tensor.data_type not in DATA_TYPES:
            raise UndefinedResultError("its element type is newer than padcli")
        attributes["value"] = to_array(tensor, node.graph.model.weights)
    elif isinstance(to := attributes.get("to"), int) and to in _NEWER_TYPES:
        raise UndefinedResultError("its element type is newer than padcli")
    return Call(arrays, attributes, node.opset, max_bytes, len(node.outputs))


def evaluate(
    node: Node, arrays: Sequence[Array | None], max_bytes: int, table: Evaluators = EVALUATORS
) -> list[Array]:
    """One array per output. Raises one of EVALUATION_ERRORS."""
    found = table[node.op](make_call(node, arrays, max_bytes))
    results = found if isinstance(found, list) else [found]
    if len(results) != len(node.outputs):
        raise InvalidOperationError(f"it has {len(node.outputs)} outputs")
    # Only now are the lengths of strings known. Until here they were shared, not copied.
    if results[0].dtype == object and (size := sum(map(array_bytes, results))) > max_bytes:
        raise TooLargeError(size)
    return results


def array_bytes(array: Array) -> int:
    """About what the elements take in a file."""
    if array.dtype == object:
        return sum(len(item) + 2 for item in array.flat)
    return (array.size * data_type_of(array.dtype).bits + 7) // 8


def tensor_bytes(tensor: TensorProto | SparseTensorProto) -> int:
    if isinstance(tensor, SparseTensorProto):
        parts = (tensor.values, tensor.indices)
        return sum(tensor_bytes(part) for part in parts if part.data_type in DATA_TYPES)
    if tensor.data_type == TensorProto.STRING:
        return sum(len(item) + 2 for item in tensor.string_data)
    return stored_size(tensor.data_type, math.prod(tensor.dims))


def held_bytes(value: Value) -> int:
    """What a constant takes in a file, or would if it were stored."""
    if value.const_value is not None:
        return array_bytes(value.const_value)
    tensor = stored_tensor(value)
    return 0 if tensor is None else tensor_bytes(tensor)
