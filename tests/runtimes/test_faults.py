"""What --runtime reports of each kind of fault, in a runtime whose faults are planted."""

import json
import os
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

import padcli
from padcli import VerifyOptions
from tests.support import padcli as command
from tests.support import parse


@pytest.fixture(autouse=True)
def faulty_opencv(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("faulty")), prepend=os.pathsep)


def chain(*ops):
    """Node i gives v{i}. A Reshape to a computed shape ends it."""
    nodes = " ".join(f"v{i + 1} = {op}(v{i})" for i, op in enumerate(ops))
    ending = f"s = Shape(v0)  y = Reshape(v{len(ops)}, s)"
    return parse(f"g (float[n, 3] v0) => (float[n, 3] y) {{ {nodes} {ending} }}")


def verify(a, b=None, **options):
    return padcli.verify(a, b or a, VerifyOptions(runtime="opencv", runs=1, **options))


def stored(folder, name):
    return numpy_helper.to_array(onnx.load_tensor(folder / "test_data_set_0" / name))


def test_wrong_values_are_traced_to_the_first_node_and_saved(tmp_path):
    (tmp_path / "model.onnx").write_text("the user's own")
    report = verify(chain(*["Neg"] * 6, "Tanh", "Abs", "Tanh", "Neg"), save_repro=tmp_path)
    there = report.runtime
    assert (report.verdict, there.first_fault) == ("differ", "Tanh node v7")
    assert there.original_fails and "OpenCV 5.9" in report.reason
    assert (tmp_path / "model.onnx").read_text() == "the user's own"
    folder = Path(there.saved_repro)
    repro = onnx.load(folder / "model.onnx")
    onnx.checker.check_model(repro, full_check=True)
    assert [node.op_type for node in repro.graph.node] == ["Tanh"]
    expected = np.tanh(stored(folder, "input_0.pb"))
    np.testing.assert_allclose(stored(folder, "output_0.pb"), expected, atol=1e-6)


def test_a_fault_that_needs_two_nodes_keeps_both():
    report = verify(chain("Neg", "Neg", "Relu", "Sqrt", "Neg"))
    assert report.runtime.first_fault == "Sqrt node v4, together with 1 node before it"


def test_a_fault_in_a_constant_is_not_blamed_on_its_reader():
    text = "g (float[2] x) => (float[2] y) <float c = {2}> { k = Cosh(c) a = Neg(x) y = Mul(a, k) }"
    there = verify(parse(text)).runtime
    assert (there.first_fault, there.message) == ("Cosh node k", "no layer for Cosh")


def test_a_crash_is_a_failure_and_the_original_is_tried_too():
    text = "g (float[2] x) => (float[2] y) <float one = {1}> { a = Abs(x) d = Add(a, one) %s }"
    a, b = parse(text % "y = Div(x, d)"), parse(text % "y = Softsign(x)")
    report = verify(a, b)
    assert report.verdict == "differ" and "crashed" in report.reason
    assert (report.runtime.first_fault, report.runtime.original_fails) == ("Softsign node y", False)


def test_a_hang_is_inconclusive():
    report = verify(chain("Softplus"), timeout=2)
    assert report.verdict == "inconclusive" and "--timeout" in report.runtime.reason


def test_prepare_checks_a_model_that_it_does_not_change_and_writes_nothing(tmp_path):
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Cosh(x) }"), tmp_path / "m.onnx")
    flags = "-o", "out.onnx", "--runtime", "opencv", "--allow-inconclusive", "--json"
    done = command("prepare", "m.onnx", *flags, cwd=tmp_path)
    (report,) = json.loads(done.stdout)["models"]
    assert (done.returncode, report["changed"]) == (1, False)
    assert report["verification"]["runtime"]["version"] == "5.9"
    assert not (tmp_path / "out.onnx").exists()


def test_a_pinned_input_reaches_only_a_model_that_still_has_it():
    model = parse("g (float[2] x, float k) => (float[2] y) { y = Mul(x, k) }")
    options = VerifyOptions(runtime="opencv", runs=1)
    pinned = padcli.prepare(model, input_values={"k": 3}, verify=options)
    assert pinned.verification.runtime.verdict == "pass"
    assert padcli.verify(model, model, options, input_values={"k": 3}).runtime.verdict == "pass"


# The stand-in's 1.25 is slightly larger, which tips the rounding of some elements.
QUANTIZED = """g (float[4000] x) => (float[4000] y)
    <float c = {1.25}, float s = {0.05}, int8 z = {0}, float gain = {%s}> {
    m = Mul(x, c)  q = QuantizeLinear(m, s, z)  d = DequantizeLinear(q, s, z)
    e = Mul(d, gain)  w = Sin(e)  y = %s(w) }"""


@pytest.mark.parametrize(
    ("gain", "last", "output", "blamed"),
    [
        (1, "Neg", "close", None),
        (100, "Neg", "noisy", None),
        (100, "Tanh", "noisy", "Tanh node y"),
    ],
)
def test_noise_excuses_tipped_rounding_but_no_fault(gain, last, output, blamed):
    there = verify(parse(QUANTIZED % (gain, last))).runtime
    assert there.outputs[0].error > 1e-2
    assert (there.outputs[0].verdict, there.first_fault) == (output, blamed)
    assert there.verdict == ("differ" if blamed else "pass")


@pytest.mark.parametrize(("op", "blamed"), [("Neg", None), ("Tanh", "Tanh node y")])
def test_random_numbers_are_taken_from_the_baseline(op, blamed):
    text = "g (float[50] x) => (float[50] y) { r = RandomNormalLike(x)  a = Add(x, r)  y = %s(a) }"
    there = verify(parse(text % op)).runtime
    assert (there.verdict, there.first_fault) == ("differ" if blamed else "pass", blamed)


def test_the_users_tolerance_replaces_ours():
    model = parse("g (float[9] x) => (float[9] y) <float c = {1.25}> { y = Mul(x, c) }")
    assert verify(model, rtol=1e-5).runtime.first_fault == "Mul node y"


def test_large_boxes_do_not_hide_wrong_scores():
    model = parse("""g (float[20, 4] x) => (float[20, 8] y) <float size = {2000}> {
        boxes = Mul(x, size)  scores = Tanh(x)  y = Concat <axis = 1> (boxes, scores) }""")
    assert verify(model).runtime.first_fault == "Tanh node scores"
