"""Conditions that a team puts on the models it ships."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator

from onnx import ValueInfoProto

from padcli._io.links import links_to
from padcli._io.model_file import ModelFile
from padcli._io.utf8 import text
from padcli._ir.core import Model, Node
from padcli._ir.fact import describe_type, type_from_proto
from padcli._ir.input_shapes import interface_inputs
from padcli._ir.node_groups import Remark, group_remarks
from padcli.options import Gates
from padcli.reports import NodeGroup

# What only one gate needs is imported in its function, so that other runs start sooner.

_PIN_SIZES = "pin dynamic sizes with --dim or --input-shape"


def gate_warnings(gates: Gates, present: Collection[str]) -> Iterator[str]:
    """A misspelt operator would make a gate that can never fail."""
    if gates.forbid_ops:
        from padcli._pipeline.operator_patterns import misspellings

        yield from misspellings(gates.forbid_ops, present)


def node_failures(model: Model, gates: Gates) -> Iterator[NodeGroup]:
    if gates.forbid_ops:
        yield from _forbidden_operators(model, gates.forbid_ops)
    if gates.require_constant_pads:
        from padcli._fold import computed_pads

        reason = "amounts are not constant (--require-constant-pads)"
        yield from _grouped(computed_pads(model), reason, _PIN_SIZES)
    if gates.require_static_shapes:
        yield from _dynamic_shapes(model)


def _forbidden_operators(model: Model, patterns: Collection[str]) -> Iterator[NodeGroup]:
    from padcli._pipeline.operator_patterns import matches

    by_operator: dict[str, list[Node]] = {}
    for node in model.all_nodes():
        by_operator.setdefault(node.qualified_op, []).append(node)
    for op, nodes in by_operator.items():
        if any(matches(pattern, op) for pattern in patterns):
            hint = f"--lower {op} spells it with simpler operators" if _has_expansion(op) else None
            yield from _grouped(nodes, "forbidden by --forbid-op", hint)


def _has_expansion(op: str) -> bool:
    from padcli._legalize import rules  # noqa: F401 (registers them)
    from padcli._rewrite.rule import rules_for
    from padcli._spec.causes import OPERATOR

    return bool(rules_for(op, OPERATOR))


def _dynamic_shapes(model: Model) -> Iterator[NodeGroup]:
    """The causes first: while an input is dynamic, so is most of what follows."""
    from padcli._pipeline.data_dependent import data_dependent_nodes

    reason = "the shape is not fixed (--require-static-shapes)"
    if inputs := _with_free_sizes(interface_inputs(model.proto)):
        yield NodeGroup("input", reason, inputs, _PIN_SIZES)
        return
    nodes = data_dependent_nodes(model)
    yield from _grouped(nodes, "its size depends on the data (--require-static-shapes)")
    if outputs := _with_free_sizes(model.proto.graph.output):
        yield NodeGroup("output", reason, outputs)


def _with_free_sizes(infos: Iterable[ValueInfoProto]) -> tuple[str, ...]:
    found = []
    for info in infos:
        declared = info.type
        if declared.HasField("optional_type"):
            declared = declared.optional_type.elem_type
        shape = type_from_proto(declared).shape  # None for a sequence, whose length is free
        if shape is None or None in shape:
            found.append(f"{text(info.name)}: {describe_type(info.type)}")
    return tuple(found)


def _grouped(nodes: Iterable[Node], reason: str, hint: str | None = None) -> Iterator[NodeGroup]:
    yield from group_remarks(Remark(n.qualified_op, n.label, reason, hint) for n in nodes)


def file_failures(file: ModelFile, gates: Gates, size: int) -> Iterator[NodeGroup]:
    ir_version, most = file.proto.ir_version, gates.max_ir_version
    if most is not None and ir_version > most:
        reason = f"IR version {ir_version} is above --max-ir-version {most}"
        yield NodeGroup("", reason, (), f"lower it with --ir-version {most}")
    if gates.max_size is not None and size > gates.max_size:
        yield NodeGroup("", f"{size:,} bytes is above --max-size {gates.max_size:,}", ())
    for link in links_to(file) if gates.forbid_links else ():
        yield NodeGroup("", f"{link} is a link to {os.readlink(link)} (--forbid-links)", ())
