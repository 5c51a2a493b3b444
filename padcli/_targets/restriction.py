"""One thing that a runtime does not take: an operator, or the operator under some conditions."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from padcli._ir.attributes import attribute_value
from padcli._ir.constants import is_constant
from padcli._ir.core import Node, Value
from padcli._spec.causes import FORM, KERNEL, OPERATOR, RANK, Cause
from padcli._spec.dtypes import dtype_name
from padcli._spec.schemas import schema_at
from padcli._spec.traits import DATA_INPUT, MAY_BE_RANDOM, READS_ONLY_SHAPE
from padcli._spec.versions import version_at
from padcli._targets.forms import has_form

# What a list holds on every axis when it is absent. Schemas give no default for these.
_NEUTRAL_ELEMENT = {"dilations": 1, "strides": 1, "pads": 0, "output_padding": 0}


@dataclass(frozen=True)
class Restriction:
    """It applies to a node that meets all of its conditions. A list is met by any one item."""

    versions: tuple[int, ...] = ()
    # True stands for any value but the default.
    attributes: Mapping[str, tuple[Any, ...] | bool] = field(default_factory=dict)
    dtypes: tuple[str, ...] = ()  # of the data
    ranks: tuple[int, ...] = ()  # of the data
    given: tuple[str, ...] = ()  # optional inputs or outputs that are there
    computed: tuple[str, ...] = ()  # inputs that are not constant
    data_dependent: tuple[str, ...] = ()  # inputs that follow from more than sizes and constants
    constant: tuple[str, ...] = ()
    form: str = ""  # a key of FORMS
    fault: str = ""  # what the runtime does, if it does not simply refuse the node

    @property
    def cause(self) -> Cause:
        if self.dtypes:
            return KERNEL
        if self.ranks:
            return RANK
        return FORM if any(self._conditions()) else OPERATOR

    def applies_to(self, node: Node, opset: int) -> bool:
        """In a model of that opset."""
        if self.versions and version_at(node.op, opset) not in self.versions:
            return False
        data = data_of(node)
        if self.dtypes and not (data and dtype_name(data.dtype) in self.dtypes):
            return False
        if self.ranks and not (data and data.rank in self.ranks):
            return False
        if self.given and not any(_operands(node, self.given)):
            return False
        if self.computed and all(map(is_constant, _operands(node, self.computed))):
            return False
        variable = _operands(node, self.data_dependent)
        if self.data_dependent and not any(map(depends_on_data, variable)):
            return False
        if self.constant and not any(map(is_constant, _operands(node, self.constant))):
            return False
        if self.form and not has_form(node, self.form):
            return False
        return all(_has_value(node, *item) for item in self.attributes.items())

    def describe(self, op: str) -> str:
        """Such as `Pad with mode reflect or edge, at rank 3`."""
        versions = f"-{_either(self.versions)}" if self.versions else ""
        return f"{op}{versions} {', '.join(self._conditions())}".rstrip()

    def _conditions(self) -> Iterator[str]:
        for name, values in self.attributes.items():
            yield f"with {name}" if isinstance(values, bool) else f"with {name} {_either(values)}"
        for words, items in (
            ("with", self.given),
            ("with computed", self.computed),
            ("with data-dependent", self.data_dependent),
            ("with constant", self.constant),
            ("with", (self.form,) if self.form else ()),
            ("on", self.dtypes),
            ("at rank", self.ranks),
        ):
            if items:
                yield f"{words} {_either(items)}"


def data_of(node: Node) -> Value | None:
    """The operand whose dtype and rank are the node's: as a rule, the first."""
    return node.input(DATA_INPUT.get(node.op, 0))


def depends_on_data(value: Value) -> bool:
    """Whether fixed sizes would still leave it to be computed at run time."""
    pending, seen = [value], {value}
    while pending:
        current = pending.pop()
        node = current.producer
        if is_constant(current) or (node and node.standard_op in READS_ONLY_SHAPE):
            continue
        if node is None or node.subgraphs or node.op in MAY_BE_RANDOM:
            return True
        unseen = {each for each in node.inputs if each} - seen
        seen |= unseen
        pending += unseen
    return False


def _either(items: tuple[Any, ...]) -> str:
    return " or ".join(map(str, items))


@functools.cache
def formal_names(op: str, opset: int) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names that the specification gives an operator's inputs, and its outputs."""
    schema = schema_at("", op, opset)
    if schema is None:
        return (), ()
    return tuple(i.name for i in schema.inputs), tuple(o.name for o in schema.outputs)


def _operands(node: Node, names: tuple[str, ...]) -> Iterator[Value]:
    """The inputs and outputs of those names. The last name of each may stand for several."""
    for values, formals in zip(
        (node.inputs, node.outputs), formal_names(node.op, node.opset), strict=True
    ):
        for index, value in enumerate(values if formals else ()):
            if value is not None and formals[min(index, len(formals) - 1)] in names:
                yield value


def _has_value(node: Node, name: str, values: tuple[Any, ...] | bool) -> bool:
    schema = node.schema
    formal = schema.attributes.get(name) if schema else None
    default = (
        attribute_value(formal.default_value) if formal and formal.default_value.type else None
    )
    value = node.get(name, default)
    if not isinstance(values, bool):
        return (dtype_name(value) if name == "to" else value) in values
    if name in _NEUTRAL_ELEMENT:
        return any(element != _NEUTRAL_ELEMENT[name] for element in value or ())
    return bool(value != default)
