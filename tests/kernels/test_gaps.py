"""A GPU's tile skips the sum of the valid weights only if it has no gap, even in its halo."""

import numpy as np
import pytest
from checks import assert_same_bits
from scipy import ndimage

import vicinal as vc

_DOWN, _ACROSS = np.linspace(0.1, 0.7, 7), np.linspace(0.9, 0.2, 9)
_DENSE = np.outer(_DOWN, _ACROSS)
_FILTERS = {
    "box": ("unrolled", vc.box_mean, _DENSE.shape, np.full(_DENSE.shape, 1 / _DENSE.size)),
    "unrolled lines": ("unrolled", vc.separable, [_DOWN, _ACROSS], _DENSE),
    "lines": ("rows in a tile", vc.separable, [_DOWN, _ACROSS], _DENSE),
    "dense": ("register blocks", vc.correlate, _DENSE, _DENSE),
}


def _with_one_gap_each(shape):
    """A plane for each place around a corner that tiles of any size have, and for two edges."""
    places = [(64 + y, 128 + x) for y in (-4, -3, 2, 3) for x in (-5, -4, 3, 4)]
    places += [(0, 0), (-1, -1)]
    valid = np.ones((len(places), *shape), bool)
    valid[np.arange(len(places)), *np.transpose(places)] = False
    return valid


@pytest.mark.parametrize("mode", ["wrap", "ignore"])
@pytest.mark.parametrize("name", _FILTERS)
def test_a_lone_gap_is_found(accelerator, tune, launches, rng, name, mode):
    method, filter, argument, weights = _FILTERS[name]
    valid = _with_one_gap_each((140, 400))
    image = np.where(valid, rng.random(valid.shape, np.float32), np.float32(-9))
    keywords = {"nodata": -9, "mode": mode, "axes": (1, 2)}
    tune(methods={method})
    found = filter(image, argument, **keywords, device=accelerator)
    assert {(each.method, each.kernel.fusion.is_paired) for each in launches} == {(method, True)}

    total, weight = (
        ndimage.correlate(each, weights[None], float, mode.replace("ignore", "constant"))
        for each in (image * valid, valid * 1.0)
    )
    np.testing.assert_allclose(found, np.where(valid, total / weight * weights.sum(), -9), 1e-5)
    assert_same_bits(found, filter(image, argument, **keywords, device="cpu"))


def test_a_mean_divides_by_any_count_as_the_cpu_does(accelerator, rng):
    # The share of valid pixels rises along the rows, so the counts run from 1 to the whole box.
    valid = rng.random((300, 1200)) < np.linspace(-0.05, 1.05, 1200)
    image = rng.random(valid.shape, np.float32)
    found, expected = (vc.box_mean(image, 31, mask=valid, device=d) for d in (accelerator, "cpu"))
    assert_same_bits(found, expected)
