"""Dtypes and shapes that follow from the inputs of a node, mostly by onnx's own rules."""

from __future__ import annotations

from collections.abc import Callable

from onnx import GraphProto, NodeProto, TensorProto, checker, defs, shape_inference

from padcli._analysis.onnx_inference_guards import drop_unreliable_dims, is_safe_to_ask
from padcli._io.tensors import from_array
from padcli._io.utf8 import text
from padcli._ir.constants import read_constant, stored_tensor, stored_type
from padcli._ir.core import Graph, Node, Value
from padcli._ir.fact import (
    UNKNOWN,
    Fact,
    constant_fact,
    tensor_type,
    type_from_proto,
    without_shapes,
)
from padcli._ir.from_proto import index_function
from padcli._ir.functions import bound_copy
from padcli._ir.to_proto import function_proto
from padcli._spec.dtypes import DATA_TYPES, Array
from padcli._spec.schemas import schema_at
from padcli._spec.traits import FIRST_SHAPE_OPERAND, POOLS

Types = tuple[Fact, ...]

_MAX_SHAPE_ELEMENTS = 256
_DTYPE_BY_TYPE_STRING = {f"tensor({row.name})": code for code, row in DATA_TYPES.items()}


def infer_graph(graph: Graph, then: Callable[[Node], object] | None = None) -> None:
    """Type the values of a graph in running order, calling `then` on each node once it is typed.

    `then` may edit the graph. A node's subgraphs are done before the node.
    """
    type_sources(graph)
    for node in graph.nodes():
        for subgraph in node.subgraphs:
            infer_graph(subgraph, then)
        infer_node(node)
        if then:
            then(node)


def type_sources(graph: Graph) -> None:
    """Type the inputs and initializers. The inputs of a body's owner must be typed already."""
    for value in graph.values.values():
        if value.initializer is not None and not value.is_input and value.const_value is None:
            value.fact = stored_type(value.initializer)
    if not isinstance(graph.proto, GraphProto):
        return
    for index, info in enumerate(graph.proto.input):
        value = graph.values[text(info.name)]
        if value.is_input:
            declared = type_from_proto(info.type)
            value.fact = _body_input(graph.owner, index, declared) if graph.owner else declared


def _body_input(owner: Node, index: int, declared: Fact) -> Fact:
    """What a body's input is on every pass. A carried value may change its shape."""
    op = owner.standard_op
    if op == "Loop" and index < 2:
        return tensor_type((TensorProto.INT64, TensorProto.BOOL)[index])
    source = owner.input(index + (owner.opset < 9 and op == "Scan"))
    if op not in ("Loop", "Scan") or source is None or source.fact is UNKNOWN:
        return without_shapes(declared)
    if op == "Scan" and owner.opset >= 9 and source.fact.dims and not owner.has_reference:
        scanned = index - (len(owner.inputs) - owner.get("num_scan_inputs", 0))
        axes, dims = owner.get("scan_input_axes"), list(source.fact.dims)
        axis = axes[scanned] if axes and 0 <= scanned < len(axes) else 0
        if scanned >= 0 and -len(dims) <= axis < len(dims):
            del dims[axis]
            return tensor_type(source.dtype, tuple(dims))
    return without_shapes(source.fact)


def infer_node(node: Node) -> None:
    """Type the outputs from the inputs, and from the outputs of the subgraphs."""
    op = node.standard_op
    if node.subgraphs:
        types = _through_subgraphs(node)
    elif op == "Constant":
        types = (stored_type(stored_tensor(node.output)),)
    elif op == "Cast":
        types = (_cast_type(node),)
    else:
        types = _memoised(node)
    for index, value in enumerate(node.outputs):
        if value is not None and value.fact.const_value is None:  # a constant stays one
            value.fact = types[index] if index < len(types) else UNKNOWN


def _cast_type(node: Node) -> Fact:
    data, to = node.input(0), node.attributes.get("to")
    if data is None or to is None or to.ref_attr_name:
        return UNKNOWN
    dtype = to.i or _DTYPE_BY_TYPE_STRING.get(f"tensor({text(to.s).lower()})", 0)
    return tensor_type(dtype, data.fact.dims) if 0 < dtype < 2**31 else UNKNOWN


def _through_subgraphs(node: Node) -> Types:
    op, outputs = node.standard_op, [[v.fact for v in body.outputs] for body in node.subgraphs]
    if op == "If" and len(outputs) == 2:
        condition = read_constant(node.input(0), 1)
        if condition is not None and condition.size:
            taken = "then_branch" if condition.item() else "else_branch"
            outputs = [outputs[node.subgraphs[1].attribute == taken]] * 2
        return tuple(map(_either, *outputs))
    if op in ("Loop", "Scan"):
        return tuple(without_shapes(fact) for fact in outputs[0][op == "Loop" :])
    return ()


def _either(one: Fact, other: Fact) -> Fact:
    if one is UNKNOWN or other is UNKNOWN:
        return without_shapes(other if one is UNKNOWN else one)
    if one.dims is None or other.dims is None or len(one.dims) != len(other.dims):
        return without_shapes(one)
    dims = tuple(a if a == b else None for a, b in zip(one.dims, other.dims, strict=True))
    return tensor_type(one.dtype, dims)


def _memoised(node: Node) -> Types:
    """Real models repeat the same few signatures, and onnx's inference is slow to call."""
    callee = node.callee
    first_read = 0 if callee else FIRST_SHAPE_OPERAND.get(node.op)
    contents: dict[int, Array] = {}
    if first_read is not None:
        for index in range(first_read, len(node.inputs)):
            array = read_constant(node.inputs[index], _MAX_SHAPE_ELEMENTS)
            if array is not None and array.dtype.kind in "iufb":
                contents[index] = array
    # One flat tuple, built by plain loops: this runs for every node.
    parts: list[object] = [callee or node.op, node.domain, node.opset, len(node.inputs)]
    for value in node.inputs:
        parts.append(value and value.fact.key)
    for value in node.outputs:
        parts.append(value is None)
    for attribute in node.attributes.values():
        parts.append(attribute.SerializeToString())
    for index, array in contents.items():
        parts.append((index, array.tobytes()))
    key, memo = tuple(parts), node.graph.model.inference_cache
    types = memo.get(key)
    if types is None:
        types = _through_call(node, callee, contents) if callee else _by_schema(node, contents)
        memo[key] = types
    return types


def _through_call(node: Node, callee: Graph, contents: dict[int, Array]) -> Types:
    if node.has_reference:
        return ()
    body = index_function(bound_copy(function_proto(callee), node.attributes), node.graph.model)
    for index, (parameter, argument) in enumerate(zip(body.inputs, node.inputs, strict=False)):
        if argument is not None:
            is_constant = index in contents
            parameter.fact = (
                constant_fact(contents[index]) if is_constant else argument.fact.type_only
            )
    infer_graph(body)
    return tuple(value.fact.type_only for value in body.outputs)


def _by_schema(node: Node, contents: dict[int, Array]) -> Types:
    schema = node.schema
    if schema is None:
        return ()
    inferred: Types = ()
    is_typed = all(value is None or value.fact is not UNKNOWN for value in node.inputs)
    if is_typed and not node.has_reference and is_safe_to_ask(node, contents):
        inferred = _reliable_types(node, schema, contents)
    facts = list(inferred) or [UNKNOWN] * len(node.outputs)
    for index, fact in enumerate(facts):
        if fact is UNKNOWN:
            facts[index] = tensor_type(_constrained_dtype(node, schema, index))
    return tuple(facts)


def _reliable_types(node: Node, schema: defs.OpSchema, contents: dict[int, Array]) -> Types:
    if node.op in ("Squeeze", "Unsqueeze") and node.opset < 11:
        schema = schema_at("", node.op, 11) or schema  # the older rule skips negative axes
    found = _ask_onnx(node, schema, contents)
    if node.op in POOLS and node.get("ceil_mode"):
        # ONNX Runtime drops a last window that starts in the padding; the specification only
        # does from opset 22.
        newer = schema_at("", node.op, max(node.opset, 22)) or schema
        found = tuple(map(_either, found, _ask_onnx(node, newer, contents)))
    return tuple(
        one if one is UNKNOWN else drop_unreliable_dims(node, contents, one) for one in found
    )


def _ask_onnx(node: Node, schema: defs.OpSchema, contents: dict[int, Array]) -> Types:
    inputs = [f"i{index}" if value else "" for index, value in enumerate(node.inputs)]
    outputs = [f"o{index}" if value else "" for index, value in enumerate(node.outputs)]
    try:
        found = shape_inference.infer_node_outputs(
            schema,
            NodeProto(
                op_type=node.op,
                domain=node.domain,
                input=inputs,
                output=outputs,
                attribute=node.attributes.values(),
            ),
            {
                name: value.fact.proto
                for name, value in zip(inputs, node.inputs, strict=True)
                if value
            },
            {inputs[index]: from_array(array) for index, array in contents.items()},
        )
    except (
        checker.ValidationError,
        shape_inference.InferenceError,
        ValueError,
        RuntimeError,
        IndexError,
    ):
        return ()
    return tuple(type_from_proto(found[name]) if name in found else UNKNOWN for name in outputs)


def _constrained_dtype(node: Node, schema: defs.OpSchema, index: int) -> int:
    """An output's element type from the type constraints alone; 0 if they leave it open."""
    if not schema.outputs:
        return 0
    formal = schema.outputs[min(index, len(schema.outputs) - 1)]
    if len(formal.types) == 1:
        return _DTYPE_BY_TYPE_STRING.get(next(iter(formal.types)), 0)
    for position, value in enumerate(node.inputs):
        given = schema.inputs[min(position, len(schema.inputs) - 1)] if schema.inputs else None
        if value and value.dtype and given and given.type_str == formal.type_str:
            return value.dtype
    return 0


def declared_types(graph: Graph) -> dict[Value, Fact]:
    """What the file says of inner values and outputs. A runtime enforces the element types."""
    infos = list(graph.proto.value_info)
    if isinstance(graph.proto, GraphProto):
        infos += graph.proto.output
    return {graph.values[i.name]: type_from_proto(i.type) for i in infos if i.name in graph.values}
