"""Expected values that owe nothing to the evaluators: ONNX Runtime, and exact arithmetic."""

import bisect
import ctypes
import functools
import math
from fractions import Fraction

import numpy as np
import onnx
import onnxruntime
import pytest
from hypothesis import settings
from onnx import helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_errors

from padcli._spec.dtypes import DATA_TYPES, data_type_named, data_type_of, numpy_dtype, pack, unpack

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)

NUMBERS = [row.name for row in DATA_TYPES.values() if row.kind not in ("string", "complex")]
INTEGERS = [name for name in NUMBERS if "int" in name]
FLOAT8 = ["float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"]
NARROW_FLOATS = ["float16", "bfloat16", *FLOAT8, "float6e2m3", "float6e3m2", "float4e2m1"]
SMALL_TYPES = [name for name in NUMBERS if data_type_named(name).bits <= 16]


def dtype(name):
    return numpy_dtype(data_type_named(name).code)


def tensor(values, name):
    """Values that the type holds exactly, so that no library's rounding comes into it."""
    return np.array(values, object if name == "string" else None).astype(dtype(name))


def every_code(name):
    bits = 1 if name == "bool" else data_type_named(name).bits
    return np.arange(1 << bits, dtype="u2" if bits == 16 else "u1").view(dtype(name))


def doubles(array):
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return array.astype(np.float64)


def assert_same(actual, expected):
    """Type, shape and bits match; any NaN matches any NaN."""
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if data_type_of(actual.dtype).kind == "float":
        actual, expected = (
            np.where(np.isnan(values), np.nan, values).view(np.uint64)
            for values in (doubles(actual), doubles(expected))
        )
    elif data_type_of(actual.dtype).bits in (2, 4):
        actual, expected = actual.astype(np.int8), expected.astype(np.int8)
    if not np.array_equal(actual, expected):
        np.testing.assert_array_equal(actual, expected)


def run_node(op_type, data, *constants, opset=21, **attributes):
    """One node in ONNX Runtime, for any element type. Skips if this version cannot run it."""
    source = data_type_of(data.dtype).code
    target = attributes.get("to", source)
    if max(source, target) > max(onnx.TensorProto.DataType.values()):
        pytest.skip("the installed onnx lacks this element type")
    names = ["" if value is None else f"c{index}" for index, value in enumerate(constants)]
    graph = helper.make_graph(
        [helper.make_node(op_type, ["x", *names], ["y"], **attributes)],
        "oracle",
        [helper.make_tensor_value_info("x", source, None)],
        [helper.make_tensor_value_info("y", target, None)],
        [numpy_helper.from_array(c, n) for c, n in zip(constants, names, strict=True) if n],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"]
        )
    except (runtime_errors.Fail, runtime_errors.NotImplemented, runtime_errors.InvalidGraph):
        if opset <= 21:
            raise
        pytest.skip(f"the installed onnxruntime cannot run {op_type} at opset {opset}")
    value = onnxruntime.OrtValue.ortvalue_from_shape_and_type(data.shape, source)
    raw = bytes(pack(data))
    ctypes.memmove(value.data_ptr(), raw, len(raw))
    output = session.run_with_ort_values(None, {"x": value})[0]
    size = (math.prod(output.shape()) * DATA_TYPES[target].bits + 7) // 8
    return unpack(ctypes.string_at(output.data_ptr(), size), target, tuple(output.shape()))


@functools.cache
def ladder(name):
    """The finite magnitudes of a narrow float in code order, and then one step more."""
    codes = every_code(name)
    values = doubles(codes[: codes.size // 2])
    finite = values[np.isfinite(values)].tolist()
    return [*finite, 2 * finite[-1] - finite[-2]]


def round_exactly(number, name, saturate=True):
    """A Python int or float in a narrow float type, as a float; None if that is undefined."""
    steps = ladder(name)
    if number != number:
        return None if "float6" in name else 6.0 if "float4" in name else math.nan
    index = min(bisect.bisect_left(steps, abs(number)), len(steps) - 1)
    if steps[index] > abs(number):
        excess = 2 * Fraction(abs(number)) - Fraction(steps[index - 1]) - Fraction(steps[index])
        if excess < 0 or (excess == 0 and index % 2):
            index -= 1
    magnitude = steps[index]
    if index == len(steps) - 1:
        if "float6" in name:
            return None
        if "float4" in name or (saturate and name in FLOAT8):
            magnitude = steps[-2]
        else:
            magnitude = math.inf if name in ("float16", "bfloat16", "float8e5m2") else math.nan
    return 0.0 if name.endswith("fnuz") and magnitude == 0 else math.copysign(magnitude, number)


def limits(name):
    bits = data_type_named(name).bits
    return (0, 2**bits - 1) if name.startswith("u") else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)


def cast_exactly(number, name):
    """The specified result with the default attributes; None if there is none."""
    if name == "bool":
        return number != 0
    if name in NARROW_FLOATS:
        return round_exactly(number, name)
    if name in ("float", "double"):
        return float(number)  # callers pass only values that float32 holds
    if name == "float8e8m0":
        if number != number:
            return math.nan
        powers = (2.0**exponent for exponent in range(-127, 128))
        is_negative = math.copysign(1, number) < 0
        return None if is_negative else next((p for p in powers if p >= number), 2.0**127)
    lowest, highest = limits(name)
    if isinstance(number, int):
        return (number - lowest) % (highest - lowest + 1) + lowest
    if not math.isfinite(number):
        return None
    whole = round(number) if highest < 16 else int(number)
    return whole if lowest <= whole <= highest else None
