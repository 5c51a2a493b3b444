"""Cut a changed region out of both models, to try it on inputs that no whole run gives it."""

from __future__ import annotations

from onnx import ModelProto, NodeProto, SparseTensorProto, TensorProto

from padcli._io.tensors import from_array
from padcli._ir.constants import stored_tensor
from padcli._ir.core import Node, Value
from padcli._ir.fact import tensor_type
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.probes import ProbePlan

_MAX_NODES = 150


class _NotSeparableError(Exception):
    """The region reads something that cannot be made up, such as a size."""


def extract_region(plan: ProbePlan, pair: Pair) -> tuple[ModelProto, ModelProto] | None:
    """Two models with the same inputs, or None. Values are renamed, so that repeats share a run."""
    region = plan.region_before(pair, _MAX_NODES)
    if (
        len(region) >= _MAX_NODES
        or not pair.is_region_output
        or any(node.subgraphs for node in region)
    ):
        return None
    inputs: dict[object, Value] = {}
    try:
        a, b = (_region_model(plan, side, region, pair, inputs) for side in (0, 1))
    except _NotSeparableError:
        return None
    for proto in (a, b):
        for index, value in enumerate(inputs.values()):
            dtype = plan.info_of(value.graph).dtype(value)
            proto.graph.input.add(name=f"x{index}", type=tensor_type(dtype, value.shape).proto)
    return a, b


def _region_model(
    plan: ProbePlan, side: int, region: list[Node], pair: Pair, inputs: dict[object, Value]
) -> ModelProto:
    numbering, info = plan.diff.numbering[side], plan.infos[side]
    proto = ModelProto(ir_version=max(info.proto.ir_version, 4))
    proto.opset_import.extend(info.proto.opset_import)
    sources = (source for node in region for source in plan.diff.changed[node])
    pairs = {(s.b if side else s.a): s for s in sources if isinstance(s, Pair)}
    names: dict[Value, str] = {}

    def name_of(value: Value) -> str:
        value = numbering.resolved(value)
        if value in names:
            return names[value]
        tensor = (
            stored_tensor(value) if value.const_value is None else from_array(value.const_value)
        )
        if isinstance(tensor, TensorProto):
            proto.graph.initializer.append(tensor)
            proto.graph.initializer[-1].name = names[value] = f"v{len(names)}"
            return names[value]
        if (
            isinstance(tensor, SparseTensorProto)
            or value not in info.data_dependent
            or not info.dtype(value)
        ):
            raise _NotSeparableError
        shared = numbering.of[value] in plan.diff.numbering[1 - side].all
        key = numbering.of[value] if shared else pairs.get(value, value)
        inputs.setdefault(key, value)
        return f"x{list(inputs).index(key)}"

    for node in sorted((node for node in region if node in info.order), key=info.order.__getitem__):
        read = [name_of(value) if value else "" for value in node.inputs]
        names |= {value: f"v{len(names)}_{i}" for i, value in enumerate(node.outputs) if value}
        written = [names[value] if value else "" for value in node.outputs]
        proto.graph.node.append(
            NodeProto(
                op_type=node.op,
                domain=node.domain,
                input=read,
                output=written,
                attribute=node.proto.attribute,
            )
        )
    result = name_of(pair.b if side else pair.a)
    proto.graph.node.add(op_type="Identity", input=[result], output=["y"])
    proto.graph.output.add(name="y")
    return proto
