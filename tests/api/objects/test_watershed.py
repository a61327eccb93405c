"""The watershed has one answer."""

import numpy as np
import pytest
import scenes
from checks import assert_same_bits
from numpy.testing import assert_array_equal
from reference import objects as reference
from skimage import segmentation

import vicinal as vc


@pytest.mark.parametrize("shape", [(200, 310), (30, 50, 70)], ids=str)
def test_without_ties_it_is_scikit_images(device, shape, rng, tune):
    tune(least_band=1000)
    heights = scenes.smooth(shape, 2).ravel().argsort().argsort().reshape(shape).astype(np.float32)
    markers, mask = vc.label(rng.random(shape) < 0.001), ~scenes.blobs(shape, seed=5)
    expected = segmentation.watershed(heights, markers, mask=mask)
    assert_same_bits(vc.watershed(heights, markers, mask=mask, device=device), expected)


def test_plateaus_that_span_tiles_follow_the_rule(device, rng):
    heights = (scenes.smooth((90, 140), 8) * 60).astype(np.float32).round()
    markers = vc.label(rng.random(heights.shape) < 0.001)
    expected = reference.watershed(heights, np.ones(heights.shape, bool), markers)
    assert_same_bits(vc.watershed(heights, markers, device=device), expected)


def test_flat_ground_is_split_midway(device):
    markers = np.zeros((9, 400), np.int32)
    markers[4, 0], markers[4, -1] = 2, 1
    found = vc.watershed(np.zeros((9, 400), np.float32), markers, device=device)
    assert_array_equal(found, np.broadcast_to(np.repeat([2, 1], 200), found.shape))


def test_touching_markers_keep_their_labels():
    assert vc.watershed([5, 0, 9, 5], [0, 2, 1, 0]).tolist() == [2, 2, 1, 1]


def test_the_greatest_label_and_height_are_like_any_other():
    heights, markers = np.uint8([255, 255, 0, 255]), np.uint8([255, 0, 0, 0])
    assert vc.watershed(heights, markers, mask=[True, True, False, True]).tolist() == [
        255,
        255,
        0,
        0,
    ]


def test_outside_its_mask_is_background_and_not_missing():
    cells = vc.watershed(vc.lazy([1, 2, 3]), [4, 0, 0], mask=[True, False, True])
    assert vc.expand_labels(cells, 1).compute().tolist() == [4, 4, 0]


def test_splitting_is_the_recipe_and_spares_thin_objects():
    mask = np.zeros((40, 90), bool)
    y, x = np.indices(mask.shape)
    mask[(np.hypot(y - 15, x - 20) < 12) | (np.hypot(y - 15, x - 40) < 12)] = True
    depth = vc.distance_transform(mask)
    recipe = vc.watershed(-depth, vc.label(vc.local_maxima(depth, h=2) & mask), mask=mask)
    mask[35, 5:80] = True
    assert_array_equal(vc.split_objects(mask), recipe + 3 * (mask & (y == 35)))
    assert recipe.max() == 2


def test_a_spiral_is_split_midway_between_its_ends(device):
    mask, markers = scenes.spiral((61, 81)), np.zeros((61, 81), np.int32)
    markers[0, 0], markers[30, 40] = 1, 2
    found = vc.watershed(np.zeros(mask.shape, np.uint8), markers, mask=mask, device=device)
    assert_same_bits(found, reference.watershed(np.zeros(mask.shape, int), mask, markers))
    assert abs(np.sum(found == 1) - np.sum(found == 2)) < 40
