"""New values for whole labels."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vicinal as vc


def test_many_sparse_labels(device, rng):
    labels = rng.integers(-(2**62), 2**62, 5000)[rng.integers(5000, size=(150, 150))]
    assert_array_equal(
        vc.relabel(labels, device=device), np.unique(labels, return_inverse=True)[1] + 1
    )


def test_a_mask_of_bytes_keeps_its_largest_part():
    assert vc.keep_largest(np.uint8([255, 0, 255, 255])).tolist() == [0, 0, 255, 255]


def test_a_default_widens_the_values():
    assert vc.map_labels([0, 1], [1], np.uint8([9]), np.nan).dtype == np.float32
    assert vc.map_labels([0, 1], [1], [True], False).tolist() == [False, True]


def test_new_keys_under_jit():
    keep = vc.jit(vc.keep_labels)
    for wanted in [1], [2]:
        assert keep(np.arange(3), np.array(wanted)).max() == wanted[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: vc.relabel([0.5]), "must be integers"),
        (lambda: vc.relabel(np.arange(300), dtype="u1"), "uint8"),
        (lambda: vc.keep_largest([1], -1), "must not be negative"),
        (lambda: vc.keep_labels([1], [True]), "numbers of labels"),
        (lambda: vc.map_labels([1], [1, 1], [2, 3]), "a label twice"),
        (lambda: vc.map_labels([1], [1, 2], [2]), "for each of 2 keys"),
    ],
)
def test_refusals(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()
