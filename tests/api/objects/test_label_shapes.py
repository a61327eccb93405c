"""Holes, cores and skeletons of single objects."""

import numpy as np
import pytest
from checks import assert_same_bits
from forced_blocks import in_blocks

import vicinal as vc


def test_a_hole_with_an_island_is_filled():
    labels = np.pad(np.pad([[2]], 1), 1, constant_values=7)
    assert (vc.fill_labels(labels) == np.pad([[2]], 2, constant_values=7)).all()
    labels[0] = 3
    assert (vc.fill_labels(labels) == labels).all()


@pytest.mark.parametrize(
    ("function", "instead"),
    [(lambda x: vc.erode(x, 3), "erode_labels"), (vc.fill_holes, "fill_labels")],
)
def test_labels_are_no_grey_levels(function, instead):
    with pytest.raises(ValueError, match=instead):
        function(vc.label(vc.lazy([1, 0, 1])))


def test_a_thin_bar_keeps_a_line():
    skeleton = vc.skeletonize(np.ones((2, 2, 8), bool))
    assert vc.branches(skeleton)["kind"].tolist() == ["end-end"]
    assert skeleton.sum() >= 4


def test_a_thick_object_takes_many_visits_to_its_blocks():
    y, x = np.ogrid[:120, :200]
    mask = np.hypot(y - 60, (x - 90) / 1.6) < 55
    with in_blocks((45, 51)):
        found = vc.skeletonize(vc.lazy(mask)).compute()
    assert_same_bits(found, vc.skeletonize(mask))
