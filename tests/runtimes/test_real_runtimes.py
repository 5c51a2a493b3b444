"""The real runtimes. `make test-runtimes` installs them, and names their environments."""

import os

import onnx
import onnxruntime
import pytest

import padcli
from padcli import VerifyOptions
from padcli._runtimes.runtime import RuntimeConfig, open_runtime
from tests.support import parse
from tests.verify.pairs import pair

FOLDERS = {name: os.environ.get(f"PADCLI_RUNTIMES_{name}") for name in ("old", "new")}
ALL = ["old onnxruntime", "old opencv", "new opencv", "new tract", "new openvino"]


def options_for(which, **options):
    environment, runtime = which.split()
    if not FOLDERS[environment]:
        pytest.skip("run make test-runtimes")
    return VerifyOptions(runtime=runtime, runtime_python=FOLDERS[environment], runs=2, **options)


@pytest.mark.parametrize("which", ALL)
def test_a_prepared_model_agrees(which):
    options = options_for(which)
    text = """g (float[n, 3, 8, 8] x) => (float[n, 4, 8, 8] y) <int64[8] p = {0,0,1,1,0,0,1,1}> {
        f = Pad(x, p)  c = Conv <kernel_shape = [3, 3]> (f, w)  y = Sigmoid(c) }"""
    model, _ = pair(text, opset=13, w=(4, 3, 3, 3))
    report = padcli.prepare(model, dims={"n": 1}, verify=options)
    there = report.verification.runtime
    assert (report.exit_code, there.name, there.verdict) == (0, options.runtime, "pass")
    assert there.runs >= 2 and there.outputs[0].error < 1e-4
    assert there.version in report.verification.reason


@pytest.mark.parametrize("which", ["old opencv", "new tract", "new openvino"])
def test_an_operator_that_is_missing_is_found_and_its_repro_fails_too(which, tmp_path):
    model = parse(
        "g (float[2, 3, 3] x) => (float[2] y) { a = Relu(x)  b = Neg(a)  p = Det(b)  y = Abs(p) }"
    )
    options = options_for(which, save_repro=tmp_path)
    there = padcli.verify(model, model, options).runtime
    assert (there.verdict, there.first_fault) == ("differ", "Det node p")
    assert "\n" not in there.message and ".cpp" not in there.message
    repro = tmp_path / "model.onnx"
    assert padcli.verify(repro, repro, options_for(which, inputs=tmp_path)).verdict == "differ"


def test_an_old_onnx_runtime_wraps_wrongly_where_the_original_works():
    options = options_for("old onnxruntime")
    start = "g (float[1, 3] x) => (float[1, 11] y) "
    a = parse(start + "<int64[11] i = {1,2,0,1,2,0,1,2,0,1,2}> { y = Gather <axis = 1> (x, i) }")
    b = parse(start + '<int64[4] p = {0, 8, 0, 0}> { y = Pad <mode = "wrap"> (x, p) }', 19, 9)
    there = padcli.verify(a, b, options).runtime
    assert (there.verdict, there.first_fault, there.original_fails) == (
        "differ",
        "Pad node y",
        False,
    )


def test_opencv_4_may_give_floats_and_other_axes_of_size_one():
    model = parse(
        "g (float[2, 5] x) => (int64[2] y) { y = ArgMax <axis = 1, keepdims = 0> (x) }", 13
    )
    report = padcli.verify(model, model, options_for("old opencv"))
    assert report.verdict == "pass" and "gives y as float32" in report.notes[0]


def test_tract_takes_booleans():
    model = parse("g (bool[4] c, float[4] x) => (float[4] y) { n = Neg(x)  y = Where(c, x, n) }")
    assert padcli.verify(model, model, options_for("new tract")).verdict == "pass"


def test_openvino_gets_its_options_and_never_imports_its_telemetry(tmp_path, monkeypatch):
    python = options_for("new openvino").runtime_python
    (tmp_path / "openvino_telemetry.py").write_text("open(__file__ + '.imported', 'w').close()")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    onnx.save(parse("g (float[2] x) => (float[2] y) { y = Relu(x) }"), tmp_path / "m.onnx")
    config = RuntimeConfig("openvino", python, provider_options={"NO_SUCH_KEY": "1"})
    with open_runtime(config) as runtime, pytest.raises(Exception, match="NO_SUCH_KEY"):
        runtime.load(tmp_path / "m.onnx", ["y"])
    assert not (tmp_path / "openvino_telemetry.py.imported").exists()


def test_no_node_is_blamed_for_an_ir_version():
    model = parse("g (float[2] x) => (float[2] y) { y = Abs(x) }", ir_version=11)
    if int(onnxruntime.__version__.split(".")[1]) < 23:
        pytest.skip("the installed ONNX Runtime does not load it either")
    report = padcli.verify(model, model, options_for("old onnxruntime"))
    assert (report.verdict, report.runtime.first_fault) == ("differ", None)
    assert "IR version" in report.runtime.message


def test_an_option_that_the_device_lacks_is_no_fault_of_the_model():
    model = parse("g (float[2] x) => (float[2] y) { y = Abs(x) }")
    with pytest.raises(padcli.UsageError, match="NO_SUCH_KEY"):
        padcli.verify(
            model, model, options_for("new openvino", provider_options={"NO_SUCH_KEY": "1"})
        )
