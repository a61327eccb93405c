"""Reconstruction and its kin against scikit-image, over many bands and tiles."""

import numpy as np
import pytest
import scenes
from checks import assert_same_bits
from numpy.testing import assert_array_equal
from skimage import morphology

import vicinal as vc

CROSS = morphology.disk(1)


@pytest.fixture(autouse=True)
def _bands(tune):
    tune(least_band=1000)


@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_it_is_scikit_images(device, dtype):
    field = scenes.smooth((300, 410), 3)
    limit = ((field - field.min()) / np.ptp(field) * 235 + 20).astype(dtype)
    expected = morphology.reconstruction(limit - 20, limit, footprint=CROSS)
    assert_same_bits(vc.reconstruct(limit - 20, limit, device=device), expected.astype(dtype))


def test_a_seed_runs_the_length_of_a_spiral(device):
    limit, seed = scenes.spiral((300, 410)) * np.uint8(200), np.zeros((300, 410), np.uint8)
    seed[0, 0] = 90
    assert_same_bits(vc.reconstruct(seed, limit, device=device), np.minimum(limit, 90))


def test_sinks_rise_to_their_spill_level(each_device):
    heights = sum(scenes.smooth((200, 260), sigma) * sigma**1.5 for sigma in (1, 4, 16))
    seed = np.pad(np.full((198, 258), np.inf, "f4"), 1, constant_values=-np.inf).clip(
        heights, heights.max()
    )
    expected = morphology.reconstruction(seed, heights, "erosion", CROSS)
    assert_same_bits(vc.fill_holes(heights, device=each_device), expected)
    assert (expected > heights).mean() > 0.05


def test_a_sink_drains_into_a_missing_pixel():
    assert vc.fill_holes([9, 2, 4, -1, 9, 1, 9], nodata=-1).tolist() == [9, 4, 4, -1, 9, 9, 9]


def test_a_nan_in_the_limit_is_a_wall(device):
    found = vc.reconstruct(np.float32([7, 0, 0, 0]), np.float32([9, 9, np.nan, 9]), device=device)
    assert_same_bits(found, np.float32([7, 7, np.nan, 0]))


@pytest.mark.parametrize("dtype", ["u1", "i1", "u8"])
@pytest.mark.parametrize("function", [vc.local_maxima, vc.local_minima])
@pytest.mark.parametrize("h", [3, 20, 300])
def test_a_narrow_type_finds_the_peaks_of_a_wide_one(function, dtype, h, rng):
    image = rng.integers(0, 19, (30, 40)) + (100 if function is vc.local_minima else 0)
    assert_array_equal(function(image.astype(dtype), h=h), function(image, h=h))


def test_maxima_are_scikit_images(each_device):
    image = (scenes.smooth((200, 260), 2) * 100).astype(np.uint8)
    assert_array_equal(
        vc.local_maxima(image, device=each_device), morphology.local_maxima(image, CROSS)
    )
    assert not vc.local_maxima(np.zeros((4, 5)), device=each_device).any()


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
@pytest.mark.parametrize("find", [vc.local_maxima, vc.local_minima])
def test_an_empty_field_has_no_peak(find, dtype, rng):
    field = rng.integers(100, 161, (2, 30, 40)).astype(dtype)
    field[1, 5, 5] = 255 if find is vc.local_maxima else 0
    assert np.argwhere(find(field, h=80, axes=(1, 2))).tolist() == [[1, 5, 5]]
    assert not find(field, h=500, axes=(1, 2)).any()
