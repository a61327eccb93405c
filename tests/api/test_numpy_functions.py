"""NumPy's functions of a lazy image never count a missing pixel."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import vicinal as vc

HEIGHTS = np.where(np.eye(4, 5) > 0, -9999, np.arange(20).reshape(4, 5) ** 2).astype(np.int16)
LAND = vc.lazy(HEIGHTS, nodata=-9999)


@pytest.mark.parametrize(
    "function",
    [
        *(np.mean, np.nanmean, np.std, np.var, np.sum, np.min, np.max, np.ptp, np.median, np.all),
        *(np.average, np.count_nonzero),
        lambda x: np.percentile(x, [5, 90]),
        lambda x: np.quantile(x, 0.1),
        lambda x: np.histogram(x, 4)[0],
    ],
)
def test_missing_pixels_are_left_out(function):
    assert_allclose(function(LAND), function(HEIGHTS[HEIGHTS >= 0]))


def test_choices_stay_lazy_and_keep_what_is_missing():
    for result in np.where(LAND > 50, LAND, 0), np.clip(LAND, 0, 9):
        assert (result.valid.compute() == (HEIGHTS >= 0)).all()


@pytest.mark.parametrize("function", [np.sort, np.cumsum, np.argsort, np.unique])
def test_any_other_is_refused_if_a_pixel_is_missing(function):
    with pytest.raises(ValueError, match="filled"):
        function(LAND)
    assert_allclose(function(LAND[:, 4]), function(HEIGHTS[:, 4]))
