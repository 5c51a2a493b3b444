"""What a target file says of a runtime. docs/target-files.md describes the format."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

from padcli._ir.core import Node
from padcli._spec.causes import KERNEL, OPERATOR, RANK, Cause
from padcli._spec.dtypes import dtype_name
from padcli._spec.versions import VERSIONS
from padcli._targets.restriction import Restriction, data_of

_QUANTIZERS = ("DynamicQuantizeLinear", "QuantizeLinear")  # it is their result that is narrow


class Objection(NamedTuple):
    """What a runtime has against a node."""

    cause: Cause
    form: str  # such as "Pad with mode wrap"
    fault: str = ""


@dataclass(frozen=True, eq=False)
class Profile:
    """The models that one release of a runtime or toolkit takes."""

    name: str  # such as opencv@4.10
    opset: int  # the highest
    ir_version: int | None = None  # the highest
    min_opset: int = 1
    domains: Mapping[str, int] = field(default_factory=dict)  # the highest opset of others
    runtime: str = ""  # the --runtime that can run it, if there is one
    version: str = ""  # of that runtime, or the start of it
    source: str = ""  # how the facts were obtained
    measured: bool = False
    static_shapes: bool = False  # every input size must be fixed
    functions: bool = True  # it reads local functions
    max_rank: int | None = None
    unsupported_dtypes: tuple[str, ...] = ()  # of any node's data; a Cast may still convert them
    operators: tuple[str, ...] = ()  # if any are listed, it has no other standard one
    extra_operators: tuple[str, ...] = ()  # patterns for those it has beyond the default domain's
    unsupported: Mapping[str, tuple[Restriction, ...]] = field(default_factory=dict)

    def has_extra_operator(self, op: str) -> bool:
        return any(fnmatchcase(op, pattern) for pattern in self.extra_operators)

    def lacks_operator(self, op: str) -> bool:
        """In every version and form."""
        if op not in VERSIONS and not self.has_extra_operator(op):
            return True
        if op in VERSIONS and self.operators and op not in (*self.operators, "Constant"):
            return True
        return Restriction() in self.unsupported.get(op, ())

    def looks_at_facts(self, op: str) -> bool:
        return op in self.unsupported or self.max_rank is not None or bool(self.unsupported_dtypes)

    def objection_to(self, node: Node, opset: int) -> Objection | None:
        """What keeps the runtime from taking a node in a model of that opset."""
        op = node.qualified_op
        if self.lacks_operator(op):
            return Objection(OPERATOR, op)
        for restriction in self.unsupported.get(op, ()):
            if restriction.applies_to(node, opset):
                return Objection(restriction.cause, restriction.describe(op), restriction.fault)
        ranks = (value.rank or 0 for value in (*node.inputs, *node.outputs) if value)
        if self.max_rank is not None and max(ranks, default=0) > self.max_rank:
            return Objection(RANK, f"{op} above rank {self.max_rank}")
        data = node.outputs[0] if op in _QUANTIZERS else data_of(node)
        if data and dtype_name(data.dtype) in self.unsupported_dtypes and op != "Cast":
            return Objection(KERNEL, f"{op} on {dtype_name(data.dtype)}")
        return None


def is_standard(node: Node) -> bool:
    """ONNX Runtime keeps some operators of its own in the default domain."""
    op = node.standard_op
    return op in VERSIONS and not (op == "LayerNormalization" and node.opset < VERSIONS[op][0])
