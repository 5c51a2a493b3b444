"""The table is closed downward too."""

from onnx import defs

from padcli._legalize.down.catalog import ADAPTERS, PLAIN_STEPS, lowest_opset
from padcli._legalize.down.registry import LOWEST_TARGET
from padcli._legalize.table import STEPS, newest_target, version_at


def test_every_step_is_decided_once():
    for op, steps in STEPS.items():
        for step in steps:
            if step.new > LOWEST_TARGET and version_at(op, step.new):
                assert (step in ADAPTERS) != (step in PLAIN_STEPS), step


def test_plain_steps_add_no_attribute_or_input():
    for op, old, new, _ in sorted(PLAIN_STEPS):
        if new <= newest_target():
            before, after = defs.get_schema(op, old), defs.get_schema(op, new)
            for name, attribute in after.attributes.items():
                assert attribute.default_value == before.attributes[name].default_value, (op, new)
            assert len(after.inputs) == len(before.inputs), (op, new)
            assert len(after.outputs) == len(before.outputs), (op, new)


def test_lowest_opset():
    found = {op: lowest_opset(op)[0] for op in ("Relu", "Gelu", "GridSample", "Scan", "Resize")}
    assert found == {"Relu": 7, "Gelu": 9, "GridSample": 16, "Scan": 9, "Resize": 7}
