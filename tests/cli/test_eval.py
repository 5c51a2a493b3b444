import json
import re
import shlex
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from typer.testing import CliRunner

from padcli._cli.evaluate import app
from padcli._pipeline.literals import parse_literal
from padcli._spec.dtypes import data_type_named
from padcli.errors import PadcliError, UsageError
from tests.support import padcli


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def evaluate(line):
    """The command's output. It runs in this process, which is much quicker than starting one."""
    result = CliRunner().invoke(app, shlex.split(line), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def as_json(line):
    return json.loads(evaluate(f"{line} --json"), parse_constant=pytest.fail)


def test_as_a_process():
    done = padcli("eval", "pad", "[[1,2],[3,40]]", "--pads", "0,0,0,1", "--mode", "edge")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "int64 [2, 3]\n[[ 1,  2,  2],\n [ 3, 40, 40]]\n"

    np.save("in.npy", np.float32([1, 2, 3]))
    assert padcli("eval", "crop", "in.npy", "--shape", "1", "-o", "out.npy").returncode == 0
    assert np.load("out.npy").tolist() == [2]

    document = json.loads(padcli("eval", "cast", "-2.5", "--to", "float16", "--json").stdout)
    assert "schema_version" in document
    assert (document["shape"], document["values"], document["bits"]) == ([], -2.5, "0xc100")


@pytest.mark.parametrize("line", ["pad [1] --pads -2,0", "cast [nan] --to int8", "cast [1 --to 1"])
def test_a_fault_is_exit_2_and_no_file(line, tmp_path):
    done = padcli("eval", *line.split(), "-o", "out.npy")
    assert (done.returncode, done.stdout) == (2, "")
    assert 1 <= len(done.stderr.splitlines()) <= 2
    assert not list(tmp_path.iterdir())


def test_help_imports_neither_numpy_nor_onnx():
    program = "import sys, padcli._cli.evaluate; print({'numpy', 'onnx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "set()"


@pytest.mark.parametrize("command", ["pad", "crop", "cast"])
def test_the_examples_in_the_help_run(command):
    examples = re.findall(r"^ +padcli eval (.*)$", evaluate(f"{command} --help"), re.MULTILINE)
    assert len(examples) >= 2
    for example in examples:
        assert evaluate(example)


@pytest.mark.parametrize(
    ("line", "type_name", "values"),
    [
        ("pad [1,2,3,4] --pads -1,2 --mode wrap", "int64", [2, 3, 4, 2, 3]),
        ("pad [[1.5]] --pads [1,0] --axes -1 --value -inf", "float", [["-inf", 1.5]]),
        ("pad [1,2] --interior 2 --low -1 --value 7", "int64", [7, 7, 2]),
        ("pad [true] --high 1", "bool", [True, False]),
        ("""pad '["a,]"]' --pads 1,0 --value 'b c'""", "string", ["b c", "a,]"]),
        ("pad [1] --pads 0,1 --value 9223372036854775807", "int64", [1, 2**63 - 1]),
        ("pad [] --dtype double --pads 0,1 --value .1 --opset 2", "double", [0.10000000149011612]),
        ("pad [1+2j] --dtype complex64 --low 1", "complex64", [[0, 0], [1, 2]]),
        ("pad [-8] --dtype int4 --pads 0,1", "int4", [-8, 0]),
        ("crop [[4,5]] --shape 5 --axes 1", "int64", [[0, 4, 5, 0, 0]]),
        ("cast [18446744073709551615] --to string", "string", ["18446744073709551615"]),
        ("cast [500,-inf] --to float8e4m3fn", "float8e4m3fn", [448, -448]),
        ("cast [500] --to 17 --no-saturate", "float8e4m3fn", ["nan"]),
        ("cast [3] --to float8e8m0 --round-mode down", "float8e8m0", [2]),
        ("cast [] --to int4", "int4", []),
    ],
)
def test_results(line, type_name, values):
    document = as_json(line)
    assert (document["type"], document["values"]) == (type_name, values)
    assert evaluate(line).startswith(f"{type_name} {document['shape']}\n")


def test_shapes_alone():
    assert evaluate("pad --shape 2,?,4 --pads 1,1,-1,0,0,0") == "[3, ?, 3]\n"
    assert as_json("pad --shape 2,?,4 --interior 1,0,2")["shape"] == [3, None, 10]


def test_cast_shows_the_bits():
    assert [line.split() for line in evaluate("cast [-0.0,1] --to float16").splitlines()[2:]] == [
        ["-0.0", "0x80000000", "-0.0", "0x8000", "1000000000000000"],
        ["1.0", "0x3f800000", "1.0", "0x3c00", "0011110000000000"],
    ]
    assert evaluate("cast [1,-2,3] --to int4").endswith("packed: e1 03\n")


def test_a_result_that_depends_on_the_runtime_says_so():
    assert "a fold would leave this Cast" in evaluate("cast [2.5] --to int4")
    document = as_json("cast [2.5] --to int4")
    assert document["values"] == [2]
    assert "fraction" in document["runtime_dependent"]
    assert as_json("cast [2.0] --to int4")["runtime_dependent"] is None


def test_long_output_is_cut_but_json_is_whole():
    np.save("long.npy", np.arange(5000))
    for line in ("pad long.npy --pads 0,0", "cast long.npy --to int16"):
        assert len(evaluate(line)) < 5000
        assert "5,000 elements in all" in evaluate(line)
        assert as_json(line)["values"] == list(range(5000))


def test_control_characters_do_not_reach_the_terminal():
    assert evaluate("""pad '["\\u001b[2J\\u009b"]' --pads 0,0""").replace("\n", "").isprintable()


def test_files_round_trip():
    assert as_json("cast [[1,-2,3]] --to int4 -o a.pb")["output"] == "a.pb"
    saved = onnx.load_tensor("a.pb")
    assert (saved.data_type, saved.dims, saved.raw_data) == (22, [1, 3], b"\xe1\x03")
    evaluate("cast a.pb --to string -o b.npy")
    assert np.load("b.npy").tolist() == [["1", "-2", "3"]]
    evaluate("crop b.npy --shape 1,4 -o c.pb")
    assert numpy_helper.to_array(onnx.load_tensor("c.pb")).tolist() == [["1", "-2", "3", ""]]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pad [1]", "either --pads"),
        ("pad [1] --pads 1,1 --low 1", "either --pads"),
        ("pad [1] --low 1 --mode edge", "only with --pads"),
        ("pad --pads 1,1", "either a tensor or --shape"),
        ("pad [1] --shape 1 --pads 1,1", "either a tensor or --shape"),
        ("pad --shape 1 --pads 1,1 -o out.npy", "need a tensor"),
        ("pad --shape -1 --pads 1,1", "negative size"),
        ("pad [1] --pads 1,x", "--pads takes integers"),
        ("pad [1] --pads 1,1 --value 0.5", "not a value of type int64"),
        ("pad [1] --pads 999999999999999999,0", "too large"),
        ("cast [1] --to half", "unknown element type"),
        ("cast missing.npy --to float", "cannot read"),
        ("cast missing --to float", "neither a file nor a literal"),
        ("cast objects.npy --to float", "never unpickles"),
        ("cast ones.npy --dtype int8 --to float", "--dtype is for literals"),
        ("cast [1] --to bfloat16 -o out.npy", "save to a .pb"),
        ("cast [1] --to float -o out.txt", "must end in"),
        ("""pad '["\\u0000"]' --pads 0,0 -o out.npy""", "drops NUL"),
    ],
)
def test_bad_usage(line, message, tmp_path):
    np.save("ones.npy", np.ones(1))
    np.save("objects.npy", np.array([{}], object))
    with pytest.raises(PadcliError, match=message):
        evaluate(line)
    assert not list(tmp_path.glob("out.*"))


@pytest.mark.parametrize(
    ("literal", "name", "expected"),
    [
        ("[9007199254740993, -9223372036854775808]", None, np.int64([2**53 + 1, -(2**63)])),
        ("[-0.0, 1, INF]", None, np.float32([-0.0, 1, np.inf])),
        ("-0", "double", np.array(-0.0)),
        ("[[],[]]", None, np.zeros((2, 0), np.float32)),
        ("[[True], [false],]", None, np.array([[True], [False]])),
        ("[1.00048828125]", "float16", np.float16([1])),
        ("[1.000488281250000000000001]", "float16", np.float16([1 + 2**-10])),
        (f"[{2**60 + 2**36 + 1}]", "float", np.float32([2**60 + 2**37])),
    ],
)
def test_literals_are_exact(literal, name, expected):
    array = parse_literal(literal, name and data_type_named(name))
    assert (array.dtype, array.shape) == (expected.dtype, expected.shape)
    assert array.tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("literal", "name"),
    [
        *[(text, None) for text in ("", "[", "[1]]", "[1 2]", "[,1]", "1,2", '["a]', '["\\x"]')],
        *[(text, None) for text in ("[[1],[2,3]]", "[1,[2]]", "[[],1]", "[[[]],[]]", '[1,"a"]')],
        pytest.param("[" * 5000 + "]" * 5000, None, id="deep"),
        ("[1_0]", None),
        ("[1e39]", None),
        ("[1e999]", "double"),
        ("[18446744073709551616]", None),
        ("[128]", "int8"),
        ("[2]", "bool"),
        ("[500]", "float8e4m3fn"),
        ("[7]", "float4e2m1"),
        ("[nan]", "float4e2m1"),
        ("[8]", "float6e2m3"),
    ],
)
def test_bad_literals(literal, name):
    with pytest.raises(UsageError):
        parse_literal(literal, name and data_type_named(name))
