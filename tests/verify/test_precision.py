"""--min-snr, from two models to the verdict."""

import json

import numpy as np
import onnx
import pytest

import padcli
from padcli import VerifyOptions
from tests import support
from tests.verify.pairs import pair, random

# B is A times 1.01, which is noise of 40 dB.
SCALED = pair("g (float[n, 4] x) => (float[n, 4] y) <float c = {«1|1.01»}> { y = Mul(x, c) }")
HALF = pair(
    "g («float|float16»[n, 4] x) => («float|float16»[n, 4] y) "
    "{ same = Abs(x)  square = Mul(same, same)  y = Sqrt(square) }"
)


def verify(models, **options):
    return padcli.verify(*models, VerifyOptions(**options))


def test_the_verdict_turns_at_the_given_ratio():
    passed, failed = verify(SCALED, min_snr=39.9), verify(SCALED, min_snr=40.1)
    assert (passed.exit_code, failed.exit_code) == (0, 1)
    assert failed.precision.outputs[0].snr_db == pytest.approx(40, abs=0.01)


def test_good_samples_do_not_hide_a_bad_one(tmp_path):
    models = pair("g (float[2] x) => (float[2] y) { y = «Abs|Relu»(x) }")
    inputs = [{"x": [1000, 0]}, {"x": [1, -1]}]
    report = verify(models, min_snr=20, inputs=inputs, save_inputs=tmp_path / "bad.npz")
    (output,) = report.precision.outputs
    assert (report.verdict, report.samples, output.worst_sample) == ("differ", 2, "inputs[1]")
    assert (output.snr_db, output.overall_snr_db) == pytest.approx((3.01, 60), abs=0.01)
    assert np.load(tmp_path / "bad.npz")["x"].tolist() == [1, -1]


def test_the_layer_with_the_coarse_weight_is_ranked_first():
    weights = {}
    for index, step in enumerate([1e-3, 0.3, 1e-3]):
        exact = random(16, 16, seed=index)
        weights[f"w{index}"] = [exact, np.round(exact / step) * np.float32(step)]
    text = "{ first = MatMul(x, w0)  coarse = MatMul(first, w1)  y = MatMul(coarse, w2) }"
    report = verify(pair(f"g (float[n, 16] x) => (float[n, 16] y) {text}", **weights), min_snr=0)
    worst = report.precision.layers[0]
    assert worst.node == "coarse"
    assert worst.output_snr_db == pytest.approx(-10 * np.log10(0.3**2 / 12), abs=2)


def test_the_first_overflow_is_named():
    report = verify(HALF, min_snr=40, inputs={"x": [[1, 2, 3, 300]]})
    overflow = report.precision.first_overflow
    assert (overflow.value, overflow.type, overflow.magnitude) == ("square", "float16", 90000)
    assert report.verdict == "differ" or "square overflows" in report.warnings[0]
    report = verify(HALF, min_snr=40, inputs={"x": [[1, 2, 3, 1e5]]})
    assert (report.verdict, report.precision.first_overflow.value) == ("differ", "x")


def test_only_the_type_of_a_float_may_change_in_the_interface():
    models = pair("g (float[2] x) => («float|int32»[2] y) { y = Cast <to = «1|6»> (x) }")
    assert "declared" in verify(models, min_snr=-100).reason


def test_outputs_without_a_signal_are_inconclusive():
    models = pair("g (float[2] x) => (float[2] y) { y = «Relu|Abs»(x) }")
    assert verify(models, min_snr=0, inputs={"x": [0, 0]}).verdict == "inconclusive"


def test_without_the_flag_it_differs_and_the_flag_is_suggested():
    report = verify(HALF)
    assert report.exit_code == 1 and " dB" in report.reason and "--min-snr" in report.reason
    assert "--min-snr" not in verify(SCALED).reason


def test_a_rewrite_is_never_judged_by_its_noise():
    with pytest.raises(padcli.UsageError, match="only for verify"):
        padcli.fold(SCALED[0], verify=VerifyOptions(min_snr=1))


def test_the_setting_works_and_the_figures_are_in_the_json(tmp_path):
    for name, model in zip("ab", HALF, strict=True):
        onnx.save(model, tmp_path / f"{name}.onnx")
    (tmp_path / "padcli.toml").write_text("min-snr = 50\n")
    done = support.padcli("verify", "a.onnx", "b.onnx", "--json", cwd=tmp_path)
    precision = json.loads(done.stdout)["verification"]["precision"]
    assert (done.returncode, precision["min_snr_db"]) == (0, 50)
    assert 66 < precision["outputs"][0]["snr_db"] < 80  # float16 has 11 bits, at 6 dB each
