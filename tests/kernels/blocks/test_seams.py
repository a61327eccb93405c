"""Objects, distances and basins that span blocks, against answers that are known."""

import contextlib

import numpy as np
import pytest
import scenes
from checks import assert_same_bits
from forced_blocks import in_blocks
from harness import library

import vicinal as vc


@pytest.fixture(params=["blocks", "chunks"])
def cut(request):
    """Makes a lazy image that goes in blocks of these sides."""

    def cut(image, sides):
        if request.param == "chunks":
            return vc.lazy(library("dask.array").from_array(image, sides))
        undo.enter_context(in_blocks(sides))
        return vc.lazy(image)

    with contextlib.ExitStack() as undo:
        yield cut


def _computed(image):
    return np.asarray(image.compute("cpu"))


@pytest.mark.parametrize("ndim", [2, 3])
def test_a_diagonal_through_the_corners_is_one_object(cut, ndim):
    line = np.zeros((9,) * ndim, bool)
    line[(np.arange(9),) * ndim] = True
    image = cut(line[::-1], (3,) * ndim)
    assert_same_bits(_computed(vc.label(image, connectivity=ndim)), line[::-1].astype(np.int32))
    assert _computed(vc.label(image, connectivity=ndim - 1)).max() == 9


def test_a_seed_follows_a_spiral_through_every_block(cut):
    limit, seed = scenes.spiral((15, 15)) * np.uint8(200), np.zeros((15, 15), np.uint8)
    seed[0, 0] = 90
    assert_same_bits(_computed(vc.reconstruct(seed, cut(limit, (8, 8)))), np.minimum(limit, 90))


def test_a_distance_spans_the_image(cut):
    mask, (y, x) = np.ones((12, 40), bool), np.ogrid[:12, :40]
    mask[0, 0] = False
    expected = np.hypot(y, x).astype(np.float32)
    assert_same_bits(_computed(vc.distance_transform(cut(mask, (1, 16)))), expected)


def test_a_plateau_across_seams_is_split_midway(cut):
    markers = np.zeros((3, 40), np.int32)
    markers[:, 0], markers[:, -1] = 7, 2
    result = vc.watershed(cut(np.zeros((3, 40), np.uint8), (2, 7)), markers)
    assert_same_bits(_computed(result), np.int32([[7] * 20 + [2] * 20] * 3))


def test_a_ridge_through_many_blocks_is_one_marker(cut):
    mask = scenes.spiral((15, 15))
    assert_same_bits(_computed(vc.split_objects(cut(mask, (8, 8)), 0)), vc.split_objects(mask, 0))


@pytest.mark.parametrize(("shape", "sides"), [((60, 70), (16, 25)), ((14, 16, 20), (7, 16, 8))])
def test_objects_larger_than_blocks_are_split_as_in_memory(cut, shape, sides):
    mask = scenes.blobs(shape, 2)
    expected = vc.split_objects(mask, 0.5)
    assert expected.max() > vc.label(mask).max()
    assert_same_bits(_computed(vc.split_objects(cut(mask, sides), 0.5)), expected)


def test_a_peak_that_only_its_own_block_takes_for_a_marker_leaves_no_trace(cut):
    rows = "01011111", "11111101", "00100110", "11001100", "00011111", "01001101"
    mask = np.array([[*row] for row in rows]) == "1"
    parts = vc.split_objects(cut(mask, (3, 4)), 0.5)
    assert_same_bits(_computed(parts), vc.label(mask))


def test_a_far_leak_keeps_a_hole_open(cut):
    wall = np.ones((9, 40), bool)
    wall[2, 1:-1] = wall[6, 1:] = False
    expected = wall | (np.arange(9) == 2)[:, None]
    assert_same_bits(_computed(vc.fill_holes(cut(wall, (4, 6)))), expected)


@pytest.mark.parametrize("function", [vc.label, vc.split_objects])
def test_a_type_too_small_for_all_blocks_together(cut, function):
    labels = function(cut(scenes.checkerboard((24, 24)), (12, 12)), dtype=np.uint8)
    with pytest.raises(ValueError, match="uint8"):
        _computed(labels)


def test_lis_threshold_of_wide_integers_does_not_follow_the_blocks(cut, rng):
    image = rng.integers(1 << 62, size=(30, 40))
    expected = vc.threshold_li(image)
    assert _computed(vc.threshold_li(cut(image, (7, 16)))) == expected
