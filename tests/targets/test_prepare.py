"""What `prepare --target`, `--lower` and `inspect` do. ONNX Runtime gives the expected values."""

import numpy as np
import onnxruntime
import pytest

import padcli
from padcli._targets.catalog import load_profile, names
from tests.support import parse, run

FAMILIES = [name for name in names() if not name.startswith("onnxruntime")] + ["onnxruntime@1.10"]


def prepared(model, target, **keywords):
    """The report, once the result has given the original's outputs."""
    report = padcli.prepare(model, target=target, verify=False, **keywords)
    feeds = {}
    for info in report.model.graph.input:
        sizes = [dim.dim_value or 5 for dim in info.type.tensor_type.shape.dim]
        feeds[info.name] = np.random.default_rng(0).normal(size=sizes).astype(np.float32)
    for got, wanted in zip(run(report.model, **feeds), run(model, **feeds), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, atol=1e-6)
    return report


def target_file(tmp_path, text):
    path = tmp_path / "npu.toml"
    path.write_text(text)
    return path


def operators(report):
    return set(report.after) - {"Constant"}


PADS = {
    "reflect at rank 3": ('<mode = "reflect">(x, p)', "2, 4, 5", "int64[6] p = {0, 1, 2, 0, 2, 1}"),
    "edge on an outer axis": ('<mode = "edge">(x, p, , a)', "2, 3, 4, 5", "int64[2] p = {2, 1}"),
    "wrap": ('<mode = "wrap">(x, p)', "4, 5", "int64[4] p = {1, 2, 2, 0}"),
    "a crop": ("(x, p)", "5", "int64[2] p = {-1, 2}"),
    "rank 6": ('<mode = "edge">(x, p, , a)', "2, 2, 1, 2, 3, 2", "int64[2] p = {1, 1}"),
}


@pytest.mark.parametrize("target", FAMILIES)
@pytest.mark.parametrize("form", [*PADS, "CenterCropPad"])
def test_a_pad_reaches_every_target(form, target):
    call, sizes, amounts = PADS.get(form, ("", "3, 6", "int64[2] p = {6, 3}"))
    node = f"Pad{call}" if call else "CenterCropPad(x, p)"
    result = ", ".join("?" for _ in sizes.split(","))
    constants = f"<{amounts}, int64[1] a = {{1}}>"
    model = parse(
        f"g (float[{sizes}] x) => (float[{result}] y) {constants} {{ y = {node} }}", 19, 9
    )
    report = prepared(model, target)
    assert padcli.inspect(report.model, target=target).targets[0].verdict == "runs"


def test_what_the_target_takes_stays():
    model = parse(
        """g (float[2, 3] x) => (float[2, 3] y) <float[3] s = {1, 2, 3}> {
            n = LayerNormalization(x, s) h = HardSwish(n) y = Trilu(h) }""",
        17,
    )
    kept = prepared(model, "tensorrt@8.6")
    assert (kept.after, kept.convert) == (kept.before, None)
    lacking = {"LayerNormalization", "HardSwish", "Trilu"}
    assert operators(prepared(model, "tensorrt@8.4")).isdisjoint(lacking)


def test_a_downgrade_brings_in_nothing_that_the_target_lacks():
    model = parse(
        """g (float[1, 2, 3, 4] x) => (float[1, 2, 3, 4] y, bool[1, 2, 3, 4] z) {
            y = Attention<is_causal = 1>(x, x, x) z = IsInf(x) }""",
        23,
        11,
    )
    report = prepared(model, "rknn@2.3")
    assert operators(report) <= set(load_profile("rknn@2.3").operators)
    assert (report.convert.target_opset, report.convert.target_ir_version) == (19, 9)


def test_the_fold_brings_in_nothing_that_the_target_lacks():
    model = parse(
        """g (float[1, 1, 4, 4] x) => (float[1, 1, 4, 4] y) <int64[8] p = {0, 0, 1, 1, 0, 0, 1, 1}>
        { t = Pad(x, p) y = AveragePool<kernel_shape = [3, 3]>(t) }""",
        15,
    )
    assert operators(prepared(model, "tensorrt@8.6")) == {"AveragePool"}
    assert operators(prepared(model, "sentis@2.4")) == {"Pad", "AveragePool"}


def test_an_old_model_is_raised_and_then_restricted():
    report = prepared(parse("g (float[2] x) => (float[2] y) { y = Abs(x) }", 9, 4), "rknn@2.3")
    assert (report.convert.target_opset, operators(report)) == (12, {"Max", "Mul"})


def test_another_opset_is_chosen_before_an_expansion(tmp_path):
    target = target_file(tmp_path, "opset = 19\nunsupported.Pad.versions = [18, 19]")
    model = parse("g (float[2] x) => (float[4] y) <int64[2] p = {1, 1}> { y = Pad(x, p) }", 19, 9)
    report = prepared(model, target)
    assert (report.convert.target_opset, operators(report)) == (17, {"Pad"})
    assert operators(prepared(model, target, opset=19)) == {"Concat"}
    with pytest.raises(padcli.UsageError, match="takes opsets 1 to 19"):
        padcli.prepare(model, target=target, opset=20)


def test_a_refusal_names_the_node_the_cause_and_the_flag():
    model = parse(
        """g (float[n] x) => (float[?] y) { s = Shape(x) p = Concat<axis = 0>(s, s)
            y = Pad(x, p) }"""
    )
    with pytest.raises(padcli.RefusedError) as refusal:
        padcli.prepare(model, target="qnn")
    inputs, *nodes = refusal.value.blockers
    pad = next(group for group in nodes if group.op == "Pad")
    assert "fixed sizes" in inputs.reason and "--dim" in inputs.hint
    assert "qnn lacks Pad with computed pads" in pad.reason and "--dim" in pad.hint
    assert operators(prepared(model, "qnn", dims={"n": 3})) == {"Pad"}


def test_two_spellings_of_each_other_end_in_a_refusal(tmp_path):
    target = target_file(tmp_path, 'opset = 18\noperators = ["Identity"]')
    model = parse("g (bool[2] x) => (bool[2] y) { y = Where(x, x, x) }")
    with pytest.raises(padcli.RefusedError, match="Where node y"):
        padcli.prepare(model, target=target)


def test_int64_becomes_int32_only_where_its_range_is_proven(tmp_path):
    target = target_file(tmp_path, 'opset = 18\nunsupported-dtypes = ["int64"]')
    body = "<int64 k = {{{}}}> {{ i = ArgMax(x) m = Mul(i, k) y = Add(m, i) }}"
    head = "g (float[9] x) => (int64[1] y) "
    report = prepared(parse(head + body.format(1000)), target)
    assert [node.op_type for node in report.model.graph.node if node.op_type != "Constant"] == [
        *("ArgMax", "Cast", "Mul", "Add", "Cast")
    ]
    with pytest.raises(padcli.RefusedError, match="Add"):
        padcli.prepare(parse(head + body.format(2**28)), target=target)


def test_functions_are_inlined_for_a_target_that_has_none():
    model = parse(
        """g (float[2] x) => (float[2] y) { y = local.Twice(x) }
        <domain: "local", opset_import: ["": 15]> Twice (a) => (b) { b = Add(a, a) }""",
        15,
        local=1,
    )
    assert operators(prepared(model, "tensorrt@8.6")) == {"Add"}
    assert operators(prepared(model, "tensorrt@10")) == {"local.Twice", "Add"}


def test_an_import_that_is_too_new_is_lowered():
    text = "g (float[1, 1] x) => (float[1, 1] y) { y = ai.onnx.ml.Binarizer(x) }"
    report = prepared(parse(text, 15, 8, **{"ai.onnx.ml": 3}), "onnxruntime@1.10")
    assert {entry.domain: entry.version for entry in report.model.opset_import}["ai.onnx.ml"] <= 2


def test_a_prepared_model_passes_the_check():
    model = parse("g (float[2] x) => (float[2] y) { n = Neg(x) y = Gelu(n) }", 20, 9)
    once = prepared(model, "rknn@2.3").model
    assert padcli.prepare(once, target="rknn@2.3", check=True).status == "ok"
    with pytest.raises(padcli.CheckFailedError):
        padcli.prepare(model, target="rknn@2.3", check=True)


def test_the_report_says_whether_the_result_ran_in_the_target():
    model = parse("g (float[2] x) => (float[2] y) { y = Neg(x) }", 15)
    installed = padcli.prepare(model, target=f"onnxruntime@{onnxruntime.__version__}")
    assert installed.target.was_run and not installed.warnings
    assert installed.verification.runtime.verdict == "pass"
    for name, why in (("onnxruntime@1.10", onnxruntime.__version__), ("rknn@2.3", "no way")):
        report = padcli.prepare(model, target=name)
        assert not report.target.was_run
        assert f"not run in {name}" in report.warnings[0] and why in report.warnings[0]


def test_lower_works_at_any_opset_and_in_either_direction():
    model = parse("g (float[2, 3] x) => (float[2, 3] z) { y = Gelu(x) z = Trilu(y) }", 20, 9)
    assert operators(prepared(model, None, lower=["Gelu", "Trilu"])).isdisjoint({"Gelu", "Trilu"})
    assert "Gelu" not in padcli.upgrade(model, opset=21, lower="Gelu", verify=False).after
    assert "Trilu" not in padcli.downgrade(model, opset=17, lower="Trilu", verify=False).after
    with pytest.raises(padcli.UsageError, match="no expansion"):
        padcli.prepare(model, lower="Conv")


def test_inspect_gives_each_target_one_of_three_verdicts():
    model = parse("g (float[2, 3] x) => (float[2, 3] y) { h = HardSwish(x) y = Acosh(h) }", 15)
    fits = {fit.name: fit for fit in padcli.inspect(model).targets}
    assert list(fits) == names()
    assert fits["tensorrt@8.6"].verdict == "runs"
    assert (fits["tensorrt@8.4"].verdict, fits["tensorrt@8.4"].needs) == ("prepare", ("HardSwish",))
    assert fits["rknn@2.3"].verdict == "blocked"
    assert [group.op for group in fits["rknn@2.3"].blockers] == ["Acosh"]
