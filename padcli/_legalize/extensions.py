"""Expansions of operators outside ONNX. No schema checks such a node, so its rule does."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping

from onnx import AttributeProto

from padcli._ir.core import Node, Value
from padcli._rewrite.rewriter import Rewriter
from padcli._rewrite.rule import CannotConvertError, Outputs, Register, Rewrite, expansion
from padcli._spec.caveats import Caveat

INT, INTS = AttributeProto.INT, AttributeProto.INTS
FLOAT, FLOATS = AttributeProto.FLOAT, AttributeProto.FLOATS
STRING, STRINGS = AttributeProto.STRING, AttributeProto.STRINGS

CONV_ATTRIBUTES = {
    **dict.fromkeys(("dilations", "kernel_shape", "pads", "strides"), INTS),
    "auto_pad": STRING,
    "group": INT,
}


def extension(
    ops: str,
    inputs: str,
    attributes: Mapping[str, int] | None = None,
    *,
    domain: str = "com.microsoft",
    caveats: Collection[Caveat] = (),
) -> Register:
    """Register an expansion, which then gets only nodes of the form that it knows.

    `inputs` names them in order: `bias?` is optional, and a last `...` stands for any number more.
    A later ONNX Runtime may add inputs and attributes, which must not be ignored. The rule must
    return a value for each output that is used.
    """
    qualified = " ".join(f"{domain}.{op}" if domain else op for op in ops.split())

    def register(rewrite: Rewrite) -> Rewrite:
        @functools.wraps(rewrite)
        def checked(b: Rewriter, node: Node) -> Outputs:
            _check_inputs(node, inputs.split())
            _check_attributes(node, attributes or {})
            if not node.outputs:
                raise CannotConvertError("it has no output")
            results = rewrite(b, node)
            if node.is_alive:
                _check_outputs(node, results)
            return results

        expansion(qualified, caveats=caveats)(checked)
        return rewrite

    return register


def _check_inputs(node: Node, names: list[str]) -> None:
    for index, name in enumerate(names):
        if node.input(index) is None and not name.endswith(("?", "...")):
            raise CannotConvertError(f"it lacks its input {name}")
    extra = [index for index, value in enumerate(node.inputs) if value and index >= len(names)]
    if extra and names[-1] != "...":
        raise CannotConvertError(f"padcli has no rule for its input number {extra[0] + 1}")


def _check_attributes(node: Node, kinds: Mapping[str, int]) -> None:
    for name, attribute in node.attributes.items():
        if name not in kinds:
            raise CannotConvertError(f"padcli has no rule for its attribute {name}")
        if attribute.type != kinds[name]:
            wanted = AttributeProto.AttributeType.Name(kinds[name]).lower()
            raise CannotConvertError(f"its attribute {name} is not of type {wanted}")


def _check_outputs(node: Node, results: Outputs) -> None:
    given = list(results) if isinstance(results, list | tuple) else [results]
    for index, value in enumerate(node.outputs):
        if value and value.is_used and (index >= len(given) or given[index] is None):
            raise CannotConvertError(f"padcli has no rule for its output number {index + 1}")


def require_default(node: Node, **defaults: object) -> None:
    """For attributes that exporters write out, but whose other values have no rule."""
    for name, default in defaults.items():
        if node.get(name, default) != default:
            raise CannotConvertError(f"padcli has no rule for its {name} {node.get(name)}")


def check_rank(value: Value | None, *ranks: int) -> None:
    """Refuse an input that is known to have another rank: the model is invalid."""
    if value is not None and value.rank not in (None, *ranks):
        wanted = " or ".join(map(str, ranks))
        raise CannotConvertError(f"one of its inputs has rank {value.rank}, not {wanted}")


def positive_attribute(node: Node, name: str, default: int = 0) -> int:
    number: int = node.get(name, default)
    if number <= 0:
        raise CannotConvertError(f"its {name} is not a positive number")
    return number
