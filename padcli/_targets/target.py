"""Whether a node is legal at a target. The checker and new runtimes let more by than old ones."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from padcli._ir.attributes import UnboundAttributeError
from padcli._ir.core import Node
from padcli._ir.fact import UNKNOWN, type_string
from padcli._spec.causes import DTYPE, NEGATIVE_AXIS, OPERATOR, SIGNATURE, Cause
from padcli._spec.schemas import Signature, signature_at
from padcli._spec.traits import ALWAYS_TOOK_NEGATIVE_AXIS
from padcli._spec.version_table import OPSETS_OF_MODE
from padcli._spec.versions import VERSIONS, least_ir_version
from padcli._targets.onnxruntime import lacks_kernel_for_dtype
from padcli._targets.profile import Profile, is_standard

_AXIS_ATTRIBUTES = ("axis", "axes", "scan_input_axes", "scan_output_axes")


class Illegal(NamedTuple):
    """Why a target does not take a node."""

    cause: Cause
    reason: str
    next_opset: int = 0  # no opset between the target's and this one would help; 0 if not known
    is_tolerable: bool = False  # the node is valid ONNX, so it stays if no rule applies
    form: str = ""  # what the runtime or the user rules out, if the opset allows the node

    @property
    def is_restriction(self) -> bool:
        return bool(self.form)


@dataclass(frozen=True)
class Target:
    """What the result of a conversion must keep to."""

    opset: int
    max_ir_version: int | None = None
    profile: Profile | None = None  # of the runtime, if one is named
    lowered: frozenset[str] = frozenset()  # operators that the user wants gone

    @classmethod
    def for_opset(cls, opset: int, max_ir_version: int | None = None) -> Target:
        return cls(opset, max_ir_version)

    @property
    def name(self) -> str:
        return self.profile.name if self.profile else f"opset {self.opset}"

    @property
    def ir_version(self) -> int:
        """The highest that the target is known to read."""
        return self.max_ir_version or least_ir_version(self.opset)

    @property
    def is_restricted(self) -> bool:
        """Whether it takes less than its opset defines."""
        return bool(self.profile or self.lowered)

    def lacks_operator(self, op: str) -> bool:
        """In every form, so that no version step is worth taking."""
        if op in self.lowered or self.opset < VERSIONS[op][0]:
            return True
        return self.profile is not None and self.profile.lacks_operator(op)

    def has_illegal_axis(self, node: Node) -> bool:
        """Exporters wrote negative axes before opset 11 allowed them."""
        if self.opset >= 11 or node.op in ALWAYS_TOOK_NEGATIVE_AXIS:
            return False
        given = (node.attributes[name] for name in _AXIS_ATTRIBUTES if name in node.attributes)
        return any(min([attribute.i, *attribute.ints]) < 0 for attribute in given)

    def why_illegal(self, node: Node) -> Illegal | None:
        """For a node that has taken its version steps. May raise UnboundAttributeError."""
        if not is_standard(node):
            return self.why_unsupported(node) if self.profile else self._why_not_onnx(node)
        invalid = self._why_invalid(node)
        if invalid and invalid.cause in (OPERATOR, NEGATIVE_AXIS):
            return invalid
        return self.why_unsupported(node) or invalid

    def why_unsupported(self, node: Node) -> Illegal | None:
        """What the runtime or the user has against a node, though its opset allows it."""
        if not self.is_restricted or node.callee:
            return None
        if node.qualified_op in self.lowered:
            return Illegal(OPERATOR, "--lower names it", form=node.qualified_op)
        if self.profile and (objection := self.profile.objection_to(node, self.opset)):
            cause, form, fault = objection
            verb = f"has a fault ({fault}) in" if fault else "lacks"
            return Illegal(cause, f"{self.name} {verb} {form}", form=form)
        return None

    def may_be_unsupported(self, node: Node) -> bool:
        """True too where that turns on an attribute which a function's caller gives."""
        try:
            return self.why_unsupported(node) is not None
        except UnboundAttributeError:
            return True

    def _why_not_onnx(self, node: Node) -> Illegal | None:
        """An opset says nothing of other domains, but it lists all of the default one."""
        if node.standard_op:
            return Illegal(OPERATOR, f"ONNX has no such operator at opset {node.opset}", node.opset)
        return self.why_unsupported(node)

    def _why_invalid(self, node: Node) -> Illegal | None:
        versions = VERSIONS[node.op]
        if self.opset < versions[0]:
            return Illegal(OPERATOR, f"the operator arrives at opset {versions[0]}", versions[0])
        if self.has_illegal_axis(node):
            return Illegal(NEGATIVE_AXIS, f"opset {self.opset} has no negative axes")
        signature = signature_at(node.op, self.opset)
        if signature is None:
            return Illegal(SIGNATURE, "the installed onnx lacks the operator")
        if problem := self._signature_problem(node, signature):
            return Illegal(SIGNATURE, f"opset {self.opset} {problem}")
        problem = self._dtype_problem(node, signature)
        if problem is None and not lacks_kernel_for_dtype(node, self.opset):
            return None
        # A fallback may also start to work where Cast gains a dtype.
        later = [version for version in (*versions, *VERSIONS["Cast"]) if version > self.opset]
        return Illegal(DTYPE, problem or "", min(later, default=0), is_tolerable=problem is None)

    def _signature_problem(self, node: Node, signature: Signature) -> str | None:
        for name in node.attributes:
            if name not in signature.attributes and not name.startswith("__"):
                return f"has no attribute {name}"
            modes = OPSETS_OF_MODE.get((node.op, name))
            if modes and self.opset not in modes.get(node.get(name), [self.opset]):
                return f"has no {name} {node.get(name)}"
        for name in signature.required_attributes:
            if name not in node.attributes:
                return f"requires the attribute {name}"
        lacks_input = any(node.input(index) is None for index in signature.required_inputs)
        if lacks_input or len(node.inputs) not in signature.input_counts:
            return "does not take this set of inputs"
        if len(node.outputs) not in signature.output_counts:
            return "does not give this set of outputs"
        return None

    def _dtype_problem(self, node: Node, signature: Signature) -> str | None:
        bound: dict[str, str] = {}
        for value, formal in signature.pair_up(node.inputs, node.outputs):
            if value.fact is UNKNOWN:
                continue
            name = type_string(value.fact)
            if name not in formal.types and not name.startswith(("map", "seq(map")):
                return f"it does not take {_plain(name)} at opset {self.opset}"
            if formal.type_variable and bound.setdefault(formal.type_variable, name) != name:
                first = _plain(bound[formal.type_variable])
                return f"it cannot mix {first} and {_plain(name)} at opset {self.opset}"
        return None

    def may_hide_illegal_dtype(self, node: Node, source_opset: int) -> bool:
        """Whether a value of unknown dtype sits where the source's version took more dtypes."""
        ours, newer = signature_at(node.op, self.opset), signature_at(node.op, source_opset)
        if ours is None or newer is None:
            return False
        pairs = list(ours.pair_up(node.inputs, node.outputs))
        unknown = [(value, formal) for value, formal in pairs if value.fact is UNKNOWN]
        if not unknown:
            return False
        bound = {formal.type_variable for value, formal in pairs if value.fact is not UNKNOWN} - {
            ""
        }
        before = dict(newer.pair_up(node.inputs, node.outputs))
        return any(
            formal.type_variable not in bound
            and not before.get(value, formal).types <= formal.types
            for value, formal in unknown
        )


def _plain(name: str) -> str:
    return name[len("tensor(") : -1] if name.startswith("tensor(") else name
