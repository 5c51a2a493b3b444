"""Between TensorProto and arrays."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np
from onnx import SparseTensorProto, TensorProto

from padcli._io.utf8 import encoded, set_text, text
from padcli._io.weights import FIXED_WIDTH_FIELDS, LARGE, Weights
from padcli._io.wire import field_header
from padcli._spec.dtypes import (
    DATA_TYPES,
    Array,
    data_type_of,
    numpy_dtype,
    pack,
    stored_size,
    unpack,
)
from padcli.errors import BadModelError

_TYPED_FIELDS: dict[int, str] = {
    TensorProto.FLOAT: "float_data",
    TensorProto.COMPLEX64: "float_data",
    TensorProto.DOUBLE: "double_data",
    TensorProto.COMPLEX128: "double_data",
    TensorProto.INT64: "int64_data",
    TensorProto.UINT32: "uint64_data",
    TensorProto.UINT64: "uint64_data",
    TensorProto.STRING: "string_data",
}
_FIELD_DTYPES = {
    "float_data": "<f4",
    "double_data": "<f8",
    "int32_data": "<i4",
    "int64_data": "<i8",
    "uint64_data": "<u8",
}


def typed_field(dtype: int) -> str:
    """The field that holds this type when raw_data does not."""
    return _TYPED_FIELDS.get(dtype, "int32_data")


def typed_entries(dtype: int, count: int) -> int:
    """How many entries of its typed field `count` elements take."""
    row = DATA_TYPES[dtype]
    if row.bits in (2, 4):
        return stored_size(dtype, count)
    return count * 2 if row.kind == "complex" else count


def to_array(tensor: TensorProto, weights: Weights | None = None) -> Array:
    """Read a tensor whose size has been checked. The array may be read-only."""
    dtype, shape = tensor.data_type, tuple(tensor.dims[:])
    blob = weights.blob(tensor) if weights else None
    if blob is None:
        if tensor.data_location == TensorProto.EXTERNAL:
            raise BadModelError(f"tensor {text(tensor.name)} keeps its data in another file")
        if tensor.HasField("raw_data") and dtype != TensorProto.STRING:
            return unpack(tensor.raw_data, dtype, shape)
        return _from_typed_field(tensor, dtype, shape)
    payload = np.empty(blob.length, np.uint8).data
    blob.source.read_into(blob.offset, payload)
    if blob.field in FIXED_WIDTH_FIELDS:
        return unpack(payload, dtype, shape)
    parsed = TensorProto.FromString(field_header(blob.field, blob.length) + payload)
    return _from_typed_field(parsed, dtype, shape)


def _from_typed_field(tensor: TensorProto, dtype: int, shape: tuple[int, ...]) -> Array:
    field = typed_field(dtype)
    entries = getattr(tensor, field)
    if dtype == TensorProto.STRING:
        return np.array([text(entry) for entry in entries], object).reshape(shape)
    values = np.fromiter(entries, _FIELD_DTYPES[field], len(entries))
    bits = DATA_TYPES[dtype].bits
    if dtype == TensorProto.BOOL:
        return values.astype(bool).reshape(shape)
    if bits in (2, 4):  # an entry is one packed byte
        return unpack(values.astype(np.uint8).data, dtype, shape)
    if bits < 8 * values.itemsize:  # an entry is a bit pattern
        values = values.astype(f"<u{max(bits // 8, 1)}")
    return values.view(numpy_dtype(dtype)).reshape(shape)


def flat_chunks(tensor: TensorProto, weights: Weights, count: int = 1 << 22) -> Iterator[Array]:
    """The elements in order, `count` (a multiple of 8) at a time, never all in memory.

    Each array is valid until the next is asked for.
    """
    blob, left = weights.blob(tensor), math.prod(tensor.dims)
    if blob is None or blob.field not in FIXED_WIDTH_FIELDS:
        whole = to_array(tensor, weights).reshape(-1)
        yield from (whole[start : start + count] for start in range(0, left, count))
        return
    for chunk in blob.chunks(stored_size(tensor.data_type, count)):
        yield unpack(chunk, tensor.data_type, (min(count, left),))
        left -= count


def from_array(array: Array, name: str = "", weights: Weights | None = None) -> TensorProto:
    """Given `weights`, a large array goes to disk and the tensor is a stub."""
    tensor = TensorProto(dims=array.shape, data_type=data_type_of(array.dtype).code)
    if name:
        set_text(tensor, "name", [name])
    if tensor.data_type == TensorProto.STRING:
        items = array.reshape(-1).tolist()
        tensor.string_data.extend(s if isinstance(s, bytes) else encoded(s) for s in items)
        return tensor
    raw = pack(array)
    if weights is not None and len(raw) >= LARGE:
        weights.attach(tensor, weights.spill([raw]))
    else:
        tensor.raw_data = bytes(raw)
    return tensor


def sparse_to_array(sparse: SparseTensorProto, weights: Weights | None = None) -> Array:
    """The dense tensor. Check its size first: it can be far larger than the file."""
    values, shape = to_array(sparse.values, weights), tuple(sparse.dims)
    dense = np.zeros(math.prod(shape), values.dtype)
    if values.dtype == object:
        dense[:] = ""
    if values.size:
        indices = to_array(sparse.indices, weights).astype(np.int64)
        try:
            if indices.ndim == 2:
                indices = np.ravel_multi_index(tuple(indices.T), shape)
            if indices.shape != values.shape or indices.min() < 0:
                raise IndexError
            dense[indices] = values
        except (IndexError, ValueError):
            name = text(sparse.values.name)
            raise BadModelError(f"sparse tensor {name} has indices that do not fit it") from None
    return dense.reshape(shape)
