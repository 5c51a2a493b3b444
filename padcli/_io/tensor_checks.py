"""Refuse a tensor whose data does not fit its shape."""

from __future__ import annotations

import math

from onnx import ModelProto, NodeProto, SparseTensorProto, TensorProto

from padcli._io.limits import MAX_RANK
from padcli._io.strip_weights import entry_count
from padcli._io.tensors import typed_entries, typed_field
from padcli._io.utf8 import text
from padcli._io.weights import RAW_DATA, Blob
from padcli._spec.dtypes import DATA_TYPES, dtype_name, stored_size
from padcli.errors import BadModelError

Holder = NodeProto | SparseTensorProto | None


def tensor_label(tensor: TensorProto, holder: Holder) -> str:
    if isinstance(holder, NodeProto) and holder.output:
        return text(holder.output[0])
    named = holder.values if isinstance(holder, SparseTensorProto) else tensor
    return text(named.name) or "(unnamed)"


def check_tensor(tensor: TensorProto, holder: Holder = None, blob: Blob | None = None) -> None:
    dims = tensor.dims[:]
    problem = _shape_problem(dims) or _data_problem(tensor, math.prod(dims), blob)
    if not problem and isinstance(holder, SparseTensorProto):
        problem = _shape_problem(list(holder.dims))
    if problem:
        raise BadModelError(f"tensor {tensor_label(tensor, holder)} {problem}")


def check_declared_ranks(model: ModelProto) -> None:
    for kind, infos in (("input", model.graph.input), ("output", model.graph.output)):
        for info in infos:
            held = info.type
            while (holder := held.WhichOneof("value")) in ("sequence_type", "optional_type"):
                held = getattr(held, holder).elem_type
            rank = len(held.tensor_type.shape.dim)
            if rank > MAX_RANK:
                name = text(info.name)
                raise BadModelError(f"{kind} {name} has {rank} dimensions; the limit is {MAX_RANK}")


def _shape_problem(dims: list[int]) -> str | None:
    if len(dims) > MAX_RANK:
        return f"has {len(dims)} dimensions; the limit is {MAX_RANK}"
    if dims and (min(dims) < 0 or math.prod(filter(None, dims)) >= 2**59):
        return f"has the impossible shape {dims}"
    return None


def _data_problem(tensor: TensorProto, count: int, blob: Blob | None) -> str | None:
    dtype = tensor.data_type
    if dtype <= 0:
        return "has no element type"
    if dtype not in DATA_TYPES:  # from a newer ONNX: kept as it is
        return None
    if blob.field == RAW_DATA if blob else tensor.HasField("raw_data"):
        if dtype == TensorProto.STRING and count:
            return "holds strings as raw data, which ONNX forbids"
        unit, wanted = "bytes", stored_size(dtype, count)
        held = blob.length if blob else len(tensor.raw_data)
    else:
        field = typed_field(dtype)
        unit, wanted = f"entries in {field}", typed_entries(dtype, count)
        in_blob = blob and blob.field == TensorProto.DESCRIPTOR.fields_by_name[field].number
        held = entry_count(blob) if blob and in_blob else len(getattr(tensor, field))
    if held == wanted:
        return None
    shape = f"{dtype_name(dtype)}{list(tensor.dims)}"
    return f"holds {held:,} {unit}, but its shape {shape} needs {wanted:,}"
