import numpy as np
import onnx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import padcli
from padcli._io.load import open_model
from padcli._io.restore_weights import embedded_pieces
from padcli._io.save import commit_staged, staged
from padcli._io.tensors import to_array
from padcli._spec.dtypes import DATA_TYPES, numpy_dtype
from tests import fuzz
from tests.model.models import EXPECTED, INPUT, external, padded_matmul, saved
from tests.support import parse, run


def test_large_tensors_stay_on_disk_wherever_they_are(tmp_path):
    content = fuzz.model_with_tensors_everywhere().SerializeToString()
    with open_model(saved(content, tmp_path)) as model:
        assert len(model.weights.blobs) == 5
        assert model.proto.ByteSize() < 1000
        pieces = embedded_pieces(model.as_loaded, model.weights)
        spliced = [p if isinstance(p, bytes) else p.source.read(p.offset, p.length) for p in pieces]
    assert b"".join(spliced) == content


def test_an_unchanged_model_keeps_bytes_that_protobuf_would_reorder(tmp_path):
    content = b"\x12\x01p" + padded_matmul().SerializeToString()
    assert onnx.ModelProto.FromString(content).SerializeToString() != content
    with open_model(saved(content, tmp_path)) as model, staged(model, tmp_path / "b.onnx") as files:
        commit_staged(files)
    assert (tmp_path / "b.onnx").read_bytes() == content


def test_mutated_files_are_read_as_protobuf_reads_them(tmp_path):
    tally = fuzz.fuzz(1200, 0, tmp_path)
    assert min(tally[k] for k in ("taken", "refused as a model", "refused as protobuf")) > 50


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    st.lists(st.sampled_from([4, 5, 7, 9, 10, 11]), max_size=2),
    st.binary(max_size=6),
    st.binary(min_size=1, max_size=12),
    st.booleans(),
)
def test_any_tensor_fields_are_read_as_protobuf_reads_them(
    tmp_path_factory, numbers, tail, unit, twice
):
    def field(number, body):
        return fuzz.wire.field_header(number, len(body)) + body

    tensor = b"".join(field(number, unit * (1100 // len(unit))) for number in numbers) + tail
    content = field(7, field(1, field(5, field(5, tensor) * (1 + twice))))
    fuzz.compare_with_protobuf(saved(content, tmp_path_factory.getbasetemp(), "property.onnx"))


@pytest.mark.parametrize("count", [5, 4999])
@pytest.mark.parametrize(
    "element", [e for e in DATA_TYPES if e in helper.get_all_tensor_dtypes() and e != 8]
)
def test_typed_fields_hold_what_onnx_reads_from_them(tmp_path, element, count):
    values = (
        (np.arange(count) % 2 + (element == 24)).astype(np.float32).astype(numpy_dtype(element))
    )
    model = parse("g () => (float y) { y = Identity(w) }")
    model.graph.initializer.append(helper.make_tensor("w", element, [count], values))
    with open_model(saved(model, tmp_path)) as loaded:
        array = to_array(loaded.proto.graph.initializer[0], loaded.weights)
    expected = numpy_helper.to_array(model.graph.initializer[0])
    assert (array.dtype, array.tolist()) == (expected.dtype, expected.tolist())


def linked_into_blobs(folder):
    external(folder)
    (folder / "snapshot").mkdir()
    for name, blob in (("model.onnx", "a1"), ("weights.bin", "b2")):
        (folder / name).rename(folder / blob)
        (folder / "snapshot" / name).symlink_to(f"../{blob}")
    return folder / "snapshot/model.onnx"


def in_form(name):
    def save(folder):
        onnx.save(padded_matmul(), folder / name)
        return folder / name

    return save


def with_mark_and_crlf(folder):
    text = in_form("model.json")(folder).read_text().replace("\n", "\r\n")
    return saved(text.encode("utf-8-sig"), folder, "model.txt")


def reversed_nodes(folder):
    model = padded_matmul()
    model.graph.node.reverse()
    return saved(model, folder)


def without_lengths(folder):
    path = external(folder, location=None)
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        del tensor.external_data[1:]
    return saved(model, folder)


@pytest.mark.filterwarnings("ignore:The onnxtxt format")
@pytest.mark.parametrize(
    "make",
    [
        lambda folder: saved(padded_matmul(), folder, "modèle [1]"),
        external,
        lambda folder: external(folder, location="deep/er.bin"),
        lambda folder: external(folder, location=None),
        lambda folder: external(folder, size_threshold=0),
        without_lengths,
        linked_into_blobs,
        in_form("model.textproto"),
        in_form("model.json"),
        in_form("model.onnxtxt"),
        with_mark_and_crlf,
        reversed_nodes,
    ],
)
def test_ordinary_files_fold_like_a_clean_one(tmp_path, make):
    (tmp_path / "in").mkdir()
    report = padcli.fold(make(tmp_path / "in"), tmp_path / "out.onnx")
    (tmp_path / "in").rename(tmp_path / "gone")
    assert (report.status, report.after) == ("ok", {"MatMul": 2})
    np.testing.assert_allclose(run(tmp_path / "out.onnx", x=INPUT)[0], EXPECTED, rtol=1e-4)


def test_names_that_are_not_utf8_and_unknown_fields_survive(tmp_path):
    future = b"\xfa\x3e\x06future"
    content = padded_matmul().SerializeToString().replace(b"padded", b"padd\xe9d") + future
    report = padcli.fold(saved(content, tmp_path), tmp_path / "out.onnx")
    written = (tmp_path / "out.onnx").read_bytes()
    assert report.status == "ok"
    assert written.count(b"padd\xe9d") == 2 and future in written


def test_more_data_files_than_may_be_open_at_once(tmp_path):
    steps = " ".join(f"t{i + 1} = Add(t{i}, w{i})" for i in range(100))
    model = parse(f"g (float[300] t0) => (float[300] t100) {{ {steps} }}", opset=13)
    row = np.ones(300, np.float32)
    model.graph.initializer.extend(numpy_helper.from_array(row * i, f"w{i}") for i in range(100))
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, all_tensors_to_one_file=False)
    padcli.upgrade(tmp_path / "m.onnx", tmp_path / "out.onnx", opset=14)
    assert (run(tmp_path / "out.onnx", t0=row)[0] == 1 + 99 * 100 / 2).all()


@pytest.mark.parametrize("seed", [4491, 11034, 52650, 54454])
def test_files_that_once_broke_a_command(tmp_path, seed):
    assert fuzz.fuzz(1, seed, tmp_path).total() == 1
