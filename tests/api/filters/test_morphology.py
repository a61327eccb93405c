"""The laws of morphology, which hold for any footprint and anchor under `ignore` and `wrap`."""

import functools

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import vicinal as vc


@pytest.fixture(params=range(8))
def setting(request, device):
    """Two images, and the filters with one random footprint bound to them."""
    rng = np.random.default_rng(request.param)
    mask = rng.random((6, 9)) < 0.4
    mask[0, 0] = mask[-1, -1] = True
    mode = ["ignore", "wrap"][request.param % 2]
    keywords = {"anchor": rng.integers(mask.shape), "mode": mode, "device": device}
    filters = {
        name: functools.partial(getattr(vc, name), footprint=mask, **keywords)
        for name in ("erode", "dilate", "opening", "closing")
    }
    return *rng.integers(0, 256, (2, 23, 31), np.uint8), filters


def test_erosion_and_dilation_distribute(setting):
    a, b, f = setting
    assert_array_equal(f["erode"](np.minimum(a, b)), np.minimum(f["erode"](a), f["erode"](b)))
    assert_array_equal(f["dilate"](np.maximum(a, b)), np.maximum(f["dilate"](a), f["dilate"](b)))


def test_an_image_lies_between_its_opening_and_its_closing(setting):
    image, _, f = setting
    assert (f["opening"](image) <= image).all()
    assert (image <= f["closing"](image)).all()


def test_opening_and_closing_are_idempotent(setting):
    image, _, f = setting
    for name in ("opening", "closing"):
        assert_array_equal(f[name](f[name](image)), f[name](image))


def test_dilation_is_erosion_of_the_negative_turned_round(setting):
    image, _, f = setting
    assert_array_equal(f["dilate"](image), np.flip(~f["erode"](np.flip(~image))))
