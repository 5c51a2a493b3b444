import unicodedata

import onnx
import pytest

from padcli._cli.settings import load_settings
from padcli.errors import UsageError
from tests.support import padcli

SETTINGS = """
[tool.padcli]
models = ["models"]
out-dir = "dist"
opset = 17
verify = false
dim = { batch = 1 }

[tool.padcli.overrides."models/exporter_*"]
opset = 14
dim = { batch = 4, height = 9 }
"""


def opset_and_sizes(path):
    model = onnx.load(path)
    dims = model.graph.input[0].type.tensor_type.shape.dim
    return model.opset_import[0].version, [dim.dim_value for dim in dims]


def test_overrides_beat_the_table_and_flags_beat_both(project):
    (project / "pyproject.toml").write_text(SETTINGS)
    assert padcli("prepare", cwd=project / "models").returncode == 0
    assert opset_and_sizes(project / "dist/cnn_opset10.onnx") == (17, [1, 3, 32, 32])
    assert opset_and_sizes(project / "dist/exporter_pad_chain.onnx") == (14, [4, 4, 9, 0])
    assert padcli("prepare", "--opset", 19, "--dim", "batch=2", cwd=project).returncode == 0
    assert opset_and_sizes(project / "dist/exporter_pad_chain.onnx") == (19, [2, 4, 9, 0])


def test_a_setting_reaches_only_the_commands_that_have_its_flag(project):
    (project / "padcli.toml").write_text('opset = 18\nforbid-op = "Conv"\nverify = false')
    assert padcli("upgrade", cwd=project).returncode == 0
    assert (project / "model.opset18.onnx").exists()
    assert padcli("prepare", cwd=project).returncode == 1
    assert padcli("prepare", "--no-config", cwd=project).returncode == 0


@pytest.mark.parametrize(
    "as_saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: unicodedata.normalize("NFD", text).encode(),
        lambda text: text.replace("/", "\\").encode(),
    ],
)
def test_the_file_reads_the_same_however_it_was_saved(tmp_path, as_saved):
    folder = tmp_path / "[1]"
    (folder / "données").mkdir(parents=True)
    (folder / "données/x.npy").touch()
    text = (
        "runs = 2\n[overrides.'modèles/*.onnx']\ninputs = 'x=données/x.npy'\nmax_size = '2 KiB'\n"
    )
    (folder / "padcli.toml").write_bytes(as_saved(text))
    settings = load_settings(folder / "padcli.toml")
    expected = {"runs": 2, "inputs": [f"x={folder / 'données/x.npy'}"], "max-size": 2048}
    assert settings.for_model(folder / "modèles/a.onnx") == expected
    assert settings.for_model(folder / "a.onnx") == {"runs": 2}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"opsett = 17", "unknown key opsett; did you mean opset?"),
        (b'[overrides."a.onnx"]\nrtl = 1', "did you mean rtol?"),
        (b"[overrides.a.onnx]\nrtol = 1", "needs quotes"),
        (b'[overrides."a.onnx"]\njobs = 2', "for the whole run"),
        (b'opset = "17"', "opset takes a whole number"),
        (b"verify = 0", "true or false"),
        (b"opset = ", "not valid TOML"),
        ("runs = 1\nopset =\xa017".encode(), "column 8): opset =\xa017"),
        ("opset = 17".encode("utf-16"), "save it with the encoding UTF-8"),
        ('out-dir = "modèles"'.encode("cp1252"), "save it with the encoding UTF-8"),
    ],
)
def test_a_faulty_file_gets_its_cause(tmp_path, content, message):
    (tmp_path / "padcli.toml").write_bytes(content)
    with pytest.raises(UsageError) as raised:
        load_settings(tmp_path / "padcli.toml")
    assert message in str(raised.value)


def test_an_override_with_an_accent_matches_in_an_ascii_locale(project):
    (project / "model.onnx").rename(project / "modèle.onnx")
    (project / "padcli.toml").write_text('[overrides."modèle.onnx"]\nopset = 13', encoding="utf-8")
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert padcli("upgrade", "--no-verify", cwd=project, env=ascii_locale).returncode == 0
    assert (project / "modèle.opset13.onnx").exists()
