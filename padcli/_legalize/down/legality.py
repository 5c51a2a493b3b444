"""Whether a node is legal at the target. The checker and new runtimes let more by than old ones."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import NamedTuple

from onnx import TypeProto, defs

from padcli._ir.core import Node, Value
from padcli._ir.fact import UNKNOWN, Fact
from padcli._spec.dtypes import dtype_name
from padcli._spec.schemas import schema_at

# Values of string attributes, each with the opsets that have it.
_MODES: dict[tuple[str, str], dict[str, range]] = {
    ("Pad", "mode"): {"wrap": range(19, 99)},
    ("GridSample", "mode"): {
        **dict.fromkeys(("linear", "cubic"), range(20, 99)),
        **dict.fromkeys(("bilinear", "bicubic"), range(20)),
    },
    ("Resize", "mode"): {"cubic": range(11, 99)},
    ("Resize", "coordinate_transformation_mode"): {"half_pixel_symmetric": range(19, 99)},
    **{
        (op, "reduction"): {"max": range(18, 99), "min": range(18, 99), "mean": range(29, 99)}
        for op in ("ScatterElements", "ScatterND")
    },
}
_AXES = ("axis", "axes", "scan_input_axes", "scan_output_axes")
_ALWAYS_COUNTED_FROM_BACK = ("LpNormalization", "OneHot", "TopK")


class Slot(NamedTuple):
    """An input or an output, as one version of an operator defines it."""

    group: str  # slots of one group have one type; empty if they need not
    types: frozenset[str]


class Form(NamedTuple):
    attributes: frozenset[str]
    required: tuple[str, ...]
    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    input_counts: range
    output_counts: range
    required_inputs: tuple[int, ...]


@functools.cache
def form_at(op: str, opset: int) -> Form | None:
    """A schema as plain data, which is much faster to read."""
    schema = schema_at("", op, opset)
    if schema is None:
        return None
    single = defs.OpSchema.FormalParameterOption.Single
    inputs, outputs = (
        tuple(Slot(f.type_str if f.is_homogeneous else "", frozenset(f.types)) for f in formals)
        for formals in (schema.inputs, schema.outputs)
    )
    return Form(
        frozenset(schema.attributes),
        tuple(sorted(name for name, formal in schema.attributes.items() if formal.required)),
        inputs,
        outputs,
        range(schema.min_input, schema.max_input + 1),
        range(schema.min_output, schema.max_output + 1),
        tuple(i for i, formal in enumerate(schema.inputs) if formal.option == single),
    )


def form_problem(node: Node, form: Form, target: int) -> str | None:
    for name in node.attributes:
        if name not in form.attributes and not name.startswith("__"):
            return f"opset {target} has no attribute {name}"
        if (modes := _MODES.get((node.op, name))) and target not in modes.get(
            node.get(name), (target,)
        ):
            return f"opset {target} has no {name} {node.get(name)}"
    if target < 11 and has_negative_axis(node):
        return f"opset {target} has no negative axes"
    for name in form.required:
        if name not in node.attributes:
            return f"opset {target} requires the attribute {name}"
    if len(node.inputs) not in form.input_counts or any(
        node.input(index) is None for index in form.required_inputs
    ):
        return f"opset {target} does not take this set of inputs"
    if len(node.outputs) not in form.output_counts:
        return f"opset {target} does not give this set of outputs"
    return None


def has_negative_axis(node: Node) -> bool:
    """One that is illegal before opset 11."""
    given = (node.attributes[name] for name in _AXES if name in node.attributes)
    return node.op not in _ALWAYS_COUNTED_FROM_BACK and any(min([a.i, *a.ints]) < 0 for a in given)


def slots_of(node: Node, form: Form) -> Iterator[tuple[Value, Slot]]:
    for values, slots in ((node.inputs, form.inputs), (node.outputs, form.outputs)):
        for index, value in enumerate(values if slots else ()):
            if value is not None:
                yield value, slots[min(index, len(slots) - 1)]


def type_problem(node: Node, form: Form, target: int) -> str | None:
    groups: dict[str, str] = {}
    for value, slot in slots_of(node, form):
        if value.fact is UNKNOWN:
            continue
        name = type_string(value.fact)
        if name not in slot.types and not name.startswith(("map", "seq(map")):
            return f"it does not take {_plain(name)} at opset {target}"
        if slot.group and groups.setdefault(slot.group, name) != name:
            first = _plain(groups[slot.group])
            return f"it cannot mix {first} and {_plain(name)} at opset {target}"
    return None


def may_hide_newer_type(node: Node, form: Form, source: int) -> bool:
    """Whether a value of unknown type sits where the source's version took more types."""
    newer = form_at(node.op, source)
    if newer is None or all(value.fact is not UNKNOWN for value, _ in slots_of(node, form)):
        return False
    proven = {slot.group for value, slot in slots_of(node, form) if value.fact is not UNKNOWN}
    before = dict(slots_of(node, newer))
    return any(
        value.fact is UNKNOWN
        and not (slot.group and slot.group in proven)
        and not before.get(value, slot).types <= slot.types
        for value, slot in slots_of(node, form)
    )


@functools.lru_cache(maxsize=1 << 14)
def type_string(known: Fact) -> str:
    """As schemas write it, such as `seq(tensor(float))`."""
    return _spelt(known.proto)


def _spelt(proto: TypeProto) -> str:
    kind = proto.WhichOneof("value")
    if kind in ("tensor_type", "sparse_tensor_type"):
        return f"{kind.removesuffix('_type')}({dtype_name(getattr(proto, kind).elem_type)})"
    if kind in ("sequence_type", "optional_type"):
        holder = "seq" if kind == "sequence_type" else "optional"
        return f"{holder}({_spelt(getattr(proto, kind).elem_type)})"
    return kind or "unknown"


def _plain(name: str) -> str:
    return name[len("tensor(") : -1] if name.startswith("tensor(") else name
