"""Scan."""

from __future__ import annotations

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto

from padcli._analysis.infer import type_sources
from padcli._io.utf8 import set_text
from padcli._ir.attributes import make_attribute
from padcli._ir.core import Node, Value
from padcli._ir.fact import tensor_type, type_from_proto
from padcli._ir.to_proto import commit_graph
from padcli._legalize.require import (
    counted_from_front,
    require_opset,
    require_rank,
)
from padcli._legalize.rules.as_matrix import declare
from padcli._rewrite.builder import END
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, downgrade, upgrade
from padcli._spec.caveats import Caveat


@upgrade("Scan", to=9, needs_facts=True, caveats=[Caveat.EMPTY])
def scan_8_9(b: Rewriter, node: Node) -> None:
    """An outer Scan runs over the batch. `sequence_lens` needs opset 10."""
    lengths, operands = node.input(0), [value for value in node.inputs[1:] if value]
    state_count = len(operands) - node.get("num_scan_inputs")
    if not 0 <= state_count < len(operands):
        raise CannotConvertError("its num_scan_inputs does not fit its inputs")
    results = [
        tensor_type(inner.dtype or (outer.dtype if outer else 0))
        for inner, outer in zip(node.subgraphs[0].outputs, node.outputs, strict=False)
    ]
    if lengths is not None:
        require_opset(b, 10, "its sequence_lens needs a Slice with run-time bounds")
    sequence = operands[-1]
    if lengths is not None or not (sequence.size_of(0) and sequence.size_of(1)):
        b.caveat(Caveat.EMPTY, "ONNX Runtime now fails on a batch or a sequence of length 0")
    scanned = [*operands, lengths] if lengths else operands
    body = _body_for_one_row(b, node, scanned, len(operands), [known.dtype for known in results])
    b.become("Scan", *scanned, body=body, num_scan_inputs=len(scanned))
    if lengths is not None:
        type_sources(node.subgraphs[0])
        inner = next(node.subgraphs[0].nodes())
        for value, known in zip(node.subgraphs[0].outputs, results, strict=True):
            value.fact = known
        b.enter(inner)
        _scan_prefix(b, node.subgraphs[0].inputs[-1], state_count)


def _body_for_one_row(
    b: Rewriter, node: Node, scanned: list[Value], operand_count: int, result_dtypes: list[int]
) -> GraphProto:
    """A graph that holds one Scan, with the original body, which is at the target already."""
    commit_graph(node.subgraphs[0])
    model, body = b.model, GraphProto(name="scan_one_row")
    rows = [model.new_name(f"{value.name}_row") for value in scanned]
    results = [model.new_name("row_result") for _ in result_dtypes]
    for name, value in zip(rows, scanned, strict=True):
        declare(body.input.add(), name, value.dtype)
    for name, dtype in zip(results, result_dtypes, strict=True):
        declare(body.output.add(), name, dtype)
    # ONNX Runtime needs the ranks of a body's results, and cannot always infer them.
    state_count = operand_count - node.get("num_scan_inputs")
    inner_body = node.subgraphs[0].proto
    assert isinstance(inner_body, GraphProto)
    for index, (info, inner) in enumerate(zip(body.output, inner_body.output, strict=False)):
        step = type_from_proto(inner.type)
        if step.dims is not None:
            rank = len(step.dims) + (index >= state_count)
            info.type.CopyFrom(tensor_type(step.dtype, (None,) * rank).proto)
    scan = NodeProto(op_type="Scan")
    set_text(scan, "input", rows[:operand_count])
    set_text(scan, "output", results)
    for name, attribute in node.attributes.items():
        renamed = "scan_input_directions" if name == "directions" else name
        scan.attribute.append(make_attribute(renamed, attribute))
    body.node.append(scan)
    return body


def _scan_prefix(b: Rewriter, length: Value, state_count: int) -> None:
    """Scan only the first `length` steps, and fill the scan outputs up with zeros."""
    scan, zero, one = b.node, b.ints([0]), b.ints([1])
    b.opset = 10
    end = b.add("Reshape", length, one)
    sequences = [value for value in scan.inputs[state_count:] if value]
    missing = b.add("Sub", b.add("Slice", b.add("Shape", sequences[0]), zero, one), end)
    b.set_inputs(*scan.inputs[:state_count], *(b.add("Slice", s, zero, end) for s in sequences))
    for output in filter(None, scan.outputs[state_count:]):
        b.require_castable(output)
    for index in range(state_count, len(scan.outputs)):
        steps, result = b.insert_after(index)
        steps.fact = result.fact
        step_shape = b.add("Slice", b.add("Shape", steps), one, b.ints([END]))
        if steps.dtype == TensorProto.STRING:
            filler = b.constant(np.array("", object))
        else:
            filler = b.scalar_like(0.0, steps)
        padding = b.add("Expand", filler, b.add("Concat", missing, step_shape, axis=0))
        b.add("Concat", steps, padding, axis=0, into=result)


@downgrade("Scan", below=11)
def scan_11_9(b: Rewriter, node: Node) -> None:
    """Negative axes are counted from the front."""
    states = len(node.inputs) - node.get("num_scan_inputs")
    for name, values, added in (
        ("scan_input_axes", node.inputs[states:], 0),
        ("scan_output_axes", node.subgraphs[0].outputs[states:], 1),
    ):
        if min(axes := node.get(name, ()), default=0) < 0:
            front = [
                axis if axis >= 0 else counted_from_front(axis, require_rank(value) + added)
                for axis, value in zip(axes, values, strict=False)
            ]
            b.set(**{name: front})


@downgrade("Scan", below=9)
def scan_9_8(b: Rewriter, node: Node) -> None:
    """Refused, since version 8 scans a batch."""
    raise CannotConvertError("version 8 is another operator, which scans a batch")
