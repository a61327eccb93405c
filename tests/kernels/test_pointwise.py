"""The arithmetic of means and variances, at the edges of its ranges."""

from fractions import Fraction

import numpy as np
import pytest

import vicinal as vc


def test_a_mean_of_an_odd_count_rounds_exactly(device):
    totals = np.arange(255 * 2055 + 1)[1027::2055, None] + (0, 1)  # either side of each half
    image = (totals.reshape(-1, 1) + np.arange(2055)) // 2055
    means = vc.box_mean(image.astype(np.uint8), 2055, axes=1, mode="wrap", device=device)
    assert (means == np.rint(totals.reshape(-1, 1) / 2055)).all()


@pytest.mark.parametrize(("rounding", "round"), [("nearest", np.rint), ("trunc", np.floor)])
def test_a_mean_of_few_bytes_rounds_exactly(rounding, round):
    for count in range(1, 259):
        steps = 0, (count - 1) // 2, count // 2, count // 2 + 1, count - 1
        totals = (count * np.arange(256)[:, None] + steps).clip(max=255 * count).reshape(-1, 1)
        image = ((totals + np.arange(count)) // count).astype(np.uint8)
        means = vc.box_mean(image, count, axes=1, mode="wrap", rounding=rounding, device="cpu")
        assert (means == round(totals / count)).all(), count


@pytest.mark.parametrize(("dtype", "offset"), [(np.float32, 2**23), (np.float64, 2**46)])
def test_a_variance_ignores_a_large_offset(each_device, rng, dtype, offset):
    signal = rng.integers(-3, 4, (40, 50)).astype(dtype)  # across a power of two, once shifted
    expected = vc.local_variance(signal.astype(np.int8), (9, 31), dtype=np.float64)
    result = vc.local_variance(signal + offset, (9, 31), device=each_device)
    np.testing.assert_allclose(result, expected, rtol=1e-4 if dtype == np.float64 else 1e-7)


@pytest.mark.parametrize("value", [np.float32(0.1), 1e9 / 3, -1e300, 1e-160, np.int64(2**63 - 5)])
def test_a_flat_window_has_no_variance(each_device, value):
    image = np.full((30, 40), value)
    image[:, :3] = 0
    assert not vc.local_std(image, (101, 7), mode="ignore", device=each_device)[:, 6:].any()


def test_a_variance_over_the_largest_window():
    share = Fraction(32_767, 65_535) ** 2  # of the window that is the corner pixel
    result = vc.local_variance(np.uint16([[65_535, 0], [0, 0]]), 65_535, mode="wrap")
    assert result[0, 0] == pytest.approx(float(65_535**2 * share * (1 - share)), rel=1e-6)
