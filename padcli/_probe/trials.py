"""The models that a probe runs: each case, and the case with one thing changed."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

import numpy as np
from onnx import ModelProto, helper, parser

from padcli._io.load import open_model
from padcli._io.restore_weights import materialised
from padcli._ir.validate import checked_model
from padcli._legalize.convert import downgrade_model, upgrade_model
from padcli._probe import any_rank, extensions, fixed_rank
from padcli._probe.case import Case, data
from padcli._spec.dtypes import Array, dtype_name
from padcli._spec.schemas import signature_at
from padcli._spec.traits import DATA_INPUT, FIRST_SHAPE_OPERAND
from padcli._spec.versions import STEPS, VERSIONS, newest_target, version_at
from padcli.errors import PadcliError

OLDEST_OPSET = 9
FUNCTIONS = "functions"  # in place of an operator, for the trial of a local function
_DTYPES = ("float32", "float16", "float64", "int64", "int32", "int8", "uint8", "bool")
# The usual rank comes first. Axes differ in size, so that a wrong one shows.
_SIZES = ((2, 3, 5, 6), (6,), (4, 6), (3, 4, 6), (2, 3, 2, 5, 6), (2, 3, 2, 2, 3, 6))
_TEXT = '<ir_version: 8, opset_import: ["": 15{}]> g (float[2, 3] x) => (float[2, 3] y) {{ {} }}'
_FUNCTION = '<domain: "local", opset_import: ["": 15]> Twice (a) => (b) { b = Add(a, a) }'


@dataclass(frozen=True, eq=False)
class Trial:
    """A model that tries one operator, and the opsets at which to run it."""

    op: str
    model: ModelProto
    feeds: dict[str, Array]
    opsets: tuple[int, ...]
    has_features: bool = True  # it tries one standard node, whose form a Restriction can describe


def trials(highest_opset: int, ops: Collection[str] = ()) -> Iterator[Trial]:
    """Of those operators, or of all if none is named."""
    forms: dict[str, list[Case]] = collections.defaultdict(list)
    for each in (*any_rank.cases(_SIZES[0]), *fixed_rank.cases()):
        if each.opset <= newest_target() and (not ops or each.op in ops):
            forms[each.op].append(each)
    for cases in forms.values():
        for each in cases:
            yield from _variations(each, highest_opset, is_first=each is cases[0])
    for sizes in _SIZES[1:]:
        for each in _at_other_rank(sizes):
            if each.op in forms:
                yield _trial(each, _dtypes(each)[0], highest_opset)
    for each in extensions.cases():
        yield Trial(each.op, *each.build(_DTYPES[0]), (each.opset,), has_features=False)
    yield _from_text(FUNCTIONS, _TEXT.format(', "local": 1', "y = local.Twice(x)") + _FUNCTION)
    quantized = _from_text("Gemm", _TEXT.format("", fixed_rank.QUANTIZED_GEMM))
    yield replace(quantized, has_features=True)
    for op, body in fixed_rank.WITH_OTHER_NODES.items():
        yield _from_text(op, _TEXT.format("", body))


def _from_text(op: str, text: str) -> Trial:
    feeds, opsets = {"x": data(2, 3).array}, (15,)
    return Trial(op, parser.parse_model(text), feeds, opsets, has_features=False)


def _at_other_rank(sizes: tuple[int, ...]) -> Iterator[Case]:
    """The first two forms of each operator. Pad gets all of its own."""
    counts: collections.Counter[str] = collections.Counter()
    for each in any_rank.cases(sizes):
        counts[each.op] += 1
        if counts[each.op] <= 2 or each.op == "Pad":
            yield each


def _variations(case: Case, highest_opset: int, is_first: bool) -> Iterator[Trial]:
    usual, *others = _dtypes(case)
    steps = STEPS[case.op]
    if not is_first:  # only the steps that change a node's form
        steps = tuple(step for step in steps if step.needs_rule_up or step.needs_rule_down)
    versions = [version for step in steps for version in (step.old, step.new)]
    yield _trial(case, usual, highest_opset, versions)
    if is_first or case.op == "Cast":
        for dtype in others:
            yield _trial(case, dtype, highest_opset)
    for index, operand in enumerate(case.operands):
        operands = list(case.operands)
        operands[index] = operand and operand.flipped()
        # With no computed operand, the fold would have removed the node.
        if (
            operand
            and operand.array.dtype.kind != "V"
            and not all(each.is_constant for each in operands if each)
        ):
            yield _trial(replace(case, operands=tuple(operands)), usual, highest_opset)
        if operand and _may_follow_from_size(case, index):
            operands[index] = replace(operand, is_from_size=True)
            yield _trial(replace(case, operands=tuple(operands)), usual, highest_opset)


def _may_follow_from_size(case: Case, index: int) -> bool:
    first, operand = case.operands[0], case.operands[index]
    if first is None or first.is_constant or operand is None or not operand.is_constant:
        return False
    return operand.array.dtype == np.int64 and index >= FIRST_SHAPE_OPERAND.get(case.op, index + 1)


def _dtypes(case: Case) -> list[str]:
    """Those that ONNX allows the data, the commonest first."""
    signature = signature_at(case.op, case.opset)
    index = DATA_INPUT.get(case.op, 0)
    operand = case.operands[index]
    if signature is None or operand is None or not operand.is_data:
        return [_DTYPES[0]]
    names = (dtype_name(helper.np_dtype_to_tensor_dtype(np.dtype(each))) for each in _DTYPES)
    allowed = signature.inputs[index].types
    return [each for each, name in zip(_DTYPES, names, strict=True) if f"tensor({name})" in allowed]


def _trial(case: Case, dtype: str, highest_opset: int, versions: list[int] | None = None) -> Trial:
    """One opset for each version: the case's own, or else the version's first."""
    wanted = [min(case.opset, highest_opset), *(max(v, OLDEST_OPSET) for v in versions or ())]
    by_version = {version_at(case.op, opset): opset for opset in reversed(wanted)}
    opsets = [opset for version, opset in by_version.items() if version and opset <= highest_opset]
    return Trial(case.op, *case.build(dtype), tuple(sorted(opsets)))


def at_opset(trial: Trial, opset: int) -> ModelProto | None:
    """The trial's model in another opset. None if that takes more than the one node."""
    source = trial.model.opset_import[0].version
    if opset == source:
        return trial.model
    try:
        with open_model(trial.model) as file:
            model = checked_model(file)
            upgrade_model(model, opset) if opset > source else downgrade_model(model, opset)
            ops = [node.op for node in model.main.nodes() if node.op != "Constant"]
            if trial.op not in ops or (
                trial.has_features and len(ops) > len(trial.model.graph.node)
            ):
                return None
            return None if opset < VERSIONS[trial.op][0] else materialised(file.proto, file.weights)
    except PadcliError:
        return None
