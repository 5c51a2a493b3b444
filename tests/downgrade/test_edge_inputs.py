"""Rewrites that are exact on inputs where the obvious form is not."""

import numpy as np
import pytest

from tests.downgrade.harness import assert_outputs, downgraded, graph_at, refusal
from tests.upgrade.harness import with_report as upgraded


def floats(*shape):
    return np.arange(np.prod(shape), dtype="f").reshape(shape)


@pytest.mark.parametrize(
    ("attributes", "length", "picked"),
    [
        ('kernel_shape = [1], strides = [2], auto_pad = "SAME_UPPER"', 4, [0, 2]),
        ('kernel_shape = [1], strides = [5], auto_pad = "SAME_UPPER"', 10, [2, 7]),
        ('kernel_shape = [1], strides = [5], auto_pad = "SAME_LOWER"', 10, [1, 6]),
        ('kernel_shape = [2], strides = [4], auto_pad = "SAME_UPPER"', 8, [1.5, 5.5]),
        ('kernel_shape = [2], strides = [4], auto_pad = "SAME_UPPER"', 5, [0.5, 4]),
    ],
)
def test_same_padding_with_a_stride_over_the_kernel(attributes, length, picked):
    """The windows are centred, as by ONNX Runtime's AveragePool-19."""
    model = graph_at(19, "float[1,1,T] x", f"y = AveragePool <{attributes}> (x)")
    assert_outputs(downgraded(model, 17), [np.array([[picked]], "f")], {"x": floats(1, 1, length)})


def test_a_fixed_size_that_a_dilated_window_steps_over_is_refused():
    body = "y = AveragePool <kernel_shape = [2], dilations = [2], pads = [1, 1]> (x)"
    assert "shorter" in refusal(graph_at(19, "float[1,1,1] x", body), 17).blockers[0].reason


def test_affine_grid_of_one_image():
    model = graph_at(20, "float[1,2,3] x", "y = AffineGrid(x, s)", "int64[4] s = {1, 1, 1, 2}")
    theta = np.array([[[2, 0, 1], [0, 1, 3]]], "f")
    assert_outputs(downgraded(model, 9), [np.array([[[[0, 3], [2, 3]]]], "f")], {"x": theta})


def test_softmax_of_unknown_rank_on_an_empty_axis():
    empty = floats(2, 0)
    model = graph_at(13, "float[] x", "y = Softmax(x)")
    assert_outputs(downgraded(model, 10), [empty], {"x": empty})


def test_einsum_with_no_columns():
    body = 'y = Einsum <equation = "iab,abj->ij"> (x, w)'
    model = graph_at(12, "float[2,3,4] x, float[3,4,N] w", body)
    feeds = {"x": floats(2, 3, 4), "w": floats(3, 4, 0)}
    assert_outputs(downgraded(model, 11), [floats(2, 0)], feeds)


def test_a_masked_row_is_zero_without_where():
    inputs = "float[1,1,2,1] q, float[1,1,1,1] k, float[1,1,1,1] v, bool[2,1] m"
    model = graph_at(23, inputs, "y = Attention(q, k, v, m)")
    one = np.ones((1, 1, 1, 1), "f")
    feeds = {"q": floats(1, 1, 2, 1), "k": one, "v": one, "m": np.array([[False], [True]])}
    assert_outputs(downgraded(model, 8), [floats(1, 1, 2, 1)], feeds)


def test_clip_below_minus_infinity():
    model = graph_at(12, "float[2] x", "y = Clip(x, , top)", "float top = {-inf}")
    assert_outputs(downgraded(model, 10), [np.full(2, -np.inf, "f")], {"x": floats(2)})


def test_an_absent_float16_bound_keeps_infinities_on_the_way_up():
    x = np.array([-np.inf, 2, np.inf], np.float16)
    result, _ = upgraded(graph_at(11, "float16[3] x", "y = Clip(x)"), 13)
    assert_outputs(result, [x], {"x": x})
