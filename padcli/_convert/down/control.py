"""Control flow, optionals and recurrent layers."""

from __future__ import annotations

from onnx import GraphProto, TensorProto

from padcli._convert.down.facts import counted_from_front, need_rank
from padcli._convert.down.registry import Result, adapter
from padcli._convert.down.writer import Writer
from padcli._convert.refusals import CannotConvertError
from padcli._ir.core import Node, Value
from padcli._ir.fact import UNKNOWN, tensor_type

_SWAP = [1, 0, 2]


@adapter("If", 11)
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


@adapter("Scan", 11)
def scan_11_9(b: Writer, node: Node) -> None:
    """Negative axes are counted from the front."""
    states = len(node.inputs) - node.get("num_scan_inputs")
    for name, values, added in (
        ("scan_input_axes", node.inputs[states:], 0),
        ("scan_output_axes", node.subgraphs[0].outputs[states:], 1),
    ):
        if min(axes := node.get(name, ()), default=0) < 0:
            front = [
                axis if axis >= 0 else counted_from_front(axis, need_rank(value) + added)
                for axis, value in zip(axes, values, strict=False)
            ]
            b.set(**{name: front})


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


@adapter("Scan", 9)
def scan_9_8(b: Writer, node: Node) -> None:
    """Refused, since version 8 scans a batch."""
    raise CannotConvertError("version 8 is another operator, which scans a batch")


@adapter("OptionalGetElement OptionalHasElement", 18)
def optional_18_15(b: Writer, node: Node) -> Result:
    """On a value that is not optional, the answer is known."""
    x = node.input(0)
    if x is not None and x.fact is UNKNOWN:
        raise CannotConvertError("it is unknown whether its input is optional")
    if x is not None and x.fact.proto.HasField("optional_type"):
        return None
    return x if node.op == "OptionalGetElement" else b.scalar(x is not None, TensorProto.BOOL)


@adapter("GRU LSTM RNN", 14)
def recurrent_14_7(b: Writer, node: Node) -> Result:
    """The layout with the batch first becomes Transposes."""
    if not b.take("layout", 0):
        return None

    def swapped(value: Value | None, order: list[int] = _SWAP) -> Value | None:
        return value and b.add("Transpose", value, perm=order)

    y, *states = b.again(*(swapped(v) if i in (0, 5, 6) else v for i, v in enumerate(node.inputs)))
    return swapped(y, [2, 0, 1, 3]), *map(swapped, states)
