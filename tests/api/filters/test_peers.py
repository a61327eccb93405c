"""Spot checks against SciPy, scikit-image and OpenCV, where their definitions agree with ours."""

import cv2
import numpy as np
import pytest
from cases import BORDERS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data, filters, morphology, restoration

import vicinal as vc

PHOTO = data.astronaut()
GREY = np.ascontiguousarray(PHOTO[..., 1])


@pytest.mark.parametrize("mode", BORDERS)
def test_scipy(rng, mode):
    image, weights, border = GREY / 255, rng.normal(size=(4, 5)), {"mode": mode, "cval": 0.5}
    mask = weights[:3] > 0
    for ours, theirs in [
        (vc.correlate(image, weights, **border), ndimage.correlate(image, weights, **border)),
        (vc.convolve(image, weights, **border), ndimage.convolve(image, weights, **border)),
        (vc.box_mean(image, (6, 31), **border), ndimage.uniform_filter(image, (6, 31), **border)),
        (vc.erode(image, mask, **border), ndimage.grey_erosion(image, footprint=mask, **border)),
        (vc.dilate(image, mask, **border), ndimage.grey_dilation(image, footprint=mask, **border)),
    ]:
        assert_allclose(ours, theirs, atol=1e-12)


def test_opencv():
    disk, colour = vc.disk(6).astype(np.uint8), {"channel_axis": -1}
    assert_array_equal(vc.erode(PHOTO, disk, **colour), cv2.erode(PHOTO, disk))
    assert_array_equal(vc.integral(PHOTO, pad=True, **colour), cv2.integral(PHOTO))
    assert_array_equal(vc.white_tophat(GREY, disk), cv2.morphologyEx(GREY, cv2.MORPH_TOPHAT, disk))
    sums = cv2.boxFilter(GREY, cv2.CV_32S, (9, 5), normalize=False)
    assert_array_equal(vc.box_sum(GREY, (5, 9), mode="mirror"), sums)


@pytest.mark.parametrize("radius", [0, 1, 5, 13])
def test_footprints_of_scikit_image(radius):
    for name in ("disk", "ball", "diamond"):
        assert_array_equal(getattr(vc, name)(radius), getattr(morphology, name)(radius))


def test_signs_and_defaults_are_scipys():
    image = GREY[:60, :70].astype(float)
    assert_allclose(
        vc.gaussian(image, 2, order=(1, 2), truncate=9),
        ndimage.gaussian_filter(image, 2, (1, 2), truncate=9),
        atol=1e-12,
    )
    assert_array_equal(vc.sobel(image, 0), ndimage.sobel(image, 0))
    assert_array_equal(vc.laplacian(image), ndimage.laplace(image))
    assert_array_equal(vc.median(image, (4, 2)), ndimage.median_filter(image, (4, 2)))
    heights = np.arange(15.0).reshape(3, 5)
    assert_array_equal(
        vc.dilate(image, (3, 5), heights=heights, mode="reflect"),
        ndimage.grey_dilation(image, structure=heights),
    )


def test_the_ball_and_the_threshold_are_scikit_images():
    image = GREY[:90, :100]
    assert_array_equal(vc.rolling_ball(image, 25), restoration.rolling_ball(image, radius=25))
    assert_allclose(vc.sauvola(image, 15), filters.threshold_sauvola(image, 15), rtol=1e-5)
