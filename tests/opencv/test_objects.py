"""The drop-in's components, distances and thresholds against OpenCV itself."""

import cv2
import numpy as np
import pytest
import scenes
from checks import assert_same_bits
from numpy.testing import assert_allclose, assert_array_equal
from skimage import data

import vicinal as vc
from vicinal import opencv as cv


def _mask(scene):
    return scenes.SCENES[scene]((90, 121)) * np.arange(1, 122, dtype=np.uint8)


@pytest.mark.parametrize("scene", ["blobs", "noise", "full", "empty"])
@pytest.mark.parametrize(("connectivity", "ltype"), [(4, cv.CV_16U), (8, cv.CV_32S)])
def test_components(scene, connectivity, ltype):
    image = _mask(scene)
    expected = cv2.connectedComponentsWithStatsWithAlgorithm(
        image, connectivity, ltype, cv2.CCL_SAUF
    )
    found = cv.connectedComponentsWithStats(image, connectivity=connectivity, ltype=ltype)
    for ours, theirs in zip(found, expected, strict=True):
        assert_array_equal(ours, theirs, strict=True)


def test_labels_stay_on_their_device(device):
    count, labels = cv.connectedComponents(vc.to_device(_mask("blobs"), device), connectivity=4)
    assert isinstance(labels, vc.DeviceArray)
    assert_same_bits(labels, cv2.connectedComponents(_mask("blobs"), connectivity=4)[1])
    assert count == np.max(labels) + 1


@pytest.mark.parametrize(
    "arguments", [(cv.DIST_L1, 3), (cv.DIST_C, 5), (cv.DIST_L2, 0), (cv.DIST_L1, 3, None, cv.CV_8U)]
)
@pytest.mark.parametrize("scene", ["blobs", "speck"])
def test_distances(scene, arguments):
    expected = cv2.distanceTransform(_mask(scene), *arguments)
    assert_allclose(cv.distanceTransform(_mask(scene), *arguments), expected, 2e-7, strict=True)


@pytest.mark.parametrize("kind", range(5))
@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_a_given_threshold(kind, dtype):
    image = data.astronaut()[:40].astype(dtype)
    for level, high in ((99.7, 200.5), (-3, 70_000), (255, 1), (1e6, -4)):
        found, expected = (each.threshold(image, level, high, kind) for each in (cv, cv2))
        assert found[0] == expected[0]
        assert_same_bits(found[1], expected[1])


@pytest.mark.parametrize("choice", [cv.THRESH_OTSU, cv.THRESH_TRIANGLE])
def test_a_chosen_threshold(choice):
    images = [data.coins(), data.camera(), ~data.page(), data.page(), np.full((4, 5), 9, np.uint8)]
    for image in images + [data.coins() * np.uint16(9)] * (choice == cv.THRESH_OTSU):
        found, expected = (each.threshold(image, 0, 255, choice) for each in (cv, cv2))
        assert found[0] == expected[0]
        assert_same_bits(found[1], expected[1])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda x: cv.connectedComponents(x, connectivity=6), "connectivity"),
        (lambda x: cv.connectedComponents(x, ltype=cv.CV_8U), "ltype"),
        (lambda x: cv.connectedComponents(np.dstack([x] * 3)), "one channel"),
        (lambda x: cv.distanceTransform(x, 7, 3), "distanceType"),
        (lambda x: cv.distanceTransform(x, cv.DIST_L2, 4), "maskSize"),
        (lambda x: cv.threshold(x, 1, 1, 0.5), "type"),
        (lambda x: cv.threshold(x / 2, 1, 1, cv.THRESH_OTSU), "uint8 or uint16"),
    ],
)
def test_a_bad_argument_is_named(call, cause):
    with pytest.raises(cv.error, match=cause):
        call(np.zeros((4, 5), np.uint8))
