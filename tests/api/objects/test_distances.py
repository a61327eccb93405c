"""Distances against SciPy, where targets are near and where they are far."""

import numpy as np
import pytest
import scenes
from checks import assert_same_bits
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import segmentation

import vicinal as vc


def _sparse(shape):
    return np.random.default_rng(0).random(shape) > 12 / np.prod(shape)


@pytest.mark.parametrize("shape", [(300, 1100), (700, 45), (35, 600, 40)], ids=str)
@pytest.mark.parametrize("scene", [scenes.blobs, scenes.speck, _sparse])
def test_they_are_scipys(device, scene, shape):
    mask = scene(shape)
    expected, indices = ndimage.distance_transform_edt(mask, return_indices=True)
    distances, found = vc.distance_transform(mask, return_indices=True, device=device)
    assert_same_bits(distances, expected.astype(np.float32))
    assert_same_bits(found, indices)


@pytest.mark.parametrize("metric", ["taxicab", "chessboard"])
def test_the_other_metrics(each_device, metric):
    mask = _sparse((300, 1100))
    found = vc.distance_transform(mask, metric=metric, dtype=np.int32, device=each_device)
    assert_same_bits(found, ndimage.distance_transform_cdt(mask, metric))


@pytest.mark.parametrize("spacing", [(0.29, 0.26), (np.pi, np.sqrt(2)), (1e-9, 3e-7), 5])
def test_any_spacing(each_device, spacing):
    mask = _sparse((200, 500))
    found = vc.distance_transform(mask, spacing=np.array(spacing), dtype=float, device=each_device)
    assert_allclose(found, ndimage.distance_transform_edt(mask, spacing), rtol=1e-12)


def test_no_target_is_infinitely_far(device):
    distances, indices = vc.distance_transform(np.ones((5, 70)), return_indices=True, device=device)
    assert np.isposinf(distances).all()
    assert (indices == -1).all()


@pytest.mark.parametrize("shape", [(70_000,), (1, 70_000), (70_000, 1)])
def test_a_long_way_loses_no_digit(each_device, shape):
    steps = np.arange(70_000, dtype=np.float32)[::-1].reshape(shape)
    assert_same_bits(vc.distance_transform(steps > 0, device=each_device), steps)


def test_the_roots_of_large_squares_round_once(device):
    mask = np.ones((40, 9000), bool)
    mask[0, 0] = False
    assert_same_bits(
        vc.distance_transform(mask, device=device), np.hypot(*np.indices(mask.shape)).astype("f4")
    )


def test_labels_expand_as_in_scikit_image(each_device):
    labels = vc.label(scenes.blobs((200, 300)))
    found = vc.expand_labels(labels, 7.5, spacing=(2, 1), device=each_device)
    assert_array_equal(found, segmentation.expand_labels(labels, 7.5, (2, 1)))
