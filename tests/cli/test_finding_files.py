"""No model and no settings file is passed over in silence."""

import json
import os
from pathlib import Path

import pytest

from padcli._cli.paths import find_models
from padcli._cli.settings import load_settings
from padcli.errors import PadcliError
from tests.model.models import external
from tests.support import padcli


@pytest.fixture
def here(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_linked_folders_are_searched_once_and_a_dead_link_is_named(here):
    for name in ("models/v2/a.onnx", "store/speech/b.ONNX", "outside.onnx"):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()
    links = {"latest": "v2", "speech": "../store/speech", "loop": ".", "up": "..", "dead": "none"}
    for name, target in links.items():
        os.symlink(target, f"models/{name}")
    warnings = []
    found = find_models(["models"], None, False, warnings.append)
    assert list(found.values()) == [Path("v2/a.onnx"), Path("speech/b.ONNX")]
    assert [text.split()[0] for text in warnings] == ["models/dead", "models/up"]


@pytest.mark.parametrize(
    ("name", "head"),
    [
        ("Padcli.toml", ""),
        ("PAD-CLI.TOML", "[padcli]"),
        ("pyproject.toml", "[tool.PadCLI]"),
        ("PyProject.toml", "[Tool.pad_cli]"),
        ("pyproject.toml", "[tools.padcli]"),
    ],
)
def test_settings_are_read_however_their_names_are_typed(here, name, head):
    Path(name).write_text(f"{head}\nopset = 13\n")
    assert load_settings(None).values == {"opset": 13}


@pytest.mark.parametrize(
    "name", [".padcli.toml", "padcli.toml.txt", "padcli.yaml", "pyproject.toml"]
)
def test_settings_that_are_not_used_are_named(here, name):
    Path("padcli.toml").write_text("opset = 13")
    Path(name).write_text("[tool.padcli]\nopset = 14")
    warnings = []
    assert load_settings(None, warnings.append).values == {"opset": 13}
    assert len(warnings) == 1 and name in warnings[0]


def test_a_settings_file_that_is_a_dead_link_is_an_error(here):
    os.symlink("none", "padcli.toml")
    with pytest.raises(PadcliError, match=r"cannot read padcli\.toml"):
        load_settings(None)


def test_only_an_override_for_no_file_at_all_gets_a_warning(project):
    patterns = ("model.onnx", "models/narrow_*", "modles/*")
    (project / "padcli.toml").write_text("".join(f'[overrides."{p}"]\n' for p in patterns))
    done = padcli("fold", "model.onnx", "--no-verify", "--json", "--junit", "r.xml", cwd=project)
    (warning,) = json.loads(done.stdout)["warnings"]
    assert "modles/*" in warning and "modles/*" in (project / "r.xml").read_text()


def test_paths_may_be_typed_as_on_windows(tmp_path):
    (tmp_path / "out").mkdir()
    external(tmp_path)
    done = padcli("fold", r".\model.onnx", "-o", r"out\m.onnx", "--no-verify", cwd=tmp_path)
    assert (done.returncode, sorted(os.listdir(tmp_path / "out"))) == (0, ["m.onnx", "m.onnx.data"])
