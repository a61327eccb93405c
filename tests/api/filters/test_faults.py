"""Faults that other filter libraries have had, each with its right value."""

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits
from numpy.testing import assert_array_equal

import vicinal as vc


def test_nan_does_not_smear_along_a_sum(device):
    image = np.ones(9)
    image[2] = np.nan
    assert_array_equal(vc.box_mean(image, 3, device=device), [1, *[np.nan] * 3, 1, 1, 1, 1, 1])


def test_a_sum_does_not_drift(device):
    image = np.ones(9)
    image[2] = 1e17
    assert_array_equal(vc.box_mean(image, 3, device=device)[4:], 1)


def test_nan_reaches_only_its_windows(device):
    image = np.zeros((32, 32), np.float32)
    image[16, 16] = np.nan
    assert np.isnan(vc.correlate(image, np.ones((13, 13)), device=device)).sum() == 169


def test_a_zero_weight_is_not_part_of_the_window(device):
    result = vc.correlate(np.float32([1, np.nan, 3]), [1, 0, 1], mode="constant", device=device)
    assert_array_equal(result, [np.nan, 4, np.nan])


def test_nan_does_not_depend_on_direction(device):
    image, expected = np.array([1, 2, np.nan, 4, 5, 6]), [2, np.nan, np.nan, np.nan, 6, 6]
    assert_array_equal(vc.dilate(image, 3, device=device), expected)
    assert_array_equal(vc.dilate(image[::-1], 3, device=device), expected[::-1])


def test_negative_zero_is_below_positive_zero(device):
    zeros = np.array([0.0, -0.0, 0.0])
    assert np.signbit(vc.erode(zeros, 3, device=device)).all()
    assert not np.signbit(vc.dilate(zeros, 3, device=device)).any()


@pytest.mark.parametrize("rounding", ["nearest", "trunc"])
def test_the_mean_keeps_every_flat_level(each_device, rounding):
    levels = np.arange(256, dtype=np.uint8).repeat(64).reshape(256, 8, 8)
    for size in (6, (7, 41), 201):
        result = vc.box_mean(levels, size, axes=(1, 2), rounding=rounding, device=each_device)
        assert_array_equal(result, levels)


def test_integers_do_not_pass_through_a_float(each_device):
    image = np.full((3, 3), 2**62 + 12345)
    assert_array_equal(vc.erode(image, 3, device=each_device), image)
    assert_array_equal(vc.correlate(image, [[1]], device=each_device), image)
    assert_array_equal(vc.box_mean(image, 3, device=each_device), image)


def test_an_integral_does_not_overflow(device):
    table = vc.integral(np.full((4200, 4200), 255, np.uint8), device=device)
    assert table[-1, -1] == 4_498_200_000


def test_output_saturates(device):
    assert vc.correlate(np.uint8([200, 100]), [1, 1], device=device)[1] == 255


def test_a_tiny_weight_counts(device):
    assert vc.correlate(np.float32([1e20]), [1e-17], device=device)[0] == pytest.approx(1000)


def test_the_border_folds_as_often_as_needed(device):
    assert_array_equal(vc.correlate([1, 2], np.ones(17), device=device), [25, 26])


def test_an_opening_neither_adds_nor_shifts(device):
    block = np.pad(np.ones((2, 2), bool), 2)
    assert_array_equal(vc.opening(block, 2, device=device), block)
    pair = np.isin(range(7), (3, 4))
    assert_array_equal(vc.opening(pair, [0, 1, 1], device=device), pair)


def test_a_closing_keeps_the_border(device):
    assert vc.closing(np.ones((5, 5), bool), 3, device=device).all()


def test_the_output_may_be_the_input(device):
    image = np.pad(np.uint8([[0]]), 1, constant_values=1)
    for held in (image.copy(), vc.to_device(image, device)):
        assert vc.black_tophat(held, 3, out=held, device=device) is held
        assert_array_equal(held, 1 - image)


def test_the_output_may_overlap_the_input(device, rng):
    image = pixels(rng, (300, 40), np.uint8)
    expected = vc.erode(image[:-7], 3, device="cpu")
    for held in (image.copy(), vc.to_device(image, device)):
        vc.erode(held[:-7], 3, out=held[7:], device=device)
        assert_array_equal(held, np.concatenate([image[:7], expected]))


def test_an_empty_image_has_a_padded_integral(device):
    assert_array_equal(
        vc.integral(np.empty((0, 2), np.uint8), pad=True, device=device), [[0, 0, 0]]
    )


def test_any_non_zero_byte_is_true(device):
    mask = np.uint8([255, 2, 1, 0]).view(bool)
    assert_array_equal(vc.box_sum(mask, 3, mode="constant", device=device), [2, 3, 2, 1])


def test_a_window_may_outgrow_local_memory(device, rng):
    image = pixels(rng, (20, 30), np.float64)
    for weights in (rng.random((451, 1)), rng.random((1, 4501)), rng.random((120, 130))):
        assert_same_bits(vc.correlate(image, weights, device=device), vc.correlate(image, weights))


def test_the_largest_window():
    result = vc.box_sum(np.uint8([[1, 2], [3, 4]]), 65_535, mode="wrap")
    odd, even = 32_767, 32_768  # times that a pixel's own row is read, and the other one
    assert result[0, 0] == odd * odd + (2 + 3) * odd * even + 4 * even * even
