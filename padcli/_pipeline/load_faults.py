"""Faults that keep a runtime from loading a model, found without one.

What makes a graph unreadable is refused earlier, by `_ir/validate.py`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from onnx import NodeProto, checker, shape_inference

from padcli._analysis.analysis import Analysis, forget_facts
from padcli._analysis.infer import declared_types
from padcli._analysis.onnx_inference_guards import is_safe_to_ask
from padcli._io.data_layout import external_operands
from padcli._io.model_file import ModelFile
from padcli._io.utf8 import text
from padcli._ir.core import Model, Node
from padcli._ir.fact import UNKNOWN, type_string
from padcli._ir.functions import reachable_roots
from padcli._ir.node_groups import Remark, group_remarks
from padcli._spec.dtypes import dtype_name
from padcli._spec.schemas import signature_at
from padcli._spec.version_table import SUCCESSORS
from padcli._spec.versions import VERSIONS, newest_target, version_at
from padcli.reports import NodeGroup


def load_faults(file: ModelFile, model: Model) -> tuple[NodeGroup, ...]:
    Analysis().run(model)
    remarks = [*_external_operands(file)]
    reachable = reachable_roots(model)
    for node in model.all_nodes():
        if node.graph.root in reachable and (fault := _node_fault(node)):
            remarks.append(Remark(node.qualified_op, node.label, fault))
    # After a mistyped node, the types of the outputs mean nothing.
    faults = group_remarks(remarks or _mistyped_outputs(model))
    forget_facts(model)
    return faults


def _external_operands(file: ModelFile) -> Iterator[Remark]:
    for node in external_operands(file).values():
        label = text(node.name) or text(next(iter(node.output), "unnamed"))
        reason = "shape inference must read an operand that is external data"
        yield Remark(text(node.op_type), label, reason, "`padcli fold` moves it into the model")


def _node_fault(node: Node) -> str | None:
    op = node.standard_op
    if not op or node.opset > newest_target():
        return None
    if op in VERSIONS and version_at(op, node.opset) is None:
        since = "" if op in SUCCESSORS else f"; it came with opset {VERSIONS[op][0]}"
        return f"opset {node.opset} has no such operator{since}"
    signature = signature_at(op, node.opset)
    if signature is None:  # ONNX Runtime has a few operators of its own in the default domain
        return None
    for name in node.attributes:
        # ONNX Runtime registers LayerNormalization with leave to hold any attribute.
        if name not in signature.attributes and name[:2] != "__" and op != "LayerNormalization":
            return f"it has no attribute {name} at opset {node.opset}"
    bound: dict[str, str] = {}
    for value, formal in signature.pair_up(node.inputs, ()):
        if value.fact is UNKNOWN or not value.dtype:
            continue
        found, name = type_string(value.fact), dtype_name(value.dtype)
        if found not in formal.types:
            return f"it takes no {name} there at opset {node.opset}"
        if formal.type_variable and bound.setdefault(formal.type_variable, name) != name:
            return (
                f"its inputs must have one type, but are {bound[formal.type_variable]} and {name}"
            )
    # A branch may never run, and ONNX Runtime's STFT takes a rank that onnx's rule refuses.
    return _shape_fault(node) if node.graph.is_main and op != "STFT" else None


def _shape_fault(node: Node) -> str | None:
    """What onnx's rule says of a node to which the analysis could give no shape."""
    inputs = {f"i{index}": value for index, value in enumerate(node.inputs) if value}
    has_shape = any(output and output.shape is not None for output in node.outputs)
    lacks_input = any(value.shape is None for value in inputs.values())
    schema = node.schema
    if has_shape or lacks_input or node.subgraphs or not schema or not is_safe_to_ask(node, {}):
        return None
    proto = NodeProto(
        op_type=node.op,
        input=[f"i{index}" if value else "" for index, value in enumerate(node.inputs)],
        output=[f"o{index}" if value else "" for index, value in enumerate(node.outputs)],
        attribute=node.attributes.values(),
    )
    try:
        types = {name: value.fact.proto for name, value in inputs.items()}
        shape_inference.infer_node_outputs(schema, proto, types)
    except shape_inference.InferenceError as error:
        return re.sub(r"\[\w+\] ", "", " ".join(str(error).split())).rstrip(".")[:200]
    except (checker.ValidationError, ValueError, RuntimeError, IndexError):
        return None
    return None


def _mistyped_outputs(model: Model) -> Iterator[Remark]:
    """A runtime holds each declared element type against the one that it infers."""
    for value, declared in declared_types(model.main).items():
        node = value.producer
        if node and declared.dtype and value.dtype and declared.dtype != value.dtype:
            found, wanted = dtype_name(value.dtype), dtype_name(declared.dtype)
            reason = f"it gives {found}, but its result is declared as {wanted}"
            yield Remark(node.qualified_op, node.label, reason)
