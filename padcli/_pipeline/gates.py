"""Conditions that a team puts on the models it ships."""

from __future__ import annotations

import difflib
from collections.abc import Collection, Iterable, Iterator

from onnx import defs

from padcli._io.model_file import ModelFile
from padcli._ir.core import Model, Node
from padcli._ir.node_groups import Remark, group_remarks
from padcli._pipeline.transform import qualified_op
from padcli.options import Gates
from padcli.reports import NodeGroup


def gate_warnings(gates: Gates, present: Collection[str]) -> Iterator[str]:
    """A misspelt operator would make a gate that can never fail."""
    if not gates.forbid_ops:
        return
    known = [
        *{schema.name: 0 for schema in defs.get_all_schemas()},
        *present,
        *(op.rpartition(".")[2] for op in present),
    ]
    for op in gates.forbid_ops:
        if "." not in op and ":" not in op and op.lower() not in map(str.lower, known):
            (nearest,) = difflib.get_close_matches(op, known, n=1, cutoff=0)
            yield f"--forbid-op: ONNX has no operator {op}; did you mean {nearest}?"


def node_failures(model: Model, gates: Gates) -> Iterator[NodeGroup]:
    if not (gates.forbid_ops or gates.require_constant_pads):
        return
    from padcli._fold import computed_pads

    forbidden = {op.lower().removeprefix("ai.onnx.").replace("::", ".") for op in gates.forbid_ops}
    offenders = (
        node
        for node in model.all_nodes()
        if node.op.lower() in forbidden
        or qualified_op(node.domain, node.op).lower().removeprefix("ai.onnx.") in forbidden
    )
    yield from _grouped(offenders, "forbidden by --forbid-op")
    if gates.require_constant_pads:
        yield from _grouped(
            computed_pads(model),
            "amounts are not constant (--require-constant-pads)",
            "pin dynamic sizes with --dim or --input-shape",
        )


def _grouped(nodes: Iterable[Node], reason: str, hint: str | None = None) -> Iterator[NodeGroup]:
    remarks = (Remark(qualified_op(n.domain, n.op), n.label, reason, hint) for n in nodes)
    yield from group_remarks(remarks)


def file_failures(file: ModelFile, gates: Gates, size: int) -> Iterator[NodeGroup]:
    ir_version, most = file.proto.ir_version, gates.max_ir_version
    if most is not None and ir_version > most:
        reason = f"IR version {ir_version} is above --max-ir-version {most}"
        yield NodeGroup("", reason, (), f"lower it with --ir-version {most}")
    if gates.max_size is not None and size > gates.max_size:
        yield NodeGroup("", f"{size:,} bytes is above --max-size {gates.max_size:,}", ())
