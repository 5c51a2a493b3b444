import gzip
import pickle

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import padcli
from tests.model.models import contents, external, padded_matmul, saved
from tests.support import parse

WHOLE = padded_matmul().SerializeToString()
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"


def assert_refused(path, folder, cause):
    before = contents(folder)
    with pytest.raises(padcli.PadcliError, match=cause):
        padcli.fold(path, folder / "out.onnx")
    assert contents(folder) == before


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (LFS_POINTER, "Git LFS pointer.*git lfs pull"),
        (b"\n<html><body>404</body></html>", "web page"),
        (b"PK\x03\x04" + bytes(26) + b"model/data.pkl", "PyTorch checkpoint"),
        (pickle.dumps({"w": 1}, 2), "pickle"),
        (b'\x08\0\0\0\0\0\0\0{"w":{}}', "safetensors"),
        (b"GGUF\x03\0\0\0", "GGUF"),
        (b"\x20\0\0\0TFL3\0\0", "TFLite"),
        (b"\x14\0\0\0ORTM\0\0", "ORT format"),
        (gzip.compress(WHOLE, mtime=0), "compressed"),
        (bytes(4096), "zeros"),
        (numpy_helper.from_array(np.ones(3), "x").SerializeToString(), "lone tensor"),
        (WHOLE[:3000], "truncated: it has 3,000 bytes"),
        (WHOLE[:-6], "truncated"),
        (b"Entry not found", "text, but not a model"),
        (b'{"architectures": ["BertModel"]}', "text, but not a model"),
        (b"<ir_version: 8> g () => () {" + b"x = If <a = g () => () {" * 5000, "nested too deeply"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_model_is_named(tmp_path, content, cause):
    assert_refused(saved(content, tmp_path), tmp_path, cause)


def test_a_folder_and_a_missing_file_are_named(tmp_path):
    assert_refused(tmp_path / "absent.onnx", tmp_path, "does not exist")
    saved(WHOLE, tmp_path)
    assert_refused(tmp_path, tmp_path, "is a folder.*model.onnx")


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda g: g.initializer[1].dims.append(3), r"tensor first holds 5,120 bytes.*15,360"),
        (lambda g: g.initializer[0].int64_data.pop(), "tensor pads holds 3 entries"),
        (lambda g: g.initializer[0].dims.extend([-1, -1]), "tensor pads has the impossible shape"),
        (lambda g: g.initializer.pop(), "MatMul node y reads second, which no"),
        (lambda g: g.node[1].output.__setitem__(0, "padded"), "padded is defined twice"),
        (lambda g: g.node[0].input.__setitem__(0, "y"), "cycle"),
        (lambda g: g.node[0].input.pop(), "Pad node padded lacks its input pads"),
        (
            lambda g: g.node[0].attribute.append(helper.make_attribute("mode", 1)),
            "mode that is not",
        ),
    ],
)
def test_a_broken_model_is_refused_with_the_part_at_fault(tmp_path, edit, cause):
    model = padded_matmul()
    edit(model.graph)
    assert_refused(saved(model, tmp_path), tmp_path, cause)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data.unlink(), "weights.bin of tensor first is missing"),
        (lambda data: data.write_bytes(data.read_bytes()[:-1]), "weights.bin is too short.*second"),
        (lambda data: data.write_bytes(LFS_POINTER), "weights.bin is a Git LFS pointer"),
    ],
)
def test_damaged_external_data_is_refused(tmp_path, damage, cause):
    path = external(tmp_path)
    damage(tmp_path / "weights.bin")
    assert_refused(path, tmp_path, cause)


@pytest.mark.parametrize(
    "location", ["../weights.bin", "a/../../weights.bin", "..\\weights.bin", "C:/w", None]
)
def test_a_location_outside_the_folder_is_refused(tmp_path, location):
    model = onnx.load(external(tmp_path), load_external_data=False)
    model.graph.initializer[1].external_data[0].value = location or str(tmp_path / "weights.bin")
    (tmp_path / "inner").mkdir()
    assert_refused(saved(model, tmp_path / "inner"), tmp_path, "outside the model's folder")


def calls(depth, fan_out, last="q = Relu(p)"):
    header = '<domain: "local", opset_import: ["" : 18, "local" : 1]>'
    subgraphs = [
        f"r = local.f{i + 1}(p) " * (fan_out - 1) + f"q = local.f{i + 1}(p)" for i in range(depth)
    ]
    functions = [
        f"{header} f{i} (p) => (q) {{ {body} }}" for i, body in enumerate([*subgraphs, last])
    ]
    return parse("g (float[2] x) => (float[2] y) { y = local.f0(x) }" + "".join(functions), local=1)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (calls(2, 1, last="q = local.f0(p)"), "calls itself"),
        (calls(3000, 1), "nest past the limit"),
        (calls(40, 2), "expand past the limit"),
    ],
    ids=["recursion", "depth", "expansion"],
)
def test_functions_past_the_limits_are_refused(tmp_path, model, cause):
    assert_refused(saved(model, tmp_path), tmp_path, cause)


def test_functions_within_the_limits_are_taken():
    assert padcli.upgrade(calls(60, 1), opset=19).status == "ok"
