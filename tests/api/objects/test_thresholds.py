"""Thresholds and histograms against scikit-image and NumPy."""

import numpy as np
import pytest
from checks import assert_same_bits
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data, filters

import vicinal as vc

each_method = pytest.mark.parametrize("method", ["otsu", "li", "yen", "triangle"])


@each_method
@pytest.mark.parametrize("dtype", ["u1", "u2", "i4", "f4", "f8"])
def test_they_are_scikit_images(each_device, method, dtype, rng):
    image = data.coins()
    if dtype != "u1":
        image = (image * 200.0 + rng.uniform(0, 200, image.shape) - 9000 * (dtype != "u2")).astype(
            dtype
        )
    found = getattr(vc, f"threshold_{method}")(image, device=each_device)
    expected = getattr(filters, f"threshold_{method}")(image)
    assert_allclose(found, expected, rtol=1e-4 if method == "li" else 0)


@each_method
@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i8", "f2", "f4"])
def test_plain_data(method, dtype):
    threshold = getattr(vc, f"threshold_{method}")
    assert threshold(np.ones((4, 5), dtype)) == 1
    for ones in (1, 19):
        image = (np.arange(20) < ones).astype(dtype)
        assert_array_equal(image > threshold(image), image)


@each_method
def test_a_vast_range_is_parted(method):
    image = np.repeat([-(2**62), -(2**62) + 5, 2**62], [30, 5, 9])
    assert (image > getattr(vc, f"threshold_{method}")(image)).sum() == 9


def test_a_batch_of_more_images_than_are_done_at_once(rng):
    stack = (
        rng.integers(0, 3000, (70, 9, 11), np.uint16)
        + np.uint16(np.arange(70) * 500)[:, None, None]
    )
    found = vc.threshold_otsu(stack, axes=(1, 2))
    assert_array_equal(found, [[[filters.threshold_otsu(plane)]] for plane in stack])


def test_a_lazy_threshold_is_worked_out_once(launches, tune):
    tune(tile_bytes=512, least_side=5)
    image = vc.lazy(data.coins())
    mask = (vc.dilate(image > vc.threshold_otsu(image), 3)).compute("cpu")
    assert_same_bits(mask, vc.dilate(data.coins() > 107, 3))
    assert sum(each.kernel.name.startswith("count_pixels") for each in launches) == 1
    assert not any(each.kernel.name.startswith("copy") for each in launches)
    assert float(vc.threshold_otsu(image)) == 107


@pytest.mark.parametrize("dtype", ["?", "u1", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("arguments", [(), (10, (20, 99.5)), ([0, 1, 50, 50, 255],)], ids=str)
def test_a_histogram_is_numpys(each_device, dtype, arguments):
    image = data.coins().astype(dtype)
    expected = np.histogram(image.astype("u1" if dtype == "?" else dtype), *(arguments or [256]))
    for ours, theirs in zip(
        vc.histogram(image, *arguments, device=each_device), expected, strict=True
    ):
        assert_same_bits(ours, theirs)


def test_a_histogram_for_each_channel():
    photo = data.astronaut()
    counts, _ = vc.histogram(photo, 16, (0, 256), channel_axis=-1)
    assert_array_equal(counts, [np.bincount(photo[..., c].ravel() // 16) for c in range(3)])


@pytest.mark.alone
def test_over_four_billion_pixels_in_one_bin():
    counts, _ = vc.histogram(np.zeros(2**32 + 5, np.uint8), 2, (0, 2), device="cpu")
    assert counts.tolist() == [2**32 + 5, 0]
