"""Cut a changed part out of both models, to try it on inputs that the whole never gives it."""

from __future__ import annotations

from onnx import ModelProto, NodeProto, SparseTensorProto, TensorProto

from padcli._io.tensors import from_array
from padcli._ir.constants import stored_tensor
from padcli._ir.core import Node, Value
from padcli._ir.fact import tensor_type
from padcli._verify.diff.graph_diff import Pair
from padcli._verify.execute.probes import Plan

_MAX_NODES = 150


class _NotSeparableError(Exception):
    """The part reads something that cannot be made up, such as a size."""


def isolated(plan: Plan, witness: Pair) -> tuple[ModelProto, ModelProto] | None:
    """Two models with the same inputs, or None. Names are plain, so that like parts are equal."""
    part = plan.part_before(witness, _MAX_NODES)
    if len(part) >= _MAX_NODES or not witness.is_edge or any(node.subgraphs for node in part):
        return None
    inputs: dict[object, Value] = {}
    try:
        a, b = (_half(plan, side, part, witness, inputs) for side in (0, 1))
    except _NotSeparableError:
        return None
    for proto in (a, b):
        for index, value in enumerate(inputs.values()):
            dtype = plan.subject_of(value.graph).dtype(value)
            proto.graph.input.add(name=f"x{index}", type=tensor_type(dtype, value.shape).proto)
    return a, b


def _half(
    plan: Plan, side: int, part: list[Node], witness: Pair, inputs: dict[object, Value]
) -> ModelProto:
    prints, subject = plan.matching.prints[side], plan.subjects[side]
    proto = ModelProto(ir_version=max(subject.proto.ir_version, 4))
    proto.opset_import.extend(subject.proto.opset_import)
    sources = (source for node in part for source in plan.matching.changed[node])
    pairs = {(s.b if side else s.a): s for s in sources if isinstance(s, Pair)}
    names: dict[Value, str] = {}

    def name_of(value: Value) -> str:
        value = prints.resolved(value)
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
            or value not in subject.varying
            or not subject.dtype(value)
        ):
            raise _NotSeparableError
        shared = prints.of[value] in plan.matching.prints[1 - side].all
        key = prints.of[value] if shared else pairs.get(value, value)
        inputs.setdefault(key, value)
        return f"x{list(inputs).index(key)}"

    for node in sorted(
        (node for node in part if node in subject.order), key=subject.order.__getitem__
    ):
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
    result = name_of(witness.b if side else witness.a)
    proto.graph.node.add(op_type="Identity", input=[result], output=["y"])
    proto.graph.output.add(name="y")
    return proto
