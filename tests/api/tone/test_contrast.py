"""Tables, stretches, equalisations and backgrounds, beside scikit-image and OpenCV."""

import cv2
import numpy as np
import pytest
from checks import assert_same_bits
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data, exposure, filters

import vicinal as vc


@pytest.fixture(params=["u1", "u2", "f4"])
def photo(request):
    levels = data.camera()[100:228, 200:360]
    dither = np.random.default_rng(0).random(levels.shape)
    return levels if request.param == "u1" else ((levels + dither) * 7).astype(request.param)


def test_they_have_scikit_images_values(photo):
    assert_allclose(vc.equalize(photo), exposure.equalize_hist(photo), atol=2e-6)
    other = photo[::2, :50] // 2
    assert_allclose(vc.match_histogram(photo, other), exposure.match_histograms(photo, other), 1e-6)
    assert_allclose(
        vc.threshold_local(photo, 15, 2), filters.threshold_local(photo, 15, offset=2), 1e-5
    )
    for classes in 2, 3:
        assert_array_equal(
            vc.threshold_multiotsu(photo, classes), filters.threshold_multiotsu(photo, classes)
        )


def test_clahe_of_bytes_is_within_a_level_of_opencv(device):
    photo = data.camera()[:240, :320]
    found = vc.clahe(photo, (30, 80), 3, device=device)
    assert_allclose(found, cv2.createCLAHE(3, (4, 8)).apply(photo).astype(int), 0, 1)


@pytest.mark.parametrize("dtype", ["u1", "u2", "f4"])
def test_clahe_keeps_equal_rows_equal(rng, dtype):
    found = vc.clahe(np.tile(rng.integers(0, 255, 50).astype(dtype), (37, 1)), 8)
    assert (found == found[0]).all()
    assert len(np.unique(found)) > 20


def test_nan_and_infinity_have_no_say_in_a_range():
    image = np.float32([np.nan, -np.inf, 2, 3, 6, np.inf])
    assert_array_equal(vc.rescale_intensity(image), [np.nan, 0, 0, 0.25, 1, 1])
    assert_array_equal(vc.match_histogram(image, [1, 2, 3])[[0, 2, 3, 4]], [np.nan, 1, 2, 3])
    for found in vc.equalize(image), vc.clahe(image, 6):
        assert np.isnan(found).tolist() == [True] + [False] * 5
        assert (np.diff(found[1:]) >= 0).all()


def test_a_range_may_be_the_wrong_way_round_or_differ_along_a_batch():
    assert_array_equal(vc.rescale_intensity(np.uint8([0, 50, 200]), (100, 0)), [255, 128, 0])
    image = vc.lazy(np.float32([[0, 1, 2], [0, 2, 8]]))
    found = vc.rescale_intensity(image, (0, image.max(1, keepdims=True)))
    assert_array_equal(found, [[0, 0.5, 1], [0, 0.25, 1]])


def test_each_channel_is_matched_with_its_own(rng):
    image, other = rng.integers(0, 200, (2, 20, 30, 3), np.uint8)
    expected = exposure.match_histograms(image.astype(float), other[:9] * 1.0, channel_axis=-1)
    assert_allclose(vc.match_histogram(image, other[:9], channel_axis=-1), expected, 1e-6)


def test_a_palette_adds_an_axis(rng):
    labels, palette = rng.integers(-9, 9, (5, 40)), rng.integers(0, 255, (9, 3), np.uint8)
    assert_same_bits(vc.lookup(labels, palette), palette[labels])


def test_a_table_fuses_with_the_steps_after_it(launches):
    (vc.lookup(vc.lazy(np.ones((40, 40), "u1")), np.arange(256.0)) * 2 > 1).compute("cpu")
    assert len(launches) == 1


def test_too_few_values_for_the_classes():
    assert_array_equal(vc.threshold_multiotsu(np.uint8([3, 3, 9, 20])), [3, 9])
    assert_array_equal(vc.threshold_multiotsu(np.uint8([7, 7]), 4), [7, 7, 7])


def test_the_background_is_the_rolling_ball(photo):
    assert_same_bits(vc.subtract_background(photo, 4), photo - vc.rolling_ball(photo, 4))


def test_empty_images():
    empty = np.zeros((0, 5), "u1")
    for found in (
        vc.equalize(empty),
        vc.clahe(empty, 4),
        vc.rescale_intensity(empty),
        vc.lookup(empty, [1, 2]),
        vc.match_histogram(empty, [[1]]),
        vc.match_template(empty, [[1]]),
    ):
        assert found.shape == (0, 5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: vc.lookup(x * 9, [1, 2, 3]), "no index into a table of 3"),
        (lambda x: vc.lookup(x * 1.0, [1, 2]), "must be integers"),
        (lambda x: vc.lookup(x, []), "table must have"),
        (lambda x: vc.rescale_intensity(x, (0, 1), percentiles=(1, 99)), "leave one out"),
        (lambda x: vc.rescale_intensity(x, percentiles=(99, 1)), "must ascend"),
        (lambda x: vc.rescale_intensity(x, "image"), "two numbers"),
        (lambda x: vc.clahe(x, 0), "tile must be at least 1"),
        (lambda x: vc.clahe(x, 4, 0), "clip must be above 0"),
        (lambda x: vc.match_histogram(x, x[:0]), "no pixel"),
        (lambda x: vc.threshold_multiotsu(x, 1), "from 2 to 8"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(np.ones((6, 7), "u1"))
