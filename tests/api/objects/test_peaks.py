import numpy as np
import pytest
from skimage import feature

import vicinal as vc


def test_peaks_just_far_enough_apart_both_stay():
    assert vc.find_peaks([0, 5, 0, 0, 7, 0], min_distance=3)["position-0"].tolist() == [4, 1]


def test_nothing_has_no_peaks():
    assert (
        len(vc.find_peaks(np.ones((4, 4)), 3)["value"])
        == len(vc.find_peaks(np.ones((0, 4)))["value"])
        == 0
    )


@pytest.mark.parametrize("ndim", [2, 3])
def test_blobs_are_scikit_images(ndim, device):
    lines, sigmas = np.indices((36,) * ndim), [1, 2, 3, 4]
    spots = [(9, 1.5, 100), (24, 3.4, 80)]
    image = sum(top * np.exp(-((lines - at) ** 2).sum(0) / (2 * s**2)) for at, s, top in spots)
    *places, _, sigma = vc.find_blobs(image.astype("f4"), sigmas, 20, device=device).values()
    assert (
        np.column_stack([*places, sigma]).tolist() == feature.blob_log(image, 1, 4, 4, 20).tolist()
    )


def test_a_blob_between_pixels_counts_once():
    assert vc.find_blobs(np.pad(np.ones((4, 4)), 9), [1, 1.5, 2], 0.3)["position-0"].tolist() == [
        10
    ]
