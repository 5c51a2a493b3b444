"""Blocks and threads change neither results nor errors, and need little memory."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

from padcli.errors import UndefinedResultError
from padcli.ops import _blocks, _cast, cast, general_pad, pad
from tests.ops.oracles import assert_same, dtype, every_code
from tests.support import ROOT

LAYOUTS = {
    "contiguous": lambda array: array,
    "transposed": lambda array: array.T,
    "reversed": lambda array: array[::-1, :, ::-2],
    "big-endian": lambda array: array.astype(">f4"),
    "unaligned": lambda array: np.frombuffer(b"." + array.tobytes(), "f4", offset=1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("target", ["float16", "bfloat16", "float8e5m2", "int32", "double"])
def test_any_layout_is_cast_in_blocks(monkeypatch, layout, target):
    monkeypatch.setattr(_cast, "BLOCK_ELEMENTS", 37)
    data = LAYOUTS[layout](np.random.default_rng(0).standard_normal((5, 9, 41), np.float32) * 9)
    data.flags.writeable = False
    assert_same(cast(data, target), data.astype(np.float32).astype(dtype(target)))


@pytest.mark.parametrize("target", ["float", "float16", "double"])
@pytest.mark.parametrize("source", ["float8e4m3fn", "float4e2m1", "int4", "uint2", "int8"])
def test_long_runs_of_bytes(source, target):
    codes = np.random.default_rng(0).choice(every_code(source).view("u1"), 300_001)
    data = codes.view(dtype(source))
    assert_same(cast(data, target), data.astype(np.float32).astype(dtype(target)))


def test_the_earliest_block_gives_the_reason(monkeypatch):
    monkeypatch.setattr(_cast, "BLOCK_ELEMENTS", 4)
    data = np.ones(1000, np.float32)
    data[60], data[64:] = 0.5, np.nan
    with pytest.raises(UndefinedResultError, match="fraction"):
        cast(data, "int4")


@pytest.mark.parametrize(
    "evaluate",
    [
        lambda data: cast(data, "float16"),
        lambda data: cast(data.T, "float8e4m3fn"),
        lambda data: cast(data.view(np.float64), "bfloat16"),
        lambda data: pad(data, [999, 0, 0, 999], mode="reflect"),
        lambda data: pad(data, [0, 3000, 0, 0], mode="wrap"),
        lambda data: general_pad(data, 0, [1, 1], [1, 1], [1, 0]),
    ],
)
def test_temporaries_are_bounded_by_the_block(monkeypatch, evaluate):
    monkeypatch.setattr(_cast, "BLOCK_ELEMENTS", 1 << 13)
    monkeypatch.setattr(_blocks, "COPY_BLOCK_BYTES", 1 << 16)
    data = np.ones((1000, 2000), np.float32)
    evaluate(data)  # builds the tables, which are kept
    tracemalloc.start()
    try:
        result = evaluate(data)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak - result.nbytes < data.nbytes / 5


def test_ordinary_types_import_neither_ml_dtypes_nor_onnx():
    program = (
        "import sys, numpy; from padcli import ops;"
        "ops.pad(ops.cast(numpy.ones(2), 'float16'), [1, 1], 0.5);"
        "print([name for name in ('ml_dtypes', 'onnx') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


def test_the_benchmark_runs_and_its_contenders_agree():
    script = ROOT / "benchmarks" / "evaluators.py"
    command = [sys.executable, script, "--elements", "1001", "--repeats", "1"]
    table = subprocess.check_output(command, text=True)
    assert (table.count("| Cast "), table.count("| Pad ")) == (8, 4)
