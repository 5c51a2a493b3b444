"""From the nodes that ran and the nodes that did not, find the fewest restrictions that fit."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from padcli._ir.constants import is_constant
from padcli._ir.core import Node
from padcli._spec.dtypes import dtype_name
from padcli._spec.versions import version_at
from padcli._targets.forms import FORMS, has_form
from padcli._targets.restriction import Restriction, data_of, depends_on_data, formal_names

_MAX_CONDITIONS = 3
_MODES = ("mode", "coordinate_transformation_mode")
# Of two conditions that fit equally well, the earlier says more of the cause.
_FIELDS = (
    "form",
    "attributes",
    "given",
    "dtypes",
    "ranks",
    "versions",
    "computed",
    "data_dependent",
    "constant",
)


class Feature(NamedTuple):
    """One condition of a Restriction that a node meets."""

    field: str
    value: Any
    attribute: str = ""


@dataclass(frozen=True)
class Outcome:
    """How one node fared."""

    features: frozenset[Feature]
    has_passed: bool
    fault: str = ""  # if it failed without being rejected


def features_of(node: Node) -> frozenset[Feature]:
    found = [Feature("versions", version_at(node.op, node.opset))]
    if data := data_of(node):
        found += [Feature("dtypes", dtype_name(data.dtype)), Feature("ranks", data.rank)]
    found += [Feature("form", name) for name in FORMS if has_form(node, name)]
    return frozenset([*found, *_attribute_features(node), *_operand_features(node)])


def _attribute_features(node: Node) -> Iterator[Feature]:
    assert node.schema is not None
    for name in node.schema.attributes:
        is_set = Restriction(attributes={name: True}).applies_to(node, node.opset)
        value = dtype_name(node.get(name)) if name == "to" else node.get(name)
        if name in _MODES:  # even the default one may fail
            value = node.get(name, node.schema.attributes[name].default_value.s.decode())
            yield Feature("attributes", value, name)
        elif is_set and name not in (
            "axis",
            "equation",
            "kernel_shape",
            "hidden_size",
            "num_outputs",
        ):
            yield Feature("attributes", value if isinstance(value, str) else True, name)


def _operand_features(node: Node) -> Iterator[Feature]:
    schema = node.schema
    assert schema is not None
    inputs, _ = formal_names(node.op, node.opset)
    for index, value in enumerate(node.inputs):
        if value is not None:
            name = inputs[min(index, len(inputs) - 1)]
            yield Feature("constant" if is_constant(value) else "computed", name)
            if depends_on_data(value):
                yield Feature("data_dependent", name)
    for values, formals in ((node.inputs, schema.inputs), (node.outputs, schema.outputs)):
        for value, formal in zip(values, formals, strict=False):
            if value is not None and formal.option == formal.option.Optional:
                yield Feature("given", formal.name)


def explain(outcomes: Sequence[Outcome]) -> tuple[tuple[Restriction, ...], int]:
    """Restrictions that no passing node meets, and the number of failures that none covers."""
    passed = [each.features for each in outcomes if each.has_passed]
    failed = [each for each in outcomes if not each.has_passed]
    if failed and not passed:
        return (Restriction(),), 0
    candidates = {
        conditions
        for each in failed
        for conditions in _subsets(each.features)
        if not any(conditions <= features for features in passed)
    }
    chosen: list[Restriction] = []
    while candidates:
        best = min(candidates, key=lambda conditions: _rank(conditions, failed))
        covered = [each for each in failed if best <= each.features]
        faults = {each.fault for each in covered}
        chosen.append(_restriction(best, faults.pop() if len(faults) == 1 else ""))
        failed = [each for each in failed if each not in covered]
        candidates = {c for c in candidates if any(c <= each.features for each in failed)}
    return _merged(chosen), len(failed)


def _subsets(features: frozenset[Feature]) -> Iterator[frozenset[Feature]]:
    """Those that one Restriction can hold: it has one of each field, but many attributes."""
    for size in range(1, _MAX_CONDITIONS + 1):
        for subset in itertools.combinations(features, size):
            if len({(each.field, each.attribute) for each in subset}) == size:
                yield frozenset(subset)


def _rank(conditions: frozenset[Feature], failed: list[Outcome]) -> tuple[Any, ...]:
    """Least for the conditions that cover the most, and then for the fewest."""
    covered = sum(conditions <= each.features for each in failed)
    order = sorted((_FIELDS.index(c.field), c.attribute, str(c.value)) for c in conditions)
    return -covered, len(conditions), order


def _restriction(conditions: frozenset[Feature], fault: str) -> Restriction:
    fields: dict[str, Any] = {"attributes": {}, "fault": fault}
    for field, value, attribute in sorted(conditions, key=str):
        if attribute:
            fields[field][attribute] = value if value is True else (value,)
        else:
            fields[field] = value if field == "form" else (value,)
    return Restriction(**fields)


def _merged(restrictions: list[Restriction]) -> tuple[Restriction, ...]:
    """Two that differ in one list become one."""
    for field in ("dtypes", "ranks", "versions", "computed", "data_dependent", "constant", "given"):
        kept: list[Restriction] = []
        for each in restrictions:
            rests = [getattr(k, field) and replace(k, **{field: ()}) for k in kept]  # type: ignore[arg-type]
            rest = replace(each, **{field: ()})  # type: ignore[arg-type]
            if getattr(each, field) and rest in rests:
                index = rests.index(rest)
                items = tuple(sorted(getattr(kept[index], field) + getattr(each, field)))
                kept[index] = replace(each, **{field: items})  # type: ignore[arg-type]
            else:
                kept.append(each)
        restrictions = kept
    return tuple(restrictions)
