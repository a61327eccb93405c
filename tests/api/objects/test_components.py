"""Labels and the choice of components, at sizes that the brute force cannot reach."""

import numpy as np
import pytest
import scenes
from checks import assert_same_bits
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage import filters, segmentation

import vicinal as vc

SHAPES = pytest.mark.parametrize("shape", [(601, 803), (37, 90, 131)], ids=str)


@SHAPES
@pytest.mark.parametrize("scene", scenes.SCENES)
def test_labels_are_scipys(device, scene, shape):
    mask = scenes.SCENES[scene](shape)
    for connectivity in (1, len(shape)):
        expected, count = ndimage.label(
            mask, ndimage.generate_binary_structure(len(shape), connectivity)
        )
        labels, found = vc.label(mask, connectivity=connectivity, return_count=True, device=device)
        assert_same_bits(labels, expected)
        assert found == count


@SHAPES
@pytest.mark.parametrize("scene", ["blobs", "noise", "spiral"])
def test_components_are_chosen_as_the_peers_choose(each_device, scene, shape):
    mask, on = scenes.SCENES[scene](shape), {"device": each_device}
    labels = ndimage.label(mask)[0]
    is_large = (np.bincount(labels.ravel()) >= 50)[labels]
    assert_same_bits(vc.fill_holes(mask, **on), ndimage.binary_fill_holes(mask))
    assert_same_bits(vc.remove_small_objects(mask, 50, **on), mask & is_large)
    assert_same_bits(vc.remove_small_objects(labels, 50, **on), labels * is_large)
    assert_same_bits(vc.clear_border(labels, **on), inner := segmentation.clear_border(labels))
    assert_same_bits(vc.clear_border(mask, **on), inner > 0)


def test_hysteresis_takes_a_level_for_each_image(rng):
    stack = scenes.smooth((3, 80, 90), (0, 2, 2)) + np.float32([0, 1, 2])[:, None, None]
    low = vc.threshold_otsu(stack, axes=(1, 2))
    found = vc.hysteresis(stack, low, low + 0.05, axes=(1, 2))
    for plane, level, ours in zip(stack, low, found, strict=True):
        assert_array_equal(ours, filters.apply_hysteresis_threshold(plane, level, level + 0.05))
        assert 0 < ours.sum() < (plane > level).sum()


@pytest.mark.parametrize("shape", [(70, 64), (1, 4099), (4099, 1), (5, 6, 33)])
def test_a_lone_last_pixel_has_a_label(device, shape):
    mask = np.zeros(shape, bool)
    mask.flat[[0, -1]] = True
    assert vc.label(mask, device=device).flat[-1] == 2


def test_a_diagonal_is_one_object_however_the_work_is_cut(device, tune):
    tune(least_task=4)
    assert vc.label(np.eye(300, dtype=bool), connectivity=2, device=device).max() == 1


def test_too_many_objects_for_the_type(device):
    specks, out = np.arange(140_000).reshape(-1, 1) % 2 == 0, np.full((140_000, 1), 7, np.uint16)
    with pytest.raises(ValueError, match="uint16 cannot number over 65,535 objects"):
        vc.label(specks, out=out, device=device)
    assert (out == 7).all()
    assert vc.label(specks[:131_070], dtype=np.uint16, device=device).max() == 65_535


def test_each_image_of_a_batch_counts_from_one():
    batch = np.tile(np.uint8([1, 0]), (3, 200))
    labels, counts = vc.label(batch, axes=1, dtype=np.uint8, return_count=True)
    assert_array_equal(labels.max(axis=1), [200] * 3)
    assert_array_equal(counts, [[200]] * 3)


def test_a_vast_image_gets_wide_labels():
    vast = vc.lazy(np.broadcast_to(False, (2**16, 2**15)))
    assert (vc.label(vast).dtype, vc.label(vast[1:]).dtype) == (np.int64, np.int32)


def test_a_missing_pixel_is_no_label_whatever_its_value():
    assert vc.label(np.uint8([9, 2, 9, 0, 9]), nodata=2).tolist() == [1, 0, 2, 0, 3]


@pytest.mark.alone
def test_over_two_billion_pixels(device):
    mask = np.zeros((2**16 + 1, 2**15), bool)
    mask[0, 0] = mask[-1, 3:9] = mask[-1, -1] = True
    assert vc.label(mask, dtype=np.uint8, device=device)[-1, [3, 8, 9, -1]].tolist() == [2, 2, 0, 3]
