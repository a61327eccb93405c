"""Richardson and Lucy's iteration, against SciPy's sums and scikit-image."""

import numpy as np
import pytest
from autodiff import Differentiated, assert_slopes
from cases import BORDERS
from harness import library
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import restoration

import vicinal as vc


def _expected(image, psf, iterations, mode="reflect", valid=True):
    estimate, valid = np.ones(image.shape), np.broadcast_to(valid, image.shape) * 1.0
    for _ in range(iterations):
        ratio = np.where(valid, image, 0) / ndimage.convolve(estimate, psf, mode=mode)
        estimate *= (
            ndimage.correlate(ratio, psf, mode=mode)
            * psf.sum()
            / ndimage.correlate(valid, psf, mode=mode, cval=1)
        )
    return np.where(valid, estimate, -9)


@pytest.mark.parametrize("mode", BORDERS)
@pytest.mark.parametrize("shape", [(50,), (20, 30), (6, 9, 11)])
def test_against_direct_sums(each_device, rng, shape, mode):
    image, psf = rng.integers(0, 255, shape, np.uint8), rng.random((4, 3, 5)[: len(shape)])
    found = vc.richardson_lucy(image, psf, 6, mode=mode, device=each_device)
    assert found.dtype == np.float32
    assert_allclose(found, _expected(image, psf, 6, mode), 1e-4, 1e-3)


def test_a_constant_border_is_scikit_images(rng):
    image, psf = rng.random((30, 40)), rng.random((5, 7))
    expected = restoration.richardson_lucy(image, psf, 10, clip=False)
    assert_allclose(vc.richardson_lucy(image, psf, 10, mode="constant"), expected, 1e-8)


def test_missing_pixels_have_no_say(rng):
    image, psf, valid = rng.random((20, 30)), rng.random((5, 5)), rng.random((20, 30)) < 0.8
    image[~valid] = -9
    assert_allclose(
        vc.richardson_lucy(image, psf, 4, nodata=-9), _expected(image, psf, 4, valid=valid)
    )
    assert (vc.richardson_lucy(image, psf, 4, mask=valid, fill=True) >= 0).all()


def test_every_kind_of_image(rng):
    image, psf, out = rng.random((40, 50, 2)), rng.random((3, 5)), np.empty((5, 50, 2), "f4")
    expected = np.dstack([_expected(image[..., c], psf, 3) for c in range(2)])
    for given in (image, vc.lazy(image), library("dask.array").from_array(image, 25)):
        assert_allclose(vc.richardson_lucy(given, psf, 3, channel_axis=-1), expected)
    assert vc.richardson_lucy(image, psf, 3, axes=(0, 1), roi=np.s_[2:7], out=out) is out
    assert_allclose(out, expected[2:7], 1e-6)


def test_darkness_stays_dark_and_finite(rng):
    image = np.zeros((60, 60), np.float32)
    assert_array_equal(vc.richardson_lucy(image, psf := rng.random((7, 7)), 5), image)
    image[10, 10] = 1e4
    found = vc.richardson_lucy(image, psf, 50)
    assert found.min() >= 0
    assert found.sum() == pytest.approx(1e4, 1e-3)


def test_the_gradients_of_the_image_and_the_psf(rng):
    arrays, seed = [rng.random((9, 11)), rng.random((3, 4))], rng.normal(size=(9, 11))
    function = Differentiated(lambda x, psf: vc.richardson_lucy(x, psf, 3), arrays)
    assert_slopes(function, arrays, seed, function.gradients(seed, *arrays), rng)


@pytest.mark.parametrize(
    ("psf", "iterations", "message"),
    [
        ([[1, -1]], 1, "psf must have a weight above 0, and none below"),
        ([[0]], 1, "psf must have a weight above 0"),
        ([[np.nan]], 1, "psf must be finite"),
        ([1, 2], 1, "psf is for 1 axes"),
        ([[1]], 0, "iterations must be from 1"),
    ],
)
def test_bad_arguments(psf, iterations, message):
    with pytest.raises(ValueError, match=message):
        vc.richardson_lucy(np.ones((4, 4)), psf, iterations)
