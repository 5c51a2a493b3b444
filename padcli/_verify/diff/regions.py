"""Cut a changed region out of both models, to try it on inputs that no whole run gives it."""

from __future__ import annotations

from typing import NamedTuple

from onnx import ModelProto, TensorProto

from padcli._io.tensors import from_array
from padcli._ir.constants import stored_tensor
from padcli._ir.core import Node, Value
from padcli._ir.fact import tensor_type
from padcli._spec.traits import READS_ONLY_SHAPE
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.probes import ProbePlan

_MAX_NODES = 150


class Region(NamedTuple):
    """One changed region as two models with the same inputs."""

    a: ModelProto
    b: ModelProto
    assumed: list[Value]  # whose computed shapes or contents are written into them


class _NotSeparableError(Exception):
    """The region reads something that cannot be made up, such as a dynamic size."""


def extract_region(plan: ProbePlan, pair: Pair) -> Region | None:
    """The region that ends in `pair`. Values are renamed, so that repeats share a run."""
    nodes = plan.region_before(pair, _MAX_NODES)
    if len(nodes) >= _MAX_NODES or not pair.is_region_output:
        return None
    inputs: dict[object, Value] = {}
    assumed: list[Value] = []
    try:
        a, b = (_region_model(plan, side, nodes, pair, inputs, assumed) for side in (0, 1))
    except _NotSeparableError:
        return None
    for index, value in enumerate(inputs.values()):
        kind = tensor_type(plan.info_of(value.graph).dtype(value), value.shape).proto
        for proto in (a, b):
            proto.graph.input.add(name=f"x{index}", type=kind)
        if value.shape is not None and not (value.is_input and value.graph.is_main):
            assumed.append(value)
    return Region(a, b, assumed)


def _region_model(
    plan: ProbePlan,
    side: int,
    nodes: list[Node],
    pair: Pair,
    inputs: dict[object, Value],
    assumed: list[Value],
) -> ModelProto:
    """One model's side of the region. Adds to `inputs` and `assumed`, which both sides share."""
    numbering, info = plan.diff.numbering[side], plan.infos[side]
    proto = ModelProto(ir_version=max(info.proto.ir_version, 4))
    proto.opset_import.extend(info.proto.opset_import)
    sources = (source for node in nodes for source in plan.diff.changed[node])
    pairs = {(s.b if side else s.a): s for s in sources if isinstance(s, Pair)}
    names: dict[Value, str] = {}

    def name_of(value: Value, depth: int) -> str:
        value = numbering.resolved(value)
        if value in names:
            return names[value]
        tensor = stored_tensor(value)
        if value in info.sizes and value.const_value is not None:
            tensor = from_array(value.const_value)
            assumed.append(value)
        if isinstance(tensor, TensorProto):
            proto.graph.initializer.append(tensor)
            proto.graph.initializer[-1].name = names[value] = f"v{len(names)}"
            return names[value]
        if value in info.data_dependent and info.dtype(value):
            shared = numbering.of[value] in plan.diff.numbering[1 - side].all
            key = numbering.of[value] if shared else pairs.get(value, value)
            inputs.setdefault(key, value)
            return f"x{list(inputs).index(key)}"
        node = value.producer
        if not node or value in info.data_dependent or node.op in READS_ONLY_SHAPE:
            raise _NotSeparableError
        copy(node, depth + 1)  # the runtime computes the constant, not the analysis
        return names[value]

    def copy(node: Node, depth: int) -> None:
        if node.subgraphs or depth > _MAX_NODES:
            raise _NotSeparableError
        read = [name_of(value, depth) if value else "" for value in node.inputs]
        names.update({value: f"v{len(names)}_{i}" for i, value in enumerate(node.outputs) if value})
        written = [names[value] if value else "" for value in node.outputs]
        added = proto.graph.node.add(op_type=node.op, input=read, output=written)
        added.domain = node.domain
        added.attribute.extend(node.proto.attribute)

    for node in sorted((node for node in nodes if node in info.order), key=info.order.__getitem__):
        copy(node, 0)
    result = name_of(pair.b if side else pair.a, 0)
    proto.graph.node.add(op_type="Identity", input=[result], output=["y"])
    proto.graph.output.add(name="y")
    return proto
