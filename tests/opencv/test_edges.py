"""`Canny` and `bilateralFilter`, against OpenCV's."""

import cv2
import numpy as np
import pytest
from checks import assert_same_bits
from harness import sweep
from numpy.testing import assert_allclose
from skimage import data

from vicinal import opencv as cv

_PHOTO = data.astronaut()


def _part(rng, channels):
    (y, x), (height, width) = rng.integers(400, size=2), rng.choice([1, 2, 9, 40, 90], 2)
    return np.ascontiguousarray(_PHOTO[y : y + height, x : x + width, channels])


@pytest.mark.parametrize("seed", sweep(0, 6, 120))
def test_canny(seed):
    rng, size = np.random.default_rng(seed), (3, 5, 7)[seed % 3]
    image = _part(rng, rng.choice([0, slice(None)])) // rng.choice([1, 16]).astype(np.uint8)
    levels = rng.uniform(-5, 60, 2) * 4.0 ** (size - 3)
    own = {"apertureSize": size, "L2gradient": seed % 2 == 1}
    assert_same_bits(cv.Canny(image, *levels, **own), cv2.Canny(image, *levels, **own))


@pytest.mark.parametrize("seed", sweep(0, 6, 120))
def test_bilateral(seed):
    rng = np.random.default_rng(seed)
    image = _part(rng, [0, slice(None)][seed % 2]).astype(rng.choice(["u1", "f4"]))
    own = int(rng.choice([-1, 0, 1, 4, 9])), rng.choice([0, 9, 70]), rng.choice([-1, 0.8, 3, 3])
    border = int(rng.choice([cv.BORDER_DEFAULT, cv.BORDER_REPLICATE, cv.BORDER_REFLECT]))
    ours, theirs = (each.bilateralFilter(image, *own, borderType=border) for each in (cv, cv2))
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    assert_allclose(ours.astype(float), theirs, rtol=0, atol=1 if image.dtype == "u1" else 0.01)


def test_canny_fills_a_given_mask_and_refuses_other_types():
    edges = np.zeros(_PHOTO.shape[:2], np.uint8)
    assert cv.Canny(_PHOTO, 50, 150, edges) is edges
    assert_same_bits(edges, cv2.Canny(_PHOTO, 50, 150))
    with pytest.raises(cv.error, match="uint8"):
        cv.Canny(_PHOTO / 255, 50, 150)
