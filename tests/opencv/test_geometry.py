"""The drop-in's resizes, warps and pyramids, against OpenCV's."""

import cv2
import numpy as np
import pytest
import scenes
from harness import sweep
from numpy.testing import assert_allclose, assert_array_equal

from vicinal import opencv as cv


def _image(rng):
    shape = (*rng.integers(20, 50, 2), *[3] * rng.integers(2))
    field = scenes.smooth(shape, 2, rng.integers(99))
    return ((field - field.min()) / np.ptp(field) * 250).astype(rng.choice(["u1", "f4", "u2"]))


def _both(name, *arguments, **keywords):
    found, expected = (getattr(each, name)(*arguments, **keywords) for each in (cv, cv2))
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    return found.astype(float), expected.astype(float)


@pytest.mark.parametrize("seed", sweep(0, 10, 200))
def test_resize(seed):
    image = _image(rng := np.random.default_rng(seed))
    fx, fy = rng.choice([[0.5, 0.5], [0.3, 0.71], [2, 3], [1.37, 2.23]])
    size = None if seed % 2 else (int(image.shape[1] * fx), int(image.shape[0] * fy))
    own = {"fx": fx, "fy": fy, "interpolation": seed % 5}
    slack = (
        0 if seed % 5 == 0 else 1 + (image.dtype == np.uint8) if image.dtype.kind == "u" else 0.01
    )
    assert_allclose(*_both("resize", image, size, **own), 0, slack)


@pytest.mark.parametrize("seed", sweep(0, 12, 200))
def test_warps(seed):
    image = _image(rng := np.random.default_rng(seed))
    matrix = np.eye(3) + rng.normal(0, [[0.2, 0.2, 4]] * 2 + [[0.002, 0.002, 0]])
    method = int(rng.choice([1, 1, 2, 4]))
    border = int(rng.integers(2 if method == 2 else 5))  # its cubic strays far past an edge
    own = {"borderMode": border, "borderValue": [0, 99, (9, 99, 199)][rng.integers(3)]}
    if seed % 3 == 2:
        x, y = rng.uniform(-9, 59, (2, 17, 23)).astype("f4")
        maps = [(x, y), (np.dstack([x, y]), None), cv2.convertMaps(x, y, cv2.CV_16SC2)][
            seed // 3 % 3
        ]
        results = _both("remap", image, *maps, method, **own)
    else:
        name, flags = (
            ["warpAffine", "warpPerspective"][seed % 3],
            method | 16 * int(rng.integers(2)),
        )
        results = _both(name, image, matrix[: 2 + seed % 3], (31, 45), flags=flags, **own)
    assert_allclose(*results, 0, 1 if method == 1 else 9)  # its wider ones go in 32nds of a pixel


def test_a_transparent_border_keeps_the_destination():
    image, move = np.full((4, 6), 9, "u1"), np.float32([[1, 0, 2], [0, 1, 1]])
    results = [
        each.warpAffine(image, move, (6, 4), np.ones_like(image), borderMode=cv.BORDER_TRANSPARENT)
        for each in (cv, cv2)
    ]
    assert_array_equal(*results)


@pytest.mark.parametrize("seed", sweep(0, 6, 60))
def test_pyramids(seed):
    image = _image(np.random.default_rng(seed))
    odd = {"dstsize": tuple(2 * n - 1 for n in image.shape[1::-1])} if seed % 3 == 0 else {}
    slack = 1e-4 * (image.dtype.kind == "f")
    assert_allclose(*_both("pyrDown", image), 0, slack)
    assert_allclose(*_both("pyrUp", image, **odd), 0, slack)


def test_refusals():
    with pytest.raises(cv.error, match="give dsize"):
        cv.resize(np.ones((3, 3)), None)
    with pytest.raises(cv.error, match="M must be 2 × 3"):
        cv.warpAffine(np.ones((3, 3)), np.eye(3), (3, 3))
