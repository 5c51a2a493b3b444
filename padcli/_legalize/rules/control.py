"""If and the optional operators."""

from __future__ import annotations

from onnx import GraphProto, TensorProto

from padcli._ir.core import Node
from padcli._ir.fact import UNKNOWN, tensor_type
from padcli._legalize.down.registry import Outputs, downgrade
from padcli._legalize.down.writer import Writer
from padcli._legalize.refusals import CannotConvertError


@downgrade("If", below=11)
def if_11_1(b: Writer, node: Node) -> None:
    """Both branches must give the same shapes."""
    if len(node.subgraphs) < 2:  # a branch is an attribute of its function, and not yet known
        return
    for one, other in zip(*(body.outputs for body in node.subgraphs), strict=False):
        if one.shape is None or other.shape is None:
            continue
        sizes = zip(one.shape, other.shape, strict=False)
        if one.rank != other.rank or any(None not in pair and len(set(pair)) > 1 for pair in sizes):
            raise CannotConvertError("its branches must give the same shapes before opset 11")


def declare_ranks_in_scan(node: Node) -> None:
    """ONNX Runtime needs the ranks of the body's results, and infers fewer from old operators."""
    if node.opset < 9 or node.has_reference or len(node.subgraphs) != 1:
        return
    body, states = node.subgraphs[0], node.inputs[: len(node.inputs) - node.get("num_scan_inputs")]
    assert isinstance(body.proto, GraphProto)
    for infos, values in ((body.proto.input, body.inputs), (body.proto.output, body.outputs)):
        for info, value in zip(infos, [*states, *values[len(states) :]], strict=False):
            is_open = not info.type.tensor_type.HasField("shape")
            if is_open and value is not None and value.rank is not None:
                info.type.CopyFrom(tensor_type(value.dtype, (None,) * value.rank).proto)


@downgrade("OptionalGetElement OptionalHasElement", below=18)
def optional_18_15(b: Writer, node: Node) -> Outputs:
    """On a value that is not optional, the answer is known."""
    x = node.input(0)
    if x is not None and x.fact is UNKNOWN:
        raise CannotConvertError("it is unknown whether its input is optional")
    if x is not None and x.fact.proto.HasField("optional_type"):
        return None
    return x if node.op == "OptionalGetElement" else b.scalar(x is not None, TensorProto.BOOL)
