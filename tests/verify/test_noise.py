"""The figures of --min-snr, against exact arithmetic."""

import math

import numpy as np
import pytest

from padcli._verify.precision.noise import decibels, measure_noise


def snr(a, b, dtype="f4"):
    return decibels(measure_noise(np.array(a, dtype), np.array(b, dtype)).share)


def test_the_figures_are_those_of_their_definitions():
    noise = measure_noise(np.array([[3, 4], [0, 0]], "f4"), np.array([[4, 3], [0, 0]], "f2"))
    assert decibels(noise.share) == pytest.approx(10 * math.log10(25 / 2))
    assert noise.cosine == pytest.approx(24 / 25)
    assert (noise.max_error, noise.top1_agreement) == (1, 0.5)


@pytest.mark.parametrize(
    ("a", "b"), [(-1e4, -1e4), (-3e38, -65504), (-3e38, -np.inf), (-np.inf, -1e4), (np.nan, np.nan)]
)
def test_a_masks_fill_is_neither_signal_nor_noise(a, b):
    assert snr([a, a, 10], [b, b, 9]) == pytest.approx(20)


def test_large_negative_data_is_no_fill():
    assert snr([-2e4, -2e4], [-2.2e4, -2.2e4]) == pytest.approx(20)
    assert snr([-3e38, -3e38, 10], [0, -3e38, 10]) < 1


@pytest.mark.parametrize("b", [[1, np.inf], [1, np.nan], [1], [[1, 2]]])
def test_nothing_excuses_a_nan_an_infinity_or_another_shape(b):
    assert snr([1, 2], b) == -math.inf


def test_labels_are_right_or_wrong_and_pixels_are_near():
    assert snr([999] * 10, [998] + [999] * 9, "i8") == pytest.approx(10)
    assert snr([100], [99], "u1") == pytest.approx(40)


def test_sequences_and_maps_are_measured_whole():
    noise = measure_noise([{"a": 6.0, "b": 8.0}], [{"b": 9.0, "a": 6.0}])
    assert decibels(noise.share) == pytest.approx(20)
    assert measure_noise([{"a": 1.0}], []).fault
