"""Stop a run before an old ONNX Runtime computes a wrong `wrap` Pad.

Up to release 1.30 that kernel reads outside the tensor when a leading pad is longer than its axis
(tests/runtimes/test_installed.py shows it). Both may be known only at run time, so the check is
made of nodes: a Gather that fails, and whose name the runtime then reports.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

from padcli._io.proto_walk import subgraphs_of
from padcli._io.utf8 import is_default_domain, set_text, text

GUARD = "padcli_wrap_guard"
_FIRST_RIGHT_RELEASE, _FIRST_WRAP_OPSET = (1, 31), 19
_NODES = """guard () => () {{
    zero = Constant <value_int = 0> ()
    one = Constant <value_int = 1> ()
    two = Constant <value_ints = [2]> ()
    first = Constant <value_ints = [0]> ()
    shape = Shape(data)
    sizes = {sizes}
    count = Shape(sizes)
    rows = Concat <axis = 0> (two, count)
    amounts = Reshape <allowzero = 1> (pads, rows)
    crops = Min(amounts, zero)
    cropped = ReduceSum <keepdims = 0> (crops, first)
    kept = Add(sizes, cropped)
    length = Max(kept, one)
    leading = Gather(amounts, zero)
    is_longer = Greater(leading, length)
    flags = Cast <to = 7> (is_longer)
    index = ReduceSum <keepdims = 0> (flags)
    only = Unsqueeze(pads, first)
    guarded = Gather(only, index)
}}"""


def wraps_wrongly(version: str) -> bool:
    return tuple(map(int, re.findall(r"\d+", version)[:2])) < _FIRST_RIGHT_RELEASE


def guarded(model: bytes) -> bytes:
    if b"wrap" not in model:
        return model
    proto, numbers = ModelProto.FromString(model), itertools.count()
    owners: list[tuple[ModelProto | FunctionProto, GraphProto | FunctionProto]]
    owners = [(proto, proto.graph), *((function, function) for function in proto.functions)]
    for owner, graph in owners:
        opsets = [each.version for each in owner.opset_import if is_default_domain(each.domain)]
        if max(opsets, default=0) >= _FIRST_WRAP_OPSET:
            _guard_graph(graph, numbers)
    return proto.SerializeToString()


def _guard_graph(graph: GraphProto | FunctionProto, numbers: Iterator[int]) -> None:
    nodes = []
    for node in graph.node[:]:
        for attribute in node.attribute:
            for subgraph in subgraphs_of(attribute):
                _guard_graph(subgraph, numbers)
        is_pad = node.op_type == "Pad" and is_default_domain(node.domain)
        if is_pad and any(a.name == "mode" and a.s == b"wrap" for a in node.attribute):
            nodes += _guard_nodes(node, f"{GUARD}_{next(numbers)}")
        nodes.append(node)
    if len(nodes) > len(graph.node):
        del graph.node[:]
        graph.node.extend(nodes)


def _guard_nodes(pad: NodeProto, prefix: str) -> list[NodeProto]:
    """Also makes the Pad read its amounts from them."""
    from onnx import parser

    inputs = [text(name) for name in pad.input]
    outer = dict(zip(("data", "pads", "fill", "axes"), inputs, strict=False))
    sizes = "Gather(shape, axes)" if outer.get("axes") else "Identity(shape)"
    nodes = parser.parse_graph(_NODES.format(sizes=sizes)).node[:]
    for node in nodes:
        set_text(node, "input", [outer.get(name, f"{prefix}_{name}") for name in node.input])
        node.output[0] = f"{prefix}_{node.output[0]}"
    nodes[-1].name = prefix
    inputs[1] = nodes[-1].output[0]
    set_text(pad, "input", inputs)
    return nodes
