"""Say why each Pad, CenterCropPad and Cast is still there, and which flag would change that."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from padcli._fold.input_dependence import Dependence, InputDependence
from padcli._fold.pads import amount_inputs
from padcli._fold.state import FOLDED_OP_OF, Fold, Reason
from padcli._fold.validate import cast_to
from padcli._ir.constants import is_constant
from padcli._ir.core import Node, Value
from padcli._ir.node_groups import Remark, group_remarks
from padcli._spec.dtypes import dtype_name
from padcli.reports import NodeGroup

Remaining = tuple[str, Reason, str]  # the operator, why it stays, and the node's label
_MAX_NAMED = 4


def explain(fold: Fold) -> Iterator[Remaining]:
    explainer = _Explainer(fold)
    for node in fold.root.all_nodes():
        if node.op in FOLDED_OP_OF and node.standard_op:
            yield node.op, explainer.reason(node), node.label
        elif fold.simplify and node in fold.reasons:  # a constant node that could not be folded
            yield node.op, fold.reasons[node], node.label


def grouped(left: list[Remaining]) -> tuple[NodeGroup, ...]:
    """The largest group first."""
    growths: dict[tuple[str, str], int] = {}  # the cap that would let all of a group fold
    for op, reason, _ in left:
        growths[op, reason.text] = max(growths.get((op, reason.text), 0), reason.growth)
    remarks = []
    for op, reason, label in left:
        growth = growths[op, reason.text]
        hint = f"raise the cap with --max-growth {growth}" if growth else reason.hint
        remarks.append(Remark(op, label, reason.text, hint))
    return tuple(sorted(group_remarks(remarks), key=lambda group: -len(group.nodes)))


class _Explainer:
    """Finds the reason for each node that a fold has left."""

    def __init__(self, fold: Fold) -> None:
        self.fold = fold
        self.examined = set(fold.remaining)

    @functools.cached_property
    def dependences(self) -> InputDependence:
        return InputDependence(self.fold.root)

    def reason(self, node: Node) -> Reason:
        folded_op = FOLDED_OP_OF[node.op]
        if folded_op not in self.fold.ops:
            return Reason(f"--ops leaves out {folded_op}", f"add {folded_op} to --ops")
        if node in self.fold.reasons:
            return self.fold.reasons[node]
        if node not in self.examined:
            if node.has_reference:
                return Reason("an attribute differs by call of its function")
            return Reason("its attributes or inputs are not those of its opset")
        if folded_op != "Cast" and len(node.inputs) > 1:
            computed = [value for value in amount_inputs(node) if not is_constant(value)]
            if computed:
                return _depends("amounts depend on", self.dependences.of(computed))
        data = node.operand(0)
        if data.is_input and data.initializer is not None:
            return _depends("its data is", [Dependence(data)])
        if (data.producer is None or data.producer.op == "Constant") and is_constant(data):
            if folded_op == "Cast":
                return Reason("the type to convert to is unknown")
            return Reason("its fill is computed at run time")
        return self._cast_reason(node) if folded_op == "Cast" else _RUN_TIME_DATA

    def _cast_reason(self, node: Node) -> Reason:
        data, to = node.operand(0), cast_to(node)
        if not data.dtype or not to:
            return Reason("inference does not prove the types that it converts between")
        # Tracing takes a pass over the graph, so only a value as small as a shape gets one.
        if data.shape in ((), *((length,) for length in range(9))):
            dependences = self.dependences.of([data])
            if dependences and all(_is_pinnable(dependence) for dependence in dependences):
                return _depends("its input depends on", dependences)
        return Reason(
            f"it converts run-time data from {dtype_name(data.dtype)} to {dtype_name(to)}"
        )


_RUN_TIME_DATA = Reason("its data is computed at run time")


def _is_pinnable(dependence: Dependence) -> bool:
    return dependence.axis is not None or dependence.is_rank


def _depends(start: str, dependences: list[Dependence]) -> Reason:
    beyond_pins = [dependence for dependence in dependences if not _is_pinnable(dependence)]
    if beyond_pins or not dependences:
        value = next((dependence.value for dependence in beyond_pins if dependence.value), None)
        if value is None:
            unproven = "a size that inference does not prove" if dependences else "a run-time value"
            return Reason(f"{start} {unproven}")
        if not value.graph.is_main:
            return Reason(
                f"{start} a parameter of its {'body' if value.graph.owner else 'function'}"
            )
        if value.initializer is not None:
            return Reason(
                f"{start} an initializer that the caller may override",
                "take it out of the graph's inputs to make it constant",
            )
        return Reason(f"{start} the values of input {value.name}")
    by_input: dict[Value, list[Dependence]] = {}
    for dependence in dependences[:_MAX_NAMED]:
        assert dependence.value is not None
        by_input.setdefault(dependence.value, []).append(dependence)
    named = " and ".join(_describe(value, group) for value, group in by_input.items())
    flags = " ".join(flag for value, group in by_input.items() for flag in _flags(value, group))
    if len(dependences) > _MAX_NAMED:
        named, flags = f"{named}, and more", f"{flags} ..."
    pronoun = "it" if len(dependences) == 1 else "them"
    return Reason(f"{start} {named}", f"pin {pronoun} with {flags}")


def _labels(value: Value, dependences: list[Dependence]) -> list[str | int]:
    dims = value.fact.dims or ()
    axes = [dependence.axis for dependence in dependences if dependence.axis is not None]
    return [size if isinstance(size := dims[axis], str) else axis for axis in axes]


def _describe(value: Value, dependences: list[Dependence]) -> str:
    labels = _labels(value, dependences)
    if not labels:
        return f"the shape of input {value.name}"
    listed = ", ".join(map(str, labels))
    noun = "dimension" if len(labels) == 1 else "dimensions"
    return f"{noun} {listed} of input {value.name}"


def _flags(value: Value, dependences: list[Dependence]) -> list[str]:
    labels = _labels(value, dependences)
    if labels and all(isinstance(label, str) and label != "?" for label in labels):
        return [f"--dim {label}=N" for label in labels]
    sizes = ["N", "..."] if value.shape is None else ["N" if s is None else s for s in value.shape]
    return [f"--input-shape {value.name}:{','.join(map(str, sizes))}"]
