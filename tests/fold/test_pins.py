"""--input-value and --freeze-defaults, and the declared shapes after a pin."""

import numpy as np
import onnx
import pytest

import padcli
from tests import support
from tests.fold.harness import passes_checker
from tests.support import parse, run

BY_RATE = """g (float[n] x, int64 sr) => (float[n] y) <int64 wide = {16000}> {
    c = Equal(sr, wide)
    y = If(c) <then_branch = t () => (float[n] a) { a = Neg(x) },
               else_branch = e () => (float[n] b) { b = Abs(x) }> }"""
X = np.array([1, -2], np.float32)


def input_names(model):
    return [info.name for info in model.graph.input]


def test_a_value_picks_a_branch_and_is_verified():
    report = padcli.fold(parse(BY_RATE), simplify=True, input_values={"sr": 16000})
    assert (report.status, report.after, input_names(report.model)) == ("ok", {"Neg": 1}, ["x"])
    values = {"sr": "8000"}
    assert padcli.verify(parse(BY_RATE), report.model, input_values=values).verdict == "differ"


def test_the_flag_and_the_setting(tmp_path):
    onnx.save(parse(BY_RATE), tmp_path / "a.onnx")
    (tmp_path / "conf").mkdir()
    np.save(tmp_path / "conf/sr.npy", np.int32(8000))
    settings = 'simplify = true\nverify = false\ninput-value = { sr = "sr.npy" }'
    (tmp_path / "conf/padcli.toml").write_text(settings)
    command = ["fold", "a.onnx", "-o", "b.onnx", "--config", "conf/padcli.toml"]
    for flags, op in (([], "Abs"), (["--input-value", "sr=16000"], "Neg")):
        done = support.padcli(*command, *flags, cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        assert [node.op_type for node in onnx.load(tmp_path / "b.onnx").graph.node] == [op]


def bound(declared, value, ir_version=8):
    model = parse(f"g ({declared} v) => ({declared} y) {{ y = Identity(v) }}", 8, ir_version)
    return run(padcli.fold(model, input_values={"v": value}, verify=False).model)[0]


@pytest.mark.parametrize(
    ("declared", "value", "expected"),
    [
        ("int64[2,n]", "[[1],[9007199254740993]]", [[1], [2**53 + 1]]),
        ("float[2]", "0.5", [0.5, 0.5]),
        ("float[2]", [1, 0.1], [1, float(np.float32(0.1))]),
        ("bool", "true", True),
        ("uint8[1]", np.array([255.0]), [255]),
        ("string[1]", "two words", ["two words"]),
    ],
)
@pytest.mark.parametrize("ir_version", [3, 8])
def test_a_value_takes_the_type_of_its_input(declared, value, expected, ir_version):
    assert bound(declared, value, ir_version).tolist() == expected


@pytest.mark.parametrize(
    ("declared", "value", "message"),
    [
        ("int64", 1.5, "int64 cannot hold"),
        ("int64", "1.5", "not a value of type int64"),
        ("uint8", 256, "uint8 cannot hold"),
        ("float", 1e300, "float cannot hold"),
        ("float[2]", "[1,2,3]", r"has the shape \[3\], but the input is float\[2\]"),
        ("float[n]", 1, "has the shape"),
        ("float[2]", "[1,2", "brackets"),
        ("seq(float)", 1, "needs a tensor"),
    ],
)
def test_a_value_that_does_not_fit(declared, value, message):
    with pytest.raises(padcli.UsageError, match=f"--input-value v.*{message}"):
        bound(declared, value)


def test_an_unknown_name_is_an_error_except_in_prepare():
    options = {"input_values": {"rate": 1}, "verify": False}
    with pytest.raises(padcli.UsageError, match="no input named rate"):
        padcli.fold(parse(BY_RATE), **options)
    assert "no input named rate" in padcli.prepare(parse(BY_RATE), **options).warnings[0]


def test_defaults_are_frozen_and_a_value_replaces_one():
    model = parse("""g (float[2] x, int64[2] p, float f) => (float[?] y)
        <int64[2] p = {0,0}, float f = {7}> { y = Pad(x, p, f) }""")
    frozen = padcli.fold(model, freeze_defaults=True)
    assert (frozen.status, frozen.after, input_names(frozen.model)) == (
        "ok",
        {"Identity": 1},
        ["x"],
    )
    replaced = padcli.fold(model, input_values={"p": [1, 0]}, verify=False).model
    assert input_names(replaced) == ["x", "f"]
    assert run(replaced, x=X)[0].tolist() == [7, 1, -2]


NAMED = """g (float[batch,time] x) => (float[batch,time] y, int64[2,found] z)
    <float[batch,time] a, float[twice,time] b, float[more,batches] c> {
    a = Relu(x)  b = Concat<axis=0>(a, a)  c = my.Op(b)  y = Neg(a)  z = NonZero(c) }"""


def declared(model):
    infos = (*model.graph.value_info, *model.graph.output)
    dims = {info.name: info.type.tensor_type.shape.dim for info in infos}
    return {name: [d.dim_value or d.dim_param or None for d in dims[name]] for name in dims}


def test_no_declaration_names_a_pinned_size():
    model = parse(NAMED, my=1)
    for info, formula in zip(model.graph.value_info[1:], ("2*batch", "batch+1"), strict=True):
        info.type.tensor_type.shape.dim[0].dim_param = formula
    model = padcli.fold(model, dims={"batch": 3}, verify=False).model
    assert declared(model) == {
        "a": [3, "time"],
        "b": [6, "time"],
        "c": [None, "batches"],
        "y": [3, "time"],
        "z": [2, "found"],
    }
    model = padcli.fold(model, input_shapes={"x": [3, 5]}, verify=False).model
    assert declared(model) == {
        "a": [3, 5],
        "b": [6, 5],
        "c": [None] * 2,
        "y": [3, 5],
        "z": [2, None],
    }


@pytest.mark.parametrize("pins", [{"dims": {"batch": 3}}, {"input_shapes": {"x": [3]}}])
def test_names_that_an_earlier_pin_left_are_no_change_for_check(pins):
    model = parse("g (float[3] x) => (float[3] y) <float[batch] a> { a = Relu(x)  y = Neg(a) }")
    assert not padcli.prepare(model, check=True, **pins).changed
    assert declared(padcli.prepare(model, verify=False, **pins).model)["a"] == [3]


WRONG_RANK = """g (float[w,4] x) => (float[1,n] y) <int64[1] a = {1}>
    { c = Relu(x)  y = Unsqueeze(c, a) }"""


def test_an_output_declared_with_the_wrong_rank_is_corrected():
    model = padcli.prepare(parse(WRONG_RANK), dims={"w": 2}, verify=False).model
    assert declared(model) == {"y": [2, 1, 4]}
    assert passes_checker(model)
