"""Casts that are left or refused, strings, versions, and CastLike."""

from math import inf, nan

import numpy as np
import onnx.defs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from padcli._spec.dtypes import DATA_TYPES
from padcli.errors import InvalidOperationError, UndefinedResultError
from padcli.ops import cast, cast_like, pad
from tests.ops.oracles import INTEGERS, assert_same, doubles, dtype, limits, seeded, tensor

UNSATURATED = {"saturate": False}

# Source, value, target, options, part of the reason, and the specified result if there is one.
LEFT = [
    ("double", 1 + 2**-11 + 2**-40, "float16", {}, "rounds twice", 1 + 2**-10),
    ("double", 1 + 2**-8 + 2**-40, "bfloat16", {}, "rounds twice", 1 + 2**-7),
    ("double", 1 + 2**-40, "float8e8m0", {}, "rounds twice", 2.0),
    ("double", 65520 - 2**-30, "float16", {}, "rounds twice", 65504.0),
    ("int32", 2**24 + 2**16 + 1, "bfloat16", {}, "rounds twice", 2.0**24 + 2**17),
    ("int64", 2**60 + 2**52 + 1, "bfloat16", {}, "rounds twice", 2.0**60 + 2**53),
    ("string", "1.000488281251", "float16", {}, "rounds twice", 1 + 2**-10),
    ("float", nan, "int32", {}, "no defined integer", None),
    ("float16", inf, "int64", {}, "no defined integer", None),
    ("double", -1.0, "uint8", {}, "no defined integer", None),
    ("float", 8.0, "int4", {}, "no defined integer", None),
    ("float", 257.0, "int4", {}, "no defined integer", None),
    ("float", 2.5, "int4", {}, "fraction", 2),
    ("float16", 0.75, "uint2", {}, "fraction", 1),
    ("float", inf, "float8e4m3fnuz", {"opset": 19}, "before opset 24", nan),
    ("double", -inf, "float8e5m2fnuz", {"opset": 23}, "before opset 24", nan),
    ("float", 61440.0, "float8e5m2", UNSATURATED, "just overflow", inf),
    ("int32", -65535, "float8e5m2", UNSATURATED, "just overflow", -inf),
    ("float", 480.0, "float8e4m3fn", UNSATURATED, "just overflow", nan),
    ("float16", -495.75, "float8e4m3fn", UNSATURATED, "just overflow", nan),
    ("double", 480 - 2**-40, "float8e4m3fn", UNSATURATED, "just overflow", nan),
    ("float8e5m2", -inf, "float8e5m2", {}, "to itself", -57344.0),
    ("float", -0.0, "float8e8m0", {}, "negative", None),
    ("int8", -1, "float8e8m0", {}, "negative", None),
    ("float", 0.0, "float8e8m0", {"round_mode": "down"}, "outside", None),
    ("float", inf, "float8e8m0", {"round_mode": "nearest"}, "outside", None),
    ("double", 1e-60, "float8e8m0", UNSATURATED, "outside", None),
    ("float", nan, "float4e2m1", {}, "NaN", 6.0),
    ("float", nan, "float6e2m3", {}, "float6", None),
    ("float", -inf, "float6e3m2", {}, "float6", None),
    ("float", 7.75, "float6e2m3", {}, "float6", None),
    ("float8e4m3fn", -0.0, "bool", {}, "-0", False),
    ("float8e5m2", -0.0, "bool", {}, "-0", False),
    ("float8e8m0", 2.0**-127, "bool", {}, "smallest", True),
    ("float", 1.0, "string", {}, "no fixed format", None),
    ("bool", True, "string", {}, "no fixed format", None),
    ("string", "1", "bool", {}, "string as a bool", None),
    ("string", "1e309", "double", {}, "normal doubles", inf),
    ("string", "-1e-400", "float", {}, "normal doubles", -0.0),
    ("string", "5e-324", "double", {}, "normal doubles", 5e-324),
    *[("string", text, "int32", {}, "plain digits", None) for text in ("2.7", "1e3", "1_0", "")],
    *[("string", text, "int64", {}, "plain digits", None) for text in (" 1", "1\n", "\u0663")],
    *[("string", text, "uint8", {}, "range", None) for text in ("256", "-1", "9" * 5000)],
    *[
        ("string", text, "float", {}, "not a decimal", None)
        for text in ("0x10", "1_0", "one", "", ".", "1e", "infinity", "-nan", " 1", "1f", "\u0663")
    ],
]


@pytest.mark.parametrize(
    ("source", "value", "target", "options", "reason", "specified"),
    LEFT,
    ids=[f"{row[0]}-{row[1]!a:.20}-{row[2]}" for row in LEFT],
)
def test_one_such_element_leaves_the_cast(source, value, target, options, reason, specified):
    data = tensor(["1" if source == "string" else 1, value], source)
    with pytest.raises(UndefinedResultError, match=reason):
        cast(data, target, **options)
    if specified is None:
        with pytest.raises(UndefinedResultError, match=reason):
            cast(data, target, portable=False, **options)
    else:
        assert_same(cast(data, target, portable=False, **options), tensor([1, specified], target))


@pytest.mark.parametrize(
    ("source", "value", "target", "options", "expected"),
    [
        ("double", 0.1, "float16", {}, 0.0999755859375),
        ("float", inf, "float8e4m3fnuz", {"opset": 24}, 240.0),
        ("float", inf, "float8e4m3fnuz", {"opset": 21, **UNSATURATED}, nan),
        ("double", 1e300, "float8e4m3fnuz", {"opset": 21}, 240.0),
        ("float", 61439.0, "float8e5m2", UNSATURATED, 57344.0),
        ("float", 65536.0, "float8e5m2", UNSATURATED, inf),
        ("float", 479.0, "float8e4m3fn", UNSATURATED, nan),
        ("float", 496.0, "float8e4m3fn", UNSATURATED, nan),
        ("float8e5m2", inf, "float8e5m2", UNSATURATED, inf),
        ("float", -0.9, "uint8", {}, 0),
        ("float", -0.0, "int4", {}, 0),
        ("float", 7.74, "float6e2m3", {}, 7.5),
        ("float", -inf, "float4e2m1", UNSATURATED, -6.0),
        ("float4e2m1", -0.0, "bool", {}, False),
        ("float", 1e-45, "bool", {}, True),
        ("string", "-.5E+1", "float", {}, -5.0),
        ("string", "+2.", "bfloat16", {}, 2.0),
        ("string", "-0.0e999", "double", {}, -0.0),
        ("string", "1e39", "float", {}, inf),
        ("string", "+iNf", "float8e4m3fn", {}, 448.0),
        ("string", "-INF", "float16", {}, -inf),
        ("string", "nAn", "double", {}, nan),
        ("string", "+007", "int4", {}, 7),
        ("string", "0" * 50 + "1", "uint8", {}, 1),
        ("string", "any text", "string", {}, "any text"),
    ],
)
def test_neighbours_of_those_rows_have_a_result(source, value, target, options, expected):
    assert_same(cast(tensor([value], source), target, **options), tensor([expected], target))


@pytest.mark.parametrize("name", INTEGERS)
def test_integers_and_strings_are_exact_at_both_ends(name):
    numbers, texts = np.array(limits(name), dtype(name)), tensor(limits(name), "string")
    texts[:] = [str(number) for number in limits(name)]
    assert_same(cast(numbers, "string"), texts)
    assert_same(cast(texts, name), numbers)


@seeded
@given(st.floats(allow_subnormal=False))
def test_a_printed_double_is_parsed_back(number):
    assert_same(cast(np.array([repr(number)]), "double"), np.array([number]))


def test_bytes_are_strings_and_other_objects_are_not():
    assert cast(np.array([b"12"]), "int8").tolist() == [12]
    assert cast(np.array([b"12"], object), "int8").tolist() == [12]
    with pytest.raises(InvalidOperationError, match="must hold strings"):
        cast(np.array([None]), "int8")


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (2, 1, 3)])
@pytest.mark.parametrize("target", ["float", "float16", "int4", "string", "int64"])
def test_the_shape_is_kept_in_a_new_array(shape, target):
    data = np.ones(shape, np.int64)
    data.flags.writeable = False
    result = cast(data, target)
    assert isinstance(result, np.ndarray)
    assert (result.shape, result.dtype) == (shape, dtype(target))
    assert not np.shares_memory(result, data)


@pytest.mark.parametrize("to", [10, "float16", "FLOAT16", np.float16, np.dtype("f2")])
def test_ways_to_name_the_target(to):
    assert cast(np.ones(1), to).dtype == cast_like(np.ones(1), to).dtype == np.float16


@pytest.mark.parametrize(
    ("to", "options", "message"),
    [
        (0, {}, "0 is not the code"),
        (99, {}, "99 is not the code"),
        ("half", {}, "unknown element type half"),
        ("complex64", {}, "does not take complex64"),
        ("bfloat16", {"opset": 12}, "only from opset 13"),
        ("float8e8m0", {"round_mode": "even"}, "unknown round_mode 'even'"),
    ],
)
def test_refusals(to, options, message):
    with pytest.raises(InvalidOperationError, match=message):
        cast(np.ones(1), to, **options)


@pytest.mark.parametrize(
    ("op_type", "evaluate"),
    [
        ("Cast", lambda data, opset: cast(data, "float", opset=opset)),
        ("Cast", lambda data, opset: cast(np.ones(0), data.dtype, opset=opset)),
        ("CastLike", lambda data, opset: cast_like(np.ones(0), data, opset=opset)),
        ("Pad", lambda data, opset: pad(data, [0, 0], np.zeros(1, data.dtype), opset=opset)),
    ],
)
def test_each_version_takes_the_types_of_its_schema(op_type, evaluate):
    first = 15 if op_type == "CastLike" else 1
    for opset in range(first, min(onnx.defs.onnx_opset_version(), 28) + 1):
        allowed = onnx.defs.get_schema(op_type, opset).type_constraints[0].allowed_type_strs
        for row in DATA_TYPES.values():
            data = np.zeros(0, dtype(row.name))
            if f"tensor({row.name})" in allowed:
                assert evaluate(data, opset).size == 0
            else:
                with pytest.raises(InvalidOperationError, match=row.name):
                    evaluate(data, opset)


def test_cast_like_passes_saturate_on():
    data, like = np.float32([1000]), tensor([[0, 1]], "float8e4m3fn")
    assert doubles(cast_like(data, like)) == 448
    assert np.isnan(doubles(cast_like(data, like, saturate=False)))
    with pytest.raises(InvalidOperationError, match="only from opset 15"):
        cast_like(data, data, opset=14)


def test_cast_like_is_left_only_where_round_mode_matters():
    assert doubles(cast_like(np.float32([3, 4]), 24, round_mode="nearest")).tolist() == [4, 4]
    with pytest.raises(UndefinedResultError, match="ignores round_mode"):
        cast_like(np.float32([2.5]), 24, round_mode="nearest")
    assert doubles(cast_like(np.float32([2.5]), 24, round_mode="nearest", portable=False)) == 2
