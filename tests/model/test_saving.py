import os
import shutil
import stat

import numpy as np
import onnx
import pytest

import padcli
from padcli._io import limits
from padcli._io.load import open_model
from padcli._io.save import staged
from tests.model.models import EXPECTED, INPUT, contents, external, padded_matmul, saved
from tests.support import run


def fold(source, target, **options):
    return padcli.fold(source, target, verify=False, **options)


def assert_computes(path, scale=1):
    np.testing.assert_allclose(run(path, x=INPUT)[0], scale * EXPECTED, rtol=1e-4)


def data_files(folder):
    return sorted(path.name for path in folder.glob("out.onnx*.data"))


def test_a_rerun_gives_the_same_bytes_and_no_spare_weights(tmp_path):
    out = tmp_path / "out.onnx"
    for scale in (1, 2, 3):
        source = external(tmp_path, scale=scale)
        fold(source, out)
        first = contents(tmp_path)
        fold(source, out)
        assert contents(tmp_path) == first
        assert len(data_files(tmp_path)) == 1
        assert_computes(out, scale)


def test_the_data_file_of_the_input_is_never_changed(tmp_path):
    source = external(tmp_path, location="out.onnx.data")
    before = contents(tmp_path)
    fold(source, tmp_path / "out.onnx")
    assert before.items() <= contents(tmp_path).items()
    assert_computes(tmp_path / "out.onnx")
    with pytest.raises(padcli.UsageError, match="holds the weights"):
        fold(source, tmp_path / "out.onnx.data")


def test_a_copy_of_the_replaced_output_keeps_its_data(tmp_path):
    fold(external(tmp_path), tmp_path / "out.onnx")
    shutil.copy(tmp_path / "out.onnx", tmp_path / "backup.onnx")
    fold(external(tmp_path, scale=2), tmp_path / "out.onnx")
    assert_computes(tmp_path / "backup.onnx")
    assert_computes(tmp_path / "out.onnx", 2)


def test_in_place_with_external_data(tmp_path):
    source = external(tmp_path, location="model.onnx.data")
    assert fold(source, source).changed
    assert_computes(source)
    before = contents(tmp_path)
    assert not fold(source, source).changed
    assert contents(tmp_path) == before


def test_the_layout_can_be_chosen_and_external_tensors_are_aligned(tmp_path):
    fold(saved(padded_matmul(), tmp_path), tmp_path / "out.onnx", external_data=True)
    tensors = onnx.load(tmp_path / "out.onnx", load_external_data=False).graph.initializer
    offsets = [int(e.value) for t in tensors for e in t.external_data if e.key == "offset"]
    assert len(offsets) == 2 and all(offset % 4096 == 0 for offset in offsets)
    fold(tmp_path / "out.onnx", tmp_path / "whole.onnx", external_data=False)
    (tmp_path / "out.onnx.data").unlink()
    assert_computes(tmp_path / "whole.onnx")


def test_a_result_past_the_file_limit_moves_to_external_data(tmp_path, monkeypatch):
    source = saved(padded_matmul(), tmp_path)
    monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", source.stat().st_size)
    with pytest.raises(padcli.UsageError, match="at most 2 GB"):
        fold(source, tmp_path / "out.onnx", external_data=False)
    fold(source, tmp_path / "out.onnx")
    assert data_files(tmp_path) == ["out.onnx.data"]
    assert_computes(tmp_path / "out.onnx")


@pytest.mark.parametrize("name", ["out.json", "out.textproto"])
def test_an_output_is_in_the_form_that_its_name_promises(tmp_path, name):
    fold(external(tmp_path), tmp_path / name)
    assert_computes(onnx.load(tmp_path / name))


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_permissions_are_the_usual_ones_or_those_of_the_replaced_file(tmp_path):
    source = saved(padded_matmul(), tmp_path)
    fold(source, tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").stat().st_mode == source.stat().st_mode
    source.chmod(0o600)
    fold(source, source)
    assert stat.S_IMODE(source.stat().st_mode) == 0o600


@pytest.mark.parametrize("name", ["model.onnx", "weights.bin"])
@pytest.mark.parametrize("change", [lambda data: data[:10], lambda data: data + b"\0"])
def test_a_source_that_changes_meanwhile_is_an_error(tmp_path, name, change):
    with open_model(external(tmp_path)) as model:
        (tmp_path / name).write_bytes(change((tmp_path / name).read_bytes()))
        before = contents(tmp_path)
        with pytest.raises(padcli.FileError, match="changed while"), staged(model, tmp_path / "o"):
            pass
    assert contents(tmp_path) == before


def test_copying_works_without_the_kernel_call(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "copy_file_range", raising=False)
    fold(saved(padded_matmul(), tmp_path), tmp_path / "out.onnx")
    assert_computes(tmp_path / "out.onnx")
