"""`split_objects` of labels, and its default height."""

import numpy as np
import pytest
import scenes
from checks import assert_same_bits

import vicinal as vc


def _pairs(a, b):
    return np.unique(np.stack([a[a != 0], b[a != 0]]), axis=1)


@pytest.mark.parametrize(
    ("shape", "connectivity"), [((200, 260), 1), ((90, 110), 2), ((30, 40, 50), 1)]
)
def test_touching_labels_are_never_joined_and_leave_no_slivers(shape, connectivity, rng):
    seeds = vc.label(rng.random(shape) < 0.003 / len(shape))
    cells = vc.expand_labels(seeds, 9)
    cells = vc.label(cells, connectivity=connectivity)
    parts = vc.split_objects(cells, h=50, connectivity=connectivity)
    assert ((parts != 0) == (cells != 0)).all()
    assert _pairs(parts, cells).shape[1] == parts.max() == cells.max() > 10


def test_a_label_is_split_at_its_neck_though_another_touches_it(device):
    labels = np.zeros((24, 30), np.int16)
    labels[1:12, 1:12] = labels[1:12, 15:26] = labels[6, 12:15] = 7
    labels[12:20, 1:26], labels[20, 1:26] = 3, 9
    parts = vc.split_objects(labels, device=device)
    assert sorted(_pairs(parts, labels)[1]) == [3, 7, 7, 9]


def test_a_mask_of_any_type_gives_the_same_labels():
    mask = scenes.blobs((80, 90), 3)
    for dtype in "u1", "i4", "f4":
        assert_same_bits(vc.split_objects(vc.lazy(mask.astype(dtype))), vc.split_objects(mask))


def test_the_default_height_is_two_pixels_whatever_the_spacing():
    mask = scenes.blobs((80, 90), 3)
    assert vc.split_objects(mask).max() > vc.label(mask).max()
    assert_same_bits(vc.split_objects(mask, spacing=0.25), vc.split_objects(mask, h=2))


def test_floods_go_further_than_a_gpu_traces_them(device):
    y, x = np.ogrid[:190, :420]
    mask = (np.hypot(y - 95, x - 95) < 90) | (np.hypot(y - 95, x - 250) < 80) | (abs(y - 95) < 2)
    depth = vc.distance_transform(mask)
    markers = vc.label(vc.local_maxima(depth, h=2) & mask)
    expected = vc.watershed(-depth, markers, mask=mask, device="cpu")
    assert expected.max() == 2
    assert_same_bits(vc.split_objects(mask, device=device), expected)


@pytest.mark.parametrize("h", [0, 2, 1e200])
def test_a_mask_without_background_is_one_object(device, h):
    assert (vc.split_objects(np.ones((5, 7), bool), h, device=device) == 1).all()
