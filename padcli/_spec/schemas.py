"""Operator schemas of the installed onnx."""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

from onnx import defs

T = TypeVar("T")


@functools.cache
def schema_at(domain: str, op: str, opset: int) -> defs.OpSchema | None:
    """The newest version of an operator that is not above `opset`."""
    if not (domain + op).isascii() or not 0 < opset < 2**31:
        return None
    try:
        return defs.get_schema(op, opset, domain)
    except defs.SchemaError:
        return None


class Formal(NamedTuple):
    """An input or an output, as one version of an operator defines it."""

    type_variable: str  # formals that share one have the same type; empty if they need not
    types: frozenset[str]


class Signature(NamedTuple):
    """A schema as plain data, which is much faster to read."""

    attributes: frozenset[str]
    required_attributes: tuple[str, ...]
    inputs: tuple[Formal, ...]
    outputs: tuple[Formal, ...]
    input_counts: range
    output_counts: range
    required_inputs: tuple[int, ...]

    def pair_up(
        self, inputs: Sequence[T | None], outputs: Sequence[T | None]
    ) -> Iterator[tuple[T, Formal]]:
        """Each input and output that is present, with its formal. The last one may be variadic."""
        for values, formals in ((inputs, self.inputs), (outputs, self.outputs)):
            for index, value in enumerate(values if formals else ()):
                if value is not None:
                    yield value, formals[min(index, len(formals) - 1)]


@functools.cache
def signature_at(op: str, opset: int, domain: str = "") -> Signature | None:
    schema = schema_at(domain, op, opset)
    if schema is None:
        return None
    single = defs.OpSchema.FormalParameterOption.Single
    return Signature(
        frozenset(schema.attributes),
        tuple(sorted(name for name, formal in schema.attributes.items() if formal.required)),
        tuple(map(_formal, schema.inputs)),
        tuple(map(_formal, schema.outputs)),
        range(schema.min_input, schema.max_input + 1),
        range(schema.min_output, schema.max_output + 1),
        tuple(index for index, formal in enumerate(schema.inputs) if formal.option == single),
    )


def _formal(parameter: defs.OpSchema.FormalParameter) -> Formal:
    type_variable = parameter.type_str if parameter.is_homogeneous else ""
    return Formal(type_variable, frozenset(parameter.types))
