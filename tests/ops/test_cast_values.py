"""Cast's numbers, against exact arithmetic and against ONNX Runtime."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from padcli._spec.dtypes import data_type_named
from padcli.errors import UndefinedResultError
from padcli.ops import cast
from tests.ops.oracles import (
    FLOAT8,
    INTEGERS,
    NARROW_FLOATS,
    NUMBERS,
    SMALL_TYPES,
    assert_same,
    cast_exactly,
    doubles,
    dtype,
    every_code,
    ladder,
    limits,
    round_exactly,
    run_node,
    seeded,
    tensor,
)

RUNTIME_TYPES = [name for name in NUMBERS if not name.startswith(("float4", "float6"))]
LATE_TYPES = {"float8e8m0": 24, "int2": 25, "uint2": 25}


def python_numbers(array, name):
    return (doubles(array) if "float" in name else array.astype(np.int64)).tolist()


def check_against_exact(data, expected, target, **options):
    """Defined values match, and each undefined one is refused even on its own."""
    defined = np.array([value is not None for value in expected])
    wanted = tensor([value for value in expected if value is not None], target)
    assert_same(cast(data[defined], target, portable=False, **options), wanted)
    undefined = data[~defined]
    for value in undefined[:: undefined.size // 40 + 1]:
        with pytest.raises(UndefinedResultError):
            cast(value, target, portable=False, **options)


@pytest.mark.parametrize("source", [n for n in SMALL_TYPES if data_type_named(n).bits <= 8])
def test_every_code_of_a_byte_or_less_to_every_type(source):
    data = every_code(source)
    numbers = python_numbers(data, source)
    for target in NUMBERS:
        expected = [cast_exactly(number, target) for number in numbers]
        if target == "uint64":
            expected = [None if value is None else np.uint64(value) for value in expected]
        check_against_exact(data, expected, target)


@pytest.mark.parametrize("source", ["float16", "bfloat16", "int16", "uint16"])
@pytest.mark.parametrize("target", ["float4e2m1", "float6e2m3", "float6e3m2"])
def test_every_16_bit_code_to_the_types_that_the_runtime_lacks(source, target):
    data = every_code(source)
    values, steps = doubles(data), np.array(ladder(target))
    distances = np.abs(np.fmin(np.abs(values), steps[-1])[:, None] - steps)
    # Of two equally near steps, the even one wins.
    even_first = np.argsort(np.arange(steps.size) % 2, kind="stable")
    nearest = even_first[distances[:, even_first].argmin(axis=1)]
    agreed = ~np.isnan(values) if target == "float4e2m1" else nearest < steps.size - 1
    expected = np.copysign(steps[np.minimum(nearest, steps.size - 2)], values)
    assert_same(cast(data[agreed], target), tensor(expected[agreed], target))


def agreed_values(data, source, target, saturate):
    """The elements on which the specification and ONNX Runtime are known to agree."""
    values = doubles(data)
    size = np.abs(values)
    keep = np.ones(data.shape, bool)
    if target in INTEGERS and source not in INTEGERS:
        lowest, highest = limits(target)
        keep = (np.trunc(values) >= float(lowest)) & (np.trunc(values) < float(highest + 1))
        if highest < 16:
            keep &= values == np.trunc(values)
    elif target == "bool" and source.startswith("float8"):
        keep = ~((values == 0) & np.signbit(values)) & (values != 2.0**-127)
    elif target == "float8e8m0":
        keep = ~np.signbit(values) | np.isnan(values)
    elif target.endswith("fnuz") or source == target == "float8e5m2":
        keep = ~np.isinf(values) | (not saturate)
    elif target == "float8e5m2" and not saturate:
        keep = ~((size >= 61440) & (size < 65536))
    elif target == "float8e4m3fn" and not saturate:
        keep = ~((size >= 480) & (size < 496))
    return data[keep]


@pytest.mark.parametrize("target", RUNTIME_TYPES)
def test_every_code_of_16_bits_or_less_matches_the_runtime(target):
    # Each float32 that a 16-bit code starts, with the endings that decide a rounding.
    endings = np.array([0, 1, 0x1000, 0x8000, 0xFFFF], np.uint32)
    singles = (np.arange(1 << 16, dtype=np.uint32)[:, None] << 16 | endings).view(np.float32)
    sources = {"float": singles.ravel()}
    sources |= {name: every_code(name) for name in SMALL_TYPES if name in RUNTIME_TYPES}
    for (source, codes), saturate in itertools.product(sources.items(), [1, 0]):
        if not saturate and target not in FLOAT8:
            continue
        opset = max(LATE_TYPES.get(source, 21), LATE_TYPES.get(target, 21))
        with np.errstate(invalid="ignore"):
            data = agreed_values(codes, source, target, saturate)
        to = data_type_named(target).code
        expected = run_node("Cast", data, to=to, saturate=saturate, opset=opset)
        assert_same(cast(data, to, saturate=bool(saturate), opset=opset), expected)


@pytest.mark.parametrize("source", ["float", "double"])
@pytest.mark.parametrize("target", NARROW_FLOATS)
def test_every_tie_goes_to_even_and_its_neighbours_do_not(source, target):
    steps = np.array(ladder(target))
    ties = ((steps[:-2] + steps[1:-1]) / 2).astype(dtype(source))
    below, above = steps[:-2], steps[1:-1]
    even = np.where(np.arange(ties.size) % 2, above, below)
    data = np.concatenate([np.nextafter(ties, -ties), ties, np.nextafter(ties, np.inf), below])
    expected = np.concatenate([below, even, above, below])
    for sign in (1, -1):
        result = cast(sign * data.astype(dtype(source)), target, portable=False)
        assert_same(result, tensor(sign * expected, target))


@pytest.mark.parametrize("saturate", [True, False])
@pytest.mark.parametrize("source", ["float", "double"])
@pytest.mark.parametrize("target", NARROW_FLOATS)
def test_overflow_is_tested_after_rounding(source, target, saturate):
    tie = dtype(source).type(sum(ladder(target)[-2:]) / 2)
    limit = np.finfo(tie.dtype)
    edges = [np.nextafter(tie, -tie), tie, np.nextafter(tie, limit.max), limit.max, limit.tiny]
    data = np.array([*edges, limit.smallest_subnormal, 0, np.inf, np.nan], tie.dtype)
    data = np.concatenate([data, -data])
    expected = [round_exactly(number, target, saturate) for number in data.tolist()]
    check_against_exact(data, expected, target, saturate=saturate)


def near_ties(bits):
    """Integers of a few leading bits, then zeros, give or take one."""
    return st.builds(
        lambda head, shift, nudge: min(max((head << shift) + nudge, 0), 2**bits - 1),
        st.integers(0, 2**12),
        st.integers(0, bits - 12),
        st.integers(-1, 1),
    )


WIDE_VALUES = {
    "double": st.floats() | st.floats(-500, 500),
    "float": st.floats(width=32) | st.floats(-500, 500, width=32),
    "int32": near_ties(31) | near_ties(31).map(lambda n: -n - 1),
    "int64": near_ties(63) | near_ties(63).map(lambda n: -n - 1),
    "uint32": near_ties(32),
    "uint64": near_ties(64),
}


@seeded
@given(st.sampled_from(list(WIDE_VALUES)), st.data())
def test_wide_sources_round_once(source, draw):
    numbers = draw.draw(st.lists(WIDE_VALUES[source], min_size=1, max_size=8))
    data = np.array(numbers, dtype(source))
    for target in [*NARROW_FLOATS, *INTEGERS, "float8e8m0", "bool"]:
        expected = [cast_exactly(number, target) for number in numbers]
        if target == "uint64":
            expected = [None if value is None else np.uint64(value) for value in expected]
        check_against_exact(data, expected, target)


@pytest.mark.parametrize("source", ["double", "int32", "int64", "uint32", "uint64"])
@pytest.mark.parametrize("target", ["float16", "bfloat16", *FLOAT8, "float8e8m0"])
def test_a_wide_source_is_left_just_where_the_runtime_rounds_otherwise(source, target):
    random = np.random.default_rng(1)
    heads = random.integers(8, 2 ** random.integers(4, 13, 200))
    if source == "double":
        data = heads * 2.0 ** random.integers(-12, -4, 200) * (1 + 2.0**-40 * (heads % 3 - 1))
    else:
        shifts = random.integers(0, data_type_named(source).bits - 12, 200)
        data = ((heads << shifts) + heads % 3 - 1).astype(dtype(source))
    opset = LATE_TYPES.get(target, 21)
    from_runtime = doubles(run_node("Cast", data, to=data_type_named(target).code, opset=opset))
    for value, theirs in zip(data, from_runtime, strict=True):
        if cast_exactly(value.item(), target) == theirs:
            assert doubles(cast(value, target)) == theirs
        else:
            with pytest.raises(UndefinedResultError, match="rounds twice"):
                cast(value, target)


@pytest.mark.parametrize(
    ("number", "source", "target", "expected"),
    [
        (2**60 + 2**36 + 1, "int64", "float", 2**60 + 2**37),
        (-(2**60) - 2**36 - 1, "int64", "float", -(2**60) - 2**37),
        (2**63 + 2**39 + 1, "uint64", "float", 2**63 + 2**40),
        (2**63 + 2**10 + 1, "uint64", "double", 2**63 + 2**11),
        (2**53 + 1, "int64", "double", 2**53),
        (1 + 2**-24, "double", "float", 1),
        (1e39, "double", "float", math.inf),
        (-1e-50, "double", "float", -0.0),
        (1.5 * 2**-149, "double", "float", 2**-148),
    ],
)
def test_rounding_to_float_and_double(number, source, target, expected):
    result = cast(np.array([number] * 33, dtype(source)), target)
    assert_same(result, tensor([float(expected)] * 33, target))


@pytest.mark.parametrize("source", ["float", "double"])
@pytest.mark.parametrize("target", INTEGERS)
def test_floats_at_the_ends_of_an_integer_type(source, target):
    lowest, highest = limits(target)
    ends = np.array([lowest - 1.0, float(lowest), float(highest), highest + 1.0], dtype(source))
    data = np.concatenate([np.nextafter(ends, -np.inf), ends, np.nextafter(ends, np.inf)])
    for value in data:
        expected = cast_exactly(float(value), target)
        if expected is None:
            with pytest.raises(UndefinedResultError):
                cast(value, target, portable=False)
        else:
            assert int(cast(value, target, portable=False)) == expected


@pytest.mark.parametrize("saturate", [1, 0])
@pytest.mark.parametrize("round_mode", ["up", "down", "nearest"])
def test_e8m0_round_modes_match_the_runtime(round_mode, saturate):
    starts = np.arange(0x40, 0x7F00, dtype=np.uint32) << 16
    data = np.concatenate([starts, starts + 1, starts + 0xFFFF]).view(np.float32)
    data = np.append(data, np.float32([2.0**127, np.nan]))
    if (saturate, round_mode) in [(1, "up"), (0, "nearest")]:
        outside = [0, 2.0**-149, 0.9 * 2.0**-127, 1.2 * 2.0**127, 1.9 * 2.0**127, np.inf]
        data = np.append(data, np.float32(outside))
    expected = run_node("Cast", data, to=24, round_mode=round_mode, saturate=saturate, opset=24)
    for source in (data, data.astype(np.float64)):
        assert_same(cast(source, 24, round_mode=round_mode, saturate=bool(saturate)), expected)
