import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from padcli._spec.dtypes import DATA_TYPES
from padcli.errors import InvalidOperationError, UndefinedResultError
from padcli.ops import _blocks, _general_pad, expand_pads, pad, pad_shape
from tests.ops.oracles import assert_same, dtype, every_code, run_node, seeded, tensor

MODES = ["constant", "edge", "reflect", "wrap"]
GRID = np.arange(6, dtype=np.float32).reshape(2, 3)


@st.composite
def valid_pads(draw, mode):
    """Data, and a (begin, end) pair for each axis that has one agreed result."""
    shape = draw(st.lists(st.integers(1, 5), min_size=1, max_size=4))
    pairs = []
    for size in shape:
        front = draw(st.integers(0, size - 1))
        back = draw(st.integers(0, size - front - 1))
        added = st.integers(0, size - front - back - 1 if mode == "reflect" else 9)
        pairs.append((-front or draw(added), -back or draw(added)))
    return np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape), pairs


@pytest.mark.parametrize("mode", MODES)
@seeded
@given(st.data())
def test_matches_the_runtime(mode, draw):
    data, pairs = draw.draw(valid_pads(mode))
    order = draw.draw(st.permutations(range(data.ndim)))[: draw.draw(st.integers(1, data.ndim))]
    axes = np.array([axis - data.ndim * draw.draw(st.booleans()) for axis in order])
    pads = np.array([pairs[axis][side] for side in (0, 1) for axis in order])
    fill = np.array(-7, np.float32)
    expected = run_node("Pad", data, pads, fill, axes, mode=mode)
    assert_same(pad(data, pads, fill, axes, mode=mode), expected)
    assert pad_shape(data.shape, pads, axes, mode=mode) == expected.shape


@pytest.mark.parametrize("mode", MODES)
@seeded
@given(st.data())
def test_blocks_of_any_size_match_numpy(mode, draw):
    data, pairs = draw.draw(valid_pads(mode))
    kept = [slice(max(-b, 0), n + min(e, 0)) for n, (b, e) in zip(data.shape, pairs, strict=True)]
    expected = data[tuple(kept)]
    for axis, (begin, end) in enumerate(pairs):
        count = expected.shape[axis]
        places = np.arange(-max(begin, 0), count + max(end, 0))
        if mode == "reflect":
            places = count - 1 - np.abs(count - 1 - np.abs(places))
        if mode == "constant":
            expected = np.insert(expected, count, 0, axis)
            places = np.where((places < 0) | (places >= count), count, places)
        expected = expected.take(places, axis, mode="wrap" if mode == "wrap" else "clip")
    with pytest.MonkeyPatch.context() as patch:
        limit = max(4, expected.nbytes // draw.draw(st.integers(1, 60)))
        patch.setattr(_blocks, "COPY_BLOCK_BYTES", limit)
        patch.setattr(_general_pad, "_FILL_ALL_BYTES", 0)
        assert_same(pad(data, np.array(pairs).T.ravel(), mode=mode), expected)


@pytest.mark.parametrize(
    ("data", "pads", "expected"),
    [([1, 2], [-3, 4], [9] * 3), ([1, 2], [3, -4], [9]), ([1, 2], [-1, -1], []), ([], [1, 0], [9])],
)
def test_constant_mode_with_nothing_left(data, pads, expected):
    assert pad(np.array(data, np.int8), pads, 9).tolist() == expected


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", ["float", "string", "int4"])
def test_rank_0_is_the_identity(mode, name):
    data = tensor("a" if name == "string" else 3, name)
    assert_same(pad(data, np.zeros(0, np.int64), mode=mode), data)


@pytest.mark.parametrize(
    "name", [row.name for row in DATA_TYPES.values() if row.bits not in (0, 6)]
)
def test_every_type_is_copied_by_its_bits(name):
    if dtype(name).itemsize > 2:
        data = np.frombuffer(np.random.default_rng(0).bytes(64), dtype(name))
    else:
        data = every_code(name)
    first, last, middle = data[:1].tobytes(), data[-1:].tobytes(), data.tobytes()
    assert pad(data, [1, 1], mode="wrap").tobytes() == last + middle + first
    assert pad(data, [2, 0], data[-1:]).tobytes() == last * 2 + middle
    if name != "float8e8m0":
        assert pad(data, [0, 1]).tobytes() == middle + bytes(data.itemsize)


@pytest.mark.parametrize(
    ("name", "fill"),
    [
        ("float", -0.0),
        ("float16", np.nan),
        ("bfloat16", 1.5),
        ("double", 3),
        ("int64", 2**63 - 1),
        ("uint64", 2**64 - 1),
        ("int4", -8),
        ("bool", True),
        ("complex64", 1 + 2j),
    ],
)
def test_a_python_fill_takes_the_type_of_the_data(name, fill):
    assert_same(pad(tensor([], name), [1, 0], fill), np.array([fill], dtype(name)))


def test_string_fills():
    assert pad(np.array(["a"]), [1, 1]).tolist() == ["", "a", ""]
    assert pad(np.array(["a"]), [1, 0], np.array([["longer"]])).tolist() == ["longer", "a"]
    assert type(pad(np.array(["a"]), [1, 0], "b")[0]) is str


def test_the_value_attribute_is_a_float32():
    assert pad(np.ones(1), [1, 0], 0.1, opset=2)[0] == 0.10000000149011612
    assert pad(np.ones(1), [1, 0], 0.1, opset=11)[0] == 0.1
    assert pad(np.ones(1, np.float16), [1, 0], np.float32(0.5), opset=1).tolist() == [0.5, 1]


def test_expand_pads():
    assert expand_pads([1, 2, 3, 4], 3, np.int32([-1, 0])) == ((2, 0, 1), (4, 0, 3))
    assert expand_pads([1, 2, 3, 4], 2) == ((1, 2), (3, 4))
    assert expand_pads([], 1, []) == ((0,), (0,))


def test_shapes_with_unknown_sizes():
    assert pad_shape((None, 3), [-9, 1, 1, 1], mode="edge") == (None, 5)
    assert pad_shape((2,), [5, 0], mode="reflect") == (7,)
    assert pad_shape((2,), np.array([2**62, 2**62])) == (2**63 + 2,)
    with pytest.raises(InvalidOperationError, match="negative size -1"):
        pad_shape((None, 3), [0, -4, 0, 0])


@pytest.mark.parametrize(
    ("data", "pads", "options", "reason"),
    [
        (GRID, [2, 0, 0, 0], {"mode": "reflect"}, "as large as the axis"),
        (GRID, [0, -1, 0, 2], {"mode": "reflect"}, "as large as the axis"),
        (GRID[:0], [0, 1, 0, 1], {"mode": "edge"}, "empty axis"),
        (GRID, [-2, 0, 0, 0], {"mode": "wrap"}, "empty axis"),
        (GRID, [0, 1, 0, 1], {"mode": "wrap", "opset": 18}, "before opset 19"),
        (tensor([1], "float8e8m0"), [1, 0], {}, "no zero"),
        (GRID, [2**62, 0, 0, 0], {}, "too large"),
    ],
)
def test_left(data, pads, options, reason):
    with pytest.raises(UndefinedResultError, match=reason):
        pad(data, pads, **options)


@pytest.mark.parametrize(
    ("pads", "options", "message"),
    [
        (np.zeros((2, 2), np.int64), {}, "must be 1-D"),
        (np.zeros(4, np.int32), {}, "must be int64"),
        ([0.5, 0, 0, 0], {}, "list of integers"),
        ([1, 1], {}, "needs 4 amounts"),
        ([1, 1, 1, 1], {"axes": [0]}, "needs 2 amounts"),
        ([1, 1], {"axes": [2]}, "axis 2 is out of range"),
        ([1, 1], {"axes": [-3]}, "axis -3 is out of range"),
        ([1, 1, 1, 1], {"axes": [1, -1]}, "more than once"),
        ([1, 1], {"axes": np.int8([0])}, "int32 or int64"),
        ([1, 1, 1, 1], {"mode": "symmetric"}, "unknown mode"),
        ([0, -2, 0, -2], {}, "negative size -1"),
        ([-3, 0, 2, 0], {"mode": "edge"}, "cannot crop 3"),
        ([-2, 0, 1, 0], {"mode": "wrap"}, "no element left"),
        ([9, -3, 0, 1], {"mode": "reflect"}, "no element left"),
    ],
)
def test_refused_from_the_shape_alone(pads, options, message):
    with pytest.raises(InvalidOperationError, match=message):
        pad(GRID, pads, **options)
    with pytest.raises(InvalidOperationError, match=message):
        pad_shape(GRID.shape, pads, **options)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("float", {"constant_value": np.float64(1)}, "element type double"),
        ("float", {"constant_value": "1"}, "element type string"),
        ("float", {"constant_value": np.float32([1, 2])}, "one element"),
        ("float", {"constant_value": np.float32([]), "mode": "edge"}, "one element"),
        ("uint8", {"constant_value": 256}, "not a value of type uint8"),
        ("int32", {"constant_value": 0.5}, "not a value of type int32"),
        ("float", {"axes": [0], "opset": 17}, "axes only from opset 18"),
    ],
)
def test_refused_fills_and_versions(name, options, message):
    with pytest.raises(InvalidOperationError, match=message):
        pad(tensor([1], name), [1, 1], **options)
