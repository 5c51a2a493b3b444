"""One index and one analysis serve every pass of a run."""

import numpy as np
import pytest

import padcli
from padcli._ir.core import Model
from tests.support import SAMPLES, parse, run


@pytest.mark.parametrize(
    "job",
    [
        padcli.inspect,
        lambda path: padcli.prepare(path, opset=7, verify=False),
        lambda path: padcli.prepare(
            path, opset=21, ir_version=10, verify=False, gates=padcli.Gates(forbid_ops="Abs")
        ),
    ],
)
def test_a_run_indexes_the_model_once(job, monkeypatch):
    made, initialise = [], Model.__init__
    monkeypatch.setattr(Model, "__init__", lambda *given: made.append(initialise(*given)))
    job(SAMPLES / "cnn_opset10.onnx")
    assert len(made) == 1


def test_an_upgrade_sees_computed_constants():
    text = """g (float[1,1,H,W] x) => (float[1,1,?,?] y) <float[2] a={1,1}, float[2] b={2,3}> {
        scales = Concat<axis=0>(a, b)
        y = Resize<mode="nearest">(x, scales) }"""
    model, x = parse(text, 10, 5), np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)
    result = padcli.upgrade(model, opset=13, verify=False).model
    assert [node.op_type for node in result.graph.node] == ["Concat", "Resize"]
    np.testing.assert_array_equal(run(result, x=x)[0], x.repeat(2, 2).repeat(3, 3))


def test_the_next_rule_is_tried_when_one_fails():
    """Max with zero does not broadcast at opset 7, so the Relu goes through double instead."""
    model = parse("g (int32[4] x) => (int32[4] y) { y = Relu(x) }", 14)
    result = padcli.downgrade(model, opset=7, verify=False).model
    assert [node.op_type for node in result.graph.node] == ["Cast", "Relu", "Cast"]
    x = np.array([-(2**31), -1, 0, 2**31 - 1], np.int32)
    assert run(result, x=x)[0].tolist() == [0, 0, 0, 2**31 - 1]
