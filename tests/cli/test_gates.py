"""Gates fail when they should, and say so when they never could."""

import numpy as np
import onnx
import pytest

import padcli
from tests.model.models import external
from tests.support import parse, run

CUSTOM = "g (float[2] x) => (float[2] y) { a = com.microsoft.FastGelu(x)  y = HardSwish(a) }"


def prepared(model, **gates):
    try:
        return padcli.prepare(model, gates=padcli.Gates(**gates), verify=False)
    except padcli.CheckFailedError as error:
        return error.report


def forbidding(pattern):
    return prepared(parse(CUSTOM, **{"com.microsoft": 1}), forbid_ops=pattern)


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        *((p, ["com.microsoft.FastGelu"]) for p in ("com.microsoft.*", "com.microsoft", "*gelu")),
        ("com.microsoft::FastGelu", ["com.microsoft.FastGelu"]),
        *((p, ["HardSwish"]) for p in ("Hard*", "ai.onnx.*", "onnx::HardSwish")),
        *((p, []) for p in ("Reduce*", "com.microsoft.Attention", "acme.*", "ai.onnx.ml.*")),
    ],
)
def test_operators_are_forbidden_by_pattern(pattern, found):
    report = forbidding(pattern)
    assert ([group.op for group in report.gate_failures], report.warnings) == (found, ())


@pytest.mark.parametrize(
    ("pattern", "meant"),
    [
        ("Redcue*Sum", "ReduceSum"),
        ("com.microsft.*", "com.microsoft.*"),
        ("com.microsoft.FastGleu", "com.microsoft.FastGelu"),
        ("ai.onnx.ml.Scalr", "ai.onnx.ml.Scaler"),
    ],
)
def test_a_pattern_that_cannot_match_gets_a_warning(pattern, meant):
    (warning,) = forbidding(pattern).warnings
    assert warning.endswith(f"did you mean {meant}?")


def test_the_hint_to_lower_an_operator_works():
    model = parse("g (float[2] x) => (float[2] y) { a = Abs(x)  y = HardSwish(a) }")
    failures = prepared(model, forbid_ops=["Abs", "HardSwish"]).gate_failures
    assert "--lower HardSwish" in failures[1].hint
    gates = padcli.Gates(forbid_ops="HardSwish")
    assert padcli.prepare(model, lower=["HardSwish"], gates=gates, verify=False).exit_code == 0


@pytest.mark.parametrize(
    ("graph", "at_fault"),
    [
        ("(float[2] x) => (float[unknown] y) { y = Abs(x) }", []),
        ("(float[2] x) => (float[2] y) { s = Shape(x)  y = Reshape(x, s) }", []),
        ("(float[n] x) => (float[n] y) { y = Abs(x) }", ["input"]),
        ("(float[] x) => (float[] y) { y = Abs(x) }", ["input"]),
        ("(float[2] x) => (int64[1, n] y) { y = NonZero(x) }", ["NonZero", "output"]),
        ("(float[2] x) => (int64 y) { i = NonZero(x)  y = Size(i) }", ["NonZero"]),
        ("(float[2] x, int64[1] s) => (int64 y) { t = Tile(x, s)  y = Size(t) }", ["Tile"]),
        (
            """(float[2] x, int64 n) => (int64 y) { all = Loop(n, "") <body =
                b (int64 i, bool c) => (bool d, float[2] row) { d = Identity(c)  row = Abs(x) }>
                y = Size(all) }""",
            ["Loop"],
        ),
    ],
)
def test_static_shapes(graph, at_fault):
    report = prepared(parse(f"g {graph}"), require_static_shapes=True)
    assert [group.op for group in report.gate_failures] == at_fault
    if not at_fault:
        assert report.model.graph.output[0].type.tensor_type.shape.dim[0].dim_value == 2


def linked_away(path, folder):
    folder.mkdir(exist_ok=True)
    path.symlink_to(path.rename(folder / f"real_{path.name}"))


def test_links_are_followed_and_named_or_forbidden(tmp_path):
    (tmp_path / "models").mkdir()
    model = external(tmp_path / "models", location="data/weights.bin")
    assert prepared(model, forbid_links=True).exit_code == 0
    linked_away(tmp_path / "models/data", tmp_path / "private")
    (warning,) = prepared(model).warnings
    assert str(tmp_path / "private/real_data/weights.bin") in warning
    assert padcli.inspect(model).warnings == (warning,)
    (failure,) = prepared(model, forbid_links=True).gate_failures
    assert "models/data is a link" in failure.reason
    linked_away(model, tmp_path / "private")  # as in a download cache
    assert prepared(model).warnings == ()
    assert len(prepared(model, forbid_links=True).gate_failures) == 2


def test_only_a_link_that_leads_to_the_project_is_not_its_own(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    external(tmp_path / "project")
    (tmp_path / "workspace").symlink_to("project")
    (tmp_path / "project/up").symlink_to("..")
    monkeypatch.chdir(tmp_path / "workspace")
    assert prepared(tmp_path / "workspace/model.onnx", forbid_links=True).exit_code == 0
    assert prepared("up/project/model.onnx", forbid_links=True).exit_code == 1


def test_a_spare_ir_version_is_named_with_a_flag_that_works():
    model = parse("g (float[2] x) => (float[2] y) { y = Abs(x) }", opset=17, ir_version=10)
    (warning,) = padcli.prepare(model, opset=17, verify=False).warnings
    assert "IR version 10" in warning and "--ir-version 8" in warning
    report = padcli.prepare(model, opset=17, ir_version=8, verify=False)
    assert (report.model.ir_version, report.warnings) == (8, ())
    assert run(report.model, x=np.float32([-1, 2]))[0].tolist() == [1, 2]
    model.graph.input.append(onnx.helper.make_tensor_value_info("q", onnx.TensorProto.INT4, [2]))
    assert padcli.prepare(model, opset=17, verify=False).warnings == ()


@pytest.mark.parametrize(("ir_version", "opset"), [(7, 14), (8, 15), (9, 19)])
def test_the_advised_opset_loads_in_the_first_runtime_of_that_ir_version(ir_version, opset):
    model = parse("g (float[2] x) => (float[2] y) { y = Abs(x) }", opset=21, ir_version=10)
    with pytest.raises(padcli.RefusedError, match=f"use --opset {opset} or lower"):
        padcli.downgrade(model, ir_version=ir_version)
