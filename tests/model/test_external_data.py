"""External data: checksums, names, permissions, what must stay out of it, and its clean-up."""

import hashlib
import os
import stat

import numpy as np
import onnx
import pytest

import padcli
from padcli._io import data_files
from tests.model.models import EXPECTED, INPUT, external, padded_matmul, saved
from tests.support import padcli as run_command
from tests.support import parse, run

SIZES = ", ".join(["1"] * 130)  # over 1 KiB as int64
PARTS = ", ".join(f"p{index}" for index in range(130))
SPLITS = {
    "initializer": f"<int64[130] s = {{{SIZES}}}> {{ {PARTS} = Split(x, s) }}",
    "Constant": f"{{ s = Constant <value = int64[130] {{{SIZES}}}> ()  {PARTS} = Split(x, s) }}",
    "Identity": f"<int64[130] s = {{{SIZES}}}> {{ t = Identity(s)  {PARTS} = Split(x, t) }}",
    "function": f"""<int64[130] s = {{{SIZES}}}> {{ p7 = my.F(x, s) }}
        <domain: "my", opset_import: ["" : 18]> F (a, b) => (p7) {{ {PARTS} = Split(a, b) }}""",
}


def fold(source, target, **options):
    return padcli.fold(source, target, verify=False, **options)


@pytest.mark.parametrize("form", SPLITS)
def test_what_shape_inference_reads_stays_in_the_model(tmp_path, form):
    model, out = parse(f"g (float[130] x) => (float[1] p7) {SPLITS[form]}", my=1), tmp_path / "o"
    fold(saved(model, tmp_path), out, external_data=True)
    assert run(out, x=np.arange(130, dtype=np.float32))[0].tolist() == [7]
    assert not fold(out, out, external_data=True).changed


def test_an_external_operand_is_named_and_moved_into_the_model(tmp_path):
    model = parse("g (float[6] x) => (float[2, 3] y) { y = Reshape(x, s) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([2, 3]), "s"))
    path, x = tmp_path / "m.onnx", np.zeros(6, np.float32)
    onnx.save(model, path, save_as_external_data=True, location="w", size_threshold=0)
    with pytest.raises(Exception, match="external"):
        run(path, x=x)
    (fault,) = padcli.inspect(path).faults
    assert (fault.op, fault.nodes) == ("Reshape", ("y",))
    fold(path, path)
    assert run(path, x=x)[0].shape == (2, 3) and not padcli.inspect(path).faults


def test_a_checksum_is_checked(tmp_path):
    model = onnx.load(external(tmp_path), load_external_data=False)
    weights = (tmp_path / "weights.bin").read_bytes()
    digest = hashlib.sha1(weights).hexdigest().upper()
    model.graph.initializer[-1].external_data.add(key="checksum", value=digest)
    fold(saved(model, tmp_path), tmp_path / "out.onnx")
    (tmp_path / "weights.bin").write_bytes(weights[:-1] + b"\1")
    with pytest.raises(padcli.BadModelError, match=r"weights\.bin does not have the SHA-1"):
        fold(tmp_path / "model.onnx", tmp_path / "out.onnx")


@pytest.mark.skipif(os.name != "posix", reason="POSIX names")
@pytest.mark.parametrize("name", ["out\\m.onnx", "c:m.onnx", "m..onnx"])
def test_any_output_name_gives_a_data_file_that_loads(tmp_path, name):
    for scale in (1, 2):
        fold(external(tmp_path, scale=scale), tmp_path / name)
    np.testing.assert_allclose(run(tmp_path / name, x=INPUT)[0], 2 * EXPECTED, rtol=1e-4)
    assert not padcli.inspect(tmp_path / name).faults and len(list(tmp_path.glob("*.data"))) == 1


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
@pytest.mark.parametrize(("before", "after"), [(True, True), (True, False), (False, True)])
def test_private_weights_stay_private_wherever_they_go(tmp_path, before, after):
    source = external(tmp_path) if before else saved(padded_matmul(), tmp_path)
    (tmp_path / "weights.bin" if before else source).chmod(0o600)
    holder = fold(source, source, external_data=after).output_files[-1].path
    assert stat.S_IMODE(os.stat(holder).st_mode) == 0o600


def test_preparing_a_folder_again_reads_each_model_a_few_times(tmp_path, monkeypatch):
    count, inputs = 6, []
    for scale in (1, 2):
        for index in range(count):
            model = external(tmp_path, location=f"{index}.bin", scale=scale)
            inputs.append(model.rename(tmp_path / f"{index}.onnx"))
        done = run_command(
            "prepare", ".", "--out-dir", "dist", "--no-verify", "-j", 2, cwd=tmp_path
        )
        assert (done.returncode, len(list(tmp_path.glob("dist/*.data")))) == (0, count)
    outputs = sorted(tmp_path.glob("dist/*.onnx"))
    for output in outputs:
        np.testing.assert_allclose(run(output, x=INPUT)[0], 2 * EXPECTED, rtol=1e-4)
    read, real = [], data_files.data_files_of
    monkeypatch.setattr(data_files, "data_files_of", lambda path: read.append(path) or real(path))
    data_files.remove_unused(data_files.replaceable_data(outputs, set(inputs)))
    assert (len(read), len(list(tmp_path.glob("dist/*.data")))) == (3 * count, count)
