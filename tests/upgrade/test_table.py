"""The closed table against the installed onnx, the rules, the runtime and the manual."""

import collections

import onnx
import pytest
from onnx import defs

from padcli._rewrite.rule import rules_for
from padcli._spec import versions as table
from padcli._spec.causes import Cause
from padcli._spec.version_table import NEWEST_OPSET
from padcli._targets.onnxruntime import last_opsets_with_kernel
from scripts import operator_table
from tests.support import ROOT
from tests.upgrade.harness import model_at, refusal, with_report


@pytest.mark.parametrize(
    ("domain", "ours"), [("", table.VERSIONS), ("ai.onnx.ml", table.ML_VERSIONS)]
)
def test_table_lists_exactly_the_installed_versions(domain, ours):
    """This fails with a newer onnx, until somebody has read its changes and extended the table."""
    installed = collections.defaultdict(set)
    for schema in defs.get_all_schemas_with_history():
        if schema.domain == domain:
            installed[schema.name].add(schema.since_version)
    newest = defs.C.schema_version_map()[domain][1]
    expected = {op: {v for v in versions if v <= newest} for op, versions in ours.items()}
    assert installed == {op: versions for op, versions in expected.items() if versions}
    assert defs.onnx_opset_version() <= NEWEST_OPSET


def test_every_marked_step_has_one_rule_and_no_other_has_any():
    for step in (step for listed in table.STEPS.values() for step in listed):
        up, down = (rules_for(step.op, Cause(kind, step.new)) for kind in ("step up", "step down"))
        assert (len(up), len(down)) == (step.needs_rule_up, step.needs_rule_down), step


def test_harmless_steps_take_no_attribute_away_and_demand_none():
    for step in (step for listed in table.STEPS.values() for step in listed):
        if not step.needs_rule_up and step.new <= table.newest_target():
            old, new = (defs.get_schema(step.op, v).attributes for v in (step.old, step.new))
            assert set(old) <= set(new), step
            assert all(name in old for name in new if new[name].required), step


def test_harmless_steps_take_no_type_away():
    for step in (step for listed in table.STEPS.values() for step in listed):
        if not step.needs_rule_up and step.new <= table.newest_target():
            old, new = (defs.get_schema(step.op, v) for v in (step.old, step.new))
            formals = zip(old.inputs, new.inputs, strict=False)
            assert all(before.types <= after.types for before, after in formals), step


def test_ir_versions_are_those_of_onnx():
    for opset in range(7, table.newest_target() + 1):
        imports = [onnx.helper.make_opsetid("", opset)]
        assert table.least_ir_version(opset) == onnx.helper.find_min_ir_version_for(imports), opset


def test_newer_onnx_changes_no_answer(monkeypatch):
    model = model_at(11, "g (float[1] x) => (float y) { y = Squeeze<axes=[0]>(x) }")
    expected = with_report(model, 18)
    monkeypatch.setattr(defs, "onnx_opset_version", lambda: NEWEST_OPSET + 1)
    assert with_report(model, 18) == expected
    assert f"opset {NEWEST_OPSET + 1}" in str(refusal(model, NEWEST_OPSET + 1))


def test_older_onnx_is_named(monkeypatch):
    monkeypatch.setattr(defs, "onnx_opset_version", lambda: 20)
    with pytest.raises(table.RefusedError, match="install a newer onnx"):
        table.check_covered(21)


def test_operators_without_a_kernel_exist():
    assert all(table.version_at(op, last) for op, last in last_opsets_with_kernel().items())


def test_support_table_is_current():
    written = (ROOT / "docs" / "operators.md").read_text(encoding="utf-8")
    assert written == operator_table.page(), "run: python scripts/operator_table.py"
