"""The user's samples: each is run, or the report says why not."""

import json

import numpy as np
import pytest
from onnx import numpy_helper

import padcli
from padcli import VerifyOptions
from padcli._io.load import open_model
from padcli._ir.input_shapes import apply_pins
from padcli._verify.diff.model_info import ModelInfo, indexed_copy
from padcli._verify.inputs.samples import read_samples
from tests.support import parse

ONE = parse("g (float[n, 2] x) => (float[n, 2] y) { y = Abs(x) }")
TWO = parse(
    "g (float[n, 2] x, int64[n] k) => (float[n, 2] y, int64[n] z) { y = Abs(x) z = Abs(k) }"
)


def x(number, rows=1, dtype="f4"):
    return np.full((rows, 2), number, dtype)


def k(number):
    return np.array([number], np.int64)


def write(folder, files):
    """A dict is an archive or a JSON object, and a tuple an archive without names."""
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, bytes):
            path.write_bytes(content)
        elif path.suffix == ".json":
            path.write_text(json.dumps(content, default=np.ndarray.tolist))
        elif path.suffix == ".pb":
            path.write_bytes(numpy_helper.from_array(content).SerializeToString())
        elif path.suffix == ".npy":
            np.save(path, content)
        elif isinstance(content, tuple):
            np.savez(path, *content)
        else:
            np.savez(path, **content)


def read(model, inputs, dims=None):
    with open_model(model) as file:
        apply_pins(file.proto, dims or {}, {})
        info = ModelInfo(file, indexed_copy(file), "A")
        return read_samples(info, VerifyOptions(inputs=inputs))


def numbers(samples):
    return [tuple(sample[name].flat[0] for name in sorted(sample)) for sample in samples.feeds]


@pytest.mark.parametrize(
    "files",
    [
        {"10.npy": x(2), "9.npy": x(1), ".DS_Store": b"\0", "._9.npy": b"\0"},
        {"input_0.npy": x(1), "input_1.npy": x(2), "output_0.npy": x(9), "y.npy": x(9)},
        {"a.npz": (x(1),), "b.npz": {"image": x(2)}},
        {"a.npz": {"x": x(1), "y": x(9)}, "b.npy": x(2, dtype="f8")},
        {"a/x.npy": x(1, dtype="i4"), "b/x.npy": x(2, dtype=">f4")},
        {"all.json": [{"x": x(1)}, {"inputs": {"x": x(2)}, "outputs": {"y": x(9)}}]},
        {"a.json": '{"x": [[1, 1]]}'.encode("utf-16"), "b.json": x(2)},
        {"all.jsonl": b'\xef\xbb\xbf{"x": [[1, 1]]}\r\n\r\n{"x": [[2, 2]]}\r\n'},
        {"test_data_set_2/input_0.pb": x(1), "test_data_set_10/input_0.pb": x(2), "a.json": {}},
    ],
    ids=lambda files: " ".join(files),
)
def test_each_sample_in_a_folder_is_read_in_order(tmp_path, files):
    write(tmp_path, files)
    samples = read(ONE, tmp_path)
    assert (numbers(samples), samples.warnings) == ([(1,), (2,)], [])
    assert all(sample["x"].dtype == np.float32 for sample in samples.feeds)
    assert not any("rounded" in note for note in samples.notes)


@pytest.mark.parametrize(
    "files",
    [
        {"x_0.npy": x(1), "k_0.npy": k(3), "x_1.npy": x(2), "k_1.npy": k(4)},
        {"x/0.npy": x(1), "k/0.npy": k(3), "x/1.npy": x(2), "k/1.npy": k(4)},
        {"0.npz": (x(1), k(3)), "1.npz": {"x": x(2), "k": k(4).astype("f8")}},
        {"a/input_0.npy": x(1), "a/input_1.npy": k(3), "b/x.npy": x(2), "b/k.json": [4]},
    ],
    ids=lambda files: " ".join(files),
)
def test_the_files_of_several_inputs_pair_up(tmp_path, files):
    write(tmp_path, files)
    assert numbers(read(TWO, tmp_path)) == [(3, 1), (4, 2)]


def test_a_single_file_completes_samples_and_never_replaces_one(tmp_path):
    write(tmp_path, {"a.npz": {"x": x(1)}, "b.npz": {"x": x(2)}, "k.npy": k(3), "x.npy": x(4)})
    a, b, loose_k, loose_x = (tmp_path / name for name in ("a.npz", "b.npz", "k.npy", "x.npy"))
    assert numbers(read(TWO, [a, b, loose_k])) == [(3, 1), (3, 2)]
    assert numbers(read(ONE, [a, loose_x])) == [(1,), (4,)]


@pytest.mark.parametrize(
    ("files", "named"),
    [
        ({"0.npy": x(1), "cat.png": b""}, "cat.png"),
        ({"0.npy": x(1), "config.json": {"size": 2}}, "config.json"),
        ({"0.npz": {"x": x(1), "label": k(1)}}, "label in"),
        ({"test_data_set_0/input_0.pb": x(1), "extra.npz": {"x": x(2)}}, "extra.npz"),
    ],
)
def test_what_is_left_out_is_named(tmp_path, files, named):
    write(tmp_path, files)
    samples = read(ONE, tmp_path)
    assert numbers(samples) == [(1,)]
    assert named in samples.warnings[0]


@pytest.mark.parametrize(
    ("model", "files", "cause"),
    [
        (ONE, {"a.npz": (x(1), x(2))}, "2 unnamed arrays for 1"),
        (ONE, {"a.npz": {"y": x(1)}}, "there is no input y"),
        (ONE, {"a.npz": {}}, "is empty"),
        (ONE, {"a.npy": x(1)[0]}, "without the leading axis"),
        (ONE, {"a.npy": x(1e300, dtype="f8")}, "float cannot hold"),
        (ONE, {"a.json": {"x": [[1, 2], [3]]}}, "rows differ in length"),
        (ONE, {"a.json": {"x": [[1, None]]}}, "holds null"),
        (ONE, {"a.json": {"x": [[1, "N/A"]]}}, "holds 'N/A'"),
        (ONE, {"a.json": b'{"x": [[1, 1]], "x": [[2, 2]]}'}, "key x twice"),
        (ONE, {"a.json": b'{"x": [[1, 1],]}'}, "not valid JSON.*line 1"),
        (ONE, {"a.jsonl": b'{"x": [[1, 1]]}\n{"x": ]}'}, "not valid JSON.*line 2"),
        (ONE, {"notes.txt": b""}, "holds no .npy"),
        (TWO, {"0.npy": x(1)}, "not named after an input"),
        (TWO, {"a.npz": {"x": x(1), "k": np.array([1.5])}}, "1.5, which int64 cannot"),
        (TWO, {"a.npz": {"x": x(1), "k": np.array([2**63], "u8")}}, "int64 cannot"),
        (TWO, {"x_0.npy": x(1), "x_1.npy": x(1), "k_1.npy": k(1), "k_2.npy": k(1)}, "pair up"),
    ],
)
def test_an_ambiguous_or_unfit_sample_gets_its_cause(tmp_path, model, files, cause):
    write(tmp_path, files)
    with pytest.raises(padcli.PadcliError, match=cause):
        read(model, tmp_path)


def test_rounding_is_reported():
    samples = read(ONE, {"x": x(0.1, dtype="f8")})
    assert numbers(samples) == [(np.float32(0.1),)]
    assert "x were rounded" in samples.notes[0]


def test_json_gives_every_kind_of_input(tmp_path):
    model = parse(
        "g (string[n] s, bool[1] b, float[n, past, 4] cache, seq(float[2]) q, uint8 u) "
        "=> (string[n] y) { y = Identity(s) }"
    )
    record = {"s": ["naïve"], "b": True, "cache": [[]], "q": [[1, 2], [3, 4]], "u": [255]}
    write(tmp_path, {"a.json": record})
    (sample,) = read(model, tmp_path / "a.json").feeds
    assert [sample[name].tolist() for name in "sbu"] == [["naïve"], [True], 255]
    assert sample["cache"].shape == (1, 0, 4)
    assert [(item.dtype, item.tolist()) for item in sample["q"]] == [("f4", [1, 2]), ("f4", [3, 4])]


def test_a_sample_of_another_size_than_the_pinned_one_is_skipped(tmp_path):
    write(tmp_path, {"a.npy": x(1, rows=3), "b.npy": x(2)})
    samples = read(ONE, tmp_path, dims={"n": 1})
    assert numbers(samples) == [(2,)]
    assert "a.npy: x is pinned to the shape [1,2]" in samples.warnings[0]


def test_a_sample_may_hold_an_input_that_is_now_a_constant():
    with open_model(TWO) as file:
        del file.proto.graph.input[1]
        file.proto.graph.initializer.append(numpy_helper.from_array(k(3), "k"))
        given = [{"x": x(1), "k": k(3)}, {"x": x(2), "k": k(4)}]
        samples = read_samples(
            ModelInfo(file, indexed_copy(file), "A"), VerifyOptions(inputs=given)
        )
    assert numbers(samples) == [(1,)]
    assert "inputs[1]: k is fixed to another value" in samples.warnings[0]
