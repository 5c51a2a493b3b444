"""The file as written, the provider, and the limits of the installed ONNX Runtime."""

import ast
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

import padcli
from padcli import VerifyOptions
from padcli._runtimes import wrap_guard
from padcli._runtimes.process import HaltedError, RejectedError
from padcli._runtimes.runtime import RuntimeConfig, open_runtime
from padcli._runtimes.versions import highest_opset
from tests.support import ROOT, parse, run

RELU = parse("g (float[2] x) => (float[2] y) { y = Relu(x) }")


def test_an_unchanged_model_that_does_not_load_is_not_verified():
    text = "g (float16[3] x, float[3] z) => (float16[3] y) { a = Neg(x) d = Div(a, z) y = Abs(d) }"
    verification = padcli.fold(parse(text)).verification
    assert verification.verdict == "inconclusive"
    assert verification.reason.endswith("the first node at fault is Div node d")


def test_a_file_is_opened_by_its_path(tmp_path):
    """Shape inference cannot read external data, so only the path shows this fault."""
    model = parse("g (float[2, 3] x) => (float[6] y) { y = Reshape(x, s) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.array([6], np.int64), "s"))
    onnx.save(model, tmp_path / "a.onnx")
    onnx.save(model, tmp_path / "b.onnx", save_as_external_data=True, size_threshold=0)
    with pytest.raises(Exception, match="external"):
        run(tmp_path / "b.onnx")
    report = padcli.verify(tmp_path / "a.onnx", tmp_path / "b.onnx")
    assert report.verdict == "differ" and "B does not load" in report.reason


@pytest.mark.skipif(
    "AzureExecutionProvider" not in onnxruntime.get_available_providers(),
    reason="needs a provider that takes no standard operator",
)
@pytest.mark.parametrize("runtime", [None, "onnxruntime"])
def test_a_provider_that_ran_no_node_is_inconclusive(runtime):
    report = padcli.verify(RELU, RELU, VerifyOptions(provider="azure", runtime=runtime, runs=1))
    assert report.verdict == "inconclusive"
    assert report.runtime.nodes_by_provider == {"CPUExecutionProvider": 1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"runtime": "caffe"}, "takes onnxruntime, opencv"),
        ({"runtime": "tract", "provider": "cuda"}, "takes no --provider"),
        ({"provider_options": {"device_id": "1"}}, "needs --provider"),
        ({"runtime_python": ROOT / "docs"}, "neither a Python nor"),
    ],
)
def test_options_that_do_not_fit(options, message):
    with pytest.raises(padcli.UsageError, match=message):
        padcli.verify(RELU, RELU, VerifyOptions(**options))


def test_a_missing_runtime_comes_with_the_command_that_installs_it(tmp_path):
    import venv

    venv.create(tmp_path, symlinks=sys.platform != "win32")
    with pytest.raises(padcli.UsageError, match=r"python\S* -m pip install opencv-python-headless"):
        padcli.verify(RELU, RELU, VerifyOptions(runtime="opencv", runtime_python=tmp_path))


def test_a_runtime_goes_on_after_an_error_and_a_hang_and_keeps_no_dropped_result(tmp_path):
    endless = """g (float[2] x) => (float[2] y) <bool go = {1}, int64 n = {9000000000000000000}> {
        y = Loop(n, go, x) <body = b (int64 i, bool c, float[2] v) => (bool d, float[2] w) {
            d = Identity(c)  w = Neg(v) }> }"""
    onnx.save(parse(endless), tmp_path / "endless.onnx")
    onnx.save(RELU, tmp_path / "relu.onnx")
    feeds = {"x": np.array([-1, 2], np.float32)}
    with open_runtime(RuntimeConfig(seconds=2)) as runtime:
        runtime.load(tmp_path / "endless.onnx", ["y"])
        with pytest.raises(RejectedError):
            runtime.run({})
        with pytest.raises(HaltedError, match="time limit"):
            runtime.run(feeds)
        runtime.load(tmp_path / "relu.onnx", ["y"])
        results = runtime.run(feeds)
        assert results["y"].load().tolist() == [0, 2]
        assert len(list(runtime.folder.glob("results*"))) == 1
        del results
        assert not list(runtime.folder.glob("results*"))


def test_the_workers_are_python_3_8():
    for path in (ROOT / "padcli/_runtimes/workers").glob("*.py"):
        ast.parse(path.read_text(encoding="utf-8"), feature_version=(3, 8))


@pytest.mark.parametrize(
    ("pads", "axes", "stops"),
    [
        ([2, 3, 5, 7], [0, 1], False),
        ([3, 0, 0, 0], [0, 1], True),
        ([3, 0], [-1], False),
        ([4, 0], [-1], True),
        ([3, -1], [1], True),
    ],
)
def test_the_wrap_guard_stops_only_a_leading_pad_past_the_axis(pads, axes, stops):
    text = """g (float[2, 3] x, int64[n] p, int64[k] a) => (float[h, w] y) <float z = {0}> {
        y = Pad <mode = "wrap"> (x, p, z, a) }"""
    guarded = onnx.load_from_string(wrap_guard.guarded(parse(text, 19, 9).SerializeToString()))
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    feeds = {"x": x, "p": np.array(pads, np.int64), "a": np.array(axes, np.int64)}
    if stops:
        with pytest.raises(Exception, match=wrap_guard.GUARD):
            run(guarded, **feeds)
        return
    widths = np.zeros((2, 2), int)
    widths[axes] = np.reshape(pads, (2, -1)).T
    assert np.array_equal(run(guarded, **feeds)[0], np.pad(x, widths, mode="wrap"))


def test_a_long_wrap_is_inconclusive_exactly_where_the_runtime_gets_it_wrong():
    text = """g (float[2, 3] x) => (float[2, 11] y) <int64[4] p = {0, 8, 0, 0}> {
        y = Pad <mode = "wrap"> (x, p) }"""
    model, x = parse(text, 19, 9), np.arange(1, 7, dtype=np.float32).reshape(2, 3)
    is_right = np.array_equal(run(model, x=x)[0], np.pad(x, [(0, 0), (8, 0)], mode="wrap"))
    assert padcli.verify(model, model).verdict == ("pass" if is_right else "inconclusive")


def test_the_highest_opset_loads_and_the_next_does_not():
    text, highest = "g (float[2] x) => (float[2] y) { y = Abs(x) }", highest_opset(60)
    run(parse(text, highest), x=np.ones(2, np.float32))
    with pytest.raises(Exception, match=r"(?i)opset"):
        run(parse(text, highest + 1), x=np.ones(2, np.float32))


def test_a_file_whose_only_output_numpy_lacks_still_passes():
    model = parse("g (float[4] x) => (bfloat16[4] y) { y = Cast <to = 16> (x) }")
    assert padcli.verify(model, model).verdict == "pass"


def test_a_fault_of_the_optimiser_is_a_warning_unless_that_runtime_is_named():
    text = """g (int8[3, 4, 5, 6] x) => (float[3, 5, 6, 4] y) <float s = {0.5}, int8 z = {7}> {
        d = DequantizeLinear(x, s, z)  y = Transpose <perm = [0, 2, 3, 1]> (d) }"""
    a, b = parse(text, 19, 9), parse(text, 21, 10)
    try:
        onnxruntime.InferenceSession(b.SerializeToString())
    except Exception:  # noqa: BLE001 (its errors share no base class)
        pass
    else:
        pytest.skip("this release's optimiser takes the model")
    report = padcli.verify(a, b)
    assert report.verdict == "pass" and "optimisations are off" in report.warnings[0]
    assert padcli.verify(a, b, VerifyOptions(runtime="onnxruntime")).verdict == "differ"
