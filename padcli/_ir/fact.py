"""The type of a value, as far as it is proven."""

from __future__ import annotations

import functools
from dataclasses import dataclass

from onnx import TypeProto

from padcli._io.utf8 import set_text, text
from padcli._spec.dtypes import dtype_name

Shape = tuple[int | None, ...]
Dims = tuple[int | str | None, ...]  # a string labels an unknown size and proves nothing


@dataclass(frozen=True, slots=True, eq=False)
class Fact:
    """Made by the functions below, which reuse instances. Never edit `proto`."""

    key: bytes  # `proto`, serialised
    proto: TypeProto
    dtype: int  # 0 if unknown, or not a tensor
    dims: Dims | None  # None if the rank is unknown
    shape: Shape | None  # `dims` without the labels


@functools.lru_cache(maxsize=1 << 14)
def _from_key(key: bytes) -> Fact:
    proto = TypeProto.FromString(key)
    tensor = proto.tensor_type
    if not tensor.HasField("shape"):
        return Fact(key, proto, tensor.elem_type, None, None)
    dims: list[int | str | None] = []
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


def without_shapes(known: Fact) -> Fact:
    """The same type with every shape forgotten, inside sequences and optionals too."""
    if known.dtype:
        return tensor_type(known.dtype)
    proto = inner = TypeProto.FromString(known.key)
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
        known = type_from_proto(proto)
        sizes = ["..."] if known.dims is None else ["?" if d is None else d for d in known.dims]
        return f"{dtype_name(known.dtype)}[{','.join(map(str, sizes))}]"
    if kind == "map_type":
        key, value = proto.map_type.key_type, proto.map_type.value_type
        return f"map<{dtype_name(key)},{describe_type(value)}>"
    if kind in ("sequence_type", "optional_type"):
        return f"{kind.removesuffix('_type')}<{describe_type(getattr(proto, kind).elem_type)}>"
    return kind.removesuffix("_type") if kind else "unknown"


UNKNOWN = _from_key(b"")
