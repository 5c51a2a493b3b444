import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from padcli.errors import InvalidOperationError
from padcli.ops import general_pad, general_pad_shape
from tests.ops.oracles import assert_same, seeded

AXIS = st.tuples(st.integers(0, 4), st.integers(-4, 5), st.integers(-4, 5), st.integers(0, 3))
ROW = np.array([1, 2, 3])


@seeded
@given(st.lists(AXIS, max_size=3))
def test_each_element_lands_where_the_formula_says(axes):
    shape, low, high, interior = ([axis[column] for axis in axes] for column in range(4))
    data = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    sizes = tuple(n + lo + hi + max(n - 1, 0) * gap for n, lo, hi, gap in axes)
    if min(sizes, default=0) < 0:
        with pytest.raises(InvalidOperationError, match="negative size"):
            general_pad(data, -1, low, high, interior)
        return
    expected = np.full(sizes, -1)
    for index in np.ndindex(*shape):
        place = [lo + j * (gap + 1) for j, lo, gap in zip(index, low, interior, strict=True)]
        if all(0 <= at < size for at, size in zip(place, sizes, strict=True)):
            expected[tuple(place)] = data[index]
    assert_same(general_pad(data, -1, low, high, interior), expected)
    assert general_pad_shape(shape, low, high, interior) == sizes


def test_a_negative_edge_removes_fills_too():
    assert general_pad(ROW, 0, [-1], [1], [1]).tolist() == [0, 2, 0, 3, 0]
    assert general_pad(ROW, 0, [-(2**62) - 1], [-(2**62) - 1], [2**62]).tolist() == [2]


def test_unknown_sizes_stay_unknown():
    assert general_pad_shape([None, 4, None], [1, -1, 0], [2, 0, 1], [0, 2, 1]) == (None, 9, None)


ERRORS = [
    ({"shape": ((2,), (3,))}, "not a tuple"),
    ({"fill_shape": (1,)}, "must be a scalar"),
    ({"fill_shape": (None,)}, "dynamic"),
    ({"low": [0, 0]}, "one entry for each of 1 axes"),
    ({"element_type": "float", "fill_type": "float16"}, "element type float16"),
    ({"interior": [-1]}, "negative interior"),
    ({"low": [-4]}, "negative size -1"),
    ({"shape": [None], "low": [1], "high": [1], "interior": [1]}, "unknown size"),
]


@pytest.mark.parametrize(("changes", "message"), ERRORS)
def test_each_error_has_its_own_message(changes, message):
    arguments = {"shape": [3], "low": [0], "high": [0], "interior": [0], **changes}
    with pytest.raises(InvalidOperationError) as caught:
        general_pad_shape(**arguments)
    assert [text for _, text in ERRORS if text in str(caught.value)] == [message]


@pytest.mark.parametrize(
    ("data", "fill", "message"),
    [
        ((ROW, ROW), 0, "not a tuple"),
        (ROW, ROW[:1], "must be a scalar"),
        (ROW, np.int8(0), "element type int8"),
    ],
)
def test_the_evaluator_checks_its_operands(data, fill, message):
    with pytest.raises(InvalidOperationError, match=message):
        general_pad(data, fill, [0], [0], [0])
