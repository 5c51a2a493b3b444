"""Finding targets by name, and reading the user's own files."""

import json
import runpy

import pytest

import padcli
from padcli._targets.catalog import load_profile, names
from padcli._targets.onnxruntime import releases
from padcli._targets.target_file import check_names, profile_text
from tests import support

NEG = support.parse("g (float[2] x) => (float[2] y) { y = Neg(x) }")


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("opencv", "opencv@5.0"),
        ("opencv@4", "opencv@4.10"),
        ("OpenCV@4.10.0", "opencv@4.10"),
        ("tensorrt@10.1", "tensorrt@10"),
        ("tensorrt@8", "tensorrt@8.6"),
        ("onnxruntime@1.15.1", "onnxruntime@1.15"),
        ("qnn@2.22", "qnn"),
    ],
)
def test_a_name_may_be_shorter_or_longer_than_ours(typed, name):
    assert load_profile(typed).name == name


@pytest.mark.parametrize(("typed", "said"), [("opencv@4.1", "opencv@4.10"), ("tvm", "tensorrt")])
def test_an_unknown_target_lists_the_known(typed, said):
    with pytest.raises(padcli.UsageError, match=f"no target {typed}.*{said}"):
        load_profile(typed)


@pytest.mark.parametrize("name", names())
def test_our_files_name_only_what_onnx_has_and_say_how_they_were_made(name, tmp_path):
    profile = load_profile(name)
    if support.onnx.defs.onnx_opset_version() >= profile.opset:
        check_names(profile, profile.unsupported)
        (tmp_path / "copy.toml").write_text(profile_text(profile))
        assert vars(load_profile(str(tmp_path / "copy.toml"))) == vars(profile)
    assert profile.source
    assert profile.measured == bool(profile.runtime)


def test_each_release_of_onnx_runtime_has_a_target_with_its_versions():
    for release in releases():
        profile = load_profile(f"onnxruntime@{release.version}")
        ml_opset = profile.domains.get("ai.onnx.ml", 5)
        assert (profile.opset, profile.ir_version, ml_opset) == release[1:]


def test_a_file_adds_to_and_takes_from_the_target_that_it_extends(tmp_path):
    (tmp_path / "base.toml").write_text('extends = "rknn@2.3"\nsupported = ["Neg"]')
    (tmp_path / "mine.toml").write_text('extends = "base.toml"\n[unsupported]\nMul = true')
    assert padcli.prepare(NEG, target="rknn@2.3", verify=False).after.get("Mul") == 1
    assert padcli.prepare(NEG, target=tmp_path / "base.toml", verify=False).after == {"Neg": 1}
    product = support.parse("g (float[2] x) => (float[2] y) { y = Mul(x, x) }")
    with pytest.raises(padcli.RefusedError) as refusal:
        padcli.prepare(product, target=tmp_path / "mine.toml")
    assert refusal.value.blockers[0].reason == "mine lacks Mul"


def test_a_file_from_windows_reads_as_a_clean_one(tmp_path):
    path = tmp_path / "NPU.TOML"
    path.write_bytes(b"\xef\xbb\xbfopset = 13\r\n[unsupported]\r\nNeg = true\r\n")
    report = padcli.prepare(NEG, target=path, verify=False)
    assert (report.convert.target_opset, "Neg" in report.after) == (13, False)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "needs `opset`"),
        ("opset = ", "not valid TOML"),
        ('opset = "13"', "`opset` takes a whole number"),
        ("opset = 0", "at least"),
        ("opset = 13\nstatic-shape = true", "did you mean `static-shapes`"),
        ("opset = 13\nunsupported = { Trilo = true }", "did you mean `Trilu`"),
        ("opset = 13\nunsupported = { Pad = false }", "takes true, or tables"),
        ('opset = 13\noperators = ["conv"]', "did you mean `Conv`"),
        ('opset = 13\nunsupported-dtypes = ["float32"]', "is no dtype"),
        ('opset = 13\nunsupported.Pad.computed = ["pad"]', "did you mean `pads`"),
        ('opset = 13\nunsupported.Pad.attributes.mod = "wrap"', "did you mean `mode`"),
        ('opset = 13\nunsupported.Pad.attributes.mode = "warp"', "did you mean `wrap`"),
        ('opset = 13\nunsupported.Resize.attributes.mode = "lineer"', "did you mean `linear`"),
        ('opset = 13\nunsupported.Conv.attributes.auto_pad = "SAME"', "is no auto_pad of Conv"),
        ('opset = 13\nunsupported."com.microsoft.Gelu".computed = ["X"]', "no standard operator"),
        ('opset = 13\nunsupported.Cast.attributes.to = "int"', "is no dtype"),
        ("opset = 13\nunsupported.Pad.versions = [12]", "is no version of Pad"),
        ('opset = 13\nunsupported.Add.form = "negative pads"', "is no form of Add"),
        ('opset = 13\nruntime = "tvm"', "--runtime takes"),
        ('extends = "mine.toml"', "extends itself"),
        ("extends = 4", "`extends` takes text"),
    ],
)
def test_a_mistake_in_a_file_is_named(text, said, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(padcli.UsageError, match=said):
        padcli.prepare(NEG, target=tmp_path / "mine.toml")


def test_a_target_file_in_the_settings_is_found_from_the_settings_file(tmp_path):
    (tmp_path / "padcli.toml").write_text('target = "npu.toml"\nverify = false')
    (tmp_path / "npu.toml").write_text("opset = 13")
    (tmp_path / "inner").mkdir()
    support.onnx.save(NEG, tmp_path / "inner/model.onnx")
    done = support.padcli("prepare", "model.onnx", "--json", cwd=tmp_path / "inner")
    assert json.loads(done.stdout)["models"][0]["target"]["name"] == "npu"


def test_the_command_lists_every_target_with_its_origin():
    lines = support.padcli("targets").stdout.splitlines()[: len(names()) + 1]
    assert [line.split()[0] for line in lines[1:]] == names()
    assert {"measured" in line for line in lines if line.startswith("opencv")} == {True}
    assert {"never run" in line for line in lines if line.startswith("tensorrt")} == {True}


def test_the_page_of_targets_is_current():
    script = runpy.run_path(str(support.ROOT / "scripts/target_table.py"))
    assert script["PAGE"].read_text(encoding="utf-8") == script["page"]()
