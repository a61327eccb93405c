"""`vc.subtract` saturates, where the operator wraps."""

import numpy as np
import pytest
from cases import pixels
from checks import assert_same_bits

import vicinal as vc


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i4", "u8", "i8"])
def test_integers_saturate(each_device, dtype, rng):
    a, b, limits = pixels(rng, (5, 40), dtype), pixels(rng, (40,), dtype), np.iinfo(dtype)
    expected = (a.astype(object) - b.astype(object)).clip(limits.min, limits.max).astype(dtype)
    assert_same_bits(vc.subtract(*(vc.to_device(x, each_device) for x in (a, b))), expected)
    assert_same_bits(vc.subtract(vc.lazy(a), b).compute(each_device), expected)
    assert_same_bits((vc.lazy(a) - b).astype(dtype).compute(each_device), a - b)


def test_numbers_floats_masks_and_missing_pixels():
    assert_same_bits(vc.subtract(np.uint8([5, 20]), 9), np.uint8([0, 11]))
    assert_same_bits(vc.subtract(np.uint8([5, 20]), np.float32([9.5])), np.float32([-4.5, 10.5]))
    assert vc.subtract([True, True, False], [True, False, True]).tolist() == [False, True, False]
    assert vc.subtract(np.ma.array([5, 6], mask=[1, 0]), 1).tolist() == [None, 5]
