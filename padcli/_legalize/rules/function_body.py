"""Operators that expand into the function body of their schema."""

from __future__ import annotations

from typing import Any

from onnx import FunctionProto, NodeProto

from padcli._io.proto_walk import nodes_in
from padcli._ir.attributes import make_attribute
from padcli._ir.core import Node
from padcli._ir.from_proto import imported_opsets
from padcli._ir.functions import bound_copy
from padcli._legalize.require import (
    require_dtype,
)
from padcli._rewrite.inline import rename_values, resolve_names
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, downgrade, expansion
from padcli._spec.versions import version_at


@expansion("Bernoulli NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", lowest_opset=11)
@expansion("BlackmanWindow HammingWindow HannWindow", lowest_opset=11)
@expansion("CausalConvWithState GroupedMatMul LinearAttention", lowest_opset=13)
def by_function_body(b: Rewriter, node: Node) -> Outputs:
    """Becomes the function body that ONNX defines for it."""
    body = _function_body(node)
    b.opset = max(imported_opsets(body.opset_import).get("", node.opset), b.target_opset)
    names = dict.fromkeys(["", *body.input], "")
    names |= {inner: v.name for inner, v in zip(body.input, node.inputs, strict=False) if v}
    stem = next(value.name for value in node.outputs if value)

    def rename(name: str) -> str:
        if name not in names:
            names[name] = b.model.new_name(f"{stem}_{name}")
        return names[name]

    rename_values(body.node, rename)
    graph = node.graph
    for inner in body.node:
        inputs, outputs = resolve_names(inner, graph)
        b.release(outputs)
        b.add_node(inner.op_type, inputs, outputs, **{a.name: a for a in inner.attribute})
    return [graph.values.get(names.get(name, "")) for name in body.output]


def _function_body(node: Node) -> FunctionProto:
    schema: Any = node.schema  # its stubs lack the methods for function subgraphs
    if schema is None:
        raise CannotConvertError("the installed onnx does not define it")
    for name in node.attributes:
        node.get(name)  # raises if it has no value
    if schema.has_context_dependent_function:
        for value in filter(None, node.inputs):
            require_dtype(value)
        call = NodeProto(
            op_type=node.op,
            input=[f"in{i}" if value else "" for i, value in enumerate(node.inputs)],
            output=[f"out{i}" if value else "" for i, value in enumerate(node.outputs)],
            attribute=node.attributes.values(),
        )
        types = [value.fact.key if value else b"" for value in node.inputs]
        try:
            raw = schema.get_context_dependent_function(call.SerializeToString(), types)
        except (ValueError, RuntimeError):
            raw = b""
        function = FunctionProto.FromString(raw)
    else:
        function = schema.function_body
    opset = imported_opsets(function.opset_import).get("", node.opset)
    if not function.node or any(not version_at(n.op_type, opset) for n in nodes_in(function)):
        raise CannotConvertError("ONNX defines no body for it in this form")
    defaults = {
        name: make_attribute(name, formal.default_value)
        for name, formal in schema.attributes.items()
        if formal.default_value.type
    }
    return bound_copy(function, defaults | node.attributes)


@downgrade("CausalConvWithState", below=29)
def causal_conv_29_27(b: Rewriter, node: Node) -> Outputs:
    """A dilation needs the function body."""
    if node.get("dilation", 1) != 1:
        return by_function_body(b, node)
    b.set(dilation=None)
    return None


@downgrade("LinearAttention", below=29)
def linear_attention_29_27(b: Rewriter, node: Node) -> Outputs:
    """`v_num_heads` and the `states` output need the function body."""
    if node.get("v_num_heads", 0) not in (0, node.get("kv_num_heads")) or any(node.outputs[2:]):
        return by_function_body(b, node)
    b.set(v_num_heads=None)
    b.set_outputs(*node.outputs[:2])
    return None
