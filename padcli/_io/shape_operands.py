"""The operands whose contents shape inference reads, such as Reshape's shape.

Neither onnx nor ONNX Runtime reads them from external data: such a model does not load.
"""

from __future__ import annotations

from collections.abc import Iterable

from onnx import FunctionProto, GraphProto, ModelProto, NodeProto

from padcli._io.proto_walk import nodes_in
from padcli._io.utf8 import is_default_domain, text
from padcli._spec.traits import FIRST_SHAPE_OPERAND

Readers = dict[str, NodeProto]  # for a value's name, a node whose shape rule reads it

# Operators whose rule skips some of the inputs after FIRST_SHAPE_OPERAND.
_SLOTS = {"MaxUnpool": (), "MelWeightMatrix": (0, 1), "OneHot": (1,), "Pad": (1, 3), "STFT": (1, 3)}


def shape_operands(model: ModelProto) -> Readers:
    """By name, in the main graph, its subgraphs and the functions."""
    opset = next((i.version for i in model.opset_import if is_default_domain(i.domain)), 0)
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    found: dict[tuple[str, str, str], Readers] = {}

    def of_function(key: tuple[str, str, str]) -> Readers:
        if key not in found:
            found[key] = {}  # in case it calls itself
            found[key] = of_root(functions[key])
        return found[key]

    def of_root(root: GraphProto | FunctionProto) -> Readers:
        readers: Readers = {}
        copied_from: dict[str, str] = {}
        for node in nodes_in(root):
            slots: Iterable[int] = ()
            if functions and (key := (node.domain, node.op_type, node.overload)) in functions:
                inner = of_function(key)
                slots = [i for i, name in enumerate(functions[key].input) if text(name) in inner]
            elif node.op_type == "Identity" and node.input and node.output:
                copied_from[text(node.output[0])] = text(node.input[0])
            elif node.op_type in FIRST_SHAPE_OPERAND and is_default_domain(node.domain):
                slots = _slots_read(node, opset)
            readers.update((text(node.input[i]), node) for i in slots if i < len(node.input))
        # ONNX Runtime removes an Identity, and then infers shapes again.
        for name, node in list(readers.items()):
            while name in copied_from:
                name = copied_from.pop(name)
                readers.setdefault(name, node)
        return readers

    operands: Readers = {}
    for key, function in functions.items():
        parameters = set(map(text, function.input))
        operands.update(item for item in of_function(key).items() if item[0] not in parameters)
    return operands | of_root(model.graph)


def _slots_read(node: NodeProto, opset: int) -> Iterable[int]:
    op = node.op_type
    if op == "OneHot" and opset < 11:  # the rule checks that no index is negative
        return 0, 1
    if op == "Resize" and opset >= 11:
        return 2, 3
    return _SLOTS.get(op, range(FIRST_SHAPE_OPERAND[op], len(node.input)))
