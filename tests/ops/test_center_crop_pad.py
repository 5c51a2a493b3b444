import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from padcli.errors import InvalidOperationError
from padcli.ops import center_crop_pad, center_crop_pad_shape
from tests.ops.oracles import assert_same, run_node, seeded, tensor


@seeded
@given(st.lists(st.integers(1, 6), min_size=1, max_size=3), st.data())
def test_matches_the_runtime(shape, draw):
    rank = len(shape)
    data = np.arange(1, np.prod(shape) + 1, dtype=np.float32).reshape(shape)
    order = draw.draw(st.permutations(range(rank)))[: draw.draw(st.integers(1, rank))]
    axes = [axis - rank * draw.draw(st.booleans()) for axis in order]
    target = np.array([draw.draw(st.integers(1, 8)) for _ in axes])
    expected = run_node("CenterCropPad", data, target, axes=axes, opset=18)
    assert_same(center_crop_pad(data, target, axes), expected)
    assert center_crop_pad_shape(shape, target, axes) == expected.shape


@pytest.mark.parametrize(
    ("data", "size", "expected"),
    [
        ([1, 2, 3, 4], 1, [2]),
        ([1], 4, [0, 1, 0, 0]),
        ([1, 2], 0, []),
        ([], 2, [0, 0]),
        (["a"], 2, ["a", ""]),
    ],
)
def test_the_odd_element_is_at_the_end(data, size, expected):
    assert center_crop_pad(np.array(data), np.int32([size])).tolist() == expected


def test_a_target_makes_an_unknown_size_known():
    assert center_crop_pad_shape((None, None, 3), [5], [1]) == (None, 5, 3)


@pytest.mark.parametrize(
    ("target", "axes", "message"),
    [
        ([2], None, "2 in all, but has 1"),
        ([2, 2], [0], "1 in all, but has 2"),
        ([2], [2], "out of range"),
        ([2, 2], [0, -2], "more than once"),
        ([2, -1], None, "negative size"),
        (np.ones((1, 2), np.int64), None, "1-D"),
        (np.ones(2), None, "int32 or int64"),
    ],
)
def test_refusals(target, axes, message):
    with pytest.raises(InvalidOperationError, match=message):
        center_crop_pad(np.ones((2, 2)), target, axes)
    with pytest.raises(InvalidOperationError, match=message):
        center_crop_pad_shape((None, 2), target, axes)


def test_narrow_types_other_than_bfloat16_are_refused():
    assert_same(center_crop_pad(tensor([1], "bfloat16"), [2]), tensor([1, 0], "bfloat16"))
    with pytest.raises(InvalidOperationError, match="does not take int4"):
        center_crop_pad(tensor([1], "int4"), [2])
