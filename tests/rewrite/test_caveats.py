"""Caveats: when they are declared, how they are reported, and what --strict does."""

import json

import numpy as np
import onnx
import pytest

import padcli
from padcli._ir.from_proto import index_model
from padcli._legalize.attempt import attempt
from padcli._targets.target import Target
from tests.support import padcli as command
from tests.support import parse, run

SMALLEST = """g ({}[N,4] x) => ({}[N,2] y, int64[N,2] i) <int64[1] k = {{2}}> {{
    y, i = TopK <largest = 0> (x, k)
}}"""
EINSUM = """g (float[B,L,8] x, float[B,{}] w) => (float[B,8] y) {{
    y = Einsum <equation = "bld,bl->bd"> (x, w)
}}"""


def lowered(text, opset=10, source=13, **options):
    return padcli.downgrade(parse(text, source), opset=opset, verify=False, **options)


def test_a_caveat_is_a_warning_that_names_its_node():
    report = lowered(SMALLEST.format("float", "float"))
    (warning,) = report.warnings
    assert warning.startswith("results can differ on NaN: TopK node y (")
    assert [group.nodes for group in report.caveats["nan"]] == [("y",)]


def test_facts_rule_a_caveat_out():
    assert lowered(SMALLEST.format("int32", "int32"), strict=True).caveats == {}
    assert lowered(EINSUM.format("L"), 11).caveats == {}
    clip = "g (double[N] x) => (double[N] y) <double top = {6}> { y = Clip(x, , top) }"
    assert lowered(clip).caveats == {}


def test_one_line_for_each_kind():
    report = lowered("""g (float[N,4] x, float top) => (float[N,4] y, int64[N,1] i) {
        a = Clip(x, , top)
        y = Clip(a, top)
        i = ArgMax <axis = 1, select_last_index = 1> (x)
    }""")
    (warning,) = report.warnings
    assert "and 1 more" in warning
    assert "ArgMax node i" in warning


def test_strict_refuses_by_name_and_names_a_target_without_the_caveat():
    with pytest.raises(padcli.RefusedError) as caught:
        lowered(SMALLEST.format("float", "float"), strict=True)
    (group,) = caught.value.blockers
    assert (group.op, group.nodes, caught.value.nearest_opset) == ("TopK", ("y",), 11)
    assert "NaN" in group.reason
    assert "--strict" in group.hint


def test_strict_takes_an_exact_form_if_there_is_one():
    assert list(lowered(EINSUM.format("M"), 11).caveats) == ["broadcast"]
    report = lowered(EINSUM.format("M"), 11, strict=True)
    x, w = np.arange(48, dtype="f").reshape(2, 3, 8), np.array([[2], [3]], "f")
    assert report.caveats == {}
    np.testing.assert_array_equal(run(report.model, x=x, w=w)[0], x.sum(1) * w)


def test_strict_lets_the_weights_grow():
    model = parse("g () => (float[64,64] y) { y = Constant <value_int = 0> () }", 13)
    parts = [onnx.numpy_helper.from_array(np.ones(1, dtype)) for dtype in ("f", "q")]
    sparse = onnx.helper.make_sparse_tensor(*parts, [64, 64])
    model.graph.node[0].attribute[0].CopyFrom(onnx.helper.make_attribute("sparse_value", sparse))
    report = padcli.downgrade(model, opset=10, verify=False, strict=True)
    assert list(report.caveats) == ["weights-grow"]


def test_a_caveat_is_undone_with_its_attempt():
    """The first attempt fails on the function, and the second converts the Clip again."""
    model = parse(
        """g (float[2,4] x, float top) => (float[?,?] y) <int64[1] axes = {1}> {
            a = local.Total(x, axes)
            y = Clip(a, , top)
        }
        <domain: "local", opset_import: ["" : 13]>
        Total (x, axes) => (y) { y = ReduceSum(x, axes) }""",
        13,
        local=1,
    )
    indexed = index_model(model)
    attempt(indexed, Target.for_opset(10, 8), is_trial=True)
    assert indexed.caveats.uses == []
    attempt(indexed, Target.for_opset(10, 8))
    (use,) = indexed.caveats.uses
    assert (use.op, use.inputs[1:], use.outputs) == ("Clip", ("top",), ("y",))


@pytest.mark.parametrize(
    ("count", "stacked", "kinds"), [("n", "?", ["empty"]), ("two", "?", []), ("n", "2", [])]
)
def test_sizes_read_inside_a_loop_that_may_not_run(count, stacked, kinds):
    model = parse(
        f"""g (float[2,3,4] x, int64 n) => (float[?,2,3,4] y) <int64 two = {{2}}> {{
            y = Loop({count}, "") <body = b (int64 i, bool c) => (bool d, float[{stacked},3,4] p) {{
                d = Identity(c)
                p = Softmax <axis = 1> (x)
            }}>
        }}""",
        11,
    )
    assert list(padcli.upgrade(model, opset=13, verify=False).caveats) == kinds


def test_the_command_prints_caveats_and_takes_strict(tmp_path):
    onnx.save(parse(SMALLEST.format("float", "float"), 13), tmp_path / "model.onnx")
    arguments = "downgrade", "--opset", 10, "--no-verify"
    assert "warning: results can differ on NaN" in command(*arguments, cwd=tmp_path).stderr
    assert '"nan"' in json.dumps(json.loads(command(*arguments, "--json", cwd=tmp_path).stdout))
    assert command(*arguments, "--strict", cwd=tmp_path).returncode == 2
