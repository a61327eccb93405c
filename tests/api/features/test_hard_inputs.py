"""The feature filters beside SciPy and scikit-image, and on the inputs that are hard for them."""

import numpy as np
import pytest
from cases import BORDERS, TYPES
from checks import assert_same_bits
from harness import slow
from numpy.testing import assert_allclose
from scipy import ndimage, stats
from skimage import data, feature, filters

import vicinal as vc
from vicinal._api.features.derivatives import _eigenvalues

PHOTO = data.camera()[60:260, 150:400]


def test_the_derivatives_tend_to_scipys_as_the_window_grows():
    for ours, theirs in [
        (vc.gradient_magnitude, ndimage.gaussian_gradient_magnitude),
        (vc.laplacian_of_gaussian, ndimage.gaussian_laplace),
    ]:
        assert_allclose(
            ours(PHOTO / 1, (1.5, 2), radius=18), theirs(PHOTO / 1, (1.5, 2), radius=18), atol=1e-11
        )


@pytest.mark.parametrize("mode", ["constant", "reflect"])
def test_the_edges_are_scikit_images(mode):
    expected = feature.canny(PHOTO, 2, 10, 40, mode=mode)
    assert (
        np.count_nonzero(vc.canny(PHOTO, 2, 10, 40, mode=mode) ^ expected) <= expected.sum() / 500
    )
    assert_same_bits(vc.canny(PHOTO / 255, 2, 10 / 255, 40 / 255, mode=mode), expected)


@pytest.mark.parametrize("dtype", ["u2", "f4", *slow(*TYPES)], ids=str)
def test_a_constant_image_has_no_edges(dtype):
    for mode in (*BORDERS, "ignore"):
        for level in (1, 101, 60_000):
            image = np.full((20, 30), level).astype(dtype)
            assert not vc.canny(image, 1.5, 0, 0, mode=mode).any()


def test_the_ridges_are_scikit_images_at_one_scale():
    """It takes each second derivative as two first ones, and does not multiply by sigma squared."""
    ours, theirs = vc.frangi(PHOTO, [3]), filters.frangi(PHOTO / 1, [3])
    assert np.corrcoef(ours[20:-20, 20:-20].ravel(), theirs[20:-20, 20:-20].ravel())[0, 1] > 0.999


def test_a_tube_outdoes_a_plate_and_a_blob():
    z, y, x = np.mgrid[-10:11, -10:11, -10:11] ** 2
    shapes = np.float32(np.exp(-np.array([y + x, x, z + y + x]) / 8))
    tube, plate, blob = vc.frangi(shapes, 2, black_ridges=False, axes=(1, 2, 3))[:, 10, 10, 10]
    assert tube > 0.7 > 0.15 > blob > plate


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("count", [2, 3])
def test_nearly_equal_eigenvalues_keep_their_digits(rng, dtype, count):
    info, size = np.finfo(dtype), 3000
    roots = rng.choice([-1.0, 0, 1], (size, count)) + rng.normal(
        size=(size, count)
    ) * 0.1 ** rng.integers(0, 18, (size, 1))
    turns = stats.ortho_group.rvs(count, size, rng)
    scales = 2.0 ** rng.integers(info.minexp + 70, info.maxexp - 8, (size, 1, 1))
    matrices = (turns * roots[:, None] @ turns.mT * scales).astype(dtype)
    matrices[:2] = np.eye(count), np.zeros((count, count))
    found = np.transpose(_eigenvalues(*matrices[:, *np.triu_indices(count)].T))
    expected = np.linalg.eigvalsh(matrices.astype(float), "U")[:, ::-1]
    assert (np.diff(found) <= 0).all()
    assert (abs(found - expected) <= 16 * info.eps * abs(expected).max(1, keepdims=True)).all()


def test_a_far_value_has_no_weight_and_a_flat_image_keeps_its_bits():
    image = np.full(9, 0.1, np.float32)
    image[4] = -3e37
    assert_same_bits(vc.bilateral(image, 2, 5), image)


def test_a_guide_and_an_image_may_each_have_channels(rng):
    colour, grey = rng.random((12, 20, 3)), rng.random((12, 20))
    for guide in (colour, grey):
        expected = np.stack([vc.guided(colour[..., i], guide, 3, 0.01) for i in range(3)], -1)
        assert_same_bits(vc.guided(colour, guide, 3, 0.01, channel_axis=-1), expected)
    planes = np.moveaxis(colour, -1, 0)
    assert_same_bits(
        vc.guided(grey, planes, 3, 0.01, channel_axis=0), vc.guided(grey, colour, 3, 0.01)
    )
