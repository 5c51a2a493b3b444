"""What is proven of a value: its type, its shape and, if it is small, its contents."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from onnx import TypeProto

from padcli._io.utf8 import set_text, text
from padcli._ir.dim import Dims, NamedDim, Shape, Symbol
from padcli._spec.dtypes import Array, data_type_of, dtype_name, numpy_dtype


@dataclass(frozen=True, slots=True, eq=False)
class Fact:
    """All that is proven of a value. Made by the functions below, which reuse instances."""

    key: bytes  # `proto`, serialised
    proto: TypeProto  # never edit it
    dtype: int  # 0 if unknown, or not a tensor
    dims: Dims | None  # None if the rank is unknown
    shape: Shape | None
    const_value: Array | None = None  # never write to it
    # Python numbers and Symbols, for a small tensor of which only some elements are known.
    partial_value: Array | None = None

    @property
    def type_only(self) -> Fact:
        return _from_key(self.key)


@functools.lru_cache(maxsize=1 << 14)
def _from_key(key: bytes) -> Fact:
    proto = TypeProto.FromString(key)
    tensor = proto.tensor_type
    if not tensor.HasField("shape"):
        return Fact(key, proto, tensor.elem_type, None, None)
    dims: list[NamedDim] = []
    for dim in tensor.shape.dim:
        if dim.dim_value < 0:  # some exporters write -1 for unknown
            dim.ClearField("dim_value")
        dims.append(dim.dim_value if dim.HasField("dim_value") else text(dim.dim_param) or None)
    shape = tuple(size if isinstance(size, int) else None for size in dims)
    return Fact(proto.SerializeToString(), proto, tensor.elem_type, tuple(dims), shape)


def type_from_proto(proto: TypeProto) -> Fact:
    return _from_key(proto.SerializeToString())


@functools.lru_cache(maxsize=1 << 14)
def tensor_type(dtype: int, dims: Dims | None = None) -> Fact:
    if not dtype:
        return UNKNOWN
    proto = TypeProto()
    proto.tensor_type.elem_type = dtype
    if dims is not None:
        proto.tensor_type.shape.SetInParent()
        for size in dims:
            dim = proto.tensor_type.shape.dim.add()
            if isinstance(size, int):
                dim.dim_value = size
            elif size:
                set_text(dim, "dim_param", [size])
    return type_from_proto(proto)


def constant_fact(array: Array) -> Fact:
    plain = tensor_type(data_type_of(array.dtype).code, array.shape)
    return Fact(plain.key, plain.proto, plain.dtype, plain.dims, plain.shape, array)


def partial_fact(dtype: int, elements: Array) -> Fact:
    """For an array of Python numbers and Symbols. Without a Symbol it is a constant."""
    if not any(type(element) is Symbol for element in elements.flat):
        return constant_fact(elements.astype(numpy_dtype(dtype)))
    plain = tensor_type(dtype, elements.shape)
    return Fact(plain.key, plain.proto, dtype, plain.dims, plain.shape, None, elements)


def without_shapes(fact: Fact) -> Fact:
    """The same type with every shape forgotten, inside sequences and optionals too."""
    if fact.dtype:
        return tensor_type(fact.dtype)
    proto = inner = TypeProto.FromString(fact.key)
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type", "map_type"):
        holder = getattr(inner, kind)
        inner = holder.value_type if kind == "map_type" else holder.elem_type
    if kind in ("tensor_type", "sparse_tensor_type"):
        getattr(inner, kind).ClearField("shape")
    return type_from_proto(proto)


def describe_type(proto: TypeProto) -> str:
    """Such as `float[batch,3,?]` or `sequence<int64[2]>`."""
    kind = proto.WhichOneof("value")
    if kind == "tensor_type":
        fact = type_from_proto(proto)
        sizes = ["?" if size is None else size for size in fact.dims or ()]
        if fact.dims is None:
            sizes = ["..."]
        return f"{dtype_name(fact.dtype)}[{','.join(map(str, sizes))}]"
    if kind == "map_type":
        key, value = proto.map_type.key_type, proto.map_type.value_type
        return f"map<{dtype_name(key)},{describe_type(value)}>"
    if kind in ("sequence_type", "optional_type"):
        return f"{kind.removesuffix('_type')}<{describe_type(getattr(proto, kind).elem_type)}>"
    return kind.removesuffix("_type") if kind else "unknown"


def type_string(fact: Fact) -> str:
    """As schemas write it, such as `seq(tensor(float))`."""
    return f"tensor({dtype_name(fact.dtype)})" if fact.dtype else _type_string(fact.proto)


def _type_string(proto: TypeProto) -> str:
    kind = proto.WhichOneof("value")
    if kind in ("tensor_type", "sparse_tensor_type"):
        return f"{kind.removesuffix('_type')}({dtype_name(getattr(proto, kind).elem_type)})"
    if kind in ("sequence_type", "optional_type"):
        holder = "seq" if kind == "sequence_type" else "optional"
        return f"{holder}({_type_string(getattr(proto, kind).elem_type)})"
    return kind or "unknown"


UNKNOWN = _from_key(b"")
