"""Sizes that the user fixes, written into the graph's inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from onnx import ModelProto, ValueInfoProto

from padcli._io.limits import MAX_RANK
from padcli._io.utf8 import text
from padcli._ir.fact import describe_type, type_from_proto
from padcli.errors import UsageError

Shapes = Mapping[str, Sequence[int | None]]


def interface_inputs(proto: ModelProto) -> list[ValueInfoProto]:
    """The inputs that a caller may give. IR 3 had to list its weights too."""
    weights = {tensor.name for tensor in proto.graph.initializer} if proto.ir_version < 4 else ()
    return [info for info in proto.graph.input if info.name not in weights]


def describe_inputs(proto: ModelProto) -> str:
    inputs = interface_inputs(proto)
    described = [f"{text(info.name)}: {describe_type(info.type)}" for info in inputs[:12]]
    if len(inputs) > len(described):
        described.append("...")
    return f"the model takes {', '.join(described) or 'no input'}"


def unmatched_pins(proto: ModelProto, dims: Mapping[str, int], shapes: Shapes) -> dict[str, str]:
    """A message for each pin that names nothing in the model."""
    inputs = interface_inputs(proto)
    names = {text(info.name) for info in inputs}
    labels = {size for info in inputs for size in type_from_proto(info.type).dims or ()}
    return {
        **{n: f"--dim: no input has a dimension named {n}" for n in dims if n not in labels},
        **{n: f"--input-shape: there is no input named {n}" for n in shapes if n not in names},
    }


def apply_pins(proto: ModelProto, dims: Mapping[str, int], shapes: Shapes) -> dict[str, int]:
    """Returns the size that each named dimension got. Pins that name nothing are passed over."""
    named: dict[str, int] = {}
    for info in interface_inputs(proto):
        name, declared = text(info.name), type_from_proto(info.type)
        wanted = shapes.get(name)
        if wanted is not None and len(wanted) > MAX_RANK:
            raise UsageError(f"--input-shape {name}: the limit is {MAX_RANK} dimensions")
        if wanted is not None and not _fits(wanted, info):
            given = ",".join("?" if size is None else str(size) for size in wanted)
            raise UsageError(f"--input-shape {name}:{given} does not fit; {describe_inputs(proto)}")
        if wanted is not None and declared.dims is None:
            info.type.tensor_type.shape.SetInParent()
            for _ in wanted:
                info.type.tensor_type.shape.dim.add()
        for axis, dim in enumerate(info.type.tensor_type.shape.dim):
            label = text(dim.dim_param)
            size = dims.get(label) if wanted is None or wanted[axis] is None else wanted[axis]
            if size is None:
                continue
            if dims.get(label, size) != size:
                raise UsageError(f"--dim {label} and --input-shape {name} give different sizes")
            dim.dim_value = size
            if label:
                named[label] = size
    return named


def _fits(wanted: Sequence[int | None], info: ValueInfoProto) -> bool:
    declared = type_from_proto(info.type)
    if not declared.dtype or declared.shape is None:
        return bool(declared.dtype)
    return len(wanted) == len(declared.shape) and all(
        a is None or b is None or a == b for a, b in zip(wanted, declared.shape, strict=True)
    )
