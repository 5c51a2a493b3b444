import numpy as np
import pytest
from onnx import numpy_helper

import padcli
from padcli import VerifyOptions
from tests.verify.pairs import pair

# Equal but where `x` holds a negative number.
MODELS = pair(
    "g (float[n, 2] x, int64[n, 1] k) => (float[n, 2] y) "
    "{ f = Cast <to = 1> (k)  a = «Relu|Abs»(x)  y = Add(a, f) }"
)
K = np.array([[1], [2]])
POSITIVE = np.array([[1, 2], [3, 4]], np.float32)


def verify(models=MODELS, **options):
    return padcli.verify(*models, VerifyOptions(**options))


def as_archive(folder, x):
    np.savez(folder / "set.npz", x=x, k=K)
    return [folder / "set.npz"]


def as_single_files(folder, x):
    np.save(folder / "picture.npy", x)
    np.save(folder / "k.npy", K)
    return [f"x={folder / 'picture.npy'}", folder / "k.npy"]


def as_test_data(folder, x):
    (folder / "test_data_set_0").mkdir(exist_ok=True)
    for index, array in enumerate([x, K]):
        content = numpy_helper.from_array(array).SerializeToString()
        (folder / f"test_data_set_0/input_{index}.pb").write_bytes(content)
    return [folder]


@pytest.mark.parametrize(
    "write", [as_archive, as_single_files, as_test_data, lambda _, x: {"x": x, "k": K}]
)
def test_the_users_inputs_are_the_ones_that_run(tmp_path, write):
    report = verify(inputs=write(tmp_path, POSITIVE))
    assert (report.verdict, report.runs) == ("pass", 1)
    assert "0.0 against 4.0" in verify(inputs=write(tmp_path, -POSITIVE)).divergence.detail


def test_inputs_that_are_not_given_are_made_to_fit():
    report = verify(inputs={"x": -np.ones((11, 2), np.float32)})
    assert report.divergence.inputs["k"] == "int64[11,1]"


@pytest.mark.parametrize(
    "feeds",
    [
        {"z": POSITIVE},
        {"x": POSITIVE.astype(np.float64) * 1e300},
        {"x": POSITIVE[0]},
        {"x": POSITIVE[:, :1]},
    ],
)
def test_inputs_that_do_not_fit_get_what_the_model_takes(feeds):
    with pytest.raises(padcli.UsageError, match=r"takes x: float\[n,2\], k: int64\[n,1\]"):
        verify(inputs=feeds)


def test_inputs_that_the_first_model_rejects_are_inconclusive():
    report = verify(inputs={"x": POSITIVE, "k": np.ones((3, 1), np.int64)})
    assert report.verdict == "inconclusive" and "--inputs" in report.reason


def test_input_files_are_never_unpickled(tmp_path):
    np.savez(tmp_path / "set.npz", x=np.array([{}], object))
    with pytest.raises(padcli.UsageError, match="never unpickles"):
        verify(inputs=tmp_path / "set.npz")


@pytest.mark.parametrize("name", ["kept.npz", "kept"])
@pytest.mark.parametrize(
    "models",
    [
        MODELS,
        pair("g (string[n] file) => (string[m] y) { y = Concat <axis = 0> (file, file«|, file») }"),
        pair("g (bfloat16[n] x) => (float[n] y) { f = Cast <to = 1> (x)  y = «Relu|Abs»(f) }"),
        pair("g (seq(float[2]) s) => (float[2] y) <int64 i = {«0|1»}> { y = SequenceAt(s, i) }"),
    ],
    ids=["numbers", "strings", "bfloat16", "sequence"],
)
def test_saved_inputs_show_the_same_difference(tmp_path, models, name):
    first = verify(models, save_inputs=tmp_path / name)
    again = verify(models, inputs=first.saved_inputs)
    assert first.verdict == "differ"
    assert again.divergence == first.divergence


def test_a_range_and_a_number_of_runs_are_obeyed():
    report = verify(input_ranges={"x": (0, 255)}, runs=2)
    assert (report.verdict, report.runs) == ("pass", 2)
    with pytest.raises(padcli.UsageError, match="holds no value of type int64"):
        verify(input_ranges={"k": (0.2, 0.8)})


def test_pinned_sizes_apply_to_the_first_model():
    models = pair("g (float[«n|5», 2] x) => (float[n, 2] y) { y = Relu(x) }")
    assert padcli.verify(*models, dims={"n": 5}).verdict == "pass"
    assert padcli.verify(*models, input_shapes={"x": (5, None)}).verdict == "pass"
    assert padcli.verify(*models, dims={"n": 4}).verdict == "differ"
    with pytest.raises(padcli.UsageError, match=r"does not fit; the model takes x: float\[n,2\]"):
        padcli.verify(*models, input_shapes={"x": (5, 3)})


def test_the_users_limits_replace_ours():
    text = (
        "g (float[n] x) => (float[n] y) <float c = {%s}> { t = Tanh(x)  m = Mul(t, c)  y = Neg(m) }"
    )
    loose, tight = pair(text % "«1|1.01»"), pair(text % "«1|1.000002»")
    assert [verify(loose, rtol=r).verdict for r in (None, 0.005, 0.02)] == [
        "differ",
        "differ",
        "pass",
    ]
    assert [verify(loose, atol=a).verdict for a in (0.001, 0.02)] == ["differ", "pass"]
    assert [verify(tight, rtol=r).verdict for r in (None, 1e-7)] == ["pass", "differ"]


def test_providers_and_libraries_are_checked(tmp_path):
    assert verify(provider="cpu").verdict == "differ"
    with pytest.raises(padcli.UsageError, match=r"not one of .*CPUExecutionProvider"):
        verify(provider="Abacus")
    (tmp_path / "ops.so").write_text("not a library")
    with pytest.raises(padcli.UsageError, match="--custom-ops"):
        verify(custom_ops=tmp_path / "ops.so")


def test_inputs_past_the_size_limit_are_not_made():
    report = verify(pair("g (float[99999, 99999] x) => (float[a, b] y) { y = «Relu|Abs»(x) }"))
    assert report.verdict == "inconclusive" and "past the limit" in report.reason
