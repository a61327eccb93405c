"""Many iterations are merged into fewer steps where that changes nothing."""

import numpy as np
import pytest
from checks import assert_same_bits

import vicinal as vc

_CORNERS = np.array([[1, 0, 1], [0, 1, 0], [1, 0, 1]], bool)  # its paths cannot be straightened


@pytest.mark.parametrize("mode", ["ignore", "constant", "nearest", "reflect", "mirror", "wrap"])
@pytest.mark.parametrize("footprint", [vc.disk(1), vc.disk(2), _CORNERS, np.tri(3) > 0])
def test_the_result_is_that_of_single_steps(rng, footprint, mode):
    for shape in (1, 400), (330, 350):
        image = expected = rng.integers(1, 60_000, shape, np.uint16)
        for _ in range(70):
            expected = vc.erode(expected, footprint, mode=mode, cval=9, device="cpu")
        found = vc.erode(image, footprint, iterations=70, mode=mode, cval=9, device="cpu")
        assert_same_bits(found, expected)


def test_thousands_make_few_launches(launches):
    vc.dilate(vc.lazy(np.zeros((99, 99), np.uint8)), vc.disk(1), iterations=3000).explain("cpu")
    assert len(launches) < 120
