"""Thin images are transposed, with the bits and the layout that they would have had."""

import numpy as np
import pytest
from cases import check_call, pixels
from checks import assert_same_bits

import vicinal as vc


@pytest.mark.parametrize("mode", ["reflect", "constant"])
@pytest.mark.parametrize("shape", [(700, 1), (600, 3), (520, 4, 4), (1, 900)])
def test_the_bits_are_those_of_one_pass(each_device, tune, rng, shape, mode):
    image = vc.to_device(pixels(rng, shape, np.float32), each_device)
    keywords = {"mode": mode, "cval": 3, "axes": range(len(shape))}
    found = vc.gaussian(image, 2, **keywords), vc.box_mean(image, 5, **keywords)
    tune(least_thin_length=10**9)
    assert_same_bits(found[0], vc.gaussian(image, 2, **keywords))
    assert_same_bits(found[1], vc.box_mean(image, 5, **keywords))


def test_tiny_images_become_long_rows(launches, rng):
    image = pixels(rng, (600, 4, 5), np.uint8)
    check_call("cpu", "erode", image, (3, 3), axes=(1, 2))
    assert {each.arguments["width"] for each in launches if "width" in each.arguments} >= {600}
    assert vc.erode(image, 3, axes=(1, 2), device="cpu").flags.c_contiguous
