"""The table is closed downward too."""

from onnx import defs

from padcli._spec.versions import LOWEST_TARGET, STEPS, newest_target, version_at
from scripts.operator_table import lowest_opset


def test_unmarked_steps_add_no_attribute_or_input():
    for op, old, new, _, needs_rule in (step for steps in STEPS.values() for step in steps):
        if not needs_rule and LOWEST_TARGET < new <= newest_target() and version_at(op, new):
            before, after = defs.get_schema(op, old), defs.get_schema(op, new)
            for name, attribute in after.attributes.items():
                assert attribute.default_value == before.attributes[name].default_value, (op, new)
            assert len(after.inputs) == len(before.inputs), (op, new)
            assert len(after.outputs) == len(before.outputs), (op, new)


def test_lowest_opset():
    found = {op: lowest_opset(op) for op in ("Relu", "Gelu", "GridSample", "Scan", "Resize")}
    assert found == {"Relu": 7, "Gelu": 9, "GridSample": 7, "Scan": 9, "Resize": 7}
